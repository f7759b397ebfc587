//! What a compile or a link gives: the code, and the types of its kernels.
//!
//! Types come from debug information, but `-g` changes the machine code of many kernels, on every
//! release. So two jobs run side by side. One makes the code exactly as the user asked, and the
//! other has `-g`. Only the types are taken from the second.

use super::child::Running;
use super::hiprtc::{Job, Output, with_hiprtc};
use super::targets;
use crate::code_object::CodeObject;
use crate::hip::runtime::temp_folder;
use crate::{Error, Result, Target};

pub(super) struct Outputs {
    pub code: Output,
    /// The image with debug information.
    pub types: Option<Vec<u8>>,
}

impl Outputs {
    /// Fails, with the right kind of error, if there is no compiler for `target`.
    pub fn check_compiler(target: &Target) -> Result<()> {
        with_hiprtc(|_| targets::check(target))?;
        temp_folder::check()
    }

    /// If only the job for the types fails, the code is still good, and its log says what is lost.
    pub fn of(code: &Job, types: Option<&Job>) -> Result<Self> {
        let (code, types) = (Running::start(code), types.map(Running::start));
        let (mut code, printed) = code.finish()?;
        // What options such as `-v` print. It is lost if standard error is closed.
        let _ = std::io::Write::write_all(&mut std::io::stderr(), printed.as_bytes());
        let types = types.map(Running::finish).transpose();
        if let Err(error) = &types {
            code.log += &format!("\nwarning: launches will check only sizes, not types: {error}");
        }
        let types = types.ok().flatten().map(|(output, _)| output.image);
        Ok(Self { code, types })
    }
}

/// A name expression without the `&` that it may be written with.
pub(super) fn bare(expression: &str) -> &str {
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
}

impl Compiled {
    pub(super) fn new(Outputs { code, types }: Outputs) -> Result<Self> {
        let Output { mut image, log } = code;
        if let Some(types) = types {
            image = CodeObject::parse(&types)?.copy_types_to(&image)?;
        }
        let code = CodeObject::parse(&image)?;
        Ok(Self { code, log })
    }

    /// The code. Its [`bytes`](CodeObject::bytes) can be saved and loaded later, with the
    /// kernels' types and name expressions.
    pub fn code_object(&self) -> &CodeObject {
        &self.code
    }

    /// The compiler's warnings.
    #[doc(alias = "hiprtcGetProgramLog", alias = "hiprtcGetProgramLogSize")]
    pub fn log(&self) -> &str {
        &self.log
    }

    /// The mangled name of an expression that [`name_expression`](crate::hip::Program::name_expression)
    /// was given.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for any other expression.
    #[doc(alias = "hiprtcGetLoweredName")]
    pub fn lowered_name(&self, expression: &str) -> Result<&str> {
        self.code.lowered_name(bare(expression)).ok_or_else(|| {
            let given = Vec::from_iter(self.code.name_expressions().iter().map(|it| &it.0));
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
