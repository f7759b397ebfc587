//! Memory that another process maps: through a dma-buf, or through the handles of AMD's own KFD.
//!
//! A dma-buf is the owner's file opened afresh, with a read lock on the buffer's part. Linux keeps
//! such a lock until the last descriptor and mapping are gone, so it counts references for us. The
//! file position is the buffer's offset plus the index of its GPU.

use std::ffi::c_int;
use std::fs::{self, File};
use std::io::{Seek, SeekFrom};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use super::{
    ALIGNMENT, ALLOCATIONS, Allocation, Buffer, FILE, FILE_SIZE, VRAM, WRITABLE, add, map_file,
};
use crate::topology::{Gpu, gpus};
use crate::{Errno, lock};

/// Memory of the host, which any GPU can map.
const GTT: u32 = 1 << 1;

fn range_lock(file: &File, command: c_int, kind: c_int, offset: u64, size: u64) -> libc::flock {
    let mut range = libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: offset as i64,
        l_len: size as i64,
        l_pid: 0,
    };
    // SAFETY: the command takes this structure.
    if unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut range) } != 0 {
        crate::fatal(format!(
            "locking GPU memory: {}",
            std::io::Error::last_os_error()
        ));
    }
    range
}

/// The size of the buffer at `offset`, if any opening of the file but this one holds it.
pub fn held_size(file: &File, offset: u64) -> Option<u64> {
    let found = range_lock(file, libc::F_OFD_GETLK, libc::F_WRLCK, offset, 1);
    (found.l_type != libc::F_UNLCK as i16).then_some(found.l_len as u64)
}

/// Opens the file behind a descriptor of any process, if it holds GPU memory.
fn reopen(process: impl std::fmt::Display, descriptor: c_int) -> Result<File, Errno> {
    let path = format!("/proc/{process}/fd/{descriptor}");
    let target = fs::read_link(&path).or(Err(libc::EINVAL))?;
    if !target.to_string_lossy().starts_with("/memfd:rocm-sim ") {
        return Err(libc::EINVAL);
    }
    let file = File::options().read(true).write(true).open(path);
    file.or(Err(libc::EINVAL))
}

/// A reference to a buffer of some process.
struct Reference {
    file: File,
    position: u64,
    size: u64,
}

impl Reference {
    fn take(mut file: File, position: u64, size: u64) -> Result<Self, Errno> {
        let offset = position - position % ALIGNMENT;
        range_lock(&file, libc::F_OFD_SETLK, libc::F_RDLCK, offset, size);
        file.seek(SeekFrom::Start(position)).or(Err(libc::EINVAL))?;
        Ok(Self {
            file,
            position,
            size,
        })
    }

    fn to_own(buffer: &Buffer) -> Result<Self, Errno> {
        let is_its_gpu = |gpu: &Gpu| buffer.vram.is_some_and(|own| own.id == gpu.id);
        let index = gpus().iter().position(is_its_gpu);
        let position = buffer.offset.ok_or(libc::EINVAL)? + index.map_or(0, |at| at as u64 + 1);
        Self::take(reopen("self", FILE.as_raw_fd())?, position, buffer.size)
    }

    /// Fails when the buffer has been freed.
    fn to_held(file: File, position: u64) -> Result<Self, Errno> {
        let offset = position.min(i64::MAX as u64) / ALIGNMENT * ALIGNMENT;
        let size = held_size(&file, offset).ok_or(libc::EINVAL)?;
        Self::take(file, position, size)
    }

    fn of_dma_buf(descriptor: c_int) -> Result<Self, Errno> {
        // SAFETY: this only asks for the position.
        let position = unsafe { libc::lseek(descriptor, 0, libc::SEEK_CUR) };
        Self::to_held(reopen("self", descriptor)?, position as u64)
    }

    /// Its GPU, and the flags of its allocation.
    fn describe(&self) -> Result<(u32, u32), Errno> {
        let index = (self.position % ALIGNMENT) as usize;
        let gpu = gpus().get(index.saturating_sub(1)).ok_or(libc::EINVAL)?;
        Ok((gpu.id, WRITABLE | if index == 0 { GTT } else { VRAM }))
    }

    fn offset(&self) -> u64 {
        self.position - self.position % ALIGNMENT
    }

    fn into_buffer(self) -> Result<Arc<Buffer>, Errno> {
        Ok(Arc::new(Buffer {
            // SAFETY: a new mapping.
            host: unsafe { map_file(&self.file, self.offset(), self.size, None)? },
            size: self.size,
            offset: None,
            vram: None,
            reference: self.file.into(),
        }))
    }

    /// Makes it an allocation at `address`, and gives the handle.
    fn import(self, address: u64) -> Result<u64, Errno> {
        Ok(add(Allocation {
            buffer: self.into_buffer()?,
            address,
            writable: true,
        }))
    }
}

pub fn new_dma_buf(buffer: &Buffer) -> Result<c_int, Errno> {
    Ok(Reference::to_own(buffer)?.file.into_raw_fd())
}

/// The memory of a dma-buf, if it is another process's.
pub fn foreign_buffer(descriptor: c_int) -> Option<Arc<Buffer>> {
    let reference = Reference::of_dma_buf(descriptor).ok()?;
    let inode = |file: &File| file.metadata().map(|it| it.ino()).ok();
    (inode(&reference.file) != inode(&FILE)).then(|| reference.into_buffer().ok())?
}

/// `amdgpu_bo_metadata`, by which HSA tells a shared buffer from a later one at its address.
pub type Metadata = [u8; 280];

/// The file and the offset of a buffer, if it is another process's.
fn foreign_place(buffer: &Buffer) -> Option<(&File, u64)> {
    let mut file = buffer.reference.get().filter(|_| buffer.offset.is_none())?;
    Some((file, file.stream_position().ok()? / ALIGNMENT * ALIGNMENT))
}

/// Gives the host another process's buffer at the GPUs' address, as a large BAR does.
pub fn show_to_host(buffer: &Buffer, address: u64) -> Result<(), Errno> {
    match foreign_place(buffer) {
        // SAFETY: the runtime has set these addresses aside for the buffer.
        Some((file, offset)) => unsafe {
            map_file(file, offset, buffer.size, Some(address)).map(drop)
        },
        None => Ok(()),
    }
}

/// Where a buffer's metadata is: in the upper half of its owner's file.
fn metadata_place(buffer: &Buffer) -> Option<(&File, u64)> {
    let (file, offset) = foreign_place(buffer).or_else(|| Some((&*FILE, buffer.offset?)))?;
    Some((file, FILE_SIZE / 2 + offset))
}

pub fn read_metadata(buffer: &Buffer, out: &mut Metadata) -> Result<(), Errno> {
    let (file, at) = metadata_place(buffer).ok_or(libc::EINVAL)?;
    file.read_exact_at(out, at).or(Err(libc::EIO))
}

pub fn write_metadata(buffer: &Buffer, metadata: &Metadata) -> Result<(), Errno> {
    let (file, at) = metadata_place(buffer).ok_or(libc::EINVAL)?;
    file.write_all_at(metadata, at).or(Err(libc::EIO))
}

/// `kfd_ioctl_get_dmabuf_info_args`.
#[repr(C)]
pub struct Description {
    size: u64,
    metadata: u64,
    metadata_size: u32,
    gpu_id: u32,
    flags: u32,
    descriptor: c_int,
}

pub fn describe_dma_buf(answer: &mut Description) -> Result<(), Errno> {
    let reference = Reference::of_dma_buf(answer.descriptor)?;
    (answer.size, answer.metadata_size) = (reference.size, 0);
    (answer.gpu_id, answer.flags) = reference.describe()?;
    Ok(())
}

/// `kfd_ioctl_import_dmabuf_args`.
#[repr(C)]
pub struct DmaBufImport {
    address: u64,
    handle: u64,
    gpu_id: u32,
    descriptor: c_int,
}

pub fn import_dma_buf(request: &mut DmaBufImport) -> Result<(), Errno> {
    request.handle = Reference::of_dma_buf(request.descriptor)?.import(request.address)?;
    Ok(())
}

/// The 16 bytes that name a buffer to other processes.
#[repr(C)]
struct Name {
    process: u32,
    descriptor: c_int,
    position: u64,
}

/// `kfd_ioctl_ipc_export_handle_args`.
#[repr(C)]
pub struct HandleExport {
    handle: u64,
    name: Name,
}

pub fn export_handle(request: &mut HandleExport) -> Result<(), Errno> {
    let allocations = lock(&ALLOCATIONS);
    let buffer = &allocations.get(&request.handle).ok_or(libc::EINVAL)?.buffer;
    let Reference { file, position, .. } = Reference::to_own(buffer)?;
    request.name = Name {
        process: std::process::id(),
        descriptor: buffer.reference.get_or_init(|| file).as_raw_fd(),
        position,
    };
    Ok(())
}

/// `kfd_ioctl_ipc_import_handle_args`.
#[repr(C)]
pub struct HandleImport {
    handle: u64,
    address: u64,
    mmap_offset: u64,
    name: Name,
    gpu_id: u32,
    flags: u32,
}

pub fn import_handle(request: &mut HandleImport) -> Result<(), Errno> {
    let name = &request.name;
    let reference = Reference::to_held(reopen(name.process, name.descriptor)?, name.position)?;
    // The runtime maps this of our own file, until `show_to_host` puts the right memory there.
    (request.flags, request.mmap_offset) = (reference.describe()?.1, ALIGNMENT);
    request.handle = reference.import(request.address)?;
    Ok(())
}
