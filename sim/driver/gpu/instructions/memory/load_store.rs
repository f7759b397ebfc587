//! The forms of the memory instructions: which operand is what, in each family.

use super::address::{Address, Space};
use super::atomic;
use super::buffer::{Buffer, Descriptor};
use super::transfer::{Format, load, store};
use crate::gpu::Action;
use crate::gpu::decode::syntax::{Place, Syntax};
use crate::gpu::execution::wave::{M0, SPARE};
use crate::gpu::instructions::value::Type;

/// Those from `glc` on speak of caches.
const MODIFIERS: &str = "offset offset0 offset1 offen idxen lds glc slc dlc scc sc0 sc1 nt";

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
        let returns = syntax.has("glc") || syntax.has("sc0");
        let to = if returns { data } else { Place::Nowhere };
        return atomic::decode(detail, address, to, &[data]);
    }
    // Each word is checked against the bounds by itself.
    let (words, format) = match Format::parse(detail)? {
        Format::Words(words) => (words, Format::Words(1)),
        narrow => (1, narrow),
    };
    let parts = (0..words).map(|word| {
        let part = 4 * word as u64;
        let buffer = address.buffer.map(|buffer| buffer.at(part));
        (
            Address { buffer, ..address },
            Place::Vector(first + word, 1),
        )
    });
    match verb {
        "load" => load(parts.map(|(address, _)| address).collect(), format, data),
        "store" => store(parts.collect(), format),
        _ => None,
    }
}

/// Each lane's value goes to its own word of LDS, from `M0` and the instruction's offset on.
fn load_into_lds(from: Address, format: &str) -> Option<Action> {
    let format = Format::parse(format).filter(|format| format.size() <= 4)?;
    let spare = Place::Vector(SPARE, 1);
    let to = Address {
        step: 4,
        ..Address::new(
            Space::Lds,
            Place::Nowhere,
            Place::Scalar(M0, 1),
            from.offset,
        )
    };
    let read = load(vec![from], format, spare)?;
    let write = store(vec![(to, spare)], Format::Words(1))?;
    Some(Box::new(move |wave, unit| {
        read(wave, unit)?;
        write(wave, unit)
    }))
}

fn scalar(syntax: &Syntax, name: &str, places: &[Place]) -> Option<Action> {
    let &[Place::Scalar(first, count), Place::Scalar(base, _), extra] = places else {
        return None;
    };
    let is_buffer = match name.rsplit_once('_')?.0 {
        "load" => false,
        "buffer_load" => true,
        _ => return None,
    };
    let offset = syntax.number("offset").unwrap_or(0);
    Some(Box::new(move |wave, unit| {
        let extra = match extra {
            Place::Constant(bits) => bits as i32 as u64,
            register => wave.read(register, 0),
        };
        let (base, size) = match is_buffer.then(|| Descriptor::read(wave, base)) {
            Some(buffer) => (buffer.base, Some(buffer.size())),
            None => (wave.read(Place::Scalar(base, 2), 0), None),
        };
        for (word, register) in (0..).zip(&mut wave.sgprs[first..first + count]) {
            let offset = extra.wrapping_add_signed(offset + 4 * word);
            *register = match size {
                Some(size) if offset >= size => 0,
                _ => unit.memories.global.read(base.wrapping_add(offset) & !3)?,
            };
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
