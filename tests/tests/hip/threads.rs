//! What may cross threads.

use std::thread;
use std::time::Instant;

use rocm_safe::hip::*;
use static_assertions::{assert_impl_all, assert_not_impl_any};

use crate::support::*;

assert_impl_all!(Device: Send, Sync, Copy);
assert_impl_all!(Properties: Send, Sync, Clone);
assert_impl_all!(Stream: Send, Sync, Clone);
assert_impl_all!(Event: Send, Sync, Clone);
assert_impl_all!(Module: Send, Sync, Clone);
assert_impl_all!(Function: Send, Sync, Clone);
assert_impl_all!(PreparedLaunch: Send, Sync, Clone);
assert_impl_all!(MemoryPool: Send, Sync, Clone);
assert_impl_all!(Program: Send, Sync, Clone);
assert_impl_all!(Compiled: Send, Sync, Clone);
assert_impl_all!(Graph: Send, Sync);
assert_impl_all!(Completion: Send, Sync, Unpin);
assert_impl_all!(Transfer<f32>: Send, Sync, Unpin);
assert_impl_all!(DeviceBuffer<f32>: Send, Sync);
assert_impl_all!(ManagedBuffer<f32>: Send, Sync);
assert_impl_all!(PinnedBuffer<f32>: Send, Sync);
assert_impl_all!(DeviceView<'static, f32>: Send, Sync, Copy);
assert_impl_all!(DeviceViewMut<'static, f32>: Send, Sync);
assert_not_impl_any!(DeviceViewMut<'static, f32>: Clone);
assert_not_impl_any!(DeviceBuffer<f32>: Clone);

#[test]
fn threads_share_a_function_and_write_halves_of_one_buffer() {
    simulated().run(|| {
        harness::sim::jitter(1);
        let (mix, pair) = (kernel(gpu(0), "mix"), streams::<2>(gpu(0)));
        let input = pair[0].upload(&[1u32; 8]).unwrap();
        let mut out = pair[0].alloc_zeroed::<u32>(16).unwrap();
        let (head, tail) = out.split_at_mut(8).unwrap();
        thread::scope(|scope| {
            for (k, mut half) in [(0u32, head), (1, tail)] {
                let (mix, pair, input) = (&mix, &pair, &input);
                scope.spawn(move || {
                    for round in 0..200 {
                        let stream = &pair[round / (k as usize + 1) % 2];
                        // SAFETY: the kernel reads and writes eight elements.
                        unsafe { mix.launch(stream, threads(8), (input, &mut half, k, 8u32)) }
                            .unwrap();
                    }
                });
            }
        });
        let after = |k: u32| (0..200).fold(0u32, |x, _| x.wrapping_mul(3).wrapping_add(1 + k));
        assert_eq!(
            pair[1].download(&out).unwrap(),
            [[after(0); 8], [after(1); 8]].concat()
        );
    });
}

/// Unguarded, HIP crashes on this within a second or two.
#[test]
#[ignore = "slow"]
fn freeing_pinned_or_managed_memory_spares_another_threads_new_buffer() {
    simulated().run(|| {
        let ([stream], [other]) = (streams(gpu(0)), streams(gpu(1)));
        let device = || drop(stream.alloc::<u32>(8).unwrap());
        let pinned = || assert_eq!(gpu(1).alloc_pinned::<u32>(8).unwrap()[..], [0; 8]);
        let managed = || assert_eq!(other.alloc_managed::<u32>(8).unwrap().len(), 8);
        let start = Instant::now();
        let repeat = |work: &dyn Fn()| {
            while start.elapsed().as_secs() < 3 {
                work();
            }
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| repeat(&device));
                scope.spawn(|| repeat(&pinned));
            }
            repeat(&managed);
        });
        let buffer = stream.upload(&[7u32; 8]).unwrap();
        assert_eq!(stream.download(&buffer).unwrap(), [7; 8]);
    });
}
