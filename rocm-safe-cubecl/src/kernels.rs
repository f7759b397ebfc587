//! From a CubeCL kernel to a function that is loaded on the GPU.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use cubecl_common::backtrace::BackTrace;
use cubecl_core::ir::DeviceProperties;
use cubecl_cpp::hip::HipDialect;
use cubecl_cpp::hip::mma::RocWmmaCompiler;
use cubecl_cpp::shared::{CompilationOptions, CppCompiler};
use cubecl_runtime::compiler::CubeTask;
use cubecl_runtime::id::KernelId;
use cubecl_runtime::kernel::{DebugInformation, Visibility};
use cubecl_runtime::logging::ServerLogger;
use cubecl_runtime::server::{CubeDim, ExecutionMode, LaunchError, ResourceLimitError};
use cubecl_runtime::validation::{validate_cube_dim, validate_units};
use rocm_safe::hip::{self, Device, Function, Module, Program};

use crate::cache;
use crate::error::Result;

/// CubeCL's generator of HIP C++.
pub(crate) type Generator = CppCompiler<HipDialect<RocWmmaCompiler>>;
pub(crate) type Task = Box<dyn CubeTask<Generator>>;

const MATRIX_HEADER: &str = include_str!("matrix.hpp");
/// CubeCL's own types decide a kernel's arguments, so `-g0` saves the compile that finds them. The
/// generator fills vectors of 16-bit integers with the `int`s that C++ arithmetic gives.
const OPTIONS: [&str; 4] = ["-std=c++17", "-O3", "-g0", "-Wno-c++11-narrowing"];

pub(crate) struct Kernel {
    pub function: Function,
    pub block: CubeDim,
    pub shared_bytes: usize,
    /// For each buffer, whether the kernel only reads it. Empty for a kernel written in C++.
    pub only_reads: Vec<bool>,
}

pub(crate) struct Kernels {
    device: Device,
    loaded: HashMap<KernelId, Kernel>,
}

impl Kernels {
    pub fn new(device: Device) -> Self {
        let loaded = HashMap::new();
        Self { device, loaded }
    }

    pub fn get(
        &mut self,
        task: &Task,
        mode: ExecutionMode,
        limits: &DeviceProperties,
        logger: &ServerLogger,
    ) -> Result<&Kernel> {
        let mut id = task.id();
        id.mode(mode);
        let vacant = match self.loaded.entry(id) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        validate_cube_dim(limits, vacant.key())?;
        validate_units(limits, vacant.key())?;

        let mut options = CompilationOptions {
            warp_size: limits.hardware.plane_size_max,
            ..Default::default()
        };
        options.supports_features.fast_math = true;
        let generated = task.compile(
            &mut Generator::default(),
            &options,
            mode,
            task.address_type(),
        );
        let mut generated = generated.map_err(LaunchError::from)?;
        if logger.compilation_activated() {
            generated.debug_info = Some(DebugInformation::new("cpp", vacant.key().clone()));
            logger.log_compilation(&generated);
        }

        let layout = generated.repr.as_ref();
        let requested = layout.map_or(0, |it| it.shared_memory_size());
        let max = limits.hardware.max_shared_memory_size;
        if requested > max {
            let backtrace = BackTrace::capture();
            let error = ResourceLimitError::SharedMemory {
                requested,
                max,
                backtrace,
            };
            return Err(LaunchError::from(error).into());
        }
        let buffers = layout.iter().flat_map(|it| &it.buffers);
        // A kernel can change an atomic through a shared reference.
        let only_reads = buffers.map(|it| it.vis == Visibility::Read && !it.item.is_atomic());
        Ok(vacant.insert(Kernel {
            function: load(self.device, &generated.source)?.function(&generated.entrypoint_name)?,
            block: generated.cube_dim,
            shared_bytes: requested,
            only_reads: only_reads.collect(),
        }))
    }
}

fn load(device: Device, source: &str) -> rocm_safe::Result<Module> {
    let target = device.target()?;
    let compiler = (target.to_string(), hip::version()?.to_string());
    let entry = cache::Entry::new(source, (compiler, OPTIONS, MATRIX_HEADER));
    if let Some(Ok(module)) = entry.read().map(|code| device.load_module(code)) {
        return Ok(module);
    }
    let program = Program::new(source).header("rocwmma/rocwmma.hpp", MATRIX_HEADER);
    let compiled = OPTIONS
        .into_iter()
        .fold(program, Program::option)
        .compile(target)?;
    let _ = entry.write(compiled.as_ref());
    device.load_module(compiled)
}
