//! Conversions to and from the floats of 8 bits and fewer, and others that pack, scale or round
//! stochastically. The mnemonic says what each does: `v_cvt_[scalef32_][sr_][pk_]TO_FROM`.

use super::dpp::Dpp;
use super::source::Field;
use crate::gpu::decode::syntax::{Operand, Place, Syntax};
use crate::gpu::execution::wave::{SPARE, Wave, lanes};
use crate::gpu::instructions::arithmetic::next_random;
use crate::gpu::instructions::float_format::{FloatFormat, Rounding, scale};
use crate::gpu::instructions::value::{Type, read_field, write_field};
use crate::gpu::{Action, on_wave};

/// One number in a source.
#[derive(Clone, Copy)]
struct Element {
    place: Place,
    bit: usize,
    absolute: bool,
    negate: bool,
}

impl Element {
    fn read(self, wave: &Wave, lane: usize, format: FloatFormat) -> f64 {
        let value = format.value(match self.place {
            Place::Vector(first, _) => {
                read_field(&wave.vgprs[first..], lane, self.bit, format.bits()) as u32
            }
            place => (wave.read(place, 0) >> (self.bit % 64)) as u32,
        });
        let value = if self.absolute { value.abs() } else { value };
        if self.negate { -value } else { value }
    }
}

pub fn decode(syntax: &Syntax) -> Option<Action> {
    let words: Vec<&str> = syntax.mnemonic.strip_prefix("v_cvt_")?.split('_').collect();
    let (flags, &names) = words.split_last_chunk()?;
    let [Some(to), Some(from)] = names.map(|name| FloatFormat::parse(name, syntax.version)) else {
        return None;
    };
    let (mut count, mut is_scaled, mut is_stochastic) = (1, false, false);
    for flag in flags {
        match *flag {
            "scalef32" => is_scaled = true,
            "sr" => is_stochastic = true,
            "pk" => count = 2,
            "pk32" | "2xpk16" => count = 32,
            _ => return None,
        }
    }
    let is_plain = flags.is_empty() && from.bits() > 8;
    let dpp = Dpp::parse(syntax);
    let changes_result = ["clamp", "mul", "div"].iter().any(|name| {
        let mut words = syntax.modifiers.iter();
        words.any(|word| word.starts_with(name))
    });
    let writes_part = syntax.value("dst_sel").is_some_and(|part| part != "DWORD");
    if is_plain || changes_result || writes_part {
        return None;
    }

    let mut operands = syntax.operands.clone();
    let mut last_if = |wanted: bool, kind: Type| match wanted {
        true => operands.pop().map(|operand| Some(operand.place(kind))),
        false => Some(None),
    };
    let scaled_by = last_if(is_scaled, Type::Float(32))?;
    let seed = last_if(is_stochastic, Type::WORD)?;
    let [destination, sources @ ..] = &operands[..] else {
        return None;
    };
    let (Place::Vector(result, _), [first, ..]) = (destination.place(Type::WORD), sources) else {
        return None;
    };

    // Data that is narrower than a register is in the byte or the half that a modifier chooses.
    let selected = |index: usize| syntax.element("op_sel", index).unwrap_or(0) as usize;
    let byte = |low: usize| match syntax.number("byte_sel") {
        Some(byte) => 8 * byte as usize,
        None => 8 * (selected(low) + 2 * selected(low + 1)),
    };
    let half = |operand: &Operand, index: usize| match operand.half {
        Some(half) => 16 * half as usize,
        None => 16 * selected(index),
    };
    let sub_word = syntax.value("src0_sel").and_then(Field::parse);
    let from_bit = match (sub_word, count * from.bits()) {
        (Some(field), _) => field.offset as usize,
        (_, 8) => byte(0),
        (_, 16) => half(first, 0),
        _ => 0,
    };
    let to_bit = match count * to.bits() {
        8 => byte(2),
        16 => half(destination, syntax.operands.len() - 1),
        _ => 0,
    };

    // With two sources, the elements come from each in turn.
    let element = |index: usize| {
        let source = sources[index % sources.len()];
        let place = match (&dpp, index % sources.len()) {
            (Some(_), 0) => Place::Vector(SPARE, 1),
            _ if names[1] == "bf16" => source.place_of_bf16(),
            _ => source.place(Type::Float(if from.bits() == 16 { 16 } else { 32 })),
        };
        Element {
            place,
            bit: from_bit + index / sources.len() * from.bits(),
            absolute: source.absolute,
            negate: source.negate,
        }
    };
    let elements: Vec<Element> = (0..count).map(element).collect();
    let exchanged = first.place(Type::WORD);
    on_wave(move |wave| {
        let active = match (&dpp, exchanged) {
            (Some(dpp), Place::Vector(register, _)) => dpp.exchange(wave, register, SPARE),
            _ => wave.exec(),
        };
        let (mode, mut results) = (wave.mode, [0; 32]);
        for lane in lanes(active) {
            let factor = scaled_by.map_or(1.0, |by| scale((wave.read(by, lane) >> 23) as u8));
            let factor = if to.bits() < from.bits() {
                factor.recip()
            } else {
                factor
            };
            let mut random = seed.map(|seed| wave.read(seed, lane) as u32);
            for (element, bits) in elements.iter().zip(&mut results) {
                let rounding = match random {
                    Some(random) => Rounding::Stochastic(random),
                    None if to == FloatFormat::F16 => mode.rounding(Type::Float(16)),
                    None => Rounding::Nearest,
                };
                let saturates = mode.saturates() && to.bits() < 32;
                *bits = to.round(element.read(wave, lane, from) * factor, rounding, saturates);
                random = random.map(next_random);
            }
            for (index, &bits) in results[..count].iter().enumerate() {
                let (registers, bit) = (&mut wave.vgprs[result..], to_bit + index * to.bits());
                write_field(registers, lane, bit, to.bits(), bits.into());
            }
        }
    })
}
