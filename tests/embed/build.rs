//! Compiles the kernels, if they have changed. Other GPUs than these compile them at run time.

fn main() {
    rocm_safe_build::Build::new("src/kernels.hip")
        .targets(["gfx90a", "gfx1100"])
        .define("WIDTH", 384)
        .define("HEADS", 12)
        .define("TILE", 4)
        .generate("src/generated.rs");
}
