//! Loading and launching through either HIP or HSA.

use std::fmt::Debug;

use crate::code_object::CodeObject;
use crate::hip::{self, LaunchArguments, LaunchConfig};
#[cfg(feature = "hsa")]
use crate::hsa;
use crate::{Result, Target};

/// A GPU that generated kernels can be loaded on: a `hip::Device` or an `hsa::Agent`.
pub trait Backend: Clone + Debug + Sealed {
    /// What kernels are launched on: a `hip::Stream` or an `hsa::Queue`.
    type Stream;
    /// A `hip::Module` or an `hsa::Executable`.
    type Module: Clone + Debug;
    /// A `hip::Function` or an `hsa::Function`.
    type Function: Clone + Debug;

    #[doc(hidden)]
    fn architecture(&self) -> Result<Target>;
    #[doc(hidden)]
    fn load(&self, image: &[u8]) -> Result<Self::Module>;
    #[doc(hidden)]
    fn code(module: &Self::Module) -> &CodeObject;
    #[doc(hidden)]
    fn function(module: &Self::Module, name: &str) -> Result<Self::Function>;
    #[doc(hidden)]
    unsafe fn launch<K>(
        function: &Self::Function,
        stream: &Self::Stream,
        config: LaunchConfig,
        arguments: impl LaunchArguments<K>,
    ) -> Result<()>;
}

pub trait Sealed {}

impl Sealed for hip::Device {}

impl Backend for hip::Device {
    type Stream = hip::Stream;
    type Module = hip::Module;
    type Function = hip::Function;

    fn architecture(&self) -> Result<Target> {
        self.target().cloned()
    }

    fn load(&self, image: &[u8]) -> Result<hip::Module> {
        self.load_module(image)
    }

    fn code(module: &hip::Module) -> &CodeObject {
        module.code_object()
    }

    fn function(module: &hip::Module, name: &str) -> Result<hip::Function> {
        module.function(name)
    }

    unsafe fn launch<K>(
        function: &hip::Function,
        stream: &hip::Stream,
        config: LaunchConfig,
        arguments: impl LaunchArguments<K>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match function.needs_cooperative_launch() {
                true => function.launch_cooperative(stream, config, arguments),
                false => function.launch(stream, config, arguments),
            }
        }
    }
}

#[cfg(feature = "hsa")]
impl Sealed for hsa::Agent {}

#[cfg(feature = "hsa")]
impl Backend for hsa::Agent {
    type Stream = hsa::Queue;
    type Module = hsa::Executable;
    type Function = hsa::Function;

    fn architecture(&self) -> Result<Target> {
        self.target()
    }

    fn load(&self, image: &[u8]) -> Result<hsa::Executable> {
        self.load_executable(image)
    }

    fn code(module: &hsa::Executable) -> &CodeObject {
        module.code_object()
    }

    fn function(module: &hsa::Executable, name: &str) -> Result<hsa::Function> {
        module.function(name)
    }

    unsafe fn launch<K>(
        function: &hsa::Function,
        queue: &hsa::Queue,
        config: LaunchConfig,
        arguments: impl LaunchArguments<K>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { queue.dispatch(function, config, arguments) }
    }
}
