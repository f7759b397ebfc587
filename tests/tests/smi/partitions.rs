//! Chips that are split (ROCm/amdsmi#100).

use std::fs;
use std::path::Path;

use rocm_safe::Error;
use rocm_safe::smi::{
    self, ComputePartition, GpuState, MemoryKind, MemoryPartition, TemperatureSensor,
};
use rocm_safe::system::{self, Gpu};

use crate::node::*;

fn kfd_node(root: &Path, number: usize) -> std::path::PathBuf {
    root.join(format!("sys/class/kfd/kfd/topology/nodes/{number}"))
}

/// Its place, its load and its chip's temperature.
fn describe(gpu: smi::Device) -> String {
    let part = gpu.partition().unwrap();
    assert_eq!(gpu.partition_id().unwrap(), part.id());
    assert_eq!(Gpu::from_smi(gpu).unwrap().smi().unwrap(), Some(gpu));
    let heat = gpu.temperature(TemperatureSensor::Junction).unwrap();
    let load = gpu
        .utilization()
        .map_or("-".into(), |load| load.to_string());
    format!(
        "{} {} {} {load} {heat}",
        part.parent(),
        part.mode(),
        part.id()
    )
}

#[test]
fn each_is_listed_once_with_its_mode_its_parent_and_its_own_load() {
    on("mi300x").run(|| {
        let all = smi::devices().unwrap();
        let first = (0..8).map(|id| format!("0000:1b:00.0 CPX {id} {} % 47 °C", 5 + 10 * id));
        let second = (0..2).map(|id| format!("0000:3d:00.0 DPX {id} {} % 55 °C", 13 + 10 * id));
        assert_eq!(
            all.iter().copied().map(describe).collect::<Vec<_>>(),
            first.chain(second).collect::<Vec<_>>()
        );
        assert!(
            all.iter()
                .map(|gpu| gpu.render_minor().unwrap())
                .eq(128..138)
        );
        let third = gpu(3);
        assert_eq!(third.video_utilization().unwrap().percent(), 6);
        assert_eq!(
            third.memory_total(MemoryKind::Vram).unwrap().bytes(),
            206_141_652_992 / 8
        );
        assert_eq!(
            third.memory_used(MemoryKind::Vram).unwrap().bytes(),
            512 << 20
        );
        assert_eq!(third.name().unwrap(), "AMD Instinct MI300X OAM");
        assert_eq!(
            third
                .process_usage()
                .unwrap()
                .iter()
                .map(|usage| usage.pid())
                .collect::<Vec<_>>(),
            [4343]
        );
        unsupported(third.link_to(gpu(4)));
        for gpu in all {
            assert!(gpu.snapshot().failures().is_empty(), "{:?}", gpu.snapshot());
        }
    });
}

/// The report's own input: three partitions, from a driver that does not number them.
#[test]
fn so_is_each_of_an_older_driver() {
    let node = on("mixed").edit(|root| {
        fs::write(file(root, MI300A, "current_compute_partition"), "TPX\n").unwrap();
        for (number, minor) in [(5, 132), (6, 133)] {
            let status = std::process::Command::new("cp")
                .arg("-r")
                .args([2, number].map(|n| kfd_node(root, n)))
                .status();
            assert!(status.unwrap().success());
            let (node, device) = (
                kfd_node(root, number),
                root.join(format!("sys/devices/platform/amdgpu_xcp_{number}")),
            );
            let text = fs::read_to_string(node.join("properties")).unwrap();
            fs::write(
                node.join("properties"),
                text.replace("minor 129", &format!("minor {minor}")),
            )
            .unwrap();
            fs::write(node.join("gpu_id"), format!("{minor}\n")).unwrap();
            for name in [format!("renderD{minor}"), format!("card{}", minor - 128)] {
                let drm = device.join("drm").join(&name);
                fs::create_dir_all(&drm).unwrap();
                std::os::unix::fs::symlink(&device, drm.join("device")).unwrap();
                std::os::unix::fs::symlink(&drm, root.join("sys/class/drm").join(name)).unwrap();
            }
        }
    });
    node.run(|| {
        assert_eq!(smi::devices().unwrap().len(), 6);
        // Its table has only the whole chip's load, which is not a partition's.
        let expected = [0, 1, 2].map(|id| format!("0000:31:00.0 TPX {id} - 48 °C"));
        assert_eq!([1, 2, 3].map(|index| describe(gpu(index))), expected);
        assert_eq!(gpu(5).device_id().unwrap(), 0x744c);
    });
}

#[test]
fn a_container_that_has_one_partition_sees_that_one() {
    for (own, expected) in [
        (1, "0000:1b:00.0 CPX 0 5 % 47 °C"),
        (4, "0000:1b:00.0 CPX 3 35 % 47 °C"),
        (10, "0000:3d:00.0 DPX 1 23 % 55 °C"),
    ] {
        let container = on("mi300x").edit(move |root| {
            // So the driver answers for a device that the container's cgroup leaves out.
            for other in (1..=10)
                .filter(|&number| number != own)
                .map(|number| kfd_node(root, number))
            {
                for name in ["properties", "gpu_id", "name", "mem_banks/0/properties"] {
                    rocm_sim::fail_file(&other.join(name), libc::EPERM).unwrap();
                }
            }
        });
        container.run(|| {
            assert_eq!(system::gpus().unwrap().len(), 1);
            assert_eq!(
                smi::devices()
                    .unwrap()
                    .into_iter()
                    .map(describe)
                    .collect::<Vec<_>>(),
                [expected]
            );
            let snapshot = gpu(0).snapshot();
            assert!(
                snapshot.failures().is_empty() && snapshot.energy().is_some(),
                "{snapshot:?}"
            );
            assert_eq!(snapshot.name(), Some("AMD Instinct MI300X OAM"));
        });
    }
}

#[test]
fn a_partitions_own_table_comes_first() {
    on("mi300x").run(|| {
        let mut table = vec![0xff; 488];
        table[..4].copy_from_slice(&[0xe8, 1, 1, 0]);
        table[48..56].copy_from_slice(bytemuck::bytes_of(&[60_u32, 80]));
        fs::create_dir(file(&root(), 9, "xcp")).unwrap();
        put(9, "xcp/xcp_metrics", table);
        assert_eq!(
            [8, 9].map(|index| gpu(index).utilization().unwrap().percent()),
            [13, 70]
        );
    });
}

#[test]
fn modes_are_set() {
    on("mixed").run(|| {
        let apu = gpu(MI300A);
        for mode in [
            ComputePartition::Cpx,
            ComputePartition::Tpx,
            ComputePartition::Spx,
        ] {
            apu.set_compute_partition(mode).unwrap();
            assert_eq!(get(MI300A, "current_compute_partition"), mode.name());
            // The whole GPU is gone while it is split.
            let is_lost = matches!(apu.utilization(), Err(Error::Lost(_)));
            assert_eq!(is_lost, mode != ComputePartition::Spx);
            put(MI300A, "current_compute_partition", "SPX\n");
        }
        assert!(
            invalid(apu.set_compute_partition(ComputePartition::Qpx)).ends_with("SPX, TPX, CPX")
        );
        apu.set_memory_partition(MemoryPartition::Nps4).unwrap();
        assert_eq!(get(MI300A, "current_memory_partition"), "NPS4");
        invalid(apu.set_memory_partition(MemoryPartition::Nps8));
        unsupported(gpu(MI250X).set_compute_partition(ComputePartition::Cpx));
        unsupported(gpu(MI250X).set_memory_partition(MemoryPartition::Nps1));
    });
    as_user("mixed", 1000).run(|| {
        let apu = gpu(MI300A);
        for result in [
            apu.set_compute_partition(ComputePartition::Cpx),
            apu.set_memory_partition(MemoryPartition::Nps4),
        ] {
            assert!(
                matches!(result, Err(Error::PermissionDenied(_))),
                "{result:?}"
            );
        }
    });
}

#[test]
fn a_partition_is_lost_when_its_chip_is_split_anew() {
    on("mi300x").run(|| {
        let all = smi::devices().unwrap();
        fs::write(kfd_node(&root(), 2).join("gpu_id"), "777\n").unwrap();
        fs::remove_dir_all(kfd_node(&root(), 3)).unwrap();
        assert_eq!(
            [1, 2, 8].map(|index| all[index].state()),
            [GpuState::Lost, GpuState::Lost, GpuState::Active]
        );
        assert!(matches!(all[2].utilization(), Err(Error::Lost(_))));
    });
}

#[test]
fn an_absurd_size_is_not_a_partitions_vram() {
    on("mi300x").run(|| {
        let (third, bank) = (gpu(3), kfd_node(&root(), 4).join("mem_banks/0/properties"));
        for size in ["0", "18446744073709551611"] {
            fs::write(&bank, format!("size_in_bytes {size}\n")).unwrap();
            unreadable(third.memory_total(MemoryKind::Vram));
        }
    });
}
