//! The command `cargo rocm-sim`. In this repository, `cargo sim` is an alias for it.

use std::ffi::{OsString, c_int};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::ExitCode;
use std::sync::atomic::{AtomicI32, Ordering};

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, Subcommand};
use rocm_sim::{DEFAULT_NODE, Machine, Tree, Withdrawn};

/// Runs a program on AMD's real libraries and a simulated kernel driver.
#[derive(Parser)]
#[command(name = "rocm-sim", bin_name = "cargo rocm-sim", version)]
struct Cli {
    /// The ROCm installation: conda-6.3, trixie, forky, experimental, conda-smi-5.7, amd-smi,
    /// roctx, or a directory [default: conda-6.3 if a conda client is found, else trixie] [env:
    /// ROCM_SIM_TREE]
    #[arg(long, value_name = "TREE")]
    rocm: Option<String>,
    /// Libraries to add to a ROCm from Debian, separated by commas: rocblas, rocrand, rccl, aqlprofile [env:
    /// ROCM_SIM_WITH]
    #[arg(long, value_name = "LIBRARIES")]
    with: Vec<String>,
    /// The machine to simulate: mi210x2, mixed, twohives, many, laptop, mi300x, the name of one
    /// board such as "RX 9070 XT", or a TOML file that describes a machine
    #[arg(long, default_value = DEFAULT_NODE)]
    node: String,
    /// Add a simulated rocprofiler-sdk, which hardware counters need
    #[arg(long)]
    sdk: bool,
    /// Do not check kernels for races, accesses out of bounds and other such bugs [env:
    /// ROCM_SIM_SANITIZER=0]
    #[arg(long)]
    no_sanitizer: bool,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// `cargo run`, on the simulated machine
    Run(CargoArguments),
    /// `cargo test`, on the simulated machine
    Test(CargoArguments),
    /// `cargo bench`, on the simulated machine
    Bench(CargoArguments),
    /// `cargo nextest`, such as `nextest run`, with a simulated machine for each test
    Nextest(CargoArguments),
    /// Run any program and its children on the simulated machine
    Exec {
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        words: Vec<OsString>,
    },
    /// Download ROCm and print its directory; exits with 3 if Debian no longer has that release
    Fetch,
    /// Make a sensor fail or work again; run this from a program that is on the simulator
    Sensor {
        /// The GPU's number, from 0
        gpu: usize,
        /// The sensor, such as power or edge_temperature
        sensor: String,
        /// An error such as EIO or EBUSY, or ok to make it work again
        state: String,
    },
}

#[derive(Args)]
#[command(disable_help_flag = true)]
struct CargoArguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

fn main() -> ExitCode {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    // When cargo runs a subcommand, it passes the subcommand's name as the first argument.
    if words.get(1).is_some_and(|word| word == "rocm-sim") {
        words.remove(1);
    }
    join_list(&mut words);
    run(Cli::parse_from(words)).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(if error.is::<Withdrawn>() { 3 } else { 1 })
    })
}

/// Rejoins a list such as `--with rocblas, rccl`, which the shell has split at the space.
fn join_list(words: &mut Vec<OsString>) {
    let is_command = |word: &OsString| word.to_str().is_some_and(Action::has_subcommand);
    let is_value = |word: &OsString| !is_command(word) && !word.as_bytes().starts_with(b"-");
    let mut options = words.iter().take_while(|word| !is_command(word));
    let Some(option) = options.position(|word| word.as_bytes().starts_with(b"--with")) else {
        return;
    };
    let list = option + usize::from(words[option] == "--with");
    while words.get(list + 1).is_some_and(is_value) && words[list + 1..].iter().any(is_command) {
        let next = words.remove(list + 1);
        words[list].extend([",".into(), next]);
    }
}

impl Cli {
    fn tree(&self) -> Result<Tree> {
        let libraries = (!self.with.is_empty()).then(|| self.with.join(","));
        let tree = Tree::choose(self.rocm.as_deref(), libraries.as_deref())?;
        tree.with_headers(matches!(self.action, Action::Fetch))
    }

    fn machine(&self) -> Result<Machine> {
        let mut machine = Machine::new(self.tree()?, &self.node)?;
        if self.sdk {
            machine.add_sdk()?;
        }
        Ok(machine)
    }
}

fn run(cli: Cli) -> Result<ExitCode> {
    match &cli.action {
        Action::Fetch => println!("{}", cli.tree()?.dir().display()),
        Action::Sensor { gpu, sensor, state } => rocm_sim::set_sensor(*gpu, sensor, state)?,
        Action::Exec { words } => return exec(&cli, &words[0], &words[1..]),
        Action::Run(rest) => return cargo(&cli, "run", rest),
        Action::Test(rest) => return cargo(&cli, "test", rest),
        Action::Bench(rest) => return cargo(&cli, "bench", rest),
        Action::Nextest(rest) => return cargo(&cli, "nextest", rest),
    }
    Ok(ExitCode::SUCCESS)
}

/// Replaces this process with cargo, configured to run its programs through our `exec`.
fn cargo(cli: &Cli, verb: &str, rest: &CargoArguments) -> Result<ExitCode> {
    let mut arguments = as_typed(&rest.arguments);
    for word in arguments.iter().take_while(|word| *word != "--") {
        let word = word.to_string_lossy();
        let option = word.split('=').next().unwrap_or_default();
        let ours = ["--rocm", "--with", "--node", "--sdk", "--no-sanitizer"].contains(&option);
        ensure!(
            !ours,
            "put {option} before `{verb}`: what follows goes to cargo"
        );
    }
    // Report a bad `--node` or a broken driver now, not after a long build.
    drop(cli.machine()?);
    let (tree, node) = (cli.tree()?, rocm_sim::anchored_node(&cli.node)?);

    // Cargo and the compiler run outside the simulator. Only the programs that cargo runs go in.
    let this = std::env::current_exe()?.display().to_string();
    let mut runner = vec![&this, "--rocm", tree.name(), "--node", &node];
    let extras = tree.extras();
    runner.extend(["--with", &extras]);
    runner.extend(cli.sdk.then_some("--sdk"));
    // The checks would be part of what a benchmark measures.
    runner.extend((cli.no_sanitizer || verb == "bench").then_some("--no-sanitizer"));
    runner.push("exec");
    let runner = serde_json::to_string(&runner)?;
    let mut cargo = rocm_sim::cargo();
    tree.offer_to(&mut cargo)?;
    // nextest takes the option only after its own subcommand.
    let place = usize::from(verb == "nextest").min(arguments.len());
    let config = format!("--config=target.'cfg(all())'.runner={runner}");
    arguments.insert(place, config.into());
    let error = cargo.arg(verb).args(arguments).exec();
    Err(error).context("cannot run cargo")
}

/// The trailing arguments as the user typed them, including a leading `--` that clap has removed.
fn as_typed(parsed: &[OsString]) -> Vec<OsString> {
    let all: Vec<OsString> = std::env::args_os().collect();
    let start = all.len() - parsed.len();
    all[start - usize::from(all[start - 1] == "--")..].to_vec()
}

static CHILD: AtomicI32 = AtomicI32::new(0);

extern "C" fn pass_on(signal: c_int) {
    // SAFETY: `kill` is safe in a signal handler, and the child is ours.
    unsafe { libc::kill(CHILD.load(Ordering::Relaxed), signal) };
}

fn exec(cli: &Cli, program: &OsString, arguments: &[OsString]) -> Result<ExitCode> {
    // A rocprofiler-sdk that the user has named takes precedence over the simulated one.
    const SDK: &str = "ROCM_SAFE_ROCPROFILER_SDK";
    let own_sdk = std::env::var_os(SDK).filter(|file| !file.is_empty());
    let machine = cli.machine()?;
    let mut command = machine.command(program)?;
    command.envs(cli.no_sanitizer.then_some(("ROCM_SIM_SANITIZER", "0")));
    command.envs(own_sdk.map(|file| (SDK, file)));
    let mut child = command.args(arguments).spawn()?;
    // Forward these signals instead of dying of them, so that we can remove the machine's files.
    CHILD.store(child.id().try_into()?, Ordering::Relaxed);
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only reads an atomic and calls `kill`.
        unsafe { libc::signal(signal, pass_on as *const () as libc::sighandler_t) };
    }
    let status = child.wait()?;
    let code = status.code().unwrap_or_else(|| {
        eprintln!("{} ended with {status}", program.display());
        128 + status.signal().unwrap_or_default()
    });
    Ok(ExitCode::from(code as u8))
}
