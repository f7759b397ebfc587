//! Instructions and modifiers by which lanes see each other.

use super::operation::Type;
use super::syntax::{Place, Syntax, integer};
use super::wave::{Lanes, lanes};
use super::{Action, on_wave};

const WORD: Type = Type::Unsigned(32);

pub fn decode(syntax: &Syntax) -> Option<Action> {
    let offset = syntax.number("offset").unwrap_or(0) as u64;
    let lane_at = move |address: u64| (address.wrapping_add(offset) / 4 % 64) as usize;
    match syntax.mnemonic {
        "v_readfirstlane_b32" => {
            let [to, from] = syntax.places(WORD)?;
            on_wave(move |wave| {
                wave.write(
                    to,
                    0,
                    wave.read(from, lanes(wave.exec()).next().unwrap_or(0)),
                )
            })
        }
        "v_readlane_b32" => {
            let [to, from, lane] = syntax.places(WORD)?;
            on_wave(move |wave| {
                wave.write(
                    to,
                    0,
                    wave.read(from, wave.read(lane, 0) as usize % wave.width),
                )
            })
        }
        "v_writelane_b32" => {
            let [to, from, lane] = syntax.places(WORD)?;
            on_wave(move |wave| {
                wave.write(
                    to,
                    wave.read(lane, 0) as usize % wave.width,
                    wave.read(from, 0),
                )
            })
        }
        "v_swap_b32" => {
            let [a, b] = syntax.places(WORD)?;
            on_wave(move |wave| {
                for lane in lanes(wave.exec()) {
                    let old = wave.read(a, lane);
                    wave.write(a, lane, wave.read(b, lane));
                    wave.write(b, lane, old);
                }
            })
        }
        "v_mbcnt_lo_u32_b32" | "v_mbcnt_hi_u32_b32" => {
            let [to, mask, addend] = syntax.places(WORD)?;
            let shift = if syntax.mnemonic.contains("hi") {
                32
            } else {
                0
            };
            on_wave(move |wave| {
                for lane in lanes(wave.exec()) {
                    let below = WORD.extend(wave.read(mask, lane)) << shift & ((1 << lane) - 1);
                    wave.write(
                        to,
                        lane,
                        wave.read(addend, lane)
                            .wrapping_add(below.count_ones().into()),
                    );
                }
            })
        }
        "ds_bpermute_b32" => {
            let [to, address, from] = syntax.places(WORD)?;
            shuffle(to, from, address, move |lane, address| {
                (lane_at(address), lane)
            })
        }
        "ds_permute_b32" => {
            let [to, address, from] = syntax.places(WORD)?;
            shuffle(to, from, address, move |lane, address| {
                (lane, lane_at(address))
            })
        }
        "ds_swizzle_b32" => {
            let [to, from] = syntax.places(WORD)?;
            let sources = swizzle(syntax.value("offset")?)?;
            shuffle(to, from, Place::Nowhere, move |lane, _| {
                (sources[lane], lane)
            })
        }
        _ => None,
    }
}

/// `route` gives, for a lane and its address, which lane's value goes to which. Idle lanes send 0.
fn shuffle(
    to: Place,
    from: Place,
    address: Place,
    route: impl Fn(usize, u64) -> (usize, usize) + Send + Sync + 'static,
) -> Option<Action> {
    on_wave(move |wave| {
        let (active, mut received) = (wave.exec(), [0; 64]);
        for lane in lanes(active) {
            let (sender, receiver) = route(lane, wave.read(address, lane));
            received[receiver] = wave.read(from, sender) * (active >> sender & 1);
        }
        lanes(active).for_each(|lane| wave.write(to, lane, received[lane]));
    })
}

/// The lane from which each lane reads under a pattern such as `swizzle(SWAP,16)`.
fn swizzle(pattern: &str) -> Option<[usize; 64]> {
    let words: Vec<&str> = pattern
        .strip_prefix("swizzle(")?
        .strip_suffix(')')?
        .split(',')
        .collect();
    let number = |index: usize| Some(integer(words.get(index)?)? as usize);
    let source = |lane: usize| match words[0] {
        "QUAD_PERM" => Some(lane & !3 | number(1 + lane % 4)?),
        "SWAP" => Some(lane ^ number(1)?),
        "REVERSE" => Some(lane ^ (number(1)? - 1)),
        "BROADCAST" => Some(lane & !(number(1)? - 1) | number(2)?),
        "BITMASK_PERM" => {
            let rules = words.get(1)?.trim_matches('"').bytes().rev().enumerate();
            Some(rules.fold(lane, |lane, (bit, rule)| match rule {
                b'0' => lane & !(1 << bit),
                b'1' => lane | 1 << bit,
                b'i' => lane ^ 1 << bit,
                _ => lane,
            }))
        }
        _ => None,
    };
    (0..64)
        .map(source)
        .collect::<Option<Vec<_>>>()?
        .try_into()
        .ok()
}

/// The data-parallel modifier: the first source comes from another lane.
pub struct Dpp {
    sources: [Option<usize>; 64],
    /// The lanes that the row and bank masks let write.
    enabled: u64,
    /// Whether a lane without a source reads zero. Otherwise it does not write.
    zero_fills: bool,
}

impl Dpp {
    pub fn parse(syntax: &Syntax) -> Option<Self> {
        let (rows, banks) = (syntax.number("row_mask")?, syntax.number("bank_mask")?);
        let control = syntax.modifiers.first()?.split(':').next()?;
        let by = syntax.number(control).unwrap_or(0) as usize;
        let source = |lane: usize| {
            let (row, column) = (lane & !15, lane % 16);
            match control {
                "quad_perm" => Some(lane & !3 | syntax.element(control, lane % 4)? as usize),
                "row_shl" => (column + by < 16).then_some(lane + by),
                "row_shr" => Some(row + column.checked_sub(by)?),
                "row_ror" => Some(row + (column + 16 - by) % 16),
                "wave_shl" => (lane < 63).then_some(lane + 1),
                "wave_shr" => lane.checked_sub(1),
                "wave_rol" => Some((lane + 1) % 64),
                "wave_ror" => Some((lane + 63) % 64),
                "row_mirror" => Some(lane ^ 15),
                "row_half_mirror" => Some(lane ^ 7),
                "row_bcast" if by == 15 => row.checked_sub(1),
                "row_bcast" => (lane > 31).then_some(31),
                "row_newbcast" => Some(row + by),
                _ => crate::fatal(format!("unknown DPP control `{control}`")),
            }
        };
        let is_enabled = |lane: &usize| rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1 != 0;
        Some(Self {
            sources: std::array::from_fn(source),
            enabled: (0..64).filter(is_enabled).map(|lane| 1u64 << lane).sum(),
            zero_fills: syntax.value("bound_ctrl").is_some(),
        })
    }

    /// Moves the values between lanes, and gives the lanes that go on to write.
    pub fn exchange(&self, values: &mut Lanes, active: u64) -> u64 {
        let (before, mut writes) = (*values, active & self.enabled);
        for lane in lanes(writes) {
            match self.sources[lane].filter(|source| active >> source & 1 != 0) {
                Some(source) => values[lane] = before[source],
                None if self.zero_fills => values[lane] = 0,
                None => writes &= !(1 << lane),
            }
        }
        writes
    }
}
