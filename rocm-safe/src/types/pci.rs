//! PCI addresses.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// Where a GPU sits on the PCI bus, written `0000:23:00.0`.
///
/// Partitions of one GPU can share an address.
///
/// ```
/// let address: rocm_safe::PciAddress = "C3:00.0".parse()?;
/// assert_eq!(address.to_string(), "0000:c3:00.0");
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PciAddress {
    domain: u32,
    location: u16,
}

impl PciAddress {
    /// `location` is bus << 8 | device << 3 | function, as the driver packs it.
    pub(crate) const fn from_location(domain: u32, location: u16) -> Self {
        Self { domain, location }
    }

    /// The domain in the upper half, and the location in the lower.
    #[cfg(feature = "smi")]
    pub(crate) fn packed(self) -> u64 {
        u64::from(self.domain) << 32 | u64::from(self.location)
    }

    /// Whether the two are equal apart from the function, which HIP does not report and the driver
    /// may replace with a partition's number.
    pub(crate) fn is_same_chip(self, other: Self) -> bool {
        (self.domain, self.location >> 3) == (other.domain, other.location >> 3)
    }

    /// The PCI domain, or segment.
    pub fn domain(self) -> u32 {
        self.domain
    }

    /// The bus number.
    pub fn bus(self) -> u8 {
        (self.location >> 8) as u8
    }

    /// The device number, 0 to 31.
    pub fn device(self) -> u8 {
        self.location as u8 >> 3
    }

    /// The function number, 0 to 7.
    pub fn function(self) -> u8 {
        self.location as u8 & 7
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!(
            "{:04x}:{:02x}:{:02x}.{}",
            self.domain,
            self.bus(),
            self.device(),
            self.function()
        ))
    }
}

impl fmt::Debug for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for PciAddress {
    type Err = Error;

    /// Reads `[domain:]bus:device.function` in hexadecimal, in either letter case.
    fn from_str(text: &str) -> Result<Self, Error> {
        let field = |digits: &str, max: u32| {
            u32::from_str_radix(digits, 16)
                .ok()
                .filter(|&value| value <= max)
        };
        let parse = || {
            let (rest, function) = text.trim().rsplit_once('.')?;
            let (rest, device) = rest.rsplit_once(':')?;
            let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
            let location = field(bus, 0xff)? << 8 | field(device, 31)? << 3 | field(function, 7)?;
            Some(Self::from_location(
                field(domain, u32::MAX)?,
                location as u16,
            ))
        };
        parse().ok_or_else(|| {
            let message = format!("{text:?} is not a PCI address such as 0000:23:00.0");
            Error::parse(message, None)
        })
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for PciAddress {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for PciAddress {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_come_apart() {
        let address: PciAddress = " 0001:A3:1f.7\r\n".parse().unwrap();
        assert_eq!((address.domain(), address.bus()), (1, 0xa3));
        assert_eq!((address.device(), address.function()), (31, 7));
    }

    #[test]
    fn a_field_out_of_range_is_refused() {
        for text in ["", "23:20.0", "23:00.8", "100:00.0", "0:0:0:0.0", "23:00"] {
            assert!(text.parse::<PciAddress>().is_err(), "{text}");
        }
    }
}
