//! Where both back ends put their records. A process has one, open while a session runs.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar};
use std::time::Instant;

use super::ranges::OpenRanges;
use super::{Activity, Backend, Record, Trace};
use crate::profile::sdk::PATIENCE;
use crate::runtime::{Lock, Rank};
use crate::{Error, Result};

/// Work on a GPU that has begun, and whose record will come on another thread.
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

/// When a record's event happened, and on whose behalf. Ids are 0 where there are none.
#[derive(Clone, Copy, Default)]
pub(super) struct Timing {
    pub(super) start_ns: u64,
    pub(super) end_ns: u64,
    pub(super) correlation_id: u64,
    pub(super) thread_id: u64,
}

impl Timing {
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
    pub(super) capacity: usize,
    pub(super) dropped: u64,
    names: HashSet<Arc<str>>,
    /// The driver's node of each GPU, by index.
    nodes: Vec<u32>,
    awaited: HashMap<Awaited, u64>,
    arrivals: u64,
    pub(super) ranges: OpenRanges,
    /// Where this crate's own marks and ranges go, if they are traced.
    pub(super) marker_domain: Option<&'static str>,
    /// Whether a thread has waited for arrivals, and so may need waking.
    waited_on: bool,
    opened_ns: u64,
    closed_ns: Option<u64>,
}

struct SinkSlot {
    sink: Lock<Option<Sink>>,
    arrival: Condvar,
    /// Spares a mark the lock while none is traced.
    takes_markers: AtomicBool,
}

static SLOT: SinkSlot = SinkSlot {
    sink: Lock::new(Rank::Trace, None),
    arrival: Condvar::new(),
    takes_markers: AtomicBool::new(false),
};

#[inline]
pub(super) fn takes_markers() -> bool {
    SLOT.takes_markers.load(Ordering::Relaxed)
}

/// The Linux id of this thread.
pub(super) fn thread_id() -> u64 {
    // SAFETY: takes no argument.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}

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
    SLOT.sink.lock().as_mut().map(action)
}

pub(super) fn open(
    capacity: usize,
    nodes: Vec<u32>,
    marker_domain: Option<&'static str>,
) -> Result<()> {
    let mut sink = SLOT.sink.lock();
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
        arrivals: 0,
        ranges: OpenRanges::default(),
        marker_domain,
        waited_on: false,
        opened_ns: now(),
        closed_ns: None,
    });
    SLOT.takes_markers
        .store(marker_domain.is_some(), Ordering::Relaxed);
    Ok(())
}

/// From here on, only work on a GPU that has already begun is recorded.
pub(super) fn close() {
    with(|sink| {
        let closed_ns = now();
        sink.end_all_ranges(closed_ns);
        sink.closed_ns = Some(closed_ns);
    });
}

pub(super) fn remove() {
    SLOT.takes_markers.store(false, Ordering::Relaxed);
    SLOT.sink.lock().take();
}

/// Waits for the records of the work that `due` picks, for as long as records keep coming. Call it
/// once that work has ended, when only the libraries' threads are left to wait for. What never
/// comes is counted as dropped.
pub(super) fn settle(due: impl Fn(&Awaited) -> bool) {
    let mut guard = SLOT.sink.lock();
    let (mut seen, mut since) = (0, Instant::now());
    while let Some(sink) = &mut *guard
        && sink.awaited.keys().any(&due)
    {
        if sink.arrivals != seen {
            (seen, since) = (sink.arrivals, Instant::now());
        }
        let Some(left) = PATIENCE.checked_sub(since.elapsed()) else {
            let lost = sink.awaited.extract_if(|work, _| due(work));
            let lost = lost.filter(|(work, _)| !work.is_graph());
            sink.dropped += lost.map(|(_, count)| count).sum::<u64>();
            return;
        };
        sink.waited_on = true;
        guard = guard.wait(&SLOT.arrival, Some(left));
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

    /// Whether something that began then on the host belongs to the session. This leaves out the
    /// calls by which the session stops.
    pub(super) fn covers(&self, start_ns: u64) -> bool {
        (self.opened_ns..self.closed_ns.unwrap_or(u64::MAX)).contains(&start_ns)
    }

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

    /// Tells whoever waits that records are still coming.
    pub(super) fn wake(&mut self) {
        self.arrivals += 1;
        if self.waited_on {
            SLOT.arrival.notify_all();
        }
    }
}
