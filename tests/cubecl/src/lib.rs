//! A kernel for the tests and the benchmark.

use cubecl_core as cubecl;
use cubecl_core::prelude::*;
use cubecl_core::server::Handle;

#[cube(launch)]
fn add_kernel(x: &mut Array<u32>, addend: u32) {
    if ABSOLUTE_POS < x.len() {
        x[ABSOLUTE_POS] += addend;
    }
}

/// Adds `addend` to the first element of `x`.
pub fn add<R: Runtime>(client: &ComputeClient<R>, x: &Handle, addend: u32) {
    assert!(x.size_in_used() >= 4);
    // SAFETY: the handle has an element.
    let x = unsafe { ArrayArg::from_raw_parts(x.clone(), 1) };
    add_kernel::launch(
        client,
        CubeCount::new_single(),
        CubeDim::new_single(),
        x,
        addend,
    );
}

/// Reads the first element of `x`.
pub fn first<R: Runtime>(client: &ComputeClient<R>, x: &Handle) -> u32 {
    u32::from_bytes(&client.read_one_unchecked(x.clone()))[0]
}
