//! XGMI counters, which the driver offers as two PMUs of Linux's `perf_event_open`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::FromRawFd;
use std::path::Path;

use super::directory::first_numbered;
use super::location::Location;
use super::parse::{self, decimal, hexadecimal};
use crate::smi::XgmiEvent;
use crate::smi::fault::{Fault, MALFORMED, NO_FILE, Raw};

/// The data fabric's events for one link, in the order of [`XgmiEvent`].
const FABRIC_EVENTS: [&str; 4] = [
    "pcsout_txmeta",
    "ftiinstat_reqalloc",
    "ftiinstat_rspalloc",
    "pcsout_txdata",
];
/// `PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING`.
const WITH_TIMES: u64 = 3;
const PERF_FLAG_FD_CLOEXEC: libc::c_long = 8;

/// The first version of `perf_event_attr`, which every kernel takes.
#[derive(Default)]
#[repr(C)]
pub struct Request {
    pmu: u32,
    size: u32,
    config: u64,
    sampling: [u64; 2],
    read_format: u64,
    flags_and_rest: [u64; 3],
}

fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Raw<T>) -> Raw<T> {
    parse(parse::text(&fs::read(path)?)?)
}

impl Request {
    /// Looks the event up. This does not wake the GPU.
    pub fn new(location: &Location, event: XgmiEvent) -> Raw<Self> {
        let card = first_numbered(location.chip.join("drm"), "card").ok_or(NO_FILE)?;
        let (pmu, name) = match event as usize {
            n @ ..8 => (
                "amdgpu_df",
                format!("cake{}_{}", n / 4, FABRIC_EVENTS[n % 4]),
            ),
            n => ("amdgpu", format!("xgmi_link{}_data_outbound", n - 8)),
        };
        let pmu = Path::new("/sys/bus/event_source/devices").join(format!("{pmu}_{card}"));
        // An event is such as `event=0x7,umask=0x2`, and `format/umask` such as `config:16-23`.
        let add = |config: u64, term: &str| {
            let (field, value) = term.split_once('=').ok_or(MALFORMED)?;
            let shift = read(&pmu.join("format").join(field), |bits| {
                let bits = bits.strip_prefix("config:").and_then(|b| b.split_once('-'));
                decimal(bits.ok_or(MALFORMED)?.0, 63)
            });
            Ok(config | hexadecimal(value, 0xff)? << shift.or(Err(MALFORMED))?)
        };
        let terms = |text: &str| text.split(',').try_fold(0, add);
        Ok(Self {
            config: read(&pmu.join("events").join(name), terms)?,
            pmu: read(&pmu.join("type"), |text| decimal(text, 0xffff))? as u32,
            size: size_of::<Self>() as u32,
            read_format: WITH_TIMES,
            ..Self::default()
        })
    }

    /// Starts a counter, which runs until the file is closed.
    pub fn start(&self) -> Raw<File> {
        // The GPU's counters belong to no process, and any one CPU can read them.
        let [pid, cpu, group]: [libc::c_long; 3] = [-1, 0, -1];
        let (call, flags) = (libc::SYS_perf_event_open, PERF_FLAG_FD_CLOEXEC);
        // SAFETY: the kernel reads `size` bytes of the struct, and no more.
        match unsafe { libc::syscall(call, &raw const *self, pid, cpu, group, flags) } {
            -1 => Err(match Fault::from(io::Error::last_os_error()) {
                // A container's seccomp filter refuses with this.
                Fault::Errno(libc::EPERM) => Fault::Errno(libc::EACCES),
                fault => fault,
            }),
            // SAFETY: the descriptor is new, so nothing else owns it.
            descriptor => Ok(unsafe { File::from_raw_fd(descriptor as i32) }),
        }
    }
}

/// The count since the start.
pub fn count(mut counter: &File) -> Raw<u64> {
    let mut record = [0_u64; 3];
    counter.read_exact(bytemuck::cast_slice_mut(&mut record))?;
    let [count, enabled, running] = record;
    // The kernel opens any number of events, and has them take turns at the GPU's few counters.
    let missed = Fault::Unreadable("the GPU had no counter free for part of the time");
    let is_whole = running >= enabled - enabled / 100;
    is_whole.then_some(count).ok_or(missed)
}
