use rocm_safe::hip::{ArgumentList, DeviceBuffer};

fn misuse(mut buffer: DeviceBuffer<f32>) {
    let mut list = ArgumentList::new();
    list.address_of(&mut buffer);
    list.push(&buffer);
}

fn main() {}
