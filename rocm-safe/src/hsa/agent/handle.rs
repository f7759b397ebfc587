//! A CPU or a GPU.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::Arc;

use bytemuck::Pod;
use hsa_sys::{
    hsa_agent_info_t as Core, hsa_agent_t, hsa_amd_agent_info_t as Amd, hsa_device_type_t,
    hsa_isa_info_t,
};

use crate::error::Reason;
use crate::hsa::runtime::{self, ROOM, collect, query, text};
use crate::hsa::{Cache, Limits};
use crate::runtime::call::call;
use crate::units::Frequency;
use crate::{Error, PciAddress, Result, Target};

/// A CPU (one for each NUMA node) or a GPU. Cheap to clone, and valid until the process ends.
///
/// Its name, kind and targets are read once. Asking another agent for something that only a GPU has
/// returns [`Error::NotSupported`]. A method that calls the runtime returns [`Error::InvalidState`]
/// in a forked child, and [`Error::Call`] if the runtime fails.
///
/// ```no_run
/// use rocm_safe::{ResultExt, hsa};
///
/// let gpu = &hsa::gpus()?[0];
/// assert_eq!(gpu.target()?.processor(), gpu.name());
/// assert_eq!(gpu.isas()?[0], gpu.target()?);
/// assert!([32, 64].contains(&gpu.wave_size()?));
/// println!("{} at {}, {}", gpu.product_name(), gpu.pci_address()?, gpu.max_clock()?);
/// assert!(gpu.limits()?.max_workgroup_size() >= 256 && !gpu.caches()?.is_empty());
///
/// assert!(gpu.memory_pools()?.contains(&gpu.local_pool()?));
/// assert!(gpu.link_to(gpu.host_pool()?.owner())?.is_some());
///
/// // Not every board, or every runtime, knows these.
/// println!("{:?}, {:?}", gpu.uuid().supported()?, gpu.is_integrated().supported()?);
/// assert!(hsa::agents()?[0].wave_size().is_err());
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "hsa_agent_t", alias = "hsa_agent_get_info")]
pub struct Agent(Arc<Identity>);

struct Identity {
    handle: hsa_agent_t,
    kind: AgentKind,
    name: String,
    product_name: String,
    node_id: u32,
    compute_units: u32,
    /// Read up front, because the runtime frees its table of ISAs at exit while other threads may
    /// still be running.
    isas: Result<Vec<Target>>,
}

/// What an [`Agent`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "hsa_device_type_t")]
pub enum AgentKind {
    /// The cores of one NUMA node.
    Cpu,
    /// A GPU, or one partition of a GPU.
    Gpu,
    /// Another accelerator, such as an NPU.
    Other,
}

fn info<T: Pod>(agent: hsa_agent_t, attribute: u32) -> Result<T> {
    let hsa = runtime::start()?;
    // SAFETY: the handle is the runtime's own, and `query` gives room for any attribute.
    query(|value| unsafe { call!(hsa.hsa_agent_get_info(agent, Core(attribute), value)) })
}

fn isas(agent: hsa_agent_t) -> Result<Vec<Target>> {
    let hsa = runtime::start()?;
    // SAFETY: the handle is the runtime's own; `collect` gives a callback and its data.
    let isas =
        collect(|each, data| unsafe { call!(hsa.hsa_agent_iterate_isas(agent, each, data)) })?;
    let name = |isa| {
        // SAFETY: the handle is the runtime's own, and the attribute is a `u32`.
        let length: u32 = query(|value| unsafe {
            call!(hsa.hsa_isa_get_info_alt(isa, hsa_isa_info_t::HSA_ISA_INFO_NAME_LENGTH, value))
        })?;
        let mut name = vec![0_u8; length as usize + ROOM];
        let attribute = hsa_isa_info_t::HSA_ISA_INFO_NAME;
        // SAFETY: the buffer is longer than the runtime asked for.
        unsafe { call!(hsa.hsa_isa_get_info_alt(isa, attribute, name.as_mut_ptr().cast()))? };
        text(&name).parse()
    };
    isas.into_iter().map(name).collect()
}

impl Agent {
    pub(in crate::hsa) fn read(handle: hsa_agent_t) -> Result<Self> {
        let kind = match hsa_device_type_t(info(handle, Core::HSA_AGENT_INFO_DEVICE.0)?) {
            hsa_device_type_t::HSA_DEVICE_TYPE_CPU => AgentKind::Cpu,
            hsa_device_type_t::HSA_DEVICE_TYPE_GPU => AgentKind::Gpu,
            _ => AgentKind::Other,
        };
        let string = |attribute| info::<[u8; 64]>(handle, attribute).map(|field| text(&field));
        let name = string(Core::HSA_AGENT_INFO_NAME.0)?;
        let product_name = string(Amd::HSA_AMD_AGENT_INFO_PRODUCT_NAME.0).ok();
        let product_name = product_name.filter(|product| !product.is_empty());
        let compute_units = match kind {
            // An NPU may not support this query, and that must not make `agents` fail.
            AgentKind::Other => 0,
            _ => info(handle, Amd::HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT.0)?,
        };
        Ok(Self(Arc::new(Identity {
            handle,
            kind,
            product_name: product_name.unwrap_or_else(|| name.clone()),
            name,
            node_id: info(handle, Core::HSA_AGENT_INFO_NODE.0)?,
            compute_units,
            isas: match kind {
                AgentKind::Gpu => isas(handle),
                _ => Ok(Vec::new()),
            },
        })))
    }

    /// Reads an attribute that only a GPU has. It checks the kind first, as other agents report 0.
    fn gpu_info<T: Pod>(&self, attribute: u32, what: &str) -> Result<T> {
        if !self.is_gpu() {
            let why = format!("{} is not a GPU", self.name());
            return Err(Error::not_supported(what, Reason::Device, why));
        }
        info(self.0.handle, attribute).map_err(|error| runtime::unknown_attribute(error, what))
    }

    /// Whether this is a CPU, a GPU or something else.
    #[doc(alias = "HSA_AGENT_INFO_DEVICE")]
    pub fn kind(&self) -> AgentKind {
        self.0.kind
    }

    /// Whether this is a GPU.
    pub fn is_gpu(&self) -> bool {
        self.0.kind == AgentKind::Gpu
    }

    /// A GPU's architecture, such as `gfx90a`, or a CPU's model.
    #[doc(alias = "HSA_AGENT_INFO_NAME")]
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The name that it is sold under, or [`name`](Self::name) if the driver knows none.
    #[doc(alias = "HSA_AMD_AGENT_INFO_PRODUCT_NAME")]
    pub fn product_name(&self) -> &str {
        &self.0.product_name
    }

    /// Its node in the driver's topology. `ROCR_VISIBLE_DEVICES` does not change it, but the nodes
    /// are renumbered in a container that is given only some of the GPUs.
    #[doc(alias("HSA_AGENT_INFO_NODE", "HSA_AMD_AGENT_INFO_DRIVER_NODE_ID"))]
    pub fn node_id(&self) -> u32 {
        self.0.node_id
    }

    /// A GPU's compute units (single ones, not RDNA's pairs), or a CPU's hardware threads.
    /// [`AgentKind::Other`] has none.
    #[doc(alias = "HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT")]
    pub fn compute_units(&self) -> u32 {
        self.0.compute_units
    }

    /// The UUID as `ROCR_VISIBLE_DEVICES` takes it: `GPU-` and 16 hexadecimal digits.
    ///
    /// # Errors
    /// [`Error::NotSupported`] for a CPU, and for a board that has no serial number.
    #[doc(alias = "HSA_AMD_AGENT_INFO_UUID")]
    pub fn uuid(&self) -> Result<String> {
        let field: [u8; 64] = self.gpu_info(Amd::HSA_AMD_AGENT_INFO_UUID.0, "a UUID")?;
        let uuid = text(&field);
        if uuid == "GPU-XX" {
            let why = format!("{} has no serial number", self.product_name());
            return Err(Error::not_supported("a UUID", Reason::Device, why));
        }
        Ok(uuid)
    }

    /// The instruction sets that it runs: its own first, then any generic ones. A CPU has none.
    ///
    /// # Errors
    /// [`Error::Parse`] if the runtime gives a name that is no target.
    #[doc(alias = "hsa_agent_iterate_isas", alias = "hsa_isa_get_info_alt")]
    pub fn isas(&self) -> Result<Vec<Target>> {
        self.0.isas.clone()
    }

    /// The target to compile for, with its features, such as `gfx90a:sramecc+:xnack-`.
    ///
    /// # Errors
    /// [`Error::NotSupported`] unless this is a GPU.
    pub fn target(&self) -> Result<Target> {
        self.isas()?.into_iter().next().ok_or_else(|| {
            let why = format!("{} has no GPU instruction set", self.name());
            Error::not_supported("a target", Reason::Device, why)
        })
    }

    /// The number of threads in a wave: 64 or 32.
    ///
    /// # Errors
    /// [`Error::NotSupported`] unless this is a GPU.
    #[doc(alias = "HSA_AGENT_INFO_WAVEFRONT_SIZE", alias = "warp_size")]
    pub fn wave_size(&self) -> Result<u32> {
        self.gpu_info(Core::HSA_AGENT_INFO_WAVEFRONT_SIZE.0, "a wave size")
    }

    /// The highest clock of its compute units, in megahertz.
    ///
    /// # Errors
    /// [`Error::NotSupported`] if the driver does not know it, as for many virtual CPUs.
    #[doc(alias = "HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY")]
    pub fn max_clock(&self) -> Result<Frequency> {
        let what = "the highest clock";
        let megahertz = info(self.0.handle, Amd::HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY.0)
            .map_err(|error| runtime::unknown_attribute(error, what))?;
        if megahertz == 0 {
            let why = "the driver gives none";
            return Err(Error::not_supported(what, Reason::Device, why));
        }
        Ok(Frequency::from_megahertz(megahertz))
    }

    /// Its PCI address. Partitions of one GPU can share it; their [`node_id`](Self::node_id)s differ.
    ///
    /// # Errors
    /// [`Error::NotSupported`] unless this is a GPU.
    #[doc(alias("HSA_AMD_AGENT_INFO_BDFID", "HSA_AMD_AGENT_INFO_DOMAIN"))]
    pub fn pci_address(&self) -> Result<PciAddress> {
        let part = |attribute: Amd| self.gpu_info::<u32>(attribute.0, "a PCI address");
        let location = part(Amd::HSA_AMD_AGENT_INFO_BDFID)? as u16;
        let domain = part(Amd::HSA_AMD_AGENT_INFO_DOMAIN)?;
        Ok(PciAddress::from_location(domain, location))
    }

    /// Whether the GPU shares its memory with the CPU.
    ///
    /// # Errors
    /// [`Error::NotSupported`] unless this is a GPU, and on an HSA as old as ROCm 6.1's.
    #[doc(alias = "HSA_AMD_MEMORY_PROPERTY_AGENT_IS_APU")]
    pub fn is_integrated(&self) -> Result<bool> {
        let attribute = Amd::HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES.0;
        let what = "telling an integrated GPU";
        let flags: u64 = self.gpu_info(attribute, what)?;
        if flags == 0 && crate::hsa::extension_version()? < crate::Version::new(1, 6, 0) {
            let why = "the installed HSA runtime calls every GPU discrete";
            return Err(Error::not_supported(what, Reason::LibraryVersion, why));
        }
        // The constant looks like a mask, but the runtime uses it as the number of a bit.
        let bit = hsa_sys::hsa_amd_agent_memory_properties_t::HSA_AMD_MEMORY_PROPERTY_AGENT_IS_APU;
        Ok(flags >> bit.0 & 1 != 0)
    }

    /// The limits on a dispatch's size, and the capacity of a compute unit.
    ///
    /// # Errors
    /// [`Error::NotSupported`] unless this is a GPU.
    pub fn limits(&self) -> Result<Limits> {
        let what = "dispatch limits";
        let number = |attribute| self.gpu_info::<u32>(attribute, what);
        let workgroup: [u16; 3] = self.gpu_info(Core::HSA_AGENT_INFO_WORKGROUP_MAX_DIM.0, what)?;
        Ok(Limits {
            workgroup_size: number(Core::HSA_AGENT_INFO_WORKGROUP_MAX_SIZE.0)?,
            workgroup_dimensions: workgroup.map(u32::from),
            grid_size: number(Core::HSA_AGENT_INFO_GRID_MAX_SIZE.0)?,
            grid_dimensions: self.gpu_info(Core::HSA_AGENT_INFO_GRID_MAX_DIM.0, what)?,
            waves_per_compute_unit: number(Amd::HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU.0)?,
            simds_per_compute_unit: number(Amd::HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU.0)?,
            queues: number(Core::HSA_AGENT_INFO_QUEUES_MAX.0)?,
        })
    }

    /// Its data caches, one for each level, nearest first.
    ///
    /// # Errors
    /// Only those that [`Agent`] lists.
    #[doc(alias("hsa_agent_iterate_caches", "HSA_AGENT_INFO_CACHE_SIZE"))]
    pub fn caches(&self) -> Result<Vec<Cache>> {
        let hsa = runtime::start()?;
        // SAFETY: the handle is the runtime's own; `collect` gives a callback and its data.
        let handles = collect(|each, data| unsafe {
            call!(hsa.hsa_agent_iterate_caches(self.0.handle, each, data))
        })?;
        // A debug build of the runtime aborts if we ask for the sizes when there are no caches.
        if handles.is_empty() {
            return Ok(Vec::new());
        }
        // `hsa_cache_get_info` is documented in bytes but returns KiB. This attribute is in bytes.
        let sizes: [u32; 4] = info(self.0.handle, Core::HSA_AGENT_INFO_CACHE_SIZE.0)?;
        let levels = (1..).zip(sizes).filter(|&(_, size)| size != 0);
        let cache = |(level, size): (u32, u32)| Cache {
            level,
            size: size as usize,
        };
        Ok(levels.map(cache).collect())
    }

    /// The `handle` of its `hsa_agent_t`.
    pub fn as_raw(&self) -> u64 {
        self.0.handle.handle
    }

    /// The driver's `gpu_id`. Unlike the node id, it stays the same when this process cannot access
    /// some of the GPUs.
    pub(crate) fn driver_id(&self) -> Result<u32> {
        self.gpu_info(Amd::HSA_AMD_AGENT_INFO_DRIVER_UID.0, "the driver's id")
    }

    /// The smallest and largest size of a queue, in packets.
    pub(in crate::hsa) fn queue_sizes(&self) -> Result<RangeInclusive<u32>> {
        let size = |attribute: Core| self.gpu_info(attribute.0, "a queue");
        Ok(size(Core::HSA_AGENT_INFO_QUEUE_MIN_SIZE)?..=size(Core::HSA_AGENT_INFO_QUEUE_MAX_SIZE)?)
    }

    /// Its name in error messages.
    pub(in crate::hsa) fn label(&self) -> String {
        format!("node {} ({})", self.node_id(), self.name())
    }

    pub(in crate::hsa) fn handle(&self) -> hsa_agent_t {
        self.0.handle
    }
}

impl PartialEq for Agent {
    fn eq(&self, other: &Self) -> bool {
        self.as_raw() == other.as_raw()
    }
}

impl Eq for Agent {}

impl Hash for Agent {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_raw().hash(state);
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("kind", &self.0.kind)
            .field("name", &self.0.name)
            .field("node_id", &self.0.node_id)
            .finish_non_exhaustive()
    }
}
