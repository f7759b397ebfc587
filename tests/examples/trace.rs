//! Runs a kernel, and writes its trace to standard output as JSON that Perfetto opens.
//!
//! ```text
//! cargo sim run --example trace -- --domains hip_api,kernel_dispatch > trace.json
//! ```

use std::process::ExitCode;

use clap::Parser;
use rocm_safe::hip::{self, Device, LaunchConfig};
use rocm_safe::trace::{self, Session};
use rocm_safe::{ProfilerSetup, Result};

/// Traces a kernel that doubles 1000 numbers.
#[derive(Parser)]
struct Arguments {
    /// What to trace
    #[arg(long, value_name = "LIST", env = "ROCPROFSYS_ROCM_DOMAINS")]
    #[arg(default_value = "hip_api,kernel_dispatch")]
    domains: String,
    /// The name to give the kernel
    #[arg(long, value_name = "NAME", default_value = "twice")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    kernel: String,
    /// List the domains that the library reports, and run nothing
    #[arg(long)]
    list: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    match if arguments.list {
        list()
    } else {
        run(&arguments)
    } {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn list() -> Result<()> {
    // SAFETY: there is no other thread.
    unsafe { ProfilerSetup::new().install() }?;
    let domains = trace::domains()?;
    eprintln!("the domains of {}", domains.library());
    println!("{}", domains.names().join("\n"));
    Ok(())
}

fn run(arguments: &Arguments) -> Result<()> {
    // A domain that is not there fails here, before any work on a GPU.
    // SAFETY: there is no other thread.
    unsafe { ProfilerSetup::new().trace(&arguments.domains).install() }?;

    let device = Device::new(0)?;
    let compiled = hip::compile(&source(&arguments.kernel), device.target()?)?;

    let session = Session::start(&arguments.domains)?;
    let twice = device.load_module(&compiled)?.function(&arguments.kernel)?;
    let stream = device.create_stream()?;
    let mut x = stream.upload(&[1.0_f32; 1000])?;
    let config = LaunchConfig::for_elements(x.len(), 256)?;
    // SAFETY: the kernel takes these types, and stays within the 1000 elements.
    unsafe { twice.launch(&stream, config, (&mut x, 1000_u32)) }?;
    let trace = session.stop()?;

    let (records, dropped) = (trace.records().len(), trace.dropped());
    eprintln!(
        "{records} records from {}, {dropped} dropped",
        trace.backend()
    );
    trace.write_chrome_json(std::io::stdout().lock())
}

/// An assembler label can give a kernel any name. Octal escapes stop the name from being parsed as
/// code.
fn source(name: &str) -> String {
    let label: String = name.bytes().map(|byte| format!("\\{byte:03o}")).collect();
    format!(
        r#"
extern "C" __global__ void kernel(float* x, unsigned n) __asm__("{label}");
extern "C" __global__ void kernel(float* x, unsigned n) {{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= 2;
}}"#
    )
}
