//! The Burn program, compared with Burn's CPU back end.

#[path = "../src/network.rs"]
mod network;
mod usage;

use burn::backend::{Autodiff, NdArray};
use burn::prelude::*;
use burn::tensor::backend::AutodiffBackend;
use network::Network;
use rocm_safe_cubecl::{Rocm, RocmDevice};

/// The losses, and the outputs of the network after it was saved and loaded.
fn run<B: AutodiffBackend>(weights: &std::path::Path) -> (Vec<f32>, Vec<f32>) {
    let (device, saved) = (Default::default(), weights.with_file_name("trained"));
    let untrained = Network::<B>::load(weights, &device).unwrap();
    let (trained, losses) = network::train(untrained, 20, &device);
    trained.save(&saved).unwrap();
    let loaded = Network::<B::InnerBackend>::load(&saved, &device).unwrap();
    (
        losses,
        loaded.classify(&device).into_data().to_vec().unwrap(),
    )
}

#[test]
fn training_and_inference_agree_with_the_cpu() {
    let directory = tempfile::tempdir().unwrap();
    let (weights, cpu) = (directory.path().join("untrained"), Default::default());
    <NdArray>::seed(&cpu, 1);
    Network::<NdArray>::new(&cpu).save(&weights).unwrap();

    let (expected, found) = (
        run::<Autodiff<NdArray>>(&weights),
        run::<Autodiff<Rocm>>(&weights),
    );
    let pairs = expected
        .0
        .iter()
        .zip(&found.0)
        .chain(expected.1.iter().zip(&found.1));
    let differences = Vec::from_iter(pairs.map(|(a, b)| (a - b).abs()));
    println!("losses {:?}", found.0);
    println!(
        "largest difference {:?}",
        differences.iter().copied().reduce(f32::max)
    );
    assert_eq!(differences.len(), 20 + 64);
    assert!(
        differences.iter().all(|&it| it < 1e-4),
        "{expected:?} {found:?}"
    );
    assert!(found.0[19] < 0.8 * found.0[0]);
}

#[test]
fn a_tensor_moves_to_another_gpu() {
    let x = Tensor::<Rocm, 2>::from_floats([[1.0, 2.0], [3.0, 4.0]], &RocmDevice::new(0));
    let y = (x * 2.0).transpose().to_device(&RocmDevice::new(1)) + 1.0;
    assert_eq!(y.into_data().to_vec::<f32>().unwrap(), [3.0, 7.0, 5.0, 9.0]);
}

#[test]
#[ignore = "takes minutes, and must run alone"]
fn ten_thousand_steps_leave_the_process_flat() {
    let device = Default::default();
    let mut network = Some(Network::<Autodiff<Rocm>>::new(&device));
    usage::assert_flat(10, || {
        network = network.take().map(|it| network::train(it, 1000, &device).0);
    });
}
