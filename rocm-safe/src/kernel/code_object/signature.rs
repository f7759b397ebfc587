//! Checking the arguments of a launch against a kernel's metadata, whichever library launches it.

use std::any::TypeId;
use std::fmt;

pub(crate) use super::kernel::Hidden;
use super::{ArgumentKind, Kernel};
use crate::types::address::DeviceAddress;

/// As much of a parameter's type as the metadata records: a pointer, or a value's size.
// One number, so that a launch compares once for each argument. No value is as large as the marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape(usize);

impl Shape {
    pub(crate) const POINTER: Self = Self(usize::MAX);
    /// The runtime would take the bytes for one of its own objects, so no argument has this shape.
    const OPEN_CL: Self = Self(usize::MAX - 1);

    #[inline]
    pub(crate) const fn value(bytes: usize) -> Self {
        Self(bytes)
    }

    /// That of plain bytes. An address is `Pod`, and so cannot have an `impl` of its own.
    #[inline]
    pub(crate) fn of<T: 'static>() -> Self {
        match TypeId::of::<T>() == TypeId::of::<DeviceAddress>() {
            true => Self::POINTER,
            false => Self::value(size_of::<T>()),
        }
    }

    /// The bytes that an argument of this shape has.
    #[inline]
    pub(crate) fn size(self) -> usize {
        match self {
            Self::POINTER | Self::OPEN_CL => size_of::<usize>(),
            Self(bytes) => bytes,
        }
    }

    /// Whether this is a value that does not fit in 8 bytes.
    #[inline]
    pub(crate) fn is_wide(self) -> bool {
        self.size() > size_of::<usize>()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::POINTER => f.write_str("a buffer"),
            Self::OPEN_CL => f.write_str("an OpenCL object"),
            Self(bytes) => write!(f, "a value of {bytes} bytes"),
        }
    }
}

/// The parameters of a kernel.
#[derive(Debug)]
pub(crate) struct Signature(Box<[Shape]>);

/// How arguments differ from a [`Signature`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Mismatch {
    #[error("it takes {wanted} arguments, but got {given}")]
    Count { wanted: usize, given: usize },
    #[error("argument {number} must be {wanted}, but is {given}")]
    Shape {
        number: usize,
        wanted: Shape,
        given: Shape,
    },
}

impl Kernel {
    /// The arguments that a runtime adds, each with its offset.
    pub(crate) fn hidden(&self) -> &[(Hidden, usize)] {
        &self.hidden
    }

    pub(crate) fn kernarg_alignment(&self) -> usize {
        self.kernarg_alignment
    }

    pub(crate) fn descriptor_symbol(&self) -> &str {
        &self.descriptor
    }
}

impl Signature {
    pub(crate) fn of(kernel: &Kernel) -> Self {
        let shapes = kernel.arguments().iter().map(|it| match it.kind() {
            ArgumentKind::Pointer => Shape::POINTER,
            ArgumentKind::Value => Shape::value(it.size_bytes()),
            ArgumentKind::Other => Shape::OPEN_CL,
        });
        Self(shapes.collect())
    }

    #[inline(always)]
    pub(crate) fn check(
        &self,
        given: impl ExactSizeIterator<Item = Shape>,
    ) -> Result<(), Mismatch> {
        if given.len() != self.0.len() {
            let (wanted, given) = (self.0.len(), given.len());
            return Err(Mismatch::Count { wanted, given });
        }
        for (index, (given, &wanted)) in given.zip(&self.0).enumerate() {
            if given != wanted {
                return Err(Mismatch::Shape {
                    number: index + 1,
                    wanted,
                    given,
                });
            }
        }
        Ok(())
    }
}
