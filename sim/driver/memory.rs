//! Allocations.

pub mod late;
pub mod sharing;
pub mod svm;

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};

use crate::topology::{Gpu, gpus};
use crate::{Errno, fatal, lock};

const VRAM: u32 = 1 << 0;
const USERPTR: u32 = 1 << 2;
const WRITABLE: u32 = 1 << 31;

/// Of offsets in the file. Doorbell pages must be aligned to their size.
const ALIGNMENT: u64 = 1 << 16;
/// Offsets are never reused, so the file is far larger than any memory.
const FILE_SIZE: u64 = 1 << 62;

/// One sparse file holds all memory but the program's own.
static FILE: LazyLock<File> = LazyLock::new(|| {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"rocm-sim".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        fatal(format!("memfd_create: {}", std::io::Error::last_os_error()));
    }
    // SAFETY: the descriptor is new.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_len(FILE_SIZE)
        .unwrap_or_else(|error| fatal(format!("sizing GPU memory: {error}")));
    file
});

static ALLOCATIONS: Mutex<BTreeMap<u64, Allocation>> = Mutex::new(BTreeMap::new());
/// The buffer that each descriptor was last exported for.
static EXPORTS: Mutex<BTreeMap<c_int, Weak<Buffer>>> = Mutex::new(BTreeMap::new());

pub fn new_descriptor() -> Result<c_int, Errno> {
    FILE.try_clone()
        .map(File::into_raw_fd)
        .or(Err(libc::EMFILE))
}

/// Maps a part of `file`, and gives the address.
///
/// # Safety
/// Nothing uses what is mapped `at` that address.
unsafe fn map_file(file: &File, offset: u64, size: u64, at: Option<u64>) -> Result<usize, Errno> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_SHARED | at.map_or(0, |_| libc::MAP_FIXED);
    let (at, size) = (at.unwrap_or(0) as *mut _, size as usize);
    // SAFETY: the caller's promise.
    match unsafe { libc::mmap(at, size, access, flags, file.as_raw_fd(), offset as i64) } {
        libc::MAP_FAILED => Err(libc::ENOMEM),
        host => Ok(host as usize),
    }
}

/// Memory, with the driver's own view of it.
pub struct Buffer {
    pub host: usize,
    pub size: u64,
    /// Its place in the file; `None` for the program's own memory, and another process's.
    pub offset: Option<u64>,
    /// The GPU whose VRAM it takes up.
    vram: Option<&'static Gpu>,
    /// Held once it has a handle for other processes, or if it is another process's.
    reference: OnceLock<File>,
}

impl Buffer {
    pub fn new(size: u64, vram: Option<&'static Gpu>) -> Result<Self, Errno> {
        static NEXT_OFFSET: AtomicU64 = AtomicU64::new(ALIGNMENT);
        if size > 1 << 47 {
            return Err(libc::ENOMEM);
        }
        let offset = NEXT_OFFSET.fetch_add(size.next_multiple_of(ALIGNMENT), Relaxed);
        let mut buffer = Self {
            // SAFETY: a new mapping.
            host: unsafe { map_file(&FILE, offset, size, None)? },
            size,
            offset: Some(offset),
            vram: None,
            reference: OnceLock::new(),
        };
        if let Some(gpu) = vram {
            let take = |used: u64| Some(used + size).filter(|&total| total <= gpu.vram_size);
            gpu.vram_used
                .fetch_update(Relaxed, Relaxed, take)
                .or(Err(libc::ENOMEM))?;
            buffer.vram = vram;
        }
        Ok(buffer)
    }

    fn of_program(host: usize, size: u64) -> Result<Self, Errno> {
        // SAFETY: this changes nothing; it fails if a page is not mapped.
        match unsafe { libc::msync(host as *mut _, size as usize, libc::MS_ASYNC) } {
            0 => Ok(Self {
                host,
                size,
                offset: None,
                vram: None,
                reference: OnceLock::new(),
            }),
            _ => Err(libc::EFAULT),
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.reference.take().is_some() || self.offset.is_some() {
            // SAFETY: the mapping is this buffer's alone.
            unsafe { libc::munmap(self.host as *mut _, self.size as usize) };
        }
        let is_unshared = |&offset: &u64| sharing::held_size(&FILE, offset).is_none();
        if let Some(offset) = self.offset.filter(is_unshared) {
            let discard = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
            // SAFETY: nobody else uses this part of the file.
            unsafe { libc::fallocate(FILE.as_raw_fd(), discard, offset as i64, self.size as i64) };
        }
        if let Some(gpu) = self.vram {
            gpu.vram_used.fetch_sub(self.size, Relaxed);
        }
    }
}

/// A buffer with the GPU address that was chosen for it.
struct Allocation {
    buffer: Arc<Buffer>,
    address: u64,
    writable: bool,
}

/// `kfd_ioctl_alloc_memory_of_gpu_args`.
#[repr(C)]
pub struct Request {
    address: u64,
    size: u64,
    handle: u64,
    /// On the way in, the host address of the program's own memory.
    mmap_offset: u64,
    gpu_id: u32,
    flags: u32,
}

/// Gives its handle.
fn add(allocation: Allocation) -> u64 {
    static NEXT_HANDLE: AtomicU64 = AtomicU64::new(1);
    let handle = NEXT_HANDLE.fetch_add(1, Relaxed);
    lock(&ALLOCATIONS).insert(handle, allocation);
    handle
}

pub fn allocate(request: &mut Request) -> Result<(), Errno> {
    let gpu = crate::topology::gpu(request.gpu_id)?;
    let size = request
        .size
        .checked_next_multiple_of(4096)
        .filter(|&size| size != 0);
    let size = size.ok_or(libc::EINVAL)?;
    let buffer = if request.flags & USERPTR != 0 {
        // A queue's ring asks for twice its size, to be mapped twice over.
        let doubled = request.flags >> 27 & 1;
        Buffer::of_program(request.mmap_offset as usize, size >> doubled)?
    } else {
        Buffer::new(size, (request.flags & VRAM != 0).then_some(gpu))?
    };
    request.mmap_offset = buffer.offset.unwrap_or(request.mmap_offset);
    request.handle = add(Allocation {
        buffer: Arc::new(buffer),
        address: request.address,
        writable: request.flags & WRITABLE != 0,
    });
    Ok(())
}

pub fn free(handle: u64) -> Result<(), Errno> {
    for gpu in gpus() {
        unmap(handle, gpu)?;
    }
    lock(&ALLOCATIONS).remove(&handle);
    Ok(())
}

pub fn map(handle: u64, gpu: &Gpu) -> Result<(), Errno> {
    let allocations = lock(&ALLOCATIONS);
    let Allocation {
        buffer,
        address,
        writable,
    } = allocations.get(&handle).ok_or(libc::EINVAL)?;
    sharing::show_to_host(buffer, *address)?;
    lock(&gpu.pages).map(*address, buffer, 0, buffer.size, *writable)
}

pub fn unmap(handle: u64, gpu: &Gpu) -> Result<(), Errno> {
    let allocations = lock(&ALLOCATIONS);
    let allocation = allocations.get(&handle).ok_or(libc::EINVAL)?;
    lock(&gpu.pages).unmap(allocation.address, &allocation.buffer);
    Ok(())
}

/// A dma-buf descriptor for an allocation.
pub fn export(handle: u64) -> Result<c_int, Errno> {
    let buffer = Arc::clone(&lock(&ALLOCATIONS).get(&handle).ok_or(libc::EINVAL)?.buffer);
    let descriptor = match buffer.offset {
        Some(_) => sharing::new_dma_buf(&buffer)?,
        None => new_descriptor()?,
    };
    lock(&EXPORTS).insert(descriptor, Arc::downgrade(&buffer));
    Ok(descriptor)
}

pub fn import(descriptor: c_int) -> Option<Arc<Buffer>> {
    sharing::foreign_buffer(descriptor).or_else(|| lock(&EXPORTS).get(&descriptor)?.upgrade())
}

/// The number of live allocations, and their bytes.
pub fn live() -> (u64, u64) {
    let allocations = lock(&ALLOCATIONS);
    let bytes = allocations
        .values()
        .map(|allocation| allocation.buffer.size)
        .sum();
    (allocations.len() as u64, bytes)
}
