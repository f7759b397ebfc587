//! `cargo xtask`: regenerates and checks the files that a program makes.

mod bindings;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Regenerate the raw bindings from Debian's newest headers (needs libclang)
    Bindings {
        /// Change nothing; fail if the committed bindings are stale
        #[arg(long)]
        check: bool,
        /// The directory of the unpacked trees
        #[arg(long)]
        trees: PathBuf,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Bindings { check, trees } => bindings::run(check, &trees),
    }
}

/// The root of the checkout.
fn workspace() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn write(path: &Path, text: &str) -> Result<()> {
    std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
