//! Loading a generated module's code, and finding its kernels.

use super::backend::Backend;
use crate::error::Reason;
use crate::hip::{Device, LaunchArguments, LaunchConfig, Program};
use crate::{Error, Result};

/// Loads this GPU's part of `bundle`. If there is none, or it is too new for this ROCm, compiles
/// `program` in its place.
pub fn load<B: Backend>(gpu: &B, bundle: &[u8], program: fn() -> Program) -> Result<B::Module> {
    match gpu.load(bundle) {
        Err(Error::InvalidImage(_) | Error::NotSupported(_)) => {
            gpu.load(program().compile(&gpu.architecture()?)?.as_ref())
        }
        loaded => loaded,
    }
}

/// A field of a generated `Kernels`. A kernel that cannot run on this GPU fails only when it is used.
#[derive(Clone, Debug)]
pub struct Kernel<B: Backend = Device>(Result<B::Function>);

impl<B: Backend> Kernel<B> {
    /// The kernel that has any of these names.
    #[doc(hidden)]
    pub fn find(module: &B::Module, names: &[&str]) -> Self {
        let code = B::code(module);
        Self(match names.iter().find(|name| code.kernel(name).is_ok()) {
            Some(name) => B::function(module, name),
            None => Err(Error::not_supported(
                format!("the kernel {}", names.last().unwrap_or(&"")),
                Reason::Architecture,
                format!("its source leaves it out for {}", code.target()),
            )),
        })
    }

    /// The function, for what the typed method does not do: occupancy, batches and graph updates.
    ///
    /// # Errors
    /// [`Error::NotSupported`] if the source leaves the kernel out for this GPU, as with `#ifdef`.
    pub fn function(&self) -> Result<&B::Function> {
        self.0.as_ref().map_err(Error::clone)
    }

    /// Launches it, cooperatively if it synchronizes its grid.
    ///
    /// # Safety
    /// As for [`Function::launch`](crate::hip::Function::launch).
    #[doc(hidden)]
    pub unsafe fn launch<K>(
        &self,
        stream: &B::Stream,
        config: LaunchConfig,
        arguments: impl LaunchArguments<K>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { B::launch(self.function()?, stream, config, arguments) }
    }
}
