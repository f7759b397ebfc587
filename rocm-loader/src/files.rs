//! Directories, and the versions in file names.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The names in a directory. An unreadable directory has none.
pub(crate) fn names(directory: &Path) -> Vec<String> {
    let mut names = Vec::new();
    if let Ok(entries) = directory.read_dir() {
        for entry in entries {
            names.extend(entry.ok().and_then(|it| it.file_name().into_string().ok()));
        }
    }
    names
}

/// The numbers after `STEM.so`; none for the unversioned name.
pub(crate) fn so_version(name: &str, stem: &str) -> Option<Vec<u64>> {
    match name.strip_prefix(stem)?.strip_prefix(".so")? {
        "" => Some(Vec::new()),
        suffix => version(suffix.strip_prefix('.')?),
    }
}

/// Reads `6.10.2`, and ignores a build tag after a hyphen.
pub(crate) fn version(text: &str) -> Option<Vec<u64>> {
    let numbers = text.split('-').next()?.split('.');
    numbers.map(|number| number.parse().ok()).collect()
}

pub(crate) fn same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|m| (m.dev(), m.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
