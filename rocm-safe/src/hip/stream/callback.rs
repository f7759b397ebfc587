//! Host code that runs in a stream's order.
//!
//! HIP's thread hands each callback to a thread of ours and waits for it. If the callback ran on
//! HIP's thread and called `exit`, HIP's destructors would wait for it to return, which it never
//! would.

use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, SendError, Sender};
use std::thread;

use super::handle::Stream;
use crate::Result;
use crate::runtime::call::call;
use crate::runtime::{Lock, Place, Rank};

type Callback = Box<dyn FnOnce() + Send>;
/// A callback, and where to report that it has returned.
type Job = (Callback, Sender<()>);

impl Stream {
    /// Runs `callback` on a background thread when the work before it has finished. Later work on
    /// the stream waits for it, so keep it short.
    ///
    /// A callback cannot call HIP: such a call returns
    /// [`Error::InvalidState`](crate::Error::InvalidState). It may drop buffers and other objects.
    /// If it panics, the panic hook reports that and the stream carries on.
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
unsafe extern "C" fn run<F: FnOnce() + Send + 'static>(data: *mut c_void) {
    // SAFETY: the caller's promise. HIP calls a host function once.
    hand_over(unsafe { Box::from_raw(data.cast::<F>()) });
}

fn hand_over(callback: Callback) {
    static IDLE: Lock<Vec<Sender<Job>>> = Lock::new(Rank::Callbacks, Vec::new());
    let idle = IDLE.lock().pop();
    let (runner, (done, returned)) = (idle.unwrap_or_else(start_runner), mpsc::channel());
    match runner.send((callback, done)) {
        // No thread could be started.
        Err(SendError((callback, _))) => invoke(callback),
        Ok(()) if returned.recv().is_ok() => IDLE.lock().push(runner),
        Ok(()) => {}
    }
}

fn start_runner() -> Sender<Job> {
    // If the callback calls `exit`, that first destroys this thread's thread-locals. Dropping the
    // sender then ends the wait of HIP's thread.
    thread_local!(static DONE: Cell<Option<Sender<()>>> = const { Cell::new(None) });
    let (runner, jobs) = mpsc::channel::<Job>();
    let builder = thread::Builder::new().name("rocm-safe-host".into());
    let _ = builder.stack_size(8 << 20).spawn(move || {
        for (callback, done) in jobs {
            DONE.set(Some(done));
            invoke(callback);
            DONE.take().map(|done| done.send(()));
        }
    });
    runner
}

fn invoke(callback: Callback) {
    // Dropping a panic's payload could panic again.
    std::mem::forget(Place::Callback.scope(|| catch_unwind(AssertUnwindSafe(callback))));
}
