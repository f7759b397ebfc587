//! Kernels from other compilers: Triton, hipcc and an assembler.

use fastrand::Rng;
use half::f16;
use rocm_safe::hsa::{Agent, DeviceAddress, LaunchConfig};

use crate::support::*;

/// Triton adds two pointers to scratch memory, which these kernels do not use.
const UNUSED: DeviceAddress = DeviceAddress::NULL;

fn check_triton(gpu: &Agent) {
    let function = |name: &str| {
        let code = data(&format!("triton/{name}-{}.co", gpu.name()));
        gpu.load_executable(code).unwrap().function(name).unwrap()
    };
    let (queue, pool) = (gpu.create_queue(64).unwrap(), gpu.local_pool().unwrap());
    let (block, mut rng) = (4 * gpu.wave_size().unwrap(), Rng::with_seed(1));

    let (rows, columns) = (3, 391);
    let x: Vec<f32> = (0..rows * columns).map(|_| 10.0 * rng.f32()).collect();
    let (input, mut out) = (pool.upload(&x).unwrap(), pool.upload(&x).unwrap());
    let config = LaunchConfig::new(rows, block).with_shared_bytes(16);
    let arguments = (&mut out, &input, columns, UNUSED, UNUSED);
    // SAFETY: both buffers have these rows and columns.
    unsafe { queue.dispatch(&function("softmax"), config, arguments) }.unwrap();
    let (out, columns) = (out.to_vec().unwrap(), columns as usize);
    for (row, got) in x.chunks(columns).zip(out.chunks(columns)) {
        let total: f32 = row.iter().map(|x| x.exp()).sum();
        let is_close = |(x, got): (&f32, &f32)| (got * total / x.exp() - 1.0).abs() < 1e-4;
        assert!(row.iter().zip(got).all(is_close));
    }

    // Small integers, so that the sums are exact.
    let (m, n, k) = (70, 67, 33);
    let mut random = |count| -> Vec<f16> { (0..count).map(|_| rng.i8(-9..9).into()).collect() };
    let (a, b) = (random(m * k), random(k * n));
    let (left, right) = (pool.upload(&a).unwrap(), pool.upload(&b).unwrap());
    let mut c = pool.alloc::<f32>(m * n).unwrap();
    let config = LaunchConfig::new((2, 2), block).with_shared_bytes(8192);
    let arguments = (
        &mut c, &left, &right, m as i32, n as i32, k as i32, UNUSED, UNUSED,
    );
    // SAFETY: the buffers have these sizes.
    unsafe { queue.dispatch(&function("matmul"), config, arguments) }.unwrap();
    let term = |i: usize, l: usize| a[i / n * k + l].to_f32() * b[l * n + i % n].to_f32();
    let expected: Vec<f32> = (0..m * n)
        .map(|i| (0..k).map(|l| term(i, l)).sum())
        .collect();
    assert_eq!(c.to_vec().unwrap(), expected);
}

#[test]
fn tritons_kernels_run() {
    harness::on("mixed").run(|| [0, 1, 3].into_iter().for_each(|it| check_triton(&gpu(it))));
}

#[test]
fn bundles_assembly_and_globals_run() {
    simulated().run(|| {
        let gpu = gpu(0);
        let (queue, pool) = (gpu.create_queue(64).unwrap(), gpu.local_pool().unwrap());
        let load = |name: &str| gpu.load_executable(data(&format!("code_objects/{name}")));
        for name in ["assembly.co", "count-zstd.hipfb"] {
            let count = load(name).unwrap().function("count").unwrap();
            let mut out = pool.alloc_zeroed::<u32>(5).unwrap();
            let arguments = (out.slice_mut(1..).unwrap(),);
            // SAFETY: each thread writes one element.
            unsafe { queue.dispatch(&count, LaunchConfig::new(1, 4), arguments) }.unwrap();
            assert_eq!(out.to_vec().unwrap(), [0, 0, 3, 6, 9], "{name}");
        }

        let reverse = load("kernels-v4.co").unwrap().function("reverse").unwrap();
        let mut out = pool.upload(&Vec::from_iter(0..128)).unwrap();
        let arguments = (&mut out, 2u8, [5.0f64, 0.0]);
        // SAFETY: the pair is a double and padding, and each of 128 threads uses one element.
        unsafe { queue.dispatch(&reverse, LaunchConfig::new(1, 128), arguments) }.unwrap();
        let expected = (0..128).rev().map(|i| (i + 1 + 2) * 2 + 5);
        assert_eq!(out.to_vec().unwrap(), Vec::from_iter(expected));
    });
}

#[test]
fn generic_code_loads_or_is_not_supported() {
    harness::on("mixed").run(|| {
        let loaded = gpu(2).load_executable(data("code_objects/count-generic.hipfb"));
        match harness::tree().name() {
            "trixie" | "conda-6.3" => assert_refused(loaded, "NotSupported", "gfx9-generic"),
            _ => assert_eq!(
                loaded.unwrap().function("count").unwrap().private_bytes(),
                0
            ),
        }
    });
}
