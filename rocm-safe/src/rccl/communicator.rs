//! One rank's end of a communicator.

use std::ffi::c_int;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::id::UniqueId;
use super::start::{check_timeout, start};
use super::team::{Owner, Team};
use crate::hip::Stream;
use crate::{Error, Result};

/// One rank: a GPU, and the stream on which it works with the other ranks.
///
/// Its calls return without waiting for their work, and are [ordered](crate::hip#order) with other
/// work on their buffers, as launches are. The first send to a rank, or receive from it, may block
/// until that rank connects.
///
/// The timeout limits the creation, each wait for a connection, and the time from the completion of
/// one call to the completion of the next. That time includes any other work on the stream.
///
/// Ranks that one call created are freed when the last of them is dropped, which waits for their work.
///
/// ```no_run
/// use std::time::Duration;
/// use rocm_safe::hip::Device;
/// use rocm_safe::rccl::{Communicator, Reduction::Sum, UniqueId};
///
/// // Rank 0 makes the id, and sends its bytes to the others. Here it is alone.
/// let (id, stream) = (UniqueId::new()?, Device::new(0)?.create_stream()?);
/// // SAFETY: every rank runs this code.
/// let rank = unsafe { Communicator::join(&stream, &id, 0, 1, Duration::from_secs(300))? };
/// rank.set_timeout(Duration::from_secs(60))?;
///
/// let (x, mut y) = (stream.upload(&[1.0f32, 2.0])?, stream.alloc::<f32>(2)?);
/// rank.all_reduce(&x, &mut y, Sum)?;
/// rank.all_reduce_in_place(&mut y, Sum)?;
/// rank.reduce(&x, Some(y.view_mut()), Sum, 0)?;
/// rank.reduce_scatter(&x, &mut y, Sum)?;
/// rank.all_gather(&x, &mut y)?;
/// rank.broadcast(&mut y, 0)?;
/// assert!(rank.send(&x, 1).is_err() && rank.receive(&mut y, 1).is_err());
/// rank.synchronize()?;
/// assert_eq!(stream.download(&y)?, [1.0, 2.0]);
///
/// rank.abort();
/// assert!(rank.check().is_err());
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[doc(alias = "ncclComm_t", alias = "Comm", alias = "ncclCommDestroy")]
pub struct Communicator {
    pub(super) owner: Arc<Owner>,
    pub(super) member: usize,
    /// Counts the ranks that the user holds. A graph or an abandoned thread may hold `owner` too.
    _held: Arc<()>,
}

impl Communicator {
    /// Creates all ranks in this process: one for each stream, numbered in that order.
    ///
    /// Each rank's calls are checked against those of the others. Creation loads RCCL's kernels, which
    /// takes seconds.
    ///
    /// # Errors
    /// Those of [`version`](super::version). [`Error::InvalidArgument`] for no stream, two on one
    /// GPU, or a timeout of zero. [`Error::InvalidState`] in a capture, or with
    /// `NCCL_COMM_BLOCKING=0`. [`Error::TimedOut`], or [`Error::Call`] if RCCL fails.
    #[doc(alias = "ncclCommInitAll", alias = "from_devices")]
    pub fn for_streams(streams: &[Stream], timeout: Duration) -> Result<Vec<Self>> {
        for (place, stream) in streams.iter().enumerate() {
            let device = stream.device();
            if streams[..place].iter().any(|it| it.device() == device) {
                let message = format!("{device} has two of the streams, but can be only one rank");
                return Err(Error::invalid_argument(message));
            }
        }
        let held = Arc::new(());
        let owner = Arc::new(start(streams, None, 0, streams.len(), timeout, &held)?);
        let rank = |member| Self {
            owner: Arc::clone(&owner),
            member,
            _held: Arc::clone(&held),
        };
        Ok((0..streams.len()).map(rank).collect())
    }

    /// Becomes `rank` of `rank_count`, and waits until all have joined under `id`.
    ///
    /// A process with several ranks joins each on a thread of its own. With an RCCL before 2.22, a
    /// join that times out leaves a thread behind, which delays the exit by five seconds.
    ///
    /// # Safety
    /// All ranks have one release of RCCL, with the same settings. They make the same collective
    /// calls in the same order and the same [groups](super::group()), with equal lengths, element types,
    /// reductions and roots, and each send meets a receive of its length. A rank may stop at any
    /// point. RCCL checks none of this, and some of its algorithms write straight into another
    /// rank's buffer.
    ///
    /// # Errors
    /// Those of [`version`](super::version). [`Error::InvalidArgument`] for a rank that is not less
    /// than the count, an id from another release of RCCL, or a timeout of zero.
    /// [`Error::InvalidState`] in a capture, or with `NCCL_COMM_BLOCKING=0`.
    /// [`Error::TimedOut`] if a rank does not come, and [`Error::Call`] if RCCL fails.
    #[doc(alias = "ncclCommInitRank", alias = "from_rank")]
    pub unsafe fn join(
        stream: &Stream,
        id: &UniqueId,
        rank: usize,
        rank_count: usize,
        timeout: Duration,
    ) -> Result<Self> {
        if rank >= rank_count || c_int::try_from(rank_count).is_err() {
            return Err(Error::invalid_argument(format!(
                "there is no rank {rank} of {rank_count}: ranks count from 0, and fit an i32"
            )));
        }
        let (streams, _held) = (std::slice::from_ref(stream), Arc::new(()));
        let owner = Arc::new(start(streams, Some(id), rank, rank_count, timeout, &_held)?);
        Ok(Self {
            owner,
            member: 0,
            _held,
        })
    }

    fn team(&self) -> &Team {
        &self.owner.0
    }

    /// This rank's number, from 0.
    #[doc(alias = "ncclCommUserRank")]
    pub fn rank(&self) -> usize {
        self.team().first_rank + self.member
    }

    /// The number of ranks, in all processes.
    #[doc(alias = "ncclCommCount", alias = "world_size")]
    pub fn rank_count(&self) -> usize {
        self.team().rank_count
    }

    /// The stream that this rank works on.
    #[doc(alias = "ncclCommCuDevice")]
    pub fn stream(&self) -> &Stream {
        &self.team().streams[self.member]
    }

    /// Changes the timeout of this rank and those made with it, also for work that is running.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for zero, or that of [`Communicator::check`].
    pub fn set_timeout(&self, timeout: Duration) -> Result<()> {
        check_timeout(timeout)?;
        self.team().healthy()?.timeout = timeout;
        Ok(())
    }

    /// Fails if the communicator has been aborted. It does not wait.
    ///
    /// # Errors
    /// Why the communicator [was aborted](super#errors).
    #[doc(alias = "ncclCommGetAsyncError")]
    pub fn check(&self) -> Result<()> {
        self.team().check()
    }

    /// Waits for the stream, and then does [`Communicator::check`].
    ///
    /// Once a graph has captured this rank's work, the timeout applies to the whole wait.
    ///
    /// # Errors
    /// Why the communicator [was aborted](super#errors), or that of [`Stream::synchronize`].
    pub fn synchronize(&self) -> Result<()> {
        self.check()?;
        if self.team().state.lock().was_captured {
            self.team().watch(self.member);
        }
        let waited = self.stream().synchronize();
        self.check().and(waited)
    }

    /// Cancels the work of this rank and of those created with it. Any thread may call it.
    ///
    /// It does not wait. Waits for that work [fail](super#when-a-rank-fails) soon after, as do later calls. Other
    /// processes see a lost connection, or their timeout.
    #[doc(alias = "ncclCommAbort")]
    pub fn abort(&self) {
        if !crate::runtime::is_forked() {
            let message = format!("the communicator was aborted by rank {}", self.rank());
            self.team().fail(Error::invalid_state(message));
        }
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator")
            .field("rank", &self.rank())
            .field("rank_count", &self.rank_count())
            .field("stream", self.stream())
            .finish()
    }
}
