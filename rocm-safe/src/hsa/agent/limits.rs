//! The fixed sizes of an agent.

/// A GPU's limits on the size of a dispatch, and the capacity of each compute unit.
///
/// ```no_run
/// let gpu = &rocm_safe::hsa::gpus()?[0];
/// assert_eq!(gpu.limits()?.max_workgroup_size(), 1024);
/// let first = gpu.caches()?[0];
/// assert!(first.level() == 1 && first.size_bytes() >= 16 << 10);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limits {
    pub(in crate::hsa) workgroup_size: u32,
    pub(in crate::hsa) workgroup_dimensions: [u32; 3],
    pub(in crate::hsa) grid_size: u32,
    pub(in crate::hsa) grid_dimensions: [u32; 3],
    pub(in crate::hsa) waves_per_compute_unit: u32,
    pub(in crate::hsa) simds_per_compute_unit: u32,
    pub(in crate::hsa) queues: u32,
}

impl Limits {
    /// The most threads in a workgroup, which HIP calls a block.
    #[doc(alias = "HSA_AGENT_INFO_WORKGROUP_MAX_SIZE")]
    pub fn max_workgroup_size(&self) -> u32 {
        self.workgroup_size
    }

    /// The most threads along x, y and z of a workgroup.
    #[doc(alias = "HSA_AGENT_INFO_WORKGROUP_MAX_DIM")]
    pub fn max_workgroup_dimensions(&self) -> [u32; 3] {
        self.workgroup_dimensions
    }

    /// The most threads in a grid. HSA measures a grid in threads, where HIP counts blocks.
    #[doc(alias = "HSA_AGENT_INFO_GRID_MAX_SIZE")]
    pub fn max_grid_threads(&self) -> u32 {
        self.grid_size
    }

    /// The most threads along x, y and z of a grid.
    #[doc(alias = "HSA_AGENT_INFO_GRID_MAX_DIM")]
    pub fn max_grid_dimensions(&self) -> [u32; 3] {
        self.grid_dimensions
    }

    /// The most waves that a compute unit holds at once.
    #[doc(alias = "HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU")]
    pub fn max_waves_per_compute_unit(&self) -> u32 {
        self.waves_per_compute_unit
    }

    /// The SIMD units in a compute unit.
    #[doc(alias = "HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU")]
    pub fn simds_per_compute_unit(&self) -> u32 {
        self.simds_per_compute_unit
    }

    /// The most queues that can be active at once.
    #[doc(alias = "HSA_AGENT_INFO_QUEUES_MAX")]
    pub fn max_queues(&self) -> u32 {
        self.queues
    }
}

/// One level of an agent's data cache. See [`Limits`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "hsa_cache_t")]
pub struct Cache {
    pub(in crate::hsa) level: u32,
    pub(in crate::hsa) size: usize,
}

impl Cache {
    /// The level, from 1.
    pub fn level(&self) -> u32 {
        self.level
    }

    /// The size of one cache at this level, in bytes.
    pub fn size_bytes(&self) -> usize {
        self.size
    }
}
