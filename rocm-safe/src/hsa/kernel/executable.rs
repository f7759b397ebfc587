//! Code loaded on a GPU.

use std::ffi::CString;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::{fmt, ptr};

use bytemuck::Pod;
use hsa_sys::{
    hsa_code_object_reader_t, hsa_default_float_rounding_mode_t as Rounding,
    hsa_executable_symbol_info_t, hsa_executable_symbol_t, hsa_executable_t, hsa_profile_t,
    hsa_status_t,
};

use crate::code_object::{CodeObject, Kernel};
use crate::error::{Detail, NotSupported, Reason};
use crate::hsa::Agent;
use crate::hsa::runtime::fault;
use crate::hsa::runtime::{self, query};
use crate::hsa::sync::usage::Usage;
use crate::runtime::call::call;
use crate::{Error, Result};

/// A code object, loaded on one GPU.
///
/// Clones share the loaded code. It stays loaded while any of its
/// [`Function`](crate::hsa::Function)s exists, and until their dispatches have finished.
///
/// ```no_run
/// let gpu = &rocm_safe::hsa::gpus()?[0];
/// # let code = std::fs::read("data/code_objects/kernels-v5.co").unwrap();
/// let executable = gpu.load_executable(code)?;
/// let saxpy = executable.function("saxpy")?;
/// assert_eq!(saxpy.kernel().arguments().len(), 4);
/// assert!(executable.function("daxpy").is_err());
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "hsa_executable_t", alias = "hsa_executable_destroy")]
pub struct Executable(Arc<Shared>);

struct Shared {
    gpu: Agent,
    code: CodeObject,
    /// Each handle is 0 until its object has been created, so that a failed load frees only what
    /// exists.
    raw: hsa_executable_t,
    reader: hsa_code_object_reader_t,
    /// The runtime keeps a pointer into the image.
    image: Vec<u8>,
    usage: Usage,
}

impl Agent {
    /// Loads a [`CodeObject`], the bytes of one, or this GPU's part of an offload bundle, as an
    /// [`Executable`]. The runtime gets only what `CodeObject` has checked.
    ///
    /// # Errors
    /// - [`Error::InvalidImage`] when the image is malformed, or is for another GPU.
    /// - [`Error::NotSupported`] unless this is a GPU; when the runtime is too old for the image's
    ///   version or generic target; when it has device constructors or `__managed__` variables;
    ///   and as for [`CodeObject::for_target`].
    #[doc(
        alias = "hsa_code_object_reader_create_from_memory",
        alias = "hsa_code_object_reader_destroy",
        alias = "hsa_executable_create_alt",
        alias = "hsa_executable_load_agent_code_object",
        alias = "hsa_executable_freeze"
    )]
    pub fn load_executable(&self, image: impl AsRef<[u8]>) -> Result<Executable> {
        let code = CodeObject::for_target(image.as_ref(), &self.target()?)?;
        if let Some(global) = code.globals().iter().find(|global| global.is_managed()) {
            let what = format!("loading the managed variable `{}` with HSA", global.name());
            let why = "only HIP gives it memory; load the code with HIP";
            return Err(Error::not_supported(what, Reason::MissingLibrary, why));
        }
        let hsa = runtime::start()?;
        fault::check(&hsa)?;
        let mut it = Shared {
            gpu: self.clone(),
            image: code.loadable()?,
            code,
            raw: hsa_executable_t { handle: 0 },
            reader: hsa_code_object_reader_t { handle: 0 },
            usage: Usage::default(),
        };
        let (start, bytes, none) = (it.image.as_ptr().cast(), it.image.len(), ptr::null());
        let profile = hsa_profile_t::HSA_PROFILE_FULL;
        let rounding = Rounding::HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT;
        // SAFETY: the image is checked, and stays where it is until both objects are destroyed.
        unsafe {
            call!(hsa.hsa_code_object_reader_create_from_memory(start, bytes, &mut it.reader))?;
            call!(hsa.hsa_executable_create_alt(profile, rounding, none, &mut it.raw))?;
            let (gpu, unwanted) = (self.handle(), ptr::null_mut());
            call!(
                hsa.hsa_executable_load_agent_code_object(it.raw, gpu, it.reader, none, unwanted)
            )
            .map_err(|error| explain_refusal(error, &it.code))?;
            call!(hsa.hsa_executable_freeze(it.raw, none))?;
        }
        Ok(Executable(Arc::new(it)))
    }
}

impl Executable {
    /// The GPU that it is loaded on.
    #[inline]
    pub fn agent(&self) -> &Agent {
        &self.0.gpu
    }

    /// Its kernels and globals.
    pub fn code_object(&self) -> &CodeObject {
        &self.0.code
    }

    #[inline]
    pub(in crate::hsa) fn usage(&self) -> &Usage {
        &self.0.usage
    }

    pub(in crate::hsa) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// An attribute of a kernel's descriptor.
    pub(in crate::hsa) fn info<T: Pod>(
        &self,
        kernel: &Kernel,
        attribute: hsa_executable_symbol_info_t,
    ) -> Result<T> {
        let name = CString::new(kernel.descriptor.as_str())
            .map_err(|_| Error::invalid_image("a kernel's symbol has a NUL in it"))?;
        let (hsa, gpu) = (runtime::start()?, self.agent().handle());
        let mut symbol = hsa_executable_symbol_t { handle: 0 };
        // SAFETY: the executable is alive, and the pointers are to locals.
        unsafe {
            call!(hsa.hsa_executable_get_symbol_by_name(
                self.0.raw,
                name.as_ptr(),
                &gpu,
                &mut symbol
            ))?;
        }
        // SAFETY: the symbol lives with the executable, and `query` gives room for any number.
        query(|value| unsafe {
            call!(hsa.hsa_executable_symbol_get_info(symbol, attribute, value))
        })
    }
}

/// Improves the error of a failed load. The runtime reports code that is too new for it as invalid.
fn explain_refusal(error: Error, code: &CodeObject) -> Error {
    let refusals = [
        hsa_status_t::HSA_STATUS_ERROR_INVALID_CODE_OBJECT,
        hsa_status_t::HSA_STATUS_ERROR_INVALID_ISA_NAME,
        hsa_status_t::HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS,
        hsa_status_t::HSA_STATUS_ERROR_VARIABLE_UNDEFINED,
    ];
    let status = error.status();
    let Some(status) = status.filter(|it| refusals.contains(&hsa_status_t(it.code()))) else {
        return error;
    };
    let (what, remedy) = if code.target().is_generic() {
        let what = format!("loading code for {}", code.target());
        (what, "compile for the GPU's own target")
    } else if code.version() >= 6 {
        let what = format!("loading code object version {}", code.version());
        (what, "compile with -mcode-object-version=5")
    } else {
        return Error::InvalidImage(Detail::new("HSA refuses the code").with_status(status));
    };
    let why = format!("the installed HSA runtime refuses it; {remedy}, or use a later ROCm");
    Error::NotSupported(NotSupported::new(what, Reason::LibraryVersion, why).with_status(status))
}

impl Drop for Shared {
    fn drop(&mut self) {
        let (raw, reader) = (self.raw, self.reader);
        let mut image = ManuallyDrop::new(mem::take(&mut self.image));
        mem::take(&mut self.usage).then(move |hsa| {
            // SAFETY: none of its kernels is in flight, and nothing of ours refers to either.
            unsafe {
                if raw.handle != 0 {
                    call!(hsa.hsa_executable_destroy(raw))?;
                }
                if reader.handle != 0 {
                    call!(hsa.hsa_code_object_reader_destroy(reader))?;
                }
            }
            drop(mem::take(&mut *image));
            Ok(())
        });
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executable")
            .field("agent", self.agent())
            .field("code", self.code_object())
            .finish_non_exhaustive()
    }
}
