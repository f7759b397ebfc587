//! The release that is imitated.

use std::sync::LazyLock;

use crate::{OK, Status, die, settings};

pub const KINDS_TABLE: &str = include_str!("data/tracing-kinds.tsv");
const ROCM_7_0: &str = "1.0.0@rel-7.0";

pub struct Release {
    pub version: [u32; 3],
    /// Its name in `data/tracing-kinds.tsv`.
    pub kinds: &'static str,
    /// ROCm 7.0's release branch reports the same version as `develop`, but has older layouts.
    pub is_7_0_branch: bool,
}

pub static RELEASE: LazyLock<Release> = LazyLock::new(|| {
    let wanted = settings::list("ROCM_SIM_SDK_VERSION", "").concat();
    let (version, kinds, is_7_0_branch) = match &*wanted.to_lowercase() {
        "" | "develop" | "1" | "1.0" | "1.0.0" => ("1.0.0", ROCM_7_0, false),
        "rel-7.0" | "7.0" | ROCM_7_0 => ("1.0.0", ROCM_7_0, true),
        "1.1" | "1.1.0" => ("1.1.0", ROCM_7_0, false),
        other => {
            let mut releases = settings::rows(KINDS_TABLE).map(|row| row[0]);
            let found = releases.find(|release| release.starts_with(other));
            let choices = "try 0.6, rel-7.0, develop or 1.1";
            let found = found.unwrap_or_else(|| die(&format!("no release is {wanted}; {choices}")));
            (found, found, false)
        }
    };
    let mut numbers = version.split(['.', '@']).map(|n| n.parse().unwrap());
    Release {
        version: [(); 3].map(|()| numbers.next().unwrap()),
        kinds,
        is_7_0_branch,
    }
});

impl Release {
    pub fn is_before(&self, major: u32, minor: u32) -> bool {
        self.version < [major, minor, 0]
    }

    /// Client and correlation ids gained a field in the last builds of 0.7.
    pub fn has_short_ids(&self) -> bool {
        self.is_before(0, 7)
    }

    /// Whether a listed counter's id has its GPU's node in it.
    pub fn has_node_in_ids(&self) -> bool {
        self.version[..2] == [1, 1]
    }

    pub fn agent_bytes(&self) -> usize {
        match self.version {
            [0, ..6, _] => 296,
            _ if self.is_before(1, 0) || self.is_7_0_branch => 304,
            _ => 312,
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_version(major: &mut u32, minor: &mut u32, patch: &mut u32) -> Status {
    [*major, *minor, *patch] = RELEASE.version;
    OK
}
