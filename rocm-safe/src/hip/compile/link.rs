//! Relocatable device code, and hiprtc's linker.

use std::fmt;

use super::hiprtc::{Job, Output};
use super::output::{Compiled, Outputs};
use crate::hip::runtime::device::Device;
use crate::{Error, Result, Target};

/// Ends saved bitcode that has its types with it.
const TYPES_MARK: &[u8; 8] = b"RSTYPES1";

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
    output: Output,
    target: Target,
}

impl Bitcode {
    /// The bitcode with the types goes after the real bitcode, as the contents of a block that LLVM
    /// does not know and so skips. Its last bytes are its length and [`TYPES_MARK`].
    pub(super) fn new(Outputs { mut code, types }: Outputs, target: &Target) -> Self {
        if let Some(types) = types {
            let length = types.len() as u32;
            // Enter a block (1) whose number is 100, and whose abbreviations take 2 bits.
            let block = [1 | 100 << 2 | 2 << 10, length / 4 + 3];
            let [header, words, length] = [block[0], block[1], length].map(u32::to_le_bytes);
            code.image
                .extend([&header, &words, &*types, &length, TYPES_MARK].concat());
        }
        let (output, target) = (code, target.clone());
        Self { output, target }
    }

    /// The real bitcode, and the bitcode with the types if there is any.
    fn parts(&self) -> (&[u8], Option<&[u8]>) {
        let split = || {
            let (rest, length) = self.bytes().strip_suffix(TYPES_MARK)?.split_last_chunk()?;
            let length = u32::from_le_bytes(*length) as usize;
            let start = rest.len().checked_sub(length)?;
            Some((&rest[..start.checked_sub(8)?], Some(&rest[start..])))
        };
        split().unwrap_or((self.bytes(), None))
    }

    /// Takes LLVM bitcode that was saved, or that another compiler wrote for `target`.
    ///
    /// # Safety
    /// The bytes are whole and unchanged, and are for `target`. LLVM trusts them, and may
    /// have to read them in this process.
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
        let log = String::new();
        let (output, target) = (Output { image, log }, target.clone());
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
    /// Links [`Bitcode`] into code for this GPU, which has the types and name expressions of all
    /// the inputs. Like a compile, it runs in a child process.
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
        for (number, input) in (1..).zip(inputs) {
            if !input.target.runs_on(target) {
                let other = &input.target;
                let message = format!("input {number} is for {other}, but {self} is {target}");
                return Err(Error::invalid_argument(message));
            }
        }
        let job = |part: fn(&Bitcode) -> &[u8]| Job::Link {
            ordinal: self.ordinal(),
            inputs: inputs.iter().map(|input| part(input).to_vec()).collect(),
        };
        let has_types = inputs.iter().any(|input| input.parts().1.is_some());
        let types = has_types.then(|| job(|input| input.parts().1.unwrap_or(input.bytes())));
        Outputs::check_compiler(target)?;
        Compiled::new(Outputs::of(&job(|input| input.parts().0), types.as_ref())?)
    }
}
