//! Writes a clang offload bundle, the file that `hipcc --genco` makes for several targets.

use rocm_safe::Target;

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// The magic, the number of entries, and for each its offset, size and name; then the images.
pub(crate) fn of<'a>(images: impl Iterator<Item = (&'a Target, &'a [u8])>) -> Vec<u8> {
    let name = |target| format!("hipv4-amdgcn-amd-amdhsa--{target}");
    let entries = Vec::from_iter(images.map(|(target, image)| (name(target), image)));
    let table_bytes: usize = entries.iter().map(|(name, _)| 24 + name.len()).sum();
    let number = |number: usize| (number as u64).to_le_bytes();

    let mut file = [MAGIC, &number(entries.len())].concat();
    let mut offset = file.len() + table_bytes;
    for (name, image) in &entries {
        file.extend([offset, image.len(), name.len()].map(number).concat());
        file.extend(name.bytes());
        offset += image.len();
    }
    file.extend(entries.iter().flat_map(|(_, image)| *image));
    file
}
