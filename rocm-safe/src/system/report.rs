//! What a bug report needs, as text.

use std::fmt::{self, Display};
use std::io::Write;

use rocm_loader::{Library, LoadErrorKind};

use super::text::Text;
use super::{child, gpus, support};
use crate::error::Detail;
use crate::runtime::startup;

/// The state of ROCm on this machine. Print it with `{}`; its wording may change between releases.
#[derive(Clone, Debug)]
pub struct Report(String);

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Examines the machine: the libraries with their paths and versions, access to the driver, the
/// visibility masks, and for each GPU what works and why the rest does not.
///
/// It never fails, since every failure is a line of the report. It starts each library that the
/// crate's features include, and compiles a kernel for each GPU, which can take seconds. It asks
/// rocprofiler-sdk only if a `ProfilerSetup` was installed first.
///
/// If this process has not loaded HIP, HSA or rocprofiler-sdk, the work is done in a forked child.
/// So a monitor that prints the report does not become a user of `/dev/kfd`, which would keep the
/// GPUs from being repartitioned, and a library that crashes ends only the report.
///
/// ```no_run
/// println!("{}", rocm_safe::system::report());
/// # Ok::<(), rocm_safe::Error>(())
/// ```
pub fn report() -> Report {
    let mut bytes = format!("rocm-safe {}\n", env!("CARGO_PKG_VERSION")).into_bytes();
    if child::has_runtime() {
        examine(&mut bytes);
    } else if let Err(cause) = child::run(examine, &mut bytes) {
        let mut report = Text(&mut bytes);
        report.heading("The report is incomplete");
        report.row("its process", format_args!("failed: {cause}"));
    }
    Report(String::from_utf8_lossy(&bytes).into_owned())
}

fn examine(output: &mut dyn Write) {
    let mut report = Text(output);
    report.libraries();
    report.driver();
    report.environment();
    report.runtimes();
    match gpus() {
        Ok(gpus) => {
            for gpu in gpus {
                let (address, node, minor) = (gpu.pci_address(), gpu.node_id(), gpu.render_minor());
                let render = match minor {
                    0 => String::new(),
                    _ => format!(", renderD{minor}"),
                };
                report.heading(format_args!("GPU at {address} (node {node}{render})"));
                support::describe(&mut report, &gpu);
            }
        }
        Err(error) => {
            report.heading("GPUs");
            report.row("none", error);
        }
    }
}

/// The libraries that this build can use.
const LIBRARIES: &[Library] = &[
    #[cfg(feature = "hip")]
    Library::Hip,
    #[cfg(feature = "hip")]
    Library::Hiprtc,
    #[cfg(feature = "hip")]
    Library::Comgr,
    #[cfg(any(feature = "hip", feature = "hsa"))]
    Library::Hsa,
    #[cfg(feature = "smi")]
    Library::RocmSmi,
    #[cfg(feature = "smi")]
    Library::AmdSmi,
    #[cfg(feature = "profiler")]
    Library::Rocprofiler,
];

/// The environment variables, besides the visibility masks, that affect which library loads or
/// which GPUs it sees.
const VARIABLES: [&str; 10] = [
    "ROCM_PATH",
    "ROCM_HOME",
    "HIP_PATH",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "HSA_ENABLE_DXG_DETECTION",
    "HSA_XNACK",
    "HSA_ENABLE_SDMA",
    "ROCM_SAFE_SMI",
    "ROCM_SAFE_ROCPROFILER_SDK",
];

impl Text<'_> {
    fn libraries(&mut self) {
        self.heading("Libraries");
        const SMI: [Library; 2] = [Library::RocmSmi, Library::AmdSmi];
        let mut first_absent = None;
        for &library in LIBRARIES {
            match rocm_loader::locate(library) {
                Ok(path) => {
                    // The file that the symbolic links lead to has the full version in its name.
                    let real = path.canonicalize().unwrap_or_default();
                    let real = real.file_name().unwrap_or_default().display();
                    self.row(library, format_args!("{} ({real})", path.display()));
                }
                Err(error) if error.kind() == LoadErrorKind::NotFound => {
                    self.row(library, "not found");
                    // Telemetry needs neither SMI library.
                    if !SMI.contains(&library) {
                        first_absent.get_or_insert(error);
                    }
                }
                Err(error) => self.row(library, error),
            }
        }
        if let Some(error) = first_absent {
            self.row("note", error);
        }
    }

    fn driver(&mut self) {
        self.heading("Driver");
        let file = |path| std::fs::read_to_string(path).ok();
        let kernel = file("/proc/sys/kernel/osrelease");
        self.row("kernel", kernel.as_deref().unwrap_or("unknown"));
        let state = file("/sys/module/amdgpu/initstate").map(|_| "the kernel's own".to_owned());
        let version = file("/sys/module/amdgpu/version").or(state);
        self.row(
            "amdgpu",
            version.as_deref().unwrap_or("not loaded as a module"),
        );
        if startup::is_wsl() {
            return self.row(
                "access",
                "through /dev/dxg: this is WSL 2, which has no amdgpu and no sensors",
            );
        }
        self.outcome("access", startup::check_driver(Detail::new).map(|()| "yes"));
    }

    fn environment(&mut self) {
        self.heading("Environment");
        let overrides = startup::overrides();
        let overrides = overrides.iter().map(|(name, _)| name.as_str());
        for name in startup::MASKS.into_iter().chain(VARIABLES).chain(overrides) {
            match std::env::var_os(name) {
                Some(value) => {
                    let flaw = startup::flaw(name, &value.to_string_lossy()).unwrap_or_default();
                    self.row(name, format_args!("{value:?} {flaw}"));
                }
                None if startup::MASKS.contains(&name) => self.row(name, "unset"),
                None => {}
            }
        }
    }

    fn runtimes(&mut self) {
        self.heading("Runtimes");
        #[cfg(feature = "hip")]
        {
            self.outcome("HIP version", crate::hip::version());
            self.outcome("HIP GPUs", crate::hip::devices().map(|all| all.len()));
        }
        #[cfg(feature = "hsa")]
        {
            let version = crate::hsa::extension_version();
            self.outcome("HSA AMD extension", version);
            self.outcome("HSA GPUs", crate::hsa::gpus().map(|all| all.len()));
        }
        #[cfg(feature = "profiler")]
        {
            let domains = crate::trace::domains();
            let describe = |all: crate::trace::Domains| {
                format!("{} domains, through {}", all.names().len(), all.library())
            };
            self.outcome("tracing", domains.map(describe));
        }
        #[cfg(feature = "smi")]
        {
            let version = crate::smi::backend().and_then(|backend| {
                let version = crate::smi::library_version()?;
                Ok(format!("{backend} {version}"))
            });
            self.outcome("SMI version", version);
            self.outcome("SMI GPUs", crate::smi::devices().map(|all| all.len()));
        }
    }
}
