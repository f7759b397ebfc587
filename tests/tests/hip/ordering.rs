//! Waits, shown by holding a queue back.

use std::thread::sleep;

use harness::sim;
use rocm_safe::hip::Rectangle;

use crate::support::*;

#[test]
fn a_read_waits_for_a_write_on_another_stream() {
    simulated().run(|| {
        let (nothing, [writer, reader]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let mut buffer = writer.alloc_zeroed::<u32>(4).unwrap();
        let hold = stall(&writer, &nothing);
        writer.fill(&mut buffer, 7).unwrap();
        assert_eq!(
            blocked_by([hold], || reader.download(&buffer).unwrap()),
            [7; 4]
        );
    });
}

#[test]
fn a_write_waits_for_every_reader() {
    for reversed in [false, true] {
        simulated().run(|| {
            let (nothing, [first, second, writer]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
            let mut buffer = writer.upload(&[1u32; 4]).unwrap();
            let mut copies = [&first, &second].map(|stream| stream.alloc::<u32>(4).unwrap());
            let mut holds = [&first, &second].map(|stream| stall(stream, &nothing));
            first.copy(&buffer, &mut copies[0]).unwrap();
            second.copy(&buffer, &mut copies[1]).unwrap();
            writer.fill(&mut buffer, 2).unwrap();
            holds.rotate_left(reversed.into());
            blocked_by(holds, || writer.synchronize().unwrap());
            for copy in &copies {
                assert_eq!(writer.download(copy).unwrap(), [1; 4]);
            }
        });
    }
}

#[test]
#[ignore = "slow"]
fn a_drop_waits_for_readers_on_two_streams() {
    // `hipFree` waits only for its own GPU, so one reader is on the other.
    for reversed in [false, true] {
        simulated().run(|| {
            let ([near, home], [far]) = (streams(gpu(0)), streams(gpu(1)));
            let kernels = [0, 1].map(|ordinal| kernel(gpu(ordinal), "nothing"));
            let buffer = home.upload(&[1u32; 4]).unwrap();
            let mut copies = [&near, &far].map(|stream| stream.alloc::<u32>(4).unwrap());
            let mut holds = [stall(&near, &kernels[0]), stall(&far, &kernels[1])];
            near.copy(&buffer, &mut copies[0]).unwrap();
            far.copy(&buffer, &mut copies[1]).unwrap();
            holds.rotate_left(reversed.into());
            blocked_by(holds, || drop(buffer));
            assert_eq!(near.download(&copies[0]).unwrap(), [1; 4]);
            assert_eq!(far.download(&copies[1]).unwrap(), [1; 4]);
        });
    }
}

#[test]
fn readers_and_disjoint_writers_do_not_wait_for_each_other() {
    simulated().run(|| {
        let (nothing, [held, free]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let weights = held.upload(&[5u32; 2]).unwrap();
        let mut out = held.alloc_zeroed::<u32>(4).unwrap();
        let (mut head, mut tail) = out.split_at_mut(2).unwrap();
        // Only this first crossing waits for the stream that the buffers were made on.
        free.copy(&weights, &mut tail).unwrap();
        free.synchronize().unwrap();

        let hold = stall(&held, &nothing);
        held.copy(&weights, &mut head).unwrap();
        free.copy(&weights, &mut tail).unwrap();
        assert_eq!(free.download(&tail).unwrap(), [5; 2]);
        assert_eq!(blocked_by([hold], || free.download(&out).unwrap()), [5; 4]);
    });
}

#[test]
fn the_host_cannot_see_a_pinned_buffer_before_its_copy_ends() {
    simulated().run(|| {
        let (nothing, [created]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        for stream in [gpu(0).default_stream(), created] {
            let buffer = stream.upload(&[4u32; 8]).unwrap();
            let pinned = gpu(0).alloc_pinned(8).unwrap();
            let hold = stall(&stream, &nothing);
            let transfer = stream.start_copy_to_host(&buffer, pinned).unwrap();
            assert!(!transfer.is_complete().unwrap());
            let pinned = blocked_by([hold], || transfer.wait().unwrap());
            assert_eq!(pinned[..], [4; 8]);
        }
    });
}

#[test]
fn a_dropped_transfer_waits_and_a_forgotten_one_only_leaks() {
    simulated().run(|| {
        // `hipHostFree` waits only for the GPU that the memory was allocated on.
        let (nothing, [stream]) = (kernel(gpu(1), "nothing"), streams(gpu(1)));
        let mut buffer = stream.alloc_zeroed::<u32>(8).unwrap();
        let [first, second] = [1, 2].map(|value| gpu(0).register(vec![value; 4]).unwrap());
        let hold = stall(&stream, &nothing);
        let (head, tail) = buffer.split_at_mut(4).unwrap();
        std::mem::forget(stream.start_copy_to_device(first, head).unwrap());
        let transfer = stream.start_copy_to_device(second, tail).unwrap();
        blocked_by([hold], || drop(transfer));
        assert_eq!(stream.download(&buffer).unwrap(), [1, 1, 1, 1, 2, 2, 2, 2]);
    });
}

#[test]
fn a_copy_with_a_borrowed_slice_blocks_whatever_the_memory() {
    simulated().run(|| {
        let (nothing, [stream]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let mut buffer = stream.alloc_zeroed::<u32>(4).unwrap();
        let mut pinned = gpu(0).alloc_pinned::<u32>(4).unwrap();
        let mut managed = stream.alloc_managed::<u32>(4).unwrap();
        let square = Rectangle::new(2, 2);
        for host in [
            &mut [0; 4],
            &mut pinned[..],
            managed.host_slice_mut().unwrap(),
        ] {
            let hold = || [stall(&stream, &nothing)];
            blocked_by(hold(), || stream.copy_to_device(host, &mut buffer)).unwrap();
            blocked_by(hold(), || stream.copy_to_host(&buffer, host)).unwrap();
            blocked_by(hold(), || {
                stream.copy_2d_to_device(host, &mut buffer, square)
            })
            .unwrap();
            blocked_by(hold(), || stream.copy_2d_to_host(&buffer, host, square)).unwrap();
        }
    });
}

#[test]
fn the_host_gets_managed_memory_after_the_gpu() {
    simulated().run(|| {
        let (module, [home, other]) = (module(gpu(0)), streams(gpu(0)));
        let nothing = module.function("nothing").unwrap();
        let mut managed = home.alloc_managed::<u32>(2).unwrap();
        let mut copy = other.upload(&[0u32; 2]).unwrap();
        let hold = stall(&home, &nothing);
        store(
            &module.function("store").unwrap(),
            &home,
            managed.view_mut(),
            3,
        );
        assert_eq!(blocked_by([hold], || managed.host_slice().unwrap()), [3; 2]);

        let hold = stall(&other, &nothing);
        let mix = module.function("mix").unwrap();
        // SAFETY: the kernel reads and writes two elements.
        unsafe { mix.launch(&other, threads(2), (&managed, &mut copy, 0u32, 2u32)) }.unwrap();
        assert_eq!(managed.host_slice().unwrap(), [3; 2]);
        blocked_by([hold], || managed.host_slice_mut().unwrap().fill(0));
        assert_eq!(other.download(&copy).unwrap(), [3; 2]);
    });
}

#[test]
fn a_stream_that_is_dropped_finishes_its_work_and_is_destroyed_once() {
    simulated().run(|| {
        let (nothing, [stream, other]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let mut buffer = other.upload(&[0u32]).unwrap();
        let clone = stream.clone();
        drop(stream);
        let hold = stall(&clone, &nothing);
        clone.fill(&mut buffer, 6).unwrap();
        let event = clone.record_event().unwrap();
        drop(clone);
        let before = sim::stats().dispatches;
        sleep(AMPLE);
        assert_eq!(sim::stats().dispatches, before);
        blocked_by([hold], || event.synchronize().unwrap());
        drop(event);
        assert_eq!(other.download(&buffer).unwrap(), [6]);
    });
}

/// If a crossing cost more with each slice, this would run into the harness's time limit.
#[test]
#[ignore = "slow"]
fn a_buffer_may_be_cut_into_very_many_slices() {
    simulated().run(|| {
        let (nothing, [home, other]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let mut buffer = home.alloc_zeroed::<u8>(200_000).unwrap();
        // Backwards, so that each new span comes before all the others.
        for start in (0..200_000).step_by(2).rev() {
            let mut slice = buffer.slice_mut(start..=start).unwrap();
            slice.device_ptr_mut(&other).unwrap();
        }
        let hold = stall(&other, &nothing);
        let byte = |at: usize| home.download(buffer.slice(at..=at).unwrap()).unwrap();
        assert_eq!(not_blocked("a read of a gap", || byte(1001)), [0]);
        assert_eq!(blocked_by([hold], || byte(1000)), [0]);
    });
}
