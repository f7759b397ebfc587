//! What runs the kernels, and holds their memory.

use anyhow::Result;
use bytemuck::Pod;
use rocm_safe::typed::{self, MutPointer};

pub type Buffer<B> = <B as Backend>::Buffer<f32>;

pub trait Backend: Sized {
    type Gpu: typed::Backend;
    type Buffer<T: Pod>: MutPointer<Element = T>;

    fn gpu(&self) -> &Self::Gpu;

    fn stream(&self) -> &<Self::Gpu as typed::Backend>::Stream;

    fn upload<T: Pod>(&self, data: &[T]) -> Result<Self::Buffer<T>>;

    fn zeroed(&self, len: usize) -> Result<Buffer<Self>>;

    fn download(&self, buffer: &Buffer<Self>) -> Result<Vec<f32>>;

    fn len(buffer: &Buffer<Self>) -> usize;
}
