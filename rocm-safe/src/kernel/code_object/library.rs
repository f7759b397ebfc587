//! The GPUs that a host library's kernels are compiled for.

use super::bundle::{self, Bundle};
use super::compression;
use crate::Target;

/// Clang starts each of a library's bundles on a page.
const ALIGNMENT: usize = 4096;
/// A bundle that is larger when decompressed would take too long.
const MAX_BYTES: u64 = 16 << 20;

/// The targets of one of the bundles in a section `.hip_fatbin`, as a build has the same in all.
/// `None` if no bundle is quick to read, or if HIP may compile one for any GPU.
pub(crate) fn targets(section: &[u8]) -> Option<Vec<Target>> {
    let starts = (0..section.len()).step_by(ALIGNMENT);
    let mut bundles = starts.map(|start| &section[start..]);
    let first = bundles.find(|rest| bundle::is_bundle(rest) && is_quick(rest))?;
    let bundle = Bundle::open(first).ok()?;
    let table = bundle.table().ok()?;
    table.refuse_spirv().ok()?;
    Some(table.entries.into_iter().map(|it| it.target).collect())
}

fn is_quick(bundle: &[u8]) -> bool {
    let size = match bundle.strip_prefix(compression::MAGIC) {
        None => return true,
        Some([1, 0, _, _, rest @ ..]) => rest.get(..4),
        Some([2, 0, _, _, rest @ ..]) => rest.get(4..8),
        Some([3, 0, _, _, rest @ ..]) => rest.get(8..16),
        Some(_) => None,
    };
    let number = |bytes: &[u8]| (bytes.iter().rev()).fold(0, |n, &byte| n << 8 | u64::from(byte));
    size.is_some_and(|size| number(size) <= MAX_BYTES)
}
