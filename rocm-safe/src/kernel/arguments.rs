//! What can be passed to a kernel, through HIP or HSA.

use std::ffi::c_void;
use std::fmt::Debug;
use std::slice;

use bytemuck::{NoUninit, Pod};

use self::sealed::{Optional, Plain};
use super::signature::Shape;
use crate::types::address::DeviceAddress;
use crate::types::view::{Access, Memory, Region, View, ViewMut};

/// One argument of a kernel.
///
/// | Parameter | Argument |
/// |---|---|
/// | a number | the same kind of number, of either signedness |
/// | a struct by value | a [`Pod`] struct of the same size; derive it with `bytemuck` |
/// | `bool`, or an enum | `bool`, or an integer or [`NoUninit`] enum of the same size |
/// | `__half`, `__hip_bfloat16` | `half::f16`, `half::bf16`, with that crate's feature `bytemuck` |
/// | `const T*` | `&buffer`, or a view from `buffer.slice(..)` |
/// | `T*` | `&mut buffer`, or a view from `buffer.slice_mut(..)` |
/// | a pointer that may be null | an `Option` of one of those |
/// | a pointer from another library, or one inside a struct | a `DeviceAddress` |
///
/// An integer literal with no suffix is an `i32`, and a float an `f64`. The types of `half` can be
/// the elements of buffers too. A HIP launch takes HIP's buffers, and an HSA dispatch takes HSA's.
///
/// A launch [checks these types](crate::manual::kernels#type-checks), where the code records them.
///
/// You never write `K`. It is inferred, and only exists so that `Option` can implement this trait.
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
/// [`ArgumentList`](super::argument_list::ArgumentList). One argument alone is `(x,)`.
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

/// A buffer that a kernel uses, without its types.
#[derive(Clone, Copy, Debug)]
pub(super) struct Buffer<'a> {
    /// The `Arc` of HIP's or HSA's allocation.
    allocation: &'a (dyn Debug + Send + Sync),
    is_hip: bool,
    offset: usize,
    bytes: usize,
    pub(super) access: Access,
}

impl<'a> Buffer<'a> {
    /// `None` if the buffer belongs to another library than `M` does.
    #[inline]
    pub(super) fn region<M: Memory>(self) -> Option<Region<'a, M>> {
        (self.is_hip == M::IS_HIP).then(|| Region {
            // SAFETY: it was made from an `&Arc<M>`, as each library has one `Memory`.
            allocation: unsafe { &*std::ptr::from_ref(self.allocation).cast() },
            offset: self.offset,
            bytes: self.bytes,
        })
    }
}

/// An argument without its type.
#[derive(Clone, Copy, Debug)]
pub struct Argument<'a> {
    pub(super) shape: Shape,
    /// The address of `buffer`, or 0. An `ArgumentList` keeps its values here too.
    pub(super) word: usize,
    pub(super) buffer: Option<Buffer<'a>>,
}

impl<'a> Argument<'a> {
    #[inline]
    fn empty(shape: Shape) -> Self {
        Self {
            shape,
            word: 0,
            buffer: None,
        }
    }

    #[inline]
    pub(crate) fn of_view<T: Pod, M: Memory>(view: View<'a, T, M>, access: Access) -> Self {
        let region = view.region;
        Self {
            shape: Shape::of_buffer::<T>(),
            word: region.address().expose_provenance(),
            buffer: Some(Buffer {
                allocation: region.allocation,
                is_hip: M::IS_HIP,
                offset: region.offset,
                bytes: region.bytes,
                access,
            }),
        }
    }
}

/// The arguments of one launch, in the same form whether they came from a tuple or a list.
#[derive(Debug)]
pub struct Packed<'a> {
    pub(super) arguments: &'a [Argument<'a>],
    /// Buffers that the kernel reaches through addresses inside its values or other buffers.
    pub(super) indirect: &'a [Buffer<'a>],
    /// The exposed address of each argument's bytes, which stay valid for `'a`.
    pub(super) locations: &'a [usize],
}

impl<'a> Packed<'a> {
    /// The bytes of each argument.
    #[inline]
    pub(crate) fn values(&self) -> impl Iterator<Item = &'a [u8]> {
        (self.arguments.iter().zip(self.locations)).map(|(argument, &location)| {
            let start = std::ptr::with_exposed_provenance(location);
            // SAFETY: each location holds a value of its argument's size.
            unsafe { slice::from_raw_parts(start, argument.shape.size()) }
        })
    }

    /// The `kernelParams` of a HIP launch, which HIP only reads.
    #[inline]
    pub(crate) fn as_params(&self) -> *mut *mut c_void {
        self.locations.as_ptr().cast_mut().cast()
    }
}

pub(crate) mod sealed {
    use super::Packed;

    #[derive(Debug)]
    pub enum Plain {}

    /// Rust refuses an `impl` for `Option` beside one for every `Pod`, unless their traits differ.
    #[derive(Debug)]
    pub enum Optional {}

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
        fn pack<R>(&mut self, then: impl FnOnce(Packed<'_>) -> R) -> R;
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
            .map_or(Argument::empty(Shape::of::<DeviceAddress>()), A::erase)
    }

    #[inline]
    fn into_erased<'a>(self) -> Argument<'a>
    where
        Self: 'a,
    {
        self.map_or(
            Argument::empty(Shape::of::<DeviceAddress>()),
            A::into_erased,
        )
    }
}

/// Makes types that borrow a buffer into kernel arguments. `$view` gives the borrowed range.
macro_rules! memory_arguments {
    ($([$($generics:tt)*] $type:ty: $access:ident, |$this:ident| $view:expr;)*) => {$(
        const _: () = {
            use $crate::kernel::arguments::{Argument, KernelArgument, MemoryArgument, sealed};
            use $crate::types::view::Access;

            impl<$($generics)*> KernelArgument for $type {}

            impl<$($generics)*> MemoryArgument for $type {}

            impl<$($generics)*> sealed::Argument<sealed::Plain> for $type {
                #[inline]
                fn erase(&self) -> Argument<'_> {
                    let $this = self;
                    Argument::of_view($view, Access::$access)
                }

                #[inline]
                fn into_erased<'a>(self) -> Argument<'a>
                where
                    Self: 'a,
                {
                    let $this = self;
                    Argument::of_view($view, Access::$access)
                }
            }
        };
    )*};
    ($buffer:ident) => {
        $crate::kernel::arguments::memory_arguments! {
            [T: bytemuck::Pod] &$buffer<T>: Read, |buffer| buffer.view();
            [T: bytemuck::Pod] &mut $buffer<T>: Write, |buffer| $buffer::view(buffer);
        }
    };
}
pub(crate) use memory_arguments;

memory_arguments! {
    [T: Pod, M: Memory] View<'_, T, M>: Read, |view| view.to_owned();
    [T: Pod, M: Memory] &View<'_, T, M>: Read, |view| View::clone(view);
    [T: Pod, M: Memory] &ViewMut<'_, T, M>: Read, |view| view.0;
    [T: Pod, M: Memory] ViewMut<'_, T, M>: Write, |view| view.0;
    [T: Pod, M: Memory] &mut ViewMut<'_, T, M>: Write, |view| view.0;
}

/// Where the bytes of a tuple's argument are: in the tuple for a value, and in `address` otherwise.
#[inline]
fn location(bytes: Option<&[u8]>, address: &usize) -> usize {
    let bytes = bytes.unwrap_or(bytemuck::bytes_of(address));
    bytes.as_ptr().expose_provenance()
}

macro_rules! tuples {
    () => {
        tuples!(@one);
    };
    ($first:ident $kind:ident $($rest:ident)*) => {
        tuples!(@one $first $kind $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($name:ident $kind:ident)*) => {
        impl<$($kind, $name: KernelArgument<$kind>),*> LaunchArguments<($($kind,)*)>
            for ($($name,)*) {}

        impl<$($kind, $name: KernelArgument<$kind>),*> sealed::Arguments<($($kind,)*)>
            for ($($name,)*)
        {
            #[inline(always)]
            #[allow(non_snake_case)]
            fn pack<R>(&mut self, then: impl FnOnce(Packed<'_>) -> R) -> R {
                let ($($name,)*) = &*self;
                let arguments = [$($name.erase()),*];
                $(let $name = ($name.value_bytes(), $name.erase().word);)*
                then(Packed {
                    arguments: &arguments,
                    indirect: &[],
                    locations: &[$(location($name.0, &$name.1)),*],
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
