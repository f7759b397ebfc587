//! Dispatches on HIP's buffer through an HSA queue, between two launches on a stream.

use anyhow::{Context, Result, ensure};
use rocm_safe::hip::{self, Device, LaunchConfig};
use rocm_safe::hsa::{DeviceAddress, Signal};
use rocm_safe::system;

const SOURCE: &str = r#"
extern "C" __global__ void append(unsigned* x, unsigned digit) {
    x[threadIdx.x] = x[threadIdx.x] * 10 + digit;
}"#;

fn main() -> Result<()> {
    // The two libraries can number the GPUs differently.
    let device = Device::new(0)?;
    let agent = system::Gpu::from_hip(device)?.hsa()?;
    let agent = agent.context("HSA does not list the GPU")?;

    let code = hip::compile(SOURCE, device.target()?)?;
    let on_stream = device.load_module(&code)?.function("append")?;
    let on_queue = agent.load_executable(&code)?.function("append")?;
    let (stream, queue) = (device.create_stream()?, agent.create_queue(64)?);
    let mut x = stream.alloc_zeroed::<u32>(4)?;
    let config = LaunchConfig::new(1, 4);
    // SAFETY: the kernel takes these types, and stays within the four elements.
    unsafe { on_stream.launch(&stream, config, (&mut x, 1u32))? };

    // Make the queue wait for the stream, without blocking the host. Taking the address makes the
    // stream wait for other work on `x`. The callback then sets the signal that the queue waits
    // for.
    let address = DeviceAddress::new(x.device_ptr_mut(&stream)?);
    let reached = Signal::new(1)?;
    // Add the callback before the wait: if adding it failed afterwards, the queue would wait for
    // ever.
    let signal = reached.clone();
    stream.add_callback(move || _ = signal.store(0))?;
    queue.wait_for(&reached)?;
    let dispatched = [2u32, 3, 4].into_iter().try_for_each(|digit| {
        // SAFETY: as above, and HIP neither uses nor frees `x` until the queue is synchronized.
        unsafe { queue.dispatch(&on_queue, config, (address, digit)) }
    });

    // HIP does not know about the queue's work, so wait for it (or await it) before HIP uses `x`.
    // Do so even after an error: returning early would free `x` while earlier dispatches still use
    // it.
    queue.synchronize()?;
    dispatched?;
    // SAFETY: as for the first launch.
    unsafe { on_stream.launch(&stream, config, (&mut x, 5u32))? };

    let x = stream.download(&x)?;
    ensure!(x == [12345; 4], "the work ran out of order: {x:?}");
    println!("{x:?}");
    Ok(())
}
