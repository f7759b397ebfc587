//! Devices, their properties, attributes, limits and peers.

use rocm_safe::Error;
use rocm_safe::error::Reason;
use rocm_safe::hip::{self, Attribute, Device, Limit, MultiprocessorKind};

use crate::support::*;

#[test]
fn each_gpu_of_a_mixed_node_has_its_own_properties() {
    harness::on("mixed").run(|| {
        let expected = [
            ("gfx90a", 64, 110, 110, "0000:11:00.0", 68_702_699_520),
            ("gfx942", 64, 228, 228, "0000:31:00.0", 128 << 30),
            ("gfx906", 64, 60, 60, "0000:51:00.0", 17_163_091_968),
            ("gfx1100", 32, 48, 96, "0000:71:00.0", 25_753_026_560),
        ];
        let devices = hip::devices().unwrap();
        assert_eq!(devices.len(), 4);
        for (ordinal, (device, row)) in devices.into_iter().zip(expected).enumerate() {
            let found = device.properties().unwrap();
            assert_eq!(device, gpu(ordinal));
            assert_eq!(device.ordinal(), ordinal);
            let actual = (
                found.target().processor(),
                found.wave_size(),
                found.multiprocessors(),
                found.compute_units(),
                &*found.pci_address().to_string(),
                found.total_memory_bytes(),
            );
            assert_eq!(actual, row);
            let paired = found.multiprocessor_kind() == MultiprocessorKind::WorkgroupProcessor;
            assert_eq!(paired, row.0 == "gfx1100");
            assert_eq!(found.max_block_size(), 1024);
            assert_eq!(found.max_shared_bytes(), 65_536);
        }
        let first = gpu(0).properties().unwrap();
        assert_eq!(first.name(), "AMD Instinct MI250X");
        assert_eq!(first.uuid(), Some("GPU-1a2b3c4d5e6f7000"));
        refused(Device::new(4), "no GPU 4");
        refused(Device::new(usize::MAX), "0 to 3");
    });
}

#[test]
fn compute_units_hold_with_wgp_mode_off() {
    let setup = harness::on("mixed").env("GPU_ENABLE_WGP_MODE", "0");
    setup.run(|| {
        let radeon = gpu(3).properties().unwrap();
        assert_eq!(
            radeon.multiprocessor_kind(),
            MultiprocessorKind::ComputeUnit
        );
        assert_eq!((radeon.multiprocessors(), radeon.compute_units()), (96, 96));
    });
}

#[test]
fn the_version_is_the_trees() {
    let expected = match harness::tree().name() {
        "trixie" => "5.7.",
        "conda-6.3" => "6.3.",
        "forky" => "6.4.",
        "experimental" => "7.2.",
        _ => ".",
    };
    simulated().run(|| {
        let version = hip::version().unwrap();
        assert!(version.to_string().contains(expected), "{version}");
        assert!(version.major() >= 5);
    });
}

#[test]
fn attributes_are_read_or_not_supported() {
    simulated().run(|| {
        assert_eq!(gpu(1).attribute(Attribute::ClockRate).unwrap(), 1_700_000);
        assert_eq!(gpu(1).attribute(Attribute::MemoryBusWidth).unwrap(), 4096);
        assert_eq!(gpu(1).attribute(Attribute::TextureAlignment).unwrap(), 256);
        let atomics = gpu(0).attribute(Attribute::HostNativeAtomicSupported);
        if hip::version().unwrap().major() == 5 {
            let Err(Error::NotSupported(why)) = atomics else {
                panic!("{atomics:?}")
            };
            assert_eq!(why.reason(), Reason::LibraryVersion);
        } else {
            assert_eq!(atomics.unwrap(), 1);
        }
    });
}

#[test]
fn a_limit_is_set_on_one_gpu() {
    simulated().run(|| {
        let before = gpu(0).limit(Limit::StackSize).unwrap();
        gpu(1).set_limit(Limit::StackSize, before + 512).unwrap();
        assert_eq!(gpu(1).limit(Limit::StackSize).unwrap(), before + 512);
        assert_eq!(gpu(0).limit(Limit::StackSize).unwrap(), before);
        refused(
            gpu(0).set_limit(Limit::StackSize, 1 << 30),
            "hipDeviceSetLimit",
        );
        // Up to 6.3 a launch would get 16 KiB, whatever HIP had agreed to.
        let deep = gpu(0).set_limit(Limit::StackSize, 64 << 10);
        let version = hip::version().unwrap();
        assert_eq!(deep.is_ok(), (version.major(), version.minor()) >= (6, 4));
        let fifo = gpu(0).limit(Limit::PrintfFifoSize).unwrap_err();
        assert!(fifo.is_not_supported());
        assert_eq!(fifo.status().unwrap().code(), 215);
    });
}

#[test]
fn memory_info_follows_an_allocation() {
    simulated().run(|| {
        let [stream] = streams(gpu(1));
        let before = gpu(1).memory_info().unwrap();
        assert_eq!(before.total_bytes(), 68_702_699_520);
        let buffer = stream.alloc::<u8>(1 << 30).unwrap();
        let during = gpu(1).memory_info().unwrap();
        assert_eq!(before.free_bytes() - during.free_bytes(), 1 << 30);
        drop(buffer);
        assert_eq!(gpu(1).memory_info().unwrap(), before);
    });
}

#[test]
fn a_kernel_takes_a_peers_buffer_once_access_is_enabled() {
    simulated().run(|| {
        let (function, [here], [there]) =
            (kernel(gpu(0), "store"), streams(gpu(0)), streams(gpu(1)));
        let mut buffer = there.alloc_zeroed::<u32>(4).unwrap();
        // SAFETY: the kernel writes four elements.
        let early = unsafe { function.launch(&here, threads(4), (&mut buffer, 7u32, 4u32)) };
        refused(early, "argument 1 is on GPU 1, but the kernel is on GPU 0");

        assert!(gpu(0).can_access_peer(gpu(1)).unwrap());
        gpu(0).enable_peer_access(gpu(1)).unwrap();
        gpu(0).enable_peer_access(gpu(1)).unwrap();
        store(&function, &here, buffer.view_mut(), 7);
        assert_eq!(there.download(&buffer).unwrap(), [7; 4]);
        refused(gpu(0).enable_peer_access(gpu(0)), "own peer");
    });
}

#[test]
fn peer_access_without_a_link_is_not_supported() {
    // The Radeon VII shows only 256 MiB of its memory over PCIe.
    let setup = harness::on("mixed").edit(|root| {
        let bank = root.join("sys/devices/virtual/kfd/kfd/topology/nodes/3/mem_banks/0/properties");
        let text = std::fs::read_to_string(&bank).unwrap();
        std::fs::write(bank, text.replace("heap_type 1", "heap_type 2")).unwrap();
    });
    // The node keeps its link from the CPU, so HSA must be told not to write code there itself.
    setup.env("HSA_CO_DMACOPY_SIZE", "0").run(|| {
        assert!(!gpu(0).can_access_peer(gpu(2)).unwrap());
        let error = gpu(0).enable_peer_access(gpu(2)).unwrap_err();
        assert!(error.is_not_supported(), "{error}");

        // HIP would let GPU 0 fault on this copy.
        let (here, there) = (gpu(0).default_stream(), gpu(2).default_stream());
        if crate::growing::can_grow(&there) {
            let mut cache = there.alloc_growable::<u8>(1).unwrap();
            cache.grow_to(1).unwrap();
            let error = there.copy(&cache, &mut here.alloc(1).unwrap()).unwrap_err();
            assert!(error.is_not_supported() && error.to_string().contains("no peer link"));
        }
    });
}

#[test]
fn the_wait_mode_reaches_its_own_gpu_alone() {
    simulated().run(|| {
        let raw = hip_sys::load().unwrap();
        let flags = |ordinal| {
            let mut flags = u32::MAX;
            // SAFETY: the pointer is to a local.
            unsafe {
                raw.hipSetDevice(ordinal)
                    .and(raw.hipGetDeviceFlags(&mut flags))
            }
            .unwrap();
            flags
        };
        let first = gpu(0).default_stream().synchronize().map(|()| flags(0));
        let first = first.unwrap();
        for (mode, bits) in [(hip::WaitMode::Sleep, 4), (hip::WaitMode::Spin, 1)] {
            gpu(1).set_wait_mode(mode).unwrap();
            assert_eq!([flags(1), flags(0)], [bits, first]);
            let [_has_waited] = streams(gpu(1));
        }
    });
}
