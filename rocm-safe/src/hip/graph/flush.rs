//! Gets a graph's changed arguments to the GPU before it reads them.
//!
//! `Workaround::UpdateSkipsFlush`: the host writes them straight into the GPU's memory, and its
//! writes can be overtaken. HIP does what that GPU needs at an instantiation and at a plain kernel's
//! launch, but not at a change. So a fill of one byte, which is a kernel, precedes the next replay.

use std::ffi::c_void;
use std::ptr;

use crate::Result;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::start::Handle;
use crate::hip::stream::address_reuse;
use crate::hip::stream::operation::Operation;
use crate::runtime::call::call;
use crate::runtime::{Lock, Rank};

/// A GPU's byte that nobody reads. It is never freed, as a free waits.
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

    /// `replay` is live, and on the byte's GPU.
    pub(super) fn before(self, replay: &Operation<'_>) -> Result<()> {
        // SAFETY: the byte lasts for ever, and holds nothing.
        unsafe { call!(replay.hipMemsetD8Async(self.0.get(), 0, 1, replay.raw_stream())) }
    }
}
