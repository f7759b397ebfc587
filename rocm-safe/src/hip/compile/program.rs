//! Compiling HIP C++ at run time.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::{Component, Path, PathBuf};
use std::{fmt, ptr};

use hip_sys::{Hiprtc, hiprtcProgram, hiprtcResult};
use rocm_loader::MissingSymbol;

use crate::code_object::CodeObject;
use crate::error::{CompileError, Detail, Library, Status};
use crate::hip::compile::includes::{self, Includes};
use crate::hip::compile::link::Bitcode;
use crate::hip::compile::targets;
use crate::hip::runtime::status::c_string;
use crate::runtime::call::{Callable, call};
use crate::runtime::startup;
use crate::runtime::{Client, Lock, Permit, Rank};
use crate::{Error, Result, Target, printf};

/// Compiles `source` for `target`, with no option. [`Program`] has the rest.
///
/// ```no_run
/// let source = r#"extern "C" __global__ void one(int* x) { *x = 1; }"#;
/// let compiled = rocm_safe::hip::compile(source, &"gfx90a".parse()?)?;
/// assert_eq!(compiled.code_object().kernel("one")?.arguments().len(), 1);
/// assert_eq!(compiled.log(), "");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// Those of [`Program::compile`].
#[doc(alias = "compile_ptx")]
pub fn compile(source: &str, target: &Target) -> Result<Compiled> {
    Program::new(source).compile(target)
}

/// HIP C++ source, with its options and headers. Compiling needs ROCm, but no GPU.
///
/// ```no_run
/// use rocm_safe::hip::{Device, Program};
/// use rocm_safe::printf;
///
/// let device = Device::new(0)?;
/// let compiled = Program::new(r#"
///         #include "value.h"
///         template <typename T> __global__ void store(T* out) { *out = VALUE * SCALE; }"#)
///     .file_name("store.hip")
///     .header("value.h", "#define VALUE 21")
///     .include_dir("include")
///     .option("-std=c++17")
///     .printf(printf::Kind::Hostcall)
///     .define("SCALE", 2)
///     .name_expression("store<float>")
///     .compile(device.target()?)?;
/// let module = device.load_module(&compiled)?;
/// let store = module.function(compiled.lowered_name("store<float>")?)?;
/// assert_eq!(store.name(), "_Z5storeIfEvPT_");
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Includes
/// `#include` looks among the program's [headers](Self::header), in its
/// [directories](Self::include_dir), among this crate's headers, and in ROCm's `include`.
///
/// This crate's headers work on every release, with no development package installed:
/// `hip/hip_runtime.h`, `hip/hip_fp16.h`, `hip/hip_bfloat16.h`, `hip/hip_cooperative_groups.h`,
/// `hip/hip_vector_types.h`, `<limits>`, `stdbool.h`, and the C and C++ names of `stdint.h`,
/// `inttypes.h`, `stddef.h`, `limits.h`, `float.h`, `math.h`, `assert.h` and `stdio.h`.
#[derive(Clone, Debug)]
#[must_use]
#[doc(
    alias = "hiprtcProgram",
    alias = "hiprtcCreateProgram",
    alias = "hiprtcDestroyProgram",
    alias = "CompileOptions"
)]
pub struct Program {
    source: String,
    file_name: String,
    /// Names and texts.
    headers: Vec<(String, String)>,
    directories: Vec<PathBuf>,
    options: Vec<String>,
    expressions: Vec<String>,
}

impl Program {
    /// A program of one source text. It needs no `#include` for HIP's own functions.
    pub fn new(source: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            file_name: "kernel.hip".into(),
            headers: Vec::new(),
            directories: Vec::new(),
            options: Vec::new(),
            expressions: Vec::new(),
        }
    }

    /// Sets the name that the compiler's messages give the source.
    pub fn file_name(mut self, name: impl Into<String>) -> Self {
        self.file_name = name.into();
        self
    }

    /// Adds a header, which `#include "name"` then finds.
    pub fn header(mut self, name: impl Into<String>, source: impl Into<String>) -> Self {
        let name = name.into();
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name, source.into()));
        self
    }

    /// Adds a directory that `#include` searches, after those added before.
    #[doc(alias = "include_paths")]
    pub fn include_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.directories.push(directory.into());
        self
    }

    /// Adds one of clang's options, such as `-O2` or `-std=c++17`.
    ///
    /// The compiler runs in this process. It exits the process when it does not know what follows
    /// `-mllvm`, and it loads any plugin that an option names.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// Defines a macro.
    pub fn define(self, name: &str, value: impl fmt::Display) -> Self {
        self.option(format!("-D{name}={value}"))
    }

    /// Chooses how `printf` reaches the host.
    pub fn printf(self, kind: printf::Kind) -> Self {
        self.option(kind.compiler_option())
    }

    /// Asks for a C++ kernel or variable, such as `math::scale<float>`. A template is
    /// instantiated, and [`Compiled::lowered_name`] then gives the name in the code object.
    #[doc(alias = "hiprtcAddNameExpression")]
    pub fn name_expression(mut self, expression: &str) -> Self {
        let expression = bare(expression).to_owned();
        if !self.expressions.contains(&expression) {
            self.expressions.push(expression);
        }
        self
    }

    /// Compiles for `target`. It takes some tenths of a second, and one runs at a time.
    ///
    /// # Errors
    /// - [`Error::Compile`], with the compiler's log. For a missing header it says what to install.
    /// - [`Error::NotSupported`] when this compiler does not know the target.
    /// - [`Error::InvalidArgument`] for a NUL in any text, a file name that is not a plain relative
    ///   path, a directory whose name is empty or not UTF-8, or an option that names a target
    ///   or is `-fgpu-rdc`.
    /// - [`Error::LibraryNotFound`] when there is no hiprtc.
    #[doc(alias = "hiprtcCompileProgram", alias = "hiprtcGetCode")]
    #[doc(alias = "hiprtcGetCodeSize")]
    pub fn compile(&self, target: &Target) -> Result<Compiled> {
        self.check()?;
        if self.is_relocatable() {
            let message = format!("{RELOCATABLE} gives no code object: use `compile_bitcode`");
            return Err(Error::invalid_argument(message));
        }
        Compiled::new(in_compiler(target, &|rtc| self.run(rtc, target))?)
    }

    /// Compiles for `target` as with `-fgpu-rdc`, to be linked with other sources.
    ///
    /// ```no_run
    /// let source = "extern __device__ int elsewhere; __device__ int get() { return elsewhere; }";
    /// let bitcode = rocm_safe::hip::Program::new(source).compile_bitcode(&"gfx90a".parse()?)?;
    /// assert!(bitcode.bytes().starts_with(b"BC"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`compile`](Self::compile).
    #[doc(alias = "hiprtcGetBitcode", alias = "hiprtcGetBitcodeSize")]
    pub fn compile_bitcode(&self, target: &Target) -> Result<Bitcode> {
        self.check()?;
        let program = self.clone().option(RELOCATABLE);
        Ok(Bitcode {
            output: in_compiler(target, &|rtc| program.run(rtc, target))?,
            target: target.clone(),
        })
    }

    fn is_relocatable(&self) -> bool {
        self.options.iter().any(|option| option == RELOCATABLE)
    }

    fn run(&self, rtc: &'static Hiprtc, target: &Target) -> Result<Output> {
        let plain = Includes::new(&self.headers, &self.directories, &self.options)?;
        match self.run_with(rtc, target, &plain.with_ours()) {
            // A source may define what our headers do, or need all of the system's C++ library.
            Err(Error::Compile(failure)) => match self.run_with(rtc, target, &plain) {
                Err(Error::Compile(second)) => {
                    let more = includes::tells_more(failure.log(), second.log()).then(|| {
                        format!(
                            "without rocm-safe's headers, the errors are:\n{}",
                            second.log()
                        )
                    });
                    let failure = failure.with_note(more);
                    let advice = plain.advice(failure.log());
                    Err(Error::Compile(failure.with_note(advice)))
                }
                other => other,
            },
            other => other,
        }
    }

    fn run_with(
        &self,
        rtc: &'static Hiprtc,
        target: &Target,
        includes: &Includes<'_>,
    ) -> Result<Output> {
        let arch = format!("--offload-arch={target}");
        let expressions = Strings::new("a name expression", &self.expressions)?;
        let attempt = |extra: &[&str]| {
            let given = std::iter::once(&arch)
                .chain(&includes.options)
                .chain(&self.options)
                .chain(&includes.installation)
                .map(String::as_str);
            let options = Strings::new("an option", given.chain(extra.iter().copied()))?;
            let compilation = Compilation::create(rtc, self, includes)?;
            let result = compilation.compile(&options, &expressions, self.is_relocatable());
            result.map(|output| (compilation, output))
        };
        // `Workaround::PrintfMismatchAborts`. No option stops at that alone, so every
        // mismatch is an error at first, and the harmless ones are let through afterwards.
        let buffered = printf::Kind::Buffered.compiler_option();
        let strict = self.options.iter().any(|option| option == buffered);
        let (compilation, (image, log)) = match attempt(if strict { &STRICT_FORMATS } else { &[] })
        {
            Err(Error::Compile(failure)) if strict && formats_are_harmless(failure.log()) => {
                attempt(&[])?
            }
            other => other?,
        };

        let lowered = expressions
            .owned
            .iter()
            .map(|name| compilation.lowered_name(name));
        let lowered = lowered.collect::<Result<Vec<_>>>()?;
        Ok(Output {
            image,
            log,
            names: Names(self.expressions.iter().cloned().zip(lowered).collect()),
        })
    }

    fn check(&self) -> Result<()> {
        let refuse = |message: String| Err(Error::invalid_argument(message));
        // The compiler writes each file under its name, in a temporary directory.
        let headers = self.headers.iter().map(|(name, _)| name);
        for name in headers.chain([&self.file_name]) {
            let plain = |part| matches!(part, Component::Normal(_));
            if name.is_empty() || !Path::new(name).components().all(plain) {
                return refuse(format!("{name:?} is not a plain relative file name"));
            }
        }
        // Another target would get past `compiler_targets`.
        let names_target = ["offload-arch", "gpu-architecture", "cuda-gpu-arch", "mcpu"];
        for option in &self.options {
            let name = option.trim_start().trim_start_matches('-');
            if names_target.iter().any(|word| name.starts_with(word)) {
                return refuse(format!(
                    "give the target to `compile`, and not as {option:?}"
                ));
            }
        }
        // hiprtc cuts such an expression down to nothing, and then reads it.
        for expression in &self.expressions {
            if expression.is_empty() || expression.ends_with(')') {
                return refuse(format!(
                    "{expression:?} is not the name of a kernel or a variable"
                ));
            }
        }
        Ok(())
    }
}

/// Runs a compilation or a link for `target`.
pub(super) fn in_compiler(
    target: &Target,
    work: &(dyn Fn(&'static Hiprtc) -> Result<Output> + Sync),
) -> Result<Output> {
    // hiprtc runs one call at a time anyway, but comgr's check is outside its lock.
    static COMPILING: Lock<()> = Lock::new(Rank::Compiler, ());
    let _permit = Permit::new(Client::Hip)?;
    let _alone = COMPILING.lock();
    let rtc = hip_sys::load_hiprtc().map_err(startup::load_error)?;
    targets::check(target)?;
    crate::hip::runtime::temp_folder::check()?;
    // Clang counts on 8 MiB of stack, and a Rust thread has 2.
    crate::runtime::on_large_stack(64 << 20, || work(rtc))
}

/// What hiprtc has made.
#[derive(Clone)]
pub(super) struct Output {
    pub(super) image: Vec<u8>,
    pub(super) log: String,
    pub(super) names: Names,
}

/// Name expressions, each with its mangled name.
#[derive(Clone, Debug, Default)]
pub(super) struct Names(pub(super) Vec<(String, String)>);

const RELOCATABLE: &str = "-fgpu-rdc";
const STRICT_FORMATS: [&str; 2] = ["-Werror=format", "-ferror-limit=0"];

/// Whether the log has errors in formats, but none that gives `%s` something other than a pointer.
fn formats_are_harmless(log: &str) -> bool {
    let string_from_number = |line: &str| {
        let (_, types) = line.split_once("format specifies type ")?;
        let (wanted, given) = types.split_once(" but the argument has ")?;
        let (given, _) = given.rsplit_once(" [-W")?;
        let pointer = given.contains(['*', '[']) || given.contains("nullptr_t");
        Some(wanted.contains("char") && wanted.contains('*') && !pointer)
    };
    log.contains("[-Werror,-W") && !log.lines().filter_map(string_from_number).any(|bad| bad)
}

/// A name expression without the `&` that it may be written with.
fn bare(expression: &str) -> &str {
    expression.trim_start_matches([' ', '&']).trim()
}

/// The result of a compilation. [`Device::load_module`](crate::hip::Device::load_module) takes it.
///
/// ```no_run
/// let program = rocm_safe::hip::Program::new("namespace math { __global__ void idle() {} }");
/// let compiled = program.name_expression("math::idle").compile(&"gfx90a".parse()?)?;
/// assert_eq!(compiled.lowered_name("math::idle")?, "_ZN4math4idleEv");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Compiled {
    code: CodeObject,
    log: String,
    names: Names,
}

impl Compiled {
    pub(super) fn new(Output { image, log, names }: Output) -> Result<Self> {
        let code = CodeObject::parse(&image)?;
        Ok(Self { code, log, names })
    }

    /// The code. Its [`bytes`](CodeObject::bytes) can be saved and loaded later.
    pub fn code_object(&self) -> &CodeObject {
        &self.code
    }

    /// The compiler's warnings.
    #[doc(alias = "hiprtcGetProgramLog", alias = "hiprtcGetProgramLogSize")]
    pub fn log(&self) -> &str {
        &self.log
    }

    /// The mangled name of an expression that [`Program::name_expression`] was given.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for any other expression.
    #[doc(alias = "hiprtcGetLoweredName")]
    pub fn lowered_name(&self, expression: &str) -> Result<&str> {
        let found = self
            .names
            .0
            .iter()
            .find(|(given, _)| given == bare(expression));
        found.map(|(_, name)| name.as_str()).ok_or_else(|| {
            let given: Vec<_> = self.names.0.iter().map(|(given, _)| given).collect();
            let message = format!("{expression:?} is not among the name expressions {given:?}");
            Error::invalid_argument(message)
        })
    }
}

impl AsRef<[u8]> for Compiled {
    fn as_ref(&self) -> &[u8] {
        self.code.bytes()
    }
}

/// An array of C strings.
struct Strings {
    owned: Vec<CString>,
    count: c_int,
}

impl Strings {
    fn new(what: &str, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let owned = texts.into_iter().map(|text| c_string(what, text.as_ref()));
        let owned = owned.collect::<Result<Vec<_>>>()?;
        let count = c_int::try_from(owned.len())
            .map_err(|_| Error::invalid_argument(format!("{what} is given too many times")))?;
        Ok(Self { owned, count })
    }

    fn pointers(&self) -> Vec<*const c_char> {
        self.owned.iter().map(|text| text.as_ptr()).collect()
    }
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
        let name = unsafe {
            crate::types::text::from_pointer(
                self.hiprtcGetErrorString(result).unwrap_or(ptr::null()),
            )
        };
        let status = Status::new(Library::Hiprtc, function, result.0);
        Err(Error::Call(Detail::new(name).with_status(status)))
    }
}

/// A live `hiprtcProgram`.
struct Compilation {
    rtc: &'static Hiprtc,
    raw: hiprtcProgram,
}

impl Compilation {
    fn create(rtc: &'static Hiprtc, program: &Program, includes: &Includes<'_>) -> Result<Self> {
        // hiprtc refuses an empty text.
        let ended = |text: &String| format!("{text}\n");
        let source = c_string("the source", &ended(&program.source))?;
        let name = c_string("the file name", &program.file_name)?;
        let texts = Strings::new("a header", includes.headers.iter().map(|it| ended(&it.1)))?;
        let names = Strings::new("a header's name", includes.headers.iter().map(|it| it.0))?;
        let mut raw = ptr::null_mut();
        // SAFETY: all are C strings, both arrays hold `count` of them, and hiprtc copies them.
        unsafe {
            call!(rtc.hiprtcCreateProgram(
                &mut raw,
                source.as_ptr(),
                name.as_ptr(),
                names.count,
                texts.pointers().as_mut_ptr(),
                names.pointers().as_mut_ptr(),
            ))?;
        }
        Ok(Self { rtc, raw })
    }

    /// The image and the log.
    fn compile(
        &self,
        options: &Strings,
        expressions: &Strings,
        bitcode: bool,
    ) -> Result<(Vec<u8>, String)> {
        let Self { rtc, raw } = *self;
        let mut size = 0;
        // SAFETY: the program is alive, the strings and their array outlive the calls, and each
        // buffer has the size that hiprtc has just given, the log's with room for a NUL.
        unsafe {
            for expression in &expressions.owned {
                call!(rtc.hiprtcAddNameExpression(raw, expression.as_ptr()))?;
            }
            let mut pointers = options.pointers();
            let compiled =
                call!(rtc.hiprtcCompileProgram(raw, options.count, pointers.as_mut_ptr()));

            call!(rtc.hiprtcGetProgramLogSize(raw, &mut size))?;
            let mut log = vec![0; size + 1];
            call!(rtc.hiprtcGetProgramLog(raw, log.as_mut_ptr()))?;
            let log = crate::types::text::from_field(&log).trim_end().to_owned();
            if let Some(status) = compiled.err().and_then(|error| error.status()) {
                return Err(Error::Compile(CompileError::new(log, status)));
            }

            match bitcode {
                true => call!(rtc.hiprtcGetBitcodeSize(raw, &mut size))?,
                false => call!(rtc.hiprtcGetCodeSize(raw, &mut size))?,
            }
            let mut image = vec![0u8; size];
            match bitcode {
                true => call!(rtc.hiprtcGetBitcode(raw, image.as_mut_ptr().cast()))?,
                false => call!(rtc.hiprtcGetCode(raw, image.as_mut_ptr().cast()))?,
            }
            Ok((image, log))
        }
    }

    fn lowered_name(&self, expression: &CStr) -> Result<String> {
        let Self { rtc, raw } = *self;
        let mut name = ptr::null();
        // SAFETY: the program is alive and compiled, and owns the string that comes back.
        unsafe {
            call!(rtc.hiprtcGetLoweredName(raw, expression.as_ptr(), &mut name))?;
            Ok(crate::types::text::from_pointer(name))
        }
    }
}

impl Drop for Compilation {
    fn drop(&mut self) {
        let rtc = self.rtc;
        // SAFETY: the program is alive, and is not used again.
        let _ = unsafe { call!(rtc.hiprtcDestroyProgram(&mut self.raw)) };
    }
}
