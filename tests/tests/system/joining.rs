use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use harness::Setup;
use rocm_safe::smi::TemperatureSensor;
use rocm_safe::system::{self, Gpu};
use rocm_safe::{Error, hip, hsa, smi};

/// For each GPU in the driver's order, its HIP ordinal. Checks the way back from each library.
fn ordinals() -> Vec<Option<usize>> {
    let ordinal = |gpu: Gpu| {
        if let Some(agent) = gpu.hsa().unwrap() {
            assert_eq!(agent.node_id(), gpu.node_id());
            assert_eq!(Gpu::from_hsa(&agent).unwrap(), gpu);
        }
        let device = gpu.hip().unwrap()?;
        assert_eq!(Gpu::from_hip(device).unwrap(), gpu);
        Some(device.ordinal())
    };
    system::gpus().unwrap().into_iter().map(ordinal).collect()
}

#[test]
fn every_hip_device_has_an_agent_and_sensors() {
    harness::any_gpu().run(|| {
        for device in hip::devices().unwrap() {
            let gpu = Gpu::from_hip(device).unwrap();
            assert_eq!(
                &gpu.hsa().unwrap().unwrap().target().unwrap(),
                device.target().unwrap()
            );
            assert_eq!(Gpu::from_smi(gpu.smi().unwrap().unwrap()).unwrap(), gpu);
        }
        assert!(
            Gpu::from_hsa(&hsa::agents().unwrap()[0])
                .unwrap_err()
                .is_not_supported()
        );
    });
}

#[test]
fn two_reordering_masks_are_seen_through() {
    let node = harness::on("mixed").env("ROCR_VISIBLE_DEVICES", "3,0,2");
    node.env("HIP_VISIBLE_DEVICES", "2,0").run(|| {
        assert_eq!(ordinals(), [None, None, Some(0), Some(1)]);
        let gpus = system::gpus().unwrap();
        let seen = gpus.iter().map(|gpu| gpu.hsa().unwrap().is_some());
        assert_eq!(seen.collect::<Vec<_>>(), [true, false, true, true]);

        let sensors = |ordinal| Gpu::from_hip(hip::Device::new(ordinal).unwrap())?.smi();
        let chips = [0, 1].map(|ordinal| sensors(ordinal).unwrap().unwrap().device_id().unwrap());
        assert_eq!(chips, [0x66af, 0x744c]);
    });
}

#[test]
fn hidden_gpus_keep_their_sensors() {
    harness::on("mi210x2")
        .env("ROCR_VISIBLE_DEVICES", "-1")
        .run(|| {
            assert_eq!(ordinals(), [None, None]);
            assert_eq!(
                system::gpus().unwrap()[1].smi().unwrap().unwrap().index(),
                1
            );
        });
}

/// Gives GPU `index` of `twohives`, at `bus`, the address and serial number of the first. Its
/// memory shrinks to `index` GiB, so that HIP's answer shows which it is.
fn make_partition(root: &Path, index: u64, bus: u64) {
    let replace = |path: &Path, key: &str, value: u64| {
        let text = fs::read_to_string(path).unwrap();
        let old = text.lines().find(|line| line.starts_with(key)).unwrap();
        fs::write(path, text.replace(old, &format!("{key} {value}"))).unwrap();
    };
    let node = root.join(format!("sys/class/kfd/kfd/topology/nodes/{}", index + 1));
    replace(&node.join("properties"), "location_id", 0x2300);
    replace(&node.join("properties"), "unique_id", 0x1a2b_3c4d_5e6f_7000);
    replace(
        &node.join("mem_banks/0/properties"),
        "size_in_bytes",
        index << 30,
    );

    // SMI reads the address from the link to the card.
    let own = format!("0000:{bus:02x}:00.0");
    let card = root.join(format!("sys/class/drm/card{index}"));
    let device = card.join("device").canonicalize().unwrap();
    fs::write(device.join("unique_id"), "1a2b3c4d5e6f7000\n").unwrap();
    symlink(&own, device.with_file_name("0000:23:00.0")).unwrap();
    let target = fs::read_link(&card).unwrap();
    fs::remove_file(&card).unwrap();
    symlink(target.to_str().unwrap().replace(&own, "0000:23:00.0"), card).unwrap();
}

/// The first three GPUs of `twohives` become partitions of one.
fn partitioned() -> Setup {
    harness::on("twohives").edit(|root| {
        make_partition(root, 1, 0x43);
        make_partition(root, 2, 0xa3);
    })
}

#[test]
fn partitions_that_share_an_address_and_a_uuid_are_told_apart() {
    let node = partitioned().env("ROCR_VISIBLE_DEVICES", "1,3,2,0");
    node.env("HIP_VISIBLE_DEVICES", "2,1,0").run(|| {
        let gpus = system::gpus().unwrap();
        assert_eq!(gpus[1].pci_address(), gpus[2].pci_address());
        assert_eq!(gpus[1].unique_id(), gpus[2].unique_id());
        assert_eq!(ordinals(), [None, Some(2), Some(0), Some(1)]);
        for index in [1, 2] {
            let device = gpus[index].hip().unwrap().unwrap();
            assert_eq!(
                device.properties().unwrap().total_memory_bytes(),
                index << 30
            );
        }
    });
}

#[test]
fn a_partition_never_gets_the_sensors_of_another() {
    partitioned().run(|| {
        // GPU n of the node is at 44 + n degrees, and is node n + 1.
        let node = |device: smi::Device| {
            let heat = device.temperature(TemperatureSensor::Junction).unwrap();
            heat.celsius() as u32 - 43
        };
        for gpu in system::gpus().unwrap() {
            assert_eq!(gpu.smi().unwrap().map(node), Some(gpu.node_id()));
        }
        for device in smi::devices().unwrap() {
            assert_eq!(Gpu::from_smi(device).unwrap().node_id(), node(device));
        }
    });
}

#[test]
fn a_mask_that_changed_too_late_is_not_guessed_at() {
    partitioned().env("HIP_VISIBLE_DEVICES", "3,1").run(|| {
        let devices = hip::devices().unwrap();
        // SAFETY: HIP has read its variables, and its threads are idle.
        unsafe { std::env::remove_var("HIP_VISIBLE_DEVICES") };
        assert_eq!(Gpu::from_hip(devices[0]).unwrap().node_id(), 4);
        assert!(matches!(
            Gpu::from_hip(devices[1]),
            Err(Error::NotSupported(_))
        ));
    });
}
