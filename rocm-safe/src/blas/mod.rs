//! Products of matrices and vectors, through rocBLAS. Every function is safe.
//!
//! The manual has more on [matrix products](crate::manual::libraries#matrix-products).
//!
//! ```no_run
//! use rocm_safe::blas::{Blas, Layout, Matrix, MatrixMut};
//! use rocm_safe::hip::Device;
//!
//! let device = Device::new(0)?;
//! let (blas, stream) = (Blas::new(device)?, device.create_stream()?);
//! let a = stream.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
//! let mut c = stream.alloc::<f32>(4)?;
//!
//! // c = a × aᵀ
//! let layout = Layout::row_major(2, 3);
//! let (left, right) = (Matrix::new(&a, layout)?, Matrix::new(&a, layout.transposed())?);
//! let product = MatrixMut::new(&mut c, Layout::row_major(2, 2))?;
//! blas.gemm(&stream, 1.0, left, right, 0.0, product)?;
//! assert_eq!(stream.download(&c)?, [14.0, 32.0, 32.0, 77.0]);
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! A [`Matrix`] is a buffer with a [`Layout`] that has been checked against it. A layout takes the
//! place of C's transpose flags, leading dimensions and batch strides, and is row- or column-major.
//!
//! Each call is work on a stream: the host does not wait, it is [ordered](crate::hip#order) with
//! all other work on its buffers, and it can be captured.
//!
//! # Older releases
//! These are [`Error::NotSupported`](crate::Error::NotSupported), as rocBLAS would crash or give
//! wrong results.
//!
//! | Before ROCm | What |
//! |---|---|
//! | 7.2 | Any use, while HIP sees a GPU that rocBLAS has no code for, such as an integrated one |
//! | 6.0 | A second kind of GPU in one process |
//! | 6.0 | One matrix or vector that spans more than 2³¹ elements |
//!
//! # Errors
//! Any call can give [those of HIP's](crate::hip#errors), and
//! [`Error::InvalidArgument`](crate::Error::InvalidArgument) for a stream or a buffer of another
//! GPU. A call that is refused has written nothing.

mod element;
mod handle;
mod kernels;
mod layout;
mod matrix;
mod norm;
mod pieces;
mod product;
mod status;
mod vector;
mod vector_calls;

pub use element::{Element, Output, Real};
/// The 16-bit floats, from the crate `half`.
#[doc(no_inline)]
pub use half::{bf16, f16};
pub use handle::Blas;
pub use layout::Layout;
pub use matrix::{Matrix, MatrixMut};
/// The raw bindings, for the functions that this module lacks.
#[doc(no_inline)]
pub use rocblas_sys as sys;
pub use vector::{Vector, VectorMut};
