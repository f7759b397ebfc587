//! What we read from the driver's files, against what AMD's library makes of the same files.

use std::fs;

use rocm_safe::smi::{
    self, Clock, Device, EccBlock, FirmwareBlock, GpuState, LinkKind, MemoryKind,
    TemperatureMetric, TemperatureSensor,
};
use rocm_safe::{Result, ResultExt};

use crate::node::*;
use crate::raw::{call, handle, raw};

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
