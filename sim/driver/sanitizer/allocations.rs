//! The exact bounds of the program's allocations.
//!
//! The driver does not know them: it sees whole pages, and HSA carves small buffers out of 2 MiB
//! blocks that stay mapped after a buffer is freed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Instant;

use crate::lock;

/// An unmapped address this close to an allocation is reported as an overrun of it.
const NEAR: u64 = 1 << 16;

static ALLOCATIONS: Mutex<Table> = Mutex::new(Table(BTreeMap::new()));
static POOLS: Mutex<Pools> = Mutex::new(Pools {
    blocks: Table(BTreeMap::new()),
    lingering: BTreeMap::new(),
});

/// The blocks into which caching allocators have divided allocations.
struct Pools {
    blocks: Table,
    /// Blocks that were freed while a queue had unfinished packets, which may still use them. For
    /// the queue and the block's start and end, this has the index of the first packet that may not.
    lingering: BTreeMap<(u64, u64, u64), u64>,
}

/// A kernel's dispatch packet.
#[derive(Clone, Copy, Default)]
pub struct Packet {
    pub queue: u64,
    pub index: u64,
}

#[derive(Clone, Copy)]
pub struct Allocation {
    pub start: u64,
    pub size: u64,
    freed: Option<Instant>,
}

impl Allocation {
    fn range(&self) -> Range<u64> {
        self.start..self.start + self.size
    }

    /// The number of bytes between this allocation and `address`.
    fn distance(&self, address: u64) -> u64 {
        let Range { start, end } = self.range();
        start.saturating_sub(address) + address.saturating_sub(end)
    }
}

/// An entry of a GPU's page table.
pub struct Mapped {
    pub range: Range<u64>,
    pub since: Instant,
}

/// An access that no live allocation holds.
pub struct Stray {
    pub is_after_free: bool,
    /// The allocation that was probably meant.
    pub nearest: Allocation,
}

/// Allocations by their start. A freed one stays until another takes its place.
struct Table(BTreeMap<u64, Allocation>);

impl Table {
    fn insert(&mut self, start: u64, size: u64) {
        while let Some(old) = self.at_or_below(start + size.max(1) - 1)
            && (old.range().end > start || old.start == start)
        {
            self.0.remove(&old.start);
        }
        let freed = None;
        self.0.insert(start, Allocation { start, size, freed });
    }

    fn free(&mut self, start: u64) -> Option<Range<u64>> {
        let allocation = self.0.get_mut(&start)?;
        allocation.freed.get_or_insert_with(Instant::now);
        Some(allocation.range())
    }

    fn at_or_below(&self, address: u64) -> Option<Allocation> {
        Some(*self.0.range(..=address).next_back()?.1)
    }

    fn live_around(&self, bytes: &Range<u64>) -> Option<Range<u64>> {
        let found = self.at_or_below(bytes.start)?;
        Some(found.range()).filter(|range| found.freed.is_none() && bytes.end <= range.end)
    }

    /// Blames the allocation that is nearest to `address`, of those that start in `area`. Ignores
    /// those that were freed before `since`, as their memory has been put to another use.
    fn blame(&self, address: u64, area: Range<u64>, since: Option<Instant>) -> Option<Stray> {
        let candidates = self.0.range(area).map(|(_, allocation)| *allocation);
        let candidates = candidates.filter(|it| it.freed.is_none() || it.freed > since);
        let is_after_free = |it: &Allocation| it.freed.is_some() && it.range().contains(&address);
        let nearest = candidates
            .min_by_key(|it| (!is_after_free(it), it.distance(address), it.freed.is_some()))?;
        Some(Stray {
            is_after_free: is_after_free(&nearest),
            nearest,
        })
    }
}

impl Pools {
    /// As [`check`], for `bytes` that are within the allocation `around`.
    fn check(
        &self,
        bytes: Range<u64>,
        around: Range<u64>,
        packet: Packet,
    ) -> Result<Range<u64>, Stray> {
        let lingering = (self.lingering.iter()).find_map(|(&(queue, start, end), &until)| {
            let may_use = queue == packet.queue && packet.index < until;
            (may_use && start <= bytes.start && bytes.end <= end).then_some(start..end)
        });
        match lingering.or_else(|| self.blocks.live_around(&bytes)) {
            Some(block) => Ok(block),
            None => (self.blocks.blame(bytes.start, around.clone(), None)).map_or(Ok(around), Err),
        }
    }
}

pub fn add(start: u64, size: u64) {
    lock(&ALLOCATIONS).insert(start, size);
}

pub fn free(start: u64) {
    let range = lock(&ALLOCATIONS).free(start).unwrap_or_default();
    let blocks = &mut lock(&POOLS).blocks.0;
    while let Some((&block, _)) = blocks.range(range.clone()).next() {
        blocks.remove(&block);
    }
}

pub fn add_block(start: u64, size: u64) {
    lock(&POOLS).blocks.insert(start, size);
}

/// `backlog` has each queue's unfinished packets.
pub fn free_block(start: u64, backlog: &[(u64, Range<u64>)]) {
    let mut pools = lock(&POOLS);
    pools.lingering.retain(|&(queue, ..), &mut until| {
        (backlog.iter()).any(|(busy, packets)| *busy == queue && packets.start < until)
    });
    if let Some(Range { start, end }) = pools.blocks.free(start) {
        for (queue, packets) in backlog {
            pools.lingering.insert((*queue, start, end), packets.end);
        }
    }
}

pub fn clear() {
    lock(&ALLOCATIONS).0.clear();
    lock(&POOLS).blocks.0.clear();
}

/// The size of the live allocation that starts here.
pub fn size_of(start: u64) -> Option<u64> {
    let allocation = *lock(&ALLOCATIONS).0.get(&start)?;
    allocation.freed.is_none().then_some(allocation.size)
}

/// Checks an access to `bytes`, which start in `mapped`. If it is allowed, returns the range around
/// it in which every access is.
pub fn check(
    bytes: Range<u64>,
    mapped: Option<Mapped>,
    packet: Packet,
) -> Result<Range<u64>, Stray> {
    let (table, address) = (lock(&ALLOCATIONS), bytes.start);
    if let Some(range) = table.live_around(&bytes) {
        return lock(&POOLS).check(bytes, range, packet);
    }
    match mapped {
        // A mapping with no allocation is HSA's own, or came from elsewhere: another process,
        // `hipHostRegister` or `hipMemMap`.
        Some(Mapped { range, since }) => {
            (table.blame(address, range.clone(), Some(since))).map_or(Ok(range), Err)
        }
        // This access faults anyway, but the report is better if it names the allocation.
        None => {
            let first = table.at_or_below(address).map_or(address, |it| it.start);
            let stray = table.blame(address, first..address.saturating_add(NEAR), None);
            let stray = stray.filter(|stray| stray.nearest.distance(address) < NEAR);
            stray.map_or(Ok(bytes), Err)
        }
    }
}
