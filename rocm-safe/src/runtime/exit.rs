//! Keeps the libraries' destructors from running during a call, or while a GPU still has work.
//!
//! Exit handlers run newest first, and a C++ library registers one whenever it first uses a static
//! variable, even in the middle of a call. So we get ahead of them in two steps:
//!
//! 1. [`begin`] waits for other threads to return from the libraries. A thread-local's destructor
//!    registers it, because those run before any exit handler.
//! 2. [`close`] waits for the GPUs. It is registered after the first call from each place in our
//!    code, which puts it ahead of the statics that the call created.

use std::ffi::{c_int, c_void};
use std::io::{self, Write};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Once, OnceLock, mpsc};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::state::{self, Client, PRIVILEGE, Privilege};
use super::thread::{OWN_CALLS, Place};

/// glibc passes the exit status after the argument.
type Handler = extern "C" fn(argument: *mut c_void, status: c_int);

unsafe extern "C" {
    static __dso_handle: u8;
    fn __cxa_atexit(handler: Handler, argument: *mut c_void, owner: *const u8) -> c_int;
    fn __cxa_finalize(owner: *const u8);
}

fn register(handler: Handler) {
    // SAFETY: our handlers ignore their argument and do not unwind.
    unsafe { __cxa_atexit(handler, ptr::null_mut(), &raw const __dso_handle) };
}

/// What we need to know to choose a thread on which HIP's exit handlers do not crash.
pub(crate) struct Teardown {
    /// Whether the destructors crash on a thread that has called HIP, unless it is `opener`.
    pub(crate) frees_twice: bool,
    pub(crate) opener: Option<ThreadId>,
}

pub(crate) static HIP_TEARDOWN: OnceLock<Teardown> = OnceLock::new();
/// Each waits for the GPU work that was submitted through its library.
pub(crate) static HIP_DRAIN: OnceLock<fn()> = OnceLock::new();
pub(crate) static HSA_DRAIN: OnceLock<fn()> = OnceLock::new();

static HIP_CLOSES_FIRST: AtomicBool = AtomicBool::new(false);

/// Makes an exit wait for the GPUs before any handler runs. rocBLAS and its like need that: they
/// create statics that own kernels whenever a call's arguments first select those kernels.
pub(crate) fn close_hip_first() {
    HIP_CLOSES_FIRST.store(true, Ordering::Relaxed);
}

static TIMEOUT_MILLISECONDS: AtomicU64 = AtomicU64::new(u64::MAX);

/// Limits how long the process waits for the GPUs when it exits.
///
/// By default an exit waits until the queued work has finished, because AMD's libraries crash or
/// hang if their destructors run before that. So a kernel that never ends keeps the process alive.
/// With a limit, the process instead flushes C's streams and ends with its exit status,
/// **without running the remaining exit handlers**. It needs glibc.
///
/// ```no_run
/// rocm_safe::set_exit_timeout(std::time::Duration::from_secs(5));
/// ```
pub fn set_exit_timeout(limit: Duration) {
    let milliseconds = limit.as_millis().try_into().unwrap_or(u64::MAX);
    TIMEOUT_MILLISECONDS.store(milliseconds, Ordering::Relaxed);
}

/// One use of `call!`. The first call from it may create C++ statics, whose destructors would run
/// before our exit handler, so the handler is registered again after that call.
pub(crate) struct CallSite(AtomicBool);

impl CallSite {
    pub(crate) const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    /// Called after each call from here.
    #[inline]
    pub(crate) fn passed(&self, client: Client) {
        if !self.0.load(Ordering::Relaxed) {
            self.register(client);
        }
    }

    #[cold]
    fn register(&self, client: Client) {
        self.0.store(true, Ordering::Relaxed);
        match client {
            Client::Hip => register(close::<{ Client::Hip as u8 }>),
            Client::Hsa => register(close::<{ Client::Hsa as u8 }>),
            Client::Smi => register(close::<{ Client::Smi as u8 }>),
            Client::Sdk => {}
        }
    }
}

/// Dropped when its thread ends or calls `exit`.
struct ExitWatch;

/// Watches the main thread from the program's start, as it may exit without having called a
/// library.
#[cfg(not(miri))]
#[used]
#[unsafe(link_section = ".init_array")]
static WATCH_MAIN: extern "C" fn() = watch_this_thread;

pub(super) extern "C" fn watch_this_thread() {
    thread_local!(static WATCH: ExitWatch = const { ExitWatch });
    let _ = WATCH.try_with(|_| ());
}

impl Drop for ExitWatch {
    fn drop(&mut self) {
        // A handler cannot be unregistered and takes 32 bytes, so threads that come and go must
        // not add them without end. By then the libraries have long created their statics.
        const MOST_HANDLERS: usize = 4096;
        static HANDLERS: AtomicUsize = AtomicUsize::new(0);
        // The main thread only gets here in an exit. Another thread may merely be ending.
        // SAFETY: these calls take nothing.
        let is_main = unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() };
        if is_main
            || !state::is_exiting()
                && !state::is_forked()
                && HANDLERS.fetch_add(1, Ordering::Relaxed) < MOST_HANDLERS
        {
            // Stop calls now, so that none can register an exit handler that would run before ours.
            if is_main {
                stop_calls();
            }
            register(begin);
        }
    }
}

/// Polls `is_done`. Returns `false` if the program has set a timeout and that has passed.
fn wait(mut is_done: impl FnMut() -> bool) -> bool {
    static BEGUN: OnceLock<Instant> = OnceLock::new();
    static EXPLAINED: Once = Once::new();
    while !is_done() {
        let waited = BEGUN.get_or_init(Instant::now).elapsed();
        if waited.as_millis() >= TIMEOUT_MILLISECONDS.load(Ordering::Relaxed).into() {
            return false;
        }
        if waited > Duration::from_secs(10) {
            let why = "rocm-safe: the process is exiting, and waits for its GPU work to finish";
            EXPLAINED.call_once(|| _ = writeln!(io::stderr(), "{why}"));
        }
        thread::sleep(Duration::from_micros(200));
    }
    true
}

/// Refuses new calls, and waits for those in progress.
fn stop_calls() -> bool {
    state::begin_exit();
    static ONLY_PEERS_SINCE: OnceLock<Instant> = OnceLock::new();
    let is_quiet = || {
        let calls = Client::ALL.map(|client| client.calls().load(Ordering::SeqCst));
        let calls: usize = calls.iter().sum();
        calls == 0
            || calls <= CALLS_TO_PEERS.load(Ordering::SeqCst)
                && ONLY_PEERS_SINCE.get_or_init(Instant::now).elapsed() > PEER_PATIENCE
    };
    is_library_exiting() || wait(is_quiet)
}

/// How long an exit waits for another process, which may have died.
pub(crate) const PEER_PATIENCE: Duration = Duration::from_secs(5);
/// The permits of the threads that are in [`waiting_for_peer`].
static CALLS_TO_PEERS: AtomicUsize = AtomicUsize::new(0);

/// Makes a call that blocks until another process answers. An exit waits for it no longer than
/// [`PEER_PATIENCE`], and then goes on with the thread still blocked.
#[cfg(feature = "rccl")]
pub(crate) fn waiting_for_peer<R>(call: impl FnOnce() -> R) -> R {
    let permits = OWN_CALLS.get();
    CALLS_TO_PEERS.fetch_add(permits, Ordering::SeqCst);
    let returned = call();
    CALLS_TO_PEERS.fetch_sub(permits, Ordering::SeqCst);
    returned
}

/// Whether a library has called `exit` in the middle of our call. That call will never return, and
/// may hold the library's locks, so the exit must wait for nothing.
fn is_library_exiting() -> bool {
    OWN_CALLS.get() > 0
}

extern "C" fn begin(_: *mut c_void, status: c_int) {
    if PRIVILEGE.get() == Privilege::Always {
        return;
    }
    if !stop_calls() {
        give_up(status);
    }
    if HIP_CLOSES_FIRST.swap(false, Ordering::Relaxed) {
        close::<{ Client::Hip as u8 }>(ptr::null_mut(), status);
    }
}

extern "C" fn close<const CLIENT: u8>(_: *mut c_void, status: c_int) {
    begin(ptr::null_mut(), status);
    let client = Client::ALL[usize::from(CLIENT)];
    if !state::close(client) || state::is_forked() || is_library_exiting() {
        return;
    }
    // HIP's state for this thread is already destroyed, so another thread makes the last calls.
    let wait_for = |drain| {
        let done = on_new_thread(drain);
        if !wait(|| done.try_recv() != Err(mpsc::TryRecvError::Empty)) {
            give_up(status);
        }
    };
    // HSA's work may use HIP's buffers, so it must finish before HIP's destructors too.
    if let (Client::Hip | Client::Hsa, Some(&drain)) = (client, HSA_DRAIN.get()) {
        wait_for(drain);
    }
    let Some(teardown) = HIP_TEARDOWN.get().filter(|_| client == Client::Hip) else {
        return;
    };
    if let Some(&drain) = HIP_DRAIN.get() {
        wait_for(drain);
    }
    // `Workaround::ExitFreesTwice`. HIP's destructor would crash on this thread, and the program's
    // older handlers and buffered output would be lost. On a new thread they all run as usual.
    if teardown.frees_twice
        && Place::current() == Place::Ending
        && teardown.opener != Some(thread::current().id())
    {
        // SAFETY: null stands for all handlers. The exit was about to run them, and waits for us.
        let _ = on_new_thread(|| unsafe { __cxa_finalize(ptr::null()) }).recv();
    }
}

fn on_new_thread(body: fn()) -> mpsc::Receiver<()> {
    let (sender, receiver) = mpsc::channel();
    let builder = thread::Builder::new().name("rocm-safe-exit".into());
    let _ = builder.stack_size(8 << 20).spawn(move || {
        PRIVILEGE.set(Privilege::Always);
        body();
        let _ = sender.send(());
        // Ending would run the thread-local destructors of libraries that are already torn down.
        loop {
            thread::park();
        }
    });
    receiver
}

/// Ends the process without its remaining exit handlers, once [`set_exit_timeout`]'s limit has
/// passed.
fn give_up(status: c_int) {
    // Other C libraries do not pass the status to a handler.
    if cfg!(target_env = "gnu") {
        // SAFETY: null stands for every stream of C's stdio.
        unsafe {
            libc::fflush(ptr::null_mut());
            libc::_exit(status);
        }
    }
}
