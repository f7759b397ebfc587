//! Scalar arithmetic on integers and bits. That on floats shares the vector unit's tables.

use super::arithmetic::{signed_field, unsigned_field};
use super::compare::Condition;
use super::value::Type;
use crate::gpu::decode::syntax::{Operand, Place, Syntax};
use crate::gpu::execution::wave::{EXEC, M0, Wave};
use crate::gpu::{Action, on_wave};

/// The sources, extended to 64 bits as their type says, and what else an operation may read.
#[derive(Clone, Copy)]
struct Inputs {
    a: u64,
    b: u64,
    /// What the destination held.
    old: u64,
    scc: bool,
    /// The width of the type.
    bits: u32,
}

impl Inputs {
    fn shift(self) -> u32 {
        self.b as u32 & (self.bits - 1)
    }

    fn a_unsigned(self) -> u64 {
        unsigned_field(self.a, 0, self.bits)
    }
}

type Function = fn(Inputs) -> u64;

/// What an operation leaves in SCC.
#[derive(Clone, Copy)]
enum Flag {
    Kept,
    NonZero,
    /// The result does not fit the type: a carry, a borrow or an overflow.
    Overflow,
    /// The result is the first source.
    First,
}

/// Operations by the middle of their mnemonic. The suffix gives the type.
#[rustfmt::skip]
fn operation(name: &str, signed: bool) -> Option<(Function, Flag)> {
    use Flag::*;
    Some(match name {
        "mov" => (|x| x.a, Kept),
        "cmov" => (|x| if x.scc { x.a } else { x.old }, Kept),
        "cselect" => (|x| if x.scc { x.a } else { x.b }, Kept),
        "add" => (|x| x.a.wrapping_add(x.b), Overflow),
        "sub" => (|x| x.a.wrapping_sub(x.b), Overflow),
        "add_nc" => (|x| x.a.wrapping_add(x.b), Kept),
        "sub_nc" => (|x| x.a.wrapping_sub(x.b), Kept),
        "addc" | "add_ci" => (|x| x.a + x.b + u64::from(x.scc), Overflow),
        "subb" | "sub_ci" => (|x| x.a.wrapping_sub(x.b + u64::from(x.scc)), Overflow),
        "lshl1_add" => (|x| (x.a << 1) + x.b, Overflow),
        "lshl2_add" => (|x| (x.a << 2) + x.b, Overflow),
        "lshl3_add" => (|x| (x.a << 3) + x.b, Overflow),
        "lshl4_add" => (|x| (x.a << 4) + x.b, Overflow),
        "mul" => (|x| x.a.wrapping_mul(x.b), Kept),
        "mul_hi" => (|x| x.a.wrapping_mul(x.b) >> 32, Kept),
        "min" => (|x| (x.a as i64).min(x.b as i64) as u64, First),
        "max" => (|x| (x.a as i64).max(x.b as i64) as u64, First),
        "abs" => (|x| (x.a as i64).unsigned_abs(), NonZero),
        "absdiff" => (|x| (x.a.wrapping_sub(x.b) as i32).unsigned_abs().into(), NonZero),
        "not" => (|x| !x.a, NonZero),
        "and" => (|x| x.a & x.b, NonZero),
        "or" => (|x| x.a | x.b, NonZero),
        "xor" => (|x| x.a ^ x.b, NonZero),
        "nand" => (|x| !(x.a & x.b), NonZero),
        "nor" => (|x| !(x.a | x.b), NonZero),
        "xnor" => (|x| !(x.a ^ x.b), NonZero),
        "andn1" | "and_not0" => (|x| !x.a & x.b, NonZero),
        "andn2" | "and_not1" => (|x| x.a & !x.b, NonZero),
        "orn1" | "or_not0" => (|x| !x.a | x.b, NonZero),
        "orn2" | "or_not1" => (|x| x.a | !x.b, NonZero),
        "lshl" => (|x| x.a << x.shift(), NonZero),
        "lshr" => (|x| x.a >> x.shift(), NonZero),
        "ashr" => (|x| (x.a as i64 >> x.shift()) as u64, NonZero),
        "bfm" => (|x| ((1 << (x.a as u32 & (x.bits - 1))) - 1) << x.shift(), Kept),
        "bfe" if signed => (|x| signed_field(x.a, x.shift(), x.b as u32 >> 16 & 0x7f), NonZero),
        "bfe" => (|x| unsigned_field(x.a, x.shift(), x.b as u32 >> 16 & 0x7f), NonZero),
        "brev" => (|x| x.a.reverse_bits() >> (64 - x.bits), Kept),
        "bitset0" => (|x| x.old & !(1 << (x.a as u32 & (x.bits - 1))), Kept),
        "bitset1" => (|x| x.old | 1 << (x.a as u32 & (x.bits - 1)), Kept),
        "bcnt0_i32" => (|x| (x.bits - x.a.count_ones()).into(), NonZero),
        "bcnt1_i32" => (|x| x.a.count_ones().into(), NonZero),
        "ff0_i32" => (|x| if x.a.trailing_ones() == x.bits { u64::MAX } else { x.a.trailing_ones().into() }, Kept),
        "ff1_i32" | "ctz_i32" => (|x| if x.a == 0 { u64::MAX } else { x.a.trailing_zeros().into() }, Kept),
        "flbit" | "flbit_i32" | "cls" | "cls_i32" if signed => (|x| leading(Inputs { a: x.a ^ (x.a as i64 >> 63) as u64, ..x }), Kept),
        "flbit_i32" | "clz_i32" => (leading, Kept),
        "sext_i32" => (|x| x.a, Kept),
        "pack_ll_b32" => (|x| x.a & 0xffff | x.b << 16, Kept),
        "pack_lh_b32" => (|x| x.a & 0xffff | x.b & 0xffff_0000, Kept),
        "pack_hl_b32" => (|x| x.a >> 16 | x.b << 16, Kept),
        "pack_hh_b32" => (|x| x.a >> 16 | x.b & 0xffff_0000, Kept),
        _ => return None,
    })
}

fn leading(x: Inputs) -> u64 {
    match x.a_unsigned() {
        0 => u64::MAX,
        a => (a.leading_zeros() - (64 - x.bits)).into(),
    }
}

pub fn decode(syntax: &Syntax) -> Option<Action> {
    // gfx12 marks the operations that set a carry with `co`.
    let mnemonic = syntax.mnemonic.replace("_co_", "_");
    let (name, suffix) = mnemonic.strip_prefix("s_")?.rsplit_once('_')?;
    let kind = if name.starts_with("pack") {
        Type::Unsigned(32)
    } else {
        Type::parse(suffix)?
    };
    if !syntax.modifiers.is_empty() || matches!(kind, Type::Float(_)) {
        return None;
    }
    let (bits, signed) = (kind.bits(), matches!(kind, Type::Signed(_)));
    let mut places: Vec<Place> = syntax
        .operands
        .iter()
        .map(|x: &Operand| x.place(kind))
        .collect();

    // These take a 16-bit constant, and their destination as the first source.
    let short = ["movk", "cmovk", "addk", "mulk", "cmpk"]
        .iter()
        .any(|stem| name.starts_with(stem));
    let name = if short {
        name.replacen('k', "", 1)
    } else {
        name.to_owned()
    };
    if let (true, [to, Place::Constant(constant)]) = (short, places.as_mut_slice()) {
        *constant = if signed {
            *constant as i16 as u64
        } else {
            *constant & 0xffff
        };
        if let ("add" | "mul", to) = (name.as_str(), *to) {
            places.insert(0, to);
        }
    }
    let read = move |wave: &Wave, place: Place| kind.extend(wave.read(place, 0));
    let place = |index: usize| places.get(index).copied().unwrap_or(Place::Nowhere);

    if let Some(condition) = name.strip_prefix("cmp_") {
        let (condition, a, b) = (Condition::parse(condition)?, place(0), place(1));
        // With the sign flipped, signed values have the order of unsigned ones.
        let key = move |wave: &Wave, place: Place| read(wave, place) ^ u64::from(signed) << 63;
        return on_wave(move |wave| wave.scc = condition.holds(key(wave, a), key(wave, b)));
    }
    if let Some(moved @ ("s" | "d")) = name.strip_prefix("movrel") {
        let (to, from, of_source) = (place(0), place(1), moved == "s");
        return on_wave(move |wave| {
            let by = wave.sgprs[M0] as usize;
            let moved = |place: Place, wanted: bool| match place {
                Place::Scalar(first, count) if wanted => Place::Scalar((first + by) % EXEC, count),
                _ => place,
            };
            wave.write(
                moved(to, !of_source),
                0,
                wave.read(moved(from, of_source), 0),
            );
        });
    }
    if let Some(wanted) = name.strip_prefix("bitcmp") {
        let (wanted, a, b) = (wanted.parse().ok()?, place(0), place(1));
        return on_wave(move |wave| {
            wave.scc = read(wave, a) >> (read(wave, b) % u64::from(bits)) & 1 == wanted
        });
    }
    // These combine their source with EXEC, and save the old EXEC.
    let (name, to, a, b, saved) = match name.strip_suffix("_saveexec") {
        Some(name) => {
            let exec = Place::Scalar(EXEC, bits as usize / 32);
            (name, exec, place(1), exec, place(0))
        }
        None => (name.as_str(), place(0), place(1), place(2), Place::Nowhere),
    };
    let (function, flag) = operation(name, signed)?;
    on_wave(move |wave| {
        let (a, b, old) = (read(wave, a), read(wave, b), wave.read(to, 0));
        let result = function(Inputs {
            a,
            b,
            old,
            scc: wave.scc,
            bits,
        });
        wave.write(saved, 0, old);
        wave.write(to, 0, result);
        wave.scc = match flag {
            Flag::Kept => wave.scc,
            Flag::NonZero => kind.extend(result) != 0,
            Flag::Overflow => kind.extend(result) != result,
            Flag::First => result != b,
        };
    })
}
