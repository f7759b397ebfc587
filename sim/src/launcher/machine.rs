//! One simulated machine: a ROCm installation, a fresh copy of the machine's files, and the driver.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{Tree, cache_dir, host, parts};

/// The machine that is simulated when `--node` is not given.
pub const DEFAULT_NODE: &str = "mi210x2";

/// The variable that tells AMD's compiler where to keep compiled kernels.
const COMGR_CACHE: &str = "AMD_COMGR_CACHE_DIR";

/// Environment variables for RCCL, which apply unless the user has set them.
const RCCL_DEFAULTS: [(&str, &str); 4] = [
    // Each channel is a workgroup that spins in the interpreter.
    ("NCCL_MAX_NCHANNELS", "1"),
    // RCCL's RAS service listens on a fixed port, for which parallel tests would compete.
    ("NCCL_RAS_ENABLE", "0"),
    ("RCCL_MSCCL_ENABLE", "0"),
    ("RCCL_MSCCLPP_ENABLE", "0"),
];

/// A simulated machine. Its files are removed when it is dropped.
#[derive(Debug)]
pub struct Machine {
    tree: Tree,
    root: TempDir,
    driver: PathBuf,
    sdk: Option<PathBuf>,
}

impl Machine {
    /// Creates the files of the machine `node`, which is a built-in name or the path of a
    /// description. Also builds the driver if it is out of date.
    pub fn new(tree: Tree, node: &str) -> Result<Self> {
        let root = TempDir::with_prefix("rocm-sim-")?;
        ensure!(
            !root.path().to_string_lossy().contains([' ', ':']),
            "LD_PRELOAD cannot name a file in {}: set TMPDIR to a path with no space or colon",
            env::temp_dir().display()
        );
        crate::nodes::write(node, root.path())?;
        Ok(Self {
            tree,
            driver: parts::DRIVER.place(root.path())?,
            root,
            sdk: None,
        })
    }

    /// Adds the simulated rocprofiler-sdk.
    pub fn add_sdk(&mut self) -> Result<()> {
        self.sdk = Some(parts::SDK.place(self.root())?);
        Ok(())
    }

    /// The machine's directory, which contains its `sys`.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// A command that runs `program`, and its children, on this machine. `program` is looked up in
    /// the ROCm installation's `bin` first.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let program = program.as_ref();
        let mut search = self.tree.prefix().join("bin").into_os_string();
        search.extend([":".into(), self.tree.program_path()?]);
        let program = which::which_in(program, Some(search), env::current_dir()?)
            .with_context(|| format!("cannot find the program {}", program.display()))?;
        let mut command = host::command(program);
        self.tree.offer_to(&mut command)?;
        // The installation's `bin` goes last, so its `openssl` or `tput` does not hide the host's.
        let mut path = self.tree.program_path()?;
        path.extend([OsStr::new(":"), self.tree.prefix().join("bin").as_os_str()]);
        command.env("PATH", path);

        // Keep the user's preloads in front, as a sanitizer needs. But if we are already on the
        // simulator, they include another machine's driver, so drop them.
        let mut preload = OsString::new();
        if let (Some(theirs), None) = (env::var_os("LD_PRELOAD"), env::var_os("ROCM_SIM_ROOT")) {
            preload.extend([theirs, ":".into()]);
        }
        preload.push(&self.driver);
        let libraries = host::search_path(&self.tree.runtime_dir()?, "LD_LIBRARY_PATH")?;
        if let Some(loader) = self.tree.loader() {
            command.env("LD_AUDIT", &self.driver);
            command.env("ROCM_SIM_LOADER", loader);
        }

        if env::var_os(COMGR_CACHE).is_none_or(|theirs| theirs.is_empty()) {
            let ours = cache_dir()?.join("comgr");
            fs::create_dir_all(&ours)?;
            command.env(COMGR_CACHE, ours);
        }
        command
            .env("LD_PRELOAD", preload)
            .env("LD_LIBRARY_PATH", libraries)
            .env("ROCM_SIM_ROOT", self.root())
            .env("ROCM_SIM_TREE", self.tree.name())
            .env("ROCM_SIM_WITH", self.tree.extras())
            // A simulated machine has only the loopback interface.
            .env("NCCL_SOCKET_IFNAME", "lo")
            .env("NCCL_IB_DISABLE", "1")
            .envs(
                RCCL_DEFAULTS
                    .into_iter()
                    .filter(|(name, _)| env::var_os(name).is_none()),
            )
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
