//! The types that matrices and vectors hold, and the functions of rocBLAS for each.

use bytemuck::Pod;
use half::{bf16, f16};
use rocblas_sys::{Rocblas, rocblas_datatype, rocblas_handle, rocblas_operation};

use crate::Result;
use crate::runtime::call::call;

/// What a matrix can hold.
///
/// | Factors | Their [`Sum`](Self::Sum) | [`Output`] |
/// |---|---|---|
/// | `f32` | `f32` | `f32` |
/// | `f64` | `f64` | `f64` |
/// | [`f16`](struct@f16) | `f32` | `f16` or `f32` |
/// | [`bf16`] | `f32` | `bf16` or `f32` |
/// | `i8` | `i32` | `i32` |
pub trait Element: Pod + Typed {
    /// What products of these are added up in. `alpha` and `beta` have this type too.
    type Sum: Element;
}

/// What a product of matrices of `T` can be stored as. [`Element`] has the table.
#[diagnostic::on_unimplemented(message = "a product of `{T}` cannot be stored as `{Self}`")]
pub trait Output<T: Element>: Element + Stores<T> {}

/// `f32` or `f64`, which vectors hold.
pub trait Real: Element<Sum = Self> + Output<Self> + VectorCalls {}

pub trait Typed {
    const TYPE: rocblas_datatype;
    const ONE: Self;
}

pub trait Stores<T> {}

macro_rules! elements {
    ($($type:ty: $name:ident, $one:expr, $sum:ty, [$($output:ty),*];)*) => {$(
        impl Typed for $type {
            const TYPE: rocblas_datatype = rocblas_datatype::$name;
            const ONE: Self = $one;
        }

        impl Element for $type {
            type Sum = $sum;
        }

        $(
            impl Stores<$type> for $output {}
            impl Output<$type> for $output {}
        )*
    )*};
}

elements! {
    f32: rocblas_datatype_f32_r, 1.0, f32, [f32];
    f64: rocblas_datatype_f64_r, 1.0, f64, [f64];
    f16: rocblas_datatype_f16_r, f16::ONE, f32, [f16, f32];
    bf16: rocblas_datatype_bf16_r, bf16::ONE, f32, [bf16, f32];
    i8: rocblas_datatype_i8_r, 1, i32, [i32];
    i32: rocblas_datatype_i32_r, 1, i32, [];
}

/// The first element of a vector or a matrix, and the stride between its elements or columns.
type Read<T> = (*const T, i32);
type Written<T> = (*mut T, i32);

/// The arguments of one of rocBLAS's functions on vectors. `result` points to device memory.
#[derive(Debug)]
pub enum VectorCall<T> {
    Gemv {
        operation: rocblas_operation,
        shape: [i32; 2],
        alpha: T,
        a: Read<T>,
        x: Read<T>,
        beta: T,
        y: Written<T>,
    },
    Axpy {
        len: i32,
        alpha: T,
        x: Read<T>,
        y: Written<T>,
    },
    Scal {
        len: i32,
        alpha: T,
        x: Written<T>,
    },
    Dot {
        len: i32,
        x: Read<T>,
        y: Read<T>,
        result: *mut T,
    },
}

pub trait VectorCalls: Sized {
    /// # Safety
    /// The handle is alive, in no other call, and in the pointer mode that the call needs. Its
    /// stream may use every element that the call describes.
    unsafe fn call(library: &Rocblas, handle: rocblas_handle, call: VectorCall<Self>)
    -> Result<()>;
}

macro_rules! real {
    ($type:ty: $gemv:ident, $axpy:ident, $scal:ident, $dot:ident) => {
        impl Real for $type {}

        impl VectorCalls for $type {
            #[inline]
            unsafe fn call(
                library: &Rocblas,
                handle: rocblas_handle,
                call: VectorCall<Self>,
            ) -> Result<()> {
                // SAFETY: the caller's promise. Scalars are read before the call returns.
                unsafe {
                    match call {
                        VectorCall::Gemv {
                            operation,
                            shape: [m, n],
                            alpha,
                            a,
                            x,
                            beta,
                            y,
                        } => {
                            call!(library.$gemv(
                                handle, operation, m, n, &alpha, a.0, a.1, x.0, x.1, &beta, y.0,
                                y.1
                            ))
                        }
                        VectorCall::Axpy { len, alpha, x, y } => {
                            call!(library.$axpy(handle, len, &alpha, x.0, x.1, y.0, y.1))
                        }
                        VectorCall::Scal { len, alpha, x } => {
                            call!(library.$scal(handle, len, &alpha, x.0, x.1))
                        }
                        VectorCall::Dot { len, x, y, result } => {
                            call!(library.$dot(handle, len, x.0, x.1, y.0, y.1, result))
                        }
                    }
                }
            }
        }
    };
}

real!(f32: rocblas_sgemv, rocblas_saxpy, rocblas_sscal, rocblas_sdot);
real!(f64: rocblas_dgemv, rocblas_daxpy, rocblas_dscal, rocblas_ddot);
