//! The one thread that wakes futures.
//!
//! It polls their work. A host callback or an interrupt would stall the stream behind the waker,
//! and would never come from a queue that has failed. The work of one stream or queue finishes in
//! order, so only the oldest of each is polled.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::lock::{Lock, Rank};
use super::state;
use super::thread::Place;
use super::wait::{LONGEST_PAUSE, SHORTEST_PAUSE};
use crate::{Error, Result};

/// GPU work that a future can wait for.
pub(crate) trait Awaited: Send + Sync {
    /// Must not block.
    fn is_finished(&self) -> Result<bool>;

    /// Returns (stream id, position). The work of one stream finishes in order of position.
    fn position(&self) -> (usize, u64);

    /// Runs on the awaiting task once the work has finished, and gives the future's result.
    fn after_wait(&self) -> Result<()>;
}

/// A future's work, and the waker of its task.
type Task = (Arc<dyn Awaited>, Waker);

/// With many streams the longest pause grows, so that polling takes a small share of one core.
const PAUSE_FOR_EACH_STREAM: Duration = Duration::from_micros(20);

struct Pending {
    lanes: HashMap<usize, Lane, BuildHasherDefault<DefaultHasher>>,
    watches_made: u64,
    /// When the thread next wakes by itself, if it is asleep until some time.
    alarm: Option<Instant>,
    has_thread: bool,
}

/// The pending futures of one stream or queue.
struct Lane {
    /// By the work's position, and then by the order of registration.
    tasks: BTreeMap<(u64, u64), Task>,
    newest: Instant,
    due: Instant,
}

static PENDING: Lock<Pending> = Lock::new(
    Rank::Futures,
    Pending {
        lanes: HashMap::with_hasher(BuildHasherDefault::new()),
        watches_made: 0,
        alarm: None,
        has_thread: false,
    },
);
static ARRIVAL: Condvar = Condvar::new();

/// A task that is woken once when its work has finished, unless this is dropped first.
#[derive(Debug)]
pub(super) struct Watch {
    lane: usize,
    key: (u64, u64),
}

impl Watch {
    /// Registers `waker` for `work`. `since` is when the wait began: the longer it lasts, the less
    /// often the work is polled.
    pub(super) fn new(work: &Arc<dyn Awaited>, since: Instant, waker: &Waker) -> Result<Self> {
        let task = (work.clone(), waker.clone());
        let mut pending = PENDING.lock();
        if !pending.has_thread {
            // It never ends, as HIP keeps a little memory for each thread that has called it.
            std::thread::Builder::new()
                .name("rocm-safe-await".into())
                .spawn(|| Place::without_waiting(run))
                .map_err(|cause| Error::io("cannot start the thread that wakes futures", cause))?;
            pending.has_thread = true;
        }
        pending.watches_made += 1;
        let (lane, place) = work.position();
        let key = (place, pending.watches_made);
        let due = Instant::now() + pause(since, pending.lanes.len());
        let futures = pending.lanes.entry(lane).or_insert_with(|| Lane {
            tasks: BTreeMap::new(),
            newest: since,
            due,
        });
        futures.tasks.insert(key, task);
        (futures.newest, futures.due) = (futures.newest.max(since), futures.due.min(due));
        if pending.alarm.is_none_or(|alarm| due < alarm) {
            ARRIVAL.notify_one();
        }
        Ok(Self { lane, key })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if !state::is_forked() {
            drop(remove(self.lane, self.key));
        }
    }
}

/// Returns the task, so that the caller drops it outside the lock: dropping a `Waker` runs the
/// executor's code.
fn remove(lane: usize, key: (u64, u64)) -> Option<Task> {
    let mut pending = PENDING.lock();
    let tasks = &mut pending.lanes.get_mut(&lane)?.tasks;
    let task = tasks.remove(&key);
    if tasks.is_empty() {
        pending.lanes.remove(&lane);
    }
    task
}

fn pause(since: Instant, lanes: usize) -> Duration {
    let shared = PAUSE_FOR_EACH_STREAM.saturating_mul(lanes.try_into().unwrap_or(u32::MAX));
    (since.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE.max(shared))
}

fn run() {
    loop {
        due_lanes().into_iter().for_each(wake_complete);
    }
}

/// Sleeps until it is time to poll some streams, and returns their ids.
fn due_lanes() -> Vec<usize> {
    let mut pending = PENDING.lock();
    loop {
        let now = Instant::now();
        pending.alarm = pending.lanes.values().map(|lane| lane.due).min();
        if pending.alarm.is_some_and(|alarm| alarm <= now) {
            break;
        }
        let limit = pending.alarm.map(|alarm| alarm - now);
        pending = pending.wait(&ARRIVAL, limit);
    }
    let (now, count) = (Instant::now(), pending.lanes.len());
    let due = pending.lanes.iter_mut().filter_map(|(&id, lane)| {
        let pause = pause(lane.newest, count);
        // A lane that is nearly due is polled now too, so that the thread wakes less often.
        (lane.due <= now + pause / 2).then(|| {
            lane.due = now + pause;
            id
        })
    });
    due.collect()
}

fn wake_complete(lane: usize) {
    let oldest = || {
        let pending = PENDING.lock();
        let (&key, (work, _)) = pending.lanes.get(&lane)?.tasks.first_key_value()?;
        Some((key, work.clone()))
    };
    // After an error the task is woken too, and its own poll returns that error.
    while let Some((key, work)) = oldest()
        && !matches!(work.is_finished(), Ok(false))
    {
        let wake = || remove(lane, key).map(|(_, waker)| waker.wake());
        // One executor's panic must not strand the rest.
        std::mem::forget(catch_unwind(AssertUnwindSafe(wake)));
    }
}
