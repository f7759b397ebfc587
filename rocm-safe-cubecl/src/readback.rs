//! Copies tensors to the host through pinned memory, as futures.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use cubecl_common::backtrace::BackTrace;
use cubecl_common::bytes::Bytes;
use cubecl_common::future::DynFut;
use cubecl_runtime::server::IoError;
use rocm_safe::hip::{DeviceView, PinnedBuffer, Stream, Transfer};

use crate::error::{Error, Result};

/// A larger tensor is copied straight into its vector, which is pinned for the time of the copy.
const LARGEST_STAGED: usize = 16 << 20;
const SMALLEST_BUFFER: usize = 4096;
const MOST_SPARE_BYTES: usize = 64 << 20;

/// A tensor's bytes, as rows that may have gaps between them.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    count: usize,
    width: usize,
    pitch: usize,
}

impl Rows {
    /// Fails unless the tensor is row-major, with padding after its last dimension at most.
    pub fn new(shape: &[usize], strides: &[usize], element_bytes: usize) -> Result<Self> {
        let backtrace = BackTrace::capture;
        let refuse = || {
            IoError::UnsupportedStrides {
                backtrace: backtrace(),
            }
            .into()
        };
        Self::measure(shape, strides, element_bytes).ok_or_else(refuse)
    }

    fn measure(shape: &[usize], strides: &[usize], element_bytes: usize) -> Option<Self> {
        let (mut count, mut width, mut pitch) = (1usize, usize::from(!shape.contains(&0)), None);
        // The stride of a dimension of one element is never used.
        let dimensions = shape.iter().zip(strides).rev().filter(|(len, _)| **len > 1);
        for (index, (&len, &stride)) in dimensions.enumerate() {
            match pitch {
                _ if width == 0 => break,
                None if stride == width => width = width.checked_mul(len)?,
                None if stride > width && (index > 0 || shape.last() == Some(&1)) => {
                    (pitch, count) = (Some(stride), len);
                }
                Some(pitch) if Some(stride) == count.checked_mul(pitch) => {
                    count = count.checked_mul(len)?;
                }
                _ => return None,
            }
        }
        let pitch = pitch.unwrap_or(width).checked_mul(element_bytes)?;
        let width = width * element_bytes;
        (shape.len() == strides.len()).then_some(Self {
            count,
            width,
            pitch,
        })
    }

    /// The bytes from the first element to the last.
    pub fn span(self) -> usize {
        let before_last = (self.count - 1).saturating_mul(self.pitch);
        before_last.saturating_add(self.width)
    }

    pub fn has_gaps(self) -> bool {
        self.width != self.pitch
    }

    fn close_gaps(self, mut bytes: Vec<u8>) -> Vec<u8> {
        for row in (1..self.count).filter(|_| self.has_gaps()) {
            let start = row * self.pitch;
            bytes.copy_within(start..start + self.width, row * self.width);
        }
        bytes.truncate(self.count * self.width);
        bytes
    }
}

/// Pinned buffers that no copy is using. Allocating one is slow, and freeing one waits for the GPU.
#[derive(Clone, Default)]
pub(crate) struct Readback(Arc<Mutex<Vec<PinnedBuffer<u8>>>>);

impl Readback {
    /// Waits for the copy until `spin_until`, and leaves the rest of the wait to the future.
    pub fn start(
        &self,
        stream: &Stream,
        source: DeviceView<'_, u8>,
        rows: Rows,
        spin_until: Instant,
    ) -> Result<DynFut<Result<Bytes>>> {
        let (source, bytes) = (source.slice(..rows.span())?, rows.span());
        let buffer = match bytes {
            ..=LARGEST_STAGED => self.take(stream, bytes)?,
            _ => stream.device().register(vec![0; bytes])?,
        };
        let (mut transfer, spare) = (Transfer::from(buffer), self.clone());
        stream.start_copy_range_to_host(source, &mut transfer, ..bytes)?;
        while !transfer.is_complete()? && Instant::now() < spin_until {}
        Ok(Box::pin(async move {
            let buffer = transfer.await?;
            let data = match bytes {
                ..=LARGEST_STAGED => spare.empty(buffer, bytes),
                _ => buffer.into_vec()?,
            };
            Ok::<_, Error>(Bytes::from_bytes_vec(rows.close_gaps(data)))
        }))
    }

    fn take(&self, stream: &Stream, bytes: usize) -> rocm_safe::Result<PinnedBuffer<u8>> {
        let size = bytes.next_power_of_two().max(SMALLEST_BUFFER);
        let mut spare = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match spare.iter().rposition(|buffer| buffer.len() == size) {
            Some(index) => Ok(spare.swap_remove(index)),
            None => stream.device().alloc_pinned(size),
        }
    }

    /// Returns the first `bytes` of `buffer`, and keeps it for another copy if there is room.
    fn empty(&self, buffer: PinnedBuffer<u8>, bytes: usize) -> Vec<u8> {
        let data = buffer[..bytes].to_vec();
        let mut spare = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if spare.iter().map(|it| it.len()).sum::<usize>() < MOST_SPARE_BYTES {
            spare.push(buffer);
        }
        data
    }
}
