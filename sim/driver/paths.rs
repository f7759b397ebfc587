//! Translates between the paths that a program uses and the simulated machine's files.

use std::borrow::Cow;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::loader;

/// Each path as a program sees it, and the real path relative to `$ROCM_SIM_ROOT`.
const MOUNTS: [(&str, &str); 9] = [
    ("/sys", "/sys"),
    ("/proc/cpuinfo", "/cpuinfo"),
    ("/proc/self/ns/pid", "/pid_namespace"),
    ("/dev/shm", "/shm"),
    // A machine that has this file looks like WSL 2.
    ("/dev/dxg", "/dxg"),
    // The SMI libraries name devices from these, so the host's copy would change readings.
    ("/usr/share/misc/pci.ids", "/pci.ids"),
    ("/usr/share/hwdata/pci.ids", "/pci.ids"),
    ("/usr/share/pci.ids", "/pci.ids"),
    ("/var/lib/pciutils/pci.ids", "/pci.ids"),
];

/// `$ROCM_SIM_ROOT`, with links resolved so that the results of `realpath` can be mapped back.
pub fn root() -> Option<&'static Path> {
    static ROOT: OnceLock<Option<PathBuf>> = OnceLock::new();
    ROOT.get_or_init(|| {
        let root = std::env::var_os("ROCM_SIM_ROOT").filter(|root| !root.is_empty())?;
        let root = crate::files::resolve(&CString::new(root.as_bytes()).ok()?)?;
        Some(std::ffi::OsStr::from_bytes(&root).into())
    })
    .as_deref()
}

/// The rest of `path`, if it is `directory` or lies in it.
fn under<'a>(path: &'a [u8], directory: &[u8]) -> Option<&'a [u8]> {
    path.strip_prefix(directory)
        .filter(|rest| matches!(rest.first(), None | Some(b'/')))
}

/// The real path for a path that a program uses.
pub fn to_host(path: &CStr) -> Cow<'_, CStr> {
    if path == loader::OWN_PROGRAM {
        return Cow::Borrowed(loader::program().unwrap_or(path));
    }
    let moved = MOUNTS.iter().find_map(|(seen, place)| {
        let rest = under(path.to_bytes(), seen.as_bytes())?;
        let root = root()?.as_os_str().as_bytes();
        // The root itself may lie in /dev/shm.
        if under(path.to_bytes(), root).is_some() {
            return None;
        }
        let place = [root, place.as_bytes()].concat();
        if *seen == "/dev/shm" {
            // This fails harmlessly if the directory exists.
            let _ = std::fs::create_dir(std::ffi::OsStr::from_bytes(&place));
        }
        CString::new([&place, rest].concat()).ok()
    });
    let moved = moved.or_else(|| simulated_process(path.to_bytes()));
    moved.map_or(Cow::Borrowed(path), Cow::Owned)
}

/// The real path for a path in `/proc`, if it belongs to one of the simulated processes.
fn simulated_process(path: &[u8]) -> Option<CString> {
    let name = path.strip_prefix(b"/proc/")?.split(|&b| b == b'/').next()?;
    let pid: u32 = str::from_utf8(name).ok()?.parse().ok()?;
    let root = root()?;
    (pid != std::process::id() && root.join(format!("proc/{pid}")).exists()).then_some(())?;
    CString::new([root.as_os_str().as_bytes(), path].concat()).ok()
}

/// For `/proc`, the directory of simulated processes to list instead.
pub fn listing(path: &CStr) -> Option<CString> {
    matches!(path.to_bytes(), b"/proc" | b"/proc/").then_some(())?;
    let processes = Some(root()?.join("proc")).filter(|directory| directory.exists())?;
    CString::new(processes.as_os_str().as_bytes()).ok()
}

/// Whether a program's path is a sysfs attribute (a file in `/sys`) or a simulated process's file.
pub fn is_attribute(path: &CStr) -> bool {
    let path = path.to_bytes();
    root().is_some() && (path.starts_with(b"/sys/") || simulated_process(path).is_some())
}

/// The inverse of [`to_host`]: the path that a program sees for a real path.
pub fn to_program(path: &[u8]) -> Cow<'_, [u8]> {
    let seen = root().and_then(|root| {
        let inside = under(path, root.as_os_str().as_bytes())?;
        MOUNTS.iter().find_map(|(seen, place)| {
            Some([seen.as_bytes(), under(inside, place.as_bytes())?].concat())
        })
    });
    seen.map_or(Cow::Borrowed(path), Cow::Owned)
}
