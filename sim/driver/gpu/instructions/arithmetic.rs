//! What the vector instructions on integers and bits compute.

use super::value::{Integer, Type};
use crate::gpu::execution::wave::join;
use crate::gpu::instructions::vector::operation::{Operation, op};

/// `width` bits from `offset` on.
pub fn unsigned_field(bits: u64, offset: u32, width: u32) -> u64 {
    (bits >> offset) & !u64::MAX.unbounded_shl(width)
}

pub fn signed_field(bits: u64, offset: u32, width: u32) -> u64 {
    match width {
        0 => 0,
        _ => Type::Signed(width.min(64)).extend((bits as i64 >> offset) as u64),
    }
}

/// Operations that differ only in the type that ends their mnemonic. With `clamp` they saturate.
#[rustfmt::skip]
pub fn by_type<T: Integer>(name: &str, clamp: bool) -> Option<Operation> {
    macro_rules! of {
        ($count:literal, $function:expr) => {
            Operation::new($count, |a: T, b: T, c: T| {
                let function: fn(i64, i64, i64) -> i64 = $function;
                T::load(function(a.into(), b.into(), c.into()) as u64)
            })
        };
    }
    fn saturate<T: Integer>(value: i64) -> i64 {
        value.clamp(T::RANGE.0, T::RANGE.1)
    }
    Some(match (name.trim_end_matches("_nc").trim_end_matches("_legacy"), clamp) {
        ("add", false) => of!(2, |a, b, _| a + b),
        ("sub", false) => of!(2, |a, b, _| a - b),
        ("subrev", false) => of!(2, |a, b, _| b - a),
        ("mul_lo", false) => of!(2, |a, b, _| a.wrapping_mul(b)),
        ("mul_hi", false) => of!(2, |a, b, _| a.wrapping_mul(b) >> 32),
        ("mad", false) => of!(3, |a, b, c| a * b + c),
        ("add", true) => of!(2, |a, b, _| saturate::<T>(a + b)),
        ("sub", true) => of!(2, |a, b, _| saturate::<T>(a - b)),
        ("subrev", true) => of!(2, |a, b, _| saturate::<T>(b - a)),
        ("mad", true) => of!(3, |a, b, c| saturate::<T>(a * b + c)),
        ("min", _) => op(|a: T, b: T| least(a, b)),
        ("max", _) => op(|a: T, b: T| most(a, b)),
        ("min3", _) => op(|a: T, b: T, c: T| least(least(a, b), c)),
        ("max3", _) => op(|a: T, b: T, c: T| most(most(a, b), c)),
        ("minmax", _) => op(|a: T, b: T, c: T| most(least(a, b), c)),
        ("maxmin", _) => op(|a: T, b: T, c: T| least(most(a, b), c)),
        ("med3", _) => op(|a: T, b: T, c: T| most(least(a, b), least(most(a, b), c))),
        _ => return None,
    })
}

fn least<T: Integer>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

fn most<T: Integer>(a: T, b: T) -> T {
    if a < b { b } else { a }
}

fn u24(value: u32) -> u64 {
    (value & 0xff_ffff).into()
}

fn i24(value: i32) -> i64 {
    (value << 8 >> 8).into()
}

// The standard library's overflowing operations would keep a loop from being vectorised.
#[inline(always)]
fn add_with_carry(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let sum = a.wrapping_add(b).wrapping_add(carry.into());
    (sum, (a & b | (a | b) & !sum) >> 31 != 0)
}

#[inline(always)]
fn subtract_with_borrow(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    let (difference, carry) = add_with_carry(a, !b, !borrow);
    (difference, !carry)
}

#[inline(always)]
fn add_wide(a: u64, b: u64) -> (u64, bool) {
    let sum = a.wrapping_add(b);
    (sum, sum < a)
}

fn permute(high: u32, low: u32, selectors: u32) -> u32 {
    let bytes = join(high, low).to_le_bytes();
    u32::from_le_bytes(
        selectors
            .to_le_bytes()
            .map(|selector| match usize::from(selector) {
                byte @ 0..8 => bytes[byte],
                sign @ 8..12 => (bytes[2 * (sign - 8) + 1] as i8 >> 7) as u8,
                12 => 0,
                _ => 0xff,
            }),
    )
}

/// `sum` plus the distances between the `width`-bit parts of `a` and `b`.
fn distances(a: u32, b: u32, sum: u32, width: u32) -> u32 {
    (0..32).step_by(width as usize).fold(sum, |sum, shift| {
        let part = |packed: u32| unsigned_field(packed.into(), shift, width) as u32;
        sum.wrapping_add(part(a).abs_diff(part(b)))
    })
}

/// The step of gfx950's generator of random bits.
pub fn next_random(bits: u32) -> u32 {
    bits << 1 ^ ((bits >> 31) * 197)
}

/// Any function of three bits. `table` has its result for each, with `a` as the highest.
pub fn by_truth_table(table: u32) -> impl Fn(u32, u32, u32) -> u32 + Copy {
    move |a, b, c| {
        let all = |bits: u32| (bits & 1).wrapping_neg();
        let holds = |row: u32| !((a ^ all(row >> 2)) | (b ^ all(row >> 1)) | (c ^ all(row)));
        (0..8).fold(0, |result, row| result | holds(row) & all(table >> row))
    }
}

/// Shifts two words right, and saturates each to a byte.
fn shift_into_bytes(least: i32) -> Operation {
    op(move |a: i32, b: i32, by: u32| {
        u16::from_le_bytes([a, b].map(|x| x.wrapping_shr(by).clamp(least, least + 255) as u8))
    })
}

/// By mnemonic, without `v_`.
#[rustfmt::skip]
pub fn by_name(name: &str) -> Option<Operation> {
    Some(match name {
        "mov_b32" | "movrels_b32" | "movreld_b32" | "movrelsd_b32" => op(|a: u32| a),
        "accvgpr_read_b32" | "accvgpr_write_b32" | "accvgpr_mov_b32" => op(|a: u32| a),
        "mov_b16" => op(|a: u16| a),
        "mov_b64" => op(|a: u64| a),
        "pk_mov_b32" => op(|low: u32, high: u32| join(high, low)),
        "cndmask_b16" => op(|a: u16, b: u16, second: bool| if second { b } else { a }),
        "cndmask_b32" => op(|a: u32, b: u32, second: bool| if second { b } else { a }),

        "not_b16" => op(|a: u16| !a),
        "and_b16" => op(|a: u16, b: u16| a & b),
        "or_b16" => op(|a: u16, b: u16| a | b),
        "xor_b16" => op(|a: u16, b: u16| a ^ b),
        "not_b32" => op(|a: u32| !a),
        "and_b32" => op(|a: u32, b: u32| a & b),
        "or_b32" => op(|a: u32, b: u32| a | b),
        "xor_b32" => op(|a: u32, b: u32| a ^ b),
        "xnor_b32" => op(|a: u32, b: u32| !(a ^ b)),
        "or3_b32" => op(|a: u32, b: u32, c: u32| a | b | c),
        "xor3_b32" => op(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "and_or_b32" => op(|a: u32, b: u32, c: u32| a & b | c),
        "bfi_b32" => op(|mask: u32, a: u32, b: u32| mask & a | !mask & b),
        "bfm_b32" => op(|width: u32, offset: u32| (1u32.wrapping_shl(width) - 1).wrapping_shl(offset)),
        "bfe_u32" => op(|a: u32, at: u32, width: u32| unsigned_field(a.into(), at & 31, width & 31) as u32),
        "bfe_i32" => op(|a: i32, at: u32, width: u32| signed_field(a as u64, at & 31, width & 31) as u32),
        "bfrev_b32" => op(u32::reverse_bits),
        "perm_b32" => op(permute),
        "alignbit_b32" => op(|a: u32, b: u32, c: u32| (join(a, b) >> (c & 31)) as u32),
        "alignbyte_b32" => op(|a: u32, b: u32, c: u32| (join(a, b) >> (8 * (c & 3))) as u32),
        "bcnt_u32_b32" => op(|a: u32, b: u32| b.wrapping_add(a.count_ones())),
        "ffbl_b32" | "ctz_i32_b32" => op(|a: u32| if a == 0 { u32::MAX } else { a.trailing_zeros() }),
        "ffbh_u32" | "clz_i32_u32" => op(|a: u32| if a == 0 { u32::MAX } else { a.leading_zeros() }),
        "ffbh_i32" | "cls_i32" => op(|a: i32| if a == a >> 31 { u32::MAX } else { (a ^ a >> 31).leading_zeros() }),

        "lshlrev_b16" => op(|by: u16, a: u16| a << (by & 15)),
        "lshrrev_b16" => op(|by: u16, a: u16| a >> (by & 15)),
        "ashrrev_i16" => op(|by: u16, a: i16| a >> (by & 15)),
        "lshlrev_b32" => op(|by: u32, a: u32| a.wrapping_shl(by)),
        "lshrrev_b32" => op(|by: u32, a: u32| a.wrapping_shr(by)),
        "ashrrev_i32" => op(|by: u32, a: i32| a.wrapping_shr(by)),
        "lshlrev_b64" => op(|by: u32, a: u64| a.wrapping_shl(by)),
        "lshrrev_b64" => op(|by: u32, a: u64| a.wrapping_shr(by)),
        "ashrrev_i64" => op(|by: u32, a: i64| a.wrapping_shr(by)),
        "ashr_pk_i8_i32" => shift_into_bytes(-128),
        "ashr_pk_u8_i32" => shift_into_bytes(0),
        "prng_b32" => op(next_random),
        "lshl_or_b32" => op(|a: u32, by: u32, c: u32| a.wrapping_shl(by) | c),
        "lshl_add_u32" => op(|a: u32, by: u32, c: u32| a.wrapping_shl(by).wrapping_add(c)),
        "lshl_add_u64" => op(|a: u64, by: u32, c: u64| (a << (by & 7)).wrapping_add(c)),
        "add_lshl_u32" => op(|a: u32, b: u32, by: u32| a.wrapping_add(b).wrapping_shl(by)),

        "add3_u32" => op(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        "xad_u32" => op(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        "add_co_u32" => op(|a: u32, b: u32| add_with_carry(a, b, false)),
        "sub_co_u32" => op(|a: u32, b: u32| subtract_with_borrow(a, b, false)),
        "subrev_co_u32" => op(|a: u32, b: u32| subtract_with_borrow(b, a, false)),
        "addc_co_u32" | "add_co_ci_u32" => op(add_with_carry),
        "subb_co_u32" | "sub_co_ci_u32" => op(subtract_with_borrow),
        "subbrev_co_u32" | "subrev_co_ci_u32" => op(|a: u32, b: u32, c: bool| subtract_with_borrow(b, a, c)),

        "mul_u32_u24" => op(|a: u32, b: u32| (u24(a) * u24(b)) as u32),
        "mul_i32_i24" => op(|a: i32, b: i32| (i24(a) * i24(b)) as i32),
        "mul_hi_u32_u24" => op(|a: u32, b: u32| ((u24(a) * u24(b)) >> 32) as u32),
        "mul_hi_i32_i24" => op(|a: i32, b: i32| ((i24(a) * i24(b)) >> 32) as i32),
        "mad_u32_u24" => op(|a: u32, b: u32, c: u32| c.wrapping_add((u24(a) * u24(b)) as u32)),
        "mad_i32_i24" => op(|a: i32, b: i32, c: i32| c.wrapping_add((i24(a) * i24(b)) as i32)),
        "mad_u32_u16" => op(|a: u16, b: u16, c: u32| c.wrapping_add(u32::from(a) * u32::from(b))),
        "mad_i32_i16" => op(|a: i16, b: i16, c: i32| c.wrapping_add(i32::from(a) * i32::from(b))),
        "mad_u64_u32" | "mad_co_u64_u32" => op(|a: u32, b: u32, c: u64| add_wide(c, u64::from(a) * u64::from(b))),
        "mad_i64_i32" | "mad_co_i64_i32" => op(|a: i32, b: i32, c: i64| c.overflowing_add(i64::from(a) * i64::from(b))),
        "sad_u8" => op(|a: u32, b: u32, sum: u32| distances(a, b, sum, 8)),
        "sad_u16" => op(|a: u32, b: u32, sum: u32| distances(a, b, sum, 16)),
        "sad_u32" => op(|a: u32, b: u32, sum: u32| sum.wrapping_add(a.abs_diff(b))),

        "cvt_u32_u16" => op(|a: u16| u32::from(a)),
        "cvt_i32_i16" => op(|a: i16| i32::from(a)),
        "sat_pk_u8_i16" => op(|a: i32| u16::from_le_bytes([a << 16 >> 16, a >> 16].map(|x| x.clamp(0, 255) as u8))),
        "cvt_pk_u16_u32" => op(|a: u32, b: u32| a.min(0xffff) | b.min(0xffff) << 16),
        "cvt_pk_i16_i32" => op(|a: i32, b: i32| a.clamp(-0x8000, 0x7fff) & 0xffff | b.clamp(-0x8000, 0x7fff) << 16),
        _ => return None,
    })
}
