//! The one description of every event. Rows that share a name are neighbours.

use std::sync::LazyLock;

use super::Value;
use super::row::{Key, Row, Source};
use crate::Error;
use crate::smi::fault::{Fault, NO_VALUE, Raw};
use crate::smi::files::{self, Attribute, Field};
use crate::smi::item::{Item, Text};
use crate::smi::metrics::energy_ticks;
use crate::smi::round::Round;
use crate::smi::{
    Clock, Device, EccBlock, FirmwareBlock, MemoryKind, PerformanceLevel, PowerProfile,
    TemperatureMetric, TemperatureSensor, XgmiEvent,
};
use crate::units::Power;

static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let mut catalog = Catalog(Vec::new());
    catalog.identity();
    catalog.sensors();
    catalog.power();
    catalog.performance();
    catalog.memory();
    catalog.pcie();
    catalog.xgmi();
    catalog.0
});

/// The rows, grouped by name.
pub(super) fn families() -> impl Iterator<Item = &'static [Row]> {
    ROWS.chunk_by(|a, b| a.name == b.name)
}

/// Boards have one fan and one power sensor.
const FIRST_SENSOR: Key = Key::Sensor(1);
const NO_LEVEL: Fault = Fault::device("it has no such level");

struct Catalog(Vec<Row>);

/// PAPI's values are signed, so an id with its top bit set is negative.
fn integer(value: Raw<u64>) -> Raw<Value> {
    value.map(|value| Value::Integer(value as i64))
}

/// The places of the bits that are set.
fn bits(mask: u64) -> Vec<usize> {
    (0..64).filter(|bit| mask >> bit & 1 != 0).collect()
}

impl Catalog {
    fn add(
        &mut self,
        name: &str,
        key: Key,
        unit: &'static str,
        about: &str,
        source: Source,
    ) -> &mut Row {
        let (name, description, place) = (name.to_owned(), about.to_owned(), self.0.len());
        self.0.push(Row {
            name,
            key,
            unit,
            description,
            source,
            requires: None,
            write: None,
        });
        &mut self.0[place]
    }

    fn read(
        &mut self,
        name: &str,
        key: Key,
        unit: &'static str,
        about: &str,
        read: impl Fn(&mut Round, u32) -> Raw<u64> + Send + Sync + 'static,
    ) -> &mut Row {
        let source = Source::Read(Box::new(move |round, value| integer(read(round, value))));
        self.add(name, key, unit, about, source)
    }

    fn item(
        &mut self,
        name: &str,
        key: Key,
        unit: &'static str,
        about: &str,
        item: Item,
    ) -> &mut Row {
        self.read(name, key, unit, about, move |round, _| round.number(item))
    }

    fn text(&mut self, name: &str, key: Key, about: &str, text: Text) {
        let source = Source::Read(Box::new(move |round, _| round.text(text).map(Value::Text)));
        self.add(name, key, "", about, source);
    }

    fn identity(&mut self) {
        self.read(
            "NUMDevices",
            Key::Machine,
            "",
            "Number of GPUs",
            |round, _| Ok(round.gpus().into()),
        );
        let about = "Library version: major << 32 | minor << 16 | patch";
        self.read("rsmi_version", Key::Machine, "", about, |round, _| {
            let version = round.inventory.version;
            let parts = [version.major(), version.minor(), version.patch()];
            Ok(parts
                .iter()
                .fold(0, |packed, &part| packed << 16 | u64::from(part as u16)))
        });
        let source = Source::Read(Box::new(|_, _| files::driver_version().map(Value::Text)));
        self.add(
            "driver_version_str",
            Key::Machine,
            "",
            "Driver version",
            source,
        );
        for (name, about, text) in [
            ("device_name", "Product name", Text::Name),
            ("device_brand", "Brand", Text::Brand),
            ("device_serial_number", "Serial number", Text::Serial),
            ("device_subsystem_name", "Board name", Text::SubsystemName),
            ("vendor_name", "Vendor name", Text::VendorName),
            ("vbios_version", "Video BIOS version", Text::Vbios),
        ] {
            self.text(name, Key::Device, about, text);
        }
        for (name, about, item) in [
            ("device_id", "PCI device id", Item::DeviceId),
            ("vendor_id", "PCI vendor id", Item::VendorId),
            ("subsystem_id", "PCI subsystem id", Item::SubsystemId),
            (
                "subsystem_vendor_id",
                "PCI subsystem vendor id",
                Item::SubsystemVendorId,
            ),
            ("unique_id", "The chip's serial number", Item::UniqueId),
            ("pci_id", "Packed PCI address", Item::PciId),
            (
                "drm_render_minor",
                "N of /dev/dri/renderDN",
                Item::RenderMinor,
            ),
        ] {
            self.item(name, Key::Device, "", about, item);
        }
        let firmware = |round: &mut Round, block| {
            round.number(Item::Firmware(FirmwareBlock::ALL[block as usize]))
        };
        self.read(
            "firmware_version",
            Key::Firmware,
            "",
            "Firmware version",
            firmware,
        );
    }

    fn sensors(&mut self) {
        let sensors = Key::Sensor(TemperatureSensor::ALL.len() as u32);
        let heat = |round: &mut Round, sensor: u32, metric| {
            round.temperature(TemperatureSensor::ALL[sensor as usize], metric)
        };
        for &metric in TemperatureMetric::ALL {
            let about =
                format!("Temperature ({metric}); sensors are edge, junction, memory, HBM 0-3");
            let read = move |round: &mut Round, sensor| Ok(heat(round, sensor, metric)? as u64);
            self.read(&format!("temp_{metric}"), sensors, "m°C", &about, read)
                .requires(move |round, sensor| {
                    heat(round, sensor, TemperatureMetric::Current).map(drop)
                });
        }

        let has_fan = |round: &mut Round, _| round.number(Item::FanDutyMax).map(drop);
        self.item("fan_rpms", FIRST_SENSOR, "RPM", "Fan speed", Item::FanRpm);
        self.item(
            "fan_speed_max",
            FIRST_SENSOR,
            "",
            "Full fan duty",
            Item::FanDutyMax,
        );
        self.item("fan_speed", FIRST_SENSOR, "", "Fan duty", Item::FanDuty)
            .write(|gpu, duty| gpu.set_fan_duty(duty.try_into().unwrap_or(u32::MAX)));
        let about = "Write anything to give the fan back to the driver";
        self.add("fan_reset", FIRST_SENSOR, "", about, Source::WriteOnly)
            .requires(has_fan)
            .write(|gpu, _| gpu.reset_fan());
    }

    fn power(&mut self) {
        self.item(
            "power_average",
            FIRST_SENSOR,
            "µW",
            "Average power",
            Item::AveragePower,
        );
        let about = "Power at this instant";
        self.item(
            "current_socket_power",
            Key::Device,
            "µW",
            about,
            Item::CurrentPower,
        );
        self.item("power_cap", FIRST_SENSOR, "µW", "Power cap", Item::PowerCap)
            .write(|gpu, cap| gpu.set_power_cap(Power::from_microwatts(cap)));
        for (end, name, about) in [
            (0, "power_cap_range_min", "Least power cap"),
            (1, "power_cap_range_max", "Greatest power cap"),
        ] {
            let read = move |round: &mut Round, _| {
                Ok(round.range(Item::PowerCapMin, Item::PowerCapMax)?[end])
            };
            self.read(name, FIRST_SENSOR, "µW", about, read);
        }
        self.read(
            "energy_count",
            Key::Device,
            "µJ",
            "Energy used",
            |round, _| {
                // The libraries' rounded size of a tick, so that figures compare with PAPI's.
                let ticks = round.field(Field::Energy, 0, |round| {
                    energy_ticks(round.table()?).ok_or(NO_VALUE)
                })?;
                Ok((ticks as f64 * f64::from(15.3_f32)) as i64 as u64)
            },
        );
    }

    fn performance(&mut self) {
        self.item("busy_percent", Key::Device, "%", "Time busy", Item::Busy);
        self.item(
            "overdrive_level",
            Key::Device,
            "%",
            "Overclock",
            Item::Overdrive,
        );
        let about = "Performance level: 0 auto, 1 low, 2 high, 3 manual, 4-7 stable, 8 determinism";
        self.item("perf_level", Key::Device, "", about, Item::PerformanceLevel)
            .write(|gpu, level| {
                let known = PerformanceLevel::ALL
                    .iter()
                    .find(|known| **known as u64 == level);
                let unknown = || Error::invalid_argument("the performance levels are 0 to 8");
                gpu.set_performance_level(*known.ok_or_else(unknown)?)
            });

        for &clock in Clock::ALL {
            let name = format!("gpu_clk_freq_{clock}");
            self.levels(&name, "Hz", "idx", Some(clock));
            self.mask(&name, Some(clock))
                .write(move |gpu, mask| gpu.set_clock_levels(clock, &bits(mask)));
        }

        let name = "power_profiler_presets";
        // The library's own count is of the lines in the driver's table.
        let count = |round: &mut Round, _| Ok(round.number(Item::Profiles)?.count_ones().into());
        self.read(
            name,
            Key::Word("count"),
            "",
            "Number of power profiles",
            count,
        );
        let about = "Mask of the power profiles";
        self.item(name, Key::Word("avail_profiles"), "", about, Item::Profiles);
        self.item(
            name,
            Key::Word("current"),
            "",
            "Bit of the profile in use",
            Item::Profile,
        );
        let about = "Write a power profile's bit to choose it";
        self.add(
            "power_profile_set",
            Key::Device,
            "",
            about,
            Source::WriteOnly,
        )
        .requires(|round, _| round.number(Item::Profiles).map(drop))
        .write(|gpu, bit| {
            let known = PowerProfile::ALL.iter().find(|known| known.bit() == bit);
            let unknown = || Error::invalid_argument("a power profile is one bit, 1 to 64");
            gpu.set_power_profile(*known.ok_or_else(unknown)?)
        });
    }

    /// The rows of a clock's table of levels, or with `None` of the PCIe link's.
    fn levels(
        &mut self,
        name: &str,
        unit: &'static str,
        index: &'static str,
        clock: Option<Clock>,
    ) {
        let count = move |round: &mut Round, _| Ok(round.levels(clock)?.rates.len() as u64);
        self.read(name, Key::Word("count"), "", "Number of levels", count);
        self.read(
            name,
            Key::Word("current"),
            unit,
            "Level in use",
            move |round, _| round.levels(clock)?.rate_in_use(),
        );
        self.read(
            name,
            Key::Index(index),
            unit,
            "One level",
            move |round, row| {
                round
                    .levels(clock)?
                    .rates
                    .get(row as usize)
                    .copied()
                    .ok_or(NO_LEVEL)
            },
        );
    }

    fn mask(&mut self, name: &str, clock: Option<Clock>) -> &mut Row {
        let about = "Write a mask of the levels to allow";
        self.add(name, Key::Word("mask"), "", about, Source::WriteOnly)
            .requires(move |round, _| round.levels(clock).map(drop))
    }

    fn memory(&mut self) {
        let about = "Time in which the memory is busy";
        self.item(
            "memory_busy_percent",
            Key::Device,
            "%",
            about,
            Item::MemoryBusy,
        );
        for &kind in MemoryKind::ALL {
            let (total, used) = (format!("mem_total_{kind}"), format!("mem_usage_{kind}"));
            self.item(
                &total,
                Key::Device,
                "B",
                "Size of the memory",
                Item::MemoryTotal(kind),
            );
            self.item(
                &used,
                Key::Device,
                "B",
                "Memory in use",
                Item::MemoryUsed(kind),
            );
        }

        let block = |block: u32| EccBlock::ALL[block as usize];
        let is_on = move |round: &mut Round, n| {
            Raw::Ok(round.number(Item::EccEnabled)? & block(n).bit() != 0)
        };
        let on = move |round: &mut Round, n| {
            is_on(round, n)?
                .then_some(())
                .ok_or(Fault::device("the block has no ECC"))
        };
        let about = "Mask of the blocks with ECC";
        self.item("ecc_enabled_get", Key::Device, "", about, Item::EccEnabled);
        let status = move |round: &mut Round, n| Ok(if is_on(round, n)? { 6 } else { 1 });
        self.read("ecc_status", Key::Ecc, "", "ECC state: 1 off, 6 on", status)
            .requires(on);
        let corrected = move |round: &mut Round, n| round.number(Item::Correctable(block(n)));
        self.read(
            "ecc_count_correctable",
            Key::Ecc,
            "",
            "Corrected errors",
            corrected,
        )
        .requires(on);
        let lost = move |round: &mut Round, n| round.number(Item::Uncorrectable(block(n)));
        self.read(
            "ecc_count_uncorrectable",
            Key::Ecc,
            "",
            "Uncorrected errors",
            lost,
        )
        .requires(on);
    }

    fn pcie(&mut self) {
        let name = "pci_bandwidth_rate";
        self.levels(name, "T/s", "rate_idx", None);
        self.read(
            name,
            Key::Index("lane_idx"),
            "lanes",
            "One level's width",
            |round, row| {
                let lanes = round.levels(None)?.lanes.get(row as usize);
                Ok((*lanes.ok_or(NO_LEVEL)?).into())
            },
        );
        self.mask(name, None)
            .write(|gpu: Device, mask| gpu.set_pcie_levels(&bits(mask)));
        self.item(
            "pci_replay_counter",
            Key::Device,
            "",
            "Packets sent again",
            Item::PcieReplays,
        );
        for (name, unit, about, item) in [
            (
                "pci_throughput_sent",
                "packets/s",
                "Packets sent",
                Item::PcieSent,
            ),
            (
                "pci_throughput_received",
                "packets/s",
                "Packets received",
                Item::PcieReceived,
            ),
            (
                "pci_max_packet_size",
                "B",
                "Greatest payload",
                Item::PciePayload,
            ),
        ] {
            let source = Source::Slow(Box::new(move |round, _| integer(round.number(item))));
            self.add(
                name,
                Key::Device,
                unit,
                &format!("{about}; a read takes a second"),
                source,
            )
            .requires(|round, _| round.has_file(Attribute::THROUGHPUT));
        }
    }

    fn xgmi(&mut self) {
        for (end, name, about) in [
            (0, "min_xgmi_internode_bw", "Least bandwidth to the target"),
            (
                1,
                "max_xgmi_internode_bw",
                "Greatest bandwidth to the target",
            ),
        ] {
            let read = move |round: &mut Round, peer| {
                Ok(round.range(Item::XgmiMin(peer), Item::XgmiMax(peer))?[end])
            };
            self.read(name, Key::Target, "MB/s", about, read);
        }

        let mut counter = |name: String, unit, events: Vec<XgmiEvent>| {
            self.add(
                &name,
                Key::Device,
                unit,
                "XGMI traffic since the start",
                Source::Counter(events),
            );
        };
        let (fabric, outbound) = XgmiEvent::ALL.split_at(XgmiEvent::DataOut0 as usize);
        for (link, &data_out) in outbound.iter().enumerate() {
            let fabric = fabric.chunks(4).nth(link).unwrap_or_default();
            for (kind, &event) in ["nop", "req", "res"].iter().zip(fabric) {
                counter(
                    format!("xgmi_{kind}_sent_to_neighbor{link}"),
                    "",
                    vec![event],
                );
            }
            // PAPI gives this name to an event of each range, so the second also has its own.
            let beats = fabric
                .last()
                .copied()
                .into_iter()
                .chain([data_out])
                .collect();
            counter(
                format!("xgmi_data_beats_sent_to_neighbor{link}"),
                "beats",
                beats,
            );
            counter(
                format!("xgmi_data_out_to_neighbor{link}"),
                "beats",
                vec![data_out],
            );
        }
    }
}
