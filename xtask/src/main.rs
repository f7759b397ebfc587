//! `cargo xtask`: generates the raw bindings, and tries the packages from outside the checkout.

mod bindings;
mod dependent;
mod system;
mod unchecked;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Generate the -sys crates from Debian's newest ROCm headers (needs libclang)
    Bindings {
        /// Change nothing; fail if the committed bindings are out of date
        #[arg(long)]
        check: bool,
        /// Use the headers of this ROCm installation: a name that `cargo sim` knows, or a path
        #[arg(long, value_name = "ROCM")]
        rocm: Option<String>,
    },
    /// Build and run a crate outside the checkout that depends on ours: by git URL, and as packaged
    Dependent,
    /// List the checks and tests that these CI logs show were skipped
    Unchecked { logs: Vec<PathBuf> },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Bindings { check, rocm } => bindings::run(check, rocm.as_deref()),
        Task::Dependent => dependent::run(),
        Task::Unchecked { logs } => unchecked::run(&logs),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
