//! Launching a kernel.

use std::ffi::c_void;
use std::ptr;

use hip_sys::{Hip, hipError_t};

use crate::call::call;
use crate::code_object::ArgumentKind;
use crate::hip::kernel::arguments::Value;
use crate::hip::kernel::printf;
use crate::hip::runtime::status::has_code;
use crate::hip::{Function, KernelArguments, LaunchConfig, Stream};
use crate::{Error, Result};

/// A kernel with a configuration that has been checked once.
#[derive(Clone, Debug)]
pub struct PreparedLaunch {
    function: Function,
    config: LaunchConfig,
}

/// What a kernel expects in one place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::hip) enum Parameter {
    Pointer,
    Bytes(usize),
    /// HIP would take the bytes for one of its own objects, so no argument matches.
    OpenCl,
}

impl Parameter {
    pub(in crate::hip) fn of(argument: &crate::code_object::Argument) -> Self {
        match argument.kind() {
            ArgumentKind::Pointer => Self::Pointer,
            ArgumentKind::Value => Self::Bytes(argument.size_bytes()),
            ArgumentKind::Other => Self::OpenCl,
        }
    }

    #[inline]
    fn given(value: &Value<'_>) -> Self {
        match value {
            Value::Bytes(bytes) => Self::Bytes(bytes.len()),
            Value::Pointer(..) => Self::Pointer,
        }
    }

    fn describe(self) -> String {
        match self {
            Self::Pointer => "a buffer".into(),
            Self::Bytes(size) => format!("a value of {size} bytes"),
            Self::OpenCl => "an OpenCL object".into(),
        }
    }
}

impl Function {
    /// Puts the kernel on `stream`. The host does not wait, unless the module has buffered printf.
    ///
    /// `arguments` is a tuple of [`KernelArgument`](crate::hip::KernelArgument)s. Their number and
    /// sizes are checked against the kernel's metadata, which does not record types.
    ///
    /// # Safety
    /// The kernel is sound with these arguments: it takes them as the types that they are, stays
    /// within each buffer, and writes only those that are passed mutably. Any other memory that it
    /// reaches is valid, and not in conflicting use, until it ends.
    ///
    /// Its `printf` calls avoid [what HIP misreads](crate::printf#what-hip-misreads).
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for what [`Function::prepare`] refuses; for arguments of the
    /// wrong number, size or kind; and for a stream or a buffer of another GPU.
    #[doc(alias = "hipModuleLaunchKernel", alias = "launch_builder")]
    #[inline]
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        config: LaunchConfig,
        arguments: impl KernelArguments,
    ) -> Result<()> {
        self.check_config(&config)?;
        // SAFETY: the configuration is checked; the rest is the caller's promise.
        arguments.lend(|values, raw| unsafe { self.enqueue(stream, &config, values, raw) })
    }

    /// Checks `config` once, for many launches.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a dimension that is 0 or too large, a block that the kernel's
    /// launch bounds forbid, or too much shared memory. [`Error::NotSupported`] for hostcall
    /// printf on a GPU that cannot serve it.
    pub fn prepare(&self, config: LaunchConfig) -> Result<PreparedLaunch> {
        self.check_config(&config)?;
        let function = self.clone();
        Ok(PreparedLaunch { function, config })
    }

    #[inline]
    fn check_config(&self, config: &LaunchConfig) -> Result<()> {
        self.0.printing.check()?;
        (self.0.bounds.check(config)).map_err(|problem| self.refuse(problem))
    }

    #[cold]
    fn refuse(&self, problem: String) -> Error {
        Error::invalid_argument(format!("cannot launch `{}`: {problem}", self.name()))
    }

    #[inline(always)]
    fn check_arguments(&self, stream: &Stream, values: &[Value<'_>]) -> Result<(), String> {
        let (device, parameters) = (self.device(), &self.0.parameters);
        if stream.device() != device {
            return Err(format!(
                "it is on {device}, but the stream is on {}",
                stream.device()
            ));
        }
        if values.len() != parameters.len() {
            let (wanted, given) = (parameters.len(), values.len());
            return Err(format!("it takes {wanted} arguments, but got {given}"));
        }
        for (number, (value, wanted)) in (1..).zip(values.iter().zip(parameters)) {
            let given = Parameter::given(value);
            if given != *wanted {
                let (wanted, given) = (wanted.describe(), given.describe());
                return Err(format!(
                    "argument {number} must be {wanted}, but is {given}"
                ));
            }
            if let Value::Pointer(_, Some((region, _))) = value
                && !region.is_reachable_from(device)
            {
                return Err(format!(
                    "argument {number} is on {}, but the kernel is on {device}: \
                     copy it there, or enable peer access",
                    region.allocation.device
                ));
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Function::launch`]. `config` is checked, and `raw` points at `values`.
    // Inlined, the loops over the arguments unroll, as their number and kinds are known.
    #[inline(always)]
    unsafe fn enqueue(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        values: &[Value<'_>],
        raw: &mut [*mut c_void],
    ) -> Result<()> {
        (self.check_arguments(stream, values)).map_err(|problem| self.refuse(problem))?;
        let mut hip = stream.begin_launch()?;
        hip.runs(self.module())?;
        for value in values {
            if let Value::Pointer(_, Some((region, access))) = value {
                hip.uses(*region, *access)?;
            }
        }
        let (grid, block) = (config.grid(), config.block());
        let mut launch = |hip: &Hip| {
            // SAFETY: the stream is of the function's device. `raw` has a pointer of the right size for
            // each parameter, and HIP copies the values before it returns.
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
                    stream.as_raw(),
                    raw.as_mut_ptr(),
                    ptr::null_mut(),
                ))
            }
        };
        printf::around_launch(&self.0.printing, || match launch(&hip) {
            // HIP 7 refuses like this, before it does anything, when another device is current.
            Err(error) if has_code(&error, hipError_t::hipErrorInvalidHandle) => {
                let current = self.device().enter()?;
                launch(&current)
            }
            result => result,
        })
    }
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
    pub unsafe fn launch(&self, stream: &Stream, arguments: impl KernelArguments) -> Result<()> {
        let Self { function, config } = self;
        // SAFETY: `prepare` checked the configuration; the rest is the caller's promise.
        arguments.lend(|values, raw| unsafe { function.enqueue(stream, config, values, raw) })
    }
}
