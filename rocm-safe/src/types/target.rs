//! Target names.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::processors;
use crate::{Error, Result};

/// The longest name that is parsed, in bytes.
const MAX_NAME: usize = 256;

/// A GPU architecture and its feature settings, written `gfx90a:sramecc+:xnack-`.
///
/// Any well-formed name parses, so a GPU newer than this crate works. Letter case, spaces, the
/// order of the features and a leading triple (`amdgcn-amd-amdhsa--`, or LLVM's newer
/// `amdgpu9.42-amd-amdhsa-unknown-`) make no difference. A name may be 256 bytes long.
///
/// ```
/// use rocm_safe::Target;
///
/// let device: Target = "amdgcn-amd-amdhsa--GFX90A:xnack-:sramecc+".parse()?;
/// assert_eq!(device.to_string(), "gfx90a:sramecc+:xnack-");
/// assert_eq!(device.processor(), "gfx90a");
/// assert_eq!(device.xnack(), Some(false));
///
/// assert!("gfx90a".parse::<Target>()?.runs_on(&device));
/// assert!(!"gfx90a:xnack+".parse::<Target>()?.runs_on(&device));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[doc(alias("gcnArchName", "offload-arch", "isa", "arch"))]
pub struct Target {
    /// The canonical spelling: lower case, features sorted.
    name: Arc<str>,
    major: u32,
}

impl Target {
    /// The name without its features: `gfx90a`, `gfx11-generic`.
    pub fn processor(&self) -> &str {
        self.name.split(':').next().unwrap_or_default()
    }

    /// The generation: 9 for gfx90a, 11 for gfx1100 and for gfx11-generic.
    pub fn major(&self) -> u32 {
        self.major
    }

    /// Whether this names a family of processors, as `gfx11-generic` does.
    pub fn is_generic(&self) -> bool {
        self.processor().ends_with("-generic")
    }

    /// Each feature that the name sets, and whether it is on, in alphabetical order.
    ///
    /// ```
    /// let target: rocm_safe::Target = "gfx942:xnack-:sramecc+".parse()?;
    /// assert!(target.features().eq([("sramecc", true), ("xnack", false)]));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    pub fn features(&self) -> impl Iterator<Item = (&str, bool)> {
        self.name.split(':').skip(1).filter_map(split_sign)
    }

    /// Whether a feature is on. `None` means "either" for code, and "absent" for a device.
    ///
    /// ```
    /// let target: rocm_safe::Target = "gfx942:xnack-".parse()?;
    /// assert_eq!((target.feature("XNACK"), target.feature("sramecc")), (Some(false), None));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    pub fn feature(&self, name: &str) -> Option<bool> {
        self.features()
            .find(|(feature, _)| feature.eq_ignore_ascii_case(name))
            .map(|(_, on)| on)
    }

    /// Whether page faults are retried. See [`feature`](Self::feature).
    pub fn xnack(&self) -> Option<bool> {
        self.feature("xnack")
    }

    /// Whether on-chip memory has error correction. See [`feature`](Self::feature).
    pub fn sramecc(&self) -> Option<bool> {
        self.feature("sramecc")
    }

    /// Whether code compiled for this target runs on `device`.
    ///
    /// The processor must be the same, or a member of this generic family, and the device must
    /// have every feature as this target sets it. A processor newer than this crate belongs to no
    /// family.
    ///
    /// Loading generic code needs ROCm 6.4 or later.
    ///
    /// ```
    /// use rocm_safe::Target;
    ///
    /// let family: Target = "gfx11-generic".parse()?;
    /// assert!(family.is_generic() && family.runs_on(&"gfx1151".parse()?));
    /// assert!(!family.runs_on(&"gfx1200".parse()?));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    pub fn runs_on(&self, device: &Target) -> bool {
        self.covers(device) && self.features_suit(device)
    }

    /// Like [`runs_on`](Self::runs_on), but leaves unknown cases to the runtime: generic code of the
    /// device's generation passes if the family or the device is newer than this crate.
    pub(crate) fn may_run_on(&self, device: &Target) -> bool {
        let known = |target: &Target| processors::is_known(target.processor());
        let may_cover = self.is_generic()
            && !(known(self) && known(device))
            && self.major == device.major
            && self.minor() <= device.minor();
        (self.covers(device) || may_cover) && self.features_suit(device)
    }

    /// Like [`runs_on`](Self::runs_on), but compares only the processors.
    pub(crate) fn covers(&self, device: &Target) -> bool {
        let (code, device) = (self.processor(), device.processor());
        code == device || processors::is_member(code, device)
    }

    fn features_suit(&self, device: &Target) -> bool {
        self.features()
            .all(|(name, on)| device.feature(name) == Some(on))
    }

    /// 4 for gfx942 and for gfx9-4-generic, and 0 for gfx9-generic.
    pub(crate) fn minor(&self) -> u32 {
        let mut parts = self.processor().split('-');
        let (version, next) = (parts.next().unwrap_or_default(), parts.next());
        let minor = match self.is_generic() {
            true => next.and_then(|minor| minor.parse().ok()),
            false => version.chars().nth_back(1).and_then(|c| c.to_digit(36)),
        };
        minor.unwrap_or(0)
    }
}

/// The rest of `name`, if it starts with an LLVM target triple. The triple's environment is
/// optional.
fn after_triple(name: &str) -> Option<&str> {
    let (architecture, rest) = name.split_once("-amd-amdhsa-")?;
    let version = architecture.strip_prefix("amdgpu");
    let is_version = |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'.');
    (architecture == "amdgcn" || version.is_some_and(is_version))
        .then(|| rest.strip_prefix("unknown-").unwrap_or(rest))
}

fn split_sign(feature: &str) -> Option<(&str, bool)> {
    let on = feature.strip_suffix('+').map(|name| (name, true));
    on.or_else(|| feature.strip_suffix('-').map(|name| (name, false)))
}

/// The generation of a processor name, if it is well formed.
fn major_of(processor: &str) -> Option<u32> {
    let number = |text: &str| {
        let digits = text.bytes().all(|byte| byte.is_ascii_digit());
        text.parse::<u32>().ok().filter(|_| digits)
    };
    let version = processor.strip_prefix("gfx")?;
    let major = match version.strip_suffix("-generic") {
        Some(family) => match family.split_once('-') {
            Some((major, minor)) => number(minor).map(|_| major)?,
            None => family,
        },
        None => {
            let version = version.strip_suffix("-strict").unwrap_or(version);
            let plain = version.bytes().all(|byte| byte.is_ascii_alphanumeric());
            // The last two characters are the minor version and the stepping.
            &version[..version.len().checked_sub(2).filter(|_| plain)?]
        }
    };
    number(major).filter(|_| !major.starts_with('0'))
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > MAX_NAME {
            let message = format!("a target name may have at most {MAX_NAME} bytes");
            return Err(Error::parse(message, Some(MAX_NAME)));
        }
        let fault = |at: usize, why: &str| {
            Error::parse(format!("{text:?} is not a GPU target: {why}"), Some(at))
        };
        let lower = text.to_ascii_lowercase();
        let mut parts = lower.split(':');
        let first = parts.next().unwrap_or_default();
        let processor = first.trim();
        let processor = after_triple(processor).unwrap_or(processor);
        let processor = processor.strip_prefix('-').unwrap_or(processor);
        let major = major_of(processor).ok_or_else(|| {
            fault(
                0,
                "expected one name such as gfx90a, gfx1100, gfx11-generic or gfx942:xnack-",
            )
        })?;

        let mut features: Vec<(&str, bool)> = Vec::new();
        let mut at = first.len() + 1;
        for part in parts {
            let (name, on) = split_sign(part.trim())
                .filter(|(name, _)| name.starts_with(|c: char| c.is_ascii_alphabetic()))
                .filter(|(name, _)| name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-'))
                .ok_or_else(|| fault(at, "a feature is a word and + or -, such as xnack-"))?;
            if features.contains(&(name, !on)) {
                return Err(fault(at, &format!("{name} is both on and off")));
            }
            features.push((name, on));
            at += part.len() + 1;
        }
        features.sort();
        features.dedup();

        let mut name = processor.to_owned();
        for (feature, on) in features {
            name.extend([":", feature, if on { "+" } else { "-" }]);
        }
        Ok(Self {
            name: name.into(),
            major,
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Target({self})")
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Target {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.name)
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Target {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        name.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(name: &str) -> Target {
        name.parse().unwrap()
    }

    #[test]
    fn spellings_have_one_canonical_form() {
        for (typed, canonical, major) in [
            ("gfx90a:sramecc+:xnack-", "gfx90a:sramecc+:xnack-", 9),
            ("gfx90a : XNACK- : sramecc+", "gfx90a:sramecc+:xnack-", 9),
            ("gfx90a:xnack+:xnack+", "gfx90a:xnack+", 9),
            (" GFX1100\r\n", "gfx1100", 11),
            ("gfx11-generic", "gfx11-generic", 11),
            ("gfx9-4-generic:xnack+", "gfx9-4-generic:xnack+", 9),
            ("amdgcn-amd-amdhsa--gfx90a", "gfx90a", 9),
            ("amdgcn-amd-amdhsa-gfx906", "gfx906", 9),
            ("amdgcn-amd-amdhsa-unknown-gfx942", "gfx942", 9),
            ("amdgpu9.42-amd-amdhsa-unknown-gfx942", "gfx942", 9),
            ("amdgpu9.0a-amd-amdhsa--gfx90a:xnack-", "gfx90a:xnack-", 9),
            ("amdgpu-amd-amdhsa--gfx1250-strict", "gfx1250-strict", 12),
            ("gfx1400:warp-drive+", "gfx1400:warp-drive+", 14),
        ] {
            assert_eq!(target(typed).to_string(), canonical);
            assert_eq!(target(typed), target(canonical));
            assert_eq!(target(typed).major(), major);
        }
    }

    #[test]
    fn faults_have_a_position() {
        for (typed, position) in [
            ("", 0),
            ("sm_80", 0),
            ("gfx", 0),
            ("gfx11", 0),
            ("gfx000", 0),
            ("gfx9é", 0),
            ("gfx-generic", 0),
            ("gfx90a-xnack", 0),
            ("spirv64-amd-amdhsa--gfx90a", 0),
            ("gfx90a,gfx942", 0),
            ("gfx90a -O3", 0),
            ("gfx90a:", 7),
            ("gfx90a:xnack", 7),
            ("gfx90a:xnack+:xnack-", 14),
            (&"g".repeat(300), 256),
        ] {
            match typed.parse::<Target>() {
                Err(Error::Parse(error)) => assert_eq!(error.position(), Some(position), "{typed}"),
                other => panic!("{typed}: {other:?}"),
            }
        }
    }

    #[test]
    fn code_runs_where_processor_and_features_agree() {
        for (code, device, runs) in [
            ("gfx90a", "gfx90a:sramecc+:xnack-", true),
            ("gfx90a:xnack-", "gfx90a:sramecc+:xnack-", true),
            ("gfx90a:xnack+", "gfx90a:sramecc+:xnack-", false),
            ("gfx906:sramecc+", "gfx906:xnack-", false),
            ("gfx90a", "gfx942", false),
            ("gfx11-generic", "gfx1151", true),
            ("gfx1100", "gfx11-generic", false),
            ("gfx9-generic", "gfx906:xnack-", true),
            ("gfx9-generic", "gfx90a", false),
            ("gfx9-4-generic:xnack+", "gfx942:xnack-", false),
            ("gfx12-generic", "gfx1250", false),
            ("gfx12-5-generic", "gfx1251", true),
            ("gfx11-generic", "gfx1154", true),
            ("gfx11-generic", "gfx1170", false),
            ("gfx11-7-generic", "gfx1172", true),
            ("gfx1250-strict", "gfx1250", false),
            ("gfx13-generic", "gfx1310", true),
            ("gfx1400", "gfx1400", true),
        ] {
            assert_eq!(
                target(code).runs_on(&target(device)),
                runs,
                "{code} on {device}"
            );
        }
    }
}
