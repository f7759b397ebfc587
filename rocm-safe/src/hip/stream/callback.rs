//! Host code that runs in a stream's order.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::handle::Stream;
use crate::Result;
use crate::runtime::Place;
use crate::runtime::call::call;

impl Stream {
    /// Runs `callback` on one of HIP's threads when the work before it has ended. Later work on
    /// the stream waits for it, so keep it short.
    ///
    /// HIP cannot be called from there: such a call gives
    /// [`Error::InvalidState`](crate::Error::InvalidState). Buffers and the like may be dropped. A
    /// panic is reported by the panic hook and goes no further; the stream carries on.
    ///
    /// # Errors
    /// [`Error::InvalidState`](crate::Error::InvalidState) in a capture.
    #[doc(alias = "hipLaunchHostFunc", alias = "hipStreamAddCallback")]
    pub fn add_callback<F: FnOnce() + Send + 'static>(&self, callback: F) -> Result<()> {
        let hip = self.begin_live("a host callback")?;
        // Leaked on failure, when it is unknown whether HIP still means to call it.
        let data = Box::into_raw(Box::new(callback)).cast();
        // SAFETY: the stream is alive, and `run::<F>` is the reader of this box.
        unsafe { call!(hip.hipLaunchHostFunc(self.as_raw(), Some(run::<F>), data)) }
    }
}

/// # Safety
/// `data` came from `Box::<F>::into_raw`, and is not used again.
unsafe extern "C" fn run<F: FnOnce()>(data: *mut c_void) {
    // SAFETY: the caller's promise. HIP calls a host function once.
    let callback = unsafe { Box::from_raw(data.cast::<F>()) };
    let outcome = Place::in_callback(|| catch_unwind(AssertUnwindSafe(callback)));
    // Dropping a panic's payload could panic again.
    std::mem::forget(outcome);
}
