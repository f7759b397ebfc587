//! Exit and fork.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use harness::sim;
use rocm_safe::hsa::{Buffer, Signal};

use crate::support::*;

#[test]
fn an_exit_waits_for_the_queues_and_then_refuses_calls() {
    static KEPT: Mutex<Option<(Mixer, Buffer<u32>)>> = Mutex::new(None);
    static BEFORE: AtomicU64 = AtomicU64::new(0);
    extern "C" fn at_exit() {
        let (mixer, x) = KEPT.lock().unwrap().take().unwrap();
        println!("{} ran", sim::stats().dispatches - BEFORE.load(Relaxed));
        println!(
            "{}; {}",
            mixer.queue.synchronize().unwrap_err(),
            x.to_vec().unwrap_err()
        );
    }
    let output = simulated().output(|| {
        // SAFETY: the handler takes nothing.
        unsafe { libc::atexit(at_exit) };
        let mixer = Mixer::new(&gpu(0));
        let (one, mut x) = (mixer.upload(&[1]), mixer.upload(&[0]));
        BEFORE.store(sim::stats().dispatches, Relaxed);
        let hold = sim::hold_next();
        (0..10).for_each(|_| mixer.mix(&one, &mut x, 0).unwrap());
        // Neither a thread nor a queue that waits for ever holds the exit up.
        let never = Signal::new(1).unwrap();
        mixer.queue.wait_for(&never).unwrap();
        mixer.mix(&one, &mut x, 0).unwrap();
        thread::spawn(move || never.wait());
        thread::spawn(move || (thread::sleep(5 * MOMENT), drop(hold)));
        *KEPT.lock().unwrap() = Some((mixer, x));
    });
    let expected = "10 ran\nthe process is exiting; the process is exiting";
    let printed = harness::stdout(&output.unwrap());
    assert!(printed.contains(expected), "{printed}");
}

#[test]
fn a_forked_child_gets_errors_and_may_drop() {
    simulated().run(|| {
        let (mixer, gate) = (Mixer::new(&gpu(0)), Signal::new(1).unwrap());
        let (one, mut x) = (mixer.upload(&[1]), mixer.upload(&[0]));
        let shared = gpu(0).host_pool().unwrap().upload(&[1]).unwrap();
        let mut other = gpu(0).host_pool().unwrap().upload(&[2]).unwrap();
        let mut guard = other.host_slice_mut().unwrap();
        let slice: &mut [i32] = &mut guard;
        mixer.queue.wait_for(&gate).unwrap();
        mixer.mix(&one, &mut x, 0).unwrap();
        // SAFETY: the child ends with `_exit`.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let results = [
                mixer.mix(&one, &mut x, 0),
                mixer.queue.synchronize(),
                gate.store(0),
                x.to_vec().map(drop),
                shared.host_slice().map(drop),
            ];
            let is_inherited = std::mem::replace(&mut slice[0], 3) == 2;
            drop((mixer, gate, one, x, shared));
            let is_refused = |it: &rocm_safe::Result<()>| format!("{it:?}").contains("forked");
            // SAFETY: it takes only a number.
            unsafe { libc::_exit(i32::from(!is_inherited || !results.iter().all(is_refused))) };
        }
        let mut status = -1;
        // SAFETY: the pointer is to a local.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!((status, slice[0]), (0, 2));
        gate.store(0).unwrap();
        assert_eq!(x.to_vec().unwrap(), [1]);
    });
}
