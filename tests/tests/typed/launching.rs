//! The module that was generated from `varied.hip`, for gfx90a and gfx1100.

use half::f16;
use rocm_safe::hip::{self, Device, DeviceBuffer, LaunchConfig};
use rocm_safe::hsa;

use crate::varied::{Header, Kernels, Particle, SCALE};

fn run_each_kernel(device: Device) {
    let (kernels, stream) = (
        Kernels::load(&device).unwrap(),
        device.create_stream().unwrap(),
    );
    let (one, two) = (LaunchConfig::new(1, 1), LaunchConfig::new(1, 2));
    let x = stream.upload(&[1.0f32, 2.0, 3.0, 4.0]).unwrap();
    let mut out = stream.alloc_zeroed::<f32>(4).unwrap();
    let step = Particle {
        mass: 1.5,
        velocity: [0.0, 0.0, 7.0],
        alive: 1,
        ..Particle::default()
    };
    let mut particle = stream.upload(&[Particle::default()]).unwrap();
    let half = stream.upload(&[f16::from_f32(9.0)]).unwrap();
    let (mut wide, mut bytes) = (stream.alloc(1).unwrap(), stream.alloc(2).unwrap());
    let mut vector = stream.alloc(1).unwrap();
    // SAFETY: each buffer has an element for each thread.
    unsafe {
        let (none, last) = (None::<DeviceBuffer<f32>>, x.slice(2..).unwrap());
        kernels
            .axpb(&stream, two, 2.0, &x, &none, &mut out, 2)
            .unwrap();
        let mut rest = out.slice_mut(2..).unwrap();
        kernels
            .axpb(&stream, two, 10.0, &x, &last, &mut rest, 2)
            .unwrap();
        let header = Header {
            kind: 0,
            length: 100,
        };
        kernels
            .move_particle(&stream, one, &mut particle, step, header, 1)
            .unwrap();
        kernels
            .math_fill_uint8_t(&stream, two, &mut bytes, 5)
            .unwrap();
        kernels.math_widen(&stream, one, &half, &mut wide).unwrap();
        kernels.load_(&stream, one, &x, &mut vector).unwrap();
    }
    assert_eq!(stream.download(&out).unwrap(), [2.0, 4.0, 13.0, 24.0]);
    let mass = 1.5 * SCALE as f64 + 100.0;
    assert_eq!(
        stream.download(&particle).unwrap(),
        [Particle { mass, ..step }]
    );
    assert_eq!(stream.download(&bytes).unwrap(), [5, 5]);
    assert_eq!(stream.download(&wide).unwrap(), [9]);
    assert_eq!(stream.download(&vector).unwrap(), [[1.0, 2.0, 3.0, 4.0]]);

    // SAFETY: the kernel is empty.
    match unsafe { kernels.only_gfx90a(&stream, one) } {
        Ok(()) => assert_eq!(device.target().unwrap().processor(), "gfx90a"),
        Err(error) => assert!(error.is_not_supported(), "{error}"),
    }
}

fn device_of(processor: &str) -> Device {
    let mut devices = hip::devices().unwrap().into_iter();
    devices
        .find(|it| it.target().unwrap().processor() == processor)
        .unwrap()
}

#[test]
fn listed_gpus_run_the_embedded_code_and_another_compiles_it() {
    harness::on("mixed").run(|| {
        let embedded = include_bytes!("../../data/typed/varied.hipfb");
        for (processor, is_listed) in [("gfx90a", true), ("gfx1100", true), ("gfx942", false)] {
            let device = device_of(processor);
            assert_eq!(device.load_module(embedded).is_ok(), is_listed);
            run_each_kernel(device);
        }
    });
}

#[test]
fn the_same_methods_dispatch_through_hsa() {
    harness::any_gpu().run(|| {
        let gpu = &hsa::gpus().unwrap()[0];
        let (kernels, queue) = (Kernels::load(gpu).unwrap(), gpu.create_queue(64).unwrap());
        let mut out = gpu.local_pool().unwrap().alloc_zeroed(2).unwrap();
        // SAFETY: there is an element for each thread.
        unsafe { kernels.math_fill_uint8_t(&queue, LaunchConfig::new(1, 2), &mut out, 7) }.unwrap();
        assert_eq!(out.to_vec().unwrap(), [7, 7]);
    });
}
