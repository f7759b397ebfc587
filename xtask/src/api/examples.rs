//! The released commit's examples, unchanged, on the checkout's crates.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rocm_sim::{DEFAULT_NODE, Machine, Tree};

use super::client::Client;
use crate::read;

/// What they use besides our crates.
const DEPENDENCIES: &str = r#"
anyhow = "1"
clap = { version = "4", default-features = false, features = ["std", "derive", "help"] }
pollster = "0.4"
serde_json = "1"
smashquote = "0.1"
"#;

const TIME_LIMIT_SECONDS: &str = "300";

fn arguments(example: &str) -> &'static [&'static str] {
    match example {
        "monitor" => &["--count=2", "--interval=0.01"],
        "occupancy" => &["--arch=gfx90a", "--vgprs=64", "--sgprs=32", "--block=256"],
        "printf_budget" => &["--threads=65536", r"thread %d is %s\n", "7", "ready"],
        _ => &[],
    }
}

/// Builds and runs each, and gives their number.
pub fn run(released: &Path, current: &Client) -> Result<usize> {
    let mut sources = BTreeMap::new();
    for entry in released.join("tests/examples").read_dir()? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        sources.insert(name.into_owned(), read(&path)?);
    }
    let programs = current.build_examples(&sources, DEPENDENCIES);
    let programs = programs.context("the released examples no longer build")?;
    let mut machine = Machine::new(Tree::chosen()?, DEFAULT_NODE)?;
    machine.add_sdk()?;
    for name in sources.keys() {
        let mut command = machine.command("timeout")?;
        command.arg(TIME_LIMIT_SECONDS).arg(programs.join(name));
        let output = command.args(arguments(name)).output()?;
        ensure!(
            output.status.success() && !output.stdout.is_empty(),
            "the released example {name} ended with {}, or said nothing\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
    }
    Ok(sources.len())
}
