//! Builds the driver and the simulated rocprofiler-sdk, to embed them in an installed command.
//!
//! On stable cargo, one target cannot depend on another's shared library, so this script runs cargo
//! again. Debug builds in the checkout skip that. There the launcher builds the two libraries on
//! demand, so changing them rebuilds no test.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const TARGET: &str = "x86_64-unknown-linux-gnu";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rustc-check-cfg=cfg(embedded)");
    println!("cargo::rerun-if-changed=build.rs");
    let packaged = Path::new("Cargo.toml.orig").exists();
    let installing = cfg!(feature = "command") && env::var("PROFILE")? == "release";
    if !(cfg!(feature = "launcher") && (packaged || installing)) {
        return Ok(());
    }
    if env::var("TARGET")? != TARGET {
        return Err(format!("rocm-sim runs only on {TARGET}").into());
    }
    // docs.rs builds without a network, and does not need the driver.
    if env::var_os("DOCS_RS").is_some() {
        return Ok(());
    }

    let out = PathBuf::from(env::var("OUT_DIR")?);
    let manifest = match packaged {
        true => own_workspace(&out.join("source"))?,
        false => "Cargo.toml".into(),
    };
    let directory = out.join("target");
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--locked", "--release", "--no-default-features"])
        .args(["--example=rocm_sim_driver", "--example=rocprofiler_sdk"])
        .args(["--target", TARGET, "--manifest-path"])
        .arg(manifest)
        .env("CARGO_TARGET_DIR", &directory)
        .env("CARGO_BUILD_BUILD_DIR", &directory)
        .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "2")
        .env("CARGO_PROFILE_RELEASE_PANIC", "abort")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("cannot build the simulated driver".into());
    }
    let built = directory.join(TARGET).join("release/examples");
    println!("cargo::rustc-env=ROCM_SIM_BUILT={}", built.display());
    println!("cargo::rustc-cfg=embedded");
    for source in ["driver", "sdk", "src", "Cargo.toml"] {
        println!("cargo::rerun-if-changed={source}");
    }
    Ok(())
}

/// Mirrors the package in `directory` with symbolic links, and adds `[workspace]` to its manifest.
/// Otherwise cargo refuses to build a package that was unpacked or vendored inside another
/// workspace.
fn own_workspace(directory: &Path) -> io::Result<PathBuf> {
    if directory.exists() {
        fs::remove_dir_all(directory)?;
    }
    fs::create_dir(directory)?;
    for entry in fs::read_dir(env::current_dir()?)? {
        let entry = entry?;
        if !["Cargo.toml", "target"]
            .map(Into::into)
            .contains(&entry.file_name())
        {
            std::os::unix::fs::symlink(entry.path(), directory.join(entry.file_name()))?;
        }
    }
    let manifest = directory.join("Cargo.toml");
    fs::write(
        &manifest,
        fs::read_to_string("Cargo.toml")? + "\n[workspace]\n",
    )?;
    Ok(manifest)
}
