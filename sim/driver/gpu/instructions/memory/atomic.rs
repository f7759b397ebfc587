//! Atomics, in any space.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use half::{bf16, f16};

use super::address::Address;
use crate::gpu::decode::syntax::Place;
use crate::gpu::execution::wave::lanes;
use crate::gpu::instructions::value::{Float, Type};
use crate::gpu::instructions::vector::float;
use crate::gpu::{Action, Stop};
use crate::pages::Access;

/// An atomic's new value, from its type, the old value, the data and a second operand.
type Update = fn(Type, u64, u64, u64) -> u64;

#[rustfmt::skip]
fn update(name: &str, kind: Type) -> Option<Update> {
    Some(match (name, kind) {
        ("add", Type::Float(_)) => |t, old, x, _| t.round(t.to_float(old) + t.to_float(x)),
        ("min" | "min_num", Type::Float(_)) => |t, old, x, _| t.round(float::min(t.to_float(old), t.to_float(x))),
        ("max" | "max_num", Type::Float(_)) => |t, old, x, _| t.round(float::max(t.to_float(old), t.to_float(x))),
        (_, Type::Float(_)) => return None,
        ("pk_add_f16", _) => |_, old, x, _| add_halves::<f16>(old, x),
        ("pk_add_bf16", _) => |_, old, x, _| add_halves::<bf16>(old, x),
        ("smin", _) | ("min", Type::Signed(_)) => |t, old, x, _| signed(t, old).min(signed(t, x)) as u64,
        ("smax", _) | ("max", Type::Signed(_)) => |t, old, x, _| signed(t, old).max(signed(t, x)) as u64,
        ("umin" | "min", _) => |_, old, x, _| old.min(x),
        ("umax" | "max", _) => |_, old, x, _| old.max(x),
        ("add", _) => |_, old, x, _| old.wrapping_add(x),
        ("sub", _) => |_, old, x, _| old.wrapping_sub(x),
        ("csub" | "sub_clamp", _) => |_, old, x, _| old.saturating_sub(x),
        ("cond_sub", _) => |_, old, x, _| old.checked_sub(x).unwrap_or(old),
        ("and", _) => |_, old, x, _| old & x,
        ("or", _) => |_, old, x, _| old | x,
        ("xor", _) => |_, old, x, _| old ^ x,
        ("inc", _) => |_, old, limit, _| if old >= limit { 0 } else { old + 1 },
        ("dec", _) => |_, old, limit, _| if old == 0 || old > limit { limit } else { old - 1 },
        ("swap" | "wrxchg" | "storexchg", _) => |_, _, x, _| x,
        ("cmpswap" | "cmpstore", _) => |_, old, x, expected| if old == expected { x } else { old },
        ("cmpst", _) => |_, old, expected, x| if old == expected { x } else { old },
        _ => return None,
    })
}

fn signed(kind: Type, bits: u64) -> i64 {
    Type::Signed(kind.bits()).extend(bits) as i64
}

fn add_halves<T: Float>(a: u64, b: u64) -> u64 {
    let sum = |shift: u32| T::nearest(T::load(a >> shift).exact() + T::load(b >> shift).exact());
    sum(0).store() | sum(16).store() << 16
}

/// `name` is such as `add`, `add_x2` or `add_f32`. The old value goes to `to`.
pub fn decode(name: &str, address: Address, to: Place, data: &[Place]) -> Option<Action> {
    let (name, kind) = match name.rsplit_once('_') {
        None | Some(("pk_add", _)) => (name, Type::WORD),
        Some((name, "x2")) => (name, Type::Unsigned(64)),
        Some((name, suffix)) => (name, Type::parse(suffix)?),
    };
    let (update, words) = (update(name, kind)?, kind.bits() as usize / 32);
    let (data, second) = match (name, data) {
        ("cmpswap", &[Place::Vector(first, _)]) => (
            Place::Vector(first, words),
            Place::Vector(first + words, words),
        ),
        (_, &[data, second]) => (data, second),
        (_, &[data]) => (data, Place::Nowhere),
        _ => return None,
    };
    let to = match to {
        Place::Vector(first, _) => Place::Vector(first, words),
        _ => to,
    };
    let size = 4 * words;
    Some(Box::new(move |wave, unit| {
        let addresses = &mut unit.addresses[0];
        let reach = address.resolve(wave, size, addresses)?;
        if let Some(lane) = lanes(reach.lanes).find(|&lane| addresses[lane] % size as u64 != 0) {
            let address = addresses[lane];
            let reason = format!("memory fault: an atomic at {address:#x} is not aligned");
            return Err(Stop::in_lane(lane, reason.into()));
        }
        let (mut private, mut olds) = (std::mem::take(&mut wave.private), [0; 64]);
        let each = |lane: usize, host: *mut u8| {
            let (data, second) = (wave.read(data, lane), wave.read(second, lane));
            let new = |old: u64| update(kind, old, data, second);
            // SAFETY: `host` has `size` bytes. Each memory starts aligned, so it is aligned too.
            let (Ok(old) | Err(old)) = unsafe {
                if words == 2 {
                    AtomicU64::from_ptr(host.cast())
                        .fetch_update(SeqCst, SeqCst, |old| Some(new(old)))
                } else {
                    let narrow = |old: u32| Some(new(old.into()) as u32);
                    let old = AtomicU32::from_ptr(host.cast()).fetch_update(SeqCst, SeqCst, narrow);
                    old.map(u64::from).map_err(u64::from)
                }
            };
            olds[lane] = old;
        };
        let memories = &mut unit.memories;
        memories.visit(&mut private, (reach, addresses), size, Access::Write, each)?;
        wave.private = private;
        lanes(wave.exec()).for_each(|lane| wave.write(to, lane, olds[lane]));
        Ok(())
    }))
}
