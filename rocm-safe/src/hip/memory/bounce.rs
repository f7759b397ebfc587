//! Copies between two places in host memory that do not make the host wait.
//!
//! `Workaround::HostCopyBlocks`: HIP counts pinned and managed memory as the host's, and waits for
//! a copy from one to the other. So the bytes go through a little device memory.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use hip_sys::hipMemcpyKind;

use super::allocation::explain_shortage;
use super::rectangle::Rectangle;
use crate::Result;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::start::Handle;
use crate::hip::stream::address_reuse;
use crate::hip::stream::operation::Operation;
use crate::hip::stream::queue::Listed;
use crate::runtime::call::call;
use crate::runtime::{Lock, Rank};

const BYTES: usize = 4 << 20;

/// It serves one stream, and another once that one is gone. It is never freed, as a free waits.
struct Bounce {
    device: Device,
    stream: Listed,
    /// Locked while a copy's two halves are put on the stream.
    memory: Arc<Lock<Handle<c_void>>>,
}

static BOUNCES: Lock<Vec<Bounce>> = Lock::new(Rank::Bounces, Vec::new());

fn memory_for(hip: &Operation<'_>) -> Result<Arc<Lock<Handle<c_void>>>> {
    let (stream, device) = (hip.stream, hip.stream.device());
    let mut all = BOUNCES.lock();
    let own = all.iter().position(|it| it.stream.id() == stream.id());
    let is_spare = |it: &Bounce| it.device == device && it.stream.is_gone();
    if let Some(index) = own.or_else(|| all.iter().position(is_spare)) {
        if own.is_none() {
            all[index].stream = stream.listed().for_good();
        }
        return Ok(Arc::clone(&all[index].memory));
    }
    let mut base = ptr::null_mut();
    let _apart = address_reuse::allocating(hip.current());
    // SAFETY: the pointer is to a local.
    unsafe { call!(hip.hipMalloc(&mut base, BYTES)) }
        .map_err(|error| explain_shortage(error, BYTES, "memory to copy through", device))?;
    let memory = Arc::new(Lock::new(Rank::Bounce, Handle::new(base)));
    all.push(Bounce {
        device,
        stream: stream.listed().for_good(),
        memory: Arc::clone(&memory),
    });
    Ok(memory)
}

/// Copies `shape`, which is in bytes, between two places that a GPU can address.
///
/// # Safety
/// The shape fits both sides, which are ordered on the stream and last until the copy has ended.
pub(super) unsafe fn copy(
    hip: &Operation<'_>,
    to: *mut c_void,
    from: *mut c_void,
    shape: Rectangle,
    both_on_host: bool,
) -> Result<()> {
    let kind = hipMemcpyKind::hipMemcpyDeviceToDevice;
    // A graph's copy never waits.
    if !both_on_host || !hip.is_live() {
        // SAFETY: the caller's promise.
        return unsafe { shape.enqueue(hip, (to, from, kind)) };
    }
    let memory = memory_for(hip)?;
    let middle = memory.lock();
    for (to_offset, from_offset, piece) in shape.pieces(BYTES) {
        let (to, from) = (
            to.wrapping_byte_add(to_offset),
            from.wrapping_byte_add(from_offset),
        );
        let [inward, outward] = piece.through_packed_rows();
        // SAFETY: the piece is within the shape and fits the middle, which only this stream uses.
        unsafe {
            inward.enqueue(hip, (middle.get(), from, kind))?;
            outward.enqueue(hip, (to, middle.get(), kind))?;
        }
    }
    Ok(())
}
