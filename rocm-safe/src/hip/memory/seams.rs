//! Cuts copies and fills where the pieces of a growable buffer meet.
//!
//! `Workaround::PiecesAreSeparate`.

use std::ffi::c_void;

use super::allocation::Region;
use super::rectangle::Rectangle;
use super::reservation::Reservation;
use crate::Result;
use crate::hip::runtime::pointer;

/// The seams in the memory of one operation.
#[derive(Clone, Copy)]
pub(super) struct Seams<'a>([Option<&'a Reservation>; 2]);

/// What is done with the destination, the source and the shape of each part.
type Each<'a> = &'a mut dyn FnMut(*mut c_void, *mut c_void, Rectangle) -> Result<()>;

impl<'a> Seams<'a> {
    #[inline]
    pub(super) fn of(region: Region<'a>) -> Self {
        Self([region.allocation.reservation(), None])
    }

    /// For a copy between `region` and `host`, which may be pinned memory of another GPU.
    ///
    /// # Safety
    /// The memory at `host` is not freed during the call.
    #[inline]
    pub(super) unsafe fn with_host(region: Region<'a>, host: *mut c_void) -> Result<Self> {
        if let Some(reservation) = region.allocation.reservation()
            // SAFETY: the caller's promise.
            && let Some(other) = unsafe { pointer::look_up(host)? }
        {
            // `Workaround::CopyChangesGpu`.
            reservation.open_to(other.device())?;
        }
        Ok(Self::of(region))
    }

    #[inline]
    pub(super) fn of_both(regions: [Region<'a>; 2]) -> Self {
        Self(regions.map(|region| region.allocation.reservation()))
    }

    /// Visits parts of `shape`, which is in bytes, that cross no seam on either side.
    #[inline]
    pub(super) fn cut(
        self,
        (to, from): (*mut c_void, *mut c_void),
        shape: Rectangle,
        mut each: impl FnMut(*mut c_void, *mut c_void, Rectangle) -> Result<()>,
    ) -> Result<()> {
        match self.0 {
            [None, None] => each(to, from, shape),
            _ => self.cut_rows(to, from, shape, &mut each),
        }
    }

    fn room_at(self, address: *mut c_void) -> usize {
        let room = self.0.iter().flatten().find_map(|it| it.room_at(address));
        room.unwrap_or(usize::MAX)
    }

    fn cut_rows(
        self,
        to: *mut c_void,
        from: *mut c_void,
        shape: Rectangle,
        each: Each<'_>,
    ) -> Result<()> {
        let (mut x, mut y) = (0, 0);
        while y < shape.height && shape.width > 0 {
            let to = to.wrapping_byte_add(y * shape.destination_pitch + x);
            let from = from.wrapping_byte_add(y * shape.source_pitch + x);
            let (to_room, from_room) = (self.room_at(to), self.room_at(from));
            let width = (shape.width - x).min(to_room).min(from_room);
            let rows_in = |room: usize, pitch: usize| (room - width) / pitch + 1;
            let height = match width == shape.width {
                true => (shape.height - y)
                    .min(rows_in(to_room, shape.destination_pitch))
                    .min(rows_in(from_room, shape.source_pitch)),
                false => 1,
            };
            each(
                to,
                from,
                Rectangle {
                    width,
                    height,
                    ..shape
                },
            )?;
            x = (x + width) % shape.width;
            y += if x == 0 { height } else { 0 };
        }
        Ok(())
    }
}
