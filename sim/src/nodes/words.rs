//! The names that people type, in a node file or on the command line.

use anyhow::{Result, anyhow};

use super::boards::{self, Board};
use crate::Sensor;

pub const BOARDS: [(&str, &Board); 8] = [
    ("mi210", &boards::MI210),
    ("mi250x", &boards::MI250X),
    ("mi300a", &boards::MI300A),
    ("mi300x", &boards::MI300X),
    ("radeon-vii", &boards::RADEON_VII),
    ("rx7900xtx", &boards::RX_7900_XTX),
    ("rx7600s", &boards::RX_7600S),
    ("radeon-780m", &boards::RADEON_780M),
];

/// The errors that have a name here. From Rust, any number will do.
pub const ERRNOS: [(&str, i32); 9] = [
    ("EACCES", libc::EACCES),
    ("EBUSY", libc::EBUSY),
    ("EINVAL", libc::EINVAL),
    ("EIO", libc::EIO),
    ("ENODATA", libc::ENODATA),
    ("ENODEV", libc::ENODEV),
    ("EOPNOTSUPP", libc::EOPNOTSUPP),
    ("EPERM", libc::EPERM),
    ("ETIME", libc::ETIME),
];

pub fn sensors() -> [(&'static str, Sensor); 9] {
    [
        Sensor::EdgeTemperature,
        Sensor::JunctionTemperature,
        Sensor::MemoryTemperature,
        Sensor::Power,
        Sensor::Voltage,
        Sensor::FanRpm,
        Sensor::Utilization,
        Sensor::MemoryUtilization,
        Sensor::Metrics,
    ]
    .map(|sensor| (sensor.names().0, sensor))
}

/// Looks `word` up, without regard to case, spaces, hyphens and underscores.
pub fn choose<T>(
    kind: &str,
    word: &str,
    choices: impl IntoIterator<Item = (&'static str, T)>,
) -> Result<T> {
    let plain = |text: &str| {
        let is_filler = |c: char| c.is_whitespace() || c == '-' || c == '_';
        text.replace(is_filler, "").to_lowercase()
    };
    let (wanted, mut names) = (plain(word), Vec::new());
    for (name, value) in choices {
        if plain(name) == wanted {
            return Ok(value);
        }
        names.push(name);
    }
    let names = names.join(", ");
    Err(anyhow!("there is no {kind} {word:?}; choose from {names}"))
}
