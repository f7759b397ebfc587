//! The C library's functions that take a path, redirected to the simulated machine's files.
//!
//! Each has the contract of the function that it replaces. Variadic ones are declared with their
//! optional argument, which x86-64 passes in the same register either way.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, mode_t};

use crate::devices::Device;
use crate::{attributes, c_result, loader, paths};

type Path = *const c_char;

/// Calls `call` with the real path for `path`, which is null or a C string.
unsafe fn redirect<T>(path: Path, call: impl FnOnce(Path) -> T) -> T {
    if path.is_null() {
        return call(path);
    }
    // SAFETY: the caller's promise.
    let path = unsafe { CStr::from_ptr(path) };
    match Device::at(path) {
        // Only `open` and `access` need the simulated device. For other calls, any character device
        // will do.
        Some(device) if device.exists() => call(c"/dev/null".as_ptr()),
        Some(_) => call(c"/dev/no such device".as_ptr()),
        None => call(paths::to_host(path).as_ptr()),
    }
}

/// The simulated device at `path`, which is null or a C string.
unsafe fn device_at(path: Path) -> Option<Device> {
    // SAFETY: the caller's promise.
    Device::at(unsafe { CStr::from_ptr(path.as_ref()?) })
}

/// Exports functions that hand their redirected `$path` on to the C library's.
macro_rules! forward {
    ($($path:ident in $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        export! {$(
            [$name]($($argument: $type),*) -> $result =
                redirect($path, |$path| next!($name: fn($($type),*) -> $result)($($argument),*));
        )*}
    };
}

forward! {
    path in scandir(path: Path, list: usize, filter: usize, order: usize) -> c_int;
    path in scandir64(path: Path, list: usize, filter: usize, order: usize) -> c_int;
    path in statvfs(path: Path, out: *mut c_void) -> c_int;
    path in chmod(path: Path, mode: mode_t) -> c_int;
    path in unlink(path: Path) -> c_int;
    path in remove(path: Path) -> c_int;
    path in unlinkat(dir: c_int, path: Path, flags: c_int) -> c_int;
    path in mkdir(path: Path, mode: mode_t) -> c_int;
    path in rmdir(path: Path) -> c_int;
    // For a program that starts itself again, as `/proc/self/exe`.
    path in execv(path: Path, words: usize) -> c_int;
    path in execvp(path: Path, words: usize) -> c_int;
    path in execve(path: Path, words: usize, variables: usize) -> c_int;
    path in posix_spawn(id: usize, path: Path, files: usize, options: usize, words: usize, variables: usize) -> c_int;
    path in posix_spawnp(id: usize, path: Path, files: usize, options: usize, words: usize, variables: usize) -> c_int;
}

export! {
    [fopen, fopen64](path: Path, mode: Path) -> *mut libc::FILE = open_stream(path, mode);
    [opendir](path: Path) -> *mut c_void = {
        let listing = path.as_ref().and_then(|path| paths::listing(CStr::from_ptr(path)));
        redirect(listing.as_deref().map_or(path, CStr::as_ptr), |path| {
            next!(opendir: fn(Path) -> *mut c_void)(path)
        })
    };
}

// These use raw system calls, because which of them the C library exports depends on its version.
export! {
    [openat, openat64](dir: c_int, path: Path, flags: c_int, mode: mode_t) -> c_int =
        open_at(dir, path, flags, mode);
    [open, open64](path: Path, flags: c_int, mode: mode_t) -> c_int =
        open_at(AT_FDCWD, path, flags, mode);
    [__open_2, __open64_2](path: Path, flags: c_int) -> c_int = open_at(AT_FDCWD, path, flags, 0);

    [fstatat, fstatat64](dir: c_int, path: Path, out: usize, flags: c_int) -> c_int =
        stat_at(dir, path, out, flags);
    [__fxstatat, __fxstatat64](_abi: c_int, dir: c_int, path: Path, out: usize, flags: c_int) -> c_int =
        stat_at(dir, path, out, flags);
    [stat, stat64](path: Path, out: usize) -> c_int = stat_at(AT_FDCWD, path, out, 0);
    [__xstat, __xstat64](_abi: c_int, path: Path, out: usize) -> c_int =
        stat_at(AT_FDCWD, path, out, 0);
    [lstat, lstat64](path: Path, out: usize) -> c_int =
        stat_at(AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW);
    [__lxstat, __lxstat64](_abi: c_int, path: Path, out: usize) -> c_int =
        stat_at(AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW);
    [statx](dir: c_int, path: Path, flags: c_int, mask: c_uint, out: usize) -> c_int =
        redirect(path, |path| libc::syscall(libc::SYS_statx, dir, path, flags, mask, out) as c_int);

    [faccessat](dir: c_int, path: Path, mode: c_int, flags: c_int) -> c_int =
        access_at(dir, path, mode, flags);
    [access](path: Path, mode: c_int) -> c_int = access_at(AT_FDCWD, path, mode, 0);
    [eaccess, euidaccess](path: Path, mode: c_int) -> c_int =
        access_at(AT_FDCWD, path, mode, libc::AT_EACCESS);

    [readlinkat](dir: c_int, path: Path, out: *mut u8, size: usize) -> isize =
        read_link_at(dir, path, out, size);
    [readlink, __readlink_chk](path: Path, out: *mut u8, size: usize) -> isize =
        read_link_at(AT_FDCWD, path, out, size);
    [realpath, __realpath_chk](path: Path, out: *mut c_char) -> *mut c_char = real_path(path, out);
    [canonicalize_file_name](path: Path) -> *mut c_char = real_path(path, std::ptr::null_mut());

    [glob, glob64](pattern: Path, flags: c_int, on_error: usize, out: *mut libc::glob_t) -> c_int =
        find(pattern, flags, on_error, out);

    [shm_open](name: Path, flags: c_int, mode: mode_t) -> c_int =
        open_at(AT_FDCWD, shared(name).as_ptr(), flags | libc::O_CLOEXEC | libc::O_NOFOLLOW, mode);
    [shm_unlink](name: Path) -> c_int = unlink(shared(name).as_ptr());

    [mkstemp, mkstemp64](template: *mut c_char) -> c_int = make_file(template, 0, 0);
    [mkostemp, mkostemp64](template: *mut c_char, flags: c_int) -> c_int = make_file(template, 0, flags);
    [mkstemps, mkstemps64](template: *mut c_char, suffix: c_int) -> c_int = make_file(template, suffix, 0);
    [mkostemps, mkostemps64](template: *mut c_char, suffix: c_int, flags: c_int) -> c_int =
        make_file(template, suffix, flags);
    [mkdtemp](template: *mut c_char) -> *mut c_char = {
        let make = next!(mkdtemp: fn(*mut c_char) -> *mut c_char);
        if fill_in(template, |host| make(host)).is_null() { std::ptr::null_mut() } else { template }
    };
}

unsafe fn open_at(dir: c_int, path: Path, flags: c_int, mode: mode_t) -> c_int {
    // SAFETY: the arguments are those of openat.
    unsafe {
        if let Some(device) = device_at(path) {
            return c_result(device.open());
        }
        redirect(path, |real| {
            let attribute = attribute(path, real);
            if flags & libc::O_ACCMODE != libc::O_RDONLY
                && let Some(Err(errno)) = attribute.map(attributes::check_write)
            {
                return c_result(Err(errno));
            }
            let descriptor = libc::syscall(libc::SYS_openat, dir, real, flags, mode) as c_int;
            attributes::opened(descriptor, attribute);
            descriptor
        })
    }
}

/// `real`, if `path` names an attribute. Each is null or a C string that lasts for `'a`.
unsafe fn attribute<'a>(path: Path, real: Path) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    unsafe { paths::is_attribute(CStr::from_ptr(path.as_ref()?)).then(|| CStr::from_ptr(real)) }
}

unsafe fn open_stream(path: Path, mode: Path) -> *mut libc::FILE {
    // SAFETY: the arguments are those of fopen.
    unsafe {
        redirect(path, |real| {
            let attribute = attribute(path, real);
            if *mode != b'r' as c_char
                && let Some(Err(errno)) = attribute.map(attributes::check_write)
            {
                c_result(Err(errno));
                return std::ptr::null_mut();
            }
            let stream = next!(fopen64: fn(Path, Path) -> *mut libc::FILE)(real, mode);
            if !stream.is_null()
                && attributes::opened(libc::fileno(stream), attribute)
                && let Some(attribute) = attribute
            {
                attributes::spoil(libc::fileno(stream), attribute);
            }
            stream
        })
    }
}

unsafe fn stat_at(dir: c_int, path: Path, out: usize, flags: c_int) -> c_int {
    // SAFETY: the arguments are those of fstatat.
    unsafe {
        redirect(path, |path| {
            libc::syscall(libc::SYS_newfstatat, dir, path, out, flags) as c_int
        })
    }
}

unsafe fn access_at(dir: c_int, path: Path, mode: c_int, flags: c_int) -> c_int {
    // SAFETY: the arguments are those of faccessat.
    unsafe {
        if let Some(device) = device_at(path).filter(|_| mode != libc::F_OK) {
            return c_result(device.check_access().map(|()| 0));
        }
        redirect(path, |path| {
            next!(faccessat: fn(c_int, Path, c_int, c_int) -> c_int)(dir, path, mode, flags)
        })
    }
}

unsafe fn read_link_at(dir: c_int, path: Path, out: *mut u8, size: usize) -> isize {
    let mut target = [0u8; libc::PATH_MAX as usize];
    // SAFETY: `target` has the length given, and `out` has room for `size` bytes.
    unsafe {
        if !path.is_null()
            && CStr::from_ptr(path) == loader::OWN_PROGRAM
            && let Some(program) = loader::program()
        {
            let length = program.count_bytes().min(size);
            out.copy_from_nonoverlapping(program.as_ptr().cast(), length);
            return length as isize;
        }
        let length = redirect(path, |path| {
            libc::syscall(
                libc::SYS_readlinkat,
                dir,
                path,
                target.as_mut_ptr(),
                target.len(),
            )
        });
        let Ok(length) = usize::try_from(length) else {
            return -1;
        };
        let seen = paths::to_program(&target[..length]);
        let length = seen.len().min(size);
        out.copy_from_nonoverlapping(seen.as_ptr(), length);
        length as isize
    }
}

/// The C library's `realpath`, with no redirection.
pub fn resolve(path: &CStr) -> Option<Vec<u8>> {
    let mut real = [0; libc::PATH_MAX as usize];
    // SAFETY: `real` has the PATH_MAX bytes that realpath may write, and on success a C string.
    unsafe {
        let found =
            next!(realpath: fn(Path, *mut c_char) -> Path)(path.as_ptr(), real.as_mut_ptr());
        (!found.is_null()).then(|| CStr::from_ptr(found).to_bytes().to_vec())
    }
}

unsafe fn real_path(path: Path, out: *mut c_char) -> *mut c_char {
    // SAFETY: `path` is a C string, and `out` is null or has PATH_MAX bytes.
    unsafe {
        let path = if path.is_null() {
            c""
        } else {
            CStr::from_ptr(path)
        };
        let host = paths::to_host(path);
        let Some(mut real) = resolve(&host) else {
            return std::ptr::null_mut();
        };
        // Translate the result back only if the path was redirected. A program that uses a real
        // path inside `$ROCM_SIM_ROOT` gets a real path.
        if *host != *path {
            real = paths::to_program(&real).into_owned();
        }
        let real = CString::from_vec_unchecked(real);
        if out.is_null() {
            libc::strdup(real.as_ptr())
        } else {
            libc::strcpy(out, real.as_ptr())
        }
    }
}

unsafe fn find(pattern: Path, flags: c_int, on_error: usize, out: *mut libc::glob_t) -> c_int {
    // SAFETY: the arguments are those of glob, whose results are strings from malloc.
    unsafe {
        redirect(pattern, |host| {
            let glob = next!(glob: fn(Path, c_int, usize, *mut libc::glob_t) -> c_int);
            let status = glob(host, flags, on_error, out);
            if status == 0 && host != pattern {
                for index in 0..(*out).gl_pathc {
                    let slot = (*out).gl_pathv.add((*out).gl_offs + index);
                    let seen = paths::to_program(CStr::from_ptr(*slot).to_bytes());
                    let seen = libc::strndup(seen.as_ptr().cast(), seen.len());
                    libc::free(slot.replace(seen).cast());
                }
            }
            status
        })
    }
}

/// The file behind a shared-memory name, which is a C string.
unsafe fn shared(name: Path) -> CString {
    // SAFETY: the caller's promise; and neither part has a NUL.
    unsafe { CString::from_vec_unchecked([b"/dev/shm/", CStr::from_ptr(name).to_bytes()].concat()) }
}

unsafe fn make_file(template: *mut c_char, suffix: c_int, flags: c_int) -> c_int {
    // SAFETY: the arguments are those of mkostemps.
    unsafe {
        let make = next!(mkostemps: fn(*mut c_char, c_int, c_int) -> c_int);
        fill_in(template, |host| make(host, suffix, flags))
    }
}

/// Calls `make` with the real path for `template`, a C string, and copies the name that it chose
/// back into `template`.
unsafe fn fill_in<T>(template: *mut c_char, make: impl FnOnce(*mut c_char) -> T) -> T {
    // SAFETY: the caller's promise.
    let seen = unsafe { CStr::from_ptr(template) };
    let std::borrow::Cow::Owned(host) = paths::to_host(seen) else {
        return make(template);
    };
    let mut host = host.into_bytes_with_nul();
    let length = seen.count_bytes();
    let made = make(host.as_mut_ptr().cast());
    let chosen = paths::to_program(&host);
    // SAFETY: only as many bytes as both have are copied.
    unsafe { template.copy_from(chosen.as_ptr().cast(), length.min(chosen.len())) };
    made
}
