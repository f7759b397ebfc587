//! Launching a kernel.

use std::ptr;

use hip_sys::hipError_t;

use super::function::Function;
#[cfg(doc)]
use crate::Error;
use crate::Result;
use crate::hip::graph::shared_arguments;
use crate::hip::memory::allocation::Region;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::status::has_code;
use crate::hip::stream::handle::Stream;
use crate::kernel::arguments::{LaunchArguments, Packed};
use crate::kernel::dimensions::LaunchConfig;
use crate::runtime::call::call;

/// A kernel together with a launch configuration. Launching it is the same as [`Function::launch`].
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
        mut arguments: impl LaunchArguments<K>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        arguments.pack(|packed| unsafe { self.enqueue(stream, &config, &packed) })
    }

    /// Pairs the kernel with `config`, which is checked now. See [`PreparedLaunch`].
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
        if self.0.syncs_grid {
            let problem = "it waits for its whole grid, which needs `launch_cooperative`";
            return Err(self.0.checks.refuse(problem));
        }
        self.0.printing.check()?;
        self.0.checks.config(config)
    }

    #[inline]
    pub(super) fn check_stream(&self, stream: &Stream) -> Result<()> {
        let (ours, other) = (self.device(), stream.device());
        if ours == other {
            return Ok(());
        }
        let problem = format!("it is on {ours}, but the stream is on {other}");
        Err(self.0.checks.refuse(problem))
    }

    #[inline]
    pub(super) fn check_arguments(&self, packed: &Packed<'_>) -> Result<()> {
        let ours = self.device();
        self.0.checks.arguments(packed, |region: Region<'_>| {
            (!region.is_reachable_from(ours))
                .then(|| explain_unreachable(region.allocation.device, ours))
        })
    }

    /// # Safety
    /// As for [`Function::launch`].
    unsafe fn enqueue(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        packed: &Packed<'_>,
    ) -> Result<()> {
        self.check_config(config)?;
        self.check_stream(stream)?;
        self.check_arguments(packed)?;

        let mut hip = stream.begin_launch()?;
        hip.runs(self.module())?;
        for (region, access) in self.0.checks.buffers(packed) {
            hip.uses(region, access)?;
        }
        self.0.printing.before_launch();
        let (grid, block) = (config.grid(), config.block());
        let mut made_current = None;
        loop {
            let _apart = shared_arguments::lock(self.device(), !hip.is_live());
            // SAFETY: the device, the configuration and the arguments are checked, and HIP copies
            // the arguments. The rest is the caller's promise.
            let result = unsafe {
                call!(hip.hipModuleLaunchKernel(
                    self.as_raw(),
                    grid.x(),
                    grid.y(),
                    grid.z(),
                    block.x(),
                    block.y(),
                    block.z(),
                    config.shared_bytes() as u32,
                    hip.raw_stream(),
                    packed.as_params(),
                    ptr::null_mut(),
                ))
            };
            // `Workaround::LaunchNeedsCurrentDevice`: HIP returns this error, before it does
            // anything, if another device is current. So make ours current and try again.
            let is_not_current = |error| has_code(error, hipError_t::hipErrorInvalidHandle);
            if made_current.is_some() || !result.as_ref().is_err_and(is_not_current) {
                break result?;
            }
            made_current = Some(self.device().enter()?);
        }
        drop(made_current);
        (hip.recording()).map_or(Ok(()), |recording| recording.add_launch(self.name()))
    }
}

#[cold]
fn explain_unreachable(owner: Device, ours: Device) -> String {
    format!("is on {owner}, but the kernel is on {ours}: copy it there, or enable peer access")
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
        // SAFETY: the caller's promise.
        unsafe { self.function.launch(stream, self.config, arguments) }
    }
}
