//! Where both back ends put their records. A process has one, open while a session runs.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::num::NonZeroU64;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::{Activity, Backend, Record, Trace};
use crate::profiler::lock;
use crate::{Error, Result};

/// Work on a GPU that has begun, and whose record will come on another thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Work {
    Kernel(u64),
    Copy(u64),
    /// The first record of a graph's launch. A graph without kernels has none.
    Graph(u64),
}

impl Work {
    fn is_graph(&self) -> bool {
        matches!(self, Self::Graph(_))
    }
}

/// When a record's event happened, and on whose behalf. Ids are 0 where there are none.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub(super) start_ns: u64,
    pub(super) end_ns: u64,
    pub(super) correlation_id: u64,
    pub(super) thread_id: u64,
}

impl Span {
    pub(super) fn record(self, domain: &'static str, name: Arc<str>, activity: Activity) -> Record {
        Record {
            domain,
            name,
            start_ns: self.start_ns,
            end_ns: self.end_ns,
            correlation_id: NonZeroU64::new(self.correlation_id),
            thread_id: NonZeroU64::new(self.thread_id),
            activity,
        }
    }
}

pub(super) struct Sink {
    records: Vec<Record>,
    capacity: usize,
    pub(super) dropped: u64,
    names: HashSet<Arc<str>>,
    /// The driver's node of each GPU, by index.
    nodes: Vec<u32>,
    awaited: HashMap<Work, u64>,
    /// Whether a thread has waited for arrivals, and so may need waking.
    waited_on: bool,
    opened_ns: u64,
    closed_ns: Option<u64>,
}

static SINK: Mutex<Option<Sink>> = Mutex::new(None);
static ARRIVAL: Condvar = Condvar::new();

/// The clock of the SDK's and of HSA's timestamps, in nanoseconds.
pub(super) fn now() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is valid.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Runs `action` if a session is running. It must not call HIP, HSA or the SDK.
pub(super) fn with<T>(action: impl FnOnce(&mut Sink) -> T) -> Option<T> {
    lock(&SINK).as_mut().map(action)
}

pub(super) fn open(capacity: usize, nodes: Vec<u32>) -> Result<()> {
    let mut sink = lock(&SINK);
    if sink.is_some() {
        let message = "a tracing session is already running, and a process can have only one";
        return Err(Error::invalid_state(message));
    }
    *sink = Some(Sink {
        records: Vec::new(),
        capacity,
        dropped: 0,
        names: HashSet::new(),
        nodes,
        awaited: HashMap::new(),
        waited_on: false,
        opened_ns: now(),
        closed_ns: None,
    });
    Ok(())
}

/// From here on, only what has already begun is recorded.
pub(super) fn close() {
    with(|sink| sink.closed_ns = Some(now()));
}

pub(super) fn remove() {
    lock(&SINK).take();
}

/// How long to wait for a record that is due, once the GPU is done and no other comes.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long a pause shows that a graph has no more records.
pub(super) const LULL: Duration = Duration::from_millis(100);

/// Waits for arrivals while `limit` gives a time, and gives up when that passes without one.
fn wait(limit: impl Fn(&Sink) -> Option<Duration>) {
    let mut guard = lock(&SINK);
    while let Some(sink) = &mut *guard
        && let Some(limit) = limit(sink)
    {
        sink.waited_on = true;
        let waited = ARRIVAL.wait_timeout(guard, limit);
        let (again, outcome) = waited.unwrap_or_else(PoisonError::into_inner);
        guard = again;
        if outcome.timed_out() {
            break;
        }
    }
}

/// Waits for the records of the work that has begun. Call it once the GPUs are idle, when only the
/// libraries' threads are left to wait for. What never comes is counted as dropped.
///
/// `graphs` have records that nobody counted, so then it also waits for a lull.
pub(super) fn settle(graphs: bool) {
    wait(|sink| match sink.awaited.is_empty() {
        true => graphs.then_some(LULL),
        false => Some(PATIENCE),
    });
    with(|sink| {
        let lost = sink.awaited.drain().filter(|(work, _)| !work.is_graph());
        sink.dropped += lost.map(|(_, count)| count).sum::<u64>();
    });
}

/// Waits until every graph that was launched has been reported.
pub(super) fn settle_graphs() {
    wait(|sink| sink.awaited.keys().any(Work::is_graph).then_some(PATIENCE));
    with(|sink| sink.awaited.retain(|work, _| !work.is_graph()));
    std::thread::sleep(LULL);
}

/// Takes what has been recorded, and sorts it together with `more`.
pub(super) fn take(backend: Backend, more: Vec<Record>) -> Trace {
    let taken = with(|sink| {
        sink.names.clear();
        let dropped = std::mem::take(&mut sink.dropped);
        (std::mem::take(&mut sink.records), dropped)
    });
    let (mut records, dropped) = taken.unwrap_or_default();
    records.extend(more);
    records.sort_by_key(Record::start_ns);
    Trace {
        backend,
        records,
        dropped,
    }
}

impl Sink {
    pub(super) fn push(&mut self, domain: &'static str, name: &str, span: Span, what: Activity) {
        if self.records.len() >= self.capacity || self.records.try_reserve(1).is_err() {
            self.dropped += 1;
            return;
        }
        let name = self.names.get(name).cloned().unwrap_or_else(|| {
            let name = Arc::from(name);
            self.names.insert(Arc::clone(&name));
            name
        });
        self.records.push(span.record(domain, name, what));
    }

    /// Whether something that began then on the host belongs to the session. This leaves out the
    /// calls by which the session stops.
    pub(super) fn covers(&self, start_ns: u64) -> bool {
        (self.opened_ns..self.closed_ns.unwrap_or(u64::MAX)).contains(&start_ns)
    }

    pub(super) fn device(&self, node: u32) -> Option<usize> {
        self.nodes.iter().position(|&known| known == node)
    }

    pub(super) fn expect(&mut self, work: Work) {
        if self.closed_ns.is_none() {
            *self.awaited.entry(work).or_default() += 1;
        }
    }

    /// Notes that work has ended, and says whether it was awaited.
    pub(super) fn arrived(&mut self, work: Work) -> bool {
        let Entry::Occupied(mut count) = self.awaited.entry(work) else {
            return false;
        };
        *count.get_mut() -= 1;
        if *count.get() == 0 {
            count.remove();
        }
        self.wake();
        true
    }

    /// Tells whoever waits that records are still coming.
    pub(super) fn wake(&self) {
        if self.waited_on {
            ARRIVAL.notify_all();
        }
    }
}
