//! A GPU as amdgpu shows it: the PCI function, its hwmon and its perf PMUs.

use std::io;

use super::boards::{Clock, FIRMWARE, GIB, MIB, Metrics};
use super::dir::Dir;
use super::gpu::Gpu;
use super::metrics;
use crate::Sensor;

/// Makes a PCI function with its DRM minors.
fn function(sys: &Dir, bus: u64, minors: &[(&str, u64)]) -> io::Result<Dir> {
    let up = bus - 1;
    let device = sys.sub(format!(
        "devices/pci0000:{up:02x}/0000:{up:02x}:01.1/0000:{bus:02x}:00.0"
    ))?;
    sys.sub("bus/pci/devices")?.link(&device)?;
    write_minors(sys, &device, minors)?;
    Ok(device)
}

fn write_minors(sys: &Dir, device: &Dir, minors: &[(&str, u64)]) -> io::Result<()> {
    let class = sys.sub("class/drm")?;
    for (kind, minor) in minors {
        let drm = device.sub(format!("drm/{kind}{minor}"))?;
        drm.put("dev", format_args!("226:{minor}"))?;
        drm.link_as("device", device)?;
        class.link(&drm)?;
    }
    Ok(())
}

/// A server's own VGA chip takes card0, so that card numbers differ from device indices.
pub(crate) fn write_vga(sys: &Dir) -> io::Result<()> {
    function(sys, 3, &[("card", 0)])?.put_all(&[("vendor", &"0x1a03"), ("device", &"0x2000")])
}

pub(crate) fn write_gpu(sys: &Dir, gpu: &Gpu) -> io::Result<()> {
    let minors = [("card", gpu.card), ("renderD", gpu.render_minor())];
    if gpu.partition != 0 {
        // A later partition is a bare platform device, with no attributes of the driver's.
        let device = sys.sub(format!("devices/platform/amdgpu_xcp_{}", gpu.index - 1))?;
        device.sub("power")?.put("runtime_status", "unsupported")?;
        return write_minors(sys, &device, &minors);
    }
    let device = function(sys, gpu.bus, &minors)?;
    sys.sub("bus/pci/drivers/amdgpu")?.link(&device)?;
    identity(&device, gpu)?;
    memory(&device, gpu)?;
    performance(&device, gpu)?;
    links(&device, gpu)?;
    let hwmon = device.sub(format!("hwmon/hwmon{}", gpu.index + 2))?;
    sys.sub("class/hwmon")?.link(&hwmon)?;
    sensors(&hwmon, gpu)?;
    if gpu.board.has_pmu {
        device.put("df_cntr_avail", 4)?;
        pmus(sys, gpu)?;
    }
    Ok(())
}

fn identity(device: &Dir, gpu: &Gpu) -> io::Result<()> {
    let board = gpu.board;
    device.put_all(&[
        ("vendor", &"0x1002"),
        ("device", &format!("{:#06x}", board.device)),
        ("revision", &format!("{:#04x}", board.revision)),
        ("subsystem_vendor", &"0x1002"),
        ("subsystem_device", &format!("{:#06x}", board.subsystem)),
        ("numa_node", &board.fru.map_or(-1, |_| 0)),
        ("vbios_version", &board.vbios),
        ("unique_id", &format!("{:016x}", gpu.unique_id())),
    ])?;
    if let Some((name, part)) = board.fru {
        device.put("product_name", name)?;
        device.put("product_number", part)?;
        device.put("serial_number", 692_221_004_100 + gpu.index)?;
    }
    let versions = device.sub("fw_version")?;
    for (place, block) in (0..).zip(FIRMWARE.split(' ')) {
        if board.firmware.split(' ').any(|name| name == block) {
            let version = 0x40 + 16 * place + gpu.index;
            versions.put(format!("{block}_fw_version"), format!("{version:#010x}"))?;
        }
    }
    if let Some(modes) = board.partition_modes {
        device.put_all(&[
            ("current_compute_partition", &gpu.mode()),
            ("current_memory_partition", &"NPS1"),
            ("available_compute_partition", &modes),
            ("available_memory_partition", &"NPS1, NPS4"),
        ])?;
    }
    Ok(())
}

fn memory(device: &Dir, gpu: &Gpu) -> io::Result<()> {
    let (board, index) = (gpu.board, gpu.index);
    for (pool, total, used_mib) in [
        ("vram", gpu.vram, 1024 + 100 * index),
        (
            "vis_vram",
            board.visible_vram.unwrap_or(gpu.vram),
            11 + index,
        ),
        ("gtt", 128 * GIB, 15 + index),
    ] {
        device.put(format!("mem_info_{pool}_total"), total)?;
        device.put(format!("mem_info_{pool}_used"), total.min(used_mib * MIB))?;
    }
    if let Some(vendor) = board.vram_vendor {
        device.put("mem_info_vram_vendor", vendor)?;
    }
    if board.ras.is_empty() {
        return Ok(());
    }
    let ras = device.sub("ras")?;
    let mask: u32 = board.ras.iter().map(|(_, bit)| 1 << bit).sum();
    ras.put("features", format_args!("feature mask: {mask:#x}"))?;
    let pages = if index == 1 {
        "0x0001a2b3 : 0x00001000 : R\n"
    } else {
        ""
    };
    ras.put_bytes("gpu_vram_bad_pages", pages.as_bytes())?;
    for (n, (block, _)) in (0..).zip(board.ras) {
        let counts = format!("ue: {}\nce: {}", n + index, 10 * (n + 1) + index);
        // The drivers that have this table also have ACA, which renames the files.
        if matches!(board.metrics, Metrics::V1_7) {
            let deferred = if *block == "umc" { 3 + index } else { 0 };
            ras.put(format!("aca_{block}"), format!("{counts}\nde: {deferred}"))?;
        } else {
            ras.put(format!("{block}_err_count"), counts)?;
        }
    }
    Ok(())
}

fn performance(device: &Dir, gpu: &Gpu) -> io::Result<()> {
    for sensor in [Sensor::Utilization, Sensor::MemoryUtilization] {
        if let Some(percent) = gpu.reading(sensor) {
            device.put(sensor.names().1[0], percent)?;
        }
    }
    device.put("power_dpm_force_performance_level", "auto")?;
    device.put_bytes("gpu_metrics", &metrics::table(gpu))?;
    let state = if gpu.board.is_asleep {
        "suspended"
    } else {
        "active"
    };
    device.sub("power")?.put("runtime_status", state)?;
    for clock in gpu.board.clocks {
        device.put(format!("pp_dpm_{}", clock.name), clock_table(clock))?;
    }
    if let Some(details) = gpu.board.profile_rows {
        device.put("pp_sclk_od", 0)?;
        device.put("pp_mclk_od", 0)?;
        device.put("pp_power_profile_mode", profile_table(details))?;
    }
    Ok(())
}

/// Joins rows, with a star after the one in use.
fn starred(rows: impl Iterator<Item = String>, current: usize) -> String {
    let star = |(n, row): (usize, String)| row + if n == current { " *" } else { " " };
    rows.enumerate().map(star).collect::<Vec<_>>().join("\n")
}

fn clock_table(clock: &Clock) -> String {
    let rows =
        clock
            .mhz
            .iter()
            .enumerate()
            .map(|(row, mhz)| match row.checked_sub(clock.sleeps.into()) {
                Some(level) => format!("{level}: {mhz}Mhz"),
                None => format!("S: {mhz}Mhz"),
            });
    starred(rows, clock.current)
}

fn profile_table(details: usize) -> String {
    let mut text =
        "PROFILE_INDEX(NAME) CLOCK_TYPE(NAME) FPS MinActiveFreqType MinActiveFreq".to_owned();
    let names = "BOOTUP_DEFAULT 3D_FULL_SCREEN POWER_SAVING VIDEO VR COMPUTE CUSTOM";
    for (n, name) in names.split(' ').enumerate() {
        text += &format!("\n{n:2} {name:>14}{}:", if n == 0 { '*' } else { ' ' });
        for (n, clock) in ["GFXCLK", "SOCCLK", "UCLK", "FCLK"][..details]
            .iter()
            .enumerate()
        {
            text += &format!("\n{n:21}({clock:>13})       0       1       0");
        }
    }
    text
}

fn links(device: &Dir, gpu: &Gpu) -> io::Result<()> {
    let index = gpu.index;
    device.put("pcie_replay_count", 2 + index)?;
    if let Some(levels) = gpu.board.pcie_levels {
        let rows = levels
            .iter()
            .enumerate()
            .map(|(n, (rate, lanes, mhz))| format!("{n}: {rate}GT/s, x{lanes} {mhz}Mhz"));
        device.put("pp_dpm_pcie", starred(rows, levels.len().saturating_sub(1)))?;
    }
    if gpu.board.has_pcie_throughput {
        // The kernel's order: packets received, packets sent, greatest payload.
        device.put("pcie_bw", format!("{} {} 256", 1500 + index, 900 + index))?;
    }
    if gpu.hive != 0 {
        device.put("xgmi_error", 0)?;
        device.put("xgmi_physical_id", index % 2)?;
        device.put("xgmi_device_id", gpu.unique_id())?;
        device
            .sub("xgmi_hive_info")?
            .put("xgmi_hive_id", gpu.hive_id())?;
    }
    Ok(())
}

fn sensors(hwmon: &Dir, gpu: &Gpu) -> io::Result<()> {
    const MEGA: u64 = 1_000_000;
    let board = gpu.board;
    let [least, default, greatest] = board.cap.map(|watts| watts * MEGA);
    hwmon.put_all(&[
        ("name", &"amdgpu"),
        (board.power_file, &(gpu.watts() * MEGA)),
        ("power1_label", &"PPT"),
        ("freq1_label", &"sclk"),
        ("freq1_input", &(gpu.mhz("sclk").0 * MEGA)),
    ])?;
    if board.is_integrated() {
        hwmon.put_all(&[("in1_label", &"vddnb"), ("in1_input", &750)])?;
    } else {
        hwmon.put_all(&[
            ("freq2_label", &"mclk"),
            ("freq2_input", &(gpu.mhz("mclk").0 * MEGA)),
            ("power1_cap", &default),
            ("power1_cap_default", &default),
            ("power1_cap_min", &least),
            ("power1_cap_max", &greatest),
        ])?;
    }
    for (n, label) in ["edge", "junction", "mem"].into_iter().enumerate() {
        let (Some(now), Some([_, critical, emergency])) = (gpu.celsius()[n], board.temperatures[n])
        else {
            continue;
        };
        let name = |suffix: &str| format!("temp{}_{suffix}", n + 1);
        hwmon.put(name("label"), label)?;
        hwmon.put(name("input"), now * 1000)?;
        hwmon.put(name("crit"), critical * 1000)?;
        hwmon.put(name("crit_hyst"), -273_150)?;
        hwmon.put(name("emergency"), emergency * 1000)?;
    }
    if let Some(millivolts) = gpu.reading(Sensor::Voltage) {
        hwmon.put("in0_label", "vddgfx")?;
        hwmon.put("in0_input", millivolts)?;
    }
    if let (Some([duty, _, top]), Some(rpm)) = (board.fan, gpu.reading(Sensor::FanRpm)) {
        hwmon.put_all(&[
            ("pwm1", &duty),
            ("pwm1_enable", &2),
            ("pwm1_min", &0),
            ("pwm1_max", &255),
            ("fan1_input", &rpm),
            ("fan1_min", &0),
            ("fan1_max", &top),
            ("fan1_enable", &0),
        ])?;
    }
    Ok(())
}

/// A Vega 20's two PMUs. Every event is the kernel's CPU clock (type 1, config 0), so a started
/// counter runs, at one count a nanosecond.
fn pmus(sys: &Dir, gpu: &Gpu) -> io::Result<()> {
    let fabric = [
        "cake#_pcsout_txdata",
        "cake#_pcsout_txmeta",
        "cake#_ftiinstat_reqalloc",
        "cake#_ftiinstat_rspalloc",
    ];
    for (prefix, names) in [
        ("amdgpu_df", &fabric[..]),
        ("amdgpu", &["xgmi_link#_data_outbound"]),
    ] {
        let pmu = sys.sub(format!("devices/{prefix}_{}", gpu.card))?;
        sys.sub("bus/event_source/devices")?.link(&pmu)?;
        pmu.put("type", 1)?;
        pmu.sub("format")?.put_all(&[
            ("event", &"config:0-7"),
            ("instance", &"config:8-15"),
            ("umask", &"config:16-23"),
        ])?;
        let events = pmu.sub("events")?;
        for name in names {
            for link in ["0", "1"] {
                events.put(name.replace('#', link), "event=0x0,instance=0x0,umask=0x0")?;
            }
        }
    }
    Ok(())
}
