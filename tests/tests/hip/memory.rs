//! Buffers, views, fills and copies.

use std::fmt::Debug;

use rocm_safe::Error;
use rocm_safe::hip::{Pod, Rectangle, Stream};

use crate::support::*;

#[test]
fn a_size_that_overflows_is_an_error() {
    harness::any_gpu().run(|| {
        let [stream] = streams(gpu(0));
        let len = (1 << 61) + 1;
        refused(stream.alloc::<u64>(len), "overflow");
        refused(stream.alloc_zeroed::<u64>(len), "overflow");
        refused(stream.alloc_managed::<u64>(len), "overflow");
        refused(gpu(0).alloc_pinned::<u64>(len), "overflow");
        refused(stream.alloc::<u8>(usize::MAX), "overflow");
    });
}

#[test]
fn running_out_of_memory_leaves_the_device_usable() {
    simulated().run(|| {
        let [stream] = streams(gpu(0));
        let most = stream.alloc::<u8>(40 << 30).unwrap();
        let huge = isize::MAX as usize;
        for (result, words) in [
            (
                stream.alloc::<u8>(40 << 30).map(drop),
                "42949672960 bytes of device memory",
            ),
            (stream.alloc::<u8>(huge).map(drop), "device memory"),
            (stream.alloc_managed::<u8>(huge).map(drop), "managed memory"),
            (gpu(0).alloc_pinned::<u8>(huge).map(drop), "pinned memory"),
        ] {
            let error = result.unwrap_err();
            assert!(matches!(error, Error::OutOfMemory(_)), "{error:?}");
            assert!(error.to_string().contains(words), "{error}");
        }
        drop(most);
        let mut again = stream.alloc::<u8>(40 << 30).unwrap();
        let mut tail = again.slice_mut((40 << 30) - 2..).unwrap();
        stream.copy_to_device(&[1, 2], &mut tail).unwrap();
        assert_eq!(stream.download(&tail).unwrap(), [1, 2]);
    });
}

#[test]
fn mismatched_copies_are_refused_and_copy_nothing() {
    simulated().run(|| {
        let ([stream], [far]) = (streams(gpu(0)), streams(gpu(1)));
        let mut three = stream.upload(&[1u32, 2, 3]).unwrap();
        let mut two = stream.upload(&[8u32, 9]).unwrap();
        let pinned = |len| gpu(0).alloc_pinned::<u32>(len).unwrap();
        let longer = "the source has 3 elements, but the destination has 2";
        let shorter = "the source has 2 elements, but the destination has 3";
        refused(stream.copy(&three, &mut two), longer);
        refused(stream.copy(&two, &mut three), shorter);
        refused(stream.copy_to_device(&[0; 2], &mut three), shorter);
        refused(stream.copy_to_host(&three, &mut [0; 2]), longer);
        refused(stream.start_copy_to_device(pinned(3), &mut two), longer);
        refused(stream.start_copy_to_host(&two, pinned(3)), shorter);

        let elsewhere = "the buffer is on GPU 0, but the stream is on GPU 1";
        refused(far.download(&two), elsewhere);
        refused(far.fill(&mut two, 0), elsewhere);
        refused(far.copy_to_device(&[0; 2], &mut two), elsewhere);
        refused(far.copy(three.slice(1..).unwrap(), &mut two), elsewhere);
        refused(two.device_ptr(&far), elsewhere);
        assert_eq!(stream.download(&three).unwrap(), [1, 2, 3]);
        assert_eq!(stream.download(&two).unwrap(), [8, 9]);
    });
}

#[test]
#[allow(clippy::reversed_empty_ranges)]
fn views_cover_just_their_range() {
    harness::any_gpu().run(|| {
        let [stream] = streams(gpu(0));
        let mut buffer = stream.upload(&[0u16, 1, 2, 3, 4, 5]).unwrap();
        let inner = buffer.slice(1..=4).unwrap().slice(1..).unwrap();
        assert_eq!(stream.download(inner).unwrap(), [2, 3, 4]);
        refused(inner.slice(..4), "0..4 is not within 3 elements");
        refused(inner.slice(2..1), "2..1");
        refused(inner.slice(..=usize::MAX), "not within");
        refused(buffer.split_at(7), "not within");
        refused(inner.cast::<u32>(), "6 bytes");
        refused(buffer.slice(1..3).unwrap().cast::<u32>(), "offset 2");
        assert_eq!(
            stream.download(inner.cast::<u8>().unwrap()).unwrap(),
            [2, 0, 3, 0, 4, 0]
        );

        let (head, mut tail) = buffer.split_at_mut(3).unwrap();
        stream.copy(&head, &mut tail).unwrap();
        stream.fill(tail.slice_mut(2..).unwrap(), 7).unwrap();
        assert_eq!(stream.download(&buffer).unwrap(), [0, 1, 2, 0, 1, 7]);
    });
}

#[test]
fn empty_buffers_work_everywhere() {
    harness::any_gpu().run(|| {
        let [stream] = streams(gpu(0));
        let mut empty = stream.upload::<f32>(&[]).unwrap();
        let mut managed = stream.alloc_managed::<f32>(0).unwrap();
        stream.fill(&mut empty, 1.0).unwrap();
        stream.copy(&empty, &mut managed).unwrap();
        assert!(managed.host_slice_mut().unwrap().is_empty());
        let pinned = gpu(0).register(Vec::with_capacity(4)).unwrap();
        let pinned = stream
            .start_copy_to_host(&empty, pinned)
            .unwrap()
            .wait()
            .unwrap();
        assert_eq!(pinned.into_vec().unwrap().capacity(), 4);
        assert!(gpu(0).alloc_pinned::<u64>(0).unwrap().is_empty());
        let units = stream.alloc_zeroed::<()>(3).unwrap();
        assert_eq!(stream.download(&units).unwrap(), [(); 3]);
    });
}

#[test]
fn a_fill_takes_any_value() {
    fn check<T: Pod + Debug + PartialEq>(stream: &Stream, value: T) {
        let mut buffer = stream.alloc_zeroed::<T>(40).unwrap();
        stream
            .fill(buffer.slice_mut(1..38).unwrap(), value)
            .unwrap();
        let mut expected = [T::zeroed(); 40];
        expected[1..38].fill(value);
        assert_eq!(stream.download(&buffer).unwrap(), expected);
    }
    harness::any_gpu().run(|| {
        let [stream] = streams(gpu(0));
        check(&stream, 0xf7u8);
        check(&stream, 0x8102u16);
        check(&stream, -1.5f32);
        check(&stream, 0x0102_0304_0102_0304u64);
        check(&stream, std::f64::consts::PI);
        check(&stream, [1u8, 2, 3]);
        check(&stream, [1u16, 2, 3]);
        check(&stream, [1.0f32, 2.0, 3.0]);
    });
}

#[test]
fn rectangles_go_in_every_direction() {
    simulated().run(|| {
        let ([stream], [far]) = (streams(gpu(0)), streams(gpu(1)));
        let matrix: Vec<u16> = (0..20).collect();
        let mut device = stream.alloc_zeroed::<u16>(8).unwrap();
        // Rows 1 and 2, columns 2 to 4, of a matrix with 5 columns.
        let tile = Rectangle::new(3, 2)
            .with_source_pitch(5)
            .with_destination_pitch(4);
        stream
            .copy_2d_to_device(&matrix[7..], &mut device, tile)
            .unwrap();
        assert_eq!(
            stream.download(&device).unwrap(),
            [7, 8, 9, 0, 12, 13, 14, 0]
        );

        let packed = Rectangle::new(2, 2).with_source_pitch(4);
        for owner in [&stream, &far] {
            let mut small = owner.alloc_zeroed::<u16>(4).unwrap();
            stream
                .copy_2d(device.slice(1..).unwrap(), &mut small, packed)
                .unwrap();
            assert_eq!(owner.download(&small).unwrap(), [8, 9, 13, 14]);
        }
        let mut host = [99; 5];
        stream
            .copy_2d_to_host(&device, &mut host, packed.with_destination_pitch(3))
            .unwrap();
        assert_eq!(host, [7, 8, 99, 12, 13]);

        let mut copy = |rectangle| stream.copy_2d_to_host(&device, &mut host, rectangle);
        refused(
            copy(Rectangle::new(3, 2)),
            "over 6 elements, but the destination has 5",
        );
        refused(
            copy(Rectangle::new(2, 2).with_source_pitch(1)),
            "less than the width",
        );
        refused(
            copy(Rectangle::new(1, 3).with_source_pitch(1 << 63)),
            "the source has 8",
        );
        copy(Rectangle::new(0, 9)).unwrap();
        copy(Rectangle::new(1, 1).with_source_pitch(usize::MAX)).unwrap();
    });
}

#[test]
fn copies_cross_between_gpus_on_the_stream_of_either() {
    simulated().run(|| {
        let ([here], [there]) = (streams(gpu(0)), streams(gpu(1)));
        let data: Vec<u32> = (0..3000).collect();
        let source = here.upload(&data).unwrap();
        for stream in [&here, &there] {
            let mut copy = there.alloc_zeroed(data.len()).unwrap();
            stream.copy(&source, &mut copy).unwrap();
            assert_eq!(there.download(&copy).unwrap(), data);
        }
    });
}

#[test]
fn pinned_and_registered_memory_make_a_round_trip() {
    harness::any_gpu().run(|| {
        let [stream] = streams(gpu(0));
        let mut device = stream.alloc::<u32>(1001).unwrap();
        let mut pinned = gpu(0).alloc_pinned::<u32>(1001).unwrap();
        assert_eq!(pinned[..], [0; 1001]);
        pinned.fill(3);
        let sent = stream.start_copy_to_device(pinned, &mut device).unwrap();

        let vector = vec![0u32; 1001];
        let address = vector.as_ptr();
        let registered = gpu(0).register(vector).unwrap();
        let received = stream.start_copy_to_host(&device, registered).unwrap();
        let vector = received.wait().unwrap().into_vec().unwrap();
        assert_eq!((vector.as_ptr(), &vector[..]), (address, &[3; 1001][..]));
        assert!(sent.is_complete().unwrap());
        assert_eq!(sent.wait().unwrap().into_vec().unwrap(), vector);
    });
}

#[test]
fn managed_memory_serves_the_host_and_both_gpus() {
    simulated().run(|| {
        let ([here], [there]) = (streams(gpu(0)), streams(gpu(1)));
        let mut managed = here.alloc_managed::<u32>(4).unwrap();
        assert_eq!(managed.host_slice().unwrap(), [0; 4]);
        managed.host_slice_mut().unwrap()[0] = 1;
        store(
            &kernel(gpu(1), "store"),
            &there,
            managed.view_mut().slice_mut(2..).unwrap(),
            6,
        );
        here.fill(managed.view_mut().slice_mut(3..).unwrap(), 8)
            .unwrap();
        assert_eq!(managed.host_slice().unwrap(), [1, 0, 6, 8]);
        assert_eq!(there.download(&managed).unwrap(), [1, 0, 6, 8]);

        let mut copy = there.alloc::<u32>(4).unwrap();
        refused(here.copy(&managed, &mut copy), "the buffer is on GPU 1");
        there.copy(&managed, &mut copy).unwrap();
        assert_eq!(there.download(&copy).unwrap(), [1, 0, 6, 8]);
    });
}

#[test]
fn an_uploader_does_not_wait_until_its_buffers_are_all_in_flight() {
    simulated().run(|| {
        let (nothing, [stream, reader]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let mut rng = fastrand::Rng::with_seed(1);
        let data = Vec::from_iter((0..5 << 20).map(|_| rng.u32(..)));
        let (mut uploader, mut x) = (stream.create_uploader(), stream.alloc(data.len()).unwrap());
        let mut upload = |range: std::ops::Range<usize>| {
            let source = data[range.clone()].to_vec();
            uploader.copy(&source, x.slice_mut(range).unwrap()).unwrap();
        };
        upload(0..1);
        let hold = stall(&stream, &nothing);
        not_blocked("small uploads", || (1..8).for_each(|at| upload(at..at + 1)));
        // These 20 MiB need a buffer that the stalled copies still use.
        blocked_by([hold], || upload(8..data.len()));
        refused(uploader.copy(&[1], &mut x), "elements");
        drop(uploader);
        assert!(reader.download(&x).unwrap() == data);
    });
}
