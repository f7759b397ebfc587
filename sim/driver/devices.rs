//! `/dev/kfd` and the render nodes. Opening one returns a descriptor of the file that backs GPU
//! memory, so the real `mmap` works on it and need not be intercepted.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_int};
use std::sync::Mutex;

use crate::topology::{Gpu, gpus};
use crate::{Errno, fatal, lock, memory, paths};

/// The GPU for which each descriptor was last opened as a render node.
static RENDER_NODES: Mutex<BTreeMap<c_int, &Gpu>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy)]
pub enum Device {
    Kfd,
    /// With its minor number.
    Render(u32),
}

impl Device {
    pub fn at(path: &CStr) -> Option<Self> {
        let device = match path.to_bytes() {
            b"/dev/kfd" => Self::Kfd,
            path => {
                let minor = path.strip_prefix(b"/dev/dri/renderD")?;
                Self::Render(str::from_utf8(minor).ok()?.parse().ok()?)
            }
        };
        paths::root().map(|_| device)
    }

    fn gpu(self) -> Option<&'static Gpu> {
        let Self::Render(minor) = self else {
            return None;
        };
        gpus().iter().find(|gpu| gpu.render_minor == minor)
    }

    pub fn exists(self) -> bool {
        self.check_access() != Err(libc::ENOENT)
    }

    /// A file `kfd` in the machine's directory can make `/dev/kfd` missing or forbidden.
    pub fn check_access(self) -> Result<(), Errno> {
        if let Self::Render(_) = self {
            return self.gpu().map(drop).ok_or(libc::ENOENT);
        }
        let state = paths::root().and_then(|root| std::fs::read_to_string(root.join("kfd")).ok());
        match state.as_deref().map(str::trim) {
            None => Ok(()),
            Some("absent") => Err(libc::ENOENT),
            Some("denied") => Err(libc::EACCES),
            Some(other) => fatal(format!("kfd holds {other:?}, not `absent` or `denied`")),
        }
    }

    pub fn open(self) -> Result<c_int, Errno> {
        self.check_access()?;
        let descriptor = memory::new_descriptor()?;
        if let Some(gpu) = self.gpu() {
            lock(&RENDER_NODES).insert(descriptor, gpu);
        }
        Ok(descriptor)
    }
}

pub fn gpu_behind(descriptor: c_int) -> Option<&'static Gpu> {
    lock(&RENDER_NODES).get(&descriptor).copied()
}
