//! Buffers that grow in place.

use harness::sim;
use rocm_safe::error::Reason;
use rocm_safe::hip::{self, DeviceBuffer, Rectangle, Stream};
use rocm_safe::{Error, Version};

use crate::support::*;

/// The elements in one of HIP's pages, which is the step of a small buffer.
pub const PAGE: usize = 1024;

/// Whether this HIP has growable buffers. If not, it must say so.
pub fn can_grow(stream: &Stream) -> bool {
    let can = hip::version().unwrap() >= Version::new(6, 3, 0);
    match stream.alloc_growable::<u8>(1) {
        Err(Error::NotSupported(why)) => assert!(!can && why.reason() == Reason::LibraryVersion),
        other => assert!(can && other.unwrap().is_empty()),
    }
    can
}

/// Six pages, in pieces of one, three and two.
fn in_pieces(stream: &Stream) -> DeviceBuffer<u32> {
    let mut buffer = stream.alloc_growable(8 * PAGE).unwrap();
    for pages in [1, 4, 6] {
        buffer.grow_to(pages * PAGE).unwrap();
    }
    buffer
}

fn numbers(len: usize) -> Vec<u32> {
    (1..=len as u32).collect()
}

#[test]
fn every_copy_fill_and_launch_crosses_the_pieces() {
    harness::any_gpu().run(|| {
        let [stream] = streams(gpu(0));
        if !can_grow(&stream) {
            return;
        }
        let (mut a, mut b) = (in_pieces(&stream), in_pieces(&stream));
        let (len, data) = (a.len(), numbers(a.len()));
        // HIP 7 cannot unmap a piece that a semaphore follows, so no hole is left for one.
        let end = a.device_ptr(&stream).unwrap().wrapping_add(a.capacity());
        // SAFETY: this only asks whether the page is mapped.
        assert_eq!(unsafe { libc::msync(end as *mut _, 1, libc::MS_ASYNC) }, 0);
        stream.copy_to_device(&data, &mut a).unwrap();
        stream.fill(&mut b, 0).unwrap();
        let (from, to) = (a.slice(..len - 7).unwrap(), b.slice_mut(7..).unwrap());
        stream.copy(from, to).unwrap();
        assert_eq!(
            stream.download(&b).unwrap(),
            [&[0; 7], &data[..len - 7]].concat()
        );

        let triples = b.view_mut().cast::<[u32; 3]>().unwrap();
        stream.fill(triples, [1, 2, 3]).unwrap();
        let pinned = gpu(0).alloc_pinned(len).unwrap();
        let pinned = stream
            .start_copy_to_host(&b, pinned)
            .unwrap()
            .wait()
            .unwrap();
        assert_eq!(pinned[..], [1, 2, 3].repeat(len / 3));

        // Some rows end before a seam, and some lie across one.
        let shape = Rectangle::new(90, 60);
        let tile = shape.with_source_pitch(100).with_destination_pitch(101);
        stream.fill(&mut b, 0).unwrap();
        stream.copy_2d(&a, &mut b, tile).unwrap();
        let mut rows = vec![0; 90 * 60];
        (stream.copy_2d_to_host(&b, &mut rows, shape.with_source_pitch(101))).unwrap();
        let expected = data.chunks(100).take(60).flat_map(|row| &row[..90]);
        assert!(rows.iter().eq(expected));
        let whole = stream.download(&b).unwrap();
        assert_eq!(whole.iter().filter(|&&it| it != 0).count(), rows.len());

        store(&kernel(gpu(0), "store"), &stream, a.view_mut(), 9);
        assert_eq!(stream.download(&a).unwrap(), vec![9; len]);

        refused(a.grow_to(8 * PAGE + 1), "its capacity is 8192");
        refused(a.grow_to(usize::MAX), "its capacity is 8192");
        refused(a.slice(..len + 1), "not within");
        refused(a.share(), "can be shared");
        refused(stream.alloc::<u8>(1).unwrap().grow_to(2), "alloc_growable");
        refused(stream.alloc_growable::<u32>(usize::MAX), "overflow");
        refused(stream.alloc_growable::<()>(1), "must have a size");
        let endless = stream.alloc_growable::<u8>(1 << 60);
        assert!(matches!(endless, Err(Error::OutOfMemory(_))), "{endless:?}");
        a.grow_to(1).unwrap();
        assert_eq!(a.len(), len);
        invalid_state(a.into_raw(), "growable");
    });
}

#[test]
fn a_graph_and_work_in_flight_outlast_growth_and_the_drop_frees_it_all() {
    simulated().run(|| {
        let [stream, other] = streams(gpu(0));
        if !can_grow(&stream) {
            return;
        }
        let (nothing, write) = (kernel(gpu(0), "nothing"), kernel(gpu(0), "store"));
        let mut out = stream.alloc::<u32>(2 * PAGE).unwrap();
        let mut cache = stream.alloc_growable::<u32>(8 * PAGE).unwrap();
        cache.grow_to(PAGE).unwrap();
        let graph = stream.capture(|stream| {
            cache.grow_to(2 * PAGE)?;
            stream.fill(&mut cache, 1)?;
            store(&write, stream, cache.slice_mut(1..PAGE + 1)?, 2);
            stream.copy(&cache, &mut out)
        });
        let mut graph = graph.unwrap();
        cache.grow_to(3 * PAGE).unwrap();
        drop(cache);
        // SAFETY: the kernel is within its slice, and no other thread has the buffers.
        unsafe { graph.launch(&other) }.unwrap();
        let expected = [vec![1], vec![2; PAGE], vec![1; PAGE - 1]].concat();
        assert_eq!(stream.download(&out).unwrap(), expected);
        drop(graph);

        // HIP maps and unmaps on the null stream, with which this one takes turns.
        let masked = gpu(0).create_stream_on(0..2).unwrap();
        let (early, mut late) = (in_pieces(&stream), stream.alloc_growable(PAGE).unwrap());
        let graph = masked.capture(|masked| {
            masked.fill(&mut out, 0)?;
            drop(early);
            late.grow_to(2)?;
            masked.fill(&mut late, 4u32)
        });
        // SAFETY: the graph has no kernel, and no other thread has the buffers.
        unsafe { graph.unwrap().launch(&masked) }.unwrap();
        assert_eq!(stream.download(&late).unwrap(), [4, 4]);

        let mut cache = stream.alloc_growable::<u32>(16 << 20).unwrap();
        let (before, address) = (sim::stats().bytes, cache.device_ptr(&stream).unwrap());
        cache.grow_to(10).unwrap();
        let hold = stall(&stream, &nothing);
        store(&write, &stream, cache.view_mut(), 3);
        not_blocked("growth", || cache.grow_to(8 << 20)).unwrap();
        assert!(sim::stats().bytes >= before + (31 << 20));
        blocked_by([hold], || drop(cache));
        assert!(sim::stats().bytes < before + (1 << 20));
        // A real driver keeps memory for as long as the host has it mapped.
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let start = format!("{:x}-", address.addr());
        assert!(!(maps.lines()).any(|line| line.starts_with(&start) && line.contains("memfd")));
        let next = stream.alloc_growable::<u32>(15 << 20).unwrap();
        assert_eq!(next.device_ptr(&stream).unwrap(), address);

        // More than the GPU has left can be reserved, and a failure to grow spoils nothing.
        let free = gpu(0).memory_info().unwrap().free_bytes();
        let _most = stream.alloc::<u8>(free - (256 << 20)).unwrap();
        let mut vast = stream.alloc_growable::<u8>(1 << 30).unwrap();
        let refusal = vast.grow_to(1 << 30);
        assert!(matches!(refusal, Err(Error::OutOfMemory(_))), "{refusal:?}");
        vast.grow_to(2).unwrap();
        stream.fill(&mut vast, 5).unwrap();
        assert_eq!(stream.download(&vast).unwrap(), [5, 5]);
    });
}

#[test]
fn other_gpus_reach_it_by_the_rules_of_any_buffer() {
    simulated().run(|| {
        let ([near], [far]) = (streams(gpu(0)), streams(gpu(1)));
        if !can_grow(&near) {
            return;
        }
        let data = numbers(6 * PAGE);
        // Each case has a new buffer, to which no other GPU has access yet.
        for stream in [&near, &far] {
            for mut there in [far.alloc(data.len()).unwrap(), in_pieces(&far)] {
                let (mut from, mut back) = (in_pieces(&near), in_pieces(&near));
                near.copy_to_device(&data, &mut from).unwrap();
                stream.copy(&from, &mut there).unwrap();
                stream.copy(&there, &mut back).unwrap();
                assert_eq!(near.download(&back).unwrap(), data);
            }
        }
        let mut pinned = gpu(1).alloc_pinned(data.len()).unwrap();
        pinned.copy_from_slice(&data);
        let mut buffers = [(); 3].map(|()| in_pieces(&near));
        near.copy_to_device(&pinned, &mut buffers[0]).unwrap();
        drop(near.start_copy_to_device(pinned, &mut buffers[1]).unwrap());
        let mut managed = far.alloc_managed(data.len()).unwrap();
        managed.host_slice_mut().unwrap().copy_from_slice(&data);
        near.copy(&managed, &mut buffers[2]).unwrap();
        for buffer in &buffers {
            assert_eq!(near.download(buffer).unwrap(), data);
        }

        let (mut cache, write) = (in_pieces(&near), kernel(gpu(1), "store"));
        refused(cache.device_ptr(&far), "GPU 0");
        gpu(1).enable_peer_access(gpu(0)).unwrap();
        store(&write, &far, cache.slice_mut(..10).unwrap(), 1);
        cache.grow_to(6 * PAGE + 10).unwrap();
        store(&write, &far, cache.slice_mut(6 * PAGE..).unwrap(), 2);
        let found = near.download(&cache).unwrap();
        assert_eq!(
            (&found[..10], &found[6 * PAGE..]),
            (&[1; 10][..], &[2; 10][..])
        );
    });
}

#[test]
fn new_memory_is_not_handed_out_before_the_gpu_sees_it() {
    simulated().env("ROCM_SIM_MAP_DELAY_MS", "300").run(|| {
        let (write, [stream]) = (kernel(gpu(0), "store"), streams(gpu(0)));
        if !can_grow(&stream) {
            return;
        }
        let mut cache = stream.alloc_growable::<u32>(8 * PAGE).unwrap();
        for pages in [1, 2] {
            cache.grow_to(pages * PAGE).unwrap();
            store(&write, &stream, cache.view_mut(), 7);
            assert!(stream.download(&cache).unwrap() == vec![7; pages * PAGE]);
        }
    });
}
