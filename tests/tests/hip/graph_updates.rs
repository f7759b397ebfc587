//! Listing a graph's nodes, and changing them.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{ptr, thread};

use harness::sim;
use rocm_safe::Version;
use rocm_safe::hip::sys::{self, hipError_t, hipStreamCaptureStatus};
use rocm_safe::hip::{self, ArgumentList, Graph, GraphNodeKind, LaunchConfig, Rectangle, Stream};
use rocm_safe::trace::Session;

use crate::growing::can_grow;
use crate::support::*;

/// The graphs here hold sound launches, and no other thread uses their buffers.
fn replay(graph: &mut Graph, stream: &Stream) {
    // SAFETY: as above.
    unsafe { graph.launch(stream) }.unwrap();
}

fn update(graph: &mut Graph, stream: &Stream, record: impl FnOnce()) -> bool {
    let capture = stream.begin_capture().unwrap();
    record();
    graph.update(capture).unwrap()
}

/// How many objects from `tie_object` HIP has destroyed.
static DESTROYED: AtomicUsize = AtomicUsize::new(0);

/// Ties an object to the graph that `stream` is capturing, as RCCL does with its kernels' memory.
fn tie_object(stream: &Stream) {
    const MOVE: u32 = 1;
    const NO_SYNC: u32 = 1;
    extern "C" fn destroy(_: *mut c_void) {
        DESTROYED.fetch_add(1, Ordering::Relaxed);
    }
    let (hip, mut status) = (sys::load().unwrap(), hipStreamCaptureStatus(0));
    let (mut id, mut graph, mut nodes, mut count) = (0, ptr::null_mut(), ptr::null(), 0);
    let (mut object, data) = (ptr::null_mut(), DESTROYED.as_ptr().cast());
    let raw = stream.as_raw();
    // SAFETY: the stream is capturing, and the pointers are to locals.
    let results = unsafe {
        [
            hip.hipStreamGetCaptureInfo_v2(
                raw,
                &mut status,
                &mut id,
                &mut graph,
                &mut nodes,
                &mut count,
            ),
            hip.hipUserObjectCreate(&mut object, data, Some(destroy), 1, NO_SYNC),
            hip.hipGraphRetainUserObject(graph, object, 1, MOVE),
        ]
    };
    assert_eq!(results.map(Result::unwrap), [hipError_t::hipSuccess; 3]);
}

#[test]
fn nodes_are_listed_and_changed_with_a_launchs_checks() {
    harness::any_gpu().run(|| {
        let (module, [stream, side]) = (module(gpu(0)), streams(gpu(0)));
        let [put, mix] = ["store", "mix"].map(|name| module.function(name).unwrap());
        let [mut x, mut y, mut z] = [(); 3].map(|()| stream.alloc_zeroed::<u32>(70).unwrap());
        let mut graph = (stream.capture(|stream| {
            side.join_capture(stream)?;
            stream.fill(&mut x, 9)?;
            store(&put, &side, x.slice_mut(..2)?, 1);
            stream.copy(&x, &mut y)
        }))
        .unwrap();
        let listed = |graph: &Graph| -> Vec<_> {
            let nodes = graph.nodes().iter();
            (nodes.map(|it| (it.kind(), it.kernel_name().map(String::from), it.config()))).collect()
        };
        let with = |config| {
            [
                (GraphNodeKind::Fill, None, None),
                (GraphNodeKind::Kernel, Some("store".into()), Some(config)),
                (GraphNodeKind::Copy, None, None),
            ]
        };
        assert_eq!(listed(&graph), with(LaunchConfig::new(1, 64)));
        let dot = graph.to_dot().unwrap();
        assert!(dot.starts_with("digraph") && dot.contains("store"), "{dot}");
        assert_eq!(dot.matches("->").count(), 2, "{dot}");
        assert_eq!(stream.download(&y).unwrap(), [0; 70]);

        let (one, twin) = (threads(1), kernel(gpu(0), "store"));
        let mut set =
            |node, function, config| graph.set_launch(node, function, config, (&mut z, 1u32, 1u32));
        refused(set(0, &put, one), "its kind is Fill");
        refused(set(3, &put, one), "has 3 nodes");
        refused(set(1, &mix, one), "it runs `store`");
        refused(set(1, &twin, one), "another module's");
        refused(set(1, &put, LaunchConfig::new(1, 2000)), "over the limit");
        refused(
            graph.set_launch(1, &put, one, (&mut z, 1u32)),
            "3 arguments",
        );
        refused(
            graph.set_launch(1, &put, one, (&mut z, 1u64, 1u32)),
            "argument 2",
        );
        replay(&mut graph, &stream);
        assert_eq!(stream.download(&y).unwrap()[..3], [1, 1, 9]);

        let raw = graph.as_raw();
        let mut list = ArgumentList::new();
        list.push(&mut z).push(5u32).push(70u32);
        graph.set_launch(1, &put, threads(70), &mut list).unwrap();
        assert_eq!(listed(&graph), with(LaunchConfig::new(2, 64)));
        replay(&mut graph, &side);
        assert_eq!(stream.download(&y).unwrap(), [9; 70]);
        assert_eq!(stream.download(&z).unwrap(), [5; 70]);

        assert!(update(&mut graph, &stream, || {
            stream.fill(&mut y, 4).unwrap();
            store(&put, &stream, y.slice_mut(1..2).unwrap(), 6);
            stream.copy(&y, &mut z).unwrap();
        }));
        replay(&mut graph, &side);
        assert_eq!(stream.download(&z).unwrap()[..3], [4, 6, 4]);
        // HIP knows the nodes by those of the first capture.
        (graph.set_launch(1, &put, one, (&mut y, 7u32, 1u32))).unwrap();
        replay(&mut graph, &side);
        assert_eq!(stream.download(&z).unwrap()[..3], [7, 4, 4]);
        assert_eq!(graph.as_raw(), raw);

        // Other work is instantiated: another kernel, another kind of copy, fewer nodes.
        let mut differ = |put, rectangle, value| {
            let in_place = update(&mut graph, &stream, || {
                store(put, &stream, x.view_mut(), value);
                match rectangle {
                    true => stream.copy_2d(&x, &mut y, Rectangle::new(1, 2).with_source_pitch(2)),
                    false => stream.copy(&x, &mut y),
                }
                .unwrap();
            });
            replay(&mut graph, &stream);
            assert_eq!(stream.download(&y).unwrap()[..2], [value; 2]);
            in_place
        };
        assert!(!differ(&put, false, 10));
        assert!(!differ(&twin, false, 11));
        assert!(!differ(&twin, true, 12));
        assert!(differ(&twin, true, 13));
        assert!(!differ(&twin, false, 14));
    });
}

#[test]
fn a_change_does_not_wait_and_leaves_replays_in_flight_alone() {
    simulated().run(|| {
        let (nothing, [player, other, recorder]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let (first, second) = (kernel(gpu(0), "mix"), kernel(gpu(0), "mix"));
        let mut sum = player.alloc_zeroed::<u32>(1).unwrap();
        let [a, b, c, d, mut e] = [1u32, 2, 3, 4, 0].map(|value| player.upload(&[value]).unwrap());
        let one = threads(1);
        let record = |mix: &hip::Function, input: &_, sum: &mut hip::DeviceBuffer<u32>| {
            let input: &hip::DeviceBuffer<u32> = input;
            // SAFETY: the kernel reads and writes one element.
            unsafe { mix.launch(&recorder, one, (input, sum, 0u32, 1u32)) }.unwrap();
        };
        let capture = recorder.begin_capture().unwrap();
        record(&first, &a, &mut sum);
        let mut graph = capture.end().unwrap();
        replay(&mut graph, &player);
        gpu(0).synchronize().unwrap();

        let hold = stall(&player, &nothing);
        let before = sim::stats().allocations;
        not_blocked("a change", || {
            drop(a);
            replay(&mut graph, &player);
            (graph.set_launch(0, &first, one, (&b, &mut sum, 0u32, 1u32))).unwrap();
            drop(b);
            replay(&mut graph, &player);
            assert!(update(&mut graph, &recorder, || record(
                &first, &c, &mut sum
            )));
            drop((c, first));
            replay(&mut graph, &player);
            assert!(!update(&mut graph, &recorder, || record(
                &second, &d, &mut sum
            )));
            replay(&mut graph, &player);
        });
        thread::sleep(AMPLE);
        let held = sim::stats().allocations;
        assert!(held >= before, "{before} allocations became {held}");
        let total = blocked_by([hold], || player.download(&sum).unwrap());
        // Each replay triples the sum, and adds its input.
        assert_eq!(
            total,
            [[1, 1, 2, 3, 4].into_iter().fold(0, |sum, x| 3 * sum + x)]
        );
        eventually("what is outdated is freed", || {
            sim::stats().allocations + 3 <= held
        });

        // A new buffer is ordered with other streams.
        player.fill(&mut sum, 0).unwrap();
        (graph.set_launch(0, &second, one, (&e, &mut sum, 0u32, 1u32))).unwrap();
        gpu(0).synchronize().unwrap();
        let hold = stall(&other, &nothing);
        other.fill(&mut e, 8).unwrap();
        replay(&mut graph, &player);
        assert_eq!(blocked_by([hold], || player.download(&sum).unwrap()), [8]);

        let [far] = streams(gpu(1));
        let there = far.alloc::<u32>(1).unwrap();
        let set = graph.set_launch(0, &second, one, (&there, &mut sum, 0u32, 1u32));
        refused(set, "argument 1 is on GPU 1");
        refused(
            graph.update(far.begin_capture().unwrap()),
            "the capture is on GPU 1",
        );
        // SAFETY: the launch is refused.
        refused(unsafe { graph.launch(&far) }, "the graph is on GPU 0");

        if can_grow(&far) {
            let mut cache = far.alloc_growable::<u32>(1).unwrap();
            cache.grow_to(1).unwrap();
            far.fill(&mut cache, 5).unwrap();
            gpu(0).enable_peer_access(gpu(1)).unwrap();
            (graph.set_launch(0, &second, one, (&cache, &mut sum, 0u32, 1u32))).unwrap();
            replay(&mut graph, &player);
            assert_eq!(player.download(&sum).unwrap(), [3 * 8 + 5]);
        }

        // The simulator's writes always arrive, so only the call shows the flush after a change.
        (graph.set_launch(0, &second, one, (&e, &mut sum, 0u32, 1u32))).unwrap();
        let session = Session::start("hip_api").unwrap();
        (0..2).for_each(|_| replay(&mut graph, &player));
        let trace = session.stop().unwrap();
        let names = trace.records().iter().map(|call| call.name());
        let expected = ["hipMemsetD8Async", "hipGraphLaunch", "hipGraphLaunch"];
        let calls: Vec<_> = names.filter(|name| expected.contains(name)).collect();
        let is_old = hip::version().unwrap() < Version::new(6, 2, 0);
        assert_eq!(calls, expected[usize::from(is_old)..]);

        // What another library ties to a capture outlasts that capture's replays.
        let mut graph = recorder.capture(|it| it.fill(&mut e, 1)).unwrap();
        let mut refill = |graph: &mut Graph| {
            update(graph, &recorder, || {
                recorder.fill(&mut e, 1).unwrap();
                tie_object(&recorder);
            })
        };
        assert!(refill(&mut graph));
        let hold = stall(&player, &nothing);
        replay(&mut graph, &player);
        assert!(not_blocked("an update", || refill(&mut graph)));
        replay(&mut graph, &player);
        // A callback leaves the drop to the worker.
        other.add_callback(move || drop(graph)).unwrap();
        not_blocked("the callback", || other.synchronize()).unwrap();
        thread::sleep(AMPLE);
        assert_eq!(DESTROYED.load(Ordering::Relaxed), 0);
        drop(hold);
        eventually("both objects are destroyed", || {
            DESTROYED.load(Ordering::Relaxed) == 2
        });
    });
}

#[test]
fn endless_changes_take_bounded_memory() {
    simulated().run(|| {
        let (put, [stream]) = (kernel(gpu(0), "store"), streams(gpu(0)));
        let mut x = stream.alloc_zeroed::<u32>(1).unwrap();
        let capture = stream.begin_capture().unwrap();
        store(&put, &stream, x.view_mut(), 0);
        let mut graph = capture.end().unwrap();
        replay(&mut graph, &stream);
        stream.synchronize().unwrap();
        let (mut raw, mut renewals, before) = (graph.as_raw(), 0, sim::stats().allocations);
        for value in 1..=16_400u32 {
            (graph.set_launch(0, &put, threads(1), (&mut x, value, 1u32))).unwrap();
            renewals += u32::from(std::mem::replace(&mut raw, graph.as_raw()) != graph.as_raw());
        }
        assert_eq!(
            renewals,
            u32::from(hip::version().unwrap() >= Version::new(6, 2, 0))
        );
        replay(&mut graph, &stream);
        assert_eq!(stream.download(&x).unwrap(), [16_400]);
        // The arguments of so many take over 40 allocations of 128 KiB.
        eventually("the leak is freed", || {
            sim::stats().allocations < before + 20
        });
    });
}

#[test]
fn a_graph_and_another_threads_launches_keep_their_own_arguments() {
    harness::any_gpu().run(|| {
        const LAUNCHES: usize = 400;
        let (put, [ours, theirs]) = (kernel(gpu(0), "store"), streams(gpu(0)));
        let mut x = ours.alloc_zeroed::<u32>(1).unwrap();
        let mut y = theirs.alloc_zeroed::<u32>(LAUNCHES).unwrap();
        let capture = ours.begin_capture().unwrap();
        store(&put, &ours, x.view_mut(), 1);
        let (mut graph, done) = (capture.end().unwrap(), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                (0..LAUNCHES).for_each(|i| store(&put, &theirs, y.slice_mut(i..=i).unwrap(), 2));
                done.store(true, Ordering::Relaxed);
            });
            while !done.load(Ordering::Relaxed) {
                (graph.set_launch(0, &put, threads(1), (&mut x, 1u32, 1u32))).unwrap();
            }
        });
        assert_eq!(theirs.download(&y).unwrap(), [2; LAUNCHES]);
        assert_eq!(ours.download(&x).unwrap(), [0]);
    });
}
