//! The work on one GPU: allocations, copies and launches.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Instant;

use cubecl_common::bytes::Bytes;
use cubecl_common::future::DynFut;
use cubecl_core::ir::DeviceProperties;
use cubecl_runtime::logging::ServerLogger;
use cubecl_runtime::server::{Binding, CopyDescriptor, CubeCount, ExecutionMode, KernelArguments};
use rocm_safe::hip::{
    ArgumentList, Device, DeviceBuffer, LaunchConfig, MemoryPool, Stream, Uploader,
};

use crate::error::{Error, Result};
use crate::kernels::{Kernels, Task};
use crate::memory::{Memory, Resource};
use crate::metadata::Metadata;
use crate::properties;
use crate::readback::{Readback, Rows};

/// The number of one of a GPU's streams.
pub(crate) type StreamIndex = u64;

struct Queue {
    stream: Stream,
    uploader: Uploader,
    metadata: Metadata,
}

/// Each is created when it is first used.
struct Queues {
    device: Device,
    all: HashMap<StreamIndex, Queue>,
}

impl Queues {
    fn get(&mut self, index: StreamIndex) -> Result<&mut Queue> {
        Ok(match self.all.entry(index) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => {
                let stream = self.device.create_stream()?;
                vacant.insert(Queue {
                    uploader: stream.create_uploader(),
                    metadata: Metadata::new(&stream)?,
                    stream,
                })
            }
        })
    }
}

pub(crate) struct Gpu {
    pub properties: DeviceProperties,
    pub memory: Memory,
    queues: Queues,
    kernels: Kernels,
    readback: Readback,
    /// Holds the copies of tensors that are on their way to another GPU.
    outgoing: MemoryPool,
    logger: Arc<ServerLogger>,
    /// Kept so that a launch allocates nothing.
    spare: (Vec<Resource>, ArgumentList<'static>),
}

impl Gpu {
    pub fn new(device: Device, first: StreamIndex, logger: Arc<ServerLogger>) -> Result<Self> {
        let properties = properties::of_gpu(device.properties()?);
        let all = HashMap::new();
        let mut queues = Queues { device, all };
        let stream = queues.get(first)?.stream.clone();
        Ok(Self {
            memory: Memory::new(stream, &properties.memory, Arc::clone(&logger)),
            kernels: Kernels::new(device),
            readback: Readback::default(),
            outgoing: device.create_pool()?,
            spare: Default::default(),
            properties,
            queues,
            logger,
        })
    }

    pub fn stream(&mut self, index: StreamIndex) -> Result<&Stream> {
        Ok(&self.queues.get(index)?.stream)
    }

    /// Frees the memory that no tensor has.
    pub fn trim(&mut self) -> Result<()> {
        self.memory.allocator.cleanup(true);
        Ok(self.outgoing.trim_to(0)?)
    }

    pub fn write(&mut self, on: StreamIndex, to: &CopyDescriptor, data: &[u8]) -> Result<()> {
        let rows = Rows::new(&to.shape, &to.strides, to.elem_size)?;
        if rows.has_gaps() || rows.span() != data.len() {
            let (given, wanted) = (data.len(), rows.span());
            return Err(Error::new(format!(
                "got {given} bytes for a tensor of {wanted}"
            )));
        }
        let resource = self.memory.find(&to.handle)?;
        let mut view = self.memory.allocator.storage().view_mut(&resource)?;
        let uploader = &mut self.queues.get(on)?.uploader;
        Ok(uploader.copy(data, view.slice_mut(..data.len())?)?)
    }

    pub fn read(
        &mut self,
        on: StreamIndex,
        from: &CopyDescriptor,
        spin_until: Instant,
    ) -> Result<DynFut<Result<Bytes>>> {
        let rows = Rows::new(&from.shape, &from.strides, from.elem_size)?;
        let resource = self.memory.find(&from.handle)?;
        let view = self.memory.allocator.storage().view(&resource)?;
        self.readback
            .start(&self.queues.get(on)?.stream, view, rows, spin_until)
    }

    /// A copy of a tensor that another GPU's server can own.
    pub fn copy_out(&mut self, on: StreamIndex, from: &Binding) -> Result<DeviceBuffer<u8>> {
        let (resource, stream) = (self.memory.find(from)?, &self.queues.get(on)?.stream);
        let mut copy = self.outgoing.alloc(stream, resource.size_bytes())?;
        stream.copy(self.memory.allocator.storage().view(&resource)?, &mut copy)?;
        Ok(copy)
    }

    pub fn copy_in(
        &mut self,
        on: StreamIndex,
        from: &DeviceBuffer<u8>,
        to: &Binding,
    ) -> Result<()> {
        let (resource, stream) = (self.memory.find(to)?, &self.queues.get(on)?.stream);
        Ok(stream.copy(from, self.memory.allocator.storage().view_mut(&resource)?)?)
    }

    /// # Safety
    /// As for `ComputeServer::launch`: in the unchecked mode, the kernel stays within its buffers.
    pub unsafe fn launch(
        &mut self,
        on: StreamIndex,
        task: &Task,
        count: &CubeCount,
        arguments: KernelArguments,
        mode: ExecutionMode,
    ) -> Result<()> {
        let grid = self.grid(on, count)?;
        if grid.contains(&0) {
            return Ok(());
        }
        if !arguments.tensor_maps.is_empty() {
            return Err(Error::new("AMD GPUs have no tensor maps"));
        }
        let kernel = self
            .kernels
            .get(task, mode, &self.properties, &self.logger)?;
        let (resources, spare_list) = &mut self.spare;
        resources.clear();
        for binding in &arguments.buffers {
            resources.push(self.memory.find(binding)?);
        }

        let (queue, storage) = (self.queues.get(on)?, &*self.memory.allocator.storage());
        let mut list: ArgumentList<'_> = std::mem::take(spare_list);
        for (index, resource) in resources.iter().enumerate() {
            match kernel.only_reads.get(index) {
                Some(true) => list.push(storage.view(resource)?),
                _ => list.push_written(storage.view(resource)?),
            };
        }
        if list.len() < kernel.function.kernel().arguments().len() {
            list.push(
                queue
                    .metadata
                    .place(arguments.info.data, &mut queue.uploader)?,
            );
        }
        let block = <(u32, u32, u32)>::from(kernel.block);
        let config = LaunchConfig::new(grid, block).with_shared_bytes(kernel.shared_bytes);
        // SAFETY: CubeCL generated the kernel for these arguments, with bounds checks or under the
        // caller's promise.
        unsafe { kernel.function.launch(&queue.stream, config, &mut list)? };
        *spare_list = list.recycle();
        Ok(())
    }

    /// HIP cannot launch a grid whose size is on the GPU, so that size is read first.
    fn grid(&mut self, on: StreamIndex, count: &CubeCount) -> Result<[u32; 3]> {
        let binding = match count {
            &CubeCount::Static(x, y, z) => return Ok([x, y, z]),
            CubeCount::Dynamic(binding) => binding,
        };
        let (resource, mut grid) = (self.memory.find(binding)?, [0u32; 3]);
        let view = self.memory.allocator.storage().view(&resource)?;
        let stream = &self.queues.get(on)?.stream;
        stream.copy_to_host(view.slice(..size_of_val(&grid))?.cast()?, &mut grid)?;
        Ok(grid)
    }
}
