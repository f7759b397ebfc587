//! A lock for readers that are counted in nanoseconds, and a writer that is rare.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering, compiler_fence};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use super::{Permit, fence, thread};

/// A reader-writer lock whose reader only writes to its own thread's slot. The writer pays.
///
/// A thread must not take one that it already holds. Readers are quick for one lock of each
/// `DEPTH`, so one that is taken inside another has depth 1.
#[derive(Debug, Default)]
pub(crate) struct BiasedLock<const DEPTH: usize = 0> {
    writing: AtomicBool,
    /// For the writer, and for readers that meet it or whose slot is in use.
    plain: RwLock<()>,
}

pub(crate) enum BiasedRead<'a> {
    Slot(SlotRead),
    Plain(RwLockReadGuard<'a, ()>),
}

pub(crate) struct SlotRead(&'static AtomicUsize);

pub(crate) struct BiasedWrite<'a>(&'a AtomicBool, RwLockWriteGuard<'a, ()>);

impl<const DEPTH: usize> BiasedLock<DEPTH> {
    pub(crate) const fn new() -> Self {
        Self {
            writing: AtomicBool::new(false),
            plain: RwLock::new(()),
        }
    }

    #[inline(always)]
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    #[inline(always)]
    pub(crate) fn read(&self, permit: &Permit) -> BiasedRead<'_> {
        (self.read_at_once(permit)).map_or_else(|| self.read_plainly(), BiasedRead::Slot)
    }

    /// `None` if there is a writer, or this thread's slot is in use.
    #[inline(always)]
    pub(crate) fn read_at_once(&self, permit: &Permit) -> Option<SlotRead> {
        let reading = &permit.slot()?.reading[DEPTH];
        if reading.load(Ordering::Relaxed) != 0 {
            return None;
        }
        reading.store(self.address(), Ordering::Relaxed);
        let read = SlotRead(reading);
        // The writer runs the other half of this fence.
        compiler_fence(Ordering::SeqCst);
        (!self.writing.load(Ordering::Acquire)).then_some(read)
    }

    #[inline(never)]
    pub(crate) fn read_plainly(&self) -> BiasedRead<'_> {
        BiasedRead::Plain(self.plain.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn write(&self) -> BiasedWrite<'_> {
        let plain = self.plain.write().unwrap_or_else(PoisonError::into_inner);
        self.writing.store(true, Ordering::SeqCst);
        if thread::has_company() {
            fence::on_all_threads();
        }
        for slot in thread::other_slots() {
            while slot.reading[DEPTH].load(Ordering::Acquire) == self.address() {
                std::thread::sleep(Duration::from_micros(20));
            }
        }
        BiasedWrite(&self.writing, plain)
    }
}

impl Drop for SlotRead {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(0, Ordering::Release);
    }
}

impl Drop for BiasedWrite<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Client;

    #[test]
    fn no_reader_is_inside_while_the_writer_is() {
        let (lock, torn, done) = <(BiasedLock, AtomicBool, AtomicBool)>::default();
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    while !done.load(Ordering::Relaxed) {
                        let permit = Permit::new(Client::Hip).unwrap();
                        let _read = lock.read(&permit);
                        assert!(!torn.load(Ordering::Relaxed));
                        std::thread::yield_now();
                        assert!(!torn.load(Ordering::Relaxed));
                    }
                });
            }
            for _ in 0..100 {
                let write = lock.write();
                torn.store(true, Ordering::Relaxed);
                std::thread::yield_now();
                torn.store(false, Ordering::Relaxed);
                drop(write);
                std::thread::yield_now();
            }
            done.store(true, Ordering::Relaxed);
        });
    }
}
