//! Choosing and starting the library.

use std::fs;

use rocm_loader::Library;
use rocm_safe::Error;
use rocm_safe::error::Reason;
use rocm_safe::smi::events::{EventSet, EventTable};
use rocm_safe::smi::{self, Backend};

use crate::node::*;

fn is_loaded(library: &str) -> bool {
    fs::read_to_string("/proc/self/maps")
        .unwrap()
        .contains(library)
}

#[test]
fn one_smi_library_is_loaded_and_neither_hip_nor_hsa() {
    on("mixed").run(|| {
        EventSet::new(EventTable::new().unwrap().events())
            .unwrap()
            .read_each();
        gpu(0).snapshot();
        smi::processes().unwrap();
        assert!(!is_loaded("libamdhip64") && !is_loaded("libhsa-runtime64"));
        assert_eq!(is_loaded("libamd_smi"), is_amd_smi());
        assert_eq!(is_loaded("librocm_smi64"), !is_amd_smi());

        let [running, other] = if is_amd_smi() {
            [Backend::AmdSmi, Backend::RocmSmi]
        } else {
            [Backend::RocmSmi, Backend::AmdSmi]
        };
        assert_eq!(smi::backend().unwrap(), running);
        smi::set_backend(running).unwrap();
        assert!(matches!(
            smi::set_backend(other),
            Err(Error::InvalidState(_))
        ));
    });
}

#[test]
fn amd_smi_is_used_where_the_user_asks_for_it() {
    let judge = |started: rocm_safe::Result<()>| {
        if rocm_loader::locate(Library::AmdSmi).is_ok() {
            started.unwrap();
            assert_eq!(smi::backend().unwrap(), Backend::AmdSmi);
            assert!(smi::library_version().unwrap() >= rocm_safe::Version::new(27, 0, 0));
            assert_eq!(gpu(1).utilization().unwrap().percent(), 19);
        } else {
            assert!(matches!(started, Err(Error::LibraryNotFound(_))));
        }
        assert!(!is_loaded("librocm_smi64"));
    };
    on("mi210x2").run(|| judge(smi::set_backend(Backend::AmdSmi)));
    on("mi210x2")
        .env("ROCM_SAFE_SMI", " AMD_smi")
        .run(|| judge(smi::devices().map(drop)));
    on("mi210x2").env("ROCM_SAFE_SMI", "nvml").run(|| {
        let error = smi::devices().unwrap_err().to_string();
        assert_eq!(
            error,
            "ROCM_SAFE_SMI: \"nvml\" is not one of rocm_smi, amd-smi"
        );
    });
}

#[test]
fn a_failed_start_can_be_tried_again() {
    let unloaded = on("mi210x2").edit(|root| {
        fs::rename(root.join("sys"), root.join("later")).unwrap();
        fs::create_dir_all(root.join("sys/class/drm")).unwrap();
        fs::write(root.join("kfd"), "absent").unwrap();
    });
    unloaded.run(|| {
        let start = || smi::devices().unwrap_err();
        assert!(matches!(start(), Error::NoDriver(_)));
        // With another maker's card, the library itself is asked.
        fs::create_dir(root().join("sys/class/drm/card0")).unwrap();
        assert!(matches!(start(), error @ Error::NoDriver(_) if error.status().is_some()));
        fs::create_dir_all(root().join("sys/module/amdgpu")).unwrap();
        assert!(matches!(start(), Error::NoGpu(_)));
        fs::remove_dir_all(root().join("sys")).unwrap();
        fs::rename(root().join("later"), root().join("sys")).unwrap();
        assert_eq!(smi::devices().unwrap().len(), 2);
        assert_eq!(gpu(1).utilization().unwrap().percent(), 19);
    });
}

#[test]
fn many_threads_cause_one_start() {
    on("mi210x2").run(|| {
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert_eq!(gpu(1).snapshot().pcie_replays(), Some(3)));
            }
        });
        // Starts are counted, so one shut-down ends one start, and the library then has no GPU.
        let mut count = 0;
        // SAFETY: no other call is under way, and none follows but the count.
        unsafe {
            if is_amd_smi() {
                let raw = amd_smi_sys::load().unwrap();
                assert_eq!(raw.amdsmi_shut_down().unwrap().0, 0);
                raw.amdsmi_get_socket_handles(&mut count, std::ptr::null_mut())
                    .unwrap();
            } else {
                let raw = rocm_smi_sys::load().unwrap();
                assert_eq!(raw.rsmi_shut_down().unwrap().0, 0);
                raw.rsmi_num_monitor_devices(&mut count).unwrap();
            }
        }
        assert_eq!(count, 0);
    });
}

#[test]
fn masks_and_a_closed_kfd_hide_nothing() {
    let node = as_user("mixed", 1000).edit(|root| fs::write(root.join("kfd"), "denied").unwrap());
    node.env("ROCR_VISIBLE_DEVICES", "1")
        .env("HIP_VISIBLE_DEVICES", "0")
        .run(|| {
            assert_eq!(smi::devices().unwrap().len(), 4);
            assert_eq!(gpu(RX_7900).utilization().unwrap().percent(), 33);
        });
}

#[test]
fn a_missing_symbol_fails_only_its_own_call() {
    on("mixed").run(|| {
        let result = gpu(MI300A).partition_id();
        if is_5_7() || is_6_1() {
            let Err(Error::NotSupported(lack)) = result else {
                panic!("{result:?}")
            };
            assert_eq!(lack.reason(), Reason::MissingSymbol);
            assert!(lack.why().contains("rsmi_dev_partition_id_get"));
        } else {
            assert_eq!(result.unwrap(), 0);
        }
        assert_eq!(gpu(MI300A).compute_partition().unwrap(), "SPX");
    });
}

/// A lock in /dev/shm is one that another process can hold, and so block every getter.
#[test]
fn no_lock_is_shared_with_other_processes_from_6_1_on() {
    on("mi210x2").run(|| {
        gpu(0).utilization().unwrap();
        let shared = fs::read_dir("/dev/shm").unwrap().count();
        assert_eq!(shared, if is_5_7() { 2 } else { 0 });
    });
}

#[test]
fn a_library_that_does_not_start_is_not_a_lack() {
    // rocm_smi 5.7 does not start without the cards. We look for render nodes.
    let node = on("mi210x2").edit(|root| {
        for card in ["card0", "card1"] {
            fs::remove_file(root.join("sys/class/drm").join(card)).unwrap();
        }
        fs::create_dir(root.join("sys/class/drm/card0")).unwrap();
    });
    node.run(|| {
        let link = gpu(0).link_to(gpu(1));
        if is_5_7() {
            assert!(unreadable(link).contains("did not start"));
        } else if is_6_1() {
            assert!(unsupported(link).contains("does not list"));
        } else {
            assert_eq!(link.unwrap().hops(), 1);
        }
        assert_eq!(gpu(1).utilization().unwrap().percent(), 19);
    });
}
