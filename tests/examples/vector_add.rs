//! The smallest program: compile a kernel, give it two vectors, and fetch their sum.

use rocm_safe::hip::{self, Device, LaunchConfig};

const SOURCE: &str = r#"
extern "C" __global__ void add(const float* a, const float* b, float* sum, size_t n) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) sum[i] = a[i] + b[i];
}"#;

fn main() -> anyhow::Result<()> {
    let device = Device::new(0)?;
    let compiled = hip::compile(SOURCE, device.target()?)?;
    let add = device.load_module(&compiled)?.function("add")?;

    // All work goes on a stream, and happens in the order that it was put there.
    let stream = device.create_stream()?;
    let a = stream.upload(&[1.0f32, 2.0, 3.0, 4.0])?;
    let b = stream.upload(&[10.0f32, 20.0, 30.0, 40.0])?;
    let mut sum = stream.alloc_zeroed::<f32>(a.len())?;

    // The arguments are a tuple: `&` for what the kernel reads, `&mut` for what it writes.
    let config = LaunchConfig::for_elements(a.len(), 256)?;
    // SAFETY: these are the kernel's types, and it stays within `n` elements of each buffer.
    unsafe { add.launch(&stream, config, (&a, &b, &mut sum, a.len()))? };

    println!("{:?}", stream.download(&sum)?);
    Ok(())
}
