//! The definition of every event. Rows that share a name must be next to each other.

use std::sync::LazyLock;

use super::Value;
use super::row::{Key, Row, Source};
use crate::Error;
use crate::error::Reason;
use crate::smi::fault::{Fault, NO_VALUE, Raw, optional};
use crate::smi::sysfs::{self, Attribute, Field, Level, Number, Reader, parse, pci_ids};
use crate::smi::{
    Clock, Device, EccBlock, FirmwareBlock, MemoryKind, PerformanceLevel, PowerProfile,
    TemperatureMetric, TemperatureSensor, XgmiEvent, library_version,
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
/// rocm_smi's brand for the boards that have this part number in their VBIOS version.
const BRANDS: [(&str, &str); 6] = [
    ("D05121", "mi25"),
    ("D05131", "mi25"),
    ("D05133", "mi25"),
    ("D05151", "mi25"),
    ("D16304", "mi50"),
    ("D16302", "mi60"),
];

struct Catalog(Vec<Row>);

/// PAPI's values are signed, so an id with its top bit set is negative.
fn integer(read: impl Fn(&mut Reader, u32) -> Raw<u64> + Send + Sync + 'static) -> Source {
    Source::Read(Box::new(move |gpu, qualifier| {
        Ok(Value::Integer(read(gpu, qualifier)? as i64))
    }))
}

fn file(number: Number) -> Source {
    integer(move |gpu, _| gpu.number(number))
}

fn text(read: fn(&mut Reader) -> Raw<String>) -> Source {
    Source::Read(Box::new(move |gpu, _| read(gpu).map(Value::Text)))
}

/// In place of a name that `pci.ids` lacks, PAPI gives an id: the vendor's, if that has no name
/// either.
fn name_or_id(gpu: &mut Reader, name: Option<String>, id: Number) -> Raw<String> {
    if let Some(name) = name {
        return Ok(name);
    }
    let vendor = gpu.number(Number::VENDOR_ID)?;
    let id = pci_ids::vendor(vendor).map_or(Ok(vendor), |_| gpu.number(id))?;
    Ok(format!("{id:#x}"))
}

fn device_name(gpu: &mut Reader) -> Raw<String> {
    let name = optional(gpu.name())?;
    name_or_id(gpu, name, Number::DEVICE_ID)
}

fn brand(gpu: &mut Reader) -> Raw<String> {
    let vbios = optional(gpu.file(Attribute::VBIOS, parse::name))?.unwrap_or_default();
    let part = vbios.get(4..10).filter(|_| vbios.len() == 16);
    let known = BRANDS.iter().find(|(known, _)| part == Some(known));
    known.map_or_else(|| device_name(gpu), |&(_, brand)| Ok(brand.to_owned()))
}

fn subsystem_name(gpu: &mut Reader) -> Raw<String> {
    let name = pci_ids::subsystem(
        gpu.number(Number::VENDOR_ID)?,
        gpu.number(Number::DEVICE_ID)?,
        gpu.number(Number::SUBSYSTEM_VENDOR_ID)?,
        gpu.number(Number::SUBSYSTEM_ID)?,
    );
    name_or_id(gpu, name, Number::SUBSYSTEM_ID)
}

fn vendor_name(gpu: &mut Reader) -> Raw<String> {
    let name = pci_ids::vendor(gpu.number(Number::VENDOR_ID)?);
    name_or_id(gpu, name, Number::VENDOR_ID)
}

fn packed_library_version() -> Raw<u64> {
    let why = "no SMI library can be loaded; `smi::library_version` says why";
    let version = library_version().or(Err(Fault::Lacks(Reason::MissingLibrary, why)))?;
    let parts = [version.major(), version.minor(), version.patch()];
    let pack = |packed: u64, part: u32| packed << 16 | u64::from(part as u16);
    Ok(parts.into_iter().fold(0, pack))
}

/// One row of a table of levels, counting deep sleep and all other rows as PAPI does.
fn level(gpu: &mut Reader, clock: Option<Clock>, row: u32) -> Raw<Level> {
    let rows = gpu.levels(clock)?.rows;
    rows.get(row as usize).copied().ok_or(NO_LEVEL)
}

/// Some boards never mark a level. PAPI fails on those, so we are free to give the measured rate.
fn current_rate(gpu: &mut Reader, clock: Option<Clock>) -> Raw<u64> {
    gpu.levels(clock)?.starred_rate().or_else(|_| match clock {
        Some(clock) => Ok(gpu.clock(clock)?.hertz()),
        None => Ok(gpu.pcie_link()?.rate.transfers_per_second()),
    })
}

/// Bit N of the mask is the level that the driver numbers N.
fn write_mask(device: Device, clock: Option<Clock>, mask: u64) -> Result<(), Error> {
    let rows = device
        .read("choosing levels", |gpu| gpu.levels(clock))?
        .rows;
    let valid: Vec<u64> = rows.iter().filter_map(|row| row.number).collect();
    let bits: Vec<u64> = (0..64).filter(|bit| mask >> bit & 1 != 0).collect();
    if bits.is_empty() || !bits.iter().all(|bit| valid.contains(bit)) {
        return Err(device.refuse("mask", mask, format_args!("the bits {valid:?}")));
    }
    device.write_levels(clock, bits)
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

    /// An event whose only qualifier is the device.
    fn plain(&mut self, name: &str, unit: &'static str, about: &str, source: Source) -> &mut Row {
        self.add(name, Key::Device, unit, about, source)
    }

    /// An event of the first fan or power sensor.
    fn sensor(&mut self, name: &str, unit: &'static str, about: &str, source: Source) -> &mut Row {
        self.add(name, FIRST_SENSOR, unit, about, source)
    }

    fn identity(&mut self) {
        let count = integer(|gpu, _| Ok(gpu.all.len() as u64));
        self.add("NUMDevices", Key::Machine, "", "Number of GPUs", count);
        let about = "Library version: major << 32 | minor << 16 | patch";
        let version = integer(|_, _| packed_library_version());
        self.add("rsmi_version", Key::Machine, "", about, version);
        let (about, version) = ("Driver version", text(|_| sysfs::driver_version()));
        self.add("driver_version_str", Key::Machine, "", about, version);

        let serial = text(|gpu| gpu.file(Attribute::SERIAL_NUMBER, parse::name));
        let vbios = text(|gpu| gpu.file(Attribute::VBIOS, parse::name));
        let maker = file(Number::SUBSYSTEM_VENDOR_ID);
        let address = integer(|gpu, _| Ok(gpu.pci_id()));
        let minor = integer(|gpu, _| Ok(gpu.location.render_minor().into()));
        for (name, about, source) in [
            ("device_name", "Product name", text(device_name)),
            ("device_brand", "Brand", text(brand)),
            ("device_serial_number", "Serial number", serial),
            ("device_subsystem_name", "Board name", text(subsystem_name)),
            ("vendor_name", "Vendor name", text(vendor_name)),
            ("vbios_version", "Video BIOS version", vbios),
            ("device_id", "PCI device id", file(Number::DEVICE_ID)),
            ("vendor_id", "PCI vendor id", file(Number::VENDOR_ID)),
            (
                "subsystem_id",
                "PCI subsystem id",
                file(Number::SUBSYSTEM_ID),
            ),
            ("subsystem_vendor_id", "PCI subsystem vendor id", maker),
            ("unique_id", "Chip serial number", file(Number::UNIQUE_ID)),
            ("pci_id", "Packed PCI address", address),
            ("drm_render_minor", "N of /dev/dri/renderDN", minor),
        ] {
            self.plain(name, "", about, source);
        }
        let version =
            integer(|gpu, n| gpu.number(Number::firmware(FirmwareBlock::ALL[n as usize])));
        let about = "Firmware version";
        self.add("firmware_version", Key::Firmware, "", about, version);
    }

    fn sensors(&mut self) {
        let sensors = Key::Sensor(TemperatureSensor::ALL.len() as u32);
        let heat = |gpu: &mut Reader, sensor: u32, metric| {
            let heat = gpu.temperature(TemperatureSensor::ALL[sensor as usize], metric)?;
            Ok(heat.millicelsius() as u64)
        };
        for &metric in TemperatureMetric::ALL {
            let about =
                format!("Temperature ({metric}); sensors are edge, junction, memory, HBM 0-3");
            let read = integer(move |gpu, sensor| heat(gpu, sensor, metric));
            self.add(&format!("temp_{metric}"), sensors, "m°C", &about, read)
                .requires(move |gpu, n| heat(gpu, n, TemperatureMetric::Current).map(drop));
        }

        self.sensor("fan_rpms", "RPM", "Fan speed", file(Number::FAN_RPM));
        let greatest = file(Number::FAN_DUTY_MAX);
        self.sensor("fan_speed_max", "", "Full fan duty", greatest);
        self.sensor("fan_speed", "", "Fan duty", file(Number::FAN_DUTY))
            .write(|gpu, duty| gpu.set_fan_duty(duty.try_into().unwrap_or(u32::MAX)));
        let about = "Write anything to give the fan back to the driver";
        self.sensor("fan_reset", "", about, Source::WriteOnly)
            .requires(|gpu, _| gpu.number(Number::FAN_DUTY_MAX).map(drop))
            .write(|gpu, _| gpu.reset_fan());
    }

    fn power(&mut self) {
        let (average, now) = (file(Number::AVERAGE_POWER), file(Number::CURRENT_POWER));
        self.sensor("power_average", "µW", "Average power", average);
        self.plain("current_socket_power", "µW", "Power at this instant", now);
        self.sensor("power_cap", "µW", "Power cap", file(Number::CAP))
            .write(|gpu, cap| gpu.set_power_cap(Power::from_microwatts(cap)));
        let end = |end: usize| integer(move |gpu, _| Ok(gpu.power_cap_range()?[end]));
        self.sensor("power_cap_range_min", "µW", "Least power cap", end(0));
        self.sensor("power_cap_range_max", "µW", "Greatest power cap", end(1));
        let energy = integer(|gpu, _| {
            gpu.energy()?;
            let ticks = gpu.table()?.get(Field::Energy).ok_or(NO_VALUE)?;
            // The libraries' rounded size of a tick, so that figures compare with PAPI's.
            Ok((ticks as f64 * f64::from(15.3_f32)) as i64 as u64)
        });
        self.plain("energy_count", "µJ", "Energy used", energy);
    }

    fn performance(&mut self) {
        let load = integer(|gpu, _| Ok(gpu.load()?.percent().into()));
        self.plain("busy_percent", "%", "Time busy", load);
        self.plain("overdrive_level", "%", "Overclock", file(Number::OVERDRIVE));
        let about = "Performance level: 0 auto, 1 low, 2 high, 3 manual, 4-7 stable, 8 determinism";
        let level = integer(|gpu, _| Ok(gpu.performance_level()? as u64));
        self.plain("perf_level", "", about, level).write(|gpu, n| {
            let known = PerformanceLevel::ALL
                .iter()
                .find(|known| **known as u64 == n);
            let unknown = || Error::invalid_argument("the performance levels are 0 to 8");
            gpu.set_performance_level(*known.ok_or_else(unknown)?)
        });

        for &clock in Clock::ALL {
            self.levels(&format!("gpu_clk_freq_{clock}"), "Hz", "idx", Some(clock));
        }

        let mask = |gpu: &mut Reader, _| {
            let available = gpu.profiles()?.available;
            Ok(available.iter().fold(0, |mask, (one, _)| mask | one.bit()))
        };
        let count = integer(move |gpu, n| Ok(mask(gpu, n)?.count_ones().into()));
        let current = integer(|gpu, _| Ok(gpu.profiles()?.current?.bit()));
        for (word, about, source) in [
            ("count", "Number of power profiles", count),
            (
                "avail_profiles",
                "Mask of the power profiles",
                integer(mask),
            ),
            ("current", "Bit of the profile in use", current),
        ] {
            self.add("power_profiler_presets", Key::Word(word), "", about, source);
        }
        let about = "Write a power profile's bit to choose it";
        self.plain("power_profile_set", "", about, Source::WriteOnly)
            .requires(|gpu, _| gpu.profiles().map(drop))
            .write(|gpu, bit| {
                let known = PowerProfile::ALL.iter().find(|known| known.bit() == bit);
                let unknown = || Error::invalid_argument("a power profile is one bit, 1 to 512");
                gpu.set_power_profile(*known.ok_or_else(unknown)?)
            });
    }

    /// The events of a clock's table of levels, or with `None` of the PCIe link's.
    fn levels(&mut self, name: &str, unit: &'static str, idx: &'static str, clock: Option<Clock>) {
        let count = integer(move |gpu, _| Ok(gpu.levels(clock)?.rows.len() as u64));
        self.add(name, Key::Word("count"), "", "Number of levels", count);
        let about = "The level that the driver marks, or the measured rate if it marks none";
        let current = integer(move |gpu, _| current_rate(gpu, clock));
        self.add(name, Key::Word("current"), unit, about, current);
        let rate = integer(move |gpu, row| Ok(level(gpu, clock, row)?.rate));
        self.add(name, Key::Index(idx), unit, "One level", rate);
        if clock.is_none() {
            let lanes = integer(|gpu, row| Ok(level(gpu, None, row)?.lanes.into()));
            let about = "One level's width";
            self.add(name, Key::Index("lane_idx"), "lanes", about, lanes);
        }
        let about = "Write a mask of the levels to allow";
        self.add(name, Key::Word("mask"), "", about, Source::WriteOnly)
            .requires(move |gpu, _| gpu.levels(clock).map(drop))
            .write(move |gpu, mask| write_mask(gpu, clock, mask));
    }

    fn memory(&mut self) {
        let about = "Time in which the memory is busy";
        self.plain("memory_busy_percent", "%", about, file(Number::MEMORY_BUSY));
        for &kind in MemoryKind::ALL {
            let total = integer(move |gpu, _| Ok(gpu.memory_total(kind)?.bytes()));
            self.plain(&format!("mem_total_{kind}"), "B", "Size of memory", total);
            let used = integer(move |gpu, _| Ok(gpu.memory_used(kind)?.bytes()));
            self.plain(&format!("mem_usage_{kind}"), "B", "Memory in use", used);
        }

        let about = "Mask of the blocks with ECC";
        self.plain("ecc_enabled_get", "", about, file(Number::ECC_BLOCKS));
        let block = |n: u32| EccBlock::ALL[n as usize];
        let is_on = move |gpu: &mut Reader, n| {
            Raw::Ok(gpu.number(Number::ECC_BLOCKS)? & block(n).bit() != 0)
        };
        let status = integer(move |gpu, n| Ok(if is_on(gpu, n)? { 6 } else { 1 }));
        let corrected = integer(move |gpu, n| Ok(gpu.ecc_counts(block(n))?.correctable));
        let lost = integer(move |gpu, n| Ok(gpu.ecc_counts(block(n))?.uncorrectable));
        for (name, about, source) in [
            ("ecc_status", "ECC state: 1 off, 6 on", status),
            ("ecc_count_correctable", "Corrected errors", corrected),
            ("ecc_count_uncorrectable", "Uncorrected errors", lost),
        ] {
            let off = Fault::device("the block has no ECC");
            self.add(name, Key::Ecc, "", about, source)
                .requires(move |gpu, n| is_on(gpu, n)?.then_some(()).ok_or(off));
        }
    }

    fn pcie(&mut self) {
        self.levels("pci_bandwidth_rate", "T/s", "rate_idx", None);
        let replays = file(Number::PCIE_REPLAYS);
        self.plain("pci_replay_counter", "", "Packets sent again", replays);
        for (name, unit, about, place) in [
            ("pci_throughput_sent", "packets/s", "Packets sent", 1),
            (
                "pci_throughput_received",
                "packets/s",
                "Packets received",
                0,
            ),
            ("pci_max_packet_size", "B", "Greatest payload", 2),
        ] {
            let source = Source::Slow(Box::new(move |gpu, _| {
                let numbers = gpu.file(Attribute::THROUGHPUT, parse::throughput)?;
                Ok(Value::Integer(numbers[place] as i64))
            }));
            let about = format!("{about}; a read takes a second");
            self.plain(name, unit, &about, source)
                .requires(|gpu, _| gpu.has(Attribute::THROUGHPUT));
        }
    }

    fn xgmi(&mut self) {
        for (end, name, which) in [
            (0, "min_xgmi_internode_bw", "Least"),
            (1, "max_xgmi_internode_bw", "Greatest"),
        ] {
            let about = format!("{which} bandwidth to the target");
            let read = integer(move |gpu, peer| Ok(gpu.xgmi_bandwidth(peer)?[end]));
            self.add(name, Key::Target, "MB/s", &about, read);
        }

        let (fabric, outbound) = XgmiEvent::ALL.split_at(XgmiEvent::DataOut0 as usize);
        for (link, &data_out) in outbound.iter().enumerate() {
            let mut counter = |kind: &str, unit, events: Vec<XgmiEvent>| {
                let name = format!("xgmi_{kind}_to_neighbor{link}");
                let about = "XGMI traffic since the start";
                self.plain(&name, unit, about, Source::Counter(events));
            };
            let fabric = fabric.chunks(4).nth(link).unwrap_or_default();
            for (kind, &event) in ["nop_sent", "req_sent", "res_sent"].iter().zip(fabric) {
                counter(kind, "", vec![event]);
            }
            // PAPI gives this name to an event of each PMU, so the second also has its own name.
            let beats = fabric.last().copied().into_iter().chain([data_out]);
            counter("data_beats_sent", "beats", beats.collect());
            counter("data_out", "beats", vec![data_out]);
        }
    }
}
