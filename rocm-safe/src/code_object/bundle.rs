//! Clang's offload bundles: a table of targets, and a code object for each.

use object::{Bytes, LittleEndian, U64};

use super::{CodeObject, malformed};
use crate::error::Reason;
use crate::{Error, Result, Target};

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const MAX_ENTRIES: usize = 1024;

pub(super) fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(COMPRESSED_MAGIC)
}

pub(super) struct Entry<'a> {
    pub target: Target,
    bytes: &'a [u8],
}

impl Entry<'_> {
    pub fn parse(&self) -> Result<CodeObject> {
        let code = CodeObject::parse(self.bytes)?;
        require!(
            code.target().processor() == self.target.processor(),
            "the bundle's entry for {} holds code for {}",
            self.target,
            code.target()
        );
        Ok(code)
    }
}

fn number(table: &mut Bytes<'_>) -> Option<usize> {
    let value = table.read::<U64<LittleEndian>>().ok()?;
    value.get(LittleEndian).try_into().ok()
}

/// The next entry's identifier and contents.
fn next<'a>(table: &mut Bytes<'a>, bundle: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let (offset, size, id_size) = (number(table)?, number(table)?, number(table)?);
    let id = table.read_bytes(id_size).ok()?.0;
    Some((id, bundle.get(offset..)?.get(..size)?))
}

/// The entries that hold AMD GPU code; there is at least one.
pub(super) fn entries(bundle: &[u8]) -> Result<Vec<Entry<'_>>> {
    let Some(table) = bundle.strip_prefix(MAGIC) else {
        return Err(Error::not_supported(
            "a compressed offload bundle",
            Reason::LibraryVersion,
            "compile with --no-offload-compress, or take the code object out with \
             clang-offload-bundler --unbundle",
        ));
    };
    let truncated = || malformed("the offload bundle is truncated");
    let mut table = Bytes(table);
    let count = number(&mut table).ok_or_else(truncated)?;
    require!(
        count <= MAX_ENTRIES,
        "the bundle has {count} entries, and the limit is {MAX_ENTRIES}"
    );

    let mut entries = Vec::new();
    let mut total = 0;
    for _ in 0..count {
        let (id, bytes) = next(&mut table, bundle).ok_or_else(truncated)?;
        // Each entry is copied, so overlapping ones could multiply the memory used.
        total += bytes.len();
        require!(total <= bundle.len(), "the bundle's entries overlap");
        // An identifier is KIND-TRIPLE-TARGET; those of the host and of SPIR-V are passed over.
        let id = String::from_utf8_lossy(id);
        if let Some((_, name)) = id.split_once('-')
            && name.starts_with("amdgcn-amd-amdhsa-")
        {
            let target = name.parse().map_err(malformed)?;
            entries.push(Entry { target, bytes });
        }
    }
    require!(!entries.is_empty(), "the bundle has no AMD GPU code");
    Ok(entries)
}
