//! The names that people type, in a node file or on the command line.

use anyhow::{Result, anyhow};

use super::boards::{self, Board};
use crate::Sensor;

const BOARDS: [(&str, &Board); 11] = [
    ("mi210", &boards::MI210),
    ("mi250x", &boards::MI250X),
    ("mi300a", &boards::MI300A),
    ("mi300x", &boards::MI300X),
    ("mi350x", &boards::MI350X),
    ("radeon-vii", &boards::RADEON_VII),
    ("rx7900xtx", &boards::RX_7900_XTX),
    ("rx7600s", &boards::RX_7600S),
    ("rx9070xt", &boards::RX_9070_XT),
    ("radeon-780m", &boards::RADEON_780M),
    ("radeon-8060s", &boards::RADEON_8060S),
];

/// Other names of those boards. A target stands for the first board that has it.
const ALIASES: [(&str, &Board); 12] = [
    ("mi350", &boards::MI350X),
    ("strix-halo", &boards::RADEON_8060S),
    ("ryzen-ai-max+395", &boards::RADEON_8060S),
    ("gfx906", &boards::RADEON_VII),
    ("gfx90a", &boards::MI210),
    ("gfx942", &boards::MI300A),
    ("gfx950", &boards::MI350X),
    ("gfx1100", &boards::RX_7900_XTX),
    ("gfx1102", &boards::RX_7600S),
    ("gfx1103", &boards::RADEON_780M),
    ("gfx1151", &boards::RADEON_8060S),
    ("gfx1201", &boards::RX_9070_XT),
];

/// The board with this name, as a shop, `rocminfo` or a person writes it: `AMD Radeon™ RX 7900 XTX`,
/// `7900xtx` and `gfx1100` are the same.
pub fn board(name: &str) -> Result<&'static Board> {
    let model = |name: &str| {
        let brands = [
            "(tm)", "(r)", "amd", "radeon", "instinct", "graphics", "oam", "rx",
        ];
        let mut name = name.to_lowercase();
        brands
            .iter()
            .for_each(|brand| name = name.replace(brand, ""));
        name.replace(|c: char| !c.is_alphanumeric(), "")
    };
    let mut known = BOARDS.into_iter().chain(ALIASES);
    match known.find(|(known, _)| model(known) == model(name)) {
        Some((_, board)) => Ok(board),
        None => choose("board", name, BOARDS),
    }
}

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
