//! The memory that an agent owns, and who may use it.

use bytemuck::Pod;
use hsa_sys::{
    hsa_amd_agent_memory_pool_info_t as Relation, hsa_amd_memory_pool_access_t as RawAccess,
    hsa_amd_memory_pool_global_flag_t as Flag, hsa_amd_memory_pool_info_t as Info,
    hsa_amd_memory_pool_link_info_t as RawLink, hsa_amd_memory_pool_t, hsa_amd_segment_t,
};

use crate::error::Reason;
use crate::hsa::runtime::{self, query};
use crate::hsa::{Agent, AgentKind, Link};
use crate::runtime::call::call;
use crate::{Error, Result};

/// A kind of memory that an [`Agent`] owns.
///
/// The global pools of one agent are views of the same memory, so their sizes do not add up.
///
/// ```no_run
/// use rocm_safe::hsa::{self, Access, PoolFlags, Segment};
///
/// let gpu = &hsa::gpus()?[0];
/// let (local, host) = (gpu.local_pool()?, gpu.host_pool()?);
/// assert!(gpu.memory_pools()?.contains(&local));
/// assert_eq!((local.segment(), local.owner()), (Segment::Global, gpu));
/// assert_eq!(local.access(gpu)?, Access::ByDefault);
/// assert!(host.flags().contains(PoolFlags::FINE_GRAINED));
/// assert_eq!(host.access(gpu)?, Access::OnRequest);
///
/// assert_eq!(local.upload(&[1u16, 2, 3])?.to_vec()?, [1, 2, 3]);
/// assert_eq!(local.alloc_zeroed::<f64>(2)?.to_vec()?, [0.0; 2]);
/// assert_eq!(host.alloc::<u8>(1000)?.len(), 1000);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[doc(alias("hsa_amd_memory_pool_t", "hsa_amd_memory_pool_get_info"))]
pub struct MemoryPool {
    handle: u64,
    owner: Agent,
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

impl Agent {
    /// The memory that it owns.
    ///
    /// # Errors
    /// Only those that [`Agent`] lists.
    #[doc(alias = "hsa_amd_agent_iterate_memory_pools")]
    pub fn memory_pools(&self) -> Result<Vec<MemoryPool>> {
        let hsa = runtime::start()?;
        // SAFETY: the handle is the runtime's own; `collect` gives a callback and its data.
        let pools = runtime::collect(|each, data| unsafe {
            call!(hsa.hsa_amd_agent_iterate_memory_pools(self.handle(), each, data))
        })?;
        let read = |pool| MemoryPool::read(self, pool);
        pools.into_iter().map(read).collect()
    }

    /// The link over which this agent reaches the memory of `owner`: `None` if it cannot, or if
    /// they are the same.
    ///
    /// # Errors
    /// Only those that [`Agent`] lists.
    #[doc(alias = "HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO")]
    pub fn link_to(&self, owner: &Agent) -> Result<Option<Link>> {
        for pool in owner.memory_pools()? {
            if pool.segment() == Segment::Global && pool.access(self)? != Access::Never {
                return pool.link_from(self);
            }
        }
        Ok(None)
    }

    /// The [pool](MemoryPool) for a GPU's ordinary buffers: its own coarse-grained memory.
    ///
    /// # Errors
    /// [`Error::NotSupported`] unless this is a GPU with memory of its own.
    pub fn local_pool(&self) -> Result<MemoryPool> {
        let found = self.find_pool(|flags| flags.contains(PoolFlags::COARSE_GRAINED))?;
        found.filter(|_| self.is_gpu()).ok_or_else(|| {
            let why = format!("{} is not a GPU with memory of its own", self.label());
            Error::not_supported("a local pool", Reason::Device, why)
        })
    }

    /// The [pool](MemoryPool) for buffers that this agent shares with the host: fine-grained
    /// memory of the nearest CPU.
    ///
    /// # Errors
    /// [`Error::NotSupported`] if it can reach none.
    pub fn host_pool(&self) -> Result<MemoryPool> {
        self.nearest_host_pool(|flags| {
            flags.contains(PoolFlags::FINE_GRAINED) && !flags.contains(PoolFlags::KERNARG)
        })
    }

    pub(in crate::hsa) fn nearest_host_pool(
        &self,
        wanted: fn(PoolFlags) -> bool,
    ) -> Result<MemoryPool> {
        let mut found = Vec::new();
        for cpu in crate::hsa::agents()? {
            if cpu.kind() == AgentKind::Cpu
                && let Some(pool) = cpu.find_pool(wanted)?
                && pool.access(self)? != Access::Never
            {
                let distance = pool.link_from(self)?.map_or(u32::MAX, |it| it.distance());
                found.push(((cpu != *self, distance), pool));
            }
        }
        let nearest = found.into_iter().min_by_key(|(distance, _)| *distance);
        nearest.map(|(_, pool)| pool).ok_or_else(|| {
            let why = format!("{} can reach no such memory of the host", self.label());
            Error::not_supported("a host pool", Reason::Device, why)
        })
    }

    fn find_pool(&self, wanted: fn(PoolFlags) -> bool) -> Result<Option<MemoryPool>> {
        let mut pools = self.memory_pools()?.into_iter();
        Ok(pools.find(|pool| pool.granule.is_some() && wanted(pool.flags)))
    }
}

impl MemoryPool {
    pub(in crate::hsa) fn read(owner: &Agent, pool: hsa_amd_memory_pool_t) -> Result<Self> {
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
            owner: owner.clone(),
            segment,
            flags: PoolFlags::from_bits_retain(flags),
            size: info(pool, Info::HSA_AMD_MEMORY_POOL_INFO_SIZE)?,
            granule: (allocates != 0).then_some(granule),
        })
    }

    /// The agent whose memory it is.
    pub fn owner(&self) -> &Agent {
        &self.owner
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

    /// Allocations are rounded up to a multiple of this many bytes. `None` if the host cannot
    /// allocate from this pool.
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

    fn link_from(&self, agent: &Agent) -> Result<Option<Link>> {
        // The API allows one record for each hop, so check that they would fit. Today's runtimes
        // describe the whole path in one record.
        let hops: u32 = self.relation(
            agent,
            Relation::HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS,
        )?;
        if hops == 0 {
            return Ok(None);
        }
        if hops as usize > runtime::ROOM / size_of::<RawLink>() {
            let why = format!("the runtime reports {hops} hops");
            return Err(Error::not_supported("this link", Reason::Device, why));
        }
        let raw = self.relation(agent, Relation::HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO)?;
        Ok(Some(Link::parse(raw)))
    }

    fn relation<T: Pod>(&self, agent: &Agent, attribute: Relation) -> Result<T> {
        let hsa = runtime::start()?;
        let handle = self.handle;
        let pool = hsa_amd_memory_pool_t { handle };
        // SAFETY: both handles are the runtime's own. `query` gives room for any attribute, and
        // `link_from` checks that the one of variable length fits.
        query(|value| unsafe {
            call!(hsa.hsa_amd_agent_memory_pool_get_info(agent.handle(), pool, attribute, value))
        })
    }
}
