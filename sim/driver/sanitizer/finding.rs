//! A bug that the sanitizer has found, and the words for it.

use std::ops::Range;

use super::allocations::Stray;
use super::order::WaveId;

/// The lane and the instruction that made an access.
#[derive(Clone, Copy)]
pub struct Site {
    pub wave: WaveId,
    pub lane: usize,
    pub pc: u64,
    pub writes: bool,
}

impl Site {
    pub fn verb(&self) -> &'static str {
        if self.writes { "write" } else { "read" }
    }
}

pub struct Finding {
    /// What happened, and where in memory.
    pub text: String,
    pub site: Site,
    /// For a race, the earlier access.
    pub other: Option<Site>,
}

impl Finding {
    fn new(kind: &str, site: Site, size: usize, place: String) -> Self {
        let text = format!("{kind}: {} of {size} bytes at {place}", site.verb());
        let other = None;
        Self { text, site, other }
    }

    /// `unmapped_on` is the GPU's id, if the access would fault there.
    pub fn stray(
        site: Site,
        address: u64,
        size: usize,
        stray: Stray,
        unmapped_on: Option<u32>,
    ) -> Self {
        let (kind, name) = match stray.is_after_free {
            true => ("use after free", "a freed allocation"),
            false => ("out of bounds", "the nearest allocation"),
        };
        let fault = unmapped_on.map(|gpu| format!(", which is not mapped on GPU {gpu}"));
        let (start, length) = (stray.nearest.start, stray.nearest.size);
        let place = format!(
            "{address:#x}{}\n  that is {} {name}, of {length} bytes at {start:#x}",
            fault.unwrap_or_default(),
            relative(address.wrapping_sub(start) as i64, length),
        );
        Self::new(kind, site, size, place)
    }

    /// `length` is the size of the workgroup's shared memory.
    pub fn outside_shared(site: Site, address: u32, size: usize, length: usize) -> Self {
        Self::new("out of bounds", site, size, in_shared(address, length))
    }

    pub fn unwritten(site: Site, address: u32, size: usize, length: usize) -> Self {
        let site = Site {
            writes: false,
            ..site
        };
        Self::new(
            "uninitialized shared memory",
            site,
            size,
            in_shared(address, length),
        )
    }

    pub fn shared_race([site, other]: [Site; 2], address: u32, size: usize, length: usize) -> Self {
        let finding = Self::new("data race", site, size, in_shared(address, length));
        Self {
            other: Some(other),
            ..finding
        }
    }

    /// `around` is the allocation that holds the address.
    pub fn global_race(
        [site, other]: [Site; 2],
        address: u64,
        size: usize,
        around: Range<u64>,
    ) -> Self {
        let (start, length) = (around.start, around.end - around.start);
        let place = format!(
            "{address:#x}\n  that is {} an allocation of {length} bytes at {start:#x}",
            relative(address.wrapping_sub(start) as i64, length),
        );
        Self {
            other: Some(other),
            ..Self::new("data race", site, size, place)
        }
    }
}

fn in_shared(address: u32, length: usize) -> String {
    let place = relative((address as i32).into(), length as u64);
    format!("{address:#x} of shared memory\n  that is {place} the block's {length} bytes")
}

fn relative(offset: i64, length: u64) -> String {
    match u64::try_from(offset) {
        Err(_) => format!("{} bytes before", offset.unsigned_abs()),
        Ok(offset) if offset < length => format!("{offset} bytes into"),
        Ok(offset) => format!("{} bytes past the end of", offset - length),
    }
}
