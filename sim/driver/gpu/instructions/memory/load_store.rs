//! The forms of the memory instructions: which operand is what, in each family.

use super::address::{Address, Space};
use super::atomic;
use super::buffer::{Buffer, Descriptor};
use super::transfer::{Format, load, store};
use crate::gpu::Action;
use crate::gpu::decode::syntax::{Place, Syntax};
use crate::gpu::execution::wave::{M0, SPARE};
use crate::gpu::instructions::crosslane::transpose;
use crate::gpu::instructions::value::Type;
use crate::pages::Fault;

/// Those from `glc` on speak of caches.
const MODIFIERS: &str =
    "offset offset0 offset1 offen idxen lds glc slc dlc scc sc0 sc1 nt th scope";

pub fn decode(syntax: &Syntax) -> Option<Action> {
    let (family, name) = syntax
        .mnemonic
        .split_once('_')
        .filter(|_| syntax.has_only(MODIFIERS))?;
    let places: Vec<Place> = syntax
        .operands
        .iter()
        .map(|operand| operand.place(Type::WORD))
        .collect();
    match family {
        "s" => scalar(syntax, name, &places),
        "ds" => lds(syntax, name, &places),
        "buffer" => buffer(syntax, name, &places),
        "flat" => pointer(syntax, name, Space::Flat, &places),
        "global" => pointer(syntax, name, Space::Global, &places),
        "scratch" => pointer(syntax, name, Space::Private, &places),
        _ => None,
    }
}

fn pointer(syntax: &Syntax, name: &str, space: Space, places: &[Place]) -> Option<Action> {
    let (verb, detail) = name.split_once('_').filter(|_| !syntax.has("lds"))?;
    let (&scalar, places) = match space {
        Space::Flat => (&Place::Nowhere, places),
        _ => places.split_last()?,
    };
    let offset = syntax.number("offset").unwrap_or(0);
    let at = |vector: Place| Address::new(space, vector, scalar, offset);
    match (verb, places) {
        ("load", &[vector]) => load_into_lds(at(vector), detail.strip_prefix("lds_")?),
        ("load", &[to, vector]) if detail == "tr_b128" => {
            // In a wave of 64, this loads half as much, and in another order.
            let only_32: Action = Box::new(|wave, _| match wave.width {
                32 => Ok(()),
                _ => Err(Fault::from("this load is simulated only for waves of 32").into()),
            });
            let read = load(vec![at(vector)], Format::Words(4), to)?;
            both(both(only_32, read)?, transpose(to, 16, 8)?)
        }
        ("load", &[to, vector]) => load(vec![at(vector)], Format::parse(detail)?, to),
        ("store", &[vector, data]) => store(vec![(at(vector), data)], Format::parse(detail)?),
        ("atomic", &[vector, data]) => atomic::decode(detail, at(vector), Place::Nowhere, &[data]),
        ("atomic", &[to, vector, data]) => atomic::decode(detail, at(vector), to, &[data]),
        _ => None,
    }
}

fn buffer(syntax: &Syntax, name: &str, places: &[Place]) -> Option<Action> {
    let (verb, detail) = name.split_once('_')?;
    let (data, &operands) = places.split_last_chunk()?;
    let address = Buffer::address(syntax, operands)?;
    if syntax.has("lds") {
        return load_into_lds(address, detail).filter(|_| verb == "load");
    }
    let &[data @ Place::Vector(first, _)] = data else {
        return None;
    };
    if verb == "atomic" {
        let returns = syntax.has("glc")
            || syntax.has("sc0")
            || syntax
                .value("th")
                .is_some_and(|hint| hint.ends_with("RETURN"));
        let to = if returns { data } else { Place::Nowhere };
        return atomic::decode(detail, address, to, &[data]);
    }
    let (format, addresses) = word_by_word(address, Format::parse(detail)?);
    let registers = (first..).map(|register| Place::Vector(register, 1));
    match verb {
        "load" => load(addresses, format, data),
        "store" => store(addresses.into_iter().zip(registers).collect(), format),
        _ => None,
    }
}

/// Splits an access to a buffer, as each word is checked against the bounds by itself.
fn word_by_word(address: Address, format: Format) -> (Format, Vec<Address>) {
    let (Format::Words(words), Some(buffer)) = (format, address.buffer) else {
        return (format, vec![address]);
    };
    let part = |word: usize| Address {
        buffer: Some(buffer.at(4 * word as u64)),
        ..address
    };
    (Format::Words(1), (0..words).map(part).collect())
}

/// Each lane's value goes to its own 4 or 16 bytes of LDS, from `M0` and the instruction's offset
/// on.
fn load_into_lds(from: Address, format: &str) -> Option<Action> {
    let format = Format::parse(format)?;
    let words = format.size().div_ceil(4);
    let spare = Place::Vector(SPARE, words);
    let to = Address {
        step: if words == 1 { 4 } else { 16 },
        ..Address::new(
            Space::Lds,
            Place::Nowhere,
            Place::Scalar(M0, 1),
            from.offset,
        )
    };
    let (format, addresses) = word_by_word(from, format);
    let write = store(vec![(to, spare)], Format::Words(words))?;
    both(load(addresses, format, spare)?, write)
}

fn both(first: Action, second: Action) -> Option<Action> {
    Some(Box::new(move |wave, unit| {
        first(wave, unit)?;
        second(wave, unit)
    }))
}

fn scalar(syntax: &Syntax, name: &str, places: &[Place]) -> Option<Action> {
    let &[Place::Scalar(first, count), Place::Scalar(base, _), extra] = places else {
        return None;
    };
    let (verb, format) = name.rsplit_once('_')?;
    let narrow = Type::parse(format).filter(|kind| kind.bits() < 32);
    let is_buffer = match verb {
        "load" => false,
        "buffer_load" => true,
        _ => return None,
    };
    let offset = syntax.number("offset").unwrap_or(0);
    let bytes = Format::parse(name.rsplit('_').next()?).map_or(4 * count, Format::size);
    Some(Box::new(move |wave, unit| {
        let extra = match extra {
            Place::Constant(bits) => bits as i32 as u64,
            register => wave.read(register, 0),
        };
        let (base, size) = match is_buffer.then(|| Descriptor::read(wave, base)) {
            Some(buffer) => (buffer.base, Some(buffer.size())),
            None => (wave.read(Place::Scalar(base, 2), 0), None),
        };
        if size.is_none() {
            let address = base.wrapping_add(extra).wrapping_add_signed(offset);
            unit.memories.check_scalar(wave.exec(), address, bytes);
        }
        for (word, register) in (0..).zip(&mut wave.sgprs[first..first + count]) {
            let offset = extra.wrapping_add_signed(offset + 4 * word);
            *register = match size {
                Some(size) if offset >= size => 0,
                _ => unit.memories.global.read(base.wrapping_add(offset) & !3)?,
            };
            if let Some(kind) = narrow {
                let shift = base.wrapping_add(offset) % 4 * 8;
                *register = kind.extend((*register >> shift).into()) as u32;
            }
        }
        Ok(())
    }))
}

fn lds(syntax: &Syntax, name: &str, places: &[Place]) -> Option<Action> {
    // gfx11 calls `read2st64` `load_2addr_stride64`.
    let name = name.replace("_2addr", "2").replace("_stride64", "st64");
    let (verb, detail) = name.split_once('_')?;
    let at = |vector: Place, offset: &str, unit: usize| {
        let offset = syntax.number(offset).unwrap_or(0) * unit as i64;
        Address::new(Space::Lds, vector, Place::Nowhere, offset)
    };
    let one = |vector: Place| at(vector, "offset", 1);
    let two = |vector: Place, format: Format| {
        let unit = format.size() * if verb.ends_with("st64") { 64 } else { 1 };
        ["offset0", "offset1"].map(|offset| at(vector, offset, unit))
    };
    match (verb.trim_end_matches("st64"), places, Format::parse(detail)) {
        ("read", &[to, vector], _) if detail.contains("_tr_") => {
            let bits = detail.strip_prefix("b64_tr_b")?.parse().ok()?;
            let read = load(vec![one(vector)], Format::Words(2), to)?;
            both(read, transpose(to, bits, 16)?)
        }
        ("read" | "load", &[to, vector], Some(format)) => load(vec![one(vector)], format, to),
        ("write" | "store", &[vector, data], Some(format)) => {
            store(vec![(one(vector), data)], format)
        }
        ("read2" | "load2", &[to, vector], Some(format)) => {
            load(two(vector, format).into(), format, to)
        }
        ("write2" | "store2", &[vector, a, b], Some(format)) => {
            let [first, second] = two(vector, format);
            store(vec![(first, a), (second, b)], format)
        }
        _ => match (name.contains("_rtn"), places) {
            (true, [to, vector, data @ ..]) => {
                atomic::decode(&name.replace("_rtn", ""), one(*vector), *to, data)
            }
            (false, [vector, data @ ..]) => {
                atomic::decode(&name, one(*vector), Place::Nowhere, data)
            }
            _ => None,
        },
    }
}
