//! Starting HIP, and the times and threads at which it may be called.

use std::cell::Cell;
use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, Once, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use hip_sys::Hip;

use super::device::DeviceState;
use crate::error::{Library, Status};
use crate::{Error, Result, startup};

/// HIP's own version, which is not ROCm's: ROCm 10.0 has HIP 7.15.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Version(u32);

impl Version {
    /// The 6 of 6.3.42134.
    pub fn major(self) -> u32 {
        self.0 / 10_000_000
    }

    /// The 3 of 6.3.42134.
    pub fn minor(self) -> u32 {
        self.0 / 100_000 % 100
    }

    /// The 42134 of 6.3.42134.
    pub fn patch(self) -> u32 {
        self.0 % 100_000
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major(), self.minor(), self.patch())
    }
}

/// The version of the HIP runtime. Needs the library, but no driver and no GPU.
///
/// # Errors
/// [`Error::LibraryNotFound`] when there is no HIP.
#[doc(alias = "hipRuntimeGetVersion")]
pub fn version() -> Result<Version> {
    let _pass = Pass::new()?;
    let hip = load()?;
    let mut number = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(hip.hipRuntimeGetVersion(&mut number))? };
    Ok(Version(number.unsigned_abs()))
}

fn load() -> Result<&'static Hip> {
    let hip = hip_sys::load().map_err(startup::load_error)?;
    startup::mark_started();
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(close_first_at_exit);
    Ok(hip)
}

/// Starts HIP, once, and gives its GPUs. A failure is not remembered.
pub(super) fn start() -> Result<&'static [DeviceState]> {
    static DEVICES: OnceLock<Vec<DeviceState>> = OnceLock::new();
    static STARTING: Mutex<()> = Mutex::new(());
    let _pass = Pass::new()?;
    if let Some(devices) = DEVICES.get() {
        return Ok(devices);
    }
    let _alone = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
    let hip = load()?;
    let mut count = 0;
    // SAFETY: the flags must be 0, and the pointer is to a local.
    unsafe { call!(hip.hipInit(0)).and_then(|()| call!(hip.hipGetDeviceCount(&mut count))) }
        .map_err(|error| error.status().map_or(error, startup::diagnose))?;
    if count <= 0 {
        let status = Status::new(Library::Hip, "hipGetDeviceCount", 0);
        return Err(startup::diagnose(status));
    }
    Ok(DEVICES.get_or_init(|| {
        close_first_at_exit();
        (0..count).map(|n| DeviceState::new(hip, n)).collect()
    }))
}

/// The number of calls under way, and `CLOSED` once the process is exiting.
static GATE: AtomicUsize = AtomicUsize::new(0);
const CLOSED: usize = 1 << (usize::BITS - 1);
/// How long an exit waits for other threads to come out of HIP.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

/// Handlers run last in, first out, so this is called after a library has registered its own.
pub(super) fn close_first_at_exit() {
    // SAFETY: `close` takes nothing and does not unwind.
    unsafe { libc::atexit(close) };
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
}

/// What this thread is in the middle of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Context {
    Ordinary,
    /// On HIP's own thread, where any HIP call may deadlock.
    Callback,
    /// Capturing a graph, which a device-wide wait would spoil.
    Capture,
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
        if closed {
            Err(Error::invalid_state("HIP is gone: the process is exiting"))
        } else if Context::current() == Context::Callback {
            Err(Error::invalid_state(
                "HIP cannot be called from a host callback: send the work to another thread",
            ))
        } else {
            Ok(pass)
        }
    }
}

impl Drop for Pass {
    #[inline]
    fn drop(&mut self) {
        GATE.fetch_sub(1, Ordering::Release);
    }
}

/// HIP, with one device current on this thread until this is dropped.
pub(super) struct Current {
    hip: &'static Hip,
    previous: Option<i32>,
    _pass: Pass,
    _this_thread: std::marker::PhantomData<*const ()>,
}

impl Current {
    /// Other code may change the current device at any time, so it is asked for at every call.
    #[inline]
    pub(super) fn new(hip: &'static Hip, ordinal: i32) -> Result<Self> {
        let pass = Pass::new()?;
        let mut found = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(hip.hipGetDevice(&mut found))? };
        if found != ordinal {
            // SAFETY: HIP checks the ordinal.
            unsafe { call!(hip.hipSetDevice(ordinal))? };
        }
        Ok(Self {
            hip,
            previous: (found != ordinal).then_some(found),
            _pass: pass,
            _this_thread: std::marker::PhantomData,
        })
    }
}

impl Deref for Current {
    type Target = Hip;

    #[inline]
    fn deref(&self) -> &Hip {
        self.hip
    }
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            let hip = self.hip;
            // SAFETY: HIP gave this ordinal.
            let _ = unsafe { call!(hip.hipSetDevice(previous)) };
        }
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
        // Were a failed spawn to drop `release` here, what it holds would come back to us.
        let release = std::mem::ManuallyDrop::new(release);
        let _ = std::thread::Builder::new()
            .name("rocm-safe-drop".into())
            .spawn(move || drop(std::mem::ManuallyDrop::into_inner(release)()));
    }
}

/// A pointer that only HIP follows.
pub(super) struct Handle<T>(*mut T);

// SAFETY: HIP's objects belong to no thread. Where HIP does not lock one, its owner here does.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    pub(super) fn new(raw: *mut T) -> Self {
        Self(raw)
    }

    #[inline]
    pub(super) fn get(self) -> *mut T {
        self.0
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
