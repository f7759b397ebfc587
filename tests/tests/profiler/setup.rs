//! Setting the SDK up: too late, twice, with no SDK, and with one that cannot attach.

use rocm_safe::counters::CounterSet;
use rocm_safe::error::Reason;
use rocm_safe::trace::{self, Backend, Session};
use rocm_safe::{ProfilerSetup, hsa};

use crate::support::*;

in_each_mode! {
    counters_that_were_not_set_up_say_how_to,
    a_late_start_is_detected_whoever_started_the_runtime,
    a_runtime_that_does_not_attach_is_detected,
    an_sdk_that_another_tool_has_is_left_to_it,
    a_child_process_is_told_where_the_sdk_is,
}

fn new_set() -> rocm_safe::Result<CounterSet> {
    CounterSet::new(["SQ_WAVES:device=0"])
}

/// Asserts that HIP's hook takes over, and really traces.
fn assert_hook_serves() {
    let session = Session::start("hip_api kernel_dispatch").unwrap();
    assert_eq!(session.backend(), Backend::HipHook);
    // SAFETY: the pointer is valid.
    unsafe { hip_sys::load().unwrap().hipGetDeviceCount(&mut 0) }.unwrap();
    assert_eq!(
        named(&session.stop().unwrap(), "hipGetDeviceCount").len(),
        1
    );
}

#[test]
fn with_no_sdk_counting_is_not_supported_and_tracing_works() {
    harness::on("mi210x2").run(|| {
        assert_eq!(reason(install_counters()), Reason::MissingLibrary);
        assert_fails!(new_set(), NotSupported, "rocprofiler-sdk");
        install_trace("hip_api").unwrap();
        assert_hook_serves();
    });
}

#[test]
fn a_file_that_is_not_the_sdk_is_not_supported() {
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    let setup = harness::on("mi210x2").env("ROCM_SAFE_ROCPROFILER_SDK", manifest);
    setup.run(|| {
        assert_fails!(install_counters(), NotSupported, "Cargo.toml");
        assert_fails!(install_trace("memory_copy"), NotSupported, "Cargo.toml");
    });
}

fn counters_that_were_not_set_up_say_how_to() {
    with_sdk().run(|| {
        assert_fails!(new_set(), InvalidState, "counters()");
        install(ProfilerSetup::new()).unwrap();
        assert_fails!(new_set(), InvalidState, "counters()");
        // Loading alone has spent nothing.
        install_counters().unwrap();
        new_set().unwrap();
        assert_fails!(install_counters(), InvalidState, "once");
        assert_hook_serves();
    });
}

fn a_late_start_is_detected_whoever_started_the_runtime() {
    let starts: [fn(); 3] = [
        || drop(hsa::agents().unwrap()),
        // SAFETY: the call has no precondition.
        || _ = unsafe { hsa_sys::load().unwrap().hsa_init() },
        // SAFETY: as above.
        || _ = unsafe { hip_sys::load().unwrap().hipInit(0) },
    ];
    for start in starts {
        with_sdk().run(|| {
            start();
            assert_fails!(install_counters(), InvalidState, "too late");
            assert_fails!(install_trace("hip_api"), InvalidState, "too late");
            assert_eq!(std::env::var_os("ROCPROFILER_REGISTER_FORCE_LOAD"), None);
            assert_eq!(trace::domains().unwrap().backend(), Backend::HipHook);
        });
    }
}

fn a_runtime_that_does_not_attach_is_detected() {
    for (name, value) in [(ATTACH, "none"), ("ROCPROFILER_REGISTER_ENABLED", "0")] {
        with_sdk().env(name, value).run(|| {
            let both = ProfilerSetup::new().counters().trace("hip_api memory_copy");
            assert_fails!(install(both), NotSupported, "cannot attach to HSA");
            assert_fails!(new_set(), NotSupported, "cannot attach to HSA");
            let copies = Session::start("memory_copy");
            assert_fails!(copies, NotSupported, "memory_copy", "cannot attach to HSA");
            assert_eq!(trace::domains().unwrap().backend(), Backend::HipHook);
            assert_hook_serves();
        });
    }
}

#[test]
fn hip_calls_are_not_promised_when_only_hsa_attached() {
    with_sdk().env(ATTACH, "hsa").run(|| {
        let both = install_trace("hip_api hsa_api kernel_dispatch");
        assert_fails!(both, NotSupported, "cannot attach to HIP");
        assert_eq!(Session::start("hsa_api").unwrap().backend(), Backend::Sdk);
        assert_hook_serves();
    });
}

fn an_sdk_that_another_tool_has_is_left_to_it() {
    with_sdk().run(|| {
        crate::stand_in::configure(|_| ());
        assert_fails!(
            install_counters(),
            InvalidState,
            "another tool",
            "status 16"
        );
        install_trace("hip_api").unwrap();
        assert_fails!(Session::start("hsa_api"), NotSupported, "another tool");
        assert_hook_serves();
    });
}

#[test]
fn a_log_level_that_would_abort_is_refused() {
    for level in ["debug", " info", "-", "99999999999999999999"] {
        with_sdk().env("ROCPROFILER_LOG_LEVEL", level).run(|| {
            let loaded = install(ProfilerSetup::new());
            assert_fails!(loaded, InvalidArgument, "ROCPROFILER_LOG_LEVEL", "warning");
        });
    }
    for level in ["", "Warning", "-1"] {
        let setup = with_sdk().env("ROCPROFILER_LOG_LEVEL", level);
        setup.run(|| install(ProfilerSetup::new()).unwrap());
    }
}

fn a_child_process_is_told_where_the_sdk_is() {
    with_sdk().run(|| {
        install_counters().unwrap();
        let variable = |name| std::env::var(name).unwrap();
        assert_eq!(variable("ROCPROFILER_REGISTER_FORCE_LOAD"), "1");
        let sdk = variable("ROCM_SAFE_ROCPROFILER_SDK");
        assert_eq!(variable("ROCPROFILER_REGISTER_LIBRARY"), sdk);
        // HSA has attached, so the SDK has no later change to make.
        assert_eq!(variable("HSA_TOOLS_ROCPROFILER_V1_TOOLS"), "0");
    });
}

#[test]
fn no_gpu_is_not_an_empty_trace() {
    let no_gpu = || harness::on("mi210x2").env("HIP_VISIBLE_DEVICES", "-1");
    no_gpu().run(|| assert_fails!(Session::start("hip_api"), NoGpu, "HIP_VISIBLE_DEVICES"));
    let no_gpu = with_sdk().env("ROCR_VISIBLE_DEVICES", "");
    no_gpu.run(|| assert_fails!(install_counters(), NoGpu, "ROCR_VISIBLE_DEVICES"));
}
