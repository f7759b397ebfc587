//! What can be passed to a kernel.

use std::ffi::c_void;

use bytemuck::Pod;

use crate::hip::memory::allocation::Region;
use crate::hip::stream::order::Access;
use crate::hip::{DeviceBuffer, DeviceView, DeviceViewMut, ManagedBuffer};

/// One argument of a kernel.
///
/// | Parameter | Argument |
/// |---|---|
/// | a number, or a struct by value | any [`Pod`] of the same size; derive it with `bytemuck` |
/// | `const T*` | `&buffer`, or a [`DeviceView`] |
/// | `T*` | `&mut buffer`, or a [`DeviceViewMut`] |
/// | null, or a pointer of other code | a [`DeviceAddress`] |
///
/// An integer literal with no suffix is an `i32`, and a float an `f64`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel",
    note = "pass a `Pod` value, a `&` or `&mut` to a device buffer, or a view of one"
)]
#[doc(
    alias = "PushKernelArg",
    alias = "DeviceRepr",
    alias = "ValidAsZeroBits"
)]
pub trait KernelArgument: sealed::Argument {}

/// The arguments of a launch: a tuple of up to 32 [`KernelArgument`]s. One alone is `(x,)`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple of kernel arguments",
    note = "one argument alone is written `(x,)`"
)]
pub trait KernelArguments: sealed::Arguments {}

/// An address that a kernel takes as it is, with no check and no ordering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "hipDeviceptr_t")]
pub struct DeviceAddress(usize);

impl DeviceAddress {
    /// The null pointer.
    pub const NULL: Self = Self(0);

    /// The address of memory that other code manages.
    pub fn new<T>(pointer: *const T) -> Self {
        Self(pointer.expose_provenance())
    }
}

/// An argument without its type.
#[derive(Debug)]
pub enum Value<'a> {
    Bytes(&'a [u8]),
    /// An address, and the memory behind it if that is ours.
    Pointer(usize, Option<(Region<'a>, Access)>),
}

impl<'a> Value<'a> {
    #[inline]
    fn memory(region: Region<'a>, access: Access) -> Self {
        Self::Pointer(region.address().expose_provenance(), Some((region, access)))
    }

    /// Where HIP reads the argument from.
    #[inline]
    fn location(&self) -> *mut c_void {
        match self {
            Self::Bytes(bytes) => bytes.as_ptr().cast_mut().cast(),
            Self::Pointer(address, _) => std::ptr::from_ref(address).cast_mut().cast(),
        }
    }
}

pub(in crate::hip) mod sealed {
    use super::{Value, c_void};

    pub trait Argument {
        fn value(&self) -> Value<'_>;
    }

    pub trait Arguments {
        /// Lends the values, and HIP's array of pointers to them, from the stack.
        fn lend<R>(&self, to: impl FnOnce(&[Value<'_>], &mut [*mut c_void]) -> R) -> R;
    }
}

#[diagnostic::do_not_recommend]
impl<T: Pod> KernelArgument for T {}

impl<T: Pod> sealed::Argument for T {
    #[inline]
    fn value(&self) -> Value<'_> {
        Value::Bytes(bytemuck::bytes_of(self))
    }
}

impl KernelArgument for DeviceAddress {}

impl sealed::Argument for DeviceAddress {
    #[inline]
    fn value(&self) -> Value<'_> {
        Value::Pointer(self.0, None)
    }
}

macro_rules! memory_arguments {
    ($($type:ty: $access:ident, |$this:ident| $view:expr;)*) => {$(
        impl<T: Pod> KernelArgument for $type {}

        impl<T: Pod> sealed::Argument for $type {
            #[inline]
            fn value(&self) -> Value<'_> {
                let $this = self;
                Value::memory($view.region, Access::$access)
            }
        }
    )*};
}

memory_arguments! {
    &DeviceBuffer<T>: Read, |buffer| buffer.view();
    &ManagedBuffer<T>: Read, |buffer| buffer.view();
    DeviceView<'_, T>: Read, |view| view;
    &DeviceView<'_, T>: Read, |view| view;
    &DeviceViewMut<'_, T>: Read, |view| view.view();
    &mut DeviceBuffer<T>: Write, |buffer| buffer.view();
    &mut ManagedBuffer<T>: Write, |buffer| buffer.view();
    DeviceViewMut<'_, T>: Write, |view| view.view();
    &mut DeviceViewMut<'_, T>: Write, |view| view.view();
}

macro_rules! tuples {
    () => {
        tuples!(@one);
    };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($name:ident)*) => {
        impl<$($name: KernelArgument),*> KernelArguments for ($($name,)*) {}

        impl<$($name: KernelArgument),*> sealed::Arguments for ($($name,)*) {
            #[inline]
            #[allow(non_snake_case)]
            fn lend<R>(&self, to: impl FnOnce(&[Value<'_>], &mut [*mut c_void]) -> R) -> R {
                let ($($name,)*) = self;
                let values = [$($name.value()),*];
                to(&values, &mut values.each_ref().map(Value::location))
            }
        }
    };
}

tuples!(
    A31 A30 A29 A28 A27 A26 A25 A24 A23 A22 A21 A20 A19 A18 A17 A16
    A15 A14 A13 A12 A11 A10 A9 A8 A7 A6 A5 A4 A3 A2 A1 A0
);
