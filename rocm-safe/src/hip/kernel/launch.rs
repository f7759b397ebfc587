//! Launching a kernel.

use std::{fmt, ptr};

use hip_sys::{Hip, hipError_t, hipStream_t};

use crate::call::call;
use crate::hip::kernel::arguments::{Lent, Memory};
use crate::hip::kernel::printf;
use crate::hip::runtime::status::has_code;
use crate::hip::{Device, Function, LaunchArguments, LaunchConfig, Stream};
use crate::{Error, Result};

/// A kernel with a configuration that has been checked once.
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

    #[inline(always)]
    fn check_config(&self, config: &LaunchConfig) -> Result<()> {
        let (printing, bounds) = (&self.0.printing, &self.0.bounds);
        if printing.prints() {
            printing.check()?;
        }
        (bounds.check(config)).map_err(|excess| self.refuse(bounds.explain(config, excess)))
    }

    #[cold]
    #[inline(never)]
    fn refuse(&self, problem: impl fmt::Display) -> Error {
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
        let usual = arguments.lend(
            #[inline(always)]
            |lent| unsafe { self.enqueue_at_once(stream, config, lent) },
        );
        match usual {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) if !wants_its_device(&error) => Err(error),
            // SAFETY: as above, and nothing has been launched.
            _ => arguments.lend(|lent| unsafe { self.enqueue_in_full(stream, config, lent) }),
        }
    }

    /// The usual launch, in which nothing is wrong, captured, printed or waited for. Any other
    /// gives `None`.
    ///
    /// # Safety
    /// As for [`Function::enqueue`].
    // Inlined, the loops over a tuple unroll, as the number and kinds of its arguments are known.
    #[inline(always)]
    unsafe fn enqueue_at_once(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        lent: Lent<'_>,
    ) -> Option<Result<()>> {
        if stream.device() != self.device() || self.0.printing.prints() {
            return None;
        }
        self.0.signature.check(lent.shapes()).ok()?;
        lent.each_memory(|_, memory| memory.region.is_at_home(stream).then_some(()).ok_or(()))
            .ok()?;
        // SAFETY: the device and the arguments are checked; the rest is the caller's promise.
        stream.launch_at_once(
            #[inline(always)]
            |hip, raw| unsafe { self.call(hip, raw, config, &lent) },
        )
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
        if stream.device() != device {
            return Err(self.refuse_stream(stream));
        }
        (self.0.signature.check(lent.shapes())).map_err(|mismatch| self.refuse(mismatch))?;
        lent.each_memory(
            |index, Memory { region, .. }| match region.is_reachable_from(device) {
                true => Ok(()),
                false => Err(self.refuse_memory(index, region.allocation.device)),
            },
        )?;

        let mut hip = stream.begin_launch()?;
        hip.runs(self.module())?;
        lent.each_memory(|_, Memory { region, access }| hip.uses(region, access))?;
        let raw = hip.raw_stream();
        // SAFETY: the device and the arguments are checked; the rest is the caller's promise.
        let launch = |hip: &Hip| unsafe { self.call(hip, raw, config, &lent) };
        printf::around_launch(&self.0.printing, || match launch(&hip) {
            Err(error) if wants_its_device(&error) => launch(&*device.enter()?),
            result => result,
        })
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
