//! Docs for raw functions: how older releases differ from the headers, and what else may surprise.

/// Documentation for every function whose declaration has one of the names.
pub struct Note {
    pub names: &'static [&'static str],
    pub text: &'static str,
}

const fn note(names: &'static [&'static str], text: &'static str) -> Note {
    Note { names, text }
}

pub const HIP: &[Note] = &[
    note(
        &["hipDeviceProp_tR0000"],
        "Takes the 792-byte properties of HIP 5, on every release.",
    ),
    note(
        &["hipDeviceProp_tR0600"],
        "Takes the 1472-byte properties. Exported from HIP 6.0; C headers rename the plain name to this.",
    ),
    note(
        &[
            "hipPointerAttribute_t",
            "hipPointerGetAttribute",
            "hipDrvPointerGetAttributes",
            "hip_Memcpy2D",
            "HIP_MEMCPY3D",
        ],
        "Before HIP 6.0 `hipMemoryType` is numbered host 0, device 1, array 2, unified 3, managed 4.",
    ),
    note(
        &["HIP_MEMCPY3D"],
        "Before HIP 6.0 `HIP_MEMCPY3D` has another layout.",
    ),
    note(
        &[
            "hipExternalMemoryHandleDesc",
            "hipExternalMemoryBufferDesc",
            "hipExternalSemaphoreHandleDesc",
            "hipExternalSemaphoreSignalParams",
            "hipExternalSemaphoreWaitParams",
        ],
        "Before HIP 6.0 the descriptors of external memory and semaphores have other layouts.",
    ),
    note(
        &["hipMemPoolProps"],
        "HIP 5.7 has no `maxSize` in `hipMemPoolProps`, and ignores it.",
    ),
    note(
        &["hipIpcOpenMemHandle"],
        "Before HIP 6.0 `hipIpcMemLazyEnablePeerAccess` is 0.",
    ),
    note(
        &["hipLaunchAttributeValue"],
        "Before HIP 7.0 `hipLaunchAttributeValue` has another layout.",
    ),
    note(
        &[
            "hipDrvGraphAddMemsetNode",
            "hipDrvGraphExecMemsetNodeSetParams",
        ],
        "Before HIP 7.0 the parameters are a `HIP_MEMSET_NODE_PARAMS`, which has another layout.",
    ),
    note(
        &["hipRegisterTracerCallback"],
        "In no public header. A process has one callback, which a profiler may already own.",
    ),
    note(
        &["hiprtcVersion"],
        "Gives a constant, not the ROCm release.",
    ),
    note(
        &[
            "hipDeviceSetCacheConfig",
            "hipDeviceSetSharedMemConfig",
            "hipFuncSetCacheConfig",
            "hipFuncSetSharedMemConfig",
        ],
        "Changes nothing on AMD's GPUs.",
    ),
    note(
        &["hipFuncSetAttribute"],
        "Takes a kernel that hipcc linked in. A kernel needs no opt-in to use all of an AMD GPU's shared memory.",
    ),
    note(
        &["hipMemAddressFree"],
        "Some time later, HIP may forget memory that was since mapped at these addresses, and crash.",
    ),
];

pub const HSA: &[Note] = &[
    note(
        &["hsa_shut_down"],
        "HIP holds one reference on the same count: an unmatched call shuts HSA down under it.",
    ),
    note(
        &["hsa_memory_register", "hsa_memory_deregister"],
        "Does nothing in ROCm.",
    ),
    note(
        &["hsa_amd_memory_migrate", "hsa_amd_memory_pool_can_migrate"],
        "Not implemented in ROCm.",
    ),
];

pub const ROCM_SMI: &[Note] = &[
    note(
        &["rsmi_frequencies_t"],
        "Before ROCm 6.0 this fills a [`v5::rsmi_frequencies_t`](crate::v5::rsmi_frequencies_t).",
    ),
    note(
        &["rsmi_pcie_bandwidth_t"],
        "Before ROCm 6.0 this fills a [`v5::rsmi_pcie_bandwidth_t`](crate::v5::rsmi_pcie_bandwidth_t).",
    ),
    note(
        &["rsmi_gpu_metrics_t"],
        "The struct grows: 96 bytes in ROCm 5, 424 in 6.0 to 6.2, then 1832, 2368 and, in 7.0, 4544.",
    ),
    note(
        &["rsmi_evt_notification_data_t"],
        "Before ROCm 7.0 an element has 72 bytes, not 104.",
    ),
    note(
        &["rsmi_fw_block_t"],
        "Before ROCm 6.0 there are no MES blocks, and those from `RSMI_FW_BLOCK_PFP` on are 2 lower.",
    ),
    note(
        &["rsmi_compute_partition_type_t"],
        "Before ROCm 6.2 the partitions are numbered CPX 1, SPX 2, DPX 3, TPX 4, QPX 5.",
    ),
    note(
        &["rsmi_dev_sku_get"],
        "Before ROCm 6.1 the output is declared as a `char` pointer.",
    ),
    note(
        &["rsmi_topo_numa_affinity_get"],
        "Before ROCm 6.0 the output is unsigned.",
    ),
];

pub const ROCBLAS: &[Note] = &[
    note(
        &[
            "rocblas_strmm",
            "rocblas_dtrmm",
            "rocblas_ctrmm",
            "rocblas_ztrmm",
            "rocblas_strmm_batched",
            "rocblas_dtrmm_batched",
            "rocblas_ctrmm_batched",
            "rocblas_ztrmm_batched",
            "rocblas_strmm_strided_batched",
            "rocblas_dtrmm_strided_batched",
            "rocblas_ctrmm_strided_batched",
            "rocblas_ztrmm_strided_batched",
        ],
        "Before ROCm 6.0 this symbol works in place and has no `C`: do not call it there.",
    ),
    note(
        &["rocblas_query_int8_layout_flag"],
        "Says whether the GPU needs [`rocblas_gemm_flags_pack_int8x4`](crate::rocblas_gemm_flags_pack_int8x4).",
    ),
];

pub const ROCRAND: &[Note] = &[];

pub const RCCL: &[Note] = &[note(
    &["ncclConfig_t"],
    "The configuration grows with each release, and states its own size and version.",
)];
