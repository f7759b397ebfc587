//! Runs a test's body, an example or a program in a child process, on a simulated machine.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;
use std::{env, fmt};

use rocm_sim::{DEFAULT_NODE, Machine, Tree};

/// A test may call `run` several times. This variable tells a child which of those bodies to run.
const BODY: &str = "ROCM_SIM_BODY";
/// A child prints this after its body. Without that check, a child that ran no body would pass.
const FINISHED: &str = "[the body ran to its end]\n";
/// A child that hangs is ended by SIGALRM.
const TIME_LIMIT_SECONDS: u32 = 300;
const MASKS: [&str; 4] = [
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
];

type Edit = Box<dyn Fn(&Path)>;

/// The machine, ROCm installation and environment in which a child process will run.
#[must_use]
pub struct Setup {
    /// The simulated machine, or `None` for the host's real GPU.
    node: Option<String>,
    tree: Option<String>,
    libraries: String,
    sdk: bool,
    env: Vec<(OsString, Option<OsString>)>,
    edits: Vec<Edit>,
}

/// Runs on the simulated machine with this name, or described by this file.
pub fn on(node: &str) -> Setup {
    Setup {
        node: Some(node.to_owned()),
        tree: None,
        libraries: String::new(),
        sdk: false,
        env: Vec::new(),
        edits: Vec::new(),
    }
}

/// For a test that is valid on any machine with a GPU. It runs on the default simulated machine, or
/// on the host's own GPU and ROCm if `ROCM_SAFE_TEST_HARDWARE=1`.
pub fn any_gpu() -> Setup {
    Setup {
        node: cfg!(not(hardware)).then(|| DEFAULT_NODE.to_owned()),
        ..on("")
    }
}

/// The ROCm installation that this run of the tests uses.
pub fn tree() -> &'static Tree {
    static TREE: OnceLock<Tree> = OnceLock::new();
    TREE.get_or_init(|| Tree::chosen().unwrap_or_else(|error| panic!("{error:#}")))
}

/// Asserts that a child succeeded, and returns its standard output.
#[track_caller]
pub fn stdout(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(
        output.status.success(),
        "the child ended with {}\n--- stdout\n{text}\n--- stderr\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    text
}

impl Setup {
    /// Uses this ROCm installation, whatever `ROCM_SIM_TREE` says.
    pub fn tree(mut self, name: &str) -> Self {
        self.tree = Some(name.to_owned());
        self
    }

    /// Adds libraries, as `cargo sim --with rocblas,rccl` does. Mark such a test `#[ignore]`: it
    /// downloads them, and fails with an installation for which they are not packaged.
    pub fn with(mut self, libraries: &str) -> Self {
        self.libraries += &format!("{libraries},");
        self
    }

    /// Adds the simulated rocprofiler-sdk.
    pub fn sdk(mut self) -> Self {
        self.sdk = true;
        self
    }

    /// Sets a variable in the child.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), Some(value.as_ref().into())));
        self
    }

    /// Removes a variable from the child, even one that the launcher sets.
    pub fn env_remove(mut self, name: &str) -> Self {
        self.env.push((name.into(), None));
        self
    }

    /// Changes the machine's files before the child starts. `edit` gets the directory that contains
    /// `sys`.
    pub fn edit(mut self, edit: impl Fn(&Path) + 'static) -> Self {
        self.edits.push(Box::new(edit));
        self
    }

    /// Runs `body` in a child process, and panics unless it succeeds. A test may call this several
    /// times.
    ///
    /// The child runs the test function again from its start, and skips the bodies of the other
    /// calls.
    #[track_caller]
    pub fn run(&self, body: impl FnOnce()) {
        if let Some(output) = self.output(body) {
            let text = stdout(&output);
            assert!(text.contains(FINISHED), "the body never ran:\n{text}");
            print!("{text}");
            eprint!("{}", String::from_utf8_lossy(&output.stderr));
        }
    }

    /// As [`Setup::run`], but returns the child's output and exit status for the test to check.
    /// Returns `None` only inside a child that is skipping this body to reach a later one.
    pub fn output(&self, body: impl FnOnce()) -> Option<Output> {
        thread_local!(static BODIES: Cell<u32> = const { Cell::new(0) });
        let this = BODIES.replace(BODIES.get() + 1).to_string();
        match env::var(BODY) {
            Ok(wanted) if wanted == this => {
                body();
                print!("{FINISHED}");
                std::process::exit(0)
            }
            Ok(_) => None,
            Err(_) => {
                let thread = std::thread::current();
                let test = thread.name().expect("called on a test's own thread");
                let program = env::current_exe()
                    .expect("the program's path")
                    .into_os_string();
                let arguments = [test, "--exact", "--nocapture", "--include-ignored"];
                Some(self.spawn(&program, |command| command.args(arguments).env(BODY, this)))
            }
        }
    }

    /// Builds and runs an example.
    pub fn example(&self, name: &str, arguments: &[&str]) -> Output {
        self.exec(rocm_sim::build_example(name).unwrap(), arguments)
    }

    /// Runs a program, from the ROCm installation's `bin` or from `PATH`.
    pub fn exec(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Output {
        self.spawn(program.as_ref(), |command| command.args(arguments))
    }

    fn spawn(&self, program: &OsStr, finish: impl FnOnce(&mut Command) -> &mut Command) -> Output {
        let machine = self.node.as_deref().map(|node| self.machine(node));
        let mut command = Command::new(program);
        if let Some(machine) = &machine {
            command = machine.command(program).unwrap();
            for mask in MASKS {
                command.env_remove(mask);
            }
            // Undo the launcher's `LD_LIBRARY_PATH`: our crates must find ROCm without it.
            match env::var_os("LD_LIBRARY_PATH") {
                Some(own) => command.env("LD_LIBRARY_PATH", own),
                None => command.env_remove("LD_LIBRARY_PATH"),
            };
        }
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        // SAFETY: `alarm` is safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                libc::alarm(TIME_LIMIT_SECONDS);
                Ok(())
            })
        };
        finish(&mut command).stdin(Stdio::null()).output().unwrap()
    }

    fn machine(&self, node: &str) -> Machine {
        let tree = match &self.tree {
            Some(name) => Tree::get(name).unwrap(),
            None => tree().clone(),
        };
        let tree = (tree.with(&self.libraries)).unwrap_or_else(|error| panic!("{error:#}"));
        let mut machine = Machine::new(tree, node).unwrap();
        if self.sdk {
            machine.add_sdk().unwrap();
        }
        for edit in &self.edits {
            edit(machine.root());
        }
        machine
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Setup")
            .field("node", &self.node)
            .field("tree", &self.tree)
            .finish_non_exhaustive()
    }
}
