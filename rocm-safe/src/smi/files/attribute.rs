//! Which file has each reading, and who has the last word on it.

use super::parse::{self, decimal, hexadecimal};
use crate::smi::fault::Raw;
use crate::smi::item::{Item, Text};
use crate::smi::{Clock, EccBlock, FirmwareBlock, TemperatureMetric, TemperatureSensor};

#[derive(Clone, Copy, PartialEq)]
pub(in crate::smi) enum Folder {
    Chip,
    /// The chip's `hwmon/hwmonN`.
    Monitor,
    /// The device behind the partition's own render node.
    Partition,
}

/// One of the driver's files.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::smi) struct Attribute {
    pub folder: Folder,
    /// Whether the driver asks the GPU for it, and so wakes one that sleeps, or refuses.
    pub asks_gpu: bool,
    pub name: &'static str,
}

/// What the driver knows by itself.
const fn stored(name: &'static str) -> Attribute {
    Attribute {
        folder: Folder::Chip,
        asks_gpu: false,
        name,
    }
}

const fn live(name: &'static str) -> Attribute {
    Attribute {
        asks_gpu: true,
        ..stored(name)
    }
}

const fn sensor(name: &'static str) -> Attribute {
    Attribute {
        folder: Folder::Monitor,
        ..live(name)
    }
}

/// An array of names that differ only in the middle.
macro_rules! names {
    ($before:literal, [$($middle:literal)*], $after:literal) => {
        [$(concat!($before, $middle, $after)),*]
    };
}

macro_rules! temperatures {
    ($sensor:literal) => {
        names!($sensor, [
            "input" "max" "min" "max_hyst" "min_hyst" "crit" "crit_hyst" "emergency"
            "emergency_hyst" "lcrit" "lcrit_hyst" "offset" "lowest" "highest"
        ], "")
    };
}

// Each is in the order of its enum, and its length makes a new variant an error here.
const TEMPERATURES: [[&str; TemperatureMetric::ALL.len()]; TemperatureSensor::Hbm0 as usize] = [
    temperatures!("temp1_"),
    temperatures!("temp2_"),
    temperatures!("temp3_"),
];
const CLOCKS: [&str; Clock::ALL.len()] =
    names!("pp_dpm_", ["sclk" "fclk" "dcefclk" "socclk" "mclk"], "");
const TOTALS: [&str; crate::smi::MemoryKind::ALL.len()] =
    names!("mem_info_", ["vram" "vis_vram" "gtt"], "_total");
const USAGES: [&str; TOTALS.len()] = names!("mem_info_", ["vram" "vis_vram" "gtt"], "_used");
const ERRORS: [&str; EccBlock::ALL.len()] = names!("ras/", [
    "umc" "sdma" "gfx" "mmhub" "athub" "pcie_bif" "hdp" "xgmi_wafl" "df" "smn" "sem" "mp0" "mp1"
    "fuse"
], "_err_count");
const FIRMWARE: [&str; FirmwareBlock::ALL.len()] = names!("fw_version/", [
    "asd" "ce" "dmcu" "mc" "me" "mec" "mec2" "mes" "mes_kiq" "pfp" "rlc" "rlc_srlc" "rlc_srlg"
    "rlc_srls" "sdma" "sdma2" "smc" "sos" "ta_ras" "ta_xgmi" "uvd" "vce" "vcn"
], "_fw_version");

impl Attribute {
    pub const METRICS: Self = live("gpu_metrics");
    pub const PARTITION_METRICS: Self = Self {
        folder: Folder::Partition,
        ..live("xcp/xcp_metrics")
    };
    pub const VIDEO_BUSY: Self = live("vcn_busy_percent");
    pub const THROUGHPUT: Self = live("pcie_bw");
    pub const BAD_PAGES: Self = stored("ras/gpu_vram_bad_pages");
    pub const PROFILES: Self = live("pp_power_profile_mode");
    pub const COMPUTE_MODES: Self = stored("available_compute_partition");
    pub const MEMORY_MODES: Self = stored("available_memory_partition");
    pub const MEMORY_MODE: Self = stored("current_memory_partition");
    pub const VRAM: [Self; 2] = [stored(TOTALS[0]), stored(USAGES[0])];

    /// A clock's table, or with `None` the PCIe link's.
    pub fn levels(clock: Option<Clock>) -> Self {
        live(clock.map_or("pp_dpm_pcie", |clock| CLOCKS[clock as usize]))
    }

    pub fn errors(block: EccBlock) -> Self {
        live(ERRORS[block as usize])
    }

    /// `None` for a name that only the library can look up.
    pub fn text(text: Text) -> Option<Self> {
        Some(match text {
            Text::Name | Text::Brand => stored("product_name"),
            Text::Serial => stored("serial_number"),
            Text::Vbios => stored("vbios_version"),
            Text::VramVendor => stored("mem_info_vram_vendor"),
            Text::ComputePartition => stored("current_compute_partition"),
            Text::MemoryPartition => Self::MEMORY_MODE,
            Text::VendorName | Text::SubsystemName => return None,
        })
    }
}

type Parser = fn(&str) -> Raw<u64>;

/// Where a number comes from, on a GPU that has the driver's files.
pub(in crate::smi) enum Route {
    /// We read it ourselves.
    Plain(Attribute, Parser),
    /// The library gives it, once we have found the file sound. If it cannot, the file's stands.
    Vetted(Attribute, Parser),
    /// The compute driver's topology has it.
    Topology,
    /// The library works it out.
    Library,
}

impl Route {
    pub fn of(item: Item) -> Self {
        use Route::{Plain, Vetted};

        let id = |name| Vetted(stored(name), |text| hexadecimal(text, 0xffff));
        let power = |name| Plain(sensor(name), |text| decimal(text, 4_000_000_000));
        let duty = |name| Plain(sensor(name), |text| decimal(text, 255));
        let memory = |name| Plain(stored(name), |text| decimal(text, 1 << 46));
        match item {
            Item::Busy => Plain(live("gpu_busy_percent"), parse::percent),
            Item::MemoryBusy => Plain(live("mem_busy_percent"), parse::percent),
            Item::Overdrive => Plain(live("pp_sclk_od"), parse::percent),
            Item::MemoryTotal(kind) => memory(TOTALS[kind as usize]),
            Item::MemoryUsed(kind) => memory(USAGES[kind as usize]),
            Item::Temperature(place, metric) => match TEMPERATURES.get(place as usize) {
                Some(names) => Plain(sensor(names[metric as usize]), parse::temperature),
                None => Self::Library,
            },
            Item::Voltage => Plain(sensor("in0_input"), |text| decimal(text, 60_000)),
            Item::FanRpm => Plain(sensor("fan1_input"), |text| decimal(text, 60_000)),
            Item::FanDuty => duty("pwm1"),
            Item::FanDutyMax => duty("pwm1_max"),
            Item::AveragePower => power("power1_average"),
            Item::CurrentPower => power("power1_input"),
            Item::PowerCap => power("power1_cap"),
            Item::PowerCapDefault => power("power1_cap_default"),
            Item::PowerCapMin => power("power1_cap_min"),
            Item::PowerCapMax => power("power1_cap_max"),
            Item::PerformanceLevel => Plain(
                live("power_dpm_force_performance_level"),
                parse::performance_level,
            ),
            Item::PcieReplays => Plain(live("pcie_replay_count"), parse::count),
            Item::PcieReceived => {
                Plain(
                    Attribute::THROUGHPUT,
                    |text| Ok(parse::throughput(text)?[0]),
                )
            }
            Item::PcieSent => Plain(
                Attribute::THROUGHPUT,
                |text| Ok(parse::throughput(text)?[1]),
            ),
            Item::PciePayload => {
                Plain(
                    Attribute::THROUGHPUT,
                    |text| Ok(parse::throughput(text)?[2]),
                )
            }

            Item::DeviceId => id("device"),
            Item::VendorId => id("vendor"),
            Item::SubsystemId => id("subsystem_device"),
            Item::SubsystemVendorId => id("subsystem_vendor"),
            Item::Revision => Vetted(stored("revision"), |text| hexadecimal(text, 0xff)),
            Item::UniqueId => Vetted(stored("unique_id"), parse::unique_id),
            Item::NumaNode => Vetted(stored("numa_node"), parse::numa_node),
            Item::Firmware(block) => Vetted(stored(FIRMWARE[block as usize]), |text| {
                hexadecimal(text, 0xffff_ffff)
            }),
            Item::Profiles => Vetted(Attribute::PROFILES, |text| Ok(parse::profiles(text)?[0])),
            Item::Profile => Vetted(Attribute::PROFILES, |text| Ok(parse::profiles(text)?[1])),
            Item::EccEnabled => Vetted(stored("ras/features"), parse::ecc_features),
            Item::Correctable(block) => Vetted(Attribute::errors(block), |text| {
                Ok(parse::errors(text)?.correctable)
            }),
            Item::Uncorrectable(block) => Vetted(Attribute::errors(block), |text| {
                Ok(parse::errors(text)?.uncorrectable)
            }),

            Item::PciId | Item::RenderMinor | Item::KfdNode | Item::KfdGpuId | Item::Hive => {
                Self::Topology
            }
            Item::PartitionId
            | Item::XgmiMin(_)
            | Item::XgmiMax(_)
            | Item::LinkHops(_)
            | Item::LinkKind(_)
            | Item::LinkWeight(_)
            | Item::PeerAccess(_) => Self::Library,
        }
    }
}
