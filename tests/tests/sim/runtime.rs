//! The runtime's services that ask something of the driver.

use rocm_safe::hip::{self, Device, LaunchConfig};

use crate::boards::{GFX90A, GFX942, GFX1100};
use crate::{SAXPY, load};

#[test]
#[ignore = "slow"]
fn every_board_loads_a_module_copies_and_runs_saxpy() {
    harness::on("mixed").run(|| {
        let x: Vec<f32> = (0..1001u16).map(f32::from).collect();
        let first = Device::new(0).unwrap().create_stream().unwrap();
        for device in hip::devices().unwrap() {
            let (module, stream) = load(device.ordinal(), SAXPY);
            let (on_device, mut y) = (
                stream.upload(&x).unwrap(),
                stream.alloc_zeroed(x.len()).unwrap(),
            );
            stream.fill(&mut y, 0.5f32).unwrap();
            let (saxpy, config) = (module.function("saxpy").unwrap(), LaunchConfig::new(4, 256));
            // SAFETY: the types are the kernel's, and both buffers have this length.
            unsafe { saxpy.launch(&stream, config, (2.0f32, &on_device, &mut y, 1001u32)) }
                .unwrap();
            let mut on_first = first.alloc_zeroed(x.len()).unwrap();
            first.copy(&y, &mut on_first).unwrap();
            let expected: Vec<f32> = x.iter().map(|x| 2.0 * x + 0.5).collect();
            assert_eq!(first.download(&on_first).unwrap(), expected, "{device}");
        }
    });
}

#[test]
#[ignore = "slow"]
fn hostcall_printf_prints_from_every_lane_of_every_board() {
    let output = harness::on("mixed").output(|| {
        let source = r#"extern "C" __global__ void greet() {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            printf("%s %d %.2f\n", i % 2 ? "lane odd" : "lane even", i, i / 4.0);
        }"#;
        for board in [GFX90A, GFX942, GFX1100] {
            let (module, stream) = board.load(source);
            // SAFETY: the kernel touches no memory of ours.
            unsafe {
                module
                    .function("greet")
                    .unwrap()
                    .launch(&stream, LaunchConfig::new(2, 70), ())
            }
            .unwrap();
            stream.synchronize().unwrap();
        }
    });
    let text = harness::stdout(&output.unwrap());
    let line = |i: usize| {
        format!(
            "lane {} {i} {:.2}\n",
            ["even", "odd"][i % 2],
            i as f64 / 4.0
        )
    };
    assert!(
        (0..140).all(|i| text.matches(&line(i)).count() == 3),
        "{text}"
    );
}

#[test]
fn hsa_starts_again_after_it_was_shut_down() {
    harness::on("mi210x2").run(|| {
        let hsa = hsa_sys::load().unwrap();
        for _ in 0..2 {
            // SAFETY: nothing else in this process uses HSA.
            let statuses = unsafe { [hsa.hsa_init().unwrap(), hsa.hsa_shut_down().unwrap()] };
            assert_eq!(statuses, [hsa_sys::hsa_status_t::HSA_STATUS_SUCCESS; 2]);
        }
    });
}
