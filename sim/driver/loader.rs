//! Restarts each program under the dynamic loader of a ROCm installation that has its own C
//! library.
//!
//! The host's loader would refuse that installation's libraries. So the launcher also lists the
//! driver in `LD_AUDIT`: an audit library runs before any other is loaded, and children inherit the
//! variable.

use std::env;
use std::ffi::{CStr, CString, OsString, c_char, c_uint};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

unsafe extern "C" {
    static environ: *const *mut c_char;
}

pub const OWN_PROGRAM: &CStr = c"/proc/self/exe";

/// If `LD_AUDIT` is set, the loader sizes thread-local storage before it has seen the libraries,
/// and some, such as rustc's, then do not fit. So the variable is renamed for the restart.
const AUDIT: &[u8; 9] = b"LD_AUDIT=";
const HIDDEN_AUDIT: &[u8; 9] = b"RS_AUDIT=";

/// Restores the name `LD_AUDIT` after the restart, so that the program's children inherit it.
#[used]
#[unsafe(link_section = ".init_array")]
static RESTORE_AUDIT: extern "C" fn() = {
    extern "C" fn restore() {
        if loader_is_the_program() {
            rename_variable(HIDDEN_AUDIT, AUDIT);
        }
    }
    restore
};

/// Edits the environment in place. A shell defines its own `setenv`, which cannot be called this
/// early.
fn rename_variable(from: &[u8; 9], to: &[u8; 9]) {
    // SAFETY: there is only one thread so far, and the kernel made the list: writable C strings,
    // then a null pointer.
    unsafe {
        let entries = (0..).map(|index| *environ.add(index));
        for entry in entries.take_while(|entry| !entry.is_null()) {
            if CStr::from_ptr(entry).to_bytes().starts_with(from) {
                entry.copy_from(to.as_ptr().cast(), to.len());
            }
        }
    }
}

/// Whether the process was started as `ld.so PROGRAM`, which means that it has been restarted.
fn loader_is_the_program() -> bool {
    // SAFETY: takes no pointer.
    unsafe { libc::getauxval(libc::AT_BASE) == 0 }
}

/// The path of the real program after a restart, when [`OWN_PROGRAM`] points to the loader.
pub fn program() -> Option<&'static CStr> {
    // SAFETY: the loader points this entry to its argument, which lasts as long as the process.
    loader_is_the_program()
        .then(|| unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const c_char) })
        .filter(|path| path.to_bytes().starts_with(b"/"))
}

/// The loader's first call into an audit library. Returning 0 declines to audit, and unloads this
/// copy.
#[unsafe(no_mangle)]
extern "C" fn la_version(_version: c_uint) -> c_uint {
    if let Some(loader) = env::var_os("ROCM_SIM_LOADER")
        && !loader_is_the_program()
    {
        let error = start_again(Path::new(&loader));
        crate::fatal(format!("cannot run {}: {error}", loader.display()));
    }
    0
}

fn start_again(loader: &Path) -> std::io::Error {
    let mut program = vec![0u8; libc::PATH_MAX as usize];
    let (buffer, size) = (program.as_mut_ptr(), program.len());
    // SAFETY: the buffer has the size given. Our own `readlink` cannot run this early.
    let length = unsafe { libc::syscall(libc::SYS_readlink, OWN_PROGRAM.as_ptr(), buffer, size) };
    let Ok(length) = usize::try_from(length) else {
        return std::io::Error::last_os_error();
    };
    program.truncate(length);

    // `--library-path` overrides `LD_LIBRARY_PATH`, so append that variable's directories to it.
    let mut libraries = loader.parent().unwrap_or(loader).as_os_str().to_owned();
    if let Some(more) = env::var_os("LD_LIBRARY_PATH").filter(|more| !more.is_empty()) {
        libraries.extend([":".into(), more]);
    }
    let mut given = env::args_os();
    let words = [
        loader.into(),
        "--library-path".into(),
        libraries,
        "--argv0".into(),
        given.next().unwrap_or_default(),
        OsString::from_vec(program),
    ];
    let words: Vec<CString> = (words.into_iter().chain(given))
        .map(|word| CString::new(word.into_vec()).unwrap_or_default())
        .collect();
    let mut pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    pointers.push(std::ptr::null());
    rename_variable(AUDIT, HIDDEN_AUDIT);
    // SAFETY: lists of C strings that end in null. `Command` would reset the signals.
    unsafe { libc::syscall(libc::SYS_execve, pointers[0], pointers.as_ptr(), environ) };
    std::io::Error::last_os_error()
}
