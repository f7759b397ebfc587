//! The sensors, clocks, blocks and modes that a call can name.

use crate::{Error, Result};

/// The index of the variant that `text` names. Each has two names: its display name and Rust's.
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
    /// One of AMD's two SMI libraries. See [`backend`](super::backend).
    Backend {
        RocmSmi "rocm_smi" "`librocm_smi64`, from ROCm 5.7 to 7.x.",
        AmdSmi "amd-smi" "`libamd_smi.so.26` or later, its successor. Needs ROCm 7.0 or later.",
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
        Mes "MES" "The micro-engine scheduler.",
        MesKiq "MES_KIQ" "That scheduler's kernel queue.",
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
        Mca "MCA" "The machine-check banks of MI200's management processors.",
        Vcn "VCN" "The video engine.",
        Jpeg "JPEG" "The JPEG engine.",
        Ih "IH" "The interrupt handler.",
        Mpio "MPIO" "The I/O management processor.",
        Mmsch "MMSCH" "The multimedia scheduler.",
    }
}

kind! {
    /// How the driver chooses clocks.
    ///
    /// ```
    /// use rocm_safe::smi::PerformanceLevel;
    ///
    /// // Each of this module's enums parses, displays and lists itself like this one.
    /// let level: PerformanceLevel = "Stable-Peak".parse()?;
    /// assert_eq!((level, level.name()), (PerformanceLevel::StablePeak, "stable_peak"));
    /// assert!(PerformanceLevel::ALL.contains(&level));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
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
        Window3d "window_3d" "3D programs in a window.",
        Capped "capped" "Games with a limited frame rate, on Van Gogh.",
        Uncapped "uncapped" "Games with no limit on the frame rate, on Van Gogh.",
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
        Other "other" "Another kind of link.",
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

kind! {
    /// Whether a GPU can be read.
    GpuState {
        Active "active" "It is there, and awake.",
        Asleep "asleep" "The kernel has suspended it to save power, until a program uses it.",
        Lost "lost" "It was unplugged, fell off the bus, or lost its driver.",
    }
}

kind! {
    /// How a chip's compute dies are split into devices.
    #[doc(alias = "rsmi_compute_partition_type_t")]
    ComputePartition {
        Spx "SPX" "One device.",
        Dpx "DPX" "Two.",
        Tpx "TPX" "Three.",
        Qpx "QPX" "Four.",
        Cpx "CPX" "One for each die.",
    }
}

kind! {
    /// How a chip's memory is split into NUMA nodes.
    #[doc(alias = "rsmi_memory_partition_type_t")]
    MemoryPartition {
        Nps1 "NPS1" "One node.",
        Nps2 "NPS2" "Two.",
        Nps3 "NPS3" "Three.",
        Nps4 "NPS4" "Four.",
        Nps6 "NPS6" "Six.",
        Nps8 "NPS8" "Eight.",
    }
}

kind! {
    /// The state of one XGMI link.
    #[doc(alias = "amdsmi_xgmi_link_status_type_t")]
    XgmiLinkStatus {
        Down "down" "It should carry traffic, and does not.",
        Up "up" "It works.",
        Disabled "disabled" "It is not in use on this board.",
    }
}

kind! {
    /// A part of the GPU whose use the driver times for each process.
    Engine {
        Graphics "gfx" "Drawing.",
        Compute "compute" "Compute work from Vulkan, OpenGL and the like.",
        Dma "dma" "Copies.",
        Decoder "dec" "Video decoding.",
        Encoder "enc" "Video encoding. From RDNA 3 on it counts decoding too.",
        Jpeg "jpeg" "JPEG decoding.",
        VideoProcessor "vpe" "Video scaling and colour conversion.",
    }
}

kind! {
    /// What a [`Notification`](super::Notification) tells of.
    #[doc(alias = "rsmi_evt_notification_type_t")]
    NotificationKind {
        VmFault "vm_fault" "A kernel touched memory that is not mapped for it.",
        ThermalThrottle "thermal_throttle" "The GPU slowed itself because of heat.",
        ResetStarted "reset_started" "The driver is about to reset the GPU.",
        ResetEnded "reset_ended" "The driver has reset the GPU.",
    }
}

kind! {
    /// A limit that can hold a GPU back. Its name is the driver's, in lower case.
    ThrottleReason {
        Power0 "ppt0" "The first limit on the package's power: usually the power cap.",
        Power1 "ppt1" "The second.",
        Power2 "ppt2" "The third.",
        Power3 "ppt3" "The fourth.",
        SustainedPower "spl" "An APU's sustained power.",
        FastPower "fppt" "An APU's power over a short time.",
        SlowPower "sppt" "The power of an APU and its discrete GPU over a longer time.",
        SlowApuPower "sppt_apu" "The same, for the APU alone.",
        GfxCurrent "tdc_gfx" "The sustained current of the compute units.",
        SocCurrent "tdc_soc" "That of the rest of the chip.",
        MemoryCurrent "tdc_mem" "That of the memory.",
        VddCurrent "tdc_vdd" "That of an APU's main supply.",
        VisionCurrent "tdc_cvip" "That of the vision processor.",
        CpuPeakCurrent "edc_cpu" "The peak current of an APU's cores.",
        GfxPeakCurrent "edc_gfx" "The peak current of the compute units.",
        PeakCurrentControl "apcc" "The adaptive control of peak current.",
        GpuTemperature "temp_gpu" "The GPU's temperature.",
        CoreTemperature "temp_core" "That of an APU's cores.",
        MemoryTemperature "temp_mem" "That of the memory.",
        EdgeTemperature "temp_edge" "That at the edge of the die.",
        HotspotTemperature "temp_hotspot" "That of the hottest spot on the die.",
        SocTemperature "temp_soc" "That of the rest of the chip.",
        GfxRegulatorTemperature "temp_vr_gfx" "That of the compute units' voltage regulator.",
        SocRegulatorTemperature "temp_vr_soc" "That of the regulator for the rest of the chip.",
        MemoryRegulator0Temperature "temp_vr_mem0" "That of the memory's first regulator.",
        MemoryRegulator1Temperature "temp_vr_mem1" "That of its second.",
        Liquid0Temperature "temp_liquid0" "That of the coolant, at the first sensor.",
        Liquid1Temperature "temp_liquid1" "The same, at the second.",
        Regulator0Hot "vrhot0" "The first regulator signals that it is too hot.",
        Regulator1Hot "vrhot1" "The second does.",
        CpuHot "prochot_cpu" "The platform signals that the CPU is too hot.",
        GpuHot "prochot_gfx" "The platform signals that the GPU is too hot.",
        PlatformPower "ppm" "The platform's power management.",
        Reliability "fit" "The limit that keeps the chip from ageing early.",
    }
}

kind! {
    /// A limit for which the firmware counts how often it is reached.
    Violation {
        ProcessorHot "prochot" "The platform signals that the chip is too hot.",
        Power "ppt" "MI300's power cap.",
        SocketTemperature "socket_thermal" "The temperature of MI300's package.",
        RegulatorTemperature "vr_thermal" "That of its voltage regulators.",
        HbmTemperature "hbm_thermal" "That of its memory.",
        SustainedPower "spl" "An APU's sustained power.",
        FastPower "fppt" "Its power over a short time.",
        SlowPower "sppt" "Its power over a longer time.",
        CoreTemperature "core_thermal" "The temperature of its cores.",
        GfxTemperature "gfx_thermal" "That of its compute units.",
        SocTemperature "soc_thermal" "That of the rest of it.",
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
