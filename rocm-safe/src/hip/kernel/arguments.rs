//! What can be passed to a kernel.

use std::ffi::c_void;

use bytemuck::{NoUninit, Pod};

use self::sealed::{Optional, Plain};
use crate::code_object::signature::Shape;
use crate::hip::memory::allocation::Region;
use crate::hip::stream::order::Access;
use crate::hip::{DeviceBuffer, DeviceView, DeviceViewMut, ManagedBuffer};
pub use crate::types::address::DeviceAddress;

/// One argument of a kernel.
///
/// | Parameter | Argument |
/// |---|---|
/// | a number, or a struct by value | any [`Pod`] of the same size; derive it with `bytemuck` |
/// | `bool`, or an enum | `bool`, or any other [`NoUninit`] of the same size |
/// | `__half`, `__hip_bfloat16` | `half::f16`, `half::bf16`, with that crate's feature `bytemuck` |
/// | `const T*` | `&buffer`, or a [`DeviceView`] |
/// | `T*` | `&mut buffer`, or a [`DeviceViewMut`] |
/// | a pointer that may be null | an `Option` of one of those |
/// | a pointer of other code, or one in a struct | a [`DeviceAddress`] |
///
/// An integer literal with no suffix is an `i32`, and a float an `f64`. The types of `half` can be
/// the elements of buffers too. `K` is inferred: it only keeps an `Option` apart from a value.
///
/// ```no_run
/// use rocm_safe::hip::{self, Device, DeviceBuffer, LaunchConfig};
///
/// const SOURCE: &str = r#"
/// extern "C" __global__ void shift(float* x, const float* bias, bool twice) {
///     *x = (*x + (bias ? *bias : 0)) * (twice ? 2 : 1);
/// }"#;
/// let device = Device::new(0)?;
/// let shift = device.load_module(hip::compile(SOURCE, device.target()?)?)?.function("shift")?;
/// let stream = device.create_stream()?;
/// let mut x = stream.upload(&[3.0f32])?;
/// let bias: Option<&DeviceBuffer<f32>> = None;
/// // SAFETY: the kernel takes these types, and uses one element.
/// unsafe { shift.launch(&stream, LaunchConfig::new(1, 1), (&mut x, bias, true))? };
/// assert_eq!(stream.download(&x)?, [6.0]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel",
    note = "pass a `Pod` value, a `bool`, a `&` or `&mut` to a device buffer, a view of one, or an `Option` of those"
)]
#[doc(
    alias = "PushKernelArg",
    alias = "DeviceRepr",
    alias = "ValidAsZeroBits"
)]
#[doc(alias = "f16", alias = "bf16", alias = "half")]
pub trait KernelArgument<K = Plain>: sealed::Argument<K> {}

/// A [`KernelArgument`] that borrows device memory: a `&` or `&mut` to a buffer, or a view.
pub trait MemoryArgument: KernelArgument {}

/// The arguments of a launch: a tuple of up to 32 [`KernelArgument`]s, or a `&mut` to an
/// [`ArgumentList`](crate::hip::ArgumentList). One argument alone is `(x,)`.
///
/// `K` is inferred. A function that only passes arguments on can take `<K>` and
/// `impl LaunchArguments<K>`.
///
/// ```no_run
/// use rocm_safe::hip::{Device, Function, LaunchArguments, LaunchConfig, Stream};
///
/// unsafe fn launch_once<K>(f: &Function, on: &Stream, arguments: impl LaunchArguments<K>) {
///     // SAFETY: the caller's promise.
///     unsafe { f.launch(on, LaunchConfig::new(1, 1), arguments) }.unwrap();
/// }
///
/// let device = Device::new(0)?;
/// # let path = "data/code_objects/kernels-v5.co";
/// let saxpy = device.load_module_file(path)?.function("saxpy")?;
/// let stream = device.create_stream()?;
/// let (x, mut y) = (stream.upload(&[3.0f32])?, stream.upload(&[1.0f32])?);
/// // SAFETY: the kernel takes these types, and uses one element.
/// unsafe { launch_once(&saxpy, &stream, (2.0f32, &x, &mut y, 1u32)) };
/// assert_eq!(stream.download(&y)?, [7.0]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple of kernel arguments",
    note = "one argument alone is written `(x,)`, and a list `&mut list`"
)]
pub trait LaunchArguments<K>: sealed::Arguments<K> {}

/// [`LaunchArguments`] that have no `Option` in a tuple, for a bound that needs no `K`.
pub trait KernelArguments: sealed::Kinds + LaunchArguments<<Self as sealed::Kinds>::Plain> {}

/// Memory of ours that a kernel touches.
#[derive(Clone, Copy, Debug)]
pub struct Memory<'a> {
    pub(super) region: Region<'a>,
    pub(super) access: Access,
}

/// An argument without its type.
#[derive(Clone, Copy, Debug)]
pub struct Argument<'a> {
    pub(super) shape: Shape,
    /// The address of `memory`, or 0. A list keeps its values here too.
    pub(super) word: usize,
    pub(super) memory: Option<Memory<'a>>,
}

impl<'a> Argument<'a> {
    #[inline]
    fn empty(shape: Shape) -> Self {
        Self {
            shape,
            word: 0,
            memory: None,
        }
    }

    #[inline]
    fn memory(region: Region<'a>, access: Access) -> Self {
        Self {
            shape: Shape::POINTER,
            word: region.address().expose_provenance(),
            memory: Some(Memory { region, access }),
        }
    }
}

/// The arguments of one launch.
#[derive(Debug)]
pub struct Lent<'a> {
    pub(super) arguments: &'a [Argument<'a>],
    /// What the kernel reaches through addresses in its values or its buffers.
    pub(super) indirect: &'a [Memory<'a>],
    /// HIP's array: where each argument's bytes are.
    pub(super) locations: *mut *mut c_void,
}

impl Lent<'_> {
    #[inline(always)]
    pub(super) fn shapes(&self) -> impl ExactSizeIterator<Item = Shape> {
        self.arguments.iter().map(|argument| argument.shape)
    }

    /// Visits all that the kernel touches, with the index of each that is an argument.
    #[inline(always)]
    pub(super) fn each_memory<E>(
        &self,
        mut visit: impl FnMut(Option<usize>, Memory<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        for (index, argument) in self.arguments.iter().enumerate() {
            if let Some(memory) = argument.memory {
                visit(Some(index), memory)?;
            }
        }
        for memory in self.indirect {
            visit(None, *memory)?;
        }
        Ok(())
    }
}

pub(super) mod sealed {
    use super::Lent;

    #[derive(Debug)]
    pub enum Plain {}

    /// Rust refuses an `impl` for `Option` beside one for every `Pod`, unless their traits differ.
    #[derive(Debug)]
    pub enum Optional {}

    pub trait Kinds {
        type Plain;
    }

    pub trait Argument<K> {
        fn erase(&self) -> super::Argument<'_>;

        /// As [`Argument::erase`], for as long as the memory is borrowed.
        fn into_erased<'a>(self) -> super::Argument<'a>
        where
            Self: Sized + 'a;

        /// The bytes of a value. Memory has none but its address.
        #[inline]
        fn value_bytes(&self) -> Option<&[u8]> {
            None
        }
    }

    pub trait Arguments<K> {
        fn lend<R>(&mut self, to: impl FnOnce(Lent<'_>) -> R) -> R;
    }
}

#[diagnostic::do_not_recommend]
impl<T: NoUninit> KernelArgument for T {}

impl<T: NoUninit> sealed::Argument<Plain> for T {
    #[inline]
    fn erase(&self) -> Argument<'_> {
        sealed::Argument::<Plain>::into_erased(*self)
    }

    #[inline]
    fn into_erased<'a>(self) -> Argument<'a> {
        Argument::empty(Shape::of::<T>())
    }

    #[inline]
    fn value_bytes(&self) -> Option<&[u8]> {
        Some(bytemuck::bytes_of(self))
    }
}

impl<A: MemoryArgument> KernelArgument<Optional> for Option<A> {}

impl<A: MemoryArgument> sealed::Argument<Optional> for Option<A> {
    #[inline]
    fn erase(&self) -> Argument<'_> {
        self.as_ref()
            .map_or(Argument::empty(Shape::POINTER), A::erase)
    }

    #[inline]
    fn into_erased<'a>(self) -> Argument<'a>
    where
        Self: 'a,
    {
        self.map_or(Argument::empty(Shape::POINTER), A::into_erased)
    }
}

macro_rules! memory_arguments {
    ($($type:ty: $access:ident, |$this:ident| $view:expr;)*) => {$(
        impl<T: Pod> KernelArgument for $type {}

        impl<T: Pod> MemoryArgument for $type {}

        impl<T: Pod> sealed::Argument<Plain> for $type {
            #[inline]
            fn erase(&self) -> Argument<'_> {
                let $this = self;
                Argument::memory($view.region, Access::$access)
            }

            #[inline]
            fn into_erased<'a>(self) -> Argument<'a>
            where
                Self: 'a,
            {
                let $this = self;
                Argument::memory($view.region, Access::$access)
            }
        }
    )*};
}

memory_arguments! {
    &DeviceBuffer<T>: Read, |buffer| buffer.view();
    &ManagedBuffer<T>: Read, |buffer| buffer.view();
    DeviceView<'_, T>: Read, |view| view;
    &DeviceView<'_, T>: Read, |view| view;
    &DeviceViewMut<'_, T>: Read, |view| view.0;
    &mut DeviceBuffer<T>: Write, |buffer| DeviceBuffer::view(buffer);
    &mut ManagedBuffer<T>: Write, |buffer| ManagedBuffer::view(buffer);
    DeviceViewMut<'_, T>: Write, |view| view.0;
    &mut DeviceViewMut<'_, T>: Write, |view| view.0;
}

/// Where HIP reads an argument of a tuple from.
#[inline(always)]
fn location(bytes: Option<&[u8]>, address: &usize) -> *mut c_void {
    let bytes = bytes.unwrap_or(bytemuck::bytes_of(address));
    bytes.as_ptr().cast_mut().cast()
}

macro_rules! tuples {
    () => {
        tuples!(@one);
    };
    ($first:ident $kind:ident $($rest:ident)*) => {
        tuples!(@one $first $kind $($rest)*);
        tuples!($($rest)*);
    };
    (@plain $name:ident) => {
        Plain
    };
    (@one $($name:ident $kind:ident)*) => {
        impl<$($name: KernelArgument),*> KernelArguments for ($($name,)*) {}

        impl<$($name),*> sealed::Kinds for ($($name,)*) {
            type Plain = ($(tuples!(@plain $name),)*);
        }

        impl<$($kind, $name: KernelArgument<$kind>),*> LaunchArguments<($($kind,)*)>
            for ($($name,)*) {}

        impl<$($kind, $name: KernelArgument<$kind>),*> sealed::Arguments<($($kind,)*)>
            for ($($name,)*)
        {
            #[inline(always)]
            #[allow(non_snake_case)]
            fn lend<R>(&mut self, to: impl FnOnce(Lent<'_>) -> R) -> R {
                let ($($name,)*) = &*self;
                let arguments = [$($name.erase()),*];
                $(let $name = ($name.value_bytes(), $name.erase().word);)*
                let locations: &mut [*mut c_void] = &mut [$(location($name.0, &$name.1)),*];
                to(Lent {
                    arguments: &arguments,
                    indirect: &[],
                    locations: locations.as_mut_ptr(),
                })
            }
        }
    };
}

tuples!(
    A31 K31 A30 K30 A29 K29 A28 K28 A27 K27 A26 K26 A25 K25 A24 K24
    A23 K23 A22 K22 A21 K21 A20 K20 A19 K19 A18 K18 A17 K17 A16 K16
    A15 K15 A14 K14 A13 K13 A12 K12 A11 K11 A10 K10 A9 K9 A8 K8
    A7 K7 A6 K6 A5 K5 A4 K4 A3 K3 A2 K2 A1 K1 A0 K0
);
