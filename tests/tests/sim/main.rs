//! The simulated driver itself, under AMD's real libraries.

mod barriers;
mod boards;
mod control;
mod conversions;
mod counters;
mod expressions;
mod faults;
mod files;
mod grid;
mod kernels;
mod matrix;
mod node_file;
mod runtime;
mod sanitizer;
mod triton;
mod tuned;

use rocm_safe::hip::{self, Device, Module, Stream};

const SAXPY: &str = r#"
extern "C" __global__ void saxpy(float a, const float* x, float* y, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}"#;

/// Compiles `source` for a GPU, and gives its module and a new stream.
fn load(ordinal: usize, source: &str) -> (Module, Stream) {
    let device = Device::new(ordinal).unwrap();
    let compiled = hip::compile(source, device.target().unwrap());
    let compiled = compiled.unwrap_or_else(|error| panic!("{error}"));
    (
        device.load_module(&compiled).unwrap(),
        device.create_stream().unwrap(),
    )
}
