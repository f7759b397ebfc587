//! The statuses that counting and tracing give.

/// What a call returns. Values without a constant here occur too.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct rocprofiler_status_t(pub u32);

impl rocprofiler_status_t {
    pub const ROCPROFILER_STATUS_SUCCESS: Self = Self(0);
    pub const ROCPROFILER_STATUS_ERROR: Self = Self(1);
    pub const ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_FOUND: Self = Self(2);
    pub const ROCPROFILER_STATUS_ERROR_BUFFER_NOT_FOUND: Self = Self(3);
    pub const ROCPROFILER_STATUS_ERROR_KIND_NOT_FOUND: Self = Self(4);
    pub const ROCPROFILER_STATUS_ERROR_OPERATION_NOT_FOUND: Self = Self(5);
    pub const ROCPROFILER_STATUS_ERROR_AGENT_NOT_FOUND: Self = Self(7);
    pub const ROCPROFILER_STATUS_ERROR_COUNTER_NOT_FOUND: Self = Self(8);
    pub const ROCPROFILER_STATUS_ERROR_CONTEXT_ERROR: Self = Self(9);
    pub const ROCPROFILER_STATUS_ERROR_CONTEXT_INVALID: Self = Self(10);
    pub const ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_STARTED: Self = Self(11);
    pub const ROCPROFILER_STATUS_ERROR_CONTEXT_CONFLICT: Self = Self(12);
    pub const ROCPROFILER_STATUS_ERROR_CONTEXT_ID_NOT_ZERO: Self = Self(13);
    pub const ROCPROFILER_STATUS_ERROR_SERVICE_ALREADY_CONFIGURED: Self = Self(15);
    pub const ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED: Self = Self(16);
    pub const ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED: Self = Self(17);
    pub const ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI: Self = Self(18);
    pub const ROCPROFILER_STATUS_ERROR_INVALID_ARGUMENT: Self = Self(19);
    pub const ROCPROFILER_STATUS_ERROR_METRIC_NOT_VALID_FOR_AGENT: Self = Self(20);
    pub const ROCPROFILER_STATUS_ERROR_FINALIZED: Self = Self(21);
    pub const ROCPROFILER_STATUS_ERROR_HSA_NOT_LOADED: Self = Self(22);
    pub const ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES: Self = Self(29);
    pub const ROCPROFILER_STATUS_ERROR_PROFILE_NOT_FOUND: Self = Self(30);
    pub const ROCPROFILER_STATUS_ERROR_AGENT_DISPATCH_CONFLICT: Self = Self(31);
    pub const ROCPROFILER_STATUS_ERROR_NO_PROFILE_QUEUE: Self = Self(34);
    pub const ROCPROFILER_STATUS_ERROR_AGENT_MISMATCH: Self = Self(36);
    pub const ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT: Self = Self(38);
    pub const ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED: Self = Self(39);
    pub const ROCPROFILER_STATUS_ERROR_PERMISSION_DENIED: Self = Self(40);
}
