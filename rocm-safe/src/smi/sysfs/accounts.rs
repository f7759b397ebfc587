//! What the compute driver reports of each process that has it open.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::directory::numbered;
use super::parse;
use crate::smi::fault::{Fault, Raw};

const PROCESSES: &str = "/sys/class/kfd/kfd/proc";

/// The processes that have the compute driver open, by their ids on the host.
pub fn pids() -> Raw<Vec<u32>> {
    Ok(numbered(PROCESSES, "")?)
}

pub struct Account(PathBuf);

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

    /// As `number`, but also `None` if the file is unreadable or its value does not fit.
    fn small(&self, name: &str) -> Option<u32> {
        self.number(name).ok()??.try_into().ok()
    }

    pub fn vram(&self, gpu_id: u32) -> Raw<Option<u64>> {
        self.number(&format!("vram_{gpu_id}"))
    }

    /// How many compute units its waves fill at this instant.
    pub fn compute_units(&self, gpu_id: u32) -> Option<u32> {
        self.small(&format!("stats_{gpu_id}/cu_occupancy"))
    }

    /// The microseconds for which it has used the DMA engines.
    pub fn sdma_time(&self, gpu_id: u32) -> Option<u64> {
        self.number(&format!("sdma_{gpu_id}")).ok()?
    }

    /// The id of the GPU of each of its queues.
    pub fn queues(&self) -> Vec<u32> {
        let queues = numbered(self.0.join("queues"), "").unwrap_or_default();
        let gpu = |queue| self.small(&format!("queues/{queue}/gpuid"));
        queues.into_iter().filter_map(gpu).collect()
    }
}

fn has_gone(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::ENOENT | libc::ENODEV))
}

/// The VRAM that all compute processes hold on one device.
pub fn vram_in_use(gpu_id: u32) -> Raw<u64> {
    let add = |sum: u64, pid| Ok(sum.saturating_add(Account::of(pid).vram(gpu_id)?.unwrap_or(0)));
    pids()?.into_iter().try_fold(0, add)
}
