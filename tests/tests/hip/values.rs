//! Semaphores, and the values that streams write and wait for.

use std::thread;

use rocm_safe::hip::{Condition, WaitMode};
use rocm_safe::trace::Session;

use crate::support::*;

#[test]
fn a_stream_waits_until_its_condition_holds() {
    const TOP: u64 = 1 << 63;
    harness::any_gpu().run(|| {
        let [stream] = streams(gpu(0));
        let (gate, passed) = (gpu(0).create_semaphore(0), gpu(0).create_semaphore(0));
        let (gate, passed) = (gate.unwrap(), passed.unwrap());
        for (condition, unmet, met) in [
            (Condition::AtLeast(5 << 32), (5 << 32) - 1, 6 << 32),
            (Condition::AtLeast(TOP), 1, TOP),
            (Condition::Equal(5), 5 + (1 << 32), 5),
            (Condition::AnySet(6), 9, 4),
            (Condition::AnyClear(6), 6, !2),
        ] {
            gate.store(unmet).unwrap();
            passed.store(0).unwrap();
            stream.wait_value(&gate, condition).unwrap();
            stream.write_value(&passed, met).unwrap();
            thread::sleep(AMPLE);
            assert_eq!(passed.load().unwrap(), 0, "{condition:?}");
            gate.store(met).unwrap();
            eventually(&format!("{condition:?}"), || passed.load().unwrap() == met);
        }

        // The simulator has no caches, so only the call shows the fence after a wait.
        let session = Session::start("hip_api").unwrap();
        stream.wait_value(&gate, Condition::AtLeast(0)).unwrap();
        let trace = session.stop().unwrap();
        let calls = trace.records().iter().map(|call| call.name());
        let mut later = calls.skip_while(|&name| name != "hipStreamWaitValue64");
        assert!(later.any(|name| name == "hipEventRecord"));

        let capture = stream.capture(|stream| {
            invalid_state(stream.write_value(&gate, 1), "cannot be captured");
            invalid_state(
                stream.wait_value(&gate, Condition::Equal(1)),
                "cannot be captured",
            );
            Ok::<_, rocm_safe::Error>(())
        });
        drop(capture);

        for mode in [WaitMode::Sleep, WaitMode::Automatic, WaitMode::Spin] {
            gpu(0).set_wait_mode(mode).unwrap();
            assert_eq!(gpu(0).wait_mode().unwrap(), mode);
        }
    });
}

#[test]
fn another_gpu_may_write_later_and_a_drop_neither_blocks_nor_frees_early() {
    simulated().run(|| {
        let ([waiter], [writer]) = (streams(gpu(0)), streams(gpu(1)));
        let nothing = kernel(gpu(1), "nothing");
        let files = count_in_proc("fd");
        let semaphore = gpu(0).create_semaphore(0).unwrap();
        let hold = stall(&writer, &nothing);
        waiter.wait_value(&semaphore, Condition::Equal(1)).unwrap();
        writer.write_value(&semaphore, 1).unwrap();
        let handle = semaphore.share();
        not_blocked("the drop", || drop(semaphore));
        blocked_by([hold], || waiter.synchronize()).unwrap();
        eventually("the page is freed", || count_in_proc("fd") == files);
        invalid_state(gpu(0).open_semaphore(&handle), "is gone");
        // The descriptor's number now belongs to another semaphore.
        let next = gpu(0).create_semaphore(0).unwrap();
        invalid_state(gpu(0).open_semaphore(&handle), "is gone");

        // The process exits with a wait in flight, which a callback ends.
        let gate = next.clone();
        let open = move || {
            thread::sleep(AMPLE);
            gate.store(1).unwrap();
        };
        writer.add_callback(open).unwrap();
        waiter.wait_value(&next, Condition::Equal(1)).unwrap();
        std::mem::forget((waiter, writer, nothing));
    });
}
