//! One GPU doubles a vector, and another adds one to it.
//!
//! It needs no events: a stream waits automatically for other streams' work on the buffers that it
//! uses.

use anyhow::{Result, bail, ensure};
use rocm_safe::hip::{self, Device, Function, LaunchConfig};

const SOURCE: &str = r#"
extern "C" __global__ void affine(int* x, int scale, int offset, size_t n) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = x[i] * scale + offset;
}"#;

/// Each GPU needs its own module, compiled for its own target.
fn affine_on(device: Device) -> rocm_safe::Result<Function> {
    let compiled = hip::compile(SOURCE, device.target()?)?;
    device.load_module(&compiled)?.function("affine")
}

fn main() -> Result<()> {
    let [first, second, ..] = hip::devices()?[..] else {
        bail!("this example needs two GPUs");
    };
    let (double, increment) = (affine_on(first)?, affine_on(second)?);
    let (first_stream, second_stream) = (first.create_stream()?, second.create_stream()?);

    let mut here = first_stream.upload(&[1, 2, 3, 4])?;
    let n = here.len();
    let mut there = second_stream.alloc::<i32>(n)?;
    let config = LaunchConfig::for_elements(n, 64)?;

    // SAFETY: these are the kernel's types, and it stays within `n` elements.
    unsafe { double.launch(&first_stream, config, (&mut here, 2, 0, n))? };
    // The second stream reads `here`, so it first waits for the kernel above.
    second_stream.copy(&here, &mut there)?;
    // SAFETY: as above.
    unsafe { increment.launch(&second_stream, config, (&mut there, 1, 1, n))? };

    let result = second_stream.download(&there)?;
    ensure!(result == [3, 5, 7, 9], "the GPUs and the CPU disagree");
    println!("{first} and {second} gave {result:?}");
    Ok(())
}
