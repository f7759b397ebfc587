//! One interface over both libraries, and the choice between them.

/// The fields that both libraries' metrics structs have under the same names, in every release.
macro_rules! metrics_table {
    ($from:ident) => {{
        use $crate::smi::files::{Field, Table};
        use $crate::smi::library::{Integer, UNKNOWN_TABLE};

        let header = $from.common_header;
        let version = (header.format_revision, header.content_revision);
        let mut table = Table::empty(version);
        // Some releases leave 0 in a field that the driver's table lacks, so its version decides.
        let is_mi300 = matches!(version, (1, 4..=8));
        let classic = |revision: u8, value: Option<u64>| {
            value.filter(|_| version >= (1, revision) && !is_mi300)
        };
        let new = |value: Option<u64>| value.filter(|_| version >= (1, 4));
        let system_clock = new($from.current_gfxclks[0].present());
        let soc_clock = new($from.current_socclks[0].present());
        for (field, value) in [
            (Field::Timestamp, $from.system_clock_counter.present()),
            (Field::JunctionHeat, $from.temperature_hotspot.present()),
            (Field::MemoryHeat, $from.temperature_mem.present()),
            (Field::SocRegulatorHeat, $from.temperature_vrsoc.present()),
            (Field::Busy, $from.average_gfx_activity.present()),
            (Field::MemoryBusy, $from.average_umc_activity.present()),
            (Field::Energy, $from.energy_accumulator.present()),
            (Field::MemoryClock, $from.current_uclk.present()),
            (Field::ThrottleStatus, $from.throttle_status.present()),
            (Field::PcieLanes, $from.pcie_link_width.present()),
            (Field::PcieRate, $from.pcie_link_speed.present()),
            (
                Field::EdgeHeat,
                classic(0, $from.temperature_edge.present()),
            ),
            (
                Field::GfxRegulatorHeat,
                classic(0, $from.temperature_vrgfx.present()),
            ),
            (
                Field::MemoryRegulatorHeat,
                classic(0, $from.temperature_vrmem.present()),
            ),
            (
                Field::MediaBusy,
                classic(0, $from.average_mm_activity.present()),
            ),
            (
                Field::AveragePower,
                classic(0, $from.average_socket_power.present()),
            ),
            (
                Field::AverageSystemClock,
                classic(0, $from.average_gfxclk_frequency.present()),
            ),
            (
                Field::AverageMemoryClock,
                classic(0, $from.average_uclk_frequency.present()),
            ),
            (Field::GfxVoltage, classic(3, $from.voltage_gfx.present())),
            (Field::SocVoltage, classic(3, $from.voltage_soc.present())),
            (
                Field::MemoryVoltage,
                classic(3, $from.voltage_mem.present()),
            ),
            (
                Field::CurrentPower,
                new($from.current_socket_power.present()),
            ),
            (
                Field::SystemClock,
                system_clock.or(classic(0, $from.current_gfxclk.present())),
            ),
            (
                Field::SocClock,
                soc_clock.or(classic(0, $from.current_socclk.present())),
            ),
        ] {
            table.add(field, [value]);
        }
        table.add(
            Field::HbmHeat,
            $from.temperature_hbm.map(|heat| classic(1, heat.present())),
        );
        table.add(
            Field::XgmiRead,
            $from.xgmi_read_data_acc.map(|kib| new(kib.present())),
        );
        table.add(
            Field::XgmiWritten,
            $from.xgmi_write_data_acc.map(|kib| new(kib.present())),
        );
        // For a table that it does not know, amd-smi gives success and writes nothing.
        (header.format_revision == 1)
            .then_some(table)
            .ok_or(UNKNOWN_TABLE)
    }};
}

mod amd_smi;
mod outputs;
mod rocm_smi;

use outputs::Integer;

use super::fault::{Fault, Raw};
use super::files::Table;
use super::item::{Item, Levels, Text};
use super::{Backend, BadPage, Clock, ComputePartition, PerformanceLevel, PowerProfile, XgmiEvent};
use crate::{Error, Result, Version};

/// A library that has started. It is never shut down, as that must not overlap any other call.
///
/// The caller holds a permit. Every `gpu` is a place in [`Smi::render_minors`]: the libraries
/// crash on others.
pub(super) trait Smi: Send + Sync {
    /// The render node of each GPU that the library lists.
    fn render_minors(&self) -> &[Option<u32>];
    /// Makes the one call that gives `item`, and records all else that the call gives too.
    fn numbers(&self, gpu: u32, item: Item, found: &mut Numbers);
    fn text(&self, gpu: u32, text: Text) -> Raw<String>;
    /// A clock's table, or with `None` the PCIe link's.
    fn levels(&self, gpu: u32, clock: Option<Clock>) -> Raw<Levels>;
    fn metrics(&self, gpu: u32) -> Raw<Table>;
    fn bad_pages(&self, gpu: u32) -> Raw<Vec<BadPage>>;
    fn write(&self, gpu: u32, setting: Setting) -> Raw<()>;
    fn create_counter(&self, gpu: u32, event: XgmiEvent) -> Raw<usize>;
    /// Gives the count since the last [`Command::Read`] for that command, and 0 for the others.
    ///
    /// # Safety
    /// `handle` came from `create_counter`, is not yet destroyed, and is in no other call.
    unsafe fn counter(&self, handle: usize, command: Command) -> Raw<u64>;
}

/// What the calls so far have given.
#[derive(Default)]
pub(super) struct Numbers(Vec<(Item, Raw<u64>)>);

impl Numbers {
    fn record<const N: usize>(&mut self, items: [Item; N], values: Raw<[u64; N]>) {
        for (place, item) in items.into_iter().enumerate() {
            let value = values.and_then(|values| item.screen(values[place]));
            self.0.push((item, value));
        }
    }

    pub fn get(&self, item: Item) -> Option<Raw<u64>> {
        Some(self.0.iter().rfind(|(known, _)| *known == item)?.1)
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// A change whose value has been checked against the device.
#[derive(Clone, Copy)]
pub(super) enum Setting {
    PowerCap(u64),
    PerformanceLevel(PerformanceLevel),
    ClockMask {
        clock: Clock,
        mask: u64,
        sleeps: bool,
    },
    PcieMask(u64),
    FanDuty(u64),
    FanAutomatic,
    Profile(PowerProfile),
    ComputePartition(ComputePartition),
}

#[derive(Clone, Copy)]
pub(super) enum Command {
    Start,
    Read,
    /// Also stops the counter.
    Destroy,
}

const VARIABLE: &str = "ROCM_SAFE_SMI";

/// Loads a library, and gives its version. Nothing of the driver is read.
pub(super) fn open(backend: Backend) -> Result<Version> {
    match backend {
        Backend::RocmSmi => rocm_smi::open(),
        Backend::AmdSmi => amd_smi::open(),
    }
}

/// Checks that we know the layouts of this version's structs.
pub(super) fn check_known(backend: Backend, version: Version) -> Raw<()> {
    match backend {
        Backend::RocmSmi => Ok(()),
        Backend::AmdSmi => amd_smi::check_known(version),
    }
}

/// Starts a library that [`check_known`] has passed. It fails if the library finds no GPU.
pub(super) fn start(backend: Backend, version: Version) -> Result<Box<dyn Smi>> {
    Ok(match backend {
        Backend::RocmSmi => Box::new(rocm_smi::RocmSmi::start()?),
        Backend::AmdSmi => Box::new(amd_smi::AmdSmi::start(version)?),
    })
}

/// The library that the user names, or else the one that is there.
pub(super) fn choose() -> Result<Backend> {
    use rocm_loader::{Library, is_global_smi, locate, opened};

    let named = std::env::var_os(VARIABLE).unwrap_or_default();
    let named = named.to_string_lossy();
    if !named.trim().is_empty() {
        let blame = |error| Error::parse(format!("{VARIABLE}: {error}"), None);
        return named.parse().map_err(blame);
    }
    let only_successor = || locate(Library::RocmSmi).is_err() && locate(Library::AmdSmi).is_ok();
    let has_successor = opened(Library::AmdSmi).is_some() || is_global_smi(Library::AmdSmi);
    Ok(if has_successor || only_successor() {
        Backend::AmdSmi
    } else {
        Backend::RocmSmi
    })
}

/// A table from a library's struct. `count` and `current` may be past the arrays' ends.
fn levels(count: u32, current: u32, sleeps: bool, rates: &[u64], lanes: &[u32]) -> Raw<Levels> {
    let count = count as usize;
    let rates = rates.get(..count).ok_or(Levels::TOO_MANY)?;
    let lanes = lanes.get(..count).unwrap_or_default();
    // In place of a PCIe table that they cannot read, the libraries make up this one.
    let invented = lanes.len() == 24 && lanes.chunks(6).all(|row| row == [1, 2, 4, 8, 12, 16]);
    if count == 0 || invented {
        return Err(Levels::NONE);
    }
    let current = Some(current as usize).filter(|&row| row < count);
    Ok(Levels {
        rates: rates.to_vec(),
        lanes: lanes.to_vec(),
        current,
        rate: current.map(|row| rates[row]),
        sleeps,
        is_irregular: current.is_none(),
    })
}

const UNKNOWN_TABLE: Fault = Fault::library("the library does not know this table");
