//! Waiting for the GPU from async code, on any executor.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use super::event::{Event, EventFlags};
use super::handle::Stream;
use super::watcher::Watch;
use crate::hip::runtime::output;
use crate::{Error, Result};

/// Ready when an event is complete. Made by awaiting an [`Event`] or a `&`[`Stream`].
///
/// It needs no particular executor. It wakes its task within about an eighth of the time that it
/// has waited, and a millisecond at most while fewer than 50 streams are awaited. Dropping it
/// does not block, and cancels nothing on the GPU.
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
#[derive(Debug)]
#[must_use = "a future does nothing unless it is awaited"]
pub struct Completion {
    event: Result<Event>,
    since: Instant,
    watch: Option<Watch>,
}

impl Completion {
    fn new(event: Result<Event>) -> Self {
        Self {
            event,
            since: Instant::now(),
            watch: None,
        }
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let this = self.get_mut();
        let event = this.event.as_ref().map_err(Error::clone)?;
        if event.is_complete()? {
            this.watch = None;
            output::after_wait();
            return Poll::Ready(Ok(()));
        }
        this.watch = Some(Watch::new(event, this.since, context.waker())?);
        Poll::Pending
    }
}

impl IntoFuture for Event {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        Completion::new(Ok(self))
    }
}

impl IntoFuture for &Event {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        self.clone().into_future()
    }
}

/// Waits for the work that is on the stream when the future is made.
impl IntoFuture for &Stream {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        Completion::new(self.record_event_with(EventFlags::DISABLE_TIMING))
    }
}
