//! The interpreter of GPU code.
//!
//! comgr turns an instruction's bytes into text, `syntax` parses that, and the module of its
//! family turns it into an [`Action`], once. `dispatch` runs waves through these actions.

mod arithmetic;
mod comgr;
mod crosslane;
mod decode;
mod dispatch;
mod float;
mod load_store;
mod operation;
mod scalar;
mod syntax;
mod vector;
mod wave;

pub use dispatch::{Dispatch, Processor};

/// Flat addresses from here reach the workgroup's LDS.
pub const LDS_APERTURE: u64 = 1 << 48;
/// Flat addresses from here reach the lane's private memory.
pub const PRIVATE_APERTURE: u64 = 2 << 48;

/// What one instruction does.
type Action =
    Box<dyn Fn(&mut wave::Wave, &mut wave::Unit) -> Result<(), crate::memory::Fault> + Send + Sync>;

/// The action of an instruction that touches only its wave, and cannot fail.
fn on_wave(action: impl Fn(&mut wave::Wave) + Send + Sync + 'static) -> Option<Action> {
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
