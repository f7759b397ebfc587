//! What CubeCL is told about a GPU.

use cubecl_common::profile::TimingMethod;
use cubecl_core::ir::features::{MmaConfig, Plane};
use cubecl_core::ir::{
    ContiguousElements, DeviceProperties, ElemType, FloatKind, HardwareProperties, MatrixLayout,
    MemoryDeviceProperties, MmaProperties, TargetProperties, VectorSize,
};
use cubecl_cpp::hip::arch::AMDArchitecture;
use cubecl_cpp::hip::mma::{RocWmmaCompiler, contiguous_elements_rdna3};
use cubecl_cpp::shared::DialectWmmaCompiler;
use rocm_safe::hip::{Dim3, Properties};

/// What `hipMalloc` guarantees.
pub(crate) const ALIGNMENT: u64 = 256;
/// A grid that every AMD GPU allows. CubeCL asks for this without naming a GPU.
pub(crate) const LEAST_MAX_GRID: (u32, u32, u32) = (i32::MAX as u32, 65_535, 65_535);

pub(crate) fn of_gpu(gpu: &Properties) -> DeviceProperties {
    let mut all = of_any_gpu();
    let hardware = &mut all.hardware;
    let triple = |size: Dim3| (size.x(), size.y(), size.z());
    (hardware.plane_size_min, hardware.plane_size_max) = (gpu.wave_size(), gpu.wave_size());
    hardware.max_shared_memory_size = gpu.max_shared_bytes();
    hardware.max_cube_count = triple(gpu.max_grid());
    hardware.max_cube_dim = triple(gpu.max_block());
    hardware.max_units_per_cube = gpu.max_block_size();
    hardware.num_streaming_multiprocessors = Some(gpu.multiprocessors());
    // CubeCL divides its memory into pages of this size and of fractions of it.
    all.memory.max_page_size = (gpu.total_memory_bytes() as u64 / 4).next_multiple_of(ALIGNMENT);
    add_matrix_instructions(&mut all, gpu.target().processor());
    all
}

/// What all AMD GPUs have. CubeCL also gets this for a GPU that is missing: it cannot be told of a
/// failure until the first read, and the program must run that far to show the error.
pub(crate) fn of_any_gpu() -> DeviceProperties {
    let hardware = HardwareProperties {
        // `global_load_dwordx4`.
        load_width: 128,
        plane_size_min: 32,
        plane_size_max: 64,
        // HIP allows 4 KiB of kernel arguments, and the last is the pointer to the metadata.
        max_bindings: 511,
        max_shared_memory_size: 64 << 10,
        max_cube_count: LEAST_MAX_GRID,
        max_units_per_cube: 1024,
        max_cube_dim: (1024, 1024, 1024),
        num_streaming_multiprocessors: None,
        num_cpu_cores: None,
        num_tensor_cores: None,
        min_tensor_cores_dim: None,
        max_vector_size: VectorSize::MAX,
    };
    let memory = MemoryDeviceProperties {
        max_page_size: 0,
        alignment: ALIGNMENT,
    };
    let mut all = DeviceProperties::new(Default::default(), memory, hardware, TimingMethod::Device);
    cubecl_cpp::register_supported_types(&mut all);
    all.features.plane = Plane::Ops | Plane::NonUniformControlFlow;
    (all.features.alignment, all.features.memory_reinterpret) = (true, true);
    all
}

/// The processors are those that `matrix.hpp` has instructions for.
fn add_matrix_instructions(all: &mut DeviceProperties, processor: &str) {
    let is = |families: &[&str]| families.iter().any(|it| processor.starts_with(it));
    let is_rdna3 = is(&["gfx110", "gfx115"]);
    if !is_rdna3 && !is(&["gfx90a", "gfx94", "gfx95", "gfx120"]) {
        return;
    }
    use FloatKind::{BF16, F16, F32};
    for (input, sum) in [(F16, F32), (F16, F16), (BF16, F32)] {
        all.features.matmul.cmma.insert(MmaConfig {
            a_type: ElemType::Float(input).into(),
            b_type: ElemType::Float(input).into(),
            cd_type: ElemType::Float(sum).into(),
            m: 16,
            n: 16,
            k: 16,
        });
    }
    all.hardware.min_tensor_cores_dim = Some(16);
    if is_rdna3 {
        let manual = RocWmmaCompiler::supported_mma_combinations(&AMDArchitecture::GFX11);
        all.features.matmul.mma.extend(manual);
    }
}

/// For kernels that place a matrix in registers themselves. CubeCL generates those for RDNA 3 only,
/// where both halves of a wave hold all of A and B.
pub(crate) fn of_manual_mma() -> TargetProperties {
    let mma = MmaProperties {
        register_layout_acc: MatrixLayout::ColMajor,
        register_duplication_a: 2,
        register_duplication_b: 2,
        contiguous_elements: ContiguousElements::new(contiguous_elements_rdna3),
        ..MmaProperties::default()
    };
    TargetProperties { mma }
}
