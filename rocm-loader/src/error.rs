//! Why a library or a symbol is not there.

use std::fmt;
use std::path::Path;

use crate::Library;
use crate::installation::Installation;

/// A library could not be opened. The message says where we looked and what to do.
#[derive(Clone, Debug)]
pub struct LoadError {
    kind: LoadErrorKind,
    message: String,
}

/// The cause of a [`LoadError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LoadErrorKind {
    /// There is no such file in the places that were tried.
    NotFound,
    /// The file is there, but the dynamic linker refuses it.
    Unloadable,
    /// The request conflicts with a library that is already loaded.
    Conflict,
    /// Loading it changes the environment, so only an `unsafe` function may do that.
    NeedsUnsafe,
}

impl LoadError {
    /// The cause.
    pub fn kind(&self) -> LoadErrorKind {
        self.kind
    }

    fn new(kind: LoadErrorKind, message: String) -> Self {
        Self { kind, message }
    }

    pub(crate) fn nowhere(library: Library, places: &[Installation]) -> Self {
        let list: String = places.iter().map(|place| format!("\n  {place}")).collect();
        let message = format!(
            "{library} ({}.so) was not found. Install ROCm, or set ROCM_PATH to the root of an \
             installation. Looked in:{list}",
            library.stem()
        );
        Self::new(LoadErrorKind::NotFound, message)
    }

    pub(crate) fn not_in(library: Library, installation: &Installation) -> Self {
        let message = format!(
            "{library} ({}.so) was not found in {installation}, and all libraries come from one \
             installation. Install it there, or set ROCM_PATH to the root of one that has it",
            library.stem()
        );
        Self::new(LoadErrorKind::NotFound, message)
    }

    pub(crate) fn no_such_file(library: Library, variable: &str, file: &Path) -> Self {
        let message = format!(
            "{library} was not found: {variable} names {}, which is not a file. Correct or unset it",
            file.display()
        );
        Self::new(LoadErrorKind::NotFound, message)
    }

    pub(crate) fn unloadable(library: Library, path: &Path, cause: &str) -> Self {
        let message = format!(
            "{library} is at {} but does not load: {cause}. Repair that installation, or set \
             ROCM_PATH to the root of another",
            path.display()
        );
        Self::new(LoadErrorKind::Unloadable, message)
    }

    pub(crate) fn needs_unsafe() -> Self {
        let message = "rocprofiler-sdk changes the environment as it loads. Open it first with the \
                       unsafe `rocprofiler_sys::load` or `rocm_loader::open_rocprofiler`";
        Self::new(LoadErrorKind::NeedsUnsafe, message.to_owned())
    }

    pub(crate) fn conflict(message: String) -> Self {
        Self::new(LoadErrorKind::Conflict, message)
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for LoadError {}

/// The installed release does not export a function. Its other functions still work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MissingSymbol {
    pub(crate) library: Library,
    pub(crate) name: &'static str,
}

impl MissingSymbol {
    /// The library that lacks the function.
    pub fn library(&self) -> Library {
        self.library
    }

    /// The name of the C function.
    pub fn name(&self) -> &'static str {
        self.name
    }
}

impl fmt::Display for MissingSymbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { library, name } = self;
        write!(f, "the installed {library} does not export {name}")
    }
}

impl std::error::Error for MissingSymbol {}
