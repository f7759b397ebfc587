//! Strict parsers for the driver's short text files. Text that no driver would write is an error.

use crate::smi::fault::{Fault, MALFORMED, NO_VALUE, Raw};
use crate::smi::{PageStatus, PerformanceLevel};

/// A file's text, without its trailing newline. Some kernels pad a table with NULs.
pub fn text(bytes: &[u8]) -> Raw<&str> {
    let text = str::from_utf8(bytes).or(Err(MALFORMED))?;
    Ok(text.trim_end_matches(['\0', ' ', '\r', '\n']))
}

fn digits(text: &str, radix: u32) -> Raw<u64> {
    let value = u64::from_str_radix(text, radix).ok();
    value.filter(|_| !text.starts_with('+')).ok_or(MALFORMED)
}

pub fn decimal(text: &str, greatest: u64) -> Raw<u64> {
    if text == "N/A" {
        return Err(NO_VALUE);
    }
    match digits(text.trim(), 10)? {
        value if value <= greatest => Ok(value),
        // All ones, in any width, is the firmware's way of saying that it has no value.
        0xffff | 0xffff_ffff | u64::MAX => Err(NO_VALUE),
        _ => Err(MALFORMED),
    }
}

pub fn hexadecimal(text: &str, greatest: u64) -> Raw<u64> {
    let value = digits(text.trim().strip_prefix("0x").ok_or(MALFORMED)?, 16)?;
    (value <= greatest).then_some(value).ok_or(MALFORMED)
}

/// For a reading of which 0 means that the GPU has none.
pub fn nonzero(value: Raw<u64>) -> Raw<u64> {
    Some(value?).filter(|&value| value != 0).ok_or(NO_VALUE)
}

pub fn pci_id(text: &str) -> Raw<u64> {
    hexadecimal(text, 0xffff)
}

pub fn percent(text: &str) -> Raw<u64> {
    decimal(text, 100)
}

/// The limit is more than a GPU counts in its life, and less than a negative number that wrapped.
pub fn count(text: &str) -> Raw<u64> {
    decimal(text, 1 << 56)
}

/// Bytes of memory.
pub fn size(text: &str) -> Raw<u64> {
    decimal(text, 1 << 46)
}

/// Microwatts.
pub fn power(text: &str) -> Raw<u64> {
    decimal(text, 4_000_000_000)
}

/// Microwatts. The driver writes an empty line if the firmware has no such limit.
pub fn cap(text: &str) -> Raw<u64> {
    match text {
        "" => Err(NO_VALUE),
        text => power(text),
    }
}

/// Thousandths of a degree.
pub fn temperature(text: &str) -> Raw<i64> {
    match text.strip_prefix('-') {
        // Absolute zero stands for a limit that is not set.
        Some("273150") => Err(NO_VALUE),
        Some(frost) => match digits(frost, 10)? {
            frost @ ..273_000 => Ok(-(frost as i64)),
            _ => Err(MALFORMED),
        },
        None if text == "65535000" => Err(NO_VALUE),
        None => Ok(decimal(text, 1_000_000)? as i64),
    }
}

/// Sixteen hexadecimal digits. The file is empty on a chip that has no id.
pub fn unique_id(text: &str) -> Raw<u64> {
    match text.len() {
        0 => Err(NO_VALUE),
        16 => nonzero(digits(text, 16)),
        _ => Err(MALFORMED),
    }
}

pub fn numa_node(text: &str) -> Raw<u64> {
    match text {
        "-1" => Err(NO_VALUE),
        text => decimal(text, 4095),
    }
}

/// One line that a person can read.
pub fn name(text: &str) -> Raw<String> {
    match text.trim() {
        "" | "N/A" | "UNKNOWN" | "unknown" | "Not supported" => Err(NO_VALUE),
        text if text.len() > 255 || text.contains(char::is_control) => Err(MALFORMED),
        text => Ok(text.to_owned()),
    }
}

/// A partition mode, such as `CPX` or `NPS4`.
pub fn mode<T: std::str::FromStr>(text: &str) -> Raw<T> {
    let mode = name(text)?;
    if !matches!(
        mode.as_bytes(),
        [b'A'..=b'Z', b'P', b'X'] | [b'N', b'P', b'S', b'0'..=b'9', ..]
    ) {
        return Err(MALFORMED);
    }
    let unknown = Fault::too_new("the driver names a mode that rocm-safe does not know");
    mode.parse().or(Err(unknown))
}

/// The driver's name for each [`PerformanceLevel`].
pub const PERFORMANCE_LEVELS: [&str; PerformanceLevel::ALL.len()] = [
    "auto",
    "low",
    "high",
    "manual",
    "profile_standard",
    "profile_peak",
    "profile_min_mclk",
    "profile_min_sclk",
    "perf_determinism",
];

pub fn performance_level(text: &str) -> Raw<PerformanceLevel> {
    let is_word = !text.is_empty() && text.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
    let unknown = Fault::device("the driver names a level that rocm-safe does not know");
    let place = PERFORMANCE_LEVELS.iter().position(|name| *name == text);
    Ok(PerformanceLevel::ALL[place.ok_or(if is_word { unknown } else { MALFORMED })?])
}

/// Packets received, packets sent, and the greatest payload.
pub fn throughput(text: &str) -> Raw<[u64; 3]> {
    let numbers = text.split(' ').map(count).collect::<Raw<Vec<_>>>()?;
    numbers.try_into().or(Err(MALFORMED))
}

pub fn ecc_features(text: &str) -> Raw<u64> {
    let first = text.lines().next().unwrap_or_default();
    let mask = first.strip_prefix("feature mask: ").ok_or(MALFORMED)?;
    hexadecimal(mask, u32::MAX.into())
}

/// The lines `ue: N` and `ce: N`, and from newer drivers `de: N`: the uncorrectable, correctable
/// and deferred errors.
pub fn errors(text: &str) -> Raw<(u64, u64, Option<u64>)> {
    if text == "Query currently inaccessible" {
        return Err(Fault::Unreadable("the driver cannot count errors now"));
    }
    let mut lines = text.lines();
    let mut next = |key: &str| {
        let number = lines.next()?.strip_prefix(key);
        Some(number.map_or(Err(MALFORMED), count))
    };
    let uncorrectable = next("ue: ").ok_or(MALFORMED)??;
    let correctable = next("ce: ").ok_or(MALFORMED)??;
    Ok((uncorrectable, correctable, next("de: ").transpose()?))
}

/// Rows such as `0x0001a2b3 : 0x00001000 : R`: a page's number, size and status. With no bad page
/// the file is empty.
pub fn bad_pages(text: &str) -> Raw<Vec<(u64, u64, PageStatus)>> {
    let page = |row: &str| {
        let (number, size, status) = match row.split(" : ").collect::<Vec<_>>()[..] {
            [number, size, "R"] => (number, size, PageStatus::Reserved),
            [number, size, "P"] => (number, size, PageStatus::Pending),
            [number, size, "F"] => (number, size, PageStatus::Unreservable),
            _ => return Err(MALFORMED),
        };
        let number = hexadecimal(number, 1 << 52)?;
        Ok((number, hexadecimal(size, 1 << 32)?, status))
    };
    text.lines().map(page).collect()
}

#[test]
fn text_that_no_driver_writes_is_not_a_percentage() {
    for number in ["", "-5", "+5", "5 5", "5%", "0x5", "1e2", "5.0", "101"] {
        assert!(percent(number).unwrap_err().is_temporary(), "{number}");
    }
}
