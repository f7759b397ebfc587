//! Launching a kernel.

use std::{fmt, ptr};

use hip_sys::{Hip, hipError_t, hipStream_t};

use crate::hip::graph::shared_arguments;
use crate::hip::kernel::arguments::{Lent, Memory};
use crate::hip::kernel::printf;
use crate::hip::runtime::status::has_code;
use crate::hip::{Device, Function, LaunchArguments, LaunchConfig, Stream};
use crate::runtime::call::call;
use crate::{Error, Result};

/// A kernel with a configuration that has been checked once.
///
/// ```no_run
/// # use rocm_safe::hip::{Device, LaunchConfig};
/// # let device = Device::new(0)?;
/// # let module = device.load_module_file("data/code_objects/kernels-v5.co")?;
/// # let stream = device.create_stream()?;
/// let saxpy = module.function("saxpy")?.prepare(LaunchConfig::new(1, 64))?;
/// let (x, mut y) = (stream.upload(&[1.0f32, 2.0])?, stream.alloc_zeroed::<f32>(2)?);
/// for a in [1.0f32, 10.0] {
///     // SAFETY: the kernel takes these types, and stays within the two elements.
///     unsafe { saxpy.launch(&stream, (a, &x, &mut y, 2u32))? };
/// }
/// assert_eq!(stream.download(&y)?, [11.0, 22.0]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct PreparedLaunch {
    function: Function,
    config: LaunchConfig,
}

impl Function {
    /// Puts the kernel on `stream`. The host does not wait, unless the module has buffered printf.
    ///
    /// `arguments` is a tuple of [`KernelArgument`](crate::hip::KernelArgument)s, or a `&mut` to an
    /// [`ArgumentList`](crate::hip::ArgumentList). Their number and sizes are checked against the
    /// kernel's metadata, which does not record types.
    ///
    /// ```no_run
    /// # use rocm_safe::hip::{Device, LaunchConfig};
    /// # let device = Device::new(0)?;
    /// # let module = device.load_module_file("data/code_objects/kernels-v5.co")?;
    /// # let stream = device.create_stream()?;
    /// // saxpy(float a, const float* x, float* y, unsigned n)
    /// let saxpy = module.function("saxpy")?;
    /// let (x, mut y) = (stream.upload(&[1.0f32, 2.0])?, stream.upload(&[5.0f32, 5.0])?);
    /// let config = LaunchConfig::for_elements(x.len(), 256)?;
    /// // SAFETY: the kernel takes these types, and stays within the two elements.
    /// unsafe { saxpy.launch(&stream, config, (3.0f32, &x, &mut y, 2u32))? };
    /// assert_eq!(stream.download(&y)?, [8.0, 11.0]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Safety
    /// The kernel is sound with these arguments: it takes them as the types that they are, stays
    /// within each buffer, and writes only those that are passed mutably. Any other memory that it
    /// reaches is valid, and not in conflicting use, until it ends. It does not wait for its whole
    /// grid, which takes [`launch_cooperative`](Self::launch_cooperative).
    ///
    /// Its `printf` calls avoid [what HIP misreads](crate::printf#what-hip-misreads).
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for what [`Function::prepare`] refuses; for arguments of the
    /// wrong number, size or kind; and for a stream or a buffer of another GPU.
    #[doc(alias = "hipModuleLaunchKernel", alias = "launch_builder")]
    #[inline]
    pub unsafe fn launch<K>(
        &self,
        stream: &Stream,
        config: LaunchConfig,
        arguments: impl LaunchArguments<K>,
    ) -> Result<()> {
        self.check_config(&config)?;
        // SAFETY: the configuration is checked; the rest is the caller's promise.
        unsafe { self.enqueue(stream, &config, arguments) }
    }

    /// Checks `config` once, for many launches. See [`PreparedLaunch`].
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a dimension that is 0 or too large, a block that the kernel's
    /// launch bounds forbid, too much shared memory, or a kernel that
    /// [needs a cooperative launch](Self::needs_cooperative_launch). [`Error::NotSupported`] for
    /// hostcall printf on a GPU that cannot serve it.
    pub fn prepare(&self, config: LaunchConfig) -> Result<PreparedLaunch> {
        self.check_config(&config)?;
        let function = self.clone();
        Ok(PreparedLaunch { function, config })
    }

    #[inline(always)]
    pub(super) fn check_config(&self, config: &LaunchConfig) -> Result<()> {
        if self.0.is_unusual {
            self.check_unusual()?;
        }
        self.check_bounds(config)
    }

    #[inline(never)]
    fn check_unusual(&self) -> Result<()> {
        if self.0.syncs_grid {
            return Err(
                self.refuse("it waits for its whole grid, which needs `launch_cooperative`")
            );
        }
        self.0.printing.check()
    }

    #[inline(always)]
    pub(super) fn check_bounds(&self, config: &LaunchConfig) -> Result<()> {
        let bounds = &self.0.bounds;
        (bounds.check(config)).map_err(|excess| self.refuse(bounds.explain(config, excess)))
    }

    #[inline(always)]
    pub(super) fn check_stream(&self, stream: &Stream) -> Result<()> {
        match stream.device() == self.device() {
            true => Ok(()),
            false => Err(self.refuse_stream(stream)),
        }
    }

    #[inline(always)]
    pub(super) fn check_arguments(&self, lent: &Lent<'_>) -> Result<()> {
        (self.0.signature.check(lent.shapes())).map_err(|mismatch| self.refuse(mismatch))?;
        lent.each_memory(|index, Memory { region, .. }| {
            match region.is_reachable_from(self.device()) {
                true => Ok(()),
                false => Err(self.refuse_memory(index, region.allocation.device)),
            }
        })
    }

    #[cold]
    #[inline(never)]
    pub(super) fn refuse(&self, problem: impl fmt::Display) -> Error {
        Error::invalid_argument(format!("cannot launch `{}`: {problem}", self.name()))
    }

    #[cold]
    fn refuse_stream(&self, stream: &Stream) -> Error {
        let (ours, other) = (self.device(), stream.device());
        self.refuse(format_args!(
            "it is on {ours}, but the stream is on {other}"
        ))
    }

    /// `index` is that of the argument, if the memory is one.
    #[cold]
    fn refuse_memory(&self, index: Option<usize>, other: Device) -> Error {
        let what = match index {
            Some(index) => format!("argument {}", index + 1),
            None => "a buffer given to `address_of`".to_owned(),
        };
        self.refuse(format_args!(
            "{what} is on {other}, but the kernel is on {}: copy it there, or enable peer access",
            self.device()
        ))
    }

    /// # Safety
    /// As for [`Function::launch`], and `config` is checked.
    #[inline(always)]
    unsafe fn enqueue<K>(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        mut arguments: impl LaunchArguments<K>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        arguments.lend(|lent| unsafe { self.enqueue_in_full(stream, config, lent) })
    }

    /// # Safety
    /// As for [`Function::enqueue`].
    #[inline(never)]
    unsafe fn enqueue_in_full(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        lent: Lent<'_>,
    ) -> Result<()> {
        let device = self.device();
        self.check_stream(stream)?;
        self.check_arguments(&lent)?;

        let mut hip = stream.begin_launch()?;
        hip.runs(self.module())?;
        lent.each_memory(|_, Memory { region, access }| hip.uses(region, access))?;
        let raw = hip.raw_stream();
        let is_captured = hip.recording().is_some();
        let launch = |hip: &Hip| {
            let _apart = shared_arguments::lock(device, is_captured);
            // SAFETY: the device and the arguments are checked; the rest is the caller's promise.
            unsafe { self.call(hip, raw, config, &lent) }
        };
        printf::around_launch(&self.0.printing, || match launch(&hip) {
            Err(error) if wants_its_device(&error) => launch(&*device.enter()?),
            result => result,
        })?;
        (hip.recording()).map_or(Ok(()), |recording| recording.add_launch(self.name()))
    }

    /// # Safety
    /// As for [`Function::enqueue`]. The stream is of the function's device, and the arguments
    /// match its signature.
    #[inline(always)]
    unsafe fn call(
        &self,
        hip: &Hip,
        stream: hipStream_t,
        config: &LaunchConfig,
        lent: &Lent<'_>,
    ) -> Result<()> {
        let (grid, block) = (config.grid(), config.block());
        // SAFETY: each location holds a value of its parameter's size, which HIP copies.
        unsafe {
            call!(hip.hipModuleLaunchKernel(
                self.as_raw(),
                grid.x(),
                grid.y(),
                grid.z(),
                block.x(),
                block.y(),
                block.z(),
                config.shared_bytes() as u32,
                stream,
                lent.locations,
                ptr::null_mut(),
            ))
        }
    }
}

/// `Workaround::LaunchNeedsCurrentDevice`: HIP refuses like this before it does anything.
#[cold]
fn wants_its_device(error: &Error) -> bool {
    has_code(error, hipError_t::hipErrorInvalidHandle)
}

impl PreparedLaunch {
    /// The kernel.
    pub fn function(&self) -> &Function {
        &self.function
    }

    /// The configuration.
    pub fn config(&self) -> LaunchConfig {
        self.config
    }

    /// As [`Function::launch`], with the prepared configuration.
    ///
    /// # Safety
    /// As for [`Function::launch`].
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for arguments of the wrong number, size or kind, and for a
    /// stream or a buffer of another GPU.
    #[doc(alias = "hipModuleLaunchKernel")]
    #[inline]
    pub unsafe fn launch<K>(
        &self,
        stream: &Stream,
        arguments: impl LaunchArguments<K>,
    ) -> Result<()> {
        let Self { function, config } = self;
        // SAFETY: `prepare` checked the configuration; the rest is the caller's promise.
        unsafe { function.enqueue(stream, config, arguments) }
    }
}
