//! Controls of the simulated driver.
//!
//! [`hold_next`], [`jitter`] and [`stats`] work inside [`Setup::run`](crate::Setup::run), and
//! panic where the driver is not loaded. The other functions are for
//! [`Setup::edit`](crate::Setup::edit).

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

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

/// Keeps one queue from running a kernel, until it is dropped.
#[derive(Debug)]
#[must_use = "dropping a hold releases it"]
pub struct Hold(u64);

/// Stalls the queue that next meets a kernel, before it runs it.
///
/// HIP copies, fills and loads modules with kernels too, and a stream's first use may run one. Of
/// several holds, the oldest catches first. HIP has four queues on a GPU for each priority, so a
/// fifth stream shares a queue, and stalls with it.
pub fn hold_next() -> Hold {
    Hold(call!(c"rocm_sim_hold_next": fn() -> u64,))
}

impl Hold {
    /// Whether a queue is stalled by this hold.
    pub fn is_caught(&self) -> bool {
        call!(c"rocm_sim_is_caught": fn(u64) -> bool, self.0)
    }

    /// Returns once a queue is stalled by this hold.
    ///
    /// # Panics
    /// If no kernel has come after a minute.
    pub fn wait_until_caught(&self) {
        let start = Instant::now();
        while !self.is_caught() {
            assert!(start.elapsed().as_secs() < 60, "no queue met a kernel");
            std::thread::sleep(Duration::from_micros(100));
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        call!(c"rocm_sim_release": fn(u64) -> (), self.0);
    }
}

/// From now on, delays one kernel in four by up to half a millisecond, to expose missing waits.
pub fn jitter(seed: u64) {
    call!(c"rocm_sim_jitter": fn(u64) -> (), seed);
}

/// What the driver holds and has done, over all GPUs.
///
/// HSA cuts small buffers from blocks of 2 MiB that it keeps, unless [`EXACT_ALLOCATIONS`] is set.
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

/// Makes every PCIe link of the node one that cannot carry atomics.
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
