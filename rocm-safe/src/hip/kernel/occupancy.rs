//! HIP's answers on occupancy.

use crate::error::Reason;
use crate::hip::{Function, LaunchConfig};
use crate::occupancy::{Suggestion, suggestion};
use crate::runtime::call::call;
use crate::runtime::workaround::Workaround;
use crate::{Error, Result};

bitflags::bitflags! {
    /// How occupancy is calculated. HIP 5.7 to 7.2 answer the same with either flag.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct OccupancyFlags: u32 {
        /// No flag.
        #[doc(alias = "hipOccupancyDefault")]
        const DEFAULT = 0;
        /// Do not assume that caching is turned off to make a kernel fit.
        #[doc(alias = "hipOccupancyDisableCachingOverride")]
        const DISABLE_CACHING_OVERRIDE = 1;
    }
}

/// Caps a size, so that it does not overflow when HIP adds the static shared memory to it.
fn addable(shared_bytes: usize) -> usize {
    shared_bytes.min(i32::MAX as usize)
}

/// Occupancy, as HIP counts it. [`Calculator`](crate::occupancy::Calculator) gives the hardware's
/// count, and the resource that limits it.
///
/// Before HIP 6.1, each of these is [`Error::NotSupported`] for a gfx942 kernel of over 256 VGPRs.
impl Function {
    /// Old HIPs divide by zero if a kernel has more VGPRs than they think the GPU has.
    fn check_registers(&self) -> Result<()> {
        let vgprs = self.kernel().vgprs();
        if vgprs <= 256 || !Workaround::OccupancyDividesByZero.applies(crate::hip::version()?) {
            return Ok(());
        }
        if vgprs <= 512 && matches!(self.device().target()?.processor(), "gfx90a" | "gfx940") {
            return Ok(());
        }
        Err(Error::not_supported(
            format!("the occupancy of a kernel with {vgprs} VGPRs"),
            Reason::LibraryVersion,
            "this HIP does not know that the GPU has so many; use occupancy::Calculator, or HIP 6.1 \
             or later",
        ))
    }

    /// HIP's count of the blocks of `block_size` threads, each with `shared_bytes` of dynamic shared
    /// memory, that fit a multiprocessor at once; 0 if none does. It ignores `__launch_bounds__`.
    ///
    /// HIP's count [can be too high](crate::occupancy#where-hip-answers-otherwise). Size a
    /// cooperative launch with [`max_cooperative_blocks`](Self::max_cooperative_blocks).
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a block of 0.
    #[doc(alias = "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor")]
    pub fn active_blocks(&self, block_size: u32, shared_bytes: usize) -> Result<u32> {
        self.active_blocks_with_flags(block_size, shared_bytes, OccupancyFlags::DEFAULT)
    }

    /// As [`active_blocks`](Self::active_blocks), with flags.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a block of 0, or for a flag that HIP does not know.
    #[doc(alias = "hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")]
    pub fn active_blocks_with_flags(
        &self,
        block_size: u32,
        shared_bytes: usize,
        flags: OccupancyFlags,
    ) -> Result<u32> {
        self.check_registers()?;
        let hip = self.device().enter()?;
        let mut blocks = 0;
        // SAFETY: the function is alive and its device is current; the pointer is to a local.
        unsafe {
            call!(
                hip.hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
                    &mut blocks,
                    self.as_raw(),
                    block_size.try_into().unwrap_or(i32::MAX),
                    addable(shared_bytes),
                    flags.bits(),
                )
            )?;
        }
        Ok(blocks.try_into().unwrap_or(0))
    }

    /// HIP's choice of block size with `shared_bytes` of dynamic shared memory, and its grid.
    ///
    /// That is the largest block that the registers allow, up to `block_size_limit` rounded up to
    /// whole waves. It stays within `__launch_bounds__`.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a limit of 0.
    #[doc(alias = "hipModuleOccupancyMaxPotentialBlockSize")]
    pub fn best_block_size(
        &self,
        shared_bytes: usize,
        block_size_limit: Option<u32>,
    ) -> Result<Suggestion> {
        let bound = self.kernel().max_block_size();
        let limit = suggestion::block_limit(block_size_limit, bound)?;
        self.check_registers()?;
        let hip = self.device().enter()?;
        let (mut grid, mut block) = (0, 0);
        // SAFETY: the function is alive and its device is current; the pointers are to locals.
        unsafe {
            call!(hip.hipModuleOccupancyMaxPotentialBlockSize(
                &mut grid,
                &mut block,
                self.as_raw(),
                addable(shared_bytes),
                limit.cast_signed(),
            ))?;
        }
        Ok(Suggestion {
            block_size: block.unsigned_abs().clamp(1, bound),
            min_grid_size: grid.try_into().unwrap_or(0),
            shared_bytes,
        })
    }

    /// The block size that keeps the most threads resident, when `shared_bytes` gives the dynamic
    /// shared memory for a block size. A tie goes to the larger block. The block is never over
    /// `block_size_limit` or `__launch_bounds__`.
    ///
    /// ```no_run
    /// # let device = rocm_safe::hip::Device::new(0)?;
    /// # let function = device.load_module_file("data/code_objects/kernels-v5.co")?.function("saxpy")?;
    /// let best = function.best_block_size_with(|block| block as usize * 100, None)?;
    /// let config = best.launch_config(1_000_000)?;
    /// assert_eq!(config.shared_bytes(), best.block_size() as usize * 100);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a limit of 0.
    #[doc(alias = "hipOccupancyMaxPotentialBlockSizeVariableSMem")]
    pub fn best_block_size_with(
        &self,
        shared_bytes: impl FnMut(u32) -> usize,
        block_size_limit: Option<u32>,
    ) -> Result<Suggestion> {
        let kernel = self.kernel();
        let limit = suggestion::block_limit(block_size_limit, kernel.max_block_size())?;
        // HIP's versions count multiprocessors differently, so each grid is HIP's own.
        suggestion::search(limit, kernel.wave_size(), shared_bytes, |block, shared| {
            let best = self.best_block_size(shared, Some(block))?;
            let fits = best.block_size >= block;
            Ok(if fits { best.min_grid_size } else { 0 })
        })
    }

    /// A launch that gives each of `elements` a thread, in blocks of the
    /// [best size](Self::best_block_size) for no dynamic shared memory.
    ///
    /// # Errors
    /// Those of [`Suggestion::launch_config`], and of [`launch`](Self::launch) for a configuration
    /// that the kernel or the GPU does not allow.
    pub fn launch_config(&self, elements: usize) -> Result<LaunchConfig> {
        let config = self.best_block_size(0, None)?.launch_config(elements)?;
        self.0.printing.check()?;
        self.0.checks.config(&config).map(|()| config)
    }
}

impl Suggestion {
    /// A launch with this block size and shared memory that gives each of `elements` a thread.
    ///
    /// ```no_run
    /// # let device = rocm_safe::hip::Device::new(0)?;
    /// # let function = device.load_module_file("data/code_objects/kernels-v5.co")?.function("saxpy")?;
    /// let best = function.best_block_size(0, Some(512))?;
    /// assert_eq!(best.launch_config(2000)?.grid().x(), 4);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if no block fits, if `elements` is 0, or if the threads do not
    /// fit a `u32`.
    pub fn launch_config(&self, elements: usize) -> Result<LaunchConfig> {
        if self.min_grid_size == 0 {
            return Err(Error::invalid_argument(format!(
                "no block of this kernel fits a multiprocessor with {} bytes of dynamic shared \
                 memory; use less",
                self.shared_bytes
            )));
        }
        let config = LaunchConfig::for_elements(elements, self.block_size)?;
        Ok(config.with_shared_bytes(self.shared_bytes))
    }
}
