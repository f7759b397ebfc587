//! The `pp_dpm_*` files, which list the levels of a clock or of the PCIe link.
//!
//! | Row | Meaning |
//! |---|---|
//! | `1: 800Mhz *` | Level 1. The star marks the level that the driver has chosen |
//! | `1: 8.0GT/s, x16 619Mhz` | A level of the link. Older drivers leave out the frequency |
//! | `S: 19Mhz *` | Deep sleep, which cannot be chosen. The next row is numbered 0 or 1 |
//! | `S: 500Mhz` | Without a star, this is level 0 (some drivers, on RDNA 4) |
//! | `   1666Mhz *` | The clock now, when it matches no level (Renoir and Van Gogh) |
//! | `0: 700Mhz * (DPM disabled)` | The only level (Vega 20) |

use super::parse::decimal;
use crate::smi::fault::{Fault, MALFORMED, Raw};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::smi) struct Level {
    /// What to write to the file to choose this level. `None` for deep sleep.
    pub number: Option<u64>,
    /// Hertz, or transfers a second.
    pub rate: u64,
    /// 0 for a clock.
    pub lanes: u32,
    pub has_star: bool,
}

#[derive(Debug, Default)]
pub(in crate::smi) struct Levels {
    /// The rows that have a label.
    pub rows: Vec<Level>,
    /// The rate in the row that has none.
    unlabelled: Option<u64>,
}

impl Levels {
    pub const NONE: Fault = Fault::device("the driver lists no levels");
    pub const NO_STAR: Fault = Fault::Unreadable("the driver marks no level as the one in use");

    pub fn parse(text: &str, is_link: bool) -> Raw<Self> {
        let (mut levels, mut last_label) = (Self::default(), None);
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let line = line.trim_end().trim_end_matches(" (DPM disabled)");
            let row = line.strip_suffix('*').unwrap_or(line).trim_end();
            let (has_star, place) = (row.len() < line.len(), levels.rows.len() as u64);
            let Some((label, value)) = row.split_once(':') else {
                if is_link || !has_star || !row.starts_with(' ') {
                    return Err(MALFORMED);
                }
                levels.unlabelled = Some(hertz(row)?);
                continue;
            };
            let number = if label == "S" && place == 0 && !is_link {
                (!has_star).then_some(0)
            } else {
                let label = Some(decimal(label, 1000).or(Err(MALFORMED))?);
                if label <= std::mem::replace(&mut last_label, label) {
                    return Err(MALFORMED);
                }
                // Deep sleep shifts the labels on newer drivers, but not the numbers to write.
                levels.deep_sleep().map_or(label, |_| Some(place - 1))
            };
            let (rate, lanes) = match is_link {
                true => link(value)?,
                false => (hertz(value)?, 0),
            };
            levels.rows.push(Level {
                number,
                rate,
                lanes,
                has_star,
            });
        }
        let is_empty = levels.rows.is_empty() && levels.unlabelled.is_none();
        if is_empty {
            Err(Self::NONE)
        } else {
            Ok(levels)
        }
    }

    pub fn deep_sleep(&self) -> Option<u64> {
        Some(self.rows.first().filter(|row| row.number.is_none())?.rate)
    }

    /// The first row with a star. Rows that have the same rate all get one.
    pub fn starred(&self) -> Raw<&Level> {
        let starred = self.rows.iter().find(|row| row.has_star);
        starred.ok_or(Self::NO_STAR)
    }

    pub fn starred_rate(&self) -> Raw<u64> {
        self.unlabelled.map_or_else(|| Ok(self.starred()?.rate), Ok)
    }
}

fn hertz(text: &str) -> Raw<u64> {
    let number = text.strip_suffix("Mhz").or(text.strip_suffix("MHz"));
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

#[test]
fn text_that_no_driver_writes_is_not_a_table() {
    for table in [
        "500Mhz *",
        "0: -5Mhz *",
        "1: 5Mhz\n0: 6Mhz *",
        "0: 5Mhz\n9Mhz",
        "0: 5",
        "0: 500Mh",
        ":",
    ] {
        let fault = Levels::parse(table, false).unwrap_err();
        assert!(fault.is_temporary(), "{table}");
    }
}
