//! The guard that is held while any piece of work is put on a stream.

use std::ops::{Deref, Range};

use super::capture::{RECORDING, Recording, WORKED_LIVE};
use super::handle::Stream;
use super::queue::{Entered, Mode, Queue};
use crate::runtime::Guard;
use crate::{Error, Result};

/// One piece of work being put on a stream.
pub(in crate::hip) struct Operation<'a> {
    pub(in crate::hip) stream: &'a Stream,
    /// The lock on the capture, if the work is captured. It is held throughout, so that the capture
    /// cannot end between recording the work's buffers and making its HIP call.
    recording: Option<Guard<'static, Option<Recording>>>,
    /// The addresses of modules' variables that it uses, and whether it writes them.
    variables: Vec<(Range<usize>, bool)>,
    added: Added<'a>,
    entered: Entered<'a>,
}

/// Marks the queue busy once the work is on it, so that a wait that began earlier does not clear
/// the mark.
struct Added<'a>(&'a Queue);

impl Drop for Added<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.mark_busy();
    }
}

impl Stream {
    /// Starts an operation that a capture can record.
    #[inline]
    pub(in crate::hip) fn begin(&self) -> Result<Operation<'_>> {
        self.operation(self.queue.enter()?)
    }

    /// As [`Stream::begin`], but it may skip making the device current, because HIP takes a
    /// launch's device from its stream. The null stream and captures do depend on the current
    /// device, so for them it is the same as `begin`.
    #[inline(always)]
    pub(in crate::hip) fn begin_launch(&self) -> Result<Operation<'_>> {
        let queue = &*self.queue;
        let mut entered = queue.enter_with(queue.device.assume()?);
        if queue.raw().is_null() || !entered.is_live() {
            drop(entered);
            entered = queue.enter()?;
        }
        self.operation(entered)
    }

    /// Starts an operation that cannot be captured, such as a copy to host memory.
    #[inline]
    pub(in crate::hip) fn begin_live(&self, what: &str) -> Result<Operation<'_>> {
        self.operation(self.enter_live(what)?)
    }

    #[inline(always)]
    fn operation<'a>(&'a self, entered: Entered<'a>) -> Result<Operation<'a>> {
        let recording = match entered.is_live() {
            true => None,
            false => self.recording()?,
        };
        if recording.is_none() {
            WORKED_LIVE.set(true);
        }
        Ok(Operation {
            stream: self,
            recording,
            variables: Vec::new(),
            added: Added(&self.queue),
            entered,
        })
    }

    /// `None` if the capture has just ended.
    #[cold]
    fn recording(&self) -> Result<Option<Guard<'static, Option<Recording>>>> {
        let mut recording = RECORDING.lock();
        match self.queue.mode() {
            Mode::Live => Ok(None),
            Mode::Spent => Err(Error::invalid_state(
                "a failed capture has left this stream unusable",
            )),
            Mode::Capturing => {
                recording.as_mut().map_or(Ok(()), |it| it.turn_to(self))?;
                Ok(Some(recording))
            }
        }
    }
}

impl<'a> Operation<'a> {
    /// Refuses to write bytes of a module's variable that the operation also uses otherwise. Borrows
    /// rule that out for other memory, but one variable can have two buffers.
    #[cold]
    pub(in crate::hip) fn uses_variable(
        &mut self,
        bytes: Range<usize>,
        writes: bool,
    ) -> Result<()> {
        let conflicts = |(other, other_writes): &(Range<usize>, bool)| {
            (writes || *other_writes) && other.start.max(bytes.start) < other.end.min(bytes.end)
        };
        if self.variables.iter().any(conflicts) {
            let message = "two buffers of one module's variable overlap, and one is written";
            return Err(Error::invalid_argument(message));
        }
        self.variables.push((bytes, writes));
        Ok(())
    }

    /// The capture that the work goes into, if there is one.
    #[inline(always)]
    pub(in crate::hip) fn recording(&mut self) -> Option<&mut Recording> {
        self.recording.as_mut()?.as_mut()
    }

    /// Ends the operation, but keeps the stream entered.
    pub(super) fn into_entered(self) -> Entered<'a> {
        self.entered
    }

    /// Ends the operation and waits for the stream, before a blocking copy. It does not mark the
    /// stream as busy, since such a copy has finished when its call returns.
    #[inline]
    pub(in crate::hip) fn into_blocking(self) -> Result<Entered<'a>> {
        std::mem::forget(self.added);
        self.entered.wait_before_copy()?;
        Ok(self.entered)
    }
}

impl<'a> Deref for Operation<'a> {
    type Target = Entered<'a>;

    #[inline(always)]
    fn deref(&self) -> &Entered<'a> {
        &self.entered
    }
}
