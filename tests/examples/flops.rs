//! Counts the floating-point work of SAXPY with hardware counters.
//!
//! Counters need rocprofiler-sdk. On the simulator, `--sdk` supplies an imitation of it:
//!
//! ```text
//! cargo sim --sdk run --example flops
//! ```

use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use rocm_safe::ProfilerSetup;
use rocm_safe::counters::{CounterSet, Preset};
use rocm_safe::hip::{self, Device, LaunchConfig};
use rocm_safe::system::Gpu;

const SOURCE: &str = r#"
extern "C" __global__ void saxpy(float a, const float* x, float* y, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}"#;

/// Counts the instructions and operations of y = a * x + y.
#[derive(Parser)]
struct Arguments {
    /// The length of x and y
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=1 << 28))]
    elements: u32,
    /// Threads in a block
    #[arg(long, default_value_t = 256)]
    block: u32,
    /// The GPU's HIP ordinal
    #[arg(long, default_value_t = 0)]
    device: usize,
    /// Events to count in place of the usual three, such as SQ_INSTS_VALU:device=0
    events: Vec<String>,
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            let on = |variable| std::env::var_os(variable).is_some();
            if on("ROCM_SIM_ROOT") && !on("ROCM_SAFE_ROCPROFILER_SDK") {
                eprintln!("To use the simulated SDK: cargo sim --sdk run --example flops");
            }
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> anyhow::Result<()> {
    // SAFETY: there is no other thread.
    unsafe { ProfilerSetup::new().counters().install() }?;

    // An event's `device` is HSA's number for the GPU, which can differ from HIP's.
    let device = Device::new(arguments.device)?;
    let index = Gpu::from_hip(device)?.hsa_index()?;
    let index = index.context("HSA does not list the GPU")?;

    let usual = [Preset::FP32_FMA, Preset::FP32_FLOPS, Preset::WAVES];
    let set = match arguments.events.is_empty() {
        true => CounterSet::new(usual.map(|preset| preset.on(index)))?,
        false => CounterSet::new(&arguments.events)?,
    };

    let n = arguments.elements;
    let config = LaunchConfig::for_elements(n as usize, arguments.block)?;
    let compiled = hip::compile(SOURCE, device.target()?)?;
    let saxpy = device.load_module(&compiled)?.function("saxpy")?;
    let stream = device.create_stream()?;
    let x = stream.upload(&vec![1.0_f32; n as usize])?;
    let mut y = stream.upload(&vec![2.0_f32; n as usize])?;

    // Only the launch is measured: loading and copying run kernels of HIP's own.
    let readings = set.measure_in_passes(|| {
        // SAFETY: the kernel takes these types, and stays within the `n` elements.
        unsafe { saxpy.launch(&stream, config, (3.0_f32, &x, &mut y, n)) }
    })?;
    for reading in readings {
        println!("{}\t{}", reading.event(), reading.value());
    }
    Ok(())
}
