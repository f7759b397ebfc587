//! Computes a matrix instruction's result, for one block or several.
//!
//! Sums are kept in an `f64` and rounded once, so the last bits may differ from a GPU's.

use half::{bf16, f16};

use super::layout::{Layout, Slot};
use crate::gpu::decode::syntax::Place;
use crate::gpu::execution::wave::{Register, Wave};
use crate::gpu::instructions::float_format::{FloatFormat, scale};
use crate::gpu::instructions::value::{Float, Type, Value, read_field};

#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    /// An integer, or a float of IEEE 754.
    Plain(Type),
    Bf16,
    /// An `f32` of which ten bits of the fraction count.
    Xf32,
    /// A float of 8 bits or fewer.
    Small(FloatFormat),
}

impl Element {
    /// `signed` is for the integers whose name leaves that open.
    pub fn parse(name: &str, signed: bool, version: u32) -> Option<Self> {
        let integer = if signed { Type::Signed } else { Type::Unsigned };
        Some(match name {
            "bf16" => Self::Bf16,
            "xf32" => Self::Xf32,
            "fp8" | "bf8" | "fp6" | "bf6" | "fp4" => {
                Self::Small(FloatFormat::parse(name, version)?)
            }
            "iu8" => Self::Plain(integer(8)),
            "iu4" => Self::Plain(integer(4)),
            _ => Self::Plain(Type::parse(name)?),
        })
    }

    pub fn bits(self) -> usize {
        match self {
            Self::Plain(kind) => kind.bits() as usize,
            Self::Bf16 => 16,
            Self::Xf32 => 32,
            Self::Small(format) => format.bits(),
        }
    }

    #[inline(always)]
    fn value(self, bits: u64) -> f64 {
        match self {
            Self::Plain(Type::Float(16)) => f16::load(bits).to_f64(),
            Self::Plain(Type::Float(32)) => f32::load(bits).into(),
            Self::Plain(Type::Float(_)) => f64::load(bits),
            Self::Plain(kind) => kind.extend(bits) as i64 as f64,
            Self::Bf16 => f32::load(bits << 16).into(),
            Self::Xf32 => f32::load(bits & !0x1fff).into(),
            Self::Small(format) => format.value(bits as u32),
        }
    }

    #[inline(always)]
    fn round(self, value: f64, clamp: bool) -> u64 {
        match self {
            Self::Plain(kind @ Type::Float(_)) => kind.round(value),
            Self::Bf16 => bf16::nearest(value).store(),
            _ if clamp => (value as i32).store(),
            _ => value as i64 as u64,
        }
    }
}

/// One of the matrices.
#[derive(Clone, Copy)]
pub struct Operand {
    pub place: Place,
    pub element: Element,
    /// 1 or -1.
    pub sign: f64,
}

impl Operand {
    #[inline(always)]
    fn read(self, wave: &Wave, slots: &[Slot]) -> Vec<f64> {
        let Place::Vector(first, _) = self.place else {
            let value = match self.element {
                Element::Bf16 => Element::Xf32,
                element => element,
            };
            return vec![self.sign * value.value(wave.read(self.place, 0)); slots.len()];
        };
        let (registers, bits) = (&wave.vgprs[first..], self.element.bits());
        let value = |slot: &Slot| {
            let (lane, bit) = (usize::from(slot.lane), usize::from(slot.index) * bits);
            self.sign * self.element.value(read_field(registers, lane, bit, bits))
        };
        slots.iter().map(value).collect()
    }
}

/// For each element of a sparse A, two bits in the same lane say which of four columns it is in.
#[derive(Clone, Copy)]
pub struct Sparsity {
    pub place: Place,
    /// A register has room for the indices of several instructions. This chooses among them.
    pub set: usize,
}

/// An 8-bit exponent in each lane, by which 32 elements of a row of A or a column of B are scaled.
#[derive(Clone, Copy)]
pub struct Scale {
    pub place: Place,
    pub bit: u32,
}

pub struct Instruction {
    /// For waves of 32 and of 64.
    pub layouts: [Layout; 2],
    pub sources: [Operand; 3],
    pub sparsity: Option<Sparsity>,
    pub scales: Option<[Scale; 2]>,
    pub result: usize,
    pub clamp: bool,
}

impl Instruction {
    /// It pays no heed to EXEC.
    #[inline(always)]
    pub fn run(&self, wave: &mut Wave) {
        let layout = &self.layouts[wave.width / 64];
        let ([m, n, k], [a, b, c]) = (layout.shape, self.sources);
        let (mut a, mut b) = (a.read(wave, &layout.a), b.read(wave, &layout.b));
        let mut d = c.read(wave, &layout.d);
        if let Some([of_a, of_b]) = self.scales {
            let factor = |of: Scale, outer: usize, inner: usize| {
                scale((wave.read(of.place, outer + inner / 32 * m) >> of.bit) as u8)
            };
            for (number, (a, b)) in a.iter_mut().zip(&mut b).enumerate() {
                *a *= factor(of_a, number / k, number % k);
                *b *= factor(of_b, number % n, number / n);
            }
        }
        let add = |sums: &mut [f64], a: f64, b: &[f64]| {
            for (sum, b) in sums.iter_mut().zip(b) {
                *sum = a.mul_add(*b, *sum);
            }
        };
        if let Some(Sparsity { place, set }) = self.sparsity {
            let in_lane = layout.a.iter().filter(|slot| slot.lane == 0).count();
            for (number, (&a, slot)) in a.iter().zip(&layout.a).enumerate() {
                let bit = 2 * (set * in_lane + usize::from(slot.index)) % 32;
                let chosen = wave.read(place, slot.lane.into()) as usize >> bit & 3;
                let (row, inner) = (2 * number / k, 2 * number % k / 4 * 4 + chosen);
                add(&mut d[row * n..][..n], a, &b[inner * n..]);
            }
        } else {
            for (row, (sums, a)) in d.chunks_exact_mut(n).zip(a.chunks_exact(k)).enumerate() {
                for (&a, b) in a.iter().zip(b[row / m * k * n..].chunks_exact(n)) {
                    add(sums, a, b);
                }
            }
        }
        let registers = &mut wave.vgprs[self.result..];
        for (&slot, &sum) in layout.d.iter().zip(&d) {
            write(registers, slot, c.element, c.element.round(sum, self.clamp));
        }
    }
}

#[inline(always)]
fn write(registers: &mut [Register], slot: Slot, element: Element, bits: u64) {
    let (lane, index) = (usize::from(slot.lane), usize::from(slot.index));
    match element.bits() {
        16 => {
            let (word, shift) = (&mut registers[index / 2][lane], index % 2 * 16);
            *word = *word & !(0xffff << shift) | (bits as u32) << shift;
        }
        32 => registers[index][lane] = bits as u32,
        _ => {
            registers[2 * index][lane] = bits as u32;
            registers[2 * index + 1][lane] = (bits >> 32) as u32;
        }
    }
}
