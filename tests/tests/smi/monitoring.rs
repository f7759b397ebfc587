//! Processes, throttling, notifications, and the rest that a monitor shows.

use std::fs;
use std::time::Duration;

use rocm_safe::Error;
use rocm_safe::smi::events::{EventSet, EventTable};
use rocm_safe::smi::*;

use crate::node::*;

#[test]
fn processes_are_listed_by_gpu_with_graphics_and_video_clients() {
    on("mixed").run(|| {
        // A second descriptor for the same opening, as `dup` gives.
        let mpv = root().join("proc/2828");
        std::os::unix::fs::symlink("/dev/dri/renderD131", mpv.join("fd/9")).unwrap();
        fs::copy(mpv.join("fdinfo/3"), mpv.join("fdinfo/9")).unwrap();
        let all = gpu(RX_7900).process_usage().unwrap();
        let row = |usage: &ProcessUsage| {
            (
                usage.pid(),
                usage.name().unwrap().to_owned(),
                usage.vram().unwrap().bytes() >> 20,
                usage.has_compute_queue(),
            )
        };
        let expected = [
            (1717, "gnome-shell", 96, false),
            (2828, "mpv", 48, false),
            (4343, "python3", 512, true),
        ];
        assert_eq!(
            all.iter().map(row).collect::<Vec<_>>(),
            expected.map(|(a, b, c, d)| (a, b.to_owned(), c, d))
        );
        let times = [
            (Engine::Graphics, Duration::from_millis(250)),
            (Engine::Decoder, Duration::from_secs(4)),
        ];
        assert_eq!(
            (all[1].engine_times(), all[1].gtt().unwrap().bytes()),
            (&times[..], 2 << 20)
        );
        // 28 of its 110 compute units.
        assert_eq!(
            gpu(MI250X).process_usage().unwrap()[0]
                .occupancy()
                .unwrap()
                .percent(),
            25
        );
        assert_eq!(process_usage().unwrap().len(), 7);
        let totals = processes().unwrap();
        let names: Vec<_> = totals.iter().map(|one| one.name().unwrap()).collect();
        assert_eq!(names, ["gnome-shell", "mpv", "train", "python3"]);
    });
}

#[test]
fn a_busy_share_is_the_growth_of_the_busiest_engines_time() {
    on("laptop").run(|| {
        let sample = || {
            (
                std::time::Instant::now(),
                gpu(1).process_usage().unwrap(),
                std::time::Instant::now(),
            )
        };
        let (first_start, before, first_end) = sample();
        let file = root().join("proc/2828/fdinfo/3");
        fs::write(
            &file,
            fs::read_to_string(&file)
                .unwrap()
                .replace("4000000000", "4020000000"),
        )
        .unwrap();
        std::thread::sleep(Duration::from_millis(40));
        let (second_start, after, second_end) = sample();
        let busy = |place: usize| {
            after[place]
                .busy_since(&before[place])
                .map(|share| u128::from(share.percent()))
        };
        let share_of = |time: Duration| 20_000 * 100 / time.as_micros();
        let bounds = share_of(second_end - first_start)..=share_of(second_start - first_end);
        assert!(
            bounds.contains(&busy(1).unwrap()),
            "{:?} {bounds:?}",
            busy(1)
        );
        // One is idle. The other computes, which the driver does not time.
        assert_eq!([busy(0), busy(2)], [Some(0), None]);
        assert_eq!(
            [
                after[1].busy_since(&before[0]),
                before[1].busy_since(&after[1])
            ],
            [None; 2]
        );
    });
}

#[test]
fn in_a_container_a_hosts_process_does_not_get_the_name_of_ours() {
    on("mi210x2").run(|| {
        fs::remove_file(root().join("pid_namespace")).unwrap();
        std::os::unix::fs::symlink("pid:[4026532999]", root().join("pid_namespace")).unwrap();
        fs::remove_dir_all(root().join("proc/4242/fd")).unwrap();
        let usage = &gpu(0).process_usage().unwrap()[0];
        assert_eq!(
            (usage.pid(), usage.name(), usage.vram().unwrap().bytes()),
            (4242, None, 512 << 20)
        );
    });
}

#[test]
fn throttle_reasons_have_names_and_an_idle_hotspot_is_none() {
    on("mixed").run(|| {
        let reasons = |index| gpu(index).throttling().unwrap().to_string();
        assert_eq!([MI250X, RX_7900].map(reasons), ["none"; 2]);
        for index in [MI250X, RX_7900] {
            patch_metrics(
                index,
                112,
                &(1_u64 | 1 << 16 | 1 << 36 | 1 << 57).to_le_bytes(),
            );
        }
        assert_eq!(
            [MI250X, RX_7900].map(reasons),
            ["ppt0,tdc_gfx,temp_hotspot,fit", "ppt0,tdc_gfx,fit"]
        );
        patch_metrics(RX_7900, 6, &109_u16.to_le_bytes());
        assert_eq!(reasons(RX_7900), reasons(MI250X));
        // Their tables have a status, whose bits mean nothing that we could name.
        unsupported(gpu(RADEON_VII).throttling());
        unsupported(gpu(MI300A).throttling());
        unsupported(gpu(MI250X).violations());
    });
    on("laptop").run(|| {
        assert_eq!(
            gpu(1).throttling().unwrap().reasons(),
            [ThrottleReason::FastPower]
        )
    });
}

#[test]
fn violations_are_counted_and_give_a_share_across_a_wrap() {
    on("mi300x").run(|| {
        let first = gpu(0).violations().unwrap();
        assert_eq!(
            (first.samples(), first.counts()[1]),
            (Some(86_400_000), (Violation::Power, 43_200))
        );
        let at = |samples: u32, power: u32| {
            patch_metrics(0, 40, bytemuck::bytes_of(&[samples, 0, power]));
            gpu(0).violations().unwrap()
        };
        let (before, after) = (at(u32::MAX - 499, 100), at(500, 350));
        assert_eq!(
            after
                .share_since(&before, Violation::Power)
                .unwrap()
                .percent(),
            25
        );
        assert_eq!(after.share_since(&after, Violation::Power), None);
        assert_eq!(after.share_since(&first, Violation::Power), None);
    });
}

#[test]
fn video_load_links_and_deferred_errors() {
    on("mi300x").run(|| {
        use XgmiLinkStatus::*;
        assert_eq!(
            gpu(0).xgmi_links().unwrap(),
            [Disabled, Up, Up, Up, Up, Up, Up, Down]
        );
        assert_eq!(
            [EccBlock::Umc, EccBlock::Gfx]
                .map(|block| gpu(8).ecc_counts(block).unwrap().deferred()),
            [Some(11), Some(0)]
        );
        let link = gpu(0).pcie_link().unwrap();
        assert_eq!(format!("{} x{}", link.rate(), link.lanes()), "32 GT/s x16");
    });
    on("mixed").run(|| {
        patch_metrics(RX_7900, 20, &41_u16.to_le_bytes());
        patch_metrics(MI300A, 16, bytemuck::bytes_of(&[10_u16, 20, 60]));
        put(MI250X, "vcn_busy_percent", "8\n");
        let load = |index| gpu(index).video_utilization().unwrap().percent();
        assert_eq!([RX_7900, MI300A, MI250X].map(load), [41, 30, 8]);
        unsupported(gpu(MI250X).xgmi_links());
        unsupported(gpu(MI300A).pcie_link());
    });
    on("laptop").run(|| assert_eq!(gpu(1).video_utilization().unwrap().percent(), 23));
}

#[test]
fn each_listener_gets_its_gpus_notifications_whole() {
    on("mi210x2").run(|| {
        let (mut both, mut second) = (
            Listener::new(devices().unwrap()).unwrap(),
            Listener::new([gpu(1); 2]).unwrap(),
        );
        assert_eq!(both.wait(Duration::from_millis(5)).unwrap(), None);
        let next = |listener: &mut Listener| {
            let news = listener.wait(Duration::ZERO).unwrap()?;
            Some((
                news.device().index(),
                news.kind(),
                news.pid(),
                news.message().to_owned(),
            ))
        };
        harness::sim::notify(11_000, 1, c"1092:my trainer");
        // A migration, which nobody asked for.
        harness::sim::notify(11_000, 5, c"77 -1");
        harness::sim::notify(11_000, 2, c"10:3");
        assert_eq!(
            next(&mut both),
            Some((
                0,
                NotificationKind::VmFault,
                Some(4242),
                "1092:my trainer".into()
            ))
        );
        assert_eq!(
            next(&mut both),
            Some((0, NotificationKind::ThermalThrottle, None, "10:3".into()))
        );
        assert_eq!((next(&mut both), next(&mut second)), (None, None));

        let waiter = std::thread::spawn(move || {
            [(); 2].map(|()| second.wait(Duration::MAX).unwrap().unwrap().kind())
        });
        harness::sim::notify(15_321, 3, c"1 job hang");
        harness::sim::notify(15_321, 4, c"1 job hang");
        assert_eq!(
            waiter.join().unwrap(),
            [NotificationKind::ResetStarted, NotificationKind::ResetEnded]
        );
        assert_eq!(next(&mut both).unwrap().3, "1 job hang");

        invalid(Listener::new([]));
        fs::write(root().join("kfd"), "denied").unwrap();
        assert!(matches!(
            Listener::new([gpu(0)]),
            Err(Error::PermissionDenied(_))
        ));
    });
}

#[test]
fn a_snapshot_comes_back_from_json() {
    for node in ["mixed", "laptop", "mi300x"] {
        on(node).run(|| {
            for snapshot in devices().unwrap().into_iter().map(Device::snapshot) {
                let text = serde_json::to_string(&snapshot).unwrap();
                assert_eq!(serde_json::from_str::<Snapshot>(&text).unwrap(), snapshot);
            }
        });
    }
    // With no GPU, and with only some of the fields.
    let text = r#"{"device": 70, "state": "active", "voltage": {"volts": 0.793}, "failures": ["why"],
        "ecc_counts": {"correctable": 2, "uncorrectable": 0}}"#;
    let old: Snapshot = serde_json::from_str(text).unwrap();
    assert_eq!((old.device().index(), old.state()), (70, GpuState::Active));
    assert_eq!(
        (
            old.voltage().unwrap().millivolts(),
            old.failures()[0].to_string()
        ),
        (793, "why".into())
    );
    assert!(serde_json::from_str::<rocm_safe::units::Power>(r#"{"watts": -1}"#).is_err());
    on("mi210x2").run(|| assert!(invalid(old.device().power()).contains("no GPU 70")));
}

#[test]
fn descriptors_stay_bounded_on_64_gpus() {
    on("many").run(|| {
        let limit = libc::rlimit {
            rlim_cur: 1024,
            rlim_max: 1024,
        };
        // SAFETY: the pointer is to a local.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
        let open = || fs::read_dir("/proc/self/fd").unwrap().count();
        let table = EventTable::new().unwrap();
        let before = open();
        let mut sets = [(); 2].map(|()| EventSet::new(table.events()).unwrap());
        let values = sets[0].read().unwrap();
        assert!(values.len() > 64 * 90);
        for set in &mut sets {
            assert_eq!(set.read().unwrap(), values);
        }
        assert_eq!(open(), before + 256);
        drop(sets);
        assert_eq!(open(), before);

        // The descriptors are free for the next set, whose later reads open nothing.
        let mut set = table
            .event_set(["busy_percent:device=9", "power_cap:device=9:sensor=0"])
            .unwrap();
        set.read().unwrap();
        assert_eq!(opened(9, || drop(set.read().unwrap())), [""; 0]);
    });
}

#[test]
fn in_a_container_nothing_is_joined_by_number_or_counted_twice() {
    on("mi210x2").run(|| {
        fs::remove_file(root().join("pid_namespace")).unwrap();
        std::os::unix::fs::symlink("pid:[4026532999]", root().join("pid_namespace")).unwrap();
        let rows = || -> Vec<_> {
            let all = gpu(0).process_usage().unwrap().into_iter();
            all.filter(|usage| usage.pid() != 4343)
                .map(|usage| {
                    (
                        usage.pid(),
                        usage.name().is_some(),
                        usage.has_compute_queue(),
                    )
                })
                .collect()
        };
        // Our 4242 is another process than the host's, and does not compute.
        let descriptors = root().join("proc/4242/fd");
        for link in fs::read_dir(&descriptors)
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            if fs::read_link(&link).unwrap().ends_with("kfd") {
                fs::remove_file(link).unwrap();
            }
        }
        assert_eq!(rows(), [(4242, false, true), (4242, true, false)]);
        // The host's 4242 is our 7.
        std::os::unix::fs::symlink("/dev/kfd", descriptors.join("99")).unwrap();
        fs::rename(root().join("proc/4242"), root().join("proc/7")).unwrap();
        assert_eq!(rows(), [(4242, false, true)]);
    });
}

#[test]
fn more_compute_units_than_there_are_is_no_occupancy() {
    on("mixed").run(|| {
        let (die, id) = (gpu(MI250X), gpu(MI250X).kfd_gpu_id().unwrap());
        let file = root().join(format!(
            "sys/class/kfd/kfd/proc/4242/stats_{id}/cu_occupancy"
        ));
        for (units, share) in [("110\n", Some(100)), ("111\n", None)] {
            fs::write(&file, units).unwrap();
            let occupancy = die.process_usage().unwrap()[0].occupancy();
            assert_eq!(occupancy.map(|share| share.percent()), share);
        }
    });
}

#[test]
fn a_3_0_table_has_its_video_load_in_hundredths() {
    on("laptop").run(|| {
        let mut table = vec![0; 264];
        table[..4].copy_from_slice(&[8, 1, 3, 0]);
        table[42..46].copy_from_slice(bytemuck::bytes_of(&[37_u16, 2350]));
        put(1, "gpu_metrics", table);
        assert_eq!(
            gpu(1).metrics().unwrap().utilization().unwrap().percent(),
            37
        );
        assert_eq!(gpu(1).video_utilization().unwrap().percent(), 23);
    });
}

#[test]
fn a_table_that_stops_giving_values_is_unreadable() {
    on("mixed").run(|| {
        let die = gpu(MI250X);
        let read = || {
            [
                die.energy().map(drop),
                die.temperature(TemperatureSensor::Hbm1).map(drop),
                die.throttling().map(drop),
            ]
        };
        assert!(read().iter().all(Result::is_ok));
        for (offset, length) in [(24, 8), (90, 2), (112, 8)] {
            patch_metrics(MI250X, offset, &vec![0xff; length]);
        }
        _ = read().map(unreadable);
        die.temperature(TemperatureSensor::Hbm0).unwrap();
        unsupported(die.violations());
        patch_metrics(MI250X, 4, &[0xff; 116]);
        unreadable(die.metrics());
    });
    on("mi300x").run(|| {
        let part = gpu(0);
        let read = || {
            [
                part.violations().map(drop),
                part.utilization().map(drop),
                part.xgmi_links().map(drop),
                part.pcie_link().map(drop),
            ]
        };
        assert!(read().iter().all(Result::is_ok));
        let length = fs::read(file(&root(), 0, "gpu_metrics")).unwrap().len();
        patch_metrics(0, 16, &vec![0xff; length - 16]);
        _ = read().map(unreadable);
    });
}
