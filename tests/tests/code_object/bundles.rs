use rocm_safe::Error;
use rocm_safe::code_object::CodeObject;

use crate::*;

/// A bundle as Clang's documentation of the offload bundler lays it out.
pub fn bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut table = b"__CLANG_OFFLOAD_BUNDLE__".to_vec();
    table.extend((entries.len() as u64).to_le_bytes());
    let mut contents = Vec::new();
    for (id, bytes) in entries {
        for number in [4096 + contents.len(), bytes.len(), id.len()] {
            table.extend((number as u64).to_le_bytes());
        }
        table.extend(id.as_bytes());
        contents.extend(*bytes);
    }
    table.resize(4096, 0);
    [table, contents].concat()
}

fn numbered(processor: u8) -> Vec<u8> {
    edited(GFX1100, MACHINE, processor)
}

fn fat() -> Vec<u8> {
    bundle(&[
        ("host-x86_64-unknown-linux-gnu-", b""),
        ("hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+", XNACK),
        ("hipv4-amdgcn-amd-amdhsa--gfx90a", V5),
        ("hip-amdgcn-amd-amdhsa--gfx1100", GFX1100),
        ("hip-spirv64-amd-amdhsa--amdgcnspirv", b"\x03\x02\x23\x07"),
        ("hipv4-amdgcn-amd-amdhsa--gfx11-generic", &numbered(0x54)),
        (
            "hipv4-amdgpu11.7-amd-amdhsa-unknown-gfx11-7-generic",
            &numbered(0x62),
        ),
        ("hipv4-amdgcn-amd-amdhsa--gfx1250-strict", &numbered(0xeb)),
        ("hipv4-amdgcn-amd-amdhsa--gfx13-generic", &numbered(0x63)),
        ("hipv4-amdgcn-amd-amdhsa--gfx1400-unheard-of", b"junk"),
    ])
}

#[test]
fn all_gives_the_gpu_entries() {
    let all = CodeObject::all(&fat()).unwrap();
    let targets: Vec<_> = all.iter().map(|code| code.target().to_string()).collect();
    assert_eq!(
        targets.join(" "),
        "gfx90a:xnack+ gfx90a gfx1100 gfx11-generic gfx11-7-generic gfx1250-strict gfx13-generic"
    );
    assert_eq!(CodeObject::all(V4).unwrap()[0].bytes(), V4);
}

#[test]
fn the_most_specific_entry_is_chosen() {
    for (device, chosen) in [
        ("gfx90a:sramecc+:xnack+", "gfx90a:xnack+"),
        ("gfx90a:sramecc+:xnack-", "gfx90a"),
        ("gfx1100", "gfx1100"),
        ("gfx1151", "gfx11-generic"),
        ("gfx1170", "gfx11-7-generic"),
        // Newer than the crate, so HIP has the last word.
        ("gfx1159", "gfx11-generic"),
        ("gfx1179", "gfx11-7-generic"),
        ("gfx1310", "gfx13-generic"),
    ] {
        let code = CodeObject::for_target(&fat(), &device.parse().unwrap()).unwrap();
        assert_eq!(code.target().to_string(), chosen);
    }
}

#[test]
fn a_mismatch_names_both_sides() {
    let two = bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx90a", V5), ("hip-next", b"")]);
    for image in [&two, V5] {
        let error = CodeObject::for_target(image, &"gfx942".parse().unwrap()).unwrap_err();
        assert!(matches!(error, Error::InvalidImage(_)));
        let message = error.to_string();
        assert!(message.contains("gfx90a") && message.contains("--offload-arch=gfx942"));
    }
}

#[test]
fn bad_bundles_are_refused() {
    let whole = fat();
    for length in (0..700).chain([4096, whole.len() - 1]) {
        assert!(CodeObject::all(&whole[..length]).is_err(), "{length}");
    }
    let mislabelled = bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx942", V5)]);
    let nested = bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx90a", &whole)]);
    for image in [mislabelled, nested, bundle(&[])] {
        assert!(matches!(
            CodeObject::all(&image),
            Err(Error::InvalidImage(_))
        ));
    }
}

#[test]
fn spirv_alone_is_not_supported() {
    let spirv = bundle(&[("hip-spirv64-amd-amdhsa--amdgcnspirv", b"\x03\x02\x23\x07")]);
    let chosen = CodeObject::for_target(&spirv, &"gfx90a".parse().unwrap());
    for error in [chosen.unwrap_err(), CodeObject::all(&spirv).unwrap_err()] {
        assert!(error.is_not_supported() && error.to_string().contains("SPIR-V"));
    }
}
