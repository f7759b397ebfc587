//! A sum in shared memory (LDS), repeated until one value is left, and timed with events.

use rocm_safe::hip::{self, Device, LaunchConfig};

const SOURCE: &str = r#"
extern "C" __global__ void sum_blocks(const unsigned* in, unsigned* out, size_t n) {
    extern __shared__ unsigned partial[];
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    partial[threadIdx.x] = i < n ? in[i] : 0;
    for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) out[blockIdx.x] = partial[0];
}"#;

const BLOCK_SIZE: u32 = 256;

fn main() -> anyhow::Result<()> {
    let device = Device::new(0)?;
    let module = device.load_module(hip::compile(SOURCE, device.target()?)?)?;
    let sum_blocks = module.function("sum_blocks")?;
    let stream = device.create_stream()?;

    let numbers: Vec<u32> = (1..=10_000).collect();
    let mut values = stream.upload(&numbers)?;
    let start = stream.record_event()?;
    while values.len() > 1 {
        let config = LaunchConfig::for_elements(values.len(), BLOCK_SIZE)?
            .with_shared_bytes(BLOCK_SIZE as usize * size_of::<u32>());
        let mut sums = stream.alloc::<u32>(config.grid().x() as usize)?;
        // SAFETY: the kernel reads `n` elements, writes one for each block, and has an element of
        // shared memory for each thread.
        unsafe { sum_blocks.launch(&stream, config, (&values, &mut sums, values.len()))? };
        // The old buffer is dropped here, and its drop waits for the kernel that reads it.
        values = sums;
    }
    let time = stream.record_event()?.duration_since(&start)?;

    let total = stream.download(&values)?[0];
    anyhow::ensure!(
        total == numbers.iter().sum::<u32>(),
        "the GPU and the CPU disagree"
    );
    println!("the sum of 1 to 10000 is {total}, found in {time:?}");
    Ok(())
}
