//! A stand-in for the amdgpu kernel driver, preloaded under AMD's unmodified libraries.
//!
//! `$ROCM_SIM_ROOT` holds the node: `sys/` and `cpuinfo`. Without it, every call passes through.
//! `$ROCM_SIM_COMGR` is the path of the library that disassembles GPU code.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Exports each C function under its names.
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

/// The function of this name that ours hides.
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
mod control;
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
mod privilege;
mod queue;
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
    // SAFETY: this only forgoes a core dump, which would have to hold all of the GPUs' memory.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
    std::process::abort()
}

/// There is no SDMA engine, so HSA must copy with kernels.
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
