//! A growable buffer's range of addresses. Each growth maps one more piece of memory into it.

use std::ffi::c_void;
use std::time::Duration;
use std::{mem, ptr, thread};

use hip_sys::{Hip, hipMemAccessDesc, hipMemAccessFlags, hipMemAllocationGranularity_flags};
use hip_sys::{hipMemAllocationProp, hipMemAllocationType, hipMemLocation, hipMemLocationType};

use super::heap::explain_shortage;
use super::visibility::{self, Probe};
use crate::error::Reason;
use crate::hip::runtime::attribute::Attribute;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::start::{self, Current, Handle};
use crate::hip::stream::address_reuse;
use crate::runtime::call::call;
use crate::runtime::workaround::Workaround;
use crate::runtime::{Lock, Rank};
use crate::{Error, Result};

/// The GPU's large page.
const LONGEST_STEP: usize = 2 << 20;

#[derive(Debug)]
pub(in crate::hip) struct Reservation {
    device: Device,
    pub(super) base: Handle<c_void>,
    bytes: usize,
    /// The size of every piece is a multiple of this.
    step: usize,
    probe: Probe,
    mapped: Lock<Mapped>,
}

#[derive(Debug)]
struct Mapped {
    pieces: Vec<Piece>,
    /// The GPUs that have access to every piece.
    devices: Vec<Device>,
    /// The longest [`visibility::delay`] among them.
    delay: Duration,
    /// Set after a failure to map a piece, when it is unknown whether that piece is mapped.
    is_spoilt: bool,
}

#[derive(Debug)]
struct Piece {
    start: usize,
    end: usize,
    memory: Handle<hip_sys::ihipMemGenericAllocationHandle>,
}

impl Mapped {
    fn end(&self) -> usize {
        self.pieces.last().map_or(0, |piece| piece.end)
    }
}

fn location(device: Device) -> hipMemLocation {
    hipMemLocation {
        type_: hipMemLocationType::hipMemLocationTypeDevice,
        id: device.raw(),
    }
}

fn properties(device: Device) -> hipMemAllocationProp {
    // SAFETY: the struct holds only integers and a pointer, for which zero is valid.
    let mut properties: hipMemAllocationProp = unsafe { mem::zeroed() };
    properties.type_ = hipMemAllocationType::hipMemAllocationTypePinned;
    properties.location = location(device);
    properties
}

fn check_support(device: Device) -> Result<()> {
    let (reason, why) = if device.has(Workaround::VirtualMemoryUnfinished) {
        (Reason::LibraryVersion, "it needs ROCm 6.3 or later")
    } else if device.has(Workaround::ReleaseKeepsMemory) && start::version()?.patch() < 43484 {
        (
            Reason::LibraryVersion,
            "ROCm 6.4.0 and 6.4.1 never free its memory; use 6.4.2 or later",
        )
    } else if device.attribute(Attribute::VirtualMemoryManagementSupported)? == 0 {
        (Reason::Device, "HIP has no virtual memory with this driver")
    } else {
        return Ok(());
    };
    let what = format!("a growable buffer on {device}");
    Err(Error::not_supported(what, reason, why))
}

/// The address ranges of dropped buffers, kept for new ones. `Workaround::AddressFreeHitsOthers`.
static SPARE: Lock<Vec<(Handle<c_void>, usize)>> = Lock::new(Rank::Mappings, Vec::new());

/// Reserves at least `least` bytes of addresses, or reuses a spare range. `least` is a whole number
/// of pages. Returns the range's start and size.
fn take_addresses(hip: &Current, device: Device, least: usize) -> Result<(Handle<c_void>, usize)> {
    // Rounding to eight sizes for each power of two makes it likely that a spare range fits.
    let bytes = least.next_multiple_of((1 << least.ilog2() >> 3).max(1));
    let mut spare = SPARE.lock();
    let fitting = (0..spare.len()).filter(|&index| spare[index].1 >= bytes);
    if let Some(index) = fitting.min_by_key(|&index| spare[index].1) {
        return Ok(spare.swap_remove(index));
    }
    drop(spare);
    let (_apart, mut base) = (address_reuse::allocating(hip), ptr::null_mut());
    // SAFETY: the pointer is to a local, and HIP chooses the address.
    unsafe { call!(hip.hipMemAddressReserve(&mut base, bytes, 0, ptr::null_mut(), 0)) }
        .map_err(|error| explain_shortage(error, bytes, "address space", device))?;
    Ok((Handle::new(base), bytes))
}

impl Reservation {
    /// `capacity` is in bytes, and fits an `isize`.
    pub(super) fn new(device: Device, capacity: usize) -> Result<Self> {
        check_support(device)?;
        let hip = device.enter()?;
        let mut page = 0;
        let which = hipMemAllocationGranularity_flags::hipMemAllocationGranularityRecommended;
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(hip.hipMemGetAllocationGranularity(&mut page, &properties(device), which))?
        };
        // Growing in steps keeps the number of pieces low, and wastes a thousandth of the capacity.
        let step = (capacity / 1024).next_power_of_two().min(LONGEST_STEP);
        let step = step.next_multiple_of(page.max(1));
        // `Workaround::UnmapReadsNeighbour`: the page after the last piece is ours, and stays empty.
        let least = capacity.max(1).next_multiple_of(step) + page;
        let probe = Probe::of(device)?;
        let (base, bytes) = take_addresses(&hip, device, least)?;
        let mapped = Mapped {
            pieces: Vec::new(),
            devices: vec![device],
            delay: visibility::delay(device)?,
            is_spoilt: false,
        };
        Ok(Self {
            device,
            base,
            bytes,
            step,
            probe,
            mapped: Lock::new(Rank::Mappings, mapped),
        })
    }

    fn at(&self, offset: usize) -> *mut c_void {
        self.base.get().wrapping_byte_add(offset)
    }

    /// Maps memory for the first `bytes`, which are within the capacity.
    pub(super) fn map_to(&self, bytes: usize) -> Result<()> {
        let (device, hip) = (self.device, self.device.enter()?);
        let mut mapped = self.mapped.lock();
        let (start, end) = (mapped.end(), bytes.next_multiple_of(self.step));
        if end <= start {
            return Ok(());
        }
        if mapped.is_spoilt {
            let message = "the buffer cannot grow any more, as HIP failed to map memory for it";
            return Err(Error::invalid_state(message));
        }
        let (size, mut memory) = (end - start, ptr::null_mut());
        // SAFETY: the pointers are to locals.
        unsafe { call!(hip.hipMemCreate(&mut memory, size, &properties(device), 0)) }
            .map_err(|error| explain_shortage(error, size, "device memory", device))?;
        // `Workaround::MapHidesFailure`: a failure to map shows only when access is set.
        mapped.is_spoilt = true;
        // SAFETY: the range is ours and has no memory yet, and the memory has its size.
        unsafe { call!(hip.hipMemMap(self.at(start), size, 0, memory, 0))? };
        let first = match device.has(Workaround::AccessCountsFromStart) {
            true => 0,
            false => start,
        };
        (mapped.devices.iter()).try_for_each(|&user| self.allow(&hip, user, first, end))?;
        thread::sleep(mapped.delay);
        // SAFETY: the piece is mapped, and no buffer's length covers it yet.
        unsafe { self.probe.wait_for(self.at(end - 4))? };
        mapped.is_spoilt = false;
        let memory = Handle::new(memory);
        mapped.pieces.push(Piece { start, end, memory });
        Ok(())
    }

    fn allow(&self, hip: &Hip, device: Device, start: usize, end: usize) -> Result<()> {
        let access = hipMemAccessDesc {
            location: location(device),
            flags: hipMemAccessFlags::hipMemAccessFlagsProtReadWrite,
        };
        // SAFETY: the range is whole pieces of ours. Access that is there already is left alone.
        unsafe { call!(hip.hipMemSetAccess(self.at(start), end - start, &access, 1)) }
    }

    /// Gives `device` access to the present and future pieces. `hipDeviceEnablePeerAccess` does not
    /// cover this memory.
    pub(super) fn open_to(&self, device: Device) -> Result<()> {
        let delay = visibility::delay(device)?;
        let mut mapped = self.mapped.lock();
        if mapped.devices.contains(&device) {
            return Ok(());
        }
        let owner = self.device;
        if !device.can_access_peer(owner)? {
            let what = format!("access from {device} to a growable buffer of {owner}");
            let why = "they have no peer link; copy by way of an ordinary buffer";
            return Err(Error::not_supported(what, Reason::Device, why));
        }
        if mapped.end() > 0 {
            self.allow(&*self.device.enter()?, device, 0, mapped.end())?;
            thread::sleep(delay);
        }
        mapped.devices.push(device);
        mapped.delay = mapped.delay.max(delay);
        Ok(())
    }

    /// The bytes from `address` to the end of its piece, if it is in one.
    pub(super) fn room_at(&self, address: *mut c_void) -> Option<usize> {
        let offset = address.addr().checked_sub(self.base.get().addr())?;
        let pieces = &self.mapped.lock().pieces;
        let piece = pieces.get(pieces.partition_point(|piece| piece.end <= offset))?;
        Some(piece.end - offset)
    }

    /// Gives the memory back, and keeps the addresses for another buffer.
    ///
    /// # Safety
    /// Every use of the memory has ended, and there will be no other.
    pub(super) unsafe fn free(&self) -> Result<()> {
        let hip = self.device.enter()?;
        let mapped = self.mapped.lock();
        for Piece { start, end, memory } in &mapped.pieces {
            // SAFETY: the caller's promise. Each piece is given back as it was mapped, as older
            // releases need.
            unsafe {
                call!(hip.hipMemUnmap(self.at(*start), end - start))?;
                call!(hip.hipMemRelease(memory.get()))?;
            }
        }
        let (end, mut is_clean) = (mapped.end(), !mapped.is_spoilt);
        drop(mapped);
        if end > 0 && self.device.has(Workaround::UnmapKeepsMemory) {
            let flags =
                libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            // SAFETY: the addresses are ours and unused, and this is how HSA first reserved them.
            let cleared =
                unsafe { libc::mmap(self.base.get(), end, libc::PROT_NONE, flags, -1, 0) };
            is_clean &= cleared != libc::MAP_FAILED;
        }
        if is_clean {
            SPARE.lock().push((self.base, self.bytes));
        }
        Ok(())
    }
}
