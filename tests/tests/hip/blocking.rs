//! What must go on while a queue is held.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::mpsc;
use std::task::{Context, Waker};
use std::thread;

use rocm_safe::hip::{Rectangle, Stream};

use crate::support::*;

fn poll_once(future: &mut (impl Future + Unpin)) {
    let mut task = Context::from_waker(Waker::noop());
    assert!(Pin::new(future).poll(&mut task).is_pending());
}

/// Runs `body` while another thread is in `wait`, which needs a held queue to go on.
fn beside(hold: harness::sim::Hold, wait: impl FnOnce() + Send, body: impl FnOnce() + Send) {
    thread::scope(|scope| {
        let waiter = scope.spawn(wait);
        thread::sleep(AMPLE);
        not_blocked("the work beside the wait", body);
        assert!(!waiter.is_finished());
        drop(hold);
    });
}

/// Has the thread that wakes futures wake one on GPU 1.
fn await_on(far: &Stream, nothing: &rocm_safe::hip::Function) {
    let hold = stall(far, nothing);
    blocked_by([hold], || pollster::block_on(far.into_future())).unwrap();
}

#[test]
fn a_wait_for_an_awaited_event_stalls_no_future() {
    for with_transfer in [false, true] {
        simulated().run(|| {
            let (nothing, [held, other]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
            let (far_nothing, [far]) = (kernel(gpu(1), "nothing"), streams(gpu(1)));
            let buffer = held.alloc_zeroed::<u8>(1).unwrap();
            let pinned = gpu(0).alloc_pinned(1).unwrap();
            let hold = stall(&held, &nothing);
            if with_transfer {
                let mut transfer = held.start_copy_to_host(&buffer, pinned).unwrap();
                poll_once(&mut transfer);
                return beside(hold, || drop(transfer), || await_on(&far, &far_nothing));
            }
            let event = held.record_event().unwrap();
            let mut future = (&event).into_future();
            poll_once(&mut future);
            let others = || {
                await_on(&far, &far_nothing);
                assert!(!event.is_complete().unwrap());
                poll_once(&mut (&event).into_future());
                other.wait_event(&event).unwrap();
                assert!(!other.is_complete().unwrap());
            };
            beside(hold, || event.synchronize().unwrap(), others);
            pollster::block_on(future).unwrap();
        });
    }
}

#[test]
fn of_a_streams_idle_futures_only_the_oldest_is_asked_about() {
    // HIP's own log names each call.
    let setup = simulated()
        .env("AMD_LOG_LEVEL", "3")
        .env("AMD_LOG_MASK", "1");
    let output = setup.output(|| {
        let (nothing, [held]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let hold = stall(&held, &nothing);
        let mut futures: Vec<_> = (0..30).map(|_| (&held).into_future()).collect();
        futures.iter_mut().for_each(poll_once);
        eprintln!("[marker]");
        thread::sleep(AMPLE);
        eprintln!("[marker]");
        drop(hold);
        for future in futures {
            pollster::block_on(future).unwrap();
        }
    });
    let output = output.unwrap();
    harness::stdout(&output);
    let log = String::from_utf8_lossy(&output.stderr);
    let asked: BTreeSet<_> = (log.split("[marker]").nth(1).unwrap().lines())
        .filter_map(|line| Some(line.split_once("hipEventQuery (")?.1.split_once(" )")?.0))
        .collect();
    assert!(asked.len() <= 1, "{asked:?}");
}

#[test]
fn letting_go_of_a_held_stream_blocks_no_call() {
    for case in ["fill", "a pool's buffer", "a completion", "an event"] {
        simulated().run(|| {
            let (nothing, [held, other]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
            let mut buffer = held.alloc_zeroed::<u32>(1).unwrap();
            let pool = gpu(0).create_pool().unwrap();
            let pooled = pool.alloc::<u32>(&held, 1).unwrap();
            if case != "fill" {
                other.fill(&mut buffer, 1).unwrap();
                other.synchronize().unwrap();
            }
            let hold = stall(&held, &nothing);
            let (future, event) = ((&held).into_future(), held.record_event().unwrap());
            let mut holders: Vec<(&str, Box<dyn Send>)> = vec![
                ("the stream", Box::new(held)),
                ("a pool's buffer", Box::new(pooled)),
                ("a completion", Box::new(future)),
                ("an event", Box::new(event)),
            ];
            holders.sort_by_key(|(name, _)| *name == case);
            not_blocked(case, || {
                drop(holders);
                other.fill(&mut buffer, 2).unwrap();
            });
            drop(hold);
            assert_eq!(other.download(&buffer).unwrap(), [2]);
        });
    }
}

#[test]
fn copies_within_host_memory_do_not_block() {
    simulated().run(|| {
        let (nothing, [stream]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let managed = || stream.alloc_managed::<u64>(8).unwrap();
        let [mut from, mut to, mut wide, mut tile, mut staged] = [(); 5].map(|()| managed());
        from.host_slice_mut()
            .unwrap()
            .copy_from_slice(&[1, 2, 3, 4, 5, 6, 7, 8]);
        let pinned = gpu(0).register(vec![9u64; 8]).unwrap();
        let hold = stall(&stream, &nothing);
        let transfer = not_blocked("a copy", || {
            stream.copy(&from, &mut to).unwrap();
            stream.fill(&mut wide, 0x0102_0304_0506_0708).unwrap();
            let shape = Rectangle::new(2, 2).with_source_pitch(4);
            let shape = shape.with_destination_pitch(3);
            stream.copy_2d(&from, &mut tile, shape).unwrap();
            stream.start_copy_to_device(pinned, &mut staged).unwrap()
        });
        blocked_by([hold], || transfer.wait().unwrap());
        assert_eq!(to.host_slice().unwrap(), [1, 2, 3, 4, 5, 6, 7, 8]);
        assert_eq!(wide.host_slice().unwrap(), [0x0102_0304_0506_0708; 8]);
        assert_eq!(tile.host_slice().unwrap(), [1, 2, 0, 5, 6, 0, 0, 0]);
        assert_eq!(staged.host_slice().unwrap(), [9; 8]);
    });
}

#[test]
fn a_copy_within_host_memory_may_be_larger_than_what_it_goes_through() {
    harness::any_gpu().run(|| {
        let [stream] = streams(gpu(0));
        let [mut from, mut to] = [(); 2].map(|()| stream.alloc_managed((1 << 20) + 5).unwrap());
        (from.host_slice_mut().unwrap().iter_mut().zip(0u32..)).for_each(|(x, n)| *x = n);
        stream.copy(&from, &mut to).unwrap();
        assert!(from.host_slice().unwrap() == to.host_slice().unwrap());
    });
}

#[test]
fn a_held_copy_or_wait_blocks_no_other_call_on_its_stream() {
    for case in ["download", "upload", "synchronize", "free", "rectangle"] {
        simulated().run(|| {
            let (nothing, [stream]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
            let [mut copied, mut filled] = [(); 2].map(|()| stream.alloc_zeroed::<u8>(4).unwrap());
            let hold = stall(&stream, &nothing);
            let copy = || match case {
                "download" => drop(stream.download(&copied).unwrap()),
                "synchronize" => stream.synchronize().unwrap(),
                "free" => drop(copied),
                "upload" => stream.copy_to_device(&[1; 4], &mut copied).unwrap(),
                _ => (stream.copy_2d_to_host(&copied, &mut [0; 4], Rectangle::new(2, 2))).unwrap(),
            };
            beside(hold, copy, || {
                poll_once(&mut (&stream).into_future());
                stream.fill(&mut filled, 1).unwrap();
                assert!(!stream.is_complete().unwrap());
            });
        });
    }
}

#[test]
#[ignore = "slow"]
fn a_wait_for_one_gpu_blocks_nothing_on_another() {
    for case in ["pinned", "managed", "graph", "module", "synchronize"] {
        simulated().run(|| {
            let (nothing, [held, idle]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
            let [far] = streams(gpu(1));
            let dropped: Box<dyn Send> = match case {
                "pinned" => Box::new(gpu(0).alloc_pinned::<u8>(1).unwrap()),
                "managed" => Box::new(idle.alloc_managed::<u8>(1).unwrap()),
                "graph" => Box::new(gpu(0).capture(|_| Ok(())).unwrap()),
                "module" => Box::new(module(gpu(0))),
                _ => Box::new(()),
            };
            idle.synchronize().unwrap();
            let hold = stall(&held, &nothing);
            let wait = || match case {
                "synchronize" => gpu(0).synchronize().unwrap(),
                _ => drop(dropped),
            };
            beside(hold, wait, || {
                let mut buffer = far.alloc::<u8>(1).unwrap();
                let mut graph = gpu(1).capture(|s| s.fill(&mut buffer, 3)).unwrap();
                // SAFETY: the graph has no kernel, and nothing else uses its buffer.
                unsafe { graph.launch(&far) }.unwrap();
                assert_eq!(far.download(&buffer).unwrap(), [3]);
            });
        });
    }
}

#[test]
fn drops_in_callbacks_share_one_thread_which_a_held_gpu_does_not_stop() {
    simulated().run(|| {
        let (nothing, [held]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let [far] = streams(gpu(1));
        let stuck: Vec<_> = (0..1000).map(|_| held.alloc::<u8>(1).unwrap()).collect();
        let large = far.alloc::<u8>(1 << 30).unwrap();
        let free = || gpu(1).memory_info().unwrap().free_bytes();
        let (before, threads) = (free(), count_in_proc("task"));
        let allocations = harness::sim::stats().allocations;

        let hold = stall(&held, &nothing);
        let (sender, receiver) = mpsc::channel();
        let callback = move || {
            drop((stuck, large));
            sender.send(()).unwrap();
        };
        far.add_callback(callback).unwrap();
        receiver.recv().unwrap();
        eventually("GPU 1's memory is freed", || free() >= before + (1 << 30));
        // HIP may start a thread or two for the callback.
        assert!(count_in_proc("task") <= threads + 4);
        drop(hold);
        let freed = || harness::sim::stats().allocations < allocations - 900;
        eventually("GPU 0's memory is freed", freed);
    });
}
