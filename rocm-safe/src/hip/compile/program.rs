//! Compiling HIP C++ at run time.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use super::hiprtc::{Job, RELOCATABLE};
use super::includes::{self, Includes};
use super::link::Bitcode;
use super::output::{Compiled, Outputs, bare};
use crate::code_object::name_variable;
use crate::hip::runtime::status::c_string;
use crate::runtime::sanitizer;
use crate::{Error, Result, Target, printf};

/// The options of the second compile, which only finds the types.
const FOR_TYPES: [&str; 5] = [
    "-g",
    "-fstandalone-debug",
    "-O1",
    "-w",
    "-finstrument-functions",
];
/// `-finstrument-functions` calls this at the start of every function. As it never returns, the
/// optimizer drops every body, which makes the second compile of a large file quick.
const NO_BODIES: &str = r#"
extern "C" __device__ __attribute__((__used__, __no_instrument_function__, __always_inline__))
inline void __cyg_profile_func_enter(void*, void*) { __builtin_trap(); }
extern "C" __device__ __attribute__((__used__, __no_instrument_function__, __always_inline__))
inline void __cyg_profile_func_exit(void*, void*) {}"#;
const STRICT_FORMATS: [&str; 2] = ["-Werror=format", "-ferror-limit=0"];

/// Compiles `source` for `target`. For options and headers, use [`Program`].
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
/// let store = module.function("store<float>")?;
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
///
/// # Types
/// The code records the [types](crate::code_object::Type) of its kernels' parameters, so that a
/// launch with the wrong ones is refused. They come from a second compile with `-g`, which runs at
/// the same time and does not affect the machine code. The [option](Self::option) `-g0` leaves it
/// out, and launches then check only sizes.
///
/// # The child process
/// LLVM aborts or exits on a fatal error, so it runs in a child process, and a crash is an
/// [`Error::Compile`]. The child is your own executable, which this crate takes over before `main`.
/// Where no child can start, as in a setuid program, the compiler runs in the calling process.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias("hiprtcProgram", "hiprtcCreateProgram", "hiprtcDestroyProgram"))]
#[doc(alias = "CompileOptions")]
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
    /// instantiated. The module then knows it by this text, and [`Compiled::lowered_name`] gives
    /// its mangled name.
    #[doc(alias = "hiprtcAddNameExpression")]
    pub fn name_expression(mut self, expression: &str) -> Self {
        let expression = bare(expression).to_owned();
        if !self.expressions.contains(&expression) {
            self.expressions.push(expression);
        }
        self
    }

    /// Compiles for `target`. It takes some tenths of a second. Threads can compile in parallel.
    ///
    /// # Errors
    /// - [`Error::Compile`], with the compiler's log, also when the compiler crashes. For a missing
    ///   header it says what to install.
    /// - [`Error::NotSupported`] when this compiler does not know the target.
    /// - [`Error::InvalidArgument`] for a NUL in any text, a file name that is not a plain relative
    ///   path, a directory whose name is empty or not UTF-8, or an option that names a target
    ///   or is `-fgpu-rdc`.
    /// - [`Error::LibraryNotFound`] when there is no hiprtc.
    #[doc(alias("hiprtcCompileProgram", "hiprtcGetCode", "hiprtcGetCodeSize"))]
    pub fn compile(&self, target: &Target) -> Result<Compiled> {
        self.check()?;
        if self.has_option(RELOCATABLE) {
            let message = format!("{RELOCATABLE} gives no code object: use `compile_bitcode`");
            return Err(Error::invalid_argument(message));
        }
        Compiled::new(self.run(target)?)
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
        let outputs = self.clone().option(RELOCATABLE).run(target)?;
        Ok(Bitcode::new(outputs, target))
    }

    fn has_option(&self, wanted: &str) -> bool {
        self.options.iter().any(|option| option == wanted)
    }

    fn run(&self, target: &Target) -> Result<Outputs> {
        Outputs::check_compiler(target)?;
        let plain = Includes::new(&self.headers, &self.directories, &self.options)?;
        let failure = match self.run_with(target, &plain.with_ours()) {
            Err(Error::Compile(failure)) => failure,
            other => return other,
        };
        // Our headers can conflict with the source's own definitions, or with the system's C++
        // library, so try again without them.
        let second = match self.run_with(target, &plain) {
            Err(Error::Compile(second)) => second,
            other => return other,
        };
        let log = second.log();
        let more = includes::tells_more(failure.log(), log)
            .then(|| format!("without rocm-safe's headers, the errors are:\n{log}"));
        let failure = failure.with_note(more);
        let advice = plain.advice(failure.log());
        Err(Error::Compile(failure.with_note(advice)))
    }

    fn run_with(&self, target: &Target, includes: &Includes<'_>) -> Result<Outputs> {
        let job = |more_options: &[&str], more_source: &str| {
            let source = format!("{}\n{}{more_source}", self.source, self.name_variables());
            let mut files = vec![(self.file_name.clone(), source)];
            for (name, text) in &includes.headers {
                files.push((name.to_string(), text.clone()));
            }
            let mut options = vec![format!("--offload-arch={target}")];
            // The simulator's sanitizer reports source lines. A later `-g` option overrides this.
            options.extend(sanitizer::get().map(|_| "-gline-tables-only".into()));
            options.extend([&includes.options[..], &self.options].concat());
            options.extend(includes.installation.clone());
            options.extend(more_options.iter().map(|option| option.to_string()));
            Job::Compile { files, options }
        };
        // With `-g`, the code itself has the types.
        let needs_types = !self.has_option("-g") && !self.has_option("-g0");
        let types = needs_types.then(|| job(&FOR_TYPES, NO_BODIES));
        let attempt = |options: &[&str]| Outputs::of(&job(options, ""), types.as_ref());
        if !self.has_option(printf::Kind::Buffered.compiler_option()) {
            return attempt(&[]);
        }
        // `Workaround::PrintfMismatchAborts`. Clang can only make every format mismatch an error,
        // so if the log shows just harmless ones, compile again with them as warnings.
        match attempt(&STRICT_FORMATS) {
            Err(Error::Compile(failure)) if formats_are_harmless(failure.log()) => attempt(&[]),
            other => other,
        }
    }

    /// Source for a variable that points at each name expression. The code object's relocations
    /// then give the mangled names. `hiprtcAddNameExpression` would not do: on 5.7 it compares the
    /// expression with demangled names, and so misses one that has a typedef such as `uint8_t`.
    fn name_variables(&self) -> String {
        let variable = |expression: &String| {
            let name = name_variable(expression);
            format!(
                "extern \"C\" {{ __device__ __attribute__((__weak__, __used__)) \
                 const void* {name} = (const void*)&{expression}; }}\n"
            )
        };
        self.expressions.iter().map(variable).collect()
    }

    fn check(&self) -> Result<()> {
        let refuse = |message: String| Err(Error::invalid_argument(message));
        c_string("the source", &self.source)?;
        // The compiler writes each file under its name, in a temporary directory.
        let headers = self.headers.iter().map(|(name, _)| name);
        for name in headers.chain([&self.file_name]) {
            let plain = |part| matches!(part, Component::Normal(_));
            if name.is_empty() || !Path::new(name).components().all(plain) {
                return refuse(format!("{name:?} is not a plain relative file name"));
            }
        }
        // A target in an option would bypass `targets::check`.
        let names_target = ["offload-arch", "gpu-architecture", "cuda-gpu-arch", "mcpu"];
        for option in &self.options {
            let name = option.trim_start().trim_start_matches('-');
            if names_target.iter().any(|word| name.starts_with(word)) {
                return refuse(format!(
                    "give the target to `compile`, and not as {option:?}"
                ));
            }
        }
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
