//! Scalar arithmetic and control flow.

use std::sync::atomic::{Ordering::SeqCst, fence};

use super::arithmetic::{compare, signed_field, unsigned_field};
use super::operation::Type;
use super::syntax::{Operand, Place, Syntax};
use super::wave::{EXEC, M0, State, VCC, Wave};
use super::{Action, on_wave, ticks};

pub fn decode(syntax: &Syntax) -> Option<Action> {
    control(syntax).or_else(|| arithmetic(syntax))
}

fn control(syntax: &Syntax) -> Option<Action> {
    let operand = |index: usize| Some(syntax.operands.get(index)?.place(Type::Unsigned(64)));
    let enter = |state: State| on_wave(move |wave| wave.state = state);
    let branch = |taken: fn(&Wave) -> bool| {
        let Place::Constant(words) = operand(0)? else {
            return None;
        };
        on_wave(move |wave| {
            if taken(wave) {
                wave.pc = wave.pc.wrapping_add_signed(4 * i64::from(words as i16));
            }
        })
    };
    match syntax.mnemonic {
        // Every instruction is complete before the next starts, and there are no caches.
        "s_nop"
        | "v_nop"
        | "s_waitcnt"
        | "s_waitcnt_vscnt"
        | "s_waitcnt_depctr"
        | "s_clause"
        | "s_delay_alu"
        | "s_setprio"
        | "s_icache_inv"
        | "s_dcache_inv"
        | "s_dcache_wb"
        | "s_set_inst_prefetch_distance" => on_wave(|_| {}),
        "buffer_wbl2" | "buffer_invl2" | "buffer_inv" | "buffer_wbinvl1" | "buffer_wbinvl1_vol"
        | "buffer_gl0_inv" | "buffer_gl1_inv" => on_wave(|_| fence(SeqCst)),

        "s_endpgm" => enter(State::Ended),
        "s_barrier" => enter(State::AtBarrier),
        "s_sleep" => enter(State::Sleeping),
        "s_trap" => Some(Box::new(|_, _| Err("the kernel trapped".into()))),
        "s_sendmsg" if syntax.has("sendmsg(MSG_INTERRUPT)") => {
            on_wave(|wave| crate::events::interrupt(wave.sgprs[M0]))
        }
        "s_sendmsg" if syntax.has("sendmsg(MSG_DEALLOC_VGPRS)") => on_wave(|_| {}),
        "s_memtime" | "s_memrealtime" => {
            let to = operand(0)?;
            on_wave(move |wave| wave.write(to, 0, ticks()))
        }

        "s_branch" => branch(|_| true),
        "s_cbranch_scc0" => branch(|wave| !wave.scc),
        "s_cbranch_scc1" => branch(|wave| wave.scc),
        "s_cbranch_vccz" => branch(|wave| wave.mask(VCC) == 0),
        "s_cbranch_vccnz" => branch(|wave| wave.mask(VCC) != 0),
        "s_cbranch_execz" => branch(|wave| wave.exec() == 0),
        "s_cbranch_execnz" => branch(|wave| wave.exec() != 0),
        "s_getpc_b64" => {
            let to = operand(0)?;
            on_wave(move |wave| wave.write(to, 0, wave.pc))
        }
        "s_setpc_b64" => {
            let target = operand(0)?;
            on_wave(move |wave| wave.pc = wave.read(target, 0))
        }
        "s_swappc_b64" => {
            let (link, target) = (operand(0)?, operand(1)?);
            on_wave(move |wave| {
                let target = wave.read(target, 0);
                wave.write(link, 0, wave.pc);
                wave.pc = target;
            })
        }

        "s_set_gpr_idx_on" => {
            let (index, names) = (operand(0)?, syntax.modifiers.first()?);
            let bits = ["SRC0", "SRC1", "SRC2", "DST"].into_iter().enumerate();
            let indexed = bits
                .map(|(bit, name)| u8::from(names.contains(name)) << bit)
                .sum();
            on_wave(move |wave| {
                (wave.sgprs[M0], wave.indexed) = (wave.read(index, 0) as u32, indexed)
            })
        }
        "s_set_gpr_idx_off" => on_wave(|wave| wave.indexed = 0),
        _ => None,
    }
}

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
        "addc" => (|x| x.a + x.b + u64::from(x.scc), Overflow),
        "subb" => (|x| x.a.wrapping_sub(x.b + u64::from(x.scc)), Overflow),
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
        "andn1" => (|x| !x.a & x.b, NonZero),
        "andn2" | "and_not1" => (|x| x.a & !x.b, NonZero),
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
        "ff1_i32" | "ctz_i32" => (|x| if x.a == 0 { u64::MAX } else { x.a.trailing_zeros().into() }, Kept),
        "flbit" | "flbit_i32" if signed => (|x| leading(Inputs { a: x.a ^ (x.a as i64 >> 63) as u64, ..x }), Kept),
        "flbit_i32" | "clz_i32" => (leading, Kept),
        "sext_i32" => (|x| x.a, Kept),
        "pack_ll_b32" => (|x| x.a & 0xffff | x.b << 16, Kept),
        "pack_lh_b32" => (|x| x.a & 0xffff | x.b & 0xffff_0000, Kept),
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

fn arithmetic(syntax: &Syntax) -> Option<Action> {
    let (name, suffix) = syntax.mnemonic.strip_prefix("s_")?.rsplit_once('_')?;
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
        let (holds, a, b) = (compare(condition, kind)?, place(0), place(1));
        return on_wave(move |wave| wave.scc = holds(read(wave, a), read(wave, b)));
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
