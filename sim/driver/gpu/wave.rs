//! The state of a wave, and of the compute unit on which its workgroup runs.

use super::syntax::Place;
use crate::memory::Tlb;

// Scalar registers that have names.
pub const FLAT_SCRATCH: usize = 102;
pub const VCC: usize = 106;
pub const M0: usize = 124;
pub const EXEC: usize = 126;
/// Where `a0` lies among the vector registers.
pub const ACCUMULATORS: usize = 256;

/// One value for each lane.
pub type Lanes = [u64; 64];

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Running,
    /// It waits for someone else, so others should run.
    Sleeping,
    AtBarrier,
    Ended,
}

pub struct Wave {
    pub state: State,
    /// The address of the next instruction.
    pub pc: u64,
    pub scc: bool,
    pub sgprs: [u32; 128],
    pub vgprs: Vec<[u32; 64]>,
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
            sgprs: [0; 128],
            vgprs: vec![[0; 64]; 2 * ACCUMULATORS],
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

    /// The first 64 bits of an operand.
    #[inline]
    pub fn read(&self, place: Place, lane: usize) -> u64 {
        let join = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        match place {
            Place::Scalar(first, 1) => self.sgprs[first].into(),
            Place::Scalar(first, _) => join(self.sgprs[first], self.sgprs[first + 1]),
            Place::Vector(first, 1) => self.vgprs[first][lane].into(),
            Place::Vector(first, _) => join(self.vgprs[first][lane], self.vgprs[first + 1][lane]),
            Place::Constant(bits) => bits,
            Place::Nowhere => 0,
        }
    }

    #[inline]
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

/// The numbers of the lanes in a mask.
#[inline]
pub fn lanes(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % 64);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// What the waves of a workgroup share.
pub struct Unit {
    pub memory: Tlb,
    pub lds: Vec<u8>,
    /// Room for a vector instruction's sources and results.
    pub sources: [Lanes; 3],
    pub results: [Lanes; 2],
}
