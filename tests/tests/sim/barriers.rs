//! Barrier packets, written straight into an HSA queue.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering::Release};

use hsa_sys::{hsa_agent_t, hsa_signal_condition_t, hsa_signal_t, hsa_status_t, hsa_wait_state_t};

const AND: u64 = 3;
const OR: u64 = 5;
/// A vendor packet of format 2.
const VALUE: u64 = 2 << 16;
const AT_LEAST: u64 = 3;

/// CPUs come first, so the last agent is a GPU.
unsafe extern "C" fn keep(agent: hsa_agent_t, last: *mut c_void) -> hsa_status_t {
    // SAFETY: the test passes a pointer to an agent.
    unsafe { *last.cast() = agent };
    hsa_status_t::HSA_STATUS_SUCCESS
}

#[test]
fn barriers_wait_for_their_signals() {
    // SAFETY: every pointer is valid for its call, and the packets fit the queue's ring.
    harness::on("mi210x2").run(|| unsafe {
        let hsa = hsa_sys::load().unwrap();
        let check = |status: Result<hsa_status_t, _>| {
            assert_eq!(status.ok(), Some(hsa_status_t::HSA_STATUS_SUCCESS))
        };
        let (mut gpu, mut queue) = (hsa_agent_t { handle: 0 }, null_mut());
        check(hsa.hsa_init());
        check(hsa.hsa_iterate_agents(Some(keep), (&raw mut gpu).cast()));
        check(hsa.hsa_queue_create(gpu, 64, 0, None, null_mut(), 0, 0, &mut queue));
        let [a, b, done] = [1, 1, 3].map(|value| {
            let mut signal = hsa_signal_t { handle: 0 };
            check(hsa.hsa_signal_create(value, 0, null_mut(), &mut signal));
            signal
        });
        let packets = [
            [OR, a.handle, b.handle, 0, 0, 0, 0, done.handle],
            [AND, a.handle, b.handle, 0, 0, 0, 0, done.handle],
            [VALUE, a.handle, 0x20, 0xf0, AT_LEAST, 0, 0, done.handle],
        ];
        hsa.hsa_queue_store_write_index_screlease(queue, 3).unwrap();
        for (index, word) in packets.as_flattened().iter().enumerate().rev() {
            AtomicU64::from_ptr((*queue).base_address.cast::<u64>().add(index))
                .store(*word, Release);
        }
        hsa.hsa_signal_store_screlease((*queue).doorbell_signal, 2)
            .unwrap();

        for (signal, value, left) in [(a, 1, 3), (b, 0, 2), (a, 0, 1), (a, 0x11f, 1), (a, 0x20, 0)]
        {
            hsa.hsa_signal_store_screlease(signal, value).unwrap();
            let (below, blocked) = (
                hsa_signal_condition_t::HSA_SIGNAL_CONDITION_LT,
                hsa_wait_state_t::HSA_WAIT_STATE_BLOCKED,
            );
            hsa.hsa_signal_wait_scacquire(done, below, left + 1, u64::MAX, blocked)
                .unwrap();
            // Time for a barrier to pass that should not.
            std::thread::sleep(std::time::Duration::from_millis(10));
            assert_eq!(hsa.hsa_signal_load_scacquire(done).unwrap(), left);
        }
    });
}
