//! The calls that take vectors.

use std::ptr;

use super::element::Real;
use super::handle::{Blas, Scalars};
use super::layout::Checked;
use super::matrix::{Matrix, MatrixMut};
use super::product::operation;
use super::vector::{Vector, VectorMut};
use crate::hip::{DeviceViewMut, Stream};
use crate::runtime::call::call;
use crate::{Error, Result};

/// As `call!`, for a rocBLAS function that has an `f32` and an `f64` form. It calls the one for
/// the [`Real`] type `$T`, so each pointer among the arguments needs a `.cast()`.
macro_rules! call_real {
    ($T:ty, $library:expr, $single:ident, $double:ident, $arguments:tt) => {{
        let library = $library;
        match size_of::<$T>() {
            4 => call!(library.$single $arguments),
            _ => call!(library.$double $arguments),
        }
    }};
}

impl Blas {
    /// `y = alpha × a × x + beta × y`. With `beta` 0, what `y` held does not matter.
    ///
    /// ```no_run
    /// use rocm_safe::blas::{Blas, Layout, Matrix};
    ///
    /// # let device = rocm_safe::hip::Device::new(0)?;
    /// # let (blas, stream) = (Blas::new(device)?, device.create_stream()?);
    /// let (a, x) = (stream.upload(&[1.0, 2.0, 3.0, 4.0])?, stream.upload(&[10.0, 1.0])?);
    /// let mut y = stream.alloc::<f64>(2)?;
    /// blas.gemv(&stream, 1.0, Matrix::new(&a, Layout::row_major(2, 2))?, &x, 0.0, &mut y)?;
    /// assert_eq!(stream.download(&y)?, [12.0, 34.0]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the shapes do not go together, `a` is a batch, or a vector
    /// [does not fit](Vector::strided). rocBLAS may also fail for a row-major `a` with 2²⁴ rows or
    /// more.
    #[doc(alias = "rocblas_sgemv", alias = "rocblas_dgemv")]
    pub fn gemv<'x, 'y, T: Real>(
        &self,
        stream: &Stream,
        alpha: T,
        a: Matrix<'_, T>,
        x: impl Into<Vector<'x, T>>,
        beta: T,
        y: impl Into<VectorMut<'y, T>>,
    ) -> Result<()> {
        let (x, mut y) = (x.into(), y.into());
        let (matrix, from, to) = (a.layout, x.check()?, y.check()?);
        if (matrix.matrices, matrix.rows, matrix.columns) != (1, to.columns, from.columns) {
            return Err(Error::invalid_argument(format!(
                "the product of a ({matrix}) and x ({}) is not of the length of y ({})",
                from.columns, to.columns
            )));
        }
        if matrix.columns == 0 {
            // rocBLAS's gemv would return at once, without scaling `y` by `beta`.
            let x = Matrix {
                data: x.data,
                layout: from,
            };
            let a = Matrix {
                layout: matrix.transposed(),
                ..a
            };
            let y = MatrixMut {
                data: y.data,
                layout: to,
            };
            return self.gemm(stream, alpha, x, a, beta, y);
        }
        let (op, Checked { rows, columns, .. }) = (operation(&matrix), matrix.stored());
        let (lda, incx, incy) = (matrix.leading, from.leading, to.leading);
        let (alpha, beta) = (ptr::from_ref(&alpha), ptr::from_ref(&beta));
        self.work(stream, Scalars::OnHost, &[matrix, from, to], |work, raw| {
            let (a, x) = (work.reads(a.data)?, work.reads(x.data)?);
            let y = work.writes(&mut y.data)?;
            // SAFETY: `work` has prepared the handle. The operands fit their buffers, which are
            // declared to it. The scalars are read before the call returns.
            work.launch(|| unsafe {
                call_real!(
                    T,
                    self.library,
                    rocblas_sgemv,
                    rocblas_dgemv,
                    (
                        raw,
                        op,
                        rows,
                        columns,
                        alpha.cast(),
                        a.cast(),
                        lda,
                        x.cast(),
                        incx,
                        beta.cast(),
                        y.cast(),
                        incy
                    )
                )
            })
        })
    }

    /// `y = alpha × x + y`.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the lengths differ, or a vector
    /// [does not fit](Vector::strided).
    #[doc(alias = "rocblas_saxpy", alias = "rocblas_daxpy")]
    pub fn axpy<'x, 'y, T: Real>(
        &self,
        stream: &Stream,
        alpha: T,
        x: impl Into<Vector<'x, T>>,
        y: impl Into<VectorMut<'y, T>>,
    ) -> Result<()> {
        let (x, mut y) = (x.into(), y.into());
        let (from, to) = (x.check()?, y.check()?);
        let len = common_length(&from, &to)?;
        let alpha = ptr::from_ref(&alpha);
        self.work(stream, Scalars::OnHost, &[from, to], |work, raw| {
            let (x, y) = (work.reads(x.data)?, work.writes(&mut y.data)?);
            // SAFETY: as in `gemv`.
            work.launch(|| unsafe {
                call_real!(
                    T,
                    self.library,
                    rocblas_saxpy,
                    rocblas_daxpy,
                    (
                        raw,
                        len,
                        alpha.cast(),
                        x.cast(),
                        from.leading,
                        y.cast(),
                        to.leading
                    )
                )
            })
        })
    }

    /// `x = alpha × x`.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the vector [does not fit](Vector::strided).
    #[doc(alias = "rocblas_sscal", alias = "rocblas_dscal")]
    pub fn scal<'x, T: Real>(
        &self,
        stream: &Stream,
        alpha: T,
        x: impl Into<VectorMut<'x, T>>,
    ) -> Result<()> {
        let mut x = x.into();
        let (to, alpha) = (x.check()?, ptr::from_ref(&alpha));
        self.work(stream, Scalars::OnHost, &[to], |work, raw| {
            let x = work.writes(&mut x.data)?;
            // SAFETY: as in `gemv`.
            work.launch(|| unsafe {
                call_real!(
                    T,
                    self.library,
                    rocblas_sscal,
                    rocblas_dscal,
                    (raw, to.columns, alpha.cast(), x.cast(), to.leading)
                )
            })
        })
    }

    /// Writes the dot product of `x` and `y` to the one element of `result`.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the lengths differ, a vector
    /// [does not fit](Vector::strided), or `result` is not one element.
    #[doc(alias = "rocblas_sdot", alias = "rocblas_ddot")]
    pub fn dot<'x, 'y, 'r, T: Real>(
        &self,
        stream: &Stream,
        x: impl Into<Vector<'x, T>>,
        y: impl Into<Vector<'y, T>>,
        result: impl Into<DeviceViewMut<'r, T>>,
    ) -> Result<()> {
        let (x, y, mut result) = (x.into(), y.into(), result.into());
        let (left, right) = (x.check()?, y.check()?);
        let len = common_length(&left, &right)?;
        check_result(result.len())?;
        self.work(stream, Scalars::OnDevice, &[left, right], |work, raw| {
            let (x, y) = (work.reads(x.data)?, work.reads(y.data)?);
            let result = work.writes(&mut result)?;
            // SAFETY: as in `gemv`, and the handle expects the result in device memory.
            work.launch(|| unsafe {
                call_real!(
                    T,
                    self.library,
                    rocblas_sdot,
                    rocblas_ddot,
                    (
                        raw,
                        len,
                        x.cast(),
                        left.leading,
                        y.cast(),
                        right.leading,
                        result.cast()
                    )
                )
            })
        })
    }

    /// Writes the Euclidean norm of `x` to the one element of `result`.
    ///
    /// As in reference BLAS, it is right even if the squares overflow or underflow. rocBLAS's own is
    /// not, so this runs kernels of this crate, which the first call compiles with hiprtc.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the vector [does not fit](Vector::strided), or `result` is
    /// not one element. The first call can also give those of [`compile`](crate::hip::compile).
    #[doc(alias = "rocblas_snrm2", alias = "rocblas_dnrm2")]
    pub fn nrm2<'x, 'r, T: Real>(
        &self,
        stream: &Stream,
        x: impl Into<Vector<'x, T>>,
        result: impl Into<DeviceViewMut<'r, T>>,
    ) -> Result<()> {
        let (x, mut result) = (x.into(), result.into());
        let from = x.check()?;
        check_result(result.len())?;
        let norm = self.norm()?;
        self.work(stream, Scalars::OnDevice, &[], |work, _| {
            let x = (work.reads(x.data)?, from.columns, from.leading);
            let (result, stream) = (work.writes(&mut result)?, work.raw_stream());
            work.keep(norm.clone());
            // SAFETY: the vector fits its buffer. That, the result and the workspace are declared.
            work.launch(|| unsafe { norm.enqueue(stream, x, self.workspace, result) })
        })
    }
}

fn common_length(x: &Checked, y: &Checked) -> Result<i32> {
    let (x, y) = (x.columns, y.columns);
    let refusal = || Error::invalid_argument(format!("x has {x} elements, and y has {y}"));
    (x == y).then_some(x).ok_or_else(refusal)
}

fn check_result(len: usize) -> Result<()> {
    match len {
        1 => Ok(()),
        _ => Err(Error::invalid_argument(format!(
            "the result is one element, and its buffer has {len}: give a slice of one"
        ))),
    }
}
