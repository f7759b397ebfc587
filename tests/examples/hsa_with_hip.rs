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

    // From the stream to the queue. Taking the address orders the stream after other work on `x`,
    // and the callback then lets the queue go on. The host does not wait.
    let address = DeviceAddress::new(x.device_ptr_mut(&stream)?);
    let reached = Signal::new(1)?;
    // The callback comes first: if it were refused, nothing would let the queue go on.
    let signal = reached.clone();
    stream.add_callback(move || _ = signal.store(0))?;
    queue.wait_for(&reached)?;
    let dispatched = [2u32, 3, 4].into_iter().try_for_each(|digit| {
        // SAFETY: as above, and HIP neither uses nor frees `x` until the queue is synchronized.
        unsafe { queue.dispatch(&on_queue, config, (address, digit)) }
    });

    // From the queue to the stream. HIP knows nothing of that work, so wait for it, or await it.
    // Do so even after an error: a return would free `x` under the dispatches before it.
    queue.synchronize()?;
    dispatched?;
    // SAFETY: as for the first launch.
    unsafe { on_stream.launch(&stream, config, (&mut x, 5u32))? };

    let x = stream.download(&x)?;
    ensure!(x == [12345; 4], "the work ran out of order: {x:?}");
    println!("{x:?}");
    Ok(())
}
