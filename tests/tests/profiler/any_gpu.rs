//! What holds on any machine with a GPU, so hardware can run it too.

use std::time::Duration;

use rocm_safe::hip::{self, Device, LaunchConfig};
use rocm_safe::system::Gpu;
use rocm_safe::trace::{self, Activity, Session};
use rocm_safe::{Error, Version};

use crate::support::named;

#[test]
fn a_traced_kernel_is_tied_to_its_launch() {
    harness::any_gpu().run(|| {
        let device = Device::new(0).unwrap();
        let source = r#"extern "C" __global__ void store(int* out) { *out = 7; }"#;
        let compiled = hip::compile(source, device.target().unwrap()).unwrap();
        let store = device
            .load_module(&compiled)
            .unwrap()
            .function("store")
            .unwrap();
        let stream = device.create_stream().unwrap();
        let mut out = stream.upload(&[0]).unwrap();

        let session = match Session::start("hip_api, kernel_dispatch, marker_api") {
            // The hook of a newer HIP is not known.
            Err(absent @ Error::NotSupported(_)) => {
                assert!(hip::version().unwrap() >= Version::new(7, 3, 0), "{absent}");
                return println!("{absent}");
            }
            started => started.unwrap(),
        };
        let step = trace::range("step");
        let config = LaunchConfig::for_elements(1, 1).unwrap();
        // SAFETY: the kernel takes this type, and writes one element.
        unsafe { store.launch(&stream, config, (&mut out,)) }.unwrap();
        drop(step);
        let trace = session.stop().unwrap();
        assert_eq!((stream.download(&out).unwrap()[0], trace.dropped()), (7, 0));

        let names = ["store", "hipModuleLaunchKernel", "roctxRangePushA"];
        let [kernel, launch, step] = names.map(|name| match named(&trace, name)[..] {
            [only] => only,
            _ => panic!("not one {name} in {trace:#?}"),
        });
        assert!(launch.correlation_id().is_some());
        assert_eq!(kernel.correlation_id(), launch.correlation_id());
        assert!(step.start_ns() <= launch.start_ns() && launch.end_ns() <= step.end_ns());
        // The GPU's times are on the host's clock.
        assert!(kernel.start_ns().abs_diff(launch.start_ns()) < 60_000_000_000);
        assert!((Duration::from_nanos(1)..Duration::from_secs(60)).contains(&kernel.duration()));
        let Activity::Dispatch(dispatch) = kernel.activity() else {
            panic!("{kernel:?}")
        };
        let gpu = Gpu::from_hip(device).unwrap();
        assert_eq!(dispatch.hsa_index(), gpu.hsa_index().unwrap());
    });
}
