//! What a typed method takes for a pointer parameter.

use bytemuck::Pod;

use crate::hip::{DeviceBuffer, ManagedBuffer, MemoryArgument};
use crate::types::view::{Memory, View, ViewMut};

/// GPU memory that can be passed, by `&`, for a `const Element*`: a buffer or a view. An `Option` of
/// one is a pointer that may be null. Your own tensor type can implement this by forwarding it.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a GPU buffer or a view of one")]
pub trait ConstPointer {
    /// What it holds.
    type Element: Pod;

    /// The argument of a launch. `None` is the null pointer.
    fn as_const_argument(&self) -> Option<impl MemoryArgument>;
}

/// GPU memory that can be passed, by `&mut`, for an `Element*`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a GPU buffer or a mutable view of one")]
pub trait MutPointer: ConstPointer {
    /// The argument of a launch. `None` is the null pointer.
    fn as_mut_argument(&mut self) -> Option<impl MemoryArgument>;
}

macro_rules! pointers {
    ([$($generics:tt)*] const $type:ty) => {
        impl<$($generics)*> ConstPointer for $type {
            type Element = T;

            fn as_const_argument(&self) -> Option<impl MemoryArgument> {
                Some(self)
            }
        }
    };
    ([$($generics:tt)*] mut $type:ty) => {
        pointers!([$($generics)*] const $type);

        impl<$($generics)*> MutPointer for $type {
            fn as_mut_argument(&mut self) -> Option<impl MemoryArgument> {
                Some(self)
            }
        }
    };
}

pointers!([T: Pod] mut DeviceBuffer<T>);
pointers!([T: Pod] mut ManagedBuffer<T>);
#[cfg(feature = "hsa")]
pointers!([T: Pod] mut crate::hsa::Buffer<T>);
pointers!([T: Pod, M: Memory] const View<'_, T, M>);
pointers!([T: Pod, M: Memory] mut ViewMut<'_, T, M>);

impl<P: ConstPointer> ConstPointer for Option<P> {
    type Element = P::Element;

    fn as_const_argument(&self) -> Option<impl MemoryArgument> {
        self.as_ref()?.as_const_argument()
    }
}

impl<P: MutPointer> MutPointer for Option<P> {
    fn as_mut_argument(&mut self) -> Option<impl MemoryArgument> {
        self.as_mut()?.as_mut_argument()
    }
}
