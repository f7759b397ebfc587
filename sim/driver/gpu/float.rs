//! What the vector instructions on floats compute.
//!
//! They round to nearest and keep subnormals, as HIP's kernels ask. Where hardware approximates
//! (`rcp`, `exp`, `sin`), the result here is the host's, so the last bit may differ.

use std::f64::consts::TAU;

use half::f16;

use super::operation::{Operation, Type, op};

/// Operations that differ only in the type that ends their mnemonic. An `f64` has enough bits that
/// rounding its result again gives the right narrower one.
#[rustfmt::skip]
pub fn by_type(name: &str, kind: Type) -> Option<Operation> {
    let Type::Float(_) = kind else { return None };
    let (sources, function): (usize, fn(f64, f64, f64) -> f64) = match name {
        "add" => (2, |a, b, _| a + b),
        "sub" => (2, |a, b, _| a - b),
        "subrev" => (2, |a, b, _| b - a),
        "mul" => (2, |a, b, _| a * b),
        "mul_legacy" => (2, |a, b, _| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }),
        "fma" | "fmac" | "fma_legacy" => (3, f64::mul_add),
        "min" => (2, |a, b, _| min(a, b)),
        "max" => (2, |a, b, _| max(a, b)),
        "min3" => (3, |a, b, c| min(min(a, b), c)),
        "max3" => (3, |a, b, c| max(max(a, b), c)),
        "med3" => (3, median),
        "floor" => (1, |a, _, _| a.floor()),
        "ceil" => (1, |a, _, _| a.ceil()),
        "trunc" => (1, |a, _, _| a.trunc()),
        "rndne" => (1, |a, _, _| a.round_ties_even()),
        "frexp_mant" => (1, |a, _, _| frexp(a).0),
        "rcp" | "rcp_iflag" => (1, |a, _, _| a.recip()),
        "sqrt" => (1, |a, _, _| a.sqrt()),
        "rsq" => (1, |a, _, _| a.sqrt().recip()),
        "exp" => (1, |a, _, _| a.exp2()),
        "log" => (1, |a, _, _| a.log2()),
        "sin" => (1, |turns, _, _| (turns.fract() * TAU).sin()),
        "cos" => (1, |turns, _, _| (turns.fract() * TAU).cos()),
        // A division is div_scale, some steps of refinement, div_fmas and div_fixup. The last is
        // given both operands, so it divides, and the others need not scale.
        "div_fmas" => (3, f64::mul_add),
        "div_fixup" | "div_fixup_legacy" => (3, |_, denominator, numerator| numerator / denominator),
        _ => return special(name, kind),
    };
    Some(Operation::untyped(&[kind; 3][..sources], kind, move |bits| {
        let [a, b, c] = bits.map(|bits| kind.to_float(bits));
        (kind.round(function(a, b, c)), false)
    }))
}

/// Those that need the type itself, or have an operand of another.
fn special(name: &str, kind: Type) -> Option<Operation> {
    let exponent = Type::Signed(kind.bits().min(32));
    let float = move |bits: u64| kind.to_float(bits);
    Some(match name {
        "div_scale" => Operation {
            carries: true,
            ..Operation::untyped(&[kind; 3], kind, |[a, ..]| (a, false))
        },
        "mad" | "mac" | "madak" | "madmk" | "mad_legacy" => {
            Operation::untyped(&[kind; 3], kind, move |[a, b, c]| {
                (
                    kind.round(float(kind.round(float(a) * float(b))) + float(c)),
                    false,
                )
            })
        }
        "fract" => Operation::untyped(&[kind], kind, move |[a, ..]| {
            let (bits, one) = (kind.round(float(a) - float(a).floor()), kind.round(1.0));
            (if bits == one { one - 1 } else { bits }, false)
        }),
        "ldexp" => Operation::untyped(&[kind, Type::Signed(32)], kind, move |[a, by, _]| {
            (
                kind.round(ldexp(float(a), exponent.extend(by) as i32)),
                false,
            )
        }),
        "frexp_exp_i32" | "frexp_exp_i16" => {
            Operation::untyped(&[kind], exponent, move |[a, ..]| {
                (
                    Type::Unsigned(exponent.bits()).extend(frexp(float(a)).1 as u64),
                    false,
                )
            })
        }
        "cmp_class" => Operation::untyped(
            &[kind, Type::Unsigned(32)],
            Type::Bit,
            move |[a, classes, _]| (classes >> class(kind, a) & 1, false),
        ),
        _ => return None,
    })
}

/// `cvt_TO_FROM`. To an integer it truncates and saturates.
pub fn convert(to: Type, from: Type) -> Operation {
    Operation::untyped(&[from], to, move |[bits, ..]| {
        let value = match from {
            Type::Float(_) => from.to_float(bits),
            _ => from.extend(bits) as i64 as f64,
        };
        let result = match to {
            Type::Signed(16) => (value as i16 as u16).into(),
            Type::Unsigned(16) => (value as u16).into(),
            Type::Signed(_) => (value as i32 as u32).into(),
            Type::Unsigned(_) => (value as u32).into(),
            _ => to.round(value),
        };
        (result, false)
    })
}

/// By mnemonic, without `v_`.
#[rustfmt::skip]
pub fn by_name(name: &str) -> Option<Operation> {
    let byte = |index: usize| op(move |a: u32| f32::from(a.to_le_bytes()[index]));
    Some(match name {
        // Through f64 this would round twice.
        "fma_f32" | "fmac_f32" | "fmaak_f32" | "fmamk_f32" | "fma_mix_f32" => op(f32::mul_add),
        "fma_mixlo_f16" | "fma_mixhi_f16" => op(|a: f32, b: f32, c: f32| f16::from_f32(a.mul_add(b, c))),
        "dot2_f32_f16" | "dot2c_f32_f16" => op(|a: u32, b: u32, sum: f32| {
            let part = |packed: u32, shift: u32| f16::from_bits((packed >> shift) as u16).to_f64();
            (part(a, 0) * part(b, 0) + part(a, 16) * part(b, 16) + f64::from(sum)) as f32
        }),
        "trig_preop_f64" => op(two_over_pi),
        "pack_b32_f16" => op(pack),
        "cvt_pkrtz_f16_f32" => op(|a: f32, b: f32| pack(towards_zero(a), towards_zero(b))),
        "cvt_flr_i32_f32" => op(|a: f32| a.floor() as i32),
        "cvt_rpi_i32_f32" => op(|a: f32| (a + 0.5).floor() as i32),
        "cvt_f32_ubyte0" => byte(0),
        "cvt_f32_ubyte1" => byte(1),
        "cvt_f32_ubyte2" => byte(2),
        "cvt_f32_ubyte3" => byte(3),
        _ => return None,
    })
}

/// The `segment`th 53 bits of 2/π that matter in reducing `angle`.
fn two_over_pi(angle: f64, segment: u32) -> f64 {
    #[rustfmt::skip]
    const FRACTION: [u64; 19] = [
        0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
        0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
        0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
        0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
        0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
    ];
    let exponent = (angle.to_bits() >> 52) as usize & 0x7ff;
    let skipped = (segment as usize & 31) * 53 + exponent.saturating_sub(1077);
    let bit = |index: usize| {
        FRACTION
            .get(index / 64)
            .map_or(0, |word| word >> (63 - index % 64) & 1)
    };
    let bits = (skipped..skipped + 53).fold(0, |bits, index| bits << 1 | bit(index));
    ldexp(
        bits as f64,
        if exponent >= 1968 { 128 } else { 0 } - 53 - skipped as i32,
    )
}

fn pack(low: f16, high: f16) -> u32 {
    u32::from(low.to_bits()) | u32::from(high.to_bits()) << 16
}

fn towards_zero(value: f32) -> f16 {
    let nearest = f16::from_f32(value);
    f16::from_bits(nearest.to_bits() - u16::from(nearest.to_f32().abs() > value.abs()))
}

/// Ignores a NaN, and puts -0 below +0.
pub fn min(a: f64, b: f64) -> f64 {
    if a == b && a.is_sign_negative() {
        a
    } else if a == b {
        b
    } else {
        a.min(b)
    }
}

pub fn max(a: f64, b: f64) -> f64 {
    -min(-a, -b)
}

fn median(a: f64, b: f64, c: f64) -> f64 {
    if a.is_nan() || b.is_nan() || c.is_nan() {
        return min(min(a, b), c);
    }
    max(min(a, b), min(max(a, b), c))
}

mod c {
    unsafe extern "C" {
        pub safe fn frexp(value: f64, exponent: &mut i32) -> f64;
        pub safe fn ldexp(value: f64, exponent: i32) -> f64;
    }
}
use c::ldexp;

fn frexp(value: f64) -> (f64, i32) {
    let mut exponent = 0;
    (c::frexp(value, &mut exponent), exponent)
}

/// The bit of `v_cmp_class`: signalling NaN, quiet NaN, then from -infinity up to +infinity.
fn class(kind: Type, bits: u64) -> u64 {
    let fraction = match kind.bits() {
        16 => 10,
        32 => 23,
        _ => 52,
    };
    let magnitude = Type::Unsigned(kind.bits() - 1).extend(bits);
    let infinity = kind.round(f64::INFINITY);
    if magnitude > infinity {
        return magnitude >> (fraction - 1) & 1;
    }
    let rank = [1, 1 << fraction, infinity]
        .map(|least| u64::from(magnitude >= least))
        .iter()
        .sum::<u64>();
    if kind.to_float(bits).is_sign_negative() {
        5 - rank
    } else {
        6 + rank
    }
}
