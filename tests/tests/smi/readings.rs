//! Typed readings against the nodes' data.

use std::fs;
use std::time::Duration;

use rocm_safe::smi::*;
use rocm_safe::units::*;
use rocm_safe::{ResultExt, smi};
use serde_json::json;

use crate::node::*;

static_assertions::assert_impl_all!(Device: Copy, Send, Sync);
static_assertions::assert_impl_all!(XgmiCounter: Send, Sync);
static_assertions::assert_impl_all!(events::EventTable: Send, Sync);
static_assertions::assert_impl_all!(events::EventSet: Send, Sync);

#[test]
fn identity() {
    on("mixed").run(|| {
        assert_eq!(smi::driver_version().unwrap(), "6.8.5");
        let apu = gpu(MI300A);
        assert_eq!(apu.name().unwrap(), "AMD Instinct MI300A");
        assert_eq!(apu.pci_address().unwrap().to_string(), "0000:31:00.0");
        assert_eq!(apu.unique_id().unwrap(), 0x9a2b_3c4d_5e6f_7001);
        assert_eq!(apu.serial_number().unwrap(), "692221004101");
        assert_eq!(apu.render_minor().unwrap(), 129);
        assert_eq!(apu.numa_node().unwrap(), 0);
        assert_eq!(apu.compute_partition().unwrap(), ComputePartition::Spx);
        assert_eq!(apu.memory_partition().unwrap(), MemoryPartition::Nps1);
        unsupported(apu.vram_vendor());

        let card = gpu(RX_7900);
        let ids = [
            card.vendor_id(),
            card.device_id(),
            card.subsystem_vendor_id(),
            card.subsystem_id(),
        ];
        assert_eq!(ids.map(Result::unwrap), [0x1002, 0x744c, 0x1002, 0x0e3b]);
        assert_eq!(card.vbios_version().unwrap(), "113-D7020100-102");
        assert_eq!(card.vram_vendor().unwrap(), "samsung");
        unsupported(card.serial_number());
        unsupported(card.compute_partition());

        assert_eq!(card.revision().unwrap(), 0xc8);
        assert_eq!(
            (card.node_id().unwrap(), card.kfd_gpu_id().unwrap()),
            (4, 23_963)
        );
        assert_eq!(card.partition_id().unwrap(), 0);
        for (index, name) in ["gfx90a", "gfx942", "gfx906", "gfx1100"]
            .into_iter()
            .enumerate()
        {
            assert_eq!(gpu(index).target().unwrap(), name.parse().unwrap());
        }
    });
}

#[test]
fn firmware_versions() {
    on("mixed").run(|| {
        let version = |block| gpu(RADEON_VII).firmware_version(block);
        let blocks = [
            FirmwareBlock::Mec2,
            FirmwareBlock::Pfp,
            FirmwareBlock::Rlc,
            FirmwareBlock::Vce,
        ];
        assert_eq!(
            blocks.map(|block| version(block).unwrap()),
            [146, 194, 210, 386]
        );
        unsupported(version(FirmwareBlock::Mes));
        unsupported(version(FirmwareBlock::Vcn));
    });
}

#[test]
fn sensors() {
    on("mixed").run(|| {
        let card = gpu(RX_7900);
        let heat = |metric| {
            card.temperature_metric(TemperatureSensor::Memory, metric)
                .unwrap()
        };
        assert_eq!(heat(TemperatureMetric::Current).celsius(), 57.0);
        assert_eq!(
            heat(TemperatureMetric::Critical),
            Temperature::from_celsius(108)
        );
        assert_eq!(heat(TemperatureMetric::Emergency).millicelsius(), 113_000);
        assert_eq!(card.voltage().unwrap().volts(), 0.655);
        assert_eq!(card.fan_rpm().unwrap().rpm(), 540);
        assert_eq!(
            (card.fan_duty().unwrap(), card.fan_duty_max().unwrap()),
            (38, 255)
        );
        assert_eq!(card.power_cap().unwrap().watts(), 303.0);
        assert_eq!(card.default_power_cap().unwrap().watts(), 303.0);
        assert_eq!(
            card.power_cap_range().unwrap(),
            Power::from_watts(272)..=Power::from_watts(350)
        );

        let die = gpu(MI250X);
        assert_eq!(
            die.temperature(TemperatureSensor::Hbm3).unwrap().celsius(),
            49.0
        );
        // A day at 91 W. At the libraries' 15.3 µJ a tick it would be 0.27% more.
        assert_eq!(die.energy().unwrap().joules(), 91.0 * 86_400.0);
        unsupported(die.fan_rpm());
        unsupported(gpu(MI300A).temperature(TemperatureSensor::Edge));
        unsupported(gpu(MI300A).voltage());
    });
}

#[test]
fn power_reads_on_mi200_and_mi300_and_says_which_kind_it_is() {
    on("mixed").run(|| {
        let draw = |index| {
            Ok(gpu(index).power()?).map(|draw: PowerDraw| (draw.power().watts(), draw.kind()))
        };
        assert_eq!(
            draw(MI250X).supported().unwrap(),
            Some((91.0, PowerKind::Average))
        );
        assert_eq!(
            draw(MI300A).supported().unwrap(),
            Some((119.0, PowerKind::Current))
        );
    });
}

#[test]
fn clocks() {
    on("mixed").run(|| {
        let mhz = Frequency::from_megahertz;
        let memory = gpu(MI250X).clock_levels(Clock::Memory).unwrap();
        assert_eq!(memory.levels(), [400, 700, 1200, 1600].map(mhz));
        assert_eq!(
            (memory.current_level(), memory.deep_sleep()),
            (Some(3), None)
        );
        assert_eq!(gpu(RX_7900).clock(Clock::DisplayEngine).unwrap(), mhz(243));
        unsupported(gpu(MI250X).clock(Clock::DisplayEngine));

        let asleep = gpu(MI300A).clock_levels(Clock::System).unwrap();
        assert_eq!(asleep.levels(), [500, 2100].map(mhz));
        assert_eq!(
            (gpu(MI300A).clock(Clock::System).ok(), asleep.deep_sleep()),
            (Some(mhz(94)), Some(mhz(94)))
        );
        assert_eq!(asleep.current_level(), None);

        let card = gpu(RADEON_VII);
        assert_eq!(card.utilization().unwrap().percent(), 26);
        assert_eq!(card.memory_utilization().unwrap().percent(), 7);
        assert_eq!(card.overdrive().unwrap().percent(), 0);
        assert_eq!(card.performance_level().unwrap(), PerformanceLevel::Auto);
        let profiles = card.power_profiles().unwrap();
        assert_eq!(profiles.current(), PowerProfile::BootDefault);
        assert_eq!(profiles.available().len(), 7);
    });
}

#[test]
fn memory_and_its_errors() {
    on("mixed").run(|| {
        let (apu, card) = (gpu(MI300A), gpu(RADEON_VII));
        assert_eq!(
            card.memory_total(MemoryKind::VisibleVram).unwrap().bytes(),
            256 << 20
        );
        assert_eq!(
            card.memory_used(MemoryKind::Vram).unwrap().bytes(),
            1224 << 20
        );
        let blocks = [
            EccBlock::Umc,
            EccBlock::Sdma,
            EccBlock::Gfx,
            EccBlock::Mmhub,
            EccBlock::XgmiWafl,
        ];
        assert_eq!(apu.ecc_blocks().unwrap(), blocks);
        let counts = apu.ecc_counts(EccBlock::XgmiWafl).unwrap();
        assert_eq!((counts.correctable(), counts.uncorrectable()), (51, 5));
        unsupported(apu.ecc_counts(EccBlock::Hdp));
        unsupported(card.ecc_blocks());
        unsupported(card.bad_pages());

        let [page] = apu.bad_pages().unwrap()[..] else {
            panic!("the node has one bad page")
        };
        assert_eq!(
            (page.number(), page.size().bytes(), page.status()),
            (0x1a2b3, 4096, PageStatus::Reserved)
        );
        assert_eq!(gpu(MI250X).bad_pages().unwrap(), []);
        let rows: Vec<_> = (0..300)
            .map(|n| format!("{n:#010x} : 0x00001000 : P\n"))
            .collect();
        put(MI300A, "ras/gpu_vram_bad_pages", rows.concat());
        assert!(
            apu.bad_pages()
                .unwrap()
                .iter()
                .map(BadPage::number)
                .eq(0..300)
        );
    });
}

#[test]
fn pcie() {
    on("mixed").run(|| {
        let link = gpu(RX_7900).pcie_bandwidth().unwrap();
        let text = |level: &PcieLevel| format!("{} x{}", level.rate(), level.lanes());
        assert_eq!(
            link.levels().iter().map(text).collect::<Vec<_>>(),
            ["2.5 GT/s x1", "5 GT/s x4", "16 GT/s x16"]
        );
        assert_eq!(link.current(), Some(link.levels()[2]));
        assert_eq!(gpu(RX_7900).pcie_replays().unwrap(), 5);
        // The kernel's file is "1502 902 256": received, sent, payload.
        let traffic = gpu(RADEON_VII).pcie_throughput().unwrap();
        assert_eq!(
            (traffic.packets_received(), traffic.packets_sent()),
            (1502, 902)
        );
        assert_eq!(traffic.max_payload().bytes(), 256);
    });
}

#[test]
fn topology() {
    on("twohives").run(|| {
        let [first, second, third] = [0, 1, 2].map(gpu);
        assert_eq!(second.xgmi_hive_id().unwrap(), 0xa5c3_0000_1234_5601);
        assert_eq!(third.xgmi_hive_id().unwrap(), 0xa5c3_0000_1234_5602);
        let (least, greatest) = first.xgmi_bandwidth(second).unwrap().into_inner();
        assert_eq!(format!("{least} to {greatest}"), "50 GB/s to 150 GB/s");
        unsupported(first.xgmi_bandwidth(third));
        let path = |peer| {
            first
                .link_to(peer)
                .map(|link| (link.kind(), link.hops(), link.distance()))
        };
        assert_eq!(path(second).unwrap(), (LinkKind::Xgmi, 1, 15));
        assert_eq!(path(third).unwrap(), (LinkKind::Pcie, 2, 40));
        assert!(first.can_access_peer(second).unwrap());
        invalid(first.link_to(first));
    });
}

#[test]
fn metrics_of_each_version() {
    on("mixed").run(|| {
        let table = gpu(MI250X).metrics().unwrap();
        assert_eq!(table.version(), (1, 3));
        assert_eq!(
            table.hbm_temperatures(),
            [52, 51, 50, 49].map(|c| Some(Temperature::from_celsius(c)))
        );
        assert_eq!(table.average_power(), Some(Power::from_watts(91)));
        assert_eq!(table.system_clock(), Some(Frequency::from_megahertz(800)));
        assert_eq!(table.pcie_lanes(), Some(16));
        assert_eq!(table.pcie_rate().unwrap().to_string(), "16 GT/s");
        assert_eq!((table.current_power(), table.gfx_voltage()), (None, None));
        assert_eq!(
            (table.gfx_regulator_temperature(), table.xgmi_read()),
            (None, &[None; 8][..])
        );

        let oldest = gpu(RADEON_VII).metrics().unwrap();
        assert_eq!(
            (oldest.version(), oldest.utilization()),
            ((1, 0), Some(Percent::new(26)))
        );
        assert_eq!(
            (oldest.hbm_temperatures(), oldest.energy()),
            (&[None; 4][..], None)
        );

        let table = gpu(MI300A).metrics().unwrap();
        assert_eq!(table.current_power(), Some(Power::from_watts(119)));
        assert_eq!(table.system_clock(), Some(Frequency::from_megahertz(94)));
        assert_eq!(table.xgmi_read()[7], Some(Bytes::new(7001 * 1024)));
        assert_eq!(table.xgmi_written()[0], Some(Bytes::new(2 * 1024)));
        assert_eq!(
            (table.average_power(), table.edge_temperature()),
            (None, None)
        );
        assert_eq!((table.pcie_lanes(), table.pcie_rate()), (None, None));
    });
}

#[test]
fn processes_have_their_memory_on_all_gpus() {
    for (node, gpus) in [("mi210x2", 2), ("mixed", 4)] {
        on(node).run(|| {
            let [.., one, all] = &smi::processes().unwrap()[..] else {
                panic!("the node has two processes that compute")
            };
            assert_eq!((one.pid(), one.devices()), (4242, &[gpu(0)][..]));
            assert_eq!(
                (all.pid(), all.devices()),
                (4343, &smi::devices().unwrap()[..])
            );
            assert_eq!(one.vram(), Some(Bytes::new(512 << 20)));
            assert_eq!(all.vram(), Some(Bytes::new(gpus * (512 << 20))));
            assert_eq!(all.sdma_time(), Some(Duration::from_micros(gpus * 1200)));
        });
    }
}

#[test]
fn a_snapshot_serializes_with_its_units() {
    on("mixed").run(|| {
        let expected = json!({
            "device": 0,
            "name": "AMD Instinct MI250X",
            "pci_address": "0000:11:00.0",
            "edge_temperature": {"celsius": 41.0},
            "junction_temperature": {"celsius": 44.0},
            "memory_temperature": {"celsius": 52.0},
            "power": {"power": {"watts": 91.0}, "kind": "average"},
            "power_cap": {"watts": 560.0},
            "energy": {"joules": 7_862_400.0},
            "voltage": {"volts": 0.793},
            "fan_rpm": null,
            "system_clock": {"hertz": 800_000_000},
            "memory_clock": {"hertz": 1_600_000_000},
            "performance_level": "auto",
            "utilization": {"percent": 12},
            "memory_utilization": {"percent": 3},
            "vram_used": {"bytes": 1 << 30},
            "vram_total": {"bytes": 68_702_699_520_u64},
            "pcie_replays": 2,
            "ecc_counts": {"correctable": 280, "uncorrectable": 21, "deferred": null},
            "state": "active",
            "gtt_used": {"bytes": 15 << 20},
            "gtt_total": {"bytes": 128_u64 << 30},
            "throttling": [],
            "pcie_link": {"rate": {"transfers_per_second": 16_000_000_000_u64}, "lanes": 16},
            "partition": null,
            "unique_id": "1a2b3c4d5e6f7000",
            "failures": [],
        });
        assert_eq!(
            serde_json::to_value(gpu(MI250X).snapshot()).unwrap(),
            expected
        );
        for gpu in smi::devices().unwrap() {
            let snapshot = gpu.snapshot();
            assert!(snapshot.failures().is_empty(), "{snapshot:?}");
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
