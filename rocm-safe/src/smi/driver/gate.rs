//! Keeps calls out of a library whose state an exit has destroyed, or a fork has copied mid-call.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::{Command, Driver, Fault, Found, Item, Raw, Setting, Sysfs};
use crate::smi::{Backend, BadPage, XgmiEvent};

/// The number of calls under way, and the two reasons to refuse more.
static GATE: AtomicUsize = AtomicUsize::new(0);
const EXITING: usize = 1 << (usize::BITS - 1);
const FORKED: usize = EXITING >> 1;
const CALLS: usize = FORKED - 1;
/// Longer than the call that blocks for a second.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

/// Leave to use the library and its locks. While one is held, an exit waits.
pub(super) struct Permit(());

impl Permit {
    pub(super) fn new() -> Raw<Self> {
        let state = GATE.fetch_add(1, Ordering::Acquire);
        let permit = Self(());
        match state & !CALLS {
            0 => Ok(permit),
            EXITING => Err(Fault::Closed("the process is exiting")),
            _ => Err(Fault::Closed(
                "this process was forked while another thread was reading a GPU, and the \
                 library's locks are lost. Fork between calls, or exec a new program",
            )),
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        GATE.fetch_sub(1, Ordering::Release);
    }
}

/// Has a forked child check whether any call was under way.
pub(super) fn watch_forks() {
    extern "C" fn in_child() {
        // The threads that were in those calls do not exist here, and will never leave.
        if GATE.load(Ordering::Relaxed) & CALLS != 0 {
            GATE.store(FORKED, Ordering::Relaxed);
        }
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the handler touches only an atomic, which is async-signal-safe.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// Has the gate close before the statics that the library has made so far are destroyed.
///
/// Exit handlers run last in, first out, and a function may make statics of its own when it is
/// first called. So each place that calls one has its own `done`.
#[inline]
pub(super) fn close_first_at_exit(done: &AtomicBool) {
    extern "C" fn close() {
        if GATE.fetch_or(EXITING, Ordering::AcqRel) & EXITING != 0 {
            return;
        }
        let start = Instant::now();
        while GATE.load(Ordering::Acquire) & CALLS != 0 && start.elapsed() < EXIT_PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    if !done.load(Ordering::Relaxed) {
        done.store(true, Ordering::Relaxed);
        // SAFETY: `close` takes nothing and does not unwind.
        unsafe { libc::atexit(close) };
    }
}

/// A library whose every use holds a [`Permit`].
pub(super) struct Gated<D>(pub(super) D);

impl<D> Gated<D> {
    fn with<T>(&self, work: impl FnOnce(&D) -> Raw<T>) -> Raw<T> {
        let _permit = Permit::new()?;
        work(&self.0)
    }
}

impl<D: Driver> Driver for Gated<D> {
    fn backend(&self) -> Backend {
        self.0.backend()
    }

    fn gpus(&self) -> &[Sysfs] {
        self.0.gpus()
    }

    fn read(&self, gpu: u32, item: Item, found: &mut Found) {
        match Permit::new() {
            Ok(_permit) => self.0.read(gpu, item, found),
            Err(fault) => found.number(item, Err(fault)),
        }
    }

    fn write(&self, gpu: u32, setting: Setting) -> Raw<()> {
        self.with(|driver| driver.write(gpu, setting))
    }

    fn bad_pages(&self, gpu: u32) -> Raw<Vec<BadPage>> {
        self.with(|driver| driver.bad_pages(gpu))
    }

    fn process_ids(&self) -> Raw<Vec<u32>> {
        self.with(D::process_ids)
    }

    fn process_gpus(&self, pid: u32) -> Raw<Vec<u32>> {
        self.with(|driver| driver.process_gpus(pid))
    }

    fn process_usage(&self, pid: u32) -> Raw<[u64; 2]> {
        self.with(|driver| driver.process_usage(pid))
    }

    fn create_counter(&self, gpu: u32, event: XgmiEvent) -> Raw<usize> {
        self.with(|driver| driver.create_counter(gpu, event))
    }

    unsafe fn counter(&self, handle: usize, command: Command) -> Raw<u64> {
        // SAFETY: the caller's promise.
        self.with(|driver| unsafe { driver.counter(handle, command) })
    }
}
