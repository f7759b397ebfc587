//! Elements of a buffer at even steps.

use super::element::Real;
use super::layout::{Checked, Layout};
use crate::hip::{DeviceView, DeviceViewMut};
use crate::{Error, Result};

/// Evenly spaced elements that may be read, such as a column of a row-major matrix.
///
/// Calls that take `impl Into<Vector>` also take a `&` to a buffer or a view, for all of it.
///
/// ```no_run
/// use rocm_safe::blas::{Blas, Vector};
///
/// # let device = rocm_safe::hip::Device::new(0)?;
/// # let (blas, stream) = (Blas::new(device)?, device.create_stream()?);
/// let x = stream.upload(&[1.0f32, 2.0, 3.0, 4.0])?;
/// let mut y = stream.alloc_zeroed::<f32>(2)?;
/// let odd = Vector::strided(x.slice(1..)?, 2, 2);
/// blas.axpy(&stream, 1.0, odd, &mut y)?;
/// assert_eq!(stream.download(&y)?, [2.0, 4.0]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Vector<'a, T> {
    pub(super) data: DeviceView<'a, T>,
    len: usize,
    stride: usize,
}

/// Evenly spaced elements that may be written.
///
/// Calls that take `impl Into<VectorMut>` also take a `&mut` to a buffer or a view, for all of it.
///
/// ```no_run
/// use rocm_safe::blas::{Blas, VectorMut};
///
/// # let device = rocm_safe::hip::Device::new(0)?;
/// # let (blas, stream) = (Blas::new(device)?, device.create_stream()?);
/// let mut square = stream.upload(&[1.0f32; 4])?;
/// let diagonal = VectorMut::strided(&mut square, 2, 3);
/// blas.scal(&stream, 5.0, diagonal)?;
/// assert_eq!(stream.download(&square)?, [5.0, 1.0, 1.0, 5.0]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Debug)]
pub struct VectorMut<'a, T> {
    pub(super) data: DeviceViewMut<'a, T>,
    len: usize,
    stride: usize,
}

impl<'a, T: Real> Vector<'a, T> {
    /// `len` elements of `data`, `stride` apart, from its first on.
    ///
    /// The call that is given it refuses a vector that reaches past the end, a stride of 0, and
    /// numbers over `i32::MAX`.
    #[doc(alias = "incx")]
    pub fn strided(data: impl Into<DeviceView<'a, T>>, len: usize, stride: usize) -> Self {
        let data = data.into();
        Self { data, len, stride }
    }

    pub(super) fn check(&self) -> Result<Checked> {
        as_row(self.len, self.stride, self.data.len())
    }
}

impl<'a, T: Real> VectorMut<'a, T> {
    /// As [`Vector::strided`]. No other elements are written.
    #[doc(alias = "incy")]
    pub fn strided(data: impl Into<DeviceViewMut<'a, T>>, len: usize, stride: usize) -> Self {
        let data = data.into();
        Self { data, len, stride }
    }

    pub(super) fn check(&self) -> Result<Checked> {
        as_row(self.len, self.stride, self.data.len())
    }
}

/// Checks a vector against a buffer of `room` elements. The result is a matrix of one row, whose
/// `columns` is the length and whose `leading` is the stride.
fn as_row(len: usize, stride: usize, room: usize) -> Result<Checked> {
    if let Ok(checked) = Layout::strided([1, len], [1, stride]).check(room) {
        return Ok(checked);
    }
    let why = match stride {
        _ if len.max(stride) > i32::MAX as usize => {
            "is past rocBLAS's limit of 2147483647".to_owned()
        }
        0 => "has one element several times".to_owned(),
        _ => format!("does not fit in a buffer of {room}"),
    };
    let message = format!("a vector of {len} elements with stride {stride} {why}");
    Err(Error::invalid_argument(message))
}

impl<'a, T: Real, V: Into<DeviceView<'a, T>>> From<V> for Vector<'a, T> {
    fn from(data: V) -> Self {
        let data = data.into();
        Self::strided(data, data.len(), 1)
    }
}

impl<'a, T: Real, V: Into<DeviceViewMut<'a, T>>> From<V> for VectorMut<'a, T> {
    fn from(data: V) -> Self {
        let data: DeviceViewMut<'a, T> = data.into();
        let len = data.len();
        Self::strided(data, len, 1)
    }
}
