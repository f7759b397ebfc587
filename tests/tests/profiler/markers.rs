//! ROCTx marks and ranges: ours, and those of other code in the process.

use std::ffi::{CStr, c_char, c_int};
use std::sync::{Barrier, Mutex};

use rocm_safe::trace::{
    self, Activity, Backend, ProcessRange, Record, Session, ThreadRange, Trace,
};
use serde_json::Value;

use crate::support::*;

/// The one record with this text.
#[track_caller]
fn marked<'a>(trace: &'a Trace, text: &str) -> &'a Record {
    let marker = Activity::Marker(text.to_owned());
    let mut found = trace.records().iter().filter(|r| *r.activity() == marker);
    match (found.next(), found.next()) {
        (Some(only), None) => only,
        _ => panic!("not one {text:?} in {trace:#?}"),
    }
}

fn contains(outer: &Record, inner: &Record) -> bool {
    outer.start_ns() <= inner.start_ns() && inner.end_ns() <= outer.end_ns()
}

/// Calls ROCTx as a C library would.
fn foreign(function: &CStr, text: &CStr) -> u64 {
    // SAFETY: each function takes a text or nothing, and gives a number or nothing.
    unsafe { global::<extern "C" fn(*const c_char) -> u64>(function)(text.as_ptr()) }
}

#[test]
fn the_ranges_of_other_code_are_whole() {
    for (release, domain) in [
        ("0.6", "marker_api"),
        ("develop", "marker_api"),
        ("develop", "marker_core_range_api"),
    ] {
        with_sdk().env(VERSION, release).run(|| {
            install_trace(domain).unwrap();
            foreign(c"roctxRangePushA", c"before the session");
            let session = Session::start(domain).unwrap();
            let id = foreign(c"roctxRangeStartA", c"started");
            foreign(c"roctxRangePushA", c"outer");
            foreign(c"roctxRangePushA", c"inner");
            foreign(c"roctxMarkA", c"mark");
            for _ in 0..3 {
                foreign(c"roctxRangePop", c"");
            }
            // SAFETY: that is its type.
            let stop = unsafe { global::<extern "C" fn(u64)>(c"roctxRangeStop") };
            std::thread::spawn(move || stop(id)).join().unwrap();
            let trace = session.stop().unwrap();

            let all = ["started", "outer", "inner", "mark"].map(|text| marked(&trace, text));
            assert!(all.is_sorted_by(|a, b| contains(a, b)), "{trace:#?}");
            assert_eq!((trace.records().len(), trace.dropped()), (4, 0));
        });
    }
}

static_assertions::assert_not_impl_any!(ThreadRange: Send);
static_assertions::assert_impl_all!(ProcessRange: Send, Sync);

#[test]
fn our_ranges_on_hips_hook() {
    harness::on("mi210x2").run(|| our_ranges("marker_api", Backend::HipHook));
}

/// The stand-in's ROCTx reports each of our calls, which must not make a second record.
#[test]
fn our_ranges_on_the_sdk() {
    for (release, domain) in [("0.6", "marker_api"), ("develop", "marker_core_range_api")] {
        with_sdk().env(VERSION, release).run(|| {
            install_trace(&format!("{domain} hip_api")).unwrap();
            our_ranges(domain, Backend::Sdk);

            // They went through the ROCTx that the process has, where other code nests in them.
            let _outer = trace::range("outer");
            assert_eq!(foreign(c"roctxRangePushA", c"inner") as c_int, 1);
        });
    }
}

fn our_ranges(domain: &str, backend: Backend) {
    two_threads_nest_in_perfetto(domain, backend);
    overlapping_ranges_get_tracks_of_their_own(domain);
    a_session_has_the_ranges_that_begin_in_it(domain);
}

fn events(trace: &Trace) -> Vec<Value> {
    let mut text = Vec::new();
    trace.write_chrome_json(&mut text).unwrap();
    let mut json: Value = serde_json::from_slice(&text).unwrap();
    serde_json::from_value(json["traceEvents"].take()).unwrap()
}

/// What a viewer draws for one thread: each event as its path from the outermost slice.
fn paths(events: &[Value], thread: u64) -> Vec<String> {
    let nanoseconds = |time: &Value| (time.as_f64().unwrap_or(0.0) * 1000.0).round() as u64;
    let mut open: Vec<(u64, String)> = Vec::new();
    let drawn =
        |event: &&Value| event["tid"] == thread && (event["ph"] == "X" || event["ph"] == "i");
    let path = |event: &Value| {
        let start = nanoseconds(&event["ts"]);
        let end = start + nanoseconds(&event["dur"]);
        open.retain(|slice| slice.0 > start);
        assert!(open.iter().all(|slice| end <= slice.0), "{event} overlaps");
        open.push((end, event["name"].as_str().unwrap().to_owned()));
        Vec::from_iter(open.iter().map(|slice| &*slice.1)).join("/")
    };
    events.iter().filter(drawn).map(path).collect()
}

fn this_thread() -> u64 {
    // SAFETY: takes no argument.
    unsafe { libc::gettid() as u64 }
}

fn two_threads_nest_in_perfetto(domain: &str, backend: Backend) {
    let session = Session::start(format!("{domain} hip_api")).unwrap();
    let hip = hip_sys::load().unwrap();
    // The threads take their steps together, so each range overlaps the other thread's.
    let step = Barrier::new(2);
    let work = |name: &str| {
        let _outer = trace::range(name);
        for phase in ["load", "run"] {
            step.wait();
            let _phase = trace::range(phase);
            step.wait();
            let _inner = trace::range("inner");
            // SAFETY: the pointer is valid.
            unsafe { hip.hipGetDeviceCount(&mut 0) }.unwrap();
        }
        trace::mark("done");
        this_thread()
    };
    let names = ["first", "a \"second\"\\\n\0é"];
    let threads = std::thread::scope(|scope| {
        let threads = names.map(|name| scope.spawn(move || work(name)));
        threads.map(|thread| thread.join().unwrap())
    });
    let trace = session.stop().unwrap();
    assert_eq!((trace.backend(), trace.dropped()), (backend, 0));
    let events = events(&trace);
    for (name, thread) in names.into_iter().zip(threads) {
        let expected = [
            "",
            "/load",
            "/load/inner",
            "/load/inner/hipGetDeviceCount",
            "/run",
            "/run/inner",
            "/run/inner/hipGetDeviceCount",
            "/done",
        ];
        assert_eq!(
            paths(&events, thread),
            expected.map(|rest| format!("{name}{rest}"))
        );
        assert_eq!(marked(&trace, name).thread_id(), Some(thread));
    }
}

fn overlapping_ranges_get_tracks_of_their_own(domain: &str) {
    let session = Session::start(domain).unwrap();
    let (older, request) = (trace::range("older"), trace::process_range("request"));
    let newer = trace::range("newer");
    drop(older);
    drop(newer);
    std::thread::spawn(move || drop(request)).join().unwrap();
    let trace = session.stop().unwrap();
    assert!(contains(marked(&trace, "request"), marked(&trace, "newer")));
    let events = events(&trace);
    assert_eq!(paths(&events, this_thread()), ["older"]);
    for name in ["request", "newer"] {
        let own: Vec<_> = events
            .iter()
            .filter(|event| event["name"] == name)
            .collect();
        let [begin, end] = own[..] else {
            panic!("{own:?}")
        };
        assert_eq!((&begin["ph"], &end["ph"]), (&"b".into(), &"e".into()));
        assert_eq!(begin["id"].as_u64().unwrap(), end["id"]);
    }
}

fn a_session_has_the_ranges_that_begin_in_it(domain: &str) {
    let before = trace::range("before");
    let mut session = Session::start_with_capacity(domain, 2).unwrap();
    let (open, long) = (trace::range("open"), "long ".repeat(1000));
    trace::mark(&long);
    in_fork(|| (drop(trace::range("in a child")), true).1);
    marked(&session.drain().unwrap(), &long);
    (0..3).for_each(|_| std::mem::forget(trace::process_range("forgotten")));
    let trace = session.stop().unwrap();
    assert!(contains(
        marked(&trace, "open"),
        marked(&trace, "forgotten")
    ));
    assert_eq!((trace.records().len(), trace.dropped()), (2, 2));

    let next = Session::start(domain).unwrap();
    drop((open, before));
    assert_eq!(next.stop().unwrap().records(), []);
    let unmarked = Session::start("hip_api").unwrap();
    trace::mark("unwanted");
    assert_eq!(unmarked.stop().unwrap().records(), []);
}

/// roctracer, and so rocprof, hears of ROCTx's calls through this callback.
#[test]
#[ignore = "needs ROCM_SIM_TREE=roctx"]
fn amds_tools_hear_our_calls_through_libroctx64() {
    #[repr(C)]
    struct Arguments {
        message: *const c_char,
        id: u64,
    }
    static HEARD: Mutex<Vec<(u32, String, u64)>> = Mutex::new(Vec::new());
    type Tracer = extern "C" fn(u32, u32, &Arguments) -> c_int;
    extern "C" fn tracer(_domain: u32, operation: u32, call: &Arguments) -> c_int {
        // SAFETY: the message is null or a C string.
        let text = (!call.message.is_null()).then(|| unsafe { CStr::from_ptr(call.message) });
        let text = text.unwrap_or_default().to_string_lossy().into_owned();
        HEARD.lock().unwrap().push((operation, text, call.id));
        0
    }
    harness::on("mi210x2").run(|| {
        trace::mark("nobody listens");
        let library = rocm_loader::opened(rocm_loader::Library::Roctx).unwrap();
        let register = library.symbol("roctxRegisterTracerCallback").unwrap();
        // SAFETY: that is its type.
        unsafe {
            std::mem::transmute::<std::ptr::NonNull<libc::c_void>, extern "C" fn(Tracer)>(register)(
                tracer,
            )
        };
        let lengths = [127, 128].map(|length| "x".repeat(length));
        {
            let _outer = trace::range("outer");
            let _request = trace::process_range("request");
            trace::mark("cut\0here");
            lengths.iter().for_each(trace::mark);
        }
        // Mark, push, pop, start and stop are 0 to 4.
        let expected = [
            (1, "outer", 0),
            (3, "request", 1),
            (0, "cut", 0),
            (0, &lengths[0], 0),
            (0, &lengths[1], 0),
            (4, "", 1),
            (2, "", 0),
        ];
        assert_eq!(
            *HEARD.lock().unwrap(),
            expected.map(|(a, b, c)| (a, b.to_owned(), c))
        );

        // A pop ends the newest range, whichever guard was dropped.
        let open = || {
            let mut stack = Vec::new();
            for (operation, text, _) in HEARD.lock().unwrap().iter() {
                match operation {
                    1 => stack.push(text.clone()),
                    2 => drop(stack.pop().unwrap()),
                    _ => {}
                }
            }
            stack
        };
        let [epoch, load, step, layer] = ["epoch", "lôad", "step", "layer"].map(trace::range);
        drop(load);
        assert_eq!(open(), ["epoch", "step", "layer"]);
        drop(epoch);
        assert_eq!(open(), ["step", "layer"]);
        drop((layer, step));
        assert!(open().is_empty());
    });
}
