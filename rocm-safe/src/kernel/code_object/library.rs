//! The GPUs that a host library's kernels are compiled for.
//!
//! Its section `.hip_fatbin` has an offload bundle for each source file, and their targets may
//! differ. Together they can hold gigabytes, so only the table at the start of each is read.

use std::collections::BTreeSet;
use std::io::Read;

use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::bundle;
use super::compression::{self, ZLIB, ZSTD};
use crate::Target;

/// Clang starts each of a library's bundles on a page.
const ALIGNMENT: usize = 4096;
/// Enough for the table of a bundle with a thousand targets.
const TABLE_BYTES: usize = 64 << 10;

/// Every target that some bundle of the section has code for. `None` if a bundle cannot be read, or
/// has SPIR-V, which HIP compiles for any GPU.
pub(crate) fn targets(section: &[u8]) -> Option<Vec<Target>> {
    let (mut targets, mut start) = (BTreeSet::new(), 0);
    while let Some(rest) = section.get(start..) {
        let mut len = 0;
        if rest.starts_with(compression::MAGIC) {
            let table;
            (table, len) = decompress_start(rest)?;
            read_table(&table, &mut targets)?;
        } else if rest.starts_with(bundle::MAGIC) {
            len = read_table(rest, &mut targets)?;
        }
        start = start.checked_add(len.max(1).checked_next_multiple_of(ALIGNMENT)?)?;
    }
    Some(Vec::from_iter(targets))
}

/// Adds a bundle's targets to `targets`, and returns the bundle's length.
fn read_table(bundle: &[u8], targets: &mut BTreeSet<Target>) -> Option<usize> {
    let (rest, mut len) = (&mut bundle.strip_prefix(bundle::MAGIC)?, 0);
    for _ in 0..bundle::number(rest)? {
        let (id, place) = bundle::next(rest)?;
        len = place.end.max(len);
        // An identifier is KIND-TRIPLE-TARGET.
        let (kind, name) = str::from_utf8(id).ok()?.split_once('-')?;
        if kind != "host" {
            targets.insert(name.parse().ok()?);
        }
    }
    Some(len)
}

/// The start of a compressed bundle's contents, and its compressed length if the header states it.
fn decompress_start(file: &[u8]) -> Option<(Vec<u8>, usize)> {
    let (method, len, _, mut stream) = compression::header(file).ok()?;
    let start = match method {
        ZLIB => {
            decompress_to_vec_zlib_with_limit(stream, TABLE_BYTES).unwrap_or_else(|it| it.output)
        }
        ZSTD => {
            // The decoder holds back up to 128 MiB until the stream ends. So the first block, of up
            // to 128 KiB, is marked as the last, by the lowest bit of its header.
            let mut decoder = FrameDecoder::new();
            decoder.init(&mut stream).ok()?;
            let first = [stream.split_off_first()? | 1];
            (decoder.decode_blocks(first.chain(stream), BlockDecodingStrategy::All)).ok()?;
            decoder.collect()?
        }
        _ => return None,
    };
    Some((start, len.unwrap_or(0).try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    /// A bundle with `size` bytes of code for each processor.
    fn bundle(processors: &[&str], size: usize) -> Vec<u8> {
        let mut bytes = b"__CLANG_OFFLOAD_BUNDLE__".to_vec();
        bytes.extend((processors.len() as u64).to_le_bytes());
        for (place, processor) in processors.iter().enumerate() {
            let id = match *processor {
                "spirv" => "hip-spirv64-amd-amdhsa--amdgcnspirv".to_owned(),
                _ => format!("hipv4-amdgcn-amd-amdhsa--{processor}"),
            };
            for number in [ALIGNMENT + place * size, size, id.len()] {
                bytes.extend((number as u64).to_le_bytes());
            }
            bytes.extend(id.bytes());
        }
        bytes.resize(ALIGNMENT + processors.len() * size, 0);
        bytes
    }

    /// With a version 2 header, which claims `size` bytes of contents.
    fn compressed(bundle: &[u8], size: u32, zstd: bool) -> Vec<u8> {
        let stream = match zstd {
            true => compress_to_vec(bundle, CompressionLevel::Fastest),
            false => miniz_oxide::deflate::compress_to_vec_zlib(bundle, 1),
        };
        let sizes = [24 + stream.len() as u32, size].map(u32::to_le_bytes);
        let method = [u8::from(zstd), 0];
        [
            &b"CCOB\x02\0"[..],
            &method,
            &sizes.concat(),
            &[0; 8],
            &stream,
        ]
        .concat()
    }

    fn names(bundles: &[Vec<u8>]) -> Option<String> {
        let mut section = Vec::new();
        for bundle in bundles {
            section.extend(bundle);
            section.resize(section.len().next_multiple_of(ALIGNMENT), 0);
        }
        let names: Vec<_> = targets(&section)?.iter().map(Target::to_string).collect();
        Some(names.join(" "))
    }

    /// In AMD's builds of RCCL the first bundle is for gfx942 alone, and the next is very large.
    #[test]
    fn every_bundle_counts() {
        let (first, main) = (
            bundle(&["gfx942"], 9000),
            bundle(&["gfx90a", "gfx942"], 100_000),
        );
        let [zlib, zstd] = [false, true].map(|zstd| compressed(&main, 3 << 30, zstd));
        for main in [main, zlib, zstd] {
            let all = [first.clone(), main, bundle(&["gfx1100"], 1)];
            assert_eq!(names(&all).unwrap(), "gfx1100 gfx90a gfx942");
        }
    }

    #[test]
    fn nothing_is_claimed_beside_a_bundle_whose_targets_are_unknown() {
        let first = bundle(&["gfx942"], 1);
        let future = b"CCOB\x09\0\x01\0".repeat(9);
        let corrupt = compressed(b"not a bundle", 12, true);
        for other in [bundle(&["spirv"], 1), future, corrupt] {
            assert_eq!(names(&[first.clone(), other]), None);
        }
    }
}
