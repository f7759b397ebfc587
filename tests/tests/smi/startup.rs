//! Finding the GPUs, and the optional library.

use std::fs;

use rocm_loader::Library;
use rocm_safe::Error;
use rocm_safe::smi::events::{EventSet, EventTable};
use rocm_safe::smi::{self, Backend};

use crate::node::*;

fn is_loaded(library: &str) -> bool {
    fs::read_to_string("/proc/self/maps")
        .unwrap()
        .contains(library)
}

#[test]
fn one_smi_library_is_loaded_for_its_version_alone_and_neither_hip_nor_hsa() {
    on("mixed").run(|| {
        gpu(0).snapshot();
        smi::processes().unwrap();
        gpu(RX_7900).reset_fan().unwrap();
        assert!(!is_loaded("librocm_smi64") && !is_loaded("libamd_smi"));
        // One event is the library's version.
        EventSet::new(EventTable::new().unwrap().events())
            .unwrap()
            .read_each();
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
        .run(|| judge(smi::backend().map(drop)));
    on("mi210x2").env("ROCM_SAFE_SMI", "nvml").run(|| {
        assert_eq!(gpu(1).utilization().unwrap().percent(), 19);
        let error = smi::backend().unwrap_err().to_string();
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
        // Another maker's card.
        fs::create_dir(root().join("sys/class/drm/card0")).unwrap();
        assert!(matches!(start(), Error::NoDriver(_)));
        fs::create_dir_all(root().join("sys/module/amdgpu")).unwrap();
        assert!(matches!(start(), Error::NoGpu(_)));
        fs::remove_dir_all(root().join("sys")).unwrap();
        fs::rename(root().join("later"), root().join("sys")).unwrap();
        assert_eq!(smi::devices().unwrap().len(), 2);
        assert_eq!(gpu(1).utilization().unwrap().percent(), 19);
    });
}

#[test]
fn many_threads_may_make_the_first_call() {
    on("mi210x2").run(|| {
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert_eq!(gpu(1).snapshot().pcie_replays(), Some(3)));
            }
        });
        assert_eq!(smi::devices().unwrap().len(), 2);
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

/// A lock in /dev/shm is one that another process can hold, and so block every reading.
#[test]
fn no_lock_is_shared_with_other_processes() {
    on("mi210x2").run(|| {
        EventTable::new().unwrap();
        assert_eq!(fs::read_dir("/dev/shm").unwrap().count(), 0);
    });
}

#[test]
fn with_no_rocm_only_the_librarys_version_is_missing() {
    on("mixed").env("ROCM_PATH", "/no/rocm").run(|| {
        assert!(matches!(smi::backend(), Err(Error::LibraryNotFound(_))));
        let table = EventTable::new().unwrap();
        unsupported(table.event("rsmi_version"));
        let mut set = EventSet::new(table.events()).unwrap();
        set.start().unwrap();
        let rows = table.events().zip(set.read().unwrap());
        let ours = rows.map(|(event, value)| (event.name().to_owned(), value.to_string()));
        let mut papi = crate::papi::corrected();
        papi.retain(|name, value| name != "rsmi_version" && value != "-18");
        assert_eq!(papi, ours.collect());
        assert!(!is_loaded("librocm_smi64") && !is_loaded("libamd_smi"));
    });
}

#[test]
fn a_gpu_that_the_compute_driver_does_not_list_has_its_sensors() {
    let node = on("mixed").edit(|root| {
        fs::remove_dir_all(root.join("sys/class/kfd/kfd/topology/nodes/4")).unwrap();
    });
    node.run(|| {
        let now = gpu(RX_7900).snapshot();
        assert_eq!(now.utilization().unwrap().percent(), 33);
        assert!(now.failures().is_empty(), "{now:?}");
        unsupported(gpu(RX_7900).node_id());
    });
}
