//! A tracing session, over whichever back end can serve it.

use super::domains::{MARKER_CALLS, MARKER_RANGES};
use super::hook::Hook;
use super::sdk::{self, Subscriptions};
use super::{Backend, DomainList, Domains, Trace, sink};
use crate::runtime::check_not_forked;
use crate::{Error, Result, hsa};

/// The domains that can be traced here, as the library reports them.
///
/// They are rocprofiler-sdk's if [`ProfilerSetup`](crate::ProfilerSetup) has loaded it (unless it failed
/// to attach to HSA). Otherwise they are those of HIP's hook, and this starts HIP.
///
/// ```no_run
/// let domains = rocm_safe::trace::domains()?;
/// println!("{} traces {}", domains.library(), domains.names().join(", "));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// Without the SDK: [`Error::LibraryNotFound`] if there is no HIP, and [`Error::NotSupported`] if
/// the hook is not known for its version.
#[doc(alias = "rocprofiler_iterate_callback_tracing_kinds")]
pub fn domains() -> Result<Domains> {
    sdk::domains().unwrap_or_else(|why| Ok(Hook::get(&why)?.domains()))
}

/// Fails unless a session could trace the list.
pub(crate) fn check(list: &DomainList) -> Result<()> {
    Feed::of(list).map(drop)
}

/// The back end that a session uses, with the kinds that it traces.
#[derive(Debug)]
enum Feed {
    Sdk(Subscriptions),
    Hook(&'static Hook, Vec<&'static str>),
}

impl Feed {
    fn of(list: &DomainList) -> Result<Self> {
        match Subscriptions::of(list)? {
            Ok(subscriptions) => Ok(Self::Sdk(subscriptions)),
            Err(why) => {
                let hook = Hook::get(&why)?;
                Ok(Self::Hook(hook, hook.domains().select(list, Some(&why))?))
            }
        }
    }

    fn has(&self, kind: &str) -> bool {
        match self {
            Self::Sdk(subscriptions) => subscriptions.has(kind),
            Self::Hook(_, kinds) => kinds.contains(&kind),
        }
    }
}

/// Records what every thread of the process does, from its start to its stop.
///
/// A process has one session at a time. Dropping it discards its records, and does not wait.
///
/// ```no_run
/// use rocm_safe::ResultExt;
/// use rocm_safe::trace::Session;
///
/// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// // Copies need the SDK. Without it, make do with the calls.
/// let session = match Session::start("hip_api, memory_copy").supported()? {
///     Some(session) => session,
///     None => Session::start("hip_api")?,
/// };
/// let _buffer = stream.upload(&[1, 2, 3])?;
/// let trace = session.stop()?;
/// assert!(trace.records().iter().any(|record| record.name().starts_with("hipMemcpy")));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "tracing stops when this is dropped"]
pub struct Session {
    feed: Feed,
}

impl Session {
    /// How many records [`start`](Self::start) makes room for.
    pub const DEFAULT_CAPACITY: usize = 1_000_000;

    /// Starts tracing the domains of a [`DomainList`], or of its text.
    ///
    /// The back end is the SDK if it was set up for them all and has attached. Otherwise it is HIP's
    /// hook.
    ///
    /// # Errors
    /// - [`Error::Parse`] for a malformed list.
    /// - [`Error::NotSupported`] for a domain that cannot be traced. It names the domain, the
    ///   library's version and the valid choices.
    /// - [`Error::InvalidState`] if a session is running, if roctracer may have the hook, or in a
    ///   forked child.
    /// - Those of [`domains`] and of [`hsa::gpus`].
    pub fn start(domains: impl AsRef<str>) -> Result<Self> {
        Self::start_with_capacity(domains, Self::DEFAULT_CAPACITY)
    }

    /// As [`start`](Self::start), but holds at most `records` records, of 120 bytes each.
    /// Later ones are counted as [`dropped`](Trace::dropped). Memory is taken as they come.
    ///
    /// ```no_run
    /// use rocm_safe::trace::{self, Session};
    ///
    /// let session = Session::start_with_capacity("marker_api", 100)?;
    /// (0..120).for_each(|request| trace::mark(format!("request {request}")));
    /// let trace = session.stop()?;
    /// assert_eq!((trace.records().len(), trace.dropped()), (100, 20));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `start`, and [`Error::InvalidArgument`] if `records` is 0.
    pub fn start_with_capacity(domains: impl AsRef<str>, records: usize) -> Result<Self> {
        let list = domains.as_ref().parse()?;
        if records == 0 {
            return Err(Error::invalid_argument("a session needs room for a record"));
        }
        check_not_forked()?;
        let feed = Feed::of(&list)?;
        let nodes = hsa::gpus()?.iter().map(hsa::Agent::node_id).collect();
        let mut markers = [MARKER_CALLS, MARKER_RANGES].into_iter();
        sink::open(records, nodes, markers.find(|kind| feed.has(kind)))?;
        // From here on, an early return undoes what was done.
        let session = Self { feed };
        match &session.feed {
            Feed::Sdk(subscriptions) => subscriptions.start()?,
            Feed::Hook(hook, kinds) => hook.start(kinds)?,
        }
        Ok(session)
    }

    /// Where the records come from.
    pub fn backend(&self) -> Backend {
        match self.feed {
            Feed::Sdk(_) => Backend::Sdk,
            Feed::Hook(..) => Backend::HipHook,
        }
    }

    /// Takes the records so far, which makes room for more, and goes on tracing. It does not wait:
    /// a kernel that has not been reported yet comes in a later trace.
    ///
    /// ```no_run
    /// use rocm_safe::trace::{self, Session};
    ///
    /// let mut session = Session::start("marker_api")?;
    /// for epoch in 0..3 {
    ///     trace::mark(format!("epoch {epoch}"));
    ///     assert_eq!(session.drain()?.records().len(), 1);
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidState`] in a forked child, or once the SDK has shut down.
    #[doc(alias = "rocprofiler_flush_buffer")]
    pub fn drain(&mut self) -> Result<Trace> {
        check_not_forked()?;
        let early = match &self.feed {
            Feed::Sdk(subscriptions) => subscriptions.flush()?,
            Feed::Hook(..) => Vec::new(),
        };
        Ok(sink::take(self.backend(), early))
    }

    /// Stops tracing, and gives the records.
    ///
    /// If kernels or copies are traced, it first waits for every GPU, as
    /// [`Device::synchronize`](crate::hip::Device::synchronize) does, and then for the record of
    /// each. If no record arrives for three seconds, the missing ones are counted
    /// as [`dropped`](Trace::dropped). A ROCTx range that is still open ends here.
    ///
    /// # Errors
    /// Those of [`drain`](Self::drain). [`Error::InvalidState`] if another tracer took HIP's hook, or
    /// where HIP cannot be waited for: in a host callback, in a capture, or as the thread or the
    /// process ends. The records are then lost.
    pub fn stop(mut self) -> Result<Trace> {
        check_not_forked()?;
        sink::close();
        match &self.feed {
            Feed::Sdk(subscriptions) => subscriptions.finish()?,
            Feed::Hook(hook, _) => hook.finish()?,
        }
        self.drain()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // In a forked child, a lock may be held by a thread that is gone.
        if check_not_forked().is_ok() {
            match &self.feed {
                Feed::Sdk(subscriptions) => subscriptions.stop(),
                Feed::Hook(hook, _) => hook.stop(),
            }
            sink::remove();
        }
    }
}
