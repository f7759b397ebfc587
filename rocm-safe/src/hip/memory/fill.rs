//! Filling device memory with one value.

use std::ffi::c_void;

use bytemuck::Pod;

use super::allocation::Region;
use super::bounce;
use super::piece::Piece;
use super::rectangle::Rectangle;
use super::view::DeviceViewMut;
use crate::Result;
use crate::hip::stream::handle::Stream;
use crate::hip::stream::operation::Operation;
use crate::runtime::call::call;
use crate::types::view::Access;

impl Stream {
    /// Sets every element to `value`, as work on this stream. The host does not wait.
    ///
    /// It is one HIP call when the value's bytes repeat every 1, 2 or 4. Otherwise one element is
    /// written and then doubled by copies.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) when the destination is on
    /// another GPU.
    #[doc(alias("hipMemsetAsync", "hipMemsetD8Async", "memset_zeros"))]
    #[doc(alias("hipMemsetD16Async", "hipMemsetD32Async"))]
    pub fn fill<'a, T: Pod>(
        &self,
        destination: impl Into<DeviceViewMut<'a, T>>,
        value: T,
    ) -> Result<()> {
        self.fill_bytes(destination.into().0.region, bytemuck::bytes_of(&value))
    }

    pub(super) fn fill_zero<T: Pod>(&self, destination: DeviceViewMut<'_, T>) -> Result<()> {
        self.fill_bytes(destination.0.region, &[0])
    }

    /// Fills `region` by repeating `pattern`, whose length divides the region's.
    fn fill_bytes(&self, region: Region<'_>, pattern: &[u8]) -> Result<()> {
        region.check_on(self)?;
        let mut hip = self.begin()?;
        hip.uses(region, Access::Write)?;
        if region.bytes == 0 {
            return Ok(());
        }
        let (start, growable) = (region.address(), [region.allocation.reservation(), None]);
        let fits = |width: &usize| (start.addr() | pattern.len()).is_multiple_of(*width);
        let repeats = |width: &usize| {
            pattern
                .chunks(*width)
                .all(|unit| *unit == pattern[..*width])
        };
        if let Some(width) = [1, 2, 4].into_iter().filter(fits).find(repeats) {
            let whole = Piece::new(start, start, Rectangle::new(region.bytes, 1));
            // SAFETY: the part is aligned to the unit, holds that many, and is ordered.
            return whole.cut(growable, |part| unsafe {
                set(&hip, part.to, &pattern[..width], part.shape.width / width)
            });
        }

        let width = [4, 2].into_iter().find(fits).unwrap_or(1);
        for (index, unit) in pattern.chunks(width).enumerate() {
            // SAFETY: the unit is aligned, and within the region's first element.
            unsafe { set(&hip, start.wrapping_byte_add(index * width), unit, 1)? };
        }
        let mut done = pattern.len();
        while done < region.bytes {
            let (to, bytes) = (start.wrapping_byte_add(done), done.min(region.bytes - done));
            let doubling = Piece::new(to, start, Rectangle::new(bytes, 1));
            // SAFETY: both ranges are within the region, and do not overlap.
            doubling.cut(growable, |part| unsafe {
                bounce::copy(&hip, part, region.is_managed())
            })?;
            done += bytes;
        }
        Ok(())
    }
}

/// # Safety
/// `unit` has 1, 2 or 4 bytes. `to` is aligned to it, holds `count` of it, and is ordered.
unsafe fn set(hip: &Operation<'_>, to: *mut c_void, unit: &[u8], count: usize) -> Result<()> {
    let stream = hip.raw_stream();
    // SAFETY: the caller's promise.
    unsafe {
        match *unit {
            [a, b, c, d] => {
                let word = i32::from_ne_bytes([a, b, c, d]);
                call!(hip.hipMemsetD32Async(to, word, count, stream))
            }
            [a, b] => {
                call!(hip.hipMemsetD16Async(to, u16::from_ne_bytes([a, b]), count, stream))
            }
            _ => call!(hip.hipMemsetD8Async(to, unit[0], count, stream)),
        }
    }
}
