//! Holds, jitter and the driver's figures.

use harness::sim;
use rocm_safe::hip::{DeviceBuffer, Function, LaunchConfig, Stream};

use crate::{SAXPY, load};

/// Adds `x` to `y`.
fn add(saxpy: &Function, stream: &Stream, x: &DeviceBuffer<f32>, y: &mut DeviceBuffer<f32>) {
    let (config, n) = (
        LaunchConfig::for_elements(y.len(), 256).unwrap(),
        y.len() as u32,
    );
    // SAFETY: the types are the kernel's, and the buffers are equally long.
    unsafe { saxpy.launch(stream, config, (1.0f32, x, y, n)) }.unwrap();
}

#[test]
#[ignore = "slow"]
fn each_hold_stalls_one_queue_and_none_outlives_the_process() {
    harness::on("mi210x2").run(|| {
        let (module, first) = load(0, SAXPY);
        let (saxpy, device) = (module.function("saxpy").unwrap(), first.device());
        let streams = [
            first,
            device.create_stream().unwrap(),
            device.create_stream().unwrap(),
        ];
        // Sharing a buffer would make the streams wait for each other.
        let ones = streams
            .each_ref()
            .map(|stream| stream.upload(&[1.0f32; 64]).unwrap());
        let mut sums = streams
            .each_ref()
            .map(|stream| stream.alloc_zeroed::<f32>(64).unwrap());
        device.synchronize().unwrap();

        let [older, newer] = [0, 1].map(|index| {
            let hold = sim::hold_next();
            assert!(!hold.is_caught());
            add(&saxpy, &streams[index], &ones[index], &mut sums[index]);
            hold.wait_until_caught();
            hold
        });
        let before = sim::stats().dispatches;
        add(&saxpy, &streams[2], &ones[2], &mut sums[2]);
        streams[2].synchronize().unwrap();
        assert_eq!(sim::stats().dispatches, before + 1);

        std::thread::spawn(move || drop(newer)).join().unwrap();
        streams[1].synchronize().unwrap();
        assert!(!streams[0].is_complete().unwrap());
        drop(older);
        sim::jitter(1);
        for ((stream, x), sum) in streams.iter().zip(&ones).zip(&mut sums) {
            (0..20).for_each(|_| add(&saxpy, stream, x, sum));
            assert_eq!(stream.download(&*sum).unwrap(), [21.0; 64]);
        }

        let leaked = sim::hold_next();
        add(&saxpy, &streams[0], &ones[0], &mut sums[0]);
        leaked.wait_until_caught();
        std::mem::forget((leaked, sums, ones, streams, saxpy, module));
    });
}

#[test]
fn instructions_are_counted_by_wave() {
    harness::on("mi210x2").run(|| {
        let gpu_id = std::fs::read_to_string("/sys/class/kfd/kfd/topology/nodes/2/gpu_id").unwrap();
        let gpu_id = gpu_id.trim().parse().unwrap();
        let (module, stream) = load(1, SAXPY);
        let (x, mut y) = (
            stream.alloc_zeroed(900).unwrap(),
            stream.alloc_zeroed(900).unwrap(),
        );
        stream.synchronize().unwrap();
        let before = sim::executed(gpu_id);
        add(&module.function("saxpy").unwrap(), &stream, &x, &mut y);
        stream.synchronize().unwrap();
        let after = sim::executed(gpu_id);
        let added = |name: &str| after[name] - before.get(name).unwrap_or(&0);
        // Four blocks of four waves, of which the last has no element.
        assert_eq!(
            (added("waves"), added("s_endpgm"), added("v_fmac_f32")),
            (16, 16, 15)
        );
    });
}

#[test]
fn vram_runs_out_and_comes_back() {
    harness::on("mi210x2")
        .env(sim::EXACT_ALLOCATIONS, "1")
        .run(|| {
            const SIZE: usize = 40 << 30;
            let stream = rocm_safe::hip::Device::new(0)
                .unwrap()
                .create_stream()
                .unwrap();
            // Raw, so that nothing fills the memory, which would take minutes here.
            let allocate = || {
                let mut pointer = std::ptr::null_mut();
                // SAFETY: the pointer is valid for the call.
                let status =
                    unsafe { hip_sys::load().unwrap().hipMalloc(&mut pointer, SIZE) }.unwrap();
                // SAFETY: the memory is new, and has this size.
                let adopt =
                    || unsafe { DeviceBuffer::<u8>::from_raw(&stream, pointer.cast(), SIZE) };
                (status == hip_sys::hipError_t::hipSuccess)
                    .then(adopt)
                    .ok_or(status)
            };
            let before = sim::stats();
            let buffer = allocate().unwrap();
            let during = sim::stats();
            assert_eq!(
                (during.allocations, during.bytes),
                (before.allocations + 1, before.bytes + SIZE as u64)
            );
            assert_eq!(
                allocate().unwrap_err(),
                hip_sys::hipError_t::hipErrorOutOfMemory
            );
            drop(buffer);
            assert_eq!(sim::stats().bytes, before.bytes);
            allocate().unwrap();
        });
}
