//! Instructions by which lanes see each other.

use super::value::Type;
use crate::gpu::decode::syntax::{Place, Syntax, integer};
use crate::gpu::execution::wave::{join, lanes};
use crate::gpu::{Action, on_wave};

const WORD: Type = Type::WORD;

pub fn decode(syntax: &Syntax) -> Option<Action> {
    let offset = syntax.number("offset").unwrap_or(0) as u64;
    // From gfx10 on, the halves of a wave of 64 cannot reach each other this way.
    let span = if syntax.is_rdna { 32 } else { 64 };
    let lane_at = move |lane: usize, address: u64| {
        lane / span * span + (address.wrapping_add(offset) / 4) as usize % span
    };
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
        "v_permlane16_b32" | "v_permlanex16_b32" => {
            let [to, from, low, high] = syntax.places(WORD)?;
            let other_row = if syntax.mnemonic.contains('x') { 16 } else { 0 };
            let [reads_idle, zero_fills] = [0, 1].map(|n| syntax.element("op_sel", n) == Some(1));
            on_wave(move |wave| {
                let selectors = join(wave.read(high, 0) as u32, wave.read(low, 0) as u32);
                let (active, before) = (wave.exec(), *wave.words(from));
                for lane in lanes(active) {
                    let column = (selectors >> (lane % 16 * 4)) as usize % 16;
                    let source = (lane & !15 ^ other_row) + column;
                    if reads_idle || active >> source & 1 != 0 {
                        wave.write(to, lane, before[source].into());
                    } else if zero_fills {
                        wave.write(to, lane, 0);
                    }
                }
            })
        }
        "v_permlane64_b32" => {
            let [to, from] = syntax.places(WORD)?;
            on_wave(move |wave| {
                let before = *wave.words(from);
                if wave.width == 64 {
                    lanes(wave.exec())
                        .for_each(|lane| wave.write(to, lane, before[lane ^ 32].into()));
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
                (lane_at(lane, address), lane)
            })
        }
        "ds_permute_b32" => {
            let [to, address, from] = syntax.places(WORD)?;
            shuffle(to, from, address, move |lane, address| {
                (lane, lane_at(lane, address))
            })
        }
        "ds_swizzle_b32" => {
            let [to, from] = syntax.places(WORD)?;
            let sources = swizzle(syntax.value("offset").unwrap_or("swizzle(BROADCAST,32,0)"))?;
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
