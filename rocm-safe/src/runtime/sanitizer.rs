//! Works with the sanitizer of rocm-sim, whose driver is preloaded into a simulated program. On a
//! real GPU its functions are looked for once and not found.

use std::ffi::{CStr, c_void};
use std::mem::transmute;
use std::sync::LazyLock;

pub(crate) struct Sanitizer {
    /// Takes the start and the size of a block that a pool has given out.
    pub(crate) pool_alloc: extern "C" fn(usize, usize),
    /// Takes its start. Kernels that were launched before may still use the block.
    pub(crate) pool_free: extern "C" fn(usize),
}

/// The sanitizer, if this process is on the simulator and it is on.
#[inline]
pub(crate) fn get() -> Option<&'static Sanitizer> {
    static FOUND: LazyLock<Option<Sanitizer>> = LazyLock::new(find);
    FOUND.as_ref()
}

fn find() -> Option<Sanitizer> {
    // Miri cannot look symbols up.
    if cfg!(miri) {
        return None;
    }
    // SAFETY: the names are C strings, and the types are those in rocm-sim's manual. Its functions
    // accept any numbers, and a preloaded library is never unloaded.
    unsafe {
        let symbol = |name: &CStr| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        let is_on: Option<extern "C" fn() -> bool> = transmute(symbol(c"rocm_sim_sanitizer_is_on"));
        is_on?().then_some(Sanitizer {
            pool_alloc: transmute::<*mut c_void, Option<_>>(symbol(c"rocm_sim_pool_alloc"))?,
            pool_free: transmute::<*mut c_void, Option<_>>(symbol(c"rocm_sim_pool_free"))?,
        })
    }
}
