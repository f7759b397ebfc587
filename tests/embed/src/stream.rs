//! The usual back end: a stream of HIP's.

use anyhow::Result;
use bytemuck::Pod;
use rocm_safe::hip::{
    ArgumentList, Compiled, Device, DeviceBuffer, Function, LaunchConfig, Module, Stream,
};

use crate::backend::{Argument, Backend};

pub struct OnStream {
    pub stream: Stream,
    module: Module,
}

impl OnStream {
    pub fn new(device: Device, code: &Compiled) -> Result<Self> {
        Ok(Self {
            stream: device.create_stream()?,
            module: device.load_module(code)?,
        })
    }
}

impl Backend for OnStream {
    type Buffer<T: Pod> = DeviceBuffer<T>;
    type Function = Function;

    fn function(&self, name: &str, limit: u32) -> Result<(Function, u32)> {
        let function = self.module.function(name)?;
        let block_size = function.best_block_size(0, Some(limit))?.block_size();
        Ok((function, block_size))
    }

    fn upload<T: Pod>(&self, data: &[T]) -> Result<DeviceBuffer<T>> {
        Ok(self.stream.upload(data)?)
    }

    fn zeroed(&self, len: usize) -> Result<DeviceBuffer<f32>> {
        Ok(self.stream.alloc_zeroed(len)?)
    }

    fn download(&self, buffer: &DeviceBuffer<f32>) -> Result<Vec<f32>> {
        Ok(self.stream.download(buffer)?)
    }

    fn len(buffer: &DeviceBuffer<f32>) -> usize {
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
        Ok(unsafe { function.launch(&self.stream, config, &mut list) }?)
    }
}
