//! Running the machine's own programs, outside any simulated node.

use std::ffi::OsStr;
use std::io;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// A command that does not inherit the simulated driver, should we be running on it.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    if std::env::var_os("ROCM_SIM_ROOT").is_some() {
        command.env_remove("LD_PRELOAD").env_remove("ROCM_SIM_ROOT");
    }
    command
}

/// Runs `command` with its progress on standard error: standard output is the user's program's.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command
        .stdin(Stdio::null())
        .stdout(io::stderr())
        .status()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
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
