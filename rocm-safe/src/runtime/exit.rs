//! Keeps the libraries' destructors from running under a call, or under work on a GPU.
//!
//! Exit handlers run newest first, and a library adds one whenever it makes a static, even in the
//! middle of a call. So an exit is met in two steps:
//!
//! 1. [`begin`] comes before every handler, and waits for other threads to leave the libraries. It
//!    is put there by a thread-local's destructor, as those run first.
//! 2. [`close`] comes before a library's statics, and waits for the GPUs. It is registered again
//!    after the first call from each place in our code, or is part of the first step: see
//!    [`close_hip_first`].

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{OnceLock, mpsc};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use super::gate::{self, Client, PRIVILEGE, Privilege};
use super::thread::{self, Place};

/// How long an exit waits in all. Then it ends the process without the remaining handlers.
const PATIENCE: Duration = Duration::from_secs(5);

/// glibc passes the exit status after the argument.
type Handler = extern "C" fn(argument: *mut c_void, status: c_int);

unsafe extern "C" {
    static __dso_handle: u8;
    fn __cxa_atexit(handler: Handler, argument: *mut c_void, owner: *const u8) -> c_int;
    fn __cxa_finalize(owner: *const u8);
}

/// What HIP needs before its destructors run.
pub(crate) struct Teardown {
    /// Waits for the GPUs' work.
    pub(crate) drain: fn(),
    /// Whether the destructors crash on a thread that has called HIP, unless it is `opener`.
    pub(crate) frees_twice: bool,
    pub(crate) opener: Option<ThreadId>,
}

static TEARDOWN: OnceLock<Teardown> = OnceLock::new();

/// The first call counts.
pub(crate) fn set_teardown(teardown: Teardown) {
    let _ = TEARDOWN.set(teardown);
}

static HSA_DRAIN: OnceLock<fn()> = OnceLock::new();

/// What waits for the work that was given to HSA directly. The first call counts.
pub(crate) fn set_hsa_drain(drain: fn()) {
    let _ = HSA_DRAIN.set(drain);
}

static HIP_CLOSES_FIRST: AtomicBool = AtomicBool::new(false);

/// Has an exit wait for the GPUs before any handler runs. It is for libraries such as rocBLAS, which
/// make statics that own kernels whenever a call's arguments first need them.
pub(crate) fn close_hip_first() {
    HIP_CLOSES_FIRST.store(true, Ordering::Relaxed);
}

/// A place in our code that calls a library, which may make statics when first called from there.
pub(crate) struct CallSite(AtomicBool);

impl CallSite {
    pub(crate) const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    /// Called after each call from here.
    #[inline(always)]
    pub(crate) fn passed(&self, client: Client) {
        if !self.0.load(Ordering::Relaxed) {
            self.register(client);
        }
    }

    #[cold]
    fn register(&self, client: Client) {
        self.0.store(true, Ordering::Relaxed);
        let handler: Handler = match client {
            Client::Hip => close::<{ Client::Hip as u8 }>,
            Client::Hsa => close::<{ Client::Hsa as u8 }>,
            Client::Smi => close::<{ Client::Smi as u8 }>,
            Client::Sdk => return,
        };
        // SAFETY: the handler ignores its argument and does not unwind.
        unsafe { __cxa_atexit(handler, ptr::null_mut(), &raw const __dso_handle) };
    }
}

/// Dropped when its thread ends, or calls `exit`.
struct ExitWatch;

thread_local! {
    static WATCH: ExitWatch = const { ExitWatch };
    static WITHDRAWING: Cell<bool> = const { Cell::new(false) };
}

/// `main` may return without ever having called a library itself.
#[cfg(not(miri))]
#[used]
#[unsafe(link_section = ".init_array")]
static WATCH_MAIN: extern "C" fn() = watch_this_thread;

pub(super) extern "C" fn watch_this_thread() {
    let _ = WATCH.try_with(|_| ());
}

impl Drop for ExitWatch {
    fn drop(&mut self) {
        thread::release_slot();
        // SAFETY: these take nothing.
        let is_main = unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() };
        // The main thread gets here only in an exit, so it stops the calls at once. Another thread
        // may merely be ending, so it only puts the handler first.
        let is_done = match is_main {
            true => stop_calls() && !HIP_CLOSES_FIRST.load(Ordering::Relaxed),
            false => gate::is_exiting(),
        };
        if is_done {
            return;
        }
        if is_main || !gate::is_forked_after_start() {
            withdraw_begin();
            // SAFETY: the handler ignores its argument and does not unwind.
            unsafe { __cxa_atexit(begin, ptr::null_mut(), &raw const BEGIN_OWNER) };
        }
    }
}

/// Stands for a library that owns the handler [`begin`], so that it can be taken off again.
static BEGIN_OWNER: u8 = 0;

/// Without this, each thread that ends would leave a handler behind.
fn withdraw_begin() {
    WITHDRAWING.set(true);
    // SAFETY: the only handler of this owner is `begin`, which does nothing now.
    unsafe { __cxa_finalize(&raw const BEGIN_OWNER) };
    WITHDRAWING.set(false);
}

fn patience_left() -> Duration {
    static BEGUN: OnceLock<Instant> = OnceLock::new();
    PATIENCE.saturating_sub(BEGUN.get_or_init(Instant::now).elapsed())
}

/// Refuses new calls, and gives whether those under way have ended.
fn stop_calls() -> bool {
    gate::begin_exit();
    // The calls may be waiting for the callback that is exiting.
    while Place::current() != Place::Callback && !gate::is_quiet() {
        if patience_left().is_zero() {
            return false;
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    true
}

extern "C" fn begin(_: *mut c_void, status: c_int) {
    if WITHDRAWING.get() || PRIVILEGE.get() == Privilege::Always {
        return;
    }
    if !stop_calls() {
        leave(status);
    }
    if HIP_CLOSES_FIRST.swap(false, Ordering::Relaxed) {
        close::<{ Client::Hip as u8 }>(ptr::null_mut(), status);
    }
}

extern "C" fn close<const CLIENT: u8>(_: *mut c_void, status: c_int) {
    begin(ptr::null_mut(), status);
    let client = Client::ALL[usize::from(CLIENT)];
    if !gate::close(client) || gate::is_forked_after_start() {
        return;
    }
    // If our own code is being unloaded, nothing of it may stay registered.
    withdraw_begin();
    if Place::current() == Place::Callback {
        // HIP's teardown would wait for this callback for ever.
        leave(status);
    }
    // This thread may call no more, so others make the last calls.
    let wait_for = |drain| {
        if on_new_thread(drain).recv_timeout(patience_left()).is_err() {
            leave(status);
        }
    };
    // Before HIP's destructors too, as that work may use HIP's buffers.
    if let (Client::Hip | Client::Hsa, Some(&drain)) = (client, HSA_DRAIN.get()) {
        wait_for(drain);
    }
    let Some(teardown) = TEARDOWN.get().filter(|_| client == Client::Hip) else {
        return;
    };
    wait_for(teardown.drain);
    if teardown.frees_twice
        && Place::current() == Place::Ending
        && teardown.opener != Some(std::thread::current().id())
    {
        let _ = on_new_thread(run_remaining_handlers).recv();
    }
}

fn run_remaining_handlers() {
    // SAFETY: null stands for all handlers. The exit was about to run them, and waits for us.
    unsafe { __cxa_finalize(ptr::null()) };
}

fn on_new_thread(body: fn()) -> mpsc::Receiver<()> {
    let (sender, receiver) = mpsc::channel();
    let builder = std::thread::Builder::new().name("rocm-safe-exit".into());
    let _ = builder.stack_size(8 << 20).spawn(move || {
        PRIVILEGE.set(Privilege::Always);
        body();
        let _ = sender.send(());
        // Ending would run destructors of libraries that are gone.
        loop {
            std::thread::park();
        }
    });
    receiver
}

/// Ends the process without the remaining handlers, which would crash or hang.
fn leave(status: c_int) {
    // Another C library gives no status to end with.
    if cfg!(target_env = "gnu") {
        // SAFETY: null stands for every stream of C's stdio.
        unsafe {
            libc::fflush(ptr::null_mut());
            libc::_exit(status);
        }
    }
}
