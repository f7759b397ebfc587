//! What only the SDK's back end does, on the stand-in.

use rocm_safe::ProfilerSetup;
use rocm_safe::counters::CounterSet;
use rocm_safe::trace::{Activity, Backend, Session, Trace};
use serde_json::{Value, json};

use crate::support::*;

in_each_mode! {
    a_kernel_loaded_before_the_session_has_its_name_while_counting,
}

fn exercise(domains: &str, times: usize) -> Trace {
    let session = Session::start(domains).unwrap();
    (0..times).for_each(|_| stand_in(c"rocm_sim_sdk_exercise"));
    session.stop().unwrap()
}

#[test]
fn copies_markers_and_driver_events_are_typed() {
    with_sdk().run(|| {
        let list = "memory_copy marker_api kfd_page_fault kfd_event_queue";
        install_trace(list).unwrap();
        let trace = exercise(list, 1);
        let of = |domain| {
            trace
                .records()
                .iter()
                .find(|r| r.domain() == domain)
                .unwrap()
        };
        let Activity::MemoryCopy(copy) = of("memory_copy").activity() else {
            panic!("{trace:#?}")
        };
        let ends = (copy.source_hsa_index(), copy.destination_hsa_index());
        assert_eq!((copy.bytes(), ends), (4096, (None, Some(0))));
        let mark = Activity::Marker("a \"mark\"".to_owned());
        assert_eq!(of("marker_core_api").activity(), &mark);
        let timed = ["memory_copy", "kfd_page_fault", "kfd_event_queue"];
        assert_eq!(timed.map(|d| of(d).duration().as_nanos()), [500, 500, 0]);

        let mut text = Vec::new();
        trace.write_chrome_json(&mut text).unwrap();
        let json: Value = serde_json::from_slice(&text).unwrap();
        let events = json["traceEvents"].as_array().unwrap();
        let of = |domain: &str| events.iter().find(|event| event["cat"] == domain).unwrap();
        assert_eq!(of("marker_core_api")["args"]["message"], "a \"mark\"");
        assert_eq!(of("memory_copy")["dur"], 0.5);
        assert_eq!(of("kfd_event_queue")["ph"], "i");
        let track = |event: &&Value| event["ph"] == "M" && event["tid"] == of("memory_copy")["tid"];
        assert_eq!(
            events.iter().find(track).unwrap()["args"]["name"],
            "host to GPU 0"
        );
        let other = json!({"backend": "rocprofiler-sdk", "dropped": 0});
        assert_eq!(json["otherData"], other);
        assert_fails!(
            trace.write_chrome_json(&mut [0; 10][..]),
            Io,
            "cannot write"
        );
    });
}

#[test]
fn a_session_takes_any_part_of_what_was_set_up() {
    with_sdk().run(|| {
        let setup = ProfilerSetup::new().trace("rccl_api").trace("ompt hsa_api");
        install(setup).unwrap();
        let trace = exercise("hsa_core_api, hsa_api", 1);
        assert_eq!(trace.records().len(), 4);
        assert_eq!(exercise("rccl_api", 1).records()[0].domain(), "rccl_api");
        let other = Session::start("rccl_api memory_copy");
        assert_fails!(other, NotSupported, "memory_copy", "ProfilerSetup::trace");
    });
}

fn a_kernel_loaded_before_the_session_has_its_name_while_counting() {
    with_sdk().run(|| {
        install(ProfilerSetup::new().counters().trace("kernel_dispatch")).unwrap();
        let mut saxpy = Saxpy::on(0);
        saxpy.launch(64);
        let session = Session::start("kernel_dispatch").unwrap();
        assert_eq!(session.backend(), Backend::Sdk);
        let set = CounterSet::new(["FP32_FMA:device=0"]).unwrap();
        assert_eq!(counts(&set.measure(|| saxpy.launch(1000)).unwrap().1), [16]);
        assert_eq!(named(&session.stop().unwrap(), "saxpy").len(), 1);
    });
}

#[test]
#[ignore = "slow"]
fn what_the_sdk_discards_or_never_reports_is_counted() {
    let faults = with_sdk().env(FAULTS, "drop-buffered,lose-dispatch");
    faults.run(|| {
        install_trace("kfd_queue kernel_dispatch").unwrap();
        for times in [5, 3] {
            let trace = exercise("kfd_queue", times);
            let outcome = (trace.records().len(), trace.dropped());
            assert_eq!(outcome, (1, times as u64 - 1));
        }
        let mut saxpy = Saxpy::on(0);
        let session = Session::start("kernel_dispatch").unwrap();
        (0..2).for_each(|_| saxpy.launch(64));
        let trace = session.stop().unwrap();
        assert_eq!((trace.records().len(), trace.dropped()), (0, 2));
    });
}

#[test]
fn a_full_buffer_loses_nothing_and_does_not_hang() {
    with_sdk().run(|| {
        install_trace("hip_runtime_api_ext").unwrap();
        let hip = hip_sys::load().unwrap();
        let session = Session::start("hip_runtime_api_ext").unwrap();
        // SAFETY: the pointer is valid.
        (0..20_000).for_each(|_| _ = unsafe { hip.hipGetDeviceCount(&mut 0) });
        let trace = session.stop().unwrap();
        assert_eq!((trace.records().len(), trace.dropped()), (20_000, 0));
    });
}

#[test]
fn an_early_finalization_is_not_a_short_trace() {
    for release in ["0.4", "0.6", "0.7", "1.0"] {
        with_sdk().env(VERSION, release).run(|| {
            install_trace("hip_api").unwrap();
            let session = Session::start("hip_api").unwrap();
            stand_in(c"rocm_sim_sdk_finalize");
            assert_fails!(session.stop(), InvalidState, "shut down");
            assert_fails!(Session::start("hip_api"), InvalidState, "shut down");
        });
    }
}
