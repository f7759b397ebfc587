//! Checks the accesses of one dispatch.
//!
//! Races are looked for only within a dispatch. Kernels on different queues may be ordered by the
//! host, in ways that the driver cannot see.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;

use super::allocations::{self, Packet};
use super::code;
use super::finding::{Finding, Site};
use super::order::{Order, Seen, WaveId};
use super::role::{Effect, Role};
use super::shadow::{Mark, Shadow, Touch};
use crate::pages::Tlb;

/// The bytes of global memory that one [`Shadow`] covers.
const PIECE: u64 = 1024;
/// With this many pieces, which take from 256 MiB to 1 GiB, the checker forgets them all.
const MAX_PIECES: usize = 1 << 16;
/// The number of allocations whose bounds are kept at hand.
const MAX_ALLOWED: usize = 32;

/// What the checker knows of a workgroup.
#[derive(Default)]
pub struct Group {
    number: u32,
    /// For each wave.
    seen: Vec<Seen>,
    shared: Shadow,
    shared_bytes: usize,
    /// This is held back until the next barrier. If another wave writes the place before that, the
    /// bug is a missing barrier, and is better reported as a race.
    unwritten: Option<Finding>,
}

/// The standard hasher would take longer than the check itself.
#[derive(Default)]
struct PieceHasher(u64);

impl Hasher for PieceHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, number: u64) {
        self.0 = (self.0 ^ number)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(26);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

pub struct Checker {
    pub is_on: bool,
    pub finds_races: bool,
    /// The running workgroup.
    pub group: Group,
    /// The address and the role of the running instruction.
    pub instruction: (u64, Role),
    /// For each lane, the bits that the running store has changed.
    pub changes: [u128; 64],
    entry: u64,
    packet: Packet,
    order: Order,
    global: HashMap<u64, Shadow, BuildHasherDefault<PieceHasher>>,
    /// Ranges of global memory in which any access is in bounds.
    allowed: Vec<Range<u64>>,
    finding: Option<Finding>,
}

impl Checker {
    pub fn new() -> Self {
        Self {
            is_on: false,
            finds_races: false,
            group: Group::default(),
            instruction: (0, Role::default()),
            changes: [0; 64],
            entry: 0,
            packet: Packet::default(),
            order: Order::default(),
            global: HashMap::default(),
            allowed: Vec::new(),
            finding: None,
        }
    }

    /// `entry` is the kernel's first instruction. The kernels with which HSA copies have no code
    /// object, so they are not checked either.
    pub fn start_dispatch(&mut self, entry: u64, packet: Packet) {
        self.is_on = code::at(entry).is_some_and(|code| !code.is_amds);
        (self.finds_races, self.entry, self.finding) = (true, entry, None);
        self.packet = packet;
        self.order.start_dispatch();
        self.allowed.clear();
    }

    pub fn end_dispatch(&mut self) {
        self.global = HashMap::default();
    }

    pub fn start_group(&self, group: &mut Group, number: u32, waves: usize, shared_bytes: usize) {
        if self.is_on {
            (group.number, group.shared_bytes, group.unwritten) = (number, shared_bytes, None);
            group.seen.clear();
            group.seen.resize(waves, Seen::default());
            group.shared.reset(shared_bytes);
        }
    }

    pub fn start_turn(&mut self, wave: usize) {
        if self.is_on {
            let (group, seen) = (self.group.number, self.group.seen[wave]);
            let wave = wave as u32;
            self.order.start_turn(WaveId { group, wave }, seen);
        }
    }

    /// Called when every wave of the running workgroup has reached a barrier or has ended.
    pub fn open_barrier(&mut self) {
        if self.is_on {
            let (grid, group) = (self.group_has_seen(), self.order.turn + 1);
            self.group.seen.fill(Seen { grid, group });
            self.release_unwritten();
        }
    }

    pub fn open_grid_barrier(&mut self) {
        if self.is_on {
            self.order.open_grid_barrier();
        }
    }

    /// Stops holding back a read of shared memory that was never written.
    pub fn release_unwritten(&mut self) {
        self.finding = self.finding.take().or(self.group.unwritten.take());
    }

    /// The first finding since the last call.
    pub fn take_finding(&mut self) -> Option<Finding> {
        self.finding.take()
    }

    fn group_has_seen(&self) -> u32 {
        let seen = self.group.seen.iter().map(|seen| seen.grid);
        seen.max().unwrap_or(0)
    }

    /// Only the waves of one workgroup can signal through shared memory, but they pass on what they
    /// have seen of the others.
    fn acquire(&mut self, is_shared: bool) {
        let group = self.order.turn;
        let grid = match is_shared {
            true => self.group_has_seen().max(self.order.seen.grid),
            false => group,
        };
        self.order.seen = Seen { grid, group };
        self.group.seen[self.order.running.wave as usize] = self.order.seen;
    }

    fn site(&self, lane: usize, writes: bool) -> Site {
        let (wave, pc) = (self.order.running, self.instruction.0);
        Site {
            wave,
            lane,
            pc,
            writes,
        }
    }

    /// The running instruction's site, and that of the earlier access.
    fn sites(&self, lane: usize, writes: bool, earlier: Mark) -> [Site; 2] {
        let other = Site {
            wave: self.order.owner(earlier.turn),
            lane: earlier.lane(),
            pc: self.entry.wrapping_add_signed(earlier.offset().into()),
            writes: earlier.is_write(),
        };
        [self.site(lane, writes), other]
    }

    /// The running instruction's access, for any lane.
    #[inline(always)]
    fn touch(&self, effect: Effect, is_shared: bool) -> Touch {
        let offset = self.instruction.0.wrapping_sub(self.entry) as i32;
        Touch {
            mark: Mark::new(self.order.turn, offset),
            effect,
            is_shared,
            changes: 0,
        }
    }

    /// Checks an instruction's accesses to shared memory, given as lanes and addresses.
    pub fn check_shared(
        &mut self,
        lanes: impl Iterator<Item = (usize, u64)>,
        size: usize,
        writes: bool,
    ) {
        // Most accesses are loads, so their loop is compiled apart.
        match self.instruction.1.effect(writes) {
            Effect::Load => self.shared_as(Effect::Load, lanes, size, writes),
            effect => self.shared_as(effect, lanes, size, writes),
        }
        if self.instruction.1.acquires {
            self.acquire(true);
        }
    }

    #[inline(always)]
    fn shared_as(
        &mut self,
        effect: Effect,
        lanes: impl Iterator<Item = (usize, u64)>,
        size: usize,
        writes: bool,
    ) {
        let reads = !matches!(effect, Effect::Store | Effect::Atomic { reads: false, .. });
        let touch = self.touch(effect, true);
        let (length, mut last) = (self.group.shared_bytes, u64::MAX);
        for (lane, address) in lanes {
            if std::mem::replace(&mut last, address) == address && !writes {
                continue;
            }
            let (address, start) = (address as u32, address as u32 as usize);
            if start + size > length {
                let finding =
                    Finding::outside_shared(self.site(lane, writes), address, size, length);
                self.finding.get_or_insert(finding);
                return;
            }
            let mut words = (start..start + size).step_by(4);
            if effect == Effect::Load
                && words.all(|word| self.group.shared.is_being_read(word, self.order.seen.group))
            {
                continue;
            }
            if reads
                && self.group.shared.is_unwritten(start, size)
                && self.group.unwritten.is_none()
            {
                let finding = Finding::unwritten(self.site(lane, writes), address, size, length);
                self.group.unwritten = Some(finding);
            }
            let touch = touch.by(lane, &self.changes);
            if let Some(earlier) = self.group.shared.touch(start, size, touch, &self.order)
                && self.finds_races
                && self.finding.is_none()
            {
                let sites = self.sites(lane, writes, earlier);
                self.finding = Some(Finding::shared_race(sites, address, size, length));
            }
        }
    }

    /// Checks that an instruction's accesses to global memory are in bounds, but for their last
    /// `spare` bytes.
    pub fn check_bounds(
        &mut self,
        memory: &mut Tlb,
        lanes: impl Iterator<Item = (usize, u64)>,
        size: usize,
        spare: usize,
        writes: bool,
    ) {
        let mut allowed = 0..0;
        for (lane, address) in lanes {
            let bytes = address..address.saturating_add((size - spare) as u64);
            if !holds(&allowed, &bytes) {
                match self.allowed_around(memory, bytes, size, self.site(lane, writes)) {
                    Some(range) => allowed = range,
                    None => return,
                }
            }
        }
    }

    fn allowed_around(
        &mut self,
        memory: &mut Tlb,
        bytes: Range<u64>,
        size: usize,
        site: Site,
    ) -> Option<Range<u64>> {
        if let Some(range) = self.allowed.iter().find(|range| holds(range, &bytes)) {
            return Some(range.clone());
        }
        let address = bytes.start;
        let mapped = memory.mapped(address);
        let unmapped_on = mapped.is_none().then_some(memory.gpu.id);
        let in_code = code::at(address).map(|code| Ok(code.range.clone()));
        match in_code.unwrap_or_else(|| allocations::check(bytes, mapped, self.packet)) {
            Ok(range) => {
                self.allowed.truncate(MAX_ALLOWED - 1);
                self.allowed.insert(0, range.clone());
                Some(range)
            }
            Err(stray) => {
                let finding = Finding::stray(site, address, size, stray, unmapped_on);
                self.finding.get_or_insert(finding);
                None
            }
        }
    }

    /// Checks an instruction's accesses to global memory for races.
    pub fn check_global(
        &mut self,
        memory: &mut Tlb,
        lanes: impl Iterator<Item = (usize, u64)>,
        size: usize,
        writes: bool,
    ) {
        if self.global.len() >= MAX_PIECES {
            self.global.clear();
        }
        let race = match self.instruction.1.effect(writes) {
            _ if !self.finds_races => None,
            Effect::Atomic { .. } => None,
            Effect::Load => self.global_as(Effect::Load, lanes, size),
            effect => self.global_as(effect, lanes, size),
        };
        if let Some((lane, address, earlier)) = race {
            let sites = self.sites(lane, writes, earlier);
            let around = self.allowed_around(memory, address..address + 1, size, sites[0]);
            let finding = around.map(|around| Finding::global_race(sites, address, size, around));
            self.finding = self.finding.take().or(finding);
        }
        if self.instruction.1.acquires {
            self.acquire(false);
        }
    }

    /// Returns the lane and the address of the first race, and the earlier access.
    #[inline(always)]
    fn global_as(
        &mut self,
        effect: Effect,
        lanes: impl Iterator<Item = (usize, u64)>,
        size: usize,
    ) -> Option<(usize, u64, Mark)> {
        let touch = self.touch(effect, false);
        let (mut last, mut piece, mut shadow) = (u64::MAX, u64::MAX, &mut Shadow::default());
        for (lane, address) in lanes {
            if std::mem::replace(&mut last, address) == address && effect == Effect::Load {
                continue;
            }
            if piece != address / PIECE {
                piece = address / PIECE;
                shadow = self.global.entry(piece).or_insert_with(|| {
                    let mut shadow = Shadow::default();
                    shadow.reset(PIECE as usize);
                    shadow
                });
            }
            // Of a misaligned access that spans two pieces, only the first part is checked.
            let start = (address % PIECE) as usize;
            let inside = size.min(PIECE as usize - start);
            let touch = touch.by(lane, &self.changes);
            if let Some(earlier) = shadow.touch(start, inside, touch, &self.order) {
                return Some((lane, address, earlier));
            }
        }
        None
    }
}

#[inline(always)]
fn holds(range: &Range<u64>, bytes: &Range<u64>) -> bool {
    range.start <= bytes.start && bytes.end <= range.end
}
