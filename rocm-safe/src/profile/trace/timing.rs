//! When something happened, and on which thread.

use std::num::NonZeroU64;
use std::sync::Arc;

use super::{Activity, Record};

/// The fields that every record has. An id is 0 where there is none.
#[derive(Clone, Copy, Default)]
pub(super) struct Timing {
    pub(super) start_ns: u64,
    pub(super) end_ns: u64,
    pub(super) correlation_id: u64,
    pub(super) thread_id: u64,
}

impl Timing {
    pub(super) fn new(start_ns: u64, end_ns: u64, correlation_id: u64, thread_id: u64) -> Self {
        Self {
            start_ns,
            end_ns,
            correlation_id,
            thread_id,
        }
    }

    pub(super) fn this_instant(correlation_id: u64, thread_id: u64) -> Self {
        let now = now();
        Self::new(now, now, correlation_id, thread_id)
    }

    pub(super) fn record(self, domain: &'static str, name: Arc<str>, activity: Activity) -> Record {
        Record {
            domain,
            name,
            start_ns: self.start_ns,
            end_ns: self.end_ns,
            correlation_id: NonZeroU64::new(self.correlation_id),
            thread_id: NonZeroU64::new(self.thread_id),
            activity,
        }
    }
}

/// The Linux id of this thread.
pub(super) fn thread_id() -> u64 {
    // SAFETY: takes no argument.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}

/// The clock of the SDK's and of HSA's timestamps, in nanoseconds.
pub(super) fn now() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is valid.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
