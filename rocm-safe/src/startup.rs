//! What every library's module needs in order to start: the loader's errors in our terms, and
//! the reason that a runtime sees no GPU.

// Each library's module uses its own share of this.
#![allow(dead_code)]

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use rocm_loader::{LoadError, LoadErrorKind, MissingSymbol};

use crate::error::{Detail, Library, Reason, Status};
use crate::{Error, Result, topology};

/// Chooses the ROCm installation: its root, such as `/opt/rocm-6.4.3`, or its library directory.
///
/// This overrides `ROCM_PATH`, and no other place is tried. Call it before anything that needs
/// ROCm.
///
/// # Errors
/// [`Error::InvalidState`] if a library is already loaded from another installation.
pub fn set_rocm_path(path: impl AsRef<Path>) -> Result<()> {
    rocm_loader::set_path(path).map_err(load_error)
}

#[cold]
pub(crate) fn load_error(error: LoadError) -> Error {
    match error.kind() {
        LoadErrorKind::Conflict => Error::invalid_state(error.to_string()),
        _ => Error::LibraryNotFound(Detail::new(error.to_string())),
    }
}

#[cold]
pub(crate) fn missing(symbol: MissingSymbol) -> Error {
    let library = symbol.library();
    let why = format!("the installed {library} does not export it; another ROCm release may");
    Error::not_supported(symbol.name(), Reason::MissingSymbol, why)
}

/// The variables that hide GPUs. HSA obeys the first; HIP, which sits on HSA, obeys them all.
pub(crate) const MASKS: [&str; 3] = [
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
];

/// The visibility masks that are set and that this library obeys, with their values.
pub(crate) fn masks(library: Library) -> Vec<(&'static str, String)> {
    let obeyed = match library {
        Library::Hip | Library::Hiprtc => &MASKS[..],
        Library::Hsa | Library::Rocprofiler => &MASKS[..1],
        Library::RocmSmi | Library::AmdSmi => &[],
    };
    let value = |name| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
    let set = obeyed.iter().filter_map(|&name| Some((name, value(name)?)));
    set.collect()
}

/// Why a runtime failed to start or saw no GPU. The runtimes give one status for every cause.
#[cold]
pub(crate) fn diagnose(status: Status) -> Error {
    let detail = |message| Detail::new(message).with_status(status);
    let library = status.library();
    let driver = match library {
        // These read sysfs, and need no access to the device.
        Library::RocmSmi | Library::AmdSmi if Path::new(MODULE).exists() => Ok(()),
        _ => check_driver(detail),
    };
    driver.err().unwrap_or_else(|| {
        let masks = masks(library).into_iter();
        let masks: Vec<String> = masks.map(|(name, v)| format!("{name}={v:?}")).collect();
        Error::NoGpu(detail(if masks.is_empty() {
            format!(
                "{library} found no AMD GPU that it can use. Check that this ROCm release \
                 supports the GPU, and in a container pass --device /dev/dri"
            )
        } else {
            format!(
                "no AMD GPU is visible to {library} under {}. Unset or correct the mask: each \
                 counts from 0 among the GPUs that the one before it leaves",
                masks.join(" and ")
            )
        }))
    })
}

const KFD: &str = "/dev/kfd";
const MODULE: &str = "/sys/module/amdgpu";

/// Whether this process can open the driver, as the runtimes do. `detail` wraps the message.
pub(crate) fn check_driver(detail: impl Fn(String) -> Detail) -> Result<()> {
    let denied = |path: &Path| {
        Error::PermissionDenied(detail(format!(
            "no permission to open {}. Join the group that owns it (usually `sudo usermod -aG \
             render,video $USER`) and log in again; in a container, pass --group-add",
            path.display()
        )))
    };
    match open(Path::new(KFD)) {
        Ok(_) => unopenable_render_node().map_or(Ok(()), |node| Err(denied(&node))),
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => Err(denied(Path::new(KFD))),
        Err(cause) => Err(Error::NoDriver(detail(format!(
            "cannot open {KFD}: {cause}. Load the amdgpu kernel driver (`sudo modprobe amdgpu`); \
             in a container, pass --device /dev/kfd --device /dev/dri"
        )))),
    }
}

fn open(device: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(device)
}

/// A GPU's render node that is closed to us, if none is open to us.
fn unopenable_render_node() -> Option<std::path::PathBuf> {
    let nodes = topology::nodes().ok()?;
    let mut refused = None;
    for minor in nodes.iter().filter_map(topology::Entry::render_minor) {
        let path = Path::new("/dev/dri").join(format!("renderD{minor}"));
        match open(&path) {
            Ok(_) => return None,
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => refused = Some(path),
            Err(_) => {}
        }
    }
    refused
}
