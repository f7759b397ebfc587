//! Copies from ordinary host memory that the host does not wait for.

use std::collections::VecDeque;
use std::mem::ManuallyDrop;

use bytemuck::Pod;

use super::bounce;
use super::pinned::PinnedBuffer;
use super::rectangle::Rectangle;
use super::transfer::Transfer;
use super::view::DeviceViewMut;
use crate::Result;
use crate::hip::stream::event::EventFlags;
use crate::hip::stream::handle::Stream;
use crate::hip::stream::idle::sweep;
use crate::runtime::{self, Place};
use crate::types::view::{Access, check_lengths};

const SMALLEST_BUFFER: usize = 64 << 10;
const LARGEST_BUFFER: usize = 4 << 20;
const MOST_BUFFERS: usize = 4;
/// HIP copies faster from an aligned address.
const ALIGNMENT: usize = 64;

/// Copies slices to the GPU without waiting for the stream, as `cudaMemcpyAsync` does for pageable
/// memory.
///
/// Each slice is first copied into pinned memory, so you can reuse it at once. The uploader keeps
/// up to 16 MiB of that, and waits only when all of it is in flight or HIP's queue is full.
/// Dropping it waits for the GPU.
///
/// ```no_run
/// let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// let (mut uploader, mut x) = (stream.create_uploader(), stream.alloc::<u32>(3)?);
/// for step in 0..3 {
///     uploader.copy(&[step as u32 + 1], x.slice_mut(step..=step)?)?;
/// }
/// assert_eq!(stream.download(&x)?, [1, 2, 3]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Debug)]
#[doc(alias = "hipMemcpyHtoDAsync")]
pub struct Uploader {
    stream: Stream,
    /// The buffer that is being filled, and how many of its bytes the GPU may be reading.
    open: Option<(PinnedBuffer<u8>, usize)>,
    /// The full buffers, oldest first.
    sent: VecDeque<Transfer<u8>>,
}

impl Stream {
    /// An [`Uploader`] for this stream. It allocates nothing until its first copy.
    pub fn create_uploader(&self) -> Uploader {
        Uploader {
            stream: self.clone(),
            open: None,
            sent: VecDeque::new(),
        }
    }
}

impl Uploader {
    /// Enqueues a copy of `source` on the stream.
    ///
    /// # Errors
    /// Those of [`Stream::copy_to_device`] and [`Device::alloc_pinned`](crate::hip::Device::alloc_pinned).
    pub fn copy<'a, T: Pod>(
        &mut self,
        source: &[T],
        destination: impl Into<DeviceViewMut<'a, T>>,
    ) -> Result<()> {
        let view = destination.into().0;
        drop(self.stream.enter_live("a copy to or from the host")?);
        check_lengths(source.len(), view.len())?;
        let (mut source, mut view) = (bytemuck::cast_slice::<T, u8>(source), view.cast::<u8>()?);
        while !source.is_empty() {
            let (part, rest) = source.split_at(source.len().min(LARGEST_BUFFER));
            let (region, shape) = (
                view.slice(..part.len())?.region,
                Rectangle::new(part.len(), 1),
            );
            let host = self.reserve(part.len())?;
            // SAFETY: no copy in flight uses the reserved bytes, and they stay as they are until
            // this one has finished.
            unsafe {
                host.copy_from_nonoverlapping(part.as_ptr(), part.len());
                let stream = &self.stream;
                let (hip, piece) =
                    stream.begin_host_copy(region, host.cast(), shape, Access::Write)?;
                piece.cut([region.allocation.reservation(), None], |piece| {
                    bounce::copy(&hip, piece, region.is_managed())
                })?;
            }
            (source, view) = (rest, view.slice(part.len()..)?);
        }
        Ok(())
    }

    fn reserve(&mut self, bytes: usize) -> Result<*mut u8> {
        let (buffer, used) = match self.open.take_if(|(it, used)| *used + bytes <= it.len()) {
            Some(open) => open,
            None => (self.next_buffer(bytes)?, 0),
        };
        let start = buffer.pages.as_raw().cast::<u8>().wrapping_add(used);
        self.open = Some((buffer, (used + bytes).next_multiple_of(ALIGNMENT)));
        Ok(start)
    }

    fn next_buffer(&mut self, bytes: usize) -> Result<PinnedBuffer<u8>> {
        if let Some((buffer, _)) = self.open.take() {
            self.sent
                .push_back(send(&self.stream, ManuallyDrop::new(buffer))?);
        }
        let is_full = self.sent.len() >= MOST_BUFFERS;
        let is_free = matches!(self.sent.front().map(Transfer::is_complete), Some(Ok(true)));
        if (is_full || is_free)
            && let Some(oldest) = self.sent.pop_front()
        {
            let buffer = oldest.wait()?;
            if buffer.len() >= bytes {
                return Ok(buffer);
            }
            // Freeing it here would wait for the whole GPU.
            Place::without_waiting(|| drop(buffer));
        }
        let bytes = bytes.next_power_of_two().max(SMALLEST_BUFFER);
        self.stream.device().alloc_pinned(bytes)
    }
}

/// Records one event for all the copies from `buffer`. If that fails, the buffer is leaked.
fn send(stream: &Stream, buffer: ManuallyDrop<PinnedBuffer<u8>>) -> Result<Transfer<u8>> {
    let operation = stream.begin()?;
    // A capture has waited for the stream's earlier work.
    let event = match operation.is_live() {
        true => Some(operation.record_event(EventFlags::DISABLE_TIMING)?),
        false => None,
    };
    let mut transfer = Transfer::from(ManuallyDrop::into_inner(buffer));
    transfer.event = event;
    Ok(transfer)
}

impl Drop for Uploader {
    fn drop(&mut self) {
        if let Some((buffer, _)) = self.open.take() {
            let (buffer, stream) = (ManuallyDrop::new(buffer), self.stream.clone());
            // This runs on another thread if HIP cannot be called here.
            runtime::dispose(sweep(stream.device()), move || {
                send(&stream, buffer).map(drop)
            });
        }
    }
}
