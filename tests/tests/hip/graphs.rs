//! Capture and replay.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use harness::sim;
use rocm_safe::hip::{Rectangle, Stream};

use crate::support::*;

#[test]
fn a_graph_replays_on_fresh_input() {
    harness::any_gpu().run(|| {
        let (mix, [stream]) = (kernel(gpu(0), "mix"), streams(gpu(0)));
        let mut input = stream.upload(&[1u32, 2]).unwrap();
        let mut sum = stream.alloc_zeroed::<u32>(2).unwrap();
        let mut out = stream.alloc_zeroed::<u32>(8).unwrap();
        let record = |stream: &Stream| {
            // SAFETY: the kernel reads and writes two elements.
            unsafe { mix.launch(stream, threads(2), (&input, &mut sum, 10u32, 2u32))? };
            stream.fill(out.slice_mut(1..)?, 0x0102_0304)?;
            stream.copy(&sum, out.slice_mut(2..4)?)?;
            stream.copy_2d(
                &sum,
                out.slice_mut(5..)?,
                Rectangle::new(1, 2).with_destination_pitch(2),
            )
        };
        let mut graph = gpu(0).capture(record).unwrap();
        assert_eq!(
            stream.download(&sum).unwrap(),
            [0, 0],
            "a capture runs nothing"
        );

        let filler = 0x0102_0304;
        for (fresh, [a, b]) in [([1, 2], [11, 12]), ([5, 6], [48, 52])] {
            stream.copy_to_device(&fresh, &mut input).unwrap();
            // SAFETY: as in the capture, and nothing else uses the buffers.
            unsafe { graph.launch(&stream) }.unwrap();
            assert_eq!(
                stream.download(&out).unwrap(),
                [0, filler, a, b, filler, a, filler, b]
            );
        }
    });
}

#[test]
fn a_graph_keeps_its_buffers_and_modules() {
    simulated().run(|| {
        let [stream] = streams(gpu(0));
        let mut out = stream.alloc_zeroed::<u32>(2).unwrap();
        let (mix, input) = (kernel(gpu(0), "mix"), stream.upload(&[1u32, 2]).unwrap());
        // SAFETY: the kernel reads and writes two elements.
        let record =
            |s: &Stream| unsafe { mix.launch(s, threads(2), (&input, &mut out, 0u32, 2u32)) };
        let mut graph = gpu(0).capture(record).unwrap();
        let before = sim::stats().allocations;
        drop((mix, input));
        assert_eq!(sim::stats().allocations, before);

        let nothing = kernel(gpu(0), "nothing");
        let hold = stall(&stream, &nothing);
        // SAFETY: as in the capture.
        unsafe { graph.launch(&stream) }.unwrap();
        blocked_by([hold], || drop(graph));
        assert_eq!(stream.download(&out).unwrap(), [1, 2]);
    });
}

#[test]
fn a_replay_is_ordered_with_other_streams() {
    simulated().run(|| {
        let (nothing, [writer, player, reader]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let mut from = writer.alloc_zeroed::<u32>(2).unwrap();
        let mut to = reader.alloc_zeroed::<u32>(2).unwrap();
        let mut graph = gpu(0)
            .capture(|stream| stream.copy(&from, &mut to))
            .unwrap();
        gpu(0).synchronize().unwrap();
        let hold = stall(&writer, &nothing);
        writer.fill(&mut from, 9).unwrap();
        let replay = || {
            // SAFETY: the graph has no kernel, and nothing else uses its buffers.
            unsafe { graph.launch(&player) }.unwrap();
            reader.download(&to).unwrap()
        };
        assert_eq!(blocked_by([hold], replay), [9; 2]);
        // SAFETY: it is refused.
        refused(
            unsafe { graph.launch(&gpu(1).default_stream()) },
            "the graph is on GPU 0",
        );
    });
}

#[test]
fn what_cannot_be_captured_is_refused_and_spoils_nothing() {
    harness::any_gpu().run(|| {
        let [live] = streams(gpu(0));
        let mut buffer = live.alloc_zeroed::<u32>(1).unwrap();
        let (spare, mut escaped) = (module(gpu(0)), None);
        let record = |stream: &Stream| {
            invalid_state(stream.synchronize(), "cannot be captured");
            invalid_state(stream.download(&buffer), "cannot be captured");
            invalid_state(stream.record_event(), "cannot be captured");
            invalid_state(stream.add_callback(|| ()), "cannot be captured");
            invalid_state(live.wait_for(stream), "cannot be captured");
            invalid_state(gpu(0).synchronize(), "captures a graph");
            invalid_state(gpu(0).capture(|_| Ok(())), "captures a graph");
            assert_eq!(live.download(&live.upload(&[3u8])?)?, [3]);
            drop(spare);
            escaped = Some(stream.clone());
            let mut scratch = stream.alloc_zeroed(1)?;
            stream.fill(&mut scratch, 4)?;
            stream.copy(&scratch, &mut buffer)
        };
        let mut graph = gpu(0).capture(record).unwrap();
        // After the capture its stream is an ordinary one.
        escaped.unwrap().fill(&mut buffer, 1).unwrap();
        assert_eq!(live.download(&buffer).unwrap(), [1]);
        // SAFETY: the graph has no kernel, and nothing else uses its buffers.
        unsafe { graph.launch(&live) }.unwrap();
        assert_eq!(live.download(&buffer).unwrap(), [4]);
    });
}

#[test]
fn a_buffer_made_in_a_capture_is_usable_after_it() {
    simulated().run(|| {
        let ([live], mut made) = (streams(gpu(0)), None);
        let record = |stream: &Stream| stream.fill(made.insert(stream.alloc::<u32>(2)?), 5);
        let mut graph = gpu(0).capture(record).unwrap();
        // SAFETY: the graph has no kernel, and nothing else uses its buffer.
        unsafe { graph.launch(&live) }.unwrap();
        assert_eq!(live.download(&made.unwrap()).unwrap(), [5; 2]);
    });
}

#[test]
fn a_capture_that_fails_panics_or_is_empty_ends_cleanly() {
    harness::any_gpu().run(|| {
        let [stream] = streams(gpu(0));
        let mut buffer = stream.alloc_zeroed::<u32>(1).unwrap();
        refused(
            gpu(0).capture(|stream| stream.fill(buffer.slice_mut(2..)?, 1)),
            "not within",
        );
        let panicking = || {
            gpu(0).capture(|stream| {
                stream.fill(&mut buffer, 1)?;
                panic!("this panic is meant")
            })
        };
        assert!(catch_unwind(AssertUnwindSafe(panicking)).is_err());
        let mut empty = gpu(0).capture(|_| Ok(())).unwrap();
        // SAFETY: the graph is empty.
        unsafe { empty.launch(&stream) }.unwrap();
        gpu(0).synchronize().unwrap();
        assert_eq!(stream.download(&buffer).unwrap(), [0]);
    });
}

#[test]
fn other_threads_carry_on_during_a_capture() {
    harness::any_gpu().run(|| {
        let [stream] = streams(gpu(0));
        let mut buffer = stream.alloc_zeroed::<u32>(1).unwrap();
        let (mut waiter, older) = (None, gpu(0).capture(|_| Ok(())).unwrap());
        let record = |capture: &Stream| {
            let ordinary = || {
                for stream in [gpu(0).create_stream().unwrap(), gpu(0).default_stream()] {
                    assert_eq!(
                        stream.download(&stream.upload(&[2u8]).unwrap()).unwrap(),
                        [2]
                    );
                    stream.record_event().unwrap().synchronize().unwrap();
                    stream.synchronize().unwrap();
                }
                gpu(0).alloc_pinned::<u8>(1).unwrap();
                // These wait for the whole GPU, and so for the capture, which waits for us.
                drop((module(gpu(0)), gpu(0).create_pool(), older));
                module(gpu(0))
            };
            let loaded = thread::spawn(ordinary).join().unwrap();
            waiter = Some(thread::spawn(move || {
                gpu(0).synchronize().map(|()| drop(loaded))
            }));
            thread::sleep(AMPLE);
            capture.fill(&mut buffer, 7)
        };
        let mut graph = gpu(0).capture(record).unwrap();
        waiter.unwrap().join().unwrap().unwrap();
        // SAFETY: the graph has no kernel, and nothing else uses its buffer.
        unsafe { graph.launch(&stream) }.unwrap();
        assert_eq!(stream.download(&buffer).unwrap(), [7]);
    });
}

#[test]
fn a_long_graph_fits_a_small_stack() {
    simulated().run(|| {
        let [stream] = streams(gpu(0));
        let mut x = stream.alloc_zeroed::<u32>(1).unwrap();
        let work = move || {
            let record = |s: &Stream| (1..=3000).try_for_each(|value| s.fill(&mut x, value));
            let mut graph = gpu(0).capture(record).unwrap();
            // SAFETY: the graph has no kernel, and nothing else uses its buffer.
            unsafe { graph.launch(&stream) }.unwrap();
            stream.download(&x).unwrap()
        };
        // As 32,000 nodes are to a usual thread.
        let small = thread::Builder::new().stack_size(192 << 10);
        assert_eq!(small.spawn(work).unwrap().join().unwrap(), [3000]);
    });
}
