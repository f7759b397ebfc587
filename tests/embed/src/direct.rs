//! The back end of `--direct`: an HSA queue.

use anyhow::{Context, Result};
use bytemuck::Pod;
use rocm_safe::hip::Device;
use rocm_safe::hsa::{Agent, Buffer, MemoryPool, Queue};
use rocm_safe::system::Gpu;

use crate::backend::Backend;

pub struct OnQueue {
    queue: Queue,
    pool: MemoryPool,
}

impl OnQueue {
    pub fn new(device: Device) -> Result<Self> {
        let gpu = Gpu::from_hip(device)?.hsa()?;
        let gpu = gpu.with_context(|| format!("HSA does not list {device}"))?;
        Ok(Self {
            queue: gpu.create_queue(1024)?,
            pool: gpu.local_pool()?,
        })
    }
}

impl Backend for OnQueue {
    type Gpu = Agent;
    type Buffer<T: Pod> = Buffer<T>;

    fn gpu(&self) -> &Agent {
        self.queue.agent()
    }

    fn stream(&self) -> &Queue {
        &self.queue
    }

    fn upload<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        Ok(self.pool.upload(data)?)
    }

    fn zeroed(&self, len: usize) -> Result<Buffer<f32>> {
        Ok(self.pool.alloc_zeroed(len)?)
    }

    fn download(&self, buffer: &Buffer<f32>) -> Result<Vec<f32>> {
        Ok(buffer.to_vec()?)
    }

    fn len(buffer: &Buffer<f32>) -> usize {
        buffer.len()
    }
}
