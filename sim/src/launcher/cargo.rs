//! Building parts of this workspace on demand.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::host;

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().unwrap_or(package)
}

/// A command for the cargo that started this process. It runs outside the simulator.
pub fn cargo() -> Command {
    host::command(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// Builds the driver or the simulated rocprofiler-sdk, optimised, and returns the library's path.
pub fn build_cdylib(name: &str) -> Result<PathBuf> {
    let package = ["--package=rocm-sim", "--no-default-features"];
    build(&[&package[..], &["--profile=sim", "--example", name]].concat())
}

/// Builds one of the examples and gives the program's path.
pub fn build_example(name: &str) -> Result<PathBuf> {
    // With the whole workspace selected, features match those of `cargo test --workspace`.
    build(&["--workspace", "--example", name])
}

fn build(selection: &[&str]) -> Result<PathBuf> {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    let key = selection.join(" ");
    if let Some(path) = built.get(&key) {
        return Ok(path.clone());
    }
    ensure!(
        workspace().join("Cargo.toml").exists(),
        "a debug build needs its checkout, and {} is gone: install rocm-sim without --debug",
        workspace().display()
    );
    let messages = host::read(
        cargo()
            .current_dir(workspace())
            .args(["build", "--quiet"])
            .arg("--message-format=json-render-diagnostics")
            .args(selection),
    )?;
    // Cargo reports dependencies first, so the last artifact is the one that we asked for.
    let path = messages
        .lines()
        .rev()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .find_map(|message| message["filenames"][0].as_str().map(PathBuf::from))
        .with_context(|| format!("`cargo build {key}` built nothing"))?;
    built.insert(key, path.clone());
    Ok(path)
}
