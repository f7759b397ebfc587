//! The driver's list of GPUs, and how HSA's agents and SMI's devices map to it.

use std::io::ErrorKind;

use crate::error::Detail;
#[cfg(feature = "hsa")]
use crate::hsa;
use crate::runtime::startup;
use crate::runtime::topology;
#[cfg(feature = "smi")]
use crate::smi;
use crate::{Error, PciAddress, Result};

/// A GPU, or one partition of a GPU, as the kernel driver lists it.
///
/// A method that gives a library's device starts only the libraries that it needs.
///
/// ```no_run
/// use rocm_safe::system::{self, Gpu};
///
/// for gpu in system::gpus()? {
///     // Each is `None` if a mask hides the GPU from that library.
///     if let Some(device) = gpu.hip()? {
///         assert_eq!(Gpu::from_hip(device)?, gpu);
///     }
///     if let Some(agent) = gpu.hsa()? {
///         assert_eq!(Gpu::from_hsa(&agent)?, gpu);
///         println!("counters and traces know {} as {:?}", gpu.pci_address(), gpu.hsa_index()?);
///     }
///     if let Some(sensors) = gpu.smi()? {
///         assert_eq!(Gpu::from_smi(sensors)?, gpu);
///     }
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gpu {
    node_id: u32,
    gpu_id: u32,
    render_minor: u32,
    pci_address: PciAddress,
    unique_id: u64,
}

/// Every GPU of the machine, or of this container, in the driver's order. Never empty.
///
/// It needs no ROCm library, and visibility masks do not apply. WSL 2 has no such driver, so there
/// the list is HSA's, which needs that feature and obeys `ROCR_VISIBLE_DEVICES`.
///
/// ```no_run
/// for gpu in rocm_safe::system::gpus()? {
///     println!("{} is /dev/dri/renderD{}", gpu.pci_address(), gpu.render_minor());
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// [`Error::NoDriver`], [`Error::PermissionDenied`] or [`Error::NoGpu`], each with its remedy, and
/// [`Error::Io`] if the driver's topology cannot be read.
pub fn gpus() -> Result<Vec<Gpu>> {
    let mut gpus: Vec<Gpu> = match topology::nodes() {
        Ok(nodes) => nodes.iter().filter_map(Gpu::read).collect(),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
        Err(cause) => return Err(Error::io(topology::NODES, cause)),
    };
    if gpus.is_empty() {
        #[cfg(feature = "hsa")]
        if startup::is_wsl() {
            return hsa::gpus()?.iter().map(Gpu::of_wsl_agent).collect();
        }
        startup::check_driver(Detail::new)?;
        return Err(Error::NoGpu(Detail::new(startup::NO_GPU_LISTED)));
    }
    gpus.sort_by_key(Gpu::node_id);
    Ok(gpus)
}

impl Gpu {
    /// `None` for a CPU, and for a GPU that a container may not read.
    fn read(node: &topology::Entry) -> Option<Self> {
        Some(Self {
            node_id: node.id()?,
            gpu_id: node.gpu_id()?,
            render_minor: node.render_minor()?,
            pci_address: node.pci_address()?,
            unique_id: node.get("unique_id").unwrap_or(0),
        })
    }

    /// Its node in the driver's topology. Each partition has its own.
    pub fn node_id(&self) -> u32 {
        self.node_id
    }

    /// Its PCI address. Partitions of one GPU can share it.
    pub fn pci_address(&self) -> PciAddress {
        self.pci_address
    }

    /// The N of `/dev/dri/renderDN`. Each partition has its own. 0 on WSL 2, which has none.
    pub fn render_minor(&self) -> u32 {
        self.render_minor
    }

    /// The chip's serial number, if it has one. Partitions of one GPU can share it.
    pub fn unique_id(&self) -> Option<u64> {
        Some(self.unique_id).filter(|&id| id != 0)
    }
}

/// The GPU that a library's device stands for.
#[cfg(any(feature = "hsa", feature = "smi"))]
fn find(device: impl std::fmt::Debug, is_it: impl Fn(&Gpu) -> bool) -> Result<Gpu> {
    gpus()?.into_iter().find(is_it).ok_or_else(|| {
        let message = format!("{device:?} is not among the GPUs that the driver lists for us");
        Error::NoGpu(Detail::new(message))
    })
}

/// Turns `NoGpu` into an empty list, since a mask may hide every GPU from a library.
pub(super) fn or_none<T>(devices: Result<Vec<T>>) -> Result<Vec<T>> {
    match devices {
        Err(Error::NoGpu(_)) => Ok(Vec::new()),
        other => other,
    }
}

#[cfg(feature = "hsa")]
impl Gpu {
    fn of_wsl_agent(agent: &hsa::Agent) -> Result<Self> {
        let uuid = agent.uuid().unwrap_or_default();
        Ok(Self {
            node_id: agent.node_id(),
            gpu_id: 0,
            render_minor: 0,
            pci_address: agent.pci_address()?,
            unique_id: u64::from_str_radix(uuid.trim_start_matches("GPU-"), 16).unwrap_or(0),
        })
    }

    /// On WSL 2 there are no driver ids, so the node numbers are compared.
    fn is_behind(&self, agent: &hsa::Agent) -> Result<bool> {
        Ok(match self.gpu_id {
            0 => agent.node_id() == self.node_id,
            id => agent.driver_id()? == id,
        })
    }

    /// The GPU behind an HSA agent.
    ///
    /// [`Gpu`] has an example.
    ///
    /// # Errors
    /// Those of [`gpus`], and [`Error::NotSupported`] if the agent is not a GPU.
    pub fn from_hsa(agent: &hsa::Agent) -> Result<Self> {
        agent.pci_address()?;
        find(agent, |gpu| gpu.is_behind(agent).is_ok_and(|is_it| is_it))
    }

    /// Its HSA agent, or `None` if `ROCR_VISIBLE_DEVICES` hides it or HSA cannot drive it.
    ///
    /// [`Gpu`] has an example.
    ///
    /// # Errors
    /// Those of [`hsa::gpus`] but `NoGpu`.
    pub fn hsa(&self) -> Result<Option<hsa::Agent>> {
        Ok(self.among_agents()?.map(|(_, agent)| agent))
    }

    /// Its index in [`hsa::gpus`], or `None` where [`Gpu::hsa`] gives none.
    ///
    /// Counters and traces number GPUs by this. It is not the HIP ordinal if `HIP_VISIBLE_DEVICES`
    /// or its like is set; for a HIP device, use `Gpu::from_hip(device)?.hsa_index()`.
    ///
    /// [`Gpu`] has an example.
    ///
    /// # Errors
    /// Those of [`hsa::gpus`] but `NoGpu`.
    pub fn hsa_index(&self) -> Result<Option<usize>> {
        Ok(self.among_agents()?.map(|(index, _)| index))
    }

    fn among_agents(&self) -> Result<Option<(usize, hsa::Agent)>> {
        for (index, agent) in or_none(hsa::gpus())?.into_iter().enumerate() {
            if self.is_behind(&agent)? {
                return Ok(Some((index, agent)));
            }
        }
        Ok(None)
    }
}

#[cfg(feature = "smi")]
impl Gpu {
    /// The GPU behind an SMI device.
    ///
    /// [`Gpu`] has an example.
    ///
    /// # Errors
    /// Those of [`gpus`] and [`smi::Device::render_minor`]. [`Error::NoGpu`] for a GPU that SMI
    /// sees from inside a container that was not given it.
    pub fn from_smi(device: smi::Device) -> Result<Self> {
        let minor = device.render_minor()?;
        find(device, |gpu| gpu.render_minor == minor)
    }

    /// Its SMI device, or `None` if there is none.
    ///
    /// [`Gpu`] has an example.
    ///
    /// # Errors
    /// Those of [`smi::devices`] but `NoGpu`.
    pub fn smi(&self) -> Result<Option<smi::Device>> {
        let is_it = |gpu: &smi::Device| gpu.render_minor().ok() == Some(self.render_minor);
        Ok(or_none(smi::devices())?.into_iter().find(is_it))
    }
}
