use rocm_safe::hip::{DeviceBuffer, SharedHandle, Stream};

fn grow(stream: &Stream, cache: &mut DeviceBuffer<u8>) {
    let view = cache.view();
    let _ = cache.grow_to(100);
    let _ = stream.download(view);
}

fn open(stream: &Stream, handle: &SharedHandle) {
    let _ = stream.device().open_buffer::<u8>(handle);
    let _ = stream.wait_shared_event(handle);
}

fn main() {}
