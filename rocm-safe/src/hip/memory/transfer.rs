//! Copies between pinned memory and a GPU that the host does not wait for.

use std::fmt;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytemuck::Pod;

use crate::call::call;
use crate::hip::stream::order::Access;
use crate::hip::{Completion, DeviceView, DeviceViewMut, Event, EventFlags, PinnedBuffer, Stream};
use crate::process::{self};
use crate::{Error, Result};

/// A copy in flight, which owns its [`PinnedBuffer`]. [`wait`](Transfer::wait) for it or await it
/// to get the buffer back.
///
/// Dropping it waits. Forgetting it only leaks the buffer, and so does a failed copy.
#[must_use = "dropping a transfer waits for it, and frees its buffer"]
pub struct Transfer<T: Pod> {
    /// Dropped only once the copy is known to have ended.
    buffer: Option<ManuallyDrop<PinnedBuffer<T>>>,
    event: Event,
    completion: Option<Completion>,
}

impl Stream {
    /// Starts a copy from pinned memory, and returns at once.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the lengths differ or the destination is on another GPU,
    /// [`Error::InvalidState`] in a capture. The pinned buffer is not handed back.
    #[doc(alias = "hipMemcpyAsync", alias = "hipMemcpyHtoDAsync")]
    pub fn start_copy_to_device<'a, T: Pod>(
        &self,
        source: PinnedBuffer<T>,
        destination: impl Into<DeviceViewMut<'a, T>>,
    ) -> Result<Transfer<T>> {
        self.start_copy(source, destination.into().0, Access::Write)
    }

    /// Starts a copy into pinned memory, and returns at once.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the lengths differ or the source is on another GPU,
    /// [`Error::InvalidState`] in a capture. The pinned buffer is not handed back.
    #[doc(alias = "hipMemcpyAsync", alias = "hipMemcpyDtoHAsync")]
    pub fn start_copy_to_host<'a, T: Pod>(
        &self,
        source: impl Into<DeviceView<'a, T>>,
        destination: PinnedBuffer<T>,
    ) -> Result<Transfer<T>> {
        self.start_copy(destination, source.into(), Access::Read)
    }

    fn start_copy<T: Pod>(
        &self,
        pinned: PinnedBuffer<T>,
        view: DeviceView<'_, T>,
        access: Access,
    ) -> Result<Transfer<T>> {
        process::check_not_forked()?;
        let hip = self.begin_host_copy(view, pinned.len(), access)?;
        let mut pinned = ManuallyDrop::new(pinned);
        let (to, from, kind) = view.region.with_host(pinned.as_mut_ptr().cast(), access);
        let bytes = view.region.bytes;
        if bytes > 0 {
            // SAFETY: both sides hold `bytes` bytes. The device side is ordered, and the host
            // side is out of reach until the event below is complete.
            unsafe { call!(hip.hipMemcpyAsync(to, from, bytes, kind, self.as_raw()))? };
        }
        Ok(Transfer {
            event: self.record_event_with(EventFlags::DISABLE_TIMING)?,
            buffer: Some(pinned),
            completion: None,
        })
    }
}

impl<T: Pod> Transfer<T> {
    /// Waits for the copy to end, and hands the buffer back.
    ///
    /// # Errors
    /// [`Error::Call`] when the copy, or the work before it, failed.
    pub fn wait(mut self) -> Result<PinnedBuffer<T>> {
        self.event.synchronize()?;
        self.finish()
    }

    /// Whether the copy has ended, so that [`Transfer::wait`] would not block.
    ///
    /// # Errors
    /// [`Error::Call`] when the copy, or the work before it, failed.
    pub fn is_complete(&self) -> Result<bool> {
        self.event.is_complete()
    }

    fn finish(&mut self) -> Result<PinnedBuffer<T>> {
        let buffer = self.buffer.take().map(ManuallyDrop::into_inner);
        buffer.ok_or_else(|| Error::invalid_state("the transfer has handed its buffer back"))
    }
}

impl<T: Pod> Unpin for Transfer<T> {}

impl<T: Pod> Future for Transfer<T> {
    type Output = Result<PinnedBuffer<T>>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let completion = this
            .completion
            .get_or_insert_with(|| (&this.event).into_future());
        ready!(Pin::new(completion).poll(context))?;
        Poll::Ready(this.finish())
    }
}

impl<T: Pod> Drop for Transfer<T> {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            let (event, release) = (
                self.event.clone(),
                ManuallyDrop::into_inner(buffer).releaser(),
            );
            process::dispose(
                || true,
                move || event.synchronize().and_then(|()| release()),
            );
        }
    }
}

impl<T: Pod> fmt::Debug for Transfer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transfer")
            .field("buffer", &self.buffer.as_deref())
            .finish_non_exhaustive()
    }
}
