//! Occupancy.

mod calculator;
mod device;
mod example;

/// Whether none of HIP's miscounts, which the module `occupancy` lists, applies to a kernel.
fn hip_counts_rightly(processor: &str, [vgprs, sgprs, shared]: [u32; 3], wgp_mode: bool) -> bool {
    let registers = match processor {
        "gfx90a" | "gfx942" => sgprs <= 80,
        // HIP counts 8 of a SIMD's 10 wave slots.
        "gfx906" => sgprs <= 80 && vgprs > 28,
        "gfx1030" => vgprs <= 64 || vgprs.next_multiple_of(8).is_multiple_of(16),
        _ => vgprs <= 64,
    };
    registers && (shared <= 1 || shared > 65_536 || shared == 65_536 && !wgp_mode)
}
