//! Streams, events, callbacks and futures.

use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context, Waker};
use std::thread::sleep;
use std::time::Duration;

use rocm_safe::hip::{self, EventFlags, Priority, StreamFlags};

use crate::support::*;

#[test]
fn flags_and_priorities_come_back() {
    harness::any_gpu().run(|| {
        for priority in [Priority::Low, Priority::Normal, Priority::High] {
            for flags in [StreamFlags::empty(), StreamFlags::NON_BLOCKING] {
                let stream = gpu(0).create_stream_with(flags, priority).unwrap();
                assert_eq!(
                    (stream.flags().unwrap(), stream.priority().unwrap()),
                    (flags, priority)
                );
            }
        }
        let null = gpu(0).default_stream();
        assert_eq!(null, gpu(0).default_stream());
        assert_eq!(null.flags().unwrap(), StreamFlags::empty());
        assert_eq!(null.priority().unwrap(), Priority::Normal);
        let unknown = StreamFlags::from_bits_retain(64);
        refused(
            gpu(0).create_stream_with(unknown, Priority::Low),
            "hipStreamCreate",
        );
        refused(
            null.record_event_with(EventFlags::from_bits_retain(1 << 29)),
            "unknown flag",
        );
    });
}

#[test]
fn events_time_the_work_between_them() {
    simulated().run(|| {
        let (nothing, [stream], [far]) =
            (kernel(gpu(0), "nothing"), streams(gpu(0)), streams(gpu(1)));
        let start = stream.record_event().unwrap();
        let hold = stall(&stream, &nothing);
        let end = stream.record_event_with(EventFlags::BLOCKING_SYNC).unwrap();
        assert!(!end.is_complete().unwrap() && !stream.is_complete().unwrap());
        let time = blocked_by([hold], || end.duration_since(&start).unwrap());
        assert!(
            time >= AMPLE * 9 / 10 && time < Duration::from_secs(300),
            "{time:?}"
        );
        assert!(end.is_complete().unwrap());

        refused(start.duration_since(&end), "after the end");
        let untimed = stream
            .record_event_with(EventFlags::DISABLE_TIMING)
            .unwrap();
        refused(untimed.duration_since(&start), "no time");
        refused(
            far.record_event().unwrap().duration_since(&start),
            "no common clock",
        );
    });
}

#[test]
fn a_stream_waits_for_an_event_or_a_stream_of_another_gpu() {
    simulated().run(|| {
        let (nothing, [stream], [far]) =
            (kernel(gpu(0), "nothing"), streams(gpu(0)), streams(gpu(1)));
        let hold = stall(&stream, &nothing);
        far.wait_event(&stream.record_event().unwrap()).unwrap();
        blocked_by([hold], || far.synchronize().unwrap());

        let hold = stall(&stream, &nothing);
        far.wait_for(&stream).unwrap();
        blocked_by([hold], || gpu(1).synchronize().unwrap());
    });
}

#[test]
fn a_callback_runs_in_order_and_a_panic_stops_there() {
    simulated().run(|| {
        let (nothing, [stream]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let (sender, receiver) = mpsc::channel();
        let hold = stall(&stream, &nothing);
        for number in 0..3 {
            let sender = sender.clone();
            let callback = move || {
                sender.send(number).unwrap();
                assert_ne!(number, 1, "this panic is meant");
            };
            stream.add_callback(callback).unwrap();
        }
        sleep(AMPLE);
        assert!(receiver.try_recv().is_err());
        drop(hold);
        stream.synchronize().unwrap();
        assert_eq!(receiver.try_iter().collect::<Vec<_>>(), [0, 1, 2]);
    });
}

#[test]
fn a_callback_may_drop_anything_but_may_not_call_hip() {
    simulated().run(|| {
        let (nothing, [stream]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let buffer = stream.alloc::<u8>(1 << 30).unwrap();
        let free = gpu(0).memory_info().unwrap().free_bytes();
        let owned = (
            buffer,
            gpu(0).alloc_pinned::<u8>(1).unwrap(),
            module(gpu(0)),
        );
        let (sender, receiver) = mpsc::channel();
        let (hold, inner) = (stall(&stream, &nothing), stream.clone());
        let callback = move || {
            drop(owned);
            sender
                .send([inner.synchronize(), hip::devices().map(drop)])
                .unwrap();
        };
        stream.add_callback(callback).unwrap();
        drop(hold);
        for result in receiver.recv().unwrap() {
            invalid_state(result, "host callback");
        }
        // The drops go on elsewhere. Should they never happen, the child runs out of time.
        while gpu(0).memory_info().unwrap().free_bytes() < free + (1 << 30) {
            sleep(Duration::from_millis(1));
        }
    });
}

#[test]
fn futures_are_pending_until_the_work_ends() {
    simulated().run(|| {
        let (nothing, [stream]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let buffer = stream.upload(&[8u8; 3]).unwrap();
        let pinned = gpu(0).alloc_pinned(3).unwrap();

        let hold = stall(&stream, &nothing);
        blocked_by([hold], || pollster::block_on(async { (&stream).await })).unwrap();

        // A future that moves to another task wakes that one.
        let hold = stall(&stream, &nothing);
        let mut future = pin!(stream.record_event().unwrap().into_future());
        let mut first_task = Context::from_waker(Waker::noop());
        assert!(future.as_mut().poll(&mut first_task).is_pending());
        blocked_by([hold], || pollster::block_on(future)).unwrap();

        let hold = stall(&stream, &nothing);
        let transfer = stream.start_copy_to_host(&buffer, pinned).unwrap();
        assert_eq!(
            blocked_by([hold], || pollster::block_on(transfer)).unwrap()[..],
            [8; 3]
        );
    });
}

#[test]
fn a_held_future_does_not_delay_another() {
    simulated().run(|| {
        let (nothing, [held, free]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let _forever = stall(&held, &nothing);
        let mut stuck = pin!((&held).into_future());
        let mut task = Context::from_waker(Waker::noop());
        assert!(stuck.as_mut().poll(&mut task).is_pending());
        let hold = stall(&free, &nothing);
        blocked_by([hold], || pollster::block_on((&free).into_future())).unwrap();
        assert!(stuck.poll(&mut task).is_pending());
    });
}

#[test]
fn a_timed_wait_gives_up_on_held_work_and_sees_its_end() {
    simulated().run(|| {
        let (nothing, [stream]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let hold = stall(&stream, &nothing);
        let event = stream.record_event().unwrap();
        assert!(!stream.synchronize_timeout(AMPLE).unwrap());
        assert!(!event.synchronize_timeout(AMPLE / 60).unwrap());
        drop(hold);
        assert!(stream.synchronize_timeout(AMPLE * 1000).unwrap());
        assert!(event.synchronize_timeout(AMPLE * 1000).unwrap());
    });
}
