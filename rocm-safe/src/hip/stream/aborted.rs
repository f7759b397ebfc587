//! Makes a wait fail if it covers work that a library aborted.
//!
//! When RCCL is aborted its kernels return early, and HIP reports them as complete. So each
//! *source* of such work (a set of RCCL communicators) has a bit. The bit is set in the streams
//! that the source uses, and is passed on to every stream that waits for one of those. A user's
//! wait then checks the stream's bits.
//!
//! When in doubt, more waits fail, never fewer. From the 65th source on, bits are shared. A bit
//! that we can no longer trace, because its work is in a graph or its stream is destroyed, counts
//! for all streams.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use crate::runtime::{Lock, Rank};
use crate::{Error, Result};

static ABORTED: Lock<Vec<(Arc<Abortable>, Error)>> = Lock::new(Rank::Aborted, Vec::new());
/// The bits of the sources in [`ABORTED`], so that the usual wait takes no lock.
static ABORTED_BITS: AtomicU64 = AtomicU64::new(0);
/// The bits that count for all streams.
static EVERYWHERE: AtomicU64 = AtomicU64::new(0);

/// A source of work that may be aborted. Waits then fail until the program has both been given the
/// error and dropped the source.
#[derive(Debug)]
pub(crate) struct Abortable {
    bit: u64,
    /// Alive while the program holds the source.
    holders: Weak<()>,
    is_reported: AtomicBool,
}

impl Abortable {
    pub(crate) fn mark_reported(&self) {
        self.is_reported.store(true, SeqCst);
    }
}

#[cfg(feature = "rccl")]
impl Abortable {
    pub(crate) fn new(holders: &Arc<()>) -> Arc<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            bit: 1 << (COUNT.fetch_add(1, SeqCst) % 64),
            holders: Arc::downgrade(holders),
            is_reported: AtomicBool::new(false),
        })
    }

    /// Records that this source has work on `stream`. Pass `None` for work in a graph, which may
    /// run on any stream.
    pub(in crate::hip) fn runs_on(&self, stream: Option<&Sources>) {
        stream
            .map_or(&EVERYWHERE, |it| &it.0)
            .fetch_or(self.bit, SeqCst);
    }

    /// Must be called before the work is told to stop.
    pub(crate) fn abort(self: &Arc<Self>, error: Error) {
        let mut aborted = ABORTED.lock();
        aborted.push((Arc::clone(self), error));
        ABORTED_BITS.fetch_or(self.bit, SeqCst);
    }
}

/// The sources whose work a stream has run or waited for.
#[derive(Debug, Default)]
pub(in crate::hip) struct Sources(AtomicU64);

impl Sources {
    pub(super) fn include(&self, other: &Self) {
        self.0.fetch_or(other.0.load(SeqCst), SeqCst);
    }

    /// Fails if one of them was aborted. Call it after the wait.
    #[inline]
    pub(in crate::hip) fn check(&self) -> Result<()> {
        check(self.0.load(SeqCst))
    }
}

impl Drop for Sources {
    /// Buffers that the stream wrote outlive it, but can no longer reach its bits. So those now
    /// count for all streams.
    fn drop(&mut self) {
        EVERYWHERE.fetch_or(*self.0.get_mut(), SeqCst);
    }
}

/// For a wait that covers all streams.
pub(super) fn check_all() -> Result<()> {
    check(u64::MAX)
}

/// For a wait on a buffer, whose streams may all be gone.
pub(in crate::hip) fn check_untracked() -> Result<()> {
    check(0)
}

#[inline]
fn check(bits: u64) -> Result<()> {
    let bits = bits | EVERYWHERE.load(SeqCst);
    if bits & ABORTED_BITS.load(SeqCst) == 0 {
        return Ok(());
    }
    let mut aborted = ABORTED.lock();
    aborted.retain(|(it, _)| it.holders.strong_count() > 0 || !it.is_reported.load(SeqCst));
    ABORTED_BITS.store(aborted.iter().fold(0, |all, (it, _)| all | it.bit), SeqCst);
    let Some((source, error)) = aborted.iter().find(|(it, _)| it.bit & bits != 0) else {
        return Ok(());
    };
    source.mark_reported();
    Err(error.clone())
}
