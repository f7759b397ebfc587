//! Buffer descriptors: their addressing and their bounds, as in AMD's CDNA and RDNA 3 ISA guides.

use super::address::{Address, Addresses, Reach, Space};
use crate::gpu::decode::syntax::{Place, Syntax};
use crate::gpu::execution::wave::{Wave, join};
use crate::pages::Fault;

/// In a descriptor's last word, this marks the one for private memory.
pub const ADD_THREAD_ID: u32 = 1 << 23;

/// The four scalar registers that describe a buffer.
pub struct Descriptor {
    pub base: u64,
    stride: u64,
    /// Bytes, or elements of the stride.
    records: u64,
    swizzles: bool,
    flags: u32,
}

impl Descriptor {
    pub fn read(wave: &Wave, first: usize) -> Self {
        let [low, high, records, flags] = std::array::from_fn(|word| wave.sgprs[first + word]);
        Self {
            base: join(high & 0xffff, low),
            stride: (high >> 16 & 0x3fff).into(),
            records: records.into(),
            swizzles: high >> 31 != 0,
            flags,
        }
    }

    /// The bytes that a scalar load may read.
    pub fn size(&self) -> u64 {
        self.records * self.stride.max(1)
    }
}

/// What must hold for a lane to reach memory. Any other reads zero, and writes nothing.
#[derive(Clone, Copy)]
enum Bounds {
    IndexAndOffset,
    Index,
    NotEmpty,
    Offset,
}

/// How an instruction uses its descriptor.
#[derive(Clone, Copy)]
pub struct Buffer {
    descriptor: usize,
    index: Place,
    /// Where this word lies in the instruction's data. Unlike the offset, it does not wrap around.
    part: u64,
    /// From gfx10 on, the descriptor chooses the bounds.
    is_rdna: bool,
}

impl Buffer {
    /// The address that the last three operands of a buffer instruction give.
    pub fn address(syntax: &Syntax, operands: [Place; 3]) -> Option<Address> {
        let [vector, Place::Scalar(descriptor, 4), scalar] = operands else {
            return None;
        };
        let (index, vector) = match vector {
            Place::Vector(first, 2) => (Place::Vector(first, 1), Place::Vector(first + 1, 1)),
            _ if syntax.has("idxen") => (vector, Place::Nowhere),
            _ => (Place::Nowhere, vector),
        };
        let offset = syntax.number("offset").unwrap_or(0);
        Some(Address {
            buffer: Some(Self {
                descriptor,
                index,
                part: 0,
                is_rdna: syntax.is_rdna,
            }),
            ..Address::new(Space::Global, vector, scalar, offset)
        })
    }

    pub fn at(self, part: u64) -> Self {
        Self { part, ..self }
    }

    pub fn resolve(
        &self,
        address: &Address,
        wave: &Wave,
        size: usize,
        all: &mut Addresses,
    ) -> Result<Reach, Fault> {
        let buffer = Descriptor::read(wave, self.descriptor);
        let scalar = u64::from(wave.read(address.scalar, 0) as u32);
        let (offsets, indices) = (wave.words(address.vector), wave.words(self.index));
        let offset =
            |lane: usize| u64::from(offsets[lane].wrapping_add(address.offset as u32)) + self.part;
        if buffer.flags & ADD_THREAD_ID != 0 {
            // The stack pointer counts the bytes of the whole wave.
            let stack = (scalar + u64::from(buffer.base as u32)) / wave.width as u64;
            *all = std::array::from_fn(|lane| (offset(lane) + stack) & 0xffff_ffff);
            return Ok(Reach {
                space: Space::Private,
                lanes: wave.exec(),
            });
        }
        if buffer.swizzles && self.index != Place::Nowhere {
            return Err("swizzled buffers are not simulated".into());
        }
        use Bounds::*;
        let bounds = match self.is_rdna {
            true => [IndexAndOffset, Index, NotEmpty, Offset][buffer.flags as usize >> 28 & 3],
            false if self.index != Place::Nowhere && buffer.stride != 0 => Index,
            false => Offset,
        };
        let format = if self.is_rdna { 0x3f << 12 } else { 0xf << 15 };
        let (elements, bytes) = match bounds {
            // A descriptor with no format is bound to no memory.
            _ if buffer.flags & format == 0 => (0, 0),
            IndexAndOffset => (buffer.records, buffer.stride),
            Index => (buffer.records, u64::MAX),
            NotEmpty => (buffer.records << 32, u64::MAX),
            Offset => (u64::MAX, buffer.records.saturating_sub(scalar)),
        };
        let mut inside = 0;
        for (lane, to) in all.iter_mut().enumerate() {
            let (index, offset) = (u64::from(indices[lane]), offset(lane));
            *to = buffer.base + scalar + index * buffer.stride + offset;
            inside |= u64::from(index < elements && offset + size as u64 <= bytes) << lane;
        }
        Ok(Reach {
            space: Space::Global,
            lanes: wave.exec() & inside,
        })
    }
}
