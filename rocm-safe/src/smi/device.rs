//! The list of GPUs, and each one's identity.

use std::fmt::{self, Display};

use super::fault::{Fault, NO_VALUE, Raw, optional};
use super::sysfs::{self, Attribute, Number, Reader, parse, pci_ids};
use super::{FirmwareBlock, GpuState};
use crate::{Error, PciAddress, Result, Target};

/// Every AMD GPU in the machine, by PCI address, with each partition as a device. Visibility
/// masks do not apply. The list is made once: a GPU that is lost stays in it.
///
/// ```no_run
/// use rocm_safe::{Error, smi};
///
/// match smi::devices() {
///     Ok(gpus) => println!("watching {} GPUs", gpus.len()),
///     // A program that also runs on machines with no AMD GPU goes on without.
///     Err(why @ (Error::NoDriver(_) | Error::NoGpu(_))) => {
///         println!("no telemetry: {why}");
///         # return Err(why);
///     }
///     Err(other) => return Err(other),
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// [`Error::NoDriver`] or [`Error::NoGpu`], each with its remedy. A later call tries again.
#[doc(alias("rsmi_num_monitor_devices", "amdsmi_get_processor_handles"))]
#[doc(alias("rsmi_init", "amdsmi_init", "rsmi_shut_down", "amdsmi_shut_down"))]
#[doc(alias("amdsmi_get_socket_handles", "amdsmi_get_processor_type"))]
pub fn devices() -> Result<Vec<Device>> {
    let indices = 0..sysfs::locations()?.len() as u32;
    Ok(indices.map(|index| Device { index }).collect())
}

/// The version of the amdgpu driver, or of the kernel if the driver came with it.
///
/// ```no_run
/// println!("amdgpu {}", rocm_safe::smi::driver_version()?);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// As [`devices`].
#[doc(alias = "rsmi_version_str_get")]
pub fn driver_version() -> Result<String> {
    sysfs::locations()?;
    sysfs::driver_version().map_err(|fault| fault.error("the driver's version"))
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
/// A reading can be missing for four reasons, of which only the first is permanent:
///
/// | Error | The reading is missing because |
/// |---|---|
/// | [`Error::NotSupported`] | The board or its driver lacks it. Each method names the usual cases |
/// | [`Error::Asleep`] | The GPU is suspended, and reading would wake it |
/// | [`Error::Lost`] | The GPU has gone |
/// | [`Error::Unreadable`] | The driver gave an error or nonsense, as it does during a reset |
///
/// With the `serde` feature it serializes as its index, and deserializes on a machine with no GPU.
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
    /// The GPU at this index of [`devices`]. HIP may number them differently.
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

    /// This GPU's index in [`devices`].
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
        self.reader()
            .map_or(GpuState::Lost, |mut reader| reader.state())
    }

    pub(super) fn reader(self) -> Result<Reader> {
        let all = sysfs::locations()?;
        Reader::new(all, self.index()).ok_or_else(|| no_such_gpu(self.index(), all.len()))
    }

    pub(super) fn error(self, what: impl Display, fault: Fault) -> Error {
        fault.error(format_args!("{what} of {self}"))
    }

    pub(super) fn read<T>(
        self,
        what: impl Display,
        read: impl FnOnce(&mut Reader) -> Raw<T>,
    ) -> Result<T> {
        read(&mut self.reader()?).map_err(|fault| self.error(what, fault))
    }

    pub(super) fn number<T: TryFrom<u64>>(self, what: impl Display, file: Number) -> Result<T> {
        self.read(what, |reader| reader.narrow(file))
    }

    fn text(self, what: &str, file: Attribute) -> Result<String> {
        self.read(what, |reader| reader.file(file, parse::name))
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
        self.read("the name", Reader::name)
    }

    /// The processor that this GPU runs code for, such as `gfx90a`, with no features.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias = "rsmi_dev_target_graphics_version_get")]
    pub fn target(self) -> Result<Target> {
        let name = self.read("the target", |reader| {
            let version = reader.location.node()?.gfx_version.ok_or(NO_VALUE)?;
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
        self.read("the PCI address", |reader| Ok(reader.pci_address()))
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
        self.number("the unique id", Number::UNIQUE_ID)
    }

    /// The GPU's node in the compute driver's topology. Each partition has its own.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_node_id_get", "amdsmi_get_gpu_kfd_info"))]
    pub fn node_id(self) -> Result<u32> {
        self.read("the KFD node", |reader| {
            Ok(reader.location.node()?.current()?.number)
        })
    }

    /// The compute driver's `gpu_id`, which AMD's tools call the GUID. Each partition has its own.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_guid_get", "guid"))]
    pub fn kfd_gpu_id(self) -> Result<u32> {
        self.read("the KFD id", |reader| Ok(reader.location.node()?.gpu_id))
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
        Ok(self.reader()?.location.render_minor())
    }

    /// The PCI vendor id.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias = "rsmi_dev_vendor_id_get")]
    pub fn vendor_id(self) -> Result<u16> {
        self.number("the vendor id", Number::VENDOR_ID)
    }

    /// The PCI device id.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_id_get", "amdsmi_get_gpu_id"))]
    pub fn device_id(self) -> Result<u16> {
        self.number("the device id", Number::DEVICE_ID)
    }

    /// The PCI subsystem's vendor id: the board's maker.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias = "rsmi_dev_subsystem_vendor_id_get")]
    pub fn subsystem_vendor_id(self) -> Result<u16> {
        self.number("the subsystem vendor id", Number::SUBSYSTEM_VENDOR_ID)
    }

    /// The PCI subsystem id.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_subsystem_id_get", "amdsmi_get_gpu_subsystem_id"))]
    pub fn subsystem_id(self) -> Result<u16> {
        self.number("the subsystem id", Number::SUBSYSTEM_ID)
    }

    /// The PCI revision.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_revision_get", "amdsmi_get_gpu_revision"))]
    pub fn revision(self) -> Result<u8> {
        self.number("the revision", Number::REVISION)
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
        self.number("the NUMA node", Number::NUMA_NODE)
    }

    /// The board's serial number.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// `NotSupported` on most Radeon boards.
    #[doc(alias = "rsmi_dev_serial_number_get")]
    pub fn serial_number(self) -> Result<String> {
        self.text("the serial number", Attribute::SERIAL_NUMBER)
    }

    /// The version of the video BIOS.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias = "rsmi_dev_vbios_version_get")]
    pub fn vbios_version(self) -> Result<String> {
        self.text("the VBIOS version", Attribute::VBIOS)
    }

    /// The maker of the memory, in lower case.
    ///
    /// [`Device`] has an example.
    ///
    /// # Errors
    /// `NotSupported` on APUs.
    #[doc(alias("rsmi_dev_vram_vendor_get", "amdsmi_get_gpu_vram_vendor"))]
    pub fn vram_vendor(self) -> Result<String> {
        self.text("the memory vendor", Attribute::VRAM_VENDOR)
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
        // Older drivers have a file for every block, with 0 for those that the GPU lacks.
        let version = |reader: &mut Reader| parse::nonzero(reader.number(Number::firmware(block)));
        self.read(format_args!("the {block} firmware"), version)
    }
}

impl Reader {
    pub(super) fn narrow<T: TryFrom<u64>>(&mut self, file: Number) -> Raw<T> {
        self.number(file)?.try_into().or(Err(NO_VALUE))
    }

    pub(super) fn name(&mut self) -> Raw<String> {
        if let Some(name) = optional(self.file(Attribute::PRODUCT_NAME, parse::name))? {
            return Ok(name);
        }
        let vendor = self.number(Number::VENDOR_ID)?;
        let unnamed = Fault::device("neither the board nor the system's pci.ids names it");
        pci_ids::device(vendor, self.number(Number::DEVICE_ID)?).ok_or(unnamed)
    }

    /// The address as rocm_smi packs it. It stays known when the GPU is lost.
    pub(super) fn pci_id(&self) -> u64 {
        let node = self
            .location
            .partition
            .and_then(|_| self.location.node().ok());
        node.map_or(self.location.address.packed(), |node| node.pci_id)
    }

    pub(super) fn pci_address(&self) -> PciAddress {
        let id = self.pci_id();
        PciAddress::from_location((id >> 32) as u32, id as u16)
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
