//! A seeded sequence of random numbers, and fills from it.

use std::ffi::c_void;
use std::{fmt, ptr};

use bytemuck::Pod;
use rocm_loader::Library;
use rocrand_sys::{Rocrand, rocrand_generator, rocrand_rng_type};

use super::element::{Distribution, Real};
#[cfg(doc)]
use crate::Error;
use crate::Result;
use crate::hip::foreign::{self, Inside, Object, Work};
use crate::hip::{Device, DeviceViewMut, Stream};
use crate::runtime::call::call;
use crate::runtime::startup;

/// A seeded sequence of 32-bit integers, and a position in it. Each fill uses the next integers.
///
/// | Fill | Integers used |
/// |---|---|
/// | Integers, or uniform `f32` | One for each element |
/// | Uniform `f64` | Two for each element |
/// | Normal or log-normal | Two for each pair of `f32`, and four for each pair of `f64` |
///
/// An odd length is rounded up to whole pairs. A view that is not aligned to 16 bytes counts as two
/// fills, split at the first aligned address.
///
/// ```no_run
/// # let device = rocm_safe::hip::Device::new(0)?;
/// # let stream = device.create_stream()?;
/// let mut generator = rocm_safe::rand::Generator::philox(device, 0)?;
/// let mut x = stream.alloc::<u32>(3)?;
/// generator.fill_integers(&stream, x.slice_mut(..2)?)?;
/// assert_eq!((generator.seed(), generator.offset()), (0, 2));
///
/// // Go back, as one does from a checkpoint.
/// generator.set_offset(1);
/// generator.fill_integers(&stream, x.slice_mut(2..)?)?;
/// assert_eq!(stream.download(&x)?, [0x6627e8d5, 0xe169c58d, 0xe169c58d]);
///
/// generator.set_seed(7);
/// assert_eq!((generator.seed(), generator.offset()), (7, 0));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// Dropping it waits for all work on its GPU.
#[doc(alias = "CudaRng", alias = "rocrand_generator")]
#[doc(alias = "rocrand_destroy_generator", alias = "rocrand_set_stream")]
pub struct Generator {
    library: &'static Rocrand,
    /// Philox keeps no state on the GPU. So fills need not be ordered with each other, and a graph
    /// need not keep this alive.
    object: Object,
    seed: u64,
    offset: u64,
}

/// rocRAND's kernels store this many bytes at a time.
const VECTOR_BYTES: usize = 16;

impl Generator {
    /// Philox4x32-10 on `device`, with `seed` as its key. Its integers are the same on every GPU
    /// and release, and it can jump to any offset at no cost.
    ///
    /// # Errors
    /// [`Error::LibraryNotFound`] when the installation lacks rocRAND, and [`Error::NotSupported`]
    /// when that has no code for the GPU, or before ROCm 7.2 for any GPU that HIP sees.
    #[doc(alias("rocrand_create_generator", "rocrand_initialize_generator"))]
    pub fn philox(device: Device, seed: u64) -> Result<Self> {
        let library = foreign::load(Library::Rocrand, device, rocrand_sys::load)?;
        let inside = Inside::new(device)?;
        let engine = rocrand_rng_type::ROCRAND_RNG_PSEUDO_PHILOX4_32_10;
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local, and the new generator is ours to destroy.
        let object = unsafe {
            call!(library.rocrand_create_generator(&mut raw, engine))?;
            Object::new(device, raw.cast(), destroy)
        };
        // Newer releases allocate here, which the first fill would otherwise do.
        // SAFETY: the generator is alive.
        inside.allocating(|| unsafe { call!(library.rocrand_initialize_generator(raw)) })?;
        Ok(Self {
            library,
            object,
            seed,
            offset: 0,
        })
    }

    /// The GPU that it works on.
    pub fn device(&self) -> Device {
        self.object.device()
    }

    /// The seed, which selects the sequence.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Selects another sequence, and resets the offset to 0.
    #[doc(alias = "rocrand_set_seed")]
    pub fn set_seed(&mut self, seed: u64) {
        (self.seed, self.offset) = (seed, 0);
    }

    /// The position in the sequence, in integers, at which the next fill starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Moves to another position in the sequence.
    #[doc(alias = "rocrand_set_offset")]
    pub fn set_offset(&mut self, offset: u64) {
        self.offset = offset;
    }

    /// Fills `destination` with the sequence's integers.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the stream or the buffer is on another GPU.
    #[doc(alias = "rocrand_generate")]
    pub fn fill_integers<'a>(
        &mut self,
        stream: &Stream,
        destination: impl Into<DeviceViewMut<'a, u32>>,
    ) -> Result<()> {
        let library = self.library;
        self.fill(stream, destination.into(), 1, |raw, to, len| {
            // SAFETY: `fill` gives a live generator, and elements that its stream may write.
            unsafe { call!(library.rocrand_generate(raw, to.cast(), len)) }
        })
    }

    /// Fills `destination` from the uniform distribution on (0, 1].
    ///
    /// ```no_run
    /// # let device = rocm_safe::hip::Device::new(0)?;
    /// # let stream = device.create_stream()?;
    /// # let mut generator = rocm_safe::rand::Generator::philox(device, 1)?;
    /// let mut x = stream.alloc::<f64>(7)?;
    /// generator.fill_uniform(&stream, &mut x)?;
    /// assert!(stream.download(&x)?.iter().all(|&x| 0.0 < x && x <= 1.0));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the stream or the buffer is on another GPU.
    #[doc(alias("rocrand_generate_uniform", "rocrand_generate_uniform_double"))]
    #[doc(alias = "fill_with_uniform")]
    pub fn fill_uniform<'a, T: Real>(
        &mut self,
        stream: &Stream,
        destination: impl Into<DeviceViewMut<'a, T>>,
    ) -> Result<()> {
        self.fill_real(stream, destination.into(), Distribution::Uniform)
    }

    /// Fills `destination`, of any length, from the normal distribution with this mean and standard
    /// deviation. [The module](crate::rand) has an example.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the stream or the buffer is on another GPU.
    #[doc(alias("rocrand_generate_normal", "rocrand_generate_normal_double"))]
    #[doc(alias = "fill_with_normal")]
    pub fn fill_normal<'a, T: Real>(
        &mut self,
        stream: &Stream,
        destination: impl Into<DeviceViewMut<'a, T>>,
        mean: T,
        deviation: T,
    ) -> Result<()> {
        let distribution = Distribution::Normal(mean, deviation);
        self.fill_real(stream, destination.into(), distribution)
    }

    /// Fills `destination` with numbers whose logarithms are normal, with this mean and standard
    /// deviation.
    ///
    /// ```no_run
    /// # let device = rocm_safe::hip::Device::new(0)?;
    /// # let stream = device.create_stream()?;
    /// # let mut generator = rocm_safe::rand::Generator::philox(device, 1)?;
    /// let mut x = stream.alloc::<f32>(7)?;
    /// generator.fill_log_normal(&stream, &mut x, 3.0, 0.01)?;
    /// assert!(stream.download(&x)?.iter().all(|x| (x.ln() - 3.0).abs() < 0.1));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the stream or the buffer is on another GPU.
    #[doc(alias = "rocrand_generate_log_normal")]
    #[doc(alias("rocrand_generate_log_normal_double", "fill_with_log_normal"))]
    pub fn fill_log_normal<'a, T: Real>(
        &mut self,
        stream: &Stream,
        destination: impl Into<DeviceViewMut<'a, T>>,
        mean: T,
        deviation: T,
    ) -> Result<()> {
        let distribution = Distribution::LogNormal(mean, deviation);
        self.fill_real(stream, destination.into(), distribution)
    }

    fn fill_real<T: Real>(
        &mut self,
        stream: &Stream,
        destination: DeviceViewMut<'_, T>,
        distribution: Distribution<T>,
    ) -> Result<()> {
        let library = self.library;
        let group = match distribution {
            Distribution::Uniform => 1,
            Distribution::Normal(..) | Distribution::LogNormal(..) => 2,
        };
        self.fill(stream, destination, group, |raw, to, len| {
            // SAFETY: `fill` gives a live generator, and elements that its stream may write.
            unsafe { T::generate(library, raw, to, len, distribution) }
        })
    }

    /// `generate` makes `group` elements at a time, from one integer for each 4 of their bytes.
    fn fill<T: Pod>(
        &mut self,
        stream: &Stream,
        mut destination: DeviceViewMut<'_, T>,
        group: usize,
        generate: impl Fn(rocrand_generator, *mut T, usize) -> Result<()>,
    ) -> Result<()> {
        let (library, raw) = (self.library, self.object.raw());
        let mut work = Work::begin(stream, "the generator", self.device())?;
        let (start, len) = (work.writes(&mut destination)?, destination.len());
        // SAFETY: both are alive, and `&mut self` keeps other calls away.
        unsafe {
            call!(library.rocrand_set_stream(raw, work.raw_stream()))?;
            call!(library.rocrand_set_seed(raw, self.seed))?;
        }
        work.forget_last_error();
        let integers = |len: usize| len.next_multiple_of(group) * (size_of::<T>() / 4);
        // `Workaround::UnalignedFillRepeats`: the elements before the first aligned address get a fill
        // of their own.
        let head = start.addr().wrapping_neg() % VECTOR_BYTES / size_of::<T>();
        let needs_own_fill = integers(head) != head;
        let head = if needs_own_fill { head.min(len) } else { 0 };
        for (to, len) in [(start, head), (start.wrapping_add(head), len - head)] {
            if len > 0 {
                // SAFETY: as above.
                unsafe { call!(library.rocrand_set_offset(raw, self.offset))? };
                work.launch(|| generate(raw, to, len))?;
                self.offset = self.offset.wrapping_add(integers(len) as u64);
            }
        }
        Ok(())
    }
}

/// # Safety
/// `raw` is a generator that nothing uses any more.
unsafe fn destroy(raw: *mut c_void) -> Result<()> {
    let library = rocrand_sys::load().map_err(startup::load_error)?;
    // SAFETY: the caller's promise.
    unsafe { call!(library.rocrand_destroy_generator(raw.cast())) }
}

impl fmt::Debug for Generator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generator")
            .field("device", &self.device())
            .field("seed", &self.seed)
            .field("offset", &self.offset)
            .finish()
    }
}
