use rocm_safe::hsa::{self, Batch, Buffer, Function, LaunchConfig};

fn copy_onto_itself(mut buffer: Buffer<u8>) {
    let _ = hsa::copy(&buffer, &mut buffer);
}

fn write_under_the_host(batch: &mut Batch, function: &Function, mut buffer: Buffer<u8>) -> u8 {
    let host = buffer.host_slice().unwrap();
    let _ = batch.push(function, LaunchConfig::new(1, 1), (&mut buffer,));
    host[0]
}

fn view_outlives_buffer(buffer: Buffer<u8>) -> usize {
    let view = buffer.slice(..).unwrap();
    drop(buffer);
    view.len()
}

fn main() {}
