//! Keeps launches apart from the calls that capture, change or replay a graph's kernels.
//!
//! `Workaround::GraphSharesArguments`: HIP passes a kernel's arguments through one buffer for each
//! function. A launch locks that buffer but a graph does not, so each can get the other's arguments.

use crate::hip::runtime::device::Device;
use crate::runtime::SharedLock;
use crate::runtime::workaround::Workaround;

/// Taken inside a stream's lock.
static ARGUMENTS: SharedLock = SharedLock::new();

/// Held around one C call that passes a kernel's arguments, for a graph or for a plain launch.
#[inline]
pub(in crate::hip) fn lock(device: Device, for_graph: bool) -> impl Sized {
    let is_shared = device.has(Workaround::GraphSharesArguments);
    let write = (is_shared && for_graph).then(|| ARGUMENTS.write());
    (write, (is_shared && !for_graph).then(|| ARGUMENTS.read()))
}
