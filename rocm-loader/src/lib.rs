//! Finds one ROCm installation at run time, opens its libraries and resolves their symbols.
//!
//! ```no_run
//! use rocm_loader::Library;
//!
//! let hsa = rocm_loader::open(Library::Hsa)?;
//! println!("{}", hsa.path().display());
//! assert!(hsa.symbol("hsa_init").is_some());
//! # Ok::<(), rocm_loader::LoadError>(())
//! ```
//!
//! # Where it looks
//!
//! A path given to [`set_path`] is the only place tried. Otherwise a HIP or HSA runtime that the
//! process has already loaded decides, and failing that `ROCM_PATH`. With none of those, the places
//! are, in order:
//!
//! 1. `ROCM_HOME`, `HIP_PATH` and each directory of `LD_LIBRARY_PATH`;
//! 2. the active Python or conda environment (`VIRTUAL_ENV`, `CONDA_PREFIX`), and `PYTHONPATH`;
//! 3. `/opt/rocm`, then `/opt/rocm/core-X.Y` and `/opt/rocm-X.Y.Z`, newest first;
//! 4. the system's search path;
//! 5. the user's and the system's Python packages.
//!
//! The first place that has HIP is taken; failing that, the first with HSA; failing that, the
//! first with the library asked for. Once a library is open, all others come from the same
//! installation. That may span several directories: the packages of ROCm from pip, or those of
//! `LD_LIBRARY_PATH` with Spack.
//! Libraries are never closed.

mod error;
mod files;
mod installation;
mod library;
mod places;
mod process;
mod table;
mod wheel;

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use libloading::os::unix::{Library as Handle, RTLD_GLOBAL, RTLD_LAZY, RTLD_LOCAL};

pub use error::{LoadError, LoadErrorKind, MissingSymbol};
use installation::Installation;
pub use library::Library;
#[doc(hidden)]
pub use table::Symbols;

/// Names the file of rocprofiler-sdk, which then need not be in the installation.
const SDK_VARIABLE: &str = "ROCM_SAFE_ROCPROFILER_SDK";

/// An open library. It stays open until the process ends.
#[derive(Debug)]
pub struct Loaded {
    library: Library,
    path: PathBuf,
    handle: Handle,
}

impl Loaded {
    /// Which library this is.
    pub fn library(&self) -> Library {
        self.library
    }

    /// The absolute path that was opened, with symbolic links unresolved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The address of an exported symbol, or `None` if this release lacks it.
    pub fn symbol(&self, name: &str) -> Option<NonNull<c_void>> {
        // SAFETY: the symbol is taken as an address only; nothing is read or called.
        let symbol = unsafe { self.handle.get::<*mut c_void>(name.as_bytes()) }.ok()?;
        NonNull::new(symbol.into_raw())
    }
}

/// Opens a library, or returns the one already open. A failure is not remembered.
///
/// # Errors
/// The library is not in the installation, the dynamic linker refuses it, or it cannot share the
/// process with one that is already loaded. See [`LoadErrorKind`]. [`Library::Rocprofiler`] is
/// refused until [`open_rocprofiler`] has opened it.
pub fn open(library: Library) -> Result<&'static Loaded, LoadError> {
    match library {
        Library::Rocprofiler => opened(library).ok_or_else(LoadError::needs_unsafe),
        _ => state().open(library),
    }
}

/// Opens [`Library::Rocprofiler`], or returns it if it is open.
///
/// # Safety
/// The library's initialisers call `setenv`, so no other thread may use the environment.
///
/// # Errors
/// The library is absent, or the dynamic linker refuses it.
pub unsafe fn open_rocprofiler() -> Result<&'static Loaded, LoadError> {
    state().open(Library::Rocprofiler)
}

/// Whether other code has loaded this SMI library for the whole process, as `LD_PRELOAD` does.
#[doc(hidden)]
pub fn is_global_smi(library: Library) -> bool {
    process::global_smi(library).is_some()
}

/// The library, if [`open`] has already opened it.
pub fn opened(library: Library) -> Option<&'static Loaded> {
    state().opened(library)
}

/// The file that [`open`] would open. Loads nothing.
///
/// # Errors
/// [`LoadErrorKind::NotFound`], with the places that were tried.
pub fn locate(library: Library) -> Result<PathBuf, LoadError> {
    let state = state();
    match state.opened(library) {
        Some(loaded) => Ok(loaded.path.clone()),
        None => state.locate(library).map(|(path, _)| path),
    }
}

/// Chooses the installation: its root, such as `/opt/rocm-6.4.3`, or its library directory.
///
/// This overrides `ROCM_PATH`, and no other place is tried.
///
/// # Errors
/// [`LoadErrorKind::Conflict`] if a library is already open from another installation.
pub fn set_path(path: impl AsRef<Path>) -> Result<(), LoadError> {
    let wanted = Installation::at(path.as_ref(), "the path that the program set");
    let mut state = state();
    if let Some(current) = &state.in_use
        && !files::same_file(current.root(), wanted.root())
    {
        return Err(LoadError::conflict(format!(
            "cannot switch to {}: libraries are already loaded from {current}. \
             Set the path before the first call",
            wanted.root().display()
        )));
    }
    state.explicit = Some(wanted);
    Ok(())
}

struct State {
    explicit: Option<Installation>,
    in_use: Option<Installation>,
    loaded: Vec<&'static Loaded>,
}

fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State {
        explicit: None,
        in_use: None,
        loaded: Vec::new(),
    });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    fn opened(&self, library: Library) -> Option<&'static Loaded> {
        self.loaded.iter().copied().find(|l| l.library == library)
    }

    /// Returns the library's file and its installation. A file that was preloaded, or that
    /// `ROCM_SAFE_ROCPROFILER_SDK` names, has no installation.
    fn locate(&self, library: Library) -> Result<(PathBuf, Option<Installation>), LoadError> {
        if library == Library::Rocprofiler
            && let Some(file) = places::variable(SDK_VARIABLE)
        {
            return match std::path::absolute(&file) {
                Ok(path) if path.is_file() => Ok((path, None)),
                _ => Err(LoadError::no_such_file(library, SDK_VARIABLE, &file)),
            };
        }
        if library == Library::Roctx
            && let Some(path) = process::exporter("roctxMarkA").or_else(|| process::mapped(library))
        {
            return Ok((path, None));
        }
        if let Some(only) = &self.explicit {
            let path = only
                .find(library)
                .ok_or_else(|| LoadError::not_in(library, only))?;
            return Ok((path, Some(only.clone())));
        }
        let is_smi = matches!(library, Library::RocmSmi | Library::AmdSmi);
        if let Some(path) = is_smi.then(|| process::global_smi(library)).flatten() {
            return Ok((path, None));
        }
        let mut installation = match self.in_use.clone().or_else(places::rocm_path) {
            Some(only) => only,
            None => {
                let places = places::all();
                let best = installation::choose(&places, library);
                best.ok_or_else(|| LoadError::nowhere(library, &places))?
                    .clone()
            }
        }
        .spread_over(&places::library_path());
        // A process can have only one HIP and one HSA. If other code has loaded them, their
        // installation is used, whatever the environment says.
        let runtimes = places::runtimes();
        let is_foreign = |(runtime, file): &&(Library, PathBuf)| {
            !installation
                .find(*runtime)
                .is_some_and(|own| files::same_file(&own, file))
        };
        if let Some(theirs) = runtimes
            .first()
            .filter(is_foreign)
            .and_then(|(_, file)| places::around(file))
        {
            let theirs = theirs.spread_over(&places::library_path());
            if !is_smi || theirs.find(library).is_some() {
                installation = theirs;
            }
        }
        let loaded = runtimes
            .into_iter()
            .find(|(runtime, _)| *runtime == library);
        let found = match (installation.find(library), loaded) {
            (Some(own), Some((_, file))) if files::same_file(&own, &file) => Some(own),
            (_, Some((_, file))) => Some(file),
            // SMI does not depend on HIP or HSA, and PyTorch's wheel may come without it.
            (None, None) if is_smi => places::rocm_path().and_then(|named| named.find(library)),
            (own, None) => own,
        };
        match found {
            Some(path) => Ok((path, Some(installation))),
            None => Err(LoadError::not_in(library, &installation)),
        }
    }

    fn open(&mut self, library: Library) -> Result<&'static Loaded, LoadError> {
        if let Some(loaded) = self.opened(library) {
            return Ok(loaded);
        }
        let (path, installation) = self.locate(library)?;
        self.refuse_rivals(library, &path)?;
        if let Some(installation) = &installation {
            self.open_companions(library, &path, installation)?;
        }
        // rocprofiler-register finds the SDK through the global symbol table.
        let scope = match library {
            Library::Rocprofiler => RTLD_GLOBAL,
            _ => RTLD_LOCAL,
        };
        let handle = dlopen(&path, scope, installation.as_ref(), MAX_DEPTH)
            .map_err(|cause| LoadError::unloadable(library, &path, &cause))?;
        self.in_use = self.in_use.take().or(installation);
        let loaded = Box::leak(Box::new(Loaded {
            library,
            path,
            handle,
        }));
        self.loaded.push(loaded);
        Ok(loaded)
    }

    /// Fails if the process has another copy of HIP or HSA, or the other SMI library.
    fn refuse_rivals(&self, library: Library, path: &Path) -> Result<(), LoadError> {
        let smi = |other| {
            let ours = self.opened(other).map(|loaded| loaded.path.clone());
            ours.or_else(|| process::global_smi(other))
        };
        let rival = match library {
            Library::RocmSmi => smi(Library::AmdSmi),
            Library::AmdSmi => smi(Library::RocmSmi),
            Library::Hip | Library::Hsa => {
                process::mapped(library).filter(|other| !files::same_file(other, path))
            }
            _ => None,
        };
        rival.map_or(Ok(()), |rival| {
            Err(LoadError::conflict(format!(
                "{} cannot share a process with {}, which is already loaded. Use that one",
                path.display(),
                rival.display()
            )))
        })
    }

    /// Opens a library's ROCm dependencies from its own installation. The dynamic linker would
    /// take them from the system's search path, unless they are already open.
    fn open_companions(
        &mut self,
        library: Library,
        path: &Path,
        installation: &Installation,
    ) -> Result<(), LoadError> {
        if matches!(library, Library::Rocblas | Library::Rocrand | Library::Rccl) {
            self.open(Library::Hip)?;
        }
        let is_hip = |path: &Path| installation.find(Library::Hip).as_deref() == Some(path);
        if (is_hip(path) || library == Library::Rocprofiler)
            && installation.find(Library::Hsa).is_some()
        {
            self.open(Library::Hsa)?;
        }
        if matches!(library, Library::Hip | Library::Hiprtc)
            && installation.find(Library::Comgr).is_some()
        {
            self.open(Library::Comgr)?;
        }
        if library == Library::Hsa
            && let Some(thunk) = installation.find_stem("libhsakmt")
        {
            // Newer HSA has libhsakmt built in. If this HSA needs it, opening HSA reports the error.
            std::mem::forget(dlopen(&thunk, RTLD_LOCAL, Some(installation), MAX_DEPTH));
        }
        Ok(())
    }
}

/// How long a chain of dependencies is followed inside an installation.
const MAX_DEPTH: u32 = 8;

/// Opens a file. A dependency that the linker cannot find is opened from the installation, and the
/// file is tried again. So libraries that have no RPATH need no `LD_LIBRARY_PATH`.
fn dlopen(
    path: &Path,
    scope: i32,
    installation: Option<&Installation>,
    depth: u32,
) -> Result<Handle, String> {
    let mut supplied = Vec::new();
    loop {
        // SAFETY: this runs the initialisers of a ROCm library, which is trusted as a linked one
        // would be. No handle is ever closed, so its finalisers run only at exit.
        let cause = match unsafe { Handle::open(Some(path), RTLD_LAZY | scope) } {
            Ok(handle) => return Ok(handle),
            Err(error) => error.to_string(),
        };
        // The linker's message starts with the name that it could not find.
        let dependency = cause
            .split_once(": ")
            .and_then(|(name, _)| installation?.file(name))
            .filter(|file| depth > 0 && !supplied.contains(file));
        let Some(dependency) = dependency else {
            return Err(cause);
        };
        std::mem::forget(dlopen(&dependency, RTLD_LOCAL, installation, depth - 1)?);
        supplied.push(dependency);
    }
}
