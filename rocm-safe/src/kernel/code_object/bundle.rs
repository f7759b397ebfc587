//! Clang's offload bundles: a table of targets, and a code object for each.

use std::borrow::Cow;
use std::ops::Range;

use super::compression;
use super::refusal::{list, malformed, require};
use crate::error::Reason;
use crate::{Error, Result, Target};

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const MAX_ENTRIES: usize = 1024;
/// An entry's identifier is truncated to this length, which no real target's name reaches.
const MAX_ID: usize = 512;

pub(super) fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(compression::MAGIC)
}

pub(super) struct Entry<'a> {
    pub target: Target,
    pub bytes: &'a [u8],
}

pub(super) fn number(table: &mut &[u8]) -> Option<usize> {
    compression::take(table, 8).ok()?.try_into().ok()
}

/// Takes the next row of a bundle's table: an entry's identifier, and where its code is.
pub(super) fn next<'a>(table: &mut &'a [u8]) -> Option<(&'a [u8], Range<usize>)> {
    let (offset, size, id_size) = (number(table)?, number(table)?, number(table)?);
    let end = offset.checked_add(size)?;
    Some((table.split_off(..id_size)?, offset..end))
}

/// A bundle, decompressed if it was compressed.
pub(super) struct Bundle<'a>(Cow<'a, [u8]>);

/// What a bundle holds for GPUs.
#[derive(Default)]
pub(super) struct Directory<'a> {
    pub entries: Vec<Entry<'a>>,
    /// The identifiers of entries that are neither for the host nor for a known kind of GPU.
    others: Vec<String>,
}

impl<'a> Bundle<'a> {
    pub fn open(file: &'a [u8]) -> Result<Self> {
        Ok(Self(match file.starts_with(compression::MAGIC) {
            true => compression::decompress(file)?.into(),
            false => file.into(),
        }))
    }

    pub fn table(&self) -> Result<Directory<'_>> {
        let bundle = &*self.0;
        let rest = bundle.strip_prefix(MAGIC);
        let mut rest =
            rest.ok_or_else(|| malformed("the compressed data is not an offload bundle"))?;
        let truncated = || malformed("the offload bundle is truncated");
        let count = number(&mut rest).ok_or_else(truncated)?;
        require!(
            count <= MAX_ENTRIES,
            "the bundle has {count} entries, and the limit is {MAX_ENTRIES}"
        );

        let mut table = Directory::default();
        let mut total = 0;
        for _ in 0..count {
            let (id, place) = next(&mut rest).ok_or_else(truncated)?;
            let bytes = bundle.get(place).ok_or_else(truncated)?;
            // Each entry is copied, so overlapping ones could multiply the memory used.
            total += bytes.len();
            require!(total <= bundle.len(), "the bundle's entries overlap");
            // An identifier is KIND-TRIPLE-TARGET.
            let id = String::from_utf8_lossy(&id[..id.len().min(MAX_ID)]);
            match id.split_once('-').map(|(kind, name)| (kind, name.parse())) {
                Some(("host", _)) => {}
                Some((_, Ok(target))) => table.entries.push(Entry { target, bytes }),
                Some((_, Err(_))) | None => table.others.push(id.escape_debug().to_string()),
            }
        }
        Ok(table)
    }
}

impl Directory<'_> {
    /// The entry that suits `device` best.
    pub fn best(&self, device: &Target) -> Option<&Entry<'_>> {
        let entries = self.entries.iter();
        let usable = entries.filter(|entry| entry.target.may_run_on(device));
        usable.max_by_key(|Entry { target, .. }| {
            let (sure, exact) = (target.runs_on(device), !target.is_generic());
            (sure, exact, target.minor(), target.features().count())
        })
    }

    /// Everything that it holds, for a message.
    pub fn targets(&self) -> String {
        let targets = self.entries.iter().map(|entry| entry.target.to_string());
        let names: Vec<_> = targets.chain(self.others.iter().cloned()).collect();
        list(names.iter())
    }

    /// Called when no entry suits the GPU. HIP would compile SPIR-V to code that we cannot check.
    pub fn refuse_spirv(&self) -> Result<()> {
        if self.others.iter().any(|id| id.contains("-spirv64-")) {
            return Err(Error::not_supported(
                "a bundle whose only code for the GPU is SPIR-V",
                Reason::Architecture,
                "launches are checked against the kernels of machine code; compile with the \
                 GPU's own --offload-arch too",
            ));
        }
        Ok(())
    }
}
