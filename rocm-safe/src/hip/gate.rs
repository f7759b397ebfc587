//! The times and threads at which HIP may be called: not in a callback, a forked child or an exit.

use std::cell::Cell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering, compiler_fence};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::{Error, Result, startup};

/// Set once the process is exiting.
static CLOSED: AtomicBool = AtomicBool::new(false);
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
    if CLOSED.swap(true, Ordering::SeqCst) || startup::check_not_forked().is_err() {
        return;
    }
    let start = Instant::now();
    loop {
        // The first pause stands in for the fence that `Pass::new` saves on every call.
        std::thread::sleep(Duration::from_millis(1));
        let busy = |count: &&Count| count.calls.load(Ordering::Acquire) != 0;
        if !counts().iter().any(busy) || start.elapsed() > EXIT_PATIENCE {
            break;
        }
    }
    if FREES_TWICE.load(Ordering::Relaxed)
        && Context::current() == Context::Ending
        && !OPENED_HIP.get()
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
            if let Some(count) = COUNT.take() {
                count.taken.store(false, Ordering::Release);
            }
        }
    }
}

thread_local!(static CONTEXT: Cell<Context> = const { Cell::new(Context::Ordinary) });

impl Context {
    #[inline]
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

/// One thread's calls that are under way. A shared count would cost two locked instructions a call.
#[derive(Default)]
#[repr(align(64))]
struct Count {
    /// Only its thread writes it.
    calls: AtomicUsize,
    taken: AtomicBool,
}

thread_local!(static COUNT: Cell<Option<&'static Count>> = const { Cell::new(None) });

fn counts() -> MutexGuard<'static, Vec<&'static Count>> {
    static COUNTS: Mutex<Vec<&'static Count>> = Mutex::new(Vec::new());
    COUNTS.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cold]
fn take_count() -> &'static Count {
    let mut counts = counts();
    let free = counts
        .iter()
        .find(|count| !count.taken.load(Ordering::Acquire));
    let count = free.copied().unwrap_or_else(|| {
        let new = &*Box::leak(Box::default());
        counts.push(new);
        new
    });
    count.taken.store(true, Ordering::Relaxed);
    COUNT.set(Some(count));
    count
}

/// Leave for this thread to call HIP. While one is held, an exit waits.
pub(super) struct Pass(&'static AtomicUsize, PhantomData<*const ()>);

impl Pass {
    #[inline]
    pub(super) fn new() -> Result<Self> {
        startup::check_not_forked()?;
        if matches!(Context::current(), Context::Ordinary | Context::Capture) {
            let calls = &COUNT.get().unwrap_or_else(take_count).calls;
            calls.store(calls.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
            let pass = Self(calls, PhantomData);
            compiler_fence(Ordering::SeqCst);
            if !CLOSED.load(Ordering::Relaxed) {
                return Ok(pass);
            }
        }
        Err(refusal())
    }
}

#[cold]
fn refusal() -> Error {
    Error::invalid_state(match Context::current() {
        _ if CLOSED.load(Ordering::Relaxed) => "HIP is gone: the process is exiting",
        Context::Callback => "HIP cannot be called from a host callback: use another thread",
        _ => "HIP cannot be called from a thread that is ending",
    })
}

impl Drop for Pass {
    #[inline]
    fn drop(&mut self) {
        (self.0).store(self.0.load(Ordering::Relaxed) - 1, Ordering::Release);
    }
}

/// Runs a destructor's HIP calls: here if this thread may make them, else on a thread of their own.
///
/// A failure has nobody to go to, and leaves the resource leaked.
#[inline]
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
