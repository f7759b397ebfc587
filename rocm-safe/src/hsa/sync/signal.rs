//! A number that the host and the GPUs change and wait for.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use super::counter::Counter;
use crate::Result;
use crate::hsa::Completion;
use crate::hsa::runtime::{self, Started};
use crate::hsa::sync::timeline;
use crate::hsa::sync::usage::Usage;
use crate::hsa::sync::wait;
use crate::runtime::startup;

/// A number that the host and the GPUs change, and wait on until it is 0.
///
/// A thread or queue that has waited for a change sees the memory writes that came before it.
/// Clones share the signal, and it stays alive while a packet refers to it.
///
/// ```no_run
/// use std::time::Duration;
/// use rocm_safe::hsa::{self, Signal};
///
/// let queue = hsa::gpus()?[0].create_queue(64)?;
/// let (start, end) = (Signal::new(1)?, Signal::new(1)?);
/// queue.wait_for(&start)?;
/// queue.decrement(&end)?;
/// assert!(!end.wait_timeout(Duration::from_millis(1))?);
///
/// start.store(2)?;
/// start.subtract(2)?;
/// end.wait()?;
/// assert_eq!(end.load()?, 0);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "hsa_signal_t", alias = "hsa_signal_destroy")]
pub struct Signal(Arc<Shared>);

struct Shared {
    counter: Arc<Counter>,
    /// A packet that waits for the signal counts as a read, and one that decrements it as a write.
    usage: Usage,
}

impl Signal {
    /// A signal with this value.
    ///
    /// # Errors
    /// Those of [`agents`](crate::hsa::agents).
    #[doc(alias = "hsa_amd_signal_create", alias = "hsa_signal_create")]
    pub fn new(value: i64) -> Result<Self> {
        Ok(Self::of(Arc::new(Counter::new(value)?)))
    }

    pub(in crate::hsa) fn of(counter: Arc<Counter>) -> Self {
        let usage = Usage::default();
        Self(Arc::new(Shared { counter, usage }))
    }

    /// Its value now.
    ///
    /// # Errors
    /// Only those that the [module](crate::hsa#errors) lists.
    #[doc(alias = "hsa_signal_load_scacquire")]
    pub fn load(&self) -> Result<i64> {
        self.value(&runtime::start()?)
    }

    /// Sets its value. If a queue failed before it could decrement the signal, waits stop returning
    /// that queue's error.
    ///
    /// # Errors
    /// Only those that the [module](crate::hsa#errors) lists.
    #[doc(alias = "hsa_signal_store_screlease")]
    pub fn store(&self, value: i64) -> Result<()> {
        let hsa = runtime::start()?;
        if runtime::fault::has_any_failed() {
            self.0.usage.excuse_failures(&hsa)?;
        }
        self.0.counter.store(value)
    }

    /// Subtracts from its value, atomically.
    ///
    /// # Errors
    /// Only those that the [module](crate::hsa#errors) lists.
    #[doc(alias = "hsa_signal_subtract_screlease")]
    pub fn subtract(&self, amount: i64) -> Result<()> {
        let hsa = runtime::start()?;
        // SAFETY: the signal is alive.
        unsafe { hsa.hsa_signal_subtract_screlease(self.0.counter.0, amount) }
            .map_err(startup::missing)
    }

    /// Blocks until it is 0. A value that is 0 only for a moment can be missed.
    ///
    /// # Errors
    /// The [error of a queue](crate::hsa::Queue#errors) that was to decrement it, until the next
    /// [`store`](Self::store).
    #[doc(alias = "hsa_signal_wait_scacquire")]
    pub fn wait(&self) -> Result<()> {
        wait::for_work(None, |hsa| self.is_zero(hsa)).map(drop)
    }

    /// As [`wait`](Self::wait), but gives `false` once `limit` has passed.
    ///
    /// # Errors
    /// As for [`wait`](Self::wait).
    pub fn wait_timeout(&self, limit: Duration) -> Result<bool> {
        wait::for_work(Some(limit), |hsa| self.is_zero(hsa))
    }

    /// The `handle` of its `hsa_signal_t`, which lives as long as this. It raises no interrupt.
    pub fn as_raw(&self) -> u64 {
        self.0.counter.as_raw()
    }

    pub(in crate::hsa) fn value(&self, hsa: &Started) -> Result<i64> {
        self.0.counter.value(hsa)
    }

    pub(in crate::hsa) fn usage(&self) -> &Usage {
        &self.0.usage
    }

    fn is_zero(&self, hsa: &Started) -> Result<bool> {
        if self.value(hsa)? == 0 {
            return Ok(true);
        }
        timeline::spread_failures(hsa)?;
        match self.0.usage.failed_write(hsa)? {
            None => Ok(false),
            // It may have become 0 since the check above.
            Some(_) if self.value(hsa)? == 0 => Ok(true),
            Some(failure) => Err(failure.error(hsa)),
        }
    }
}

impl IntoFuture for &Signal {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        let signal = self.clone();
        wait::future((Arc::as_ptr(&self.0).addr(), 0), move |hsa| {
            signal.is_zero(hsa)
        })
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let counter = Arc::clone(&self.counter);
        // The closure keeps the signal until no packet refers to it.
        mem::take(&mut self.usage).then(move |_| {
            let _ = &counter;
            Ok(())
        });
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Signal({:#x})", self.as_raw())
    }
}
