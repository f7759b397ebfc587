//! The CPU time of a 128 × 384 × 384 matrix product on the simulated GPU:
//! `cargo sim bench --bench interpreter [-- DRIVER]`.
//!
//! With the path of another build of the driver, it prints our time divided by that one's, which
//! runs with no sanitizer.

use std::env;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use harness::bench::{ratio, report};
use rocm_safe::hip::{self, Device, LaunchConfig};

const SOURCE: &str = r#"
#define PRODUCT(name) extern "C" __global__ void name(const float* a, const float* b, float* c, int n)
PRODUCT(plain) {
    int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}
PRODUCT(tiled) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int tile = 0; tile < n; tile += 16) {
        left[y][x] = a[row * n + tile + x];
        right[y][x] = b[(tile + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}"#;

/// Set in a child: the kernel that it is to time.
const KERNEL: &str = "INTERPRETER_BENCH_KERNEL";
const ROUNDS: usize = 5;

fn main() -> Result<()> {
    if let Ok(name) = env::var(KERNEL) {
        println!("{}", product(&name)?.as_secs_f64());
        return Ok(());
    }
    let other = env::args().skip(1).find(|word| !word.starts_with("--"));
    for kernel in ["plain", "tiled"] {
        for (suffix, sanitizer) in [("", "0"), ("_sanitized", "1")] {
            let name = format!("{kernel}{suffix}");
            let ours = || in_child(kernel, sanitizer, None);
            let theirs = || in_child(kernel, "0", other.as_deref());
            match other {
                Some(_) => report(&name, ratio(ROUNDS, ours, theirs)),
                None => println!("{name}\t{:.0?}", ours()),
            }
        }
    }
    Ok(())
}

fn in_child(name: &str, sanitizer: &str, driver: Option<&str>) -> Duration {
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .env(KERNEL, name)
        .env("ROCM_SIM_SANITIZER", sanitizer);
    command.envs(driver.map(|path| ("LD_PRELOAD", path)));
    let seconds = harness::stdout(&command.output().unwrap());
    Duration::from_secs_f64(seconds.trim().parse().unwrap())
}

fn product(name: &str) -> Result<Duration> {
    let device = Device::new(0)?;
    let compiled = hip::compile(SOURCE, device.target()?)?;
    let kernel = device.load_module(&compiled)?.function(name)?;
    let stream = device.create_stream()?;
    let a = stream.upload(&vec![0.5f32; 128 * 384])?;
    let b = stream.upload(&vec![3.0f32; 384 * 384])?;
    let mut c = stream.alloc_zeroed::<f32>(128 * 384)?;
    stream.synchronize()?;
    let start = cpu_time();
    let config = LaunchConfig::new((24, 8), (16, 16));
    // SAFETY: the buffers have the sizes that the grid covers.
    unsafe { kernel.launch(&stream, config, (&a, &b, &mut c, 384)) }?;
    // HIP's own wait spins, which would be counted.
    while !stream.is_complete()? {
        std::thread::sleep(Duration::from_millis(5));
    }
    let time = cpu_time() - start;
    assert!(stream.download(&c)?.iter().all(|&sum| sum == 576.0));
    Ok(time)
}

fn cpu_time() -> Duration {
    unsafe extern "C" {
        safe fn clock() -> libc::clock_t;
    }
    Duration::from_micros(clock() as u64)
}
