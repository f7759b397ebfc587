//! Waiting until a GPU sees memory that was just mapped.
//!
//! `Workaround::MappingIsLate`: the driver updates the page table after the call has returned.
//! Until then, kernels read zeros there and their stores are lost.

use std::ffi::c_void;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use hip_sys::{hipMemcpyKind, hipStreamNonBlocking, ihipStream_t};

use crate::error::Detail;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::start::Handle;
use crate::runtime::call::call;
use crate::runtime::{Lock, Rank};
use crate::{Error, Result};

/// In AMD's bug report, no GPU command made the mapping visible to every compute unit, but this
/// delay did.
const RADEON_DELAY: Duration = Duration::from_millis(2);
const LIMIT: Duration = Duration::from_secs(10);

/// How long to sleep after mapping memory for `device`. Only Radeons have been reported to need it.
pub(super) fn delay(device: Device) -> Result<Duration> {
    let is_radeon = device.target()?.major() >= 10;
    Ok(RADEON_DELAY * u32::from(is_radeon))
}

/// Tests whether a GPU can store to an address.
#[derive(Clone, Copy, Debug)]
pub(super) struct Probe {
    device: Device,
    /// Its high priority keeps it off the hardware queues of ordinary streams, which may be stalled.
    stream: Handle<ihipStream_t>,
}

impl Probe {
    /// Each GPU has one, for the life of the process.
    pub(super) fn of(device: Device) -> Result<Self> {
        static PROBES: Lock<Vec<Probe>> = Lock::new(Rank::Mappings, Vec::new());
        let (hip, mut probes) = (device.enter()?, PROBES.lock());
        if let Some(probe) = probes.iter().find(|probe| probe.device == device) {
            return Ok(*probe);
        }
        let (mut raw, mut low, mut high) = (ptr::null_mut(), 0, 0);
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(hip.hipDeviceGetStreamPriorityRange(&mut low, &mut high))?;
            call!(hip.hipStreamCreateWithPriority(&mut raw, hipStreamNonBlocking, high))?;
        }
        let stream = Handle::new(raw);
        probes.push(Self { device, stream });
        Ok(Self { device, stream })
    }

    /// Has the GPU store a random number in `word`, until a copy reads it back.
    ///
    /// # Safety
    /// `word` is four aligned bytes of the GPU's memory, which nothing else uses yet.
    pub(super) unsafe fn wait_for(self, word: *mut c_void) -> Result<()> {
        let (hip, stream) = (self.device.enter()?, self.stream.get());
        let (mark, start) = (RandomState::new().hash_one(()) as i32 | 1, Instant::now());
        while start.elapsed() < LIMIT {
            let (mut found, kind) = (0i32, hipMemcpyKind::hipMemcpyDeviceToHost);
            // SAFETY: the caller's promise. The copy goes to a local, and blocks.
            unsafe {
                call!(hip.hipMemsetD32Async(word, mark, 1, stream))?;
                call!(hip.hipMemcpyWithStream((&raw mut found).cast(), word, 4, kind, stream))?;
            }
            if mark == found {
                return Ok(());
            }
            thread::sleep(start.elapsed() / 4);
        }
        let message = format!("{} still loses stores to newly mapped memory", self.device);
        Err(Error::TimedOut(Detail::new(message)))
    }
}
