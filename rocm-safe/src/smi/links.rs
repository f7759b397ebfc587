//! PCIe, XGMI and the paths between GPUs.

use std::ops::RangeInclusive;

use super::driver::{Fault, Item, NO_VALUE, Pass, Raw};
use super::{Device, LinkKind};
use crate::units::{Bandwidth, Bytes, TransferRate};
use crate::{Error, Result, topology};

record! {
    /// One setting of a PCIe link.
    #[derive(Copy)]
    PcieLevel {
        /// The rate of each lane.
        rate: TransferRate,
        /// The number of lanes.
        lanes: u32,
    }
}

record! {
    /// The settings at which a PCIe link can run.
    #[doc(alias = "rsmi_pcie_bandwidth_t")]
    PcieBandwidth {
        /// The setting in use.
        current: Option<PcieLevel>,
        ..
        levels: Vec<PcieLevel>,
    }
}

impl PcieBandwidth {
    /// The settings that [`Device::set_pcie_levels`] chooses from.
    pub fn levels(&self) -> &[PcieLevel] {
        &self.levels
    }
}

record! {
    /// One second of PCIe traffic. The driver counts packets, and does not know their sizes.
    #[derive(Copy)]
    PcieThroughput {
        /// Packets that the GPU sent.
        packets_sent: u64,
        /// Packets that the GPU received.
        packets_received: u64,
        /// The most that a packet can carry.
        max_payload: Bytes,
    }
}

record! {
    /// The path from one GPU to another.
    #[derive(Copy)]
    Link {
        /// What it is made of.
        kind: LinkKind,
        /// How many links it has.
        hops: u64,
        /// The driver's measure of its distance. Less is nearer.
        #[doc(alias = "weight")]
        distance: u32,
    }
}

/// PCIe, XGMI and topology.
impl Device {
    /// The PCIe link's levels, and the one in use.
    ///
    /// # Errors
    /// `NotSupported` where the driver lists none, as on MI200 and MI300A. [`Device::metrics`] may
    /// still tell the rate and lanes in use.
    #[doc(alias("rsmi_dev_pci_bandwidth_get", "amdsmi_get_gpu_pci_bandwidth"))]
    pub fn pcie_bandwidth(self) -> Result<PcieBandwidth> {
        self.read("the PCIe bandwidth", |pass| {
            let rows = pass.levels(Item::PcieLevels)?;
            let level = |(&rate, &lanes)| PcieLevel {
                rate: TransferRate::from_transfers_per_second(rate),
                lanes,
            };
            let levels: Vec<_> = rows.rates.iter().zip(&rows.lanes).map(level).collect();
            Ok(PcieBandwidth {
                current: rows.current.and_then(|row| levels.get(row).copied()),
                levels,
            })
        })
    }

    /// Counts PCIe packets. **This blocks for a second**, and so do other calls on this GPU.
    /// One of those may in turn hold up calls on other GPUs.
    ///
    /// # Errors
    /// `NotSupported` on APUs and on Radeon boards since RDNA.
    #[doc(alias("rsmi_dev_pci_throughput_get", "amdsmi_get_gpu_pci_throughput"))]
    pub fn pcie_throughput(self) -> Result<PcieThroughput> {
        self.read("the PCIe throughput", |pass| {
            Ok(PcieThroughput {
                packets_sent: pass.number(Item::PcieSent)?,
                packets_received: pass.number(Item::PcieReceived)?,
                max_payload: Bytes::new(pass.number(Item::PciePayload)?),
            })
        })
    }

    /// How many PCIe packets have had to be sent again.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_pci_replay_counter_get", "amdsmi_get_gpu_pci_replay_counter"))]
    pub fn pcie_replays(self) -> Result<u64> {
        self.number("the PCIe replay count", Item::PcieReplays)
    }

    /// The id that GPUs joined by XGMI share.
    ///
    /// # Errors
    /// `NotSupported` if the GPU is in no hive.
    #[doc(alias("rsmi_dev_xgmi_hive_id_get", "amdsmi_get_xgmi_info"))]
    pub fn xgmi_hive_id(self) -> Result<u64> {
        self.number("the XGMI hive", Item::Hive)
    }

    /// The least and greatest bandwidth of the XGMI link to `peer`.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `peer` is this GPU.
    /// `NotSupported` if no XGMI link joins the two.
    #[doc(alias(
        "rsmi_minmax_bandwidth_get",
        "amdsmi_get_minmax_bandwidth_between_processors"
    ))]
    pub fn xgmi_bandwidth(self, peer: Device) -> Result<RangeInclusive<Bandwidth>> {
        let range = self.toward(peer, "XGMI bandwidth", |pass, peer| {
            pass.range(Item::XgmiMin(peer), Item::XgmiMax(peer))
        })?;
        let [least, greatest] = range
            .map(|megabytes| Bandwidth::from_bytes_per_second(megabytes.saturating_mul(1_000_000)));
        Ok(least..=greatest)
    }

    /// The path to `peer`.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `peer` is this GPU.
    /// `NotSupported` if the library knows of no path.
    #[doc(alias(
        "rsmi_topo_get_link_type",
        "rsmi_topo_get_link_weight",
        "amdsmi_topo_get_link_type",
        "amdsmi_topo_get_link_weight"
    ))]
    pub fn link_to(self, peer: Device) -> Result<Link> {
        self.toward(peer, "the link", |pass, peer_index| {
            if self.has_direct_link_other_than_xgmi(peer) {
                return Err(Fault::library("the library knows no direct link but XGMI"));
            }
            let peer = peer_index;
            Ok(Link {
                kind: match pass.number(Item::LinkKind(peer))? {
                    1 => LinkKind::Pcie,
                    2 => LinkKind::Xgmi,
                    // amd-smi's "not applicable".
                    3 => return Err(NO_VALUE),
                    _ => LinkKind::Other,
                },
                hops: pass.number(Item::LinkHops(peer))?,
                distance: u32::try_from(pass.number(Item::LinkWeight(peer))?).or(Err(NO_VALUE))?,
            })
        })
    }

    /// Whether this GPU can reach the memory of `peer` directly.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `peer` is this GPU.
    #[doc(alias("rsmi_is_P2P_accessible", "amdsmi_is_P2P_accessible"))]
    pub fn can_access_peer(self, peer: Device) -> Result<bool> {
        self.toward(peer, "peer access", |pass, peer| {
            Ok(pass.number(Item::PeerAccess(peer))? != 0)
        })
    }

    /// On such a link the libraries give up, and builds with assertions abort.
    fn has_direct_link_other_than_xgmi(self, peer: Device) -> bool {
        const XGMI: u64 = 11;
        let nodes = topology::nodes().unwrap_or_default();
        let find = |gpu: Device| {
            let minor = gpu.render_minor().ok()?;
            nodes.iter().find(|node| node.render_minor() == Some(minor))
        };
        let (Some(from), Some(to)) = (find(self), find(peer).and_then(topology::Entry::id)) else {
            return false;
        };
        let mut links = from.links().into_iter().flatten();
        links.any(|link| link.get("node_to") == Some(to.into()) && link.get("type") != Some(XGMI))
    }

    fn toward<T>(
        self,
        peer: Device,
        what: &str,
        read: impl FnOnce(&mut Pass, u32) -> Raw<T>,
    ) -> Result<T> {
        let (from, to) = (self.index, peer.index);
        if from == to {
            return Err(Error::invalid_argument(format!(
                "{what} needs two GPUs, but both are GPU {from}"
            )));
        }
        read(&mut self.pass(), to)
            .map_err(|fault| fault.error(format_args!("{what} from GPU {from} to GPU {to}")))
    }
}
