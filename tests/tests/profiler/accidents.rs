//! Sessions and counts that end at a bad time, on a bad thread, or never.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::channel;

use rocm_safe::hip::Device;
use rocm_safe::trace::Session;

use crate::support::*;

in_each_mode! {
    misplaced_stops_harm_nothing,
}

const BOTH: &str = "hip_api,kernel_dispatch";

/// These share a process, because HIP takes long to make a GPU's first queue. Sessions use the hook.
fn misplaced_stops_harm_nothing() {
    with_sdk().run(|| {
        install_counters().unwrap();
        let mut saxpy = Saxpy::on(0);
        a_stop_waits_for_another_threads_capture(&mut saxpy);
        a_stop_inside_a_capture_is_refused(&mut saxpy);
        a_stop_in_a_host_callback_is_refused(&mut saxpy);
        a_thread_may_end_with_both_running();
        sessions_come_and_go_while_another_thread_launches(&mut saxpy);

        let session = Session::start(BOTH).unwrap();
        let ((), readings) = fma().measure(|| saxpy.launch(1000)).unwrap();
        assert_eq!(counts(&readings), [16]);
        assert_eq!(named(&session.stop().unwrap(), "saxpy").len(), 1);

        std::mem::forget(fma().start().unwrap());
        assert_fails!(fma().start(), InvalidState, "already counting");
        saxpy.launch(64);
    });
}

fn a_stop_waits_for_another_threads_capture(saxpy: &mut Saxpy) {
    let (session, counting) = (Session::start(BOTH).unwrap(), fma().start().unwrap());
    std::thread::scope(|scope| {
        let mut stops = None;
        let graph = Device::new(0).unwrap().capture(|stream| {
            let trace = scope.spawn(|| session.stop());
            stops = Some((trace, scope.spawn(|| counting.stop())));
            std::thread::sleep(std::time::Duration::from_millis(50));
            saxpy.launch_on(stream, 64)
        });
        graph.unwrap();
        let (trace, readings) = stops.unwrap();
        assert_eq!(trace.join().unwrap().unwrap().dropped(), 0);
        assert_eq!(counts(&readings.join().unwrap().unwrap()), [0]);
    });
}

fn a_stop_inside_a_capture_is_refused(saxpy: &mut Saxpy) {
    let (session, counting) = (Session::start(BOTH).unwrap(), fma().start().unwrap());
    let graph = Device::new(0).unwrap().capture(|stream| {
        assert_fails!(session.stop(), InvalidState, "captures");
        assert_fails!(counting.stop(), InvalidState, "captures");
        assert_fails!(fma().start(), InvalidState, "captures");
        saxpy.launch_on(stream, 64)
    });
    graph.unwrap();
}

fn a_stop_in_a_host_callback_is_refused(saxpy: &mut Saxpy) {
    let (session, counting) = (Session::start(BOTH).unwrap(), fma().start().unwrap());
    let (send, receive) = channel();
    saxpy.launch(64);
    let stop = move || send.send((session.stop(), counting.stop())).unwrap();
    saxpy.stream.add_callback(stop).unwrap();
    let (trace, readings) = receive.recv().unwrap();
    assert_fails!(trace, InvalidState, "host callback");
    assert_fails!(readings, InvalidState, "host callback");
}

fn a_thread_may_end_with_both_running() {
    thread_local!(static KEPT: RefCell<Option<Box<dyn Send>>> = const { RefCell::new(None) });
    let thread = std::thread::spawn(|| {
        // Made before HIP's state for the thread, so it is destroyed after that.
        KEPT.set(None);
        let both = (Session::start(BOTH).unwrap(), fma().start().unwrap());
        KEPT.set(Some(Box::new(both)));
    });
    thread.join().unwrap();
}

fn sessions_come_and_go_while_another_thread_launches(saxpy: &mut Saxpy) {
    let done = AtomicBool::new(false);
    let traces: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                saxpy.launch(1);
                saxpy.stream.synchronize().unwrap();
            }
        });
        let traces = (0..100).map(|_| Session::start(BOTH)?.stop()).collect();
        done.store(true, Ordering::Relaxed);
        traces
    });
    for trace in traces {
        assert_eq!(trace.unwrap().dropped(), 0);
    }
}

/// HIP 6 frees the exiting thread's state twice, unless that thread opened the library.
#[test]
fn a_program_that_only_traces_may_exit_from_another_thread() {
    let output = harness::on("mi210x2").output(|| {
        let session = Session::start(BOTH).unwrap();
        let stop = || {
            println!("dropped {}", session.stop().unwrap().dropped());
            std::process::exit(7)
        };
        std::thread::spawn(stop).join().unwrap()
    });
    let output = output.unwrap();
    assert_eq!(output.status.code(), Some(7), "{output:?}");
}
