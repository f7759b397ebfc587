//! A directory of links to just the ROCm libraries and headers of an installation, and a
//! `hipconfig` that points to them.
//!
//! An installation also contains a C library, OpenSSL, ncurses and more. If its directories were on
//! a search path, those would replace the host's in every shell, compiler and interpreter that we
//! run.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{Tree, cache_dir, host};

const HIPCONFIG: &str = include_str!("hipconfig.sh");
const ROCM_NAMES: [&str; 5] = ["amd", "hip", "hsa", "rccl", "roc"];

/// Returns the directory of links, with `bin`, `include` and `lib` in it. It is kept in the cache,
/// because build systems remember such paths.
pub fn of(tree: &Tree) -> Result<PathBuf> {
    let headers = rocm_entries(&tree.prefix().join("include"), "")?;
    let mut libraries = rocm_entries(&tree.lib_dir(), "lib")?;
    let hipconfig = hip_version(&libraries).map(|version| HIPCONFIG.replace("@VERSION@", &version));
    let own_hipconfig = Some(tree.prefix().join("bin/hipconfig")).filter(|path| path.exists());
    let mut hasher = DefaultHasher::new();
    (&headers, &libraries, &hipconfig, &own_hipconfig).hash(&mut hasher);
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
    let program = draft.path().join("bin/hipconfig");
    fs::create_dir(draft.path().join("bin"))?;
    if let Some(own) = own_hipconfig {
        symlink(own, program)?;
    } else if let Some(script) = hipconfig {
        fs::write(&program, script)?;
        fs::set_permissions(program, Permissions::from_mode(0o755))?;
    }
    match fs::rename(&draft, &view) {
        // Another process may have created the same directory meanwhile.
        Err(error) if error.kind() != ErrorKind::DirectoryNotEmpty => Err(error.into()),
        _ => Ok(view),
    }
}

/// HIP's version as `hipconfig` prints it, such as `6.3.42134-9a63ab0`, from its library's name.
fn hip_version(libraries: &BTreeSet<PathBuf>) -> Option<String> {
    let names = libraries
        .iter()
        .filter_map(|path| path.file_name()?.to_str());
    let mut versions = names.filter_map(|name| name.strip_prefix("libamdhip64.so."));
    let version = versions.rfind(|version| version.matches('.').count() == 2)?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-".contains(c);
    // Build scripts look for the hyphen before the commit, which Debian's names leave out.
    let commit = if version.contains('-') { "" } else { "-0" };
    (version.chars().all(is_plain)).then(|| format!("{version}{commit}"))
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
