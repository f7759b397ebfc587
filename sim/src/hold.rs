//! Stalling and delaying a GPU's queues, through the functions that the driver exports.

use std::ffi::{CStr, c_void};
use std::io;
use std::time::{Duration, Instant};

/// Looks up a function that the preloaded driver exports.
///
/// # Safety
/// `F` is the pointer type of that function in `driver/control.rs`.
unsafe fn function<F: Copy>(name: &CStr) -> io::Result<F> {
    // SAFETY: the name is a C string.
    let address: *mut c_void = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    if address.is_null() {
        return Err(crate::not_simulated());
    }
    // SAFETY: the caller guarantees the type, and a preloaded library is never unloaded.
    Ok(unsafe { std::mem::transmute_copy(&address) })
}

/// Stalls one GPU queue just before a kernel, until this is dropped. Made by [`hold_next`].
#[derive(Debug)]
#[must_use = "dropping a hold releases it"]
pub struct Hold {
    id: u64,
    is_caught: extern "C" fn(u64) -> bool,
    release: extern "C" fn(u64),
}

/// Stalls the next GPU queue in this process that is about to run a kernel.
///
/// HIP also runs kernels to copy, to fill and to load modules, and may run one when a stream is
/// first used, so finish your set-up first. With several holds, the oldest stalls the first queue.
/// HIP has four queues per GPU and priority, so a fifth stream shares a queue and is stalled with
/// it.
///
/// # Errors
/// [`Unsupported`](io::ErrorKind::Unsupported) if the process is not running on the simulator.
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

    /// Blocks until this hold has stalled a queue.
    ///
    /// # Panics
    /// If no queue has reached a kernel after one minute.
    #[track_caller]
    pub fn wait_until_caught(&self) {
        let start = Instant::now();
        while !self.is_caught() {
            assert!(start.elapsed().as_secs() < 60, "no kernel within a minute");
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
/// [`Unsupported`](io::ErrorKind::Unsupported) if the process is not running on the simulator.
#[doc(alias = "rocm_sim_jitter")]
pub fn jitter(seed: u64) -> io::Result<()> {
    // SAFETY: the type is the driver's.
    unsafe { function::<extern "C" fn(u64)>(c"rocm_sim_jitter")?(seed) };
    Ok(())
}
