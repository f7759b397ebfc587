//! The host's cost of a direct dispatch, divided by that of a raw `hipModuleLaunchKernel`:
//! `cargo sim bench --bench hsa`.

use harness::baseline::{Baseline, LAUNCHES, LEN, ROUNDS, SOURCE};
use harness::bench::{ratio, report, time};
use rocm_safe::{hip, hsa};

const BATCH: u32 = 100;

fn main() -> anyhow::Result<()> {
    let device = hip::Device::new(0)?;
    let compiled = hip::compile(SOURCE, device.target()?)?;
    let (module, stream) = (device.load_module(&compiled)?, device.create_stream()?);
    let theirs = [(); 3].map(|()| stream.alloc::<f32>(LEN).unwrap());
    let pointers = theirs.each_ref().map(|it| it.device_ptr(&stream).unwrap());
    // SAFETY: they are as the baseline asks, and live to the end.
    let raw = unsafe { Baseline::new(stream.as_raw(), module.function("add")?.as_raw(), pointers) };

    let gpu = &hsa::gpus()?[0];
    let add = gpu.load_executable(&compiled)?.function("add")?;
    let (queue, pool) = (gpu.create_queue(1024)?, gpu.local_pool()?);
    let [a, b, mut sum] = [(); 3].map(|()| pool.alloc::<f32>(LEN).unwrap());
    let config = hsa::LaunchConfig::new(1, 64);

    // As for HIP, the queue drains off the clock.
    let dispatches = || {
        // SAFETY: with `n` at 0, the kernel touches nothing.
        let one = || unsafe { queue.dispatch(&add, config, (&a, &b, &mut sum, 0u32)) }.unwrap();
        let taken = time(LAUNCHES, one);
        queue.synchronize().unwrap();
        taken
    };
    report("hsa_dispatch", ratio(ROUNDS, dispatches, || raw.launch()));

    let mut batch = queue.create_batch();
    for _ in 0..BATCH {
        batch.push(&add, config, (&a, &b, &mut sum, 0u32))?;
    }
    let submission = || {
        // SAFETY: as above.
        let taken = time(1, || unsafe { batch.submit() }.unwrap());
        queue.synchronize().unwrap();
        taken * LAUNCHES as u32 / BATCH
    };
    report("hsa_batch", ratio(ROUNDS, submission, || raw.launch()));
    Ok(())
}
