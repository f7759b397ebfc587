//! The list of GPUs and partitions, where each one's files are, and whether it is awake.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use super::attribute::{Attribute, Folder};
use super::directory::{first_numbered, numbered};
use super::history::History;
use super::node::KfdNode;
use super::parse;
use crate::error::Detail;
use crate::runtime::startup;
use crate::smi::fault::Raw;
use crate::smi::{ComputePartition, GpuState};
use crate::{Error, PciAddress, Result};

const DRM: &str = "/sys/class/drm";
const MODULE: &str = "/sys/module/amdgpu";
const NOT_FOUND: u32 = u32::MAX;

/// One GPU or partition. The partitions of a chip share all files but those of their own folder.
pub(in crate::smi) struct Location {
    /// The PCI function's directory. It stays this GPU's, while a render node can pass to another.
    pub(super) chip: PathBuf,
    pub address: PciAddress,
    /// Which partition this is, if the chip is split.
    pub partition: Option<u32>,
    /// Whether this is the whole of a chip that can be split.
    can_be_split: bool,
    /// The render node that it had when it was listed.
    listed_minor: u32,
    /// The power state, by a path that exists only while the chip has its first render node. So
    /// one read usually tells both that the GPU is there and whether it is awake.
    status: PathBuf,
    /// The N of `hwmon/hwmonN`, which changes when the driver binds again.
    hwmon: AtomicU32,
    node: OnceLock<KfdNode>,
    pub(super) history: History,
}

/// Every GPU and partition, by PCI address. The first call that finds one makes the list.
pub(in crate::smi) fn locations() -> Result<&'static [Location]> {
    static ALL: OnceLock<Vec<Location>> = OnceLock::new();
    if let Some(all) = ALL.get() {
        return Ok(all);
    }
    let all = list();
    if !all.is_empty() {
        return Ok(ALL.get_or_init(|| all));
    }
    if !Path::new(MODULE).exists() {
        startup::check_driver(Detail::new)?;
    }
    Err(Error::NoGpu(Detail::new(
        "/sys/class/drm lists no AMD GPU. `sudo dmesg | grep amdgpu` may say why the driver found none",
    )))
}

fn list() -> Vec<Location> {
    let nodes = KfdNode::all();
    // A container that was given some devices sees those. One that was given none sees all chips.
    let is_confined = !nodes.is_empty() && KfdNode::is_any_hidden();
    let mut all = Vec::new();
    for minor in numbered(DRM, "renderD").unwrap_or_default() {
        let Some((chip, address)) = chip_of(minor) else {
            continue;
        };
        let first = nodes.iter().find(|node| node.render_minor == minor);
        let is_later_partition =
            |node: &&KfdNode| node.parent() == address && chip_of(node.render_minor).is_none();
        let later: Vec<_> = nodes.iter().filter(is_later_partition).collect();
        let is_split = !later.is_empty() || is_split(&chip);
        let location = |partition: u32, node: Option<&KfdNode>| Location {
            chip: chip.clone(),
            address,
            partition: is_split.then_some(partition),
            can_be_split: !is_split && chip.join(Attribute::COMPUTE_MODE.name).exists(),
            listed_minor: node.map_or(minor, |node| node.render_minor),
            status: device_of(minor).join(format!("../{address}/power/runtime_status")),
            hwmon: AtomicU32::new(NOT_FOUND),
            node: node.map_or_else(OnceLock::new, |node| OnceLock::from(*node)),
            history: History::new(),
        };
        if first.is_some() || !is_confined {
            all.push(location(0, first));
        }
        for (place, node) in (1..).zip(later) {
            let number = Some(node.partition()).filter(|&number| number != 0);
            all.push(location(number.unwrap_or(place), Some(node)));
        }
    }
    all.sort_by_key(|location| (location.address, location.partition));
    all
}

/// The directory of the device behind a render node.
fn device_of(render_minor: u32) -> PathBuf {
    format!("{DRM}/renderD{render_minor}/device").into()
}

/// The PCI function behind a render node, if amdgpu drives it. A later partition has none.
fn chip_of(render_minor: u32) -> Option<(PathBuf, PciAddress)> {
    let chip = fs::canonicalize(device_of(render_minor)).ok()?;
    let address: PciAddress = chip.file_name()?.to_str()?.parse().ok()?;
    let bound = format!("/sys/bus/pci/drivers/amdgpu/{address}");
    Path::new(&bound).exists().then_some((chip, address))
}

fn is_split(chip: &Path) -> bool {
    let bytes = fs::read(chip.join(Attribute::COMPUTE_MODE.name)).unwrap_or_default();
    let mode = parse::text(&bytes).and_then(parse::mode);
    mode.is_ok_and(|mode: ComputePartition| mode != ComputePartition::Spx)
}

fn read_power_state(path: &Path) -> io::Result<GpuState> {
    let mut text = [0; 16];
    _ = File::open(path)?.read(&mut text)?;
    // While it is "suspending" or "resuming", a sensor would also refuse or wait.
    match text.starts_with(b"suspend") || text.starts_with(b"resuming") {
        true => Ok(GpuState::Asleep),
        false => Ok(GpuState::Active),
    }
}

/// A driver that came with the kernel has no version of its own.
pub(in crate::smi) fn driver_version() -> Raw<String> {
    let bytes = match fs::read(Path::new(MODULE).join("version")) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            fs::read("/proc/sys/kernel/osrelease")
        }
        found => found,
    };
    parse::name(parse::text(&bytes?)?)
}

impl Location {
    /// The KFD node as it was first read. Its number may be stale: see [`KfdNode::current`].
    pub fn node(&self) -> Raw<KfdNode> {
        if let Some(node) = self.node.get() {
            return Ok(*node);
        }
        let is_own = |node: &KfdNode| node.render_minor == self.listed_minor;
        let node = KfdNode::all().into_iter().find(is_own);
        let node = node.ok_or_else(KfdNode::why_absent)?;
        Ok(*self.node.get_or_init(|| node))
    }

    pub fn gfx_version(&self) -> Option<u64> {
        self.node().ok()?.gfx_version
    }

    /// A chip can get another render node when the driver binds to it again.
    pub fn render_minor(&self) -> u32 {
        let now = || first_numbered(self.chip.join("drm"), "renderD");
        let now = self.partition.is_none().then(now).flatten();
        now.unwrap_or(self.listed_minor)
    }

    /// This does not disturb the GPU.
    pub fn state(&self) -> GpuState {
        let is_replaced = match (self.partition, self.node.get()) {
            (Some(_), Some(node)) => node.current().is_err(),
            _ => self.can_be_split && is_split(&self.chip),
        };
        if is_replaced {
            return GpuState::Lost;
        }
        read_power_state(&self.status).unwrap_or_else(|_| {
            let minor = first_numbered(self.chip.join("drm"), "renderD");
            if !minor.is_some_and(|minor| device_of(minor).exists()) {
                return GpuState::Lost;
            }
            // A kernel without power management has no such file.
            read_power_state(&self.chip.join("power/runtime_status")).unwrap_or(GpuState::Active)
        })
    }

    pub(super) fn path(&self, attribute: Attribute) -> PathBuf {
        match attribute.folder {
            Folder::Chip => self.chip.join(attribute.name),
            Folder::Partition => device_of(self.listed_minor).join(attribute.name),
            Folder::Hwmon => {
                if self.hwmon.load(Ordering::Relaxed) == NOT_FOUND {
                    self.find_hwmon();
                }
                let (number, name) = (self.hwmon.load(Ordering::Relaxed), attribute.name);
                self.chip.join(format!("hwmon/hwmon{number}/{name}"))
            }
        }
    }

    pub(super) fn find_hwmon(&self) {
        let number = first_numbered(self.chip.join("hwmon"), "hwmon").unwrap_or(NOT_FOUND);
        self.hwmon.store(number, Ordering::Relaxed);
    }
}
