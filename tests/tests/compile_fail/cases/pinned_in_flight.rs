use rocm_safe::hip::{DeviceBuffer, PinnedBuffer, Stream};

fn peek(stream: &Stream, buffer: &DeviceBuffer<u8>, pinned: PinnedBuffer<u8>) -> u8 {
    let _transfer = stream.start_copy_to_host(buffer, pinned);
    pinned[0]
}

fn main() {}
