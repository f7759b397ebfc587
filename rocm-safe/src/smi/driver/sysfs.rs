//! A look at the driver's own files, where asking the library would block or crash.
//!
//! Distributions build the libraries with assertions, which abort on a file that they do not expect.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

use super::{Fault, Levels, NO_VALUE, Raw};
use crate::error::Detail;
use crate::smi::Clock;
use crate::units::Frequency;
use crate::{Error, Result, startup};

pub(super) const NO_LEVELS: Fault = Fault::device("the driver lists no levels");
pub(super) const TOO_MANY_LEVELS: Fault =
    Fault::library("the driver lists more levels than the library has room for");

/// The tables of levels: each [`Clock`]'s, and then the PCIe link's.
const TABLES: [&str; 6] = [
    "pp_dpm_sclk",
    "pp_dpm_fclk",
    "pp_dpm_dcefclk",
    "pp_dpm_socclk",
    "pp_dpm_mclk",
    "pp_dpm_pcie",
];

/// Checks that the machine has a graphics card. With none at all, rocm_smi 6.1 never finishes starting.
pub(super) fn vet_cards() -> Result<()> {
    let mut entries = fs::read_dir("/sys/class/drm")
        .into_iter()
        .flatten()
        .flatten();
    if entries.any(|entry| entry.file_name().as_encoded_bytes().starts_with(b"card")) {
        return Ok(());
    }
    if !Path::new("/sys/module/amdgpu").exists() {
        startup::check_driver(Detail::new)?;
    }
    Err(Error::NoGpu(Detail::new(
        "/sys/class/drm lists no GPU. `sudo dmesg | grep amdgpu` may say why the driver found none",
    )))
}

/// The files of one GPU. Where one cannot be read, the library is left to answer.
pub(in crate::smi) struct Sysfs {
    directory: PathBuf,
    monitor: OnceLock<Option<PathBuf>>,
    /// One bit for each table of levels that has been found harmless.
    vetted: AtomicU8,
}

impl Sysfs {
    pub(super) fn new(render_minor: Raw<u64>) -> Self {
        let minor = render_minor.unwrap_or(u64::MAX);
        Self {
            directory: format!("/sys/class/drm/renderD{minor}/device").into(),
            monitor: OnceLock::new(),
            vetted: AtomicU8::new(0),
        }
    }

    pub(super) fn text(&self, name: impl AsRef<Path>) -> Raw<String> {
        let text = fs::read_to_string(self.directory.join(name)).map_err(|_| NO_VALUE)?;
        Some(text.trim().to_owned())
            .filter(|text| !text.is_empty())
            .ok_or(NO_VALUE)
    }

    pub(super) fn hexadecimal(&self, name: &str) -> Raw<u64> {
        u64::from_str_radix(self.text(name)?.trim_start_matches("0x"), 16).map_err(|_| NO_VALUE)
    }

    pub(super) fn decimal(&self, name: impl AsRef<Path>) -> Raw<u64> {
        self.text(name)?.parse().map_err(|_| NO_VALUE)
    }

    pub(super) fn sensor(&self, name: &str) -> Raw<u64> {
        let monitor = self.monitor.get_or_init(|| {
            let mut monitors = fs::read_dir(self.directory.join("hwmon")).ok()?;
            Some(monitors.next()?.ok()?.path())
        });
        self.decimal(monitor.as_ref().ok_or(NO_VALUE)?.join(name))
    }

    pub(super) fn has_throughput(&self) -> Raw<()> {
        let lacks = Fault::device("the driver does not count this device's PCIe packets");
        self.directory
            .join("pcie_bw")
            .exists()
            .then_some(())
            .ok_or(lacks)
    }

    /// A clock's table, or `None` if its file cannot be read.
    pub(super) fn clock_levels(&self, clock: Clock) -> Option<Raw<Levels>> {
        let text = fs::read_to_string(self.directory.join(TABLES[clock as usize])).ok()?;
        Some(parse_clock(&text))
    }

    /// Checks a clock's table, or with `None` the PCIe link's. It keeps its length, so one look
    /// will do.
    pub(super) fn vet_levels(&self, clock: Option<Clock>) -> Raw<()> {
        let table = clock.map_or(5, |clock| clock as usize);
        if self.vetted.load(Ordering::Relaxed) & 1 << table != 0 {
            return Ok(());
        }
        match fs::read_to_string(self.directory.join(TABLES[table])) {
            Ok(text) => {
                vet_length(&text)?;
                self.vetted.fetch_or(1 << table, Ordering::Relaxed);
                Ok(())
            }
            // The library would invent a PCIe table from the metrics, which 5.x may abort on.
            Err(cause) if clock.is_none() && cause.kind() == ErrorKind::NotFound => Err(NO_LEVELS),
            Err(_) => Ok(()),
        }
    }

    /// Checks that the table is short, and that the profile in use is one that the libraries know.
    pub(super) fn vet_profiles(&self) -> Raw<()> {
        const KNOWN: [&str; 7] = [
            "BOOTUP_DEFAULT",
            "3D_FULL_SCREEN",
            "POWER_SAVING",
            "VIDEO",
            "VR",
            "COMPUTE",
            "CUSTOM",
        ];
        let Ok(text) = fs::read_to_string(self.directory.join("pp_power_profile_mode")) else {
            return Ok(());
        };
        let starred = text.lines().skip(1).filter(|line| line.contains('*'));
        let names =
            starred.filter_map(|line| line.split_whitespace().nth(1)?.split(['*', ':']).next());
        let readable =
            names.filter(|name| KNOWN.contains(name)).count() == 1 && text.lines().count() <= 64;
        readable.then_some(()).ok_or(Fault::library(
            "the library cannot read this table of profiles",
        ))
    }

    /// Checks that no VRAM is in use. From 6.0 on, the libraries also say so when they cannot read.
    pub(super) fn vet_unused_vram(&self) -> Raw<()> {
        match self.text("mem_info_vram_total") {
            Ok(_) => self.text("mem_info_vram_used").map(drop),
            Err(_) => Ok(()),
        }
    }

    /// The format and content revisions of `gpu_metrics`.
    pub(super) fn metrics_version(&self) -> Option<(u8, u8)> {
        let table = fs::read(self.directory.join("gpu_metrics")).ok()?;
        Some((*table.get(2)?, *table.get(3)?))
    }
}

/// Checks that a table has some levels, and no more than the libraries have room for.
fn vet_length(table: &str) -> Raw<()> {
    match table.trim().lines().count() - usize::from(table.starts_with('S')) {
        0 => Err(NO_LEVELS),
        33.. => Err(TOO_MANY_LEVELS),
        _ => Ok(()),
    }
}

/// Reads rows such as `S: 94Mhz *` and `0: 500Mhz`. The star marks the one in use.
fn parse_clock(table: &str) -> Raw<Levels> {
    vet_length(table)?;
    let hertz = |row: &str| {
        let (megahertz, _) = row.split_once(':')?.1.split_once('M')?;
        Some(Frequency::from_megahertz(megahertz.trim().parse().ok()?).hertz())
    };
    let rows = || table.trim().lines();
    Ok(Levels {
        rates: rows().map(hertz).collect::<Option<_>>().ok_or(NO_VALUE)?,
        lanes: Vec::new(),
        current: rows().position(|row| row.contains('*')),
        sleeps: table.starts_with('S'),
    })
}
