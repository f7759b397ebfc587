//! Keeps launches apart from the calls that handle a graph's kernels.
//!
//! `Workaround::GraphSharesArguments`: HIP passes a kernel's arguments through one place for each
//! function. A launch locks that place, but a graph does not, so each can get the other's.

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::hip::runtime::device::Device;
use crate::workaround::Workaround;

static ARGUMENTS: RwLock<()> = RwLock::new(());

/// Held around the one call of a launch, on a release that has the fault.
pub(in crate::hip) fn for_launch() -> RwLockReadGuard<'static, ()> {
    ARGUMENTS.read().unwrap_or_else(PoisonError::into_inner)
}

/// Held around one call that captures, changes or replays a kernel.
pub(in crate::hip) fn for_graph(device: Device) -> Option<RwLockWriteGuard<'static, ()>> {
    let lock = || ARGUMENTS.write().unwrap_or_else(PoisonError::into_inner);
    device.has(Workaround::GraphSharesArguments).then(lock)
}
