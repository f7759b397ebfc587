//! `cargo xtask`: regenerates and checks the files that a program makes.

mod api;
mod bindings;
mod coverage;
mod dependent;
mod doc_examples;
mod unchecked;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Add to the raw bindings what Debian's newest headers have (needs libclang)
    Bindings {
        #[command(flatten)]
        mode: Mode,
        /// Take the headers of this tree or installation
        #[arg(long, value_name = "TREE")]
        rocm: Option<String>,
    },
    /// Write each C function's safe wrapper, and the releases that export it, into docs/coverage.md
    /// and the raw crates' docs
    Coverage(Mode),
    /// Check that each function of the safe crate, but for plain getters, is called in its docs
    DocExamples,
    /// Compare the public API with that of the released commit, and run that commit's examples;
    /// this never changes a file
    Api(Mode),
    /// Build and run a crate outside the checkout that depends on ours: by git URL, and as packaged
    Dependent,
    /// List what the steps in these logs of CI left unchecked
    Unchecked { logs: Vec<PathBuf> },
}

#[derive(Args)]
struct Mode {
    /// Change nothing; fail if what is committed no longer holds
    #[arg(long)]
    check: bool,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Bindings { mode, rocm } => bindings::run(mode.check, rocm.as_deref()),
        Task::Coverage(mode) => coverage::run(mode.check),
        Task::DocExamples => doc_examples::run(),
        Task::Api(_) => api::run(),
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

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn write(path: &Path, text: &str) -> Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| std::fs::write(path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn empty_directory(path: PathBuf) -> Result<PathBuf> {
    if path.exists() {
        std::fs::remove_dir_all(&path)?;
    }
    std::fs::create_dir_all(&path)?;
    Ok(path)
}

/// The standard output of a command that must succeed.
fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}
