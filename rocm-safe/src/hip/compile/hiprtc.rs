//! One run of hiprtc's compiler or linker, in the process that calls it.

use std::ffi::{CStr, CString, c_char, c_int};
use std::{fmt, ptr, slice};

use hip_sys::{Hiprtc, hipJitInputType, hiprtcResult};
use rocm_loader::MissingSymbol;

use crate::error::{CompileError, Detail, Library, Reason, Status};
use crate::hip::runtime::device::Device;
use crate::hip::runtime::status::c_string;
use crate::runtime::call::{Callable, call};
use crate::runtime::{Client, Lock, Permit, Rank, on_large_stack, startup};
use crate::types::text;
use crate::{Error, Result};

/// The option that makes the compiler give bitcode.
pub(super) const RELOCATABLE: &str = "-fgpu-rdc";
/// The name by which the linker opens HIP, to ask for the current GPU.
const HIP_NAME: &CStr = c"libamdhip64.so";

/// Work for hiprtc.
#[derive(Clone)]
pub(super) enum Job {
    Compile {
        /// Names and texts: first the source, and then its headers.
        files: Vec<(String, String)>,
        options: Vec<String>,
    },
    Link {
        ordinal: usize,
        inputs: Vec<Vec<u8>>,
    },
}

/// A code object or bitcode, and the compiler's warnings.
#[derive(Clone)]
pub(super) struct Output {
    pub image: Vec<u8>,
    pub log: String,
}

impl Job {
    pub fn run_here(&self) -> Result<Output> {
        with_hiprtc(|rtc| {
            // Clang expects 8 MiB of stack, and a Rust thread has 2.
            on_large_stack(64 << 20, || match self {
                Self::Compile { files, options } => compile(rtc, files, options),
                Self::Link { ordinal, inputs } => {
                    let _current = Device::new(*ordinal)?.enter()?;
                    check_hip_name()?;
                    link(rtc, inputs)
                }
            })
        })
    }

    /// The error for hiprtc's status `code`. A compiler that crashed gave none.
    pub fn failure(&self, log: String, code: Option<u32>) -> Error {
        let function = match self {
            Self::Compile { .. } => "hiprtcCompileProgram",
            Self::Link { .. } => "hiprtcLinkComplete",
        };
        let status = code.map(|code| Status::new(Library::Hiprtc, function, code));
        Error::Compile(CompileError::new(log, status))
    }
}

/// Loads hiprtc and comgr, and lets one thread at a time use them.
pub(super) fn with_hiprtc<R>(work: impl FnOnce(&'static Hiprtc) -> Result<R>) -> Result<R> {
    static COMPILING: Lock<()> = Lock::new(Rank::Compiler, ());
    let _permit = Permit::new(Client::Hip)?;
    let _alone = COMPILING.lock();
    work(hip_sys::load_hiprtc().map_err(startup::load_error)?)
}

impl Callable for Hiprtc {
    type Status = hiprtcResult;
    type Outcome = Result<()>;

    fn client(&self) -> Client {
        Client::Hip
    }

    fn judge(
        &self,
        function: &'static str,
        returned: Result<hiprtcResult, MissingSymbol>,
    ) -> Result<()> {
        let result = returned.map_err(startup::missing)?;
        if result == hiprtcResult::HIPRTC_SUCCESS {
            return Ok(());
        }
        // SAFETY: the result is one that hiprtc gave, and its name is a static string.
        let name =
            unsafe { text::from_pointer(self.hiprtcGetErrorString(result).unwrap_or(ptr::null())) };
        let status = Status::new(Library::Hiprtc, function, result.0);
        Err(Error::Call(Detail::new(name).with_status(status)))
    }
}

/// An array of C strings.
struct Strings {
    _owned: Vec<CString>,
    pointers: Vec<*const c_char>,
    count: c_int,
}

impl Strings {
    fn new(what: &str, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let owned = texts.into_iter().map(|text| c_string(what, text.as_ref()));
        let owned = owned.collect::<Result<Vec<_>>>()?;
        let count = c_int::try_from(owned.len())
            .map_err(|_| Error::invalid_argument(format!("{what} is given too many times")))?;
        Ok(Self {
            pointers: owned.iter().map(|text| text.as_ptr()).collect(),
            _owned: owned,
            count,
        })
    }
}

fn compile(rtc: &Hiprtc, files: &[(String, String)], options: &[String]) -> Result<Output> {
    // hiprtc refuses an empty text.
    let mut texts = Strings::new("a file", files.iter().map(|it| format!("{}\n", it.1)))?;
    let mut names = Strings::new("a file's name", files.iter().map(|it| &it.0))?;
    let mut raw = ptr::null_mut();
    // SAFETY: all are C strings, both arrays hold `count` of them, and hiprtc copies them.
    unsafe {
        call!(rtc.hiprtcCreateProgram(
            &mut raw,
            texts.pointers[0],
            names.pointers[0],
            names.count - 1,
            texts.pointers[1..].as_mut_ptr(),
            names.pointers[1..].as_mut_ptr(),
        ))?;
    }
    let run = || {
        let is_bitcode = options.iter().any(|option| option == RELOCATABLE);
        let mut options = Strings::new("an option", options)?;
        let mut size = 0;
        // SAFETY: the program is alive, the strings and their array outlive the calls, and each
        // buffer has the size that hiprtc has just given, the log's with room for a NUL.
        unsafe {
            let pointers = options.pointers.as_mut_ptr();
            let compiled = call!(rtc.hiprtcCompileProgram(raw, options.count, pointers));

            call!(rtc.hiprtcGetProgramLogSize(raw, &mut size))?;
            let mut log = vec![0; size + 1];
            call!(rtc.hiprtcGetProgramLog(raw, log.as_mut_ptr()))?;
            let log = text::from_field(&log).trim_end().to_owned();
            if let Err(error) = compiled {
                return Err(Error::Compile(CompileError::new(log, error.status())));
            }

            match is_bitcode {
                true => call!(rtc.hiprtcGetBitcodeSize(raw, &mut size))?,
                false => call!(rtc.hiprtcGetCodeSize(raw, &mut size))?,
            }
            let mut image = vec![0u8; size];
            match is_bitcode {
                true => call!(rtc.hiprtcGetBitcode(raw, image.as_mut_ptr().cast()))?,
                false => call!(rtc.hiprtcGetCode(raw, image.as_mut_ptr().cast()))?,
            }
            Ok(Output { image, log })
        }
    };
    let output = run();
    // SAFETY: the program is alive, and is not used again.
    let _ = unsafe { call!(rtc.hiprtcDestroyProgram(&mut raw)) };
    output
}

fn hip_is_not_found(advice: fmt::Arguments<'_>) -> Error {
    let why = format!("hiprtc's linker opens HIP as {HIP_NAME:?}; {advice}");
    Error::not_supported("linking bitcode", Reason::MissingLibrary, why)
}

/// `Workaround::LinkerOpensHipByName`: if this installation lacks the unversioned name, the linker
/// could find and start the HIP of another installation.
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

/// Whether the linker managed to open HIP: the dynamic loader then knows HIP by that name.
fn hip_was_found() -> bool {
    // SAFETY: the name is a C string, nothing is loaded, and the crate holds HIP open.
    unsafe {
        let handle = libc::dlopen(HIP_NAME.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        !handle.is_null() && libc::dlclose(handle) == 0
    }
}

fn link(rtc: &Hiprtc, inputs: &[Vec<u8>]) -> Result<Output> {
    let mut raw = ptr::null_mut();
    // SAFETY: there are no options, and the pointer is to a local.
    unsafe { call!(rtc.hiprtcLinkCreate(0, ptr::null_mut(), ptr::null_mut(), &mut raw))? };
    let run = || {
        for (number, bytes) in (1..).zip(inputs) {
            let name = c_string("a name", &format!("input{number}.bc"))?;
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
        let image = match image.is_null() {
            true => Vec::new(),
            // SAFETY: the image has that size, and lasts as long as the linker.
            false => unsafe { slice::from_raw_parts(image.cast::<u8>(), size) }.to_vec(),
        };
        let log = String::new();
        Ok(Output { image, log })
    };
    let output = run();
    // SAFETY: the linker is alive, and is not used again.
    let _ = unsafe { call!(rtc.hiprtcLinkDestroy(raw)) };
    output
}

fn explain(error: Error) -> Error {
    const LOG: &str = "error: the inputs do not link: a function or variable is defined in none of \
        them or in two, or one is from a newer compiler";
    match (&error, error.status()) {
        (Error::Call(_), Some(_)) if !hip_was_found() => {
            hip_is_not_found(format_args!("add its directory to LD_LIBRARY_PATH"))
        }
        (Error::Call(_), status) => Error::Compile(CompileError::new(LOG.into(), status)),
        _ => error,
    }
}
