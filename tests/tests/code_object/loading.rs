//! Damaged images on the real HIP. A crash fails the test.

use rocm_safe::hip::{self, Device};

use crate::bundles::bundle;
use crate::*;

const MANAGED: &str = r#"
__attribute__((managed)) int counter = 3;
extern "C" __global__ void read(int* out) { *out = counter; }"#;

/// Whether the image loads. If so, everything in it is looked up.
fn loads(image: &[u8]) -> bool {
    let device = Device::new(0).unwrap();
    let Ok(module) = device.load_module(image) else {
        return false;
    };
    for kernel in module.code_object().kernels() {
        if let Ok(function) = module.function(kernel.name()) {
            let _ = function.active_blocks(64, 0);
            let _ = function.best_block_size(0, None);
        }
    }
    for global in module.code_object().globals() {
        let _ = module.global::<u8>(&device.default_stream(), global.name());
    }
    true
}

#[test]
fn no_damaged_image_ends_the_process() {
    harness::on("mi210x2").run(|| {
        let target = Device::new(0).unwrap().target().unwrap();
        let managed = hip::compile(MANAGED, target).unwrap();
        let bundled = bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx90a", V4)]);
        let mut random = fastrand::Rng::with_seed(2);
        let mut loaded = 0;
        for image in [V4, V5, PRINTF, managed.as_ref(), &bundled, ASSEMBLY] {
            assert!(loads(image));
            for _ in 0..20 {
                assert!(!loads(&image[..random.usize(..image.len())]));
            }
            for _ in 0..60 {
                let mut damaged = image.to_vec();
                for _ in 0..random.usize(1..=2) {
                    // Most of the structure is in the tables at the two ends.
                    let from_end = image.len() - 1 - random.usize(..1600);
                    let places = [random.usize(..600), random.usize(..image.len()), from_end];
                    let at = random.choice(places).unwrap();
                    let values = [0, 0xff, damaged[at] ^ 1 << random.u8(..8), random.u8(..)];
                    damaged[at] = random.choice(values).unwrap();
                }
                loaded += usize::from(loads(&damaged));
            }
        }
        // Harmless damage must get through, or HIP has not been tried.
        assert!((36..324).contains(&loaded), "{loaded} of 360 loaded");
    });
}

#[test]
fn a_header_that_names_another_processor_is_an_error() {
    harness::on("mi210x2").run(|| {
        for machine in 0..=u8::MAX {
            let mut image = V4.to_vec();
            image[MACHINE] = machine;
            assert_eq!(loads(&image), machine == V4[MACHINE], "{machine:#x}");
        }
    });
}

#[test]
fn a_managed_variable_has_the_size_of_its_value() {
    harness::on("mi210x2").run(|| {
        let code = hip::compile(MANAGED, &"gfx90a".parse().unwrap()).unwrap();
        let [counter] = code.code_object().globals() else {
            panic!("{:?}", code.code_object().globals());
        };
        assert_eq!((counter.size_bytes(), counter.is_managed()), (4, true));
    });
}
