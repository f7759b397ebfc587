//! Products of matrices.

use std::ffi::c_void;
use std::ptr;

use rocblas_sys::{
    Rocblas, rocblas_datatype, rocblas_gemm_algo, rocblas_handle, rocblas_operation,
};

use super::element::{Element, Output, Typed};
use super::handle::{Blas, Scalars};
use super::layout::Checked;
use super::matrix::{Matrix, MatrixMut};
use super::pieces::{Operand, Piece};
use crate::hip::Stream;
use crate::runtime::call::call;
use crate::{Error, Result};

impl Blas {
    /// `c = alpha × a × b + beta × c`, for one product or a batch, in any of
    /// [these types](Element).
    ///
    /// An `a` or `b` that is not batched is used in every product. With `beta` 0, what `c` held
    /// does not matter. The order of the sums is rocBLAS's own, so their last bits differ between
    /// GPUs and releases. A factor that spans over 4 GiB may be split into parts, each of which is
    /// added to `c` and rounded to its type.
    ///
    /// ```no_run
    /// use rocm_safe::blas::{Blas, Layout, Matrix, MatrixMut, f16};
    ///
    /// # let device = rocm_safe::hip::Device::new(0)?;
    /// # let (blas, stream) = (Blas::new(device)?, device.create_stream()?);
    /// let a = stream.upload(&[1.0, 2.0, 3.0, 4.0].map(f16::from_f32))?;
    /// let b = stream.upload(&[10.0, 1.0].map(f16::from_f32))?;
    /// let mut c = stream.alloc::<f32>(2)?;
    ///
    /// // Two matrices of one row, each times the same column.
    /// let a = Matrix::new(&a, Layout::row_major(1, 2).batched(2, 2))?;
    /// let b = Matrix::new(&b, Layout::row_major(2, 1))?;
    /// let products = MatrixMut::new(&mut c, Layout::row_major(1, 1).batched(2, 1))?;
    /// blas.gemm(&stream, 1.0, a, b, 0.0, products)?;
    /// assert_eq!(stream.download(&c)?, [12.0, 34.0]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the shapes do not go together. [`Error::NotSupported`] when
    /// rocBLAS has no kernel for the types on this GPU.
    #[doc(alias("rocblas_gemm_ex", "rocblas_gemm_strided_batched_ex"))]
    #[doc(alias("rocblas_sgemm", "rocblas_dgemm", "matmul"))]
    #[doc(alias = "rocblas_sgemm_strided_batched")]
    #[doc(alias("rocblas_dgemm_strided_batched", "gemm_strided_batched"))]
    pub fn gemm<T: Element, O: Output<T>>(
        &self,
        stream: &Stream,
        alpha: T::Sum,
        a: Matrix<'_, T>,
        b: Matrix<'_, T>,
        beta: T::Sum,
        mut c: MatrixMut<'_, O>,
    ) -> Result<()> {
        check_shapes(&a.layout, &b.layout, &c.layout)?;
        let (operands, one) = ([a.layout, b.layout, c.layout], T::Sum::ONE);
        self.work(stream, Scalars::OnHost, &operands, |work, handle| {
            let a = Operand::new(work.reads(a.data)?, a.layout);
            let b = Operand::new(work.reads(b.data)?, b.layout);
            let c = Operand::new(work.writes(&mut c.data)?, c.layout);
            if c.layout.is_empty() {
                return Ok(());
            }
            let product = Product {
                library: self.library,
                handle,
                alpha: ptr::from_ref(&alpha).cast(),
                beta: ptr::from_ref(&beta).cast(),
                one: ptr::from_ref(&one).cast(),
                types: [T::TYPE, O::TYPE, T::Sum::TYPE],
            };
            // SAFETY: each layout fits its buffer, which is declared. The shapes and types agree.
            work.launch(|| unsafe { product.enqueue(&Piece::whole(a, b, c)) })
        })
    }
}

fn check_shapes(a: &Checked, b: &Checked, c: &Checked) -> Result<()> {
    let serves = |factor: &Checked| factor.matrices == c.matrices || factor.matrices == 1;
    if (a.rows, a.columns, b.columns) == (c.rows, b.rows, c.columns) && serves(a) && serves(b) {
        return Ok(());
    }
    let message = format!("the product of a ({a}) and b ({b}) is not of the shape of c ({c})");
    Err(Error::invalid_argument(message))
}

/// What the pieces of a product share, with its types erased.
struct Product {
    library: &'static Rocblas,
    handle: rocblas_handle,
    alpha: *const c_void,
    beta: *const c_void,
    one: *const c_void,
    /// Of the factors, the output and the sums.
    types: [rocblas_datatype; 3],
}

/// rocBLAS is column-major, so it must transpose a row-major operand.
pub(super) fn operation(layout: &Checked) -> rocblas_operation {
    match layout.by_rows {
        true => rocblas_operation::rocblas_operation_transpose,
        false => rocblas_operation::rocblas_operation_none,
    }
}

impl Product {
    /// # Safety
    /// The handle is alive, in no other call, and takes scalars from the host. Its stream may use
    /// the matrices, whose shapes go together. Every pointer is to its type.
    unsafe fn enqueue(&self, piece: &Piece) -> Result<()> {
        if let Some(cut) = piece.cut() {
            // SAFETY: each half uses only elements of the whole piece.
            return (piece.halves(cut).iter()).try_for_each(|half| unsafe { self.enqueue(half) });
        }
        let (library, handle, alpha) = (self.library, self.handle, self.alpha);
        let beta = if piece.continues { self.one } else { self.beta };
        let [factor, output, sum] = self.types;
        let (a, b, c) = (piece.a.start, piece.b.start, piece.c.start);
        let (left, right, out) = (&piece.a.layout, &piece.b.layout, &piece.c.layout);
        let (m, n, k) = (out.rows, out.columns, left.columns);
        let (op_a, op_b) = (operation(left), operation(right));
        let (lda, ldb, ldc) = (left.leading, right.leading, out.leading);
        // With no flag, no release expects 8-bit integers to be packed in fours.
        let (algorithm, solution, flags) = (rocblas_gemm_algo::rocblas_gemm_algo_standard, 0, 0);
        // SAFETY: the caller's promise.
        unsafe {
            match out.matrices {
                1 => call!(library.rocblas_gemm_ex(
                    handle, op_a, op_b, m, n, k, alpha, a, factor, lda, b, factor, ldb, beta, c,
                    output, ldc, c, output, ldc, sum, algorithm, solution, flags,
                )),
                matrices => call!(library.rocblas_gemm_strided_batched_ex(
                    handle,
                    op_a,
                    op_b,
                    m,
                    n,
                    k,
                    alpha,
                    a,
                    factor,
                    lda,
                    left.stride,
                    b,
                    factor,
                    ldb,
                    right.stride,
                    beta,
                    c,
                    output,
                    ldc,
                    out.stride,
                    c,
                    output,
                    ldc,
                    out.stride,
                    matrices,
                    sum,
                    algorithm,
                    solution,
                    flags,
                )),
            }
        }
    }
}
