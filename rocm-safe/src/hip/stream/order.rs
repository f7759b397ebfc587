//! Which streams have work on which bytes of an allocation.
//!
//! Each span of bytes remembers the stream that last wrote it, and the others that have read it
//! since. Rust's borrows do the rest: whoever writes a span is the only one using it, so the work
//! of every stream listed there has already been enqueued, and an event recorded now covers it.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Result;
use crate::hip::Stream;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone, Debug)]
struct Span {
    /// It runs to the start of the next.
    start: usize,
    writer: Stream,
    readers: Vec<Stream>,
}

impl Span {
    /// The streams whose work must end before `access`.
    fn before(&self, access: Access) -> impl Iterator<Item = &Stream> {
        let readers = self.readers.iter().filter(move |_| access == Access::Write);
        std::iter::once(&self.writer).chain(readers)
    }
}

#[derive(Debug)]
pub(in crate::hip) struct Order {
    /// The id of the only stream that is listed, or 0. Use on that stream changes nothing.
    home: AtomicUsize,
    bytes: usize,
    /// Sorted, never empty, and starting at 0.
    spans: Mutex<Vec<Span>>,
}

impl Order {
    pub(in crate::hip) fn new(home: &Stream, bytes: usize) -> Self {
        Self {
            home: AtomicUsize::new(home.id()),
            bytes,
            spans: Mutex::new(vec![Span {
                start: 0,
                writer: home.clone(),
                readers: Vec::new(),
            }]),
        }
    }

    /// Puts the next work on `stream` after the work that it conflicts with, and lists it.
    #[inline]
    pub(in crate::hip) fn acquire(
        &self,
        stream: &Stream,
        range: Range<usize>,
        access: Access,
    ) -> Result<()> {
        if self.home.load(Ordering::Acquire) == stream.id() || range.is_empty() {
            return Ok(());
        }
        self.cross(stream, range, access)
    }

    fn cross(&self, stream: &Stream, range: Range<usize>, access: Access) -> Result<()> {
        let mut spans = self.lock();
        let settled = |span: &Span| match access {
            Access::Read => span.writer == *stream || span.readers.contains(stream),
            Access::Write => span.writer == *stream && span.readers.is_empty(),
        };
        let first = spans.partition_point(|span| span.start <= range.start) - 1;
        let end = spans.partition_point(|span| span.start < range.end);
        let unsettled = || spans[first..end].iter().filter(|span| !settled(span));
        if unsettled().next().is_none() {
            return Ok(());
        }
        let others = distinct(unsettled().flat_map(|span| span.before(access)));
        for other in &others {
            stream.wait_for(other)?;
        }

        let (first, end) = (
            self.split(&mut spans, range.start),
            self.split(&mut spans, range.end),
        );
        for span in spans[first..end].iter_mut().filter(|span| !settled(span)) {
            match access {
                Access::Read => span.readers.push(stream.clone()),
                Access::Write => {
                    span.writer = stream.clone();
                    span.readers.clear();
                }
            }
        }
        spans.dedup_by(|next, span| next.writer == span.writer && next.readers == span.readers);
        let home = match &spans[..] {
            [only] if only.readers.is_empty() => only.writer.id(),
            _ => 0,
        };
        self.home.store(home, Ordering::Release);
        // `others` may hold the last reference to a stream, whose drop waits: not under the lock.
        drop(spans);
        Ok(())
    }

    /// Makes a span start at `at`, and gives its index.
    fn split(&self, spans: &mut Vec<Span>, at: usize) -> usize {
        let index = spans.partition_point(|span| span.start < at);
        if at < self.bytes && spans.get(index).is_none_or(|span| span.start != at) {
            let mut tail = spans[index - 1].clone();
            tail.start = at;
            spans.insert(index, tail);
        }
        index
    }

    /// The streams whose work must end before the host, or a free, has `access` to all of it.
    pub(in crate::hip) fn before(&self, access: Access) -> Vec<Stream> {
        distinct(self.lock().iter().flat_map(|span| span.before(access)))
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Span>> {
        self.spans.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn distinct<'a>(streams: impl Iterator<Item = &'a Stream>) -> Vec<Stream> {
    let mut found: Vec<Stream> = Vec::new();
    for stream in streams {
        if !found.contains(stream) {
            found.push(stream.clone());
        }
    }
    found
}
