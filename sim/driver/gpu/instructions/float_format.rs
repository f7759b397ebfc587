//! Floats of any width up to 32 bits, and each way of rounding to them.

/// Which bit patterns are not finite numbers.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The greatest exponent has the infinities and the NaNs.
    Ieee,
    /// Only the greatest magnitude is a NaN.
    Greatest,
    /// What would be -0 is the only NaN.
    NegativeZero,
    None,
}

#[derive(Clone, Copy)]
pub enum Rounding {
    Nearest,
    Up,
    Down,
    TowardsZero,
    /// Adds this many 2³²nds of the last place to the magnitude, and then truncates.
    Stochastic(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub struct FloatFormat {
    exponent: u32,
    fraction: u32,
    specials: Specials,
}

impl FloatFormat {
    pub const F16: Self = Self::new(5, 10, Specials::Ieee);

    const fn new(exponent: u32, fraction: u32, specials: Specials) -> Self {
        Self {
            exponent,
            fraction,
            specials,
        }
    }

    /// A type in a mnemonic. On gfx942, `fp8` and `bf8` are AMD's own "FNUZ" formats. On later
    /// processors they are the Open Compute Project's E4M3 and E5M2.
    pub fn parse(name: &str, version: u32) -> Option<Self> {
        let is_fnuz = version < 90500;
        Some(match name {
            "f32" => Self::new(8, 23, Specials::Ieee),
            "f16" => Self::F16,
            "bf16" => Self::new(8, 7, Specials::Ieee),
            "fp8" if is_fnuz => Self::new(4, 3, Specials::NegativeZero),
            "bf8" if is_fnuz => Self::new(5, 2, Specials::NegativeZero),
            "fp8" => Self::new(4, 3, Specials::Greatest),
            "bf8" => Self::new(5, 2, Specials::Ieee),
            "fp6" => Self::new(2, 3, Specials::None),
            "bf6" => Self::new(3, 2, Specials::None),
            "fp4" => Self::new(2, 1, Specials::None),
            _ => return None,
        })
    }

    pub fn bits(self) -> usize {
        (1 + self.exponent + self.fraction) as usize
    }

    fn sign(self) -> u32 {
        1 << (self.exponent + self.fraction)
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent - 1)) - i32::from(self.specials != Specials::NegativeZero)
    }

    /// The bits of the greatest finite number.
    fn greatest(self) -> u32 {
        match self.specials {
            Specials::Ieee => self.sign() - 1 - (1 << self.fraction),
            Specials::Greatest => self.sign() - 2,
            Specials::NegativeZero | Specials::None => self.sign() - 1,
        }
    }

    /// The last place's value, in a number with this biased exponent.
    fn unit(self, exponent: i32) -> f64 {
        power_of_two(exponent - self.bias() - self.fraction as i32)
    }

    /// The number in the low bits.
    #[inline]
    pub fn value(self, bits: u32) -> f64 {
        let (is_negative, magnitude) = (bits & self.sign() != 0, bits & (self.sign() - 1));
        let exponent = (magnitude >> self.fraction).max(1);
        let value = match self.specials {
            Specials::Ieee if magnitude == self.greatest() + 1 => f64::INFINITY,
            Specials::NegativeZero if is_negative && magnitude == 0 => f64::NAN,
            _ if magnitude > self.greatest() => f64::NAN,
            _ => {
                let units = magnitude - ((exponent - 1) << self.fraction);
                f64::from(units) * self.unit(exponent as i32)
            }
        };
        if is_negative { -value } else { value }
    }

    /// If it `saturates`, too large a number becomes the greatest finite one. So does an infinity,
    /// in the formats of 8 bits.
    pub fn round(self, value: f64, rounding: Rounding, saturates: bool) -> u32 {
        let is_negative = value.is_sign_negative();
        let rounding = match (rounding, is_negative) {
            (Rounding::Up, true) | (Rounding::Down, false) => Rounding::TowardsZero,
            _ => rounding,
        };
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023 + self.bias()).max(1);
        let units = value.abs() / self.unit(exponent);
        let units = match rounding {
            Rounding::Nearest => units.round_ties_even(),
            Rounding::Up | Rounding::Down => units.ceil(),
            Rounding::TowardsZero => units.floor(),
            Rounding::Stochastic(random) => (units + f64::from(random) * power_of_two(-32)).floor(),
        };
        let magnitude = units as u32 as u64 + ((exponent as u64 - 1) << self.fraction);
        let saturates = match value.is_finite() {
            true => saturates || matches!(rounding, Rounding::TowardsZero),
            false => saturates && value.is_infinite() && self.bits() == 8,
        };
        let magnitude = match self.specials {
            _ if value.is_finite() && magnitude <= self.greatest().into() => magnitude as u32,
            _ if saturates => self.greatest(),
            Specials::None => self.greatest(),
            Specials::NegativeZero => return self.sign(),
            Specials::Ieee if value.is_nan() => (self.greatest() + 1) | 1 << (self.fraction - 1),
            Specials::Ieee | Specials::Greatest => self.greatest() + 1,
        };
        let has_sign = is_negative && (magnitude != 0 || self.specials != Specials::NegativeZero);
        magnitude | if has_sign { self.sign() } else { 0 }
    }
}

#[inline]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// A scale of the microscaling formats, which is only the 8-bit exponent of an `f32`.
#[inline]
pub fn scale(exponent: u8) -> f64 {
    match exponent {
        u8::MAX => f64::NAN,
        _ => power_of_two(i32::from(exponent) - 127),
    }
}
