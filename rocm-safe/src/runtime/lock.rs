//! Locks with a stated order, which debug builds check.

use std::cell::Cell;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{
    Condvar, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard,
};
use std::time::Duration;

/// The order in which locks must be taken. A thread may take a lock only if every lock that it
/// already holds comes earlier in this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rank {
    /// Retrying the drops that never block.
    Retrying,
    /// Setting up rocprofiler-sdk, which starts the runtimes.
    Install,
    /// Starting HIP, HSA or an SMI library.
    Start,
    /// Opening HIP.
    OpenHip,
    /// One compilation at a time.
    Compiler,
    /// What a capture has recorded.
    Recording,
    /// A handle of rocBLAS, and its workspace.
    Blas,
    /// The streams that have work on one allocation.
    Order,
    /// The staging buffers in device memory for copies between host buffers, and one such buffer.
    Bounces,
    Bounce,
    /// The pieces of one growable buffer.
    Mappings,
    /// One memory pool's blocks, the list of all pools, or that of modules' variables.
    Pool,
    /// The first cooperative launch on one GPU.
    Cooperative,
    /// One stream's events, and whether it captures.
    Stream,
    /// The GPUs that one GPU has access to.
    Peers,
    /// The list of all streams.
    Streams,
    /// Which threads are capturing, and which are synchronizing a whole device.
    CaptureTurn,
    /// The list of HSA's queues and copies, or that of its staging buffers.
    HsaLists,
    /// The packets of one HSA queue.
    HsaRing,
    /// The order of work on the buffers that a batch holds.
    HsaTurn,
    /// The work on one of HSA's objects, or the GPUs that may use it.
    HsaUsage,
    /// The threads that are free to run a host callback.
    Callbacks,
    /// The futures that are pending.
    Futures,
    /// What the ranks of an RCCL communicator are doing.
    Communicator,
    /// The list of communicators whose work was aborted.
    Aborted,
    /// One GPU's configurations of counters.
    CounterConfigs,
    /// Starting or stopping a context of rocprofiler-sdk.
    SdkContexts,
    /// The data that we pass to that SDK's callbacks. This lock and the later ones can be taken
    /// from inside any library's call.
    SdkHandover,
    /// The names of the kernels that the SDK has reported.
    KernelNames,
    /// What a trace has recorded.
    Trace,
    /// The list of streams that may have work.
    BusyStreams,
    /// Drops that are waiting to run, and their errors. A drop can happen under any other lock.
    Deferred,
}

thread_local!(static HELD: Cell<u64> = const { Cell::new(0) });

/// A mutex with a place in the order. A panic does not poison it.
pub(crate) struct Lock<T> {
    rank: Rank,
    inner: Mutex<T>,
}

pub(crate) struct Guard<'a, T> {
    inner: MutexGuard<'a, T>,
    held: Held,
}

struct Held(Rank);

impl Held {
    #[inline]
    fn new(rank: Rank) -> Self {
        if cfg!(debug_assertions) {
            let held = HELD.replace(HELD.get() | 1 << rank as u32);
            assert!(held >> rank as u32 == 0, "{rank:?} is taken out of order");
        }
        Self(rank)
    }
}

impl Drop for Held {
    #[inline]
    fn drop(&mut self) {
        if cfg!(debug_assertions) {
            HELD.set(HELD.get() & !(1 << self.0 as u32));
        }
    }
}

impl<T> Lock<T> {
    pub(crate) const fn new(rank: Rank, value: T) -> Self {
        let inner = Mutex::new(value);
        Self { rank, inner }
    }

    #[inline]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        let held = Held::new(self.rank);
        let inner = self.inner.lock().unwrap_or_else(PoisonError::into_inner);
        Guard { inner, held }
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.inner.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Guard<'_, T> {
    /// Lets go of the lock until `signal` is notified or `limit` has passed. It may wake early.
    pub(crate) fn wait(self, signal: &Condvar, limit: Option<Duration>) -> Self {
        let Self { inner, held } = self;
        let inner = match limit {
            None => signal.wait(inner).unwrap_or_else(PoisonError::into_inner),
            Some(limit) => {
                let woken = signal.wait_timeout(inner, limit);
                woken.unwrap_or_else(PoisonError::into_inner).0
            }
        };
        Self { inner, held }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

impl<T> fmt::Debug for Lock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lock").field(&self.rank).finish()
    }
}

/// A reader-writer lock that keeps some C calls apart from others. It guards no data and has no
/// rank. A thread must not take one that it already holds.
#[derive(Debug, Default)]
pub(crate) struct SharedLock(RwLock<()>);

impl SharedLock {
    pub(crate) const fn new() -> Self {
        Self(RwLock::new(()))
    }

    #[inline]
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, ()> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn write(&self) -> RwLockWriteGuard<'_, ()> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(all(test, debug_assertions))]
mod tests {
    use super::{Lock, Rank};

    #[test]
    #[should_panic = "Order is taken out of order"]
    fn the_wrong_order_is_caught() {
        let [order, stream] = [Rank::Order, Rank::Stream].map(|rank| Lock::new(rank, ()));
        drop((order.lock(), stream.lock()));
        drop((stream.lock(), order.lock()));
    }
}
