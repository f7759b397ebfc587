//! AMD's SMI library, which is optional. Its version is the one thing that the driver's files
//! cannot give, so it is loaded only to ask for that, and is never initialised.

use std::sync::OnceLock;

use amd_smi_sys::{AmdSmi, amdsmi_status_t};
use rocm_loader::{Library, MissingSymbol};
use rocm_smi_sys::{RocmSmi, rsmi_status_t};

use super::Backend;
use super::fault::Fault;
use crate::runtime::call::{Callable, call};
use crate::runtime::{Client, Permit, startup};
use crate::{Error, Result, Version};

const VARIABLE: &str = "ROCM_SAFE_SMI";
/// Earlier releases have another version struct. Every ROCm that has one also has rocm_smi.
const OLDEST_AMD_SMI: u32 = 26;

static LOADED: OnceLock<(Backend, Version)> = OnceLock::new();

/// Which of AMD's SMI libraries this process uses. The call loads it. Readings do not need one.
///
/// It is the one given to [`set_backend`], else the one that the variable `ROCM_SAFE_SMI` names,
/// else one that is already loaded, else rocm_smi if it is installed, else amd-smi.
///
/// ```no_run
/// println!("the SMI library is {}", rocm_safe::smi::backend()?);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// [`Error::LibraryNotFound`], and [`Error::Parse`] if `ROCM_SAFE_SMI` names neither library.
pub fn backend() -> Result<Backend> {
    Ok(load(None)?.0)
}

/// Loads this SMI library. A process can have only one of the two.
///
/// ```no_run
/// use rocm_safe::smi::{self, Backend};
///
/// // As from a configuration file.
/// let wanted: Backend = "rocm-smi".parse()?;
/// # let wanted = smi::backend()?;
/// smi::set_backend(wanted)?;
/// assert_eq!(smi::backend()?, wanted);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// [`Error::InvalidState`] if the other is loaded, and otherwise as [`backend`].
pub fn set_backend(backend: Backend) -> Result<()> {
    match load(Some(backend))?.0 {
        loaded if loaded == backend => Ok(()),
        loaded => Err(Error::invalid_state(format!(
            "cannot use {backend}: {loaded} is already loaded, and a process can load only one"
        ))),
    }
}

/// The version that the SMI library gives for itself. It is not ROCm's.
///
/// ```no_run
/// use rocm_safe::smi;
///
/// println!("{} {}", smi::backend()?, smi::library_version()?);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// As [`backend`].
#[doc(alias("rsmi_version_get", "amdsmi_get_lib_version"))]
pub fn library_version() -> Result<Version> {
    Ok(load(None)?.1)
}

fn load(wanted: Option<Backend>) -> Result<(Backend, Version)> {
    if let Some(loaded) = LOADED.get() {
        return Ok(*loaded);
    }
    let _permit = Permit::new(Client::Smi)?;
    let backend = wanted.map_or_else(choose, Ok)?;
    // Both structs start with three 32-bit numbers. The rest is room for what follows them.
    let mut room = [0_u64; 32];
    let out = room.as_mut_ptr();
    let succeeded = if backend == Backend::RocmSmi {
        let smi = rocm_smi_sys::load().map_err(startup::load_error)?;
        // SAFETY: `out` has room for the struct, and the call needs no initialisation.
        unsafe { call!(smi.rsmi_version_get(out.cast())) }
    } else {
        let smi = amd_smi_sys::load().map_err(startup::load_error)?;
        // SAFETY: as above.
        unsafe { call!(smi.amdsmi_get_lib_version(out.cast())) }
    };
    let [major, minor, patch, ..]: [u32; 64] = bytemuck::cast(room);
    if !succeeded || backend == Backend::AmdSmi && major < OLDEST_AMD_SMI {
        let why = "it gives none, or is an amd-smi older than libamd_smi.so.26";
        return Err(Fault::too_new(why).error(format_args!("the version of {backend}")));
    }
    Ok(*LOADED.get_or_init(|| (backend, Version::new(major, minor, patch))))
}

fn choose() -> Result<Backend> {
    use rocm_loader::{is_global_smi, locate, opened};

    let named = std::env::var_os(VARIABLE).unwrap_or_default();
    let named = named.to_string_lossy();
    if !named.trim().is_empty() {
        let blame = |error| Error::parse(format!("{VARIABLE}: {error}"), None);
        return named.parse().map_err(blame);
    }
    let is_loaded = opened(Library::AmdSmi).is_some() || is_global_smi(Library::AmdSmi);
    let is_alone = || locate(Library::RocmSmi).is_err() && locate(Library::AmdSmi).is_ok();
    Ok(match is_loaded || is_alone() {
        true => Backend::AmdSmi,
        false => Backend::RocmSmi,
    })
}

macro_rules! callable {
    ($library:ty, $status:ident) => {
        impl Callable for $library {
            type Status = $status;
            /// Whether the call succeeded.
            type Outcome = bool;

            fn client(&self) -> Client {
                Client::Smi
            }

            fn judge(&self, _: &'static str, status: Result<$status, MissingSymbol>) -> bool {
                matches!(status, Ok($status(0)))
            }
        }
    };
}
callable!(RocmSmi, rsmi_status_t);
callable!(AmdSmi, amdsmi_status_t);
