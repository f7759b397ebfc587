//! Counters and tracing. HIP and HSA are the real ones; rocprofiler-sdk is a stand-in.

mod accidents;
mod any_gpu;
mod counting;
mod domains;
mod examples;
mod hook;
mod kernels;
mod markers;
mod names;
mod presets;
mod sdk_tracing;
mod setup;
mod stand_in;
mod support;
mod traps;
