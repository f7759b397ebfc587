//! Runs the host's programs, such as apt and cargo, outside the simulator.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

/// A command that does not inherit the simulated driver, even if this process has it loaded.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    if env::var_os("ROCM_SIM_ROOT").is_some() {
        for name in ["LD_PRELOAD", "LD_AUDIT", "ROCM_SIM_ROOT", "ROCM_SIM_LOADER"] {
            command.env_remove(name);
        }
    }
    command
}

/// Runs `command` silently. If it fails, the error has all that it printed.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let Output {
        status,
        stdout,
        stderr,
    } = (command.output()).with_context(|| format!("cannot run {program}"))?;
    ensure!(
        status.success(),
        "{program} failed ({status}):\n{}",
        String::from_utf8_lossy(&[stdout, stderr].concat()).trim_end()
    );
    Ok(())
}

/// Runs `command` and returns its standard output.
pub fn read(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    let status = output.status;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The search path in the environment variable `variable`, with `first` put in front.
pub fn search_path(first: &Path, variable: &str) -> Result<OsString> {
    let rest = env::var_os(variable).filter(|rest| !rest.is_empty());
    let rest = rest.iter().flat_map(env::split_paths);
    env::join_paths([first.to_owned()].into_iter().chain(rest))
        .with_context(|| format!("{} cannot be part of {variable}", first.display()))
}
