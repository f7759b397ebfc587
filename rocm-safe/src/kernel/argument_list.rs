//! Arguments that are gathered while the program runs.

use std::fmt;

use super::arguments::{
    Argument, Buffer, KernelArgument, LaunchArguments, MemoryArgument, Packed, sealed,
};
use crate::types::address::DeviceAddress;
use crate::types::view::Access;

const WORD: usize = size_of::<usize>();

/// Any number of arguments, for a launch whose kernel is known only at run time.
///
/// A HIP launch or an HSA dispatch takes `&mut list` in place of a tuple, with the same checks and
/// ordering. It leaves the list unchanged, so you can launch it again. The list borrows its buffers until
/// it is dropped or [recycled](Self::recycle).
///
/// ```no_run
/// use rocm_safe::hip::{self, ArgumentList, Device, LaunchConfig};
///
/// const SOURCE: &str = r#"extern "C" __global__ void scale(float* x, float k) { *x *= k; }"#;
/// let device = Device::new(0)?;
/// let scale = device.load_module(hip::compile(SOURCE, device.target()?)?)?.function("scale")?;
/// let stream = device.create_stream()?;
///
/// // It borrows nothing, so it can be a field. Only the first launch allocates for it.
/// let mut spare: ArgumentList<'static> = ArgumentList::new();
/// for k in [2.0f32, 3.0] {
///     let mut x = stream.upload(&[5.0f32])?;
///     let mut list = std::mem::take(&mut spare);
///     list.push(&mut x).push(k);
///     // SAFETY: the kernel takes these types, and uses one element.
///     unsafe { scale.launch(&stream, LaunchConfig::new(1, 1), &mut list)? };
///     spare = list.recycle();
///     assert_eq!(stream.download(&x)?, [5.0 * k]);
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Default)]
#[doc(alias = "LaunchArgs", alias = "launch_builder", alias = "kernelParams")]
pub struct ArgumentList<'a> {
    /// A value is stored in its `word` if it fits. Otherwise `word` is its index in `wide`.
    arguments: Vec<Argument<'a>>,
    wide: Vec<usize>,
    indirect: Vec<Buffer<'a>>,
    /// Rewritten at each launch, because the other vectors may have moved.
    locations: Vec<usize>,
}

impl<'a> ArgumentList<'a> {
    /// An empty list. It has not allocated yet.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends an argument. A value is copied.
    #[doc(alias = "arg")]
    #[inline]
    pub fn push<K>(&mut self, argument: impl KernelArgument<K> + 'a) -> &mut Self {
        let word = argument.value_bytes().map(|bytes| self.keep(bytes));
        let erased = argument.into_erased();
        let word = word.unwrap_or(erased.word);
        self.arguments.push(Argument { word, ..erased });
        self
    }

    /// Appends a buffer that the kernel writes although you hold it only by `&`.
    ///
    /// A framework needs this when its tensors share one allocation, or when a kernel's input is
    /// also its output. The launch is ordered as a write, even if the code records no types.
    ///
    /// ```no_run
    /// use rocm_safe::hip::{ArgumentList, Device, LaunchConfig};
    ///
    /// let device = Device::new(0)?;
    /// # let path = "data/code_objects/kernels-v5.co";
    /// let saxpy = device.load_module_file(path)?.function("saxpy")?;
    /// let stream = device.create_stream()?;
    /// let x = stream.upload(&[3.0f32])?;
    /// let mut list = ArgumentList::new();
    /// list.push(2.0f32).push(&x).push_written(&x).push(1u32);
    /// // SAFETY: the kernel uses one element, which no other thread is reading.
    /// unsafe { saxpy.launch(&stream, LaunchConfig::new(1, 1), &mut list)? };
    /// assert_eq!(device.create_stream()?.download(&x)?, [9.0]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    pub fn push_written(&mut self, memory: impl MemoryArgument + 'a) -> &mut Self {
        let mut erased = memory.into_erased();
        if let Some(buffer) = &mut erased.buffer {
            buffer.access = buffer.access.max(Access::SharedWrite);
        }
        self.arguments.push(erased);
        self
    }

    /// Returns the address of a buffer, for you to put in a struct or a table of pointers.
    ///
    /// This adds no argument, but the launch checks and orders the buffer as if it were one. So
    /// call it also when the GPU already has the address, and ignore the result.
    ///
    /// ```no_run
    /// use rocm_safe::hip::{self, ArgumentList, Device, DeviceAddress, LaunchConfig};
    ///
    /// #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    /// #[repr(C)]
    /// struct Tensor { data: DeviceAddress, len: u64 }
    ///
    /// const SOURCE: &str = r#"
    /// struct Tensor { float* data; size_t len; };
    /// extern "C" __global__ void mark_end(Tensor t) { t.data[t.len - 1] = 1; }"#;
    /// let device = Device::new(0)?;
    /// let module = device.load_module(hip::compile(SOURCE, device.target()?)?)?;
    /// let stream = device.create_stream()?;
    /// let mut x = stream.alloc_zeroed::<f32>(2)?;
    ///
    /// let mut list = ArgumentList::new();
    /// let data = list.address_of(&mut x);
    /// list.push(Tensor { data, len: 2 });
    /// // SAFETY: the two structs are laid out alike, and the kernel stays within `x`.
    /// unsafe { module.function("mark_end")?.launch(&stream, LaunchConfig::new(1, 1), &mut list)? };
    /// assert_eq!(stream.download(&x)?, [0.0, 1.0]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    #[inline]
    pub fn address_of(&mut self, memory: impl MemoryArgument + 'a) -> DeviceAddress {
        let erased = memory.into_erased();
        self.indirect.extend(erased.buffer);
        DeviceAddress(erased.word)
    }

    /// The number of arguments.
    pub fn len(&self) -> usize {
        self.arguments.len()
    }

    /// Whether there are no arguments.
    pub fn is_empty(&self) -> bool {
        self.arguments.is_empty()
    }

    /// Empties the list and ends its borrows, but keeps its capacity for other buffers.
    #[doc(alias = "clear")]
    #[inline]
    #[must_use]
    pub fn recycle<'b>(mut self) -> ArgumentList<'b> {
        self.arguments.clear();
        self.wide.clear();
        self.indirect.clear();
        // SAFETY: only the lifetime changes, and nothing that has it is left.
        unsafe { std::mem::transmute::<Self, ArgumentList<'b>>(self) }
    }

    /// Copies a value, and gives the `word` of its argument.
    #[inline]
    fn keep(&mut self, bytes: &[u8]) -> usize {
        if bytes.len() <= WORD {
            return padded(bytes);
        }
        let index = self.wide.len();
        self.wide.extend(bytes.chunks(WORD).map(padded));
        index
    }
}

#[inline]
fn padded(bytes: &[u8]) -> usize {
    let mut word = [0; WORD];
    word[..bytes.len()].copy_from_slice(bytes);
    usize::from_ne_bytes(word)
}

// Not for `&`: two threads could then launch a list that writes a buffer at the same time.
impl LaunchArguments<()> for &mut ArgumentList<'_> {}

impl sealed::Arguments<()> for &mut ArgumentList<'_> {
    #[inline(always)]
    fn pack<R>(&mut self, then: impl FnOnce(Packed<'_>) -> R) -> R {
        let wide = self.wide.as_ptr();
        let location = |argument: &Argument<'_>| match argument.shape.is_wide() {
            true => wide.wrapping_add(argument.word).expose_provenance(),
            false => (&raw const argument.word).expose_provenance(),
        };
        self.locations.clear();
        self.locations.extend(self.arguments.iter().map(location));
        then(Packed {
            arguments: &self.arguments,
            indirect: &self.indirect,
            locations: &self.locations,
        })
    }
}

impl fmt::Debug for ArgumentList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shapes = self.arguments.iter().map(|it| it.shape.to_string());
        f.debug_list().entries(shapes).finish()
    }
}
