//! Lists the agents, compiles SAXPY, asks for its occupancy, runs it, and checks the result.

use anyhow::{Result, ensure};
use rocm_safe::hip::{self, Device, LaunchConfig};
use rocm_safe::hsa;

const SOURCE: &str = r#"
extern "C" __global__ void saxpy(float a, const float* x, float* y, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}"#;

fn main() -> Result<()> {
    for agent in hsa::agents()? {
        println!("agent: {} ({})", agent.name(), agent.product_name());
    }

    let device = Device::new(0)?;
    let target = device.target()?;
    println!("HIP {}, compiling for {target}", hip::version()?);
    let saxpy = device
        .load_module(hip::compile(SOURCE, target)?)?
        .function("saxpy")?;

    let block_size = 256;
    let blocks = saxpy.active_blocks(block_size, 0)?;
    println!("occupancy: {blocks} blocks of {block_size} threads on a multiprocessor");

    let (a, n) = (2.0f32, 1000u32);
    let x: Vec<f32> = (0..n).map(|i| i as f32).collect();
    let y: Vec<f32> = (0..n).map(|i| (n - i) as f32).collect();
    let stream = device.create_stream()?;
    let device_x = stream.upload(&x)?;
    let mut device_y = stream.upload(&y)?;
    let config = LaunchConfig::for_elements(x.len(), block_size)?;
    // SAFETY: these are the kernel's types, and it stays within `n` elements of each buffer.
    unsafe { saxpy.launch(&stream, config, (a, &device_x, &mut device_y, n))? };
    let result = stream.download(&device_y)?;

    let expected: Vec<f32> = x.iter().zip(&y).map(|(x, y)| a * x + y).collect();
    ensure!(result == expected, "the GPU and the CPU disagree");
    println!("saxpy: all {n} elements match the CPU");
    Ok(())
}
