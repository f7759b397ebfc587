//! A GPU, and what it is.

use std::fmt::{self, Display};

use super::fault::{Fault, NO_VALUE, Raw};
use super::item::{Item, Text};
use super::round::Round;
use super::{FirmwareBlock, GpuState, inventory};
use crate::{Error, PciAddress, Result, Target};

/// Every AMD GPU in the machine, in the library's order, with each partition once. Visibility
/// masks do not apply. The list is made once: a GPU that is lost stays in it.
///
/// ```no_run
/// use rocm_safe::{Error, smi};
///
/// match smi::devices() {
///     Ok(gpus) => println!("watching {} GPUs", gpus.len()),
///     // A program that also runs on machines with no AMD GPU goes on without.
///     Err(why @ (Error::LibraryNotFound(_) | Error::NoDriver(_) | Error::NoGpu(_))) => {
///         println!("no telemetry: {why}");
///         # return Err(why);
///     }
///     Err(other) => return Err(other),
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// [`Error::LibraryNotFound`], [`Error::NoDriver`] or [`Error::NoGpu`], each with its remedy, and
/// [`Error::Parse`] if `ROCM_SAFE_SMI` names neither library. A later call tries again.
#[doc(alias("rsmi_num_monitor_devices", "amdsmi_get_processor_handles"))]
#[doc(alias("rsmi_shut_down", "amdsmi_shut_down"))]
#[doc(alias("amdsmi_get_socket_handles", "amdsmi_get_processor_type"))]
pub fn devices() -> Result<Vec<Device>> {
    let indices = 0..inventory::start(None)?.locations.len() as u32;
    Ok(indices.map(|index| Device { index }).collect())
}

/// A GPU, or one partition of a GPU.
///
/// ```no_run
/// # // Tested on the node laptop.
/// use rocm_safe::{Error, smi::Device};
///
/// let gpu = Device::new(0)?;
/// match gpu.power() {
///     Ok(draw) => println!("{gpu} draws {}", draw.power()),
///     Err(Error::NotSupported(lack)) => println!("never: {}", lack.why()),
///     Err(Error::Asleep(_) | Error::Lost(_) | Error::Unreadable(_)) => println!("not now"),
///     Err(other) => return Err(other),
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// An inventory of one GPU:
///
/// ```no_run
/// use rocm_safe::ResultExt;
///
/// # let gpu = rocm_safe::smi::Device::new(0)?;
/// println!("{} at {}, VBIOS {}", gpu.target()?, gpu.pci_address()?, gpu.vbios_version()?);
/// assert_eq!(gpu.vendor_id()?, 0x1002);
/// println!("chip {:04x}, revision {:02x}", gpu.device_id()?, gpu.revision()?);
/// println!("board {:04x}:{:04x}", gpu.subsystem_vendor_id()?, gpu.subsystem_id()?);
/// println!("node {}, GUID {}", gpu.node_id()?, gpu.kfd_gpu_id()?);
/// // Not every board has these.
/// println!("serial number {:?}", gpu.serial_number().supported()?);
/// println!("memory by {:?}", gpu.vram_vendor().supported()?);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// A reading can be missing for four reasons, of which only the first is for good:
///
/// | Error | The reading is missing because |
/// |---|---|
/// | [`Error::NotSupported`] | The board, its driver or the library lacks it. Each method names the usual cases |
/// | [`Error::Asleep`] | The GPU is suspended, and reading would wake it |
/// | [`Error::Lost`] | The GPU has gone |
/// | [`Error::Unreadable`] | The driver gave an error or nonsense, as it does during a reset |
///
/// Where the driver or the library refuses, it is [`Error::PermissionDenied`] or [`Error::Call`].
///
/// With the `serde` feature it serializes as its index, and deserializes with no GPU or library.
/// It then stands for whichever GPU has that index on this machine.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(transparent)
)]
pub struct Device {
    pub(super) index: u32,
}

fn no_such_gpu(index: usize, count: usize) -> Error {
    let last = count - 1;
    Error::invalid_argument(format!("there is no GPU {index}; the GPUs are 0 to {last}"))
}

impl Device {
    /// The GPU at this place in [`devices`]. HIP may number them differently.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if there is no such GPU, and otherwise as [`devices`].
    pub fn new(index: usize) -> Result<Self> {
        let all = devices()?;
        all.get(index)
            .copied()
            .ok_or_else(|| no_such_gpu(index, all.len()))
    }

    /// This GPU's place in [`devices`].
    pub fn index(self) -> usize {
        self.index as usize
    }

    /// Whether the GPU is awake, asleep or gone. Asking does not disturb it.
    ///
    /// ```no_run
    /// use rocm_safe::smi::{self, GpuState};
    ///
    /// for gpu in smi::devices()? {
    ///     match gpu.state() {
    ///         GpuState::Active => println!("{gpu} is {} busy", gpu.utilization()?),
    ///         other => println!("{gpu} is {other}"),
    ///     }
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    #[doc(alias = "runtime_status")]
    pub fn state(self) -> GpuState {
        self.round()
            .map_or(GpuState::Lost, |mut round| round.state())
    }

    pub(super) fn round(self) -> Result<Round> {
        let inventory = inventory::get()?;
        let absent = || no_such_gpu(self.index(), inventory.locations.len());
        Round::new(inventory, self.index).ok_or_else(absent)
    }

    pub(super) fn error(self, what: impl Display, fault: Fault) -> Error {
        fault.error(format_args!("{what} of {self}"))
    }

    pub(super) fn read<T>(
        self,
        what: impl Display,
        read: impl FnOnce(&mut Round) -> Raw<T>,
    ) -> Result<T> {
        read(&mut self.round()?).map_err(|fault| self.error(what, fault))
    }

    pub(super) fn number<T: TryFrom<u64>>(self, what: impl Display, item: Item) -> Result<T> {
        self.read(what, |round| {
            round.number(item)?.try_into().or(Err(NO_VALUE))
        })
    }

    fn text(self, what: &str, text: Text) -> Result<String> {
        self.read(what, |round| round.text(text))
    }
}

/// Identity.
impl Device {
    /// The product's name, such as "AMD Instinct MI210".
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// let name = gpu.name().supported()?.unwrap_or_else(|| "an AMD GPU".to_owned());
    /// println!("{name} ({}) at {}", gpu.target()?, gpu.pci_address()?);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` if neither the board nor the system's `pci.ids` has one.
    #[doc(alias("rsmi_dev_name_get", "amdsmi_get_gpu_board_info"))]
    pub fn name(self) -> Result<String> {
        self.read("the name", Round::name)
    }

    /// The processor that this GPU runs code for, such as `gfx90a`, with no features.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias = "rsmi_dev_target_graphics_version_get")]
    pub fn target(self) -> Result<Target> {
        // Releases of the library encode it in ways that cannot be told apart, so ask the driver.
        let name = self.read("the target", |round| {
            let version = Some(round.location.node()?.gfx_version);
            let version = version.filter(|&version| version != 0).ok_or(NO_VALUE)?;
            let (major, minor, step) = (version / 10_000, version / 100 % 100, version % 100);
            Ok(format!("gfx{major}{minor:x}{step:x}"))
        })?;
        name.parse()
    }

    /// Where the GPU is on the PCI bus. Its partitions share the address, or differ in the function.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_pci_id_get", "amdsmi_get_gpu_bdf_id"))]
    pub fn pci_address(self) -> Result<PciAddress> {
        self.read("the PCI address", Round::pci_address)
    }

    /// The chip's serial number, which HSA and HIP show as `GPU-` and 16 hexadecimal digits.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// // A label that stays with the chip when it moves to another slot.
    /// if let Some(id) = gpu.unique_id().supported()? {
    ///     println!("GPU-{id:016x}");
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on chips that have none.
    #[doc(alias = "rsmi_dev_unique_id_get")]
    pub fn unique_id(self) -> Result<u64> {
        self.number("the unique id", Item::UniqueId)
    }

    /// The GPU's node in the compute driver's topology. Each partition has its own.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_node_id_get", "amdsmi_get_gpu_kfd_info"))]
    pub fn node_id(self) -> Result<u32> {
        self.number("the KFD node", Item::KfdNode)
    }

    /// The compute driver's `gpu_id`, which AMD's tools call the GUID. Each partition has its own.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_guid_get", "guid"))]
    pub fn kfd_gpu_id(self) -> Result<u32> {
        self.number("the KFD id", Item::KfdGpuId)
    }

    /// Which partition of its GPU this is; 0 for a whole GPU.
    ///
    /// Needs ROCm 6.2 or later, for a GPU that is not split.
    ///
    /// ```no_run
    /// # // Tested on the node mi300x.
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(3)?;
    /// let id = gpu.partition_id().supported()?.unwrap_or(0);
    /// println!("{gpu} is partition {id} of its chip");
    /// # assert_eq!(id, 3);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` for a GPU that is not split, before rocm_smi 6.2.
    #[doc(alias = "rsmi_dev_partition_id_get")]
    pub fn partition_id(self) -> Result<u32> {
        self.number("the partition id", Item::PartitionId)
    }

    /// The N of `/dev/dri/renderDN`. Each partition has its own.
    ///
    /// ```no_run
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// // What a container must be given to use this GPU.
    /// println!("--device /dev/kfd --device /dev/dri/renderD{}", gpu.render_minor()?);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_drm_render_minor_get", "amdsmi_get_gpu_enumeration_info"))]
    pub fn render_minor(self) -> Result<u32> {
        self.number("the render node", Item::RenderMinor)
    }

    /// The PCI vendor id.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias = "rsmi_dev_vendor_id_get")]
    pub fn vendor_id(self) -> Result<u16> {
        self.number("the vendor id", Item::VendorId)
    }

    /// The PCI device id.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_id_get", "amdsmi_get_gpu_id"))]
    pub fn device_id(self) -> Result<u16> {
        self.number("the device id", Item::DeviceId)
    }

    /// The PCI subsystem's vendor id: the board's maker.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias = "rsmi_dev_subsystem_vendor_id_get")]
    pub fn subsystem_vendor_id(self) -> Result<u16> {
        self.number("the subsystem vendor id", Item::SubsystemVendorId)
    }

    /// The PCI subsystem id.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_subsystem_id_get", "amdsmi_get_gpu_subsystem_id"))]
    pub fn subsystem_id(self) -> Result<u16> {
        self.number("the subsystem id", Item::SubsystemId)
    }

    /// The PCI revision.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_revision_get", "amdsmi_get_gpu_revision"))]
    pub fn revision(self) -> Result<u8> {
        self.number("the revision", Item::Revision)
    }

    /// The NUMA node nearest to the GPU.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(node) = gpu.numa_node().supported()? {
    ///     println!("feed it from: numactl --cpunodebind {node} --membind {node}");
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` if the machine assigns it to none.
    #[doc(alias("rsmi_topo_numa_affinity_get", "amdsmi_get_gpu_topo_numa_affinity"))]
    pub fn numa_node(self) -> Result<u32> {
        self.number("the NUMA node", Item::NumaNode)
    }

    /// The board's serial number.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// `NotSupported` on most Radeon boards.
    #[doc(alias = "rsmi_dev_serial_number_get")]
    pub fn serial_number(self) -> Result<String> {
        self.text("the serial number", Text::Serial)
    }

    /// The version of the video BIOS.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias = "rsmi_dev_vbios_version_get")]
    pub fn vbios_version(self) -> Result<String> {
        self.text("the VBIOS version", Text::Vbios)
    }

    /// The maker of the memory, in lower case.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// `NotSupported` on APUs.
    #[doc(alias("rsmi_dev_vram_vendor_get", "amdsmi_get_gpu_vram_vendor"))]
    pub fn vram_vendor(self) -> Result<String> {
        self.text("the memory vendor", Text::VramVendor)
    }

    /// How the compute dies are split into devices, such as "SPX" or "CPX".
    ///
    /// ```no_run
    /// # // Tested on the node mixed.
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::ComputePartition;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(1)?;
    /// if let Some(mode) = gpu.compute_partition().supported()? {
    ///     println!("it is split: {}", mode.parse::<ComputePartition>()? != ComputePartition::Spx);
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` before MI300.
    #[doc(alias("rsmi_dev_compute_partition_get", "amdsmi_get_gpu_compute_partition"))]
    pub fn compute_partition(self) -> Result<String> {
        self.text("the compute partition", Text::ComputePartition)
    }

    /// How the memory is split into NUMA nodes, such as "NPS1".
    ///
    /// ```no_run
    /// # // Tested on the node mixed.
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(1)?;
    /// if let Some(mode) = gpu.memory_partition().supported()? {
    ///     println!("its memory is in {mode}");
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` before MI300.
    #[doc(alias("rsmi_dev_memory_partition_get", "amdsmi_get_gpu_memory_partition"))]
    pub fn memory_partition(self) -> Result<String> {
        self.text("the memory partition", Text::MemoryPartition)
    }

    /// The version of one block's firmware.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::FirmwareBlock;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// println!("VBIOS {}", gpu.vbios_version()?);
    /// for &block in FirmwareBlock::ALL {
    ///     if let Some(version) = gpu.firmware_version(block).supported()? {
    ///         println!("{block} {version:#x}");
    ///     }
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` if the GPU has no such block.
    #[doc(alias("rsmi_dev_firmware_version_get", "amdsmi_get_fw_info"))]
    pub fn firmware_version(self, block: FirmwareBlock) -> Result<u64> {
        self.number(format_args!("the {block} firmware"), Item::Firmware(block))
    }
}

impl Round {
    pub(super) fn name(&mut self) -> Raw<String> {
        // In place of a name, the library gives a PCI id.
        let name = Some(self.text(Text::Name)?).filter(|name| !name.starts_with("0x"));
        name.ok_or(Fault::device(
            "neither the board nor the system's pci.ids names it",
        ))
    }

    pub(super) fn pci_address(&mut self) -> Raw<PciAddress> {
        let id = self.number(Item::PciId)?;
        Ok(PciAddress::from_location((id >> 32) as u32, id as u16))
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
