//! Compressed bundles.

use miniz_oxide::deflate::compress_to_vec_zlib;
use rocm_safe::Error;
use rocm_safe::code_object::CodeObject;

use crate::bundles::bundle;
use crate::*;

/// What hipcc's own version 3 header in `ZSTD` has.
const HEADER_BYTES: usize = 32;
const SIZE: u64 = 0x31a8;

/// A compressed bundle as Clang's documentation of the offload bundler lays it out.
fn wrap(version: u16, method: u16, size: u64, stream: &[u8]) -> Vec<u8> {
    let total = |header: u64| (header + stream.len() as u64).to_le_bytes();
    let sizes = match version {
        1 => size.to_le_bytes()[..4].to_vec(),
        2 => [&total(24)[..4], &size.to_le_bytes()[..4]].concat(),
        _ => [total(32), size.to_le_bytes()].concat(),
    };
    let (version, method) = (version.to_le_bytes(), method.to_le_bytes());
    [b"CCOB", &version[..], &method, &sizes, &[0; 8], stream].concat()
}

pub fn zlib(version: u16, bundle: &[u8]) -> Vec<u8> {
    wrap(
        version,
        0,
        bundle.len() as u64,
        &compress_to_vec_zlib(bundle, 1),
    )
}

fn one() -> Vec<u8> {
    bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx90a", V5)])
}

#[test]
fn every_version_and_method_is_read() {
    for version in 1..=3 {
        let zstd = wrap(version, 1, SIZE, &ZSTD[HEADER_BYTES..]);
        for image in [&zstd, ZSTD, &[&zstd[..], &[0; 99]].concat()] {
            let all = CodeObject::all(image).unwrap();
            let targets: Vec<_> = all.iter().map(|code| code.target().processor()).collect();
            assert_eq!(targets, ["gfx1100", "gfx90a"]);
        }
        assert_eq!(
            CodeObject::all(&zlib(version, &one())).unwrap()[0].bytes(),
            V5
        );
    }
}

#[test]
fn the_stated_size_is_not_trusted() {
    let zeros = compress_to_vec_zlib(&vec![0; 1 << 20], 1);
    let stream = &ZSTD[HEADER_BYTES..];
    for (image, cause) in [
        (wrap(3, 1, u64::MAX, stream), "limit is 1 GiB"),
        (wrap(2, 0, (1 << 30) + 1, &zeros), "limit is 1 GiB"),
        (wrap(3, 1, 1 << 30, stream), "does not hold"),
        (wrap(3, 1, SIZE - 1, stream), "does not hold"),
        (wrap(3, 0, 100, &zeros), "corrupt"),
        (wrap(3, 0, SIZE, stream), "corrupt"),
        (zlib(2, &zlib(2, &one())), "not an offload bundle"),
    ] {
        let error = CodeObject::all(&image).unwrap_err();
        assert!(matches!(error, Error::InvalidImage(_)), "{error:?}");
        assert!(error.to_string().contains(cause), "{cause}: {error}");
    }
    for image in [wrap(4, 1, SIZE, stream), wrap(3, 2, SIZE, stream)] {
        assert!(CodeObject::all(&image).unwrap_err().is_not_supported());
    }
}

#[test]
fn truncations_are_refused() {
    let unsized_zstd = wrap(1, 1, SIZE, &ZSTD[HEADER_BYTES..]);
    for image in [ZSTD, &unsized_zstd, &zlib(1, &one())] {
        for length in (0..40).chain((40..image.len()).step_by(41)) {
            let result = CodeObject::all(&image[..length]);
            assert!(matches!(result, Err(Error::InvalidImage(_))), "{length}");
        }
    }
}
