use rocm_safe::hip::{DeviceBuffer, LaunchConfig, Stream};

#[path = "../../../data/typed/scale.rs"]
mod scale;

// scale(float* x, float by, size_t n)
unsafe fn misuse(kernels: &scale::Kernels, on: &Stream, config: LaunchConfig) {
    let mut floats: DeviceBuffer<f32> = on.alloc(1).unwrap();
    let mut integers: DeviceBuffer<u32> = on.alloc(1).unwrap();
    let mut doubles: DeviceBuffer<f64> = on.alloc(1).unwrap();
    unsafe {
        kernels.scale(on, config, &mut floats, 2.0, 3.0f32);
        kernels.scale(on, config, &mut floats, 1usize, 2.0f64);
        kernels.scale(on, config, &mut integers, 2.0, 1);
        kernels.scale(on, config, &mut doubles, 2.0, 1);
        kernels.scale(on, config, &floats, 2.0, 1);
    }
}

fn main() {}
