//! What each model of GPU looks like to the driver.
//!
//! The MI210's geometry was compared with a public capture. The others are plausible, not captured.

pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const GIB: u64 = 1 << 30;

pub(crate) struct Board {
    pub kfd_name: &'static str,
    /// The target in KFD's decimal form: gfx90a is 90010.
    pub gfx: u64,
    pub device: u16,
    pub subsystem: u16,
    pub revision: u8,
    /// The product name and part number, which only server boards store.
    pub fru: Option<(&'static str, &'static str)>,
    pub vbios: &'static str,
    pub firmware: &'static str,
    pub geometry: Geometry,
    pub vram: u64,
    pub visible_vram: Option<u64>,
    pub vram_vendor: Option<&'static str>,
    pub bus_width: u64,
    pub metrics: Metrics,
    pub has_energy: bool,
    pub has_hbm_sensors: bool,
    pub power_file: &'static str,
    pub watts: u64,
    /// The least, default and greatest cap, in watts.
    pub cap: [u64; 3],
    pub millivolts: Option<u64>,
    /// Duty out of 255, speed and top speed in RPM.
    pub fan: Option<[u64; 3]>,
    /// Edge, junction and memory: now, critical and emergency, in °C.
    pub temperatures: [Option<[u64; 3]>; 3],
    pub clocks: &'static [Clock],
    /// Blocks with ECC, and their bits in the feature mask.
    pub ras: &'static [(&'static str, u8)],
    /// Rows of GT/s, lanes and MHz. The last is in use.
    pub pcie_levels: Option<&'static [(&'static str, u64, u64)]>,
    pub has_pcie_throughput: bool,
    /// Lanes, and speed in tenths of a GT/s.
    pub link: Option<(u64, u64)>,
    pub xgmi_to_host: bool,
    /// Rows of detail under each power profile. Boards with profiles also have overdrive.
    pub profile_rows: Option<usize>,
    /// The ways in which the chip can be split.
    pub partition_modes: Option<&'static str>,
    pub has_pmu: bool,
    /// The driver's bits for why it is throttled.
    pub throttling: u64,
    /// Whether the kernel has suspended it. Its sensors still answer, as on kernels that wake it.
    pub is_asleep: bool,
}

impl Board {
    pub fn is_integrated(&self) -> bool {
        matches!(self.metrics, Metrics::V2_1)
    }
}

pub(crate) struct Geometry {
    pub cus: u64,
    pub arrays: u64,
    pub arrays_per_engine: u64,
    pub cus_per_array: u64,
    pub simds_per_cu: u64,
    pub waves_per_simd: u64,
    pub wave: u64,
    pub xcc: u64,
    pub lds_kib: u64,
}

/// The version of the `gpu_metrics` table.
#[derive(Clone, Copy)]
pub(crate) enum Metrics {
    V1_0 = 0x100,
    V1_3 = 0x103,
    V1_5 = 0x105,
    V1_7 = 0x107,
    V2_1 = 0x201,
}

pub(crate) struct Clock {
    pub name: &'static str,
    pub mhz: &'static [u64],
    pub current: usize,
    /// Whether the first row is deep sleep, which the kernel labels `S`.
    pub sleeps: bool,
}

const fn clock(name: &'static str, mhz: &'static [u64], current: usize) -> Clock {
    Clock {
        name,
        mhz,
        current,
        sleeps: false,
    }
}

const fn asleep(name: &'static str, mhz: &'static [u64]) -> Clock {
    Clock {
        sleeps: true,
        ..clock(name, mhz, 0)
    }
}

/// Every board's firmware blocks. A block's place here sets its invented version.
pub(crate) const FIRMWARE: &str = "asd ce mc me mec mec2 mes mes_kiq pfp rlc rlc_srlc rlc_srlg \
    rlc_srls sdma sdma2 smc sos ta_ras ta_xgmi uvd vce vcn";

pub(crate) const MI210: Board = Board {
    kfd_name: "aldebaran",
    gfx: 90010,
    device: 0x740f,
    subsystem: 0x0c34,
    revision: 0x02,
    fru: Some(("AMD Instinct MI210", "102-D67301-00")),
    vbios: "113-D67301-063",
    firmware: "mec mec2 rlc sdma sdma2 smc sos ta_ras ta_xgmi vcn",
    geometry: Geometry {
        cus: 104,
        arrays: 8,
        arrays_per_engine: 1,
        cus_per_array: 14,
        simds_per_cu: 4,
        waves_per_simd: 8,
        wave: 64,
        xcc: 1,
        lds_kib: 64,
    },
    vram: 68_702_699_520,
    visible_vram: None,
    vram_vendor: Some("hynix"),
    bus_width: 4096,
    metrics: Metrics::V1_3,
    has_energy: true,
    has_hbm_sensors: true,
    power_file: "power1_average",
    watts: 42,
    cap: [0, 300, 300],
    millivolts: Some(793),
    fan: None,
    temperatures: [
        Some([41, 100, 105]),
        Some([44, 100, 105]),
        Some([52, 94, 99]),
    ],
    clocks: &[
        clock("sclk", &[500, 800, 1700], 1),
        clock("mclk", &[400, 700, 1200, 1600], 3),
        clock("fclk", &[400, 1600], 1),
        clock("socclk", &[666, 857, 1000, 1090, 1333], 3),
    ],
    ras: &[
        ("umc", 0),
        ("sdma", 1),
        ("gfx", 2),
        ("mmhub", 3),
        ("pcie_bif", 5),
        ("hdp", 6),
        ("xgmi_wafl", 7),
    ],
    pcie_levels: Some(&[]),
    has_pcie_throughput: true,
    link: Some((16, 160)),
    xgmi_to_host: false,
    profile_rows: None,
    partition_modes: None,
    has_pmu: false,
    throttling: 0,
    is_asleep: false,
};

pub(crate) const MI250X: Board = Board {
    device: 0x7408,
    subsystem: 0x0b0c,
    revision: 0x00,
    fru: Some(("AMD Instinct MI250X", "102-D65201-0B")),
    vbios: "113-D65201-046",
    geometry: Geometry {
        cus: 110,
        ..MI210.geometry
    },
    watts: 91,
    cap: [0, 560, 560],
    pcie_levels: None,
    has_pcie_throughput: false,
    xgmi_to_host: true,
    ..MI210
};

pub(crate) const MI300A: Board = Board {
    kfd_name: "ip discovery",
    gfx: 90402,
    device: 0x74a0,
    subsystem: 0x74a0,
    revision: 0x00,
    fru: Some(("AMD Instinct MI300A", "102-G30201-00")),
    vbios: "113-MI300A-001",
    firmware: "mec mec2 rlc sdma sdma2 smc ta_ras ta_xgmi vcn",
    geometry: Geometry {
        cus: 228,
        arrays: 24,
        cus_per_array: 10,
        xcc: 6,
        ..MI210.geometry
    },
    vram: 128 * GIB,
    vram_vendor: None,
    bus_width: 8192,
    metrics: Metrics::V1_5,
    has_hbm_sensors: false,
    power_file: "power1_input",
    watts: 118,
    cap: [0, 550, 760],
    millivolts: None,
    temperatures: [None, Some([47, 100, 110]), Some([39, 105, 115])],
    clocks: &[
        asleep("sclk", &[94, 500, 2100]),
        clock("mclk", &[900, 1100, 1200, 1300], 0),
        clock("fclk", &[1200, 1400, 1600, 2000], 0),
        asleep("socclk", &[28, 889, 1143]),
    ],
    ras: &[
        ("umc", 0),
        ("sdma", 1),
        ("gfx", 2),
        ("mmhub", 3),
        ("xgmi_wafl", 7),
    ],
    link: None,
    partition_modes: Some("SPX, TPX, CPX"),
    ..MI250X
};

pub(crate) const RADEON_VII: Board = Board {
    kfd_name: "vega20",
    gfx: 90006,
    device: 0x66af,
    subsystem: 0x081e,
    revision: 0xc1,
    fru: None,
    vbios: "113-D3600200-106",
    firmware: "asd ce mc me mec mec2 pfp rlc rlc_srlc rlc_srlg rlc_srls sdma sdma2 smc sos uvd vce",
    geometry: Geometry {
        cus: 60,
        arrays: 4,
        cus_per_array: 16,
        waves_per_simd: 10,
        ..MI210.geometry
    },
    vram: 17_163_091_968,
    visible_vram: Some(256 * MIB),
    vram_vendor: Some("hynix"),
    bus_width: 4096,
    metrics: Metrics::V1_0,
    has_energy: false,
    has_hbm_sensors: false,
    power_file: "power1_average",
    watts: 21,
    cap: [0, 250, 300],
    millivolts: Some(737),
    fan: Some([56, 810, 3850]),
    temperatures: [
        Some([33, 100, 105]),
        Some([35, 110, 115]),
        Some([32, 94, 99]),
    ],
    clocks: &[
        clock(
            "sclk",
            &[701, 809, 1135, 1373, 1547, 1684, 1750, 1774, 1802],
            1,
        ),
        clock("mclk", &[351, 801, 1001], 0),
        clock("fclk", &[551, 611, 691, 761, 871, 961, 1081, 1226], 0),
        clock("socclk", &[310, 524, 567, 619, 680, 756, 850, 972], 0),
        clock("dcefclk", &[358, 454, 567, 680, 756, 850, 972, 1134], 0),
    ],
    ras: &[],
    pcie_levels: Some(&[("2.5", 16, 80), ("8.0", 16, 308)]),
    has_pcie_throughput: true,
    link: Some((16, 80)),
    xgmi_to_host: false,
    profile_rows: Some(4),
    partition_modes: None,
    has_pmu: true,
    throttling: 0,
    is_asleep: false,
};

pub(crate) const RX_7900_XTX: Board = Board {
    kfd_name: "ip discovery",
    gfx: 110000,
    device: 0x744c,
    subsystem: 0x0e3b,
    revision: 0xc8,
    vbios: "113-D7020100-102",
    firmware: "asd me mec mes mes_kiq pfp rlc sdma sdma2 smc sos vcn",
    geometry: Geometry {
        cus: 96,
        arrays: 12,
        arrays_per_engine: 2,
        cus_per_array: 8,
        simds_per_cu: 2,
        waves_per_simd: 16,
        wave: 32,
        xcc: 1,
        lds_kib: 64,
    },
    vram: 25_753_026_560,
    visible_vram: None,
    vram_vendor: Some("samsung"),
    bus_width: 384,
    metrics: Metrics::V1_3,
    watts: 17,
    cap: [272, 303, 350],
    millivolts: Some(652),
    fan: Some([38, 540, 3300]),
    temperatures: [
        Some([36, 100, 105]),
        Some([43, 110, 115]),
        Some([54, 108, 113]),
    ],
    clocks: &[
        clock("sclk", &[500, 1220, 2371], 1),
        clock("mclk", &[96, 456, 772, 1249], 0),
        clock("fclk", &[601, 1000, 1200, 1600, 2000, 2200, 2250, 2301], 0),
        clock("socclk", &[500, 750, 1500], 1),
        clock("dcefclk", &[148, 243, 1563], 1),
    ],
    pcie_levels: Some(&[("2.5", 1, 78), ("5.0", 4, 156), ("16.0", 16, 623)]),
    has_pcie_throughput: false,
    link: Some((16, 160)),
    profile_rows: Some(2),
    has_pmu: false,
    // The hotspot's bit, which this chip sets even when it is idle.
    throttling: 1 << 36,
    ..RADEON_VII
};

pub(crate) const MI300X: Board = Board {
    device: 0x74a1,
    subsystem: 0x74a1,
    fru: Some(("AMD Instinct MI300X OAM", "102-G30211-0C")),
    vbios: "113-M3000100-102",
    geometry: Geometry {
        cus: 304,
        arrays: 32,
        xcc: 8,
        ..MI300A.geometry
    },
    vram: 206_141_652_992,
    vram_vendor: Some("samsung"),
    metrics: Metrics::V1_7,
    watts: 139,
    cap: [0, 750, 750],
    link: Some((16, 320)),
    xgmi_to_host: false,
    partition_modes: Some("SPX, DPX, QPX, CPX"),
    ..MI300A
};

pub(crate) const RX_7600S: Board = Board {
    gfx: 110002,
    device: 0x7480,
    subsystem: 0x231d,
    revision: 0xc3,
    vbios: "113-BRT107000-001",
    geometry: Geometry {
        cus: 28,
        arrays: 4,
        ..RX_7900_XTX.geometry
    },
    vram: 8_573_157_376,
    bus_width: 128,
    watts: 6,
    cap: [0, 80, 95],
    fan: None,
    pcie_levels: Some(&[("2.5", 1, 78), ("16.0", 8, 623)]),
    link: Some((8, 160)),
    is_asleep: true,
    ..RX_7900_XTX
};

pub(crate) const RADEON_780M: Board = Board {
    gfx: 110003,
    device: 0x15bf,
    revision: 0xc1,
    vbios: "113-PHXGENERIC-001",
    geometry: Geometry {
        cus: 12,
        arrays: 2,
        cus_per_array: 6,
        ..RX_7900_XTX.geometry
    },
    vram: 2 * GIB,
    vram_vendor: None,
    metrics: Metrics::V2_1,
    watts: 11,
    temperatures: [Some([48, 100, 105]), None, None],
    clocks: &[
        clock("sclk", &[800, 1100, 2700], 0),
        clock("mclk", &[400, 1000, 2800], 2),
        clock("fclk", &[500, 1600, 1875], 1),
        clock("socclk", &[400, 720, 1200], 0),
    ],
    pcie_levels: None,
    link: Some((16, 160)),
    profile_rows: None,
    // In its table's own bits: the fast limit on the package's power.
    throttling: 1 << 1,
    is_asleep: false,
    ..RX_7600S
};

pub(crate) const MI350X: Board = Board {
    gfx: 90500,
    device: 0x75a0,
    subsystem: 0x75a0,
    fru: Some(("AMD Instinct MI350X", "102-G36211-0C")),
    vbios: "113-M350-01-1K0-000",
    geometry: Geometry {
        cus: 256,
        cus_per_array: 9,
        lds_kib: 160,
        ..MI300X.geometry
    },
    vram: 309_220_868_096,
    watts: 231,
    cap: [0, 1000, 1000],
    ..MI300X
};

pub(crate) const RX_9070_XT: Board = Board {
    gfx: 120001,
    device: 0x7550,
    subsystem: 0x0e3c,
    revision: 0xc0,
    vbios: "113-G2950200-100",
    geometry: Geometry {
        cus: 64,
        arrays: 8,
        ..RX_7900_XTX.geometry
    },
    vram: 17_095_983_104,
    vram_vendor: Some("hynix"),
    bus_width: 256,
    cap: [212, 304, 340],
    clocks: &[
        clock("sclk", &[500, 1220, 2400], 1),
        clock("mclk", &[96, 456, 772, 875, 1124, 1258], 0),
        clock("fclk", &[313, 2400], 0),
        clock("socclk", &[417, 1476], 0),
        clock("dcefclk", &[148, 1714], 0),
    ],
    pcie_levels: Some(&[("2.5", 16, 250), ("32.0", 16, 1143)]),
    link: Some((16, 320)),
    throttling: 0,
    ..RX_7900_XTX
};

/// The GPU of Strix Halo. Its sensors are the 780M's, although a real one has a newer table.
pub(crate) const RADEON_8060S: Board = Board {
    gfx: 110501,
    device: 0x1586,
    vbios: "113-STRXLGEN-001",
    geometry: Geometry {
        cus: 40,
        arrays: 4,
        cus_per_array: 10,
        ..RX_7900_XTX.geometry
    },
    vram: 64 * GIB,
    bus_width: 256,
    clocks: &[
        clock("sclk", &[600, 1100, 2900], 0),
        clock("mclk", &[400, 800, 1000], 2),
        clock("fclk", &[400, 1400, 2000], 1),
        clock("socclk", &[600, 883, 1472], 0),
    ],
    throttling: 0,
    ..RADEON_780M
};
