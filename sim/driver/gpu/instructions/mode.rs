//! The bits of a wave's `MODE` register that change the results of arithmetic.

use super::float_format::Rounding;
use super::value::Type;

/// `Mode::default()` rounds to nearest and overflows to infinity.
#[derive(Clone, Copy, Default)]
pub struct Mode(pub u32);

impl Mode {
    const ROUNDS_F32: u32 = 0b0011;
    const ROUNDS_F16_AND_F64: u32 = 0b1100;
    /// `FP16_OVFL`, which covers the narrower floats too.
    const SATURATES: u32 = 1 << 23;
    /// The bits that are simulated.
    pub const KNOWN: u32 = Self::ROUNDS_F32 | Self::ROUNDS_F16_AND_F64 | Self::SATURATES;

    /// What a wave starts with, from `compute_pgm_rsrc1` of its kernel's descriptor.
    pub fn at_launch(resources: u32) -> Self {
        Self((resources >> 12 & 15) | ((resources >> 26 & 1) * Self::SATURATES))
    }

    /// The bits on which a result of this type depends.
    pub fn affecting(result: Type) -> u32 {
        match result {
            Type::Float(16) => Self::ROUNDS_F16_AND_F64 | Self::SATURATES,
            Type::Float(32) => Self::ROUNDS_F32,
            Type::Float(_) => Self::ROUNDS_F16_AND_F64,
            _ => 0,
        }
    }

    pub fn saturates(self) -> bool {
        self.0 & Self::SATURATES != 0
    }

    pub fn rounding(self, result: Type) -> Rounding {
        use Rounding::{Down, Nearest, TowardsZero, Up};
        let shift = if result.bits() == 32 { 0 } else { 2 };
        [Nearest, Up, Down, TowardsZero][self.0 as usize >> shift & 3]
    }
}
