//! CubeCL's requests for one GPU, and the errors that they leave behind.
//!
//! Most requests cannot return an error. It is kept for the stream that made the request, and the
//! next read, flush or synchronization on that stream returns it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cubecl_common::backtrace::BackTrace;
use cubecl_common::bytes::Bytes;
use cubecl_common::device::{DeviceId, DeviceService, ServerUtilitiesHandle};
use cubecl_common::future::DynFut;
use cubecl_common::profile::{ProfileDuration, ProfileTicks};
use cubecl_common::stream_id::StreamId;
use cubecl_core::ir::ElemType;
use cubecl_runtime::allocator::ContiguousMemoryLayoutPolicy;
use cubecl_runtime::config::{CubeClRuntimeConfig, RuntimeConfig};
use cubecl_runtime::logging::ServerLogger;
use cubecl_runtime::memory_management::{ManagedMemoryHandle, MemoryAllocationMode, MemoryUsage};
use cubecl_runtime::server::{
    Binding, ComputeServer, CopyDescriptor, CubeCount, ExecutionMode, Handle, KernelArguments,
    ProfileError, ProfilingToken, ReduceOperation, ServerCommunication, ServerError,
    ServerUtilities,
};
use cubecl_runtime::storage::ManagedResource;
use rocm_safe::hip::{Device, Event};

use crate::error::{self, Error};
use crate::gpu::{Gpu, StreamIndex};
use crate::kernels::Task;
use crate::memory::{Resource, Storage};
use crate::{mailbox, properties};

/// One failure makes every launch that depends on it fail, and the first errors are the cause.
const MOST_ERRORS: usize = 8;
/// A read that finishes this soon is waited for here, which is quicker than waking its future.
const SHORT_READ: Duration = Duration::from_micros(250);

/// Runs the requests of CubeCL's clients on one GPU. CubeCL creates it.
pub struct Server {
    id: DeviceId,
    gpu: error::Result<Gpu>,
    utilities: Arc<ServerUtilities<Self>>,
    /// CubeCL gives each thread a stream id. The ids share this many HIP streams.
    stream_count: u64,
    errors: HashMap<StreamId, Vec<ServerError>>,
    timers: HashMap<u64, (Instant, Event)>,
    timers_started: u64,
}

impl Server {
    /// Does some work for a stream, and keeps its error.
    fn run(&mut self, id: StreamId, work: impl FnOnce(&mut Gpu, StreamIndex) -> error::Result<()>) {
        let Ok(gpu) = &mut self.gpu else { return };
        if let Err(Error(error)) = work(gpu, id.value % self.stream_count) {
            let errors = self.errors.entry(id).or_default();
            errors.extend((errors.len() < MOST_ERRORS).then_some(error));
        }
    }

    /// The GPU and the stream's index, unless there are errors to return first.
    fn healthy(&mut self, id: StreamId) -> error::Result<(&mut Gpu, StreamIndex)> {
        if let Some(errors) = self.errors.remove(&id) {
            return Err(unhealthy(errors));
        }
        let gpu = self.gpu.as_mut().map_err(|error| error.clone())?;
        Ok((gpu, id.value % self.stream_count))
    }

    /// Fails if the stream that created a tensor has errors, as the tensor may not have been written.
    fn check_creator(&self, binding: &Binding) -> error::Result<()> {
        let errors = self.errors.get(&binding.stream);
        errors.map_or(Ok(()), |errors| Err(unhealthy(errors.clone())))
    }

    fn record(&mut self, id: StreamId) -> error::Result<Event> {
        let (gpu, on) = self.healthy(id)?;
        Ok(gpu.stream(on)?.record_event()?)
    }
}

fn unhealthy(errors: Vec<ServerError>) -> Error {
    let backtrace = BackTrace::capture();
    Error(ServerError::ServerUnhealthy { errors, backtrace })
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Server({}, {})", self.id, self.utilities.info)
    }
}

impl DeviceService for Server {
    fn init(id: DeviceId) -> Self {
        let logger = Arc::new(ServerLogger::default());
        let stream_count = u64::from(CubeClRuntimeConfig::get().streaming.max_streams.max(1));
        let device = Device::new(id.index_id.into()).map_err(Error::from);
        let target = device.iter().find_map(|device| device.target().ok());
        let name = target.map_or("rocm-safe", |it| {
            format!("rocm-safe-{}", it.processor()).leak()
        });
        let gpu = device.and_then(|device| Gpu::new(device, 0, Arc::clone(&logger)));
        let properties = match &gpu {
            Ok(gpu) => gpu.properties.clone(),
            Err(_) => properties::of_any_gpu(),
        };
        let layout = ContiguousMemoryLayoutPolicy::new(properties::ALIGNMENT as usize);
        Self {
            id,
            gpu,
            utilities: Arc::new(ServerUtilities::new(properties, logger, name, layout)),
            stream_count,
            errors: HashMap::new(),
            timers: HashMap::new(),
            timers_started: 0,
        }
    }

    fn utilities(&self) -> ServerUtilitiesHandle {
        self.utilities.clone()
    }
}

impl ComputeServer for Server {
    type Kernel = Task;
    /// The runtime's name on this GPU.
    type Info = &'static str;
    type MemoryLayoutPolicy = ContiguousMemoryLayoutPolicy;
    type Storage = Storage;

    fn logger(&self) -> Arc<ServerLogger> {
        Arc::clone(&self.utilities.logger)
    }

    fn utilities(&self) -> Arc<ServerUtilities<Self>> {
        Arc::clone(&self.utilities)
    }

    fn initialize_memory(&mut self, memory: ManagedMemoryHandle, size: u64, id: StreamId) {
        self.run(id, |gpu, _| gpu.memory.allocate(memory, size));
    }

    fn write(&mut self, tensors: Vec<(CopyDescriptor, Bytes)>, id: StreamId) {
        for (to, data) in tensors {
            self.run(id, |gpu, on| gpu.write(on, &to, &data));
        }
    }

    fn read(
        &mut self,
        tensors: Vec<CopyDescriptor>,
        id: StreamId,
    ) -> DynFut<Result<Vec<Bytes>, ServerError>> {
        let spin_until = Instant::now() + SHORT_READ;
        let mut start = |from: &CopyDescriptor| {
            let (gpu, on) = self.healthy(id)?;
            let copy = gpu.read(on, from, spin_until)?;
            self.check_creator(&from.handle).map(|()| copy)
        };
        let copies: error::Result<Vec<_>> = tensors.iter().map(&mut start).collect();
        Box::pin(async move {
            let mut all = Vec::new();
            for copy in copies? {
                all.push(copy.await?);
            }
            Ok(all)
        })
    }

    unsafe fn launch(
        &mut self,
        task: Task,
        count: CubeCount,
        arguments: KernelArguments,
        mode: ExecutionMode,
        id: StreamId,
    ) {
        // SAFETY: the caller's promise.
        self.run(id, |gpu, on| unsafe {
            gpu.launch(on, &task, &count, arguments, mode)
        });
    }

    fn flush(&mut self, id: StreamId) -> Result<(), ServerError> {
        Ok(self.healthy(id).map(drop)?)
    }

    fn sync(&mut self, id: StreamId) -> DynFut<Result<(), ServerError>> {
        let event = self.record(id);
        Box::pin(async move { Ok(event?.await.map_err(Error::from)?) })
    }

    fn get_resource(
        &mut self,
        binding: Binding,
        id: StreamId,
    ) -> Result<ManagedResource<Resource>, ServerError> {
        let resource = self.healthy(id)?.0.memory.find(&binding)?;
        Ok(ManagedResource::new(binding.memory, resource))
    }

    /// The streams share their memory, so this counts all of them.
    fn memory_usage(&mut self, _: StreamId) -> Result<MemoryUsage, ServerError> {
        let gpu = self.gpu.as_ref().map_err(Error::clone)?;
        Ok(gpu.memory.allocator.memory_usage())
    }

    fn memory_cleanup(&mut self, id: StreamId) {
        self.run(id, |gpu, _| gpu.trim());
    }

    fn allocation_mode(&mut self, mode: MemoryAllocationMode, _: StreamId) {
        if let Ok(gpu) = &mut self.gpu {
            gpu.memory.allocator.mode(mode);
        }
    }

    fn start_profile(&mut self, id: StreamId) -> Result<ProfilingToken, ServerError> {
        let start = (Instant::now(), self.record(id)?);
        self.timers_started += 1;
        self.timers.insert(self.timers_started, start);
        Ok(ProfilingToken {
            id: self.timers_started,
        })
    }

    /// Waits for the GPU, since a `ProfileDuration` could not return an error later.
    fn end_profile(
        &mut self,
        id: StreamId,
        token: ProfilingToken,
    ) -> Result<ProfileDuration, ProfileError> {
        let Some((began, start)) = self.timers.remove(&token.id) else {
            let backtrace = BackTrace::capture();
            return Err(ProfileError::NotRegistered { backtrace });
        };
        let duration = self.record(id).and_then(|end| {
            end.synchronize()?;
            Ok(end.duration_since(&start)?)
        });
        let ended = began + duration.map_err(|error| Box::new(error.0))?;
        let ticks = ProfileTicks::from_start_end(began, ended);
        Ok(ProfileDuration::new_device_time(async { ticks }))
    }
}

// CubeCL unwraps these results on the server's thread, where nobody would see the error. So they
// succeed, and the error is kept for the stream.
impl ServerCommunication for Server {
    const SERVER_COMM_ENABLED: bool = true;

    fn comm_init(&mut self, _: Vec<DeviceId>) -> Result<(), ServerError> {
        Ok(())
    }

    /// Copies between GPUs are on the streams that use them, so there is nothing else to wait for.
    fn sync_collective(&mut self, _: StreamId) -> Result<(), ServerError> {
        Ok(())
    }

    fn send(
        &mut self,
        tensor: CopyDescriptor,
        _: ElemType,
        id: StreamId,
        to: DeviceId,
    ) -> Result<(), ServerError> {
        let parcel = self
            .healthy(id)
            .and_then(|(gpu, on)| gpu.copy_out(on, &tensor.handle));
        let parcel = parcel.and_then(|it| self.check_creator(&tensor.handle).map(|()| it));
        mailbox::post(self.id, to, parcel);
        Ok(())
    }

    fn recv(
        &mut self,
        handle: Handle,
        _: ElemType,
        id: StreamId,
        from: DeviceId,
    ) -> Result<(), ServerError> {
        let parcel = mailbox::collect(from, self.id);
        self.run(id, |gpu, on| {
            gpu.memory.allocate(handle.memory.clone(), handle.size())?;
            gpu.copy_in(on, &parcel?, &handle.binding())
        });
        Ok(())
    }

    fn all_reduce(
        &mut self,
        _: Binding,
        _: Binding,
        _: ElemType,
        id: StreamId,
        _: ReduceOperation,
        _: Vec<DeviceId>,
    ) -> Result<(), ServerError> {
        self.run(id, |_, _| {
            Err(Error::new(
                "all_reduce is not supported by rocm-safe-cubecl",
            ))
        });
        Ok(())
    }
}
