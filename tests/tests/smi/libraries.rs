//! What we read from the driver's files, against what AMD's library makes of the same files.

use std::fs;
use std::sync::Once;

use rocm_safe::smi::{
    self, Clock, Device, EccBlock, FirmwareBlock, GpuState, LinkKind, MemoryKind,
    TemperatureMetric, TemperatureSensor,
};
use rocm_safe::{Result, ResultExt};

use crate::node::*;

/// Room for any output of any release.
type Room = [u64; 2048];

/// Calls one of the library's functions, and tells whether it succeeded.
fn call(name: &str, mut words: Vec<u64>) -> Option<()> {
    let kind = if is_amd_smi() {
        rocm_loader::Library::AmdSmi
    } else {
        rocm_loader::Library::RocmSmi
    };
    let library = rocm_loader::opened(kind).unwrap();
    words.resize(4, 0);
    // SAFETY: each of these functions takes up to four integers or pointers, in registers.
    let function: extern "C" fn(u64, u64, u64, u64) -> u32 =
        unsafe { std::mem::transmute(library.symbol(name)?) };
    (function(words[0], words[1], words[2], words[3]) == 0).then_some(())
}

/// The library's index or handle for a GPU.
fn handle(gpu: Device) -> u64 {
    static START: Once = Once::new();
    START.call_once(|| {
        smi::backend().unwrap();
        match is_amd_smi() {
            true => call("amdsmi_init", vec![2]).unwrap(),
            false => call("rsmi_init", vec![0]).unwrap(),
        }
    });
    let mut found = 0_u64;
    let out = &raw mut found as u64;
    if is_amd_smi() {
        let address = u64::from(gpu.pci_address().unwrap().bus()) << 8;
        call("amdsmi_get_processor_handle_from_bdf", vec![address, out]).unwrap();
        return found;
    }
    let is_it = |index: &u64| {
        let mut minor = 0_u32;
        let arguments = vec![*index, &raw mut minor as u64];
        call("rsmi_dev_drm_render_minor_get", arguments).unwrap();
        minor == gpu.render_minor().unwrap()
    };
    (0..).find(is_it).unwrap()
}

/// Calls rocm_smi's function or amd-smi's, with the GPU and then these numbers and the output.
fn raw(gpu: Device, names: [&str; 2], arguments: &[u64]) -> Option<Box<Room>> {
    let mut room = Box::new([0; 2048]);
    let words = [&[handle(gpu)], arguments, &[room.as_mut_ptr() as u64]].concat();
    call(names[usize::from(is_amd_smi())], words).map(|()| room)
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
    let is_whole = !gpu
        .compute_partition()
        .is_ok_and(|mode| mode != smi::ComputePartition::Spx);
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

    let wide = |id: Result<u16>| id.map(u64::from);
    for (name, ours) in [
        ("id", wide(gpu.device_id())),
        ("vendor_id", wide(gpu.vendor_id())),
        ("subsystem_id", wide(gpu.subsystem_id())),
        ("subsystem_vendor_id", wide(gpu.subsystem_vendor_id())),
        ("revision", gpu.revision().map(u64::from)),
        ("unique_id", gpu.unique_id()),
    ] {
        same([&format!("rsmi_dev_{name}_get"), "-"], &[], ours);
    }
    // 5.7 numbers the later blocks differently.
    let blocks = if is_5_7() { 7 } else { usize::MAX };
    for (&block, b) in FirmwareBlock::ALL.iter().zip(0..).take(blocks) {
        let names = ["rsmi_dev_firmware_version_get", "-"];
        same(names, &[b], gpu.firmware_version(block));
    }
    for (&block, b) in EccBlock::ALL[..14].iter().zip(0..) {
        let names = ["rsmi_dev_ecc_count_get", "amdsmi_get_gpu_ecc_count"];
        let ours = gpu.ecc_counts(block).map(|counts| counts.correctable());
        same(names, &[1 << b], ours);
    }
    let bits = |all: smi::PowerProfiles| all.available().iter().map(|&p| 1 << p as u32).sum();
    let names = [
        "rsmi_dev_power_profile_presets_get",
        "amdsmi_get_gpu_power_profile_presets",
    ];
    same(names, &[0], gpu.power_profiles().map(bits));

    // PAPI's events have every row of a table, as the library has.
    let table = smi::events::EventTable::new().unwrap();
    for (&clock, c) in Clock::ALL.iter().zip(0..) {
        // 5.7 aborts on deep sleep.
        let is_safe = |ours: smi::ClockLevels| !is_5_7() || ours.deep_sleep().is_none();
        if !gpu.clock_levels(clock).is_ok_and(is_safe) {
            continue;
        }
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
        let event = |qualifier: &str| {
            let name = format!("gpu_clk_freq_{clock}:device={}:{qualifier}", gpu.index());
            let values = table.event_set([name]).unwrap().read().unwrap();
            values[0].as_i64().unwrap() as u64
        };
        let ours = (0..event("count")).map(|row| event(&format!("idx={row}")));
        assert_eq!(ours.collect::<Vec<_>>(), rows[..count as usize]);
        assert_eq!(event("current"), rows[current as usize]);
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

#[test]
fn paths_between_gpus_are_the_librarys() {
    // The second hive is moved to another CPU, which the first reaches with a weight of 32.
    let two_sockets = on("twohives").edit(|root| {
        let nodes = root.join("sys/class/kfd/kfd/topology/nodes");
        let mut copy = std::process::Command::new("cp");
        copy.args(["-r", "0", "5"]).current_dir(&nodes);
        assert!(copy.status().unwrap().success());
        let replace = |link: &str, changes: &[(&str, &str)]| {
            let path = nodes.join(link).join("properties");
            let edit = |text: String, (old, new): &(&str, &str)| text.replace(old, new);
            let text = changes
                .iter()
                .fold(fs::read_to_string(&path).unwrap(), edit);
            fs::write(path, text).unwrap();
        };
        replace("3/io_links/0", &[("node_to 0", "node_to 5")]);
        replace("4/io_links/0", &[("node_to 0", "node_to 5")]);
        replace(
            "0/io_links/3",
            &[("node_to 4", "node_to 5"), ("weight 20", "weight 32")],
        );
        for link in 0..4 {
            replace(
                &format!("5/io_links/{link}"),
                &[("node_from 0", "node_from 5")],
            );
        }
    });
    for node in [on("mixed"), on("twohives"), two_sockets] {
        node.run(|| {
            let all = smi::devices().unwrap();
            let pairs = all.iter().flat_map(|&a| all.iter().map(move |&b| (a, b)));
            for (from, to) in pairs.filter(|(from, to)| from != to) {
                let (peer, mut hops) = (handle(to), 0_u64);
                let names = ["rsmi_topo_get_link_type", "amdsmi_topo_get_link_type"];
                let kind = raw(from, names, &[peer, &raw mut hops as u64]).map(|room| room[0]);
                let names = ["rsmi_topo_get_link_weight", "amdsmi_topo_get_link_weight"];
                let theirs = kind.zip(raw(from, names, &[peer]));
                let theirs = theirs.map(|(kind, weight)| (kind == 2, hops, weight[0] as u32));
                let ours = from.link_to(to).supported().unwrap();
                let ours = ours.map(|l| (l.kind() == LinkKind::Xgmi, l.hops(), l.distance()));
                assert_eq!(ours, theirs, "{from} to {to}");
                let names = ["rsmi_is_P2P_accessible", "amdsmi_is_P2P_accessible"];
                let theirs = raw(from, names, &[peer]).unwrap()[0] != 0;
                assert_eq!(from.can_access_peer(to).unwrap(), theirs, "{from} to {to}");
            }
        });
    }
}

#[test]
fn names_from_pci_ids_are_rocm_smis() {
    let ids = "# A comment\n1001  Before\n\t66af  Not ours\n1002  AMD\n\t66af  Vega 20\n\
               \t\t1002 081e  Radeon VII\n# Another\n\t7408  Aldebaran\n1003  After\n";
    let node = on("mixed").edit(move |root| fs::write(root.join("pci.ids"), ids).unwrap());
    node.run(|| {
        let table = smi::events::EventTable::new().unwrap();
        for (index, event, function, name) in [
            (RADEON_VII, "device_name", "name", "Vega 20"),
            (RADEON_VII, "device_brand", "brand", "Vega 20"),
            (RADEON_VII, "vendor_name", "vendor_name", "AMD"),
            (
                RADEON_VII,
                "device_subsystem_name",
                "subsystem_name",
                "Radeon VII",
            ),
            (RX_7900, "device_name", "name", "0x744c"),
            (RX_7900, "device_subsystem_name", "subsystem_name", "0xe3b"),
        ] {
            let mut set = table
                .event_set([format!("{event}:device={index}")])
                .unwrap();
            assert_eq!(set.read().unwrap()[0].as_text(), Some(name));
            // amd-smi has other names for boards, and PAPI does not use it.
            if !is_amd_smi() {
                let mut text = [0_u8; 256];
                let words = vec![handle(gpu(index)), text.as_mut_ptr() as u64, 256];
                call(&format!("rsmi_dev_{function}_get"), words).unwrap();
                let theirs = std::ffi::CStr::from_bytes_until_nul(&text).unwrap();
                assert_eq!(theirs.to_str().unwrap(), name);
            }
        }
    });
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
fn a_gpu_with_few_files_gives_what_those_hold() {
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
        assert_eq!(gpu(0).energy().unwrap().joules(), 42.0 * 86_400.0);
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
