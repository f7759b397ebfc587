//! For each place in memory, the accesses with which a later one could race.

use super::order::Order;
use super::role::Effect;

/// What a write races with, if nothing orders the two.
#[derive(Clone, Copy, PartialEq)]
enum Conflicts {
    Nothing = 0,
    Loads = 1,
    Stores = 2,
    Both = 3,
}

/// One lane's access.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    /// 0 if there was no access.
    pub turn: u32,
    /// From the top: 24 bits of the instruction's offset in words, 6 of the lane, and 2 of
    /// [`Conflicts`].
    bits: u32,
}

impl Mark {
    /// An access by lane 0. `offset` is the instruction's distance in bytes from the kernel's entry.
    #[inline(always)]
    pub fn new(turn: u32, offset: i32) -> Self {
        let bits = (offset >> 2 << 8) as u32;
        Self { turn, bits }
    }

    pub fn offset(self) -> i32 {
        self.bits as i32 >> 8 << 2
    }

    pub fn lane(self) -> usize {
        self.bits as usize >> 2 & 63
    }

    pub fn is_write(self) -> bool {
        self.has(Conflicts::Both)
    }

    fn with(self, conflicts: Conflicts) -> Self {
        let bits = self.bits | conflicts as u32;
        Self { bits, ..self }
    }

    fn has(self, conflicts: Conflicts) -> bool {
        self.bits & conflicts as u32 != 0
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Mark,
    read: Mark,
}

/// One lane's access, as the cells that it covers see it.
#[derive(Clone, Copy)]
pub struct Touch {
    pub mark: Mark,
    pub effect: Effect,
    pub is_shared: bool,
    /// The bits that it changed.
    pub changes: u128,
}

impl Touch {
    /// The same access by another lane than 0. `changes` has an entry for each lane.
    #[inline(always)]
    pub fn by(mut self, lane: usize, changes: &[u128; 64]) -> Self {
        self.mark.bits |= (lane as u32) << 2;
        if self.effect != Effect::Load {
            self.changes = changes[lane];
        }
        self
    }
}

impl Cell {
    /// Records an access, and returns an earlier one that races with it.
    #[inline(always)]
    fn touch(&mut self, touch: Touch, changes: bool, order: &Order) -> Option<Mark> {
        let (Self { write, read }, mark) = (*self, touch.mark);
        let is_unordered = |earlier: Mark| !order.precedes(earlier.turn, touch.is_shared);
        // Shared memory has no value before its first write, whatever bits were left there.
        let changes = changes || touch.is_shared && write.turn == 0;
        match touch.effect {
            // Of two unordered reads, the older is kept. The wave of the newer one is running,
            // so it is the likelier to write next, and its own read would not race with that.
            Effect::Load => {
                if !is_unordered(read) {
                    self.read = mark;
                }
                (write.has(Conflicts::Loads) && is_unordered(write)).then_some(write)
            }
            Effect::Store if changes => {
                self.write = mark.with(Conflicts::Both);
                let other = (write.has(Conflicts::Stores) && is_unordered(write)).then_some(write);
                other.or_else(|| is_unordered(read).then_some(read))
            }
            // A store of the value that is there matters only to a store of another value.
            Effect::Store => {
                if write.turn != mark.turn {
                    self.write = mark.with(Conflicts::Stores);
                }
                None
            }
            Effect::Sum if changes => {
                if !(write.has(Conflicts::Loads) && is_unordered(write)) {
                    self.write = mark.with(Conflicts::Loads);
                }
                is_unordered(read).then_some(read)
            }
            Effect::Atomic { writes: true, .. } if write.turn == 0 => {
                self.write = mark.with(Conflicts::Nothing);
                None
            }
            Effect::Sum | Effect::Atomic { .. } => None,
        }
    }
}

/// The cells of a piece of memory. Each covers a word, until a narrower access splits them all.
#[derive(Default)]
pub struct Shadow {
    /// A cell covers `1 << shift` bytes.
    shift: u32,
    cells: Vec<Cell>,
}

impl Shadow {
    /// Forgets all accesses, and covers `size` bytes.
    pub fn reset(&mut self, size: usize) {
        self.shift = 2;
        self.cells.clear();
        self.cells.resize(size.div_ceil(4), Cell::default());
    }

    #[cold]
    fn split(&mut self) {
        self.cells = self.cells.iter().flat_map(|&cell| [cell; 2]).collect();
        self.shift -= 1;
    }

    #[inline(always)]
    fn cells(&mut self, start: usize, size: usize) -> &mut [Cell] {
        while (start | size) & ((1 << self.shift) - 1) != 0 {
            self.split();
        }
        let range = start >> self.shift..(start + size) >> self.shift;
        self.cells.get_mut(range).unwrap_or_default()
    }

    /// Whether none of these bytes was written. One is enough, since compilers copy the padding of
    /// a struct along with its fields.
    #[inline(always)]
    pub fn is_unwritten(&mut self, start: usize, size: usize) -> bool {
        matches!(self.cells(start, size), cells @ [_, ..] if cells.iter().all(|it| it.write.turn == 0))
    }

    /// Whether this word was written before turn `horizon` and has been read since. Another read
    /// then neither races nor needs recording.
    #[inline(always)]
    pub fn is_being_read(&self, start: usize, horizon: u32) -> bool {
        let is_so = |it: &Cell| (1..horizon).contains(&it.write.turn) && it.read.turn >= horizon;
        self.shift == 2 && start.is_multiple_of(4) && self.cells.get(start / 4).is_some_and(is_so)
    }

    /// Records an access, and returns an earlier one that races with it.
    #[inline(always)]
    pub fn touch(
        &mut self,
        start: usize,
        size: usize,
        touch: Touch,
        order: &Order,
    ) -> Option<Mark> {
        let cells = self.cells(start, size);
        if let [cell] = cells {
            return cell.touch(touch, touch.changes != 0, order);
        }
        let (mut race, mut changes) = (None, touch.changes);
        let bits = 8 << self.shift;
        for cell in self.cells(start, size) {
            race = race.or(cell.touch(touch, changes as u32 & u32::MAX >> (32 - bits) != 0, order));
            changes >>= bits;
        }
        race
    }
}
