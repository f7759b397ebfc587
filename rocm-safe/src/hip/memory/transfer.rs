//! Copies between pinned memory and a GPU that the host does not wait for.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::RangeBounds;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytemuck::Pod;

use super::bounce;
use super::pinned::PinnedBuffer;
use super::rectangle::Rectangle;
use super::view::{DeviceView, DeviceViewMut};
use crate::hip::stream::event::{Event, EventFlags};
use crate::hip::stream::handle::Stream;
use crate::hip::stream::idle::sweep;
use crate::runtime::completion::Completion;
use crate::types::view::{Access, check_lengths, within};
use crate::{Error, Result};

/// A [`PinnedBuffer`] with copies in flight. [`wait`](Transfer::wait) for it or await it to get the
/// buffer back.
///
/// Dropping it waits for the copies and frees the buffer. If the GPU fails during a copy, or you
/// forget the transfer, the buffer is leaked.
///
/// One buffer can stage many copies, which happen in the order in which they are started:
///
/// ```no_run
/// use rocm_safe::hip::{Device, Transfer};
///
/// let stream = Device::new(0)?.create_stream()?;
/// let (mut a, mut b) = (stream.alloc::<u8>(2)?, stream.alloc::<u8>(3)?);
/// let mut staging = stream.device().alloc_pinned::<u8>(1024)?;
/// staging[..5].copy_from_slice(&[1, 2, 3, 4, 5]);
///
/// let mut transfer = Transfer::from(staging);
/// stream.start_copy_range_to_device(&mut transfer, ..2, &mut a)?;
/// stream.start_copy_range_to_device(&mut transfer, 2..5, &mut b)?;
/// stream.start_copy_range_to_host(&b, &mut transfer, 100..103)?;
/// stream.synchronize()?;
/// assert!(transfer.is_complete()?);
/// let staging = transfer.wait()?;
/// assert_eq!(staging[100..103], [3, 4, 5]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[must_use = "dropping a transfer waits for it, and frees its buffer"]
pub struct Transfer<T: Pod> {
    /// Dropped only once the copies are known to have ended.
    buffer: Option<ManuallyDrop<PinnedBuffer<T>>>,
    /// After the last copy, if there has been one.
    pub(super) event: Option<Event>,
    completion: Option<Completion>,
}

/// A transfer that has no copy yet.
impl<T: Pod> From<PinnedBuffer<T>> for Transfer<T> {
    fn from(buffer: PinnedBuffer<T>) -> Self {
        Self {
            buffer: Some(ManuallyDrop::new(buffer)),
            event: None,
            completion: None,
        }
    }
}

impl Stream {
    /// Starts a copy of a whole pinned buffer, and returns at once. Short for [`Transfer::from`]
    /// and [`start_copy_range_to_device`](Self::start_copy_range_to_device).
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the lengths differ or the destination is on another GPU,
    /// [`Error::InvalidState`] in a capture. The error [holds the buffer](Error::take_value).
    #[doc(alias = "hipMemcpyAsync", alias = "hipMemcpyHtoDAsync")]
    pub fn start_copy_to_device<'a, T: Pod>(
        &self,
        source: PinnedBuffer<T>,
        destination: impl Into<DeviceViewMut<'a, T>>,
    ) -> Result<Transfer<T>> {
        self.start_whole_copy(source, destination.into().0, Access::Write)
    }

    /// Starts a copy into a whole pinned buffer, and returns at once. Short for [`Transfer::from`]
    /// and [`start_copy_range_to_host`](Self::start_copy_range_to_host).
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the lengths differ or the source is on another GPU,
    /// [`Error::InvalidState`] in a capture. The error [holds the buffer](Error::take_value).
    #[doc(alias = "hipMemcpyAsync", alias = "hipMemcpyDtoHAsync")]
    pub fn start_copy_to_host<'a, T: Pod>(
        &self,
        source: impl Into<DeviceView<'a, T>>,
        destination: PinnedBuffer<T>,
    ) -> Result<Transfer<T>> {
        self.start_whole_copy(destination, source.into(), Access::Read)
    }

    /// Starts a copy from `range` of a transfer's buffer, and returns at once.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the range is not within the buffer, the lengths differ or
    /// the destination is on another GPU; [`Error::InvalidState`] in a capture. The transfer
    /// keeps its buffer.
    pub fn start_copy_range_to_device<'a, T: Pod>(
        &self,
        source: &mut Transfer<T>,
        range: impl RangeBounds<usize>,
        destination: impl Into<DeviceViewMut<'a, T>>,
    ) -> Result<()> {
        self.start_copy(source, range, destination.into().0, Access::Write)
    }

    /// Starts a copy into `range` of a transfer's buffer, and returns at once.
    ///
    /// # Errors
    /// As [`start_copy_range_to_device`](Self::start_copy_range_to_device).
    pub fn start_copy_range_to_host<'a, T: Pod>(
        &self,
        source: impl Into<DeviceView<'a, T>>,
        destination: &mut Transfer<T>,
        range: impl RangeBounds<usize>,
    ) -> Result<()> {
        self.start_copy(destination, range, source.into(), Access::Read)
    }

    fn start_whole_copy<T: Pod>(
        &self,
        pinned: PinnedBuffer<T>,
        view: DeviceView<'_, T>,
        access: Access,
    ) -> Result<Transfer<T>> {
        let mut transfer = Transfer::from(pinned);
        let Err(error) = self.start_copy(&mut transfer, .., view, access) else {
            return Ok(transfer);
        };
        // This blocks only if HIP failed after a part of the copy had started.
        Err(match transfer.wait() {
            // SAFETY: a buffer of `Pod` elements belongs to no thread.
            Ok(pinned) => unsafe { error.with_value(pinned) },
            Err(_) => error,
        })
    }

    fn start_copy<T: Pod>(
        &self,
        transfer: &mut Transfer<T>,
        range: impl RangeBounds<usize>,
        view: DeviceView<'_, T>,
        access: Access,
    ) -> Result<()> {
        let pinned = transfer.buffer.as_ref().ok_or_else(no_buffer)?;
        let pinned = pinned.pages.as_raw();
        let range = within(range, pinned.len())?;
        match access {
            Access::Read => check_lengths(view.len(), range.len())?,
            Access::SharedWrite | Access::Write => check_lengths(range.len(), view.len())?,
        }
        let host = pinned.cast::<T>().wrapping_add(range.start).cast();
        let (region, shape) = (view.region, Rectangle::new(view.region.bytes, 1));
        // SAFETY: the transfer holds the pinned memory.
        let (hip, piece) = unsafe { self.begin_host_copy(region, host, shape, access)? };
        if let Some(earlier) = &transfer.event {
            earlier.order_before(&hip)?;
        }
        // Without an event nobody knows when the copy ends, so the buffer would be leaked.
        let buffer = transfer.buffer.take();
        // SAFETY: both sides hold that many bytes. The device side is ordered, and the host side
        // is out of reach until the event below is complete.
        let started = piece.cut([region.allocation.reservation(), None], |part| unsafe {
            bounce::copy(&hip, part, region.is_managed())
        });
        let event = hip.record_event(EventFlags::DISABLE_TIMING)?;
        (transfer.buffer, transfer.event) = (buffer, Some(event));
        transfer.completion = None;
        started
    }
}

fn no_buffer() -> Error {
    Error::invalid_state("the transfer has handed its buffer back, or lost it to a failed copy")
}

impl<T: Pod> Transfer<T> {
    /// Waits for the copies to end, and hands the buffer back.
    ///
    /// # Errors
    /// [`Error::Call`] when a copy, or the work before it, failed.
    pub fn wait(mut self) -> Result<PinnedBuffer<T>> {
        self.event.as_ref().map_or(Ok(()), Event::synchronize)?;
        self.finish()
    }

    /// Whether the copies have ended, so that [`Transfer::wait`] would not block.
    ///
    /// # Errors
    /// [`Error::Call`] when a copy, or the work before it, failed.
    pub fn is_complete(&self) -> Result<bool> {
        self.event.as_ref().map_or(Ok(true), Event::is_complete)
    }

    fn finish(&mut self) -> Result<PinnedBuffer<T>> {
        let buffer = self.buffer.take().map(ManuallyDrop::into_inner);
        buffer.ok_or_else(no_buffer)
    }
}

impl<T: Pod> Unpin for Transfer<T> {}

impl<T: Pod> Future for Transfer<T> {
    type Output = Result<PinnedBuffer<T>>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        if let Some(event) = &this.event {
            let completion = this.completion.get_or_insert_with(|| event.into_future());
            ready!(Pin::new(completion).poll(context))?;
        }
        Poll::Ready(this.finish())
    }
}

impl<T: Pod> Drop for Transfer<T> {
    fn drop(&mut self) {
        self.completion = None;
        let Some(buffer) = self.buffer.take().map(ManuallyDrop::into_inner) else {
            return;
        };
        let event = self.event.take();
        let (asked, mut swept) = (event.clone(), sweep(buffer.pages.device));
        let is_running = |event: &Event| matches!(event.has_ended(), Ok(false));
        let pages = ManuallyDrop::new(buffer).pages;
        crate::runtime::dispose(
            move || !asked.as_ref().is_some_and(is_running) && swept(),
            move || {
                event.as_ref().map_or(Ok(()), Event::wait_until_ended)?;
                // SAFETY: the buffer is gone, and its copies have ended.
                unsafe { pages.release() }.map(drop)
            },
        );
    }
}

impl<T: Pod> fmt::Debug for Transfer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transfer")
            .field("buffer", &self.buffer.as_deref())
            .finish_non_exhaustive()
    }
}
