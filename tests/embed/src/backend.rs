//! What runs the kernels, and holds their memory.

use anyhow::Result;
use bytemuck::Pod;
use rocm_safe::hip::LaunchConfig;

pub type Buffer<B> = <B as Backend>::Buffer<f32>;

/// An argument of one of our kernels.
pub enum Argument<'a, B: Backend> {
    Read(&'a Buffer<B>),
    Write(&'a mut Buffer<B>),
    Ids(&'a B::Buffer<u32>),
    Count(u32),
}

pub trait Backend: Sized {
    type Buffer<T: Pod>;
    type Function;

    /// A kernel, and a good size for its blocks of at most `limit` threads.
    fn function(&self, name: &str, limit: u32) -> Result<(Self::Function, u32)>;

    fn upload<T: Pod>(&self, data: &[T]) -> Result<Self::Buffer<T>>;

    fn zeroed(&self, len: usize) -> Result<Buffer<Self>>;

    fn download(&self, buffer: &Buffer<Self>) -> Result<Vec<f32>>;

    fn len(buffer: &Buffer<Self>) -> usize;

    /// # Safety
    /// The kernel is sound with these arguments.
    unsafe fn launch<'a>(
        &'a self,
        function: &Self::Function,
        config: LaunchConfig,
        arguments: impl IntoIterator<Item = Argument<'a, Self>>,
    ) -> Result<()>;
}
