use rocm_safe::code_object::{ArgumentKind, CodeObject};
use rocm_safe::{Error, printf};

use crate::*;

#[test]
fn every_version_gives_kernels_arguments_and_globals() {
    use ArgumentKind::{Pointer, Value};
    for (image, version) in [(V4, 4), (V5, 5), (V6, 6)] {
        let code = CodeObject::parse(image).unwrap();
        assert_eq!((code.version(), code.bytes()), (version, image));
        assert_eq!(code.target().to_string(), "gfx90a");
        let arguments = |name| -> Vec<_> {
            let arguments = code.kernel(name).unwrap().arguments().iter();
            arguments
                .map(|a| (a.offset(), a.size_bytes(), a.kind()))
                .collect()
        };
        assert_eq!(
            arguments("saxpy"),
            [
                (0, 4, Value),
                (8, 8, Pointer),
                (16, 8, Pointer),
                (24, 4, Value)
            ]
        );
        assert_eq!(
            arguments("reverse"),
            [(0, 8, Pointer), (8, 1, Value), (16, 16, Value)]
        );
        let reverse = code.kernel("reverse").unwrap();
        assert_eq!(reverse.static_shared_bytes(), 512);
        assert_eq!(reverse.max_block_size(), 128);
        assert_eq!(reverse.required_block_size(), None);
        assert_eq!((reverse.wave_size(), reverse.wgp_mode()), (64, false));
        assert_eq!(reverse.printf_kind(), None);
        let globals: Vec<_> = code
            .globals()
            .iter()
            .map(|g| (g.name(), g.size_bytes()))
            .collect();
        assert_eq!(
            globals,
            [("cursor", 8), ("scale", 8), ("table", 20), ("zeroed", 400)]
        );
        assert!(!code.global("table").unwrap().is_read_only());
        // By `readelf`, only the newest compiler puts a `__constant__` in `.rodata`.
        assert_eq!(code.global("scale").unwrap().is_read_only(), version == 6);
    }
}

#[test]
fn registers_and_modes_are_the_compilers() {
    let code = CodeObject::parse(V6).unwrap();
    let saxpy = code.kernel("saxpy").unwrap();
    assert_eq!((saxpy.vgprs(), saxpy.sgprs(), saxpy.agprs()), (4, 11, 0));
    assert_eq!((saxpy.kernarg_bytes(), saxpy.private_bytes()), (288, 0));
    let read_only: Vec<_> = saxpy.arguments().iter().map(|a| a.is_read_only()).collect();
    assert_eq!(read_only, [false, true, false, false]);

    let code = CodeObject::parse(GFX1100).unwrap();
    let saxpy = code.kernel("saxpy").unwrap();
    assert_eq!((saxpy.wave_size(), saxpy.wgp_mode()), (32, true));
}

#[test]
fn printf_formats_are_listed_once() {
    let code = CodeObject::parse(PRINTF).unwrap();
    assert_eq!(code.printf_formats(), ["n: %d, again\n", "between\n"]);
    let kind = |name| code.kernel(name).unwrap().printf_kind();
    assert_eq!(kind("twice"), Some(printf::Kind::Buffered));
    assert_eq!(kind("silent"), None);

    let latin1 = CodeObject::parse(&replaced(PRINTF, b"between", b"betw\xe9en")).unwrap();
    assert_eq!(latin1.printf_formats()[1], "betw\u{fffd}en\n");
}

#[test]
fn a_wrong_name_lists_the_right_ones() {
    let code = CodeObject::parse(V5).unwrap();
    let error = code.kernel("daxpy").unwrap_err();
    assert!(matches!(error, Error::InvalidArgument(_)));
    assert!(error.to_string().contains("saxpy, reverse"), "{error}");
    let error = code.global("tabel").unwrap_err().to_string();
    assert!(error.contains("cursor, scale, table, zeroed"), "{error}");
}

#[test]
fn the_target_is_the_headers() {
    let target = |image: &[u8]| CodeObject::parse(image).unwrap().target().to_string();
    assert_eq!(
        target(&replaced(GFX1100, b"gfx1100", b"gfx1700")),
        "gfx1100"
    );
    assert_eq!(
        target(&replaced(GFX1100, b"amdgcn-", b"future-")),
        "gfx1100"
    );
    assert_eq!(
        target(&edited(V5, MACHINE + 1, 0x0e)),
        "gfx90a:sramecc+:xnack-"
    );
    assert_eq!(
        target(&edited(V5, MACHINE + 1, 0x0b)),
        "gfx90a:sramecc-:xnack+"
    );
    // As LLVM 24 numbers them.
    for (number, name) in [
        (0x57, "gfx1154"),
        (0x5c, "gfx1172"),
        (0x62, "gfx11-7-generic"),
        (0x49, "gfx1250"),
        (0xeb, "gfx1250-strict"),
        (0x5b, "gfx12-5-generic"),
        (0x50, "gfx1310"),
        (0x63, "gfx13-generic"),
    ] {
        assert_eq!(target(&edited(GFX1100, MACHINE, number)), name);
    }
}

#[test]
fn a_processor_newer_than_the_crate_is_read() {
    let unnamed = edited(GFX1100, MACHINE, 0xfe);
    let code = CodeObject::parse(&replaced(&unnamed, b"gfx1100", b"gfx1700")).unwrap();
    assert_eq!(code.target().processor(), "gfx1700");

    assert!(CodeObject::parse(&unnamed).unwrap_err().is_not_supported());
    let on = |device: &str| CodeObject::for_target(&unnamed, &device.parse().unwrap());
    assert_eq!(on("gfx1700").unwrap().target().processor(), "gfx1700");
    assert!(on("gfx1100").unwrap_err().is_not_supported());
}

#[test]
fn an_image_may_be_unaligned_and_padded() {
    let padded = [&[0], V5, &[0; 100]].concat();
    assert_eq!(CodeObject::parse(&padded[1..]).unwrap().kernels().len(), 2);
}
