//! A GPU, and what it is.

use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};

use super::FirmwareBlock;
use super::driver::{self, Driver, Fault, Item, NO_VALUE, Pass, Raw, Text};
use crate::{Error, PciAddress, Result, Target};

/// Every AMD GPU in the machine, in the library's order. Visibility masks do not apply.
///
/// # Errors
/// [`Error::LibraryNotFound`], [`Error::NoDriver`] or [`Error::NoGpu`], each with its remedy, and
/// [`Error::Parse`] if `ROCM_SAFE_SMI` names neither library. A later call tries again.
#[doc(alias("rsmi_num_monitor_devices", "amdsmi_get_processor_handles"))]
pub fn devices() -> Result<Vec<Device>> {
    let driver = driver::start(None)?;
    let indices = 0..driver.gpus().len() as u32;
    Ok(indices.map(|index| Device { driver, index }).collect())
}

/// A GPU, or one partition of a GPU.
///
/// # Errors
/// Any reading can give [`Error::NotSupported`], where the board, its driver or the library lacks
/// it, and [`Error::PermissionDenied`] or [`Error::Call`], where the driver refuses. Each method
/// names the usual cases.
#[derive(Clone, Copy)]
pub struct Device {
    pub(super) driver: &'static dyn Driver,
    pub(super) index: u32,
}

impl Device {
    /// The GPU at this place in [`devices`]. HIP may number them differently.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if there is no such GPU, and otherwise as [`devices`].
    pub fn new(index: usize) -> Result<Self> {
        let all = devices()?;
        all.get(index).copied().ok_or_else(|| {
            let last = all.len() - 1;
            Error::invalid_argument(format!("there is no GPU {index}; the GPUs are 0 to {last}"))
        })
    }

    /// This GPU's place in [`devices`].
    pub fn index(self) -> usize {
        self.index as usize
    }

    pub(super) fn pass(self) -> Pass {
        Pass::new(self.driver, self.index)
    }

    pub(super) fn error(self, what: impl Display, fault: Fault) -> Error {
        fault.error(format_args!("{what} of {self}"))
    }

    pub(super) fn read<T>(
        self,
        what: impl Display,
        read: impl FnOnce(&mut Pass) -> Raw<T>,
    ) -> Result<T> {
        read(&mut self.pass()).map_err(|fault| self.error(what, fault))
    }

    pub(super) fn number<T: TryFrom<u64>>(self, what: impl Display, item: Item) -> Result<T> {
        self.read(what, |pass| pass.number(item)?.try_into().or(Err(NO_VALUE)))
    }

    fn text(self, what: &str, text: Text) -> Result<String> {
        self.read(what, |pass| pass.text(text))
    }
}

/// Identity.
impl Device {
    /// The product's name, such as "AMD Instinct MI210".
    ///
    /// # Errors
    /// `NotSupported` if neither the board nor the system's `pci.ids` has one.
    #[doc(alias("rsmi_dev_name_get", "amdsmi_get_gpu_board_info"))]
    pub fn name(self) -> Result<String> {
        self.read("the name", |pass| {
            // In place of a name, the library gives a PCI id.
            let name = Some(pass.text(Text::Name)?).filter(|name| !name.starts_with("0x"));
            name.ok_or(Fault::device(
                "neither the board nor the system's pci.ids names it",
            ))
        })
    }

    /// The processor that this GPU runs code for, such as `gfx90a`, with no features.
    ///
    /// # Errors
    /// `NotSupported` before rocm_smi 6.1.
    #[doc(alias = "rsmi_dev_target_graphics_version_get")]
    pub fn target(self) -> Result<Target> {
        // Releases of the library encode it in ways that cannot be told apart, so ask the driver.
        let name = self.read("the target", |pass| {
            let node = pass.number(Item::KfdNode)?;
            let version = crate::topology::Entry::node(node).get("gfx_target_version");
            let version = version.filter(|&version| version != 0).ok_or(NO_VALUE)?;
            let (major, minor, step) = (version / 10_000, version / 100 % 100, version % 100);
            Ok(format!("gfx{major}{minor:x}{step:x}"))
        })?;
        name.parse()
    }

    /// Where the GPU is on the PCI bus. Its partitions share the address, or differ in the function.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_pci_id_get", "amdsmi_get_gpu_bdf_id"))]
    pub fn pci_address(self) -> Result<PciAddress> {
        let id: u64 = self.number("the PCI address", Item::PciId)?;
        Ok(PciAddress::from_location((id >> 32) as u32, id as u16))
    }

    /// The chip's serial number, which HSA and HIP show as `GPU-` and 16 hexadecimal digits.
    ///
    /// # Errors
    /// `NotSupported` on chips that have none.
    #[doc(alias = "rsmi_dev_unique_id_get")]
    pub fn unique_id(self) -> Result<u64> {
        self.number("the unique id", Item::UniqueId)
    }

    /// The GPU's node in the compute driver's topology. Each partition has its own.
    ///
    /// # Errors
    /// `NotSupported` before rocm_smi 6.1.
    #[doc(alias("rsmi_dev_node_id_get", "amdsmi_get_gpu_kfd_info"))]
    pub fn node_id(self) -> Result<u32> {
        self.number("the KFD node", Item::KfdNode)
    }

    /// The compute driver's `gpu_id`, which AMD's tools call the GUID. Each partition has its own.
    ///
    /// # Errors
    /// `NotSupported` before rocm_smi 6.1.
    #[doc(alias("rsmi_dev_guid_get", "guid"))]
    pub fn kfd_gpu_id(self) -> Result<u32> {
        self.number("the KFD id", Item::KfdGpuId)
    }

    /// Which partition of its GPU this is; 0 for a whole GPU.
    ///
    /// # Errors
    /// `NotSupported` before rocm_smi 6.2.
    #[doc(alias = "rsmi_dev_partition_id_get")]
    pub fn partition_id(self) -> Result<u32> {
        self.number("the partition id", Item::PartitionId)
    }

    /// The N of `/dev/dri/renderDN`. Each partition has its own.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_drm_render_minor_get", "amdsmi_get_gpu_enumeration_info"))]
    pub fn render_minor(self) -> Result<u32> {
        self.number("the render node", Item::RenderMinor)
    }

    /// The PCI vendor id.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias = "rsmi_dev_vendor_id_get")]
    pub fn vendor_id(self) -> Result<u16> {
        self.number("the vendor id", Item::VendorId)
    }

    /// The PCI device id.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_id_get", "amdsmi_get_gpu_id"))]
    pub fn device_id(self) -> Result<u16> {
        self.number("the device id", Item::DeviceId)
    }

    /// The PCI subsystem's vendor id: the board's maker.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias = "rsmi_dev_subsystem_vendor_id_get")]
    pub fn subsystem_vendor_id(self) -> Result<u16> {
        self.number("the subsystem vendor id", Item::SubsystemVendorId)
    }

    /// The PCI subsystem id.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_subsystem_id_get", "amdsmi_get_gpu_subsystem_id"))]
    pub fn subsystem_id(self) -> Result<u16> {
        self.number("the subsystem id", Item::SubsystemId)
    }

    /// The PCI revision.
    ///
    /// # Errors
    /// `NotSupported` before rocm_smi 6.0.
    #[doc(alias("rsmi_dev_revision_get", "amdsmi_get_gpu_revision"))]
    pub fn revision(self) -> Result<u8> {
        self.number("the revision", Item::Revision)
    }

    /// The NUMA node nearest to the GPU.
    ///
    /// # Errors
    /// `NotSupported` if the machine assigns it to none.
    #[doc(alias("rsmi_topo_numa_affinity_get", "amdsmi_get_gpu_topo_numa_affinity"))]
    pub fn numa_node(self) -> Result<u32> {
        self.number("the NUMA node", Item::NumaNode)
    }

    /// The board's serial number.
    ///
    /// # Errors
    /// `NotSupported` on most Radeon boards.
    #[doc(alias = "rsmi_dev_serial_number_get")]
    pub fn serial_number(self) -> Result<String> {
        self.text("the serial number", Text::Serial)
    }

    /// The version of the video BIOS.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias = "rsmi_dev_vbios_version_get")]
    pub fn vbios_version(self) -> Result<String> {
        self.text("the VBIOS version", Text::Vbios)
    }

    /// The maker of the memory, in lower case.
    ///
    /// # Errors
    /// `NotSupported` on APUs.
    #[doc(alias("rsmi_dev_vram_vendor_get", "amdsmi_get_gpu_vram_vendor"))]
    pub fn vram_vendor(self) -> Result<String> {
        self.text("the memory vendor", Text::VramVendor)
    }

    /// How the compute dies are split into devices, such as "SPX" or "CPX".
    ///
    /// # Errors
    /// `NotSupported` before MI300.
    #[doc(alias("rsmi_dev_compute_partition_get", "amdsmi_get_gpu_compute_partition"))]
    pub fn compute_partition(self) -> Result<String> {
        self.text("the compute partition", Text::ComputePartition)
    }

    /// How the memory is split into NUMA nodes, such as "NPS1".
    ///
    /// # Errors
    /// `NotSupported` before MI300.
    #[doc(alias("rsmi_dev_memory_partition_get", "amdsmi_get_gpu_memory_partition"))]
    pub fn memory_partition(self) -> Result<String> {
        self.text("the memory partition", Text::MemoryPartition)
    }

    /// The version of one block's firmware.
    ///
    /// # Errors
    /// `NotSupported` if the GPU has no such block.
    #[doc(alias("rsmi_dev_firmware_version_get", "amdsmi_get_fw_info"))]
    pub fn firmware_version(self, block: FirmwareBlock) -> Result<u64> {
        self.number(format_args!("the {block} firmware"), Item::Firmware(block))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.index).finish()
    }
}

/// Such as `GPU 0`, by [`Device::index`].
impl Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("GPU {}", self.index))
    }
}

// A process has one library, so the index says it all.
impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.index.hash(state);
    }
}

/// Serializes as the index.
#[cfg(feature = "serde")]
impl serde::Serialize for Device {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(self.index)
    }
}
