//! Waiting for the GPU from async code, on any executor.
//!
//! One thread asks HIP about the pending events. A host callback would stall its stream behind
//! the waker, and would never come from a queue that has failed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use crate::hip::kernel::printf;
use crate::hip::{Event, EventFlags, Stream};
use crate::process::{self};
use crate::{Error, Result};

/// Ready when an event is complete. Made by awaiting an [`Event`] or a `&`[`Stream`].
///
/// It needs no particular executor. It wakes its task within about an eighth of the time that it
/// has waited, and a millisecond at most. Dropping it cancels nothing on the GPU.
#[derive(Debug)]
#[must_use = "a future does nothing unless it is awaited"]
pub struct Completion(Result<Arc<Watch>>);

#[derive(Debug)]
struct Watch {
    event: Event,
    since: Instant,
    /// Present while the watcher has this in its list.
    waker: Mutex<Option<Waker>>,
}

impl Completion {
    fn new(event: Result<Event>) -> Self {
        Self(event.map(|event| {
            Arc::new(Watch {
                event,
                since: Instant::now(),
                waker: Mutex::new(None),
            })
        }))
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let watch = self.0.as_ref().map_err(Error::clone)?;
        if watch.event.is_complete()? {
            printf::after_wait();
            return Poll::Ready(Ok(()));
        }
        let earlier = lock(&watch.waker).replace(context.waker().clone());
        if earlier.is_none() {
            start_watching(watch)?;
        }
        Poll::Pending
    }
}

impl IntoFuture for Event {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        Completion::new(Ok(self))
    }
}

impl IntoFuture for &Event {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        self.clone().into_future()
    }
}

/// Waits for the work that is on the stream when the future is made.
impl IntoFuture for &Stream {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        Completion::new(self.record_event_with(EventFlags::DISABLE_TIMING))
    }
}

/// What the watcher has yet to take up; `None` while there is no watcher.
static ARRIVALS: Mutex<Option<Vec<Weak<Watch>>>> = Mutex::new(None);
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn start_watching(watch: &Arc<Watch>) -> Result<()> {
    let mut arrivals = lock(&ARRIVALS);
    if arrivals.is_none() {
        std::thread::Builder::new()
            .name("rocm-safe-await".into())
            .spawn(watch_until_idle)
            .map_err(|cause| Error::io("cannot start the thread that wakes futures", &cause))?;
    }
    arrivals.get_or_insert_default().push(Arc::downgrade(watch));
    Ok(())
}

fn watch_until_idle() {
    let mut pending = Vec::new();
    loop {
        {
            let mut arrivals = lock(&ARRIVALS);
            pending.append(arrivals.get_or_insert_default());
            if pending.is_empty() {
                *arrivals = None;
                return;
            }
        }
        let mut pause = LONGEST_PAUSE;
        pending.retain(|watch| {
            let Some(watch) = watch.upgrade() else {
                return false;
            };
            let running = matches!(watch.event.is_complete(), Ok(false));
            if running {
                pause = pause.min(watch.since.elapsed() / 8);
            }
            let waker = if running {
                None
            } else {
                lock(&watch.waker).take()
            };
            // If the future has just been dropped, this may be the last holder of its stream,
            // whose drop waits.
            if let Some(last) = Arc::into_inner(watch) {
                process::defer(
                    || true,
                    move || {
                        drop(last);
                        Ok(())
                    },
                );
            }
            // The task finds an error for itself. One executor's panic must not strand the rest.
            std::mem::forget(catch_unwind(AssertUnwindSafe(|| waker.map(Waker::wake))));
            running
        });
        if !pending.is_empty() {
            std::thread::sleep(pause.max(SHORTEST_PAUSE));
        }
    }
}
