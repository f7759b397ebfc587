//! Which paths belong to the simulated node, and where they really are.

use std::borrow::Cow;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::loader;

/// What a program sees, and its place under the root.
const MOUNTS: [(&str, &str); 7] = [
    ("/sys", "/sys"),
    ("/proc/cpuinfo", "/cpuinfo"),
    ("/dev/shm", "/shm"),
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

/// Where the path that a program names really is.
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
            // It fails once the directory exists.
            let _ = std::fs::create_dir(std::ffi::OsStr::from_bytes(&place));
        }
        CString::new([&place, rest].concat()).ok()
    });
    moved.map_or(Cow::Borrowed(path), Cow::Owned)
}

/// The name under which a program knows a real path.
pub fn to_program(path: &[u8]) -> Cow<'_, [u8]> {
    let seen = root().and_then(|root| {
        let inside = under(path, root.as_os_str().as_bytes())?;
        MOUNTS.iter().find_map(|(seen, place)| {
            Some([seen.as_bytes(), under(inside, place.as_bytes())?].concat())
        })
    });
    seen.map_or(Cow::Borrowed(path), Cow::Owned)
}
