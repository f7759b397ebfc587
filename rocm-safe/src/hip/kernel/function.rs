//! A kernel of a loaded module.

use std::sync::Arc;
use std::{fmt, ptr};

use hip_sys::{hipFunction_attribute, hipFunction_t, ihipModuleSymbol_t};

use crate::Result;
use crate::code_object::Kernel;
use crate::hip::kernel::printf::Printing;
use crate::hip::runtime::start::Handle;
use crate::hip::runtime::status::c_string;
use crate::hip::{Device, Module};
use crate::kernel::checks::{Checks, DeviceLimits};
use crate::runtime::call::call;

/// A kernel that can be [launched](Function::launch). It keeps its module loaded.
///
/// ```no_run
/// use rocm_safe::hip::{Device, FunctionAttribute, LaunchConfig, OccupancyFlags};
///
/// let module = Device::new(0)?.load_module_file("data/code_objects/kernels-v5.co")?;
/// let reverse = module.function("reverse")?;
/// assert_eq!(reverse.kernel().arguments().len(), 3);
/// // It has `__launch_bounds__(128)`.
/// assert_eq!(reverse.attribute(FunctionAttribute::MaxBlockSize)?, 128);
/// assert!(reverse.prepare(LaunchConfig::new(1, 256)).is_err());
///
/// // Each of an MI210's 104 multiprocessors has room for 2,048 threads, and 64 KiB of shared memory.
/// let saxpy = module.function("saxpy")?;
/// assert_eq!(saxpy.active_blocks(256, 0)?, 8);
/// assert_eq!(saxpy.active_blocks_with_flags(256, 20_000, OccupancyFlags::DEFAULT)?, 3);
/// assert_eq!(saxpy.max_cooperative_blocks(256, 0)?, 104 * 8);
/// assert_eq!(saxpy.best_block_size(0, Some(512))?.block_size(), 512);
/// assert_eq!(saxpy.launch_config(2000)?, LaunchConfig::new(2, 1024));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "hipFunction_t", alias = "CudaFunction")]
pub struct Function(pub(in crate::hip) Arc<Shared>);

pub(in crate::hip) struct Shared {
    module: Module,
    raw: Handle<ihipModuleSymbol_t>,
    pub(super) checks: Checks,
    pub(super) printing: Printing,
    pub(super) syncs_grid: bool,
}

/// A figure that [`Function::attribute`] reads from HIP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "hipFunction_attribute")]
pub enum FunctionAttribute {
    /// The most threads in a block.
    MaxBlockSize,
    /// Static shared memory of a block, in bytes.
    StaticSharedBytes,
    /// The most dynamic shared memory of a block, in bytes.
    MaxDynamicSharedBytes,
    /// Private (scratch) memory of a thread, in bytes.
    PrivateBytes,
    /// Vector registers of a thread.
    Vgprs,
}

impl Module {
    /// The kernel of this name. For one that is not `extern "C"`, see
    /// [`Program::name_expression`](crate::hip::Program::name_expression).
    ///
    /// # Errors
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument), listing the names, when there is
    /// none.
    #[doc(alias = "hipModuleGetFunction", alias = "load_function")]
    pub fn function(&self, name: &str) -> Result<Function> {
        let kernel = self.code_object().kernel(name)?;
        let symbol = c_string("the name", kernel.name())?;
        let properties = self.device().properties()?;
        let hip = self.device().enter()?;
        let mut raw = ptr::null_mut();
        // SAFETY: the module is alive and its device is current; the pointers are to locals.
        unsafe { call!(hip.hipModuleGetFunction(&mut raw, self.as_raw(), symbol.as_ptr()))? };
        let limits = DeviceLimits {
            max_block: properties.max_block(),
            max_block_size: properties.max_block_size(),
            max_shared_bytes: properties.max_shared_bytes(),
        };
        Ok(Function(Arc::new(Shared {
            module: self.clone(),
            raw: Handle::new(raw),
            checks: Checks::new(kernel, "launch", limits),
            printing: Printing::of(self.device(), kernel),
            syncs_grid: self.code_object().syncs_grid(kernel),
        })))
    }
}

impl Function {
    /// The kernel's name in the code object.
    pub fn name(&self) -> &str {
        self.0.checks.kernel.name()
    }

    /// Its arguments, registers and shared memory, as the compiler recorded them.
    pub fn kernel(&self) -> &Kernel {
        &self.0.checks.kernel
    }

    /// The module that it is part of.
    #[inline]
    pub fn module(&self) -> &Module {
        &self.0.module
    }

    /// The GPU that it runs on.
    #[inline]
    pub fn device(&self) -> Device {
        self.0.module.device()
    }

    /// The handle. It lives as long as the module.
    #[inline]
    pub fn as_raw(&self) -> hipFunction_t {
        self.0.raw.get()
    }

    /// Reads one attribute from HIP.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipFuncGetAttribute")]
    pub fn attribute(&self, attribute: FunctionAttribute) -> Result<i32> {
        use hipFunction_attribute as Raw;
        let raw = match attribute {
            FunctionAttribute::MaxBlockSize => Raw::HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
            FunctionAttribute::StaticSharedBytes => Raw::HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
            FunctionAttribute::MaxDynamicSharedBytes => {
                Raw::HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            }
            FunctionAttribute::PrivateBytes => Raw::HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
            FunctionAttribute::Vgprs => Raw::HIP_FUNC_ATTRIBUTE_NUM_REGS,
        };
        let hip = self.device().enter()?;
        let mut value = 0;
        // SAFETY: the function is alive and its device is current; the pointer is to a local.
        unsafe { call!(hip.hipFuncGetAttribute(&mut value, raw, self.as_raw()))? };
        Ok(value)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function")
            .field("name", &self.name())
            .field("device", &self.device())
            .finish_non_exhaustive()
    }
}
