//! Relocatable device code, and hiprtc's linker.

use std::ffi::CStr;
use std::{fmt, ptr, slice};

use hip_sys::{Hiprtc, hipJitInputType, hiprtcLinkState};

use super::program::{Compiled, Names, Output, in_compiler};
use crate::error::{CompileError, Reason};
use crate::hip::runtime::device::Device;
use crate::hip::runtime::status::c_string;
use crate::runtime::call::call;
use crate::{Error, Result, Target};

/// The name by which the linker opens HIP, to ask for the current GPU.
const HIP_NAME: &CStr = c"libamdhip64.so";

/// Code that may use functions and variables of other sources, and that [`Device::link`] joins.
///
/// ```no_run
/// use rocm_safe::hip::{Bitcode, Program};
///
/// let target = "gfx90a".parse()?;
/// let library = Program::new("__device__ int one() { return 1; }").compile_bitcode(&target)?;
/// let saved = library.bytes().to_vec();
/// // SAFETY: the bytes are those that the compiler gave.
/// let loaded = unsafe { Bitcode::from_bytes(saved, &target)? };
/// assert_eq!(loaded.bytes(), library.bytes());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[doc(alias = "rdc", alias = "relocatable")]
pub struct Bitcode {
    pub(super) output: Output,
    pub(super) target: Target,
}

impl Bitcode {
    /// Takes LLVM bitcode that was saved, or that another compiler wrote for `target`.
    ///
    /// # Safety
    /// The bytes are whole and unchanged, and are for `target`. LLVM reads them in this process,
    /// and trusts them.
    ///
    /// # Errors
    /// [`Error::InvalidImage`] if they do not begin as bitcode does.
    pub unsafe fn from_bytes(bytes: impl Into<Vec<u8>>, target: &Target) -> Result<Self> {
        let image = bytes.into();
        if !image.starts_with(b"BC\xc0\xde") {
            return Err(Error::invalid_image(
                "this is not plain LLVM bitcode; a code object or a bundle cannot be linked",
            ));
        }
        let output = Output {
            image,
            log: String::new(),
            names: Names::default(),
        };
        let target = target.clone();
        Ok(Self { output, target })
    }

    /// The LLVM bitcode. The release of ROCm that made it, or a later one, can link it.
    pub fn bytes(&self) -> &[u8] {
        &self.output.image
    }

    /// What it was compiled for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The compiler's warnings.
    pub fn log(&self) -> &str {
        &self.output.log
    }
}

impl fmt::Debug for Bitcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bitcode")
            .field("target", &self.target)
            .field("bytes", &self.bytes().len())
            .finish_non_exhaustive()
    }
}

impl Device {
    /// Links [`Bitcode`] into code for this GPU, which has the name expressions of all the inputs.
    ///
    /// ```no_run
    /// use rocm_safe::hip::{Device, LaunchConfig, Program};
    ///
    /// let device = Device::new(0)?;
    /// let library = Program::new("__device__ int twice(int x) { return 2 * x; }")
    ///     .compile_bitcode(device.target()?)?;
    /// let kernel = Program::new(r#"
    ///         __device__ int twice(int x);
    ///         extern "C" __global__ void apply(int* x) { *x = twice(*x); }"#)
    ///     .compile_bitcode(device.target()?)?;
    /// let apply = device.load_module(device.link(&[&kernel, &library])?)?.function("apply")?;
    ///
    /// let stream = device.create_stream()?;
    /// let mut x = stream.upload(&[21])?;
    /// // SAFETY: the kernel uses one `int`.
    /// unsafe { apply.launch(&stream, LaunchConfig::new(1, 1), (&mut x,))? };
    /// assert_eq!(stream.download(&x)?, [42]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::Compile`] for a function or variable that no input defines, or that two do.
    /// - [`Error::InvalidArgument`] for no input, or one that is for another GPU.
    /// - [`Error::NotSupported`] when hiprtc cannot find HIP as `libamdhip64.so`, a name that some
    ///   installations have only with their development package.
    #[doc(alias = "hiprtcLinkCreate", alias = "hiprtcLinkAddData")]
    #[doc(alias = "hiprtcLinkComplete", alias = "hiprtcLinkDestroy")]
    pub fn link(self, inputs: &[&Bitcode]) -> Result<Compiled> {
        let target = self.target()?;
        if inputs.is_empty() {
            return Err(Error::invalid_argument("there is no bitcode to link"));
        }
        let mut names = Names::default();
        for (number, input) in (1..).zip(inputs) {
            // LLVM would end the process at an instruction that this GPU lacks.
            if !input.target.runs_on(target) {
                let other = &input.target;
                let message = format!("input {number} is for {other}, but {self} is {target}");
                return Err(Error::invalid_argument(message));
            }
            names.0.extend_from_slice(&input.output.names.0);
        }
        check_hip_name()?;
        let image = in_compiler(target, &|rtc| {
            let _current = self.enter()?;
            let image = Linker::create(rtc)?.link(inputs)?;
            let (log, names) = (String::new(), names.clone());
            Ok(Output { image, log, names })
        })?;
        Compiled::new(image)
    }
}

fn hip_is_not_found(advice: fmt::Arguments<'_>) -> Error {
    let why = format!("hiprtc's linker opens HIP as {HIP_NAME:?}; {advice}");
    Error::not_supported("linking bitcode", Reason::MissingLibrary, why)
}

/// `Workaround::LinkerOpensHipByName`: without that name here, it could start another ROCm's HIP.
fn check_hip_name() -> Result<()> {
    let Some(hip) = rocm_loader::opened(rocm_loader::Library::Hip) else {
        return Ok(());
    };
    let named = hip.path().with_file_name(&*HIP_NAME.to_string_lossy());
    if named.exists() {
        return Ok(());
    }
    Err(hip_is_not_found(format_args!(
        "install libamdhip64-dev (Debian, Ubuntu), or make {} a link to {}",
        named.display(),
        hip.path().display()
    )))
}

/// The dynamic loader remembers each name that a library has been found by.
fn hip_was_found() -> bool {
    // SAFETY: the name is a C string, nothing is loaded, and the crate holds HIP open.
    unsafe {
        let handle = libc::dlopen(HIP_NAME.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        !handle.is_null() && libc::dlclose(handle) == 0
    }
}

/// A live `hiprtcLinkState`.
struct Linker {
    rtc: &'static Hiprtc,
    raw: hiprtcLinkState,
}

impl Linker {
    fn create(rtc: &'static Hiprtc) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: there are no options, and the pointer is to a local.
        unsafe { call!(rtc.hiprtcLinkCreate(0, ptr::null_mut(), ptr::null_mut(), &mut raw))? };
        Ok(Self { rtc, raw })
    }

    fn link(&self, inputs: &[&Bitcode]) -> Result<Vec<u8>> {
        let Self { rtc, raw } = *self;
        for (number, input) in (1..).zip(inputs) {
            let (name, bytes) = (
                c_string("a name", &format!("input{number}.bc"))?,
                input.bytes(),
            );
            // SAFETY: the linker is alive, and copies the bytes and the name.
            unsafe {
                call!(rtc.hiprtcLinkAddData(
                    raw,
                    hipJitInputType::hipJitInputLLVMBitcode,
                    bytes.as_ptr().cast_mut().cast(),
                    bytes.len(),
                    name.as_ptr(),
                    0,
                    ptr::null_mut(),
                    ptr::null_mut(),
                ))?;
            }
        }
        let (mut image, mut size) = (ptr::null_mut(), 0);
        // SAFETY: the linker is alive, and the pointers are to locals.
        unsafe { call!(rtc.hiprtcLinkComplete(raw, &mut image, &mut size)) }.map_err(explain)?;
        if image.is_null() {
            return Ok(Vec::new());
        }
        // SAFETY: the image has that size, and lasts as long as the linker. Before 6.1 it leaks.
        Ok(unsafe { slice::from_raw_parts(image.cast::<u8>(), size) }.to_vec())
    }
}

fn explain(error: Error) -> Error {
    const LOG: &str = "error: the inputs do not link: a function or variable is defined in none of \
        them or in two, or one is from a newer compiler\n\
        note: hiprtc's linker keeps no log; set AMD_COMGR_REDIRECT_LOGS=stderr to see the name";
    match (&error, error.status()) {
        (Error::Call(_), Some(_)) if !hip_was_found() => {
            hip_is_not_found(format_args!("add its directory to LD_LIBRARY_PATH"))
        }
        (Error::Call(_), Some(status)) => Error::Compile(CompileError::new(LOG.into(), status)),
        _ => error,
    }
}

impl Drop for Linker {
    fn drop(&mut self) {
        let rtc = self.rtc;
        // SAFETY: the linker is alive, and is not used again.
        let _ = unsafe { call!(rtc.hiprtcLinkDestroy(self.raw)) };
    }
}
