//! Inputs on which AMD's libraries give a wrong value with a status of success, or crash.

use std::fs;

use rocm_safe::error::Reason;
use rocm_safe::smi::events::EventTable;
use rocm_safe::smi::*;
use rocm_safe::{Error, ResultExt};

use crate::node::*;

fn clock_rows(count: usize) -> String {
    let row = |n| format!("{n}: {}Mhz {}\n", 100 + n, if n == 1 { "*" } else { "" });
    (0..count).map(row).collect()
}

#[test]
fn sentinels_are_not_readings() {
    on("mixed").run(|| {
        // All ones, in 32 bits and in 64.
        unsupported(gpu(RADEON_VII).energy());
        unsupported(gpu(RX_7900).energy());
        unsupported(gpu(RX_7900).temperature(TemperatureSensor::Hbm0));
        unsupported(gpu(RADEON_VII).temperature(TemperatureSensor::Hbm0));
        unsupported(gpu(RX_7900).numa_node());
        unsupported(gpu(MI250X).xgmi_hive_id());
        unsupported(gpu(MI250X).temperature_metric(
            TemperatureSensor::Edge,
            TemperatureMetric::CriticalHysteresis,
        ));

        put(RADEON_VII, "pcie_bw", format!("{0} {0} 256\n", u64::MAX));
        unsupported(gpu(RADEON_VII).pcie_throughput());
        put(RADEON_VII, "pcie_bw", "17\n");
        unreadable(gpu(RADEON_VII).pcie_throughput());
        put(
            MI250X,
            "power_dpm_force_performance_level",
            "manual_of_the_future\n",
        );
        unsupported(gpu(MI250X).performance_level());
    });
}

#[test]
fn a_missing_pcie_table_harms_nothing_else() {
    on("mixed").run(|| {
        let apu = gpu(MI300A);
        let Err(Error::NotSupported(lack)) = apu.pcie_bandwidth() else {
            panic!("the MI300A has no PCIe levels")
        };
        assert_eq!(
            (lack.what(), lack.reason()),
            ("the PCIe bandwidth of GPU 1", Reason::Device)
        );
        unsupported(apu.pcie_throughput());
        assert_eq!(apu.pcie_replays().unwrap(), 3);
        assert_eq!(gpu(RADEON_VII).pcie_bandwidth().unwrap().levels().len(), 2);
    });
}

#[test]
fn an_invented_pcie_table_is_not_a_reading() {
    // This board's file is empty.
    on("mi210x2").run(|| drop(unsupported(gpu(0).pcie_bandwidth())));
    on("mixed").run(|| {
        gpu(RX_7900).pcie_bandwidth().unwrap();
        put(RX_7900, "pp_dpm_pcie", "\n");
        unreadable(gpu(RX_7900).pcie_bandwidth());
        fs::remove_file(file(&root(), RADEON_VII, "pp_dpm_pcie")).unwrap();
        unsupported(gpu(RADEON_VII).pcie_bandwidth());
    });
}

#[test]
fn a_clock_table_longer_than_the_libraries_struct_is_read_whole() {
    on("mi210x2").run(|| {
        for rows in [32, 40, 250] {
            put(0, "pp_dpm_sclk", clock_rows(rows));
            let levels = gpu(0).clock_levels(Clock::System).unwrap();
            assert_eq!(levels.levels().len(), rows);
        }
        let table = EventTable::new().unwrap();
        table.event("gpu_clk_freq_System:device=0:idx=249").unwrap();
    });
}

#[test]
fn a_clock_may_fall_asleep_and_wake_between_reads() {
    on("mi210x2").run(|| {
        for (table, level, sleep) in [
            ("0: 500Mhz \n1: 1700Mhz *\n", Some(1), None),
            ("S: 19Mhz *\n0: 500Mhz \n1: 1700Mhz \n", None, Some(19.0)),
            ("0: 500Mhz *\n1: 1700Mhz \n", Some(0), None),
        ] {
            put(0, "pp_dpm_sclk", table);
            let clock = gpu(0).clock_levels(Clock::System).unwrap();
            assert_eq!(clock.current_level(), level);
            assert_eq!(clock.deep_sleep().map(|rate| rate.megahertz()), sleep);
            assert_eq!(clock.levels().len(), 2);
        }
    });
}

#[test]
fn one_degree_of_frost_is_not_a_sentinel() {
    on("mi210x2").run(|| {
        put(0, "hwmon/temp1_input", "-1000\n");
        let edge = gpu(0).temperature(TemperatureSensor::Edge);
        assert_eq!(edge.unwrap().celsius(), -1.0);
    });
}

#[test]
fn an_unknown_metrics_version_leaves_the_other_sensors_readable() {
    for version in [[1, 99], [9, 0]] {
        on("mixed").run(|| {
            patch_metrics(RX_7900, 2, &version);
            let card = gpu(RX_7900);
            unsupported(card.metrics());
            unsupported(card.energy());
            let snapshot = card.snapshot();
            assert!(snapshot.failures().is_empty(), "{snapshot:?}");
            assert_eq!(snapshot.junction_temperature().unwrap().celsius(), 46.0);
            assert_eq!(snapshot.power().unwrap().power().watts(), 20.0);
            assert_eq!(snapshot.utilization().unwrap().percent(), 33);
            assert_eq!(snapshot.memory_utilization().unwrap().percent(), 9);
            assert_eq!(snapshot.system_clock().unwrap().megahertz(), 1220.0);
            EventTable::new()
                .unwrap()
                .event("energy_count:device=0")
                .unwrap();
        });
    }
}

#[test]
fn a_die_with_no_power_sensor_has_no_power() {
    let without_files = on("mi210x2").edit(|root| {
        for name in [
            "average",
            "label",
            "cap",
            "cap_default",
            "cap_min",
            "cap_max",
        ] {
            fs::remove_file(file(root, 1, &format!("hwmon/power1_{name}"))).unwrap();
        }
    });
    let with_zeros = on("mi210x2").edit(|root| {
        for name in ["average", "cap", "cap_default", "cap_max"] {
            fs::write(file(root, 1, &format!("hwmon/power1_{name}")), "0\n").unwrap();
        }
    });
    for node in [without_files, with_zeros] {
        node.run(|| {
            // The firmware's table has 0 for both power and energy.
            patch_metrics(1, 22, &[0; 10]);
            unsupported(gpu(1).power());
            unsupported(gpu(1).power_cap_range());
            let snapshot = gpu(1).snapshot();
            assert_eq!(
                (snapshot.power(), snapshot.power_cap(), snapshot.energy()),
                (None, None, None)
            );
            assert!(snapshot.failures().is_empty(), "{snapshot:?}");
            assert_eq!(snapshot.edge_temperature().unwrap().celsius(), 42.0);
            assert_eq!(gpu(0).power().unwrap().power().watts(), 42.0);
        });
    }
}

#[test]
fn one_bad_device_spoils_only_its_own_readings() {
    on("mi210x2").run(|| {
        let (bad, good) = (gpu(0), gpu(1));
        for name in [
            "hwmon/temp1_input",
            "mem_info_vram_used",
            "hwmon/freq2_input",
            "gpu_metrics",
        ] {
            put(0, name, "");
        }
        let snapshot = bad.snapshot();
        assert_eq!(
            (snapshot.edge_temperature(), snapshot.vram_used()),
            (None, None)
        );
        assert_eq!((snapshot.memory_clock(), snapshot.energy()), (None, None));
        assert_eq!(snapshot.junction_temperature().unwrap().celsius(), 44.0);
        assert_eq!(good.snapshot().vram_used().unwrap().bytes(), 1124 << 20);
        EventTable::new()
            .unwrap()
            .event("energy_count:device=1")
            .unwrap();
    });
}

#[test]
fn a_pci_id_is_not_a_name_and_a_long_name_is_whole() {
    on("mixed").run(|| drop(unsupported(gpu(RADEON_VII).name())));
    let name = "Vega 20 [Radeon VII, under a name that is far longer than any short buffer]";
    let ids = format!("1002  Advanced Micro Devices, Inc.\n\t66af  {name}\n1003  Other\n");
    on("mixed")
        .edit(move |root| fs::write(root.join("pci.ids"), &ids).unwrap())
        .run(|| {
            assert_eq!(gpu(RADEON_VII).name().unwrap(), name);
            unsupported(gpu(RX_7900).name());
        });
}

#[test]
fn every_index_and_enum_value_gives_a_reading_or_an_error() {
    on("mixed").run(|| {
        assert!(invalid(Device::new(4)).contains("0 to 3"));
        invalid(Device::new(1 << 32));
        let gpus = devices().unwrap();
        for &gpu in &gpus {
            for &sensor in TemperatureSensor::ALL {
                for &metric in TemperatureMetric::ALL {
                    gpu.temperature_metric(sensor, metric).supported().unwrap();
                }
            }
            for &block in EccBlock::ALL {
                gpu.ecc_counts(block).supported().unwrap();
            }
            for &peer in gpus.iter().filter(|peer| **peer != gpu) {
                gpu.link_to(peer).supported().unwrap();
                gpu.can_access_peer(peer).supported().unwrap();
                unsupported(gpu.xgmi_bandwidth(peer));
            }
        }
    });
}

#[test]
fn a_direct_pcie_link_between_gpus_does_not_abort() {
    let node = on("mi210x2").edit(|root| {
        let link = root.join("sys/class/kfd/kfd/topology/nodes/1/io_links/1/properties");
        let text = fs::read_to_string(&link).unwrap();
        fs::write(link, text.replace("type 11", "type 2")).unwrap();
    });
    node.run(|| {
        let link = gpu(0).link_to(gpu(1)).unwrap();
        assert_eq!((link.kind(), link.hops()), (LinkKind::Pcie, 1));
        unsupported(gpu(0).xgmi_bandwidth(gpu(1)));
        assert_eq!(gpu(1).link_to(gpu(0)).unwrap().kind(), LinkKind::Xgmi);
        assert!(EventTable::new().is_ok());
    });
}

#[test]
fn threads_never_get_another_gpus_value() {
    on("many").run(|| {
        let read = |index: usize| {
            let (gpu, n) = (gpu(index), index as f64);
            for round in 0..20_000 {
                // The calls that race cost ten times as much as the others.
                match round % 32 {
                    0 => assert_eq!(gpu.energy().unwrap().joules(), (42.0 + n) * 86_400.0),
                    1 => assert_eq!(
                        gpu.temperature(TemperatureSensor::Hbm0).unwrap().celsius(),
                        52.0 + n
                    ),
                    _ => assert_eq!(gpu.pcie_replays().unwrap(), 2 + index as u64),
                }
            }
        };
        std::thread::scope(|scope| {
            for index in 0..8 {
                scope.spawn(move || read(index));
            }
        });
    });
}
