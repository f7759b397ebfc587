//! The name of each of the driver's files, and the range of those that hold one number.

use super::parse::{self, decimal, hexadecimal, nonzero};
use crate::smi::fault::Raw;
use crate::smi::{Clock, EccBlock, FirmwareBlock, MemoryKind};
use crate::smi::{TemperatureMetric, TemperatureSensor};

#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum Folder {
    /// The PCI function's directory.
    Chip,
    /// The chip's `hwmon/hwmonN`.
    Hwmon,
    /// The device behind a partition's own render node.
    Partition,
}

/// One of the driver's files.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(in crate::smi) struct Attribute {
    pub(super) folder: Folder,
    /// Whether the driver asks the GPU for it. Reading it then wakes a sleeping GPU, or fails.
    pub(super) asks_gpu: bool,
    pub(super) name: &'static str,
}

/// A file that the driver answers from its own memory.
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
        folder: Folder::Hwmon,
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

macro_rules! ecc_blocks {
    ($before:literal, $after:literal) => {
        names!($before, [
            "umc" "sdma" "gfx" "mmhub" "athub" "pcie_bif" "hdp" "xgmi_wafl" "df" "smn" "sem" "mp0"
            "mp1" "fuse" "mca" "vcn" "jpeg" "ih" "mpio" "mmsch"
        ], $after)
    };
}

// Each array is in the order of its enum. Its length makes a new variant a compile error here.
const TEMPERATURES: [[&str; TemperatureMetric::ALL.len()]; TemperatureSensor::Hbm0 as usize] = [
    temperatures!("temp1_"),
    temperatures!("temp2_"),
    temperatures!("temp3_"),
];
const CLOCKS: [&str; Clock::ALL.len()] =
    names!("pp_dpm_", ["sclk" "fclk" "dcefclk" "socclk" "mclk"], "");
const TOTALS: [&str; MemoryKind::ALL.len()] =
    names!("mem_info_", ["vram" "vis_vram" "gtt"], "_total");
const USAGES: [&str; TOTALS.len()] = names!("mem_info_", ["vram" "vis_vram" "gtt"], "_used");
const ERRORS: [&str; EccBlock::ALL.len()] = ecc_blocks!("ras/", "_err_count");
const ACA_ERRORS: [&str; ERRORS.len()] = ecc_blocks!("ras/aca_", "");
const MCA_ERRORS: [&str; 3] = names!("ras/mca.", ["mp0" "mp1" "mpio"], "_err_count");
const FIRMWARE: [&str; FirmwareBlock::ALL.len()] = names!("fw_version/", [
    "asd" "ce" "dmcu" "mc" "me" "mec" "mec2" "mes" "mes_kiq" "pfp" "rlc" "rlc_srlc" "rlc_srlg"
    "rlc_srls" "sdma" "sdma2" "smc" "sos" "ta_ras" "ta_xgmi" "uvd" "vce" "vcn"
], "_fw_version");

impl Attribute {
    pub const PRODUCT_NAME: Self = stored("product_name");
    pub const SERIAL_NUMBER: Self = stored("serial_number");
    pub const VBIOS: Self = stored("vbios_version");
    pub const VRAM_VENDOR: Self = stored("mem_info_vram_vendor");
    pub const METRICS: Self = live("gpu_metrics");
    pub const PARTITION_METRICS: Self = Self {
        folder: Folder::Partition,
        ..live("xcp/xcp_metrics")
    };
    pub const THROUGHPUT: Self = live("pcie_bw");
    pub const BAD_PAGES: Self = stored("ras/gpu_vram_bad_pages");
    pub const PROFILES: Self = live("pp_power_profile_mode");
    pub const PERFORMANCE_LEVEL: Self = live("power_dpm_force_performance_level");
    pub const FAN_MODE: Self = sensor("pwm1_enable");
    /// Only APUs have it.
    pub const NORTHBRIDGE_VOLTAGE: Self = sensor("in1_input");
    pub const COMPUTE_MODE: Self = stored("current_compute_partition");
    pub const COMPUTE_MODES: Self = stored("available_compute_partition");
    pub const MEMORY_MODE: Self = stored("current_memory_partition");
    pub const MEMORY_MODES: Self = stored("available_memory_partition");

    /// `None` for a stack of HBM, which has no file of its own.
    pub fn temperature(place: TemperatureSensor, metric: TemperatureMetric) -> Option<Self> {
        Some(sensor(TEMPERATURES.get(place as usize)?[metric as usize]))
    }

    /// A clock's table of levels, or with `None` the PCIe link's.
    pub fn levels(clock: Option<Clock>) -> Self {
        live(clock.map_or("pp_dpm_pcie", |clock| CLOCKS[clock as usize]))
    }

    /// The files that may hold a block's error counts. MI300 and later have `aca_BLOCK` in place
    /// of `BLOCK_err_count`, and MI200 has a file for each of three parts of the MCA block.
    pub fn errors(block: EccBlock) -> impl Iterator<Item = Self> {
        let parts = MCA_ERRORS
            .into_iter()
            .filter(move |_| block == EccBlock::Mca);
        let whole = [ERRORS[block as usize], ACA_ERRORS[block as usize]];
        whole.into_iter().chain(parts).map(live)
    }
}

/// A file that holds one number, and its parser. The units are hwmon's: µW, mV, Hz and bytes.
#[derive(Clone, Copy)]
pub(in crate::smi) struct Number(pub Attribute, pub fn(&str) -> Raw<u64>);

impl Number {
    pub const VENDOR_ID: Self = Self(stored("vendor"), parse::pci_id);
    pub const DEVICE_ID: Self = Self(stored("device"), parse::pci_id);
    pub const SUBSYSTEM_VENDOR_ID: Self = Self(stored("subsystem_vendor"), parse::pci_id);
    pub const SUBSYSTEM_ID: Self = Self(stored("subsystem_device"), parse::pci_id);
    pub const REVISION: Self = Self(stored("revision"), |text| hexadecimal(text, 0xff));
    pub const UNIQUE_ID: Self = Self(stored("unique_id"), parse::unique_id);
    pub const NUMA_NODE: Self = Self(stored("numa_node"), parse::numa_node);
    pub const BUSY: Self = Self(live("gpu_busy_percent"), parse::percent);
    pub const MEMORY_BUSY: Self = Self(live("mem_busy_percent"), parse::percent);
    pub const VIDEO_BUSY: Self = Self(live("vcn_busy_percent"), parse::percent);
    pub const OVERDRIVE: Self = Self(live("pp_sclk_od"), parse::percent);
    pub const VOLTAGE: Self = Self(sensor("in0_input"), |text| decimal(text, 60_000));
    pub const FAN_RPM: Self = Self(sensor("fan1_input"), |text| decimal(text, 60_000));
    pub const FAN_DUTY: Self = Self(sensor("pwm1"), |text| decimal(text, 255));
    pub const FAN_DUTY_MAX: Self = Self(sensor("pwm1_max"), |text| decimal(text, 255));
    // The second die of an MI250 has no power sensor, and gives 0.
    pub const AVERAGE_POWER: Self = Self(sensor("power1_average"), |t| nonzero(parse::power(t)));
    pub const CURRENT_POWER: Self = Self(sensor("power1_input"), |t| nonzero(parse::power(t)));
    pub const CAP: Self = Self(sensor("power1_cap"), |t| nonzero(parse::cap(t)));
    pub const DEFAULT_CAP: Self = Self(sensor("power1_cap_default"), |t| nonzero(parse::cap(t)));
    pub const GREATEST_CAP: Self = Self(sensor("power1_cap_max"), |t| nonzero(parse::cap(t)));
    pub const LEAST_CAP: Self = Self(sensor("power1_cap_min"), parse::cap);
    pub const PCIE_REPLAYS: Self = Self(live("pcie_replay_count"), parse::count);
    pub const ECC_BLOCKS: Self = Self(stored("ras/features"), parse::ecc_features);

    /// `None` for a clock that hwmon does not measure.
    pub fn frequency(clock: Clock) -> Option<Self> {
        let name = match clock {
            Clock::System => "freq1_input",
            Clock::Memory => "freq2_input",
            Clock::DataFabric | Clock::DisplayEngine | Clock::Soc => return None,
        };
        // The driver computes it in 32 bits, as a multiple of 10 kHz.
        Some(Self(sensor(name), |text| decimal(text, 4_294_960_000)))
    }

    pub fn memory_total(kind: MemoryKind) -> Self {
        Self(stored(TOTALS[kind as usize]), parse::size)
    }

    pub fn memory_used(kind: MemoryKind) -> Self {
        Self(stored(USAGES[kind as usize]), parse::size)
    }

    pub fn firmware(block: FirmwareBlock) -> Self {
        let file = stored(FIRMWARE[block as usize]);
        Self(file, |text| hexadecimal(text, u32::MAX.into()))
    }
}
