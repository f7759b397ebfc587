//! A counter's value.

use std::fmt;

/// The value of an event. It serializes as a number, or as null if it is undefined.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(untagged))]
#[non_exhaustive]
pub enum Value {
    /// A number of things. The SDK reports in `f64`, so it is exact up to 2⁵³.
    Count(u64),
    /// A ratio, or a native counter that the SDK derives by a formula.
    Real(f64),
    /// A ratio with a denominator of 0, such as the hit rate of a cache that had no requests.
    Undefined,
}

impl Value {
    pub(super) fn count(value: f64) -> Self {
        match value >= 0.0 && value.fract() == 0.0 {
            true => Self::Count(value as u64),
            false => Self::real(value),
        }
    }

    pub(super) fn real(value: f64) -> Self {
        match value.is_finite() {
            true => Self::Real(value),
            false => Self::Undefined,
        }
    }

    /// The count, if it is one.
    pub fn as_count(self) -> Option<u64> {
        match self {
            Self::Count(count) => Some(count),
            Self::Real(_) | Self::Undefined => None,
        }
    }

    /// The value as a number, unless it is undefined.
    pub fn as_f64(self) -> Option<f64> {
        match self {
            Self::Count(count) => Some(count as f64),
            Self::Real(value) => Some(value),
            Self::Undefined => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Real(value) => value.fmt(f),
            // A precision is meant for numbers, and must not cut the word short.
            Self::Undefined => write!(f, "{:>1$}", "undefined", f.width().unwrap_or(0)),
        }
    }
}
