//! Reads a matrix instruction's shape, types and options from its mnemonic and modifiers.

use super::layout::Layout;
use super::product::{Element, Instruction, Operand, Scale, Sparsity};
use crate::gpu::decode::syntax::{Place, Syntax};
use crate::gpu::execution::simd::wide;
use crate::gpu::instructions::value::Type;
use crate::gpu::{Action, on_wave};

/// What `cbsz` chooses for A, and `blgp` for B, in an `f8f6f4` instruction.
const FORMATS: [&str; 5] = ["fp8", "bf8", "fp6", "bf6", "fp4"];

/// Takes `v_mfma_f32_32x32x4bf16_1k`, `v_mfma_f32_4x4x4_16b_f16` or `v_wmma_i32_16x16x16_iu8` apart.
pub fn decode(syntax: &Syntax) -> Option<Action> {
    let mnemonic = syntax.mnemonic.replace("mfma_scale", "mfma");
    let [
        "v",
        family @ ("mfma" | "smfmac" | "wmma" | "swmmac"),
        output,
        rest,
    ] = mnemonic.splitn(4, '_').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let [m, n, rest] = rest.splitn(3, 'x').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (k, inputs) = rest.split_at(rest.find(|c: char| !c.is_numeric())?);
    let shape = [m.parse().ok()?, n.parse().ok()?, k.parse().ok()?];
    let number = |name: &str| syntax.number(name).unwrap_or(0) as usize;
    let is_set = |list: &str, index: usize| syntax.element(list, index) == Some(1);

    let names = || (inputs.split('_')).filter(|word| word.starts_with(char::is_alphabetic));
    let is_mixed = inputs.ends_with("f8f6f4");
    let [left, right] = match is_mixed {
        true => [*FORMATS.get(number("cbsz"))?, FORMATS.get(number("blgp"))?],
        false => [names().next()?, names().next_back()?],
    };
    let output = Element::parse(output, true, syntax.version)?;
    let elements = [
        Element::parse(left, is_set("neg_lo", 0), syntax.version)?,
        Element::parse(right, is_set("neg_lo", 1), syntax.version)?,
        output,
    ];
    let is_gfx12 = syntax.version >= 120_000;
    let known = match (family, output) {
        ("mfma", Element::Plain(Type::Float(64))) => "neg",
        ("mfma", _) if is_mixed => "cbsz blgp op_sel op_sel_hi",
        ("mfma", _) => "cbsz abid blgp",
        ("smfmac", _) => "cbsz abid",
        (_, Element::Plain(Type::Signed(_))) => "neg_lo clamp index_key",
        _ if is_gfx12 => "index_key",
        _ => "op_sel",
    };
    let ([to, a, b, c], scales) = syntax.operands.split_first_chunk()?;
    let Place::Vector(result, count) = to.place(Type::WORD) else {
        return None;
    };
    if !syntax.has_only(known) {
        return None;
    }

    // A sparse instruction adds to its destination, and has the indices in place of C.
    let is_sparse = family.starts_with('s');
    let sparsity = is_sparse.then(|| Sparsity {
        place: c.place(Type::WORD),
        set: match family {
            "smfmac" if number("cbsz") % 4 == 0 => number("abid"),
            _ => number("index_key"),
        },
    });
    let bits = elements.map(Element::bits);
    let layout = |width: usize| match family {
        "mfma" | "smfmac" => {
            let broadcasts = match is_mixed || is_sparse {
                true => [0; 3],
                false => ["cbsz", "abid", "blgp"].map(number),
            };
            Layout::mfma(shape, bits, count * 32 / bits[2], is_sparse, broadcasts)
        }
        _ if is_gfx12 => Layout::wmma_gfx12(shape[2], bits, width, is_sparse),
        _ => Layout::wmma_gfx11(bits[2], width, is_set("op_sel", 2).into()),
    };
    let source = |index: usize| Operand {
        place: [a, b, if is_sparse { to } else { c }][index].place(match output {
            Element::Plain(kind) => kind,
            _ => Type::Float(32),
        }),
        element: elements[index],
        sign: if is_set("neg", index) { -1.0 } else { 1.0 },
    };
    let scale = |index: usize| {
        // A constant is read as an `f32`, of which only the exponent counts.
        let place = scales[index].place(Type::Float(32));
        let [low, high] = [("op_sel", 0), ("op_sel_hi", 1)]
            .map(|(list, default)| syntax.element(list, index).unwrap_or(default));
        let bit = match place {
            Place::Constant(_) => 23,
            _ => 8 * (low + 2 * high),
        };
        Scale { place, bit }
    };
    let instruction = Instruction {
        layouts: [32, 64].map(layout),
        sources: [0, 1, 2].map(source),
        sparsity,
        scales: (scales.len() == 2).then(|| [0, 1].map(scale)),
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
