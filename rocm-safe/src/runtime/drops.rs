//! Running destructors that call a library: in place, or later on the one worker thread.

use std::mem::{self, ManuallyDrop};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Condvar;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::lock::{Lock, Rank};
use super::state;
use super::thread::Place;
use crate::{Error, Result};

/// A deferred drop. It returns `false` if it cannot finish yet and is then called again later, so
/// that it never holds up the other jobs.
type Job = Box<dyn FnMut() -> Result<bool> + Send>;

struct Pending {
    /// Jobs that the worker has not picked up yet.
    arrivals: Vec<Job>,
    /// Jobs that never block, so that any thread may [`retry`] them.
    quick: Vec<Job>,
    errors: Vec<Error>,
    has_worker: bool,
}

static PENDING: Lock<Pending> = Lock::new(
    Rank::Deferred,
    Pending {
        arrivals: Vec::new(),
        quick: Vec::new(),
        errors: Vec::new(),
        has_worker: false,
    },
);
static ARRIVAL: Condvar = Condvar::new();
/// Whether there are quick jobs, in the list or being retried. It changes only under [`PENDING`].
static HAS_QUICK: AtomicBool = AtomicBool::new(false);

const MOST_ERRORS: usize = 64;
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

/// Returns the errors of drops that have failed since the last call, oldest first.
///
/// A destructor cannot return an error. When one fails to release a buffer, a stream or another
/// object, usually because the GPU has failed, the object is leaked and its error is kept for this
/// function. Only the first 64 are kept. A drop that has to wait may finish later, on another thread.
///
/// ```no_run
/// let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// drop(stream.alloc::<f32>(1024)?);
/// assert!(rocm_safe::take_drop_errors().is_empty());
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[doc(alias = "check_err")]
pub fn take_drop_errors() -> Vec<Error> {
    if state::is_forked() {
        return Vec::new();
    }
    mem::take(&mut PENDING.lock().errors)
}

/// Keeps a destructor's error for [`take_drop_errors`].
#[inline]
pub(crate) fn report<T>(result: Result<T>) -> Option<T> {
    #[cold]
    fn keep(error: Error) {
        if !state::is_forked() {
            let errors = &mut PENDING.lock().errors;
            errors.extend((errors.len() < MOST_ERRORS).then_some(error));
        }
    }
    result.map_err(keep).ok()
}

/// Whether a drop on this thread may call a library and wait for a GPU.
#[inline]
pub(crate) fn may_wait() -> bool {
    Place::current() == Place::Ordinary && !state::is_forked()
}

/// Runs `release` now if this thread may wait for a GPU, and otherwise passes both to [`defer`].
#[inline]
pub(crate) fn dispose(
    ready: impl FnMut() -> bool + Send + 'static,
    release: impl FnOnce() -> Result<()> + Send + 'static,
) {
    if may_wait() {
        drop(ready);
        report(release());
    } else {
        defer(ready, release);
    }
}

/// Has the worker thread call `release` once `ready` returns `true`. `ready` must not block, and
/// says whether `release` could now run without waiting.
#[cold]
pub(crate) fn defer(
    mut ready: impl FnMut() -> bool + Send + 'static,
    release: impl FnOnce() -> Result<()> + Send + 'static,
) {
    let mut release = Some(release);
    defer_until_done(move || match release.take_if(|_| ready()) {
        Some(release) => release().map(|()| true),
        None => Ok(false),
    });
}

/// For a destructor that never waits for a GPU. `attempt` runs here if this thread may call a
/// library, and is repeated, by the worker or by [`retry`], until it returns `true` or fails.
pub(crate) fn dispose_without_waiting(mut attempt: impl FnMut() -> Result<bool> + Send + 'static) {
    let may_call = Place::current().may_call_hip() && !state::is_forked();
    // `attempt` is moved into the closure, so that dropping what it owns does not wait either.
    Place::without_waiting(move || {
        if !may_call || report(attempt()) == Some(false) {
            submit(Box::new(attempt), true);
        }
    });
}

/// The worker calls `attempt`, which must not block, until it returns `true` or fails.
pub(crate) fn defer_until_done(attempt: impl FnMut() -> Result<bool> + Send + 'static) {
    submit(Box::new(attempt), false);
}

fn submit(job: Job, is_quick: bool) {
    if state::is_forked() || state::is_exiting() {
        return mem::forget(job);
    }
    let mut pending = PENDING.lock();
    if !is_quick {
        pending.arrivals.push(job);
    } else {
        pending.quick.push(job);
        if HAS_QUICK.swap(true, Ordering::AcqRel) {
            return;
        }
        pending.arrivals.push(Box::new(|| Ok(retry_quick(true))));
    }
    if !pending.has_worker {
        // If the thread cannot be started, the next drop tries again. It never ends, because HIP
        // keeps a little memory for each thread that has ever called it.
        let builder = std::thread::Builder::new().name("rocm-safe-drop".into());
        pending.has_worker = builder.spawn(|| Place::without_waiting(work)).is_ok();
    }
    ARRIVAL.notify_one();
}

/// Finishes the drops whose GPU work has ended, without waiting for the worker to get to them.
/// The caller holds no lock.
#[inline]
pub(crate) fn retry() {
    if HAS_QUICK.load(Ordering::Acquire) && may_wait() {
        Place::without_waiting(|| retry_quick(false));
    }
}

/// Runs each quick job once, and returns whether all have finished.
fn retry_quick(is_worker: bool) -> bool {
    // Held while the jobs are out of the list. Otherwise a second caller would find it empty, and
    // return before they had run.
    static RETRYING: Lock<()> = Lock::new(Rank::Retrying, ());
    let _alone = RETRYING.lock();
    let mut jobs = mem::take(&mut PENDING.lock().quick);
    jobs.retain_mut(is_unfinished);
    let mut pending = PENDING.lock();
    pending.quick.append(&mut jobs);
    if is_worker {
        HAS_QUICK.store(!pending.quick.is_empty(), Ordering::Release);
    }
    pending.quick.is_empty()
}

fn work() {
    let mut waiting: Vec<Job> = Vec::new();
    let (mut pause, mut due) = (SHORTEST_PAUSE, Instant::now());
    loop {
        let mut pending = PENDING.lock();
        if pending.arrivals.is_empty() {
            let limit = due.saturating_duration_since(Instant::now());
            pending = pending.wait(&ARRIVAL, (!waiting.is_empty()).then_some(limit));
        }
        let mut arrivals = mem::take(&mut pending.arrivals);
        drop(pending);

        if Instant::now() >= due {
            let before = waiting.len();
            waiting.retain_mut(is_unfinished);
            pause = match waiting.len() < before || before == 0 {
                true => SHORTEST_PAUSE,
                // However many drops are waiting, polling them takes a small share of one core.
                // We go by their number: a round's duration would include any preemption.
                false => (pause * 2)
                    .min(LONGEST_PAUSE)
                    .max(SHORTEST_PAUSE * before.min(10_000) as u32),
            };
            due = Instant::now() + pause;
        }
        arrivals.retain_mut(is_unfinished);
        waiting.append(&mut arrivals);
    }
}

fn is_unfinished(job: &mut Job) -> bool {
    // Dropping a panic's payload could panic again.
    let outcome = ManuallyDrop::new(catch_unwind(AssertUnwindSafe(|| report(job()))));
    matches!(*outcome, Ok(Some(false)))
}
