//! Libraries that are downloaded only on request: rocBLAS, rocRAND and RCCL, which are large, and
//! aqlprofile, which only profilers need.
//!
//! Each is unpacked once, into its own directory. They look for their kernels and for each other
//! next to their own files, so each combination with an installation gets a directory of hard
//! links.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::debian::Recipe;

const NAMES: [&str; 4] = ["rocblas", "rocrand", "rccl", "aqlprofile"];

const ROCRAND: &[&str] = &["librocrand1", "librocrand-dev"];
const RCCL: &[&str] = &["librccl1", "librccl-dev"];
const AQLPROFILE: &[&str] = &["libhsa-amd-aqlprofile64-1", "libhsa-amd-aqlprofile64-1-dev"];

/// The libraries that a list such as `rocBLAS, RCCL` names.
pub fn parse(list: &str) -> Result<BTreeSet<&'static str>> {
    list.split(|c: char| c.is_whitespace() || ",;+".contains(c))
        .filter(|word| !word.is_empty())
        .map(|word| {
            let known = NAMES.iter().find(|name| name.eq_ignore_ascii_case(word));
            known
                .copied()
                .with_context(|| format!("{word:?} is none of the libraries {}", NAMES.join(", ")))
        })
        .collect()
}

/// The packages that add `library` to the installation `tree`, which already has their
/// dependencies.
pub fn recipe(tree: &str, library: &str) -> Result<Recipe> {
    find(tree, library).with_context(|| {
        let mut trees = vec!["trixie", "forky", "experimental"];
        trees.retain(|tree| find(tree, library).is_some());
        format!(
            "the tree {tree} has no {library}: choose one of {} with --rocm or ROCM_SIM_TREE",
            trees.join(", ")
        )
    })
}

fn find(tree: &str, library: &str) -> Option<Recipe> {
    let (suites, version, alone): (&[&str], _, &[&str]) = match (tree, library) {
        ("trixie", "rocblas") => (&["trixie"], "5.5.", &["librocblas0", "librocblas-dev"]),
        ("trixie", "rocrand") => (&["trixie"], "5.7.", ROCRAND),
        ("trixie", "rccl") => (&["trixie"], "5.4.", RCCL),
        ("forky", "rocblas") => (
            &["forky"],
            "6.4.",
            &["librocblas4", "librocblas-dev", "libroctx64-4"],
        ),
        // Only sid has the rocRAND of forky's release.
        ("forky", "rocrand") => (&["sid"], "6.4.", ROCRAND),
        ("experimental", "rocblas") => (
            &["experimental"],
            "7.2.",
            &["librocblas5", "librocblas-dev", "libroctx64-4"],
        ),
        ("experimental", "rocrand") => (&["experimental"], "7.2.", ROCRAND),
        ("experimental", "rccl") => (&["experimental"], "7.2.", RCCL),
        ("experimental", "aqlprofile") => (&["experimental"], "7.2.", AQLPROFILE),
        _ => return None,
    };
    Some(Recipe {
        suites,
        packages: &[],
        alone,
        pin: (alone[0], version),
    })
}

/// We never modify the user's own installation, so this checks that it already has `library`.
pub fn ensure_installed(lib_dir: &Path, library: &str) -> Result<()> {
    let start = match library {
        "aqlprofile" => "libhsa-amd-aqlprofile64.so".to_owned(),
        _ => format!("lib{library}.so"),
    };
    let mut files = fs::read_dir(lib_dir).into_iter().flatten().flatten();
    ensure!(
        files.any(|file| file.file_name().to_string_lossy().starts_with(&start)),
        "{} has no {library}, and --with adds only to a tree from Debian",
        lib_dir.display()
    );
    Ok(())
}

/// Merges the directories `parts` into `dir`. If two have the same file, the first wins.
pub fn join(parts: &[PathBuf], dir: &Path) -> Result<()> {
    for part in parts {
        for entry in walkdir::WalkDir::new(part) {
            let entry = entry?;
            let (from, to) = (entry.path(), dir.join(entry.path().strip_prefix(part)?));
            let is_marker = entry.depth() == 1 && entry.file_type().is_file();
            if is_marker || to.symlink_metadata().is_ok() {
                continue;
            }
            if entry.file_type().is_dir() {
                fs::create_dir(&to)?;
            } else if entry.path_is_symlink() {
                symlink(fs::read_link(from)?, &to)?;
            } else if fs::hard_link(from, &to).is_err() {
                fs::copy(from, &to).with_context(|| format!("cannot write {}", to.display()))?;
            }
        }
    }
    Ok(())
}
