//! Which streams have work on which bytes of an allocation.
//!
//! Each span of bytes remembers the stream that last wrote it, and the others that have read it
//! since. Rust's borrows do the rest: whoever writes a span is the only one using it, so the work
//! of every stream listed there has already been enqueued, and an event recorded now covers it.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::operation::Operation;
use super::queue::Listed;
use super::spans::{Spans, User};
use crate::Result;
use crate::runtime::{Lock, Rank};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

impl User for Listed {
    fn id(&self) -> usize {
        self.id()
    }

    fn is_gone(&self) -> bool {
        self.is_gone()
    }
}

#[derive(Debug)]
pub(in crate::hip) struct Order {
    /// The id of the only stream that is listed, or 0. Use on that stream changes nothing.
    home: AtomicUsize,
    bytes: usize,
    spans: Lock<Spans<Listed>>,
}

impl Order {
    pub(in crate::hip) fn new(home: Listed, bytes: usize) -> Self {
        Self {
            home: AtomicUsize::new(home.id()),
            bytes,
            spans: Lock::new(Rank::Order, Spans::new(Some(home), bytes)),
        }
    }

    pub(in crate::hip) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the stream with this id is the only one listed.
    #[inline(always)]
    pub(in crate::hip) fn is_home(&self, stream: usize) -> bool {
        self.home.load(Ordering::Acquire) == stream
    }

    /// Puts a live operation after the work that it conflicts with, and lists its stream.
    #[inline]
    pub(in crate::hip) fn acquire(
        &self,
        operation: &Operation<'_>,
        range: Range<usize>,
        access: Access,
    ) -> Result<()> {
        if self.is_home(operation.stream.id()) || range.is_empty() {
            return Ok(());
        }
        self.cross(operation, range, access)
    }

    fn cross(&self, operation: &Operation<'_>, range: Range<usize>, access: Access) -> Result<()> {
        let mut spans = self.spans.lock();
        let stream = operation.stream;
        let Some(others) = spans.conflicts(stream.id(), range.clone(), access) else {
            return Ok(());
        };
        for other in others.iter().filter_map(Listed::get) {
            operation.wait_for(&other)?;
        }
        // Before `add` lets go of the old home, whose id a new stream could then get.
        self.home.store(0, Ordering::Release);
        spans.add(&stream.listed(), range, access);
        let home = spans.only_user().map_or(0, Listed::id);
        self.home.store(home, Ordering::Release);
        Ok(())
    }

    /// The streams whose work must end before the host, or a free, has `access` to all of it.
    pub(in crate::hip) fn before(&self, access: Access) -> Vec<Listed> {
        self.spans.lock().before(access)
    }
}
