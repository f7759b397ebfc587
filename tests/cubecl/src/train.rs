//! Trains a small network with Burn, saves it, loads it again, and classifies some points.

mod network;

type Backend = rocm_safe_cubecl::Rocm;

fn main() -> Result<(), burn::record::RecorderError> {
    let device = Default::default();
    let untrained = network::Network::<burn::backend::Autodiff<Backend>>::new(&device);
    let (trained, losses) = network::train(untrained, 20, &device);
    println!("losses: {losses:.4?}");

    let file = std::env::temp_dir().join(format!("network-{}.mpk", std::process::id()));
    trained.save(&file)?;
    let loaded = network::Network::<Backend>::load(&file, &device)?;
    let _ = std::fs::remove_file(file);
    println!("probabilities: {:.4}", loaded.classify(&device));
    Ok(())
}
