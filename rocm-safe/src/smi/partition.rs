//! Chips that are split into several devices, as MI300 can be.

use std::fmt::Display;

use super::fault::{Fault, Raw, optional};
use super::sysfs::{Attribute, Reader, parse};
use super::{ComputePartition, Device, MemoryPartition};
use crate::{Error, PciAddress, Result};

record! {
    /// A device's place in a chip that can be split.
    #[derive(Copy)]
    Partition {
        /// Which of the chip's partitions it is, from 0.
        id: u32,
        /// How the chip is split. In [`ComputePartition::Spx`] the device is the whole of it.
        mode: ComputePartition,
        /// The chip's address, which all its partitions have in common.
        parent: PciAddress,
    }
}

/// Partitions.
impl Device {
    /// Where this device is in its chip.
    ///
    /// A partition has its own ids, load, VRAM and processes. Every other reading, and every
    /// setting, is that of the whole chip, so count power and energy once for each parent.
    ///
    /// ```no_run
    /// # // Tested on the node mi300x.
    /// use rocm_safe::ResultExt;
    ///
    /// for gpu in rocm_safe::smi::devices()? {
    ///     if let Some(part) = gpu.partition().supported()? {
    ///         println!("{gpu} is part {} of {} in {}", part.id(), part.parent(), part.mode());
    ///     }
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` before MI300.
    pub fn partition(self) -> Result<Partition> {
        self.read("the partition", Reader::partition)
    }

    /// Which partition of its chip this is, from 0. Unlike [`Device::partition`] it needs no file,
    /// and so is known for a GPU that cannot be split, where it is 0, and for one that is lost.
    ///
    /// ```no_run
    /// # // Tested on the node mi300x.
    /// # let gpu = rocm_safe::smi::Device::new(3)?;
    /// println!("{gpu} is partition {} of its chip", gpu.partition_id()?);
    /// # assert_eq!(gpu.partition_id()?, 3);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Device::new`].
    #[doc(alias = "rsmi_dev_partition_id_get")]
    pub fn partition_id(self) -> Result<u32> {
        Ok(self.reader()?.location.partition.unwrap_or(0))
    }

    /// How the chip's compute dies are split into devices.
    ///
    /// ```no_run
    /// # // Tested on the node mixed.
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::ComputePartition;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(1)?;
    /// if let Some(mode) = gpu.compute_partition().supported()? {
    ///     println!("it is split: {}", mode != ComputePartition::Spx);
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` before MI300.
    #[doc(alias("rsmi_dev_compute_partition_get", "amdsmi_get_gpu_compute_partition"))]
    pub fn compute_partition(self) -> Result<ComputePartition> {
        Ok(self.partition()?.mode)
    }

    /// How the chip's memory is split into NUMA nodes.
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
    pub fn memory_partition(self) -> Result<MemoryPartition> {
        self.read("the memory partition", |reader| {
            reader.file(Attribute::MEMORY_MODE, parse::mode)
        })
    }

    /// Changes how the chip's compute dies are split. The devices that this process has listed for
    /// the chip are then lost, and a new process sees the new ones.
    ///
    /// ```no_run
    /// # // Tested on the node mixed, as root.
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::{ComputePartition, GpuState};
    ///
    /// # let gpu = rocm_safe::smi::Device::new(1)?;
    /// if gpu.partition().supported()?.is_some_and(|now| now.mode() == ComputePartition::Spx) {
    ///     gpu.set_compute_partition(ComputePartition::Cpx)?;
    ///     // Only a new process sees the partitions.
    ///     assert_eq!(gpu.state(), GpuState::Lost);
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Device::set_power_cap`], and [`Error::InvalidState`] while any running process has
    /// opened `/dev/kfd`, as HIP, HSA and a [`Listener`](super::Listener) do.
    #[doc(alias("rsmi_dev_compute_partition_set", "amdsmi_set_gpu_compute_partition"))]
    pub fn set_compute_partition(self, mode: ComputePartition) -> Result<()> {
        self.check_offered(Attribute::COMPUTE_MODES, "compute partition", mode)?;
        match self.reader()?.write(Attribute::COMPUTE_MODE, mode) {
            Err(Fault::Errno(libc::EBUSY)) => Err(Error::invalid_state(format!(
                "{self} cannot be partitioned until every process that has opened /dev/kfd has \
                 ended; /sys/class/kfd/kfd/proc lists them"
            ))),
            outcome => outcome.map_err(|fault| self.error("setting the compute partition", fault)),
        }
    }

    /// Asks for the memory of every chip in the hive to be split in this way. It takes effect when
    /// you next load the driver. AMD's libraries reload it themselves; this call does not.
    ///
    /// ```no_run
    /// # // Tested on the node mixed, as root.
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::MemoryPartition;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(1)?;
    /// if gpu.set_memory_partition(MemoryPartition::Nps4).supported()?.is_some() {
    ///     println!("now reload the driver: modprobe -r amdgpu && modprobe amdgpu");
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Device::set_power_cap`].
    #[doc(alias("rsmi_dev_memory_partition_set", "amdsmi_set_gpu_memory_partition"))]
    pub fn set_memory_partition(self, mode: MemoryPartition) -> Result<()> {
        self.check_offered(Attribute::MEMORY_MODES, "memory partition", mode)?;
        self.read("setting the memory partition", |reader| {
            reader.write(Attribute::MEMORY_MODE, mode)
        })
    }

    /// Older drivers do not list their modes. They refuse a wrong one when it is written.
    fn check_offered(self, list: Attribute, what: &str, mode: impl Display) -> Result<()> {
        match self.read(what, |reader| optional(reader.file(list, parse::name)))? {
            Some(offered) if !offered.contains(&mode.to_string()) => {
                Err(self.refuse(what, mode, offered))
            }
            Some(_) | None => Ok(()),
        }
    }
}

impl Reader {
    pub(super) fn partition(&mut self) -> Raw<Partition> {
        Ok(Partition {
            mode: self.file(Attribute::COMPUTE_MODE, parse::mode)?,
            id: self.location.partition.unwrap_or(0),
            parent: self.location.address,
        })
    }
}
