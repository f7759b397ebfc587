//! The folder in which comgr, AMD's compiler library, keeps its temporary files.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use crate::{Error, Result};

/// Fails if comgr cannot create files in its folder. hiprtc then fails with an empty log, and HIP
/// cannot compile its own copy kernels for a GPU's first stream (`Workaround::NoTempFolderCrashes`).
pub(in crate::hip) fn check() -> Result<()> {
    // LLVM takes the first of these that is set.
    let named = ["TMPDIR", "TMP", "TEMP", "TEMPDIR"]
        .into_iter()
        .find_map(|name| Some((name, std::env::var_os(name)?)));
    let folder = named
        .as_ref()
        .map_or("/tmp".as_ref(), |it| Path::new(&it.1));
    // The dot makes a plain file fail, and an empty value mean the working directory, as in LLVM.
    let path = CString::new(folder.join(".").into_os_string().into_vec()).unwrap_or_default();
    let rights = libc::W_OK | libc::X_OK;
    // SAFETY: the path is a C string.
    if unsafe { libc::faccessat(libc::AT_FDCWD, path.as_ptr(), rights, libc::AT_EACCESS) } == 0 {
        return Ok(());
    }
    let cause = io::Error::last_os_error();
    let shown = named.map_or("/tmp".into(), |(name, value)| format!("{name}={value:?}"));
    let what = format!(
        "HIP compiles GPU code in a temporary folder. Create it, or set TMPDIR to another: cannot \
         write to {shown}"
    );
    Err(Error::io(what, cause))
}
