//! Streams that run on a part of their GPU.

use std::ptr;

use super::handle::Stream;
use crate::error::Reason;
use crate::hip::runtime::device::Device;
use crate::runtime::call::call;
use crate::{Error, Result};

impl Device {
    /// A new stream whose kernels run only on these multiprocessors, numbered from 0 up to
    /// [`multiprocessors`](crate::hip::Properties::multiprocessors). Other streams can
    /// still use them.
    ///
    /// The stream has a hardware queue of its own, and takes turns with the
    /// [null stream](Device::default_stream). A cooperative launch goes to another queue, and so runs
    /// on every multiprocessor.
    ///
    /// ```no_run
    /// let stream = rocm_safe::hip::Device::new(0)?.create_stream_on(4..8)?;
    /// assert_eq!(stream.multiprocessors()?, [4, 5, 6, 7]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when there is none, or the GPU lacks one of them.
    #[doc(alias = "hipExtStreamCreateWithCUMask", alias = "cu_mask")]
    pub fn create_stream_on(
        self,
        multiprocessors: impl IntoIterator<Item = usize>,
    ) -> Result<Stream> {
        self.create_masked_stream(&mut multiprocessors.into_iter())
    }

    /// `Workaround::EmptyMaskMeansAll`.
    fn create_masked_stream(self, units: &mut dyn Iterator<Item = usize>) -> Result<Stream> {
        let count = self.properties()?.multiprocessors() as usize;
        let mut mask = vec![0u32; count.div_ceil(32)];
        for unit in units {
            if unit >= count {
                let message = format!("there is no multiprocessor {unit}: {self} has {count}");
                return Err(Error::invalid_argument(message));
            }
            mask[unit / 32] |= 1 << (unit % 32);
        }
        if mask.iter().all(|&word| word == 0) {
            let message = "a stream needs at least one multiprocessor";
            return Err(Error::invalid_argument(message));
        }
        let (hip, mut raw) = (self.enter()?, ptr::null_mut());
        // SAFETY: the pointers are to locals, and the mask has that many words.
        unsafe {
            call!(hip.hipExtStreamCreateWithCUMask(&mut raw, mask.len() as u32, mask.as_ptr()))?
        };
        Ok(Stream::wrap(self, raw, true))
    }
}

impl Stream {
    /// The multiprocessors that its kernels may run on, in rising order.
    ///
    /// # Errors
    /// [`Error::NotSupported`] when `ROC_GLOBAL_CU_MASK` is set, as HIP then does not tell.
    #[doc(alias = "hipExtStreamGetCUMask")]
    pub fn multiprocessors(&self) -> Result<Vec<usize>> {
        // HIP checks the size against the GPU's count, but copies masks that may be longer.
        const WORDS: usize = 1024;
        let count = self.device().properties()?.multiprocessors() as usize;
        let (hip, mut mask) = (self.enter()?, vec![0u32; WORDS]);
        // SAFETY: the stream is alive, and the mask has that many words.
        unsafe {
            call!(hip.hipExtStreamGetCUMask(hip.raw_stream(), WORDS as u32, mask.as_mut_ptr()))?
        };
        let has = |unit: &usize| {
            mask.get(unit / 32)
                .is_some_and(|word| word >> (unit % 32) & 1 != 0)
        };
        let units: Vec<usize> = (0..count).filter(has).collect();
        if units.is_empty() {
            let why = "HIP does not tell them while ROC_GLOBAL_CU_MASK is set";
            let what = "listing a stream's multiprocessors";
            return Err(Error::not_supported(what, Reason::LibraryVersion, why));
        }
        Ok(units)
    }
}
