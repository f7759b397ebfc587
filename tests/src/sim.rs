//! Controls of the simulated driver.
//!
//! [`hold_next`], [`jitter`] and [`stats`] work inside [`Setup::run`](crate::Setup::run), and
//! panic where the driver is not loaded. The other functions are for
//! [`Setup::edit`](crate::Setup::edit).

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::fs;
use std::path::Path;

pub use rocm_sim::Hold;

/// Calls one of the driver's functions.
macro_rules! call {
    ($name:literal: fn($($type:ty),*) -> $result:ty, $($argument:expr),*) => {{
        // SAFETY: the name is a C string, and the type is the one in the driver's `control.rs`.
        let function = unsafe {
            let address = libc::dlsym(libc::RTLD_DEFAULT, $name.as_ptr());
            std::mem::transmute::<*mut c_void, Option<extern "C" fn($($type),*) -> $result>>(address)
        };
        function.expect("this runs only on the simulated driver")($($argument),*)
    }};
}

/// [`rocm_sim::hold_next`].
pub fn hold_next() -> Hold {
    rocm_sim::hold_next().unwrap()
}

/// [`rocm_sim::jitter`].
pub fn jitter(seed: u64) {
    rocm_sim::jitter(seed).unwrap();
}

/// The driver's allocations and finished kernels, summed over all GPUs.
///
/// HSA carves small buffers out of 2 MiB blocks that it keeps, unless [`EXACT_ALLOCATIONS`] is set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Stats {
    /// Live allocations, the runtime's own and pinned host memory included.
    pub allocations: u64,
    /// Their size.
    pub bytes: u64,
    /// Kernels that have finished, HIP's own included.
    pub dispatches: u64,
}

/// With this variable set to `1`, each buffer is an allocation of its own: [`stats`] counts it,
/// and a kernel that uses it after it was freed faults.
pub const EXACT_ALLOCATIONS: &str = "HSA_DISABLE_FRAGMENT_ALLOCATOR";

/// The driver's figures at this moment.
pub fn stats() -> Stats {
    call!(c"rocm_sim_stats": fn() -> Stats,)
}

/// How often the waves of finished kernels executed each mnemonic on the GPU with this KFD
/// `gpu_id`. The entry `waves` counts the waves.
pub fn executed(gpu_id: u32) -> BTreeMap<String, u64> {
    type Counts = BTreeMap<String, u64>;
    type Each = extern "C" fn(*const c_char, u64, &mut Counts);
    extern "C" fn each(mnemonic: *const c_char, count: u64, counts: &mut Counts) {
        // SAFETY: the driver passes a C string.
        let mnemonic = unsafe { CStr::from_ptr(mnemonic) };
        counts.insert(mnemonic.to_string_lossy().into_owned(), count);
    }
    let mut counts = Counts::new();
    call!(c"rocm_sim_executed": fn(u32, Each, &mut Counts) -> (), gpu_id, each, &mut counts);
    counts
}

/// Sends a notification to the listeners of the GPU with this KFD `gpu_id`. `event` is KFD's number
/// for it: 1 a VM fault, 2 thermal throttling, 3 and 4 the start and end of a reset.
pub fn notify(gpu_id: u32, event: u32, text: &CStr) {
    call!(c"rocm_sim_notify": fn(u32, u32, *const c_char) -> (), gpu_id, event, text.as_ptr());
}

/// Removes support for atomics from every PCIe link of the simulated machine.
pub fn remove_pcie_atomics(root: &Path) {
    // The link's flags: enabled (1), no 32-bit atomics (4), no 64-bit atomics (8).
    let (with, without) = ("\nflags 1\n", "\nflags 13\n");
    let entries = |directory: &Path| {
        let entries = fs::read_dir(directory).expect("the node has a KFD topology");
        entries.map(|entry| entry.expect("the topology is readable").path())
    };
    let nodes = entries(&root.join("sys/devices/virtual/kfd/kfd/topology/nodes"));
    for link in nodes.flat_map(|node| entries(&node.join("io_links"))) {
        let file = link.join("properties");
        let text = fs::read_to_string(&file).expect("a link has properties");
        if text.lines().any(|line| line == "type 2") {
            assert!(text.contains(with), "{} has other flags", file.display());
            fs::write(&file, text.replace(with, without)).expect("the node is writable");
        }
    }
}
