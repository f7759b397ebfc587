//! The types of what a lane holds.

use half::{bf16, f16};

use crate::gpu::execution::wave::{Register, join};

/// With the width in bits.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Unsigned(u32),
    Signed(u32),
    Float(u32),
    /// The lane's bit of a scalar.
    Bit,
}

impl Type {
    pub const WORD: Self = Self::Unsigned(32);

    /// A mnemonic's suffix, such as `u32`.
    pub fn parse(suffix: &str) -> Option<Self> {
        let (letter, bits) = suffix.split_at_checked(1)?;
        let bits = bits
            .parse()
            .ok()
            .filter(|bits| [8, 16, 32, 64].contains(bits))?;
        match letter {
            "b" | "u" => Some(Self::Unsigned(bits)),
            "i" => Some(Self::Signed(bits)),
            "f" => Some(Self::Float(bits)),
            _ => None,
        }
    }

    #[inline]
    pub const fn bits(self) -> u32 {
        match self {
            Self::Unsigned(bits) | Self::Signed(bits) | Self::Float(bits) => bits,
            Self::Bit => 64,
        }
    }

    /// The value in the low bits, extended to 64.
    #[inline]
    pub fn extend(self, bits: u64) -> u64 {
        let unused = 64 - self.bits();
        match self {
            Self::Signed(_) => ((bits << unused) as i64 >> unused) as u64,
            _ => bits << unused >> unused,
        }
    }

    /// The value of a float of this width.
    pub fn to_float(self, bits: u64) -> f64 {
        match self.bits() {
            16 => f16::load(bits).exact(),
            32 => f32::load(bits).into(),
            _ => f64::load(bits),
        }
    }

    /// The bits of the nearest float of this width.
    pub fn round(self, value: f64) -> u64 {
        match self.bits() {
            16 => f16::nearest(value).store(),
            32 => (value as f32).store(),
            _ => value.store(),
        }
    }
}

/// A lane's `width` bits from `bit` on, which may run into the next register. Higher bits are junk.
#[inline(always)]
pub fn read_field(registers: &[Register], lane: usize, bit: usize, width: usize) -> u64 {
    let (word, shift) = (bit / 32, bit % 32);
    match shift + width {
        ..=32 => (registers[word][lane] >> shift).into(),
        _ => join(registers[word + 1][lane], registers[word][lane]) >> shift,
    }
}

/// Replaces up to 32 of a lane's bits, from `bit` on.
#[inline]
pub fn write_field(registers: &mut [Register], lane: usize, bit: usize, width: usize, bits: u64) {
    let (word, shift) = (bit / 32, bit % 32);
    let field = !(u64::MAX << width) << shift;
    let new = read_field(registers, lane, 32 * word, 64) & !field | bits << shift & field;
    (registers[word][lane], registers[word + 1][lane]) = (new as u32, (new >> 32) as u32);
}

/// What a lane of a register can hold.
pub trait Value: Copy + PartialOrd + 'static {
    const TYPE: Type;
    fn load(bits: u64) -> Self;
    fn store(self) -> u64;
}

macro_rules! values {
    ($($name:ty: $type:expr, $load:expr, $store:expr;)*) => {$(
        impl Value for $name {
            const TYPE: Type = $type;
            #[inline]
            fn load(bits: u64) -> Self {
                $load(bits)
            }
            #[inline]
            fn store(self) -> u64 {
                $store(self)
            }
        }
    )*};
}

values! {
    bool: Type::Bit, |bits| bits != 0, u64::from;
    u16: Type::Unsigned(16), |bits| bits as u16, u64::from;
    u32: Type::Unsigned(32), |bits| bits as u32, u64::from;
    u64: Type::Unsigned(64), |bits| bits, |value| value;
    i16: Type::Signed(16), |bits| bits as i16, |value| u64::from(value as u16);
    i32: Type::Signed(32), |bits| bits as i32, |value| u64::from(value as u32);
    i64: Type::Signed(64), |bits| bits as i64, |value| value as u64;
    f16: Type::Float(16), |bits| f16::from_bits(bits as u16), |value: f16| value.to_bits().into();
    bf16: Type::Unsigned(16), |bits| bf16::from_bits(bits as u16), |value: bf16| value.to_bits().into();
    f32: Type::Float(32), |bits| f32::from_bits(bits as u32), |value: f32| value.to_bits().into();
    f64: Type::Float(64), f64::from_bits, f64::to_bits;
}

/// An integer of at most 32 bits, which is computed with as an `i64`.
pub trait Integer: Value + Into<i64> {
    const RANGE: (i64, i64);
}

macro_rules! integers {
    ($($name:ty),*) => {$(
        impl Integer for $name {
            const RANGE: (i64, i64) = (<$name>::MIN as i64, <$name>::MAX as i64);
        }
    )*};
}

integers!(u16, i16, u32, i32);

/// A float, which is computed with as an `f64`. That has enough bits for a second rounding to give
/// the right narrower result.
pub trait Float: Value {
    fn exact(self) -> f64;
    fn nearest(value: f64) -> Self;
}

macro_rules! floats {
    ($($name:ty: #[$inline:meta] $nearest:expr;)*) => {$(
        impl Float for $name {
            #[$inline]
            fn exact(self) -> f64 {
                self.into()
            }
            #[$inline]
            fn nearest(value: f64) -> Self {
                $nearest(value)
            }
        }
    )*};
}

floats! {
    f16: #[inline(never)] |value| f16::from_f32(round_to_odd(value));
    bf16: #[inline(never)] |value| bf16::from_f32(round_to_odd(value));
    f32: #[inline] |value| value as f32;
    f64: #[inline] |value| value;
}

/// An `f32` that rounds to 16 bits as `value` does. `half`'s own `from_f64` ignores the low bits.
fn round_to_odd(value: f64) -> f32 {
    let near = value as f32;
    if f64::from(near) == value || !near.is_finite() {
        return near;
    }
    f32::from_bits((near.to_bits() - u32::from(f64::from(near).abs() > value.abs())) | 1)
}
