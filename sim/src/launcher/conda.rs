//! Downloads a ROCm installation from conda-forge.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::host;

/// The first conda client on the search path.
pub fn client() -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(|name| which::which(name).ok())
}

/// Installs `packages` into `dir`, and uses `scratch` for downloads.
pub fn fetch(packages: &[&str], dir: &Path, scratch: &Path) -> Result<()> {
    let client = client().context("it needs micromamba, mamba or conda on PATH")?;
    host::run(
        host::command(client)
            .env("MAMBA_ROOT_PREFIX", scratch)
            .env("CONDA_PKGS_DIRS", scratch.join("pkgs"))
            .env("CONDA_REGISTER_ENVS", "false")
            .env("MAMBA_REGISTER_ENVS", "false")
            .args(["create", "--yes", "--override-channels"])
            .args(["--channel", "conda-forge", "--prefix"])
            .arg(dir)
            .args(packages),
    )
}
