//! gfx942's floats of one byte: `fp8` has three bits of fraction, and `bf8` two.
//!
//! They have no infinity, and what would be -0 is the only NaN.

use super::operation::{Operation, op};
use crate::gpu::execution::wave::join;

const NAN: u8 = 0x80;

pub fn value(bits: u8, fraction: u32) -> f32 {
    if bits == NAN {
        return f32::NAN;
    }
    let (magnitude, bias) = (i32::from(bits & 0x7f), 64 >> fraction);
    let exponent = (magnitude >> fraction).max(1);
    let units = magnitude - ((exponent - 1) << fraction);
    let unit = f32::from_bits(((127 + exponent - bias - fraction as i32) as u32) << 23);
    units as f32 * if bits > NAN { -unit } else { unit }
}

/// NaN if it is too large.
fn nearest(number: f32, fraction: u32) -> u8 {
    let bias = 64 >> fraction;
    let exponent = ((number.abs().to_bits() >> 23) as i32 - 127 + bias).max(1);
    let units = f64::from(number.abs()) * 2f64.powi(bias - exponent + fraction as i32);
    match (units.round_ties_even() as i32).saturating_add((exponent - 1) << fraction) {
        0 => 0,
        magnitude @ ..=0x7f => magnitude as u8 | u8::from(number < 0.0) << 7,
        _ => NAN,
    }
}

/// By mnemonic, without `v_`.
#[rustfmt::skip]
pub fn by_name(name: &str) -> Option<Operation> {
    let fraction = if name.contains("fp8") { 3 } else { 2 };
    let bits = move |byte: u32| value(byte as u8, fraction).to_bits();
    Some(match name {
        "cvt_f32_fp8" | "cvt_f32_bf8" => op(move |a: u32| value(a as u8, fraction)),
        "cvt_pk_f32_fp8" | "cvt_pk_f32_bf8" => op(move |a: u32| join(bits(a >> 8), bits(a))),
        "cvt_pk_fp8_f32" | "cvt_pk_bf8_f32" => op(move |a: f32, b: f32| {
            u16::from_le_bytes([nearest(a, fraction), nearest(b, fraction)])
        }),
        _ => return None,
    })
}
