//! Moves data between vector registers and memory.

use super::address::{Address, Reach, Space};
use crate::gpu::decode::syntax::Place;
use crate::gpu::execution::simd::wide;
use crate::gpu::execution::wave::{Register, Unit, Wave, join, lanes};
use crate::gpu::instructions::value::Type;
use crate::gpu::{Action, Stop};
use crate::pages::Access;

/// What a load or a store moves.
#[derive(Clone, Copy)]
pub enum Format {
    Words(usize),
    /// Less than a register. With a shift, it is in that half.
    Narrow(Type, Option<u32>),
}

impl Format {
    pub fn parse(name: &str) -> Option<Self> {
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
            "dword" | "b32" => Self::Words(1),
            "dwordx2" | "b64" => Self::Words(2),
            "dwordx3" | "b96" => Self::Words(3),
            "dwordx4" | "b128" => Self::Words(4),
            _ => return None,
        })
    }

    pub fn size(self) -> usize {
        match self {
            Self::Words(words) => 4 * words,
            Self::Narrow(kind, _) => kind.bits() as usize / 8,
        }
    }

    fn registers(self) -> usize {
        self.size().div_ceil(4)
    }
}

/// Two words go in one access, as the host or another GPU may be watching them. RCCL puts a value
/// beside the flag that says it has come.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Pair(u64);

/// Loads into consecutive registers from each address in turn. There are at most four.
pub fn load(addresses: Vec<Address>, format: Format, to: Place) -> Option<Action> {
    let Place::Vector(first, _) = to else {
        return None;
    };
    Some(Box::new(move |wave, unit| {
        // The destination may hold an address, so all are taken before anything is written.
        let mut reaches = [Reach {
            space: Space::Global,
            lanes: 0,
        }; 4];
        for (part, address) in addresses.iter().enumerate() {
            reaches[part] = resolve(address, format, wave, unit, part)?;
        }
        for (part, &reach) in reaches[..addresses.len()].iter().enumerate() {
            let first = first + part * format.registers();
            load_part(wave, unit, part, reach, format, first)?;
        }
        Ok(())
    }))
}

fn resolve(
    address: &Address,
    format: Format,
    wave: &Wave,
    unit: &mut Unit,
    part: usize,
) -> Result<Reach, Stop> {
    let all = &mut unit.addresses[part];
    Ok(wide(
        #[inline(always)]
        || address.resolve(wave, format.size(), all),
    )?)
}

fn load_part(
    wave: &mut Wave,
    unit: &mut Unit,
    part: usize,
    reach: Reach,
    format: Format,
    first: usize,
) -> Result<(), Stop> {
    let outside = wave.exec() & !reach.lanes;
    let registers = &mut wave.vgprs[first..first + format.registers()];
    macro_rules! each {
        (|$lane:ident, $host:ident| $read:expr) => {
            unit.memories.visit(
                &mut wave.private,
                (reach, &unit.addresses[part]),
                format.size(),
                Access::Read,
                // SAFETY: the pointer has the format's size, which is what is read.
                |$lane, $host| unsafe { $read },
            )?
        };
    }
    match (format, &mut *registers) {
        (Format::Narrow(kind, half), [register]) => {
            let clears =
                half.is_some() && unit.kernel.loads_whole_registers(&mut unit.memories.global);
            let kept = if clears { 0 } else { u32::MAX };
            let mut put = |lane: usize, bits: u16| {
                let value = kind.extend(bits.into()) as u32;
                register[lane] = half.map_or(value, |shift| {
                    register[lane] & kept & !(0xffff << shift) | (value & 0xffff) << shift
                });
            };
            lanes(outside).for_each(|lane| put(lane, 0));
            match kind.bits() {
                8 => each!(|lane, host| put(lane, host.read().into())),
                _ => each!(|lane, host| put(lane, host.cast::<u16>().read_unaligned())),
            }
            return Ok(());
        }
        (_, [register]) => each!(|lane, host| register[lane] = host.cast::<u32>().read_unaligned()),
        (_, [low, high]) => each!(|lane, host| {
            let Pair(bits) = host.cast::<Pair>().read_volatile();
            (low[lane], high[lane]) = (bits as u32, (bits >> 32) as u32);
        }),
        (_, [a, b, c, d]) => each!(|lane, host| {
            for (place, (low, high)) in [(&mut *a, &mut *b), (c, d)].into_iter().enumerate() {
                let Pair(bits) = host.cast::<Pair>().add(place).read_volatile();
                (low[lane], high[lane]) = (bits as u32, (bits >> 32) as u32);
            }
        }),
        (_, registers) => each!(|lane, host| {
            for (word, register) in registers.iter_mut().enumerate() {
                register[lane] = host.cast::<u32>().add(word).read_unaligned();
            }
        }),
    }
    for lane in lanes(outside) {
        registers.iter_mut().for_each(|register| register[lane] = 0);
    }
    Ok(())
}

/// Stores each place at its address.
pub fn store(parts: Vec<(Address, Place)>, format: Format) -> Option<Action> {
    let parts = parts.into_iter().map(|(address, from)| match from {
        Place::Vector(first, _) => Some((address, first..first + format.registers())),
        _ => None,
    });
    let parts = parts.collect::<Option<Vec<_>>>()?;
    Some(Box::new(move |wave, unit| {
        for (address, from) in &parts {
            let reach = resolve(address, format, wave, unit, 0)?;
            let registers = &wave.vgprs[from.clone()];
            store_part(registers, &mut wave.private, unit, reach, format)?;
        }
        Ok(())
    }))
}

fn store_part(
    registers: &[Register],
    private: &mut [u8],
    unit: &mut Unit,
    reach: Reach,
    format: Format,
) -> Result<(), Stop> {
    macro_rules! each {
        (|$lane:ident, $host:ident| $write:expr) => {
            unit.memories.visit(
                private,
                (reach, &unit.addresses[0]),
                format.size(),
                Access::Write,
                // SAFETY: the pointer has the format's size, which is what is written.
                |$lane, $host| unsafe { $write },
            )
        };
    }
    match (format, registers) {
        (Format::Narrow(kind, half), [register]) => {
            let bits = |lane: usize| (register[lane] >> half.unwrap_or(0)) as u16;
            match kind.bits() {
                8 => each!(|lane, host| host.write(bits(lane) as u8)),
                _ => each!(|lane, host| host.cast::<u16>().write_unaligned(bits(lane))),
            }
        }
        (_, [register]) => each!(|lane, host| host.cast::<u32>().write_unaligned(register[lane])),
        (_, [low, high]) => each!(|lane, host| {
            let pair = Pair(join(high[lane], low[lane]));
            host.cast::<Pair>().write_volatile(pair);
        }),
        (_, [a, b, c, d]) => each!(|lane, host| {
            for (place, (low, high)) in [(a, b), (c, d)].into_iter().enumerate() {
                let pair = Pair(join(high[lane], low[lane]));
                host.cast::<Pair>().add(place).write_volatile(pair);
            }
        }),
        _ => each!(|lane, host| {
            for (word, register) in registers.iter().enumerate() {
                host.cast::<u32>().add(word).write_unaligned(register[lane]);
            }
        }),
    }
}
