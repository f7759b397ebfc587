//! Drops that cannot run where they happen, and the one thread that runs them.

use std::mem::{self, ManuallyDrop};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Condvar;
use std::time::{Duration, Instant};

use super::{Lock, Place, Rank, fork, gate};
use crate::Result;

/// Gives whether it is done. One that is not is asked again later, so that it holds no other up.
type Job = Box<dyn FnMut() -> bool + Send>;

struct Inbox {
    jobs: Vec<Job>,
    has_worker: bool,
}

static INBOX: Lock<Inbox> = Lock::new(
    Rank::Deferred,
    Inbox {
        jobs: Vec::new(),
        has_worker: false,
    },
);
static ARRIVAL: Condvar = Condvar::new();

const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

/// Whether a drop on this thread may call a library, and wait for a GPU.
#[inline(always)]
pub(crate) fn may_wait() -> bool {
    Place::current() == Place::Ordinary && !fork::is_forked()
}

/// Runs a destructor's calls: here if this thread may make them and wait, else as [`defer`] does.
///
/// A failure has nobody to go to, and leaves the resource leaked.
#[inline]
pub(crate) fn dispose(
    ready: impl FnMut() -> bool + Send + 'static,
    release: impl FnOnce() -> Result<()> + Send + 'static,
) {
    if may_wait() {
        drop(ready);
        let _ = release();
    } else {
        defer(ready, release);
    }
}

/// Has the worker call `release` once `ready`, which must not block, says that it would not wait.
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

/// For a destructor that never waits: `attempt` runs here if this thread may call a library. If it
/// may not, or the attempt gives `false`, the worker takes over.
pub(crate) fn dispose_without_waiting(mut attempt: impl FnMut() -> Result<bool> + Send + 'static) {
    let may_call = matches!(Place::current(), Place::Ordinary | Place::NoWaiting);
    // What the attempt holds is dropped in here too.
    Place::without_waiting(move || {
        if !may_call || fork::is_forked() || matches!(attempt(), Ok(false)) {
            defer_until_done(attempt);
        }
    });
}

/// Has the worker call `attempt`, which must not block, until it gives `true` or fails.
pub(crate) fn defer_until_done(mut attempt: impl FnMut() -> Result<bool> + Send + 'static) {
    submit(Box::new(move || attempt().unwrap_or(true)));
}

fn submit(job: Job) {
    if fork::is_forked() || gate::is_exiting() {
        return mem::forget(job);
    }
    let mut inbox = INBOX.lock();
    inbox.jobs.push(job);
    if !inbox.has_worker {
        // If no thread is to be had, the next drop tries again. It never ends, as HIP keeps a
        // little memory for each thread that has ever called it.
        let builder = std::thread::Builder::new().name("rocm-safe-drop".into());
        inbox.has_worker = builder.spawn(|| Place::without_waiting(work)).is_ok();
    }
    ARRIVAL.notify_one();
}

fn work() {
    let mut waiting: Vec<Job> = Vec::new();
    let (mut pause, mut due) = (SHORTEST_PAUSE, Instant::now());
    loop {
        let mut inbox = INBOX.lock();
        if inbox.jobs.is_empty() {
            let limit = due.saturating_duration_since(Instant::now());
            inbox = inbox.wait(&ARRIVAL, (!waiting.is_empty()).then_some(limit));
        }
        let mut arrivals = mem::take(&mut inbox.jobs);
        drop(inbox);

        let start = Instant::now();
        if start >= due {
            let before = waiting.len();
            waiting.retain_mut(is_unfinished);
            pause = match waiting.len() < before || before == 0 {
                true => SHORTEST_PAUSE,
                // However many drops wait in vain, asking takes a small share of one core.
                false => (pause * 2).min(LONGEST_PAUSE).max(start.elapsed() * 20),
            };
            due = Instant::now() + pause.min(Duration::from_secs(1));
        }
        arrivals.retain_mut(is_unfinished);
        waiting.append(&mut arrivals);
    }
}

fn is_unfinished(job: &mut Job) -> bool {
    // Dropping a panic's payload could panic again.
    let outcome = ManuallyDrop::new(catch_unwind(AssertUnwindSafe(job)));
    matches!(*outcome, Ok(false))
}
