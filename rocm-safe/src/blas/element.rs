//! The types that matrices and vectors hold.

use bytemuck::Pod;
use half::{bf16, f16};
use rocblas_sys::rocblas_datatype;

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
pub trait Real: Element<Sum = Self> + Output<Self> {}

// The calls on vectors rely on there being only these two.
impl Real for f32 {}
impl Real for f64 {}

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
