//! Keeps launches apart from the calls that handle a graph's kernels.
//!
//! `Workaround::GraphSharesArguments`: HIP passes a kernel's arguments through one place for each
//! function. A launch locks that place, but a graph does not, so each can get the other's.

use crate::hip::runtime::device::Device;
use crate::runtime::workaround::Workaround;
use crate::runtime::{BiasedLock, BiasedRead, BiasedWrite, Permit, SlotRead};

/// Taken inside a stream's lock.
static ARGUMENTS: BiasedLock<1> = BiasedLock::new();

/// Held around the one call of a launch, on a release that has the fault.
pub(in crate::hip) fn for_launch() -> BiasedRead<'static> {
    ARGUMENTS.read_plainly()
}

/// As [`for_launch`], but it gives `None` rather than wait.
#[inline(always)]
pub(in crate::hip) fn for_launch_at_once(permit: &Permit) -> Option<SlotRead> {
    ARGUMENTS.read_at_once(permit)
}

/// Held around one call that captures, changes or replays a kernel.
pub(in crate::hip) fn for_graph(device: Device) -> Option<BiasedWrite<'static>> {
    let is_shared = device.has(Workaround::GraphSharesArguments);
    is_shared.then(|| ARGUMENTS.write())
}
