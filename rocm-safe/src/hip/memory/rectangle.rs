//! The shape of a 2D copy.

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

    /// Checks both sides, and gives the same shape in bytes.
    pub(super) fn in_bytes<T>(self, source: usize, destination: usize) -> Result<Self> {
        let Self { width, height, .. } = self;
        if width == 0 || height == 0 {
            return Ok(Self::new(0, 0));
        }
        let pitch_in_bytes = |side: &str, pitch: usize, len: usize| {
            let reach = (height as u128 - 1) * pitch as u128 + width as u128;
            let message = if pitch < width {
                format!("the {side}'s pitch of {pitch} is less than the width of {width}")
            } else if reach > len as u128 {
                format!("the rectangle reaches over {reach} elements, but the {side} has {len}")
            } else {
                // Only the pitch of a single row, which is never used, can exceed the length.
                return Ok(pitch.min(len) * size_of::<T>());
            };
            Err(Error::invalid_argument(message))
        };
        Ok(Self {
            source_pitch: pitch_in_bytes("source", self.source_pitch, source)?,
            destination_pitch: pitch_in_bytes("destination", self.destination_pitch, destination)?,
            width: width * size_of::<T>(),
            height,
        })
    }
}
