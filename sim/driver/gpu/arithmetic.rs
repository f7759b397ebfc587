//! What the vector instructions on integers and bits compute, and all comparisons.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::operation::{Operation, Type, op};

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

/// The test that a comparison's mnemonic names, such as `nlt`.
pub fn compare(condition: &str, kind: Type) -> Option<impl Fn(u64, u64) -> bool + use<>> {
    // A condition is the set of outcomes under which it holds.
    let (less, equal, greater, unordered) = (1u8, 2, 4, 8);
    let plain = |name: &str| match name {
        "f" => Some(0),
        "lt" => Some(less),
        "eq" => Some(equal),
        "le" => Some(less | equal),
        "gt" => Some(greater),
        "lg" | "ne" => Some(less | greater),
        "ge" => Some(greater | equal),
        "o" => Some(less | equal | greater),
        "u" => Some(unordered),
        "t" | "tru" => Some(u8::MAX),
        _ => None,
    };
    let set = plain(condition).or_else(|| Some(!plain(condition.strip_prefix('n')?)?))?;
    Some(move |a: u64, b: u64| {
        let order = match kind {
            Type::Float(_) => kind.to_float(a).partial_cmp(&kind.to_float(b)),
            Type::Signed(_) => Some((kind.extend(a) as i64).cmp(&(kind.extend(b) as i64))),
            _ => Some(kind.extend(a).cmp(&kind.extend(b))),
        };
        let outcome = match order {
            Some(Less) => less,
            Some(Equal) => equal,
            Some(Greater) => greater,
            None => unordered,
        };
        set & outcome != 0
    })
}

/// Operations that differ only in the type that ends their mnemonic. With `clamp` they saturate.
pub fn by_type(name: &str, kind: Type, clamp: bool) -> Option<Operation> {
    let (sources, function): (usize, fn(i64, i64, i64) -> i64) = match name {
        "add" | "add_nc" => (2, |a, b, _| a + b),
        "sub" | "sub_nc" => (2, |a, b, _| a - b),
        "subrev" | "subrev_nc" => (2, |a, b, _| b - a),
        "mul_lo" => (2, |a, b, _| a.wrapping_mul(b)),
        "mul_hi" => (2, |a, b, _| a.wrapping_mul(b) >> 32),
        "mad" | "mad_legacy" => (3, |a, b, c| a * b + c),
        "min" => (2, |a, b, _| a.min(b)),
        "max" => (2, |a, b, _| a.max(b)),
        "min3" => (3, |a, b, c| a.min(b).min(c)),
        "max3" => (3, |a, b, c| a.max(b).max(c)),
        "med3" => (3, |a, b, c| c.clamp(a.min(b), a.max(b))),
        "sad" => (3, |a, b, c| (a - b).abs() + c),
        _ => return None,
    };
    let (lowest, highest) = match kind {
        Type::Signed(bits @ ..=32) if clamp => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
        Type::Unsigned(bits @ ..=32) if clamp => (0, (1 << bits) - 1),
        Type::Signed(..=32) | Type::Unsigned(..=32) => (i64::MIN, i64::MAX),
        _ => return None,
    };
    Some(Operation::untyped(
        &[kind; 3][..sources],
        kind,
        move |bits| {
            let [a, b, c] = bits.map(|bits| kind.extend(bits) as i64);
            let result = function(a, b, c).clamp(lowest, highest);
            (unsigned_field(result as u64, 0, kind.bits()), false)
        },
    ))
}

fn u24(value: u32) -> u64 {
    (value & 0xff_ffff).into()
}

fn i24(value: i32) -> i64 {
    (value << 8 >> 8).into()
}

fn add_with_carry(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let sum = u64::from(a) + u64::from(b) + u64::from(carry);
    (sum as u32, sum >> 32 != 0)
}

fn subtract_with_borrow(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    let difference = i64::from(a) - i64::from(b) - i64::from(borrow);
    (difference as u32, difference < 0)
}

fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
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

/// `sum` plus the products of the elements packed in `a` and `b`.
fn dot(element: Type) -> Operation {
    op(move |a: u32, b: u32, sum: u32| {
        let part = |packed: u32, shift: u32| element.extend((packed >> shift).into()) as u32;
        let shifts = (0..32).step_by(element.bits() as usize);
        shifts.fold(sum, |sum, shift| {
            sum.wrapping_add(part(a, shift).wrapping_mul(part(b, shift)))
        })
    })
}

/// By mnemonic, without `v_`.
#[rustfmt::skip]
pub fn by_name(name: &str) -> Option<Operation> {
    Some(match name {
        "mov_b32" | "accvgpr_read_b32" | "accvgpr_write_b32" | "accvgpr_mov_b32" => op(|a: u32| a),
        "mov_b64" => op(|a: u64| a),
        "pk_mov_b32" => op(|low: u32, high: u32| join(high, low)),
        "cndmask_b32" => op(|a: u32, b: u32, second: bool| if second { b } else { a }),

        "not_b32" => op(|a: u32| !a),
        "and_b32" => op(|a: u32, b: u32| a & b),
        "or_b32" => op(|a: u32, b: u32| a | b),
        "xor_b32" => op(|a: u32, b: u32| a ^ b),
        "xnor_b32" => op(|a: u32, b: u32| !(a ^ b)),
        "or3_b32" => op(|a: u32, b: u32, c: u32| a | b | c),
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
        "ffbl_b32" => op(|a: u32| if a == 0 { u32::MAX } else { a.trailing_zeros() }),
        "ffbh_u32" => op(|a: u32| if a == 0 { u32::MAX } else { a.leading_zeros() }),
        "ffbh_i32" => op(|a: i32| if a == a >> 31 { u32::MAX } else { (a ^ a >> 31).leading_zeros() }),

        "lshlrev_b16" => op(|by: u16, a: u16| a << (by & 15)),
        "lshrrev_b16" => op(|by: u16, a: u16| a >> (by & 15)),
        "ashrrev_i16" => op(|by: u16, a: i16| a >> (by & 15)),
        "lshlrev_b32" => op(|by: u32, a: u32| a.wrapping_shl(by)),
        "lshrrev_b32" => op(|by: u32, a: u32| a.wrapping_shr(by)),
        "ashrrev_i32" => op(|by: u32, a: i32| a.wrapping_shr(by)),
        "lshlrev_b64" => op(|by: u32, a: u64| a.wrapping_shl(by)),
        "lshrrev_b64" => op(|by: u32, a: u64| a.wrapping_shr(by)),
        "ashrrev_i64" => op(|by: u32, a: i64| a.wrapping_shr(by)),
        "lshl_or_b32" => op(|a: u32, by: u32, c: u32| a.wrapping_shl(by) | c),
        "lshl_add_u32" => op(|a: u32, by: u32, c: u32| a.wrapping_shl(by).wrapping_add(c)),
        "lshl_add_u64" => op(|a: u64, by: u32, c: u64| (a << (by & 7)).wrapping_add(c)),
        "add_lshl_u32" => op(|a: u32, b: u32, by: u32| a.wrapping_add(b).wrapping_shl(by)),

        "add3_u32" => op(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        "xad_u32" => op(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        "add_co_u32" => op(u32::overflowing_add),
        "sub_co_u32" => op(u32::overflowing_sub),
        "subrev_co_u32" => op(|a: u32, b: u32| b.overflowing_sub(a)),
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
        "mad_u64_u32" => op(|a: u32, b: u32, c: u64| c.overflowing_add(u64::from(a) * u64::from(b))),
        "mad_i64_i32" => op(|a: i32, b: i32, c: i64| c.overflowing_add(i64::from(a) * i64::from(b))),
        "dot2_u32_u16" => dot(Type::Unsigned(16)),
        "dot2_i32_i16" | "dot2c_i32_i16" => dot(Type::Signed(16)),
        "dot4_u32_u8" => dot(Type::Unsigned(8)),
        "dot4_i32_i8" | "dot4c_i32_i8" => dot(Type::Signed(8)),
        "cvt_pk_u16_u32" => op(|a: u32, b: u32| a.min(0xffff) | b.min(0xffff) << 16),
        "cvt_pk_i16_i32" => op(|a: i32, b: i32| a.clamp(-0x8000, 0x7fff) & 0xffff | b.clamp(-0x8000, 0x7fff) << 16),
        _ => return None,
    })
}
