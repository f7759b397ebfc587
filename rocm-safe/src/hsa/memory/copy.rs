//! Copies between buffers, and between a buffer and a slice.
//!
//! The host waits for conflicting work before it starts a copy. The copy engines run the whole
//! process's copies in order, so one that waited there for a stalled queue would stall them all.

use std::ptr;
use std::sync::Arc;

use bytemuck::Pod;
use hsa_sys::hsa_signal_t;

use super::allocation::{Allocation, Region, TURN};
use super::view::{BufferView, BufferViewMut};
use crate::hsa::runtime::fault;
use crate::hsa::sync::timeline::Timeline;
use crate::hsa::sync::usage::{Usage, Use};
use crate::hsa::{Agent, runtime};
use crate::runtime::call::call;
use crate::runtime::{Lock, Rank};
use crate::types::view::check_lengths;
use crate::{Error, Result};

/// Pinned staging buffers for copies to or from a slice. The slice itself is not pinned, because
/// the driver cannot pin some pages, such as those of constants. They are reused, and never freed.
static STAGING: Lock<Vec<(Agent, Arc<Allocation>)>> = Lock::new(Rank::HsaLists, Vec::new());
const STAGING_BYTES: usize = 4 << 20;

/// Copies one buffer or view to another of the same length, in any two pools.
///
/// The host waits for the earlier work that the copy conflicts with, but not for the copy. Later
/// work on either buffer is ordered after it. The [module](crate::hsa#copies) has an example.
///
/// # Errors
/// [`Error::InvalidArgument`] when the lengths differ, or neither buffer's GPU has
/// [access](crate::hsa::Buffer::grant_access) to the other. The [error of a queue](crate::hsa::Queue#errors) whose
/// work it would follow.
#[doc(alias = "hsa_amd_memory_async_copy", alias = "hsa_memory_copy")]
pub fn copy<'a, 'b, T: Pod>(
    source: impl Into<BufferView<'a, T>>,
    destination: impl Into<BufferViewMut<'b, T>>,
) -> Result<()> {
    let (source, destination) = (source.into(), destination.into());
    check_lengths(source.len(), destination.len())?;
    between(source.region, destination.0.region)
}

/// Copies a slice to a buffer or view of the same length, and blocks until that has ended.
///
/// # Errors
/// [`Error::InvalidArgument`] when the lengths differ. The
/// [error of a queue](crate::hsa::Queue#errors) whose work it would follow.
pub fn copy_from_host<'a, T: Pod>(
    source: &[T],
    destination: impl Into<BufferViewMut<'a, T>>,
) -> Result<()> {
    let destination = destination.into();
    check_lengths(source.len(), destination.len())?;
    write(bytemuck::cast_slice(source), destination.0.region)
}

/// Copies a buffer or view to a slice of the same length, and blocks until that has ended.
///
/// # Errors
/// As for [`copy_from_host`].
pub fn copy_to_host<'a, T: Pod>(
    source: impl Into<BufferView<'a, T>>,
    destination: &mut [T],
) -> Result<()> {
    let source = source.into();
    check_lengths(source.len(), destination.len())?;
    // SAFETY: the lengths are equal, and any bytes are a `T`.
    unsafe { read(source.region, destination.as_mut_ptr().cast()) }
}

/// The caller has borrowed `to` mutably, and it is as long as `bytes`.
fn write(bytes: &[u8], to: Region<'_>) -> Result<()> {
    if to.allocation.is_on_host() {
        let _loan = to.allocation.lend(Use::Write)?;
        // SAFETY: it is host memory of this length, which the borrow and the loan keep to us.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), to.address().cast(), bytes.len()) };
        return Ok(());
    }
    with_staging(to.allocation.pool.owner(), |staging| {
        for (index, piece) in bytes.chunks(STAGING_BYTES).enumerate() {
            let staging = staging.part(0, piece.len());
            write(piece, staging)?;
            between(staging, to.part(index * STAGING_BYTES, piece.len()))?;
        }
        staging.allocation.usage.wait(Use::Write)
    })
}

/// Writes all of `from` to `to`, which need not be initialized.
///
/// # Safety
/// `to` is valid for writing `from.bytes` bytes.
pub(in crate::hsa) unsafe fn read(from: Region<'_>, to: *mut u8) -> Result<()> {
    if from.allocation.is_on_host() {
        let _loan = from.allocation.lend(Use::Read)?;
        // SAFETY: it is host memory of this length, whose writers the borrow and the loan keep away.
        unsafe { ptr::copy_nonoverlapping(from.address().cast(), to, from.bytes) };
        return Ok(());
    }
    with_staging(from.allocation.pool.owner(), |staging| {
        for start in (0..from.bytes).step_by(STAGING_BYTES) {
            let staging = staging.part(0, STAGING_BYTES.min(from.bytes - start));
            between(from.part(start, staging.bytes), staging)?;
            // SAFETY: the piece lies within the caller's bytes.
            unsafe { read(staging, to.add(start))? };
        }
        Ok(())
    })
}

fn with_staging(gpu: &Agent, body: impl FnOnce(Region<'_>) -> Result<()>) -> Result<()> {
    let spare = {
        let (_hsa, mut all) = (runtime::start()?, STAGING.lock());
        let found = all.iter().position(|(owner, _)| owner == gpu);
        found.map(|index| all.swap_remove(index).1)
    };
    let allocate = || Allocation::new(&gpu.host_pool()?, STAGING_BYTES).map(Arc::new);
    let staging = spare.map_or_else(allocate, Ok)?;
    staging.grant(gpu)?;
    let result = body(Region::new(&staging, STAGING_BYTES));
    STAGING.lock().push((gpu.clone(), staging));
    result
}

/// Copies between two allocations. The caller has borrowed `to` mutably, and it is as long as
/// `from`.
fn between(from: Region<'_>, to: Region<'_>) -> Result<()> {
    let (source, destination) = (from.allocation, to.allocation);
    if source.is_on_host() && destination.is_on_host() {
        let _loan = source.lend(Use::Read)?;
        // SAFETY: it is host memory, whose writers the borrow and the loan keep away.
        let bytes = unsafe { source.host_bytes(from.offset, from.bytes).as_ref() };
        return write(bytes, to);
    }
    let [source_agent, destination_agent] = agents(from, to)?.map(Agent::handle);
    if from.bytes == 0 {
        return Ok(());
    }
    let uses = [(&source.usage, Use::Read), (&destination.usage, Use::Write)];
    let timeline = Timeline::for_copy()?;
    let hsa = loop {
        uses.iter().try_for_each(|(usage, how)| usage.wait(*how))?;
        let hsa = runtime::start()?;
        fault::check(&hsa)?;
        let _turn = TURN.lock();
        // Another thread may have submitted a batch meanwhile.
        let is_clear = |&(usage, how): &(&Usage, Use)| {
            matches!(usage.obstacle(&hsa, how, |_, _| true), Ok(None))
        };
        if uses.iter().all(is_clear) {
            for (usage, how) in uses {
                usage.record(&hsa, &timeline, how, 1);
            }
            break hsa;
        }
    };
    timeline.activate(&hsa);
    let handle = timeline.counter.as_raw();
    // SAFETY: the GPU that copies has access to both, and they do not overlap. They and the signal
    // now live until the copy has ended, and all that conflicts with it waits for that.
    let started = unsafe {
        call!(hsa.hsa_amd_memory_async_copy(
            to.address(),
            destination_agent,
            from.address(),
            source_agent,
            from.bytes,
            0,
            ptr::null(),
            hsa_signal_t { handle },
        ))
    };
    // A copy that failed to start will never decrement its signal, so mark it as finished here.
    started.or_else(|error| timeline.counter.store(0).and(Err(error)))
}

/// The source and destination agents to pass to `hsa_amd_memory_async_copy`. The runtime runs the
/// copy on the source agent if that is a GPU, and otherwise on the destination agent.
fn agents<'a>(from: Region<'a>, to: Region<'a>) -> Result<[&'a Agent; 2]> {
    let _hsa = runtime::start()?;
    let [source, destination] = [from, to].map(|region| region.allocation.pool.owner());
    let pushes = source.is_gpu() && to.allocation.is_open_to(source);
    let pulls = destination.is_gpu() && from.allocation.is_open_to(destination);
    let are_gpus = source.is_gpu() && destination.is_gpu();
    match (pushes, pulls) {
        (false, false) => Err(Error::invalid_argument(format!(
            "cannot copy from {} to {}: call `grant_access` on one buffer, with the other's GPU",
            source.label(),
            destination.label()
        ))),
        // Only one of the GPUs can access both buffers. Passing it twice makes it run the copy.
        (true, false) if are_gpus => Ok([source; 2]),
        (false, true) if are_gpus => Ok([destination; 2]),
        _ => Ok([source, destination]),
    }
}
