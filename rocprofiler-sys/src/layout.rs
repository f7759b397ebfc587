//! Sizes and offsets on x86-64, as the SDK's headers give them.

use std::mem::offset_of;

use static_assertions::const_assert_eq;

use crate::types::*;

macro_rules! layouts {
    ($($name:ident: $size:literal { $($field:ident $offset:literal),* })*) => {$(
        const_assert_eq!(size_of::<$name>(), $size);
        $(const_assert_eq!(offset_of!($name, $field), $offset);)*
    )*};
}

layouts! {
    rocprofiler_user_data_t: 8 {}
    rocprofiler_client_id_t: 24 { name 8, handle 16 }
    rocprofiler_tool_configure_result_t: 32 { initialize 8, finalize 16, tool_data 24 }
    rocprofiler_agent_v0_t: 312 {
        id 8, type_ 16, wave_front_size 64, num_xcc 68, cu_count 72, gfx_target_version 100,
        location_id 108, domain 112, drm_render_minor 116, gpu_id 192, name 248, product_name 264,
        node_id 280, logical_node_id 284, logical_node_type_id 288, runtime_visibility 292, uuid 296
    }
    rocprofiler_counter_info_v0_t: 48 { name 8, description 16, block 24, expression 32, flags 40 }
    rocprofiler_counter_info_v1_t: 88 {
        id 8, name 16, dimensions_count 56, dimensions 64, dimensions_instances_count 72
    }
    rocprofiler_counter_record_t: 40 { counter_value 8, dispatch_id 16, user_data 24, agent_id 32 }
    rocprofiler_callback_tracing_record_t: 64 {
        thread_id 8, correlation_id 16, kind 40, operation 44, phase 48, payload 56
    }
    rocprofiler_callback_tracing_record_v0_t: 56 { kind 32, operation 36, phase 40, payload 48 }
    rocprofiler_record_header_t: 16 { kind 4, payload 8 }
    rocprofiler_kernel_dispatch_info_t: 128 {
        agent_id 8, queue_id 16, kernel_id 24, dispatch_id 32, private_segment_size 40,
        group_segment_size 44, workgroup_size 48, grid_size 60
    }
    rocprofiler_dispatch_counting_service_data_t: 168 {
        correlation_id 8, start_timestamp 24, end_timestamp 32, dispatch_info 40
    }
    rocprofiler_callback_tracing_marker_api_data_t: 32 { args 8, retval 24 }
    rocprofiler_buffer_tracing_kernel_dispatch_record_t: 184 {
        kind 8, operation 12, correlation_id 16, thread_id 32, start_timestamp 40,
        end_timestamp 48, dispatch_info 56
    }
    rocprofiler_buffer_tracing_hip_api_record_t: 64 {
        kind 8, operation 12, correlation_id 16, start_timestamp 40, end_timestamp 48, thread_id 56
    }
    rocprofiler_buffer_tracing_hip_api_record_v0_t: 56 {
        start_timestamp 32, end_timestamp 40, thread_id 48
    }
    rocprofiler_callback_tracing_kernel_dispatch_data_t: 152 {
        start_timestamp 8, end_timestamp 16, dispatch_info 24
    }
    rocprofiler_callback_tracing_memory_copy_data_t: 48 { dst_agent_id 24, src_agent_id 32, bytes 40 }
    rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t: 88 {
        kernel_id 8, code_object_id 16, kernel_name 24
    }
}
