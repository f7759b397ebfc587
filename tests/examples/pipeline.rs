//! Alternates between two streams, so that one chunk is copied while another is computed.
//!
//! An asynchronous copy takes ownership of its pinned buffer, and returns it when it has finished.

use anyhow::{Result, ensure};
use rocm_safe::hip::{self, Device, DeviceBuffer, LaunchConfig, Stream, Transfer};

const SOURCE: &str = r#"
extern "C" __global__ void square(unsigned* x, size_t n) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= x[i];
}"#;

const CHUNK: usize = 1024;
const CHUNKS: usize = 8;

struct Lane {
    stream: Stream,
    buffer: DeviceBuffer<u32>,
    /// The copy of the current chunk to the GPU, and the copy of its result back to the host.
    in_flight: Option<(Transfer<u32>, Transfer<u32>)>,
}

fn main() -> Result<()> {
    let device = Device::new(0)?;
    let module = device.load_module(hip::compile(SOURCE, device.target()?)?)?;
    let config = LaunchConfig::for_elements(CHUNK, 256)?;
    let square = module.function("square")?.prepare(config)?;

    let mut lanes = Vec::new();
    for _ in 0..2 {
        let stream = device.create_stream()?;
        let buffer = stream.alloc(CHUNK)?;
        lanes.push(Lane {
            stream,
            buffer,
            in_flight: None,
        });
    }

    let numbers: Vec<u32> = (0..).take(CHUNK * CHUNKS).collect();
    let mut squares = Vec::new();
    let mut chunks = numbers.chunks(CHUNK);
    // Two extra iterations collect the last result of each stream.
    for turn in 0..CHUNKS + 2 {
        let Lane {
            stream,
            buffer,
            in_flight,
        } = &mut lanes[turn % 2];
        let (mut input, output) = match in_flight.take() {
            None => (device.alloc_pinned(CHUNK)?, device.alloc_pinned(CHUNK)?),
            Some((sent, received)) => {
                let output = received.wait()?;
                squares.extend_from_slice(&output);
                (sent.wait()?, output)
            }
        };
        if let Some(chunk) = chunks.next() {
            input.copy_from_slice(chunk);
            let sent = stream.start_copy_to_device(input, &mut *buffer)?;
            // SAFETY: these are the kernel's types, and it stays within `CHUNK` elements.
            unsafe { square.launch(stream, (&mut *buffer, CHUNK))? };
            *in_flight = Some((sent, stream.start_copy_to_host(&*buffer, output)?));
        }
    }

    ensure!(
        numbers.iter().map(|x| x * x).eq(squares),
        "the GPU and the CPU disagree"
    );
    println!("{CHUNKS} chunks went through two streams, and all squares are right");
    Ok(())
}
