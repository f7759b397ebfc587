//! Runs SAXPY from a file of GPU code, straight on an HSA queue. HIP is never loaded.
//!
//! The file has `extern "C" __global__ void saxpy(float a, const float* x, float* y, unsigned n)`,
//! as `hipcc --genco` compiles it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use rocm_safe::hsa::{self, LaunchConfig};

const N: usize = 1000;

/// Runs SAXPY from a file of GPU code, without HIP.
#[derive(Parser)]
struct Arguments {
    /// A code object or an offload bundle [default: one of ours, for gfx90a or gfx1100]
    file: Option<PathBuf>,
}

fn main() -> Result<()> {
    let file = Arguments::parse().file;
    let gpu = &hsa::gpus()?[0];
    let code = match file {
        Some(file) => std::fs::read(&file).with_context(|| format!("{}", file.display()))?,
        None if gpu.name() == "gfx1100" => {
            include_bytes!("../data/code_objects/kernels-gfx1100.co").into()
        }
        None => include_bytes!("../data/code_objects/kernels-v5.co").into(),
    };
    let saxpy = gpu.load_executable(code)?.function("saxpy")?;

    let pool = gpu.local_pool()?;
    let x = pool.upload(&std::array::from_fn::<_, N, _>(|i| i as f32))?;
    let mut y = pool.upload(&[1.0f32; N])?;

    let queue = gpu.create_queue(1024)?;
    let config = LaunchConfig::for_elements(N, 256)?;
    // SAFETY: the kernel takes these types, and stays within `N` elements.
    unsafe { queue.dispatch(&saxpy, config, (2.0f32, &x, &mut y, N as u32))? };

    let y = y.to_vec()?;
    ensure!(
        (0..N).all(|i| y[i] == 2.0 * i as f32 + 1.0),
        "the result is wrong"
    );
    println!("{}: y = {:?} … {}", gpu.name(), &y[..3], y[N - 1]);

    let maps = std::fs::read_to_string("/proc/self/maps")?;
    for library in ["libhsa-runtime64", "libamdhip64"] {
        println!("{library} is loaded: {}", maps.contains(library));
    }
    Ok(())
}
