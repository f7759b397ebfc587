#![doc = include_str!("../README.md")]

mod cache;
mod device;
mod error;
mod gpu;
mod kernels;
mod mailbox;
mod memory;
mod metadata;
mod properties;
mod readback;
mod runtime;
mod server;

pub use device::RocmDevice;
pub use memory::{Resource, Storage};
pub use runtime::RocmRuntime;
pub use server::Server;

/// Burn's back end. `F`, `I` and `B` are the default types of floats, integers and booleans.
#[cfg(feature = "burn")]
pub type Rocm<F = f32, I = i32, B = u8> =
    burn_fusion::Fusion<burn_cubecl::CubeBackend<RocmRuntime, F, I, B>>;
