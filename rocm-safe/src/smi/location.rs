//! Where each GPU and each partition is, by the driver's account.
//!
//! The libraries' lists give the order, and no more (`Workaround::MislistsPartitions`).

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::GpuState;
use super::fault::{Fault, NO_VALUE, Raw};
use super::files::{self, Condition, DRM, Files, device_of, numbered, render_minor_of, vet};
use crate::PciAddress;
use crate::runtime::topology;

/// A GPU or a partition in the compute driver's topology.
#[derive(Clone, Copy)]
pub(super) struct KfdNode {
    pub number: u32,
    pub gpu_id: u32,
    pub render_minor: u32,
    /// The domain, then in bits 28 to 31 or in the function a partition's number, and the address.
    pub pci_id: u64,
    /// Major, minor and stepping, two decimal digits each. 0 if the driver does not say.
    pub gfx_version: u64,
    pub compute_units: Option<u64>,
    pub hive: u64,
}

impl KfdNode {
    /// `None` for a CPU, and for a node that cannot be read.
    fn read(entry: &topology::Entry) -> Option<Self> {
        let simds = entry.get("simd_count").zip(entry.get("simd_per_cu"));
        Some(Self {
            number: entry.id()?,
            gpu_id: entry.gpu_id()?,
            render_minor: entry.render_minor()?,
            pci_id: entry.get("domain").unwrap_or(0) << 32 | entry.get("location_id")?,
            gfx_version: entry.get("gfx_target_version").unwrap_or(0),
            compute_units: simds.and_then(|(all, each)| all.checked_div(each)),
            hive: entry.get("hive_id").unwrap_or(0),
        })
    }

    fn all() -> Vec<Self> {
        let entries = topology::nodes().unwrap_or_default();
        let mut nodes: Vec<_> = entries.iter().filter_map(Self::read).collect();
        nodes.sort_by_key(|node| node.number);
        nodes
    }

    pub fn directory(&self) -> PathBuf {
        Path::new(topology::NODES).join(self.number.to_string())
    }

    /// The address of its chip, if it is a partition. A GPU that can be split is function 0.
    fn parent(&self) -> PciAddress {
        PciAddress::from_location((self.pci_id >> 32) as u32, self.pci_id as u16 & !7)
    }

    /// 0 from drivers that do not number partitions.
    fn partition(&self) -> u32 {
        ((self.pci_id >> 28 & 0xf) | (self.pci_id & 7)) as u32
    }
}

pub(super) struct Location {
    /// `None` where the driver shows no sensors. Then the library is asked for everything.
    pub files: Option<Files>,
    pub render_minor: Option<u32>,
    /// The address of the chip.
    pub address: Option<PciAddress>,
    /// Which partition this is, if the chip is split.
    pub partition: Option<u32>,
    /// Whether it is the whole of a chip that can be split.
    can_be_split: bool,
    /// The chip's own render node. Under a later partition's, the libraries find no files.
    first_minor: Option<u32>,
    /// Its place in the library's list, where it has no render node to be known by.
    listed_at: Option<u32>,
    node: OnceLock<KfdNode>,
}

/// The directory of the PCI function behind a render node. A later partition has none.
fn chip_of(render_minor: u32) -> Option<PathBuf> {
    fs::canonicalize(device_of(render_minor))
        .ok()
        .filter(|path| address_of(path).is_some())
}

/// `None` if the chip names no mode.
fn says_split(chip: &Path) -> Option<bool> {
    let mode = fs::read(chip.join("current_compute_partition")).ok()?;
    let mode = files::parse::text(&mode).and_then(files::parse::partition_mode);
    Some(mode.ok()? != "SPX")
}

fn address_of(chip: &Path) -> Option<PciAddress> {
    chip.file_name()?.to_str()?.parse().ok()
}

/// The directories of the PCI functions that amdgpu drives.
pub(super) fn chips() -> Vec<PathBuf> {
    let is_ours = |chip: &PathBuf| {
        let bound = Path::new("/sys/bus/pci/drivers/amdgpu");
        chip.file_name()
            .is_some_and(|name| bound.join(name).exists())
    };
    let minors = numbered(Path::new(DRM), "renderD").unwrap_or_default();
    minors
        .into_iter()
        .filter_map(chip_of)
        .filter(is_ours)
        .collect()
}

/// Every GPU and partition, each once. `listed` has the render nodes that the library lists.
pub(super) fn all(listed: &[Option<u32>]) -> Vec<Location> {
    let nodes = KfdNode::all();
    let (later, whole): (Vec<KfdNode>, Vec<_>) = nodes
        .iter()
        .partition(|node| chip_of(node.render_minor).is_none());
    let chip_of_partition =
        |node: &KfdNode| fs::canonicalize(format!("/sys/bus/pci/devices/{}", node.parent())).ok();
    let mut locations = Vec::new();
    let mut seen = Vec::new();
    let mut add = |chip: PathBuf, locations: &mut Vec<Location>| {
        if !seen.contains(&chip) {
            locations.extend(Location::of_chip(&chip, &whole, &later));
            seen.push(chip);
        }
    };
    for (place, &minor) in (0..).zip(listed) {
        let partition = later.iter().find(|node| Some(node.render_minor) == minor);
        match partition.map_or_else(|| chip_of(minor?), chip_of_partition) {
            Some(chip) => add(chip, &mut locations),
            // One of a chip's spare partitions, or one that a container keeps from us.
            None if minor.is_some_and(|minor| device_of(minor).exists()) => {}
            None => locations.push(Location::listed_at(place, minor)),
        }
    }

    // The library misses chips whose first partition a container hides, and all if it cannot start.
    let known = locations.len();
    let mut missed: Vec<_> = whole
        .iter()
        .filter_map(|node| chip_of(node.render_minor))
        .collect();
    missed.extend(later.iter().filter_map(chip_of_partition));
    if listed.is_empty() && vet::topology().is_err() {
        missed.extend(chips());
    }
    missed
        .into_iter()
        .for_each(|chip| add(chip, &mut locations));
    if locations.len() > known {
        // As the libraries do.
        locations.sort_by_key(|location| location.address);
    }
    locations
}

impl Location {
    fn listed_at(place: u32, render_minor: Option<u32>) -> Self {
        Self {
            files: None,
            render_minor,
            address: None,
            partition: None,
            can_be_split: false,
            first_minor: None,
            listed_at: Some(place),
            node: OnceLock::new(),
        }
    }

    /// The chip, or those of its partitions that we may use.
    fn of_chip(chip: &Path, whole: &[KfdNode], later: &[KfdNode]) -> Vec<Self> {
        let (address, first_minor) = (address_of(chip), render_minor_of(chip));
        let first = whole
            .iter()
            .find(|node| Some(node.render_minor) == first_minor);
        let later: Vec<_> = later
            .iter()
            .filter(|node| Some(node.parent()) == address)
            .collect();
        let says_split = says_split(chip);
        let is_split = !later.is_empty() || says_split == Some(true);
        let location = |minor: u32, partition, node: Option<&KfdNode>| Self {
            files: Files::new(chip, minor),
            render_minor: Some(minor),
            address,
            partition: is_split.then_some(partition),
            can_be_split: !is_split && says_split.is_some(),
            first_minor,
            listed_at: None,
            node: node.map_or_else(OnceLock::new, |node| OnceLock::from(*node)),
        };
        let is_hidden = first.is_none() && !later.is_empty() && vet::topology().is_ok();
        let own = first_minor
            .filter(|_| !is_hidden)
            .map(|minor| location(minor, 0, first));
        let others = (1..).zip(&later).map(|(place, node)| {
            let partition = Some(node.partition()).filter(|&number| number != 0);
            location(node.render_minor, partition.unwrap_or(place), Some(node))
        });
        own.into_iter().chain(others).collect()
    }

    /// The number by which a library that lists these render nodes knows the chip.
    pub fn number_among(&self, listed: &[Option<u32>]) -> Option<u32> {
        let place = listed
            .iter()
            .position(|minor| minor.is_some() && *minor == self.first_minor);
        self.listed_at.or(place.map(|place| place as u32))
    }

    /// Looks again if the node could not be read before.
    pub fn node(&self) -> Raw<&KfdNode> {
        if let Some(node) = self.node.get() {
            return Ok(node);
        }
        let is_own = |node: &KfdNode| Some(node.render_minor) == self.render_minor;
        match KfdNode::all().into_iter().find(is_own) {
            Some(node) => Ok(self.node.get_or_init(|| node)),
            None => Err(vet::topology().err().unwrap_or(NO_VALUE)),
        }
    }

    pub fn files(&self) -> Raw<&Files> {
        let none = Fault::device("the driver shows no files for this GPU");
        self.files.as_ref().ok_or(none)
    }

    pub fn condition(&self) -> Condition {
        let active = Condition {
            state: GpuState::Active,
            has_moved: false,
        };
        let mut condition = self.files.as_ref().map_or(active, Files::condition);
        // When a chip is split anew, its partitions' nodes are replaced.
        if let (Some(_), Some(node)) = (self.partition, self.node.get()) {
            let directory = node.directory();
            let id = topology::gpu_id(&directory);
            if id.map_or_else(|| !directory.exists(), |id| id != node.gpu_id) {
                condition.state = GpuState::Lost;
            }
        }
        // Its node would not tell: that is also renumbered when another chip is split.
        let is_split = |files: &Files| says_split(files.chip()) == Some(true);
        if self.can_be_split && self.files.as_ref().is_some_and(is_split) {
            condition.state = GpuState::Lost;
        }
        condition
    }
}
