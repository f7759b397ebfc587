//! Copies of a rectangle between row-major arrays.

use std::ffi::c_void;

use bytemuck::Pod;
use hip_sys::hipMemcpyKind;

use super::seams::Seams;
use super::view::{DeviceView, DeviceViewMut};
use crate::hip::stream::handle::Stream;
use crate::hip::stream::order::Access;
use crate::hip::stream::queue::Entered;
use crate::runtime::call::call;
use crate::{Error, Result};

/// The shape of a 2D copy, in elements.
///
/// It starts at the first element of each side: slice a side to start elsewhere. A pitch is the
/// distance from one row to the next, and is the width unless set.
///
/// ```
/// // A tile of 16 by 8, out of a matrix with 1024 columns, into 128 elements.
/// let tile = rocm_safe::hip::Rectangle::new(16, 8).with_source_pitch(1024);
/// assert_eq!(tile, tile.with_destination_pitch(16));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rectangle {
    pub(super) width: usize,
    pub(super) height: usize,
    pub(super) source_pitch: usize,
    pub(super) destination_pitch: usize,
}

impl Rectangle {
    /// `height` rows of `width` elements.
    pub fn new(width: usize, height: usize) -> Self {
        Self {
            width,
            height,
            source_pitch: width,
            destination_pitch: width,
        }
    }

    /// Sets the elements from one row of the source to the next.
    #[must_use]
    pub fn with_source_pitch(mut self, elements: usize) -> Self {
        self.source_pitch = elements;
        self
    }

    /// Sets the elements from one row of the destination to the next.
    #[must_use]
    pub fn with_destination_pitch(mut self, elements: usize) -> Self {
        self.destination_pitch = elements;
        self
    }

    /// Checks both sides, and gives the same shape in bytes; `None` if it has none.
    fn in_bytes<T>(self, source: usize, destination: usize) -> Result<Option<Self>> {
        let Self { width, height, .. } = self;
        if width == 0 || height == 0 {
            return Ok(None);
        }
        let pitch_in_bytes = |side: &str, pitch: usize, len: usize| {
            let reach = (height as u128 - 1) * pitch as u128 + width as u128;
            if pitch < width {
                Err(format!(
                    "the {side}'s pitch of {pitch} is less than the width of {width}"
                ))
            } else if reach > len as u128 {
                Err(format!(
                    "the rectangle reaches over {reach} elements, but the {side} has {len}"
                ))
            } else {
                // Only the pitch of a single row, which is never used, can exceed the length.
                Ok(pitch.min(len) * size_of::<T>())
            }
            .map_err(Error::invalid_argument)
        };
        let bytes = Self {
            source_pitch: pitch_in_bytes("source", self.source_pitch, source)?,
            destination_pitch: pitch_in_bytes("destination", self.destination_pitch, destination)?,
            width: width * size_of::<T>(),
            height,
        };
        Ok((bytes.width > 0).then_some(bytes))
    }

    /// Cuts it into parts of at most `limit` elements, each with its offsets in the destination and
    /// the source.
    pub(super) fn pieces(self, limit: usize) -> impl Iterator<Item = (usize, usize, Self)> {
        self.cut(limit, (limit / self.width.max(1)).max(1))
    }

    /// As [`Rectangle::pieces`], a row each.
    pub(super) fn rows(self) -> impl Iterator<Item = (usize, usize, Self)> {
        self.cut(usize::MAX, 1)
    }

    fn cut(self, columns: usize, rows: usize) -> impl Iterator<Item = (usize, usize, Self)> {
        (0..self.height).step_by(rows).flat_map(move |y| {
            (0..self.width).step_by(columns).map(move |x| {
                let piece = Self {
                    width: columns.min(self.width - x),
                    height: rows.min(self.height - y),
                    ..self
                };
                (
                    y * self.destination_pitch + x,
                    y * self.source_pitch + x,
                    piece,
                )
            })
        })
    }

    /// The same copy in two steps, by way of rows with no gap between them.
    pub(super) fn through_packed_rows(self) -> [Self; 2] {
        [
            self.with_destination_pitch(self.width),
            self.with_source_pitch(self.width),
        ]
    }

    /// # Safety
    /// This is in bytes, and fits both sides. They stay valid until the copy has ended.
    pub(super) unsafe fn enqueue(
        self,
        hip: &Entered<'_>,
        (to, from, kind): (*mut c_void, *mut c_void, hipMemcpyKind),
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.height == 1 {
                return call!(hip.hipMemcpyAsync(to, from, self.width, kind, hip.raw_stream()));
            }
            call!(hip.hipMemcpy2DAsync(
                to,
                self.destination_pitch,
                from,
                self.source_pitch,
                self.width,
                self.height,
                kind,
                hip.raw_stream(),
            ))
        }
    }
}

impl Stream {
    /// Copies a rectangle from the host. Blocks for the stream's earlier work and the copy.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the rectangle does not fit a side or the destination is on
    /// another GPU, [`Error::InvalidState`] in a capture.
    #[doc(alias = "hipMemcpy2D")]
    pub fn copy_2d_to_device<'a, T: Pod>(
        &self,
        source: &[T],
        destination: impl Into<DeviceViewMut<'a, T>>,
        rectangle: Rectangle,
    ) -> Result<()> {
        let view = destination.into().0;
        let shape = rectangle.in_bytes::<T>(source.len(), view.len())?;
        // SAFETY: the shape fits the slice, which is only read.
        unsafe { self.copy_2d_blocking(view, source.as_ptr().cast_mut(), shape, Access::Write) }
    }

    /// Copies a rectangle to the host. Blocks for the stream's earlier work and the copy.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the rectangle does not fit a side or the source is on
    /// another GPU, [`Error::InvalidState`] in a capture.
    #[doc(alias = "hipMemcpy2D")]
    pub fn copy_2d_to_host<'a, T: Pod>(
        &self,
        source: impl Into<DeviceView<'a, T>>,
        destination: &mut [T],
        rectangle: Rectangle,
    ) -> Result<()> {
        let view = source.into();
        let shape = rectangle.in_bytes::<T>(view.len(), destination.len())?;
        // SAFETY: the shape fits the slice, and any bytes are a valid `T`.
        unsafe { self.copy_2d_blocking(view, destination.as_mut_ptr(), shape, Access::Read) }
    }

    /// Copies a rectangle within a GPU or between two, as work on this stream. Between GPUs it
    /// goes a row at a time.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the rectangle does not fit a side, or neither side is on
    /// this stream's GPU.
    #[doc(alias = "hipMemcpy2DAsync")]
    pub fn copy_2d<'a, 'b, T: Pod>(
        &self,
        source: impl Into<DeviceView<'a, T>>,
        destination: impl Into<DeviceViewMut<'b, T>>,
        rectangle: Rectangle,
    ) -> Result<()> {
        let (source, destination) = (source.into(), destination.into());
        let shape = rectangle.in_bytes::<T>(source.len(), destination.len())?;
        shape.map_or(Ok(()), |shape| self.copy_shape(source, destination, shape))
    }

    /// # Safety
    /// `shape` is in bytes and fits both sides. `host` may be written when the view is read.
    unsafe fn copy_2d_blocking<T: Pod>(
        &self,
        view: DeviceView<'_, T>,
        host: *mut T,
        shape: Option<Rectangle>,
        access: Access,
    ) -> Result<()> {
        let hip = self
            .begin_host_copy(view, view.len(), access)?
            .into_blocking()?;
        let (to, from, kind) = view.region.with_host(host.cast(), access);
        // SAFETY: the caller's promise; and the wait below, which nothing may skip, outlasts the
        // copy even if the process begins to exit meanwhile.
        unsafe {
            let copied = shape.map_or(Ok(()), |shape| {
                Seams::with_host(view.region, host.cast())?.cut(
                    (to, from),
                    shape,
                    |to, from, part| part.enqueue(&hip, (to, from, kind)),
                )
            });
            copied.and(hip.synchronize())
        }
    }
}
