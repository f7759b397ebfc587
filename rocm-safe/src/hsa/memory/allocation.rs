//! An untyped allocation from a pool, with the GPUs that may access it and the work that uses it.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{fmt, mem};

use hsa_sys::{hsa_amd_memory_pool_t, hsa_status_t};

use crate::error::{Detail, Reason};
use crate::hsa::sync::usage::{Usage, Use};
use crate::hsa::{Access, Agent, AgentKind, MemoryPool, PoolFlags, runtime};
use crate::runtime::call::call;
use crate::runtime::{Lock, Rank};
use crate::types::view::{self, Memory};
use crate::{Error, Result};

/// The alignment of every allocation.
pub(in crate::hsa) const PAGE: usize = 4096;

/// Serializes uses of the buffers that a `Batch` holds. A batch does not borrow its buffers, so the
/// borrow checker cannot do this. The lock is held from the search for conflicting work until the
/// new use is recorded, and never while waiting for a GPU.
pub(in crate::hsa) static TURN: Lock<()> = Lock::new(Rank::HsaTurn, ());

pub struct Allocation {
    base: NonNull<u8>,
    pub(in crate::hsa) pool: MemoryPool,
    pub(in crate::hsa) usage: Usage,
    /// The GPUs besides its owner that may use it.
    granted: Lock<Vec<Agent>>,
    batched: AtomicBool,
    /// The number of live host slices ([`Loan`]s): the shared ones, and then the mutable ones.
    loans: [AtomicUsize; 2],
}

// SAFETY: the memory belongs to no thread, and borrows and loans keep its users apart.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Allocation {
    /// Allocates `bytes`, rounded up to whole 32-bit words.
    pub(in crate::hsa) fn new(pool: &MemoryPool, bytes: usize) -> Result<Self> {
        if pool.allocation_granule_bytes().is_none() {
            let what = format!("allocating from a {:?} pool", pool.segment());
            let why = "the host cannot; use one of the global segment";
            return Err(Error::not_supported(what, Reason::Device, why));
        }
        if pool.owner().kind() == AgentKind::Other {
            let what = format!("allocating on {}", pool.owner().label());
            let why = "it is neither a CPU nor a GPU, and the host may not see what it writes";
            return Err(Error::not_supported(what, Reason::Device, why));
        }
        let no_room = || {
            let owner = pool.owner().label();
            Detail::new(format!("{owner} has no room for {bytes} bytes"))
        };
        if bytes > isize::MAX as usize {
            return Err(Error::OutOfMemory(no_room()));
        }
        let (hsa, handle) = (runtime::start()?, pool.as_raw());
        let (raw, mut base) = (hsa_amd_memory_pool_t { handle }, ptr::null_mut());
        let size = bytes.max(1).next_multiple_of(4);
        // SAFETY: the pool is the runtime's own, and the result goes to a local.
        let mut allocate =
            || unsafe { call!(hsa.hsa_amd_memory_pool_allocate(raw, size, 0, &mut base)) };
        let result = allocate().or_else(|_| {
            crate::runtime::drops::retry();
            allocate()
        });
        let too_large = [
            hsa_status_t::HSA_STATUS_ERROR_OUT_OF_RESOURCES,
            hsa_status_t::HSA_STATUS_ERROR_INVALID_ALLOCATION,
        ];
        result.map_err(|error| match error.status() {
            Some(status) if too_large.contains(&hsa_status_t(status.code())) => {
                Error::OutOfMemory(no_room().with_status(status))
            }
            _ => error,
        })?;
        Ok(Self {
            base: NonNull::new(base.cast()).ok_or_else(|| Error::OutOfMemory(no_room()))?,
            pool: pool.clone(),
            usage: Usage::default(),
            granted: Lock::new(Rank::HsaUsage, Vec::new()),
            batched: AtomicBool::new(false),
            loans: Default::default(),
        })
    }

    /// Host memory for the arguments of `gpu`'s kernels.
    ///
    /// Arguments in device memory would need a flush of the host data path (HDP) before each
    /// doorbell. In host memory, the packet's acquire fence is enough.
    pub(in crate::hsa) fn for_kernargs(gpu: &Agent, bytes: usize) -> Result<Self> {
        let pool = gpu.nearest_host_pool(|flags| flags.contains(PoolFlags::KERNARG))?;
        // A kernel reads its arguments with wide loads, and the last one may go past their end.
        let allocation = Self::new(&pool, bytes + PAGE)?;
        allocation.grant(gpu)?;
        Ok(allocation)
    }

    pub(in crate::hsa) fn is_on_host(&self) -> bool {
        self.pool.owner().kind() == AgentKind::Cpu
    }

    /// A pointer to some of its bytes. The host may use it only if this [is host memory](Self::is_on_host).
    ///
    /// # Safety
    /// The range is within the allocation.
    #[inline]
    pub(in crate::hsa) unsafe fn host_bytes(&self, offset: usize, bytes: usize) -> NonNull<[u8]> {
        // SAFETY: the caller's promise.
        NonNull::slice_from_raw_parts(unsafe { self.base.add(offset) }, bytes)
    }

    pub(in crate::hsa) fn is_open_to(&self, gpu: &Agent) -> bool {
        self.pool.owner() == gpu || self.granted.lock().contains(gpu)
    }

    pub(in crate::hsa) fn grant(&self, agent: &Agent) -> Result<()> {
        let (hsa, owner) = (runtime::start()?, self.pool.owner());
        if agent == owner || self.is_on_host() && agent.kind() == owner.kind() {
            return Ok(());
        }
        if !agent.is_gpu() || self.pool.access(agent)? == Access::Never {
            let what = format!("access of {} to memory of {}", agent.label(), owner.label());
            let why = "it cannot reach that pool; copy through the host";
            return Err(Error::not_supported(what, Reason::Device, why));
        }
        let mut granted = self.granted.lock();
        if !granted.contains(agent) {
            // The call revokes access from any agent that it does not list, so list them all again.
            let all: Vec<_> = granted.iter().chain([agent]).map(Agent::handle).collect();
            let (count, base) = (all.len() as u32, self.base.as_ptr().cast());
            // SAFETY: the list is as long as it says, and the allocation is alive.
            unsafe {
                call!(hsa.hsa_amd_agents_allow_access(count, all.as_ptr(), ptr::null(), base))?
            };
            granted.push(agent.clone());
        }
        Ok(())
    }

    /// Whether it was ever added to a batch. Relaxed ordering is enough, because `Batch::push`
    /// borrows the buffer.
    #[inline]
    pub(in crate::hsa) fn is_batched(&self) -> bool {
        self.batched.load(Ordering::Relaxed)
    }

    pub(in crate::hsa) fn mark_batched(&self) {
        self.batched.store(true, Ordering::Relaxed);
    }

    /// Prepares for the host to read or write the memory: waits for conflicting GPU work, and
    /// refuses conflicting batches until the [`Loan`] is dropped.
    pub(in crate::hsa) fn lend(&self, how: Use) -> Result<Loan<'_>> {
        let count = &self.loans[usize::from(how != Use::Read)];
        {
            let (_hsa, _turn) = (runtime::start()?, TURN.lock());
            count.fetch_add(1, Ordering::Relaxed);
        }
        let loan = Loan(count);
        self.usage.wait(how).map(|()| loan)
    }

    /// Refuses a batch whose use conflicts with a host slice. The caller holds [`TURN`].
    #[inline]
    pub(in crate::hsa) fn check_not_lent(&self, how: Use) -> Result<()> {
        let is_lent =
            |how: Use| self.loans[usize::from(how != Use::Read)].load(Ordering::Acquire) != 0;
        if is_lent(Use::Write) || how != Use::Read && is_lent(Use::Read) {
            return Err(Error::invalid_state(
                "the host is using one of the batch's buffers: drop its slice first",
            ));
        }
        Ok(())
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let base = self.base.as_ptr().expose_provenance();
        mem::take(&mut self.usage).then(move |hsa| {
            // SAFETY: no work uses it any more, and neither does the host.
            unsafe { call!(hsa.hsa_amd_memory_pool_free(ptr::with_exposed_provenance_mut(base))) }
        });
    }
}

impl Memory for Allocation {
    const IS_HIP: bool = false;

    #[inline]
    fn base(&self) -> *mut c_void {
        self.base.as_ptr().cast()
    }
}

impl fmt::Debug for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.pool.owner().label())
    }
}

/// Marks the allocation as in use by the host until this is dropped. If it is forgotten,
/// conflicting batches are refused for ever.
#[derive(Debug)]
pub(in crate::hsa) struct Loan<'a>(&'a AtomicUsize);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Release);
    }
}

/// Some bytes of an allocation.
pub type Region<'a> = view::Region<'a, Allocation>;
