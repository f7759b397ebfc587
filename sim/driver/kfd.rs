//! The ioctls of `/dev/kfd`, version 1.15, as in `linux/kfd_ioctl.h`.

use std::ffi::{c_int, c_ulong, c_void};
use std::slice;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use crate::gpu::{LDS_APERTURE, PRIVATE_APERTURE, nanoseconds};
use crate::memory::{sharing, svm};
use crate::topology::{Gpu, gpu, gpus};
use crate::{Errno, c_result, events, lock, memory, paths, queue};

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const SET_MEMORY_POLICY: u8 = 0x04;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const UPDATE_QUEUE: u8 = 0x07;
const CREATE_EVENT: u8 = 0x08;
const DESTROY_EVENT: u8 = 0x09;
const SET_EVENT: u8 = 0x0a;
const RESET_EVENT: u8 = 0x0b;
const WAIT_EVENTS: u8 = 0x0c;
const SET_SCRATCH_BACKING_VA: u8 = 0x11;
const GET_TILE_CONFIG: u8 = 0x12;
const SET_TRAP_HANDLER: u8 = 0x13;
const GET_PROCESS_APERTURES_NEW: u8 = 0x14;
const ACQUIRE_VM: u8 = 0x15;
const ALLOC_MEMORY_OF_GPU: u8 = 0x16;
const FREE_MEMORY_OF_GPU: u8 = 0x17;
const MAP_MEMORY_TO_GPU: u8 = 0x18;
const UNMAP_MEMORY_FROM_GPU: u8 = 0x19;
const SET_CU_MASK: u8 = 0x1a;
const GET_DMABUF_INFO: u8 = 0x1c;
const IMPORT_DMABUF: u8 = 0x1d;
const ALLOC_QUEUE_GWS: u8 = 0x1e;
const SMI_EVENTS: u8 = 0x1f;
const SVM: u8 = 0x20;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;
const EXPORT_DMABUF: u8 = 0x24;
const RUNTIME_ENABLE: u8 = 0x25;
// Only the driver that AMD packages has these two.
const IPC_IMPORT_HANDLE: u8 = 0x80;
const IPC_EXPORT_HANDLE: u8 = 0x81;

/// The compute-unit mask that was most recently set, on any queue.
static CU_MASK: Mutex<Vec<u32>> = Mutex::new(Vec::new());

/// For tests: whether the most recently set mask includes this compute unit.
#[unsafe(no_mangle)]
extern "C" fn rocm_sim_last_mask_has(unit: usize) -> bool {
    (lock(&CU_MASK).get(unit / 32)).is_some_and(|word| word >> (unit % 32) & 1 != 0)
}

#[repr(C)]
struct Mask {
    queue: u32,
    bits: u32,
    words: *const u32,
}

#[repr(C)]
struct Available {
    bytes: u64,
    gpu_id: u32,
}

#[repr(C)]
struct Apertures {
    /// Each is a base and an inclusive limit.
    lds: [u64; 2],
    scratch: [u64; 2],
    gpuvm: [u64; 2],
    gpu_id: u32,
}

#[repr(C)]
struct ApertureList {
    entries: *mut Apertures,
    count: u32,
}

#[repr(C)]
struct Wait {
    events: *mut events::Awaited,
    count: u32,
    all: u32,
    milliseconds: u32,
    timed_out: u32,
}

#[repr(C)]
struct Map {
    handle: u64,
    gpu_ids: *const u32,
    count: u32,
    done: u32,
}

#[repr(C)]
struct Export {
    handle: u64,
    flags: u32,
    descriptor: c_int,
}

export! {
    [ioctl](descriptor: c_int, request: c_ulong, arguments: *mut c_void) -> c_int = {
        let [number, kind, size, ..] = request.to_le_bytes();
        // The console's ioctls also use the letter K, but their size field is 0.
        if kind == b'K' && size != 0 && paths::root().is_some() {
            c_result(serve(number, arguments).map(|()| 0))
        } else if request as u32 == crate::drm::VERSION && crate::devices::gpu_behind(descriptor).is_some() {
            crate::drm::version(&mut *arguments.cast());
            0
        } else {
            libc::syscall(libc::SYS_ioctl, descriptor, request, arguments) as c_int
        }
    };
}

/// `arguments` points to the structure that belongs to the request `number`.
unsafe fn serve(number: u8, arguments: *mut c_void) -> Result<(), Errno> {
    // Like the real driver, refuse a forked child: it has none of the queues' threads.
    static OWNER: OnceLock<u32> = OnceLock::new();
    let process = std::process::id();
    if *OWNER.get_or_init(|| process) != process {
        return Err(libc::EBADF);
    }
    // SAFETY: the caller's promise, which covers the arrays that the structure points to.
    unsafe {
        match number {
            // Before 1.15 HSA has no virtual memory API, which HIP 7's pools need.
            GET_VERSION => *arguments.cast() = [1u32, 15],
            GET_CLOCK_COUNTERS => {
                // Read the clock once: a delay between two readings would skew every kernel's
                // times.
                let now = nanoseconds();
                *arguments.cast() = [now / 10, now, now, 1_000_000_000];
            }
            GET_PROCESS_APERTURES_NEW => list_apertures(&mut *arguments.cast()),
            AVAILABLE_MEMORY => {
                let answer: &mut Available = &mut *arguments.cast();
                let gpu = gpu(answer.gpu_id)?;
                answer.bytes = gpu.vram_size - gpu.vram_used.load(Relaxed);
            }
            // XNACK cannot be turned on. A negative argument queries the mode.
            SET_XNACK_MODE if *arguments.cast::<i32>() > 0 => return Err(libc::EPERM),
            SET_XNACK_MODE => *arguments.cast() = 0i32,

            ALLOC_MEMORY_OF_GPU => memory::allocate(&mut *arguments.cast())?,
            FREE_MEMORY_OF_GPU => memory::free(*arguments.cast())?,
            MAP_MEMORY_TO_GPU => on_each_gpu(&mut *arguments.cast(), memory::map)?,
            UNMAP_MEMORY_FROM_GPU => on_each_gpu(&mut *arguments.cast(), memory::unmap)?,
            EXPORT_DMABUF => {
                let export: &mut Export = &mut *arguments.cast();
                export.descriptor = memory::export(export.handle)?;
            }
            GET_DMABUF_INFO => sharing::describe_dma_buf(&mut *arguments.cast())?,
            IMPORT_DMABUF => sharing::import_dma_buf(&mut *arguments.cast())?,
            IPC_EXPORT_HANDLE => sharing::export_handle(&mut *arguments.cast())?,
            IPC_IMPORT_HANDLE => sharing::import_handle(&mut *arguments.cast())?,
            SVM => svm::serve(arguments.cast())?,

            CREATE_EVENT => events::create(&mut *arguments.cast())?,
            DESTROY_EVENT => events::destroy(*arguments.cast())?,
            SET_EVENT => events::set(*arguments.cast())?,
            RESET_EVENT => events::reset(*arguments.cast())?,
            WAIT_EVENTS => {
                let wait: &mut Wait = &mut *arguments.cast();
                let awaited = slice::from_raw_parts_mut(wait.events, wait.count as usize);
                let timeout = Duration::from_millis(wait.milliseconds.into());
                wait.timed_out = u32::from(!events::wait(awaited, wait.all != 0, timeout)?);
            }

            SMI_EVENTS => crate::notifications::listen(&mut *arguments.cast())?,

            CREATE_QUEUE => queue::create(&mut *arguments.cast())?,
            ALLOC_QUEUE_GWS => queue::set_grid_barriers(*arguments.cast())?,
            DESTROY_QUEUE => queue::destroy(*arguments.cast())?,
            SET_CU_MASK => {
                let mask: &Mask = &*arguments.cast();
                *lock(&CU_MASK) = slice::from_raw_parts(mask.words, mask.bits as usize / 32).into();
            }

            ACQUIRE_VM
            | SET_MEMORY_POLICY
            | SET_SCRATCH_BACKING_VA
            | SET_TRAP_HANDLER
            | GET_TILE_CONFIG
            | RUNTIME_ENABLE
            | UPDATE_QUEUE => {}
            _ => return Err(libc::EINVAL),
        }
    }
    Ok(())
}

/// `list.entries` must have room for `list.count` entries. A count of 0 asks for the number of
/// GPUs.
unsafe fn list_apertures(list: &mut ApertureList) {
    let window = |base: u64| [base, base + u64::from(u32::MAX)];
    for (index, gpu) in gpus().iter().enumerate().take(list.count as usize) {
        let entry = Apertures {
            lds: window(LDS_APERTURE),
            scratch: window(PRIVATE_APERTURE),
            gpuvm: [0x10000, (1 << 47) - 1],
            gpu_id: gpu.id,
        };
        // SAFETY: the caller's promise.
        unsafe { list.entries.add(index).write(entry) };
    }
    let total = gpus().len() as u32;
    list.count = if list.count == 0 {
        total
    } else {
        total.min(list.count)
    };
}

/// `map.gpu_ids` must point to `map.count` ids.
unsafe fn on_each_gpu(
    map: &mut Map,
    action: fn(u64, &Gpu) -> Result<(), Errno>,
) -> Result<(), Errno> {
    while map.done < map.count {
        // SAFETY: the caller's promise.
        let id = unsafe { *map.gpu_ids.add(map.done as usize) };
        action(map.handle, gpu(id)?)?;
        map.done += 1;
    }
    Ok(())
}
