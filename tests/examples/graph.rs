//! Captures a launch and a copy once, and replays them to step through the Fibonacci numbers.

use rocm_safe::hip::{self, Device, LaunchConfig};

const SOURCE: &str = r#"
extern "C" __global__ void step(const unsigned* pair, unsigned* next) {
    next[0] = pair[1];
    next[1] = pair[0] + pair[1];
}"#;

fn main() -> anyhow::Result<()> {
    let device = Device::new(0)?;
    let module = device.load_module(hip::compile(SOURCE, device.target()?)?)?;
    let step = module.function("step")?;
    let stream = device.create_stream()?;
    let mut pair = stream.upload(&[0u32, 1])?;
    let mut next = stream.alloc::<u32>(2)?;

    // Work on the closure's stream is recorded, and not run.
    let mut graph = device.capture(|stream| {
        // SAFETY: these are the kernel's types, and each buffer has two elements.
        unsafe { step.launch(stream, LaunchConfig::new(1, 1), (&pair, &mut next))? };
        stream.copy(&next, &mut pair)
    })?;
    println!("after the capture: {:?}", stream.download(&pair)?);

    // The graph keeps its module and buffers alive, so these can be dropped.
    drop((module, step, next));
    for _ in 0..10 {
        // SAFETY: the kernel is sound whatever the buffers hold, and no other thread uses them.
        unsafe { graph.launch(&stream)? };
    }
    println!("after 10 replays: {:?}", stream.download(&pair)?);
    Ok(())
}
