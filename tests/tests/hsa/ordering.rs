//! The order of work, and what it keeps alive. A signal holds a queue back, so a missing wait
//! fails every time.

use std::ffi::c_void;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Waker};
use std::{mem, thread};

use harness::{any_gpu, sim};
use rocm_safe::hsa::{self, LaunchConfig, Queue, Signal};

use crate::support::*;

/// Holds the queue back until the signal is set to 0.
fn gate(mixer: &Mixer) -> Signal {
    let signal = Signal::new(1).unwrap();
    mixer.queue.wait_for(&signal).unwrap();
    signal
}

/// Asserts that `body` blocks until the gate opens.
fn blocks_on<R: Send>(gate: &Signal, body: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| {
        let thread = scope.spawn(body);
        thread::sleep(MOMENT);
        let was_blocked = !thread.is_finished();
        gate.store(0).unwrap();
        assert!(was_blocked);
        thread.join().unwrap()
    })
}

#[test]
fn queues_wait_for_each_other_only_where_they_conflict() {
    any_gpu().run(|| {
        let [a, b] = [(); 2].map(|()| Mixer::new(&gpu(0)));
        let [one, mut x, mut y] = [1, 0, 0].map(|value| a.upload(&[value]));

        // Two reads do not conflict, but a read follows a write.
        let held = gate(&a);
        a.mix(&one, &mut x, 1).unwrap();
        b.mix(&one, &mut y, 0).unwrap();
        b.queue.synchronize().unwrap();
        b.mix(&x, &mut y, 0).unwrap();
        assert_eq!(blocks_on(&held, || y.to_vec().unwrap()), [31 + 2]);

        // A write follows a read, and a write.
        let held = gate(&a);
        a.mix(&x, &mut y, 0).unwrap();
        b.mix(&one, &mut x, 0).unwrap();
        blocks_on(&held, || b.queue.synchronize().unwrap());
        let held = gate(&a);
        a.mix(&one, &mut x, 5).unwrap();
        b.mix(&one, &mut x, 6).unwrap();
        let expected = [0, 5, 6].into_iter().fold(2, |x, salt| mixed(1, x, salt));
        assert_eq!(blocks_on(&held, || x.to_vec().unwrap()), [expected]);
        assert_eq!(y.to_vec().unwrap(), [33 * 31 + 2]);

        // `b` needs a write from before a barrier of `a`, which `b` itself is to end.
        let held = gate(&a);
        a.mix(&one, &mut x, 0).unwrap();
        let later = gate(&a);
        b.mix(&x, &mut y, 0).unwrap();
        b.queue.decrement(&later).unwrap();
        blocks_on(&held, || a.queue.synchronize().unwrap());

        // A full queue waits, and can still be followed.
        let held = gate(&a);
        (1..a.queue.capacity()).for_each(|_| a.mix(&one, &mut x, 0).unwrap());
        b.mix(&x, &mut y, 0).unwrap();
        blocks_on(&held, || a.mix(&one, &mut x, 0).unwrap());
    });
}

#[test]
fn the_host_copies_and_batches_keep_the_order() {
    any_gpu().run(|| {
        let [a, b] = [(); 2].map(|()| Mixer::new(&gpu(0)));
        let mut shared = gpu(0).host_pool().unwrap().upload(&[1]).unwrap();
        shared.grant_access(&gpu(0)).unwrap();
        let mut x = a.upload(&[0]);

        let held = gate(&a);
        a.mix(&shared, &mut x, 0).unwrap();
        assert_eq!(*shared.host_slice().unwrap(), [1]);
        blocks_on(&held, || shared.host_slice_mut().unwrap()[0] = 2);
        assert_eq!(x.to_vec().unwrap(), [1]);

        let held = gate(&a);
        a.mix(&shared, &mut x, 0).unwrap();
        blocks_on(&held, || hsa::copy(&x, &mut shared).unwrap());
        assert_eq!(*shared.host_slice().unwrap(), [33]);

        let mut batch = b.queue.create_batch();
        let arguments = (&x, &mut shared, 0u32, 1u32);
        (batch.push(&b.function, LaunchConfig::new(1, 1), arguments)).unwrap();
        // SAFETY: the kernel takes these types, and uses one element.
        let submit = || unsafe { batch.submit() };
        let slice = shared.host_slice().unwrap();
        assert_refused(submit(), "InvalidState", "drop its slice");
        drop(slice);
        let held = gate(&a);
        a.mix(&shared, &mut x, 0).unwrap();
        submit().unwrap();
        let read = blocks_on(&held, || shared.to_vec().unwrap());
        assert_eq!(read, [mixed(mixed(33, 33, 0), 33, 0)]);
        mem::forget(shared.host_slice_mut());
        assert_refused(submit(), "InvalidState", "drop its slice");
    });
}

#[test]
fn a_queue_follows_a_copy_that_is_under_way() {
    simulated().run(|| {
        let mixer = Mixer::new(&gpu(0));
        let [five, mut x, mut y] = [5, 0, 0].map(|value| mixer.upload(&[value]));
        // The simulated GPU copies with a kernel.
        let hold = sim::hold_next();
        hsa::copy(&five, &mut x).unwrap();
        hold.wait_until_caught();
        drop(five);
        mixer.mix(&x, &mut y, 0).unwrap();
        assert!(!mixer.queue.synchronize_timeout(MOMENT).unwrap());
        drop(hold);
        assert_eq!(y.to_vec().unwrap(), [5]);
    });
}

#[test]
fn futures_are_woken() {
    any_gpu().run(|| {
        let mixer = Mixer::new(&gpu(0));
        let (held, done) = (gate(&mixer), Signal::new(2).unwrap());
        (0..2).for_each(|_| mixer.queue.decrement(&done).unwrap());
        let mut dropped = pin!((&done).into_future());
        let poll = dropped
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()));
        assert!(poll.is_pending());
        blocks_on(&held, || pollster::block_on(&done).unwrap());
        assert_eq!(done.load().unwrap(), 0);

        // Work that comes after the future was made is not waited for.
        let held = gate(&mixer);
        let future = (&mixer.queue).into_future();
        let later = gate(&mixer);
        blocks_on(&held, || pollster::block_on(future).unwrap());
        assert!(!mixer.queue.is_idle().unwrap());
        later.store(0).unwrap();
    });
}

#[test]
fn what_work_uses_outlives_it_and_is_then_freed() {
    simulated().run(|| {
        let round = |forgets: bool| {
            let mixer = Mixer::new(&gpu(0));
            let (input, mut out) = (mixer.upload(&[3]), mixer.upload(&[0]));
            let held = gate(&mixer);
            mixer.mix(&input, &mut out, 1).unwrap();
            let mut batch = mixer.queue.create_batch();
            let arguments = (&input, &mut out, 2u32, 1u32);
            (batch.push(&mixer.function, LaunchConfig::new(1, 1), arguments)).unwrap();
            // SAFETY: the kernel takes these types, and uses one element.
            unsafe { batch.submit() }.unwrap();
            mixer.queue.decrement(&Signal::new(1).unwrap()).unwrap();
            if forgets {
                mem::forget((mixer.queue.clone(), (&mixer.queue).into_future()));
            }
            // None of these blocks.
            drop((mixer, input, batch));
            let result = blocks_on(&held, || out.to_vec().unwrap());
            assert_eq!(result, [mixed(3, mixed(3, 0, 1), 2)]);
        };
        // A wait frees at once, even while the worker sleeps.
        let mixer = Mixer::new(&gpu(0));
        let (input, mut out) = (mixer.upload(&[3]), mixer.upload(&[0]));
        let held = gate(&mixer);
        mixer.mix(&input, &mut out, 1).unwrap();
        let before = sim::stats().allocations;
        drop((input, out));
        thread::sleep(MOMENT);
        assert_eq!(sim::stats().allocations, before);
        held.store(0).unwrap();
        mixer.queue.synchronize().unwrap();
        assert_eq!(sim::stats().allocations, before - 2);

        // The first leaves what the runtime keeps, and perhaps drops that are still to come.
        round(true);
        let before = sim::stats().allocations;
        (0..3).for_each(|_| round(false));
        eventually(|| sim::stats().allocations <= before);

        drop_on_the_event_thread(mixer.queue);
    });
}

/// The runtime needs that thread to destroy a queue.
fn drop_on_the_event_thread(queue: Queue) {
    static HAS_RETURNED: AtomicBool = AtomicBool::new(false);
    unsafe extern "C" fn run(queue: *mut c_void) {
        // SAFETY: it is the box below, and this runs once.
        drop(unsafe { Box::from_raw(queue.cast::<Queue>()) });
        HAS_RETURNED.store(true, Relaxed);
    }
    let (hsa, queue) = (hsa_sys::load().unwrap(), Box::into_raw(Box::new(queue)));
    // SAFETY: the runtime has started, and `run` takes this box.
    unsafe { hsa.hsa_amd_async_function(Some(run), queue.cast()) }.unwrap();
    eventually(|| HAS_RETURNED.load(Relaxed));
}
