//! A pool's bookkeeping: which addresses are free, and for which stream. It calls no library.
//!
//! A *segment* is one `hipMalloc`, and is cut into *blocks*. A freed block belongs to one stream,
//! which may still have work on it. That stream can reuse it at once, since its work runs in order.
//! Other streams can once it is *idle*: its stream has been seen to finish.

use std::collections::{BTreeMap, BTreeSet};

use crate::hip::stream::queue::Listed;
use crate::runtime::sanitizer;

/// Every block's size and address are multiples of this, as `hipMalloc` promises.
pub(super) const ALIGNMENT: usize = 256;
/// Segments are multiples of the GPU's large page.
const SEGMENT_STEP: usize = 2 << 20;
/// Blocks up to this size have segments of their own, so that none keeps a large segment in use.
const MOST_SMALL: usize = 1 << 20;
/// Takes the place of a stream's id for idle blocks.
const IDLE: usize = 0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub(super) start: usize,
    pub(super) bytes: usize,
    /// While it is in use, the part of `bytes` that is its [`red_zone`].
    red_zone: usize,
    /// The start of its segment.
    pub(super) segment: usize,
    is_small: bool,
}

struct Free {
    block: Block,
    /// `None` when it is idle.
    stream: Option<Listed>,
    /// The value of `Blocks::frees` when its most recently freed part was freed.
    age: u64,
}

/// Sorts so that the first block at or after a request is the best fit for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    stream: usize,
    is_small: bool,
    bytes: usize,
    start: usize,
}

impl Free {
    fn key(&self) -> Key {
        Key {
            stream: self.stream.as_ref().map_or(IDLE, Listed::id),
            is_small: self.block.is_small,
            bytes: self.block.bytes,
            start: self.block.start,
        }
    }
}

/// A segment that has left the pool, and the streams that may still have work on it.
pub(super) struct Unused {
    pub(super) start: usize,
    pub(super) users: Vec<Listed>,
}

#[derive(Default)]
pub(super) struct Blocks {
    /// The size of each segment, by its start.
    segments: BTreeMap<usize, usize>,
    by_start: BTreeMap<usize, Free>,
    by_size: BTreeSet<Key>,
    /// The block that was freed last, which is not in those two yet. A loop often asks for it again.
    latest: Option<Free>,
    frees: u64,
    pub(super) reserved: usize,
    pub(super) used: usize,
    pub(super) peak_used: usize,
}

/// The size of the segment to allocate when no free block has `bytes`.
pub(super) fn segment_size(bytes: usize) -> usize {
    bytes.next_multiple_of(SEGMENT_STEP)
}

/// The gap to leave after a block, so that the simulator's sanitizer can tell an overrun from a use
/// of the next block. A whole number of MiB has none, or it would need a larger segment.
#[inline]
fn red_zone(bytes: usize) -> usize {
    match sanitizer::get() {
        Some(_) if !bytes.is_multiple_of(MOST_SMALL) => ALIGNMENT,
        _ => 0,
    }
}

impl Blocks {
    /// Adds a new segment of [`segment_size`], and takes its first `bytes`.
    pub(super) fn take_new(&mut self, start: usize, bytes: usize) -> Block {
        let block = Block {
            start,
            bytes: segment_size(bytes),
            red_zone: 0,
            segment: start,
            is_small: bytes <= MOST_SMALL,
        };
        self.segments.insert(start, block.bytes);
        self.reserved += block.bytes;
        let (stream, age) = (None, 0);
        self.split(Free { block, stream, age }, bytes)
    }

    /// Takes the best fit among the blocks of the stream with this id, or else among idle ones.
    #[inline]
    pub(super) fn take(&mut self, stream: usize, bytes: usize) -> Option<Block> {
        let (is_small, least) = (bytes <= MOST_SMALL, bytes + red_zone(bytes));
        let fits = |it: &mut Free| {
            let key = it.key();
            (key.stream, key.is_small, key.bytes) == (stream, is_small, least)
        };
        if let Some(free) = self.latest.take_if(fits) {
            return Some(self.split(free, bytes));
        }
        self.merge_latest();
        let best_fit = |stream| {
            let found = self.keys_from(stream, is_small, least).next();
            found.filter(|key| key.stream == stream && key.is_small == is_small)
        };
        let start = best_fit(stream).or_else(|| best_fit(IDLE))?.start;
        let free = self.remove(start)?;
        Some(self.split(free, bytes))
    }

    /// Gives out the first `bytes`, and keeps the rest free.
    fn split(&mut self, mut free: Free, bytes: usize) -> Block {
        self.used += bytes;
        self.peak_used = self.peak_used.max(self.used);
        let red_zone = red_zone(bytes);
        let bytes = bytes + red_zone;
        let taken = Block {
            bytes,
            red_zone,
            ..free.block
        };
        if free.block.bytes > bytes {
            free.block.start += bytes;
            free.block.bytes -= bytes;
            self.insert(free);
        }
        taken
    }

    /// Takes back a block. All work on it is on `stream`, or comes before that stream's next work.
    #[inline]
    pub(super) fn put(&mut self, block: Block, stream: Listed) {
        self.used -= block.bytes - block.red_zone;
        self.frees += 1;
        let (stream, age) = (Some(stream), self.frees);
        self.merge_latest();
        self.latest = Some(Free { block, stream, age });
    }

    #[inline]
    fn merge_latest(&mut self) {
        if let Some(free) = self.latest.take() {
            self.merge(free);
        }
    }

    /// Inserts a block, joined with its free neighbours of the same segment and stream.
    fn merge(&mut self, mut free: Free) {
        let (Block { start, bytes, .. }, stream) = (free.block, free.key().stream);
        let mut near = self.by_start.range(..=start + bytes).map(|(_, it)| it);
        let neighbours = [near.next_back(), near.next_back()].map(|other| {
            let Free { block, .. } = other.filter(|it| it.key().stream == stream)?;
            let touches = block.start == start + bytes || block.start + block.bytes == start;
            (touches && block.segment == free.block.segment).then_some(block.start)
        });
        for start in neighbours.into_iter().flatten() {
            if let Some(other) = self.remove(start) {
                free.block.start = free.block.start.min(start);
                free.block.bytes += other.block.bytes;
                free.age = free.age.max(other.age);
            }
        }
        self.insert(free);
    }

    fn insert(&mut self, free: Free) {
        self.by_size.insert(free.key());
        self.by_start.insert(free.block.start, free);
    }

    fn remove(&mut self, start: usize) -> Option<Free> {
        let free = self.by_start.remove(&start)?;
        self.by_size.remove(&free.key());
        Some(free)
    }

    /// The keys of the free blocks in order, from the first that is at or after these fields.
    fn keys_from(&self, stream: usize, is_small: bool, bytes: usize) -> impl Iterator<Item = &Key> {
        let first = Key {
            stream,
            is_small,
            bytes,
            start: 0,
        };
        self.by_size.range(first..)
    }

    /// The streams that have free blocks, and the count of frees so far.
    pub(super) fn streams(&mut self) -> (Vec<Listed>, u64) {
        self.merge_latest();
        let next = |after: usize| {
            let key = self.keys_from(after + 1, false, 0).next()?;
            self.by_start.get(&key.start)?.stream.clone()
        };
        let streams = std::iter::successors(next(IDLE), |stream| next(stream.id()));
        (streams.collect(), self.frees)
    }

    /// Marks the blocks of `stream` as idle, after it was seen to finish. `frees` is the count from
    /// before that check: blocks that were freed later may still have work on them.
    pub(super) fn mark_idle(&mut self, stream: &Listed, frees: u64) {
        let keys = self.keys_from(stream.id(), false, 0);
        let keys = keys.take_while(|key| key.stream == stream.id());
        for start in keys.map(|key| key.start).collect::<Vec<_>>() {
            if let Some(mut free) = self.remove(start) {
                free.stream.take_if(|_| free.age <= frees);
                self.merge(free);
            }
        }
    }

    /// Removes the segment that starts here, if none of it is in use.
    pub(super) fn remove_segment(&mut self, start: usize) -> Option<Unused> {
        self.merge_latest();
        let bytes = *self.segments.get(&start)?;
        let (mut starts, mut end) = (Vec::new(), start);
        while end < start + bytes {
            starts.push(end);
            end += self.by_start.get(&end)?.block.bytes;
        }
        self.segments.remove(&start);
        self.reserved -= bytes;
        let users = starts.into_iter().filter_map(|at| self.remove(at)?.stream);
        let users = users.collect();
        Some(Unused { start, users })
    }

    /// Removes unused segments until at most `bytes` are reserved, or none is left.
    pub(super) fn trim_to(&mut self, bytes: usize) -> Vec<Unused> {
        let starts: Vec<usize> = self.segments.keys().copied().collect();
        let remove = |start| (self.reserved > bytes).then(|| self.remove_segment(start))?;
        starts.into_iter().filter_map(remove).collect()
    }
}
