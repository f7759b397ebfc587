//! Which streams have work on which bytes of an allocation.
//!
//! Each span of bytes remembers the stream that last wrote it, and the others that have read it
//! since. No event is recorded until another stream needs one. That is enough because of Rust's
//! borrows: a writer has the only borrow of its span, so the listed streams have already been given
//! their work on it, and an event recorded on them now comes after that work.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::handle::Stream;
use super::queue::{Entered, Listed};
use super::spans::{Spans, User};
use crate::runtime::{Lock, Rank};
pub(in crate::hip) use crate::types::view::Access;
use crate::{Error, Result};

impl User for Listed {
    fn id(&self) -> usize {
        self.id()
    }

    fn is_gone(&self) -> bool {
        self.is_gone()
    }
}

/// Most buffers never leave their first stream, and so need no spans.
#[derive(Debug)]
enum Users {
    /// The first stream counts as the writer of every byte.
    First(Option<Listed>),
    Spans(Spans<Listed>),
}

/// Tracks which streams use one allocation, and makes conflicting uses wait for each other.
#[derive(Debug)]
pub(in crate::hip) struct Order {
    /// The id of the only stream that uses the memory, or 0. Work on that stream needs no lock.
    sole_stream: AtomicUsize,
    bytes: usize,
    users: Lock<Users>,
    /// The ranges that the capture in progress writes, and whether there is any.
    captured: Lock<Vec<Range<usize>>>,
    is_captured: AtomicBool,
}

impl Order {
    /// For memory on which only `first` may have work, or no stream yet.
    #[inline(always)]
    pub(in crate::hip) fn new(first: Option<Listed>, bytes: usize) -> Self {
        Self {
            sole_stream: AtomicUsize::new(first.as_ref().map_or(0, Listed::id)),
            bytes,
            users: Lock::new(Rank::Order, Users::First(first)),
            captured: Lock::new(Rank::Order, Vec::new()),
            is_captured: AtomicBool::new(false),
        }
    }

    /// For memory that starts with no writer, so that streams which only read it never wait for
    /// each other.
    pub(in crate::hip) fn without_writer(bytes: usize) -> Self {
        let mut order = Self::new(None, bytes);
        *order.users.get_mut() = Users::Spans(Spans::new(None, bytes));
        order
    }

    pub(in crate::hip) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The id of the only stream that uses the memory, or 0.
    #[inline(always)]
    pub(in crate::hip) fn sole_stream(&self) -> usize {
        self.sole_stream.load(Ordering::Acquire)
    }

    /// Whether the stream with this id is the only one that uses the memory.
    #[inline(always)]
    pub(in crate::hip) fn is_sole_stream(&self, stream: usize) -> bool {
        self.sole_stream() == stream
    }

    /// Records that the capture in progress writes `range`.
    pub(super) fn add_captured_write(&self, range: Range<usize>) {
        let mut captured = self.captured.lock();
        if captured.last() != Some(&range) {
            captured.push(range);
        }
        self.is_captured.store(true, Ordering::Release);
    }

    pub(super) fn end_capture(&self) {
        *self.captured.lock() = Vec::new();
        self.is_captured.store(false, Ordering::Release);
    }

    /// Captured work does not run until its graph is launched, so work outside the capture would
    /// see the old contents of the bytes that it writes.
    #[inline(always)]
    pub(in crate::hip) fn check_not_captured(&self, range: &Range<usize>) -> Result<()> {
        let overlaps = |it: &Range<usize>| it.start.max(range.start) < it.end.min(range.end);
        if self.is_captured.load(Ordering::Acquire) && self.captured.lock().iter().any(overlaps) {
            return Err(Error::invalid_state(
                "the buffer is written by captured work, which has not run yet: add this stream \
                 to the capture with `join_capture`, or end the capture and launch its graph first",
            ));
        }
        Ok(())
    }

    /// Makes `stream` wait for the work that `access` conflicts with, and records the access.
    /// `hip` is that stream, which is not being captured.
    #[inline(always)]
    pub(in crate::hip) fn acquire(
        &self,
        hip: &Entered<'_>,
        stream: &Stream,
        range: Range<usize>,
        access: Access,
    ) -> Result<()> {
        self.check_not_captured(&range)?;
        if self.is_sole_stream(stream.id()) || range.is_empty() {
            return Ok(());
        }
        self.acquire_with_lock(hip, stream, range, access)
    }

    fn acquire_with_lock(
        &self,
        hip: &Entered<'_>,
        stream: &Stream,
        range: Range<usize>,
        access: Access,
    ) -> Result<()> {
        let mut users = self.users.lock();
        if let Users::First(first @ Some(_)) = &mut *users {
            *users = Users::Spans(Spans::new(first.take(), self.bytes));
        }
        let Users::Spans(spans) = &mut *users else {
            *users = Users::First(Some(stream.listed()));
            self.sole_stream.store(stream.id(), Ordering::Release);
            return Ok(());
        };
        let Some(others) = spans.conflicts(stream.id(), range.clone(), access) else {
            return Ok(());
        };
        for other in others.iter().filter_map(Listed::get) {
            hip.wait_for(&other)?;
        }
        // `add` may drop the last reference to the old sole stream, whose id a new stream could
        // then get.
        self.sole_stream.store(0, Ordering::Release);
        spans.add(&stream.listed(), range, access);
        let sole_stream = spans.only_user().map_or(0, Listed::id);
        self.sole_stream.store(sole_stream, Ordering::Release);
        Ok(())
    }

    /// The streams whose work must finish before the host, or a free, may `access` the whole
    /// allocation.
    #[inline]
    pub(in crate::hip) fn before(&self, access: Access) -> Vec<Listed> {
        match &*self.users.lock() {
            Users::First(first) => first.iter().cloned().collect(),
            Users::Spans(spans) => spans.before(access),
        }
    }
}
