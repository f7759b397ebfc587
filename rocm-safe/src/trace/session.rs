//! A tracing session, over whichever back end can serve it.

use std::collections::BTreeSet;

use super::hook::Hook;
use super::sdk::{self, Answer, Services};
use super::{Backend, DomainList, Domains, Trace, sink};
use crate::{Error, Result, hsa, process};

/// The domains that can be traced here, as the library reports them.
///
/// They are rocprofiler-sdk's if [`ProfilerSetup`](crate::ProfilerSetup) has loaded it and has not
/// found that it cannot attach. Otherwise they are those of HIP's hook, and this starts HIP.
///
/// # Errors
/// Without the SDK: [`Error::LibraryNotFound`] if there is no HIP, and [`Error::NotSupported`] if
/// the hook has not been tested on its version.
#[doc(
    alias = "rocprofiler_iterate_callback_tracing_kinds",
    alias = "rocprofiler_iterate_buffer_tracing_kinds"
)]
pub fn domains() -> Result<Domains> {
    match sdk::domains()? {
        Answer::Given(domains) => Ok(domains),
        Answer::Obstacle(why) => Ok(Hook::get(&why)?.domains()),
    }
}

/// Fails unless a session could trace the list.
pub(crate) fn check(list: &DomainList) -> Result<()> {
    Source::of(list).map(drop)
}

#[derive(Debug)]
enum Source {
    Sdk(Services),
    Hook(&'static Hook, BTreeSet<&'static str>),
}

impl Source {
    fn of(list: &DomainList) -> Result<Self> {
        match Services::of(list)? {
            Answer::Given(services) => Ok(Self::Sdk(services)),
            Answer::Obstacle(why) => {
                let hook = Hook::get(&why)?;
                Ok(Self::Hook(hook, hook.domains().select(list, Some(&why))?))
            }
        }
    }
}

/// Records what every thread of the process does, from its start to its stop.
///
/// A process has one session at a time. Dropping it discards its records, and does not wait.
#[derive(Debug)]
#[must_use = "tracing stops when this is dropped"]
pub struct Session {
    source: Source,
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
    /// # Errors
    /// Those of `start`, and [`Error::InvalidArgument`] if `records` is 0.
    pub fn start_with_capacity(domains: impl AsRef<str>, records: usize) -> Result<Self> {
        let list = domains.as_ref().parse()?;
        if records == 0 {
            return Err(Error::invalid_argument("a session needs room for a record"));
        }
        process::check_not_forked()?;
        let source = Source::of(&list)?;
        let nodes = hsa::gpus()?.iter().map(hsa::Agent::node_id).collect();
        sink::open(records, nodes)?;
        // From here on, an early return undoes what was done.
        let session = Self { source };
        match &session.source {
            Source::Sdk(services) => services.start()?,
            Source::Hook(hook, kinds) => hook.start(kinds)?,
        }
        Ok(session)
    }

    /// Where the records come from.
    pub fn backend(&self) -> Backend {
        match self.source {
            Source::Sdk(_) => Backend::Sdk,
            Source::Hook(..) => Backend::HipHook,
        }
    }

    /// Takes the records so far, which makes room for more, and goes on tracing. It does not wait:
    /// a kernel that has not been reported yet comes in a later trace.
    ///
    /// # Errors
    /// [`Error::InvalidState`] in a forked child, or once the SDK has shut down.
    #[doc(alias = "rocprofiler_flush_buffer")]
    pub fn drain(&mut self) -> Result<Trace> {
        process::check_not_forked()?;
        let early = match &self.source {
            Source::Sdk(services) => services.flush()?,
            Source::Hook(..) => Vec::new(),
        };
        Ok(sink::take(self.backend(), early))
    }

    /// Stops tracing, and gives the records.
    ///
    /// If kernels or copies are traced, it first waits for every GPU, as
    /// [`Device::synchronize`](crate::hip::Device::synchronize) does, and then for the record of
    /// each. After three seconds in which none comes, the rest are counted
    /// as [`dropped`](Trace::dropped).
    ///
    /// # Errors
    /// Those of [`drain`](Self::drain). [`Error::InvalidState`] if another tracer took HIP's hook, or
    /// where HIP cannot be waited for: in a host callback, in a capture, or as the thread or the
    /// process ends. The records are then lost.
    pub fn stop(mut self) -> Result<Trace> {
        process::check_not_forked()?;
        sink::close();
        match &self.source {
            Source::Sdk(services) => services.finish()?,
            Source::Hook(hook, _) => hook.finish()?,
        }
        self.drain()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // In a forked child, a lock may be held by a thread that is gone.
        if process::check_not_forked().is_ok() {
            match &self.source {
                Source::Sdk(services) => services.stop(),
                Source::Hook(hook, _) => hook.stop(),
            }
            sink::remove();
        }
    }
}
