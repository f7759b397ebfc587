//! Sessions on the real HIP's hook, and what holds for both back ends.

use std::collections::BTreeSet;

use rocm_safe::Error;
use rocm_safe::hip::Device;
use rocm_safe::trace::{Activity, Backend, Session};

use crate::support::*;

const BOTH: &str = "hip_api,kernel_dispatch";

#[test]
fn sessions_on_hips_hook() {
    harness::on("mi210x2").run(|| {
        a_captured_launch_is_traced_when_its_graph_runs();
        a_kernel_keeps_its_name_when_its_graph_and_module_go_first();
        sessions(Backend::HipHook);
    });
}

#[test]
fn sessions_on_the_sdk() {
    with_sdk().run(|| {
        install_trace(BOTH).unwrap();
        sessions(Backend::Sdk);
    });
}

/// These share a process, because HIP takes long to make a GPU's first queue.
fn sessions(backend: Backend) {
    a_kernel_is_tied_to_its_launch(backend);
    stopping_waits_for_a_kernel_in_flight();
    stopping_loses_no_kernel();
    every_thread_is_traced();
    records_past_the_capacity_are_counted();
    one_session_runs_at_a_time_and_leaves_nothing_behind();
}

fn stopping_waits_for_a_kernel_in_flight() {
    let mut saxpy = Saxpy::on(0);
    let mut session = Session::start("kernel_dispatch").unwrap();
    let hold = saxpy.launch_held(64);
    assert_eq!(session.drain().unwrap().records(), []);
    let trace = released_during(hold, || session.stop()).unwrap();
    assert_eq!((named(&trace, "saxpy").len(), trace.dropped()), (1, 0));
}

fn a_kernel_is_tied_to_its_launch(backend: Backend) {
    let mut saxpy = Saxpy::on(1);
    saxpy.launch(6400);
    let session = Session::start(BOTH).unwrap();
    assert_eq!(session.backend(), backend);
    saxpy.launch(1000);
    let trace = session.stop().unwrap();
    assert_eq!((trace.backend(), trace.dropped()), (backend, 0));

    let [kernel] = named(&trace, "saxpy")[..] else {
        panic!("{trace:#?}")
    };
    let launch = named(&trace, "hipModuleLaunchKernel")[0];
    assert_eq!(kernel.domain(), "kernel_dispatch");
    assert_eq!(launch.domain(), "hip_runtime_api");
    assert_eq!(
        kernel.correlation_id(),
        Some(launch.correlation_id().unwrap())
    );
    assert!(kernel.start_ns() < kernel.end_ns() && launch.start_ns() < launch.end_ns());
    // Both are on one clock.
    assert!(kernel.start_ns().abs_diff(launch.start_ns()) < 60_000_000_000);
    let Activity::Dispatch(dispatch) = kernel.activity() else {
        panic!("{kernel:?}")
    };
    assert_eq!(dispatch.hsa_index(), Some(1));
    let sizes = dispatch.grid_threads().zip(dispatch.block_threads());
    let from_sdk = (backend == Backend::Sdk).then_some(([1024, 1, 1], [256, 1, 1]));
    assert_eq!(sizes, from_sdk);
    let json = serde_json::to_value(kernel).unwrap();
    assert_eq!(json["name"], "saxpy");
    assert_eq!(json["activity"]["dispatch"]["hsa_index"], 1);
    assert_eq!(json.get("thread_id"), Some(&serde_json::Value::Null));

    // The session's own calls are not in its trace, and it leaves the current device alone.
    assert!(named(&trace, "hipDeviceSynchronize").is_empty());
    assert!(named(&trace, "hipRuntimeGetVersion").is_empty());
    let mut current = -1;
    // SAFETY: the pointer is valid.
    unsafe { hip_sys::load().unwrap().hipGetDevice(&mut current) }.unwrap();
    assert_eq!(current, 0);
}

fn stopping_loses_no_kernel() {
    let mut saxpy = [Saxpy::on(0), Saxpy::on(1)];
    for round in 0..24 {
        let session = Session::start("kernel_dispatch").unwrap();
        let launches = 1 + round % 5;
        (0..launches).for_each(|index| saxpy[(round + index) % 2].launch(256));
        match round % 3 {
            0 => saxpy[0].stream.synchronize().unwrap(),
            1 => Device::new(1).unwrap().synchronize().unwrap(),
            _ => {}
        }
        let trace = session.stop().unwrap();
        let outcome = (trace.records().len(), trace.dropped());
        assert_eq!(outcome, (launches, 0), "round {round}");
    }
}

fn every_thread_is_traced() {
    let all = [0, 1, 0].map(Saxpy::on);
    let session = Session::start(BOTH).unwrap();
    std::thread::scope(|scope| {
        for mut saxpy in all {
            scope.spawn(move || (0..20).for_each(|_| saxpy.launch(64)));
        }
    });
    let trace = session.stop().unwrap();
    let launches = named(&trace, "hipModuleLaunchKernel");
    let threads: BTreeSet<_> = launches.iter().map(|r| r.thread_id()).collect();
    assert_eq!((launches.len(), threads.len()), (60, 3));
    let ids = |name| BTreeSet::from_iter(named(&trace, name).iter().map(|r| r.correlation_id()));
    assert_eq!(ids("saxpy"), ids("hipModuleLaunchKernel"));
    assert!(trace.records().is_sorted_by_key(|r| r.start_ns()));
}

fn records_past_the_capacity_are_counted() {
    let hip = hip_sys::load().unwrap();
    // SAFETY: the pointer is valid.
    let calls = |n| (0..n).for_each(|_| _ = unsafe { hip.hipGetDeviceCount(&mut 0) });
    assert_fails!(Session::start_with_capacity("hip_api", 0), InvalidArgument);
    let mut session = Session::start_with_capacity("hip_api", 10).unwrap();
    calls(25);
    let first = session.drain().unwrap();
    assert_eq!(named(&first, "hipGetDeviceCount").len(), 10);
    assert_eq!(first.dropped(), 15);
    calls(4);
    let second = session.stop().unwrap();
    assert_eq!((second.records().len(), second.dropped()), (4, 0));
}

fn one_session_runs_at_a_time_and_leaves_nothing_behind() {
    let mut saxpy = Saxpy::on(0);
    let mut first = Session::start(BOTH).unwrap();
    assert_fails!(Session::start("hip_api"), InvalidState, "already running");
    in_fork(|| matches!(first.drain(), Err(Error::InvalidState(_))));
    saxpy.launch(6400);
    assert!(!first.drain().unwrap().records().is_empty());
    saxpy.launch(6400);
    drop(first);
    let second = Session::start(BOTH).unwrap().stop().unwrap();
    assert_eq!((second.records(), second.dropped()), (&[][..], 0));

    // The process exits with a session open, and the libraries go on calling back.
    std::mem::forget(Session::start(BOTH).unwrap());
    saxpy.launch(64);
}

fn a_captured_launch_is_traced_when_its_graph_runs() {
    let mut saxpy = Saxpy::on(0);
    let session = Session::start(BOTH).unwrap();
    let device = Device::new(0).unwrap();
    let record = |stream: &_| (0..2).try_for_each(|_| saxpy.launch_on(stream, 64));
    let mut graph = device.capture(record).unwrap();
    for _ in 0..3 {
        // SAFETY: nothing else uses the buffers.
        unsafe { graph.launch(&saxpy.stream) }.unwrap();
    }
    let trace = session.stop().unwrap();
    assert_eq!(named(&trace, "hipGraphLaunch").len(), 3);
    assert_eq!((named(&trace, "saxpy").len(), trace.dropped()), (6, 0));
}

/// HIP 7.2 aborts now and then unless the hook holds the graph's destruction back.
fn a_kernel_keeps_its_name_when_its_graph_and_module_go_first() {
    let device = Device::new(0).unwrap();
    let session = Session::start("kernel_dispatch").unwrap();
    for _ in 0..5 {
        let mut saxpy = Saxpy::on(0);
        let record = |stream: &_| (0..200).try_for_each(|_| saxpy.launch_on(stream, 1));
        let mut graph = device.capture(record).unwrap();
        // SAFETY: nothing else uses the buffers.
        unsafe { graph.launch(&saxpy.stream) }.unwrap();
        drop(graph);
        saxpy.launch(1);
    }
    let trace = session.stop().unwrap();
    assert_eq!((named(&trace, "saxpy").len(), trace.dropped()), (1005, 0));
}

#[test]
fn a_launch_that_fails_is_not_waited_for() {
    harness::on("mi210x2").run(|| {
        let session = Session::start(BOTH).unwrap();
        let hip = hip_sys::load().unwrap();
        use std::ptr::null_mut as none;
        // SAFETY: HIP refuses the null function.
        let status = unsafe {
            hip.hipModuleLaunchKernel(none(), 1, 1, 1, 1, 1, 1, 0, none(), none(), none())
        };
        assert_ne!(status, Ok(hip_sys::hipError_t::hipSuccess));
        let trace = session.stop().unwrap();
        assert_eq!((trace.records().len(), trace.dropped()), (1, 0));
    });
}

#[test]
fn losing_the_hook_to_another_tracer_is_an_error() {
    extern "C" fn rival(_: u32, _: u32, _: *mut libc::c_void) -> i32 {
        -1
    }
    harness::on("mi210x2").run(|| {
        let session = Session::start("hip_api").unwrap();
        // SAFETY: the callback declines everything.
        unsafe {
            hip_sys::load()
                .unwrap()
                .hipRegisterTracerCallback(Some(rival))
        }
        .unwrap();
        assert_fails!(session.stop(), InvalidState, "another tracer");
    });
}
