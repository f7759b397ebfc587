//! Processes in `/proc`, and the memory and engine times that DRM reports in their `fdinfo`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::directory::numbered;
use super::parse;
use crate::PciAddress;
use crate::smi::Engine;

/// A DRM client: one `open` of a GPU, which duplicated descriptors share.
pub struct Client {
    pub chip: PciAddress,
    /// `None` for a `/dev/dri/cardN`.
    pub render_minor: Option<u32>,
    id: Option<u64>,
    pub vram: Option<u64>,
    pub gtt: Option<u64>,
    /// The driver leaves out an engine that has not been used. `None` if a line is malformed.
    pub times: Option<Vec<(Engine, Duration)>>,
}

/// The processes that we can see.
pub fn pids() -> Vec<u32> {
    numbered("/proc", "").unwrap_or_default()
}

/// Whether process ids are the host's. In a container, the compute driver's are not ours.
pub fn has_host_pids() -> bool {
    fs::read_link("/proc/self/ns/pid").is_ok_and(|link| link == Path::new("pid:[4026531836]"))
}

/// The process that a thread belongs to.
pub fn process_of(thread: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let id = status.lines().find_map(|line| line.strip_prefix("Tgid:"))?;
    id.trim().parse().ok()
}

/// A name may hold any byte but NUL, a newline included.
pub fn name(pid: u32) -> Option<String> {
    let bytes = fs::read(format!("/proc/{pid}/comm")).ok()?;
    let name = bytes.strip_suffix(b"\n").unwrap_or(&bytes);
    (!name.is_empty()).then(|| String::from_utf8_lossy(name).into_owned())
}

/// The process's open file descriptors, each with the path that it leads to.
fn descriptors(pid: u32) -> impl Iterator<Item = (u32, PathBuf)> {
    let numbers = numbered(format!("/proc/{pid}/fd"), "").unwrap_or_default();
    let open = move |n| Some((n, fs::read_link(format!("/proc/{pid}/fd/{n}")).ok()?));
    numbers.into_iter().filter_map(open)
}

/// Whether the process has `/dev/kfd` open. The compute driver then lists it, by its id on the host.
pub fn computes(pid: u32) -> bool {
    descriptors(pid).any(|(_, target)| target == Path::new("/dev/kfd"))
}

/// Empty for another user's process, unless we are root.
pub fn clients(pid: u32) -> Vec<Client> {
    let mut clients: Vec<Client> = Vec::new();
    for new in descriptors(pid).filter_map(|(number, target)| Client::read(pid, number, &target)) {
        let is_same = |old: &Client| {
            (old.chip, old.render_minor, old.id) == (new.chip, new.render_minor, new.id)
        };
        if !clients.iter().any(is_same) {
            clients.push(new);
        }
    }
    clients
}

impl Client {
    fn read(pid: u32, descriptor: u32, target: &Path) -> Option<Self> {
        let device = target.to_str()?.strip_prefix("/dev/dri/")?;
        let text = fs::read(format!("/proc/{pid}/fdinfo/{descriptor}")).ok()?;
        let render_minor = device
            .strip_prefix("renderD")
            .and_then(|minor| minor.parse().ok());
        Self::parse(&String::from_utf8_lossy(&text), render_minor)
    }

    pub fn parse(text: &str, render_minor: Option<u32>) -> Option<Self> {
        let pairs = || text.lines().filter_map(|line| line.split_once(':'));
        let get = |key: &str| Some(pairs().find(|pair| pair.0 == key)?.1.trim());
        // Older drivers have only the first key.
        let memory = |pool: &str| {
            let older = get(&format!("drm-memory-{pool}"));
            bytes(older.or_else(|| get(&format!("drm-resident-{pool}")))?)
        };
        let times = pairs().filter_map(|(key, value)| {
            let engine = engine(key.strip_prefix("drm-engine-")?)?;
            let time = value
                .trim()
                .strip_suffix(" ns")
                .and_then(|ns| parse::decimal(ns, 1 << 62).ok());
            Some(time.map(|nanoseconds| (engine, Duration::from_nanos(nanoseconds))))
        });
        get("drm-driver").filter(|driver| *driver == "amdgpu")?;
        Some(Self {
            chip: get("drm-pdev")?.parse().ok()?,
            render_minor,
            id: get("drm-client-id").and_then(|id| id.parse().ok()),
            vram: memory("vram"),
            gtt: memory("gtt"),
            times: times.collect(),
        })
    }
}

fn engine(name: &str) -> Option<Engine> {
    // The older video block has an encoder of its own.
    name.strip_suffix("_1").unwrap_or(name).parse().ok()
}

/// The kernel writes a size in the greatest unit that divides it.
fn bytes(text: &str) -> Option<u64> {
    let (number, unit) = text.split_once(' ').unwrap_or((text, ""));
    let shift = 10
        * ["", "KiB", "MiB", "GiB"]
            .iter()
            .position(|known| *known == unit)?;
    parse::decimal(number, 1 << 46 >> shift)
        .ok()
        .map(|number| number << shift)
}
