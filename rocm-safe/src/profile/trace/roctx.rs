//! ROCTx: marks and ranges that name a program's own phases.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};

use super::ranges::{MARK, OpenRange, PUSH, RangeKey, START};
use super::sink::{self, Sink};
use super::timing::{Timing, thread_id};
use super::{Activity, tools};

/// Marks this instant, in a [`Session`](super::Session) that traces `marker_api` and in AMD's tools.
///
/// It needs no ROCm and cannot fail. AMD's tools get the text up to its first NUL.
///
/// ```
/// for epoch in 0..3 {
///     rocm_safe::trace::mark(format!("epoch {epoch}"));
/// }
/// ```
#[doc(alias = "roctxMarkA", alias = "roctxMark")]
pub fn mark(text: impl AsRef<str>) {
    let text = text.as_ref();
    tools::mark(text);
    record(|sink, domain, now| sink.push_host(domain, MARK, now, Activity::Marker(text.into())));
}

/// Names what this thread does until the guard is dropped, as [`mark`] names an instant.
///
/// ```
/// use rocm_safe::trace;
///
/// let _step = trace::range("step 1");
/// {
///     let _forward = trace::range("forward");
///     trace::mark("halfway");
/// }
/// ```
#[doc(alias = "roctxRangePushA", alias = "roctxRangePush")]
pub fn range(text: impl AsRef<str>) -> ThreadRange {
    let text = text.as_ref();
    ThreadRange {
        id: tools::push(text),
        _recorded: Recorded::begin(PUSH, text),
        thread: PhantomData,
    }
}

/// As [`range`], for work that overlaps other ranges or ends on another thread, such as a future's.
///
/// ```
/// let request = rocm_safe::trace::process_range("request 7");
/// let worker = std::thread::spawn(move || {
///     // Serve the request here.
///     drop(request);
/// });
/// worker.join().unwrap();
/// ```
#[doc(alias = "roctxRangeStartA", alias = "roctxRangeStart")]
pub fn process_range(text: impl AsRef<str>) -> ProcessRange {
    let text = text.as_ref();
    ProcessRange {
        id: tools::start(text),
        _recorded: Recorded::begin(START, text),
    }
}

/// A [`range`] on one thread. AMD's tools need a thread's ranges to nest, so if you drop a guard
/// before a newer one, they show the newer range in two parts.
#[derive(Debug)]
#[must_use = "the range ends when this is dropped"]
#[doc(alias = "roctxRangePop")]
pub struct ThreadRange {
    id: Option<u64>,
    _recorded: Option<Recorded>,
    thread: PhantomData<*const ()>,
}

impl Drop for ThreadRange {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            tools::pop(id);
        }
    }
}

/// A [`process_range`]. Any thread may drop it, at any time.
#[derive(Debug)]
#[must_use = "the range ends when this is dropped"]
#[doc(alias = "roctxRangeStop")]
pub struct ProcessRange {
    id: Option<u64>,
    _recorded: Option<Recorded>,
}

impl Drop for ProcessRange {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            tools::stop(id);
        }
    }
}

/// A range that a session has seen begin.
#[derive(Debug)]
struct Recorded(u64);

impl Recorded {
    #[inline]
    fn begin(function: &'static str, text: &str) -> Option<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        record(|sink, domain, timing| {
            let (id, text) = (NEXT.fetch_add(1, Ordering::Relaxed), text.to_owned());
            let range = OpenRange {
                domain,
                function,
                text,
                timing,
            };
            sink.begin_range(RangeKey::Guard(id), range);
            Self(id)
        })
    }
}

impl Drop for Recorded {
    fn drop(&mut self) {
        record(|sink, _, now| sink.end_range(RangeKey::Guard(self.0), now.end_ns));
    }
}

/// Runs `action` with the markers' domain and this instant, if a session traces them.
#[inline]
fn record<T>(action: impl FnOnce(&mut Sink, &'static str, Timing) -> T) -> Option<T> {
    if !sink::takes_markers() || crate::runtime::is_forked() {
        return None;
    }
    let now = Timing::this_instant(0, thread_id());
    sink::with(|sink| sink.marker_domain.map(|domain| action(sink, domain, now)))?
}
