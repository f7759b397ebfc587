//! Where each lane of a memory instruction points, and the host's memory that lies there.

use super::buffer::Buffer;
use crate::gpu::decode::syntax::Place;
use crate::gpu::execution::wave::{Wave, join, lanes};
use crate::gpu::{LDS_APERTURE, PRIVATE_APERTURE, Stop};
use crate::pages::{Access, Fault, Tlb, Window};
use crate::sanitizer::checker::Checker;

/// A GPU reads zero outside its LDS. That is a fault here, as it is mostly a mistake, but for this
/// address, from which rocBLAS's kernels clear their registers.
const LDS_ZEROS: u64 = 0xf0_0000;

/// An address for each lane.
pub type Addresses = [u64; 64];

#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Global,
    /// Global memory, but for the apertures.
    Flat,
    Lds,
    Private,
}

/// An address is the sum of these parts.
#[derive(Clone, Copy)]
pub struct Address {
    pub space: Space,
    pub vector: Place,
    pub scalar: Place,
    pub offset: i64,
    /// Times the lane's number.
    pub step: u64,
    /// The descriptor that gives the base and the bounds.
    pub buffer: Option<Buffer>,
}

/// The lanes that go on to memory, and the space that their addresses are in.
#[derive(Clone, Copy)]
pub struct Reach {
    pub space: Space,
    pub lanes: u64,
}

impl Address {
    pub fn new(space: Space, vector: Place, scalar: Place, offset: i64) -> Self {
        Self {
            space,
            vector,
            scalar,
            offset,
            step: 0,
            buffer: None,
        }
    }

    /// Fills in where each lane's `size` bytes start.
    #[inline(always)]
    pub fn resolve(&self, wave: &Wave, size: usize, all: &mut Addresses) -> Result<Reach, Fault> {
        if let Some(buffer) = &self.buffer {
            return buffer.resolve(self, wave, size, all);
        }
        let base = wave.read(self.scalar, 0).wrapping_add_signed(self.offset);
        let kept = match self.space {
            Space::Global | Space::Flat => u64::MAX,
            Space::Lds | Space::Private => u32::MAX.into(),
        };
        match self.vector {
            Place::Vector(first, 1) => {
                for (address, &word) in all.iter_mut().zip(&wave.vgprs[first]) {
                    *address = base.wrapping_add(word.into()) & kept;
                }
            }
            Place::Vector(first, _) => {
                let [low, high] = wave.pair(first);
                for (lane, address) in all.iter_mut().enumerate() {
                    *address = base.wrapping_add(join(high[lane], low[lane]));
                }
            }
            _ => {
                for (lane, address) in (0..).zip(all) {
                    *address = base.wrapping_add(lane * self.step) & kept;
                }
            }
        }
        Ok(Reach {
            space: self.space,
            lanes: wave.exec(),
        })
    }
}

/// The memory that the waves of a workgroup share.
pub struct Memories {
    pub global: Tlb,
    pub lds: Vec<u8>,
    pub checker: Checker,
}

impl Memories {
    /// Calls `each` with every lane and the host's pointer to its `size` bytes, which is valid
    /// during that call. `private` is the wave's private memory.
    #[inline(always)]
    pub fn visit(
        &mut self,
        private: &mut [u8],
        (reach, addresses): (Reach, &Addresses),
        size: usize,
        access: Access,
        mut each: impl FnMut(usize, *mut u8),
    ) -> Result<(), Stop> {
        let compares = access == Access::Write && self.checker.is_on;
        // Lanes mostly point into one allocation, so it is looked up once.
        let mut window = Window::EMPTY;
        let (mut outcome, mut rest) = (Ok(()), reach.lanes);
        // Usually the active lanes are the first ones, and counting them is quicker than a search.
        if !compares
            && rest & 1 == 1
            && let Ok(first) = self.window(private, reach.space, 0, addresses[0], size, access)
        {
            window = first;
            let active = addresses.iter().take(rest.trailing_ones() as usize);
            let mut count = 0;
            for &address in active.take_while(|&&address| first.holds(address)) {
                each(count, first.host(address));
                count += 1;
            }
            rest &= u64::MAX.checked_shl(count as u32).unwrap_or(0);
        }
        for lane in lanes(rest) {
            let address = addresses[lane];
            if !window.holds(address) {
                match self.window(private, reach.space, lane, address, size, access) {
                    Ok(found) => window = found,
                    Err(reason) => {
                        outcome = Err(Stop::in_lane(lane, reason));
                        break;
                    }
                }
            }
            let host = window.host(address);
            // SAFETY: `host` has `size` bytes.
            let bits = || unsafe { bits_at(host, size) };
            let before = compares.then(bits);
            each(lane, host);
            if let Some(before) = before {
                self.checker.changes[lane] = before ^ bits();
            }
        }
        if self.checker.is_on {
            self.check(reach, addresses, size, access, outcome.is_ok());
        }
        outcome
    }

    /// Shows an instruction's accesses to the sanitizer. `is_done` is false if one has faulted.
    #[inline(never)]
    fn check(
        &mut self,
        reach: Reach,
        addresses: &Addresses,
        size: usize,
        access: Access,
        is_done: bool,
    ) {
        let writes = access == Access::Write;
        let those = |keep: fn(u64) -> bool| {
            let kept = lanes(reach.lanes).filter(|&lane| keep(addresses[lane]));
            kept.fold(0, |mask, lane| mask | 1 << lane)
        };
        let (shared, global) = match reach.space {
            Space::Private => (0, 0),
            Space::Global => (0, reach.lanes),
            Space::Lds if addresses[0] == LDS_ZEROS && !writes => (0, 0),
            Space::Lds => (reach.lanes, 0),
            Space::Flat => (
                those(|address| address & !0xffff_ffff == LDS_APERTURE),
                those(|address| address < LDS_APERTURE),
            ),
        };
        let each = |mask: u64| lanes(mask).map(|lane| (lane, addresses[lane]));
        if global != 0 {
            self.checker
                .check_bounds(&mut self.global, each(global), size, 0, writes);
        }
        if global != 0 && is_done {
            self.checker
                .check_global(&mut self.global, each(global), size, writes);
        }
        if shared != 0 {
            self.checker.check_shared(each(shared), size, writes);
        }
    }

    /// Shows the sanitizer a scalar load, by a wave with the lanes `exec`.
    ///
    /// Compilers round such a load up to a power of two of words, so only its first half and one
    /// more byte are surely meant. They may also leave it in a branch that no lane takes.
    #[inline]
    pub fn check_scalar(&mut self, exec: u64, address: u64, bytes: usize) {
        if self.checker.is_on && exec != 0 {
            let (address, size, spare) = match bytes {
                ..4 => (address, bytes, 0),
                _ => (address & !3, bytes / 8 * 4 + 4, 3),
            };
            let access = || lanes(exec).take(1).map(|lane| (lane, address));
            let Self {
                checker, global, ..
            } = self;
            checker.check_bounds(global, access(), size, spare, false);
            checker.check_global(global, access(), size, false);
        }
    }

    #[inline(never)]
    fn window(
        &mut self,
        private: &mut [u8],
        space: Space,
        lane: usize,
        address: u64,
        size: usize,
        access: Access,
    ) -> Result<Window, Fault> {
        if space == Space::Lds && access == Access::Read && address == LDS_ZEROS {
            static ZEROS: [u8; 16] = [0; 16];
            return Ok(Window::new(address, 16, ZEROS.as_ptr().cast_mut(), size));
        }
        let aperture = address & !0xffff_ffff;
        let (name, bytes, shared) = match (space, aperture) {
            (Space::Lds, _) | (Space::Flat, LDS_APERTURE) => ("LDS", &mut self.lds[..], true),
            (Space::Private, _) | (Space::Flat, PRIVATE_APERTURE) => {
                let each = private.len() / 64;
                ("private memory", &mut private[lane * each..][..each], false)
            }
            _ => return self.global.window(address, size, access),
        };
        let (start, length) = (address as u32 as usize, bytes.len());
        if start + size > length {
            let place = format!("{start:#x} of {name}, which has {length}");
            return Err(format!("memory fault: {access} of {size} bytes at {place}").into());
        }
        // No other lane may use this one's private memory.
        let length = if shared { length as u64 } else { 0 };
        Ok(Window::new(aperture, length, bytes.as_mut_ptr(), size))
    }
}

/// # Safety
/// `host` has `size` bytes, which are at most 16.
#[inline(always)]
unsafe fn bits_at(host: *const u8, size: usize) -> u128 {
    let mut bytes = [0; 16];
    // SAFETY: the caller's promise. The usual size is apart, so that it needs no call to `memcpy`.
    unsafe {
        match size {
            4 => return host.cast::<u32>().read_unaligned().into(),
            _ => host.copy_to_nonoverlapping(bytes.as_mut_ptr(), size.min(16)),
        }
    }
    u128::from_le_bytes(bytes)
}
