//! The interpreter of GPU code.
//!
//! | Part | Job |
//! |---|---|
//! | `decode` | Has comgr disassemble an instruction, parses the text, and caches the result |
//! | `instructions` | Turns a parsed instruction into an [`Action`], a closure that performs it |
//! | `execution` | Holds the state of waves, and runs them through those actions |

mod decode;
mod execution;
mod instructions;

pub use execution::dispatch::Processor;
pub use execution::launch::Dispatch;

use crate::pages::Fault;
use execution::wave::{Unit, Wave};

/// Flat addresses from here reach the workgroup's LDS.
pub const LDS_APERTURE: u64 = 1 << 48;
/// Flat addresses from here reach the lane's private memory.
pub const PRIVATE_APERTURE: u64 = 2 << 48;

/// Why a wave cannot go on.
struct Stop {
    reason: Fault,
    /// The lane that caused it, if one did.
    lane: Option<usize>,
}

impl Stop {
    fn in_lane(lane: usize, reason: Fault) -> Self {
        let lane = Some(lane);
        Self { reason, lane }
    }
}

impl From<Fault> for Stop {
    fn from(reason: Fault) -> Self {
        Self { reason, lane: None }
    }
}

/// What one instruction does.
type Action = Box<dyn Fn(&mut Wave, &mut Unit) -> Result<(), Stop> + Send + Sync>;

/// The action of an instruction that touches only its wave, and cannot fail.
fn on_wave(action: impl Fn(&mut Wave) + Send + Sync + 'static) -> Option<Action> {
    Some(Box::new(move |wave, _| {
        action(wave);
        Ok(())
    }))
}

/// The system's clock, as HSA reads it.
pub fn nanoseconds() -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `now` is a timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// The GPU's clock, of 100 MHz.
pub fn ticks() -> u64 {
    nanoseconds() / 10
}
