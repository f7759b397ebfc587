//! Compiles HIP kernels in a build script, and generates a typed Rust method for each.
//!
//! Add this crate to `[build-dependencies]`, and `rocm-safe` to `[dependencies]`. In `build.rs`:
//!
//! ```no_run
//! # let directory = tempfile::tempdir()?;
//! # std::env::set_current_dir(&directory)?;
//! # std::fs::create_dir("src")?;
//! # std::fs::write("src/kernels.hip", "__global__ void clear(float* x) { x[TILE] = 0; }")?;
//! rocm_safe_build::Build::new("src/kernels.hip")
//!     .targets(["gfx90a", "gfx1100"])
//!     .define("TILE", 16)
//!     .generate("src/kernels.rs");
//! # assert!(std::fs::read_to_string("src/kernels.rs")?.contains("pub unsafe fn clear("));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! That writes the module `src/kernels.rs`, and beside it `kernels.hipfb`, the machine code that the
//! module embeds. The module has a struct `Kernels`, with a method for each kernel.
//! [rocm-safe's tutorial](rocm_safe) shows it in use. Call [`Build`] once for each `.hip` file.
//!
//! **Commit both files.** They record a fingerprint of the source, its headers and the settings.
//! While that matches, the build script compiles nothing and writes nothing, so your crate builds
//! on docs.rs and on machines with no ROCm. When it does not match, the script needs ROCm, but no
//! GPU. To compile again with a newer ROCm, delete either file.
//!
//! On a GPU that is not among the targets, `Kernels::load` compiles the source with hiprtc. For
//! that, the module also embeds the source and its headers.
//!
//! # Types
//!
//! | C++ parameter | Rust parameter |
//! |---|---|
//! | `const T*` | `&` to a buffer or a view of `T`, or to an `Option` of one |
//! | `T*` | `&mut` to the same |
//! | `void*`, `char*`, or a pointer to an incomplete type | The same, with elements of any type |
//! | `int`, `float`, `size_t`, `bool` and so on | `i32`, `f32`, `usize`, `bool`. In memory, `bool` is `u8` |
//! | An enum | The integer that it is stored as |
//! | `__half`, `__hip_bfloat16` | `half::f16`, `half::bf16`. Add `half` with its feature `bytemuck` |
//! | `float4`, `int[2]` | `[f32; 4]`, `[i32; 2]` |
//! | A struct | A generated `#[repr(C)]` struct, whose size and offsets are asserted |
//! | A pointer in a struct or a buffer | `DeviceAddress` |
//! | A union, or bit fields | Bytes |
//!
//! A C++ kernel such as `math::scale<float>` gets the method `math_scale_float`. The comment above a
//! kernel becomes the documentation of its method.

#![forbid(unsafe_code)]

mod build;
mod bundle;
mod comments;
mod kernels;
mod module;
mod names;
mod sources;
mod types;

pub use build::Build;
