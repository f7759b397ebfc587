//! A stand-in for the amdgpu kernel driver, preloaded under AMD's unmodified libraries.
//!
//! `$ROCM_SIM_ROOT` holds the node: `sys/` and `cpuinfo`. Without it, every call passes through.

mod files;
mod paths;
