//! The frame that every piece of work on a stream shares.

use std::cell::Cell;
use std::ops::Deref;

use hip_sys::{Hip, hipStream_t};

use super::capture::{RECORDING, Recording};
use super::handle::Stream;
use super::queue::{Entered, Mode, Queue};
use crate::runtime::{Guard, Permit};
use crate::{Error, Result};

thread_local! {
    /// Whether this thread has given a stream work that really runs, since this was last cleared.
    pub(super) static WORKED_LIVE: Cell<bool> = const { Cell::new(false) };
}

/// One piece of work being put on a stream.
pub(in crate::hip) struct Operation<'a> {
    pub(in crate::hip) stream: &'a Stream,
    /// Held throughout, so that a capture cannot end between the record and the HIP call.
    recording: Option<Guard<'static, Option<Recording>>>,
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
        let entered = self.queue.enter()?;
        if entered.is_live() {
            return Ok(self.live(entered));
        }
        self.captured(entered)
    }

    /// As [`Stream::begin`], but the device may not be current: HIP takes a launch's device from
    /// its stream. The null stream and a capture go by the current one, and so make sure of it.
    #[inline]
    pub(in crate::hip) fn begin_launch(&self) -> Result<Operation<'_>> {
        let queue = &*self.queue;
        if !queue.raw().is_null() {
            let entered = queue.enter_with(queue.device.assume()?);
            if entered.is_live() {
                return Ok(self.live(entered));
            }
        }
        self.begin()
    }

    /// Runs `launch` as [`Stream::begin_launch`] would frame it, if that takes no call and no wait.
    /// With no other case to allow for, the frame stays in registers.
    #[inline(always)]
    pub(in crate::hip) fn launch_at_once<R>(
        &self,
        launch: impl FnOnce(&Hip, &Permit, hipStream_t) -> Option<R>,
    ) -> Option<R> {
        let queue = &*self.queue;
        let hip = queue.device.hip_if_assumed()?;
        let permit = Permit::for_hip_at_once()?;
        let _no_new_capture = queue.calls.read_at_once(&permit)?;
        if queue.raw().is_null() || queue.mode() != Mode::Live {
            return None;
        }
        WORKED_LIVE.with(|worked| worked.set(true));
        let _added = Added(queue);
        launch(hip, &permit, queue.raw())
    }

    /// Starts an operation that must really happen, and that a capture therefore refuses.
    #[inline]
    pub(in crate::hip) fn begin_live(&self, what: &str) -> Result<Operation<'_>> {
        Ok(self.live(self.enter_live(what)?))
    }

    #[inline(always)]
    fn live<'a>(&'a self, entered: Entered<'a>) -> Operation<'a> {
        WORKED_LIVE.with(|worked| worked.set(true));
        Operation {
            stream: self,
            recording: None,
            added: Added(&self.queue),
            entered,
        }
    }

    #[cold]
    fn captured<'a>(&'a self, entered: Entered<'a>) -> Result<Operation<'a>> {
        let mut recording = RECORDING.lock();
        match self.queue.mode() {
            Mode::Live => Ok(self.live(entered)),
            Mode::Spent => Err(Error::invalid_state("this stream's capture has ended")),
            Mode::Capturing => {
                recording.as_mut().map_or(Ok(()), |it| it.turn_to(self))?;
                Ok(Operation {
                    stream: self,
                    recording: Some(recording),
                    added: Added(&self.queue),
                    entered,
                })
            }
        }
    }
}

impl<'a> Operation<'a> {
    /// The capture that the work goes into, if there is one.
    #[inline(always)]
    pub(in crate::hip) fn recording(&mut self) -> Option<&mut Recording> {
        self.recording.as_mut()?.as_mut()
    }

    /// For what comes after the work.
    pub(super) fn into_entered(self) -> Entered<'a> {
        self.entered
    }

    /// For work that has ended when its call returns, and so leaves the stream idle.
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
