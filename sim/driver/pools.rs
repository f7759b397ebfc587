//! The functions with which a caching allocator, such as `rocm-safe`'s `MemoryPool`, tells the
//! sanitizer how it has divided its memory.

use std::sync::LazyLock;

use crate::queue;
use crate::sanitizer::{allocations, is_wanted};

/// A freed block is told from one that queued kernels still use by what the queues held at the
/// time. That fails if HIP keeps launches in a queue of its own, as it does with this variable off.
static IS_CHECKED: LazyLock<bool> = LazyLock::new(|| {
    let direct = std::env::var("AMD_DIRECT_DISPATCH");
    is_wanted() && direct.map_or(true, |value| value == "1" || value == "true")
});

/// If it is, the allocator should leave a gap after each block, or an overrun is a valid access to
/// the next.
#[unsafe(no_mangle)]
extern "C" fn rocm_sim_sanitizer_is_on() -> bool {
    is_wanted()
}

#[unsafe(no_mangle)]
extern "C" fn rocm_sim_pool_alloc(start: u64, size: u64) {
    if *IS_CHECKED && start.checked_add(size.max(1)).is_some() {
        allocations::add_block(start, size);
    }
}

/// Kernels that have already been launched may still use the block.
#[unsafe(no_mangle)]
extern "C" fn rocm_sim_pool_free(start: u64) {
    if *IS_CHECKED {
        allocations::free_block(start, &queue::backlog());
    }
}
