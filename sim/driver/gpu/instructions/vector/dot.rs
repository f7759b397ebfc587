//! Dot products of the elements that are packed in two registers.

use half::{bf16, f16};

use super::operation::{Operation, op};
use crate::gpu::decode::syntax::Syntax;
use crate::gpu::instructions::float_format::FloatFormat;
use crate::gpu::instructions::value::{Float, Type};

/// By mnemonic, without `v_`.
pub fn find(name: &str, syntax: &Syntax) -> Option<Operation> {
    if let Some((left, right)) = name
        .strip_prefix("dot4_f32_")
        .and_then(|x| x.split_once('_'))
    {
        let [left, right] = [left, right].map(|name| FloatFormat::parse(name, syntax.version));
        return Some(bytes(left?, right?));
    }
    let [count, sum, element] = name.strip_prefix("dot")?.split('_').collect::<Vec<_>>()[..] else {
        return None;
    };
    // What these do to a whole register differs between processors.
    let selects = ["op_sel_hi", "neg_hi"].map(|name| syntax.value(name).is_some());
    let selects = selects.contains(&true) || (0..2).any(|n| syntax.element("op_sel", n) == Some(1));
    if selects || syntax.operands.iter().take(3).any(|x| x.is_float()) {
        return None;
    }
    let negates = |source: usize| syntax.element("neg_lo", source) == Some(1);
    Some(match (sum, element) {
        (_, "f16" | "bf16") if negates(0) || negates(1) => return None,
        ("f32", "f16") => floats::<f16, f32>(),
        ("f16", "f16") => floats::<f16, f16>(),
        ("f32", "bf16") => floats::<bf16, f32>(),
        ("bf16", "bf16") => floats::<bf16, bf16>(),
        _ => {
            let bits = 32 / count.get(..1)?.parse::<u32>().ok()?;
            // With `iu`, the modifier that negates floats says which source is signed.
            let kind = |source: usize| match element.trim_end_matches(char::is_numeric) {
                "u" => Some(Type::Unsigned(bits)),
                "iu" if !negates(source) => Some(Type::Unsigned(bits)),
                "i" | "iu" => Some(Type::Signed(bits)),
                _ => None,
            };
            integers([kind(0)?, kind(1)?], Type::parse(sum)?, syntax.has("clamp"))
        }
    })
}

fn floats<Element: Float, Sum: Float>() -> Operation {
    op(|a: u32, b: u32, sum: Sum| {
        let part = |packed: u32, shift: u32| Element::load((packed >> shift).into()).exact();
        Sum::nearest(part(a, 0) * part(b, 0) + part(a, 16) * part(b, 16) + sum.exact())
    })
}

fn bytes(left: FloatFormat, right: FloatFormat) -> Operation {
    op(move |a: u32, b: u32, sum: f32| {
        let products = [0, 8, 16, 24].map(|shift| left.value(a >> shift) * right.value(b >> shift));
        (products.iter().sum::<f64>() + f64::from(sum)) as f32
    })
}

fn integers([left, right]: [Type; 2], total: Type, clamp: bool) -> Operation {
    let (lowest, highest) = match total {
        _ if !clamp => (i64::MIN, i64::MAX),
        Type::Signed(_) => (i32::MIN.into(), i32::MAX.into()),
        _ => (0, u32::MAX.into()),
    };
    op(move |a: u32, b: u32, sum: u32| {
        let value = |kind: Type, bits: u32| kind.extend(bits.into()) as i64;
        let shifts = (0..32).step_by(left.bits() as usize);
        let products = shifts.map(|shift| value(left, a >> shift) * value(right, b >> shift));
        (products.sum::<i64>() + value(total, sum)).clamp(lowest, highest) as u32
    })
}
