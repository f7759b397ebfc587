//! Comparisons, for the scalar and the vector unit.

use half::f16;

use super::value::Type;
use crate::gpu::instructions::vector::operation::{Operation, op};

/// The outcomes under which a comparison holds.
#[derive(Clone, Copy)]
pub struct Condition(u32);

const LESS: u32 = 1;
const EQUAL: u32 = 2;
const GREATER: u32 = 4;
const UNORDERED: u32 = 8;

impl Condition {
    /// From the middle of a mnemonic, such as `nlt`.
    pub fn parse(name: &str) -> Option<Self> {
        Some(Self(match name {
            "f" => 0,
            "lt" => LESS,
            "eq" => EQUAL,
            "le" => LESS | EQUAL,
            "gt" => GREATER,
            "lg" | "ne" => LESS | GREATER,
            "ge" => GREATER | EQUAL,
            "o" => LESS | EQUAL | GREATER,
            "u" => UNORDERED,
            "t" | "tru" => u32::MAX,
            _ => !Self::parse(name.strip_prefix('n')?)?.0,
        }))
    }

    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let bit = |outcome: bool, bit: u32| if outcome { bit } else { 0 };
        let ordered = bit(a < b, LESS) | bit(a == b, EQUAL) | bit(a > b, GREATER);
        self.0 & (ordered | bit(ordered == 0, UNORDERED)) != 0
    }

    pub fn of_vectors(self, kind: Type) -> Option<Operation> {
        macro_rules! on {
            ($type:ty) => {
                op(move |a: $type, b: $type| self.holds(a, b))
            };
        }
        Some(match kind {
            Type::Unsigned(16) => on!(u16),
            Type::Unsigned(32) => on!(u32),
            Type::Unsigned(64) => on!(u64),
            Type::Signed(16) => on!(i16),
            Type::Signed(32) => on!(i32),
            Type::Signed(64) => on!(i64),
            Type::Float(16) => on!(f16),
            Type::Float(32) => on!(f32),
            Type::Float(64) => on!(f64),
            _ => return None,
        })
    }
}
