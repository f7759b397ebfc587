//! The driver's text, read strictly. What no driver would write is an error, never a value.

use crate::smi::fault::{Fault, MALFORMED, NO_VALUE, Raw};
use crate::smi::item::Levels;
use crate::smi::{BadPage, EccCounts, PerformanceLevel, PowerProfile};

/// A file's text. Some kernels pad a table with NULs.
pub fn text(bytes: &[u8]) -> Raw<&str> {
    let text = str::from_utf8(bytes).or(Err(MALFORMED))?;
    Ok(text.trim_end_matches(['\0', ' ', '\r', '\n']))
}

fn digits(text: &str, radix: u32) -> Raw<u64> {
    let value = u64::from_str_radix(text, radix).ok();
    value.filter(|_| !text.starts_with('+')).ok_or(MALFORMED)
}

/// All ones, in any width, is the firmware's way of saying that it has no value.
fn out_of_range(value: u64) -> Fault {
    match [u16::MAX.into(), u32::MAX.into(), u64::MAX].contains(&value) {
        true => NO_VALUE,
        false => MALFORMED,
    }
}

pub fn decimal(text: &str, greatest: u64) -> Raw<u64> {
    if text == "N/A" {
        return Err(NO_VALUE);
    }
    let value = digits(text.trim(), 10)?;
    (value <= greatest)
        .then_some(value)
        .ok_or_else(|| out_of_range(value))
}

pub fn hexadecimal(text: &str, greatest: u64) -> Raw<u64> {
    let value = digits(text.trim().strip_prefix("0x").ok_or(MALFORMED)?, 16)?;
    (value <= greatest).then_some(value).ok_or(MALFORMED)
}

pub fn percent(text: &str) -> Raw<u64> {
    decimal(text, 100)
}

/// Far more than can happen in a GPU's life, and less than any negative number that has wrapped.
pub fn count(text: &str) -> Raw<u64> {
    decimal(text, 1 << 56)
}

/// Thousandths of a degree, with the bits of an `i64`.
pub fn temperature(text: &str) -> Raw<u64> {
    match text.strip_prefix('-') {
        // Absolute zero stands for a limit that is not set.
        Some("273150") => Err(NO_VALUE),
        Some(frost) => match digits(frost, 10)? {
            frost @ ..273_000 => Ok(frost.wrapping_neg()),
            _ => Err(MALFORMED),
        },
        None if text == "65535000" => Err(NO_VALUE),
        None => decimal(text, 1_000_000),
    }
}

pub fn unique_id(text: &str) -> Raw<u64> {
    digits(text, 16)
        .ok()
        .filter(|_| text.len() <= 16)
        .ok_or(MALFORMED)
}

pub fn numa_node(text: &str) -> Raw<u64> {
    if text == "-1" {
        Err(NO_VALUE)
    } else {
        decimal(text, 4095)
    }
}

/// One line that a person can read.
pub fn name(text: &str) -> Raw<String> {
    match text.trim() {
        "" | "N/A" | "UNKNOWN" | "unknown" => Err(NO_VALUE),
        text if text.len() > 255 || text.contains(char::is_control) => Err(MALFORMED),
        text => Ok(text.to_owned()),
    }
}

/// Such as `CPX` or `NPS4`.
pub fn partition_mode(text: &str) -> Raw<String> {
    let mode = name(text)?;
    let is_memory = mode
        .strip_prefix("NPS")
        .is_some_and(|nodes| decimal(nodes, 64).is_ok());
    let is_compute = matches!(mode.as_bytes(), [b'A'..=b'Z', b'P', b'X']);
    (is_memory || is_compute).then_some(mode).ok_or(MALFORMED)
}

/// The place in [`PerformanceLevel::ALL`].
pub fn performance_level(text: &str) -> Raw<u64> {
    const NAMES: [&str; PerformanceLevel::ALL.len()] = [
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
    let is_word = !text.is_empty() && text.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
    let unknown = Fault::device("the driver names a level that is not known");
    let place = NAMES.iter().position(|name| *name == text);
    Ok(place.ok_or(if is_word { unknown } else { MALFORMED })? as u64)
}

/// Packets received, packets sent, and the greatest payload.
pub fn throughput(text: &str) -> Raw<[u64; 3]> {
    let numbers = text.split(' ').map(count).collect::<Raw<Vec<_>>>()?;
    numbers.try_into().or(Err(MALFORMED))
}

pub fn ecc_features(text: &str) -> Raw<u64> {
    let first = text
        .lines()
        .next()
        .and_then(|line| line.strip_prefix("feature mask: "));
    hexadecimal(first.ok_or(MALFORMED)?, u64::MAX - 1)
}

/// `ue: N` and `ce: N`, and from newer drivers `de: N`.
pub fn errors(text: &str) -> Raw<EccCounts> {
    let mut lines = text.lines();
    let mut next = |key: &str| {
        Some(
            lines
                .next()?
                .strip_prefix(key)
                .map_or(Err(MALFORMED), count),
        )
    };
    Ok(EccCounts {
        uncorrectable: next("ue: ").ok_or(MALFORMED)??,
        correctable: next("ce: ").ok_or(MALFORMED)??,
        deferred: next("de: ").transpose()?,
    })
}

/// Rows such as `0x0001a2b3 : 0x00001000 : R`. With no bad page the file is empty.
pub fn bad_pages(text: &str) -> Raw<Vec<BadPage>> {
    let page = |row: &str| {
        let [number, size, status] = row.split(" : ").collect::<Vec<_>>()[..] else {
            return Err(MALFORMED);
        };
        let status = ["R", "P", "F"].iter().position(|letter| *letter == status);
        let (number, size) = (hexadecimal(number, 1 << 52)?, hexadecimal(size, 1 << 32)?);
        BadPage::new(number, size, status.ok_or(MALFORMED)? as u32)
    };
    text.lines().map(page).collect()
}

/// The masks of the profiles that there are, and of the one in use. It passes only a table that
/// the libraries can read: a heading, at most 64 lines, and one star, on a profile that they know.
pub fn profiles(text: &str) -> Raw<[u64; 2]> {
    const NAMES: [&str; PowerProfile::ALL.len()] = [
        "CUSTOM",
        "VIDEO",
        "POWER_SAVING",
        "COMPUTE",
        "VR",
        "3D_FULL_SCREEN",
        "BOOTUP_DEFAULT",
    ];
    if !NAMES.iter().any(|name| text.contains(name)) {
        return Err(MALFORMED);
    }
    let (mut all, mut starred) = (0, Vec::new());
    for line in text.lines().skip(1) {
        let word = line.split_whitespace().nth(1).unwrap_or_default();
        let name = word.split(['*', ':']).next().unwrap_or_default();
        if let Some(place) = NAMES.iter().position(|known| *known == name) {
            all |= 1 << place;
            starred.extend(line.contains('*').then_some(1 << place));
        }
    }
    match starred[..] {
        [current] if text.lines().count() <= 64 => Ok([all, current]),
        _ => Err(Fault::library(
            "the library cannot read this table of profiles",
        )),
    }
}

/// Rows such as `S: 94Mhz`, `0: 500Mhz *` or `1: 8.0GT/s, x16 308Mhz`. A star marks the one in
/// use. A clock that is between its levels gets a last row with no number.
pub fn levels(text: &str, is_link: bool) -> Raw<Levels> {
    let (mut levels, mut stars) = (Levels::default(), 0);
    let mut previous = None;
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let row = line.strip_suffix('*').unwrap_or(line).trim_end();
        let (label, value) = row.split_once(':').unwrap_or(("", row));
        let (rate, lanes) = match is_link {
            true => link(value).map(|(rate, lanes)| (rate, Some(lanes)))?,
            false => (hertz(value)?, None),
        };
        let (is_starred, place) = (row.len() < line.len(), levels.rates.len());
        match label {
            "" if is_starred && !is_link && place > 0 => levels.is_irregular = true,
            "S" if place == 0 && !is_link => levels.sleeps = true,
            number => {
                let number = Some(digits(number, 10)?);
                previous = number.filter(|_| number > previous);
                previous.ok_or(MALFORMED)?;
            }
        }
        if !label.is_empty() {
            levels.rates.push(rate);
            levels.lanes.extend(lanes);
        }
        stars += u32::from(is_starred);
        if is_starred && stars == 1 {
            levels.rate = Some(rate);
            levels.current = (!label.is_empty()).then_some(place);
        }
    }
    levels.is_irregular |= stars != 1;
    match levels.rates.len() {
        0 => Err(Levels::NONE),
        rows if rows - usize::from(levels.sleeps) > Levels::MOST => Err(Levels::TOO_MANY),
        _ => Ok(levels),
    }
}

fn hertz(text: &str) -> Raw<u64> {
    let number = ["Mhz", "MHz"]
        .iter()
        .find_map(|unit| text.strip_suffix(unit));
    Ok(decimal(number.ok_or(MALFORMED)?, 60_000)? * 1_000_000)
}

/// Transfers a second, and lanes.
fn link(text: &str) -> Raw<(u64, u32)> {
    let (rate, rest) = text.trim().split_once("GT/s, x").ok_or(MALFORMED)?;
    let (whole, tenths) = rate.split_once('.').unwrap_or((rate, "0"));
    let tenths = decimal(whole, 1024)? * 10 + decimal(tenths, 9)?;
    let lanes = decimal(rest.split(' ').next().unwrap_or_default(), 32)?;
    Ok((tenths * 100_000_000, lanes as u32))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(table: &str) -> Raw<Levels> {
        levels(text(table.as_bytes())?, false)
    }

    #[test]
    fn tables_of_several_kernels_are_read() {
        let padded = clock("S: 19Mhz *\r\n1: 500MHz \r\n2: 2100Mhz \n\0\0\0").unwrap();
        assert_eq!(padded.rates, [19_000_000, 500_000_000, 2_100_000_000]);
        assert_eq!((padded.sleeps, padded.current), (true, Some(0)));
        let twice = clock("0: 400Mhz *\n1: 400Mhz *\n").unwrap();
        assert_eq!((twice.current, twice.is_irregular), (Some(0), true));
        let old = levels("0: 2.5GT/s, x8 \n1: 8.0GT/s, x16 *", true).unwrap();
        assert_eq!((old.rate, old.lanes), (Some(8_000_000_000), vec![8, 16]));
    }

    #[test]
    fn what_no_driver_writes_is_no_value() {
        for table in [
            "500Mhz *",
            "0: -5Mhz *",
            "1: 5Mhz\n0: 6Mhz *",
            "0: 5Mhz\n9Mhz",
            "0: 5",
            "0: 500Mh",
            ":",
        ] {
            assert!(clock(table).unwrap_err().is_passing(), "{table}");
        }
        for number in ["", "-5", "+5", "5 5", "5%", "0x5", "1e2", "5.0", "101"] {
            assert!(percent(number).unwrap_err().is_passing(), "{number}");
        }
    }
}
