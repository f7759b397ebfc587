//! What each thread is in the middle of.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::{fence, lock};
use crate::{Error, Result};

/// What limits a thread's calls and drops.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Ordinary,
    /// In a call or a thread that must not wait for a GPU, so its drops are deferred.
    NoWaiting,
    /// In a host callback, where any HIP call may deadlock.
    Callback,
    /// Ending, with HIP's state for this thread about to be destroyed or already gone.
    Ending,
}

/// What one thread shows to the others. Only that thread writes it, so it needs no locked
/// instruction, which would cost a launch one part in a hundred.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct ThreadSlot {
    /// HIP calls under way.
    pub(super) calls: AtomicUsize,
    /// For each depth, the address of the [`BiasedLock`](super::BiasedLock) that it reads, or 0.
    pub(super) reading: [AtomicUsize; 2],
    taken: AtomicBool,
    next: OnceLock<&'static ThreadSlot>,
}

/// A list that only grows, and can be walked with no lock.
static SLOTS: OnceLock<&'static ThreadSlot> = OnceLock::new();

thread_local! {
    static PLACE: Cell<Place> = const { Cell::new(Place::Ordinary) };
    /// Empty where HIP may not be called, so that the usual call checks only this.
    static SLOT: Cell<Option<&'static ThreadSlot>> = const { Cell::new(None) };
    static AFTER_HIP: AfterHip = const { AfterHip };
}

#[inline(always)]
pub(super) fn slot() -> Option<&'static ThreadSlot> {
    SLOT.get()
}

/// The slots of the other threads.
pub(super) fn other_slots() -> impl Iterator<Item = &'static ThreadSlot> {
    let own = slot().map(std::ptr::from_ref);
    std::iter::successors(SLOTS.get().copied(), |slot| slot.next.get().copied())
        .filter(move |slot| Some(std::ptr::from_ref(*slot)) != own)
}

/// Gives this thread a slot, if slots work here.
pub(super) fn take_slot() -> Option<&'static ThreadSlot> {
    if !fence::is_shared() {
        return None;
    }
    let mut link = &SLOTS;
    loop {
        let slot = *link.get_or_init(|| Box::leak(Box::default()));
        if !slot.taken.swap(true, Ordering::SeqCst) {
            SLOT.set(Some(slot));
            return Some(slot);
        }
        link = &slot.next;
    }
}

pub(super) fn release_slot() {
    if let Some(slot) = SLOT.take() {
        // The thread may be exiting the process from within a call.
        slot.calls.store(0, Ordering::Release);
        slot.taken.store(false, Ordering::Release);
    }
}

/// Whether another living thread has a slot.
pub(super) fn has_company() -> bool {
    other_slots().any(|slot| slot.taken.load(Ordering::SeqCst))
}

/// Thread-locals are destroyed last in, first out. This one is made just after HIP's own, so it
/// warns the older ones, which may hold buffers, that HIP's is gone.
struct AfterHip;

impl Drop for AfterHip {
    fn drop(&mut self) {
        // HIP may run a callback on the thread that adds it, and an exit from there must show.
        if Place::current() != Place::Callback {
            PLACE.set(Place::Ending);
            release_slot();
        }
    }
}

/// Called after a HIP call, when HIP's state for this thread exists.
#[inline]
pub(crate) fn note_hip_call() {
    let _ = AFTER_HIP.try_with(|_| ());
}

impl Place {
    #[inline]
    pub(crate) fn current() -> Self {
        PLACE.get()
    }

    /// Runs `body` with its drops deferred.
    pub(crate) fn without_waiting<R>(body: impl FnOnce() -> R) -> R {
        match Self::current() {
            Self::Ordinary => Self::NoWaiting.scope(body),
            Self::NoWaiting | Self::Callback | Self::Ending => body(),
        }
    }

    /// Runs `body` as a host callback.
    pub(crate) fn in_callback<R>(body: impl FnOnce() -> R) -> R {
        struct Restore(Option<&'static ThreadSlot>);
        impl Drop for Restore {
            fn drop(&mut self) {
                SLOT.set(self.0);
            }
        }
        let _restore = Restore(SLOT.take());
        lock::apart(|| Self::Callback.scope(body))
    }

    fn scope<R>(self, body: impl FnOnce() -> R) -> R {
        struct Restore(Place);
        impl Drop for Restore {
            fn drop(&mut self) {
                PLACE.set(self.0);
            }
        }
        let _restore = Restore(PLACE.replace(self));
        body()
    }
}

/// How much of this thread's stack is left, if it is running on the one that it was made with.
fn stack_left() -> Option<usize> {
    let mut attributes = MaybeUninit::uninit();
    let (mut lowest, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once they are filled.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut lowest, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    let left = (&raw const size).addr().checked_sub(lowest.addr())?;
    (left <= size).then_some(left)
}

/// Runs `body` with `bytes` of stack, for a library that recurses deeply: on a new thread, if this
/// one has less.
pub(crate) fn on_large_stack<R: Send>(
    bytes: usize,
    body: impl FnOnce() -> Result<R> + Send,
) -> Result<R> {
    if stack_left().is_some_and(|left| left >= bytes) {
        return body();
    }
    let builder = std::thread::Builder::new()
        .name("rocm-safe-deep".into())
        .stack_size(bytes);
    std::thread::scope(|scope| {
        let thread = builder.spawn_scoped(scope, body).map_err(|cause| {
            let what = format!("cannot start a thread with {bytes} bytes of stack");
            Error::io(what, &cause)
        })?;
        (thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
