//! Where memory is and where kernels run: advice, prefetches, pointers and masks.

use std::ffi::c_void;
use std::fs;
use std::path::Path;

use rocm_safe::hip::sys::{self, hipError_t, hipMemRangeAttribute};
use rocm_safe::hip::{self, Advice, Attribute, Location, MemoryKind};

use crate::support::*;

/// Gives the node's GPUs KFD's shared virtual memory, with which managed memory migrates.
fn add_shared_virtual_memory(root: &Path) {
    for node in fs::read_dir(root.join("sys/devices/virtual/kfd/kfd/topology/nodes")).unwrap() {
        let file = node.unwrap().path().join("properties");
        let text = fs::read_to_string(&file).unwrap();
        let lines = text
            .lines()
            .map(|line| match line.strip_prefix("capability ") {
                Some(bits) => format!("capability {}\n", bits.parse::<u32>().unwrap() | 1 << 27),
                None => format!("{line}\n"),
            });
        fs::write(&file, lines.collect::<String>()).unwrap();
    }
}

/// What HIP says of the page at `address`.
fn ask(address: *const u32, attribute: hipMemRangeAttribute) -> i32 {
    let (hip, mut value) = (sys::load().unwrap(), i32::MIN);
    let out = (&raw mut value).cast();
    // SAFETY: the page is managed memory, and each attribute that we ask for has four bytes.
    let status = unsafe { hip.hipMemRangeGetAttribute(out, 4, attribute, address.cast(), 4096) };
    assert_eq!(status.unwrap(), hipError_t::hipSuccess);
    value
}

fn advise_and_prefetch() {
    use hipMemRangeAttribute as Asked;
    const HOST: i32 = -1;
    const NOWHERE: i32 = -2;
    let device = *hip::devices().unwrap().last().unwrap();
    let ([stream], there) = (streams(gpu(0)), Location::Device(device));
    let mut buffer = stream.alloc_managed::<u32>(2048).unwrap();
    refused(buffer.advise(..2049, Advice::ReadMostly), "not within");
    refused(buffer.prefetch(&stream, ..2049, there), "not within");
    if gpu(0).attribute(Attribute::ManagedMemory).unwrap() == 0 {
        assert!(
            buffer
                .advise(.., Advice::ReadMostly)
                .unwrap_err()
                .is_not_supported()
        );
        assert!(
            buffer
                .prefetch(&stream, .., there)
                .unwrap_err()
                .is_not_supported()
        );
        return;
    }
    let first = buffer.host_slice().unwrap().as_ptr();
    let (second, ordinal) = (first.wrapping_add(1024), device.ordinal() as i32);
    let preferred = Asked::hipMemRangeAttributePreferredLocation;
    for (advice, attribute, with, without) in [
        (
            Advice::ReadMostly,
            Asked::hipMemRangeAttributeReadMostly,
            1,
            0,
        ),
        (
            Advice::PreferredLocation(there),
            preferred,
            ordinal,
            NOWHERE,
        ),
        (
            Advice::PreferredLocation(Location::Host),
            preferred,
            HOST,
            NOWHERE,
        ),
        (
            Advice::AccessedBy(device),
            Asked::hipMemRangeAttributeAccessedBy,
            ordinal,
            NOWHERE,
        ),
        (
            Advice::CoarseGrain,
            Asked::hipMemRangeAttributeCoherencyMode,
            1,
            0,
        ),
    ] {
        buffer.advise(1024.., advice).unwrap();
        let found = [first, second].map(|page| ask(page, attribute));
        assert_eq!(found, [without, with], "{advice:?}");
        buffer.withdraw_advice(1024.., advice).unwrap();
        assert_eq!(ask(second, attribute), without, "{advice:?}");
    }
    let write = kernel(gpu(0), "store");
    for stream in [&stream, &gpu(0).default_stream()] {
        for (location, expected) in [(there, ordinal), (Location::Host, HOST)] {
            buffer.prefetch(stream, 1024.., location).unwrap();
            store(&write, stream, buffer.view_mut(), expected as u32);
            assert_eq!(buffer.host_slice().unwrap(), [expected as u32; 2048]);
            let last = Asked::hipMemRangeAttributeLastPrefetchLocation;
            assert_eq!(ask(second, last), expected);
        }
    }
    buffer.prefetch(&stream, ..0, there).unwrap();
    drop(stream.capture(|stream| {
        invalid_state(buffer.prefetch(stream, .., there), "cannot be captured");
        Ok::<_, rocm_safe::Error>(())
    }));
}

#[test]
fn advice_and_prefetches_reach_the_driver_or_are_not_supported() {
    harness::any_gpu().run(advise_and_prefetch);
    simulated().edit(add_shared_virtual_memory).run(|| {
        assert_eq!(gpu(0).attribute(Attribute::ManagedMemory).unwrap(), 1);
        advise_and_prefetch();
    });
}

#[test]
fn a_pointer_tells_its_kind_gpu_and_allocation() {
    harness::any_gpu().run(|| {
        let device = *hip::devices().unwrap().last().unwrap();
        let [stream] = streams(device);
        let buffer = stream.alloc::<u32>(100).unwrap();
        let managed = stream.alloc_managed::<u32>(100).unwrap();
        let pinned = device.alloc_pinned::<u32>(100).unwrap();
        let registered = device.register(vec![0u32; 100]).unwrap();
        // SAFETY: this thread has all of the memory.
        let info = |pointer: *const u32| unsafe { hip::pointer_info(pointer) }.unwrap();
        for (start, kind) in [
            (buffer.device_ptr(&stream).unwrap(), MemoryKind::Device),
            (managed.host_slice().unwrap().as_ptr(), MemoryKind::Managed),
            (pinned.as_ptr(), MemoryKind::Pinned),
            (registered.as_ptr(), MemoryKind::Pinned),
        ] {
            let found = info(start.wrapping_add(30)).unwrap();
            let expected = (kind, device, start.addr()..start.addr() + 400);
            assert_eq!((found.kind(), found.device(), found.addresses()), expected);
        }
        assert_eq!((info(std::ptr::null()), info([0].as_ptr())), (None, None));
    });
}

#[test]
fn a_stream_runs_on_the_multiprocessors_that_it_is_given() {
    let masked = |chosen: &[usize]| {
        let stream = gpu(0).create_stream_on(chosen.iter().copied()).unwrap();
        let buffer = stream.alloc_zeroed::<u32>(2).unwrap();
        assert_eq!(stream.download(&buffer).unwrap(), [0, 0]);
        assert_eq!(stream.multiprocessors().unwrap(), chosen);
    };
    harness::any_gpu().run(|| {
        let count = gpu(0).properties().unwrap().multiprocessors() as usize;
        masked(&Vec::from_iter(count.saturating_sub(8)..count));
        for stream in [gpu(0).create_stream().unwrap(), gpu(0).default_stream()] {
            assert!(stream.multiprocessors().unwrap().into_iter().eq(0..count));
        }
        refused(gpu(0).create_stream_on([]), "at least one");
        refused(
            gpu(0).create_stream_on(0..),
            &format!("no multiprocessor {count}"),
        );
    });
    simulated().run(|| {
        // SAFETY: the name is a C string, and the type is the one in the driver's `kfd.rs`.
        let driver_has = unsafe {
            let found = libc::dlsym(libc::RTLD_DEFAULT, c"rocm_sim_last_mask_has".as_ptr());
            std::mem::transmute::<*mut c_void, Option<extern "C" fn(usize) -> bool>>(found).unwrap()
        };
        masked(&[1, 31, 32, 103]);
        assert!(
            (0..104)
                .filter(|&unit| driver_has(unit))
                .eq([1, 31, 32, 103])
        );
    });
}

/// An MI300A has six dies. The driver gives multiprocessor `i` to die `i % 6`.
#[test]
fn a_mask_that_leaves_a_die_idle_is_refused() {
    harness::on("mixed").run(|| {
        refused(gpu(1).create_stream_on(4..8), "none on die 2");
        refused(gpu(1).create_stream_on((0..48).step_by(2)), "none on die 1");
        for chosen in [[3, 4, 5, 6, 7, 8], [0, 7, 14, 21, 28, 35]] {
            let stream = gpu(1).create_stream_on(chosen).unwrap();
            assert_eq!(stream.multiprocessors().unwrap(), chosen);
        }
    });
}
