//! The manual, a page for each subject.
//!
//! New users start with the [tutorial](crate), and then read the [safety model](safety).

// Each page is a file of the repository's `docs`, and defines its links as file names. Markdown
// uses a link's first definition, so putting `links.md` in front redirects them to these modules.
macro_rules! pages {
    ($($page:ident),* $(,)?) => {$(
        #[doc = concat!(
            include_str!("links.md"),
            "\n",
            include_str!(concat!("../../docs/", stringify!($page), ".md")),
        )]
        pub mod $page {}
    )*};
}

pages! {
    compatibility,
    cudarc,
    hsa,
    kernels,
    libraries,
    memory,
    performance,
    profiling,
    safety,
    streams,
    telemetry,
    testing,
}
