//! PCIe, XGMI and the paths between GPUs.

use std::ops::RangeInclusive;

use super::fault::{Fault, NO_VALUE, Raw};
use super::files::Field;
use super::item::Item;
use super::round::Round;
use super::{Device, GpuMetrics, LinkKind, XgmiLinkStatus};
use crate::runtime::topology;
use crate::units::{Bandwidth, Bytes, TransferRate};
use crate::{Error, Result};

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
    /// ```no_run
    /// # // Tested on the node mixed.
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(3)?;
    /// if let Some(link) = gpu.pcie_bandwidth().supported()? {
    ///     for level in link.levels() {
    ///         let mark = if link.current() == Some(*level) { "*" } else { "" };
    ///         println!("x{} at {} {mark}", level.lanes(), level.rate());
    ///     }
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` where the driver lists none, as on MI200 and MI300A. [`Device::pcie_link`] may
    /// still tell the rate and lanes in use.
    #[doc(alias("rsmi_dev_pci_bandwidth_get", "amdsmi_get_gpu_pci_bandwidth"))]
    pub fn pcie_bandwidth(self) -> Result<PcieBandwidth> {
        self.read("the PCIe bandwidth", |round| {
            let rows = round.levels(None)?;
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

    /// The rate and lanes at which the PCIe link runs now. An idle GPU may lower both.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(link) = gpu.pcie_link().supported()? {
    ///     println!("x{} at {}", link.lanes(), link.rate());
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on APUs.
    #[doc(alias = "amdsmi_get_pcie_info")]
    pub fn pcie_link(self) -> Result<PcieLevel> {
        self.read("the PCIe link", Round::pcie_link)
    }

    /// Counts PCIe packets. **This blocks for a second**, while the driver counts.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::units::Bytes;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(second) = gpu.pcie_throughput().supported()? {
    ///     let most = Bytes::new(second.packets_sent() * second.max_payload().bytes());
    ///     println!("at most {most} were sent in that second");
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on APUs and on Radeon boards since RDNA.
    #[doc(alias("rsmi_dev_pci_throughput_get", "amdsmi_get_gpu_pci_throughput"))]
    pub fn pcie_throughput(self) -> Result<PcieThroughput> {
        self.read("the PCIe throughput", |round| {
            Ok(PcieThroughput {
                packets_sent: round.number(Item::PcieSent)?,
                packets_received: round.number(Item::PcieReceived)?,
                max_payload: Bytes::new(round.number(Item::PciePayload)?),
            })
        })
    }

    /// How many PCIe packets have had to be sent again.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(replays @ 1..) = gpu.pcie_replays().supported()? {
    ///     println!("{replays} replays: if they keep rising, check the slot");
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_pci_replay_counter_get", "amdsmi_get_gpu_pci_replay_counter"))]
    pub fn pcie_replays(self) -> Result<u64> {
        self.number("the PCIe replay count", Item::PcieReplays)
    }

    /// The id that GPUs joined by XGMI share.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// # let peer = rocm_safe::smi::Device::new(1)?;
    /// let hive = gpu.xgmi_hive_id().supported()?;
    /// let are_joined = hive.is_some() && hive == peer.xgmi_hive_id().supported()?;
    /// # assert!(are_joined);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` if the GPU is in no hive.
    #[doc(alias("rsmi_dev_xgmi_hive_id_get", "amdsmi_get_xgmi_info"))]
    pub fn xgmi_hive_id(self) -> Result<u64> {
        self.number("the XGMI hive", Item::Hive)
    }

    /// The state of each of the chip's XGMI links, by its number.
    ///
    /// ```no_run
    /// # // Tested on the node mi300x.
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::XgmiLinkStatus;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// for (link, status) in gpu.xgmi_links().supported()?.unwrap_or_default().iter().enumerate() {
    ///     if *status == XgmiLinkStatus::Down {
    ///         println!("link {link} is down");
    ///     }
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` but on MI300 with a metrics table of 1.7 or later.
    #[doc(alias = "amdsmi_get_gpu_xgmi_link_status")]
    pub fn xgmi_links(self) -> Result<Vec<XgmiLinkStatus>> {
        self.read("the XGMI links", |round| {
            let codes = round.field(Field::XgmiStatus, 0, |round| {
                let table = round.table()?;
                let codes: Vec<_> = (0..8)
                    .map(|link| table.at(Field::XgmiStatus, link))
                    .collect();
                if codes.iter().all(Option::is_none) {
                    return Err(Fault::device("its metrics table has no state for them"));
                }
                Ok(codes)
            })?;
            let status = |code: Option<u64>| match code {
                None => Ok(XgmiLinkStatus::Disabled),
                Some(code) => XgmiLinkStatus::ALL
                    .get(code as usize)
                    .copied()
                    .ok_or(super::fault::MALFORMED),
            };
            codes.into_iter().map(status).collect()
        })
    }

    /// The least and greatest bandwidth of the XGMI link to `peer`.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// # let peer = rocm_safe::smi::Device::new(1)?;
    /// if let Some(bandwidth) = gpu.xgmi_bandwidth(peer).supported()? {
    ///     println!("up to {} from {gpu} to {peer}", bandwidth.end());
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `peer` is this GPU.
    /// `NotSupported` if no XGMI link joins the two.
    #[doc(alias(
        "rsmi_minmax_bandwidth_get",
        "amdsmi_get_minmax_bandwidth_between_processors"
    ))]
    pub fn xgmi_bandwidth(self, peer: Device) -> Result<RangeInclusive<Bandwidth>> {
        let range = self.toward(peer, "XGMI bandwidth", |round, peer| {
            round.range(Item::XgmiMin(peer), Item::XgmiMax(peer))
        })?;
        let [least, greatest] = range
            .map(|megabytes| Bandwidth::from_bytes_per_second(megabytes.saturating_mul(1_000_000)));
        Ok(least..=greatest)
    }

    /// The path to `peer`.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// for peer in rocm_safe::smi::devices()?.into_iter().filter(|&peer| peer != gpu) {
    ///     if let Some(link) = gpu.link_to(peer).supported()? {
    ///         println!("{peer}: {}, with hops: {}", link.kind(), link.hops());
    ///     }
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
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
        self.toward(peer, "the link", |round, peer_index| {
            if self.has_direct_link_other_than_xgmi(peer) {
                return Err(Fault::library("the library knows no direct link but XGMI"));
            }
            let peer = peer_index;
            Ok(Link {
                kind: match round.number(Item::LinkKind(peer))? {
                    1 => LinkKind::Pcie,
                    2 => LinkKind::Xgmi,
                    // amd-smi's "not applicable".
                    3 => return Err(NO_VALUE),
                    _ => LinkKind::Other,
                },
                hops: round.number(Item::LinkHops(peer))?,
                distance: u32::try_from(round.number(Item::LinkWeight(peer))?).or(Err(NO_VALUE))?,
            })
        })
    }

    /// Whether this GPU can reach the memory of `peer` directly.
    ///
    /// ```no_run
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// # let peer = rocm_safe::smi::Device::new(1)?;
    /// if !gpu.can_access_peer(peer)? {
    ///     println!("copies from {peer} must go through the host");
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `peer` is this GPU.
    #[doc(alias("rsmi_is_P2P_accessible", "amdsmi_is_P2P_accessible"))]
    pub fn can_access_peer(self, peer: Device) -> Result<bool> {
        self.toward(peer, "peer access", |round, peer| {
            Ok(round.number(Item::PeerAccess(peer))? != 0)
        })
    }

    /// `Workaround::DirectLinkAborts`.
    fn has_direct_link_other_than_xgmi(self, peer: Device) -> bool {
        const XGMI: u64 = 11;
        let node = |gpu: Device| gpu.round().ok()?.location.node().ok();
        let (Some(from), Some(to)) = (node(self), node(peer)) else {
            return false;
        };
        let (from, to) = (topology::Entry::node(from.number.into()), to.number);
        let mut links = from.links().into_iter().flatten();
        links.any(|link| link.get("node_to") == Some(to.into()) && link.get("type") != Some(XGMI))
    }

    fn toward<T>(
        self,
        peer: Device,
        what: &str,
        read: impl FnOnce(&mut Round, u32) -> Raw<T>,
    ) -> Result<T> {
        let (from, to) = (self.index, peer.index);
        if from == to {
            return Err(Error::invalid_argument(format!(
                "{what} needs two GPUs, but both are GPU {from}"
            )));
        }
        let mut round = self.round()?;
        round
            .vet_links(to)
            .and_then(|()| read(&mut round, to))
            .map_err(|fault| fault.error(format_args!("{what} from GPU {from} to GPU {to}")))
    }
}

impl Round {
    pub(super) fn pcie_link(&mut self) -> Raw<PcieLevel> {
        self.field(Field::PcieRate, 0, Self::link_in_use)
    }

    /// The kernel's `current_link_speed` will not do: on most boards it is that of a link inside.
    fn link_in_use(&mut self) -> Raw<PcieLevel> {
        match self
            .table()
            .map(GpuMetrics::new)
            .map(|all| all.pcie_rate.zip(all.pcie_lanes))
        {
            Ok(Some((rate, lanes))) => return Ok(PcieLevel { rate, lanes }),
            Err(fault) if !fault.is_lack() => return Err(fault),
            Ok(None) | Err(_) => {}
        }
        let levels = self.levels(None)?;
        Ok(PcieLevel {
            rate: TransferRate::from_transfers_per_second(levels.rate_in_use()?),
            lanes: *levels
                .current
                .and_then(|row| levels.lanes.get(row))
                .ok_or(NO_VALUE)?,
        })
    }
}
