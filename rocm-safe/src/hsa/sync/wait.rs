//! Waiting on the host, by a thread or by a task.
//!
//! Both poll. An interrupt for each packet would cost more than its dispatch, and none would come
//! from a queue that has failed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Condvar, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use std::{fmt, mem, thread};

use crate::hsa::runtime::{self, Started};
use crate::hsa::sync::release;
use crate::runtime::{Lock, Place, Rank};
use crate::{Error, Result};

/// A wait that is shorter than this keeps its core.
const BUSY: Duration = Duration::from_micros(100);
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

fn pause(waited: Duration) -> Duration {
    (waited / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

/// Asks until `is_ready` says so, or gives `false` after `limit`. An exit does not wait for this.
pub(in crate::hsa) fn until(
    limit: Option<Duration>,
    mut is_ready: impl FnMut(&Started) -> Result<bool>,
) -> Result<bool> {
    let mut start = None;
    while !is_ready(&runtime::start()?)? {
        let waited = start.get_or_insert_with(Instant::now).elapsed();
        if limit.is_some_and(|limit| waited >= limit) {
            return Ok(false);
        } else if waited < BUSY {
            thread::yield_now();
        } else {
            thread::sleep(pause(waited));
        }
    }
    Ok(true)
}

/// As [`until`], and then frees what was dropped under the work that has ended.
pub(in crate::hsa) fn for_work(
    limit: Option<Duration>,
    is_ready: impl FnMut(&Started) -> Result<bool>,
) -> Result<bool> {
    let has_ended = until(limit, is_ready)?;
    if has_ended {
        release::sweep();
    }
    Ok(has_ended)
}

type Test = Arc<dyn Fn(&Started) -> Result<bool> + Send + Sync>;

/// Ready when a [`Queue`](crate::hsa::Queue)'s work has ended, or a [`Signal`](crate::hsa::Signal) is 0. Made
/// by awaiting a `&` to either.
///
/// It needs no particular executor. It wakes its task within about an eighth of the time that it
/// has waited, and a millisecond at most. Dropping it does not block, and cancels nothing.
#[must_use = "a future does nothing unless it is awaited"]
pub struct Completion {
    is_ready: Test,
    since: Instant,
    task: Option<Arc<Task>>,
}

struct Task {
    is_ready: Test,
    since: Instant,
    waker: Waker,
}

impl Completion {
    pub(in crate::hsa) fn new(
        is_ready: impl Fn(&Started) -> Result<bool> + Send + Sync + 'static,
    ) -> Self {
        Self {
            is_ready: Arc::new(is_ready),
            since: Instant::now(),
            task: None,
        }
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let this = self.get_mut();
        this.task = None;
        let hsa = runtime::start()?;
        if (this.is_ready)(&hsa)? {
            release::sweep();
            return Poll::Ready(Ok(()));
        }
        watch(this.task.insert(Arc::new(Task {
            is_ready: Arc::clone(&this.is_ready),
            since: this.since,
            waker: context.waker().clone(),
        })))?;
        Poll::Pending
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completion").finish_non_exhaustive()
    }
}

/// The tasks that the thread has yet to take up. `None` until there is a thread.
static ARRIVALS: Lock<Option<Vec<Weak<Task>>>> = Lock::new(Rank::Futures, None);
static ARRIVAL: Condvar = Condvar::new();

fn watch(task: &Arc<Task>) -> Result<()> {
    let mut arrivals = ARRIVALS.lock();
    if arrivals.is_none() {
        thread::Builder::new()
            .name("rocm-safe-hsa".into())
            .spawn(|| Place::without_waiting(wake_tasks))
            .map_err(|cause| Error::io("cannot start the thread that wakes futures", &cause))?;
    }
    arrivals.get_or_insert_default().push(Arc::downgrade(task));
    ARRIVAL.notify_one();
    Ok(())
}

fn wake_tasks() {
    let (mut tasks, mut rest) = (Vec::new(), None);
    loop {
        let mut arrivals = ARRIVALS.lock();
        if arrivals.as_ref().is_none_or(Vec::is_empty) {
            arrivals = arrivals.wait(&ARRIVAL, rest);
        }
        tasks.append(arrivals.get_or_insert_default());
        drop(arrivals);

        rest = None::<Duration>;
        tasks.retain(|task| {
            let Some(task) = task.upgrade() else {
                return false;
            };
            // The task finds an error for itself.
            let ready = runtime::start().and_then(|hsa| (task.is_ready)(&hsa));
            let is_pending = matches!(ready, Ok(false));
            if is_pending {
                let own = pause(task.since.elapsed());
                rest = Some(rest.map_or(own, |rest| rest.min(own)));
            }
            // Waking, and dropping a waker, run an executor's code. Its panic must not strand the rest.
            mem::forget(catch_unwind(AssertUnwindSafe(move || {
                if !is_pending {
                    task.waker.wake_by_ref();
                }
            })));
            is_pending
        });
    }
}
