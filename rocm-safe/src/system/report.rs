//! What a bug report needs, as text.

use std::fmt::{self, Display};

use rocm_loader::{Library, LoadErrorKind};

use super::{gpus, support};
use crate::Result;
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
/// rocprofiler-sdk only if a `ProfilerSetup` was installed first, and none can follow it.
///
/// ```no_run
/// println!("{}", rocm_safe::system::report());
/// # Ok::<(), rocm_safe::Error>(())
/// ```
pub fn report() -> Report {
    let mut report = Report(format!("rocm-safe {}\n", env!("CARGO_PKG_VERSION")));
    report.libraries();
    report.driver();
    report.environment();
    report.runtimes();
    match gpus() {
        Ok(gpus) => {
            for gpu in gpus {
                let (address, node, minor) = (gpu.pci_address(), gpu.node_id(), gpu.render_minor());
                let render = if minor == 0 {
                    String::new()
                } else {
                    format!(", renderD{minor}")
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
    report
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

/// Besides the masks, what changes the library that loads or the GPU that it sees.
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

const LABEL_WIDTH: usize = 26;

impl Report {
    fn heading(&mut self, title: impl Display) {
        self.0 += &format!("\n{title}\n");
    }

    pub(super) fn row(&mut self, label: impl Display, value: impl Display) {
        let indent = format!("\n  {:LABEL_WIDTH$}", "");
        let value = value.to_string().trim_end().replace('\n', &indent);
        self.0 += &format!("  {:<LABEL_WIDTH$}{value}\n", format!("{label} "));
    }

    /// A row with the value, or with why there is none.
    pub(super) fn outcome(&mut self, label: impl Display, outcome: Result<impl Display>) {
        match outcome {
            Ok(value) => self.row(label, value),
            Err(crate::Error::NotSupported(absent)) => {
                self.row(label, format_args!("no: {}", absent.why()))
            }
            // The list of places is long, and stands once under "Libraries".
            Err(crate::Error::LibraryNotFound(detail)) => {
                let text = detail.to_string();
                let cause = text.split(". ").next().unwrap_or_default();
                self.row(label, format_args!("no: {cause}"));
            }
            Err(crate::Error::Asleep(_)) => self.row(label, "unknown: the GPU is asleep"),
            Err(error) => self.row(label, format_args!("failed: {error}")),
        }
    }

    fn libraries(&mut self) {
        self.heading("Libraries");
        const SMI: [Library; 2] = [Library::RocmSmi, Library::AmdSmi];
        let has_smi = SMI.iter().any(|&smi| rocm_loader::locate(smi).is_ok());
        let mut first_absent = None;
        for &library in LIBRARIES {
            match rocm_loader::locate(library) {
                Ok(path) => {
                    // The name behind the links has the full version.
                    let real = path.canonicalize().unwrap_or_default();
                    let real = real.file_name().unwrap_or_default().display();
                    self.row(library, format_args!("{} ({real})", path.display()));
                }
                Err(error) if error.kind() == LoadErrorKind::NotFound => {
                    self.row(library, "not found");
                    // Either SMI library will do.
                    if !(SMI.contains(&library) && has_smi) {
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
