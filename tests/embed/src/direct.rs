//! The back end of `--direct`: a queue of HSA's. HIP only compiles the kernels.

use anyhow::{Context, Result};
use bytemuck::Pod;
use rocm_safe::hip::{Compiled, Device};
use rocm_safe::hsa::{
    ArgumentList, Buffer, Executable, Function, LaunchConfig, MemoryPool, Queue,
};
use rocm_safe::system::Gpu;

use crate::backend::{Argument, Backend};

pub struct OnQueue {
    queue: Queue,
    pool: MemoryPool,
    executable: Executable,
}

impl OnQueue {
    pub fn new(device: Device, code: &Compiled) -> Result<Self> {
        let gpu = Gpu::from_hip(device)?.hsa()?;
        let gpu = gpu.with_context(|| format!("HSA does not list {device}"))?;
        Ok(Self {
            queue: gpu.create_queue(1024)?,
            pool: gpu.local_pool()?,
            executable: gpu.load_executable(code)?,
        })
    }
}

impl Backend for OnQueue {
    type Buffer<T: Pod> = Buffer<T>;
    type Function = Function;

    fn function(&self, name: &str, limit: u32) -> Result<(Function, u32)> {
        let function = self.executable.function(name)?;
        let block_size = function.kernel().max_block_size().min(limit);
        Ok((function, block_size))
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

    unsafe fn launch<'a>(
        &'a self,
        function: &Function,
        config: LaunchConfig,
        arguments: impl IntoIterator<Item = Argument<'a, Self>>,
    ) -> Result<()> {
        let mut list = ArgumentList::new();
        for argument in arguments {
            match argument {
                Argument::Read(buffer) => list.push(buffer),
                Argument::Write(buffer) => list.push(buffer),
                Argument::Ids(buffer) => list.push(buffer),
                Argument::Count(count) => list.push(count),
            };
        }
        // SAFETY: the caller's promise.
        Ok(unsafe { self.queue.dispatch(function, config, &mut list) }?)
    }
}
