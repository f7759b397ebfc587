//! Waiting on the host. It polls: an interrupt for each packet would cost more than its dispatch,
//! and none would come from a queue that has failed.

use std::sync::Arc;
use std::time::Duration;

use crate::Result;
use crate::hsa::runtime::{self, Started};
use crate::runtime::completion::{Awaited, Completion};
use crate::runtime::{drops, wait};

/// Polls `is_ready`, and returns `false` after `limit`. The `Permit` is released between polls, so
/// the process's exit does not wait for this.
#[inline]
pub(in crate::hsa) fn until(
    limit: Option<Duration>,
    mut is_ready: impl FnMut(&Started) -> Result<bool>,
) -> Result<bool> {
    wait::until(limit, || is_ready(&runtime::start()?))
}

/// As [`until`], and then frees the dropped objects that the finished work was keeping alive.
pub(in crate::hsa) fn for_work(
    limit: Option<Duration>,
    is_ready: impl FnMut(&Started) -> Result<bool>,
) -> Result<bool> {
    until(limit, is_ready).inspect(|&is_finished| _ = is_finished.then(drops::retry))
}

/// As [`for_work`], as a future. See [`Awaited::position`] for `position`.
pub(in crate::hsa) fn future(
    position: (usize, u64),
    is_ready: impl Fn(&Started) -> Result<bool> + Send + Sync + 'static,
) -> Completion {
    Completion::new(Ok(Arc::new(Polled(position, is_ready))))
}

struct Polled<F>((usize, u64), F);

impl<F: Fn(&Started) -> Result<bool> + Send + Sync> Awaited for Polled<F> {
    fn is_finished(&self) -> Result<bool> {
        self.1(&runtime::start()?)
    }

    fn position(&self) -> (usize, u64) {
        self.0
    }

    fn after_wait(&self) -> Result<()> {
        drops::retry();
        Ok(())
    }
}
