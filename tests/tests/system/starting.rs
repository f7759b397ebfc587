//! Why HIP does not start, and what starts with what.

use harness::Setup;
use rocm_safe::{Error, hip, hsa, smi, system};

pub fn kfd(state: &'static str) -> Setup {
    harness::on("mi210x2").edit(move |root| std::fs::write(root.join("kfd"), state).unwrap())
}

#[track_caller]
fn hip_error(words: &[&str]) -> Error {
    let error = hip::devices().unwrap_err();
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
    error
}

#[test]
fn four_causes_give_four_errors_with_remedies() {
    harness::on("mi210x2").env("ROCM_PATH", "/no/rocm").run(|| {
        let error = hip_error(&["libamdhip64.so", "/no/rocm", "set ROCM_PATH"]);
        assert!(matches!(error, Error::LibraryNotFound(_)));
    });
    kfd("absent").run(|| {
        assert!(matches!(
            hip_error(&["/dev/kfd", "modprobe"]),
            Error::NoDriver(_)
        ));
    });
    kfd("denied").run(|| {
        assert!(matches!(
            hip_error(&["/dev/kfd", "usermod"]),
            Error::PermissionDenied(_)
        ));
    });
    // Each mask alone would leave a GPU.
    let masked = harness::on("mi210x2").env("ROCR_VISIBLE_DEVICES", "1");
    masked.env("HIP_VISIBLE_DEVICES", "1").run(|| {
        let words = [
            "ROCR_VISIBLE_DEVICES=\"1\"",
            "HIP_VISIBLE_DEVICES=\"1\"",
            "Unset",
        ];
        assert!(matches!(hip_error(&words), Error::NoGpu(_)));
        assert_eq!(hsa::gpus().unwrap().len(), 1);
    });
}

#[test]
fn the_way_to_the_sensors_loads_neither_hip_nor_hsa() {
    harness::any_gpu().run(|| {
        assert!(system::gpus().unwrap()[0].smi().unwrap().is_some());
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        assert!(!maps.contains("libamdhip64") && !maps.contains("libhsa-runtime64"));
    });
}

#[test]
fn dropping_every_agent_leaves_hip_working() {
    harness::any_gpu().run(|| {
        let device = hip::Device::new(0).unwrap();
        for _ in 0..3 {
            drop(hsa::agents().unwrap());
        }
        assert!(device.memory_info().unwrap().total_bytes() > 0);
    });
}

/// ROCm/ROCR-Runtime#354
#[test]
fn a_variable_that_is_empty_or_malformed_is_blamed() {
    for (name, value, flaw) in [
        ("HSA_OVERRIDE_GFX_VERSION", "", "is empty"),
        ("HSA_OVERRIDE_GFX_VERSION", "gfx90a", "such as 11.0.0"),
        ("HSA_OVERRIDE_GFX_VERSION", "9.0.10 ", "such as 11.0.0"),
        ("ROCR_VISIBLE_DEVICES", "", "is empty"),
        ("HIP_VISIBLE_DEVICES", "all", "such as 0,2"),
    ] {
        // A sound mask beside it must not take the blame.
        let node = harness::on("mi210x2").env("CUDA_VISIBLE_DEVICES", "0");
        node.env(name, value).run(|| {
            let error = hip_error(&[&format!("{name}={value:?}"), flaw]);
            assert!(!error.to_string().contains("--device"), "{error}");
            let report = system::report().to_string();
            assert!(
                report
                    .lines()
                    .any(|line| line.trim().starts_with(name) && line.contains(flaw)),
                "{report}"
            );
        });
    }
}

/// Takes the kernel's driver away, and gives Windows' device in its place.
fn become_wsl(root: &std::path::Path) {
    std::fs::write(root.join("kfd"), "absent").unwrap();
    std::fs::write(root.join("dxg"), "").unwrap();
    for directory in [
        "sys/class/kfd",
        "sys/devices/virtual/kfd",
        "sys/class/drm",
        "sys/module",
    ] {
        std::fs::remove_dir_all(root.join(directory)).unwrap();
    }
}

#[test]
fn wsl_gets_its_own_advice() {
    harness::on("mi210x2").edit(become_wsl).run(|| {
        for error in [
            hip::devices().unwrap_err(),
            smi::devices().unwrap_err(),
            system::gpus().unwrap_err(),
        ] {
            let message = error.to_string();
            assert!(
                message.contains("librocdxg") && !message.contains("modprobe"),
                "{message}"
            );
        }
        assert!(!system::report().to_string().contains("modprobe"));
    });
}

/// No package has librocdxg, so the runtimes start on the simulated driver, which then goes away.
#[test]
fn on_wsl_the_gpus_are_hsas() {
    harness::on("mi210x2").run(|| {
        let (device, agents) = (hip::Device::new(1).unwrap(), hsa::gpus().unwrap());
        become_wsl(std::env::var("ROCM_SIM_ROOT").unwrap().as_ref());
        let gpus = system::gpus().unwrap();
        let addresses = gpus.iter().map(|gpu| gpu.pci_address().to_string());
        assert_eq!(
            addresses.collect::<Vec<_>>(),
            ["0000:23:00.0", "0000:43:00.0"]
        );
        assert_eq!(system::Gpu::from_hip(device).unwrap(), gpus[1]);
        assert_eq!(system::Gpu::from_hsa(&agents[1]).unwrap(), gpus[1]);
        assert_eq!(gpus[1].hsa_index().unwrap(), Some(1));
    });
}

#[test]
fn the_report_leaves_no_runtime_in_a_process_that_had_none() {
    // No GPU is left to HIP, which spares a compilation.
    harness::on("mi210x2")
        .env("HIP_VISIBLE_DEVICES", "-1")
        .run(|| {
            let words = |report: system::Report| {
                let text = report.to_string();
                text.split_whitespace().collect::<Vec<_>>().join(" ")
            };
            let from_child = words(system::report());
            assert!(from_child.contains("HSA GPUs 2"), "{from_child}");
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            assert!(!maps.contains("libamdhip64") && !maps.contains("libhsa-runtime64"));
            assert_eq!(hsa::gpus().unwrap().len(), 2);
            assert_eq!(words(system::report()), from_child);
        });
}

#[test]
fn a_crash_while_opening_the_driver_ends_only_the_report() {
    // The simulated driver aborts a process that opens /dev/kfd in this state, so ours did not.
    kfd("trap").run(|| {
        let report = system::report().to_string();
        let parts = ["Libraries", "The report is incomplete", "SIGABRT"];
        assert!(parts.iter().all(|part| report.contains(part)), "{report}");
    });
}
