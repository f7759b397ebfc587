//! Where counting on the real SDK aborts, leaks or misleads, unless it is handled with care.

use rocm_safe::ProfilerSetup;
use rocm_safe::counters::{self, CounterSet, Value};
use rocm_safe::hip::Device;

use crate::support::*;

in_each_mode! {
    only_the_chosen_gpus_are_locked,
    other_processes_are_seen_or_that_is_refused,
    two_threads_count_on_two_gpus,
    names_that_differ_only_in_case_are_told_apart,
    counting_beside_another_tool_is_refused,
    a_mask_is_read_as_hsa_reads_it,
    cycles_are_not_added_over_the_dies_of_a_gpu,
    a_gpu_that_does_not_count_is_not_supported,
    constants_are_not_listed_and_have_the_drivers_values,
    a_set_that_is_made_again_leaks_nothing_more,
    the_drivers_events_are_refused_where_it_has_none,
}

fn two_threads_count_on_two_gpus() {
    with_sdk().run(|| {
        install_counters().unwrap();
        let together = std::sync::Barrier::new(2);
        let count = |gpu: usize| {
            let mut saxpy = Saxpy::on(gpu);
            let blocks = gpu as u64 + 1;
            // Each start changes the GPU's configuration. One wave has no element to work on.
            let turns = [("WAVES", 4 * blocks), ("FP32_FMA", 4 * blocks - 1)];
            let turns = turns.map(|(name, n)| (set(&[&format!("{name}:device={gpu}")]), n));
            let wrong = turns.iter().cycle().take(100).filter(|(set, expected)| {
                together.wait();
                let counted = set.measure(|| saxpy.launch(256 * blocks as u32 - 64));
                !counted.is_ok_and(|((), readings)| counts(&readings) == [*expected])
            });
            assert_eq!(wrong.count(), 0);
        };
        std::thread::scope(|scope| _ = [0, 1].map(|gpu| scope.spawn(move || count(gpu))));
    });
}

fn names_that_differ_only_in_case_are_told_apart() {
    with_definitions("twins").run(|| {
        install_counters().unwrap();
        let mut saxpy = Saxpy::on(0);
        let names = [
            "LDSBankConflict",
            "LdsBankConflict",
            "TWIN",
            "twin",
            "Sq_Waves",
        ];
        let all = CounterSet::new(names.map(|name| format!("{name}:device=0"))).unwrap();
        let ((), readings) = all.measure(|| saxpy.launch(64)).unwrap();
        let values: Vec<_> = readings.iter().flat_map(|r| r.value().as_f64()).collect();
        assert_eq!(values, [4.0, 1.0, 4.0, 1.0, 4.0]);
        assert_eq!(readings[1].event().to_string(), "LdsBankConflict:device=0");
        assert_eq!(readings[3].event().to_string(), "twin:device=0");
        let parse = |name| format!("{name}:device=0").parse::<rocm_safe::counters::Event>();
        let parsed = CounterSet::new(names.map(|name| parse(name).unwrap())).unwrap();
        for set in [CounterSet::new(parsed.events()).unwrap(), parsed] {
            let ((), readings) = set.measure(|| saxpy.launch(64)).unwrap();
            let again: Vec<_> = readings.iter().flat_map(|r| r.value().as_f64()).collect();
            assert_eq!(again, values);
        }
        let ordinary = CounterSet::new(["sq_waves:device=0"]).unwrap();
        let ordinary = ordinary.events().next().unwrap();
        assert_eq!(ordinary.to_string(), "SQ_WAVES:device=0");
        let spellings = ["SQ_WAVES", "Sq_Waves"].map(|name| parse(name).unwrap());
        let distinct = std::collections::HashSet::from(spellings);
        assert!(distinct.len() == 1 && distinct.contains(ordinary));
        for vague in ["ldsbankconflict", "LDSBANKCONFLICT", "LdsBANKConflict"] {
            let set = CounterSet::new([format!("{vague}:device=0")]);
            assert_fails!(set, InvalidArgument, "LDSBankConflict", "LdsBankConflict");
        }
    });
}

fn counting_beside_another_tool_is_refused() {
    let tool = "/opt/rocm/lib/rocprofiler-sdk/librocprofiler-sdk-tool.so";
    with_sdk().env("ROCP_TOOL_LIBRARIES", tool).run(|| {
        assert_fails!(
            install_counters(),
            InvalidState,
            "ROCP_TOOL_LIBRARIES",
            tool
        );
        // Nothing was spent, and tracing comes to no harm.
        install_trace("hip_api").unwrap();
    });
    with_sdk()
        .env("ROCP_TOOL_LIBRARIES", "")
        .run(|| install_counters().unwrap());
}

fn a_mask_is_read_as_hsa_reads_it() {
    // The GPUs' UUIDs are 1a2b3c4d5e6f7000 and 9a2b3c4d5e6f7001, and their nodes the last two.
    for (mask, gpus) in [
        ("GPU-9a2b", 0b10),
        ("gpu-1a2b3c4d5e6f7000", 0b01),
        (" 1 , GPU-1", 0b11),
        ("0x1", 0b10),
        ("1,7,0", 0b10),
        ("0,0,1", 0b01),
    ] {
        with_sdk().env("ROCR_VISIBLE_DEVICES", mask).run(|| {
            install_counters().unwrap();
            let agents = rocm_safe::hsa::gpus().unwrap();
            assert_eq!(agents.len(), u32::count_ones(gpus) as usize, "{mask}");
            let nodes: u64 = agents.iter().map(|agent| 1 << agent.node_id()).sum();
            assert_eq!(ask_stand_in(c"rocm_sim_sdk_locked_nodes"), nodes, "{mask}");
            for index in 0..agents.len() {
                set(&[&format!("WAVES:device={index}")])
                    .start()
                    .map(drop)
                    .unwrap();
            }
        });
    }
}

fn cycles_are_not_added_over_the_dies_of_a_gpu() {
    sdk_on("mixed").env("ROCR_VISIBLE_DEVICES", "1").run(|| {
        install_counters().unwrap();
        let stream = Device::new(0).unwrap().create_stream().unwrap();
        let mut buffer = stream.alloc::<u32>(4096).unwrap();
        let cycles = set(&["GRBM_COUNT:device=0", "GRBM_COUNT:device=0:instance=5"]);
        let (_, readings) = cycles
            .measure(|| stream.fill(&mut buffer, 7).unwrap())
            .unwrap();
        let [whole, one_die] = counts(&readings)[..] else {
            panic!("{readings:?}")
        };
        assert!(whole == one_die && whole > 0, "{readings:?}");
    });
}

fn a_gpu_that_does_not_count_is_not_supported() {
    with_sdk().env(FAULTS, "no-counts").run(|| {
        install(ProfilerSetup::new().counters().kernel_counters()).unwrap();
        let mut saxpy = Saxpy::on(0);
        let mut work = || saxpy.launch_on(&saxpy.stream.clone(), 64);
        assert_fails!(fma().measure(&mut work), NotSupported, "GRBM_COUNT");
        assert_fails!(fma().start().unwrap().read(), NotSupported, "gfx90a");
        assert_fails!(fma().per_kernel().measure(&mut work), NotSupported);
        let two = set(&["FP32_FLOPS:device=0", "FP64_FLOPS:device=0"]);
        assert_fails!(two.measure_in_passes(&mut work), NotSupported);
        assert_fails!(two.per_kernel().measure_in_passes(&mut work), NotSupported);
    });
}

#[test]
fn a_power_level_that_changes_during_a_count_is_not_supported() {
    sdk_on("mixed").run(|| {
        install_counters().unwrap();
        let file = "/sys/class/drm/renderD131/device/power_dpm_force_performance_level";
        std::fs::write(file, "profile_standard\n").unwrap();
        let counting = set(&["WAVES:device=3"]).start().unwrap();
        std::fs::write(file, "auto\n").unwrap();
        assert_fails!(counting.stop(), NotSupported, "it is auto");
    });
}

#[test]
#[ignore = "fetches Debian's RCCL, which is built without rocprofiler-register"]
fn an_rccl_that_the_sdk_cannot_see_is_not_traced_as_idle() {
    with_sdk().tree("trixie").with("rccl").run(|| {
        install_trace("rccl_api").unwrap();
        rccl_sys::load().unwrap();
        let session = rocm_safe::trace::Session::start("rccl_api");
        assert_fails!(session, NotSupported, "RCCL", "rocprofiler-register");
    });
}

fn constants_are_not_listed_and_have_the_drivers_values() {
    sdk_on("mixed").run(|| {
        install_counters().unwrap();
        // An MI300A has 6 dies, and 228 compute units of 4 SIMDs.
        let constants = set(&["NUM_XCC:device=1", "simd_count:device=1"]);
        let ((), readings) = constants.measure(|| ()).unwrap();
        let values: Vec<_> = readings.iter().map(|reading| reading.value()).collect();
        assert_eq!(values, [Value::Count(6), Value::Count(912)]);
        let natives = counters::native_counters(1).unwrap();
        assert!(natives.iter().all(|native| native.name() != "num_xcc"));
    });
}

fn a_set_that_is_made_again_leaks_nothing_more() {
    with_sdk().run(|| {
        install_counters().unwrap();
        let round = || {
            let (a, b) = ("WAVES:device=0", "FP32_FMA:device=0");
            for events in [&[a, b][..], &[a], &[b, a]] {
                drop(set(events).start().unwrap());
            }
            ask_stand_in(c"rocm_sim_sdk_leaked_bytes")
        };
        let leaked = [(); 5].map(|()| round());
        let expected = if MODE.get() == "0.6" { 0 } else { 2 * 8192 };
        assert_eq!(leaked, [expected; 5]);
    });
}

fn the_drivers_events_are_refused_where_it_has_none() {
    let domain = if MODE.get() == "0.6" {
        "page_migration"
    } else {
        "kfd_page_fault"
    };
    with_sdk().env(FAULTS, "no-driver-events").run(|| {
        let both = install_trace(&format!("hip_api {domain}"));
        assert_fails!(both, NotSupported, domain, "driver");
        install_trace("hip_api").unwrap();
    });
}

fn only_the_chosen_gpus_are_locked() {
    sdk_on("twohives")
        .env("ROCR_VISIBLE_DEVICES", "3,1,0")
        .run(|| {
            let on = |gpus: &[usize]| ProfilerSetup::new().counters_on(gpus.iter().copied());
            assert_fails!(install(on(&[])), InvalidArgument, "empty");
            assert_fails!(install(on(&[0, 3])), InvalidArgument, "device=3", "0 to 2");
            install(on(&[0]).counters_on([2])).unwrap();
            let gpus = rocm_safe::hsa::gpus().unwrap();
            let chosen: u64 = 1 << gpus[0].node_id() | 1 << gpus[2].node_id();
            assert_eq!(ask_stand_in(c"rocm_sim_sdk_locked_nodes"), chosen);
            drop(set(&["WAVES:device=0", "WAVES:device=2"]).start().unwrap());
            let other = CounterSet::new(["WAVES:device=1"]);
            assert_fails!(other, InvalidState, "device=1", "counters_on");
        });
}

fn other_processes_are_seen_or_that_is_refused() {
    let shared = with_sdk().env(FAULTS, "busy-neighbour");
    let all = || install(ProfilerSetup::new().all_processes());
    let waves = || counts(&set(&["WAVES:device=0"]).measure(|| ()).unwrap().1);
    let refused = || {
        assert_fails!(all(), PermissionDenied, "CAP_PERFMON");
        install_counters().unwrap();
        assert_eq!(waves(), [0]);
    };
    shared.run(|| {
        // Version 3 of the call, for this thread, and no capability in any of its sets.
        let (header, none) = ([0x2008_0522_u32, 0], [0_u32; 6]);
        // SAFETY: those are the call's structs.
        let status = unsafe { libc::syscall(libc::SYS_capset, &header, &none) };
        assert_eq!(status, 0);
        refused();
    });
    // With whatever rights the tests have.
    shared.run(|| match all() {
        Ok(()) => assert_eq!(waves(), [1000]),
        Err(_) => assert_fails!(all(), PermissionDenied, "CAP_PERFMON"),
    });
}

#[test]
fn instances_are_known_without_the_function_that_amd_means_to_remove() {
    let without = || with_sdk().env(FAULTS, "no-instance-count");
    without().run(|| {
        install_counters().unwrap();
        set(&["WAVES:device=0:instance=7"]);
        assert_fails!(
            CounterSet::new(["WAVES:device=0:instance=8"]),
            InvalidArgument,
            "8 instances"
        );
    });
    without().env(VERSION, "rel-7.0").run(|| {
        install_counters().unwrap();
        assert_fails!(counters::native_counters(0), NotSupported, "layout");
    });
}
