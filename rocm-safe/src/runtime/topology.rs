//! The driver's own description of the machine, for what the libraries leave out or get wrong.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::PciAddress;

pub(crate) const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// A node or a link: a directory with a file of `key value` lines.
pub(crate) struct Entry {
    pub(crate) directory: PathBuf,
    properties: String,
}

/// The CPUs and GPUs, in no order.
pub(crate) fn nodes() -> io::Result<Vec<Entry>> {
    entries(Path::new(NODES))
}

/// The node of the GPU that HIP reports at this address, or of one of its partitions.
#[cfg(feature = "hip")]
pub(crate) fn node_at(gpu: PciAddress) -> io::Result<Entry> {
    let mut nodes = nodes()?.into_iter();
    let node = nodes.find(|node| node.pci_address().is_some_and(|at| at.is_same_chip(gpu)));
    node.ok_or_else(|| io::Error::other(format!("it has no GPU at {gpu}")))
}

/// The driver's id for the GPU whose node is this directory.
pub(crate) fn gpu_id(node: &Path) -> Option<u32> {
    let text = fs::read_to_string(node.join("gpu_id")).ok()?;
    text.trim().parse().ok().filter(|&id| id != 0)
}

fn entries(directory: &Path) -> io::Result<Vec<Entry>> {
    let entries = fs::read_dir(directory)?.flatten();
    Ok(entries.map(|entry| Entry::read(entry.path())).collect())
}

impl Entry {
    /// A container may not read every node. Such an entry has no properties.
    pub(crate) fn read(directory: PathBuf) -> Self {
        let properties = fs::read_to_string(directory.join("properties")).unwrap_or_default();
        Self {
            directory,
            properties,
        }
    }

    pub(crate) fn node(id: u64) -> Self {
        Self::read(Path::new(NODES).join(id.to_string()))
    }

    pub(crate) fn id(&self) -> Option<u32> {
        self.directory.file_name()?.to_str()?.parse().ok()
    }

    pub(crate) fn get(&self, key: &str) -> Option<u64> {
        let mut pairs = self
            .properties
            .lines()
            .filter_map(|line| line.split_once(' '));
        pairs.find(|pair| pair.0 == key)?.1.parse().ok()
    }

    /// `None` for a CPU.
    pub(crate) fn gpu_id(&self) -> Option<u32> {
        gpu_id(&self.directory)
    }

    /// `None` for a CPU.
    pub(crate) fn render_minor(&self) -> Option<u32> {
        let minor = self.get("drm_render_minor")?;
        u32::try_from(minor).ok().filter(|&minor| minor != 0)
    }

    pub(crate) fn pci_address(&self) -> Option<PciAddress> {
        let domain = self.get("domain").unwrap_or(0) as u32;
        Some(PciAddress::from_location(
            domain,
            self.get("location_id")? as u16,
        ))
    }

    /// A node's direct links.
    pub(crate) fn links(&self) -> io::Result<Vec<Self>> {
        entries(&self.directory.join("io_links"))
    }
}
