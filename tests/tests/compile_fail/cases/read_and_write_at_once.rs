use rocm_safe::hip::{DeviceBuffer, ManagedBuffer, Stream};

fn copy_onto_itself(stream: &Stream, mut buffer: DeviceBuffer<u8>) {
    let _ = stream.copy(buffer.view(), buffer.view_mut());
}

fn write_under_the_host(stream: &Stream, mut managed: ManagedBuffer<u8>) -> u8 {
    let host = managed.host_slice().unwrap();
    let _ = stream.fill(&mut managed, 1);
    host[0]
}

fn main() {}
