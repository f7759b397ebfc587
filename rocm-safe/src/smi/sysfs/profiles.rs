//! The file `pp_power_profile_mode`.
//!
//! Its layout differs between chips: a profile may be a row, a row with details under it, or a
//! column, and the heading may be absent. In all of them a profile is its number, then its name,
//! then a star if it is in use.

use crate::smi::PowerProfile;
use crate::smi::fault::{Fault, MALFORMED, Raw};

/// The driver's name for each [`PowerProfile`].
const NAMES: [&str; PowerProfile::ALL.len()] = [
    "CUSTOM",
    "VIDEO",
    "POWER_SAVING",
    "COMPUTE",
    "VR",
    "3D_FULL_SCREEN",
    "BOOTUP_DEFAULT",
    "WINDOW_3D",
    "CAPPED",
    "UNCAPPED",
];

pub(in crate::smi) struct Profiles {
    /// The profiles that we know, each with the number to write to choose it.
    pub available: Vec<(PowerProfile, u8)>,
    pub current: Raw<PowerProfile>,
}

impl Profiles {
    pub fn parse(text: &str) -> Raw<Self> {
        let (mut available, mut starred) = (Vec::new(), Vec::new());
        for line in text.replace('*', " * ").replace(':', " ").lines() {
            let words: Vec<_> = line.split_whitespace().chain([""]).collect();
            for entry in words.windows(3) {
                let (Ok(number), name) = (entry[0].parse(), entry[1]) else {
                    continue;
                };
                let place = NAMES.iter().position(|known| *known == name);
                let profile = place.map(|place| PowerProfile::ALL[place]);
                available.extend(profile.map(|profile| (profile, number)));
                starred.extend((entry[2] == "*").then_some(profile));
            }
        }
        available.sort_unstable();
        if available.is_empty() {
            return Err(MALFORMED);
        }
        let default = PowerProfile::BootDefault;
        let current = match starred[..] {
            [Some(profile)] => Ok(profile),
            [None] => Err(Fault::too_new("rocm-safe does not know the profile in use")),
            // APUs start in the default profile, but leave it out of their table.
            [] if available.iter().all(|(known, _)| *known != default) => Ok(default),
            _ => Err(Fault::Unreadable("the driver marks no single profile")),
        };
        Ok(Self { available, current })
    }
}
