//! A softmax and a matrix product as Triton compiles them, against the same on the CPU.

use std::ptr::null;

use fastrand::Rng;
use rocm_safe::hip::{DeviceAddress, Function, LaunchConfig, Stream};

use crate::boards::{Board, on_each_board};

fn load(board: Board, name: &str) -> (Function, Stream) {
    let (device, root) = (board.device(), env!("CARGO_MANIFEST_DIR"));
    let module =
        device.load_module_file(format!("{root}/data/triton/{name}-{}.co", board.processor));
    let kernel = module.unwrap().function(name).unwrap();
    (kernel, device.create_stream().unwrap())
}

/// Triton adds two pointers to scratch memory, which these kernels do not use.
fn unused() -> DeviceAddress {
    DeviceAddress::new(null::<u8>())
}

fn softmax(board: Board) {
    let (kernel, stream) = load(board, "softmax");
    let (rows, columns, mut rng) = (5, 391, Rng::with_seed(1));
    let x: Vec<f32> = (0..rows * columns)
        .map(|_| 20.0 * rng.f32() - 10.0)
        .collect();
    let (on_device, mut out) = (stream.upload(&x).unwrap(), stream.upload(&x).unwrap());
    let config = LaunchConfig::new(rows, 4 * board.width as u32).with_shared_bytes(16);
    let arguments = (&mut out, &on_device, columns, unused(), unused());
    // SAFETY: both buffers have these rows and columns.
    unsafe { kernel.launch(&stream, config, arguments) }.unwrap();
    let out = stream.download(&out).unwrap();
    for (row, got) in x.chunks(columns as usize).zip(out.chunks(columns as usize)) {
        let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
        for (&x, &got) in row.iter().zip(got) {
            let expected = f64::from(x).exp() / total;
            assert!(
                (f64::from(got) / expected - 1.0).abs() < 1e-5,
                "{got}, not {expected}"
            );
        }
    }
}

fn matrix_product(board: Board) {
    let (kernel, stream) = load(board, "matmul");
    // No size is a multiple of the tile's.
    let (m, n, k, mut rng) = (70, 131, 77, Rng::with_seed(1));
    // `f16`s from 1 to 2 of either sign, in steps of 1/32, so that sums are exact.
    let mut random =
        |count: usize| -> Vec<u16> { (0..count).map(|_| 0x3c00 | rng.u16(..) & 0x83e0).collect() };
    let value = |bits: u16| (1.0 + f32::from(bits & 0x3ff) / 1024.0).copysign((bits as i16).into());
    let (a, b) = (random(m * k), random(k * n));
    let (left, right) = (stream.upload(&a).unwrap(), stream.upload(&b).unwrap());
    let mut c = stream.alloc_zeroed::<f32>(m * n).unwrap();
    let shared = if board.processor == "gfx950" {
        16384
    } else {
        8192
    };
    let config = LaunchConfig::new((2, 3), 4 * board.width as u32).with_shared_bytes(shared);
    let arguments = (
        &mut c,
        &left,
        &right,
        m as i32,
        n as i32,
        k as i32,
        unused(),
        unused(),
    );
    // SAFETY: the buffers have these sizes.
    unsafe { kernel.launch(&stream, config, arguments) }.unwrap();
    let element = |i: usize| {
        (0..k)
            .map(|l| value(a[i / n * k + l]) * value(b[l * n + i % n]))
            .sum()
    };
    let expected: Vec<f32> = (0..m * n).map(element).collect();
    assert_eq!(stream.download(&c).unwrap(), expected);
    assert!(board.has_run(if board.is_radeon() {
        "v_wmma"
    } else {
        "v_mfma"
    }));
}

on_each_board!(softmax);
on_each_board!(matrix_product);
