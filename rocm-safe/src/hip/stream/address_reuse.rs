//! Keeps allocations apart from frees of pinned and managed memory.
//!
//! `Workaround::FreesByAddress`: HIP frees such memory once for each GPU, looking its address up
//! each time. If another thread is given that address in between, HIP frees the new allocation too.

use std::sync::RwLockReadGuard;

use crate::Result;
use crate::hip::runtime::device::{Device, device_count};
use crate::hip::runtime::start::Current;
use crate::runtime::SharedLock;

static ADDRESSES: SharedLock = SharedLock::new();

/// Held around a call that gives HIP a new address. Pinned and managed allocations need none: HIP
/// itself keeps those apart from the frees.
#[inline(always)]
pub(in crate::hip) fn allocating(_hip: &Current) -> RwLockReadGuard<'static, ()> {
    ADDRESSES.read()
}

/// Runs a free of pinned or managed memory, which waits for all work on `device`.
pub(in crate::hip) fn freeing(
    device: Device,
    free: impl FnOnce(&Current) -> Result<()>,
) -> Result<()> {
    let hip = device.enter()?;
    // With one GPU there is no second lookup.
    let several = device_count()? > 1;
    device.wait_for_our_streams();
    let _alone = several.then(|| ADDRESSES.write());
    free(&hip)
}
