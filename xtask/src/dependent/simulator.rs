//! Installs `cargo rocm-sim`, deletes its source, and tests a Rust crate and a C program with it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use rocm_sim::{cargo, workspace};
use tempfile::TempDir;

use crate::system::{output, read, write};

/// An installed command, and a user's directory.
pub struct Installed {
    root: TempDir,
    scratch: PathBuf,
}

impl Installed {
    pub fn from_git(repository: &Path, scratch: &Path) -> Result<Self> {
        // Cargo names its clones after the repository, so a unique name makes them safe to delete.
        let source = TempDir::with_prefix("rocm-sim-source-")?;
        let mut clone = Command::new("git");
        clone.args(["clone", "--quiet", "--bare"]);
        output(clone.arg(repository).arg(source.path()))?;
        let url = format!("file://{}", source.path().display());
        let installed = Self::new(&["--git", &url, "rocm-sim"], scratch)?;

        let name = source.path().file_name().unwrap_or_default();
        let home = env::var_os("CARGO_HOME").context("run this through cargo")?;
        let mut deleted = 0;
        for place in ["git/db", "git/checkouts"] {
            for entry in fs::read_dir(Path::new(&home).join(place))? {
                let entry = entry?;
                if (entry.file_name().as_encoded_bytes()).starts_with(name.as_encoded_bytes()) {
                    fs::remove_dir_all(entry.path())?;
                    deleted += 1;
                }
            }
        }
        ensure!(deleted == 2, "cannot find cargo's copies of {url}");
        Ok(installed)
    }

    pub fn from_package(archive: &Path, scratch: &Path) -> Result<Self> {
        let source = TempDir::new()?;
        let mut tar = Command::new("tar");
        tar.args(["--strip-components=1", "-xf"]).arg(archive);
        output(tar.current_dir(&source))?;
        Self::new(&["--path", &source.path().to_string_lossy()], scratch)
    }

    fn new(source: &[&str], scratch: &Path) -> Result<Self> {
        // Otherwise Cargo would reuse what it built from the previous source.
        let clean = [
            "clean",
            "--quiet",
            "--release",
            "--package=rocm-sim",
            "--target-dir",
        ];
        output(cargo().current_dir(workspace()).args(clean).arg(scratch))?;
        let root = TempDir::new()?;
        output(
            cargo()
                .current_dir(&root)
                .args(["install", "--quiet", "--locked", "--root=."])
                .args(source)
                .env("CARGO_TARGET_DIR", scratch)
                // Builds the command faster. The driver is optimised regardless.
                .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")
                .env("PATH", search_path(root.path())?),
        )?;
        let scratch = scratch.to_owned();
        Ok(Self { root, scratch })
    }

    /// The command `cargo rocm-sim WORDS`.
    fn command(&self, words: &str) -> Result<Command> {
        let mut command = cargo();
        command
            .current_dir(&self.root)
            .arg("rocm-sim")
            .args(words.split(' '))
            .env("CARGO_TARGET_DIR", &self.scratch)
            .env("PATH", search_path(self.root.path())?);
        Ok(command)
    }

    /// `dependencies` are the last lines of the crate's manifest.
    pub fn check(&self, dependencies: &str) -> Result<()> {
        let place = |name: &str| self.root.path().join(name);
        let sample = |name: &str| read(&workspace().join("tests/dependent").join(name));
        let package = "[package]\nname = \"user\"\nedition = \"2024\"\n\n[dependencies]";
        write(&place("Cargo.toml"), &format!("{package}\n{dependencies}"))?;
        write(&place("src/lib.rs"), &sample("lib.rs")?)?;
        let said = output(&mut self.command("test --quiet")?)?;
        let passes = said.matches("ok. 1 passed").count();
        ensure!(passes == 2, "a test and a doctest should pass: {said}");
        names_the_kernel(self.command("test --quiet --lib -- --ignored")?)?;
        // It fails unless the stand-in is a library that loads.
        write(&place("sdk.sh"), "ldd \"$ROCM_SAFE_ROCPROFILER_SDK\"")?;
        output(&mut self.command("--sdk exec sh sdk.sh")?)?;

        // The manual's recipe. trixie is the only frozen installation that has HIP's headers.
        write(&place("main.c"), &sample("main.c")?)?;
        output(&mut self.command(
            "--rocm trixie exec cc main.c -o main \
             -D__HIP_PLATFORM_AMD__ -lamdhip64 -Wl,--allow-shlib-undefined",
        )?)?;
        let said = output(&mut self.command("--rocm trixie exec ./main twice")?)?;
        ensure!(said == "2 4 6\n", "the C program said: {said}");
        names_the_kernel(self.command("--rocm trixie exec ./main scribble")?)
    }
}

/// Cargo searches its own `bin` for subcommands first, unless `PATH` lists that directory later.
fn search_path(root: &Path) -> Result<std::ffi::OsString> {
    let own = env::var_os("CARGO_HOME").map(|home| Path::new(&home).join("bin"));
    let rest = env::var_os("PATH").unwrap_or_default();
    let all = [root.join("bin")]
        .into_iter()
        .chain(env::split_paths(&rest));
    Ok(env::join_paths(all.chain(own))?)
}

fn names_the_kernel(mut command: Command) -> Result<()> {
    let output = command.output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    let fault = said.split_once("rocm-sim: ").unwrap_or_default().1;
    ensure!(
        !output.status.success() && fault.contains("`scribble`"),
        "a write out of bounds should fail and name its kernel: {said}"
    );
    Ok(())
}
