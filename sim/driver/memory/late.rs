//! Mappings that a GPU does not see at once.
//!
//! amdgpu returns from `amdgpu_bo_va_op` before it has updated the GPU's page table. On some
//! Radeons, kernels that run meanwhile read zeros there and lose their stores.
//! `ROCM_SIM_MAP_DELAY_MS` makes that last so many milliseconds.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use super::Buffer;
use crate::topology::Gpu;
use crate::{Errno, lock};

static DELAY: LazyLock<Option<Duration>> = LazyLock::new(|| {
    let text = std::env::var("ROCM_SIM_MAP_DELAY_MS").ok()?;
    let refuse = |_| crate::fatal("ROCM_SIM_MAP_DELAY_MS must be a whole number");
    Some(Duration::from_millis(
        text.trim().parse().unwrap_or_else(refuse),
    ))
});

static PENDING: Mutex<Vec<(Instant, Request)>> = Mutex::new(Vec::new());

/// A part of `buffer`, to be mapped at `address`.
pub struct Request {
    pub gpu: &'static Gpu,
    pub address: u64,
    pub buffer: Arc<Buffer>,
    pub offset: u64,
    pub size: u64,
    pub writable: bool,
}

impl Request {
    fn map(&self, buffer: &Arc<Buffer>, offset: u64) -> Result<(), Errno> {
        lock(&self.gpu.pages).map(self.address, buffer, offset, self.size, self.writable)
    }
}

pub fn map(request: Request) -> Result<(), Errno> {
    request.map(&request.buffer, request.offset)?;
    if let Some(delay) = *DELAY {
        lock(&PENDING).push((Instant::now() + delay, request));
    }
    Ok(())
}

pub fn unmap(gpu: &Gpu, address: u64, buffer: &Arc<Buffer>) {
    let is_it = |it: &mut (Instant, Request)| it.1.gpu.id == gpu.id && it.1.address == address;
    for (_, request) in lock(&PENDING).extract_if(.., is_it) {
        let _ = request.map(&request.buffer, request.offset);
    }
    lock(&gpu.pages).unmap(address, buffer);
}

/// Comes before each kernel. Where a mapping is not due yet, the kernel gets fresh zeros.
pub fn update() {
    if DELAY.is_some() {
        lock(&PENDING).retain(|(due, request)| {
            let is_late = Instant::now() < *due;
            let _ = match is_late {
                true => Buffer::new(request.size, None).and_then(|it| request.map(&it.into(), 0)),
                false => request.map(&request.buffer, request.offset),
            };
            is_late
        });
    }
}
