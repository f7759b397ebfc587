//! ROCTx: marks and ranges that name a program's own phases.

use std::cell::Cell;
use std::ffi::c_char;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use rocprofiler_sys::{MissingSymbol, Roctx};

use super::Activity;
use super::ranges::{MARK, OpenRange, PUSH, RangeKey, START};
use super::sink::{self, Sink};
use super::timing::{Timing, thread_id};
use crate::runtime::{Client, Permit};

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
    // SAFETY: the text is a C string.
    tell_tools(|roctx| with_c_text(text, |text| unsafe { roctx.roctxMarkA(text) }));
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
    // SAFETY: the text is a C string.
    let depth =
        tell_tools(|roctx| with_c_text(text, |text| unsafe { roctx.roctxRangePushA(text) }));
    ThreadRange {
        is_pushed: depth.is_some(),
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
        // SAFETY: the text is a C string.
        id: tell_tools(|roctx| with_c_text(text, |text| unsafe { roctx.roctxRangeStartA(text) })),
        _recorded: Recorded::begin(START, text),
    }
}

/// A [`range`] on one thread. In AMD's tools, each drop ends the thread's newest range, so drop
/// guards in reverse order of creation, as leaving a scope does.
#[derive(Debug)]
#[must_use = "the range ends when this is dropped"]
#[doc(alias = "roctxRangePop")]
pub struct ThreadRange {
    is_pushed: bool,
    _recorded: Option<Recorded>,
    thread: PhantomData<*const ()>,
}

impl Drop for ThreadRange {
    fn drop(&mut self) {
        if self.is_pushed {
            // SAFETY: takes no argument.
            tell_tools(|roctx| unsafe { roctx.roctxRangePop() });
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
            // SAFETY: the id is the library's own.
            tell_tools(|roctx| unsafe { roctx.roctxRangeStop(id) });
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

thread_local!(static IN_OWN_CALL: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is in a ROCTx call from this file. The SDK reports that call too, and it must
/// not be recorded twice.
pub(super) fn is_own_call() -> bool {
    IN_OWN_CALL.get()
}

/// Calls the process's ROCTx, if it has one.
#[inline]
fn tell_tools<T>(call: impl FnOnce(&Roctx) -> Result<T, MissingSymbol>) -> Option<T> {
    /// The library, and whether a profiler provides it.
    static LIBRARY: OnceLock<Option<(&Roctx, bool)>> = OnceLock::new();
    let (roctx, is_profilers) = (*LIBRARY.get_or_init(|| {
        let roctx = Roctx::load().ok()?;
        let file = roctx.library().path().file_name()?.to_string_lossy();
        Some((roctx, !file.starts_with("libroctx64")))
    }))?;
    // A profiler's ROCTx must not be called during exit. libroctx64 may, so it needs no permit.
    let permit = is_profilers.then(|| Permit::new(Client::Sdk));
    let _permit = permit.transpose().ok()?;
    IN_OWN_CALL.set(true);
    let returned = call(roctx);
    IN_OWN_CALL.set(false);
    returned.ok()
}

/// Lends `text` as a C string. A short one needs no allocation.
#[inline]
fn with_c_text<T>(text: &str, body: impl FnOnce(*const c_char) -> T) -> T {
    let mut short = [0_u8; 128];
    if text.len() >= short.len() {
        return body([text, "\0"].concat().as_ptr().cast());
    }
    short[..text.len()].copy_from_slice(text.as_bytes());
    body(short.as_ptr().cast())
}
