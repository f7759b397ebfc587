//! The compute driver's account of each process (`Workaround::ProcessNeedsEveryGpu`).

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::smi::fault::{Fault, Raw};
use crate::smi::files::{numbered, parse};

const PROCESSES: &str = "/sys/class/kfd/kfd/proc";

/// The processes that have the compute driver open, by their ids on the host.
pub(super) fn pids() -> Raw<Vec<u32>> {
    Ok(numbered(Path::new(PROCESSES), "")?)
}

pub(super) struct Account(PathBuf);

impl Account {
    pub fn of(pid: u32) -> Self {
        Self(Path::new(PROCESSES).join(pid.to_string()))
    }

    /// `None` if there is no such file: the process has ended, or has never used that GPU.
    fn number(&self, name: &str) -> Raw<Option<u64>> {
        match fs::read(self.0.join(name)) {
            Ok(bytes) => parse::count(parse::text(&bytes)?).map(Some),
            Err(cause) if has_gone(&cause) => Ok(None),
            Err(cause) => Err(Fault::Errno(cause.raw_os_error().unwrap_or(libc::EIO))),
        }
    }

    pub fn vram(&self, gpu_id: u32) -> Raw<Option<u64>> {
        self.number(&format!("vram_{gpu_id}"))
    }

    /// How many compute units its waves fill at this instant.
    pub fn compute_units(&self, gpu_id: u32) -> Option<u32> {
        self.number(&format!("stats_{gpu_id}/cu_occupancy"))
            .ok()??
            .try_into()
            .ok()
    }

    /// The sum over the GPUs that have a file `{prefix}ID`, unless one is unreadable.
    pub fn total(&self, prefix: &str) -> Option<u64> {
        let ids = numbered(&self.0, prefix).ok()?;
        let parts = ids
            .iter()
            .map(|id| self.number(&format!("{prefix}{id}")).ok()?);
        parts.reduce(|sum, part| sum?.checked_add(part?))?
    }

    /// The id of the GPU of each of its queues.
    pub fn queues(&self) -> Vec<u32> {
        let queues = numbered(&self.0.join("queues"), "").unwrap_or_default();
        let gpu = |queue| {
            self.number(&format!("queues/{queue}/gpuid"))
                .ok()??
                .try_into()
                .ok()
        };
        queues.into_iter().filter_map(gpu).collect()
    }
}

fn has_gone(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::ENOENT | libc::ENODEV))
}

/// The VRAM that all compute processes hold on one device.
pub(in crate::smi) fn vram_in_use(gpu_id: u32) -> Raw<u64> {
    let add = |sum: u64, pid| Ok(sum.saturating_add(Account::of(pid).vram(gpu_id)?.unwrap_or(0)));
    pids()?.into_iter().try_fold(0, add)
}
