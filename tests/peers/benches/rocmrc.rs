//! rocmrc's launch, copy and allocation beside ours, each as a ratio to the raw C calls:
//! `cargo sim --rocm conda-6.3 bench --manifest-path tests/peers/Cargo.toml`.

use harness::baseline::{ALLOCATIONS, Baseline, COPIES, COPY_ROUNDS, LEN, ROUNDS, SOURCE};
use harness::bench::{ratio, report, time};
use rocm_safe::hip::{self, Device, Stream};
use rocmrc::hiprtc::{GfxVersion, Hsaco};
use rocmrc::{HipContext, PushKernelArg};

fn main() -> anyhow::Result<()> {
    let device = Device::new(0)?;
    let compiled = hip::compile(SOURCE, device.target()?)?;

    // rocmrc has no name for gfx90a, but does not check the name that it is given.
    let context = HipContext::new(0)?;
    let image = Hsaco::from_binary(compiled.as_ref().to_vec(), GfxVersion::Gfx942);
    let their_add = context.load_module(image)?.load_function("add")?;
    let theirs = context.new_stream()?;
    // SAFETY: their stream lives to the end.
    let ours = unsafe { Stream::borrow_raw(device, theirs.hip_stream().cast()) };

    let add = device.load_module(&compiled)?.function("add")?;
    let [a, b, mut sum] = std::array::from_fn(|_| ours.alloc::<f32>(LEN).unwrap());
    let pointers = [&a, &b, &sum].map(|buffer| buffer.device_ptr(&ours).unwrap());
    // SAFETY: they are as the baseline asks, and live to the end.
    let raw = unsafe { Baseline::new(ours.as_raw(), add.as_raw(), pointers) };
    let config = hip::LaunchConfig::new(1, 64);
    // SAFETY: with `n` at 0, the kernel touches nothing.
    let launch = || {
        raw.time_launches(|| {
            unsafe { add.launch(&ours, config, (&a, &b, &mut sum, 0u32)) }.unwrap()
        })
    };
    report("rocm_safe_launch", ratio(ROUNDS, launch, || raw.launch()));

    let [their_a, their_b, mut their_sum] =
        std::array::from_fn(|_| theirs.alloc_zeros::<f32>(LEN).unwrap());
    let config = rocmrc::LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (64, 1, 1),
        shared_mem_bytes: 0,
    };
    let launch = || {
        raw.time_launches(|| {
            let mut builder = theirs.launch_builder(&their_add);
            builder
                .arg(&their_a)
                .arg(&their_b)
                .arg(&mut their_sum)
                .arg(&0u32);
            // SAFETY: as above.
            unsafe { builder.launch(config) }.unwrap();
        })
    };
    report("rocmrc_launch", ratio(ROUNDS, launch, || raw.launch()));

    let mut host = vec![1.0f32; LEN];
    let copy = || {
        time(COPIES, || {
            ours.copy_to_device(&host, &mut sum).unwrap();
            ours.copy_to_host(&sum, &mut host).unwrap();
        })
    };
    report("rocm_safe_copy", ratio(COPY_ROUNDS, copy, || raw.copy()));
    let copy = || {
        time(COPIES, || {
            theirs.memcpy_htod(&host, &mut their_sum).unwrap();
            theirs.memcpy_dtoh(&their_sum, &mut host).unwrap();
        })
    };
    report("rocmrc_copy", ratio(COPY_ROUNDS, copy, || raw.copy()));

    let alloc = || time(ALLOCATIONS, || drop(ours.alloc::<f32>(LEN).unwrap()));
    report("rocm_safe_alloc", ratio(ROUNDS, alloc, || raw.alloc()));
    // SAFETY: the memory is never read.
    let alloc = || {
        time(ALLOCATIONS, || {
            drop(unsafe { theirs.alloc::<f32>(LEN) }.unwrap())
        })
    };
    report("rocmrc_alloc", ratio(ROUNDS, alloc, || raw.alloc()));
    Ok(())
}
