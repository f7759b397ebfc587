//! A vector instruction's source, with the modifiers that change it on its way in.

use half::f16;

use crate::gpu::decode::syntax::{Operand, Place, Syntax};
use crate::gpu::execution::wave::{M0, SPARE, Wave};
use crate::gpu::instructions::value::{Float, Type, Value};

/// A byte or a half of a register.
#[derive(Clone, Copy)]
pub struct Field {
    pub offset: u32,
    pub width: u32,
}

impl Field {
    pub fn half(index: u32) -> Self {
        Self {
            offset: 16 * index,
            width: 16,
        }
    }

    /// From a selector such as `BYTE_1`; `DWORD` is no field.
    pub fn parse(selector: &str) -> Option<Self> {
        let (unit, index) = selector.split_once('_')?;
        let width = if unit == "BYTE" { 8 } else { 16 };
        let offset = width * index.parse::<u32>().ok()?;
        Some(Self { offset, width })
    }

    #[inline(always)]
    pub fn extract(self, word: u32, signed: bool) -> u32 {
        let (top, unused) = (word << (32 - self.offset - self.width), 32 - self.width);
        match signed {
            true => (top as i32 >> unused) as u32,
            false => top >> unused,
        }
    }
}

pub struct Source {
    pub place: Place,
    is_pair: bool,
    field: Option<Field>,
    sign_extend: bool,
    /// The field is an f16, and the operation takes an f32.
    widen: bool,
    /// The sign bit in the last word, or zero: cleared first, then flipped.
    clear: u32,
    flip: u32,
    is_modified: bool,
}

impl Source {
    /// Source `index` of an instruction. A packed one has a `half` that is being computed.
    pub fn new(
        syntax: &Syntax,
        operand: Operand,
        kind: Type,
        index: usize,
        half: Option<u32>,
    ) -> Self {
        let element = |list: &str| syntax.element(list, index);
        let mixes = syntax.mnemonic.contains("_mix");
        let widen = mixes && element("op_sel_hi") == Some(1);
        let stored = if widen { Type::Float(16) } else { kind };
        let (selected, negated) = match half {
            Some(1) => (element("op_sel_hi").unwrap_or(1), element("neg_hi")),
            _ => {
                let selected = operand.half.or(element("op_sel"));
                (selected.unwrap_or(0), element("neg_lo"))
            }
        };
        let mut place = operand.place(stored);
        let mut field = syntax
            .value(&format!("src{index}_sel"))
            .and_then(Field::parse);
        match (selected, stored.bits(), place) {
            (1, 16, _) => field = Some(Field::half(1)),
            (1, 32, _) if mixes => {}
            (1, 32, Place::Vector(first, 2)) => place = Place::Vector(first + 1, 1),
            (1, 32, Place::Scalar(first, 2)) => place = Place::Scalar(first + 1, 1),
            (1, 32, Place::Constant(bits)) => place = Place::Constant(bits >> 32),
            _ => {}
        }
        let sign = |wanted: bool| u32::from(wanted) << ((kind.bits() - 1) % 32);
        let negated = negated == Some(1) && !syntax.mnemonic.contains("_iu");
        let (clear, flip) = (sign(operand.absolute), sign(operand.negate || negated));
        Self {
            place,
            is_pair: kind.bits() == 64,
            field,
            sign_extend: operand.sign_extend,
            widen,
            clear,
            flip,
            is_modified: field.is_some() || widen || clear | flip != 0,
        }
    }

    /// The register at which the values start. Unless one has them as they are, they are put in the
    /// spare pair of this `slot`.
    #[inline(always)]
    pub fn gather(&self, wave: &mut Wave, slot: usize, indexed: u8) -> usize {
        let spare = SPARE + 2 * slot;
        if let Place::Vector(first, _) = self.place {
            let first = relative(wave, first, indexed >> slot);
            if !self.is_modified {
                return first;
            }
            wave.vgprs.copy_within(first..first + 2, spare);
        } else {
            let bits = wave.read(self.place, 0);
            wave.vgprs[spare] = [bits as u32; 64];
            if self.is_pair {
                wave.vgprs[spare + 1] = [(bits >> 32) as u32; 64];
            }
        }
        if self.is_modified {
            let words = &mut wave.vgprs[spare + usize::from(self.is_pair)];
            if let Some(field) = self.field {
                for word in &mut *words {
                    *word = field.extract(*word, self.sign_extend);
                }
            }
            if self.widen {
                for word in &mut *words {
                    *word = (f16::load((*word).into()).exact() as f32).to_bits();
                }
            }
            for word in words {
                *word = *word & !self.clear ^ self.flip;
            }
        }
        spare
    }
}

/// A register, plus `M0` if the lowest bit of `indexed` is set.
#[inline(always)]
pub fn relative(wave: &Wave, register: usize, indexed: u8) -> usize {
    match indexed & 1 {
        0 => register,
        _ => (register + (wave.sgprs[M0] & 0xff) as usize) % SPARE,
    }
}
