//! Listing directories whose entries are numbered.

use std::path::Path;
use std::{fs, io};

/// The numbers N of the entries `{prefix}N` of a directory, in ascending order.
pub(super) fn numbered(directory: impl AsRef<Path>, prefix: &str) -> io::Result<Vec<u32>> {
    let number = |entry: fs::DirEntry| {
        let name = entry.file_name();
        name.to_str()?.strip_prefix(prefix)?.parse().ok()
    };
    let entries = fs::read_dir(directory)?.flatten();
    let mut numbers: Vec<u32> = entries.filter_map(number).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// The lowest of [`numbered`], if there is one.
pub(super) fn first_numbered(directory: impl AsRef<Path>, prefix: &str) -> Option<u32> {
    numbered(directory, prefix).ok()?.first().copied()
}
