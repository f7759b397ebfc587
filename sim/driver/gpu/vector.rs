//! Vector arithmetic: finds an instruction's operation, and applies its operands' modifiers.

use std::ops::Range;

use half::f16;

use super::arithmetic::{self, signed_field, unsigned_field};
use super::crosslane::Dpp;
use super::operation::{Operation, Type, Value};
use super::syntax::{Operand, Place, Syntax};
use super::wave::{EXEC, Lanes, M0, Unit, VCC, Wave, lanes};
use super::{Action, float};

const MODIFIERS: &str = "clamp mul div op_sel op_sel_hi neg_lo neg_hi dst_sel dst_unused src0_sel \
    src1_sel quad_perm row_shl row_shr row_ror wave_shl wave_shr wave_rol wave_ror row_mirror \
    row_half_mirror row_bcast row_newbcast row_mask bank_mask bound_ctrl";

/// By mnemonic, without `v_`. `clamp` is honoured or refused for integers, and left for floats.
fn find(name: &str, clamp: bool) -> Option<Operation> {
    let by_suffix = || {
        let (stem, suffix) = name.rsplit_once('_')?;
        let kind = Type::parse(suffix)?;
        if let Some(to) = stem.strip_prefix("cvt_").and_then(Type::parse) {
            return Some(float::convert(to, kind));
        }
        match stem
            .strip_prefix("cmp_")
            .and_then(|test| arithmetic::compare(test, kind))
        {
            Some(holds) => Some(Operation::untyped(
                &[kind; 2],
                Type::Bit,
                move |[a, b, _]| (holds(a, b).into(), false),
            )),
            None => float::by_type(stem, kind).or_else(|| arithmetic::by_type(stem, kind, clamp)),
        }
    };
    let integer = || arithmetic::by_name(name).filter(|_| !clamp);
    float::by_name(name).or_else(integer).or_else(by_suffix)
}

/// Some bits of a register.
#[derive(Clone, Copy)]
struct Field {
    offset: u32,
    width: u32,
}

impl Field {
    fn half(index: u32, width: u32) -> Self {
        Self {
            offset: index * width,
            width,
        }
    }

    /// From a selector such as `BYTE_1`; `DWORD` is no field.
    fn parse(selector: &str) -> Option<Self> {
        let (unit, index) = selector.split_once('_')?;
        Some(Self::half(
            index.parse().ok()?,
            if unit == "BYTE" { 8 } else { 16 },
        ))
    }
}

struct Source {
    place: Place,
    kind: Type,
    field: Option<Field>,
    sign_extend: bool,
    /// The field is an f16, and the operation takes an f32.
    widen: bool,
    /// The sign bit, or zero: cleared first, then flipped.
    clear: u64,
    flip: u64,
}

impl Source {
    /// Source `index` of an instruction. A packed one has a `half` that is being computed.
    fn new(syntax: &Syntax, operand: Operand, kind: Type, index: usize, half: Option<u32>) -> Self {
        let element = |list: &str| syntax.element(list, index);
        let widen = syntax.mnemonic.contains("_mix") && element("op_sel_hi") == Some(1);
        let stored = if widen { Type::Float(16) } else { kind };
        let (selected, negated) = match half {
            Some(1) => (element("op_sel_hi").or(Some(1)), element("neg_hi")),
            _ => (element("op_sel"), element("neg_lo")),
        };
        let field = syntax
            .value(&format!("src{index}_sel"))
            .and_then(Field::parse);
        let sign = 1 << (kind.bits() - 1);
        Self {
            place: operand.place(stored),
            kind,
            field: field.or(selected.map(|half| Field::half(half, stored.bits()))),
            sign_extend: operand.sign_extend,
            widen,
            clear: if operand.absolute { sign } else { 0 },
            flip: if operand.negate || negated == Some(1) {
                sign
            } else {
                0
            },
        }
    }

    #[inline]
    fn gather(&self, wave: &Wave, slot: u8, range: Range<usize>, all: &mut Lanes) {
        let values = &mut all[range.clone()];
        match indexed(wave, self.place, slot) {
            Place::Vector(first, count) => {
                let low = values.iter_mut().zip(&wave.vgprs[first][range.clone()]);
                low.for_each(|(value, &word)| *value = word.into());
                if count > 1 {
                    let high = values.iter_mut().zip(&wave.vgprs[first + 1][range]);
                    high.for_each(|(value, &word)| *value |= u64::from(word) << 32);
                }
            }
            place if self.kind == Type::Bit => {
                let mask = wave.read(wave.mask_place(place), 0);
                values
                    .iter_mut()
                    .zip(range)
                    .for_each(|(value, lane)| *value = mask >> lane & 1);
            }
            place => values.fill(wave.read(place, 0)),
        }
        if self.field.is_some() || self.widen || self.clear | self.flip != 0 {
            values
                .iter_mut()
                .for_each(|value| *value = self.modify(*value));
        }
    }

    fn modify(&self, mut bits: u64) -> u64 {
        if let Some(Field { offset, width }) = self.field {
            let extract = if self.sign_extend {
                signed_field
            } else {
                unsigned_field
            };
            bits = extract(bits, offset, width);
        }
        if self.widen {
            bits = f16::load(bits).to_f32().store();
        }
        bits & !self.clear ^ self.flip
    }
}

/// The register that an operand means under `s_set_gpr_idx_on`.
#[inline]
fn indexed(wave: &Wave, place: Place, slot: u8) -> Place {
    match place {
        Place::Vector(first, count) if wave.indexed >> slot & 1 != 0 => {
            Place::Vector(first + (wave.sgprs[M0] & 0xff) as usize, count)
        }
        _ => place,
    }
}

/// What becomes of a register's bits outside the field that is written.
#[derive(Clone, Copy)]
enum Rest {
    Zero,
    Sign,
    Kept,
}

/// The part of the destination that an instruction writes, if not all.
fn written_field(syntax: &Syntax, operation: &Operation) -> Option<(Field, Rest)> {
    if let Some(selector) = syntax.value("dst_sel") {
        let rest = match syntax.value("dst_unused")? {
            "UNUSED_PAD" => Rest::Zero,
            "UNUSED_SEXT" => Rest::Sign,
            _ => Rest::Kept,
        };
        return Some((Field::parse(selector)?, rest));
    }
    // On gfx9, older 16-bit instructions clear the high half. Those that can choose one do not.
    let name = syntax.mnemonic;
    let older = ["legacy", "mac_", "madak", "madmk", "v_pk_"]
        .iter()
        .any(|part| name.contains(part));
    let chooses =
        operation.sources.len() == 3 && !older || ["v_add_i16", "v_sub_i16"].contains(&name);
    let half = syntax
        .element("op_sel", operation.sources.len())
        .unwrap_or(name.contains("mixhi").into());
    (operation.result.bits() == 16 && chooses).then_some((Field::half(half, 16), Rest::Kept))
}

struct Instruction {
    operation: Operation,
    /// The sources of the result, or of each of its halves.
    halves: Vec<Vec<Source>>,
    dpp: Option<Dpp>,
    /// For a float: a factor, and whether to clamp to 0..=1.
    output: Option<(f64, bool)>,
    field: Option<(Field, Rest)>,
    result: Place,
    carry: Place,
    sets_exec: bool,
}

pub fn decode(syntax: &Syntax) -> Option<Action> {
    let name = syntax
        .mnemonic
        .strip_prefix("v_")
        .filter(|_| syntax.has_only(MODIFIERS))?;
    let (clamp, sets_exec) = (syntax.has("clamp"), name.starts_with("cmpx"));
    let packed = name.strip_prefix("pk_").filter(|&name| name != "mov_b32");
    let operation = find(&packed.unwrap_or(name).replace("cmpx", "cmp"), clamp)?;

    let mut operands = syntax.operands.clone();
    let destinations = 1 + usize::from(operation.carries);
    if operands.len() + 1 == destinations + operation.sources.len() {
        // Left unsaid: EXEC as the only destination, VCC as the selector, or the destination as
        // the addend.
        match operation.sources.last()? {
            _ if sets_exec => operands.insert(0, Operand::of(Place::Nowhere)),
            Type::Bit => operands.push(Operand::of(Place::Scalar(VCC, 2))),
            _ => operands.push(*operands.first()?),
        }
    }
    let (destinations, sources) = operands.split_at_checked(destinations)?;
    if sources.len() != operation.sources.len() {
        return None;
    }
    let sources_of = |half: Option<u32>| {
        let typed = sources.iter().zip(&operation.sources).enumerate();
        typed
            .map(|(index, (&operand, &kind))| Source::new(syntax, operand, kind, index, half))
            .collect()
    };
    let factor =
        syntax.number("mul").unwrap_or(1) as f64 / syntax.number("div").unwrap_or(1) as f64;
    let is_float = matches!(operation.result, Type::Float(_));
    let instruction = Instruction {
        halves: match packed {
            Some(_) => vec![sources_of(Some(0)), sources_of(Some(1))],
            None => vec![sources_of(None)],
        },
        dpp: Dpp::parse(syntax),
        output: (is_float && (clamp || factor != 1.0)).then_some((factor, clamp)),
        field: written_field(syntax, &operation),
        result: destinations[0].place(Type::Bit),
        carry: destinations
            .get(1)
            .map_or(Place::Nowhere, |carry| carry.place(Type::Bit)),
        sets_exec,
        operation,
    };
    Some(Box::new(move |wave, unit| {
        instruction.run(wave, unit);
        Ok(())
    }))
}

/// The two halves of a gfx11 dual instruction. Neither sees the other's result.
pub fn dual(first: &Syntax, second: &Syntax) -> Option<Action> {
    let Place::Vector(register, _) = first.operands.first()?.place(Type::Bit) else {
        return None;
    };
    let (first, second) = (decode(first)?, decode(second)?);
    Some(Box::new(move |wave, unit| {
        let old = wave.vgprs[register];
        first(wave, unit)?;
        let new = std::mem::replace(&mut wave.vgprs[register], old);
        second(wave, unit)?;
        wave.vgprs[register] = new;
        Ok(())
    }))
}

impl Instruction {
    #[inline]
    fn run(&self, wave: &mut Wave, unit: &mut Unit) {
        let mut active = wave.exec();
        // Idle lanes between active ones are computed too, and their results dropped.
        let end = 64 - active.leading_zeros() as usize;
        let range = end.min(active.trailing_zeros() as usize)..end;
        let kind = self.operation.result;
        let mut carries = 0;
        for (sources, results) in self.halves.iter().zip(&mut unit.results) {
            for (slot, (source, values)) in (0..).zip(sources.iter().zip(&mut unit.sources)) {
                source.gather(wave, slot, range.clone(), values);
            }
            if let Some(dpp) = &self.dpp {
                active = dpp.exchange(&mut unit.sources[0], active);
            }
            carries = (self.operation.compute)(&unit.sources, results, range.clone());
            if let Some((factor, clamp)) = self.output {
                for bits in &mut results[range.clone()] {
                    let value = kind.to_float(*bits) * factor;
                    *bits = kind.round(if clamp {
                        float::max(value, 0.0).min(1.0)
                    } else {
                        value
                    });
                }
            }
        }
        let [results, high] = &mut unit.results;
        if self.halves.len() == 2 {
            range
                .clone()
                .for_each(|lane| results[lane] |= high[lane] << kind.bits());
        }
        self.scatter(wave, results, active, range);
        wave.write(wave.mask_place(self.carry), 0, carries & active);
    }

    #[inline]
    fn scatter(&self, wave: &mut Wave, results: &Lanes, active: u64, range: Range<usize>) {
        if self.operation.result == Type::Bit {
            let mask = range.fold(0, |mask, lane| mask | results[lane] << lane) & active;
            wave.write(wave.mask_place(self.result), 0, mask);
            if self.sets_exec {
                wave.write(Place::Scalar(EXEC, wave.width / 32), 0, mask);
            }
            return;
        }
        match (indexed(wave, self.result, 3), self.field) {
            (Place::Vector(first, count), None) if active == u64::MAX => {
                for (register, shift) in wave.vgprs[first..first + count].iter_mut().zip([0, 32]) {
                    register
                        .iter_mut()
                        .zip(results)
                        .for_each(|(word, bits)| *word = (bits >> shift) as u32);
                }
            }
            (place, None) => lanes(active).for_each(|lane| wave.write(place, lane, results[lane])),
            (place, Some((Field { offset, width }, rest))) => {
                let inside = unsigned_field(u64::MAX, 0, width) << offset;
                for lane in lanes(active) {
                    let bits = signed_field(results[lane], 0, width) << offset;
                    let bits = match rest {
                        Rest::Zero => bits & inside,
                        Rest::Sign => bits,
                        Rest::Kept => bits & inside | wave.read(place, lane) & !inside,
                    };
                    wave.write(place, lane, bits);
                }
            }
        }
    }
}
