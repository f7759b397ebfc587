//! What the vector instructions on floats compute.
//!
//! They round to nearest and keep subnormals, as HIP's kernels ask. Where hardware approximates
//! (`rcp`, `exp`, `sin`), the result here is the host's, so the last bit may differ.

use std::f64::consts::TAU;

use half::f16;

use super::operation::{Operation, op};
use crate::gpu::instructions::value::{Float, Type};

/// Operations that differ only in the type that ends their mnemonic.
#[rustfmt::skip]
pub fn by_type<T: Float>(name: &str) -> Option<Operation> {
    macro_rules! of {
        ($count:literal, $function:expr) => {
            Operation::new($count, |a: T, b: T, c: T| {
                let function: fn(f64, f64, f64) -> f64 = $function;
                T::nearest(function(a.exact(), b.exact(), c.exact()))
            })
        };
    }
    Some(match name {
        "add" => of!(2, |a, b, _| a + b),
        "sub" => of!(2, |a, b, _| a - b),
        "subrev" => of!(2, |a, b, _| b - a),
        "mul" => of!(2, |a, b, _| a * b),
        "mul_legacy" | "mul_dx9_zero" => of!(2, |a, b, _| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }),
        "fma" | "fmac" | "fmaak" | "fmamk" | "fma_legacy" | "div_fmas" => of!(3, f64::mul_add),
        "mad" | "mac" | "madak" | "madmk" | "mad_legacy" => of!(3, |a, b, c| T::nearest(a * b).exact() + c),
        "min" => of!(2, |a, b, _| min(a, b)),
        "max" => of!(2, |a, b, _| max(a, b)),
        "min3" => of!(3, |a, b, c| min(min(a, b), c)),
        "max3" => of!(3, |a, b, c| max(max(a, b), c)),
        "minmax" => of!(3, |a, b, c| max(min(a, b), c)),
        "maxmin" => of!(3, |a, b, c| min(max(a, b), c)),
        "minimum" => of!(2, |a, b, _| minimum(a, b)),
        "maximum" => of!(2, |a, b, _| maximum(a, b)),
        "minimum3" => of!(3, |a, b, c| minimum(minimum(a, b), c)),
        "maximum3" => of!(3, |a, b, c| maximum(maximum(a, b), c)),
        "minimummaximum" => of!(3, |a, b, c| maximum(minimum(a, b), c)),
        "maximumminimum" => of!(3, |a, b, c| minimum(maximum(a, b), c)),
        "med3" => of!(3, median),
        "floor" => of!(1, |a, _, _| a.floor()),
        "ceil" => of!(1, |a, _, _| a.ceil()),
        "trunc" => of!(1, |a, _, _| a.trunc()),
        "rndne" => of!(1, |a, _, _| a.round_ties_even()),
        "fract" => op(fraction::<T>),
        "frexp_mant" => of!(1, |a, _, _| frexp(a).0),
        "frexp_exp_i32" => op(|a: T| frexp(a.exact()).1),
        "ldexp" => op(|a: T, by: i32| T::nearest(ldexp(a.exact(), by))),
        "cmp_class" => op(|a: T, classes: u32| classes >> class(T::TYPE, a.store()) & 1 != 0),
        "rcp" | "rcp_iflag" => of!(1, |a, _, _| a.recip()),
        "sqrt" => of!(1, |a, _, _| a.sqrt()),
        "rsq" => of!(1, |a, _, _| a.sqrt().recip()),
        "exp" => of!(1, |a, _, _| a.exp2()),
        "log" => of!(1, |a, _, _| a.log2()),
        "sin" => of!(1, |turns, _, _| (turns.fract() * TAU).sin()),
        "cos" => of!(1, |turns, _, _| (turns.fract() * TAU).cos()),
        // A division is div_scale, some steps of refinement, div_fmas and div_fixup. The last is
        // given both operands, so it divides, and the others need not scale.
        "div_scale" => op(|a: T, _: T, _: T| (a, false)),
        "div_fixup" | "div_fixup_legacy" => of!(3, |_, denominator, numerator| numerator / denominator),
        _ => return None,
    })
}

/// By mnemonic, without `v_`.
#[rustfmt::skip]
pub fn by_name(name: &str) -> Option<Operation> {
    let byte = |index: u32| op(move |a: u32| f32::from((a >> (8 * index)) as u8));
    Some(match name {
        // Through f64 this would round twice.
        "fma_f32" | "fmac_f32" | "fmaak_f32" | "fmamk_f32" | "fma_mix_f32" => op(f32::mul_add),
        "fma_mixlo_f16" | "fma_mixhi_f16" => op(|a: f32, b: f32, c: f32| f16::nearest(a.mul_add(b, c).into())),
        "ldexp_f16" => op(|a: f16, by: u32| f16::nearest(ldexp(a.exact(), (by as i16).into()))),
        "frexp_exp_i16_f16" => op(|a: f16| frexp(a.exact()).1 as i16),
        "trig_preop_f64" => op(two_over_pi),
        "pack_b32_f16" => op(pack),

        // To an integer, these truncate and saturate.
        "cvt_f32_i32" => op(|a: i32| a as f32),
        "cvt_f32_u32" => op(|a: u32| a as f32),
        "cvt_f64_i32" => op(|a: i32| f64::from(a)),
        "cvt_f64_u32" => op(|a: u32| f64::from(a)),
        "cvt_f16_i16" => op(|a: i16| f16::nearest(a.into())),
        "cvt_f16_u16" => op(|a: u16| f16::nearest(a.into())),
        "cvt_i32_f32" => op(|a: f32| a as i32),
        "cvt_u32_f32" => op(|a: f32| a as u32),
        "cvt_i32_f64" => op(|a: f64| a as i32),
        "cvt_u32_f64" => op(|a: f64| a as u32),
        "cvt_i16_f16" => op(|a: f16| a.exact() as i16),
        "cvt_u16_f16" => op(|a: f16| a.exact() as u16),
        "cvt_f16_f32" => op(|a: f32| f16::nearest(a.into())),
        "cvt_f32_f16" => op(|a: f16| a.exact() as f32),
        "cvt_hi_f32_f16" => op(|a: u32| f16::from_bits((a >> 16) as u16).exact() as f32),
        "cvt_f32_bf16" => op(|a: u16| f32::from_bits(u32::from(a) << 16)),
        "cvt_f32_f64" => op(|a: f64| a as f32),
        "cvt_f64_f32" => op(|a: f32| f64::from(a)),
        "cvt_pkrtz_f16_f32" | "cvt_pk_rtz_f16_f32" => op(|a: f32, b: f32| pack(towards_zero(a), towards_zero(b))),
        "cvt_flr_i32_f32" | "cvt_floor_i32_f32" => op(|a: f32| a.floor() as i32),
        "cvt_rpi_i32_f32" | "cvt_nearest_i32_f32" => op(|a: f32| (a + 0.5).floor() as i32),
        "cvt_off_f32_i4" => op(|a: i32| (a << 28 >> 28) as f32 / 16.0),
        "cvt_f32_ubyte0" => byte(0),
        "cvt_f32_ubyte1" => byte(1),
        "cvt_f32_ubyte2" => byte(2),
        "cvt_f32_ubyte3" => byte(3),
        "cvt_pk_i16_f32" => op(|a: f32, b: f32| u32::from(a as i16 as u16) | (b as i16 as u32) << 16),
        "cvt_pk_u16_f32" => op(|a: f32, b: f32| u32::from(a as u16) | u32::from(b as u16) << 16),
        "cvt_pk_u8_f32" => op(|a: f32, byte: u32, into: u32| {
            let shift = 8 * (byte & 3);
            into & !(0xff << shift) | u32::from(a.round_ties_even() as u8) << shift
        }),
        _ => return None,
    })
}

/// Always below one.
fn fraction<T: Float>(value: T) -> T {
    let (fraction, one) = (
        T::nearest(value.exact() - value.exact().floor()),
        T::nearest(1.0),
    );
    T::load(fraction.store() - u64::from(fraction == one))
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
#[inline]
pub fn min(a: f64, b: f64) -> f64 {
    if a == b {
        f64::from_bits(a.to_bits() | b.to_bits())
    } else {
        a.min(b)
    }
}

#[inline]
pub fn max(a: f64, b: f64) -> f64 {
    -min(-a, -b)
}

/// As [`min`], but a NaN wins.
#[inline]
fn minimum(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() {
        a + b
    } else {
        min(a, b)
    }
}

#[inline]
fn maximum(a: f64, b: f64) -> f64 {
    -minimum(-a, -b)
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
