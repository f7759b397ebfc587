//! Code loaded on a GPU.

use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, ptr};

use bytemuck::Pod;
use hip_sys::{hipModule_t, ihipModule_t};

use super::printf;
use crate::code_object::CodeObject;
use crate::error::{NotSupported, Reason};
use crate::hip::memory::global;
use crate::hip::runtime::start::Handle;
use crate::hip::runtime::status::c_string;
use crate::hip::stream::address_reuse;
use crate::hip::stream::idle::dispose_when_idle;
use crate::hip::stream::operation::Operation;
use crate::hip::{Device, DeviceBuffer, Stream};
use crate::runtime::call::call;
use crate::runtime::workaround::Workaround;
use crate::{Error, Result, Version};

/// A code object, loaded on one GPU.
///
/// A clone is the same module, and its functions and globals keep it loaded. Unloading waits for
/// all work on the GPU.
///
/// ```no_run
/// let device = rocm_safe::hip::Device::new(0)?;
/// let path = "data/code_objects/kernels-v5.co";
/// let module = device.load_module_file(path)?;
/// assert_eq!(module.function("saxpy")?.name(), "saxpy");
///
/// // `__device__ int table[5] = {1, 2, 3, 4, 5};`
/// let stream = device.create_stream()?;
/// let mut table = module.global::<i32>(&stream, "table")?;
/// stream.fill(table.slice_mut(..2)?, 0)?;
/// assert_eq!(stream.download(&table)?, [0, 0, 3, 4, 5]);
///
/// // Each load has variables of its own.
/// let again = device.load_module(std::fs::read(path)?)?;
/// assert_eq!(stream.download(&again.global::<i32>(&stream, "table")?)?, [1, 2, 3, 4, 5]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[doc(alias = "hipModule_t", alias = "hipModuleUnload", alias = "CudaModule")]
pub struct Module(Arc<Shared>);

struct Shared {
    device: Device,
    raw: Handle<ihipModule_t>,
    code: CodeObject,
    /// HIP keeps a pointer into the image.
    image: Vec<u8>,
}

impl Device {
    /// Loads a code object, or this GPU's part of an offload bundle, compressed or not: the output
    /// of [`compile`](crate::hip::compile), `hipcc --genco`, Triton or an assembler.
    ///
    /// HIP does not validate the offsets in an image, so [`CodeObject`] checks the image first.
    ///
    /// # Errors
    /// - [`Error::InvalidImage`] when the image is malformed, or is for another GPU.
    /// - [`Error::NotSupported`] when this HIP is too old for its version or its generic target,
    ///   when it has device constructors, and as for [`CodeObject::for_target`].
    #[doc(alias = "hipModuleLoadData")]
    pub fn load_module(self, image: impl AsRef<[u8]>) -> Result<Module> {
        let code = CodeObject::for_target(image.as_ref(), self.target()?)?;
        let image = code.loadable()?;
        let mut raw = ptr::null_mut();
        let loaded = {
            let hip = self.enter()?;
            let _apart = address_reuse::allocating(&hip);
            // SAFETY: the image is checked, and its bytes stay where they are until the unload.
            unsafe { call!(hip.hipModuleLoadData(&mut raw, image.as_ptr().cast())) }
        };
        match loaded {
            Ok(()) => Ok(Module::wrap(self, raw, code, image)),
            Err(error) => Err(blame_version(error, &code, crate::hip::version()?)),
        }
    }

    /// As [`Device::load_module`], from a file.
    ///
    /// ```no_run
    /// let device = rocm_safe::hip::Device::new(0)?;
    /// let module = device.load_module_file("data/code_objects/count-zstd.hipfb")?;
    /// assert_eq!(module.code_object().kernels()[0].name(), "count");
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Io`] when the file cannot be read, and those of [`Device::load_module`].
    #[doc(alias = "hipModuleLoad")]
    pub fn load_module_file(self, path: impl AsRef<Path>) -> Result<Module> {
        let path = path.as_ref();
        let image = std::fs::read(path)
            .map_err(|cause| Error::io(format_args!("cannot read {}", path.display()), cause))?;
        self.load_module(image)
    }
}

/// HIP reports code that is too new for it as an invalid image. This turns that error into
/// `NotSupported`. We still try the load first, in case this HIP does support the code.
fn blame_version(error: Error, code: &CodeObject, hip: Version) -> Error {
    let (Error::InvalidImage(_), Some(status)) = (&error, error.status()) else {
        return error;
    };
    let (what, remedy) = if code.target().is_generic() && Workaround::NoGenericCode.applies(hip) {
        let what = format!("loading code for {}", code.target());
        (what, "compile for the GPU's own target, or use HIP 6.4")
    } else if code.version() >= 6 && Workaround::NoCodeVersion6.applies(hip) {
        let what = format!("loading code object version {}", code.version());
        (what, "compile with -mcode-object-version=5, or use HIP 6.3")
    } else {
        return error;
    };
    let why = format!("HIP {hip} is too old; {remedy} or later");
    Error::NotSupported(NotSupported::new(what, Reason::LibraryVersion, why).with_status(status))
}

impl Module {
    fn wrap(device: Device, raw: hipModule_t, code: CodeObject, image: Vec<u8>) -> Self {
        let raw = Handle::new(raw);
        Self(Arc::new(Shared {
            device,
            raw,
            code,
            image,
        }))
    }

    /// Takes over a module that other code loaded, and unloads it in the end.
    ///
    /// ```no_run
    /// use rocm_safe::code_object::CodeObject;
    /// use rocm_safe::hip::{Device, Module, sys};
    ///
    /// let device = Device::new(0)?;
    /// let image = std::fs::read("data/code_objects/kernels-v5.co")?;
    /// let (code, mut raw) = (CodeObject::parse(&image)?, std::ptr::null_mut());
    /// // SAFETY: GPU 0 is current, and the image is checked and outlives the module.
    /// let module = unsafe {
    ///     let status = sys::load()?.hipModuleLoadData(&mut raw, image.as_ptr().cast())?;
    ///     assert_eq!(status, sys::hipError_t::hipSuccess);
    ///     Module::from_raw(device, raw, code)
    /// };
    /// assert_eq!(module.function("saxpy")?.name(), "saxpy");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Safety
    /// `raw` is a live module that was loaded on `device` from the bytes of `code`, and the image
    /// that HIP was given outlives it. Other code does not unload it.
    pub unsafe fn from_raw(device: Device, raw: hipModule_t, code: CodeObject) -> Self {
        Self::wrap(device, raw, code, Vec::new())
    }

    /// The handle. It lives as long as this module.
    pub fn as_raw(&self) -> hipModule_t {
        self.0.raw.get()
    }

    /// The GPU that it is loaded on.
    #[inline]
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// Its kernels, globals and printf formats.
    pub fn code_object(&self) -> &CodeObject {
        &self.0.code
    }

    /// A `__device__`, `__constant__` or `__managed__` variable, as a buffer of its elements.
    ///
    /// All buffers of one variable are ordered with each other, as if they were one buffer. A kernel
    /// that uses the variable by name is ordered with them only by its stream, so pass the stream
    /// that such kernels run on.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when there is no such variable, it is not a whole number of
    /// aligned `T`s, or the stream is on another GPU.
    #[doc(alias = "hipModuleGetGlobal")]
    pub fn global<T: Pod>(&self, stream: &Stream, name: &str) -> Result<DeviceBuffer<T>> {
        stream.check_device("the module", self.device())?;
        let symbol = c_string("the name", self.0.code.global(name)?.name())?;
        let hip = self.device().enter()?;
        let (mut base, mut bytes) = (ptr::null_mut(), 0);
        // SAFETY: the module is alive and its device is current; the pointers are to locals.
        unsafe {
            call!(hip.hipModuleGetGlobal(&mut base, &mut bytes, self.as_raw(), symbol.as_ptr()))?;
        }
        let size = size_of::<T>();
        if bytes.checked_rem(size) != Some(0) || !base.cast::<T>().is_aligned() {
            return Err(Error::invalid_argument(format!(
                "`{name}` has {bytes} bytes, which are not whole, aligned elements of {size} bytes"
            )));
        }
        let allocation = global::allocation(stream, base, bytes, self.0.clone())?;
        Ok(DeviceBuffer::over(allocation, bytes / size))
    }
}

impl Operation<'_> {
    /// Declares that the operation runs a kernel of `module`, so that a capturing graph keeps the
    /// module loaded.
    #[inline(always)]
    pub(super) fn runs(&mut self, module: &Module) -> Result<()> {
        if let Some(recording) = self.recording() {
            printf::check_capture(module.code_object())?;
            recording.keep(module.0.clone());
        }
        Ok(())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let (device, raw) = (self.device, self.raw);
        let image = ManuallyDrop::new(std::mem::take(&mut self.image));
        // `hipModuleUnload` does not wait for the module's kernels. Tracking them would slow every
        // launch, so we wait for the whole GPU.
        dispose_when_idle(device, move || {
            let hip = device.enter()?;
            // SAFETY: none of its kernels is in flight, and nothing of ours refers to it.
            unsafe { call!(hip.hipModuleUnload(raw.get()))? };
            drop(ManuallyDrop::into_inner(image));
            Ok(())
        });
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module")
            .field("device", &self.device)
            .field("raw", &self.raw)
            .finish_non_exhaustive()
    }
}
