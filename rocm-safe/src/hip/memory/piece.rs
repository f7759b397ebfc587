//! One copy as HIP sees it, in addresses and bytes, and the ways to cut it into smaller ones.

use std::ffi::c_void;

use hip_sys::hipMemcpyKind;

use super::rectangle::Rectangle;
use super::reservation::Reservation;
use crate::Result;
use crate::hip::stream::queue::Entered;
use crate::runtime::call::call;

#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) to: *mut c_void,
    pub(super) from: *mut c_void,
    /// In bytes.
    pub(super) shape: Rectangle,
    pub(super) kind: hipMemcpyKind,
}

impl Piece {
    /// A copy between two places that a GPU can address.
    #[inline]
    pub(super) fn new(to: *mut c_void, from: *mut c_void, shape: Rectangle) -> Self {
        let kind = hipMemcpyKind::hipMemcpyDeviceToDevice;
        Self {
            to,
            from,
            shape,
            kind,
        }
    }

    /// The part of the copy that starts at column `x` and row `y`.
    fn skip(mut self, x: usize, y: usize) -> Self {
        let shape = &mut self.shape;
        self.to = self.to.wrapping_byte_add(y * shape.destination_pitch + x);
        self.from = self.from.wrapping_byte_add(y * shape.source_pitch + x);
        (shape.width, shape.height) = (shape.width - x, shape.height - y);
        self
    }

    /// Its first columns and rows.
    fn take(mut self, columns: usize, rows: usize) -> Self {
        let shape = &mut self.shape;
        (shape.width, shape.height) = (shape.width.min(columns), shape.height.min(rows));
        self
    }

    /// Cuts it into tiles of at most so many columns and rows.
    pub(super) fn tiles(self, columns: usize, rows: usize) -> impl Iterator<Item = Self> {
        (0..self.shape.height).step_by(rows).flat_map(move |y| {
            let starts = (0..self.shape.width).step_by(columns);
            starts.map(move |x| self.skip(x, y).take(columns, rows))
        })
    }

    /// `Workaround::PiecesAreSeparate`: HIP treats each mapping of a growable buffer as a separate
    /// allocation. So this splits the copy wherever either side crosses from one mapping of
    /// `growable` to the next, and calls `each` on the parts. An empty copy has no parts.
    #[inline]
    pub(super) fn cut(
        self,
        growable: [Option<&Reservation>; 2],
        mut each: impl FnMut(Self) -> Result<()>,
    ) -> Result<()> {
        let room_at = |address| {
            let room = growable.iter().flatten().find_map(|it| it.room_at(address));
            room.unwrap_or(usize::MAX)
        };
        let (shape, mut x, mut y) = (self.shape, 0, 0);
        while y < shape.height && shape.width > 0 {
            let rest = self.skip(x, y);
            let (to_room, from_room) = (room_at(rest.to), room_at(rest.from));
            let width = rest.shape.width.min(to_room).min(from_room);
            let rows_in = |room: usize, pitch: usize| (room - width) / pitch + 1;
            let rows = match width == shape.width && shape.height > 1 {
                true => rows_in(to_room, shape.destination_pitch)
                    .min(rows_in(from_room, shape.source_pitch)),
                false => 1,
            };
            let part = rest.take(width, rows);
            each(part)?;
            x += width;
            if x == shape.width {
                (x, y) = (0, y + part.shape.height);
            }
        }
        Ok(())
    }

    /// # Safety
    /// The shape fits both sides, which are ordered on the stream and last until the copy ends.
    pub(super) unsafe fn enqueue(self, hip: &Entered<'_>) -> Result<()> {
        let (to, from, kind, stream) = (self.to, self.from, self.kind, hip.raw_stream());
        let Rectangle { width, height, .. } = self.shape;
        let (to_pitch, from_pitch) = (self.shape.destination_pitch, self.shape.source_pitch);
        // SAFETY: the caller's promise.
        unsafe {
            match height {
                1 => call!(hip.hipMemcpyAsync(to, from, width, kind, stream))?,
                _ => call!(hip.hipMemcpy2DAsync(
                    to, to_pitch, from, from_pitch, width, height, kind, stream
                ))?,
            }
        }
        hip.note_copy(height != 1)
    }
}
