//! Copies between two places in host memory that do not make the host wait.
//!
//! `Workaround::HostCopyBlocks`: HIP counts pinned and managed memory as the host's, and waits for
//! a copy from one to the other. So the bytes go through a little device memory.

use std::ffi::c_void;
use std::sync::Arc;

use super::heap;
use super::piece::Piece;
use crate::Result;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::start::Handle;
use crate::hip::stream::operation::Operation;
use crate::hip::stream::queue::Listed;
use crate::runtime::{Lock, Rank};

const BYTES: usize = 4 << 20;

/// One stream's bounce buffer. It passes to another stream when that one is destroyed, and is never
/// freed, since a free would block.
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
    let memory = Arc::new(Lock::new(Rank::Bounce, heap::allocate(device, BYTES)?));
    all.push(Bounce {
        device,
        stream: stream.listed().for_good(),
        memory: Arc::clone(&memory),
    });
    Ok(memory)
}

/// Enqueues a copy, through the stream's bounce buffer if both sides are host memory.
///
/// # Safety
/// As [`Piece::enqueue`].
pub(super) unsafe fn copy(hip: &Operation<'_>, piece: Piece, both_on_host: bool) -> Result<()> {
    // A graph's copy never makes the host wait.
    // A borrowed stream is left to wait in HIP, since its end, which frees the buffer, is unknown.
    if !both_on_host || !hip.is_live() || hip.stream.is_borrowed() {
        // SAFETY: the caller's promise.
        return unsafe { piece.enqueue(hip) };
    }
    let memory = memory_for(hip)?;
    let middle = memory.lock();
    for tile in piece.tiles(BYTES, (BYTES / piece.shape.width.max(1)).max(1)) {
        let (shape, width) = (tile.shape, tile.shape.width);
        // SAFETY: the tile is within the piece and fits the middle, which only this stream uses.
        unsafe {
            Piece::new(middle.get(), tile.from, shape.with_destination_pitch(width))
                .enqueue(hip)?;
            Piece::new(tile.to, middle.get(), shape.with_source_pitch(width)).enqueue(hip)?;
        }
    }
    Ok(())
}
