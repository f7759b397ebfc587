//! Event names, as people type them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use super::catalog::families;
use super::row::{Key, Row};
use crate::{Error, Result};

const PREFIX: &str = "rocm_smi:::";

/// The name of an event, whether or not this machine has it. Parsing needs no GPU and no ROCm.
///
/// The prefix `rocm_smi:::`, letter case, spaces around the parts and the order of the qualifiers
/// make no difference. Qualifiers may be missing or out of range: only an
/// [`EventTable`](super::EventTable) knows their values. It displays as the table spells it.
///
/// ```
/// use rocm_safe::smi::events::EventName;
///
/// let name: EventName = "rocm_smi:::TEMP_current:sensor=1:device=0".parse()?;
/// assert_eq!(name.to_string(), "temp_current:device=0:sensor=1");
///
/// let typo = "temp_curent:device=0".parse::<EventName>().unwrap_err();
/// assert!(typo.to_string().contains("temp_current"));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct EventName {
    pub(super) family: &'static [Row],
    pub(super) device: Option<i64>,
    /// The qualifier other than the device: the row that it picks, and its value or 0.
    pub(super) qualifier: Option<(&'static Row, i64)>,
}

impl EventName {
    /// The longest text that parses, in bytes.
    pub const MAX_LEN: usize = 256;

    fn parts(&self) -> impl Eq + Hash {
        let qualifier = self.qualifier.map(|(row, value)| (row.key.word(), value));
        (&self.family[0].name, self.device, qualifier)
    }

    fn add(&mut self, qualifier: &str) -> Result<(), String> {
        let (word, value) = match qualifier.split_once('=') {
            Some((word, value)) => (word.trim(), Some(value.trim())),
            None => (qualifier, None),
        };
        let (family, name) = (self.family, &self.family[0].name);
        let per_device = family[0].key != Key::Machine;
        if per_device && word.eq_ignore_ascii_case("device") {
            return match self.device.replace(number("device", value)?) {
                Some(_) => Err("device is given twice".to_owned()),
                None => Ok(()),
            };
        }
        let mut keyed = family.iter().filter_map(|row| Some((row, row.key.word()?)));
        let Some((row, word)) = keyed.find(|(_, known)| known.eq_ignore_ascii_case(word)) else {
            let mut words = Vec::from_iter(per_device.then_some("device"));
            words.extend(family.iter().filter_map(|row| row.key.word()));
            words.extend(words.is_empty().then_some("none"));
            let words = words.join(", ");
            return Err(format!(
                "{name} has no qualifier {word:?}; it takes {words}"
            ));
        };
        let labels: Vec<_> = (0..).map_while(|value| row.key.label(value)).collect();
        let value = match value {
            None if !row.key.takes_value() => 0,
            Some(_) if !row.key.takes_value() => return Err(format!("{word} takes no value")),
            _ if labels.is_empty() => number(word, value)?,
            _ => {
                let value = value.unwrap_or_default();
                let place = labels
                    .iter()
                    .position(|label| label.eq_ignore_ascii_case(value));
                place.ok_or_else(|| {
                    format!(
                        "there is no {word} {value:?}; the {word}s are {}",
                        labels.join(", ")
                    )
                })? as i64
            }
        };
        match self.qualifier.replace((row, value)) {
            Some(_) => Err(format!("{name} takes one qualifier beside the device")),
            None => Ok(()),
        }
    }
}

fn number(word: &str, value: Option<&str>) -> Result<i64, String> {
    let value = value.unwrap_or_default();
    value
        .parse()
        .map_err(|_| format!("{word} takes a number, as in {word}=0, and not {value:?}"))
}

fn family(name: &str) -> Result<&'static [Row], String> {
    families()
        .find(|rows| rows[0].name.eq_ignore_ascii_case(name))
        .ok_or_else(|| {
            let typed = name.to_lowercase();
            let names = families().map(|rows| &*rows[0].name);
            // Prefer a name that contains the text: "energy" should suggest "energy_count".
            let nearest = names.min_by_key(|known| {
                let known = known.to_lowercase();
                (
                    !known.contains(&typed),
                    strsim::osa_distance(&typed, &known),
                )
            });
            format!(
                "there is no event {name:?}; did you mean {}?",
                nearest.unwrap_or_default()
            )
        })
}

impl FromStr for EventName {
    type Err = Error;

    /// # Errors
    /// [`Error::Parse`] for a name that no machine has, with the nearest that one could have; for
    /// a qualifier that the event does not take; and for text longer than [`EventName::MAX_LEN`].
    fn from_str(text: &str) -> Result<Self> {
        if text.len() > Self::MAX_LEN {
            let message = format!(
                "an event's name has at most {} bytes, not {}",
                Self::MAX_LEN,
                text.len()
            );
            return Err(Error::parse(message, Some(Self::MAX_LEN)));
        }
        let fail = |part: &str| {
            let position = part.as_ptr().addr() - text.as_ptr().addr();
            move |message| Error::parse(message, Some(position))
        };
        // A list saved on Windows can start with a byte-order mark.
        let parts = text
            .trim_start_matches('\u{feff}')
            .split(':')
            .map(str::trim);
        let mut parts = parts.filter(|part| !part.is_empty()).peekable();
        parts.next_if(|part| part.eq_ignore_ascii_case(PREFIX.trim_end_matches(':')));
        let first = parts
            .next()
            .ok_or_else(|| Error::parse("the event's name is empty", None))?;
        let mut name = Self {
            family: family(first).map_err(fail(first))?,
            device: None,
            qualifier: None,
        };
        for part in parts {
            name.add(part).map_err(fail(part))?;
        }
        Ok(name)
    }
}

/// A qualifier other than the device, as it is written.
pub(super) struct Qualifier(pub Key, pub i64);

impl fmt::Display for Qualifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(key, value) = *self;
        f.write_str(key.word().unwrap_or_default())?;
        match key.label(value as u32) {
            Some(label) => write!(f, "={label}"),
            None if key.takes_value() => write!(f, "={value}"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for EventName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.family[0].name)?;
        if let Some(device) = self.device {
            write!(f, ":device={device}")?;
        }
        self.qualifier.map_or(Ok(()), |(row, value)| {
            write!(f, ":{}", Qualifier(row.key, value))
        })
    }
}

impl fmt::Debug for EventName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for EventName {
    fn eq(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }
}

impl Eq for EventName {}

impl Hash for EventName {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.parts().hash(state);
    }
}
