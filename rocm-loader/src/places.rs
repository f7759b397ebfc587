//! The places where ROCm may be, in order of preference.

use std::path::{Path, PathBuf};

use crate::files::{names, version};
use crate::installation::Installation;
use crate::{Library, process, wheel};

/// A variable that holds a path. An empty one counts as unset.
pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name)?;
    (!value.is_empty()).then(|| value.into())
}

/// A variable that holds a list of paths. An empty entry does not mean the working directory.
fn list(name: &str) -> Vec<PathBuf> {
    let value = variable(name).unwrap_or_default();
    let paths = std::env::split_paths(&value);
    paths.filter(|path| !path.as_os_str().is_empty()).collect()
}

pub(crate) fn rocm_path() -> Option<Installation> {
    variable("ROCM_PATH").map(|root| Installation::at(&root, "ROCM_PATH"))
}

pub(crate) fn library_path() -> Vec<PathBuf> {
    list("LD_LIBRARY_PATH")
}

/// The HIP and HSA libraries that are loaded in the process, by us or by other code.
pub(crate) fn runtimes() -> Vec<(Library, PathBuf)> {
    let mapped = |library| Some((library, process::mapped(library)?));
    [Library::Hip, Library::Hsa]
        .into_iter()
        .filter_map(mapped)
        .collect()
}

/// The installation that a loaded file belongs to.
pub(crate) fn around(file: &Path) -> Option<Installation> {
    Some(Installation::at(file.parent()?, "already loaded"))
}

/// Every place to try when neither `set_path` nor `ROCM_PATH` names one.
pub(crate) fn all() -> Vec<Installation> {
    let mut places: Vec<Installation> = Vec::new();
    let mut add = |origin: &'static str, roots: Vec<PathBuf>| {
        for place in roots.iter().map(|root| Installation::at(root, origin)) {
            if places.iter().all(|known| known.root() != place.root()) {
                places.push(place);
            }
        }
    };
    let directory = runtimes()
        .first()
        .and_then(|(_, file)| Some(file.parent()?.to_owned()));
    add("already loaded", Vec::from_iter(directory));
    for name in ["ROCM_HOME", "HIP_PATH"] {
        add(name, Vec::from_iter(variable(name)));
    }
    add("LD_LIBRARY_PATH", library_path());
    for name in ["VIRTUAL_ENV", "CONDA_PREFIX"] {
        if let Some(prefix) = variable(name) {
            add(name, wheels(&prefix));
            add(name, vec![prefix]);
        }
    }
    let wheel = |packages: &PathBuf| packages.join(wheel::CORE);
    add("PYTHONPATH", list("PYTHONPATH").iter().map(wheel).collect());
    add("AMD's packages", amd_packages(Path::new("/opt")));
    add("system search path", configured(Path::new("/etc")));
    add("system search path", process::linker_path());
    let user = variable("HOME").map(|home| home.join(".local"));
    for prefix in user.into_iter().chain(["/usr/local".into(), "/usr".into()]) {
        add("Python packages", wheels(&prefix));
    }
    places
}

/// `/opt/rocm`, which links to the administrator's choice, and then the versioned directories.
fn amd_packages(opt: &Path) -> Vec<PathBuf> {
    let default = opt.join("rocm");
    let versioned = newest_first(&[(&default, "core-"), (opt, "rocm-")]);
    [vec![default], versioned].concat()
}

/// The core package of ROCm from pip, for each Python under `prefix`.
fn wheels(prefix: &Path) -> Vec<PathBuf> {
    let (lib, lib64) = (prefix.join("lib"), prefix.join("lib64"));
    let mut wheels = Vec::new();
    for python in newest_first(&[(&lib, "python"), (&lib64, "python")]) {
        for packages in ["site-packages", "dist-packages"] {
            let wheel = python.join(packages).join(wheel::CORE);
            if wheel.is_dir() {
                wheels.push(wheel);
            }
        }
    }
    wheels
}

/// The entries of each directory that are named by its prefix and a version, such as `rocm-6.4.3`.
fn newest_first(directories: &[(&Path, &str)]) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for (directory, prefix) in directories {
        for name in names(directory) {
            // Free-threaded Python is `python3.13t`.
            let number = name.strip_prefix(prefix).map(|it| it.trim_end_matches('t'));
            if let Some(version) = number.and_then(version) {
                found.push((version, directory.join(name)));
            }
        }
    }
    found.sort();
    found.into_iter().rev().map(|(_, path)| path).collect()
}

/// The directories that `ldconfig` indexes.
fn configured(etc: &Path) -> Vec<PathBuf> {
    let included = etc.join("ld.so.conf.d");
    let mut names = names(&included);
    names.retain(|name| name.ends_with(".conf"));
    names.sort();
    let mut files = Vec::from_iter(names.iter().map(|name| included.join(name)));
    files.push(etc.join("ld.so.conf"));
    let mut directories = Vec::new();
    for file in files {
        for line in std::fs::read_to_string(file).unwrap_or_default().lines() {
            let path = line.split('#').next().unwrap_or(line).trim();
            if path.starts_with('/') {
                directories.push(path.into());
            }
        }
    }
    directories
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installation::tests::tree;

    #[test]
    fn versions_sort_as_numbers() {
        let opt = tree(&[
            "rocm-6.4.3/x",
            "rocm-10.0.0/x",
            "rocm-6.10.0/x",
            "rocm-old/x",
            "rocm/core-7.9/x",
            "rocm/core-7.11/x",
        ]);
        let expected = [
            "rocm",
            "rocm-10.0.0",
            "rocm/core-7.11",
            "rocm/core-7.9",
            "rocm-6.10.0",
            "rocm-6.4.3",
        ];
        let expected = expected.map(|name| opt.path().join(name));
        assert_eq!(amd_packages(opt.path()), expected);
    }

    #[test]
    fn ldconfig_files_give_their_directories() {
        let etc = tree(&["ld.so.conf.d/x"]);
        let write = |name: &str, text: &str| std::fs::write(etc.path().join(name), text).unwrap();
        write("ld.so.conf", "include ld.so.conf.d/*.conf\n/c\n");
        write("ld.so.conf.d/20-b.conf", "# /no\n\n /b # why\r\n");
        write("ld.so.conf.d/10-a.conf", "/a");
        write("ld.so.conf.d/10-a.conf.bak", "/no");
        assert_eq!(configured(etc.path()), ["/a", "/b", "/c"].map(Path::new));
    }
}
