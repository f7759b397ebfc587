//! Turns a typed function of one lane, such as `|a: f32, b: f32| a + b`, into an operation on the
//! bits of many lanes.

use std::ops::Range;

use half::f16;

use super::wave::Lanes;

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
    pub fn bits(self) -> u32 {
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
            16 => f16::load(bits).into(),
            32 => f32::load(bits).into(),
            _ => f64::load(bits),
        }
    }

    /// The bits of the nearest float of this width.
    pub fn round(self, value: f64) -> u64 {
        match self.bits() {
            16 => f16::from_f64(value).store(),
            32 => (value as f32).store(),
            _ => value.store(),
        }
    }
}

/// What a lane of a register can hold.
pub trait Value: Copy {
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
    f32: Type::Float(32), |bits| f32::from_bits(bits as u32), |value: f32| value.to_bits().into();
    f64: Type::Float(64), f64::from_bits, f64::to_bits;
}

/// A value, or a value and a carry.
pub trait Outcome {
    const TYPE: Type;
    const CARRIES: bool;
    fn split(self) -> (u64, bool);
}

impl<T: Value> Outcome for T {
    const TYPE: Type = <T as Value>::TYPE;
    const CARRIES: bool = false;
    fn split(self) -> (u64, bool) {
        (self.store(), false)
    }
}

impl<T: Value> Outcome for (T, bool) {
    const TYPE: Type = <T as Value>::TYPE;
    const CARRIES: bool = true;
    fn split(self) -> (u64, bool) {
        (self.0.store(), self.1)
    }
}

/// Fills a range of lanes with results, and gives their carries as a mask.
type Compute = Box<dyn Fn(&[Lanes; 3], &mut Lanes, Range<usize>) -> u64 + Send + Sync>;

pub struct Operation {
    pub sources: Vec<Type>,
    pub result: Type,
    pub carries: bool,
    pub compute: Compute,
}

impl Operation {
    /// An operation on bits, for types that are known only from the mnemonic.
    pub fn untyped(
        sources: &[Type],
        result: Type,
        function: impl Fn([u64; 3]) -> (u64, bool) + Send + Sync + 'static,
    ) -> Self {
        let compute = move |[a, b, c]: &[Lanes; 3], results: &mut Lanes, lanes: Range<usize>| {
            let mut carries = 0;
            for lane in lanes.start..lanes.end.min(64) {
                let (result, carry) = function([a[lane], b[lane], c[lane]]);
                results[lane] = result;
                carries |= u64::from(carry) << lane;
            }
            carries
        };
        Self {
            sources: sources.to_vec(),
            result,
            carries: false,
            compute: Box::new(compute),
        }
    }
}

/// A function of one to three values.
pub trait Function<Arguments> {
    fn into_operation(self) -> Operation;
}

macro_rules! functions {
    ($(($($type:ident $index:literal),+))*) => {$(
        impl<F, R: Outcome, $($type: Value),+> Function<($($type,)+)> for F
        where
            F: Fn($($type),+) -> R + Send + Sync + 'static,
        {
            fn into_operation(self) -> Operation {
                let on_bits = move |bits: [u64; 3]| self($($type::load(bits[$index])),+).split();
                let operation = Operation::untyped(&[$(<$type as Value>::TYPE),+], R::TYPE, on_bits);
                Operation { carries: R::CARRIES, ..operation }
            }
        }
    )*};
}

functions!((A 0) (A 0, B 1) (A 0, B 1, C 2));

pub fn op<Arguments>(function: impl Function<Arguments>) -> Operation {
    function.into_operation()
}
