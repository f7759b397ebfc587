//! The times and threads at which HIP may be called: not in a callback, a forked child or an exit.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::{Error, Result, startup};

/// The number of calls under way, and `CLOSED` once the process is exiting.
static GATE: AtomicUsize = AtomicUsize::new(0);
const CLOSED: usize = 1 << (usize::BITS - 1);
/// How long an exit waits for other threads to come out of HIP.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

/// Handlers run last in, first out, so this is called after a library has registered its own.
pub(super) fn close_first_at_exit() {
    // SAFETY: `close` takes nothing and does not unwind.
    unsafe { libc::atexit(close) };
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            fn on_exit(handler: extern "C" fn(i32, *mut c_void), data: *mut c_void) -> i32;
        }
        // SAFETY: the handler ignores its data and does not unwind.
        unsafe { on_exit(leave_if_in_callback, std::ptr::null_mut()) };
    }
}

/// HIP's teardown waits for its streams, and so for ever for a callback that is exiting.
#[cfg(target_env = "gnu")]
extern "C" fn leave_if_in_callback(status: i32, _: *mut c_void) {
    if Context::current() == Context::Callback {
        // SAFETY: null stands for every stream of C's stdio.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(status);
        }
    }
}

/// HIP tears itself down at exit, and a call into it after that crashes.
extern "C" fn close() {
    if GATE.fetch_or(CLOSED, Ordering::AcqRel) & CLOSED != 0 {
        return;
    }
    let start = Instant::now();
    while GATE.load(Ordering::Acquire) != CLOSED
        && start.elapsed() < EXIT_PATIENCE
        && startup::check_not_forked().is_ok()
    {
        std::thread::sleep(Duration::from_millis(1));
    }
    if FREES_TWICE.load(Ordering::Relaxed)
        && Context::current() == Context::Ending
        && !OPENED_HIP.get()
        && startup::check_not_forked().is_ok()
    {
        finish_exit_on_a_new_thread();
    }
}

static FREES_TWICE: AtomicBool = AtomicBool::new(false);
thread_local!(static OPENED_HIP: Cell<bool> = const { Cell::new(false) });

/// HIP 6.3 and 6.4 free a thread's state when it ends, and at exit free the exiting thread's once
/// more. Only the thread that opened the library, or one that never called it, survives that.
pub(super) fn expect_double_free_at_exit(this_thread_opened_hip: bool) {
    FREES_TWICE.store(true, Ordering::Relaxed);
    OPENED_HIP.set(this_thread_opened_hip);
}

/// Runs the remaining exit handlers, HIP's among them, on a thread that has never called HIP.
fn finish_exit_on_a_new_thread() {
    unsafe extern "C" {
        fn __cxa_finalize(library: *mut c_void);
    }
    static FINISHED: AtomicBool = AtomicBool::new(false);
    let finisher = std::thread::Builder::new().stack_size(8 << 20).spawn(|| {
        // SAFETY: null stands for all handlers. The exit was about to run them, and waits for us.
        unsafe { __cxa_finalize(std::ptr::null_mut()) };
        FINISHED.store(true, Ordering::Release);
        // Ending would run destructors of libraries that are gone.
        loop {
            std::thread::park();
        }
    });
    while finisher.is_ok() && !FINISHED.load(Ordering::Acquire) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// What this thread is in the middle of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Context {
    Ordinary,
    /// On HIP's own thread, where any HIP call may deadlock.
    Callback,
    /// Capturing a graph, which a device-wide wait would spoil.
    Capture,
    /// Ending, with HIP's thread-local state about to be destroyed or already gone.
    Ending,
}

/// Thread-locals are destroyed last in, first out. This one is made just after HIP's own, so it
/// warns the older ones, which may hold buffers, that HIP's is gone.
struct Sentinel;

thread_local!(static SENTINEL: Sentinel = const { Sentinel });

/// Called after a HIP call, when HIP's state for this thread exists.
#[inline]
pub(super) fn note_call() {
    let _ = SENTINEL.try_with(|_| ());
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        // HIP may run a callback on the thread that adds it, and an exit from there must show.
        if Context::current() != Context::Callback {
            CONTEXT.set(Context::Ending);
        }
    }
}

thread_local!(static CONTEXT: Cell<Context> = const { Cell::new(Context::Ordinary) });

impl Context {
    pub(super) fn current() -> Self {
        CONTEXT.get()
    }

    /// Runs `body` in this context.
    pub(super) fn scope<R>(self, body: impl FnOnce() -> R) -> R {
        struct Restore(Context);
        impl Drop for Restore {
            fn drop(&mut self) {
                CONTEXT.set(self.0);
            }
        }
        let _restore = Restore(CONTEXT.replace(self));
        body()
    }
}

/// Leave to call HIP. While one is held, an exit waits.
pub(super) struct Pass(());

impl Pass {
    #[inline]
    pub(super) fn new() -> Result<Self> {
        startup::check_not_forked()?;
        let closed = GATE.fetch_add(1, Ordering::Acquire) & CLOSED != 0;
        let pass = Self(());
        Err(Error::invalid_state(match Context::current() {
            _ if closed => "HIP is gone: the process is exiting",
            Context::Ordinary | Context::Capture => return Ok(pass),
            Context::Callback => "HIP cannot be called from a host callback: use another thread",
            Context::Ending => "HIP cannot be called from a thread that is ending",
        }))
    }
}

impl Drop for Pass {
    #[inline]
    fn drop(&mut self) {
        GATE.fetch_sub(1, Ordering::Release);
    }
}

/// Runs a destructor's HIP calls: here if this thread may make them, else on a thread of their own.
///
/// A failure has nobody to go to, and leaves the resource leaked.
pub(super) fn dispose(release: impl FnOnce() -> Result<()> + Send + 'static) {
    if startup::check_not_forked().is_err() {
        // The parent's other threads may have held the locks that `release` takes.
        std::mem::forget(release);
    } else if Context::current() == Context::Ordinary {
        let _ = release();
    } else {
        dispose_elsewhere(release);
    }
}

/// Runs a destructor's HIP calls on a thread of their own.
pub(super) fn dispose_elsewhere(release: impl FnOnce() -> Result<()> + Send + 'static) {
    // Were a failed spawn to drop `release` here, what it holds would come back to us.
    let release = std::mem::ManuallyDrop::new(release);
    let _ = std::thread::Builder::new()
        .name("rocm-safe-drop".into())
        .spawn(move || drop(std::mem::ManuallyDrop::into_inner(release)()));
}
