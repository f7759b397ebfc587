//! The usual back end: a stream of HIP's.

use anyhow::Result;
use bytemuck::Pod;
use rocm_safe::hip::{Device, DeviceBuffer, Stream};

use crate::backend::Backend;

pub struct OnStream {
    device: Device,
    pub stream: Stream,
}

impl OnStream {
    pub fn new(device: Device) -> Result<Self> {
        let stream = device.create_stream()?;
        Ok(Self { device, stream })
    }
}

impl Backend for OnStream {
    type Gpu = Device;
    type Buffer<T: Pod> = DeviceBuffer<T>;

    fn gpu(&self) -> &Device {
        &self.device
    }

    fn stream(&self) -> &Stream {
        &self.stream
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
}
