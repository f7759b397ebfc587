//! Runs hiprtc in a child process, since LLVM aborts or calls `exit` on a fatal error.
//!
//! A bare `fork` would not be sound: another thread may hold one of LLVM's locks, as HIP's threads
//! do while they load code. So the child is a fresh start of this executable, with [`VARIABLE`]
//! set. A constructor sees the variable, runs the job and ends the child before `main`. If this
//! crate is part of a shared library, that library is preloaded into the child.
//!
//! The child's standard input is an in-memory file that holds the job. The child empties it when
//! it starts to work, and then writes its reply there. So once the child has ended, the file is
//! - a reply, if hiprtc returned;
//! - empty, if hiprtc crashed;
//! - anything else, if the child could not start or use ROCm. The job then runs in this process,
//!   which also gives the right kind of error.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::{env, fs};

use rmpv::Value;

use super::hiprtc::{Job, Output, with_hiprtc};
use crate::hip::runtime::memory_file;
use crate::{Error, Result};

/// Holds the directory of ROCm's libraries. Another version of this crate in the program ignores it.
const VARIABLE: &str = concat!(
    "ROCM_SAFE_COMPILER_",
    env!("CARGO_PKG_VERSION_MAJOR"),
    "_",
    env!("CARGO_PKG_VERSION_MINOR"),
    "_",
    env!("CARGO_PKG_VERSION_PATCH")
);
const REPLY: &str = "reply";

/// 101 is the first priority that is open to programs, so the program's own constructors come later.
#[used]
#[cfg_attr(not(miri), unsafe(link_section = ".init_array.00101"))]
static CONSTRUCTOR: extern "C" fn() = serve_if_child;

/// A job that has been given to a child, if one could be started.
pub(super) struct Running<'a> {
    job: &'a Job,
    process: Option<Process>,
}

struct Process {
    child: Child,
    exchange: File,
    /// The child's standard output and standard error.
    printed: File,
}

impl<'a> Running<'a> {
    pub fn start(job: &'a Job) -> Self {
        let process = Process::spawn(job).ok();
        Self { job, process }
    }

    /// Waits for the job. Gives its output, and whatever the compiler printed besides its log.
    pub fn finish(self) -> Result<(Output, String)> {
        let run_here = || Ok((self.job.run_here()?, String::new()));
        let Some(mut process) = self.process else {
            return run_here();
        };
        // This fails, after the child has ended, in a program that ignores SIGCHLD.
        let ending = process.child.wait().map(|status| format!(" ({status})"));
        let unreadable = |cause| Error::io("cannot read the compiler's output", cause);
        let reply = contents(&process.exchange).map_err(unreadable)?;
        let printed = contents(&process.printed).map_err(unreadable)?;
        let printed = String::from_utf8_lossy(&printed).into_owned();
        if reply.is_empty() {
            let ending = ending.unwrap_or_default();
            let log = format!("{printed}error: the compiler ended its process{ending}");
            return Err(self.job.failure(log, None));
        }
        let reply = rmpv::decode::read_value(&mut &reply[..]).unwrap_or(Value::Nil);
        let (Some(REPLY), Some(log)) = (reply[0].as_str(), reply[1].as_str()) else {
            return run_here();
        };
        if let Some(image) = reply[2].as_slice() {
            let (image, log) = (image.to_vec(), log.to_owned());
            return Ok((Output { image, log }, printed));
        }
        let log = format!("{log}\n{printed}").trim_end().to_owned();
        Err(self.job.failure(log, reply[2].as_u64().map(|it| it as u32)))
    }
}

impl Process {
    fn spawn(job: &Job) -> io::Result<Self> {
        let library = rocm_loader::opened(rocm_loader::Library::Hiprtc);
        let directory = library.and_then(|library| library.path().parent());
        let new_file = || memory_file::create(c"rocm-safe-compiler", 0);
        let (mut exchange, printed) = (new_file()?, new_file()?);
        write_value(&mut exchange, &encode(job))?;
        let mut command = own_program()?;
        command
            .env(VARIABLE, directory.ok_or(io::ErrorKind::NotFound)?)
            .stdin(exchange.try_clone()?)
            .stdout(printed.try_clone()?)
            .stderr(printed.try_clone()?)
            // A program that handles Ctrl-C should not lose its compile to it.
            .process_group(0);
        if let Job::Link { .. } = job {
            // hiprtc's linker keeps no log, so only this tells which symbol is at fault.
            command.env("AMD_COMGR_REDIRECT_LOGS", "stderr");
        }
        Ok(Self {
            child: command.spawn()?,
            exchange,
            printed,
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Killing it would leave the compiler's temporary files behind.
        let _ = self.child.wait();
    }
}

/// A command that starts this executable with [`CONSTRUCTOR`] in it. It must be sure of that, or
/// the program's `main` would run a second time.
fn own_program() -> io::Result<Command> {
    if is_privileged() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let (program, ours) = (env::current_exe()?, own_file()?);
    // `/proc/self/exe` works even after the file is replaced. But if the program was started as
    // `ld.so program`, it is the dynamic loader.
    // SAFETY: takes no pointer.
    let mut command = match unsafe { libc::getauxval(libc::AT_BASE) } {
        0 => Command::new(&program),
        _ => Command::new("/proc/self/exe"),
    };
    if ours != program {
        // The loader skips a library that it cannot open, and splits the list at these characters.
        if ours.to_string_lossy().contains([' ', ':']) {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        File::open(&ours)?;
        let mut preload = env::var_os("LD_PRELOAD").unwrap_or_default();
        preload.extend([":".into(), ours.into_os_string()]);
        command.env("LD_PRELOAD", preload);
    }
    Ok(command)
}

/// The executable or shared library that this crate is part of. If the file has been deleted or
/// replaced, its name ends in ` (deleted)`.
fn own_file() -> io::Result<PathBuf> {
    // Using the address also keeps a C linker from leaving the constructor out.
    let address = (&raw const CONSTRUCTOR).addr();
    let file_of = |line: &[u8]| {
        let mut bounds = line.split(|byte| b"- ".contains(byte));
        let mut bound = || usize::from_str_radix(str::from_utf8(bounds.next()?).ok()?, 16).ok();
        let path = &line[line.iter().position(|&byte| byte == b'/')?..];
        let holds = (bound()?..bound()?).contains(&address);
        holds.then(|| OsString::from_vec(path.to_vec()).into())
    };
    let maps = fs::read("/proc/self/maps")?;
    let found = maps.split(|&byte| byte == b'\n').find_map(file_of);
    Ok(found.ok_or(io::ErrorKind::NotFound)?)
}

/// Whether this is a setuid program or the like, which must not take jobs from its environment.
fn is_privileged() -> bool {
    // SAFETY: takes no pointer.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

extern "C" fn serve_if_child() {
    let Some(directory) = env::var_os(VARIABLE).filter(|_| !is_privileged()) else {
        return;
    };
    let no_core_file = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the only pointer is to a local.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::setrlimit(libc::RLIMIT_CORE, &no_core_file);
    }
    let _ = serve(directory.into());
    // SAFETY: null stands for every stream of C's stdio. This process is ours, not the user's.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(0)
    }
}

fn serve(directory: PathBuf) -> Option<()> {
    let mut exchange = File::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
    let request = contents(&exchange).ok()?;
    let job = decode(&rmpv::decode::read_value(&mut &request[..]).ok()?)?;
    rocm_loader::set_path(directory).ok()?;
    with_hiprtc(|_| Ok(())).ok()?;
    exchange.set_len(0).ok()?;
    exchange.rewind().ok()?;
    let reply = match job.run_here() {
        Ok(Output { image, log }) => vec![REPLY.into(), log.into(), image.into()],
        Err(ref error @ Error::Compile(ref failure)) => {
            let code = error.status().map_or(Value::Nil, |it| it.code().into());
            vec![REPLY.into(), failure.log().into(), code]
        }
        Err(_) => Vec::new(),
    };
    write_value(&mut exchange, &Value::Array(reply)).ok()
}

fn encode(job: &Job) -> Value {
    let texts = |texts: Vec<&String>| texts.into_iter().map(String::as_str).collect::<Value>();
    Value::Array(match job {
        Job::Compile { files, options } => {
            let files = files.iter().flat_map(|(name, text)| [name, text]);
            vec![texts(files.collect()), texts(options.iter().collect())]
        }
        Job::Link { ordinal, inputs } => vec![(*ordinal).into(), inputs.iter().cloned().collect()],
    })
}

fn decode(value: &Value) -> Option<Job> {
    let list = value[1].as_array()?.iter();
    if let Some(ordinal) = value[0].as_u64() {
        let inputs = list.map(|input| Some(input.as_slice()?.to_vec()));
        let (ordinal, inputs) = (ordinal as usize, inputs.collect::<Option<_>>()?);
        return Some(Job::Link { ordinal, inputs });
    }
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let pairs = value[0].as_array()?.chunks_exact(2);
    let files = pairs.map(|pair| text(&pair[0]).zip(text(&pair[1])));
    Some(Job::Compile {
        files: files.collect::<Option<_>>()?,
        options: list.map(text).collect::<Option<_>>()?,
    })
}

/// It is encoded first, so that the file gets it in one write.
fn write_value(file: &mut File, value: &Value) -> io::Result<()> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value)?;
    file.write_all(&bytes)
}

fn contents(mut file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
