//! A GPU's memory, which CubeCL's allocator divides among tensors.
//!
//! All streams share one allocator. That is safe because rocm-safe orders the streams' accesses to
//! each byte, also when a tensor's bytes pass to another tensor.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use cubecl_core::ir::MemoryDeviceProperties;
use cubecl_runtime::logging::ServerLogger;
use cubecl_runtime::memory_management::{
    ManagedMemoryHandle, MemoryManagement, MemoryManagementOptions,
};
use cubecl_runtime::server::{Binding, IoError};
use cubecl_runtime::storage::{ComputeStorage, StorageHandle, StorageId, StorageUtilization};
use rocm_safe::hip::{DeviceBuffer, DeviceView, DeviceViewMut, Stream};

use crate::error::{Error, Result};
use crate::properties::ALIGNMENT;

/// The pages that CubeCL's allocator has asked for.
#[derive(Debug)]
pub struct Storage {
    stream: Stream,
    pages: HashMap<StorageId, DeviceBuffer<u8>>,
}

/// Where a tensor's bytes are, as `ComputeClient::get_resource` returns it.
#[derive(Clone, Debug)]
pub struct Resource {
    page: StorageId,
    range: Range<usize>,
}

impl Resource {
    /// The tensor's size.
    pub fn size_bytes(&self) -> usize {
        self.range.len()
    }
}

impl Storage {
    pub(crate) fn view(&self, resource: &Resource) -> Result<DeviceView<'_, u8>> {
        let page = self.pages.get(&resource.page).ok_or_else(no_page)?;
        Ok(page.slice(resource.range.clone())?)
    }

    pub(crate) fn view_mut(&mut self, resource: &Resource) -> Result<DeviceViewMut<'_, u8>> {
        let page = self.pages.get_mut(&resource.page).ok_or_else(no_page)?;
        Ok(page.slice_mut(resource.range.clone())?)
    }
}

fn no_page() -> Error {
    Error::new("the handle's memory has been freed")
}

impl ComputeStorage for Storage {
    type Resource = Resource;

    fn alignment(&self) -> usize {
        ALIGNMENT as usize
    }

    fn get(&mut self, handle: &StorageHandle) -> Resource {
        let start = handle.offset() as usize;
        Resource {
            page: handle.id,
            range: start..start + handle.size() as usize,
        }
    }

    fn alloc(&mut self, size: u64) -> std::result::Result<StorageHandle, IoError> {
        let page = self.stream.alloc(size as usize);
        let page = page.map_err(|error| IoError::Execution(Box::new(Error::from(error).0)))?;
        let id = StorageId::new();
        self.pages.insert(id, page);
        Ok(StorageHandle::new(
            id,
            StorageUtilization { offset: 0, size },
        ))
    }

    fn dealloc(&mut self, id: StorageId) {
        self.pages.remove(&id);
    }

    fn flush(&mut self) {}
}

pub(crate) struct Memory {
    pub allocator: MemoryManagement<Storage>,
    largest: u64,
}

impl Memory {
    pub fn new(stream: Stream, limits: &MemoryDeviceProperties, logger: Arc<ServerLogger>) -> Self {
        let options = MemoryManagementOptions::new(format!("GPU {}", stream.device().ordinal()));
        let pages = HashMap::new();
        let (storage, pools) = (Storage { stream, pages }, Default::default());
        Self {
            allocator: MemoryManagement::from_configuration(
                storage, limits, pools, logger, options,
            ),
            largest: limits.max_page_size,
        }
    }

    /// If this fails, `handle` gets no bytes at all, so that every use of it fails too.
    pub fn allocate(&mut self, handle: ManagedMemoryHandle, bytes: u64) -> Result<()> {
        let (slice, outcome) = match self.reserve(bytes) {
            Ok(slice) => (slice, Ok(())),
            // The allocator panics when it looks up a handle that has no slice.
            Err(error) => (self.allocator.reserve(0)?, Err(error)),
        };
        self.allocator.bind(slice, handle, 0)?;
        outcome
    }

    fn reserve(&mut self, bytes: u64) -> Result<ManagedMemoryHandle> {
        if bytes > self.largest {
            return Err(Error::out_of_memory(format!(
                "cannot allocate {bytes} bytes: the limit is {}, a quarter of the GPU's memory",
                self.largest
            )));
        }
        self.allocator.reserve(bytes).or_else(|_| {
            self.allocator.cleanup(true);
            Ok(self.allocator.reserve(bytes)?)
        })
    }

    pub fn find(&mut self, binding: &Binding) -> Result<Resource> {
        let slice = self.allocator.get_storage(binding.memory.clone())?;
        if slice.size() < binding.size {
            let bytes = binding.size;
            let reason = format!("the GPU had no room for this handle's {bytes} bytes");
            return Err(Error::out_of_memory(reason));
        }
        let cut = |bytes: Option<u64>| bytes.unwrap_or(0) as usize;
        let (start, end) = (cut(binding.offset_start), cut(binding.offset_end));
        let mut resource = self.allocator.storage().get(&slice);
        if start.saturating_add(end) > resource.size_bytes() {
            return Err(Error::new("the handle's offsets are past its end"));
        }
        resource.range = resource.range.start + start..resource.range.end - end;
        Ok(resource)
    }
}
