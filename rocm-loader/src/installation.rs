//! One installation, and the libraries in it.

use std::cmp::Reverse;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::files::{names, same_file, so_version};
use crate::{Library, wheel};

/// Where libraries sit under a root. The last is for a root that is the library directory itself.
const LAYOUTS: [&str; 6] = [
    "lib",
    "lib64",
    "lib/x86_64-linux-gnu",
    "core/lib",
    "_rocm_sdk_core/lib",
    "",
];

/// A directory that may hold ROCm. `origin` says why it is tried, for error messages.
#[derive(Clone, Debug)]
pub(crate) struct Installation {
    root: PathBuf,
    origin: &'static str,
    /// More directories to search, where each library is installed separately, as with Spack.
    beside: Vec<PathBuf>,
}

impl Installation {
    pub(crate) fn at(root: &Path, origin: &'static str) -> Self {
        let root = std::path::absolute(root).unwrap_or_else(|_| root.to_owned());
        Self {
            root,
            origin,
            beside: Vec::new(),
        }
    }

    /// Spack installs each library in its own directory. If this installation is one of
    /// `directories`, or has HIP without HSA, the others are searched too. A directory with a
    /// different HIP, HSA or comgr is skipped, since it belongs to another installation.
    pub(crate) fn spread_over(mut self, directories: &[PathBuf]) -> Self {
        let is_listed = |own: &PathBuf| directories.iter().any(|other| same_file(own, other));
        let lacks_hsa = self.find(Library::Hip).is_some() && self.find(Library::Hsa).is_none();
        if !self.beside.is_empty() || !(lacks_hsa || self.directories().iter().any(is_listed)) {
            return self;
        }
        for directory in directories {
            let other = Self::at(directory, self.origin);
            let differs = |library: Library| {
                let [ours, theirs] = [&self, &other].map(|place| place.find_stem(library.stem()));
                ours.zip(theirs)
                    .is_some_and(|(ours, theirs)| !same_file(&ours, &theirs))
            };
            if ![Library::Hip, Library::Hsa, Library::Comgr]
                .into_iter()
                .any(differs)
            {
                self.beside.push(other.root);
            }
        }
        self
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn find(&self, library: Library) -> Option<PathBuf> {
        self.find_stem(library.stem()).or_else(|| {
            // Before HIP 7 the runtime itself exports the compiler's functions.
            let hip = (library == Library::Hiprtc).then(|| self.find(Library::Hip))??;
            let version = so_version(hip.file_name()?.to_str()?, Library::Hip.stem())?;
            (version < vec![7]).then_some(hip)
        })
    }

    /// The newest major version of a library, under its shortest versioned name.
    pub(crate) fn find_stem(&self, stem: &str) -> Option<PathBuf> {
        for directory in self.directories() {
            let mut best = None;
            for name in names(&directory) {
                let Some(v) = so_version(&name, stem) else {
                    continue;
                };
                if directory.join(&name).is_file() {
                    best = best.max(Some((v.first().copied(), Reverse(v.len()), v, name)));
                }
            }
            if let Some((.., name)) = best {
                return Some(directory.join(name));
            }
        }
        None
    }

    /// The file with exactly this bare name.
    pub(crate) fn file(&self, name: &str) -> Option<PathBuf> {
        let directories = self.directories();
        let mut files = directories.iter().map(|directory| directory.join(name));
        files.find(|file| !name.contains('/') && file.is_file())
    }

    fn directories(&self) -> Vec<PathBuf> {
        let mut all = Vec::from_iter(LAYOUTS.iter().map(|layout| self.root.join(layout)));
        let wheels = Vec::from_iter(all.iter().flat_map(|it| wheel::libraries_beside(it)));
        all.extend(wheels);
        all.extend_from_slice(&self.beside);
        all
    }
}

impl fmt::Display for Installation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.root.display(), self.origin)
    }
}

/// Prefers a place that has HIP or HSA, so that the choice does not depend on which library is
/// opened first: distributions often install rocm_smi alone, as a dependency of something else.
pub(crate) fn choose(places: &[Installation], library: Library) -> Option<&Installation> {
    [Library::Hip, Library::Hsa, library]
        .into_iter()
        .find_map(|wanted| places.iter().find(|place| place.find(wanted).is_some()))
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn tree(files: &[&str]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for file in files.iter().map(|file| root.path().join(file)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        root
    }

    fn found(files: &[&str], library: Library) -> Option<String> {
        let root = tree(files);
        let path = Installation::at(root.path(), "test").find(library)?;
        Some(path.strip_prefix(&root).unwrap().display().to_string())
    }

    #[test]
    fn every_layout_and_name_is_found() {
        for file in [
            "lib/libamdhip64.so",
            "lib64/libamdhip64.so.6",
            "lib/x86_64-linux-gnu/libamdhip64.so.5",
            "core/lib/libamdhip64.so.12",
            "_rocm_sdk_core/lib/libamdhip64.so.7",
            "libamdhip64.so.6.3.42134-9a63ab0",
        ] {
            assert_eq!(found(&[file], Library::Hip).as_deref(), Some(file));
        }
    }

    #[test]
    fn the_newest_soname_wins() {
        let files = [
            "libamdhip64.so",
            "libamdhip64.so.9",
            "libamdhip64.so.10",
            "libamdhip64.so.10.1.2",
            "libamdhip64.so.11.debug",
        ];
        assert_eq!(found(&files, Library::Hip).unwrap(), "libamdhip64.so.10");
    }

    #[test]
    fn hiprtc_is_in_the_runtime_only_before_7() {
        let old = ["libamdhip64.so.5", "libhiprtc-builtins.so.5"];
        assert_eq!(found(&old, Library::Hiprtc).unwrap(), "libamdhip64.so.5");
        let both = ["libamdhip64.so.6", "libhiprtc.so.6"];
        assert_eq!(found(&both, Library::Hiprtc).unwrap(), "libhiprtc.so.6");
        assert_eq!(found(&["libamdhip64.so.7"], Library::Hiprtc), None);
    }

    #[test]
    fn a_stray_smi_does_not_hide_a_whole_installation() {
        let root = tree(&[
            "a/librocm_smi64.so.1",
            "b/librocm_smi64.so.7",
            "b/libamdhip64.so.7",
        ]);
        let places = ["a", "b"].map(|name| Installation::at(&root.path().join(name), name));
        assert_eq!(choose(&places, Library::RocmSmi).unwrap().origin, "b");
        assert_eq!(choose(&places[..1], Library::RocmSmi).unwrap().origin, "a");
        assert!(choose(&places[..1], Library::Hip).is_none());
    }
}
