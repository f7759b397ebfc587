//! GPUs and their links in the topology of KFD, the compute driver. Reading it does not open
//! `/dev/kfd`.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::directory::numbered;
use crate::PciAddress;
use crate::runtime::topology::{self, Entry};
use crate::smi::fault::{Fault, MALFORMED, Raw};

/// A GPU, or a partition of one.
#[derive(Clone, Copy)]
pub(in crate::smi) struct KfdNode {
    pub number: u32,
    pub gpu_id: u32,
    pub render_minor: u32,
    /// The PCI domain in the high half, and the address in the low 16 bits. A partition's number
    /// is in bits 28 to 31, or takes the place of the PCI function.
    pub pci_id: u64,
    /// Major, minor and stepping, two decimal digits each: gfx90a is 90010.
    pub gfx_version: Option<u64>,
    pub compute_units: Option<u64>,
    /// 0 for none.
    pub hive: u64,
}

/// A link from one node to another.
#[derive(Clone, Copy)]
pub(in crate::smi) struct KfdLink {
    pub to: u32,
    pub kind: u32,
    pub weight: u32,
    /// The least and the greatest, in MB/s.
    pub bandwidth: [u32; 2],
}

/// Whether a container's device rules keep this node or link from us.
fn is_hidden(entry: &Entry) -> bool {
    let outcome = fs::read(entry.directory.join("properties"));
    outcome.is_err_and(|cause| cause.kind() == ErrorKind::PermissionDenied)
}

fn directory(node: u32) -> PathBuf {
    Path::new(topology::NODES).join(node.to_string())
}

impl KfdNode {
    /// `None` for a CPU, and for a node that cannot be read.
    fn read(entry: &Entry) -> Option<Self> {
        let simds = entry.get("simd_count").zip(entry.get("simd_per_cu"));
        Some(Self {
            number: entry.id()?,
            gpu_id: entry.gpu_id()?,
            render_minor: entry.render_minor()?,
            pci_id: entry.get("domain").unwrap_or(0) << 32 | entry.get("location_id")?,
            gfx_version: entry.get("gfx_target_version").filter(|&v| v != 0),
            compute_units: simds.and_then(|(all, each)| all.checked_div(each)),
            hive: entry.get("hive_id").unwrap_or(0),
        })
    }

    pub(super) fn all() -> Vec<Self> {
        let entries = topology::nodes().unwrap_or_default();
        let mut nodes: Vec<_> = entries.iter().filter_map(Self::read).collect();
        nodes.sort_by_key(|node| node.number);
        nodes
    }

    pub(super) fn is_any_hidden() -> bool {
        topology::nodes().unwrap_or_default().iter().any(is_hidden)
    }

    /// Why a GPU is not among [`KfdNode::all`].
    pub(super) fn why_absent() -> Fault {
        let is_cpu = |entry: &Entry| entry.get("drm_render_minor") == Some(0);
        let is_sound = |entry| is_cpu(entry) || Self::read(entry).is_some() || is_hidden(entry);
        match topology::nodes().unwrap_or_default().iter().all(is_sound) {
            true => Fault::device("the compute driver does not list this GPU"),
            false => MALFORMED,
        }
    }

    /// This node under the number that it has now. The driver renumbers all nodes when any GPU
    /// goes away or is partitioned anew.
    pub fn current(self) -> Raw<Self> {
        let directory = directory(self.number);
        let id = topology::gpu_id(&directory);
        if id.map_or_else(|| directory.exists(), |id| id == self.gpu_id) {
            return Ok(self);
        }
        let is_same = |node: &Self| node.gpu_id == self.gpu_id;
        Self::all().into_iter().find(is_same).ok_or(Fault::Lost)
    }

    /// The address of a partition's chip. A chip that can be partitioned is function 0.
    pub(super) fn parent(&self) -> PciAddress {
        PciAddress::from_location((self.pci_id >> 32) as u32, self.pci_id as u16 & !7)
    }

    /// 0 from drivers that do not number partitions.
    pub(super) fn partition(&self) -> u32 {
        ((self.pci_id >> 28 & 0xf) | (self.pci_id & 7)) as u32
    }

    pub fn vram_size(self) -> Raw<u64> {
        let bank = Entry::read(directory(self.current()?.number).join("mem_banks/0"));
        let size = bank.get("size_in_bytes");
        size.filter(|size| (1..=1 << 46).contains(size))
            .ok_or(MALFORMED)
    }
}

impl KfdLink {
    pub const PCIE: u32 = 2;
    pub const XGMI: u32 = 11;
    /// The folder of direct links. A GPU's first leads to its CPU.
    pub const DIRECT: &str = "io_links";
    /// The folder of peers that a GPU can reach through the host.
    pub const INDIRECT: &str = "p2p_links";

    /// The links in one of a node's two folders, in the driver's order.
    pub fn all(node: u32, folder: &str) -> Vec<Raw<Self>> {
        let folder = directory(node).join(folder);
        let read = |number: u32| {
            let entry = Entry::read(folder.join(number.to_string()));
            let link = Self::read(&entry).ok_or(MALFORMED);
            (link.is_ok() || !is_hidden(&entry)).then_some(link)
        };
        let numbers = numbered(&folder, "").unwrap_or_default();
        numbers.into_iter().filter_map(read).collect()
    }

    /// The link to `node`. If none is found and one is unreadable, it may be that one.
    pub fn find(links: &[Raw<Self>], node: u32) -> Raw<Option<Self>> {
        match links.iter().flatten().find(|link| link.to == node) {
            Some(link) => Ok(Some(*link)),
            None => links.iter().try_fold(None, |none, link| link.and(Ok(none))),
        }
    }

    fn read(entry: &Entry) -> Option<Self> {
        let get = |key| u32::try_from(entry.get(key)?).ok();
        Some(Self {
            to: get("node_to")?,
            kind: get("type")?,
            weight: get("weight")?,
            bandwidth: [get("min_bandwidth")?, get("max_bandwidth")?],
        })
    }
}
