//! Stream-ordered allocation.

use rocm_safe::Error;
use rocm_safe::hip::{self, MemoryPool};

use crate::support::*;

/// HIP 5.7 has pools turned off, and must say so.
fn with_pool(test: impl FnOnce(MemoryPool)) {
    simulated().run(|| {
        let pool = gpu(0).create_pool();
        if hip::version().unwrap().major() == 5 {
            assert!(pool.unwrap_err().is_not_supported());
        } else {
            test(pool.unwrap());
        }
    });
}

#[test]
fn a_pool_keeps_memory_until_it_is_trimmed() {
    with_pool(|pool| {
        let ([stream], [far]) = (streams(gpu(0)), streams(gpu(1)));
        pool.set_release_threshold(usize::MAX).unwrap();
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
