//! Buffers with a layout that fits them.

use super::element::Element;
use super::layout::{Checked, Layout};
#[cfg(doc)]
use crate::Error;
use crate::Result;
use crate::hip::{DeviceView, DeviceViewMut};

/// A matrix, or a batch of them, that may be read. [The module](super) has an example.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, T> {
    pub(super) data: DeviceView<'a, T>,
    pub(super) layout: Checked,
}

/// A matrix, or a batch of them, that may be written. [The module](super) has an example.
///
/// It borrows its buffer as `&mut`, so it cannot be a factor of its own product:
///
/// ```compile_fail,E0502
/// # use rocm_safe::blas::{Blas, Layout, Matrix, MatrixMut};
/// # use rocm_safe::hip::{DeviceBuffer, Stream};
/// fn square(blas: &Blas, stream: &Stream, x: &mut DeviceBuffer<f32>) -> rocm_safe::Result<()> {
///     let layout = Layout::row_major(2, 2);
///     let factor = Matrix::new(&*x, layout)?;
///     blas.gemm(stream, 1.0, factor, factor, 0.0, MatrixMut::new(&mut *x, layout)?)
/// }
/// ```
#[derive(Debug)]
pub struct MatrixMut<'a, T> {
    pub(super) data: DeviceViewMut<'a, T>,
    pub(super) layout: Checked,
}

impl<'a, T: Element> Matrix<'a, T> {
    /// The elements of `data` that `layout` names, from its first on. A batch's matrices may overlap.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the layout reaches past the end, has strides that
    /// [rocBLAS cannot take](Layout::strided), or has a size or a row's or column's stride over
    /// `i32::MAX`.
    pub fn new(data: impl Into<DeviceView<'a, T>>, layout: Layout) -> Result<Self> {
        let data = data.into();
        let layout = layout.check(data.len())?;
        Ok(Self { data, layout })
    }
}

impl<'a, T: Element> MatrixMut<'a, T> {
    /// The elements of `data` that `layout` names, from its first on. No others are written.
    ///
    /// # Errors
    /// Those of [`Matrix::new`], and [`Error::InvalidArgument`] for a batch whose matrices
    /// overlap or interleave unevenly.
    pub fn new(data: impl Into<DeviceViewMut<'a, T>>, layout: Layout) -> Result<Self> {
        let data = data.into();
        let layout = layout.check_output(data.len())?;
        Ok(Self { data, layout })
    }
}
