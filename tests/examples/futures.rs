//! Awaits a stream, an event and a copy. Any executor will do; this one is `pollster`.

use rocm_safe::hip::Device;

async fn run() -> rocm_safe::Result<()> {
    let device = Device::new(0)?;
    let stream = device.create_stream()?;
    let mut buffer = stream.alloc::<u32>(4)?;

    // A stream is ready when all that is on it now has ended.
    stream.fill(&mut buffer, 7)?;
    (&stream).await?;

    // An event is ready when all that came before it has, whatever follows.
    let event = stream.record_event()?;
    stream.fill(buffer.slice_mut(2..)?, 9)?;
    event.await?;

    // A copy hands its pinned buffer back.
    let pinned = device.alloc_pinned(buffer.len())?;
    let pinned = stream.start_copy_to_host(&buffer, pinned)?.await?;
    println!("{:?}", &pinned[..]);
    Ok(())
}

fn main() -> anyhow::Result<()> {
    Ok(pollster::block_on(run())?)
}
