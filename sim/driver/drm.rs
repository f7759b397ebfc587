//! The functions of libdrm that HSA calls. They give a negative `errno` on failure.

use std::ffi::{c_char, c_int, c_ulong};
use std::sync::Arc;

use crate::devices::{self, Device};
use crate::memory::sharing::{self, Metadata};
use crate::memory::{self, Buffer, late};
use crate::topology::Gpu;
use crate::{Errno, c_result, paths};

const GEM_MMAP: c_ulong = 1;
const VA_MAP: u32 = 1;
const VA_UNMAP: u32 = 2;
const PAGE_WRITABLE: u64 = 1 << 2;
/// Buffers' offsets are multiples of this, which lets a 32-bit GEM handle stand for one.
const GEM_SHIFT: u32 = 16;

/// `amdgpu_device_handle` points to this.
struct Connection {
    gpu: &'static Gpu,
    descriptor: c_int,
}

/// `amdgpu_bo_handle` points to this.
struct Object {
    gpu: &'static Gpu,
    buffer: Arc<Buffer>,
}

#[repr(C)]
struct Imported {
    object: *mut Object,
    size: u64,
}

/// `amdgpu_bo_info`.
#[repr(C)]
struct Details {
    size: u64,
    placement: [u64; 3],
    metadata: Metadata,
}

/// Exports functions that are simulated if `$ROCM_SIM_ROOT` is set, and otherwise call the real
/// libdrm.
macro_rules! simulate {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {
        export! {$(
            [$name]($($argument: $type),*) -> $result = match paths::root() {
                Some(_) => $body,
                None => {
                    let own = libdrm(concat!(stringify!($name), "\0"));
                    std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(own)($($argument),*)
                }
            };
        )*}
    };
}

/// The address of libdrm's function. libdrm is opened with `RTLD_LOCAL`, so `RTLD_NEXT` cannot find
/// it.
fn libdrm(name_with_nul: &str) -> usize {
    // SAFETY: both names are C strings.
    let address = unsafe {
        let library = libc::dlopen(c"libdrm_amdgpu.so.1".as_ptr(), libc::RTLD_LAZY);
        (!library.is_null()).then(|| libc::dlsym(library, name_with_nul.as_ptr().cast()) as usize)
    };
    address
        .filter(|&address| address != 0)
        .unwrap_or_else(|| crate::fatal("libdrm is missing"))
}

simulate! {
    drmOpenRender(minor: u32) -> c_int = c_result(Device::Render(minor).open());
    drmClose(descriptor: c_int) -> c_int = libc::close(descriptor);
    drmCommandWriteRead(descriptor: c_int, command: c_ulong, data: *mut u64, size: usize) -> c_int =
        if command == GEM_MMAP {
            *data = u64::from(*data as u32) << GEM_SHIFT;
            0
        } else {
            -libc::EINVAL
        };

    amdgpu_device_initialize(descriptor: c_int, major: *mut u32, minor: *mut u32, out: *mut *mut Connection) -> c_int =
        status(connect(descriptor).map(|connection| {
            (*major, *minor, *out) = (3, 57, Box::into_raw(Box::new(connection)));
        }));
    amdgpu_device_deinitialize(device: *mut Connection) -> c_int =
        libc::close(Box::from_raw(device).descriptor);
    amdgpu_device_get_fd(device: *const Connection) -> c_int = (*device).descriptor;
    amdgpu_get_marketing_name(device: *const Connection) -> *const c_char =
        (*device).gpu.product.as_ptr();
    amdgpu_query_gpu_info(device: *const Connection, out: *mut [u32; 104]) -> c_int = {
        *out = describe((*device).gpu);
        0
    };

    amdgpu_bo_import(device: *const Connection, kind: u32, descriptor: c_int, out: *mut Imported) -> c_int =
        status(memory::import(descriptor).ok_or(libc::EINVAL).map(|buffer| {
            let size = buffer.size;
            let object = Box::into_raw(Box::new(Object { gpu: (*device).gpu, buffer }));
            *out = Imported { object, size };
        }));
    amdgpu_bo_export(object: *const Object, kind: u32, out: *mut u32) -> c_int =
        status(gem_handle(&*object).map(|handle| *out = handle));
    amdgpu_bo_query_info(object: *const Object, out: *mut Details) -> c_int = {
        let (buffer, out) = (&(*object).buffer, &mut *out);
        (out.size, out.placement) = (buffer.size, [0; 3]);
        status(sharing::read_metadata(buffer, &mut out.metadata))
    };
    amdgpu_bo_set_metadata(object: *const Object, metadata: *const Metadata) -> c_int =
        status(sharing::write_metadata(&(*object).buffer, &*metadata));
    amdgpu_bo_va_op(object: *const Object, offset: u64, size: u64, address: u64, flags: u64, operation: u32) -> c_int = {
        let Object { gpu, buffer } = &*object;
        let (gpu, writable) = (*gpu, flags & PAGE_WRITABLE != 0);
        status(match operation {
            VA_MAP => late::map(late::Request { gpu, address, buffer: buffer.clone(), offset, size, writable }),
            VA_UNMAP => {
                late::unmap(gpu, address, buffer);
                Ok(())
            }
            _ => Err(libc::EINVAL),
        })
    };
    amdgpu_bo_free(object: *mut Object) -> c_int = {
        if !object.is_null() {
            drop(Box::from_raw(object));
        }
        0
    };
}

fn status(result: Result<(), Errno>) -> c_int {
    result.err().map_or(0, |errno| -errno)
}

fn connect(descriptor: c_int) -> Result<Connection, Errno> {
    let gpu = devices::gpu_behind(descriptor).ok_or(libc::EBADF)?;
    let descriptor = Device::Render(gpu.render_minor).open()?;
    Ok(Connection { gpu, descriptor })
}

fn gem_handle(object: &Object) -> Result<u32, Errno> {
    let offset = object.buffer.offset.ok_or(libc::EINVAL)?;
    u32::try_from(offset >> GEM_SHIFT).or(Err(libc::ENOSPC))
}

/// `struct amdgpu_gpu_info`, as words.
fn describe(gpu: &Gpu) -> [u32; 104] {
    let (asic_id, family_id, ids_flags, counter_kilohertz) = (0, 3, 4, 18);
    let mut info = [0; 104];
    info[asic_id] = gpu.device_id;
    info[family_id] = match gpu.version / 10000 {
        9 => 141,
        10 => 143,
        11 if gpu.version / 100 == 1105 => 150,
        11 => 145,
        _ => 152,
    };
    // Flag 1 marks an APU: the Radeon 780M and 8060S, which have these device ids.
    info[ids_flags] = u32::from(matches!(gpu.device_id, 0x15bf | 0x1586));
    info[counter_kilohertz] = 100_000;
    info
}

/// `DRM_IOCTL_VERSION`. amd-smi asks through its own copy of libdrm, and crashes with no answer.
pub const VERSION: u32 = 0xc040_6400;

/// `drm_version`: three numbers, then the length and the buffer of each string.
#[repr(C)]
pub struct Version([c_int; 3], [Text; 3]);

#[repr(C)]
struct Text(usize, *mut u8);

/// # Safety
/// Each buffer has room for its length.
pub unsafe fn version(version: &mut Version) {
    version.0 = [3, 57, 0];
    for (buffer, text) in version.1.iter_mut().zip(["amdgpu", "20150101", "AMD GPU"]) {
        if !buffer.1.is_null() {
            // SAFETY: the caller guarantees that the buffer has this length.
            unsafe { buffer.1.copy_from(text.as_ptr(), buffer.0.min(text.len())) };
        }
        buffer.0 = text.len();
    }
}
