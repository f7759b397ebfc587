//! The driver's own files: where a GPU's are, what state it is in, and reading one.
//!
//! The libraries lose the cause of a failure and abort on text that they do not expect
//! (`Workaround::DropsErrno`, `Workaround::AbortsOnText`), so every reading starts here.

mod attribute;
mod contents;
pub(super) mod parse;
mod table;
pub(super) mod vet;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

pub(super) use attribute::{Attribute, Folder, Route};
pub(super) use contents::Contents;
pub(super) use table::{Field, Table};

use super::GpuState;
use super::fault::Raw;
use crate::runtime::{Lock, Rank};

pub(super) const DRM: &str = "/sys/class/drm";
const NOT_FOUND: u32 = u32::MAX;

/// The files of one GPU. Its partitions share all but those of [`Folder::Partition`].
pub(super) struct Files {
    /// The PCI function's directory. Unlike a render node's number, no other GPU can come to have it.
    chip: PathBuf,
    /// The power state, by a path that exists only while the first render node leads to this chip.
    status: PathBuf,
    partition: PathBuf,
    /// The N of `hwmon/hwmonN`, which changes when the driver binds again.
    monitor: AtomicU32,
    answered: Lock<Vec<Source>>,
}

/// Something that gives a value, and may stop.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    File(Attribute),
    /// A field of a metrics table, and a place in its array.
    Field(Field, usize),
}

/// What a GPU is doing, as far as can be told without disturbing it.
#[derive(Clone, Copy)]
pub(super) struct Condition {
    pub state: GpuState,
    /// Whether it came back under other numbers, so that the library's paths are not its own.
    pub has_moved: bool,
}

/// A driver that came with the kernel has no version of its own.
pub(super) fn driver_version() -> Raw<String> {
    let bytes = match fs::read("/sys/module/amdgpu/version") {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            fs::read("/proc/sys/kernel/osrelease")
        }
        found => found,
    };
    parse::name(parse::text(&bytes?)?)
}

/// The directory of the device behind a render node.
pub(super) fn device_of(render_minor: u32) -> PathBuf {
    format!("{DRM}/renderD{render_minor}/device").into()
}

/// The numbers N of the entries `{prefix}N` of a directory, in ascending order.
pub(super) fn numbered(directory: &Path, prefix: &str) -> io::Result<Vec<u32>> {
    let number = |entry: fs::DirEntry| {
        entry
            .file_name()
            .to_str()?
            .strip_prefix(prefix)?
            .parse()
            .ok()
    };
    let mut numbers: Vec<u32> = fs::read_dir(directory)?
        .flatten()
        .filter_map(number)
        .collect();
    numbers.sort();
    Ok(numbers)
}

/// The render node of a PCI function, while the driver is bound to it.
pub(super) fn render_minor_of(chip: &Path) -> Option<u32> {
    numbered(&chip.join("drm"), "renderD")
        .ok()?
        .first()
        .copied()
}

impl Files {
    /// `None` if the driver shows no sensor of this chip, as in some virtual machines.
    pub fn new(chip: &Path, render_minor: u32) -> Option<Self> {
        let signs = [
            "hwmon",
            "gpu_busy_percent",
            "pp_dpm_sclk",
            "mem_info_gtt_total",
        ];
        signs.iter().find(|name| chip.join(name).exists())?;
        let first = device_of(render_minor_of(chip).unwrap_or(render_minor));
        Some(Self {
            chip: chip.to_owned(),
            status: first
                .join("..")
                .join(chip.file_name()?)
                .join("power/runtime_status"),
            partition: device_of(render_minor),
            monitor: AtomicU32::new(NOT_FOUND),
            answered: Lock::new(Rank::Answered, Vec::new()),
        })
    }

    pub fn chip(&self) -> &Path {
        &self.chip
    }

    pub fn condition(&self) -> Condition {
        let read = |path: &Path| {
            let mut text = [0; 16];
            _ = File::open(path)?.read(&mut text)?;
            // Also while it is "suspending" or "resuming", when a sensor would refuse or wait.
            let is_asleep = text.starts_with(b"suspend") || text.starts_with(b"resuming");
            io::Result::Ok(if is_asleep {
                GpuState::Asleep
            } else {
                GpuState::Active
            })
        };
        if let Ok(state) = read(&self.status) {
            let has_moved = false;
            return Condition { state, has_moved };
        }
        // A kernel without power management has no such file.
        let has_moved = !self.status.ancestors().nth(2).is_some_and(Path::exists);
        let is_bound = || render_minor_of(&self.chip).is_some_and(|n| device_of(n).exists());
        let state = match !has_moved || is_bound() {
            true => read(&self.chip.join("power/runtime_status")).unwrap_or(GpuState::Active),
            false => GpuState::Lost,
        };
        Condition { state, has_moved }
    }

    pub fn path(&self, attribute: Attribute) -> PathBuf {
        match attribute.folder {
            Folder::Chip => self.chip.join(attribute.name),
            Folder::Partition => self.partition.join(attribute.name),
            Folder::Monitor => {
                if self.monitor.load(Ordering::Relaxed) == NOT_FOUND {
                    self.find_monitor();
                }
                let number = self.monitor.load(Ordering::Relaxed);
                self.chip
                    .join(format!("hwmon/hwmon{number}/{}", attribute.name))
            }
        }
    }

    /// Looks for the sensors' directory anew.
    pub fn find_monitor(&self) {
        let numbers = numbered(&self.chip.join("hwmon"), "hwmon").unwrap_or_default();
        let number = numbers.first().copied().unwrap_or(NOT_FOUND);
        self.monitor.store(number, Ordering::Relaxed);
    }

    /// Whether this has ever given a value, so that the GPU cannot be said to lack it.
    pub fn has_answered(&self, source: Source) -> bool {
        self.answered.lock().contains(&source)
    }

    pub fn note_answer(&self, source: Source) {
        let mut answered = self.answered.lock();
        if !answered.contains(&source) {
            answered.push(source);
        }
    }
}
