//! Which GPU has which preset.

use std::collections::BTreeSet;

use rocm_safe::ProfilerSetup;
use rocm_safe::counters::{self, Preset};
use rocm_safe::error::Reason;

use crate::support::*;

in_each_mode! {
    each_gpu_is_judged_by_its_own_architecture,
    a_mask_renumbers_the_devices,
    the_sdks_list_has_the_last_word,
    an_architecture_that_the_sdk_does_not_know_is_not_supported,
    bad_definitions_do_not_abort,
    native_counters_are_described,
}

const NATIVE: &str = include_str!("../../data/native-counters.tsv");

fn available() -> BTreeSet<String> {
    let rows = counters::available_presets().unwrap();
    rows.iter().map(|row| row.event().to_string()).collect()
}

/// What AMD's definitions give, on GPUs of these architectures.
fn expected(architectures: &[&str]) -> BTreeSet<String> {
    let table = rows(NATIVE);
    let mut events = BTreeSet::new();
    for (device, &architecture) in architectures.iter().enumerate() {
        let has = |counter: &&str| table.iter().any(|row| row[..2] == [*counter, architecture]);
        for preset in Preset::all() {
            let natives = preset.native_counters();
            if !natives.is_empty() && natives.iter().all(has) {
                events.insert(format!("{preset}:device={device}"));
            }
        }
    }
    events
}

fn each_gpu_is_judged_by_its_own_architecture() {
    let expected = expected(&["gfx90a", "gfx942", "gfx906", "gfx1100"]);
    harness::on("mixed").run(|| assert_eq!(available(), expected));
    sdk_on("mixed").run(|| {
        install(ProfilerSetup::new()).unwrap();
        assert_eq!(available(), expected);
    });
}

fn a_mask_renumbers_the_devices() {
    let masked = sdk_on("mixed");
    masked.env("ROCR_VISIBLE_DEVICES", "3,1").run(|| {
        install_counters().unwrap();
        assert_eq!(available(), expected(&["gfx1100", "gfx942"]));
    });
}

#[test]
fn every_native_counter_of_a_preset_is_one_of_amds() {
    let table = rows(NATIVE);
    for preset in Preset::all() {
        let natives = preset.native_counters();
        assert_eq!(natives.is_empty(), *preset == Preset::BF16_FMA);
        assert_eq!(preset.name().parse::<Preset>().unwrap(), *preset);
        for native in natives {
            assert!(table.iter().any(|row| row[0] == native), "{native}");
            assert!(preset.formula().unwrap().contains(native));
        }
    }
}

fn the_sdks_list_has_the_last_word() {
    with_definitions("f8_only").run(|| {
        install(ProfilerSetup::new()).unwrap();
        let only = ["PAPI_ROCM_FP8_OPS:device=0", "PAPI_ROCM_FP8_OPS:device=1"];
        assert!(available().iter().eq(only));
    });
}

fn an_architecture_that_the_sdk_does_not_know_is_not_supported() {
    with_definitions("empty").run(|| {
        install_counters().unwrap();
        assert!(available().is_empty());
        let set = counters::CounterSet::new(["WAVES:device=0"]);
        assert_fails!(set, NotSupported, "gfx90a", "render node");
    });
}

fn bad_definitions_do_not_abort() {
    for directory in ["missing", "malformed", "misspelt"] {
        with_definitions(directory).run(|| {
            let words = "counter_defs.yaml is missing or malformed in ROCPROFILER_METRICS_PATH";
            assert_fails!(install_counters(), NotSupported, words);
            assert_fails!(counters::native_counters(0), NotSupported, words);
            // Tracing does not need them.
            install_trace("kernel_dispatch").unwrap();
            let rows = counters::presets().unwrap();
            assert!(rows.iter().all(|row| !row.is_available()));
            assert!(rows[0].why_not().unwrap().why().contains(words));
        });
    }
}

#[test]
fn an_sdk_before_0_6_is_never_asked_about_counters() {
    with_sdk().env(VERSION, "0.5").run(|| {
        assert_fails!(install_counters(), NotSupported, "0.6", "0.5.0");
        let natives = counters::native_counters(0);
        assert_eq!(reason(natives), Reason::LibraryVersion);
        assert_eq!(available(), expected(&["gfx90a", "gfx90a"]));
    });
}

fn native_counters_are_described() {
    with_sdk().run(|| {
        assert_fails!(counters::native_counters(0), InvalidState, "ProfilerSetup");
        install(ProfilerSetup::new()).unwrap();
        let natives = counters::native_counters(1).unwrap();
        let find = |name| natives.iter().find(|n| n.name() == name).unwrap();
        let names = ["SQ_WAVES", "TCC_HIT", "GRBM_COUNT", "TCC_HIT_sum"];
        assert_eq!(names.map(|name| find(name).instances()), [8, 32, 1, 1]);
        assert_eq!(find("SQ_WAVES").block(), Some("SQ"));
        assert_eq!(find("SQ_WAVES").expression(), None);
        assert!(find("TCC_HIT_sum").expression().is_some());
        assert_fails!(counters::native_counters(2), InvalidArgument, "0 to 1");
    });
}
