//! The host's time on our runtime, divided by that on `cubecl-hip`.
//!
//! Each sample is a new process, because the two would share one GPU's server thread. The runtimes
//! take turns, and the figure is the median of the pairs' ratios.

use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use cubecl_core::future::block_on;
use cubecl_core::prelude::*;
use cubecl_tests::{add, first};

const NAMES: [&str; 4] = ["start", "launch", "launch_new_scalar", "alloc_and_read"];
const PAIRS: usize = 21;

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn measure<R: Runtime>() -> [f64; 4] {
    let start = seconds(|| {
        let client = R::client(&Default::default());
        let x = client.create_from_slice(&[0; 4]);
        add(&client, &x, 1);
        assert_eq!(first(&client, &x), 1);
    });
    let client = R::client(&Default::default());
    let launch = |addend: fn(u32) -> u32| {
        let x = client.create_from_slice(&[0; 4]);
        let time = seconds(|| {
            (0..10_000).for_each(|step| add(&client, &x, addend(step)));
            block_on(client.sync()).unwrap();
        });
        assert_eq!(first(&client, &x), (0..10_000).map(addend).sum::<u32>());
        time
    };
    let alloc_and_read = seconds(|| {
        for step in 0..2000 {
            let x = client.create_from_slice(u32::as_bytes(&[step; 256]));
            assert_eq!(first(&client, &x), step);
        }
    });
    [start, launch(|_| 1), launch(|step| step), alloc_and_read]
}

fn main() {
    match env::var("RUNTIME").as_deref() {
        Ok("ours") => return println!("{:?}", measure::<rocm_safe_cubecl::RocmRuntime>()),
        Ok(_) => return println!("{:?}", measure::<cubecl_hip::HipRuntime>()),
        Err(_) => {}
    }
    // `cubecl-hip` caches its kernels only if it is told to.
    let directory = tempfile::tempdir().unwrap();
    let settings = "[compilation]\ncache = \"local\"";
    fs::write(directory.path().join("cubecl.toml"), settings).unwrap();
    let sample = |runtime: &str| -> Vec<f64> {
        let mut child = Command::new(env::current_exe().unwrap());
        let output = child
            .env("RUNTIME", runtime)
            .current_dir(&directory)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let text = String::from_utf8(output.stdout).unwrap();
        let times = text.trim().trim_matches(['[', ']']).split(", ");
        times.map(|time| time.parse().unwrap()).collect()
    };
    // The first pair fills the caches.
    let pairs = Vec::from_iter((0..=PAIRS).map(|_| (sample("ours"), sample("theirs"))));
    for (index, name) in NAMES.into_iter().enumerate() {
        let mut ratios = Vec::from_iter(pairs[1..].iter().map(|it| it.0[index] / it.1[index]));
        ratios.sort_by(f64::total_cmp);
        let (least, most) = (ratios[0], ratios[PAIRS - 1]);
        println!(
            "{name}\t{:.2}\t({least:.2} to {most:.2})",
            ratios[PAIRS / 2]
        );
    }
}
