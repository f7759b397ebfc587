//! The caching allocator.

use harness::sim;
use rocm_safe::Error;
use rocm_safe::hip::{MemoryPool, Stream, sys};

use crate::support::*;

const MIB: usize = 1 << 20;

fn with_pool(test: impl FnOnce(MemoryPool)) {
    simulated().run(|| test(gpu(0).create_pool().unwrap()));
}

#[test]
fn a_pool_keeps_memory_until_it_is_trimmed() {
    with_pool(|pool| {
        let ([stream], [far]) = (streams(gpu(0)), streams(gpu(1)));
        let buffer = pool.alloc_zeroed::<u32>(&stream, 1 << 12).unwrap();
        assert_eq!(pool.used_bytes().unwrap(), 1 << 14);
        assert_eq!(stream.download(&buffer).unwrap(), [0; 1 << 12]);
        drop(buffer);
        stream.synchronize().unwrap();
        assert_eq!(pool.used_bytes().unwrap(), 0);
        assert!(pool.reserved_bytes().unwrap() >= 1 << 14);
        pool.trim_to(0).unwrap();
        assert_eq!(pool.reserved_bytes().unwrap(), 0);

        refused(pool.alloc::<u8>(&far, 1), "the pool is on GPU 0");
        refused(pool.alloc::<u64>(&stream, (1 << 61) + 1), "overflow");
        let huge = pool.alloc::<u8>(&stream, 1 << 40);
        assert!(matches!(huge, Err(Error::OutOfMemory(_))), "{huge:?}");
        assert!(pool.alloc::<u8>(&stream, 0).unwrap().is_empty());
        let last = pool.alloc_zeroed::<u8>(&stream, 1).unwrap();
        drop(pool);
        assert_eq!(stream.download(&last).unwrap(), [0]);
    });
}

#[test]
fn a_drop_blocks_nobody_yet_reuse_waits_for_both_readers() {
    for reversed in [false, true] {
        with_pool(|pool| {
            let (nothing, [first, second, home]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
            let mut buffer = pool.alloc::<u32>(&home, 4).unwrap();
            home.copy_to_device(&[1; 4], &mut buffer).unwrap();
            let mut copies = [&first, &second].map(|stream| stream.alloc::<u32>(4).unwrap());
            let mut holds = [&first, &second].map(|stream| stall(stream, &nothing));
            first.copy(&buffer, &mut copies[0]).unwrap();
            second.copy(&buffer, &mut copies[1]).unwrap();
            drop(buffer);
            let _reused = pool.alloc_zeroed::<u32>(&home, 4).unwrap();
            holds.rotate_left(reversed.into());
            blocked_by(holds, || home.synchronize().unwrap());
            for copy in &copies {
                assert_eq!(home.download(copy).unwrap(), [1; 4]);
            }
        });
    }
}

#[test]
fn waiting_for_an_older_event_does_not_hand_over_memory_in_use() {
    with_pool(|pool| {
        let (nothing, [first, second]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let mut buffer = pool.alloc::<u32>(&first, 4).unwrap();
        first.copy_to_device(&[1; 4], &mut buffer).unwrap();
        let mut copy = first.alloc::<u32>(4).unwrap();
        let older = first.record_event().unwrap();
        let hold = stall(&first, &nothing);
        first.copy(&buffer, &mut copy).unwrap();
        drop(buffer);
        second.wait_event(&older).unwrap();
        let _zeros = pool.alloc_zeroed::<u32>(&second, 4).unwrap();
        second.synchronize().unwrap();
        drop(hold);
        assert_eq!(first.download(&copy).unwrap(), [1; 4]);
    });
}

#[test]
fn a_busy_stream_splits_and_merges_its_blocks_and_others_get_them_once_it_is_done() {
    with_pool(|pool| {
        let (nothing, [busy, other]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let hold = stall(&busy, &nothing);
        not_blocked("reuse", || {
            drop(pool.alloc::<u8>(&busy, 8 * MIB).unwrap());
            let [a, b, c, d] = [(); 4].map(|()| pool.alloc::<u8>(&busy, 2 * MIB).unwrap());
            drop((a, c, b, d));
            drop(pool.alloc::<u8>(&busy, 8 * MIB).unwrap());
        });
        assert_eq!(pool.reserved_bytes().unwrap(), 8 * MIB);
        drop(hold);
        busy.synchronize().unwrap();
        let _large = pool.alloc::<u8>(&other, 6 * MIB).unwrap();
        assert_eq!(pool.reserved_bytes().unwrap(), 8 * MIB);
        assert_eq!(pool.peak_used_bytes().unwrap(), 8 * MIB);

        #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C, align(4096))]
        struct Page([u8; 4096]);
        let _small = pool.alloc::<u8>(&other, 1).unwrap();
        let page = pool.alloc::<Page>(&other, 1).unwrap();
        assert!(page.device_ptr(&other).unwrap().is_aligned());
    });
}

#[test]
fn cached_memory_is_given_back_before_any_allocation_fails() {
    with_pool(|pool| {
        let (nothing, [first, second]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let most = gpu(0).memory_info().unwrap().free_bytes() / 3 * 2;
        let hold = stall(&first, &nothing);
        drop(pool.alloc::<u8>(&first, most).unwrap());
        // Only the busy stream's block has room.
        blocked_by([hold], || drop(pool.alloc::<u8>(&second, most).unwrap()));
        drop(pool.alloc::<u8>(&second, most + 4 * MIB).unwrap());
        let other = gpu(0).create_pool().unwrap();
        drop(other.alloc::<u8>(&first, most).unwrap());
        assert_eq!(pool.reserved_bytes().unwrap(), 0);
        let _plain = first.alloc::<u8>(most).unwrap();
        assert_eq!(other.reserved_bytes().unwrap(), 0);
    });
}

#[test]
fn a_threshold_and_the_pools_drop_give_memory_back_without_blocking() {
    with_pool(|pool| {
        let (nothing, [stream]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let before = sim::stats().bytes;
        let held = || sim::stats().bytes.saturating_sub(before) as usize / (16 * MIB);
        pool.set_release_threshold(16 * MIB).unwrap();
        let buffers = [(); 3].map(|()| pool.alloc::<u8>(&stream, 16 * MIB).unwrap());
        let hold = stall(&stream, &nothing);
        not_blocked("the drops", || drop(buffers));
        assert_eq!((pool.reserved_bytes().unwrap(), held()), (16 * MIB, 3));
        drop(hold);
        eventually("two are freed", || held() == 1);
        drop(pool);
        assert_eq!(held(), 0);
    });
}

#[test]
fn streams_that_come_and_go_do_not_make_it_grow() {
    with_pool(|pool| {
        let hip = sys::load().unwrap();
        for _ in 0..10 {
            let stream = gpu(0).create_stream().unwrap();
            let mut scratch = pool.alloc::<u8>(&stream, 2 * MIB).unwrap();
            stream.fill(scratch.slice_mut(..1).unwrap(), 1).unwrap();
            drop(scratch);
            stream.synchronize().unwrap();

            let mut raw = std::ptr::null_mut();
            // SAFETY: the stream is destroyed after the value and the buffer that use it.
            unsafe {
                hip.hipStreamCreate(&mut raw).unwrap();
                let borrowed = Stream::borrow_raw(gpu(0), raw);
                let zeros = pool.alloc_zeroed::<u8>(&borrowed, 2).unwrap();
                assert_eq!(borrowed.download(&zeros).unwrap(), [0, 0]);
                drop((zeros, borrowed));
                hip.hipStreamDestroy(raw).unwrap();
            }
        }
        assert_eq!(pool.reserved_bytes().unwrap(), 4 * MIB);
    });
}

#[test]
fn a_temporary_that_was_filled_outside_the_capture_is_not_reused_in_it() {
    with_pool(|pool| {
        let [stream, outside] = streams(gpu(0));
        let mut out = stream.alloc::<u32>(1).unwrap();
        let graph = stream.capture(|stream| {
            let mut constant = pool.alloc::<u32>(stream, 1)?;
            outside.copy_to_device(&[7], &mut constant)?;
            stream.copy(&constant, &mut out)?;
            drop(constant);
            pool.alloc_zeroed::<u32>(stream, 1).map(drop)
        });
        let mut graph = graph.unwrap();
        for _ in 0..2 {
            // SAFETY: the graph has no kernel, and no other thread has its buffers.
            unsafe { graph.launch(&stream) }.unwrap();
            assert_eq!(stream.download(&out).unwrap(), [7]);
        }
    });
}
