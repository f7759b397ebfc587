//! Arguments and dimensions.

use rocm_safe::hip::{DeviceAddress, LaunchConfig};

use crate::support::*;

#[test]
fn arguments_of_every_width_arrive() {
    harness::any_gpu().run(|| {
        let (widths, [stream]) = (kernel(gpu(0), "widths"), streams(gpu(0)));
        let mut out = stream.alloc_zeroed::<u64>(5).unwrap();
        let wide = [0u32, 0, 1, 2, 3, 4];
        let arguments = (
            0xabu8,
            wide,
            0xcdefu16,
            u64::MAX - 1,
            &mut out,
            DeviceAddress::NULL,
        );
        // SAFETY: the kernel writes five elements, and only compares the last pointer.
        unsafe { widths.launch(&stream, LaunchConfig::new(1, 1), arguments) }.unwrap();
        let expected = [0xab, 4, 0xcdef, u64::MAX - 1, 1];
        assert_eq!(stream.download(&out).unwrap(), expected);
    });
}

#[test]
fn a_grid_has_three_dimensions() {
    harness::any_gpu().run(|| {
        let (place, [stream]) = (kernel(gpu(0), "place"), streams(gpu(0)));
        let mut out = stream.alloc_zeroed::<u32>(8 * 6 * 4).unwrap();
        let config = LaunchConfig::new((2, 3, 2), [4, 2, 2]);
        // SAFETY: the kernel writes an element for each thread.
        unsafe { place.launch(&stream, config, (&mut out,)) }.unwrap();
        let expected: Vec<u32> = (0..192)
            .map(|i| i % 8 + i / 8 % 6 * 10 + i / 48 * 100)
            .collect();
        assert_eq!(stream.download(&out).unwrap(), expected);
    });
}

#[test]
fn a_prepared_launch_is_reused_on_views_and_streams() {
    harness::any_gpu().run(|| {
        let prepared = kernel(gpu(0), "store").prepare(threads(2)).unwrap();
        let pair: [_; 2] = streams(gpu(0));
        let mut out = pair[0].alloc_zeroed::<u32>(8).unwrap();
        for part in 0..4 {
            let view = out.slice_mut(2 * part..2 * part + 2).unwrap();
            // SAFETY: the kernel writes two elements.
            unsafe { prepared.launch(&pair[part % 2], (view, part as u32, 2u32)) }.unwrap();
        }
        // SAFETY: it is refused.
        refused(
            unsafe { prepared.launch(&pair[0], ()) },
            "takes 3 arguments",
        );
        assert_eq!(pair[0].download(&out).unwrap(), [0, 0, 1, 1, 2, 2, 3, 3]);
    });
}

#[test]
fn wrong_arguments_are_refused_and_the_device_stays_usable() {
    simulated().run(|| {
        let (function, [stream], [other]) =
            (kernel(gpu(0), "store"), streams(gpu(0)), streams(gpu(1)));
        let mut out = stream.alloc_zeroed::<u32>(1).unwrap();
        let mut far = other.alloc_zeroed::<u32>(1).unwrap();
        let spare = stream.alloc_zeroed::<u32>(1).unwrap();
        macro_rules! check {
            ($stream:ident, $arguments:expr, $words:literal) => {
                let arguments = $arguments;
                // SAFETY: it is refused.
                let result = unsafe { function.launch(&$stream, threads(1), arguments) };
                refused(result, $words);
            };
        }
        check!(
            stream,
            (&mut out, 1u32),
            "`store`: it takes 3 arguments, but got 2"
        );
        check!(stream, (&mut out, 1u32, 1u32, 1u32), "but got 4");
        check!(
            stream,
            (&mut out, 1u32, 1usize),
            "3 must be a value of 4 bytes, but is a value of 8"
        );
        check!(
            stream,
            (&mut out, 1u8, 1u32),
            "2 must be a value of 4 bytes, but is a value of 1"
        );
        check!(stream, (1usize, 1u32, 1u32), "argument 1 must be a buffer");
        check!(stream, (&mut out, &spare, 1u32), "but is a buffer");
        check!(stream, (&mut far, 1u32, 1u32), "argument 1 is on GPU 1");
        check!(
            other,
            (&mut far, 1u32, 1u32),
            "it is on GPU 0, but the stream is on GPU 1"
        );

        store(&function, &stream, out.view_mut(), 5);
        assert_eq!(stream.download(&out).unwrap(), [5]);
    });
}

#[test]
fn wrong_dimensions_are_refused_and_the_device_stays_usable() {
    simulated().run(|| {
        let (shared, [stream]) = (kernel(gpu(0), "shared"), streams(gpu(0)));
        let mut out = stream.alloc_zeroed::<u32>(4).unwrap();
        let fitting = LaunchConfig::new(1, 4);
        for (config, words) in [
            (LaunchConfig::new(0, 1), "a dimension is 0"),
            (LaunchConfig::new(1, 0), "a dimension is 0"),
            (LaunchConfig::new((1, 1, 0), 1), "a dimension is 0"),
            (
                LaunchConfig::new(1, 1025),
                "over the limit of 1024x1024x1024",
            ),
            (LaunchConfig::new(1, (1 << 16, 1 << 16)), "over the limit"),
            (
                LaunchConfig::new(1, (16, 16)),
                "kernel's limit of 128 threads",
            ),
            (
                LaunchConfig::new((1, 70_000), 1),
                "grid 1x70000x1 is over the limit",
            ),
            (LaunchConfig::new(u32::MAX, 1), "over the limit"),
            (
                LaunchConfig::new((1 << 25) + 1, 128),
                "over 4294967295 threads",
            ),
            (
                fitting.with_shared_bytes(64_513),
                "64513 dynamic and 1024 static",
            ),
            (
                fitting.with_shared_bytes((1 << 32) + 16),
                "over the limit of 65536",
            ),
            (
                fitting.with_shared_bytes(usize::MAX),
                "over the limit of 65536",
            ),
        ] {
            refused(shared.prepare(config), words);
            // SAFETY: it is refused.
            refused(
                unsafe { shared.launch(&stream, config, (&mut out,)) },
                words,
            );
        }
        // SAFETY: the kernel writes an element for each thread, and has its shared memory.
        unsafe { shared.launch(&stream, fitting.with_shared_bytes(64_512), (&mut out,)) }.unwrap();
        assert_eq!(stream.download(&out).unwrap(), [1003, 1002, 1001, 1000]);
    });
}

#[test]
fn the_largest_grid_along_y_runs_on_every_version() {
    harness::any_gpu().run(|| {
        let (nothing, [stream]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let most = gpu(0).properties().unwrap().max_grid().y();
        assert_eq!(most, 65_535);
        // SAFETY: the kernel is empty.
        unsafe { nothing.launch(&stream, LaunchConfig::new((1, most), 1), ()) }.unwrap();
        stream.synchronize().unwrap();
    });
}

#[test]
fn a_configuration_for_elements_is_never_empty_or_cut() {
    let grid = |elements, block| LaunchConfig::for_elements(elements, block).map(|c| c.grid().x());
    assert_eq!(grid(256, 256).unwrap(), 1);
    assert_eq!(grid(257, 256).unwrap(), 2);
    refused(grid(0, 256), "empty");
    refused(grid(1, 0), "empty");
    refused(grid(u32::MAX as usize, 256), "more than 4294967295 threads");
    refused(grid(usize::MAX, 1), "more than");
}
