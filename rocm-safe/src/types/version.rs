//! Versions of AMD's libraries.

use std::fmt;

/// A library's own version, which need not be ROCm's: ROCm 10.0 has HIP 7.15.
///
/// ```
/// use rocm_safe::Version;
///
/// assert!(Version::new(7, 15, 0) > Version::new(7, 2, 53211));
/// assert_eq!(Version::new(6, 3, 42134).to_string(), "6.3.42134");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Version {
    major: u32,
    minor: u32,
    patch: u32,
}

impl Version {
    /// A version to compare with.
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self {
            major,
            minor,
            patch,
        }
    }

    /// The 6 of 6.3.42134.
    pub const fn major(self) -> u32 {
        self.major
    }

    /// The 3 of 6.3.42134.
    pub const fn minor(self) -> u32 {
        self.minor
    }

    /// The 42134 of 6.3.42134.
    pub const fn patch(self) -> u32 {
        self.patch
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}.{}", self.major, self.minor, self.patch))
    }
}
