//! The matrix instructions, MFMA and WMMA: `D = A × B + C`, for one block or several.
//!
//! The layouts are those of AMD's matrix instruction calculator. Sums are kept in an `f64` and
//! rounded once, so the last bits may differ from a GPU's.

use half::{bf16, f16};

use super::value::{Float, Type, Value};
use crate::gpu::decode::syntax::{Place, Syntax};
use crate::gpu::execution::simd::wide;
use crate::gpu::execution::wave::{Register, Wave, join};
use crate::gpu::{Action, on_wave};

#[derive(Clone, Copy, PartialEq)]
enum Element {
    /// An integer, or a float of IEEE 754.
    Plain(Type),
    Bf16,
    /// An `f32` of which ten bits of the fraction count.
    Xf32,
    /// gfx942's floats of a byte, with this many bits of fraction.
    Byte(u32),
}

impl Element {
    /// `signed` is for the integers whose name leaves that open.
    fn parse(name: &str, signed: bool) -> Option<Self> {
        let integer = if signed { Type::Signed } else { Type::Unsigned };
        Some(match name {
            "bf16" => Self::Bf16,
            "xf32" => Self::Xf32,
            "fp8" => Self::Byte(3),
            "bf8" => Self::Byte(2),
            "iu8" => Self::Plain(integer(8)),
            "iu4" => Self::Plain(integer(4)),
            _ => Self::Plain(Type::parse(name)?),
        })
    }

    fn bits(self) -> usize {
        match self {
            Self::Plain(kind) => kind.bits() as usize,
            Self::Bf16 => 16,
            Self::Xf32 => 32,
            Self::Byte(_) => 8,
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
            Self::Byte(fraction) => {
                crate::gpu::instructions::vector::byte_float::value(bits as u8, fraction).into()
            }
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

/// An element's lane, and its number among that lane's elements.
#[derive(Clone, Copy)]
struct Slot {
    lane: u8,
    index: u8,
}

/// Where the elements are, block by block and row by row.
struct Layout {
    /// A is `m × k`, and B is `k × n`.
    shape: [usize; 3],
    a: Vec<Slot>,
    b: Vec<Slot>,
    d: Vec<Slot>,
}

/// The slots of all blocks. `place` gives the lane and the index from block, row and column.
fn slots(
    [blocks, rows, columns]: [usize; 3],
    place: impl Fn(usize, usize, usize) -> (usize, usize),
) -> Vec<Slot> {
    let slot = |n: usize| {
        let (lane, index) = place(n / columns / rows, n / columns % rows, n % columns);
        Slot {
            lane: lane as u8,
            index: index as u8,
        }
    };
    (0..blocks * rows * columns).map(slot).collect()
}

impl Layout {
    /// `results` is the number of elements of D in each lane.
    fn mfma(syntax: &Syntax, [m, n, k]: [usize; 3], results: usize, output: Element) -> Self {
        let blocks = 64 * results / (m * n);
        let in_lane = k * m * blocks / 64;
        let input = |block: usize, outer: usize, inner: usize| {
            (
                outer + m * (block + inner / in_lane * blocks),
                inner % in_lane,
            )
        };
        let [group, source, pattern] =
            ["cbsz", "abid", "blgp"].map(|name| syntax.number(name).unwrap_or(0) as usize);
        // Rows that one lane has in consecutive registers, and blocks that share a register.
        let height: usize = if output.bits() == 64 { 1 } else { 4 };
        let (across, sharing) = (64 / n, (64 * height).div_ceil(m * n));
        Self {
            shape: [m, n, k],
            // One block of A can stand for a group of them.
            a: slots([blocks, m, k], |block, i, inner| {
                input(((block >> group << group) + source) % blocks, i, inner)
            }),
            // Some lanes of B can stand for others.
            b: slots([blocks, k, n], |block, inner, j| {
                let (lane, index) = input(block, j, inner);
                let lane = match pattern {
                    0 => lane,
                    1 | 2 => lane % 32 + 32 * (pattern - 1),
                    3 => (lane + 16) % 64,
                    _ => lane % 16 + 16 * (pattern - 4),
                };
                (lane, index)
            }),
            d: slots([blocks, m, n], |block, i, j| {
                (
                    j + n * (block % sharing + i / height % across * sharing),
                    block * (m * n / 64) + i / (height * across) * height + i % height,
                )
            }),
        }
    }

    /// Each 16 lanes hold a copy of A and of B, from which they compute their own rows of D.
    /// An element of 16 bits has a register to itself, and is in its `half`.
    fn wmma(width: usize, output: Element, half: usize) -> Self {
        let (copies, in_register) = (width / 16, 32 / output.bits());
        let m = 16 / copies;
        Self {
            shape: [m, 16, 16],
            a: slots([copies, m, 16], |copy, i, k| (17 * copy + i * copies, k)),
            b: slots([copies, 16, 16], |copy, k, j| (16 * copy + j, k)),
            d: slots([copies, m, 16], |copy, i, j| {
                (16 * copy + j, i * in_register + half)
            }),
        }
    }
}

/// One of the matrices.
#[derive(Clone, Copy)]
struct Operand {
    place: Place,
    element: Element,
    /// 1 or -1.
    sign: f64,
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
            let low = registers[bit / 32][lane] >> (bit % 32);
            let high = if bits == 64 {
                registers[bit / 32 + 1][lane]
            } else {
                0
            };
            self.sign * self.element.value(join(high, low))
        };
        slots.iter().map(value).collect()
    }
}

struct Instruction {
    /// For waves of 32 and of 64.
    layouts: [Layout; 2],
    sources: [Operand; 3],
    result: usize,
    clamp: bool,
}

impl Instruction {
    /// It pays no heed to EXEC.
    #[inline(always)]
    fn run(&self, wave: &mut Wave) {
        let layout = &self.layouts[wave.width / 64];
        let ([m, n, k], [a, b, c]) = (layout.shape, self.sources);
        let (a, b) = (a.read(wave, &layout.a), b.read(wave, &layout.b));
        let mut d = c.read(wave, &layout.d);
        for (row, (sums, a)) in d.chunks_exact_mut(n).zip(a.chunks_exact(k)).enumerate() {
            for (a, b) in a.iter().zip(b[row / m * k * n..].chunks_exact(n)) {
                for (sum, b) in sums.iter_mut().zip(b) {
                    *sum = a.mul_add(*b, *sum);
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

/// Takes `v_mfma_f32_32x32x4bf16_1k`, `v_mfma_f32_4x4x4_16b_f16` or `v_wmma_i32_16x16x16_iu8` apart.
pub fn decode(syntax: &Syntax) -> Option<Action> {
    let ["v", family @ ("mfma" | "wmma"), output, rest] =
        syntax.mnemonic.splitn(4, '_').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let [m, n, rest] = rest.splitn(3, 'x').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (k, inputs) = rest.split_at(rest.find(|c: char| !c.is_numeric())?);
    let shape = [m.parse().ok()?, n.parse().ok()?, k.parse().ok()?];
    let inputs = || {
        inputs
            .split('_')
            .filter(|word| word.starts_with(char::is_alphabetic))
    };
    let is_set = |list: &str, index: usize| syntax.element(list, index) == Some(1);
    let output = Element::parse(output, true)?;
    let elements = [
        Element::parse(inputs().next()?, is_set("neg_lo", 0))?,
        Element::parse(inputs().next_back()?, is_set("neg_lo", 1))?,
        output,
    ];
    let [to, a, b, c] = syntax.operands[..] else {
        return None;
    };
    let Place::Vector(result, count) = to.place(Type::WORD) else {
        return None;
    };
    let known = match (family, output) {
        ("mfma", Element::Plain(Type::Float(64))) => "neg",
        ("mfma", _) => "cbsz abid blgp",
        // gfx12 has these mnemonics too, with other layouts and half the registers.
        _ if count != 8 => return None,
        (_, Element::Plain(Type::Signed(_))) => "neg_lo clamp",
        _ => "op_sel",
    };
    if !syntax.has_only(known) {
        return None;
    }
    let layout = |width: usize| match family {
        "mfma" => Layout::mfma(syntax, shape, count * 32 / output.bits(), output),
        _ => Layout::wmma(width, output, is_set("op_sel", 2).into()),
    };
    let source = |index: usize| Operand {
        place: [a, b, c][index].place(match output {
            Element::Plain(kind) => kind,
            _ => Type::Float(32),
        }),
        element: elements[index],
        sign: if is_set("neg", index) { -1.0 } else { 1.0 },
    };
    let instruction = Instruction {
        layouts: [32, 64].map(layout),
        sources: [0, 1, 2].map(source),
        result,
        clamp: syntax.has("clamp"),
    };
    on_wave(move |wave| {
        wide(
            #[inline(always)]
            || instruction.run(wave),
        );
    })
}
