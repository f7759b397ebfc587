//! Writing attribute files and relative links.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// A directory that exists.
pub(crate) struct Dir(PathBuf);

impl Dir {
    pub fn root(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(path)?;
        Ok(Self(path.to_owned()))
    }

    pub fn sub(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        Self::root(&self.0.join(path))
    }

    /// Writes an attribute as the kernel does, with a final newline.
    pub fn put(&self, name: impl AsRef<Path>, value: impl Display) -> io::Result<()> {
        self.put_bytes(name, format!("{value}\n").as_bytes())
    }

    pub fn put_all(&self, files: &[(&str, &dyn Display)]) -> io::Result<()> {
        files
            .iter()
            .try_for_each(|(name, value)| self.put(name, value))
    }

    pub fn put_bytes(&self, name: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
        fs::write(self.0.join(name), bytes)
    }

    /// Links to `target` under its own name.
    pub fn link(&self, target: &Self) -> io::Result<()> {
        self.link_as(target.0.file_name().unwrap_or_default(), target)
    }

    /// The link is relative, so that the tree can be moved or mounted anywhere.
    pub fn link_as(&self, name: impl AsRef<Path>, target: &Self) -> io::Result<()> {
        let pairs = self.0.iter().zip(&target.0);
        let shared = pairs.take_while(|(a, b)| a == b).count();
        let up = self.0.iter().skip(shared).map(|_| "..".as_ref());
        let path: PathBuf = up.chain(target.0.iter().skip(shared)).collect();
        self.link_to(name, path)
    }

    /// A link with exactly this text.
    pub fn link_to(&self, name: impl AsRef<Path>, target: impl AsRef<Path>) -> io::Result<()> {
        std::os::unix::fs::symlink(target, self.0.join(name))
    }
}
