//! Who may call a library, and which calls are under way.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering, compiler_fence};

use super::thread::{self, Place, ThreadSlot};
use super::{exit, fence, fork};
use crate::Error;

/// Libraries that are under the same rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Client {
    /// HIP and its compiler. They keep state for each thread, and cannot be called from a callback.
    Hip,
    Hsa,
    /// rocm_smi and amd-smi. They work in a forked child, unless the fork cut a call in two.
    Smi,
    /// rocprofiler-sdk and its ROCTx. It says itself when an exit has come to it.
    Sdk,
}

impl Client {
    pub(super) const ALL: [Self; 4] = [Self::Hip, Self::Hsa, Self::Smi, Self::Sdk];

    /// Its bit in [`STATE`]: the exit has come to its destructors.
    fn closed(self) -> u32 {
        FIRST_CLOSED << self as u32
    }

    /// Its calls by threads that have no slot.
    fn calls(self) -> &'static AtomicUsize {
        static CALLS: [AtomicUsize; Client::ALL.len()] =
            [const { AtomicUsize::new(0) }; Client::ALL.len()];
        &CALLS[self as usize]
    }
}

/// The reasons to refuse a call. It is 0 for nearly all of a process's life.
static STATE: AtomicU32 = AtomicU32::new(0);
const EXITING: u32 = 1;
const FORKED_AFTER_START: u32 = 1 << 1;
const FORKED_IN_SMI: u32 = 1 << 2;
const FIRST_CLOSED: u32 = 1 << 3;

/// How far into an exit a thread may still call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Privilege {
    None,
    /// The exiting thread: its handlers may use a library until that one's destructors are next.
    UntilClosed,
    /// The thread that waits for the GPUs' last work.
    Always,
}

thread_local!(pub(super) static PRIVILEGE: Cell<Privilege> = const { Cell::new(Privilege::None) });

/// Why a library cannot be called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Exiting,
    ForkedAfterStart,
    ForkedInSmi,
    InCallback,
    ThreadEnding,
}

impl Refusal {
    pub(crate) fn message(self) -> &'static str {
        match self {
            Self::Exiting => "the process is exiting",
            Self::ForkedAfterStart => {
                "a process forked after the GPU runtime started cannot use the GPU. \
                 Fork before the first call, or exec a new program"
            }
            Self::ForkedInSmi => {
                "this process was forked while another thread was reading a GPU, and the \
                 library's locks are lost. Fork between calls, or exec a new program"
            }
            Self::InCallback => "HIP cannot be called from a host callback: use another thread",
            Self::ThreadEnding => "HIP cannot be called from a thread that is ending",
        }
    }

    // Not a `From`: even a private one would break the inference of users' error types.
    #[cold]
    pub(crate) fn error(self) -> Error {
        Error::invalid_state(self.message())
    }
}

/// This thread's right to call a library, and to take its locks. An exit waits for it.
pub(crate) struct Permit {
    /// Without one, the client's shared count has this call.
    slot: Option<&'static ThreadSlot>,
    client: Client,
    thread: PhantomData<*const ()>,
}

impl Permit {
    #[inline(always)]
    pub(crate) fn new(client: Client) -> Result<Self, Error> {
        Self::request(client).map_err(Refusal::error)
    }

    #[inline(always)]
    pub(crate) fn request(client: Client) -> Result<Self, Refusal> {
        if client == Client::Hip
            && let Some(permit) = Self::for_hip_at_once()
        {
            return Ok(permit);
        }
        Self::with_checks(client)
    }

    /// `None` where [`Permit::new`] has more to do than count.
    #[inline(always)]
    pub(crate) fn for_hip_at_once() -> Option<Self> {
        let permit = Self::count(Client::Hip, Some(thread::slot()?));
        (STATE.load(Ordering::Relaxed) == 0).then_some(permit)
    }

    #[inline(always)]
    fn count(client: Client, slot: Option<&'static ThreadSlot>) -> Self {
        match slot {
            Some(ThreadSlot { calls, .. }) => {
                calls.store(calls.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
                // The exit runs the other half of this fence.
                compiler_fence(Ordering::SeqCst);
            }
            None => _ = client.calls().fetch_add(1, Ordering::SeqCst),
        }
        let thread = PhantomData;
        Self {
            slot,
            client,
            thread,
        }
    }

    #[inline(never)]
    fn with_checks(client: Client) -> Result<Self, Refusal> {
        // Before anything that a thread lost in a fork could have left half done.
        check(client)?;
        fork::watch();
        exit::watch_this_thread();
        let slot = match (client, Place::current()) {
            (Client::Hsa | Client::Smi | Client::Sdk, _) => None,
            (Client::Hip, Place::Callback) => return Err(Refusal::InCallback),
            (Client::Hip, Place::Ending) if is_exiting() => return Err(Refusal::Exiting),
            (Client::Hip, Place::Ending) => return Err(Refusal::ThreadEnding),
            (Client::Hip, Place::Ordinary | Place::NoWaiting) => {
                thread::slot().or_else(thread::take_slot)
            }
        };
        let permit = Self::count(client, slot);
        check(client).map(|()| permit)
    }

    #[inline(always)]
    pub(super) fn slot(&self) -> Option<&'static ThreadSlot> {
        self.slot
    }
}

impl Drop for Permit {
    #[inline(always)]
    fn drop(&mut self) {
        match self.slot {
            Some(ThreadSlot { calls, .. }) => {
                calls.store(calls.load(Ordering::Relaxed) - 1, Ordering::Release);
            }
            None => _ = self.client.calls().fetch_sub(1, Ordering::Release),
        }
    }
}

fn check(client: Client) -> Result<(), Refusal> {
    let state = STATE.load(Ordering::SeqCst);
    let (forked, refusal) = match client {
        Client::Hip | Client::Hsa | Client::Sdk => (FORKED_AFTER_START, Refusal::ForkedAfterStart),
        Client::Smi => (FORKED_IN_SMI, Refusal::ForkedInSmi),
    };
    let exit = match PRIVILEGE.get() {
        Privilege::None => EXITING,
        Privilege::UntilClosed => client.closed(),
        Privilege::Always => 0,
    };
    if state & forked != 0 {
        Err(refusal)
    } else if state & exit != 0 {
        Err(Refusal::Exiting)
    } else {
        Ok(())
    }
}

pub(super) fn is_exiting() -> bool {
    STATE.load(Ordering::Relaxed) & EXITING != 0
}

#[inline]
pub(super) fn is_forked_after_start() -> bool {
    STATE.load(Ordering::Relaxed) & FORKED_AFTER_START != 0
}

/// Refuses new calls by every other thread.
pub(super) fn begin_exit() {
    PRIVILEGE.set(Privilege::UntilClosed);
    if STATE.fetch_or(EXITING, Ordering::SeqCst) & EXITING == 0 && thread::has_company() {
        fence::on_all_threads();
    }
}

/// Refuses the exiting thread's calls too. Gives whether the client was still open.
pub(super) fn close(client: Client) -> bool {
    STATE.fetch_or(client.closed(), Ordering::SeqCst) & client.closed() == 0
}

/// Whether no other thread is in a call.
pub(super) fn is_quiet() -> bool {
    let shared = Client::ALL.into_iter().map(Client::calls);
    let mut counts = shared.chain(thread::other_slots().map(|slot| &slot.calls));
    counts.all(|calls| calls.load(Ordering::SeqCst) == 0)
}

/// In a forked child, where the threads that were in calls do not exist. Touches only atomics.
pub(super) fn forget_other_threads(runtime_started: bool) {
    // A call that was opening the runtime has left it half made.
    let mut lost = runtime_started;
    for client in Client::ALL {
        let in_call = client.calls().swap(0, Ordering::Relaxed) != 0;
        match client {
            Client::Hip | Client::Hsa | Client::Sdk => lost |= in_call,
            Client::Smi if in_call => _ = STATE.fetch_or(FORKED_IN_SMI, Ordering::Relaxed),
            Client::Smi => {}
        }
    }
    for slot in thread::other_slots() {
        lost |= slot.calls.swap(0, Ordering::Relaxed) != 0;
    }
    if lost {
        STATE.fetch_or(FORKED_AFTER_START, Ordering::Relaxed);
    }
}
