//! Each kind of image that we refuse, given to raw HIP: it fails, crashes, or is misled.

use std::ffi::c_void;
use std::ptr::null_mut;

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol};
use rocm_safe::hip::{self, Device, sys};

use crate::bundles::bundle;
use crate::*;

const CONSTRUCTOR: &[u8] = include_bytes!("../../data/code_objects/constructor.co");
const STRIPPED: &[u8] = include_bytes!("../../data/code_objects/stripped.co");
/// Of `kernels.hip`. In place of a kernel's name, it is looked up.
const VARIABLE: &str = "table";
const FAILED: &str = "[HIP gave an error]";

#[derive(Debug, PartialEq)]
enum Raw {
    Fails,
    Crashes,
    /// It reports success for an image that is wrong.
    Accepts,
}

fn elf(image: &[u8]) -> ElfFile64<'_, Endianness> {
    ElfFile64::parse(image).unwrap()
}

fn section(image: &[u8], name: &str) -> usize {
    let file = elf(image);
    file.section_by_name(name).unwrap().file_range().unwrap().0 as usize
}

/// Where a kernel's descriptor is. The first segment's addresses are offsets in the file.
fn descriptor(image: &[u8], name: &str) -> usize {
    elf(image).symbol_by_name(name).unwrap().address() as usize
}

/// Loads the image, with unreadable memory after it, and launches a kernel if one is named.
fn use_raw(image: &[u8], kernel: &str) -> Option<()> {
    const ROOM: usize = 1 << 20;
    let hip = sys::load().unwrap();
    let ok = |status: Result<sys::hipError_t, _>| (status.unwrap().0 == 0).then_some(());
    let name = std::ffi::CString::new(kernel).unwrap();
    let (mut module, mut function, mut data) = (null_mut(), null_mut(), null_mut());
    // SAFETY: none; the process is there to be lost. The arguments do suit the undamaged kernels.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let memory = libc::mmap(null_mut(), 2 * ROOM, libc::PROT_NONE, flags, -1, 0);
        libc::mprotect(memory, ROOM, libc::PROT_READ | libc::PROT_WRITE);
        let start = memory.add((ROOM - image.len()) & !7);
        start.copy_from(image.as_ptr().cast(), image.len());
        ok(hip.hipModuleLoadData(&mut module, start))?;
        if kernel == VARIABLE {
            ok(hip.hipModuleGetGlobal(&mut data, &mut 0, module, name.as_ptr()))?;
        } else if !kernel.is_empty() {
            ok(hip.hipModuleGetFunction(&mut function, module, name.as_ptr()))?;
            ok(hip.hipMalloc(&mut data, 4096))?;
            let mut value = [data; 2];
            let mut all = [value.as_mut_ptr().cast::<c_void>(); 3];
            let (all, none) = (all.as_mut_ptr(), null_mut());
            ok(hip.hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, null_mut(), all, none))?;
        }
        ok(hip.hipDeviceSynchronize())
    }
}

/// Checks that we refuse the image for this cause, and that raw HIP does one of these things.
#[track_caller]
fn check(image: &[u8], kernel: &str, cause: &str, expected: &[Raw]) {
    const REFUSED: &str = "[we refused it]";
    let output = harness::on("mi210x2").output(|| {
        let error = Device::new(0).unwrap().load_module(image).unwrap_err();
        assert!(
            error.to_string().contains(cause) && error.status().is_none(),
            "{error}"
        );
        assert_eq!(
            error.is_not_supported(),
            cause.contains("version") || cause.contains("device")
        );
        println!("{REFUSED} HIP {}", hip::version().unwrap());
        if use_raw(image, kernel).is_none() {
            println!("{FAILED}");
        }
    });
    let Some(output) = output else { return };
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        text.contains(REFUSED),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let found = match (text.contains(FAILED), output.status.success()) {
        (_, false) => Raw::Crashes,
        (true, true) => Raw::Fails,
        (false, true) => Raw::Accepts,
    };
    assert!(
        expected.contains(&found),
        "{cause}: raw HIP {found:?}\n{text}"
    );
}

#[test]
fn hip_refuses_these_too() {
    let mislabelled = bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx90a", GFX1100)]);
    let version_3 = edited(&edited(ASSEMBLY, 8, 1), MACHINE + 1, 2);
    for (image, cause) in [
        (b"junk".repeat(99), "neither an ELF"),
        (GFX1100.to_vec(), "does not run"),
        (XNACK.to_vec(), "does not run"),
        (mislabelled, "holds code for gfx1100"),
        (edited(ASSEMBLY, 16, 1), "not been linked"),
        (version_3, "version 3"),
        (edited(ASSEMBLY, 8, 5), "version 7"),
        (
            replaced(ASSEMBLY, b"\xa8count.kd", b"\xa8mount.kd"),
            "mount.kd is missing",
        ),
        (
            replaced(ASSEMBLY, b".args\x91", b".args\xc1"),
            "metadata is corrupt",
        ),
        (edited(ZSTD, 40, 0xff), "bundle is corrupt"),
        (edited(ZSTD, 17, 1), "does not hold"),
    ] {
        // HIP may put its work off until a kernel is asked for.
        let has_count = image.len() == ASSEMBLY.len() || image.len() == ZSTD.len();
        let kernel = if has_count { "count" } else { "" };
        check(&image, kernel, cause, &[Raw::Fails]);
    }
    let names = section(V4, ".dynstr");
    let name = V4[names..]
        .windows(5)
        .position(|w| w == VARIABLE.as_bytes())
        .unwrap();
    let renamed = edited(V4, names + name, b'c');
    check(&renamed, VARIABLE, "tables disagree", &[Raw::Fails]);
}

#[test]
fn these_end_the_process() {
    let bundled = bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx90a", V4)]);
    let relocation = section(V4, ".rela.dyn");
    let entry = descriptor(ASSEMBLY, "count.kd") + 16;
    let no_lds = replaced(V4, b"_fixed_size\xcd\x02", b"_fixed_size\xcd\0");
    for (image, kernel, cause) in [
        (V4[..V4.len() / 2].to_vec(), "", "truncated"),
        (bundled[..5000].to_vec(), "", "truncated"),
        (
            edited(V4, relocation + 4, 1),
            "",
            "relocation writes outside",
        ),
        (
            edited(ASSEMBLY, entry + 4, 1),
            "count",
            "does not point at its code",
        ),
        (no_lds, "reverse", "reverse disagree"),
        (
            replaced(PRINTF, b"0:0:", b"0:x:"),
            "silent",
            "printf formats",
        ),
        (CONSTRUCTOR.to_vec(), "", "device constructors"),
    ] {
        check(&image, kernel, cause, &[Raw::Crashes]);
    }
}

#[test]
fn a_stripped_image_ends_the_process_before_hip_7() {
    let hip_7 = harness::tree().lib_dir().join("libamdhip64.so.7");
    let expected = if hip_7.exists() {
        Raw::Fails
    } else {
        Raw::Crashes
    };
    check(STRIPPED, "", "do not strip", &[expected]);
}

#[test]
fn hip_does_not_notice_these() {
    // The kernel then writes through whatever lies where its argument should be.
    let outside = replaced(ASSEMBLY, b"\xa7.offset\0", b"\xa7.offset\x7f");
    check(
        &outside,
        "count",
        "out of place",
        &[Raw::Accepts, Raw::Crashes],
    );
    // gfx90a has no waves of 32, and occupancy would be counted in them.
    let waves = replaced(ASSEMBLY, b"wavefront_size\x40", b"wavefront_size\x20");
    check(&waves, "count", "disagree", &[Raw::Accepts]);
}
