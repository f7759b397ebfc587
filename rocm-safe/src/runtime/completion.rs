//! Waiting for the GPU from async code, on any executor.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

pub(crate) use super::waker::Awaited;
use super::waker::Watch;
use crate::{Error, Result};

/// A future that is ready when GPU work has finished. You get one by awaiting a HIP stream or
/// event, or an HSA queue or signal.
///
/// It works on any executor. A background thread polls the work with a growing delay, so the task
/// can be woken up to 1 ms after the work has finished, or later if over 50 streams are awaited.
/// Dropping the future does not block, and cancels nothing on the GPU.
///
/// ```no_run
/// use std::task::{Context, Poll, Waker};
///
/// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// let mut task = std::pin::pin!(async {
///     let zeros = stream.alloc_zeroed::<u8>(4)?;
///     (&stream).await?;
///     stream.download(&zeros)
/// });
/// // An executor does this, and sleeps in between.
/// let found = loop {
///     if let Poll::Ready(result) = task.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
///         break result?;
///     }
/// #   std::thread::yield_now();
/// };
/// assert_eq!(found, [0; 4]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[must_use = "a future does nothing unless it is awaited"]
pub struct Completion {
    work: Result<Arc<dyn Awaited>>,
    since: Instant,
    watch: Option<Watch>,
}

impl Completion {
    /// An error is returned by the first poll.
    pub(crate) fn new(work: Result<Arc<dyn Awaited>>) -> Self {
        Self {
            work,
            since: Instant::now(),
            watch: None,
        }
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let this = self.get_mut();
        let work = this.work.as_ref().map_err(Error::clone)?;
        if work.is_finished()? {
            this.watch = None;
            return Poll::Ready(work.after_wait());
        }
        this.watch = Some(Watch::new(work, this.since, context.waker())?);
        Poll::Pending
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completion").finish_non_exhaustive()
    }
}
