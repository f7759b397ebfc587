//! Loads, stores and atomics, on global memory, LDS and private memory.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use super::dispatch::ADD_THREAD_ID;
use super::operation::Type;
use super::syntax::{Place, Syntax};
use super::wave::{Unit, Wave, lanes};
use super::{Action, LDS_APERTURE, PRIVATE_APERTURE, float};
use crate::memory::{Access, Fault};

/// All but the offsets and `offen` speak of caches.
const MODIFIERS: &str = "offset offset0 offset1 offen glc slc dlc scc sc0 sc1 nt";
const WORD: Type = Type::Unsigned(32);

#[derive(Clone, Copy, PartialEq)]
enum Space {
    Global,
    /// Global memory, but for the apertures.
    Flat,
    Lds,
    Private,
    /// Private memory through the descriptor in these registers.
    Buffer(usize),
}

/// An address is the sum of these parts.
#[derive(Clone, Copy)]
struct Address {
    space: Space,
    vector: Place,
    scalar: Place,
    offset: i64,
}

impl Address {
    /// The host's pointer to a lane's `size` bytes, valid until `wave` or `unit` is next used.
    #[inline]
    fn locate(
        self,
        wave: &mut Wave,
        unit: &mut Unit,
        lane: usize,
        size: usize,
        access: Access,
    ) -> Result<*mut u8, Fault> {
        let mut scalar = wave.read(self.scalar, 0);
        if let Space::Buffer(descriptor) = self.space {
            if wave.sgprs[descriptor + 3] & ADD_THREAD_ID == 0 {
                return Err("buffers other than private memory are not simulated".into());
            }
            // The stack pointer counts the bytes of the whole wave.
            scalar = (scalar + u64::from(wave.sgprs[descriptor])) / wave.width as u64;
        }
        let address = wave
            .read(self.vector, lane)
            .wrapping_add(scalar)
            .wrapping_add_signed(self.offset);
        let (name, bytes) = match (self.space, address & !0xffff_ffff) {
            (Space::Lds, _) | (Space::Flat, LDS_APERTURE) => ("LDS", &mut unit.lds[..]),
            (Space::Private | Space::Buffer(_), _) | (Space::Flat, PRIVATE_APERTURE) => {
                let each = wave.private.len() / 64;
                ("private memory", &mut wave.private[lane * each..][..each])
            }
            _ => return unit.memory.translate(address, size, access),
        };
        let (start, length) = (address as u32 as usize, bytes.len());
        match bytes.get_mut(start..start + size) {
            Some(bytes) => Ok(bytes.as_mut_ptr()),
            None => Err(format!(
                "memory fault: {size} bytes at {start:#x} of {name}, which has {length}"
            )
            .into()),
        }
    }
}

/// What a load or a store moves.
#[derive(Clone, Copy)]
enum Format {
    Words(usize),
    /// Less than a register. With a shift, it is in that half, and the other half is kept.
    Narrow(Type, Option<u32>),
}

impl Format {
    fn parse(name: &str) -> Option<Self> {
        // `ubyte_d16_hi` up to gfx10, then `d16_hi_u8`.
        let half = name
            .contains("d16")
            .then_some(if name.contains("_hi") { 16 } else { 0 });
        let name = name.split('_').find(|word| !["d16", "hi"].contains(word))?;
        Some(match name {
            "ubyte" | "byte" | "u8" | "b8" => Self::Narrow(Type::Unsigned(8), half),
            "ushort" | "short" | "u16" | "b16" => Self::Narrow(Type::Unsigned(16), half),
            "sbyte" | "i8" => Self::Narrow(Type::Signed(8), half),
            "sshort" | "i16" => Self::Narrow(Type::Signed(16), half),
            "dword" => Self::Words(1),
            _ => Self::Words(match name.strip_prefix("dwordx") {
                Some(words) => words.parse().ok()?,
                None => name.strip_prefix('b')?.parse::<usize>().ok()? / 32,
            }),
        })
    }

    fn size(self) -> usize {
        match self {
            Self::Words(words) => 4 * words,
            Self::Narrow(kind, _) => kind.bits() as usize / 8,
        }
    }
}

/// Copies at most 16 bytes. A word or a pair goes in one access, as the host may be watching it.
#[inline]
unsafe fn copy(from: *const u8, to: *mut u8, size: usize) {
    // SAFETY: the caller gives two separate places of `size` bytes.
    unsafe {
        match size {
            1 => to.write(from.read()),
            4 => to
                .cast::<u32>()
                .write_unaligned(from.cast::<u32>().read_unaligned()),
            8 => to
                .cast::<u64>()
                .write_unaligned(from.cast::<u64>().read_unaligned()),
            _ => to.copy_from_nonoverlapping(from, size),
        }
    }
}

/// Loads from each address into the next registers.
fn load<const N: usize>(addresses: [Address; N], format: Format, to: Place) -> Option<Action> {
    let Place::Vector(first, _) = to else {
        return None;
    };
    let size = Some(format.size()).filter(|&size| size <= 16)?;
    Some(Box::new(move |wave, unit| {
        for lane in lanes(wave.exec()) {
            // The destination may hold the address, so all is read before any is written.
            let mut loaded = [[0u32; 4]; N];
            for (address, words) in addresses.iter().zip(&mut loaded) {
                let host = address.locate(wave, unit, lane, size, Access::Read)?;
                // SAFETY: `host` has `size` bytes, and `words` no fewer.
                unsafe { copy(host, words.as_mut_ptr().cast(), size) };
            }
            match format {
                Format::Words(count) => {
                    for (index, &word) in
                        loaded.iter().flat_map(|words| &words[..count]).enumerate()
                    {
                        wave.vgprs[first + index][lane] = word;
                    }
                }
                Format::Narrow(kind, half) => {
                    let (value, register) = (
                        kind.extend(loaded[0][0].into()) as u32,
                        &mut wave.vgprs[first][lane],
                    );
                    *register = half.map_or(value, |shift| {
                        *register & !(0xffff << shift) | (value & 0xffff) << shift
                    });
                }
            }
        }
        Ok(())
    }))
}

fn store<const N: usize>(parts: [(Address, Place); N], format: Format) -> Option<Action> {
    let size = Some(format.size()).filter(|&size| size <= 16)?;
    let shift = if let Format::Narrow(_, Some(shift)) = format {
        shift
    } else {
        0
    };
    Some(Box::new(move |wave, unit| {
        for (address, from) in parts {
            let Place::Vector(first, count) = from else {
                return Err("a store's data is not in vector registers".into());
            };
            for lane in lanes(wave.exec()) {
                let mut words = [0u32; 4];
                for (word, register) in words.iter_mut().zip(&wave.vgprs[first..first + count]) {
                    *word = register[lane] >> shift;
                }
                let host = address.locate(wave, unit, lane, size, Access::Write)?;
                // SAFETY: `host` has `size` bytes, and `words` no fewer.
                unsafe { copy(words.as_ptr().cast(), host, size) };
            }
        }
        Ok(())
    }))
}

/// An atomic's new value, from its type, the old value, the data and the value to compare with.
type Update = fn(Type, u64, u64, u64) -> u64;

#[rustfmt::skip]
fn update(name: &str, kind: Type) -> Option<Update> {
    Some(match (name, kind) {
        ("add", Type::Float(_)) => |t, old, x, _| t.round(t.to_float(old) + t.to_float(x)),
        ("min", Type::Float(_)) => |t, old, x, _| t.round(float::min(t.to_float(old), t.to_float(x))),
        ("max", Type::Float(_)) => |t, old, x, _| t.round(float::max(t.to_float(old), t.to_float(x))),
        (_, Type::Float(_)) => return None,
        ("smin", _) | ("min", Type::Signed(_)) => |t, old, x, _| signed(t, old).min(signed(t, x)) as u64,
        ("smax", _) | ("max", Type::Signed(_)) => |t, old, x, _| signed(t, old).max(signed(t, x)) as u64,
        ("umin" | "min", _) => |_, old, x, _| old.min(x),
        ("umax" | "max", _) => |_, old, x, _| old.max(x),
        ("add", _) => |_, old, x, _| old.wrapping_add(x),
        ("sub", _) => |_, old, x, _| old.wrapping_sub(x),
        ("and", _) => |_, old, x, _| old & x,
        ("or", _) => |_, old, x, _| old | x,
        ("xor", _) => |_, old, x, _| old ^ x,
        ("inc", _) => |_, old, limit, _| if old >= limit { 0 } else { old + 1 },
        ("dec", _) => |_, old, limit, _| if old == 0 || old > limit { limit } else { old - 1 },
        ("swap" | "wrxchg", _) => |_, _, x, _| x,
        ("cmpswap" | "cmpst", _) => |_, old, x, expected| if old == expected { x } else { old },
        _ => return None,
    })
}

fn signed(kind: Type, bits: u64) -> i64 {
    Type::Signed(kind.bits()).extend(bits) as i64
}

/// `name` is such as `add`, `add_x2` or `add_f32`. The old value goes to `to`.
fn atomic(name: &str, address: Address, to: Place, data: &[Place]) -> Option<Action> {
    let (name, kind) = match name.split_once('_') {
        None => (name, WORD),
        Some((name, "x2")) => (name, Type::Unsigned(64)),
        Some((name, suffix)) => (name, Type::parse(suffix)?),
    };
    let (update, words) = (update(name, kind)?, kind.bits() as usize / 32);
    let (data, expected) = match (name, data) {
        ("cmpswap", &[Place::Vector(first, _)]) => (
            Place::Vector(first, words),
            Place::Vector(first + words, words),
        ),
        ("cmpst", &[expected, data]) => (data, expected),
        (_, &[data]) => (data, Place::Nowhere),
        _ => return None,
    };
    Some(Box::new(move |wave, unit| {
        for lane in lanes(wave.exec()) {
            let (data, expected) = (wave.read(data, lane), wave.read(expected, lane));
            let new = |old: u64| update(kind, old, data, expected);
            let host = address.locate(wave, unit, lane, 4 * words, Access::Write)?;
            if !host.addr().is_multiple_of(4 * words) {
                return Err("memory fault: an atomic is not aligned".into());
            }
            // SAFETY: `host` has that many bytes, and is aligned to them.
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
            wave.write(to, lane, old);
        }
        Ok(())
    }))
}

pub fn decode(syntax: &Syntax) -> Option<Action> {
    let (family, rest) = syntax
        .mnemonic
        .split_once('_')
        .filter(|_| syntax.has_only(MODIFIERS))?;
    let (verb, detail) = rest.split_once('_')?;
    let places: Vec<Place> = syntax
        .operands
        .iter()
        .map(|operand| operand.place(WORD))
        .collect();
    let offset = syntax.number("offset").unwrap_or(0);
    let at = |space: Space, vector: Place, scalar: Place| Address {
        space,
        vector,
        scalar,
        offset,
    };
    let space = match (family, verb, places.as_slice()) {
        ("s", "load", &[Place::Scalar(first, count), base, extra]) => {
            return load_scalars(first..first + count, base, extra, offset);
        }
        ("ds", ..) => return lds(syntax, verb, detail, &places),
        ("buffer", _, &[data, vector, Place::Scalar(descriptor, _), scalar]) => {
            let (address, format) = (
                at(Space::Buffer(descriptor), vector, scalar),
                Format::parse(detail)?,
            );
            return match verb {
                "load" => load([address], format, data),
                "store" => store([(address, data)], format),
                _ => None,
            };
        }
        ("flat", ..) => Space::Flat,
        ("global", ..) => Space::Global,
        ("scratch", ..) => Space::Private,
        _ => return None,
    };
    let (&scalar, places) = match space {
        Space::Flat => (&Place::Nowhere, places.as_slice()),
        _ => places.split_last()?,
    };
    let at = |vector: Place| at(space, vector, scalar);
    match (verb, places) {
        ("load", &[to, vector]) => load([at(vector)], Format::parse(detail)?, to),
        ("store", &[vector, data]) => store([(at(vector), data)], Format::parse(detail)?),
        ("atomic", &[vector, data]) => atomic(detail, at(vector), Place::Nowhere, &[data]),
        ("atomic", &[to, vector, data]) => atomic(detail, at(vector), to, &[data]),
        _ => None,
    }
}

fn load_scalars(
    registers: std::ops::Range<usize>,
    base: Place,
    extra: Place,
    offset: i64,
) -> Option<Action> {
    Some(Box::new(move |wave, unit| {
        let extra = match extra {
            Place::Constant(bits) => bits as i32 as u64,
            register => wave.read(register, 0),
        };
        let address = wave
            .read(base, 0)
            .wrapping_add(extra)
            .wrapping_add_signed(offset)
            & !3;
        for (register, address) in wave.sgprs[registers.clone()]
            .iter_mut()
            .zip((address..).step_by(4))
        {
            *register = unit.memory.read(address)?;
        }
        Ok(())
    }))
}

fn lds(syntax: &Syntax, verb: &str, detail: &str, places: &[Place]) -> Option<Action> {
    let at = |vector: Place, offset: &str, unit: usize| {
        let offset = syntax.number(offset).unwrap_or(0) * unit as i64;
        Address {
            space: Space::Lds,
            vector,
            scalar: Place::Nowhere,
            offset,
        }
    };
    let one = |vector: Place| at(vector, "offset", 1);
    let two = |vector: Place, format: Format| {
        let unit = format.size() * if verb.ends_with("st64") { 64 } else { 1 };
        ["offset0", "offset1"].map(|offset| at(vector, offset, unit))
    };
    match (verb, places, Format::parse(detail)) {
        ("read", &[to, vector], Some(format)) => load([one(vector)], format, to),
        ("write", &[vector, data], Some(format)) => store([(one(vector), data)], format),
        ("read2" | "read2st64", &[to, vector], Some(format)) => {
            load(two(vector, format), format, to)
        }
        ("write2" | "write2st64", &[vector, a, b], Some(format)) => {
            let [first, second] = two(vector, format);
            store([(first, a), (second, b)], format)
        }
        _ => match (detail.strip_prefix("rtn_"), places) {
            (Some(kind), [to, vector, data @ ..]) => {
                atomic(&format!("{verb}_{kind}"), one(*vector), *to, data)
            }
            (None, [vector, data @ ..]) => atomic(
                &format!("{verb}_{detail}"),
                one(*vector),
                Place::Nowhere,
                data,
            ),
            _ => None,
        },
    }
}
