//! The sensors, clocks, blocks and modes that a call can name.

use crate::{Error, Result};

/// The place in `names` of the variant that `text` spells. Each has its own name and Rust's.
fn find(text: &str, names: &[[&str; 2]]) -> Result<usize> {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        let kept = |c: &char| !c.is_whitespace() && !matches!(c, '-' | '_');
        text.chars().filter(kept).map(|c| c.to_ascii_lowercase())
    }
    let spells = |name: &&str| letters(name).eq(letters(text));
    let place = names.iter().position(|pair| pair.iter().any(spells));
    place.ok_or_else(|| {
        let valid: Vec<_> = names.iter().map(|[name, _]| *name).collect();
        Error::parse(format!("{text:?} is not one of {}", valid.join(", ")), None)
    })
}

kind! {
    /// The library behind this module.
    Backend {
        RocmSmi "rocm_smi" "`librocm_smi64`, from ROCm 5.7 to 7.x.",
        AmdSmi "amd-smi" "`libamd_smi.so.27` or later, its successor.",
    }
}

kind! {
    /// A place where temperature is measured.
    #[doc(alias = "rsmi_temperature_type_t")]
    TemperatureSensor {
        Edge "edge" "The edge of the die. MI300 has no such sensor.",
        Junction "junction" "The hottest spot on the die.",
        Memory "memory" "The hottest memory.",
        Hbm0 "HBM 0" "The first stack of HBM.",
        Hbm1 "HBM 1" "The second stack of HBM.",
        Hbm2 "HBM 2" "The third stack of HBM.",
        Hbm3 "HBM 3" "The fourth stack of HBM.",
    }
}

kind! {
    /// What a temperature sensor can tell. Most boards have `Current`, `Critical` and `Emergency`.
    #[doc(alias = "rsmi_temperature_metric_t")]
    TemperatureMetric {
        Current "current" "The temperature now.",
        Max "max" "The upper limit.",
        Min "min" "The lower limit.",
        MaxHysteresis "max_hyst" "Where the alarm of the upper limit ends.",
        MinHysteresis "min_hyst" "Where the alarm of the lower limit ends.",
        Critical "critical" "Where the GPU slows itself.",
        CriticalHysteresis "critical_hyst" "Where the critical alarm ends.",
        Emergency "emergency" "Where the GPU shuts down.",
        EmergencyHysteresis "emergency_hyst" "Where the emergency alarm ends.",
        CriticalMin "crit_min" "The critical lower limit.",
        CriticalMinHysteresis "crit_min_hyst" "Where the alarm of the critical lower limit ends.",
        Offset "offset" "What the chip adds to each reading.",
        Lowest "lowest" "The lowest that the sensor has seen.",
        Highest "highest" "The highest that the sensor has seen.",
    }
}

kind! {
    /// A clock domain.
    #[doc(alias = "rsmi_clk_type_t")]
    Clock {
        System "System" "The compute units: `sclk`.",
        DataFabric "DataFabric" "The data fabric: `fclk`.",
        DisplayEngine "DisplayEngine" "The display engine: `dcefclk`.",
        Soc "SOC" "The rest of the chip: `socclk`.",
        Memory "Memory" "The memory: `mclk`.",
    }
}

kind! {
    /// Memory that a GPU uses.
    #[doc(alias = "rsmi_memory_type_t")]
    MemoryKind {
        Vram "VRAM" "The GPU's own memory.",
        VisibleVram "VIS_VRAM" "The part of that which the CPU can map.",
        Gtt "GTT" "Host memory that the GPU can map.",
    }
}

kind! {
    /// A part of the GPU that runs firmware.
    #[doc(alias = "rsmi_fw_block_t")]
    FirmwareBlock {
        Asd "ASD" "The security processor's driver.",
        Ce "CE" "The constant engine.",
        Dmcu "DMCU" "The display microcontroller.",
        Mc "MC" "The memory controller.",
        Me "ME" "The graphics micro-engine.",
        Mec "MEC" "The first compute micro-engine.",
        Mec2 "MEC2" "The second compute micro-engine.",
        Mes "MES" "The micro-engine scheduler. Needs rocm_smi 6.0 or later.",
        MesKiq "MES_KIQ" "That scheduler's kernel queue. Needs rocm_smi 6.0 or later.",
        Pfp "PFP" "The prefetch parser.",
        Rlc "RLC" "The run-list controller.",
        RlcSrlc "SRLC" "That controller's save-and-restore control list.",
        RlcSrlg "SRLG" "That controller's save-and-restore list for GPM memory.",
        RlcSrls "SRLS" "That controller's save-and-restore list for SRM memory.",
        Sdma "SDMA" "The first DMA engine.",
        Sdma2 "SDMA2" "The second DMA engine.",
        Smc "SMC" "The power-management controller.",
        Sos "SOS" "The secure operating system.",
        TaRas "RAS" "The trusted application for error reporting.",
        TaXgmi "XGMI" "The trusted application for XGMI.",
        Uvd "UVD" "The older video decoder.",
        Vce "VCE" "The older video encoder.",
        Vcn "VCN" "The video engine.",
    }
}

kind! {
    /// A part of the GPU that can count its errors.
    #[doc(alias = "rsmi_gpu_block_t")]
    EccBlock {
        Umc "UMC" "The memory controller, and so the memory.",
        Sdma "SDMA" "The DMA engines.",
        Gfx "GFX" "The compute units.",
        Mmhub "MMHUB" "The multimedia memory hub.",
        Athub "ATHUB" "The address translation hub.",
        PcieBif "PCIE_BIF" "The PCIe interface.",
        Hdp "HDP" "The host data path.",
        XgmiWafl "XGMI_WAFL" "The links between GPUs.",
        Df "DF" "The data fabric.",
        Smn "SMN" "The system management network.",
        Sem "SEM" "The semaphore unit.",
        Mp0 "MP0" "The security processor.",
        Mp1 "MP1" "The power-management processor.",
        Fuse "FUSE" "The fuses.",
    }
}

kind! {
    /// How the driver chooses clocks.
    #[doc(alias = "rsmi_dev_perf_level_t")]
    PerformanceLevel {
        Auto "auto" "By the load.",
        Low "low" "The lowest levels.",
        High "high" "The highest levels.",
        Manual "manual" "Among the levels that the user has enabled.",
        StableStandard "stable_standard" "Fixed, for profiling.",
        StablePeak "stable_peak" "Fixed at the highest, for profiling.",
        StableMinMemoryClock "stable_min_mclk" "Fixed, with the lowest memory clock.",
        StableMinSystemClock "stable_min_sclk" "Fixed, with the lowest system clock.",
        Determinism "determinism" "Capped so that GPUs run alike.",
    }
}

kind! {
    /// The workload for which the driver tunes its choice of clocks.
    #[doc(alias = "rsmi_power_profile_preset_masks_t")]
    PowerProfile {
        Custom "custom" "The user's own heuristics.",
        Video "video" "Video playback.",
        PowerSaving "power_saving" "Least power.",
        Compute "compute" "Compute kernels.",
        Vr "vr" "Virtual reality.",
        FullScreen3d "3d_full_screen" "Games.",
        BootDefault "boot_default" "What the GPU starts with.",
    }
}

kind! {
    /// How a board measures its power.
    #[doc(alias = "RSMI_POWER_TYPE")]
    PowerKind {
        Average "average" "Averaged over a short time, as on boards before MI300.",
        Current "current" "At this instant, as on MI300.",
    }
}

kind! {
    /// What joins two GPUs.
    #[doc(alias = "RSMI_IO_LINK_TYPE")]
    LinkKind {
        Pcie "PCIe" "PCI Express, through the host.",
        Xgmi "XGMI" "AMD's Infinity Fabric.",
        Other "other" "Another, or one that the library does not name.",
    }
}

kind! {
    /// What the driver has done about a bad page.
    #[doc(alias = "rsmi_memory_page_status_t")]
    PageStatus {
        Reserved "reserved" "It will never be used again.",
        Pending "pending" "It will be reserved when it is next free.",
        Unreservable "unreservable" "It cannot be taken out of use.",
    }
}

kind! {
    /// Traffic that an [`XgmiCounter`](super::XgmiCounter) can count. A beat is 32 bytes.
    ///
    /// Vega 20 has the first eight. It and MI100 have `DataOut` events, one for each link.
    #[doc(alias = "rsmi_event_type_t")]
    XgmiEvent {
        Nops0 "nops_0" "No-ops sent to neighbour 0.",
        Requests0 "requests_0" "Requests sent to neighbour 0.",
        Responses0 "responses_0" "Responses sent to neighbour 0.",
        Beats0 "beats_0" "Data beats sent to neighbour 0.",
        Nops1 "nops_1" "No-ops sent to neighbour 1.",
        Requests1 "requests_1" "Requests sent to neighbour 1.",
        Responses1 "responses_1" "Responses sent to neighbour 1.",
        Beats1 "beats_1" "Data beats sent to neighbour 1.",
        DataOut0 "data_out_0" "Beats sent on link 0.",
        DataOut1 "data_out_1" "Beats sent on link 1.",
        DataOut2 "data_out_2" "Beats sent on link 2.",
        DataOut3 "data_out_3" "Beats sent on link 3.",
        DataOut4 "data_out_4" "Beats sent on link 4.",
        DataOut5 "data_out_5" "Beats sent on link 5.",
    }
}

impl XgmiEvent {
    /// The C enums' values for this event's group and for itself. The second group starts at 10.
    pub(super) fn codes(self) -> (u32, u32) {
        match self as u32 {
            event @ ..8 => (0, event),
            event => (10, event + 2),
        }
    }
}

impl EccBlock {
    pub(super) fn bit(self) -> u64 {
        1 << self as u32
    }
}

impl PowerProfile {
    pub(super) fn bit(self) -> u64 {
        1 << self as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_parse_as_people_type_them() {
        for text in [
            "stable_min_mclk",
            " Stable-Min MCLK\r\n",
            "StableMinMemoryClock",
        ] {
            assert_eq!(
                text.parse().ok(),
                Some(PerformanceLevel::StableMinMemoryClock)
            );
        }
        assert_eq!("hbm2".parse().ok(), Some(TemperatureSensor::Hbm2));
        for &block in FirmwareBlock::ALL {
            assert_eq!(block.name().parse().ok(), Some(block));
        }
        let error = "ram".parse::<MemoryKind>().unwrap_err().to_string();
        assert_eq!(error, r#""ram" is not one of VRAM, VIS_VRAM, GTT"#);
    }
}
