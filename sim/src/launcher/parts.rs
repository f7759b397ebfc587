//! The driver and the simulated rocprofiler-sdk: embedded in the command, or built from the
//! checkout.

use std::path::{Path, PathBuf};

use anyhow::Result;

/// A shared library that this package builds as a cargo example.
pub struct Part {
    name: &'static str,
    #[cfg(embedded)]
    bytes: &'static [u8],
}

macro_rules! part {
    ($name:literal) => {
        Part {
            name: $name,
            #[cfg(embedded)]
            bytes: include_bytes!(concat!(env!("ROCM_SIM_BUILT"), "/lib", $name, ".so")),
        }
    };
}

pub static DRIVER: Part = part!("rocm_sim_driver");
pub static SDK: Part = part!("rocprofiler_sdk");

impl Part {
    /// Puts the library into `directory`, and gives its path.
    pub fn place(&self, directory: &Path) -> Result<PathBuf> {
        let path = directory.join(format!("lib{}.so", self.name));
        #[cfg(embedded)]
        std::fs::write(&path, self.bytes)?;
        #[cfg(not(embedded))]
        std::os::unix::fs::symlink(super::build_cdylib(self.name)?, &path)?;
        Ok(path)
    }
}
