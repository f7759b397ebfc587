//! One simulated machine: a ROCm tree, a fresh copy of a node, and the driver.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{Tree, build_cdylib, cache_dir};

/// The node that is used when none is named.
pub const DEFAULT_NODE: &str = "mi210x2";

/// A simulated machine. Its files are removed when it is dropped.
#[derive(Debug)]
pub struct Machine {
    tree: Tree,
    root: TempDir,
    driver: PathBuf,
    sdk: Option<PathBuf>,
}

impl Machine {
    /// Writes a copy of `node`, and builds the driver if it is out of date.
    pub fn new(tree: Tree, node: &str) -> Result<Self> {
        let node = node.trim().to_ascii_lowercase();
        ensure!(
            crate::nodes::NAMES.contains(&node.as_str()),
            "there is no node {node:?}; the nodes are {}",
            crate::nodes::NAMES.join(", ")
        );
        let root = TempDir::with_prefix("rocm-sim-")?;
        crate::nodes::write(&node, root.path())?;
        Ok(Self {
            tree,
            root,
            driver: build_cdylib("rocm_sim_driver")?,
            sdk: None,
        })
    }

    /// Adds the stand-in for rocprofiler-sdk.
    pub fn add_sdk(&mut self) -> Result<()> {
        self.sdk = Some(build_cdylib("rocprofiler_sdk")?);
        Ok(())
    }

    /// The directory that holds the node's `sys`.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// A command that runs `program` on this machine. The tree's own programs are found first.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut search = self.tree.prefix().join("bin").into_os_string();
        search.push(":");
        search.push(std::env::var_os("PATH").unwrap_or_default());
        let find = |name: &OsStr| {
            which::which_in(name, Some(&search), std::env::current_dir()?)
                .with_context(|| format!("cannot find the program {}", name.display()))
        };
        let program = find(program.as_ref())?;

        let mut command;
        if let Some(loader) = self.tree.loader() {
            command = Command::new(loader);
            command.env_remove("LD_PRELOAD");
            command.args(["--inhibit-cache", "--library-path"]);
            command.arg(self.tree.lib_dir());
            command.arg("--preload").arg(&self.driver);
            // The loader runs only ELF files.
            if let [interpreter, arguments @ ..] = &interpreter(&program)?[..] {
                command.arg(find(interpreter)?).args(arguments);
            }
            command.arg(program);
        } else {
            // LD_PRELOAD splits at spaces, which a checkout's path may have.
            let link = self.root().join("driver.so");
            if !link.exists() {
                std::os::unix::fs::symlink(&self.driver, &link)?;
            }
            command = Command::new(program);
            command.env("LD_PRELOAD", link);
        }

        let comgr_cache = cache_dir()?.join("comgr");
        fs::create_dir_all(&comgr_cache)?;
        command
            .env("ROCM_PATH", self.tree.prefix())
            .env_remove("ROCM_HOME")
            .env_remove("HIP_PATH")
            .env("ROCM_SIM_ROOT", self.root())
            .env("ROCM_SIM_TREE", self.tree.name())
            .env("AMD_COMGR_CACHE_DIR", comgr_cache)
            // The driver has no SDMA engine, so copies must go through kernels.
            .env("HSA_ENABLE_SDMA", "0");
        for (name, path) in [
            ("ROCM_SIM_COMGR", self.tree.comgr()),
            ("ROCM_SAFE_ROCPROFILER_SDK", self.sdk.clone()),
        ] {
            match path {
                Some(path) => command.env(name, path),
                None => command.env_remove(name),
            };
        }
        Ok(command)
    }
}

/// The words of a script's `#!` line, less a leading `env`; nothing for any other file.
fn interpreter(program: &Path) -> Result<Vec<OsString>> {
    let mut line = Vec::new();
    BufReader::new(File::open(program)?.take(256)).read_until(b'\n', &mut line)?;
    let words = String::from_utf8_lossy(line.strip_prefix(b"#!").unwrap_or_default());
    Ok(words
        .split_whitespace()
        .skip_while(|word| word.ends_with("/env") || *word == "-S")
        .map(OsString::from)
        .collect())
}
