//! Chips that are split into several devices, as MI300 can be.

use std::fmt::Display;
use std::io::Write;

use super::fault::{Fault, NO_VALUE, Raw};
use super::files::{Attribute, Field, Table, parse};
use super::item::{Item, Text};
use super::library::Setting;
use super::round::Round;
use super::{ComputePartition, Device, MemoryKind, MemoryPartition, process};
use crate::runtime::topology;
use crate::{PciAddress, Result};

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

const NO_OWN_LOAD: Fault = Fault::device("this driver's metrics table has no load for a partition");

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
        self.read("the partition", Round::partition)
    }

    /// Splits the chip's compute dies anew. No process may be using it. What
    /// [`devices`](super::devices) listed of it is then lost, and a new process sees the new ones.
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
    /// As [`Device::set_power_cap`].
    #[doc(alias("rsmi_dev_compute_partition_set", "amdsmi_set_gpu_compute_partition"))]
    pub fn set_compute_partition(self, mode: ComputePartition) -> Result<()> {
        // The library reads the present mode first, and fails on one that it does not know.
        self.partition()?;
        self.check_offered(Attribute::COMPUTE_MODES, "compute partition", mode)?;
        self.write(
            "setting the compute partition",
            Setting::ComputePartition(mode),
        )
    }

    /// Asks for the memory of every chip in the hive to be split anew. It takes effect when the
    /// driver is next loaded, which this call, unlike AMD's, leaves to you.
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
        self.memory_partition()?;
        self.check_offered(Attribute::MEMORY_MODES, "memory partition", mode)?;
        // `Workaround::ReloadsDriver`.
        self.read("setting the memory partition", |round| {
            let path = round.location.files()?.path(Attribute::MEMORY_MODE);
            let mut file = std::fs::File::options()
                .write(true)
                .truncate(true)
                .open(path)?;
            Ok(file.write_all(format!("{mode}\n").as_bytes())?)
        })
    }

    /// Older drivers do not list the modes, and are left to refuse.
    fn check_offered(self, list: Attribute, what: &str, mode: impl Display) -> Result<()> {
        let offered = self.read(what, |round| round.file(list, parse::name));
        match crate::ResultExt::supported(offered)? {
            Some(offered) if !offered.contains(&mode.to_string()) => {
                Err(self.refuse(what, mode, offered))
            }
            Some(_) | None => Ok(()),
        }
    }
}

impl Round {
    pub(super) fn partition(&mut self) -> Raw<Partition> {
        let unknown = Fault::device("the driver names a mode that is not known");
        Ok(Partition {
            mode: self
                .text(Text::ComputePartition)?
                .parse()
                .or(Err(unknown))?,
            id: self.location.partition.unwrap_or(0),
            parent: self.location.address.ok_or(NO_VALUE)?,
        })
    }

    /// A partition's own value, where the chip's file would give that of the whole chip.
    pub(super) fn partition_number(&mut self, item: Item) -> Option<Raw<u64>> {
        let id = self.location.partition?;
        Some(match item {
            Item::PartitionId => Ok(id.into()),
            Item::Busy => self.partition_load(Field::DieBusy, Field::PartitionBusy(id)),
            Item::MemoryTotal(MemoryKind::Vram) => self.kfd_vram(false),
            Item::MemoryUsed(MemoryKind::Vram) => self.kfd_vram(true),
            // The rest are the chip's.
            _ => return None,
        })
    }

    /// The mean of `own` in the partition's table, or failing that of `shared` in the chip's.
    pub(super) fn partition_load(&mut self, own: Field, shared: Field) -> Raw<u64> {
        self.field(own, 0, |round| {
            let table = round.bytes(Attribute::PARTITION_METRICS, Table::of_partition);
            match table.map(|table| table.mean(|field| field == own)) {
                Ok(Some(load)) => Ok(load),
                Err(fault) if !fault.is_lack() => Err(fault),
                Ok(None) | Err(_) => round
                    .table()?
                    .mean(|field| field == shared)
                    .ok_or(NO_OWN_LOAD),
            }
        })
    }

    /// The VRAM that the compute driver has for this device, or with `used` has given out.
    pub(super) fn kfd_vram(&mut self, used: bool) -> Raw<u64> {
        if self.state() == super::GpuState::Lost {
            return Err(Fault::Lost);
        }
        let node = self.location.node()?;
        if used {
            return process::vram_in_use(node.gpu_id);
        }
        let size = topology::Entry::read(node.directory().join("mem_banks/0")).get("size_in_bytes");
        size.filter(|size| (1..=1 << 46).contains(size))
            .ok_or(super::fault::MALFORMED)
    }
}
