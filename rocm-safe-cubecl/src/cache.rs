//! Keeps compiled kernels on disk, one code object to a file.
//!
//! A file is named for everything that the compiler is given, so a changed kernel is never served
//! from it. The cache only saves time, so a failure to read or write it is ignored.

use std::fs;
use std::hash::Hash;
use std::io::{self, Write};
use std::path::PathBuf;

use cubecl_common::hash::StableHasher;
use cubecl_runtime::config::{CubeClRuntimeConfig, RuntimeConfig};

pub(crate) struct Entry {
    directory: PathBuf,
    name: String,
}

impl Entry {
    /// `settings` is whatever else decides the machine code.
    pub fn new(source: &str, settings: impl Hash) -> Self {
        // The generator writes its structs in a random order, which does not affect the code.
        let mut parts = Vec::from_iter(source.split("\nstruct ").map(str::trim));
        parts.sort_unstable();
        let key = StableHasher::hash_one(&(parts, settings, env!("CARGO_PKG_VERSION")));
        let place = CubeClRuntimeConfig::get().compilation.cache.clone();
        Self {
            directory: place.unwrap_or_default().root().join("rocm-safe-kernels"),
            name: format!("{key:032x}.hsaco"),
        }
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        fs::read(self.directory.join(&self.name)).ok()
    }

    /// Replaces the file in one step, since another process may be reading it.
    pub fn write(&self, code: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.directory)?;
        file.write_all(code)?;
        file.as_file().sync_data()?;
        file.persist(self.directory.join(&self.name))?;
        Ok(())
    }
}
