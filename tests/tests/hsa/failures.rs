//! A kernel traps, and the runtime's callback tells us.

use std::time::Duration;

use rocm_safe::hsa::{self, LaunchConfig, Signal};

use crate::support::*;

/// `HSA_STATUS_ERROR_EXCEPTION`.
const EXCEPTION: u32 = 0x1016;

#[test]
fn a_queues_error_reaches_all_that_depends_on_it_and_nothing_else() {
    simulated().env("ROCM_SIM_REPORT_TRAPS", "1").run(|| {
        let gpu = gpu(0);
        let [failing, follower, last, bystander] = [(); 4].map(|()| Mixer::new(&gpu));
        let [mut one, mut lost, mut next, mut fine] = [1, 0, 0, 0].map(|it| failing.upload(&[it]));
        let [start, end, relayed, other] = [(); 4].map(|()| Signal::new(1).unwrap());
        let trap = executable(&gpu).function("trap").unwrap();

        failing.queue.wait_for(&start).unwrap();
        failing.mix(&one, &mut fine, 0).unwrap();
        let config = LaunchConfig::new(1, 1);
        // SAFETY: the kernel takes these types, and uses one element.
        unsafe { failing.queue.dispatch(&trap, config, (&one, &mut lost)) }.unwrap();
        failing.queue.decrement(&end).unwrap();
        follower.mix(&lost, &mut next, 0).unwrap();
        follower.queue.decrement(&relayed).unwrap();
        last.queue.wait_for(&relayed).unwrap();
        bystander.queue.wait_for_any(&[&end, &other]).unwrap();
        start.store(0).unwrap();

        assert_refused(
            last.queue.synchronize(),
            "Call",
            "this one waits for has failed",
        );
        let error = pollster::block_on(&failing.queue).unwrap_err();
        assert_eq!(error.status().unwrap().code(), EXCEPTION, "{error}");
        for result in [
            failing.queue.is_idle().map(drop),
            failing.mix(&one, &mut fine, 0),
            end.wait(),
            lost.to_vec().map(drop),
            hsa::copy(&lost, &mut fine),
            bystander.mix(&lost, &mut fine, 0),
        ] {
            assert_refused(result, "Call", "the queue has failed");
        }
        assert_refused(next.to_vec(), "Call", "has failed");

        assert!(!bystander.queue.synchronize_timeout(MOMENT).unwrap());
        other.store(0).unwrap();
        bystander.mix(&one, &mut fine, 0).unwrap();
        assert_eq!(fine.to_vec().unwrap(), [32]);

        // A signal that is set anew is as good as new.
        end.store(1).unwrap();
        assert!(!end.wait_timeout(Duration::ZERO).unwrap());
        bystander.queue.wait_for(&end).unwrap();
        assert!(!bystander.queue.is_idle().unwrap());
        let helper = gpu.create_queue(64).unwrap();
        helper.decrement(&end).unwrap();
        end.wait().unwrap();
        bystander.queue.synchronize().unwrap();

        // What it only read can be written once it is gone, and what it lost stays lost.
        assert_refused(hsa::copy_from_host(&[2], &mut one), "Call", "has failed");
        drop((failing, follower, last));
        hsa::copy_from_host(&[2], &mut one).unwrap();
        assert_refused(lost.to_vec(), "Call", "has failed");
        assert_refused(bystander.mix(&lost, &mut fine, 0), "Call", "has failed");
    });
}
