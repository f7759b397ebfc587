//! A user's crate, which `cargo xtask dependent` tests with an installed `cargo rocm-sim`.

use rocm_safe::hip::{self, Device, LaunchConfig};

const SOURCE: &str = r#"
extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }
extern "C" __global__ void scribble(float* x) { x[threadIdx.x + (1ul << 36)] = 1; }
"#;

/// Runs a kernel on `values`.
///
/// ```
/// assert_eq!(user::run("twice", &[4.0]).unwrap(), [8.0]);
/// ```
pub fn run(kernel: &str, values: &[f32]) -> rocm_safe::Result<Vec<f32>> {
    let device = Device::new(0)?;
    let module = device.load_module(hip::compile(SOURCE, device.target()?)?)?;
    let stream = device.create_stream()?;
    let mut x = stream.upload(values)?;
    let config = LaunchConfig::new(1, values.len() as u32);
    // SAFETY: `twice` has a float for each thread. `scribble` is the mistake to be caught.
    unsafe { module.function(kernel)?.launch(&stream, config, (&mut x,))? };
    stream.download(&x)
}

#[test]
fn right() {
    rocm_sim::jitter(1).unwrap();
    assert_eq!(run("twice", &[1.0, 2.0, 3.0]).unwrap(), [2.0, 4.0, 6.0]);
}

#[test]
#[ignore = "is meant to fail"]
fn wrong() {
    run("scribble", &[1.0]).unwrap();
}
