//! Streams that run on a part of their GPU.

use std::collections::BTreeSet;
use std::ptr;

use super::handle::Stream;
use crate::error::Reason;
use crate::hip::runtime::device::Device;
use crate::runtime::call::call;
use crate::runtime::topology;
use crate::{Error, Result};

impl Device {
    /// A new stream whose kernels run only on these multiprocessors, numbered from 0 up to
    /// [`multiprocessors`](crate::hip::Properties::multiprocessors). Other streams can
    /// still use them.
    ///
    /// An MI300 spreads every kernel over all of its dies, and multiprocessor `i` is on die
    /// `i % dies`. So the set needs one on each die, as any eight consecutive numbers have.
    ///
    /// The stream has a hardware queue of its own. It is a blocking stream, so it synchronizes with
    /// the [default stream](Device::default_stream). A cooperative launch goes to another queue, and
    /// so runs on every multiprocessor.
    ///
    /// ```no_run
    /// let stream = rocm_safe::hip::Device::new(0)?.create_stream_on(4..12)?;
    /// assert_eq!(stream.multiprocessors()?, [4, 5, 6, 7, 8, 9, 10, 11]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if the set is empty, names a multiprocessor that the GPU lacks, or
    /// has none on one of the dies.
    #[doc(alias = "hipExtStreamCreateWithCUMask", alias = "cu_mask")]
    pub fn create_stream_on(
        self,
        multiprocessors: impl IntoIterator<Item = usize>,
    ) -> Result<Stream> {
        let properties = self.properties()?;
        let count = properties.multiprocessors() as usize;
        // A driver that does not state the number of dies is older than the GPUs that have several.
        let node = topology::node_at(properties.pci_address()).ok();
        let dies = node.and_then(|node| node.get("num_xcc"));
        let dies = dies.unwrap_or(1).max(1) as usize;
        let mut used_dies = BTreeSet::new();
        let mut mask = vec![0u32; count.div_ceil(32)];
        for unit in multiprocessors {
            if unit >= count {
                let message = format!("there is no multiprocessor {unit}: {self} has {count}");
                return Err(Error::invalid_argument(message));
            }
            mask[unit / 32] |= 1 << (unit % 32);
            used_dies.insert(unit % dies);
        }
        // `Workaround::EmptyMaskMeansAll`.
        if used_dies.is_empty() {
            let message = "a stream needs at least one multiprocessor";
            return Err(Error::invalid_argument(message));
        }
        if let Some(idle) = (0..dies).find(|die| !used_dies.contains(die)) {
            return Err(Error::invalid_argument(format!(
                "the stream's multiprocessors include none on die {idle} of {self}, so its kernels \
                 would never finish: multiprocessor i is on die i % {dies}, and each die needs one"
            )));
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
