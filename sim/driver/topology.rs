//! The simulated machine's GPUs, read from its KFD topology files.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs::read_to_string;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::{LazyLock, Mutex};

use crate::Errno;
use crate::pages::PageTable;

pub struct Gpu {
    /// KFD's `gpu_id`.
    pub id: u32,
    /// Major, minor and stepping, two decimal digits each: 90010 is gfx90a.
    pub version: u32,
    pub device_id: u32,
    pub render_minor: u32,
    pub product: CString,
    pub vram_size: u64,
    pub vram_used: AtomicU64,
    pub pages: Mutex<PageTable>,
    /// Everything in its node's file `properties`.
    pub properties: HashMap<String, u64>,
}

static GPUS: LazyLock<Vec<Gpu>> = LazyLock::new(|| {
    let nodes = (0..).map(|node| format!("/sys/devices/virtual/kfd/kfd/topology/nodes/{node}"));
    nodes
        .take_while(|node| Path::new(node).exists())
        .filter_map(|node| Gpu::read(Path::new(&node)))
        .collect()
});

pub fn gpus() -> &'static [Gpu] {
    &GPUS
}

pub fn gpu(id: u32) -> Result<&'static Gpu, Errno> {
    gpus().iter().find(|gpu| gpu.id == id).ok_or(libc::EINVAL)
}

fn properties(directory: &Path) -> HashMap<String, u64> {
    let text = read_to_string(directory.join("properties")).unwrap_or_default();
    let pairs = text.lines().filter_map(|line| line.split_once(' '));
    pairs
        .filter_map(|(key, value)| Some((key.to_owned(), value.parse().ok()?)))
        .collect()
}

impl Gpu {
    /// `None` for a CPU.
    fn read(node: &Path) -> Option<Self> {
        let id = read_to_string(node.join("gpu_id")).ok()?;
        let id = id.trim().parse().ok().filter(|&id| id != 0)?;
        let own = properties(node);
        let number = |key: &str| own.get(key).map(|&value| value as u32);
        let render_minor = number("drm_render_minor")?;
        let product = format!("/sys/class/drm/renderD{render_minor}/device/product_name");
        let product = read_to_string(product).unwrap_or("AMD Radeon Graphics".into());
        Some(Self {
            id,
            version: number("gfx_target_version")?,
            device_id: number("device_id")?,
            render_minor,
            product: CString::new(product.trim()).ok()?,
            vram_size: *properties(&node.join("mem_banks/0")).get("size_in_bytes")?,
            vram_used: AtomicU64::new(0),
            pages: Mutex::default(),
            properties: own,
        })
    }

    /// Such as `gfx90a`.
    pub fn processor(&self) -> String {
        let version = self.version;
        format!(
            "gfx{}{:x}{:x}",
            version / 10000,
            version / 100 % 100,
            version % 100
        )
    }
}
