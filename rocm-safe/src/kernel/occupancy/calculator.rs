//! The occupancy arithmetic.

use super::hardware::{Hardware, SGPRS};
use super::report::{Limiter, Occupancy};
use super::suggestion::{self, MAX_BLOCK_SIZE, Suggestion};
use crate::code_object::Kernel;
use crate::{Error, Result, Target};

/// A compute unit has this many barriers, and each block of several waves takes one.
const BARRIERS: u32 = 16;
/// The bit of a kernel descriptor's `COMPUTE_PGM_RSRC1` that selects WGP mode.
const WGP_MODE: u32 = 1 << 29;

/// One kernel's use of resources on one architecture.
///
/// ```
/// use rocm_safe::occupancy::Calculator;
///
/// let kernel = Calculator::new(&"gfx1100".parse()?)?
///     .with_vgprs(64)
///     .with_sgprs(32)
///     .with_static_shared_bytes(4096);
///
/// // What would `-mwavefrontsize64 -mcumode` do to it?
/// let other = kernel.clone().with_wave_size(64).with_wgp_mode(false);
/// assert_eq!(kernel.occupancy(256, 0)?.fraction_of_peak(), 1.0);
/// assert!(other.occupancy(256, 0)?.fraction_of_peak() < 1.0);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Calculator {
    hardware: Hardware,
    vgprs: u32,
    sgprs: u32,
    static_shared_bytes: usize,
    wave_size: u32,
    wgp_mode: bool,
    max_block_size: u32,
}

impl Calculator {
    /// A kernel that uses no registers and no shared memory, in the compiler's default modes:
    /// wave64 on gfx9, and wave32 from gfx10 on, in WGP mode where there is one.
    ///
    /// ```
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::occupancy::Calculator;
    ///
    /// assert_eq!(Calculator::new(&"gfx90a".parse()?)?.wave_size(), 64);
    /// // The members of a family differ in their registers.
    /// assert!(Calculator::new(&"gfx11-generic".parse()?).supported()?.is_none());
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::NotSupported`], listing the known ones, for a generic or unknown processor.
    pub fn new(target: &Target) -> Result<Self> {
        let hardware = Hardware::of(target)?;
        Ok(Self {
            hardware,
            vgprs: 0,
            sgprs: 0,
            static_shared_bytes: 0,
            wave_size: if hardware.has_wave32() { 32 } else { 64 },
            wgp_mode: hardware.paired,
            max_block_size: MAX_BLOCK_SIZE,
        })
    }

    /// A compiled kernel on `target`. Pass its code object's target, or the GPU's if the code is
    /// generic. It counts the registers that the kernel reserves, which may be more than it uses.
    ///
    /// ```
    /// use rocm_safe::code_object::CodeObject;
    /// use rocm_safe::occupancy::Calculator;
    ///
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/code_objects/kernels-v5.co");
    /// // As a test that fails when a change costs the kernel its occupancy.
    /// let code = CodeObject::parse(&std::fs::read(path)?)?;
    /// let saxpy = Calculator::for_kernel(code.target(), code.kernel("saxpy")?)?;
    /// assert_eq!(saxpy.occupancy(256, 0)?.fraction_of_peak(), 1.0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn for_kernel(target: &Target, kernel: &Kernel) -> Result<Self> {
        let (hardware, rsrc1) = (Hardware::of(target)?, kernel.rsrc1);
        let [vgprs, sgprs] = hardware.reserved_registers(rsrc1, kernel.wave_size());
        Ok(Self {
            hardware,
            vgprs: kernel.vgprs().max(vgprs),
            sgprs: kernel.sgprs().max(sgprs),
            static_shared_bytes: kernel.static_shared_bytes(),
            wave_size: kernel.wave_size(),
            // Version 4 metadata does not state the mode.
            wgp_mode: hardware.paired && rsrc1 & WGP_MODE != 0,
            max_block_size: kernel.max_block_size(),
        })
    }

    /// Sets the vector registers per thread, accumulation registers included.
    pub fn with_vgprs(self, vgprs: u32) -> Self {
        Self { vgprs, ..self }
    }

    /// Sets the scalar registers per wave.
    pub fn with_sgprs(self, sgprs: u32) -> Self {
        Self { sgprs, ..self }
    }

    /// Sets the bytes of `__shared__` variables per block.
    pub fn with_static_shared_bytes(mut self, bytes: usize) -> Self {
        self.static_shared_bytes = bytes;
        self
    }

    /// Sets the threads per wave: 64, or 32 from gfx10 on.
    pub fn with_wave_size(self, wave_size: u32) -> Self {
        Self { wave_size, ..self }
    }

    /// Sets whether a block is spread over a pair of compute units; `-mcumode` turns that off.
    pub fn with_wgp_mode(self, wgp_mode: bool) -> Self {
        Self { wgp_mode, ..self }
    }

    /// Threads per wave.
    pub fn wave_size(&self) -> u32 {
        self.wave_size
    }

    /// The most threads that the kernel allows in a block.
    pub fn max_block_size(&self) -> u32 {
        self.max_block_size
    }

    /// The occupancy with blocks of `block_size` threads and `shared_bytes` of dynamic shared
    /// memory. Like HIP, this takes no account of `__launch_bounds__`.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `block_size` is 0, or if the architecture cannot run even one
    /// wave with these registers and modes. A block that is too large, or has too much shared
    /// memory, is no error: it has 0 active blocks.
    #[doc(alias = "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor")]
    pub fn occupancy(&self, block_size: u32, shared_bytes: usize) -> Result<Occupancy> {
        self.check()?;
        if block_size == 0 {
            return Err(Error::invalid_argument("a block needs at least one thread"));
        }
        let hardware = self.hardware;
        let block_waves = block_size.div_ceil(self.wave_size);
        let blocks = |waves: u32| self.simds() * waves / block_waves;
        let by_vgprs = |vgprs: u32| blocks(hardware.vgpr_waves(vgprs, self.wave_size));
        let by_sgprs = |sgprs: u32| blocks(hardware.sgpr_waves(sgprs));
        let by_size = match block_size {
            ..=MAX_BLOCK_SIZE => u32::MAX,
            _ => 0,
        };
        let by_barriers = match block_waves {
            1 => u32::MAX,
            _ => BARRIERS << u32::from(self.wgp_mode),
        };
        let shared = self.static_shared_bytes.saturating_add(shared_bytes);
        let by_shared = hardware.shared_blocks(shared, self.wgp_mode);
        let limits = [
            (Limiter::BlockSize, by_size),
            (Limiter::Waves, blocks(hardware.max_waves).min(by_barriers)),
            (Limiter::Vgprs, by_vgprs(self.vgprs)),
            (Limiter::Sgprs, by_sgprs(self.sgprs)),
            (Limiter::SharedMemory, by_shared),
        ];
        let tighter = |a: (Limiter, u32), b: (Limiter, u32)| if b.1 < a.1 { b } else { a };
        let (limited_by, active_blocks) = limits.into_iter().fold(limits[0], tighter);

        let registers = |used: u32, blocks: &dyn Fn(u32) -> u32| {
            (0..=used).position(|fewer| blocks(used - fewer) > active_blocks)
        };
        let room = hardware.shared_bytes_each(active_blocks + 1, self.wgp_mode);
        let can_gain = !matches!(limited_by, Limiter::BlockSize | Limiter::Waves);
        let excess = |amount: Option<usize>| amount.filter(|&amount| can_gain && amount > 0);
        Ok(Occupancy {
            active_blocks,
            active_waves: active_blocks * block_waves,
            max_waves: self.simds() * hardware.max_waves,
            limited_by,
            excess_vgprs: excess(registers(self.vgprs, &by_vgprs)),
            excess_sgprs: excess(registers(self.sgprs, &by_sgprs)),
            excess_shared_bytes: excess(shared.checked_sub(room)),
        })
    }

    /// A good block size, and the grid that fills a device of `compute_units` with it.
    ///
    /// As in HIP, that is the largest block that the registers allow, up to `block_size_limit`
    /// rounded up to whole waves. Unlike HIP's, it stays within `__launch_bounds__`.
    /// `compute_units` counts single units on RDNA too, not pairs.
    ///
    /// ```
    /// use rocm_safe::occupancy::Calculator;
    ///
    /// // An MI210 has 104 compute units. Each has four SIMDs, which hold two such waves each.
    /// let kernel = Calculator::new(&"gfx90a".parse()?)?.with_vgprs(256);
    /// let best = kernel.best_block_size(104, 0, None)?;
    /// assert_eq!((best.block_size(), best.min_grid_size()), (4 * 2 * 64, 104));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] as for [`occupancy`](Self::occupancy), if `compute_units` is
    /// less than one multiprocessor, or for a limit of 0.
    #[doc(alias = "hipModuleOccupancyMaxPotentialBlockSize")]
    pub fn best_block_size(
        &self,
        compute_units: u32,
        shared_bytes: usize,
        block_size_limit: Option<u32>,
    ) -> Result<Suggestion> {
        self.check()?;
        let limit = suggestion::block_limit(block_size_limit, self.max_block_size)?;
        let block_size = (self.simds() * self.waves() * self.wave_size)
            .min(limit.next_multiple_of(self.wave_size))
            .min(self.max_block_size);
        Ok(Suggestion {
            block_size,
            min_grid_size: self.resident(compute_units, block_size, shared_bytes)?,
            shared_bytes,
        })
    }

    /// The block size that keeps the most threads resident, when `shared_bytes` gives the dynamic
    /// shared memory for a block size. A tie goes to the larger block. The block is never over
    /// `block_size_limit`.
    ///
    /// ```
    /// use rocm_safe::occupancy::Calculator;
    ///
    /// // With 128 bytes for each thread, 512 threads fill the 64 KiB of a compute unit.
    /// let kernel = Calculator::new(&"gfx90a".parse()?)?.with_vgprs(32);
    /// let best = kernel.best_block_size_with(104, |threads| threads as usize * 128, None)?;
    /// assert_eq!((best.block_size(), best.shared_bytes()), (512, 64 << 10));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`best_block_size`](Self::best_block_size).
    #[doc(alias = "hipOccupancyMaxPotentialBlockSizeVariableSMem")]
    pub fn best_block_size_with(
        &self,
        compute_units: u32,
        shared_bytes: impl FnMut(u32) -> usize,
        block_size_limit: Option<u32>,
    ) -> Result<Suggestion> {
        self.check()?;
        let limit = suggestion::block_limit(block_size_limit, self.max_block_size)?;
        suggestion::search(limit, self.wave_size, shared_bytes, |block, shared| {
            self.resident(compute_units, block, shared)
        })
    }

    /// Blocks that fit the whole device.
    pub(crate) fn resident(
        &self,
        compute_units: u32,
        block_size: u32,
        shared_bytes: usize,
    ) -> Result<u32> {
        let multiprocessors = compute_units >> u32::from(self.wgp_mode);
        let blocks = self.occupancy(block_size, shared_bytes)?.active_blocks;
        let total = multiprocessors.checked_mul(blocks);
        total.filter(|_| multiprocessors > 0).ok_or_else(|| {
            Error::invalid_argument(format!("no such GPU has {compute_units} compute units"))
        })
    }

    fn check(&self) -> Result<()> {
        let fault = match self.wave_size {
            32 if !self.hardware.has_wave32() => "a wave has 64 threads before gfx10".to_owned(),
            32 | 64 if self.wgp_mode && !self.hardware.paired => {
                "there is no WGP mode before gfx10, nor on gfx1250".to_owned()
            }
            32 | 64 if self.waves() == 0 || self.sgprs > SGPRS => format!(
                "not even one wave fits with {} VGPRs and {} SGPRs",
                self.vgprs, self.sgprs
            ),
            32 | 64 => return Ok(()),
            other => format!("a wave has 32 or 64 threads, not {other}"),
        };
        Err(Error::invalid_argument(fault))
    }

    /// SIMDs per multiprocessor.
    fn simds(&self) -> u32 {
        if self.hardware.paired && !self.wgp_mode {
            2
        } else {
            4
        }
    }

    /// Waves per SIMD.
    fn waves(&self) -> u32 {
        (self.hardware.max_waves)
            .min(self.hardware.vgpr_waves(self.vgprs, self.wave_size))
            .min(self.hardware.sgpr_waves(self.sgprs))
    }
}
