//! Capturing a stream that the caller has: its ends, other streams that join it, and its temporaries.

use std::thread;

use harness::sim;
use rocm_safe::hip::{self, DeviceBuffer, Graph, Stream};

use crate::support::*;

fn replay(graph: &mut Graph, stream: &Stream) {
    // SAFETY: the tests' kernels stay within their buffers, which no other thread uses.
    unsafe { graph.launch(stream) }.unwrap();
}

#[test]
fn a_closure_captures_the_callers_stream_with_its_own_error_type() {
    harness::any_gpu().run(|| {
        let [stream] = streams(gpu(0));
        let mut buffer = stream.alloc_zeroed::<u32>(2).unwrap();
        let failed = stream.capture(|_| -> anyhow::Result<()> {
            stream.fill(&mut buffer, 1)?;
            anyhow::bail!("ours")
        });
        assert_eq!(failed.unwrap_err().to_string(), "ours");
        assert!(!stream.is_capturing());

        let mut graph = stream.capture(|_| stream.fill(&mut buffer, 2)).unwrap();
        assert_eq!(stream.download(&buffer).unwrap(), [0, 0]);
        replay(&mut graph, &stream);
        assert_eq!(stream.download(&buffer).unwrap(), [2, 2]);
        refused(gpu(0).default_stream().begin_capture(), "default stream");
    });
}

#[test]
fn work_on_another_stream_is_no_empty_graph() {
    harness::any_gpu().run(|| {
        let (nothing, [mine]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        // SAFETY: the kernel is empty.
        let launch = |_: &Stream| unsafe { nothing.launch(&mine, threads(1), ()) };
        invalid_state(gpu(0).capture(launch), "put on another stream");
        mine.capture(launch).unwrap();
    });
}

#[test]
fn a_library_that_took_the_handle_earlier_is_captured() {
    harness::any_gpu().run(|| {
        let [stream] = streams(gpu(0));
        let mut buffer = stream.alloc_zeroed::<u8>(2).unwrap();
        let handle = stream.as_raw();
        let capture = stream.begin_capture().unwrap();
        let address = buffer.device_ptr_mut(&stream).unwrap().cast();
        // SAFETY: the buffer has two bytes, and is ordered on the stream.
        unsafe {
            hip::sys::load()
                .unwrap()
                .hipMemsetAsync(address, 5, 2, handle)
        }
        .unwrap();
        let mut graph = thread::spawn(|| capture.end()).join().unwrap().unwrap();
        assert_eq!(stream.download(&buffer).unwrap(), [0, 0]);
        replay(&mut graph, &stream);
        assert_eq!(stream.download(&buffer).unwrap(), [5, 5]);
    });
}

#[test]
fn a_librarys_work_on_a_joined_stream_is_waited_for() {
    simulated().run(|| {
        let [main, side] = streams(gpu(0));
        let [mut raw, mut out] = [(); 2].map(|()| main.alloc_zeroed::<u8>(1 << 16).unwrap());
        let address = raw.device_ptr_mut(&main).unwrap().cast();
        let record = |_: &Stream| {
            side.join_capture(&main)?;
            main.fill(&mut out, 1)?;
            let hip = hip::sys::load().unwrap();
            // SAFETY: the buffer has that many bytes, and the wait below orders its next use.
            unsafe { hip.hipMemsetAsync(address, 5, 1 << 16, side.as_raw()) }.unwrap();
            main.wait_for(&side)?;
            main.copy(&raw, &mut out)
        };
        replay(&mut main.capture(record).unwrap(), &main);
        assert!(main.download(&out).unwrap() == [5; 1 << 16]);
    });
}

#[test]
fn what_used_the_stream_earlier_does_not_spoil_its_capture() {
    simulated().run(|| {
        let (nothing, [stream, other]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let [mut earlier, mut out] = [(); 2].map(|()| stream.alloc::<u32>(1).unwrap());
        let pool = gpu(0).create_pool().unwrap();
        let pooled = pool.alloc::<u8>(&stream, 1).unwrap();
        let managed = stream.alloc_managed::<u8>(1).unwrap();
        let hold = stall(&stream, &nothing);
        stream.fill(&mut earlier, 4).unwrap();
        let event = stream.record_event().unwrap();

        let capture = blocked_by([hold], || stream.begin_capture().unwrap());
        stream.copy(&earlier, &mut out).unwrap();
        assert!(event.is_complete().unwrap());
        event.synchronize().unwrap();
        pollster::block_on((&event).into_future()).unwrap();
        other.wait_event(&event).unwrap();
        assert_eq!(other.download(&earlier).unwrap(), [4]);
        assert_eq!(managed.host_slice().unwrap(), [0]);
        drop((event, pooled, managed));
        let mut graph = capture.end().unwrap();

        replay(&mut graph, &stream);
        assert_eq!(other.download(&out).unwrap(), [4]);
        assert_eq!(pool.used_bytes().unwrap(), 0);
    });
}

#[test]
fn another_threads_work_is_either_run_or_captured_whole() {
    simulated().run(|| {
        let [stream] = streams(gpu(0));
        thread::scope(|scope| {
            // A fill that was captured unnoticed would be replayed on freed memory.
            let worker = scope.spawn(|| {
                for _ in 0..300 {
                    stream.alloc_zeroed::<u32>(1).unwrap();
                }
            });
            while !worker.is_finished() {
                let capture = stream.begin_capture().unwrap();
                thread::yield_now();
                replay(&mut capture.end().unwrap(), &stream);
            }
        });
        stream.synchronize().unwrap();
    });
}

#[test]
fn joined_streams_keep_the_order_of_the_calls() {
    simulated().run(|| {
        let (mix, branches) = (kernel(gpu(0), "mix"), streams::<6>(gpu(0)));
        let main = &branches[0];
        sim::jitter(1);
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut expected = [1u32, 2, 3, 4, 5];
            let mut buffers = expected.map(|value| main.upload(&[value]).unwrap());
            let (count, width) = (random.usize(2..40), random.usize(2..=6));
            let steps: Vec<_> = (0..count)
                .map(|_| (random.usize(..width), random.usize(..5), random.usize(1..5)))
                .map(|(branch, from, offset)| (branch, from, (from + offset) % 5))
                .collect();
            let record = |_: &Stream| {
                for pair in branches[..width].windows(2) {
                    pair[1].join_capture(&pair[0])?;
                }
                steps.iter().try_for_each(|&(branch, from, to)| {
                    let [from, to] = buffers.get_disjoint_mut([from, to]).unwrap();
                    // SAFETY: the kernel reads and writes one element.
                    unsafe { mix.launch(&branches[branch], threads(1), (&*from, to, 0u32, 1u32)) }
                })
            };
            let mut graph = main.capture(record).unwrap();
            for stream in &branches[..2] {
                replay(&mut graph, stream);
                for &(_, from, to) in &steps {
                    expected[to] = expected[to].wrapping_mul(3).wrapping_add(expected[from]);
                }
            }
            let found = buffers
                .each_ref()
                .map(|it| branches[2].download(it).unwrap()[0]);
            assert_eq!(found, expected, "seed {seed}");
        }
        invalid_state(branches[1].join_capture(main), "in no capture");
    });
}

#[test]
fn temporaries_share_memory_within_a_graph_and_go_with_it() {
    simulated().run(|| {
        let (mix, [stream]) = (kernel(gpu(0), "mix"), streams(gpu(0)));
        let pool = gpu(0).create_pool().unwrap();
        let input = stream.upload(&[1u32; 1024]).unwrap();
        let layer = |x: &DeviceBuffer<u32>| {
            let mut next = pool.alloc_zeroed(&stream, 1024).unwrap();
            // SAFETY: the kernel reads and writes 1024 elements.
            unsafe { mix.launch(&stream, threads(1024), (x, &mut next, 1u32, 1024u32)) }.unwrap();
            next
        };
        let capture = stream.begin_capture().unwrap();
        let output = (1..20).fold(layer(&input), |x, _| layer(&x));
        let mut graph = capture.end().unwrap();
        assert_eq!(pool.used_bytes().unwrap(), 2 * 4096);

        let other = pool.alloc_zeroed::<u32>(&stream, 1024).unwrap();
        for _ in 0..2 {
            replay(&mut graph, &stream);
            assert_eq!(stream.download(&output).unwrap(), [21; 1024]);
        }
        assert_eq!(stream.download(&other).unwrap(), [0; 1024]);
        drop((graph, output, other));
        assert_eq!(pool.used_bytes().unwrap(), 0);
    });
}

#[test]
fn a_long_graph_of_two_streams_fits_a_small_stack() {
    simulated().run(|| {
        let [main, side] = streams(gpu(0));
        let [mut x, mut y] = [(); 2].map(|()| main.alloc_zeroed::<u32>(1).unwrap());
        let work = move || {
            let record = |main: &Stream| {
                side.join_capture(main)?;
                side.fill(&mut y, 7)?;
                (1..=3000).try_for_each(|value| main.fill(&mut x, value))
            };
            replay(&mut main.capture(record).unwrap(), &main);
            [&x, &y].map(|buffer| main.download(buffer).unwrap()[0])
        };
        let small = thread::Builder::new().stack_size(192 << 10);
        assert_eq!(small.spawn(work).unwrap().join().unwrap(), [3000, 7]);
    });
}

#[test]
fn an_exit_during_a_capture_runs_older_handlers() {
    extern "C" fn older_handler() {
        println!("an older handler ran");
    }
    let output = simulated().output(|| {
        // SAFETY: the handler takes nothing.
        unsafe { libc::atexit(older_handler) };
        let [stream] = streams(gpu(0));
        std::mem::forget(stream.begin_capture().unwrap());
    });
    assert!(harness::stdout(&output.unwrap()).contains("an older handler ran"));
}

#[test]
fn work_outside_a_capture_cannot_use_what_the_capture_writes() {
    simulated().run(|| {
        let [captured, live] = streams(gpu(0));
        let [mut x, mut y] = [(); 2].map(|()| live.alloc_zeroed::<u32>(2).unwrap());
        let mut managed = live.alloc_managed::<u32>(1).unwrap();
        let mut earlier = live.capture(|live| live.copy(&x, &mut y)).unwrap();
        let record = |stream: &rocm_safe::hip::Stream| {
            stream.fill(x.slice_mut(..1)?, 7)?;
            stream.fill(&mut managed, 7)?;
            invalid_state(live.copy(&x, &mut y), "join_capture");
            invalid_state(live.download(&x), "join_capture");
            invalid_state(managed.host_slice(), "join_capture");
            // SAFETY: the graph has no kernel, and no other thread uses its buffers.
            invalid_state(unsafe { earlier.launch(&live) }, "join_capture");
            std::thread::scope(|scope| {
                scope.spawn(|| invalid_state(live.download(&x), "join_capture"));
            });
            // The other element is not the capture's.
            live.fill(x.slice_mut(1..)?, 3)?;
            live.join_capture(stream)?;
            live.copy(&x, &mut y)
        };
        let mut graph = captured.capture(record).unwrap();
        assert_eq!(live.download(&x).unwrap(), [0, 3]);
        // SAFETY: as above.
        unsafe { graph.launch(&captured) }.unwrap();
        assert_eq!(live.download(&y).unwrap(), [7, 3]);
    });
}
