//! Prints what a bug report needs. It is useful with no ROCm at all.
//!
//! ```text
//! cargo run --example doctor
//! ```

use clap::Parser;

/// Reports on ROCm's libraries, the driver, the visibility masks and each GPU.
#[derive(Parser)]
struct Arguments {
    /// Examine this installation, whatever ROCM_PATH says
    #[arg(long, value_name = "DIR")]
    rocm: Option<std::path::PathBuf>,
}

fn main() -> std::process::ExitCode {
    if let Some(Err(error)) = Arguments::parse().rocm.map(rocm_safe::set_rocm_path) {
        eprintln!("error: {error}");
        return std::process::ExitCode::FAILURE;
    }
    // This only loads rocprofiler-sdk, if there is one, so that the report can ask it.
    // SAFETY: there is no other thread yet.
    if let Err(error) = unsafe { rocm_safe::ProfilerSetup::new().install() } {
        println!("rocprofiler-sdk cannot be set up: {error}\n");
    }
    print!("{}", rocm_safe::system::report());
    std::process::ExitCode::SUCCESS
}
