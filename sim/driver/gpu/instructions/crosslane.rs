//! Instructions by which lanes see each other.

use super::value::{Type, read_field, write_field};
use crate::gpu::decode::syntax::{Place, Syntax, integer};
use crate::gpu::execution::wave::{SPARE, join, lanes};
use crate::gpu::{Action, on_wave};

const WORD: Type = Type::WORD;

pub fn decode(syntax: &Syntax) -> Option<Action> {
    let offset = syntax.number("offset").unwrap_or(0) as u64;
    // On gfx10 and gfx11, the halves of a wave of 64 cannot reach each other this way.
    let is_split = (100_000..120_000).contains(&syntax.version);
    let lane_at = move |lane: usize, address: u64, width: usize| {
        let span = if is_split { 32 } else { width };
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
        "v_swap_b16" => {
            let ([Place::Vector(a, _), Place::Vector(b, _)], [x, y]) =
                (syntax.places(WORD)?, &syntax.operands[..])
            else {
                return None;
            };
            let bit = |register: usize, half: Option<u32>| {
                32 * register + 16 * half.unwrap_or(0) as usize
            };
            let bits = [bit(a, x.half), bit(b, y.half)];
            on_wave(move |wave| {
                for lane in lanes(wave.exec()) {
                    let [first, second] = bits.map(|bit| read_field(&wave.vgprs, lane, bit, 16));
                    write_field(&mut wave.vgprs, lane, bits[0], 16, second);
                    write_field(&mut wave.vgprs, lane, bits[1], 16, first);
                }
            })
        }
        "v_permlane16_swap_b32" | "v_permlane32_swap_b32" => {
            let [a, b] = syntax.places(WORD)?;
            let row = if syntax.mnemonic.contains("16") {
                16
            } else {
                32
            };
            // The odd rows of the first change places with the even rows of the second.
            on_wave(move |wave| {
                let (first, second) = (*wave.words(a), *wave.words(b));
                for lane in lanes(wave.exec()) {
                    let (to, from) = if lane & row == 0 {
                        (b, &first)
                    } else {
                        (a, &second)
                    };
                    wave.write(to, lane, from[lane ^ row].into());
                }
            })
        }
        "v_permlane16_b32"
        | "v_permlanex16_b32"
        | "v_permlane16_var_b32"
        | "v_permlanex16_var_b32" => {
            // Either two scalars have four bits for each column, or each lane has its own.
            let [to, from, low] = [0, 1, 2].map(|n| Some(syntax.operands.get(n)?.place(WORD)));
            let (to, from, low) = (to?, from?, low?);
            let high = syntax.operands.get(3).map(|high| high.place(WORD));
            let other_row = if syntax.mnemonic.contains('x') { 16 } else { 0 };
            let [reads_idle, zero_fills] = [0, 1].map(|n| syntax.element("op_sel", n) == Some(1));
            on_wave(move |wave| {
                let all =
                    high.map(|high| join(wave.read(high, 0) as u32, wave.read(low, 0) as u32));
                let (active, before) = (wave.exec(), *wave.words(from));
                for lane in lanes(active) {
                    let column = all.map_or(wave.read(low, lane), |all| all >> (lane % 16 * 4));
                    let source = (lane & !15 ^ other_row) + column as usize % 16;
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
        "ds_bpermute_b32" | "ds_bpermute_fi_b32" => {
            let [to, address, from] = syntax.places(WORD)?;
            let reads_idle = syntax.mnemonic.contains("_fi");
            shuffle(
                [to, from, address],
                reads_idle,
                move |lane, address, width| (lane_at(lane, address, width), lane),
            )
        }
        "ds_permute_b32" => {
            let [to, address, from] = syntax.places(WORD)?;
            shuffle([to, from, address], false, move |lane, address, width| {
                (lane, lane_at(lane, address, width))
            })
        }
        "ds_swizzle_b32" => {
            let [to, from] = syntax.places(WORD)?;
            let sources = swizzle(syntax.value("offset").unwrap_or("swizzle(BROADCAST,32,0)"))?;
            shuffle([to, from, Place::Nowhere], false, move |lane, _, _| {
                (sources[lane], lane)
            })
        }
        _ => None,
    }
}

/// `route` gives, for a lane, its address and the wave's width, which lane's value goes to which.
/// Idle lanes send 0, unless it `reads_idle`.
fn shuffle(
    [to, from, address]: [Place; 3],
    reads_idle: bool,
    route: impl Fn(usize, u64, usize) -> (usize, usize) + Send + Sync + 'static,
) -> Option<Action> {
    on_wave(move |wave| {
        let (active, mut received) = (wave.exec(), [0; 64]);
        for lane in lanes(active) {
            let (sender, receiver) = route(lane, wave.read(address, lane), wave.width);
            received[receiver] =
                wave.read(from, sender) * (active >> sender & 1 | u64::from(reads_idle));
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

/// What a transposing load does once each lane has loaded its `bits`-bit elements into `to`.
///
/// The elements of each `group` of lanes, taken in order, are a matrix with a column for each of
/// those lanes. Each lane gets its column.
pub fn transpose(to: Place, bits: usize, group: usize) -> Option<Action> {
    let Place::Vector(first, count @ ..=4) = to else {
        return None;
    };
    let in_lane = 32 * count / bits;
    on_wave(move |wave| {
        wave.vgprs.copy_within(first..first + count, SPARE);
        for lane in lanes(wave.exec()) {
            for row in 0..in_lane {
                let number = row * group + lane % group;
                let (source, bit) = (
                    lane - lane % group + number / in_lane,
                    number % in_lane * bits,
                );
                let value = read_field(&wave.vgprs[SPARE..], source, bit, bits);
                write_field(&mut wave.vgprs[first..], lane, row * bits, bits, value);
            }
        }
    })
}
