//! Compressed offload bundles: a short header, and a whole bundle in one zlib or zstd stream.

use std::io::Read;

use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;
use ruzstd::decoding::StreamingDecoder;

use super::refusal::{malformed, require};
use crate::error::Reason;
use crate::{Error, Result};

pub(super) const MAGIC: &[u8] = b"CCOB";
const MAX_BYTES: u64 = 1 << 30;
const HASH_BYTES: usize = 8;
pub(super) const ZLIB: u64 = 0;
pub(super) const ZSTD: u64 = 1;

fn truncated() -> Error {
    malformed("the compressed bundle is truncated")
}

/// Takes a little-endian number of `width` bytes.
pub(super) fn take(rest: &mut &[u8], width: usize) -> Result<u64> {
    let bytes = rest.split_off(..width).ok_or_else(truncated)?;
    Ok((bytes.iter().rev()).fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn too_new(what: String) -> Error {
    Error::not_supported(
        what,
        Reason::LibraryVersion,
        "versions 1 to 3 are read, with zlib or zstd; compile with --no-offload-compress",
    )
}

/// Reads the header of `file`, which starts with [`MAGIC`]. Returns the compression method, the
/// file's length (which version 1 leaves out), the decompressed length, and the bytes that follow.
pub(super) fn header(file: &[u8]) -> Result<(u64, Option<u64>, u64, &[u8])> {
    let mut rest = &file[MAGIC.len()..];
    let (version, method) = (take(&mut rest, 2)?, take(&mut rest, 2)?);
    let (file_size, size) = match version {
        1 => (None, take(&mut rest, 4)?),
        2 => (Some(take(&mut rest, 4)?), take(&mut rest, 4)?),
        3 => (Some(take(&mut rest, 8)?), take(&mut rest, 8)?),
        _ => return Err(too_new(format!("compressed bundle version {version}"))),
    };
    // LLVM does not verify the hash either.
    take(&mut rest, HASH_BYTES)?;
    Ok((method, file_size, size, rest))
}

/// The bundle inside `file`, which starts with [`MAGIC`].
pub(super) fn decompress(file: &[u8]) -> Result<Vec<u8>> {
    let (method, file_size, size, rest) = header(file)?;
    require!(
        size <= MAX_BYTES,
        "the bundle has {size} bytes when decompressed, and the limit is 1 GiB"
    );
    let stream = usize::try_from(file_size.unwrap_or(file.len() as u64)).ok();
    let stream = stream.and_then(|end| file.get(file.len() - rest.len()..end));
    let stream = stream.ok_or_else(truncated)?;

    // The stated size only bounds the output, which grows as it is decoded.
    let corrupt = |why: &dyn std::fmt::Display| {
        malformed(format_args!("the compressed bundle is corrupt: {why}"))
    };
    let bundle = match method {
        ZLIB => decompress_to_vec_zlib_with_limit(stream, size as usize + 1)
            .map_err(|error| corrupt(&error))?,
        ZSTD => {
            let mut bundle = Vec::new();
            // The decoder buffers one zstd window, which is at most 128 MiB in clang's files.
            let decoder = StreamingDecoder::new(stream).map_err(|error| corrupt(&error))?;
            let read = decoder.take(size + 1).read_to_end(&mut bundle);
            read.map_err(|error| corrupt(&error))?;
            bundle
        }
        _ => return Err(too_new(format!("bundle compression method {method}"))),
    };
    require!(
        bundle.len() as u64 == size,
        "the compressed bundle does not hold the {size} bytes that its header states"
    );
    Ok(bundle)
}
