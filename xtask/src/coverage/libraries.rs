//! AMD's libraries, and what each release exports.

use std::process::Command;

use anyhow::{Context, Result};
use rocm_sim::Tree;

use super::Names;
use crate::output;

pub struct Library {
    pub title: &'static str,
    /// The raw crate's source, and the name of the table in it.
    pub table: (&'static str, &'static str),
    /// The first of these that a tree has is the library.
    files: &'static [&'static str],
    /// Each release, and the tree that has it.
    pub releases: &'static [(&'static str, &'static str)],
    /// The name that `cargo sim --with` takes, if a plain tree lacks the library.
    extra: Option<&'static str>,
    /// Whether each function that has no wrapper needs a reason.
    pub needs_reasons: bool,
}

const HIP_RELEASES: &[(&str, &str)] = &[
    ("5.7", "trixie"),
    ("6.3", "conda-6.3"),
    ("6.4", "forky"),
    ("7.2", "experimental"),
];

pub const LIBRARIES: [Library; 9] = [
    Library {
        title: "HIP",
        table: ("hip-sys/src", "Hip"),
        files: &["libamdhip64.so"],
        releases: HIP_RELEASES,
        extra: None,
        needs_reasons: true,
    },
    Library {
        title: "hiprtc",
        table: ("hip-sys/src", "Hiprtc"),
        files: &["libhiprtc.so", "libamdhip64.so"],
        releases: HIP_RELEASES,
        extra: None,
        needs_reasons: true,
    },
    Library {
        title: "HSA",
        table: ("hsa-sys/src", "Hsa"),
        files: &["libhsa-runtime64.so"],
        releases: &[
            ("6.1", "trixie"),
            ("6.3", "conda-6.3"),
            ("6.4", "forky"),
            ("7.2", "experimental"),
        ],
        extra: None,
        needs_reasons: true,
    },
    Library {
        title: "rocm_smi",
        table: ("rocm-smi-sys/src", "RocmSmi"),
        files: &["librocm_smi64.so"],
        releases: &[
            ("5.7", "conda-smi-5.7"),
            ("6.1", "trixie"),
            ("6.4", "forky"),
            ("7.0", "conda-6.3"),
            ("7.2", "experimental"),
        ],
        extra: None,
        needs_reasons: false,
    },
    Library {
        title: "amd-smi",
        table: ("amd-smi-sys/src", "AmdSmi"),
        files: &["libamd_smi.so"],
        releases: &[("10.1", "amd-smi")],
        extra: None,
        needs_reasons: false,
    },
    Library {
        title: "rocprofiler-sdk",
        table: ("rocprofiler-sys/src", "Rocprofiler"),
        files: &[],
        releases: &[],
        extra: None,
        needs_reasons: false,
    },
    Library {
        title: "RCCL",
        table: ("rccl-sys/src", "Rccl"),
        files: &["librccl.so"],
        releases: &[("5.4", "trixie"), ("7.2", "experimental")],
        extra: Some("rccl"),
        needs_reasons: false,
    },
    Library {
        title: "rocRAND",
        table: ("rocrand-sys/src", "Rocrand"),
        files: &["librocrand.so"],
        releases: &[("5.7", "trixie"), ("7.2", "experimental")],
        extra: Some("rocrand"),
        needs_reasons: false,
    },
    Library {
        title: "rocBLAS",
        table: ("rocblas-sys/src", "Rocblas"),
        files: &["librocblas.so"],
        releases: &[("5.5", "trixie"), ("7.2", "experimental")],
        extra: Some("rocblas"),
        needs_reasons: false,
    },
];

impl Library {
    /// A library that a plain tree lacks is too large to fetch for this, so it must be in the cache.
    pub fn exports(&self, tree: &str) -> Result<Names> {
        let tree = Tree::get(tree)?;
        let directory = match self.extra {
            None => tree.lib_dir(),
            Some(extra) => tree.fetched(extra).with_context(|| {
                format!(
                    "`cargo sim --rocm {} --with {extra} fetch` has not run",
                    tree.name()
                )
            })?,
        };
        let mut paths = self.files.iter().map(|file| directory.join(file));
        let path = paths.find(|path| path.exists());
        let path = path.with_context(|| format!("{} has no {}", tree.name(), self.title))?;
        let options = ["--dynamic", "--defined-only", "--portability"];
        let symbols = output(Command::new("nm").args(options).arg(path))?;
        let names = symbols.lines().filter_map(|it| it.split([' ', '@']).next());
        Ok(names.map(str::to_owned).collect())
    }
}
