//! Waiting for a GPU by polling, for waits that have a time limit and for those that no interrupt
//! would end.

use std::thread;
use std::time::{Duration, Instant};

use crate::Result;

/// For this long a wait only yields, as a sleep would take longer than short work does.
const BUSY: Duration = Duration::from_micros(100);
pub(super) const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
pub(super) const LONGEST_PAUSE: Duration = Duration::from_millis(1);

/// Polls with a growing delay until `is_ready` returns `true`. Returns `false` once `limit` has
/// passed.
#[inline]
pub(crate) fn until(
    limit: Option<Duration>,
    mut is_ready: impl FnMut() -> Result<bool>,
) -> Result<bool> {
    let mut start = None;
    while !is_ready()? {
        let waited = start.get_or_insert_with(Instant::now).elapsed();
        if limit.is_some_and(|limit| waited >= limit) {
            return Ok(false);
        } else if waited < BUSY {
            thread::yield_now();
        } else {
            thread::sleep((waited / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        }
    }
    Ok(true)
}
