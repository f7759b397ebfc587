//! Handles, enumerations, records and callbacks.

use std::ffi::{c_char, c_int, c_void};

use crate::rocprofiler_status_t;

macro_rules! handles {
    ($($name:ident),*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name {
            pub handle: u64,
        }
    )*};
}

handles!(
    rocprofiler_agent_id_t,
    rocprofiler_buffer_id_t,
    rocprofiler_context_id_t,
    rocprofiler_counter_config_id_t,
    rocprofiler_counter_id_t,
    rocprofiler_queue_id_t
);

macro_rules! enumerations {
    ($($name:ident { $($constant:ident = $value:expr,)* })*) => {$(
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub i32);

        impl $name {
            $(pub const $constant: Self = Self($value);)*
        }
    )*};
}

enumerations! {
    rocprofiler_agent_version_t {
        ROCPROFILER_AGENT_INFO_VERSION_0 = 1,
    }
    rocprofiler_agent_type_t {
        ROCPROFILER_AGENT_TYPE_CPU = 1,
        ROCPROFILER_AGENT_TYPE_GPU = 2,
    }
    rocprofiler_counter_info_version_id_t {
        ROCPROFILER_COUNTER_INFO_VERSION_0 = 1,
        ROCPROFILER_COUNTER_INFO_VERSION_1 = 2,
    }
    rocprofiler_callback_phase_t {
        ROCPROFILER_CALLBACK_PHASE_NONE = 0,
        ROCPROFILER_CALLBACK_PHASE_ENTER = 1,
        ROCPROFILER_CALLBACK_PHASE_EXIT = 2,
    }
    rocprofiler_intercept_table_t {
        ROCPROFILER_HSA_TABLE = 1,
        ROCPROFILER_HIP_RUNTIME_TABLE = 2,
    }
    rocprofiler_buffer_policy_t {
        ROCPROFILER_BUFFER_POLICY_DISCARD = 1,
        ROCPROFILER_BUFFER_POLICY_LOSSLESS = 2,
    }
}

pub const ROCPROFILER_BUFFER_CATEGORY_TRACING: u32 = 1;
pub const ROCPROFILER_BUFFER_CATEGORY_COUNTERS: u32 = 3;
pub const ROCPROFILER_CODE_OBJECT_LOAD: i32 = 1;
pub const ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER: i32 = 2;
pub const ROCPROFILER_KERNEL_DISPATCH_ENQUEUE: i32 = 1;
pub const ROCPROFILER_KERNEL_DISPATCH_COMPLETE: i32 = 2;

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug)]
        pub struct $name {
            $(pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                // SAFETY: each field is a number, a raw pointer or an optional function pointer,
                // or is made of those.
                unsafe { std::mem::zeroed() }
            }
        }
    )*};
}

records! {
    /// In C, a union of this number and a pointer.
    rocprofiler_user_data_t {
        value: u64,
    }
    rocprofiler_client_id_t {
        size: usize,
        name: *const c_char,
        handle: u32,
    }
    rocprofiler_tool_configure_result_t {
        size: usize,
        initialize: Option<rocprofiler_tool_initialize_t>,
        finalize: Option<rocprofiler_tool_finalize_t>,
        tool_data: *mut c_void,
    }
    /// A CPU or a GPU. `other_N` covers the C fields from offset N that are not declared.
    rocprofiler_agent_v0_t {
        size: u64,
        id: rocprofiler_agent_id_t,
        type_: rocprofiler_agent_type_t,
        other_20: [u32; 11],
        wave_front_size: u32,
        num_xcc: u32,
        cu_count: u32,
        other_76: [u32; 6],
        gfx_target_version: u32,
        vendor_id: u16,
        device_id: u16,
        location_id: u32,
        domain: u32,
        drm_render_minor: u32,
        other_120: [u32; 18],
        gpu_id: u64,
        other_200: [u64; 6],
        name: *const c_char,
        vendor_name: *const c_char,
        product_name: *const c_char,
        model_name: *const c_char,
        node_id: u32,
        logical_node_id: i32,
        logical_node_type_id: i32,
        runtime_visibility: u32,
        uuid: [u8; 16],
    }
    /// In `flags`, bit 0 marks a constant and bit 1 a derived counter.
    rocprofiler_counter_info_v0_t {
        id: rocprofiler_counter_id_t,
        name: *const c_char,
        description: *const c_char,
        block: *const c_char,
        expression: *const c_char,
        flags: u8,
    }
    rocprofiler_counter_info_v1_t {
        size: u64,
        id: rocprofiler_counter_id_t,
        name: *const c_char,
        description: *const c_char,
        block: *const c_char,
        expression: *const c_char,
        flags: u8,
        dimensions_count: u64,
        dimensions: *const c_void,
        dimensions_instances_count: u64,
        dimensions_instances: *const c_void,
    }
    rocprofiler_counter_record_t {
        id: u64,
        counter_value: f64,
        dispatch_id: u64,
        user_data: rocprofiler_user_data_t,
        agent_id: rocprofiler_agent_id_t,
    }
    rocprofiler_correlation_id_t {
        internal: u64,
        external: rocprofiler_user_data_t,
        ancestor: u64,
    }
    /// Before SDK 1.0, every correlation id has this layout.
    rocprofiler_async_correlation_id_t {
        internal: u64,
        external: rocprofiler_user_data_t,
    }
    rocprofiler_callback_tracing_record_t {
        context_id: rocprofiler_context_id_t,
        thread_id: u64,
        correlation_id: rocprofiler_correlation_id_t,
        kind: c_int,
        operation: i32,
        phase: rocprofiler_callback_phase_t,
        payload: *mut c_void,
    }
    /// [`rocprofiler_callback_tracing_record_t`] before SDK 1.0.
    rocprofiler_callback_tracing_record_v0_t {
        context_id: rocprofiler_context_id_t,
        thread_id: u64,
        correlation_id: rocprofiler_async_correlation_id_t,
        kind: c_int,
        operation: i32,
        phase: rocprofiler_callback_phase_t,
        payload: *mut c_void,
    }
    rocprofiler_record_header_t {
        category: u32,
        kind: u32,
        payload: *mut c_void,
    }
    rocprofiler_dim3_t {
        x: u32,
        y: u32,
        z: u32,
    }
    /// The grid is in work-items.
    rocprofiler_kernel_dispatch_info_t {
        size: u64,
        agent_id: rocprofiler_agent_id_t,
        queue_id: rocprofiler_queue_id_t,
        kernel_id: u64,
        dispatch_id: u64,
        private_segment_size: u32,
        group_segment_size: u32,
        workgroup_size: rocprofiler_dim3_t,
        grid_size: rocprofiler_dim3_t,
        reserved_padding: [u8; 56],
    }
    /// The times are 0 until the kernel has run, and stay so if HSA does not give them.
    rocprofiler_dispatch_counting_service_data_t {
        size: u64,
        correlation_id: rocprofiler_async_correlation_id_t,
        start_timestamp: u64,
        end_timestamp: u64,
        dispatch_info: rocprofiler_kernel_dispatch_info_t,
    }
    rocprofiler_buffer_tracing_kernel_dispatch_record_t {
        size: u64,
        kind: c_int,
        operation: i32,
        correlation_id: rocprofiler_async_correlation_id_t,
        thread_id: u64,
        start_timestamp: u64,
        end_timestamp: u64,
        dispatch_info: rocprofiler_kernel_dispatch_info_t,
    }
    /// The buffered records of the other APIs begin the same way.
    rocprofiler_buffer_tracing_hip_api_record_t {
        size: u64,
        kind: c_int,
        operation: i32,
        correlation_id: rocprofiler_correlation_id_t,
        start_timestamp: u64,
        end_timestamp: u64,
        thread_id: u64,
    }
    /// [`rocprofiler_buffer_tracing_hip_api_record_t`] before SDK 1.0.
    rocprofiler_buffer_tracing_hip_api_record_v0_t {
        size: u64,
        kind: c_int,
        operation: i32,
        correlation_id: rocprofiler_async_correlation_id_t,
        start_timestamp: u64,
        end_timestamp: u64,
        thread_id: u64,
    }
    rocprofiler_callback_tracing_kernel_dispatch_data_t {
        size: u64,
        start_timestamp: u64,
        end_timestamp: u64,
        dispatch_info: rocprofiler_kernel_dispatch_info_t,
    }
    /// The fields that every release has. Later ones append more.
    rocprofiler_callback_tracing_memory_copy_data_t {
        size: u64,
        start_timestamp: u64,
        end_timestamp: u64,
        dst_agent_id: rocprofiler_agent_id_t,
        src_agent_id: rocprofiler_agent_id_t,
        bytes: u64,
    }
    /// A ROCTx call. Its first argument is its message, or for `roctxRangeStop` the range's id.
    rocprofiler_callback_tracing_marker_api_data_t {
        size: u64,
        args: [u64; 2],
        retval: u64,
    }
    /// Older releases end before `other_32` does.
    rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t {
        size: u64,
        kernel_id: u64,
        code_object_id: u64,
        kernel_name: *const c_char,
        other_32: [u64; 7],
    }
}

pub type rocprofiler_configure_func_t =
    unsafe extern "C" fn(
        version: u32,
        runtime_version: *const c_char,
        priority: u32,
        client_id: *mut rocprofiler_client_id_t,
    ) -> *mut rocprofiler_tool_configure_result_t;

pub type rocprofiler_client_finalize_t = unsafe extern "C" fn(client_id: rocprofiler_client_id_t);

pub type rocprofiler_tool_initialize_t = unsafe extern "C" fn(
    finalize: Option<rocprofiler_client_finalize_t>,
    tool_data: *mut c_void,
) -> c_int;

pub type rocprofiler_tool_finalize_t = unsafe extern "C" fn(tool_data: *mut c_void);

pub type rocprofiler_intercept_library_cb_t = unsafe extern "C" fn(
    table: rocprofiler_intercept_table_t,
    version: u64,
    instance: u64,
    tables: *mut *mut c_void,
    count: u64,
    user_data: *mut c_void,
);

pub type rocprofiler_query_available_agents_cb_t = unsafe extern "C" fn(
    version: rocprofiler_agent_version_t,
    agents: *mut *const rocprofiler_agent_v0_t,
    count: usize,
    user_data: *mut c_void,
) -> rocprofiler_status_t;

pub type rocprofiler_available_counters_cb_t = unsafe extern "C" fn(
    agent: rocprofiler_agent_id_t,
    counters: *mut rocprofiler_counter_id_t,
    count: usize,
    user_data: *mut c_void,
) -> rocprofiler_status_t;

pub type rocprofiler_device_counting_agent_cb_t = unsafe extern "C" fn(
    context: rocprofiler_context_id_t,
    config: rocprofiler_counter_config_id_t,
) -> rocprofiler_status_t;

pub type rocprofiler_device_counting_service_cb_t = unsafe extern "C" fn(
    context: rocprofiler_context_id_t,
    agent: rocprofiler_agent_id_t,
    set_config: rocprofiler_device_counting_agent_cb_t,
    user_data: *mut c_void,
);

/// Runs as a kernel is queued. It is counted if `config` is set, which must not be a destroyed one.
pub type rocprofiler_dispatch_counting_service_cb_t = unsafe extern "C" fn(
    dispatch: rocprofiler_dispatch_counting_service_data_t,
    config: *mut rocprofiler_counter_config_id_t,
    call_data: *mut rocprofiler_user_data_t,
    user_data: *mut c_void,
);

pub type rocprofiler_dispatch_counting_record_cb_t = unsafe extern "C" fn(
    dispatch: rocprofiler_dispatch_counting_service_data_t,
    records: *mut rocprofiler_counter_record_t,
    count: usize,
    call_data: rocprofiler_user_data_t,
    user_data: *mut c_void,
);

/// Stands for both the callback and the buffer variant. Return 0 to go on.
pub type rocprofiler_tracing_kind_cb_t =
    unsafe extern "C" fn(kind: c_int, user_data: *mut c_void) -> c_int;

pub type rocprofiler_callback_tracing_kind_operation_cb_t =
    unsafe extern "C" fn(kind: c_int, operation: i32, user_data: *mut c_void) -> c_int;

pub type rocprofiler_callback_tracing_cb_t = unsafe extern "C" fn(
    record: rocprofiler_callback_tracing_record_t,
    call_data: *mut rocprofiler_user_data_t,
    user_data: *mut c_void,
);

/// [`rocprofiler_callback_tracing_cb_t`] before SDK 1.0.
pub type rocprofiler_callback_tracing_cb_v0_t = unsafe extern "C" fn(
    record: rocprofiler_callback_tracing_record_v0_t,
    call_data: *mut rocprofiler_user_data_t,
    user_data: *mut c_void,
);

/// `drop_count` runs from the buffer's creation.
pub type rocprofiler_buffer_tracing_cb_t = unsafe extern "C" fn(
    context: rocprofiler_context_id_t,
    buffer: rocprofiler_buffer_id_t,
    headers: *mut *mut rocprofiler_record_header_t,
    count: usize,
    user_data: *mut c_void,
    drop_count: u64,
);
