//! The disassembler's text, parsed.

use crate::gpu::execution::wave::{ACCUMULATORS, EXEC, FLAT_SCRATCH, M0, TTMP, VCC};
use crate::gpu::instructions::value::Type;
use crate::gpu::{LDS_APERTURE, PRIVATE_APERTURE};

/// Where an operand's bits are.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// The first register, and how many.
    Scalar(usize, usize),
    Vector(usize, usize),
    Constant(u64),
    /// `off` or `null`: reads as zero, and drops what is written.
    Nowhere,
}

#[derive(Clone, Copy)]
enum Token {
    Place(Place),
    /// A 32-bit constant that follows the instruction.
    Literal(u32),
    Float(f64),
}

#[derive(Clone, Copy)]
pub struct Operand {
    token: Token,
    pub negate: bool,
    pub absolute: bool,
    pub sign_extend: bool,
    /// Which 16 bits of the register, as in `v0.l` and `v0.h`.
    pub half: Option<u32>,
}

impl Operand {
    pub fn of(place: Place) -> Self {
        Self::plain(Token::Place(place))
    }

    fn plain(token: Token) -> Self {
        Self {
            token,
            negate: false,
            absolute: false,
            sign_extend: false,
            half: None,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self.token, Token::Float(_))
    }

    /// The bits of a constant depend on the type that the instruction reads.
    pub fn place(self, read_as: Type) -> Place {
        Place::Constant(match (self.token, read_as) {
            (Token::Place(place), _) => return place,
            (Token::Literal(bits), Type::Float(64)) => u64::from(bits) << 32,
            (Token::Literal(bits), Type::Signed(64)) => bits as i32 as u64,
            (Token::Literal(bits), _) => bits.into(),
            (Token::Float(value), _) => read_as.round(value),
        })
    }

    /// As [`Self::place`], for a `bf16`, which is the high half of an `f32`.
    pub fn place_of_bf16(self) -> Place {
        match self.token {
            Token::Float(value) => Place::Constant(Type::Float(32).round(value) >> 16),
            _ => self.place(Type::WORD),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let inside =
            |open: &str, close: &str| Self::parse(text.strip_prefix(open)?.strip_suffix(close)?);
        if let Some(token) = token(text) {
            Some(Self::plain(token))
        } else if let Some((name, half @ ("l" | "h"))) = text.rsplit_once('.') {
            Some(Self {
                half: Some((half == "h").into()),
                ..Self::parse(name)?
            })
        } else if let Some(literal) = inside("lit(", ")") {
            Some(literal)
        } else if let Some(inner) = inside("-", "").or_else(|| inside("neg(", ")")) {
            Some(Self {
                negate: true,
                ..inner
            })
        } else if let Some(inner) = inside("|", "|").or_else(|| inside("abs(", ")")) {
            Some(Self {
                absolute: true,
                ..inner
            })
        } else {
            Some(Self {
                sign_extend: true,
                ..inside("sext(", ")")?
            })
        }
    }
}

fn token(text: &str) -> Option<Token> {
    Some(Token::Place(match text {
        "off" | "null" => Place::Nowhere,
        "m0" => Place::Scalar(M0, 1),
        "src_shared_base" => Place::Constant(LDS_APERTURE),
        "src_private_base" => Place::Constant(PRIVATE_APERTURE),
        _ if text.starts_with("0x") => return Some(Token::Literal(integer(text)? as u32)),
        _ if text.contains('.') => return text.parse().ok().map(Token::Float),
        _ => match integer(text) {
            Some(value) => Place::Constant(value as u64),
            None => named_pair(text).or_else(|| registers(text))?,
        },
    }))
}

fn named_pair(text: &str) -> Option<Place> {
    let pairs = [("vcc", VCC), ("exec", EXEC), ("flat_scratch", FLAT_SCRATCH)];
    pairs
        .into_iter()
        .find_map(|(name, first)| match text.strip_prefix(name)? {
            "" => Some(Place::Scalar(first, 2)),
            "_lo" => Some(Place::Scalar(first, 1)),
            "_hi" => Some(Place::Scalar(first + 1, 1)),
            _ => None,
        })
}

/// `s4`, `v[2:3]`, `a0` or `ttmp9`.
fn registers(text: &str) -> Option<Place> {
    let (file, range) = text.split_at(text.find(|c: char| !c.is_alphabetic())?);
    let range = range.trim_matches(['[', ']']);
    let (first, last) = range.split_once(':').unwrap_or((range, range));
    let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
    let count = last.checked_sub(first)? + 1;
    match file {
        "s" => Some(Place::Scalar(first, count)),
        "ttmp" => Some(Place::Scalar(TTMP + first, count)),
        "v" => Some(Place::Vector(first, count)),
        "a" => Some(Place::Vector(ACCUMULATORS + first, count)),
        _ => None,
    }
}

pub fn integer(text: &str) -> Option<i64> {
    match (text.strip_prefix('-'), text.strip_prefix("0x")) {
        (Some(magnitude), _) => integer(magnitude).map(i64::wrapping_neg),
        (_, Some(digits)) => u64::from_str_radix(digits, 16).ok().map(|bits| bits as i64),
        _ => text.parse().ok(),
    }
}

pub struct Syntax<'a> {
    /// Without the suffix that names the encoding.
    pub mnemonic: &'a str,
    pub operands: Vec<Operand>,
    /// Every other word: `glc`, `offset:16`, `hwreg(...)`.
    pub modifiers: Vec<&'a str>,
    /// Whether it is for gfx10 or later, where some mnemonics mean something else.
    pub is_rdna: bool,
    /// The processor, in KFD's decimal form: gfx90a is 90010.
    pub version: u32,
}

impl<'a> Syntax<'a> {
    pub fn parse(text: &'a str, version: u32) -> Self {
        let mut depth = 0;
        let separates = |character: char| {
            depth += i32::from("([".contains(character)) - i32::from(")]".contains(character));
            depth == 0 && ", \t".contains(character)
        };
        let mut words = text.split(separates).filter(|word| !word.is_empty());
        let mut mnemonic = words.next().unwrap_or_default();
        for encoding in ["_dpp", "_sdwa", "_e32", "_e64"] {
            mnemonic = mnemonic.strip_suffix(encoding).unwrap_or(mnemonic);
        }
        let (mut operands, mut modifiers) = (Vec::new(), Vec::new());
        for word in words {
            match Operand::parse(word) {
                Some(operand) => operands.push(operand),
                None => modifiers.push(word),
            }
        }
        Self {
            mnemonic,
            operands,
            modifiers,
            is_rdna: version >= 100_000,
            version,
        }
    }

    /// `high` has an entry for the destination, and for each source's field in the encoding.
    pub fn choose_high_halves(&mut self, high: [bool; 4]) {
        let positions = match self.mnemonic {
            name if name.starts_with("v_cmpx") => [usize::MAX, 0, 1, 2],
            // Its constant is written between the two.
            "v_fmamk_f16" => [0, 1, 3, 2],
            _ => [0, 1, 2, 3],
        };
        for (position, high) in positions.into_iter().zip(high) {
            if let (Some(operand), true) = (self.operands.get_mut(position), high) {
                operand.half = Some(1);
            }
        }
    }

    /// The places of exactly `N` operands, all read as one type.
    pub fn places<const N: usize>(&self, read_as: Type) -> Option<[Place; N]> {
        let operands: [Operand; N] = self.operands.as_slice().try_into().ok()?;
        Some(operands.map(|operand| operand.place(read_as)))
    }

    /// Whether each modifier is one of these, so that none is ignored by mistake.
    pub fn has_only(&self, names: &str) -> bool {
        let known = |word: &str| {
            names
                .split(' ')
                .any(|name| word.split(':').next() == Some(name))
        };
        self.modifiers.iter().all(|word| known(word))
    }

    pub fn has(&self, flag: &str) -> bool {
        self.modifiers.contains(&flag)
    }

    pub fn value(&self, name: &str) -> Option<&'a str> {
        self.modifiers
            .iter()
            .find_map(|word| word.strip_prefix(name)?.strip_prefix(':'))
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        integer(self.value(name)?)
    }

    /// An element of a list such as `op_sel:[0,1]`.
    pub fn element(&self, name: &str, index: usize) -> Option<u32> {
        self.value(name)?
            .trim_matches(['[', ']'])
            .split(',')
            .nth(index)?
            .parse()
            .ok()
    }
}
