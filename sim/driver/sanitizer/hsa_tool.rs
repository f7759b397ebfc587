//! Makes the driver one of HSA's tool libraries, which may replace entries of HSA's table of
//! functions. Every caller goes through that table, whatever its language and however it links.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{env, mem, slice};

use super::allocations;
use super::code::{self, Code};
use crate::fatal;

/// With this variable set to `0`, nothing is wrapped, so no kernel is known and none is checked.
const SWITCH: &str = "ROCM_SIM_SANITIZER";

/// How the file names of AMD's libraries of kernels begin, after `lib`.
const AMD_LIBRARIES: &str = "MIOpen hipblas hipfft hiprand hipsolver hipsparse hiptensor migraphx \
                             rccl rocalution rocblas rocfft rocrand rocsolver rocsparse";
/// A symbol of the code object with which HIP copies and fills memory.
const HIPS_OWN_KERNEL: &[u8] = b"__amd_rocclr_copyBuffer";

const PAGE: usize = 4096;
/// HSA carves allocations of up to this size out of blocks of this size, at whole pages.
const BLOCK: usize = 2 << 20;
/// The least gap after an allocation. With no gap, an overrun would be a valid access to the next.
const RED_ZONE: usize = 256;

type Status = u32;
const SUCCESS: Status = 0;

/// When HSA starts, it calls `OnLoad` in each loaded library that has this symbol.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 0;

/// The start of `HsaApiTable`. Each table that it points to is a version, then functions.
#[repr(C)]
struct Tables {
    version: [u32; 4],
    core: *mut usize,
    amd: *mut usize,
}

/// The word of a table at which its functions begin.
const FIRST_FUNCTION: usize = 2;

/// Defines a wrapper for each function, by its table and its index there, and `wrap_all`, which
/// installs them. In a wrapper's body, the first name is the function that it replaced.
macro_rules! wrappers {
    ($($table:ident[$index:literal] $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {
        /// # Safety
        /// The tables are HSA's.
        unsafe fn wrap_all(tables: &Tables) {$({
            static REAL: AtomicUsize = AtomicUsize::new(0);
            unsafe extern "C" fn wrapper($($argument: $type),*) -> Status {
                type Function = unsafe extern "C" fn($($type),*) -> Status;
                // SAFETY: the type is that of the table's entry, and the caller keeps the contract
                // of HSA's function.
                unsafe {
                    let $name = mem::transmute::<usize, Function>(REAL.load(Relaxed));
                    $body
                }
            }
            // SAFETY: HSA only ever appends to its tables, and every release has this entry.
            let entry = unsafe { &mut *tables.$table.add(FIRST_FUNCTION + $index) };
            REAL.store(mem::replace(entry, wrapper as *const () as usize), Relaxed);
        })*}
    };
}

wrappers! {
    core[33] hsa_memory_allocate(region: u64, size: usize, start: *mut u64) {
        allocated(hsa_memory_allocate(region, padded(size), start), start, size)
    }
    amd[13] hsa_amd_memory_pool_allocate(pool: u64, size: usize, flags: u32, start: *mut u64) {
        allocated(hsa_amd_memory_pool_allocate(pool, padded(size), flags, start), start, size)
    }
    // The record changes first, since another thread may get the address as soon as it is free.
    core[34] hsa_memory_free(start: u64) {
        allocations::free(start);
        hsa_memory_free(start)
    }
    amd[14] hsa_amd_memory_pool_free(start: u64) {
        allocations::free(start);
        hsa_amd_memory_pool_free(start)
    }
    // These two hide the padding from the program.
    amd[28] hsa_amd_pointer_info(address: u64, info: *mut PointerInfo, a: usize, b: usize, c: usize) {
        let status = hsa_amd_pointer_info(address, info, a, b, c);
        if status == SUCCESS && (*info).filled as usize >= size_of::<PointerInfo>() {
            let size = allocations::size_of((*info).start);
            let is_padded = |&size: &u64| padded(size as usize) as u64 == (*info).size;
            (*info).size = size.filter(is_padded).unwrap_or((*info).size);
        }
        status
    }
    amd[30] hsa_amd_ipc_memory_create(start: u64, size: usize, handle: usize) {
        let own = allocations::size_of(start).map_or(0, |size| size as usize);
        let is_whole = size == own || size == own.next_multiple_of(PAGE);
        let is_padded = is_whole && padded(own) != own;
        hsa_amd_ipc_memory_create(start, if is_padded { padded(own) } else { size }, handle)
    }
    core[120] hsa_executable_load_agent_code_object(
        executable: u64, agent: u64, reader: u64, options: usize, loaded: *mut u64
    ) {
        let mut own = 0;
        let loaded = if loaded.is_null() { &raw mut own } else { loaded };
        let status =
            hsa_executable_load_agent_code_object(executable, agent, reader, options, loaded);
        if status == SUCCESS {
            code::add(describe(executable, *loaded));
        }
        status
    }
    core[84] hsa_executable_destroy(executable: u64) {
        code::remove(executable);
        hsa_executable_destroy(executable)
    }
}

/// The start of `hsa_amd_pointer_info_t`.
#[repr(C)]
struct PointerInfo {
    filled: u32,
    kind: u32,
    start: u64,
    host_start: u64,
    size: u64,
}

/// `hsa_ven_amd_loader_loaded_code_object_get_info`.
static CODE_INFO: AtomicUsize = AtomicUsize::new(0);

#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(tables: &Tables, _: u64, _: u64, _: *const *const c_char) -> bool {
    type GetExtension = unsafe extern "C" fn(u16, u16, usize, &mut [usize; 5]) -> Status;
    const GET_EXTENSION: usize = 98;
    const LOADER_EXTENSION: u16 = 0x201;
    if !is_wanted() {
        return true;
    }
    // HSA may have been shut down and started again.
    allocations::clear();
    code::clear();
    let mut loader = [0; 5];
    // SAFETY: HSA passes its tables, and this entry is `hsa_system_get_major_extension_table`.
    unsafe {
        let get: GetExtension = mem::transmute(*tables.core.add(FIRST_FUNCTION + GET_EXTENSION));
        if get(LOADER_EXTENSION, 1, size_of_val(&loader), &mut loader) != SUCCESS {
            fatal(format!(
                "this HSA is too old for the sanitizer: set {SWITCH}=0"
            ));
        }
        CODE_INFO.store(loader[4], Relaxed);
        wrap_all(tables);
    }
    true
}

pub fn is_wanted() -> bool {
    let value = env::var_os(SWITCH).unwrap_or_default();
    match value.to_string_lossy().trim().to_lowercase().as_str() {
        "" | "1" | "on" | "true" | "yes" => env::var_os("ROCM_SIM_ROOT").is_some(),
        "0" | "off" | "false" | "no" => false,
        _ => fatal(format!("{SWITCH} is {value:?}, but must be 0 or 1")),
    }
}

/// The size to ask HSA for, so that a red zone follows the allocation. An allocation that is not
/// carved out of a block needs none, as HSA leaves an unmapped page after it.
fn padded(size: usize) -> usize {
    static CARVES: LazyLock<bool> =
        LazyLock::new(|| env::var("HSA_DISABLE_FRAGMENT_ALLOCATOR").as_deref() != Ok("1"));
    let is_carved = *CARVES && (1..=BLOCK - RED_ZONE).contains(&size);
    match is_carved && size.next_multiple_of(PAGE) - size < RED_ZONE {
        true => size + RED_ZONE,
        false => size,
    }
}

/// # Safety
/// If the status is success, `start` points to the address of a new allocation.
unsafe fn allocated(status: Status, start: *const u64, size: usize) -> Status {
    if status == SUCCESS {
        // SAFETY: the caller's promise.
        allocations::add(unsafe { *start }, size as u64);
    }
    status
}

/// # Safety
/// `loaded` is a code object that this thread has just loaded.
unsafe fn describe(executable: u64, loaded: u64) -> Code {
    type GetInfo = unsafe extern "C" fn(u64, u32, &mut u64) -> Status;
    // Values of `hsa_ven_amd_loader_loaded_code_object_info_t`, each for a 64-bit answer.
    let [file, file_size, load_delta, start, size] = [5, 6, 8, 9, 10].map(|attribute| {
        let mut value = 0;
        // SAFETY: `OnLoad` stored a function of this type.
        unsafe {
            mem::transmute::<usize, GetInfo>(CODE_INFO.load(Relaxed))(loaded, attribute, &mut value)
        };
        value
    });
    // SAFETY: the reader, which holds the file in memory, outlives the call that loads it.
    let file = unsafe { slice::from_raw_parts(file as *const u8, file_size as usize) };
    let is_amds = is_called_by_amd_library() || contains(file, HIPS_OWN_KERNEL);
    Code {
        executable,
        range: start..start + size,
        load_delta,
        file: (!is_amds && contains(file, b".debug_line")).then(|| file.to_vec()),
        is_amds,
    }
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    let (from, wanted) = (bytes.as_ptr().cast(), part.as_ptr().cast());
    // SAFETY: each pointer comes with its length.
    !unsafe { libc::memmem(from, bytes.len(), wanted, part.len()) }.is_null()
}

/// HIP loads a library's kernels when the library first uses one, so it is on the call stack.
fn is_called_by_amd_library() -> bool {
    let mut frames: [*mut c_void; 64] = [null_mut(); 64];
    // SAFETY: the array has the length given.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) };
    frames[..count as usize].iter().any(|&frame| {
        // SAFETY: zeros are a valid `Dl_info`, and on success its file name is a C string.
        let path = unsafe {
            let mut info: libc::Dl_info = mem::zeroed();
            (libc::dladdr(frame, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))
        };
        let name =
            path.and_then(|path| path.to_str().ok()?.rsplit('/').next()?.strip_prefix("lib"));
        name.is_some_and(|name| AMD_LIBRARIES.split(' ').any(|amds| name.starts_with(amds)))
    })
}
