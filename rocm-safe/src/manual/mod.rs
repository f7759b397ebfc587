//! The manual, a page for each subject.
//!
//! New users start with the [tutorial](crate), and then read the [safety model](safety).

// The pages are the repository's own. Markdown takes a link's first definition, so those of
// `links.md` win over the file names at a page's foot.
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
    blas,
    compatibility,
    counters,
    coverage,
    cudarc,
    events,
    exporter,
    graphs,
    hsa,
    interpreter,
    kernels,
    memory,
    occupancy,
    performance,
    printf,
    rand,
    rccl,
    safety,
    telemetry,
    testing,
    tracing,
}
