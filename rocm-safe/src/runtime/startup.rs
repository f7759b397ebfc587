//! What every library's module needs in order to start: the loader's errors in our terms, and
//! the reason that a runtime sees no GPU.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use rocm_loader::{LoadError, LoadErrorKind, MissingSymbol};

use crate::error::{Detail, Library, Reason, Status};
use crate::runtime::topology;
use crate::{Error, Result};

/// Chooses the ROCm installation: its root, such as `/opt/rocm-6.4.3`, or its library directory.
///
/// This overrides `ROCM_PATH`, and no other place is tried. Call it before anything that needs
/// ROCm.
///
/// ```no_run
/// # let root = std::env::var("ROCM_PATH")?;
/// rocm_safe::set_rocm_path(&root)?;
/// assert!(!rocm_safe::hip::devices()?.is_empty());
/// assert!(rocm_safe::set_rocm_path("/opt/another-rocm").is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// [`Error::InvalidState`] if a library is already loaded from another installation.
pub fn set_rocm_path(path: impl AsRef<Path>) -> Result<()> {
    rocm_loader::set_path(path).map_err(load_error)
}

pub(crate) fn load_error(error: LoadError) -> Error {
    let variant = match error.kind() {
        LoadErrorKind::Conflict => Error::InvalidState,
        _ => Error::LibraryNotFound,
    };
    variant(Detail::new(error.to_string()).with_cause(error))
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
        Library::Rocblas | Library::Rocrand | Library::Rccl => &MASKS[..],
        Library::Hsa | Library::Rocprofiler => &MASKS[..1],
        Library::RocmSmi | Library::AmdSmi => &[],
    };
    let value = |name| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
    let set = obeyed.iter().filter_map(|&name| Some((name, value(name)?)));
    set.collect()
}

/// Why a runtime failed to start or saw no GPU. The runtimes give one status for every cause.
pub(crate) fn diagnose(status: Status) -> Error {
    let detail = |message| Detail::new(message).with_status(status);
    let library = status.library();
    // These read sysfs, and need no access to the device.
    let is_smi = matches!(library, Library::RocmSmi | Library::AmdSmi);
    let driver = match is_smi && Path::new(MODULE).exists() || !is_smi && is_wsl() {
        true => Ok(()),
        false => check_driver(detail),
    };
    if let Err(error) = driver {
        return error;
    }
    let overrides = if is_smi { Vec::new() } else { overrides() };
    let masks = masks(library);
    let nodes = topology::nodes().unwrap_or_default();
    let minors: Vec<_> = nodes
        .iter()
        .filter_map(topology::Entry::render_minor)
        .collect();
    let blame =
        |(name, value): &(String, String)| Some(format!("{name}={value:?} {}", flaw(name, value)?));
    let mut message = if let Some(cause) = overrides.iter().find_map(blame) {
        return Error::NoGpu(detail(format!("{library} cannot start: {cause}")));
    } else if minors.is_empty() && !is_wsl() {
        return Error::NoGpu(detail(NO_GPU_LISTED.to_owned()));
    } else if !is_smi && !is_wsl() && !minors.iter().any(|&minor| render_node(minor).exists()) {
        let message = "no GPU's /dev/dri/renderD* is here. In a container, pass --device /dev/dri";
        return Error::NoGpu(detail(message.to_owned()));
    } else if !masks.is_empty() {
        let describe = |(name, value): &(&str, String)| match flaw(name, value) {
            Some(flaw) => format!("{name}={value:?} (which {flaw})"),
            None => format!("{name}={value:?}"),
        };
        format!(
            "no AMD GPU is visible to {library} under {}. Unset or correct the mask: each counts \
             from 0 among the GPUs that the one before it leaves",
            masks.iter().map(describe).collect::<Vec<_>>().join(" and ")
        )
    } else if is_wsl() {
        return Error::NoDriver(detail(format!("{library} found no GPU. {WSL_ADVICE}")));
    } else {
        format!(
            "{library} can use none of the GPUs that the driver lists. Check that this ROCm release supports them"
        )
    };
    for (name, value) in overrides {
        message += &format!(". {name}={value:?} may also name a target that it does not know");
    }
    Error::NoGpu(detail(message))
}

pub(crate) const NO_GPU_LISTED: &str = "the amdgpu driver lists no GPU. See `dmesg` for why, and in a container pass --device /dev/dri";

const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

/// The `HSA_OVERRIDE_GFX_VERSION` variables that are set, which make HSA treat a GPU as another
/// architecture. One that ends in `_N` applies only to node N.
pub(crate) fn overrides() -> Vec<(String, String)> {
    let text = |value: std::ffi::OsString| value.to_string_lossy().into_owned();
    let all = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
    all.filter(|(name, _)| name.starts_with(OVERRIDE)).collect()
}

/// What is wrong with the value of a mask or an override, as the rest of a sentence.
pub(crate) fn flaw(name: &str, value: &str) -> Option<&'static str> {
    if name.starts_with(OVERRIDE) {
        // The runtime's own rule: three numbers in these ranges, and nothing after them.
        let parts: Vec<_> = value
            .split('.')
            .map(|part| part.trim_start().parse::<u32>())
            .collect();
        return match parts[..] {
            [Ok(..=63), Ok(..=255), Ok(..=255)] => None,
            _ if value.is_empty() => Some("is empty, which is not the same as unset. Unset it"),
            _ => Some("is not a version such as 11.0.0. Correct or unset it"),
        };
    }
    let is_entry =
        |entry: &str| entry.trim().parse::<i32>().is_ok() || entry.trim().starts_with("GPU-");
    match value.split(',').next() {
        _ if !MASKS.contains(&name) => None,
        _ if value.is_empty() => Some("is empty, and that is not the same as unset"),
        first if first.is_some_and(is_entry) => None,
        _ => Some("is not a list of numbers or UUIDs such as 0,2"),
    }
}

const KFD: &str = "/dev/kfd";
const MODULE: &str = "/sys/module/amdgpu";
const DXG: &str = "/dev/dxg";
const WSL_ADVICE: &str = "This is WSL 2, where the Windows driver stands in for amdgpu, and Linux \
    sees no sensors. HIP and HSA need AMD's Windows driver and a ROCm with librocdxg, and may need \
    HSA_ENABLE_DXG_DETECTION=1; in a container, pass --device /dev/dxg";

/// Whether GPUs are reached through Windows' driver.
pub(crate) fn is_wsl() -> bool {
    !Path::new(KFD).exists() && Path::new(DXG).exists()
}

fn denied(path: &Path) -> String {
    format!(
        "no permission to open {}. Join the group that owns it (usually `sudo usermod -aG \
         render,video $USER`) and log in again; in a container, pass --group-add",
        path.display()
    )
}

/// Opens the compute driver. `detail` wraps the message.
pub(crate) fn open_kfd(detail: impl Fn(String) -> Detail) -> Result<File> {
    open(Path::new(KFD)).map_err(|cause| match cause.kind() {
        ErrorKind::PermissionDenied => Error::PermissionDenied(detail(denied(Path::new(KFD)))),
        _ if is_wsl() => Error::NoDriver(detail(format!("there is no {KFD}. {WSL_ADVICE}"))),
        _ => Error::NoDriver(detail(format!(
            "cannot open {KFD}: {cause}. Load the amdgpu kernel driver (`sudo modprobe amdgpu`); \
             in a container, pass --device /dev/kfd --device /dev/dri"
        ))),
    })
}

/// Whether this process can open the driver, as the runtimes do. `detail` wraps the message.
pub(crate) fn check_driver(detail: impl Fn(String) -> Detail) -> Result<()> {
    open_kfd(&detail)?;
    let refused = unopenable_render_node();
    refused.map_or(Ok(()), |node| {
        Err(Error::PermissionDenied(detail(denied(&node))))
    })
}

fn render_node(minor: u32) -> std::path::PathBuf {
    format!("/dev/dri/renderD{minor}").into()
}

fn open(device: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(device)
}

/// If no GPU's render node can be opened, one for which permission was denied.
fn unopenable_render_node() -> Option<std::path::PathBuf> {
    let nodes = topology::nodes().ok()?;
    let mut refused = None;
    for minor in nodes.iter().filter_map(topology::Entry::render_minor) {
        let path = render_node(minor);
        match open(&path) {
            Ok(_) => return None,
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => refused = Some(path),
            Err(_) => {}
        }
    }
    refused
}
