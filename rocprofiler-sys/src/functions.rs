//! The table of functions.

use std::ffi::{c_char, c_int, c_void};

use crate::rocprofiler_status_t;
use crate::types::*;

rocm_loader::function_table! {
    /// The functions of rocprofiler-sdk. Get it from [`load`](crate::load).
    pub struct Rocprofiler(rocm_loader::Library::Rocprofiler);

    pub fn rocprofiler_get_version(
        major: *mut u32,
        minor: *mut u32,
        patch: *mut u32,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_get_status_name(status: rocprofiler_status_t) -> *const c_char;
    pub fn rocprofiler_get_status_string(status: rocprofiler_status_t) -> *const c_char;
    pub fn rocprofiler_get_timestamp(nanoseconds: *mut u64) -> rocprofiler_status_t;
    pub fn rocprofiler_is_initialized(state: *mut c_int) -> rocprofiler_status_t;
    pub fn rocprofiler_is_finalized(state: *mut c_int) -> rocprofiler_status_t;
    pub fn rocprofiler_force_configure(
        configure: rocprofiler_configure_func_t,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_at_intercept_table_registration(
        callback: rocprofiler_intercept_library_cb_t,
        tables: c_int,
        user_data: *mut c_void,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_query_available_agents(
        version: rocprofiler_agent_version_t,
        callback: rocprofiler_query_available_agents_cb_t,
        agent_size: usize,
        user_data: *mut c_void,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_create_context(
        context: *mut rocprofiler_context_id_t,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_start_context(context: rocprofiler_context_id_t) -> rocprofiler_status_t;
    pub fn rocprofiler_stop_context(context: rocprofiler_context_id_t) -> rocprofiler_status_t;
    pub fn rocprofiler_context_is_active(
        context: rocprofiler_context_id_t,
        active: *mut c_int,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_iterate_agent_supported_counters(
        agent: rocprofiler_agent_id_t,
        callback: rocprofiler_available_counters_cb_t,
        user_data: *mut c_void,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_query_counter_info(
        counter: rocprofiler_counter_id_t,
        version: rocprofiler_counter_info_version_id_t,
        info: *mut c_void,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_create_counter_config(
        agent: rocprofiler_agent_id_t,
        counters: *mut rocprofiler_counter_id_t,
        count: usize,
        config: *mut rocprofiler_counter_config_id_t,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_destroy_counter_config(
        config: rocprofiler_counter_config_id_t,
    ) -> rocprofiler_status_t;
    /// `rocprofiler_create_counter_config` before SDK 1.0.
    pub fn rocprofiler_create_profile_config(
        agent: rocprofiler_agent_id_t,
        counters: *mut rocprofiler_counter_id_t,
        count: usize,
        config: *mut rocprofiler_counter_config_id_t,
    ) -> rocprofiler_status_t;
    /// `rocprofiler_destroy_counter_config` before SDK 1.0.
    pub fn rocprofiler_destroy_profile_config(
        config: rocprofiler_counter_config_id_t,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_query_counter_instance_count(
        agent: rocprofiler_agent_id_t,
        counter: rocprofiler_counter_id_t,
        count: *mut usize,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_configure_callback_dispatch_counting_service(
        context: rocprofiler_context_id_t,
        dispatch_callback: rocprofiler_dispatch_counting_service_cb_t,
        dispatch_data: *mut c_void,
        record_callback: rocprofiler_dispatch_counting_record_cb_t,
        record_data: *mut c_void,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_configure_device_counting_service(
        context: rocprofiler_context_id_t,
        buffer: rocprofiler_buffer_id_t,
        agent: rocprofiler_agent_id_t,
        callback: rocprofiler_device_counting_service_cb_t,
        user_data: *mut c_void,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_sample_device_counting_service(
        context: rocprofiler_context_id_t,
        user_data: rocprofiler_user_data_t,
        flags: c_int,
        records: *mut rocprofiler_counter_record_t,
        count: *mut usize,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_query_record_counter_id(
        record: u64,
        counter: *mut rocprofiler_counter_id_t,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_iterate_callback_tracing_kinds(
        callback: rocprofiler_tracing_kind_cb_t,
        user_data: *mut c_void,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_query_callback_tracing_kind_name(
        kind: c_int,
        name: *mut *const c_char,
        length: *mut u64,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_query_callback_tracing_kind_operation_name(
        kind: c_int,
        operation: i32,
        name: *mut *const c_char,
        length: *mut u64,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_iterate_buffer_tracing_kinds(
        callback: rocprofiler_tracing_kind_cb_t,
        user_data: *mut c_void,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_query_buffer_tracing_kind_name(
        kind: c_int,
        name: *mut *const c_char,
        length: *mut u64,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_query_buffer_tracing_kind_operation_name(
        kind: c_int,
        operation: i32,
        name: *mut *const c_char,
        length: *mut u64,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_iterate_callback_tracing_kind_operations(
        kind: c_int,
        callback: rocprofiler_callback_tracing_kind_operation_cb_t,
        user_data: *mut c_void,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_configure_callback_tracing_service(
        context: rocprofiler_context_id_t,
        kind: c_int,
        operations: *const i32,
        count: usize,
        callback: rocprofiler_callback_tracing_cb_t,
        user_data: *mut c_void,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_create_buffer(
        context: rocprofiler_context_id_t,
        bytes: usize,
        watermark: usize,
        policy: rocprofiler_buffer_policy_t,
        callback: rocprofiler_buffer_tracing_cb_t,
        user_data: *mut c_void,
        buffer: *mut rocprofiler_buffer_id_t,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_configure_buffer_tracing_service(
        context: rocprofiler_context_id_t,
        kind: c_int,
        operations: *const i32,
        count: usize,
        buffer: rocprofiler_buffer_id_t,
    ) -> rocprofiler_status_t;
    pub fn rocprofiler_flush_buffer(buffer: rocprofiler_buffer_id_t) -> rocprofiler_status_t;
}
