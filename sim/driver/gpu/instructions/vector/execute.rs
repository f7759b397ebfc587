//! Vector arithmetic: finds an instruction's operation, runs it, and writes its result.
//!
//! The scalar unit's float instructions, from gfx11.5 on, run here too, as a wave of one lane.

use half::f16;

use super::dpp::Dpp;
use super::operation::{Operation, Sources, op};
use super::source::{Field, Source, relative};
use super::{dot, float};
use crate::gpu::decode::syntax::{Operand, Place, Syntax};
use crate::gpu::execution::simd::wide;
use crate::gpu::execution::wave::{EXEC, Pair, Register, SPARE, Unit, VCC, Wave, join, lanes};
use crate::gpu::instructions::arithmetic;
use crate::gpu::instructions::compare::Condition;
use crate::gpu::instructions::float_format::{FloatFormat, Rounding};
use crate::gpu::instructions::mode::Mode;
use crate::gpu::instructions::value::Type;
use crate::gpu::{Action, Stop};
use crate::pages::Fault;

const MODIFIERS: &str = "clamp mul div op_sel op_sel_hi neg_lo neg_hi dst_sel dst_unused src0_sel \
    src1_sel quad_perm row_shl row_shr row_ror wave_shl wave_shr wave_rol wave_ror row_mirror \
    row_half_mirror row_bcast row_newbcast row_share row_xmask dpp8 row_mask bank_mask bound_ctrl fi \
    bitop3";

/// By mnemonic, without `v_`. `clamp` is honoured or refused for integers, and left for floats.
fn find(name: &str, syntax: &Syntax) -> Option<Operation> {
    let clamp = syntax.has("clamp");
    let by_suffix = || {
        let (stem, suffix) = name.rsplit_once('_')?;
        let kind = Type::parse(suffix)?;
        if let Some(condition) = stem.strip_prefix("cmp_").and_then(Condition::parse) {
            return condition.of_vectors(kind);
        }
        match kind {
            Type::Float(16) => float::by_type::<f16>(stem),
            Type::Float(32) => float::by_type::<f32>(stem),
            Type::Float(64) => float::by_type::<f64>(stem),
            Type::Unsigned(16) => arithmetic::by_type::<u16>(stem, clamp),
            Type::Unsigned(32) => arithmetic::by_type::<u32>(stem, clamp),
            Type::Signed(16) => arithmetic::by_type::<i16>(stem, clamp),
            Type::Signed(32) => arithmetic::by_type::<i32>(stem, clamp),
            _ => None,
        }
    };
    let by_truth_table = || {
        let function = arithmetic::by_truth_table(syntax.number("bitop3").unwrap_or(0) as u32);
        match name {
            "bitop3_b32" => Some(op(function)),
            "bitop3_b16" => Some(op(move |a: u16, b: u16, c: u16| {
                function(a.into(), b.into(), c.into()) as u16
            })),
            _ => None,
        }
    };
    float::by_name(name)
        .or_else(|| arithmetic::by_name(name).filter(|_| !clamp))
        .or_else(by_truth_table)
        .or_else(|| dot::find(name, syntax))
        .or_else(by_suffix)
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
    let name = syntax.mnemonic;
    if operation.result.bits() != 16 || name.starts_with("v_pk_") {
        return None;
    }
    // On gfx9, older 16-bit instructions clear the high half. Those that can choose one do not.
    let older = ["legacy", "mac_", "madak", "madmk"]
        .iter()
        .any(|part| name.contains(part));
    let keeps = syntax.is_rdna
        || operation.sources.len() == 3 && !older
        || ["v_add_i16", "v_sub_i16"].contains(&name);
    let half = (syntax.operands.first()?.half)
        .or(syntax.element("op_sel", operation.sources.len()))
        .unwrap_or(name.contains("mixhi").into());
    keeps.then_some((Field::half(half), Rest::Kept))
}

struct Instruction {
    operation: Operation,
    /// The sources of the result, or of each of its halves.
    halves: Vec<Vec<Source>>,
    /// The source that gives each lane a bit.
    selector: Place,
    /// As [`Wave::indexed`], for this instruction alone.
    indexed: u8,
    dpp: Option<Dpp>,
    /// For a float: a factor, and whether to clamp to 0..=1.
    output: Option<(f64, bool)>,
    field: Option<(Field, Rest)>,
    result: Place,
    /// Where the lanes' carries, or the outcomes of their comparisons, go.
    mask: Place,
    sets_exec: bool,
    /// It computes one value whatever EXEC holds, and a comparison's outcome goes to SCC.
    is_scalar: bool,
    /// The bits of the wave's mode on which the result depends.
    modes: u32,
    name: String,
}

pub fn decode(syntax: &Syntax) -> Option<Action> {
    let (unit, name) = syntax.mnemonic.split_once('_')?;
    let is_scalar = unit == "s" || name.starts_with("s_");
    let has_float = name.contains("_f16") || name.contains("_f32");
    if !(unit == "v" || unit == "s" && has_float) || !syntax.has_only(MODIFIERS) {
        return None;
    }
    // gfx12 writes `min_num` for the `min` that ignores a NaN.
    let name = &*name.trim_start_matches("s_").replace("_num_", "_");
    let (clamp, sets_exec) = (syntax.has("clamp"), name.starts_with("cmpx"));
    let packed = name.strip_prefix("pk_").filter(|&name| name != "mov_b32");
    let operation = find(&packed.unwrap_or(name).replace("cmpx", "cmp"), syntax)?;

    let mut operands = syntax.operands.clone();
    let destinations = 1 + usize::from(operation.carries);
    if operands.len() + 1 == destinations + operation.sources.len() {
        // Left unsaid: EXEC or SCC as the only destination, VCC as the selector, or the destination as
        // the addend.
        match operation.sources.last()? {
            _ if sets_exec || is_scalar && operation.result == Type::Bit => {
                operands.insert(0, Operand::of(Place::Nowhere))
            }
            Type::Bit => operands.push(Operand::of(Place::Scalar(VCC, 2))),
            _ => operands.push(*operands.first()?),
        }
    }
    let (destinations, sources) = operands.split_at_checked(destinations)?;
    if sources.len() != operation.sources.len() {
        return None;
    }
    let typed = || sources.iter().zip(&operation.sources).enumerate();
    let sources_of = |half: Option<u32>| {
        typed()
            .filter(|(_, (_, kind))| **kind != Type::Bit)
            .map(|(index, (&operand, &kind))| Source::new(syntax, operand, kind, index, half))
            .collect()
    };
    let selector = typed().find(|(_, (_, kind))| **kind == Type::Bit);
    let factor =
        syntax.number("mul").unwrap_or(1) as f64 / syntax.number("div").unwrap_or(1) as f64;
    let is_float = matches!(operation.result, Type::Float(_));
    let destination = |index: usize| {
        let operand = destinations.get(index);
        operand.map_or(Place::Nowhere, |operand| operand.place(Type::Bit))
    };
    let (result, mask) = match operation.result {
        Type::Bit => (Place::Nowhere, destination(0)),
        _ => (destination(0), destination(1)),
    };
    let instruction = Instruction {
        halves: match packed {
            Some(_) => vec![sources_of(Some(0)), sources_of(Some(1))],
            None => vec![sources_of(None)],
        },
        selector: selector.map_or(Place::Nowhere, |(_, (operand, _))| operand.place(Type::Bit)),
        indexed: match name {
            "movrels_b32" => 0b0001,
            "movreld_b32" => 0b1000,
            "movrelsd_b32" => 0b1001,
            _ => 0,
        },
        dpp: Dpp::parse(syntax),
        output: (is_float && (clamp || factor != 1.0)).then_some((factor, clamp)),
        field: written_field(syntax, &operation).filter(|_| !is_scalar),
        result,
        mask,
        sets_exec,
        is_scalar,
        modes: Mode::affecting(operation.result),
        name: name.to_owned(),
        operation,
    };
    Some(Box::new(move |wave, unit| {
        wide(
            #[inline(always)]
            || instruction.run(wave, unit),
        )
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
    #[inline(always)]
    fn run(&self, wave: &mut Wave, unit: &mut Unit) -> Result<(), Stop> {
        let mut active = if self.is_scalar { 1 } else { wave.exec() };
        let indexed = wave.indexed | self.indexed;
        let mut mask = 0;
        for (sources, results) in self.halves.iter().zip(&mut unit.results) {
            let mut firsts = [SPARE; 3];
            for (slot, (source, first)) in sources.iter().zip(&mut firsts).enumerate() {
                *first = source.gather(wave, slot, indexed);
            }
            if let Some(dpp) = &self.dpp {
                active = dpp.exchange(wave, firsts[0], SPARE);
                firsts[0] = SPARE;
            }
            let [a, b, c] = firsts;
            let sources = Sources {
                registers: [wave.pair(a), wave.pair(b), wave.pair(c)],
                mask: wave.read(wave.mask_place(self.selector), 0),
            };
            mask = (self.operation.compute)(&sources, results, active) & active;
            if wave.mode.0 & self.modes != 0 {
                self.follow_mode(wave.mode, &sources, &mut results[0], active)?;
            }
            if let Some((factor, clamp)) = self.output {
                scale(results, self.operation.result, factor, clamp, active);
            }
        }
        if let Place::Vector(first, count) = self.result {
            let first = relative(wave, first, indexed >> 3);
            let [results, [second, _]] = &mut unit.results;
            self.arrange(results, second, &wave.vgprs[first]);
            // A wave of 32 does not use its registers' other lanes.
            let written = active | u64::MAX.unbounded_shl(wave.width as u32);
            for (register, words) in wave.vgprs[first..first + count].iter_mut().zip(&*results) {
                blend(register, words, written);
            }
        } else if self.is_scalar {
            match self.result {
                _ if self.operation.result == Type::Bit => wave.scc = mask != 0,
                result => wave.write(result, 0, unit.results[0][0][0].into()),
            }
        }
        wave.write(wave.mask_place(self.mask), 0, mask);
        if self.sets_exec {
            wave.write(Place::Scalar(EXEC, wave.width / 32), 0, mask);
        }
        Ok(())
    }

    /// Corrects results, which were rounded to nearest and allowed to overflow, for another mode.
    #[cold]
    fn follow_mode(
        &self,
        mode: Mode,
        sources: &Sources,
        results: &mut Register,
        active: u64,
    ) -> Result<(), Stop> {
        let Operation {
            sources: kinds,
            result,
            ..
        } = &self.operation;
        let rounding = mode.rounding(*result);
        for lane in lanes(active) {
            let source =
                |index: usize| kinds[index].to_float(sources.registers[index][0][lane].into());
            if self.name == "cvt_f16_f32" {
                results[lane] = FloatFormat::F16.round(source(0), rounding, mode.saturates());
            } else if !matches!(rounding, Rounding::Nearest) {
                let reason = "only a conversion to f16 is simulated in this rounding mode";
                return Err(Fault::from(reason).into());
            } else if result.to_float(results[lane].into()).is_infinite() {
                // An infinity stays one if it came from another, or from a pole such as 1 / 0.
                let divisor = usize::from(self.name.starts_with("div_fixup"));
                let is_pole = (kinds.len() == 1 || divisor == 1) && source(divisor) == 0.0;
                let is_infinite = |index: usize| {
                    matches!(kinds[index], Type::Float(_)) && source(index).is_infinite()
                };
                let overflows = !is_pole && !(divisor..kinds.len()).any(is_infinite);
                results[lane] -= u32::from(overflows);
            }
        }
        Ok(())
    }

    /// Makes whole registers of a result that is packed with a `second`, or is part of an `old` one.
    #[inline(always)]
    fn arrange(&self, [low, high]: &mut Pair, second: &Register, old: &Register) {
        if self.halves.len() == 2 {
            match self.operation.result.bits() {
                16 => (0..64).for_each(|lane| low[lane] |= second[lane] << 16),
                _ => *high = *second,
            }
        }
        if let Some((field @ Field { offset, width }, rest)) = self.field {
            let inside = !(u32::MAX << width) << offset;
            let (new, kept) = match rest {
                Rest::Zero => (inside, 0),
                Rest::Sign => (u32::MAX, 0),
                Rest::Kept => (inside, !inside),
            };
            for (word, old) in low.iter_mut().zip(old) {
                let value = Field { offset: 0, ..field }.extract(*word, true);
                *word = value << offset & new | old & kept;
            }
        }
    }
}

/// Applies a float's output modifiers.
fn scale([low, high]: &mut Pair, kind: Type, factor: f64, clamp: bool, active: u64) {
    for lane in lanes(active) {
        let value = kind.to_float(join(high[lane], low[lane])) * factor;
        let bits = kind.round(match clamp {
            true => float::max(value, 0.0).min(1.0),
            false => value,
        });
        (low[lane], high[lane]) = (bits as u32, (bits >> 32) as u32);
    }
}

#[inline(always)]
fn blend(register: &mut Register, words: &Register, written: u64) {
    if written == u64::MAX {
        *register = *words;
        return;
    }
    for first in [0, 32] {
        let written = (written >> first) as u32;
        for lane in 0..32 {
            let new = (written >> lane & 1).wrapping_neg();
            register[first + lane] = words[first + lane] & new | register[first + lane] & !new;
        }
    }
}
