//! A simulation of the amdgpu kernel driver, preloaded under AMD's unmodified libraries. It
//! replaces the functions of the C library and libdrm through which they reach the real one.
//!
//! `$ROCM_SIM_ROOT` is the directory of the simulated machine (the *node*), with its `sys/` and
//! `cpuinfo`. If it is unset, every call goes to the real system. `$ROCM_SIM_COMGR` is the path of
//! the library that disassembles GPU code.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Defines C functions, each exported under all the names in its brackets.
macro_rules! export {
    ($([$($name:ident),+] $arguments:tt -> $result:ty = $body:expr;)*) => {$($(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "not every body needs it")]
        unsafe extern "C" fn $name $arguments -> $result {
            // SAFETY: the caller keeps the contract of the C function of this name.
            unsafe { $body }
        }
    )+)*};
}

/// The real function of this name, which our export overrides.
macro_rules! next {
    ($name:ident: fn($($type:ty),*) -> $result:ty) => {{
        static NEXT: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let name = concat!(stringify!($name), "\0").as_ptr().cast();
        let address = *NEXT.get_or_init(|| libc::dlsym(libc::RTLD_NEXT, name) as usize);
        std::mem::transmute::<usize, Option<unsafe extern "C" fn($($type),*) -> $result>>(address)
            .expect(concat!("no library has ", stringify!($name)))
    }};
}

mod attributes;
mod comgr;
mod control;
mod counters;
mod devices;
mod drm;
mod events;
mod files;
mod gpu;
mod kfd;
mod loader;
mod memory;
mod notifications;
mod pages;
mod paths;
mod pools;
mod privilege;
mod queue;
mod sanitizer;
mod topology;

/// An `errno` value.
type Errno = std::ffi::c_int;

/// Sets `errno` and gives -1 for an error, as the C library does.
fn c_result(result: Result<std::ffi::c_int, Errno>) -> std::ffi::c_int {
    result.unwrap_or_else(|errno| {
        // SAFETY: the location is this thread's own.
        unsafe { *libc::__errno_location() = errno };
        -1
    })
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends the process, naming what the simulated hardware could not do.
fn fatal(reason: impl std::fmt::Display) -> ! {
    eprintln!("rocm-sim: {reason}");
    // SAFETY: this only disables the core dump, which would include all of the GPUs' memory.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
    std::process::abort()
}

/// The simulator has no copy (SDMA) engines, so this tells HSA to copy with kernels.
#[used]
#[unsafe(link_section = ".init_array")]
static DISABLE_SDMA: extern "C" fn() = {
    extern "C" fn disable() {
        let is_set = std::env::var_os("HSA_ENABLE_SDMA").is_some_and(|value| value == "0");
        if std::env::var_os("ROCM_SIM_ROOT").is_some() && !is_set {
            // SAFETY: a preloaded library starts before the program has a second thread.
            unsafe { std::env::set_var("HSA_ENABLE_SDMA", "0") };
        }
    }
    disable
};
