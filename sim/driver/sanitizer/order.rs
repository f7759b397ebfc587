//! Which earlier accesses of a dispatch happen before those of the running wave.
//!
//! Waves run in turns, which are numbered from 1, and an access is dated by its turn. Barriers are
//! followed exactly. A wave that reads with an atomic is taken to have synchronized with all that
//! came before. That can hide a race, but never reports one in a lock or another such protocol.

#[derive(Clone, Copy, Default, PartialEq)]
pub struct WaveId {
    /// The workgroup's number, in the order of launch.
    pub group: u32,
    pub wave: u32,
}

/// The turns before which a wave has synchronized with every access.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    /// For accesses by any wave.
    pub grid: u32,
    /// For accesses by the waves of its own workgroup. Never less than `grid`.
    pub group: u32,
}

#[derive(Default)]
pub struct Order {
    /// The wave that ran in each turn. Turn 0 stands for "never".
    owners: Vec<WaveId>,
    /// The first turn since a grid barrier last opened.
    floor: u32,
    pub turn: u32,
    pub running: WaveId,
    pub seen: Seen,
}

impl Order {
    pub fn start_dispatch(&mut self) {
        *self = Self {
            owners: vec![WaveId::default()],
            floor: 1,
            ..Self::default()
        };
    }

    pub fn start_turn(&mut self, wave: WaveId, seen: Seen) {
        (self.turn, self.running) = (self.owners.len() as u32, wave);
        self.owners.push(wave);
        self.seen = Seen {
            grid: seen.grid.max(self.floor),
            group: seen.group.max(self.floor),
        };
    }

    pub fn open_grid_barrier(&mut self) {
        self.floor = self.turn + 1;
        self.start_turn(self.running, self.seen);
    }

    pub fn owner(&self, turn: u32) -> WaveId {
        self.owners[turn as usize]
    }

    /// Whether an access in this turn happens before what the running wave does now.
    #[inline(always)]
    pub fn precedes(&self, turn: u32, is_shared: bool) -> bool {
        let horizon = if is_shared {
            self.seen.group
        } else {
            self.seen.grid
        };
        turn < horizon || turn == self.turn || {
            let owner = self.owner(turn);
            owner == self.running || owner.group == self.running.group && turn < self.seen.group
        }
    }
}
