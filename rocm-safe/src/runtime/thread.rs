//! What each thread is in the middle of.

use std::cell::Cell;
use std::mem::MaybeUninit;

use crate::{Error, Result};

/// The context that a thread is running in, which decides whether it may call HIP or wait in a
/// drop.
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

thread_local! {
    static PLACE: Cell<Place> = const { Cell::new(Place::Ordinary) };
    static AFTER_HIP: AfterHip = const { AfterHip };
}

/// Marks the thread as [`Place::Ending`] when it is dropped. Thread-locals are destroyed in reverse
/// order of creation, and this one is created just after HIP's own. So the older ones, which may
/// hold buffers, can tell that HIP may no longer be called.
struct AfterHip;

impl Drop for AfterHip {
    fn drop(&mut self) {
        PLACE.set(Place::Ending);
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

    #[inline]
    pub(super) fn may_call_hip(self) -> bool {
        matches!(self, Self::Ordinary | Self::NoWaiting)
    }

    /// Runs `body` with the thread's [`Place`] set to `self`.
    pub(crate) fn scope<R>(self, body: impl FnOnce() -> R) -> R {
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

thread_local! {
    /// How many library calls this thread is in, or is making for a thread that waits for it.
    pub(super) static OWN_CALLS: Cell<usize> = const { Cell::new(0) };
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
    let calls = OWN_CALLS.get();
    let body = move || {
        OWN_CALLS.set(calls);
        body()
    };
    std::thread::scope(|scope| {
        let thread = builder.spawn_scoped(scope, body).map_err(|cause| {
            let what = format!("cannot start a thread with {bytes} bytes of stack");
            Error::io(what, cause)
        })?;
        (thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
