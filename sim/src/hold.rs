//! Stalling and delaying a GPU's queues, through the functions that the driver exports.

use std::ffi::{CStr, c_void};
use std::io;
use std::time::{Duration, Instant};

/// One of the driver's functions.
///
/// # Safety
/// `F` is the pointer type of that function in `driver/control.rs`.
unsafe fn function<F: Copy>(name: &CStr) -> io::Result<F> {
    // SAFETY: the name is a C string.
    let address: *mut c_void = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    if address.is_null() {
        return Err(crate::not_simulated());
    }
    // SAFETY: the caller's promise; and a preloaded library is never unloaded.
    Ok(unsafe { std::mem::transmute_copy(&address) })
}

/// Keeps one queue from running a kernel, until it is dropped.
#[derive(Debug)]
#[must_use = "dropping a hold releases it"]
pub struct Hold {
    id: u64,
    is_caught: extern "C" fn(u64) -> bool,
    release: extern "C" fn(u64),
}

/// Stalls the queue of this process that next meets a kernel, before it runs it.
///
/// HIP copies, fills and loads modules with kernels too, and a stream's first use may run one. Of
/// several holds, the oldest catches first. HIP has four queues on a GPU for each priority, so a
/// fifth stream shares a queue, and stalls with it.
///
/// # Errors
/// [`Unsupported`](io::ErrorKind::Unsupported) if the process is not on a simulated node.
#[doc(alias = "rocm_sim_hold_next")]
pub fn hold_next() -> io::Result<Hold> {
    // SAFETY: the types are the driver's.
    unsafe {
        Ok(Hold {
            is_caught: function(c"rocm_sim_is_caught")?,
            release: function(c"rocm_sim_release")?,
            id: function::<extern "C" fn() -> u64>(c"rocm_sim_hold_next")?(),
        })
    }
}

impl Hold {
    /// Whether a queue is stalled by this hold.
    #[doc(alias = "rocm_sim_is_caught")]
    pub fn is_caught(&self) -> bool {
        (self.is_caught)(self.id)
    }

    /// Returns once a queue is stalled by this hold.
    ///
    /// # Panics
    /// Fails the test, as an assertion does, if no kernel has come after a minute.
    #[track_caller]
    pub fn wait_until_caught(&self) {
        let start = Instant::now();
        while !self.is_caught() {
            assert!(start.elapsed().as_secs() < 60, "no queue met a kernel");
            std::thread::sleep(Duration::from_micros(100));
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        (self.release)(self.id);
    }
}

/// From now on, delays one kernel in four by up to half a millisecond, to expose missing waits.
///
/// # Errors
/// [`Unsupported`](io::ErrorKind::Unsupported) if the process is not on a simulated node.
#[doc(alias = "rocm_sim_jitter")]
pub fn jitter(seed: u64) -> io::Result<()> {
    // SAFETY: the type is the driver's.
    unsafe { function::<extern "C" fn(u64)>(c"rocm_sim_jitter")?(seed) };
    Ok(())
}
