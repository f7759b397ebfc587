use rocm_safe::hip::{DeviceBuffer, Stream};

fn read(stream: &Stream, buffer: DeviceBuffer<u8>) {
    let view = buffer.view();
    drop(buffer);
    let _ = stream.download(view);
}

fn main() {}
