//! What can be reduced, and how.

use bytemuck::Pod;
use half::{bf16, f16};
use rccl_sys::{ncclDataType_t, ncclRedOp_t};

/// How the ranks' values are combined, element by element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "ncclRedOp_t", alias = "ReduceOp")]
pub enum Reduction {
    /// Their sum. Integers wrap.
    Sum,
    /// Their product. Integers wrap.
    Product,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// Their [`Sum`](Self::Sum), divided by the number of ranks. Integers lose the remainder. It is
    /// refused for `i8` and `u8`, where the sum of ordinary values already wraps.
    Average,
}

impl Reduction {
    pub(super) fn raw(self) -> ncclRedOp_t {
        match self {
            Self::Sum => ncclRedOp_t::ncclSum,
            Self::Product => ncclRedOp_t::ncclProd,
            Self::Min => ncclRedOp_t::ncclMin,
            Self::Max => ncclRedOp_t::ncclMax,
            Self::Average => ncclRedOp_t::ncclAvg,
        }
    }
}

/// A number that RCCL can reduce. The calls that only move data take any [`Pod`].
#[doc(alias = "ncclDataType_t", alias = "NcclType")]
pub trait Element: Pod + sealed::Sealed {}

pub(super) use sealed::Format;

mod sealed {
    /// An element's type, as a value.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Format {
        pub raw: rccl_sys::ncclDataType_t,
        pub size: usize,
        pub name: &'static str,
    }

    pub trait Sealed {
        const FORMAT: Format;
    }
}

macro_rules! elements {
    ($($type:ident: $raw:ident),*) => {$(
        impl Element for $type {}

        impl sealed::Sealed for $type {
            const FORMAT: Format = Format {
                raw: ncclDataType_t::$raw,
                size: size_of::<$type>(),
                name: stringify!($type),
            };
        }
    )*};
}

elements!(i8: ncclInt8, u8: ncclUint8, i32: ncclInt32, u32: ncclUint32);
elements!(i64: ncclInt64, u64: ncclUint64, f32: ncclFloat32, f64: ncclFloat64);
elements!(f16: ncclFloat16, bf16: ncclBfloat16);

pub(super) fn format_of<T: Element>() -> Format {
    T::FORMAT
}
