//! Kernels of other compilers run, and are right.

use rocm_safe::Error;
use rocm_safe::error::Reason;
use rocm_safe::hip::{self, Device, DeviceAddress, LaunchConfig};

use crate::bundles::bundle;
use crate::compression::zlib;
use crate::*;

const GENERIC: &[u8] = include_bytes!("../../data/code_objects/count-generic.hipfb");
const TRITON: &[u8] = include_bytes!("../../data/code_objects/softmax.hsaco");

fn gpu(processor: &str) -> Device {
    let mut devices = hip::devices().unwrap().into_iter();
    devices
        .find(|gpu| gpu.target().unwrap().processor() == processor)
        .unwrap()
}

fn count(device: Device, image: &[u8]) -> rocm_safe::Result<()> {
    let function = device.load_module(image)?.function("count")?;
    let stream = device.create_stream()?;
    let mut out = stream.alloc_zeroed::<u32>(4)?;
    // SAFETY: each thread writes one element.
    unsafe { function.launch(&stream, LaunchConfig::new(1, 4), (&mut out,))? };
    assert_eq!(stream.download(&out)?, [0, 3, 6, 9]);
    Ok(())
}

#[test]
fn hipccs_bundles_and_assembly_run() {
    harness::on("mixed").run(|| {
        let strangers = bundle(&[
            ("hipv4-amdgcn-amd-amdhsa--gfx1250-strict", b"junk"),
            ("hipv4-amdgcn-amd-amdhsa--gfx1400-unheard-of", b"junk"),
            ("hipv4-amdgpu9.0a-amd-amdhsa-unknown-gfx90a", ASSEMBLY),
        ]);
        for image in [ZSTD, ASSEMBLY, &zlib(2, &strangers)] {
            count(gpu("gfx90a"), image).unwrap();
        }
        count(gpu("gfx1100"), ZSTD).unwrap();
    });
}

#[test]
fn code_that_is_too_new_for_hip_is_not_supported() {
    harness::on("mixed").run(|| {
        let hip = hip::version().unwrap();
        for (result, since, remedy) in [
            (gpu("gfx90a").load_module(V6).map(drop), (6, 3), "version=5"),
            (count(gpu("gfx906"), GENERIC), (6, 4), "own target"),
        ] {
            match result {
                Ok(()) => assert!((hip.major(), hip.minor()) >= since, "{remedy}"),
                Err(Error::NotSupported(why)) => {
                    assert!((hip.major(), hip.minor()) < since, "{why}");
                    assert_eq!(why.reason(), Reason::LibraryVersion);
                    assert!(why.why().contains(remedy), "{why}");
                }
                Err(other) => panic!("{other:?}"),
            }
        }
    });
}

#[test]
fn hip_judges_a_family_that_we_do_not_know() {
    harness::on("mi210x2").run(|| {
        let unknown = edited(V6, MACHINE, 0xfe);
        let image = bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx9-0-generic", &unknown)]);
        let error = gpu("gfx90a").load_module(image).unwrap_err();
        assert_eq!(error.status().unwrap().function(), "hipModuleLoadData");
    });
}

#[test]
fn tritons_softmax_is_right() {
    const COLUMNS: usize = 300;
    harness::on("mi210x2").run(|| {
        let device = gpu("gfx90a");
        let softmax = device
            .load_module(TRITON)
            .unwrap()
            .function("softmax")
            .unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let rows: Vec<f32> = (0..3 * COLUMNS)
            .map(|_| random.f32() * 20.0 - 10.0)
            .collect();
        let stream = device.create_stream().unwrap();
        let x = stream.upload(&rows).unwrap();
        let mut out = stream.alloc_zeroed::<f32>(rows.len()).unwrap();
        // The block size and the shared memory are what `softmax.py` prints.
        let config = LaunchConfig::new(3, 256).with_shared_bytes(16);
        let null = DeviceAddress::NULL;
        let arguments = (&x, &mut out, COLUMNS as i32, null, null);
        // SAFETY: each block reads and writes one row, and the kernel needs no scratch memory.
        unsafe { softmax.launch(&stream, config, arguments) }.unwrap();
        let out = stream.download(&out).unwrap();
        for (row, found) in rows.chunks(COLUMNS).zip(out.chunks(COLUMNS)) {
            let powers = row.iter().map(|&x| f64::from(x).exp());
            let sum: f64 = powers.clone().sum();
            for (power, &found) in powers.zip(found) {
                assert!((f64::from(found) * sum / power - 1.0).abs() < 1e-5);
            }
        }
    });
}
