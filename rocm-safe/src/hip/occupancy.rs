//! The runtime's answers on occupancy.

use super::Function;
use crate::Result;

bitflags::bitflags! {
    /// How occupancy is calculated. The default is no flag.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct OccupancyFlags: u32 {
        /// Do not assume that caching is turned off to make a kernel fit.
        #[doc(alias = "hipOccupancyDisableCachingOverride")]
        const DISABLE_CACHING_OVERRIDE = 1;
    }
}

impl Function {
    /// How many blocks of this kernel fit a multiprocessor at once; 0 if none does.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) for a block of 0.
    #[doc(alias = "hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")]
    pub fn active_blocks(
        &self,
        block_size: u32,
        shared_bytes: usize,
        flags: OccupancyFlags,
    ) -> Result<u32> {
        let hip = self.device().enter()?;
        // HIP takes an `int`, and its sum with the static shared memory would wrap.
        let block_size = i32::try_from(block_size).unwrap_or(i32::MAX);
        let shared_bytes = shared_bytes.min(i32::MAX as usize);
        let mut blocks = 0;
        // SAFETY: the function is alive and its device is current; the pointer is to a local.
        unsafe {
            call!(
                hip.hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
                    &mut blocks,
                    self.as_raw(),
                    block_size,
                    shared_bytes,
                    flags.bits(),
                )
            )?;
        }
        Ok(blocks.try_into().unwrap_or(0))
    }
}
