//! The memory that an agent owns, and who may use it.

use bytemuck::Pod;
use hsa_sys::{
    hsa_amd_agent_memory_pool_info_t as Relation, hsa_amd_memory_pool_access_t as RawAccess,
    hsa_amd_memory_pool_global_flag_t as Flag, hsa_amd_memory_pool_info_t as Info,
    hsa_amd_memory_pool_t, hsa_amd_segment_t,
};

use super::Agent;
use super::runtime::{self, query};
use crate::call::call;
use crate::error::Reason;
use crate::{Error, Result};

/// A kind of memory that an [`Agent`] owns.
///
/// The global pools of one agent are views of the same memory, so their sizes do not add up.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[doc(
    alias = "hsa_amd_memory_pool_t",
    alias = "hsa_amd_memory_pool_get_info"
)]
pub struct MemoryPool {
    handle: u64,
    segment: Segment,
    flags: PoolFlags,
    size: usize,
    granule: Option<usize>,
}

/// The address space of a [`MemoryPool`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "hsa_amd_segment_t")]
pub enum Segment {
    /// Device or system memory.
    Global,
    /// Memory that is constant while a kernel runs.
    ReadOnly,
    /// Each thread's own memory, or scratch.
    Private,
    /// Each workgroup's own memory: LDS, which HIP calls shared memory.
    Group,
    /// One that is newer than this crate.
    Other,
}

bitflags::bitflags! {
    /// How a global [`MemoryPool`] behaves. Bits newer than this crate are kept.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    #[doc(alias = "hsa_amd_memory_pool_global_flag_t")]
    pub struct PoolFlags: u32 {
        /// It can hold kernel arguments.
        const KERNARG = Flag::HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT.0;
        /// Agents see each other's writes while a kernel runs.
        const FINE_GRAINED = Flag::HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED.0;
        /// Agents see each other's writes only between kernels.
        const COARSE_GRAINED = Flag::HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED.0;
        /// Fine-grained, and atomics of device scope act at system scope.
        const EXTENDED_FINE_GRAINED = Flag::HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED.0;
    }
}

/// Whether an agent can use the memory of a [`MemoryPool`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "hsa_amd_memory_pool_access_t")]
pub enum Access {
    /// It cannot.
    Never,
    /// It can, once it is granted access to the allocation.
    OnRequest,
    /// It can.
    ByDefault,
}

fn info<T: Pod>(pool: hsa_amd_memory_pool_t, attribute: Info) -> Result<T> {
    let hsa = runtime::start()?;
    // SAFETY: the handle is the runtime's own, and `query` gives room for any attribute.
    query(|value| unsafe { call!(hsa.hsa_amd_memory_pool_get_info(pool, attribute, value)) })
}

impl MemoryPool {
    pub(super) fn read(pool: hsa_amd_memory_pool_t) -> Result<Self> {
        let segment = match hsa_amd_segment_t(info(pool, Info::HSA_AMD_MEMORY_POOL_INFO_SEGMENT)?) {
            hsa_amd_segment_t::HSA_AMD_SEGMENT_GLOBAL => Segment::Global,
            hsa_amd_segment_t::HSA_AMD_SEGMENT_READONLY => Segment::ReadOnly,
            hsa_amd_segment_t::HSA_AMD_SEGMENT_PRIVATE => Segment::Private,
            hsa_amd_segment_t::HSA_AMD_SEGMENT_GROUP => Segment::Group,
            _ => Segment::Other,
        };
        let flags = info(pool, Info::HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)?;
        let allocates: u8 = info(pool, Info::HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED)?;
        let granule = info(pool, Info::HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE)?;
        Ok(Self {
            handle: pool.handle,
            segment,
            flags: PoolFlags::from_bits_retain(flags),
            size: info(pool, Info::HSA_AMD_MEMORY_POOL_INFO_SIZE)?,
            granule: (allocates != 0).then_some(granule),
        })
    }

    /// Its address space.
    pub fn segment(&self) -> Segment {
        self.segment
    }

    /// How it behaves. Empty outside [`Segment::Global`].
    pub fn flags(&self) -> PoolFlags {
        self.flags
    }

    /// Its size, in bytes.
    pub fn size_bytes(&self) -> usize {
        self.size
    }

    /// What allocations are rounded up to, in bytes. `None` if the host cannot allocate from it.
    #[doc(alias = "HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE")]
    pub fn allocation_granule_bytes(&self) -> Option<usize> {
        self.granule
    }

    /// Whether `agent` can use this memory.
    ///
    /// # Errors
    /// [`InvalidState`](Error::InvalidState) in a forked child, and
    /// [`Call`](Error::Call) if the runtime fails.
    #[doc(alias = "hsa_amd_agent_memory_pool_get_info")]
    pub fn access(&self, agent: &Agent) -> Result<Access> {
        let raw = self.relation(agent, Relation::HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS)?;
        Ok(match RawAccess(raw) {
            RawAccess::HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT => Access::ByDefault,
            RawAccess::HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT => Access::OnRequest,
            RawAccess::HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED => Access::Never,
            RawAccess(other) => {
                let what = format!("the kind of access that HSA numbers {other}");
                let why = "it is newer than this crate";
                return Err(Error::not_supported(what, Reason::LibraryVersion, why));
            }
        })
    }

    /// The `handle` of its `hsa_amd_memory_pool_t`.
    pub fn as_raw(&self) -> u64 {
        self.handle
    }

    pub(super) fn relation<T: Pod>(&self, agent: &Agent, attribute: Relation) -> Result<T> {
        let hsa = runtime::start()?;
        let handle = self.handle;
        let pool = hsa_amd_memory_pool_t { handle };
        // SAFETY: both handles are the runtime's own. `query` gives room for any attribute, and
        // `Link::read` checks that the one of variable length fits.
        query(|value| unsafe {
            call!(hsa.hsa_amd_agent_memory_pool_get_info(agent.handle(), pool, attribute, value))
        })
    }
}
