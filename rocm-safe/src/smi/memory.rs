//! Memory sizes, ECC counts and bad pages.

use super::fault::{NO_FILE, NO_VALUE, Raw, optional};
use super::sysfs::{Attribute, Number, Reader, accounts, parse};
use super::{Device, EccBlock, MemoryKind, PageStatus};
use crate::Result;
use crate::units::Bytes;

record! {
    /// The errors that one block has counted since the driver started.
    #[derive(Copy)]
    #[doc(alias = "rsmi_error_count_t")]
    EccCounts {
        /// Errors that were corrected.
        correctable: u64,
        /// Errors that could not be corrected.
        uncorrectable: u64,
        /// Uncorrectable errors in data that nothing has used yet. Only newer drivers count them.
        deferred: Option<u64>,
    }
}

record! {
    /// A page of VRAM that has had an uncorrectable error.
    #[derive(Copy)]
    #[doc(alias = "rsmi_retired_page_record_t")]
    BadPage {
        /// The page's number: its address in VRAM, divided by its size.
        number: u64,
        /// The page's size.
        size: Bytes,
        /// What the driver has done about it.
        status: PageStatus,
    }
}

impl EccCounts {
    fn plus(self, other: Self) -> Self {
        let deferred = self.deferred.into_iter().chain(other.deferred);
        Self {
            correctable: self.correctable.saturating_add(other.correctable),
            uncorrectable: self.uncorrectable.saturating_add(other.uncorrectable),
            deferred: deferred.reduce(u64::saturating_add),
        }
    }
}

/// Memory and its errors.
impl Device {
    /// How much there is of a kind of memory. A partition has its own share of VRAM.
    ///
    /// ```no_run
    /// use rocm_safe::smi::MemoryKind;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// for &kind in MemoryKind::ALL {
    ///     println!("{kind}: {:.1}", gpu.memory_total(kind)?);
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_memory_total_get", "amdsmi_get_gpu_memory_total"))]
    pub fn memory_total(self, kind: MemoryKind) -> Result<Bytes> {
        self.read(format_args!("the {kind} size"), |reader| {
            reader.memory_total(kind)
        })
    }

    /// How much of a kind of memory is in use, by all processes. For the VRAM of a partition and of
    /// an MI300A, the driver counts only compute processes.
    ///
    /// ```no_run
    /// use rocm_safe::smi::MemoryKind;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// let (used, total) = (gpu.memory_used(MemoryKind::Vram)?, gpu.memory_total(MemoryKind::Vram)?);
    /// assert!(used <= total);
    /// println!("{used:.1} of {total:.1}");
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_memory_usage_get", "amdsmi_get_gpu_memory_usage"))]
    pub fn memory_used(self, kind: MemoryKind) -> Result<Bytes> {
        self.read(format_args!("the {kind} usage"), |reader| {
            reader.memory_used(kind)
        })
    }

    /// The blocks in which error correction is on.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::EccBlock;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// let blocks = gpu.ecc_blocks().supported()?.unwrap_or_default();
    /// println!("its memory has ECC: {}", blocks.contains(&EccBlock::Umc));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on most Radeon boards.
    #[doc(alias(
        "rsmi_dev_ecc_enabled_get",
        "rsmi_dev_ecc_status_get",
        "amdsmi_get_gpu_ecc_enabled"
    ))]
    pub fn ecc_blocks(self) -> Result<Vec<EccBlock>> {
        self.read("the ECC", Reader::ecc_blocks)
    }

    /// The errors that a block has counted.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// for block in gpu.ecc_blocks().supported()?.unwrap_or_default() {
    ///     // A block can correct errors and not count them.
    ///     if let Some(errors) = gpu.ecc_counts(block).supported()? {
    ///         println!("{block}: {} corrected, {} not", errors.correctable(), errors.uncorrectable());
    ///     }
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` if the block does not count them.
    #[doc(alias("rsmi_dev_ecc_count_get", "amdsmi_get_gpu_ecc_count"))]
    pub fn ecc_counts(self, block: EccBlock) -> Result<EccCounts> {
        self.read(format_args!("the {block} error count"), |reader| {
            reader.ecc_counts(block)
        })
    }

    /// The pages that have gone bad.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// for page in gpu.bad_pages().supported()?.unwrap_or_default() {
    ///     println!("{:#x} is {}", page.number() * page.size().bytes(), page.status());
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on a board with no ECC.
    #[doc(alias(
        "rsmi_dev_memory_reserved_pages_get",
        "amdsmi_get_gpu_memory_reserved_pages",
        "retired_pages"
    ))]
    pub fn bad_pages(self) -> Result<Vec<BadPage>> {
        let read = |reader: &mut Reader| reader.file(Attribute::BAD_PAGES, parse::bad_pages);
        let page = |(number, size, status)| BadPage {
            number,
            size: Bytes::new(size),
            status,
        };
        let pages = self.read("the list of bad pages", read)?;
        Ok(pages.into_iter().map(page).collect())
    }
}

impl Reader {
    pub(super) fn memory_total(&mut self, kind: MemoryKind) -> Raw<Bytes> {
        let size = match self.memory(kind, Number::memory_total(kind))? {
            Some(size) => size,
            None => self.location.node()?.vram_size()?,
        };
        Ok(Bytes::new(size))
    }

    pub(super) fn memory_used(&mut self, kind: MemoryKind) -> Raw<Bytes> {
        let size = match self.memory(kind, Number::memory_used(kind))? {
            Some(size) => size,
            None => accounts::vram_in_use(self.location.node()?.gpu_id)?,
        };
        Ok(Bytes::new(size))
    }

    /// The figure in the chip's file, or `None` where only the compute driver has the right one:
    /// for the VRAM of a partition, and for that of an MI300A, whose files are absent or hold 0.
    fn memory(&mut self, kind: MemoryKind, file: Number) -> Raw<Option<u64>> {
        if kind == MemoryKind::Vram && self.location.partition.is_some() {
            return self.check_present().and(Ok(None));
        }
        let size = self.number(file);
        if kind != MemoryKind::Vram || matches!(size, Ok(1..)) {
            return size.map(Some);
        }
        let is_host_memory = match optional(self.number(Number::memory_total(kind))) {
            Ok(None) => self.has(Number::memory_used(kind).0).is_err(),
            total => matches!(total, Ok(Some(0))),
        };
        (!is_host_memory).then_some(size).transpose()
    }

    pub(super) fn ecc_blocks(&mut self) -> Raw<Vec<EccBlock>> {
        let mask = self.number(Number::ECC_BLOCKS)?;
        let blocks = EccBlock::ALL.iter().copied();
        Ok(blocks.filter(|block| mask & block.bit() != 0).collect())
    }

    pub(super) fn ecc_counts(&mut self, block: EccBlock) -> Raw<EccCounts> {
        self.sum_errors(Attribute::errors(block))?.ok_or(NO_FILE)
    }

    /// The sum over all blocks that count errors.
    pub(super) fn ecc_total(&mut self) -> Raw<EccCounts> {
        let files = self.ecc_blocks()?.into_iter().flat_map(Attribute::errors);
        self.sum_errors(files)?.ok_or(NO_VALUE)
    }

    /// `None` if the GPU has none of these files.
    fn sum_errors(&mut self, files: impl Iterator<Item = Attribute>) -> Raw<Option<EccCounts>> {
        let mut found = Vec::new();
        for file in files {
            found.extend(optional(self.file(file, parse::errors))?);
        }
        let counts = |(uncorrectable, correctable, deferred)| EccCounts {
            correctable,
            uncorrectable,
            deferred,
        };
        Ok(found.into_iter().map(counts).reduce(EccCounts::plus))
    }
}
