//! `cargo xtask`: regenerates and checks the files that a program makes.

mod api;
mod bindings;
mod coverage;
mod dependent;

use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Regenerate the raw bindings from Debian's newest headers (needs libclang)
    Bindings(Mode),
    /// Regenerate docs/coverage.md: each C function's safe wrapper, and the releases that export it
    Coverage(Mode),
    /// Record the public API of the published crates in xtask/api
    Api(Mode),
    /// Build and run a crate outside the checkout that depends on ours: by git URL, and as packaged
    Dependent,
}

#[derive(Args)]
struct Mode {
    /// Change nothing; fail if what is committed no longer holds
    #[arg(long)]
    check: bool,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Bindings(mode) => bindings::run(mode.check),
        Task::Coverage(mode) => coverage::run(mode.check),
        Task::Api(mode) => api::run(mode.check),
        Task::Dependent => dependent::run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn write(path: &Path, text: &str) -> Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| std::fs::write(path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// The standard output of a command that must succeed.
fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}
