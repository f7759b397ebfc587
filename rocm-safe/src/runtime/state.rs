//! Whether the process is exiting or was forked, and how many library calls are in progress.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use crate::{Error, Result};

/// A group of libraries that follow the same rules at exit and after a fork.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Client {
    /// HIP and its compiler. They keep state for each thread, and cannot be called from a callback.
    Hip,
    Hsa,
    /// rocm_smi and amd-smi. They work in a forked child, unless the fork interrupted a call.
    Smi,
    /// rocprofiler-sdk and its ROCTx. The SDK itself reports when it has been shut down.
    Sdk,
}

impl Client {
    pub(super) const ALL: [Self; 4] = [Self::Hip, Self::Hsa, Self::Smi, Self::Sdk];

    /// The bit of [`STATE`] that is set once the exit has reached this library's destructors.
    fn closed(self) -> u32 {
        FIRST_CLOSED << self as u32
    }

    /// The number of calls in progress.
    #[inline]
    pub(super) fn calls(self) -> &'static AtomicUsize {
        static CALLS: [AtomicUsize; Client::ALL.len()] =
            [const { AtomicUsize::new(0) }; Client::ALL.len()];
        &CALLS[self as usize]
    }
}

static STATE: AtomicU32 = AtomicU32::new(0);
/// HIP or HSA has started. Every other bit is a reason to refuse calls.
const STARTED: u32 = 1;
const EXITING: u32 = 1 << 1;
const FORKED_AFTER_START: u32 = 1 << 2;
const FORKED_IN_SMI: u32 = 1 << 3;
const FIRST_CLOSED: u32 = 1 << 4;

/// Whether a thread may still call the libraries once the process has begun to exit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Privilege {
    None,
    /// The exiting thread, whose handlers may use a library until that library's destructors run,
    /// and a thread that the exit waits for.
    UntilClosed,
    /// The thread that waits for the GPUs' last work.
    Always,
}

thread_local!(pub(super) static PRIVILEGE: Cell<Privilege> = const { Cell::new(Privilege::None) });

#[inline]
fn has(bits: u32) -> bool {
    STATE.load(Ordering::SeqCst) & bits != 0
}

pub(super) const EXIT_MESSAGE: &str = "the process is exiting";
const FORK_MESSAGE: &str = "a process forked after the GPU runtime started cannot use the GPU. \
    Fork before the first call, or exec a new program";

/// Fails, with the reason, if an exit or a fork has made the library unusable on this thread.
#[inline]
pub(super) fn check(client: Client) -> Result<(), &'static str> {
    if has(!STARTED) {
        return refuse(client);
    }
    Ok(())
}

#[cold]
fn refuse(client: Client) -> Result<(), &'static str> {
    match PRIVILEGE.get() {
        _ if client != Client::Smi && is_forked() => Err(FORK_MESSAGE),
        _ if client == Client::Smi && has(FORKED_IN_SMI) => Err(
            "this process was forked while another thread was reading a GPU, and the library's \
             locks are lost. Fork between calls, or exec a new program",
        ),
        Privilege::None if is_exiting() => Err(EXIT_MESSAGE),
        Privilege::UntilClosed if has(client.closed()) => Err(EXIT_MESSAGE),
        _ => Ok(()),
    }
}

pub(super) fn set_started() {
    STATE.fetch_or(STARTED, Ordering::SeqCst);
}

/// Whether this crate has started HIP or HSA.
pub(crate) fn started() -> bool {
    has(STARTED)
}

pub(crate) fn is_exiting() -> bool {
    has(EXITING)
}

/// Whether this is a child that was forked after HIP or HSA started. Such a child has none of the
/// parent's other threads, which may have held any lock, so it must take none.
#[inline]
pub(crate) fn is_forked() -> bool {
    has(FORKED_AFTER_START)
}

/// [`is_forked`], as an error.
#[inline]
pub(crate) fn check_not_forked() -> Result<()> {
    if is_forked() {
        return Err(Error::invalid_state(FORK_MESSAGE));
    }
    Ok(())
}

/// Makes a forked child inherit a copy of host memory that a runtime has allocated for us, as it
/// does of any `Vec`. Before ROCm 7 such memory is not mapped in the child, so a slice of it would
/// dangle there.
///
/// # Safety
/// The bytes are the caller's, and start on a page.
#[cfg(any(feature = "hip", feature = "hsa"))]
pub(crate) unsafe fn keep_across_fork(start: *mut std::ffi::c_void, bytes: usize) {
    // SAFETY: the caller's promise, and the advice changes nothing in this process. It fails only
    // for a device's mapping, which `HSA_USERPTR_FOR_PAGED_MEM=0` asks for and no child can have.
    unsafe { libc::madvise(start, bytes, libc::MADV_DOFORK) };
}

/// Refuses new calls by every other thread.
pub(super) fn begin_exit() {
    PRIVILEGE.set(Privilege::UntilClosed);
    STATE.fetch_or(EXITING, Ordering::SeqCst);
}

/// Refuses the exiting thread's calls too. Returns whether the library was still open.
pub(super) fn close(client: Client) -> bool {
    STATE.fetch_or(client.closed(), Ordering::SeqCst) & client.closed() == 0
}

/// Runs in a forked child, where the threads that were in calls do not exist. It touches only
/// atomics, which is async-signal-safe.
pub(super) extern "C" fn after_fork() {
    let mut lost = if started() { FORKED_AFTER_START } else { 0 };
    for client in Client::ALL {
        // A call that was interrupted may have left the library half initialised.
        if client.calls().swap(0, Ordering::Relaxed) != 0 {
            lost |= match client {
                Client::Smi => FORKED_IN_SMI,
                Client::Hip | Client::Hsa | Client::Sdk => FORKED_AFTER_START,
            };
        }
    }
    STATE.fetch_or(lost, Ordering::SeqCst);
}
