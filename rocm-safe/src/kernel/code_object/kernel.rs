//! What the metadata says of a kernel.

use super::types::{Parameter, Type};
use crate::printf;

/// A `__global__` function: its arguments, and the resources that it uses.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Kernel {
    pub(super) name: String,
    pub(super) arguments: Vec<Argument>,
    pub(super) kernarg_size: usize,
    pub(super) vgprs: u32,
    pub(super) sgprs: u32,
    pub(super) agprs: u32,
    pub(super) static_shared_bytes: usize,
    pub(super) private_bytes: usize,
    pub(super) max_block_size: u32,
    pub(super) required_block_size: Option<[u32; 3]>,
    pub(super) wave_size: u32,
    pub(super) wgp_mode: bool,
    pub(super) printf_kind: Option<printf::Kind>,
    /// Its descriptor's `COMPUTE_PGM_RSRC1`, by which the hardware allocates its registers.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) rsrc1: u32,
    /// The name of its descriptor's symbol.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) descriptor: String,
    /// Whether loading or unloading the module runs it, or writes memory for it.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(super) acts_on_load: bool,
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(super) hidden: Vec<(Hidden, usize)>,
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) kernarg_alignment: usize,
}

/// An argument that the runtime adds. The `u8` is an axis: 0 for x, 1 for y and 2 for z.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hidden {
    BlockCount(u8),
    BlockSize(u8),
    Dimensions,
    DynamicSharedBytes,
    PrivateBase,
    SharedBase,
    Queue,
    /// Padding, or a value that is always 0 in our launches: an offset, the size of a partial
    /// block, or a device-side queue.
    Zero,
    PrintfBuffer,
    HostcallBuffer,
    Heap,
    GridSync,
    /// One that is newer than this crate.
    Unknown,
}

impl Kernel {
    /// Its name, which is mangled unless the kernel is `extern "C"`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arguments that a launch passes, in order. The runtime's hidden ones are left out.
    pub fn arguments(&self) -> &[Argument] {
        &self.arguments
    }

    /// Its C++ declaration, such as `scale(float* x, size_t n)`, if its types are known.
    ///
    /// They are known for code that this crate compiled, and for code that was compiled with `-g`.
    /// [`Type`] has an example.
    pub fn signature(&self) -> Option<String> {
        let parameter = |argument: &Argument| {
            let text = format!("{} {}", argument.ty()?, argument.name().unwrap_or_default());
            Some(text.trim_end().to_owned())
        };
        let parameters: Option<Vec<String>> = self.arguments.iter().map(parameter).collect();
        Some(format!("{}({})", self.name, parameters?.join(", ")))
    }

    /// Takes the types only if they agree with the metadata. They may not where a compiler splits
    /// one parameter of the source into several arguments.
    pub(super) fn set_types(&mut self, parameters: &[Parameter]) {
        let sizes = parameters.iter().map(|(_, ty)| ty.size_bytes());
        if sizes.eq(self.arguments.iter().map(Argument::size_bytes)) {
            for (argument, (name, ty)) in self.arguments.iter_mut().zip(parameters) {
                argument.name = name.clone().or(argument.name.take());
                argument.ty = Some(ty.clone());
            }
        }
    }

    /// Bytes of all arguments, hidden ones included. Every argument lies within them.
    #[doc(alias = "kernarg_segment_size")]
    pub fn kernarg_bytes(&self) -> usize {
        self.kernarg_size
    }

    /// Vector registers per thread. From gfx90a on this includes [`agprs`](Self::agprs).
    #[doc(alias("vgpr_count", "HIP_FUNC_ATTRIBUTE_NUM_REGS"))]
    pub fn vgprs(&self) -> u32 {
        self.vgprs
    }

    /// Scalar registers per wave.
    #[doc(alias = "sgpr_count")]
    pub fn sgprs(&self) -> u32 {
        self.sgprs
    }

    /// Accumulation registers per thread; 0 on a GPU that has none.
    #[doc(alias = "agpr_count")]
    pub fn agprs(&self) -> u32 {
        self.agprs
    }

    /// Bytes of shared memory (LDS) per block, before any that a launch adds.
    #[doc(alias("group_segment_fixed_size", "lds"))]
    pub fn static_shared_bytes(&self) -> usize {
        self.static_shared_bytes
    }

    /// Bytes of scratch memory per thread, for spills and local arrays.
    #[doc(alias("private_segment_fixed_size", "scratch"))]
    pub fn private_bytes(&self) -> usize {
        self.private_bytes
    }

    /// The most threads that a block may have: its `__launch_bounds__`, or 1,024.
    #[doc(alias = "max_flat_workgroup_size")]
    pub fn max_block_size(&self) -> u32 {
        self.max_block_size
    }

    /// The block size along x, y and z that every launch must use, if the kernel requires one.
    #[doc(alias = "reqd_workgroup_size")]
    pub fn required_block_size(&self) -> Option<[u32; 3]> {
        self.required_block_size
    }

    /// Threads per wave: 32 or 64.
    #[doc(alias("wavefront_size", "warp_size"))]
    pub fn wave_size(&self) -> u32 {
        self.wave_size
    }

    /// Whether a block is spread over a pair of compute units, as is the default on RDNA.
    ///
    /// Version 4 metadata does not say, and then this is false, as it is for HIP.
    #[doc(alias = "workgroup_processor_mode")]
    pub fn wgp_mode(&self) -> bool {
        self.wgp_mode
    }

    /// How its `printf` output reaches the host, if it calls `printf`.
    ///
    /// `assert` and device `malloc` make host calls too, and the compiler assumes one wherever it
    /// cannot rule it out, as at `-O0`. A kernel that has both kinds counts as hostcall, since it
    /// runs only where hostcalls work.
    pub fn printf_kind(&self) -> Option<printf::Kind> {
        self.printf_kind
    }

    /// The arguments that a runtime adds, each with its offset.
    pub(crate) fn hidden(&self) -> &[(Hidden, usize)] {
        &self.hidden
    }
}

/// One argument of a [`Kernel`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Argument {
    pub(super) name: Option<String>,
    pub(super) offset: usize,
    pub(super) size: usize,
    pub(super) kind: ArgumentKind,
    pub(super) ty: Option<Type>,
    pub(super) read_only: bool,
}

impl Argument {
    /// Its name in the source, if it has one and the compiler kept it.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Its C++ type, if the kernel has a [signature](Kernel::signature).
    pub fn ty(&self) -> Option<&Type> {
        self.ty.as_ref()
    }

    /// Where it starts among the kernel's arguments, in bytes. Arguments ascend and never overlap.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Its size in bytes, which is never 0.
    pub fn size_bytes(&self) -> usize {
        self.size
    }

    /// How it is passed.
    pub fn kind(&self) -> ArgumentKind {
        self.kind
    }

    /// Whether the metadata says that the kernel does not write through this pointer.
    ///
    /// False proves nothing: for HIP source the compiler says so only of `__restrict__` pointers.
    #[doc(alias("is_const", "actual_access"))]
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }
}

/// How an [`Argument`] is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
#[doc(alias = "value_kind")]
pub enum ArgumentKind {
    /// A number or a struct, copied.
    #[doc(alias = "by_value")]
    Value,
    /// An 8-byte pointer to global memory.
    #[doc(alias = "global_buffer")]
    Pointer,
    /// One of OpenCL's: an image, a sampler, a pipe, a queue or a pointer to shared memory.
    Other,
}
