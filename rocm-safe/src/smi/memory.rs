//! Memory: how much there is, and what has gone wrong with it.

use super::fault::{NO_VALUE, Raw};
use super::files::{Attribute, parse};
use super::item::Item;
use super::round::Round;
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

impl BadPage {
    pub(super) fn new(number: u64, size: u64, status: u32) -> Raw<Self> {
        let status = *PageStatus::ALL.get(status as usize).ok_or(NO_VALUE)?;
        Ok(Self {
            number,
            size: Bytes::new(size),
            status,
        })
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
        self.number(format_args!("the {kind} size"), Item::MemoryTotal(kind))
            .map(Bytes::new)
    }

    /// How much of a kind of memory is in use, by all processes.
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
        self.number(format_args!("the {kind} usage"), Item::MemoryUsed(kind))
            .map(Bytes::new)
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
        self.read("the ECC", Round::ecc_blocks)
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
        self.read(format_args!("the {block} error count"), |round| {
            round.ecc_counts(block)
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
        self.read("the list of bad pages", |round| {
            let ask = |round: &mut Round| round.consult(|smi, gpu| smi.bad_pages(gpu));
            if round.location.files.is_none() {
                return ask(round);
            }
            let vetted = round.file(Attribute::BAD_PAGES, parse::bad_pages)?;
            Ok(ask(round).unwrap_or(vetted))
        })
    }
}

impl Round {
    pub(super) fn ecc_blocks(&mut self) -> Raw<Vec<EccBlock>> {
        let (mask, blocks) = (
            self.number(Item::EccEnabled)?,
            EccBlock::ALL.iter().copied(),
        );
        Ok(blocks.filter(|block| mask & block.bit() != 0).collect())
    }

    pub(super) fn ecc_counts(&mut self, block: EccBlock) -> Raw<EccCounts> {
        Ok(EccCounts {
            correctable: self.number(Item::Correctable(block))?,
            uncorrectable: self.number(Item::Uncorrectable(block))?,
            // rocm_smi has no place for it.
            deferred: self
                .file(Attribute::errors(block), parse::errors)
                .ok()
                .and_then(|own| own.deferred),
        })
    }
}
