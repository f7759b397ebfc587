//! Buffers and copies.

use harness::any_gpu;
use rocm_safe::hsa::{self, Segment};

use crate::support::*;

#[test]
fn data_survives_every_kind_of_copy() {
    any_gpu().run(|| {
        let gpu = gpu(0);
        let pools = [gpu.local_pool().unwrap(), gpu.host_pool().unwrap()];
        for (from, to) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            for len in [0, 1, 4099] {
                let data: Vec<u8> = (0..len).map(|i| (i % 251) as u8 + 1).collect();
                let source = pools[from].upload(&data).unwrap();
                let mut copy = pools[to].alloc_zeroed::<u8>(len + 3).unwrap();
                source.grant_access(&gpu).unwrap();
                copy.grant_access(&gpu).unwrap();
                hsa::copy(&source, copy.slice_mut(1..=len).unwrap()).unwrap();
                drop(source);
                assert_eq!(copy.to_vec().unwrap(), [&[0], &data[..], &[0, 0]].concat());
            }
        }
        // More than goes through the host's buffer at once.
        let large: Vec<u64> = (0..(1 << 19) + 5).collect();
        assert!(pools[0].upload(&large).unwrap().to_vec().unwrap() == large);
        assert_eq!(
            pools[0].upload(&[(); 3]).unwrap().to_vec().unwrap().len(),
            3
        );
    });
}

#[test]
fn access_is_granted_and_misuse_is_refused() {
    simulated().run(|| {
        let (near, far, cpu) = (gpu(0), gpu(1), hsa::agents().unwrap().remove(0));
        let (pool, far_pool) = (near.local_pool().unwrap(), far.local_pool().unwrap());
        for pushes in [true, false] {
            let (x, mut y) = (pool.upload(&[1, 2]).unwrap(), far_pool.alloc(2).unwrap());
            assert_refused(hsa::copy(&x, &mut y), "InvalidArgument", "grant_access");
            if pushes {
                y.grant_access(&near)
            } else {
                x.grant_access(&far)
            }
            .unwrap();
            hsa::copy(&x, &mut y).unwrap();
            assert_eq!(y.to_vec().unwrap(), [1, 2]);
        }

        // A second grant keeps the first.
        let mut shared = near.host_pool().unwrap().upload(&[1]).unwrap();
        for agent in [&near, &far, &cpu] {
            shared.grant_access(agent).unwrap();
        }
        for mixer in [&near, &far].map(Mixer::new) {
            mixer.mix(&mixer.upload(&[2]), &mut shared, 3).unwrap();
        }
        assert_eq!(*shared.host_slice().unwrap(), [mixed(2, mixed(2, 1, 3), 3)]);

        let mut x = pool.alloc::<u32>(4).unwrap();
        assert_refused(
            x.grant_access(&cpu),
            "NotSupported",
            "copy through the host",
        );
        assert_refused(x.host_slice(), "InvalidArgument", "host_pool");
        assert_refused(x.slice(2..5), "InvalidArgument", "within 4 elements");
        assert_refused(
            x.slice(..=usize::MAX),
            "InvalidArgument",
            "within 4 elements",
        );
        assert_refused(
            hsa::copy_from_host(&[1], &mut x),
            "InvalidArgument",
            "1 elements",
        );
        assert_refused(
            hsa::copy_to_host(&x, &mut [0; 5]),
            "InvalidArgument",
            "the destination has 5",
        );
        for len in [1 << 40, usize::MAX / 8, usize::MAX] {
            assert_refused(pool.alloc::<u32>(len), "OutOfMemory", "no room");
        }
        let pools = near.memory_pools().unwrap();
        let lds = pools.iter().find(|pool| pool.segment() == Segment::Group);
        assert_refused(lds.unwrap().alloc::<u8>(1), "NotSupported", "Group");
        assert_refused(cpu.local_pool(), "NotSupported", "not a GPU");

        // A GPU can have more memory than its host.
        let large = pool.alloc::<u8>(256 << 20).unwrap();
        let mut limit = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: the pointers are to locals.
        let result = unsafe {
            libc::getrlimit(libc::RLIMIT_AS, &mut limit);
            libc::setrlimit(
                libc::RLIMIT_AS,
                &libc::rlimit {
                    rlim_cur: 0,
                    ..limit
                },
            );
            let result = large.to_vec().map(drop);
            libc::setrlimit(libc::RLIMIT_AS, &limit);
            result
        };
        assert_refused(result, "OutOfMemory", "the host has no room");
    });
}

#[test]
fn parts_of_one_buffer_go_into_copies_and_kernels() {
    simulated().run(|| {
        let (gpu, mixer) = (gpu(0), Mixer::new(&gpu(0)));
        for pool in [gpu.local_pool().unwrap(), gpu.host_pool().unwrap()] {
            let mut x = pool.upload(&[1u32, 2, 0, 0]).unwrap();
            x.grant_access(&gpu).unwrap();
            let (head, mut tail) = x.split_at_mut(2).unwrap();
            hsa::copy(&head, &mut tail).unwrap();
            let arguments = (head.slice(1..).unwrap(), &mut tail, 3u32, 1u32);
            // SAFETY: the kernel reads and writes one element.
            unsafe {
                mixer
                    .queue
                    .dispatch(&mixer.function, hsa::LaunchConfig::new(1, 1), arguments)
            }
            .unwrap();
            assert_eq!(x.to_vec().unwrap(), [1, 2, mixed(2, 1, 3), 2]);
        }
    });
}

#[test]
fn new_host_memory_holds_zeros() {
    any_gpu().run(|| {
        let pool = gpu(0).host_pool().unwrap();
        // While this lives, the runtime may keep the block that it cuts small buffers from.
        let _neighbour = pool.alloc::<u8>(1).unwrap();
        for len in [1, 4096, 100_000, 3 << 20] {
            drop(pool.upload(&vec![0xa5u8; len]).unwrap());
            let fresh = pool.alloc::<u8>(len).unwrap();
            assert!(fresh.host_slice().unwrap().iter().all(|&byte| byte == 0));
        }
    });
}
