//! What the running process has loaded, and where its linker looks.

use std::path::{Path, PathBuf};

use crate::Library;
use crate::files::so_version;

/// The file of this library that is mapped into the process, whoever loaded it.
pub(crate) fn mapped(library: Library) -> Option<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let path = Path::new(&line[line.find('/')?..]);
        so_version(path.file_name()?.to_str()?, library.stem())?;
        path.is_file().then(|| path.to_owned())
    })
}

/// The file that provides this function in the process's global symbol table.
pub(crate) fn exporter(function: &str) -> Option<PathBuf> {
    let program = libloading::os::unix::Library::this();
    // SAFETY: the symbol is taken as an address only.
    let symbol = unsafe { program.get::<*const ()>(function.as_bytes()) }.ok()?;
    let address = symbol.into_raw().addr();
    let maps = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let mut bounds = line.split(['-', ' ']);
        let mut bound = || usize::from_str_radix(bounds.next()?, 16).ok();
        let path = Path::new(&line[line.find('/')?..]);
        let holds = (bound()?..bound()?).contains(&address);
        holds.then(|| path.to_owned())
    })
}

/// The file of this SMI library if its symbols are global, as they are after `LD_PRELOAD`.
/// rocm_smi and amd-smi share many symbol names, so the other one would then call into this one.
pub(crate) fn global_smi(library: Library) -> Option<PathBuf> {
    let start = if library == Library::AmdSmi {
        "amdsmi_init"
    } else {
        "rsmi_init"
    };
    // Some builds of amd-smi export the other's functions too.
    let is_it = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        so_version(&name, library.stem()).is_some()
    };
    exporter(start).filter(is_it)
}

/// The program's RUNPATH and the linker's built-in directories.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) fn linker_path() -> Vec<PathBuf> {
    use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
    use std::os::unix::ffi::OsStrExt;

    /// The layout of both the head of a `Dl_serinfo` (a size and a count) and each `Dl_serpath`
    /// that follows it (a name and flags).
    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Slot(*const c_char, c_uint);
    const RTLD_DI_SERINFO: c_int = 4;
    const RTLD_DI_SERINFOSIZE: c_int = 5;
    unsafe extern "C" {
        fn dlinfo(handle: *mut c_void, request: c_int, info: *mut Slot) -> c_int;
    }

    let program = libloading::os::unix::Library::this().into_raw();
    let mut head = Slot(std::ptr::null(), 0);
    // SAFETY: the handle is open, and this request writes only the head.
    if unsafe { dlinfo(program, RTLD_DI_SERINFOSIZE, &mut head) } != 0 {
        return Vec::new();
    }
    let mut slots = vec![head; head.0.addr().div_ceil(size_of::<Slot>()) + 1];
    // SAFETY: the buffer has the size that the linker asked for, and starts with its head.
    if unsafe { dlinfo(program, RTLD_DI_SERINFO, slots.as_mut_ptr()) } != 0 {
        return Vec::new();
    }
    // SAFETY: the linker pointed each counted slot at a C string inside the buffer.
    let name = |slot: &Slot| unsafe { CStr::from_ptr(slot.0) }.to_bytes();
    let counted = slots.iter().skip(1).take(head.1 as usize);
    counted
        .map(|slot| PathBuf::from(OsStr::from_bytes(name(slot))))
        .filter(|path| path.is_absolute())
        .collect()
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(crate) fn linker_path() -> Vec<PathBuf> {
    vec!["/usr/local/lib".into(), "/usr/lib".into()]
}
