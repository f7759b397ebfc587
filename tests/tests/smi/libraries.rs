//! What we read from the driver's files, against what AMD's library makes of the same files.

use std::fs;

use rocm_safe::smi::{
    self, Clock, Device, GpuState, MemoryKind, TemperatureMetric, TemperatureSensor,
};
use rocm_safe::{Result, ResultExt};

use crate::node::*;

/// Room for any output of any release.
type Room = [u64; 2048];

/// Calls rocm_smi's function or amd-smi's, with the GPU and then these numbers and the output.
fn raw(gpu: Device, names: [&str; 2], arguments: &[u64]) -> Option<Box<Room>> {
    let kind = if is_amd_smi() {
        rocm_loader::Library::AmdSmi
    } else {
        rocm_loader::Library::RocmSmi
    };
    let library = rocm_loader::opened(kind).unwrap();
    let call = |name: &str, mut words: Vec<u64>| {
        words.resize(4, 0);
        // SAFETY: each of these functions takes up to four integers or pointers, in registers.
        let function: extern "C" fn(u64, u64, u64, u64) -> u32 =
            unsafe { std::mem::transmute(library.symbol(name)?) };
        (function(words[0], words[1], words[2], words[3]) == 0).then_some(())
    };
    let mut room = Box::new([0; 2048]);
    let out = room.as_mut_ptr() as u64;
    let handle = if is_amd_smi() {
        let at = gpu.pci_address().unwrap();
        call(
            "amdsmi_get_processor_handle_from_bdf",
            vec![u64::from(at.bus()) << 8, out],
        )
        .unwrap();
        std::mem::take(&mut room[0])
    } else {
        let is_it = |index: &u64| {
            let mut minor = 0_u32;
            call(
                "rsmi_dev_drm_render_minor_get",
                vec![*index, &raw mut minor as u64],
            )
            .unwrap();
            minor == gpu.render_minor().unwrap()
        };
        (0..).find(is_it).unwrap()
    };
    let out = room.as_mut_ptr() as u64;
    call(
        names[usize::from(is_amd_smi())],
        [&[handle], arguments, &[out]].concat(),
    )?;
    Some(room)
}

/// Gives how many readings were compared.
fn compare_plain_readings(gpu: Device) -> usize {
    let mut compared = 0;
    let mut same = |names: [&str; 2], arguments: &[u64], ours: Result<u64>| {
        // The library's own sentinel for a limit that is not set.
        let theirs = raw(gpu, names, arguments)
            .map(|room| room[0])
            .filter(|&value| value as i64 > -273);
        if theirs.is_some() {
            assert_eq!(
                ours.supported().unwrap(),
                theirs,
                "{names:?} {arguments:?} of {gpu}"
            );
            compared += 1;
        }
    };
    let degree = if is_amd_smi() { 1000 } else { 1 };
    for (&sensor, s) in TemperatureSensor::ALL[..3].iter().zip(0..) {
        for (&metric, m) in TemperatureMetric::ALL.iter().zip(0..) {
            let ours = gpu
                .temperature_metric(sensor, metric)
                .map(|heat| (heat.millicelsius() / degree) as u64);
            same(
                ["rsmi_dev_temp_metric_get", "amdsmi_get_temp_metric"],
                &[s, m],
                ours,
            );
        }
    }
    // A partition's own share is not what the library gives.
    let is_whole =
        gpu.compute_partition().is_ok_and(|mode| mode == "SPX") || gpu.partition().is_err();
    for (&kind, k) in MemoryKind::ALL.iter().zip(0..).skip(usize::from(!is_whole)) {
        same(
            ["rsmi_dev_memory_total_get", "amdsmi_get_gpu_memory_total"],
            &[k],
            gpu.memory_total(kind).map(|size| size.bytes()),
        );
        same(
            ["rsmi_dev_memory_usage_get", "amdsmi_get_gpu_memory_usage"],
            &[k],
            gpu.memory_used(kind).map(|size| size.bytes()),
        );
    }
    let percent = |share: rocm_safe::units::Percent| u64::from(share.percent());
    if is_whole {
        same(
            ["rsmi_dev_busy_percent_get", "amdsmi_get_gpu_busy_percent"],
            &[],
            gpu.utilization().map(percent),
        );
    }
    let microwatts = || gpu.power().map(|draw| draw.power().microwatts());
    same(
        ["rsmi_dev_memory_busy_percent_get", "-"],
        &[],
        gpu.memory_utilization().map(percent),
    );
    same(
        [
            "rsmi_dev_overdrive_level_get",
            "amdsmi_get_gpu_overdrive_level",
        ],
        &[],
        gpu.overdrive().map(percent),
    );
    same(["rsmi_dev_power_ave_get", "-"], &[0], microwatts());
    same(
        ["rsmi_dev_current_socket_power_get", "-"],
        &[],
        microwatts(),
    );
    same(
        ["rsmi_dev_power_cap_get", "-"],
        &[0],
        gpu.power_cap().map(|cap| cap.microwatts()),
    );
    same(
        ["rsmi_dev_power_cap_default_get", "-"],
        &[],
        gpu.default_power_cap().map(|cap| cap.microwatts()),
    );
    same(
        ["rsmi_dev_volt_metric_get", "amdsmi_get_gpu_volt_metric"],
        &[0, 0],
        gpu.voltage().map(|v| v.millivolts() as u64),
    );
    same(
        ["rsmi_dev_fan_rpms_get", "amdsmi_get_gpu_fan_rpms"],
        &[0],
        gpu.fan_rpm().map(|speed| speed.rpm().into()),
    );
    same(
        ["rsmi_dev_fan_speed_get", "amdsmi_get_gpu_fan_speed"],
        &[0],
        gpu.fan_duty().map(u64::from),
    );
    same(
        ["rsmi_dev_fan_speed_max_get", "amdsmi_get_gpu_fan_speed_max"],
        &[0],
        gpu.fan_duty_max().map(u64::from),
    );
    same(
        ["rsmi_dev_perf_level_get", "amdsmi_get_gpu_perf_level"],
        &[],
        gpu.performance_level().map(|level| level as u64),
    );
    same(
        [
            "rsmi_dev_pci_replay_counter_get",
            "amdsmi_get_gpu_pci_replay_counter",
        ],
        &[],
        gpu.pcie_replays(),
    );

    for (&clock, c) in Clock::ALL.iter().zip(0..) {
        // 5.7 aborts on deep sleep.
        let Some(ours) = gpu
            .clock_levels(clock)
            .ok()
            .filter(|ours| !is_5_7() || ours.deep_sleep().is_none())
        else {
            continue;
        };
        let room = raw(
            gpu,
            ["rsmi_dev_gpu_clk_freq_get", "amdsmi_get_clk_freq"],
            &[c],
        )
        .unwrap();
        let words: &[u32] = bytemuck::cast_slice(&room[..]);
        let (count, current, rows) = if is_5_7() {
            (words[0], words[1], &room[1..])
        } else {
            (words[1], words[2], &room[2..])
        };
        let all = ours
            .deep_sleep()
            .into_iter()
            .chain(ours.levels().iter().copied());
        assert_eq!(
            all.map(|level| level.hertz()).collect::<Vec<_>>(),
            rows[..count as usize]
        );
        assert_eq!(ours.current().unwrap().hertz(), rows[current as usize]);
        compared += 1;
    }
    compared
}

#[test]
fn plain_readings_are_the_librarys() {
    for node in ["mixed", "mi210x2", "laptop", "mi300x"] {
        on(node).run(|| {
            put(0, "power/runtime_status", "active\n");
            for gpu in smi::devices().unwrap() {
                assert_eq!(gpu.state(), GpuState::Active);
                // The libraries have no sensors for a later partition.
                if gpu
                    .partition()
                    .map_or(true, |partition| partition.id() == 0)
                {
                    assert!(compare_plain_readings(gpu) >= 14, "{gpu}");
                }
            }
        });
    }
}

/// A table in which the two bytes at each offset hold a number of their own, from 26 to 98.
fn numbered_table(version: [u8; 2], length: usize) -> Vec<u8> {
    let mut table: Vec<u8> = (0..length / 2)
        .flat_map(|word| (26 + word as u16 % 73).to_le_bytes())
        .collect();
    table[..2].copy_from_slice(&(length as u16).to_le_bytes());
    table[2..4].copy_from_slice(&version);
    table
}

/// Compares with either library's struct.
macro_rules! assert_same_metrics {
    ($ours:ident, $theirs:ident) => {{
        let (ours, theirs, is_mi300) = (&$ours, &$theirs, $ours.version() >= (1, 4));
        let celsius = |heat: Option<rocm_safe::units::Temperature>| heat.unwrap().celsius() as u16;
        let mhz = |clock: Option<rocm_safe::units::Frequency>| clock.unwrap().megahertz() as u16;
        assert_eq!(
            celsius(ours.junction_temperature()),
            theirs.temperature_hotspot
        );
        assert_eq!(celsius(ours.memory_temperature()), theirs.temperature_mem);
        assert_eq!(
            celsius(ours.soc_regulator_temperature()),
            theirs.temperature_vrsoc
        );
        assert_eq!(
            ours.utilization().unwrap().percent(),
            u32::from(theirs.average_gfx_activity)
        );
        assert_eq!(
            ours.memory_utilization().unwrap().percent(),
            u32::from(theirs.average_umc_activity)
        );
        // 5.7 puts the firmware's clock in the place of the driver's.
        if !is_5_7() {
            assert_eq!(
                ours.timestamp().unwrap().as_nanos(),
                u128::from(theirs.system_clock_counter)
            );
        }
        assert_eq!(mhz(ours.memory_clock()), theirs.current_uclk);
        if is_mi300 {
            assert_eq!(
                ours.current_power().unwrap().watts(),
                f64::from(theirs.current_socket_power)
            );
            assert_eq!(mhz(ours.system_clock()), theirs.current_gfxclks[0]);
            assert_eq!(mhz(ours.soc_clock()), theirs.current_socclks[0]);
            let kib = |data: u64| data.checked_mul(1024).map(rocm_safe::units::Bytes::new);
            assert_eq!(ours.xgmi_read(), theirs.xgmi_read_data_acc.map(kib));
            assert_eq!(ours.xgmi_written(), theirs.xgmi_write_data_acc.map(kib));
        } else {
            assert_eq!(celsius(ours.edge_temperature()), theirs.temperature_edge);
            assert_eq!(
                ours.average_power().unwrap().watts(),
                f64::from(theirs.average_socket_power)
            );
            assert_eq!(mhz(ours.system_clock()), theirs.current_gfxclk);
            assert_eq!(
                mhz(ours.average_memory_clock()),
                theirs.average_uclk_frequency
            );
            assert_eq!(ours.throttle_status(), Some(theirs.throttle_status));
        }
        if ours.version() > (1, 0) {
            let microjoules = ((u128::from(theirs.energy_accumulator) * 1_000_000) >> 16)
                .try_into()
                .ok();
            assert_eq!(
                ours.energy().map(|energy| energy.microjoules()),
                microjoules
            );
            assert_eq!(
                ours.pcie_rate().unwrap().transfers_per_second(),
                u64::from(theirs.pcie_link_speed) * 100_000_000
            );
        }
    }};
}

const METRICS: [&str; 2] = [
    "rsmi_dev_gpu_metrics_info_get",
    "amdsmi_get_gpu_metrics_info",
];

#[test]
fn each_version_of_the_metrics_table_is_decoded_as_the_library_does() {
    let newest = match harness::tree().name() {
        "conda-smi-5.7" => 3,
        "trixie" => 5,
        "forky" => 7,
        _ => 8,
    };
    for (revision, length) in [
        (1, 96),
        (2, 104),
        (3, 120),
        (4, 288),
        (5, 360),
        (6, 1664),
        (7, 2208),
        (8, 3872),
    ] {
        if revision > newest {
            break;
        }
        let mut table = numbered_table([1, revision], length);
        // Sums of 64 bits must be small enough to convert.
        let sums = match revision {
            ..=3 => vec![24],
            4 => [24].into_iter().chain((104..232).step_by(8)).collect(),
            5 => [88].into_iter().chain((176..304).step_by(8)).collect(),
            6 => [16].into_iter().chain((128..256).step_by(8)).collect(),
            _ => [24].into_iter().chain((136..264).step_by(8)).collect(),
        };
        sums.into_iter()
            .for_each(|at| table[at + 4..at + 8].fill(0));
        on("mi210x2")
            .edit(move |root| fs::write(file(root, 0, "gpu_metrics"), &table).unwrap())
            .run(|| {
                let (ours, room) = (
                    gpu(0).metrics().unwrap(),
                    raw(gpu(0), METRICS, &[]).unwrap(),
                );
                assert_eq!(ours.version(), (1, revision));
                // SAFETY: the room is larger than either struct, whose fields are valid as any bits.
                let (rocm, amd) = unsafe {
                    (
                        &*room.as_ptr().cast::<rocm_smi_sys::rsmi_gpu_metrics_t>(),
                        &*room.as_ptr().cast::<amd_smi_sys::amdsmi_gpu_metrics_t>(),
                    )
                };
                let residencies = if is_amd_smi() {
                    assert_same_metrics!(ours, amd);
                    [
                        amd.prochot_residency_acc,
                        amd.ppt_residency_acc,
                        amd.socket_thm_residency_acc,
                        amd.vr_thm_residency_acc,
                        amd.hbm_thm_residency_acc,
                    ]
                } else {
                    assert_same_metrics!(ours, rocm);
                    [
                        rocm.prochot_residency_acc,
                        rocm.ppt_residency_acc,
                        rocm.socket_thm_residency_acc,
                        rocm.vr_thm_residency_acc,
                        rocm.hbm_thm_residency_acc,
                    ]
                };
                if revision >= 6 {
                    let ours = gpu(0).violations().unwrap();
                    assert!(
                        ours.counts()
                            .iter()
                            .map(|(_, count)| u64::from(*count))
                            .eq(residencies)
                    );
                }
            });
    }
}

/// Of the libraries only amd-smi reads these, so elsewhere the kernel's offsets are the reference.
#[test]
fn an_apus_table_is_decoded() {
    // The offsets of the temperature, the load, the power and the average clock.
    for (version, length, [heat, load, power, clock]) in [
        ([2, 0], 120, [16, 40, 44, 68]),
        ([2, 1], 120, [4, 28, 40, 64]),
        ([2, 2], 128, [4, 28, 40, 64]),
        ([2, 3], 152, [4, 28, 40, 64]),
        ([2, 4], 168, [4, 28, 40, 64]),
        ([3, 0], 264, [4, 42, 112, 174]),
    ] {
        let mut table = numbered_table(version, length);
        let busy = if version[0] == 2 { 3700 } else { 37 };
        for (offset, value) in [
            (heat, 4875),
            (load, busy),
            (power, 15_250),
            (power + 2, 0),
            (clock, 2200_u16),
        ] {
            table[offset..offset + 2].copy_from_slice(&value.to_le_bytes());
        }
        on("laptop")
            .edit(move |root| fs::write(file(root, 1, "gpu_metrics"), &table).unwrap())
            .run(|| {
                let ours = gpu(1).metrics().unwrap();
                assert_eq!(ours.edge_temperature().unwrap().celsius(), 48.75);
                assert_eq!(ours.utilization().unwrap().percent(), 37);
                assert_eq!(ours.average_power().unwrap().watts(), 15.25);
                assert_eq!(ours.average_system_clock().unwrap().megahertz(), 2200.0);
                assert_eq!((ours.energy(), ours.junction_temperature()), (None, None));
                if is_amd_smi() && version >= [2, 4] {
                    let room = raw(gpu(1), METRICS, &[]).unwrap();
                    // SAFETY: the library has filled the struct, and points it at one of its own.
                    let theirs = unsafe {
                        &*(*room.as_ptr().cast::<amd_smi_sys::amdsmi_gpu_metrics_t>()).apu_metrics
                    };
                    assert_eq!(
                        (theirs.temperature_gfx, theirs.average_socket_power),
                        (4875, 15_250)
                    );
                    assert_eq!(
                        (theirs.average_gfx_activity, theirs.average_gfxclk_frequency),
                        (busy, 2200)
                    );
                    assert_eq!(
                        ours.average_memory_clock().unwrap().megahertz(),
                        f64::from(theirs.average_uclk_frequency)
                    );
                    if version[0] == 3 {
                        let counts = gpu(1).violations().unwrap();
                        assert_eq!(
                            counts.counts()[1],
                            (
                                smi::Violation::SustainedPower,
                                theirs.throttle_residency_spl
                            )
                        );
                    }
                }
            });
    }
}

#[test]
fn a_table_that_describes_itself_is_decoded() {
    // Each field's number, the code of its type, and its value.
    let fields = [
        (0_u64, 2_u64, 61_u64),
        (3, 2, 410),
        (6, 6, 5300),
        (7, 6, 9 << 16),
        (9, 4, 1000),
        (11, 4, 250),
        (37, 2, 1300),
    ];
    let mut table = [[0, 0, 1, 9], (fields.len() as u32).to_le_bytes()].concat();
    for (number, kind, value) in fields {
        table.extend((kind << 20 | number << 10 | 1).to_le_bytes());
        table.extend(&value.to_le_bytes()[..1 << (kind / 2)]);
    }
    table[0] = table.len() as u8;
    on("mixed")
        .edit(move |root| fs::write(file(root, MI300A, "gpu_metrics"), &table).unwrap())
        .run(|| {
            let (apu, ours) = (gpu(MI300A), gpu(MI300A).metrics().unwrap());
            assert_eq!(ours.junction_temperature().unwrap().celsius(), 61.0);
            assert_eq!(
                (
                    ours.current_power().unwrap().watts(),
                    ours.energy().unwrap().joules()
                ),
                (410.0, 9.0)
            );
            assert_eq!(ours.memory_clock().unwrap().megahertz(), 1300.0);
            assert_eq!(
                apu.violations().unwrap().counts(),
                [(smi::Violation::Power, 250)]
            );
            if is_amd_smi() {
                let room = raw(apu, METRICS, &[]).unwrap();
                // SAFETY: the room is larger than the struct, whose fields are valid as any bits.
                let theirs = unsafe { &*room.as_ptr().cast::<amd_smi_sys::amdsmi_gpu_metrics_t>() };
                assert_eq!(
                    (theirs.temperature_hotspot, theirs.current_socket_power),
                    (61, 410)
                );
                assert_eq!((theirs.ppt_residency_acc, theirs.current_uclk), (250, 1300));
            }
        });
}

#[test]
fn a_gpu_with_no_sensor_files_is_left_to_the_library() {
    let bare = on("mi210x2").edit(|root| {
        fs::remove_dir_all(file(root, 0, "hwmon")).unwrap();
        for name in [
            "gpu_busy_percent",
            "pp_dpm_sclk",
            "mem_info_gtt_total",
            "mem_info_vram_total",
        ] {
            fs::remove_file(file(root, 0, name)).unwrap();
        }
    });
    bare.run(|| {
        assert_eq!(gpu(0).clock(Clock::Memory).unwrap().megahertz(), 1600.0);
        // 5.7 aborts on a table that it does not know, and so is not asked for one unseen.
        let energy = gpu(0)
            .energy()
            .supported()
            .unwrap()
            .map(|energy| energy.joules());
        assert_eq!(energy, (!is_5_7()).then_some(42.0 * 86_400.0));
        unsupported(gpu(0).temperature(TemperatureSensor::Edge));
    });
}

/// An MI300A's VRAM is the host's memory.
#[test]
fn vram_that_only_the_compute_driver_counts_is_read() {
    on("mixed").run(|| {
        put(MI300A, "mem_info_vram_total", "0\n");
        put(MI300A, "mem_info_vram_used", "0\n");
        assert_eq!(
            gpu(MI300A).memory_total(MemoryKind::Vram).unwrap().bytes(),
            128 << 30
        );
        assert_eq!(
            gpu(MI300A).memory_used(MemoryKind::Vram).unwrap().bytes(),
            512 << 20
        );
    });
}
