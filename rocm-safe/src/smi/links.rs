//! PCIe, XGMI and the paths between GPUs.

use std::ops::RangeInclusive;

use super::fault::{Fault, MALFORMED, NO_VALUE, Raw, optional};
use super::sysfs::{Attribute, Field, KfdLink, KfdNode, Level, Number, Reader, parse};
use super::{Device, GpuMetrics, GpuState, LinkKind, XgmiLinkStatus};
use crate::units::{Bandwidth, Bytes, TransferRate};
use crate::{Error, Result};

const NO_XGMI: Fault = Fault::device("no XGMI link joins them");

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

impl PcieLevel {
    fn of(level: &Level) -> Self {
        Self {
            rate: TransferRate::from_transfers_per_second(level.rate),
            lanes: level.lanes,
        }
    }
}

record! {
    /// The settings at which a PCIe link can run.
    #[doc(alias = "rsmi_pcie_bandwidth_t")]
    PcieBandwidth {
        /// The setting that the driver has chosen. [`Device::pcie_link`] is what the link really
        /// runs at, which a narrow slot can lower.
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
    /// The PCIe link's levels, and the one that the driver has chosen.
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
        self.read("the PCIe bandwidth", |reader| {
            let levels = reader.levels(None)?;
            Ok(PcieBandwidth {
                current: levels.starred().ok().map(PcieLevel::of),
                levels: levels.rows.iter().map(PcieLevel::of).collect(),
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
        self.read("the PCIe link", Reader::pcie_link)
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
        self.read("the PCIe throughput", |reader| {
            let [received, sent, payload] =
                reader.file(Attribute::THROUGHPUT, parse::throughput)?;
            Ok(PcieThroughput {
                packets_sent: sent,
                packets_received: received,
                max_payload: Bytes::new(payload),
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
        self.number("the PCIe replay count", Number::PCIE_REPLAYS)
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
        self.read("the XGMI hive", |reader| {
            parse::nonzero(Ok(reader.location.node()?.hive))
        })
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
    /// `NotSupported` except on MI300 and later, with a metrics table of 1.7 or later.
    #[doc(alias = "amdsmi_get_gpu_xgmi_link_status")]
    pub fn xgmi_links(self) -> Result<Vec<XgmiLinkStatus>> {
        self.read("the XGMI links", |reader| {
            let codes = reader.field(Field::XgmiStatus, 0, |reader| {
                let table = reader.table()?;
                let codes: Vec<_> = (0..8)
                    .map(|link| table.at(Field::XgmiStatus, link))
                    .collect();
                // In a virtual machine the driver gives 2, for "not available", on every link.
                if codes.iter().all(|code| matches!(code, None | Some(2))) {
                    return Err(Fault::device("its metrics table has no state for them"));
                }
                Ok(codes)
            })?;
            let status = |code: Option<u64>| match code {
                None => Ok(XgmiLinkStatus::Disabled),
                Some(code) => XgmiLinkStatus::ALL
                    .get(code as usize)
                    .copied()
                    .ok_or(MALFORMED),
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
        let range = self.toward(peer, "XGMI bandwidth", Reader::xgmi_bandwidth)?;
        let [least, greatest] = range.map(|mb| Bandwidth::from_bytes_per_second(mb * 1_000_000));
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
    /// `NotSupported` if the compute driver knows of no path, or both are partitions of one chip.
    #[doc(alias(
        "rsmi_topo_get_link_type",
        "rsmi_topo_get_link_weight",
        "amdsmi_topo_get_link_type",
        "amdsmi_topo_get_link_weight"
    ))]
    pub fn link_to(self, peer: Device) -> Result<Link> {
        self.toward(peer, "the link", Reader::link_to)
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
        self.toward(peer, "peer access", |reader, peer| {
            let [own, peer] = reader.ends(peer)?;
            let indirect =
                || KfdLink::find(&KfdLink::all(own.number, KfdLink::INDIRECT), peer.number);
            Ok(KfdLink::find(reader.links()?, peer.number)?.is_some() || indirect()?.is_some())
        })
    }

    fn toward<T>(
        self,
        peer: Device,
        what: &str,
        read: impl FnOnce(&mut Reader, u32) -> Raw<T>,
    ) -> Result<T> {
        let (from, to) = (self.index, peer.index);
        if from == to {
            return Err(Error::invalid_argument(format!(
                "{what} needs two GPUs, but both are GPU {from}"
            )));
        }
        let mut reader = self.reader()?;
        let outcome = match peer.reader()?.state() {
            GpuState::Lost => Err(Fault::Lost),
            GpuState::Active | GpuState::Asleep => read(&mut reader, to),
        };
        outcome.map_err(|fault| fault.error(format_args!("{what} from GPU {from} to GPU {to}")))
    }
}

impl Reader {
    /// The kernel's `current_link_speed` is not used: on most boards it describes a link inside the
    /// board, between the GPU and its own PCIe bridge.
    pub(super) fn pcie_link(&mut self) -> Raw<PcieLevel> {
        self.field(Field::PcieRate, 0, |reader| {
            let metrics = optional(reader.table())?.as_ref().map(GpuMetrics::new);
            match metrics.and_then(|all| all.pcie_rate.zip(all.pcie_lanes)) {
                Some((rate, lanes)) => Ok(PcieLevel { rate, lanes }),
                None => reader.levels(None)?.starred().map(PcieLevel::of),
            }
        })
    }

    /// The KFD nodes of this GPU and of the one whose index is `peer`.
    fn ends(&mut self, peer: u32) -> Raw<[KfdNode; 2]> {
        self.check_present()?;
        let peer = self.all.get(peer as usize).ok_or(NO_VALUE)?;
        if peer.address == self.location.address {
            return Err(Fault::device("they are partitions of one GPU"));
        }
        Ok([self.location.node()?.current()?, peer.node()?.current()?])
    }

    /// The least and the greatest, in MB/s.
    pub(super) fn xgmi_bandwidth(&mut self, peer: u32) -> Raw<[u64; 2]> {
        self.check_present()?;
        // This spares the event table a search for each pair of a large machine.
        let (hive, other) = (self.location.node()?.hive, self.all.get(peer as usize));
        if hive == 0 || hive != other.ok_or(NO_VALUE)?.node()?.hive {
            return Err(NO_XGMI);
        }
        let [_, peer] = self.ends(peer)?;
        let link = KfdLink::find(self.links()?, peer.number)?;
        let link = link
            .filter(|link| link.kind == KfdLink::XGMI)
            .ok_or(NO_XGMI)?;
        let [least, greatest] = link.bandwidth.map(u64::from);
        Ok([least, parse::nonzero(Ok(greatest))?])
    }

    /// Hops and distances are counted as rocm_smi counts them.
    fn link_to(&mut self, peer: u32) -> Raw<Link> {
        let [_, peer] = self.ends(peer)?;
        let path = |kind, hops, distance| {
            Ok(Link {
                kind,
                hops,
                distance,
            })
        };
        if let Some(link) = KfdLink::find(self.links()?, peer.number)? {
            return match link.kind {
                KfdLink::XGMI => path(LinkKind::Xgmi, 1, link.weight),
                KfdLink::PCIE => path(LinkKind::Pcie, 1, link.weight),
                _ => path(LinkKind::Other, 1, link.weight),
            };
        }
        let no_path = Fault::device("the driver knows of no path between them");
        let to_cpu = |links: &[Raw<KfdLink>]| *links.first().ok_or(no_path)?;
        let up = to_cpu(self.links()?)?;
        let down = to_cpu(&KfdLink::all(peer.number, KfdLink::DIRECT))?;
        if up.kind != KfdLink::PCIE {
            return Err(no_path);
        }
        let (hops, between_cpus) = match up.to == down.to {
            true => (2, 0),
            false => KfdLink::find(&KfdLink::all(up.to, KfdLink::DIRECT), down.to)?
                .map_or((4, 10), |link| (3, link.weight)),
        };
        let distance = up.weight.saturating_add(down.weight);
        path(LinkKind::Pcie, hops, distance.saturating_add(between_cpus))
    }
}
