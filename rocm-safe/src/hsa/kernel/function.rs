//! A loaded kernel: what a dispatch of it must satisfy, and its packet and arguments.

use std::fmt;
use std::sync::Arc;

use hsa_sys::hsa_executable_symbol_info_t as Info;

use crate::code_object::Hidden;
use crate::code_object::{CodeObject, Kernel};
use crate::error::Reason;
use crate::hsa::kernel::packet::{DIMENSIONS, Packet};
use crate::hsa::memory::allocation::{PAGE, Region};
use crate::hsa::sync::timeline::Timeline;
use crate::hsa::sync::usage::Usage;
use crate::hsa::{Agent, Executable, LaunchConfig, Segment};
use crate::kernel::arguments::Packed;
use crate::kernel::checks::{Checks, DeviceLimits};
use crate::{Error, Result};

/// HIP's stack size for a kernel whose stack use the compiler cannot bound.
const DEFAULT_STACK_BYTES: u32 = 1024;
/// A wave of 64 can address 8,191 KiB of scratch memory.
const MAX_STACK_BYTES: usize = (8191 << 10) / 64;
/// The smallest alignment that HIP uses. It keeps the arguments of two dispatches from sharing a
/// line of the GPU's cache.
const KERNARG_ALIGNMENT: usize = 128;

/// A kernel of an [`Executable`], which it keeps loaded. Cheap to clone.
///
/// The [module](crate::hsa) has an example.
#[derive(Clone)]
#[doc(alias = "hsa_executable_symbol_t")]
pub struct Function {
    shared: Arc<Shared>,
    private_bytes: u32,
}

struct Shared {
    executable: Executable,
    checks: Checks,
    descriptor: u64,
    kernargs: Kernargs,
    /// The hidden arguments whose value is not always 0, each with its offset.
    hidden: Box<[(Hidden, usize)]>,
    /// The private memory per thread that the compiler has counted, which leaves out a dynamic
    /// stack.
    fixed_private_bytes: u32,
    has_dynamic_stack: bool,
}

/// The size and alignment of a dispatch's kernel arguments. The alignment is a power of two, and at
/// most a page.
#[derive(Clone, Copy)]
pub(in crate::hsa) struct Kernargs {
    pub(in crate::hsa) bytes: usize,
    pub(in crate::hsa) alignment: usize,
}

impl Kernargs {
    pub(in crate::hsa) const NONE: Self = Self {
        bytes: 0,
        alignment: 1,
    };
}

/// The hidden arguments that come from a queue.
pub(in crate::hsa) struct QueueFields {
    pub(in crate::hsa) address: u64,
    pub(in crate::hsa) shared_base: u32,
    pub(in crate::hsa) private_base: u32,
}

impl Executable {
    /// Looks up a kernel by its name, which is mangled unless the kernel is `extern "C"`.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`], listing the names, when there is none.
    /// [`Error::NotSupported`] for one that needs HIP: it may call `printf`, `assert` or `malloc`,
    /// or synchronize its grid. The compiler assumes all that at `-O0`.
    #[doc(alias("hsa_executable_get_symbol_by_name", "hsa_executable_symbol_get_info"))]
    pub fn function(&self, name: &str) -> Result<Function> {
        let kernel = self.code_object().kernel(name)?;
        check_self_contained(self.code_object(), kernel)?;
        let (limits, pools) = (self.agent().limits()?, self.agent().memory_pools()?);
        let lds = pools.iter().find(|pool| pool.segment() == Segment::Group);
        let shared_bytes = Info::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE;
        let shared_bytes: u32 = self.info(kernel, shared_bytes)?;
        let dynamic_stack = Info::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK;
        let mut hidden = kernel.hidden().to_vec();
        hidden.retain(|&(kind, _)| kind != Hidden::Zero);
        let limits = DeviceLimits {
            max_block: limits.max_workgroup_dimensions().into(),
            max_block_size: limits.max_workgroup_size(),
            max_shared_bytes: lds.map_or(0, |pool| pool.size_bytes()),
        };
        let mut checks = Checks::new(kernel, "dispatch", limits);
        // A kernel written in assembly may give different sizes in its descriptor and its metadata.
        checks.static_shared_bytes = checks.static_shared_bytes.max(shared_bytes as usize);
        let shared = Shared {
            executable: self.clone(),
            checks,
            descriptor: self.info(kernel, Info::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT)?,
            kernargs: Kernargs {
                bytes: kernel.kernarg_bytes(),
                alignment: kernel.kernarg_alignment.max(KERNARG_ALIGNMENT),
            },
            hidden: hidden.into(),
            fixed_private_bytes: kernel.private_bytes() as u32,
            has_dynamic_stack: self.info::<u8>(kernel, dynamic_stack)? != 0,
        };
        Ok(Function {
            private_bytes: shared.private_bytes(DEFAULT_STACK_BYTES),
            shared: Arc::new(shared),
        })
    }
}

/// Refuses a kernel that needs HIP's services (such as `printf`), or exceeds this module's limits.
fn check_self_contained(code: &CodeObject, kernel: &Kernel) -> Result<()> {
    let what = || format!("dispatching `{}` on an HSA queue", kernel.name());
    // Up to gfx10 a grid-wide barrier needs no hidden argument, so the code is searched too.
    let barrier = code.syncs_grid(kernel).then_some(Hidden::GridSync);
    for kind in kernel.hidden().iter().map(|it| it.0).chain(barrier) {
        let need = match kind {
            Hidden::PrintfBuffer => "call printf",
            Hidden::HostcallBuffer => "call printf, assert or malloc",
            Hidden::Heap => "call malloc",
            Hidden::GridSync => "synchronize its grid",
            Hidden::Unknown => "use a hidden argument that is newer than this crate",
            _ => continue,
        };
        let why = format!(
            "it may {need}, which needs HIP. Launch it with HIP or, if it does not, compile it \
             with optimization"
        );
        return Err(Error::not_supported(what(), Reason::MissingLibrary, why));
    }
    let why = if kernel.kernarg_alignment > PAGE {
        format!("its arguments are aligned to more than {PAGE} bytes")
    } else if kernel.private_bytes() > MAX_STACK_BYTES {
        format!("a thread needs more than {MAX_STACK_BYTES} bytes of private memory")
    } else {
        return Ok(());
    };
    Err(Error::not_supported(what(), Reason::Device, why))
}

impl Shared {
    fn private_bytes(&self, stack_bytes: u32) -> u32 {
        match self.has_dynamic_stack {
            true => self.fixed_private_bytes.max(stack_bytes),
            false => self.fixed_private_bytes,
        }
    }
}

impl Function {
    /// Its name, arguments, registers and shared memory, as the compiler recorded them.
    pub fn kernel(&self) -> &Kernel {
        &self.shared.checks.kernel
    }

    pub(in crate::hsa) fn checks(&self) -> &Checks {
        &self.shared.checks
    }

    /// The executable that it is part of.
    #[inline]
    pub fn executable(&self) -> &Executable {
        &self.shared.executable
    }

    /// The bytes of private memory that each of its threads gets.
    pub fn private_bytes(&self) -> usize {
        self.private_bytes as usize
    }

    /// Returns the same kernel with `bytes` of stack for each thread, in place of 1,024. This has
    /// an effect only if the compiler cannot bound the stack, as with recursion. The size includes
    /// the kernel's own frame, and nothing detects an overflow. HIP's stack size limit does not
    /// apply.
    ///
    /// ```no_run
    /// let gpu = &rocm_safe::hsa::gpus()?[0];
    /// # let code = std::fs::read("data/code_objects/direct-v5.co").unwrap();
    /// let recursive = gpu.load_executable(code)?.function("recurse")?;
    /// assert_eq!(recursive.private_bytes(), 1024);
    /// assert_eq!(recursive.with_stack_bytes(8192)?.private_bytes(), 8192);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for more than 131,056 bytes.
    pub fn with_stack_bytes(&self, bytes: usize) -> Result<Self> {
        if bytes > MAX_STACK_BYTES {
            return Err(Error::invalid_argument(format!(
                "a stack of {bytes} bytes is over the limit of {MAX_STACK_BYTES}"
            )));
        }
        Ok(Self {
            private_bytes: (self.shared).private_bytes(bytes.next_multiple_of(16) as u32),
            shared: Arc::clone(&self.shared),
        })
    }

    #[inline]
    pub(in crate::hsa) fn kernargs(&self) -> Kernargs {
        self.shared.kernargs
    }

    #[inline]
    pub(in crate::hsa) fn usage(&self) -> &Usage {
        self.executable().usage()
    }

    #[inline]
    pub(in crate::hsa) fn check(
        &self,
        queue_gpu: &Agent,
        timeline: &Arc<Timeline>,
        config: &LaunchConfig,
        packed: &Packed<'_>,
    ) -> Result<()> {
        let (gpu, checks) = (self.executable().agent(), &self.shared.checks);
        if gpu != queue_gpu {
            let (ours, other) = (gpu.label(), queue_gpu.label());
            return Err(checks.refuse(format_args!("it is on {ours}, but the queue is on {other}")));
        }
        checks.config(config)?;
        checks.arguments(packed, |Region { allocation, .. }: Region<'_>| {
            // Access is never revoked, so if this queue has used the buffer before, we can skip the
            // lock that `is_open_to` takes.
            let is_open = allocation.usage.has_home(timeline) || allocation.is_open_to(gpu);
            (!is_open).then(|| {
                let (owner, gpu) = (allocation.pool.owner().label(), gpu.label());
                format!("is on {owner}, and {gpu} has no access: call `grant_access`")
            })
        })
    }

    /// Writes the explicit and hidden arguments into `room`, and returns the dispatch packet. They
    /// have passed [`check`](Self::check), and `room` is as large as [`kernargs`](Self::kernargs)
    /// says.
    #[inline]
    pub(in crate::hsa) fn encode(
        &self,
        queue: &QueueFields,
        config: &LaunchConfig,
        packed: &Packed<'_>,
        room: &mut [u8],
    ) -> Packet {
        let shared = &*self.shared;
        // The metadata was checked: each argument lies within the room, and has its kind's size.
        room.fill(0);
        for (bytes, place) in packed.values().zip(self.kernel().arguments()) {
            put(room, place.offset(), bytes);
        }
        let [grid, block]: [[u32; 3]; 2] = [config.grid().into(), config.block().into()];
        for &(kind, at) in &shared.hidden {
            match kind {
                Hidden::BlockCount(axis) => put(room, at, &grid[axis as usize].to_le_bytes()),
                Hidden::BlockSize(axis) => {
                    put(room, at, &(block[axis as usize] as u16).to_le_bytes())
                }
                Hidden::Dimensions => put(room, at, &DIMENSIONS.to_le_bytes()),
                Hidden::DynamicSharedBytes => {
                    put(room, at, &(config.shared_bytes() as u32).to_le_bytes())
                }
                Hidden::PrivateBase => put(room, at, &queue.private_base.to_le_bytes()),
                Hidden::SharedBase => put(room, at, &queue.shared_base.to_le_bytes()),
                Hidden::Queue => put(room, at, &queue.address.to_le_bytes()),
                // The others are 0, or were refused.
                _ => {}
            }
        }
        Packet::dispatch(
            config,
            self.private_bytes,
            shared.checks.static_shared_bytes,
            shared.descriptor,
            room.as_mut_ptr().expose_provenance() as u64,
        )
    }
}

#[inline(always)]
fn put(room: &mut [u8], offset: usize, bytes: &[u8]) {
    room[offset..offset + bytes.len()].copy_from_slice(bytes);
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function")
            .field("name", &self.kernel().name())
            .field("agent", self.executable().agent())
            .finish_non_exhaustive()
    }
}
