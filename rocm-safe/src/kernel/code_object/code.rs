//! A checked code object, and the ways to read one from a file or a bundle.

use std::fmt;
use std::sync::Arc;

use super::bundle::{self, Bundle, Entry};
use super::kernel::Kernel;
use super::refusal::{list, malformed, require};
use super::symbols::Global;
use super::{dwarf, formats, layout, metadata, saved_types, symbols, target};
use crate::error::Reason;
use crate::{Error, Result, Target};

/// Checked machine code for one target. It owns a copy of its bytes, which clones share.
///
/// ```
/// use rocm_safe::code_object::CodeObject;
///
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/code_objects/kernels-v5.co");
/// let code = CodeObject::parse(&std::fs::read(path)?)?;
/// assert_eq!((code.target().processor(), code.version()), ("gfx90a", 5));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[doc(alias("hsaco", "image"))]
pub struct CodeObject(Arc<Contents>);

struct Contents {
    bytes: Box<[u8]>,
    version: u32,
    target: Target,
    kernels: Vec<Kernel>,
    globals: Vec<Global>,
    /// Name expressions, each with the symbol that it stands for.
    expressions: Vec<(String, String)>,
    formats: formats::Formats,
}

impl CodeObject {
    /// Reads one ELF code object, as hiprtc emits. For a bundle, see [`all`](Self::all) and
    /// [`for_target`](Self::for_target).
    ///
    /// [`CodeObject`] has an example.
    ///
    /// # Errors
    /// [`Error::InvalidImage`] if it is truncated, corrupt or past a [limit](crate::code_object#limits).
    /// [`Error::NotSupported`] if its version is not 4, 5 or 6, or if its processor is newer than
    /// this crate and its metadata does not name it.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        Self::parse_for(bytes, None)
    }

    /// If this crate does not know the processor's number, and the metadata has no name for it,
    /// `expected` gives the name.
    fn parse_for(bytes: &[u8], expected: Option<&Target>) -> Result<Self> {
        require!(
            !bundle::is_bundle(bytes),
            "this is an offload bundle; read it with CodeObject::for_target or CodeObject::all"
        );
        let layout = layout::Layout::parse(bytes)?;
        let symbols = symbols::Symbols::parse(&layout)?;
        let mut metadata = metadata::Metadata::parse(&layout.metadata_notes()?)?;
        let types = saved_types::read(&layout).unwrap_or_else(|| dwarf::read(&layout));
        for kernel in &mut metadata.kernels {
            kernel.rsrc1 = symbols.check_kernel(&layout, kernel)?;
            if let Some(parameters) = types.get(kernel.name()) {
                kernel.set_types(parameters);
            }
        }
        Ok(Self(Arc::new(Contents {
            version: layout.version,
            target: target::from_flags(layout.flags, metadata.target.iter().chain(expected))?,
            kernels: metadata.kernels,
            globals: symbols.globals(),
            expressions: symbols.name_expressions(),
            formats: formats::Formats::parse(bytes, &metadata.printf)?,
            bytes: bytes.into(),
        })))
    }

    fn from_entry(entry: &Entry<'_>) -> Result<Self> {
        let code = Self::parse_for(entry.bytes, Some(&entry.target))?;
        require!(
            entry.target.covers(code.target()),
            "the bundle's entry for {} holds code for {}",
            entry.target,
            code.target()
        );
        Ok(code)
    }

    /// A copy of `image`, a code object for the same source, that also has this one's types.
    #[cfg(feature = "hip")]
    pub(crate) fn copy_types_to(&self, image: &[u8]) -> Result<Vec<u8>> {
        saved_types::write(self.kernels(), image)
    }

    /// Reads every code object of an offload bundle, as `hipcc --genco` writes, or a single code
    /// object. The bundle may be compressed. Entries whose label is not a [`Target`] are skipped.
    ///
    /// ```
    /// use rocm_safe::code_object::CodeObject;
    ///
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/code_objects/count-zstd.hipfb");
    /// // From `hipcc --genco --offload-arch=gfx90a --offload-arch=gfx1100`.
    /// let all = CodeObject::all(&std::fs::read(path)?)?;
    /// let mut processors: Vec<_> = all.iter().map(|code| code.target().processor()).collect();
    /// processors.sort();
    /// assert_eq!(processors, ["gfx1100", "gfx90a"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As [`parse`](Self::parse), for any entry; [`Error::InvalidImage`] if there is none.
    /// [`Error::NotSupported`] if there is only SPIR-V, or the compression is of an unknown kind.
    pub fn all(bytes: &[u8]) -> Result<Vec<Self>> {
        if !bundle::is_bundle(bytes) {
            return Ok(vec![Self::parse(bytes)?]);
        }
        let bundle = Bundle::open(bytes)?;
        let table = bundle.table()?;
        if table.entries.is_empty() {
            table.refuse_spirv()?;
            return Err(malformed(format_args!(
                "the bundle has no AMD GPU code; its entries are {}",
                table.targets()
            )));
        }
        table.entries.iter().map(Self::from_entry).collect()
    }

    /// Reads the code object, from a bundle or a single file, that best suits a device.
    ///
    /// Code for the exact processor is preferred to generic code, and then code that specifies more
    /// features. Other entries are not read. If the device or a generic family is newer than this
    /// crate, generic code of the same generation is the last choice, and HIP decides whether it loads.
    ///
    /// ```
    /// use rocm_safe::code_object::CodeObject;
    ///
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/code_objects/count-zstd.hipfb");
    /// let bundle = std::fs::read(path)?; // For gfx90a and gfx1100.
    /// let code = CodeObject::for_target(&bundle, &"gfx90a:sramecc+:xnack-".parse()?)?;
    /// assert_eq!(code.target().processor(), "gfx90a");
    ///
    /// let error = CodeObject::for_target(&bundle, &"gfx942".parse()?).unwrap_err();
    /// assert!(error.to_string().contains("--offload-arch=gfx942"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As [`all`](Self::all). [`Error::InvalidImage`], naming the targets that there are, if none
    /// [runs on](Target::runs_on) `device`.
    pub fn for_target(bytes: &[u8], device: &Target) -> Result<Self> {
        let mismatch = |targets: String| {
            Error::invalid_image(format!(
                "the code is for {targets}, and does not run on {device}; \
                 compile it with --offload-arch={device}"
            ))
        };
        let code = if bundle::is_bundle(bytes) {
            let bundle = Bundle::open(bytes)?;
            let table = bundle.table()?;
            let Some(entry) = table.best(device) else {
                table.refuse_spirv()?;
                return Err(mismatch(table.targets()));
            };
            Self::from_entry(entry)?
        } else {
            Self::parse_for(bytes, Some(device))?
        };
        if !code.target().may_run_on(device) {
            return Err(mismatch(code.target().to_string()));
        }
        Ok(code)
    }

    /// The ELF file, exactly as it was given or as its bundle holds it.
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// The code object version: 4, 5 or 6.
    pub fn version(&self) -> u32 {
        self.0.version
    }

    /// What it was compiled for, by its ELF header.
    pub fn target(&self) -> &Target {
        &self.0.target
    }

    /// The kernels, in the compiler's order.
    pub fn kernels(&self) -> &[Kernel] {
        &self.0.kernels
    }

    /// The kernel of this name. One that is not `extern "C"` is found by its mangled name, or by
    /// a name expression that it was compiled with, such as `scale<float>`.
    ///
    /// ```
    /// use rocm_safe::code_object::ArgumentKind::{Pointer, Value};
    ///
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/code_objects/kernels-v5.co");
    /// # let code = rocm_safe::code_object::CodeObject::parse(&std::fs::read(path)?)?;
    /// // void saxpy(float a, const float* x, float* y, unsigned n)
    /// let saxpy = code.kernel("saxpy")?;
    /// let kinds: Vec<_> = saxpy.arguments().iter().map(|argument| argument.kind()).collect();
    /// assert_eq!(kinds, [Value, Pointer, Pointer, Value]);
    /// assert_eq!(saxpy.private_bytes(), 0, "it spills registers");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`], listing the names, if there is none.
    pub fn kernel(&self, name: &str) -> Result<&Kernel> {
        let symbol = self.lowered_name(name).unwrap_or(name);
        let found = self.kernels().iter().find(|kernel| kernel.name() == symbol);
        found.ok_or_else(|| {
            let mangled = format!("{}{name}", name.len());
            let hint = match self.kernels().iter().any(|k| k.name().contains(&mangled)) {
                true => "; declare it extern \"C\" to keep its name",
                false => "",
            };
            let names = list(self.kernels().iter().map(Kernel::name));
            Error::invalid_argument(format!(
                "there is no kernel {name:?}; the code object has {names}{hint}"
            ))
        })
    }

    /// The symbol that a name expression stands for.
    pub(crate) fn lowered_name(&self, expression: &str) -> Option<&str> {
        let found = self.name_expressions().iter().find(|it| it.0 == expression);
        found.map(|(_, symbol)| symbol.as_str())
    }

    pub(crate) fn name_expressions(&self) -> &[(String, String)] {
        &self.0.expressions
    }

    /// The `__device__`, `__constant__` and `__managed__` variables, sorted by name.
    pub fn globals(&self) -> &[Global] {
        &self.0.globals
    }

    /// The variable of this name.
    ///
    /// ```
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/code_objects/kernels-v5.co");
    /// # let code = rocm_safe::code_object::CodeObject::parse(&std::fs::read(path)?)?;
    /// // __device__ int table[5]
    /// let table = code.global("table")?;
    /// assert_eq!((table.size_bytes(), table.is_managed()), (20, false));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`], listing the names, if there is none.
    pub fn global(&self, name: &str) -> Result<&Global> {
        let symbol = self.lowered_name(name).unwrap_or(name);
        let found = self.globals().iter().find(|global| global.name() == symbol);
        found.ok_or_else(|| {
            let names = list(self.globals().iter().map(Global::name));
            Error::invalid_argument(format!(
                "there is no global variable {name:?}; the code object has {names}"
            ))
        })
    }

    /// The constant formats of buffered `printf` calls, each once. Hostcall `printf` records none.
    ///
    /// Bytes that are not UTF-8 appear as U+FFFD.
    ///
    /// ```
    /// use rocm_safe::printf::{Argument, Format};
    ///
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/code_objects/printf-buffered.co");
    /// # let code = rocm_safe::code_object::CodeObject::parse(&std::fs::read(path)?)?;
    /// assert_eq!(code.printf_formats()[0], "n: %d, again\n");
    /// let format = Format::parse(&code.printf_formats()[0])?;
    /// assert_eq!(format.record_bytes(&[Argument::Scalar])?, 20);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn printf_formats(&self) -> &[String] {
        &self.0.formats.texts
    }

    /// The bytes to hand to HIP: a copy whose printf table the runtime can use.
    pub(crate) fn loadable(&self) -> Result<Vec<u8>> {
        if let Some(kernel) = self.kernels().iter().find(|kernel| kernel.acts_on_load) {
            return Err(Error::not_supported(
                format!("loading a code object with the kernel {}", kernel.name()),
                Reason::LibraryVersion,
                "the runtime would act on it unchecked, with no launch; build without device \
                 constructors, destructors and device-side enqueue",
            ));
        }
        self.0.formats.repair(self.bytes())
    }
}

impl AsRef<[u8]> for CodeObject {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

impl fmt::Debug for CodeObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels: Vec<&str> = self.kernels().iter().map(Kernel::name).collect();
        f.debug_struct("CodeObject")
            .field("target", self.target())
            .field("version", &self.version())
            .field("kernels", &kernels)
            .finish_non_exhaustive()
    }
}
