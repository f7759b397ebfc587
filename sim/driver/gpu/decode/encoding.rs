//! What new compilers put in gfx11 and gfx12 code, and an older comgr refuses or silently drops.
//!
//! They put the constant 0 in the fields of unused sources, and they address the high half of a
//! register. Both are taken out of the bits here, so every release reads the code alike.

use std::ops::RangeInclusive;

use crate::gpu::instructions::value::Type;

/// The longest instruction. One of under three words comes with the start of the next.
pub type Code = [u32; 4];

/// Only gfx950's scaled matrix instructions do, which start with a `v_mfma_ld_scale_b32`.
pub fn has_four_words(first: u32, version: u32) -> bool {
    version == 90500 && first >> 16 == 0xd3ac
}

/// What the disassembler made of an instruction.
pub struct Reading {
    pub text: String,
    pub size: u64,
    /// Whether the destination, and each source, is a high half that the text does not show.
    pub high: [bool; 4],
}

/// The field of a source that holds the constant 0.
const ZERO: u32 = 0x80;
/// In the short encodings, a 16-bit operand's register number has this bit for the high half.
const HIGH: u32 = 0x80;
const VOP1_OPCODE: u32 = 0xfe01_fe00;
const V_MOV_B32: u32 = 0x7e00_0200;
const V_MOV_B16: u32 = 0x7e00_3800;
/// The upper halves of the first words of gfx12's sparse matrix instructions.
const SWMMAC: RangeInclusive<u32> = 0xcc50..=0xcc5a;

pub fn read_gfx11(
    code: Code,
    mut disassemble: impl FnMut(Code) -> Option<Reading>,
) -> Option<Reading> {
    if SWMMAC.contains(&(code[0] >> 16)) {
        // comgr assumes waves of 32, and refuses the keys that only those of 64 have.
        let (key, [first, second, third, fourth]) = (code[0] >> 11 & 3, code);
        let mut reading = disassemble([first & !(3 << 11), second, third, fourth])?;
        reading.text += &format!(" index_key:{key}");
        return Some(reading);
    }
    let mut read = |mut code: Code| {
        let is_long = code[0] >> 26 == 0x35 || code[0] >> 24 == 0xcc;
        let mut reading = disassemble(code);
        for shift in [18, 9] {
            if reading.is_none() && is_long && code[1] >> shift & 0x1ff == ZERO {
                code[1] &= !(ZERO << shift);
                reading = disassemble(code);
            }
        }
        if reading.is_none() && code[0] & VOP1_OPCODE == V_MOV_B16 {
            // LLVM 17 lacks it, and has the same operands for a move of a word.
            code[0] = code[0] & !VOP1_OPCODE | V_MOV_B32;
            let word = disassemble(code)?;
            let text = word.text.replacen("b32", "b16", 1);
            reading = Some(Reading { text, ..word });
        }
        reading
    };
    let bits = half_bits(code);
    let without = |chosen: [bool; 4]| {
        let mut code = code;
        for ((word, bit), _) in bits.into_iter().zip(chosen).filter(|(_, chosen)| *chosen) {
            code[word] &= !bit;
        }
        code
    };
    // Only the mnemonic says whether those bits choose halves.
    let set = bits.map(|(word, bit)| code[word] & bit != 0);
    let probe = set.contains(&true).then(|| read(without(set))).flatten();
    let narrow = probe.map_or([false; 4], |probe| narrow_operands(&probe.text, code));
    let high = std::array::from_fn(|operand| set[operand] && narrow[operand]);
    Some(Reading {
        high,
        ..read(without(high))?
    })
}

/// The word and the bit that would choose the high half, for the destination and each source.
fn half_bits([first, ..]: Code) -> [(usize, u32); 4] {
    const NONE: (usize, u32) = (0, 0);
    let source = match first & 0x1ff {
        // With DPP, the register is in the next word.
        0xe9 | 0xea | 0xfa => (1, HIGH),
        0x100.. => (0, HIGH),
        _ => NONE,
    };
    let (destination, second) = ((0, HIGH << 17), (0, HIGH << 9));
    match first >> 25 {
        0x3f => [destination, source, NONE, NONE],
        0x3e => [NONE, source, second, NONE],
        ..0x3e => [destination, source, second, NONE],
        0x6a | 0x6b => [14, 11, 12, 13].map(|bit| (0, 1 << bit)),
        _ => [NONE; 4],
    }
}

/// Whether the destination, and each source, may have 16 bits.
fn narrow_operands(text: &str, code: Code) -> [bool; 4] {
    let mnemonic = text.split(' ').next().unwrap_or_default();
    let is_type = |word: &&str| Type::parse(word).is_some();
    let widths: Vec<bool> = (mnemonic.replace("bf16", "f16").split('_'))
        .filter(is_type)
        .map(|word| word.ends_with("16"))
        .collect();
    if code[0] >> 31 != 0 {
        return [widths.contains(&true); 4];
    }
    let is_packed = mnemonic.contains("_pk_") || mnemonic.contains("_dot");
    let [result, source] = [widths.first(), widths.last()].map(|x| x == Some(&true) && !is_packed);
    [result, source, source, false]
}
