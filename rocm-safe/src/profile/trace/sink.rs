//! Where both back ends put their records. A process has one, open while a session runs.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar};
use std::time::Instant;

use super::ranges::{OpenRange, OpenRanges, RangeKey};
use super::timing::{Timing, now};
use super::{Activity, Backend, Record, Trace};
use crate::profile::waiting::RECORD_TIMEOUT;
use crate::runtime::{Lock, Rank};
use crate::{Error, Result};

/// GPU work that was queued during the session. Its record will arrive on another thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Awaited {
    Kernel(u64),
    Copy(u64),
    /// The first record of a graph's launch. A graph without kernels has none.
    Graph(u64),
}

impl Awaited {
    pub(super) fn is_graph(&self) -> bool {
        matches!(self, Self::Graph(_))
    }
}

#[derive(Default)]
pub(super) struct Sink {
    records: Vec<Record>,
    capacity: usize,
    pub(super) dropped: u64,
    /// Records with the same name share one string.
    names: HashSet<Arc<str>>,
    /// The driver's node of each GPU, by index.
    nodes: Vec<u32>,
    awaited: HashMap<Awaited, u64>,
    arrivals: u64,
    ranges: OpenRanges,
    /// Where this crate's own marks and ranges go, if they are traced.
    pub(super) marker_domain: Option<&'static str>,
    /// Whether a thread has waited for arrivals, and so may need waking.
    waited_on: bool,
    opened_ns: u64,
    closed_ns: Option<u64>,
}

static SINK: Lock<Option<Sink>> = Lock::new(Rank::Trace, None);
/// Signalled when a record of GPU work arrives.
static ARRIVAL: Condvar = Condvar::new();
/// Lets `mark` and `range` skip the lock while markers are not traced.
static TAKES_MARKERS: AtomicBool = AtomicBool::new(false);

#[inline]
pub(super) fn takes_markers() -> bool {
    TAKES_MARKERS.load(Ordering::Relaxed)
}

/// Runs `action` if a session is running. It must not call HIP, HSA or the SDK.
pub(super) fn with<T>(action: impl FnOnce(&mut Sink) -> T) -> Option<T> {
    SINK.lock().as_mut().map(action)
}

pub(super) fn open(
    capacity: usize,
    nodes: Vec<u32>,
    marker_domain: Option<&'static str>,
) -> Result<()> {
    let mut sink = SINK.lock();
    if sink.is_some() {
        let message = "a tracing session is already running, and a process can have only one";
        return Err(Error::invalid_state(message));
    }
    *sink = Some(Sink {
        capacity,
        nodes,
        marker_domain,
        opened_ns: now(),
        ..Sink::default()
    });
    TAKES_MARKERS.store(marker_domain.is_some(), Ordering::Relaxed);
    Ok(())
}

/// Ends the open ranges. After this, only GPU work that is already queued is recorded.
pub(super) fn close() {
    with(|sink| {
        let closed_ns = now();
        for range in sink.ranges.end_all() {
            sink.push_range(range, closed_ns);
        }
        sink.closed_ns = Some(closed_ns);
    });
}

pub(super) fn remove() {
    TAKES_MARKERS.store(false, Ordering::Relaxed);
    SINK.lock().take();
}

/// Waits for the records of the awaited work that `due` selects. Call it after synchronizing. If no
/// record arrives for [`RECORD_TIMEOUT`], the rest are counted as dropped.
pub(super) fn settle(due: impl Fn(&Awaited) -> bool) {
    let mut guard = SINK.lock();
    let (mut seen, mut since) = (0, Instant::now());
    while let Some(sink) = &mut *guard
        && sink.awaited.keys().any(&due)
    {
        if sink.arrivals != seen {
            (seen, since) = (sink.arrivals, Instant::now());
        }
        let Some(left) = RECORD_TIMEOUT.checked_sub(since.elapsed()) else {
            let lost = sink.awaited.extract_if(|work, _| due(work));
            let lost = lost.filter(|(work, _)| !work.is_graph());
            sink.dropped += lost.map(|(_, count)| count).sum::<u64>();
            return;
        };
        sink.waited_on = true;
        guard = guard.wait(&ARRIVAL, Some(left));
    }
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
    records.sort_by_key(|record| (record.start_ns, Reverse(record.end_ns)));
    Trace {
        backend,
        records,
        dropped,
    }
}

impl Sink {
    pub(super) fn push(
        &mut self,
        domain: &'static str,
        name: &str,
        timing: Timing,
        what: Activity,
    ) {
        if self.records.len() >= self.capacity || self.records.try_reserve(1).is_err() {
            self.dropped += 1;
            return;
        }
        let name = self.names.get(name).cloned().unwrap_or_else(|| {
            let name = Arc::from(name);
            self.names.insert(Arc::clone(&name));
            name
        });
        self.records.push(timing.record(domain, name, what));
    }

    /// Whether a host event that began at this time belongs to the session. The HIP calls that
    /// `Session::stop` itself makes do not.
    fn covers(&self, start_ns: u64) -> bool {
        (self.opened_ns..self.closed_ns.unwrap_or(u64::MAX)).contains(&start_ns)
    }

    /// As [`push`](Self::push), for a host event. One from outside the session is ignored.
    pub(super) fn push_host(
        &mut self,
        domain: &'static str,
        name: &str,
        at: Timing,
        what: Activity,
    ) {
        if self.covers(at.start_ns) {
            self.push(domain, name, at, what);
        }
    }

    pub(super) fn begin_range(&mut self, key: RangeKey, range: OpenRange) {
        if self.covers(range.timing.start_ns) && !self.ranges.begin(key, range, self.capacity) {
            self.dropped += 1;
        }
    }

    /// A range that began before the session is not recorded.
    pub(super) fn end_range(&mut self, key: RangeKey, end_ns: u64) {
        if let Some(range) = self.ranges.end(key) {
            self.push_range(range, end_ns);
        }
    }

    fn push_range(&mut self, mut range: OpenRange, end_ns: u64) {
        range.timing.end_ns = end_ns;
        let marker = Activity::Marker(range.text);
        self.push(range.domain, range.function, range.timing, marker);
    }

    /// The index in `hsa::gpus` of the GPU with this node id.
    pub(super) fn device(&self, node: u32) -> Option<usize> {
        self.nodes.iter().position(|&known| known == node)
    }

    pub(super) fn expect(&mut self, work: Awaited) {
        if self.closed_ns.is_none() {
            *self.awaited.entry(work).or_default() += 1;
        }
    }

    /// Notes that work has ended, and says whether it was awaited.
    pub(super) fn arrived(&mut self, work: Awaited) -> bool {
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

    /// Restarts the timeout of [`settle`], since records are still coming.
    pub(super) fn wake(&mut self) {
        self.arrivals += 1;
        if self.waited_on {
            ARRIVAL.notify_all();
        }
    }
}
