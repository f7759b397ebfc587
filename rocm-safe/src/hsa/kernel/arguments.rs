//! What can be passed to a kernel.

use std::sync::Arc;

use bytemuck::{NoUninit, Pod};

use crate::code_object::signature::Shape;
use crate::hsa::memory::allocation::{Allocation, Region};
use crate::hsa::sync::usage::Use;
use crate::hsa::{Buffer, BufferView, BufferViewMut};

/// One argument of a kernel.
///
/// | Parameter | Argument |
/// |---|---|
/// | a number, a `bool`, an enum, or a struct by value | any [`NoUninit`] of the same size |
/// | `const T*` | `&buffer`, or a [`BufferView`] |
/// | `T*` | `&mut buffer`, or a [`BufferViewMut`] |
/// | a null pointer, or one of other code such as HIP | a [`DeviceAddress`](crate::hsa::DeviceAddress) |
///
/// An integer literal with no suffix is an `i32`, and a float an `f64`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel on an HSA queue",
    note = "pass a `Pod` value, a `bool`, a `&` or `&mut` to an `hsa::Buffer`, a view of one, or a `DeviceAddress`"
)]
pub trait KernelArgument: sealed::Argument {}

/// The arguments of a dispatch: a tuple of up to 32 [`KernelArgument`]s. One alone is `(x,)`.
///
/// For a kernel that is known only at run time, pass a `&mut` to a vector of boxes. Unlike a tuple,
/// that allocates.
///
/// ```no_run
/// use rocm_safe::hsa::{self, KernelArgument, LaunchConfig};
///
/// let gpu = &hsa::gpus()?[0];
/// # let code = std::fs::read("data/code_objects/kernels-v5.co").unwrap();
/// let saxpy = gpu.load_executable(code)?.function("saxpy")?;
/// let x = gpu.local_pool()?.upload(&[3.0f32])?;
/// let mut y = gpu.local_pool()?.upload(&[1.0f32])?;
///
/// let mut list: Vec<Box<dyn KernelArgument>> = vec![Box::new(2.0f32), Box::new(&x)];
/// list.push(Box::new(&mut y));
/// list.push(Box::new(1u32));
/// // SAFETY: the kernel takes these types, and uses one element.
/// unsafe { gpu.create_queue(64)?.dispatch(&saxpy, LaunchConfig::new(1, 64), &mut list)? };
/// drop(list);
/// assert_eq!(y.to_vec()?, [7.0]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple of kernel arguments",
    note = "one argument alone is written `(x,)`, and a list `&mut list`"
)]
pub trait DispatchArguments: sealed::Arguments {}

/// An argument without its type.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    Value(Shape, &'a [u8]),
    Memory(Region<'a>, Use),
}

impl<'a> Argument<'a> {
    #[inline]
    pub(in crate::hsa) fn shape(&self) -> Shape {
        match self {
            Self::Value(shape, _) => *shape,
            Self::Memory(..) => Shape::POINTER,
        }
    }

    #[inline]
    pub(in crate::hsa) fn memory(&self) -> Option<(&'a Arc<Allocation>, Use)> {
        match *self {
            Self::Value(..) => None,
            Self::Memory(region, how) => Some((region.allocation, how)),
        }
    }
}

mod sealed {
    pub trait Argument {
        fn erase(&self) -> super::Argument<'_>;
    }

    pub trait Arguments {
        fn erase(&self) -> impl AsRef<[super::Argument<'_>]>;
    }
}

#[diagnostic::do_not_recommend]
impl<T: NoUninit> KernelArgument for T {}

impl<T: NoUninit> sealed::Argument for T {
    #[inline]
    fn erase(&self) -> Argument<'_> {
        Argument::Value(Shape::of::<T>(), bytemuck::bytes_of(self))
    }
}

macro_rules! memory_arguments {
    ($($type:ty: $how:ident, |$this:ident| $view:expr;)*) => {$(
        impl<T: Pod> KernelArgument for $type {}

        impl<T: Pod> sealed::Argument for $type {
            #[inline]
            fn erase(&self) -> Argument<'_> {
                let $this = self;
                Argument::Memory($view.region, Use::$how)
            }
        }
    )*};
}

memory_arguments! {
    &Buffer<T>: Read, |buffer| buffer.view();
    BufferView<'_, T>: Read, |view| view;
    &BufferView<'_, T>: Read, |view| view;
    &BufferViewMut<'_, T>: Read, |view| view.0;
    &mut Buffer<T>: Write, |buffer| Buffer::view(buffer);
    BufferViewMut<'_, T>: Write, |view| view.0;
    &mut BufferViewMut<'_, T>: Write, |view| view.0;
}

// Shared, a list that writes a buffer could be dispatched by two threads at once.
impl DispatchArguments for &mut Vec<Box<dyn KernelArgument + '_>> {}

impl sealed::Arguments for &mut Vec<Box<dyn KernelArgument + '_>> {
    fn erase(&self) -> impl AsRef<[Argument<'_>]> {
        self.iter().map(|it| it.erase()).collect::<Vec<_>>()
    }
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
        impl<$($name: KernelArgument),*> DispatchArguments for ($($name,)*) {}

        impl<$($name: KernelArgument),*> sealed::Arguments for ($($name,)*) {
            #[inline(always)]
            #[allow(non_snake_case)]
            fn erase(&self) -> impl AsRef<[Argument<'_>]> {
                let ($($name,)*) = self;
                [$($name.erase()),*]
            }
        }
    };
}

tuples!(
    A31 A30 A29 A28 A27 A26 A25 A24 A23 A22 A21 A20 A19 A18 A17 A16
    A15 A14 A13 A12 A11 A10 A9 A8 A7 A6 A5 A4 A3 A2 A1 A0
);
