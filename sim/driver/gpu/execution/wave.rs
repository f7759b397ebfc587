//! The state of a wave, and of the compute unit on which its workgroup runs.

use super::code_object::Kernel;
use crate::gpu::decode::syntax::Place;
use crate::gpu::instructions::grid_barrier::{GridBarriers, Ticket};
use crate::gpu::instructions::memory::address::{Addresses, Memories};
use crate::gpu::instructions::mode::Mode;

// Scalar registers that have names.
pub const FLAT_SCRATCH: usize = 102;
pub const VCC: usize = 106;
/// The first of the trap handler's registers, in which gfx12 passes the workgroup's id.
pub const TTMP: usize = 108;
pub const M0: usize = 124;
pub const EXEC: usize = 126;
/// Where `a0` lies among the vector registers.
pub const ACCUMULATORS: usize = 256;
/// Registers from here on have no name. They hold sources that were changed on their way in.
pub const SPARE: usize = 2 * ACCUMULATORS;

/// A word for each lane.
pub type Register = [u32; 64];
/// The low words, then the high ones.
pub type Pair = [Register; 2];

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Running,
    /// It waits for someone else, so others should run.
    Sleeping,
    AtBarrier,
    AtGridBarrier(Ticket),
    Ended,
}

pub struct Wave {
    pub state: State,
    /// The address of the next instruction.
    pub pc: u64,
    pub scc: bool,
    pub mode: Mode,
    pub sgprs: [u32; 128],
    pub vgprs: Vec<Register>,
    /// 32 or 64.
    pub width: usize,
    /// The operands to which `M0` is added: a bit for each source, then the destination's.
    pub indexed: u8,
    /// Each lane's private memory, one after another.
    pub private: Vec<u8>,
}

impl Wave {
    pub fn new() -> Self {
        Self {
            state: State::Ended,
            pc: 0,
            scc: false,
            mode: Mode::default(),
            sgprs: [0; 128],
            vgprs: vec![[0; 64]; SPARE + 6],
            width: 64,
            indexed: 0,
            private: Vec::new(),
        }
    }

    /// A pair of scalar registers, as a bit for each lane.
    #[inline]
    pub fn mask(&self, first: usize) -> u64 {
        self.read(Place::Scalar(first, 2), 0) & u64::MAX >> (64 - self.width)
    }

    /// A mask's registers at this wave's width. From gfx10 on, comgr names those of 32 lanes.
    #[inline]
    pub fn mask_place(&self, place: Place) -> Place {
        match place {
            Place::Scalar(first, _) => Place::Scalar(first, self.width / 32),
            _ => place,
        }
    }

    #[inline]
    pub fn exec(&self) -> u64 {
        self.mask(EXEC)
    }

    #[inline(always)]
    pub fn pair(&self, first: usize) -> &Pair {
        &self.vgprs[first..first + 2].as_chunks().0[0]
    }

    /// An operand's first vector register, or zeros if it has none.
    pub fn words(&self, place: Place) -> &Register {
        match place {
            Place::Vector(first, _) => &self.vgprs[first],
            _ => &[0; 64],
        }
    }

    /// The first 64 bits of an operand.
    #[inline(always)]
    pub fn read(&self, place: Place, lane: usize) -> u64 {
        match place {
            Place::Scalar(first, 1) => self.sgprs[first].into(),
            Place::Scalar(first, _) => join(self.sgprs[first + 1], self.sgprs[first]),
            Place::Vector(first, 1) => self.vgprs[first][lane].into(),
            Place::Vector(first, _) => join(self.vgprs[first + 1][lane], self.vgprs[first][lane]),
            Place::Constant(bits) => bits,
            Place::Nowhere => 0,
        }
    }

    #[inline(always)]
    pub fn write(&mut self, place: Place, lane: usize, bits: u64) {
        let (low, high) = (bits as u32, (bits >> 32) as u32);
        match place {
            Place::Scalar(first, 1) => self.sgprs[first] = low,
            Place::Scalar(first, _) => (self.sgprs[first], self.sgprs[first + 1]) = (low, high),
            Place::Vector(first, 1) => self.vgprs[first][lane] = low,
            Place::Vector(first, _) => {
                (self.vgprs[first][lane], self.vgprs[first + 1][lane]) = (low, high);
            }
            Place::Constant(_) | Place::Nowhere => {}
        }
    }
}

#[inline(always)]
pub fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// The numbers of the lanes in a mask.
#[inline]
pub fn lanes(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % 64);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// What a wave's instructions use outside the wave.
pub struct Unit {
    pub memories: Memories,
    pub kernel: Kernel,
    pub grid_barriers: GridBarriers,
    /// Room for the parts of a memory instruction.
    pub addresses: [Addresses; 4],
    /// Room for a vector instruction's result, or for each of its halves.
    pub results: [Pair; 2],
}
