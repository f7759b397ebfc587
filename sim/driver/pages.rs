//! Each GPU's page table, and the translation of its addresses.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crate::memory::{Buffer, svm};
use crate::sanitizer::allocations::Mapped;
use crate::topology::Gpu;
use crate::{Errno, lock};

/// Counts removals from page tables, so that a [`Tlb`] knows when it is stale.
static UNMAPS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone)]
struct Mapping {
    address: u64,
    size: u64,
    host: usize,
    writable: bool,
    since: Instant,
    /// Keeps `host` mapped.
    buffer: Arc<Buffer>,
}

impl Mapping {
    /// Maps the program's own memory at the same address on the GPU as on the host.
    fn in_place(buffer: Arc<Buffer>) -> Self {
        Self {
            address: buffer.host as u64,
            size: buffer.size,
            host: buffer.host,
            writable: true,
            since: Instant::now(),
            buffer,
        }
    }

    fn window(&self, size: usize) -> Window {
        Window::new(self.address, self.size, self.host as *mut u8, size)
    }

    fn allows(&self, address: u64, size: usize, access: Access) -> bool {
        self.window(size).holds(address) && (self.writable || access == Access::Read)
    }
}

#[derive(Default)]
pub struct PageTable(BTreeMap<u64, Mapping>);

impl PageTable {
    /// Maps `size` bytes from `offset` in `buffer` at `address`.
    pub fn map(
        &mut self,
        address: u64,
        buffer: &Arc<Buffer>,
        offset: u64,
        size: u64,
        writable: bool,
    ) -> Result<(), Errno> {
        if offset.saturating_add(size) > buffer.size {
            return Err(libc::EINVAL);
        }
        let (host, buffer) = (buffer.host + offset as usize, Arc::clone(buffer));
        if self
            .0
            .insert(
                address,
                Mapping {
                    address,
                    size,
                    host,
                    writable,
                    since: Instant::now(),
                    buffer,
                },
            )
            .is_some()
        {
            UNMAPS.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    fn at_or_below(&self, address: u64) -> Option<&Mapping> {
        Some(self.0.range(..=address).next_back()?.1)
    }

    fn describe_nearest(&self, address: u64) -> String {
        let below = self.at_or_below(address).map(|mapping| {
            let offset = address - mapping.address;
            match offset.checked_sub(mapping.size) {
                Some(past) => (past, format!("{past} bytes past the end of"), mapping),
                None => (0, format!("{offset} bytes into"), mapping),
            }
        });
        let above = self.0.range(address..).next().map(|(start, mapping)| {
            let before = start - address;
            (before, format!("{before} bytes before"), mapping)
        });
        let nearest = below.into_iter().chain(above).min_by_key(|found| found.0);
        nearest.map_or("nothing is mapped there".into(), |(_, place, mapping)| {
            let (size, start) = (mapping.size, mapping.address);
            format!("that is {place} the nearest allocation, of {size} bytes at {start:#x}")
        })
    }

    pub fn unmap(&mut self, address: u64, buffer: &Arc<Buffer>) {
        if self
            .0
            .get(&address)
            .is_some_and(|mapping| Arc::ptr_eq(&mapping.buffer, buffer))
        {
            self.0.remove(&address);
            UNMAPS.fetch_add(1, Relaxed);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

impl std::fmt::Display for Access {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
        })
    }
}

/// The GPU addresses at which an access of a given size can start within one mapping, and the host
/// memory behind them.
#[derive(Clone, Copy)]
pub struct Window {
    start: u64,
    length: u64,
    host: *mut u8,
}

impl Window {
    pub const EMPTY: Self = Self::new(0, 0, std::ptr::null_mut(), 1);

    /// For accesses of `size` bytes to `length` bytes of memory.
    pub const fn new(start: u64, length: u64, host: *mut u8, size: usize) -> Self {
        Self {
            start,
            length: (length + 1).saturating_sub(size as u64),
            host,
        }
    }

    #[inline(always)]
    pub fn holds(self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.length
    }

    #[inline(always)]
    pub fn host(self, address: u64) -> *mut u8 {
        self.host
            .wrapping_add(address.wrapping_sub(self.start) as usize)
    }
}

/// The message of a GPU fault. The caller adds the kernel and instruction at which it happened.
pub type Fault = Box<str>;

/// One thread's recent translations of a GPU's addresses.
pub struct Tlb {
    pub gpu: &'static Gpu,
    recent: Vec<Mapping>,
    unmaps: u64,
}

impl Tlb {
    pub fn new(gpu: &'static Gpu) -> Self {
        Self {
            gpu,
            recent: Vec::new(),
            unmaps: 0,
        }
    }

    /// Lets go of the buffers, so that freeing one returns its memory at once.
    pub fn flush(&mut self) {
        self.recent.clear();
    }

    /// The mapping that has `size` bytes at `address`. It is valid until `self` is next used.
    #[inline]
    pub fn window(&mut self, address: u64, size: usize, access: Access) -> Result<Window, Fault> {
        let allows = |mapping: &&Mapping| mapping.allows(address, size, access);
        match self.recent.iter().find(allows) {
            Some(mapping) if self.unmaps == UNMAPS.load(Relaxed) => Ok(mapping.window(size)),
            _ => self.walk(address, size, access),
        }
    }

    #[cold]
    fn walk(&mut self, address: u64, size: usize, access: Access) -> Result<Window, Fault> {
        let pages = lock(&self.gpu.pages);
        let unmaps = UNMAPS.load(Relaxed);
        if std::mem::replace(&mut self.unmaps, unmaps) != unmaps || self.recent.len() == 8 {
            self.recent.clear();
        }
        let own = pages.at_or_below(address);
        let shared = match own {
            Some(mapping) if mapping.window(1).holds(address) => None,
            _ => svm::accessible(self.gpu.id, address).map(Mapping::in_place),
        };
        let state = match shared.as_ref().or(own) {
            Some(mapping) if mapping.allows(address, size, access) => {
                self.recent.push(mapping.clone());
                return Ok(mapping.window(size));
            }
            Some(mapping) if mapping.allows(address, size, Access::Read) => "read-only",
            _ => "not mapped",
        };
        let place = format!("{address:#x}, which is {state} on GPU {}", self.gpu.id);
        let nearest = pages.describe_nearest(address);
        Err(format!("memory fault: {access} of {size} bytes at {place}\n  {nearest}").into())
    }

    /// The mapping that has `address`.
    pub fn mapped(&mut self, address: u64) -> Option<Mapped> {
        self.window(address, 1, Access::Read).ok()?;
        let mapping = self.recent.iter().find(|it| it.window(1).holds(address))?;
        Some(Mapped {
            range: mapping.address..mapping.address + mapping.size,
            since: mapping.since,
        })
    }

    /// Reads a plain value: one for which any bits are valid.
    #[inline]
    pub fn read<T: Copy>(&mut self, address: u64) -> Result<T, Fault> {
        let host = self
            .window(address, size_of::<T>(), Access::Read)?
            .host(address);
        // SAFETY: the bytes are mapped.
        Ok(unsafe { host.cast::<T>().read_unaligned() })
    }

    /// A 64-bit word for atomic access, because the host may use it at the same time.
    pub fn word(&mut self, address: u64, access: Access) -> Result<&AtomicU64, Fault> {
        if !address.is_multiple_of(8) {
            return Err(format!("memory fault: {address:#x} is not aligned").into());
        }
        let host = self.window(address, 8, access)?.host(address);
        // SAFETY: the word is aligned, and stays mapped while `self` is borrowed.
        Ok(unsafe { AtomicU64::from_ptr(host.cast()) })
    }
}
