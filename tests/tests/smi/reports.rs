//! What went wrong for users of other tools. Each test names its public report.

use std::fs;

use rocm_safe::Error;
use rocm_safe::smi::events::{EventSet, EventTable, Value};
use rocm_safe::smi::{self, Clock, GpuState, MemoryKind, TemperatureSensor};
use rocm_safe::units::Frequency;

use crate::node::*;

fn names(table: &EventTable) -> Vec<String> {
    table
        .events()
        .map(|event| event.name().to_owned())
        .collect()
}

/// ROCm/rocm_smi_lib#231
#[test]
fn a_clock_between_its_levels_has_a_row_with_no_number() {
    on("mi210x2").run(|| {
        put(0, "pp_dpm_mclk", "0: 400Mhz\n1: 1333Mhz\n   1200Mhz *\n");
        fs::remove_file(file(&root(), 0, "hwmon/freq2_input")).unwrap();
        let clock = gpu(0).clock_levels(Clock::Memory).unwrap();
        assert_eq!(clock.levels(), [400, 1333].map(Frequency::from_megahertz));
        assert_eq!(clock.current_level(), None);
        assert_eq!(gpu(0).clock(Clock::Memory).unwrap().megahertz(), 1200.0);
        let mut set = EventTable::new()
            .unwrap()
            .event_set(["gpu_clk_freq_Memory:device=0:current"])
            .unwrap();
        assert_eq!(set.read().unwrap(), [Value::Integer(1_200_000_000)]);
        gpu(0).set_clock_levels(Clock::Memory, &[0]).unwrap();
    });
}

/// ROCm/rocm-systems#3937
#[test]
fn a_table_with_no_star_still_has_its_levels() {
    on("mi210x2").run(|| {
        put(0, "pp_dpm_mclk", "0: 400Mhz \n1: 1333Mhz \n");
        let clock = gpu(0).clock_levels(Clock::Memory).unwrap();
        assert_eq!((clock.levels().len(), clock.current_level()), (2, None));
        assert_eq!(gpu(0).clock(Clock::Memory).unwrap().megahertz(), 1600.0);
        gpu(0).set_clock_levels(Clock::Memory, &[0]).unwrap();
        put(0, "pp_dpm_fclk", "0: 400Mhz \n1: 1333Mhz \n");
        unreadable(gpu(0).clock(Clock::DataFabric));
    });
}

/// nicolargo/glances#3590
#[test]
fn a_sleeping_gpu_says_so_and_all_is_back_when_it_wakes() {
    for errno in [libc::EBUSY, libc::EPERM] {
        on("mixed").run(|| {
            let sensors = ["gpu_busy_percent", "gpu_metrics", "pp_dpm_sclk", "hwmon/temp1_input"];
            put(RX_7900, "power/runtime_status", "suspended\n");
            sensors.iter().for_each(|name| fail(RX_7900, name, errno));
            let (card, table) = (gpu(RX_7900), EventTable::new().unwrap());
            assert_eq!(card.state(), GpuState::Asleep);
            for reading in [card.utilization().map(drop), card.power().map(drop), card.metrics().map(drop)] {
                assert!(matches!(&reading, Err(Error::Asleep(why)) if why.to_string().contains("asleep")));
            }
            // What it lacks, it lacks asleep too.
            unsupported(card.ecc_blocks());
            unsupported(card.pcie_throughput());
            let mut set = table.event_set(["busy_percent:device=3", "busy_percent:device=0"]).unwrap();
            assert!(matches!(set.read_each()[..], [Err(Error::Asleep(_)), Ok(Value::Integer(12))]));
            assert!(matches!(table.event("gpu_clk_freq_System:device=3:idx=0"), Err(Error::Asleep(_))));

            // Awake and still refusing, it is in a reset.
            put(RX_7900, "power/runtime_status", "active\n");
            assert!(unreadable(card.utilization()).contains("reset"));
            sensors.iter().for_each(|name| mend(RX_7900, name));
            assert_eq!(set.read().unwrap(), [33, 12].map(Value::Integer));
            assert_eq!(names(&table), names(&EventTable::new().unwrap()));
            assert!(card.snapshot().failures().is_empty());
        });
    }
}

/// nicolargo/glances#3590
#[test]
fn a_failed_metrics_table_is_neither_another_gpus_nor_an_old_one() {
    on("mi210x2").run(|| {
        let energy = |index| gpu(index).energy().map(|energy| energy.joules());
        let round = || [0, 1].map(|index| energy(index).unwrap());
        assert_eq!(round(), [42.0 * 86_400.0, 43.0 * 86_400.0]);
        fail(0, "gpu_metrics", libc::EBUSY);
        unreadable(energy(0));
        let (path, away) = (file(&root(), 0, "gpu_metrics"), root().join("away"));
        fs::rename(&path, &away).unwrap();
        unreadable(energy(0));
        unreadable(gpu(0).temperature(TemperatureSensor::Hbm0));
        fs::rename(away, path).unwrap();
        mend(0, "gpu_metrics");
        assert_eq!(round(), [42.0 * 86_400.0, 43.0 * 86_400.0]);
    });
}

/// Umio-Yasuno/amdgpu_top#90
#[test]
fn watching_a_sleeping_gpu_opens_no_sensor() {
    on("laptop").run(|| {
        let mut snapshot = None;
        let files = opened(0, || {
            snapshot = Some(gpu(0).snapshot());
            EventSet::new(EventTable::new().unwrap().events())
                .unwrap()
                .read_each();
            smi::process_usage().unwrap();
        });
        let wakes = |name: &&String| {
            let starts = [
                "pp_",
                "gpu_",
                "mem_busy",
                "pcie_",
                "power1_",
                "power_dpm",
                "fan",
                "pwm",
            ];
            starts.iter().any(|start| name.starts_with(start))
                || name.ends_with("_input")
                || name.contains("_crit")
        };
        assert_eq!(files.iter().filter(wakes).collect::<Vec<_>>(), [""; 0]);
        let snapshot = snapshot.unwrap();
        assert_eq!(
            (snapshot.state(), snapshot.utilization()),
            (GpuState::Asleep, None)
        );
        assert!(matches!(snapshot.failures(), [Error::Asleep(_)]));
        assert_eq!(snapshot.vram_total().unwrap().bytes(), 8_573_157_376);
        assert_eq!(gpu(1).snapshot().utilization().unwrap().percent(), 19);
    });
}

/// aristocratos/btop#1794
#[test]
fn a_load_that_cannot_be_read_is_not_zero() {
    on("mi210x2").run(|| {
        fail(0, "gpu_busy_percent", libc::EOPNOTSUPP);
        unsupported(gpu(0).utilization());
        put(0, "gpu_busy_percent", "N/A\n");
        unsupported(gpu(0).utilization());
        put(0, "gpu_busy_percent", "");
        unreadable(gpu(0).utilization());
        put(0, "gpu_busy_percent", "0\n");
        assert_eq!(gpu(0).utilization().unwrap().percent(), 0);
        // A GPU that has given a reading does not lack it.
        fail(0, "gpu_busy_percent", libc::EOPNOTSUPP);
        unreadable(gpu(0).utilization());
    });
}

/// ROCm/legacy-rocm-build#4469
#[test]
fn a_gpu_whose_files_go_away_is_lost_until_they_are_back() {
    on("mi210x2").run(|| {
        let table = EventTable::new().unwrap();
        let mut set = table
            .event_set([
                "energy_count:device=0",
                "busy_percent:device=0",
                "busy_percent:device=1",
            ])
            .unwrap();
        let healthy = set.read().unwrap();
        let chip = file(&root(), 0, "").canonicalize().unwrap();
        // The whole function, as when it falls off the bus, or only the driver's part of it.
        for gone in [
            chip.join("drm"),
            chip,
            root().join("sys/class/drm/renderD128"),
        ] {
            let away = root().join("away");
            fs::rename(&gone, &away).unwrap();
            assert!(matches!(
                set.read_each()[..],
                [Err(Error::Lost(_)), Err(Error::Lost(_)), Ok(_)]
            ));
            let lost = gpu(0);
            for reading in [
                lost.name().map(drop),
                lost.bad_pages().map(drop),
                lost.reset_fan(),
                gpu(1).link_to(lost).map(drop),
            ] {
                assert!(matches!(reading, Err(Error::Lost(_))), "{reading:?}");
            }
            let snapshot = lost.snapshot();
            assert_eq!(
                (snapshot.state(), snapshot.energy()),
                (GpuState::Lost, None)
            );
            assert!(matches!(snapshot.failures(), [Error::Lost(_)]));
            let built_meanwhile = EventTable::new().unwrap();
            fs::rename(away, gone).unwrap();
            assert_eq!(set.read().unwrap(), healthy);
            assert_eq!(names(&built_meanwhile), names(&table));
        }
    });
}

#[test]
fn a_gpu_that_comes_back_under_other_numbers_is_read_again() {
    on("mi210x2").run(|| {
        let mut set = EventTable::new()
            .unwrap()
            .event_set(["temp_current:device=0:sensor=0"])
            .unwrap();
        set.read().unwrap();
        let (chip, class) = (
            file(&root(), 0, "").canonicalize().unwrap(),
            root().join("sys/class/drm"),
        );
        fs::rename(chip.join("hwmon/hwmon2"), chip.join("hwmon/hwmon9")).unwrap();
        fs::rename(chip.join("drm/renderD128"), chip.join("drm/renderD140")).unwrap();
        std::os::unix::fs::symlink(chip.join("drm/renderD140"), class.join("renderD140")).unwrap();
        // The other GPU takes its number.
        fs::rename(class.join("renderD129"), class.join("renderD128")).unwrap();
        assert_eq!(set.read().unwrap(), [Value::Integer(41_000)]);
        assert_eq!(
            gpu(0)
                .temperature(TemperatureSensor::Edge)
                .unwrap()
                .celsius(),
            41.0
        );
        assert_eq!(gpu(0).render_minor().unwrap(), 140);
        let level = smi::PerformanceLevel::High;
        gpu(0).set_performance_level(level).unwrap();
        let levels = [0, 1].map(|index| gpu(index).performance_level().ok());
        assert_eq!(levels[0], Some(level));
        assert_ne!(levels[1], Some(level));
    });
}

/// ROCm/legacy-rocm-build#3002
#[test]
fn a_process_with_files_for_one_gpu_has_that_gpus_figure() {
    on("mi210x2").run(|| {
        let process = root().join("sys/class/kfd/kfd/proc/4242");
        fs::remove_dir_all(process.join("stats_15321")).unwrap();
        for name in ["vram_15321", "sdma_15321"] {
            fs::remove_file(process.join(name)).unwrap();
        }
        assert_eq!(
            smi::processes().unwrap()[0].vram().unwrap().bytes(),
            512 << 20
        );
    });
}

#[test]
fn garbage_is_an_error_for_that_reading() {
    on("mixed").run(|| {
        let (die, card) = (gpu(MI250X), gpu(RX_7900));
        for text in ["garbage\n", "0: fast *\n1 : : \n"] {
            for (index, name) in [
                (MI250X, "pp_dpm_sclk"),
                (RX_7900, "pp_dpm_pcie"),
                (MI250X, "ras/features"),
                (MI250X, "ras/gpu_vram_bad_pages"),
            ] {
                put(index, name, text);
            }
            unreadable(die.clock_levels(Clock::System));
            unreadable(die.set_clock_levels(Clock::System, &[0]));
            unreadable(card.pcie_bandwidth());
            unreadable(card.set_pcie_levels(&[0]));
            unreadable(die.ecc_blocks());
            unreadable(die.bad_pages());
        }
        put(MI250X, "ras/features", "");
        unreadable(die.ecc_blocks());
        assert_eq!(die.clock(Clock::Memory).unwrap().megahertz(), 1600.0);
    });
}

#[test]
fn a_negative_count_is_an_error() {
    on("mi210x2").run(|| {
        put(0, "mem_info_vram_used", "-5\n");
        put(0, "pcie_replay_count", "-5\n");
        unreadable(gpu(0).memory_used(MemoryKind::Vram));
        unreadable(gpu(0).pcie_replays());
    });
}

/// ROCm/rocm-systems#7643
#[test]
#[ignore = "needs a tree with both libraries; CI runs it on forky"]
fn a_preloaded_library_is_used_or_the_clash_is_named() {
    use rocm_loader::Library::{AmdSmi, RocmSmi};

    for (theirs, other, file) in [
        (RocmSmi, "amd-smi", "librocm_smi64"),
        (AmdSmi, "rocm_smi", "libamd_smi"),
    ] {
        on("mi210x2").run(|| {
            let path = rocm_loader::locate(theirs)
                .unwrap()
                .into_os_string()
                .into_encoded_bytes();
            let path = std::ffi::CString::new(path).unwrap();
            // SAFETY: the file is AMD's library. Its symbols are global, as a preloaded one's are.
            let handle =
                unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL) };
            assert!(!handle.is_null());
            let clash = smi::set_backend(other.parse().unwrap()).unwrap_err();
            assert!(
                matches!(clash, Error::InvalidState(_)) && clash.to_string().contains(file),
                "{clash}"
            );
            assert_ne!(smi::backend().unwrap(), other.parse().unwrap());
            assert_eq!(gpu(1).name().unwrap(), "AMD Instinct MI210");
        });
    }
}
