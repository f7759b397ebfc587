//! Makes sure that a graph's changed kernel arguments reach the GPU before it reads them.
//!
//! `Workaround::UpdateSkipsFlush`: the host writes the arguments straight into device memory, and a
//! replay can start before those writes arrive. HIP flushes them when it instantiates a graph or
//! launches a kernel, but not when it updates a graph. So before the next replay we fill one byte,
//! which launches a kernel.

use std::ffi::c_void;
use std::ptr;

use crate::Result;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::start::Handle;
use crate::hip::stream::address_reuse;
use crate::hip::stream::operation::Operation;
use crate::runtime::call::call;
use crate::runtime::{Lock, Rank};

/// One byte of device memory, which nothing reads. It is never freed, as `hipFree` would block.
#[derive(Clone, Copy)]
pub(super) struct Flush(Handle<c_void>);

impl Flush {
    pub(super) fn of(device: Device) -> Result<Self> {
        static ALL: Lock<Vec<(Device, Flush)>> = Lock::new(Rank::Bounces, Vec::new());
        let (hip, mut byte) = (device.enter()?, ptr::null_mut());
        let mut all = ALL.lock();
        if let Some(&(_, flush)) = all.iter().find(|(owner, _)| *owner == device) {
            return Ok(flush);
        }
        let _apart = address_reuse::allocating(&hip);
        // SAFETY: the pointer is to a local.
        unsafe { call!(hip.hipMalloc(&mut byte, 1))? };
        let flush = Self(Handle::new(byte));
        all.push((device, flush));
        Ok(flush)
    }

    /// Enqueues the fill. `replay` is on the byte's GPU, and is not being captured.
    pub(super) fn before(self, replay: &Operation<'_>) -> Result<()> {
        // SAFETY: the byte lasts for ever, and holds nothing.
        unsafe { call!(replay.hipMemsetD8Async(self.0.get(), 0, 1, replay.raw_stream())) }
    }
}
