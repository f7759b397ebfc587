//! A directory of links to just the ROCm libraries and headers of an installation.
//!
//! An installation also contains a C library, OpenSSL, ncurses and more. If its directories were on
//! a search path, those would replace the host's in every shell, compiler and interpreter that we
//! run.

use std::collections::BTreeSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{Tree, cache_dir, host};

const ROCM_NAMES: [&str; 5] = ["amd", "hip", "hsa", "rccl", "roc"];

/// Returns the directory of links, with `include` and `lib` in it. It is kept in the cache, because
/// build systems remember such paths.
pub fn of(tree: &Tree) -> Result<PathBuf> {
    let headers = rocm_entries(&tree.prefix().join("include"), "")?;
    let mut libraries = rocm_entries(&tree.lib_dir(), "lib")?;
    let mut hasher = DefaultHasher::new();
    (&headers, &libraries).hash(&mut hasher);
    let views = cache_dir()?.join("views");
    let view = views.join(format!("{:016x}", hasher.finish()));
    if view.exists() {
        return Ok(view);
    }

    // Conda's libraries look for their dependencies next to the link, not next to its target.
    if tree.is_conda() {
        libraries.extend(dependencies(&libraries, &tree.lib_dir())?);
    }
    fs::create_dir_all(&views).with_context(|| format!("cannot create {}", views.display()))?;
    let draft = TempDir::new_in(&views)?;
    for (name, entries) in [("include", headers), ("lib", libraries)] {
        let directory = draft.path().join(name);
        fs::create_dir(&directory)?;
        for entry in entries {
            symlink(
                &entry,
                directory.join(entry.file_name().unwrap_or_default()),
            )?;
        }
    }
    match fs::rename(&draft, &view) {
        // Another process may have created the same directory meanwhile.
        Err(error) if error.kind() != ErrorKind::DirectoryNotEmpty => Err(error.into()),
        _ => Ok(view),
    }
}

fn rocm_entries(directory: &Path, prefix: &str) -> Result<BTreeSet<PathBuf>> {
    let mut entries = BTreeSet::new();
    if !directory.is_dir() {
        return Ok(entries);
    }
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name();
        let stem = name.to_str().and_then(|name| name.strip_prefix(prefix));
        if stem.is_some_and(|stem| ROCM_NAMES.iter().any(|start| stem.starts_with(start))) {
            entries.insert(entry.path());
        }
    }
    Ok(entries)
}

/// The files of `directory` that `libraries` load.
fn dependencies(libraries: &BTreeSet<PathBuf>, directory: &Path) -> Result<Vec<PathBuf>> {
    let shared = |path: &&PathBuf| path.extension().is_some_and(|kind| kind == "so");
    let shared: Vec<_> = libraries.iter().filter(shared).collect();
    if shared.is_empty() {
        return Ok(Vec::new());
    }
    let listing = host::read(host::command("ldd").args(shared))?;
    Ok(listing
        .lines()
        .filter_map(|line| Some(directory.join(line.split_once(" => ")?.0.trim())))
        .filter(|path| path.exists())
        .collect())
}
