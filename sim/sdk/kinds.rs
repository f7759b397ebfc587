//! The tracing kinds and operations by name.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::LazyLock;

use crate::api::*;

use crate::release::{KINDS_TABLE, RELEASE};
use crate::{OK, Status, hip, roctx, settings};

#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    Callback,
    Buffer,
}

impl Service {
    /// The kinds' names, indexed by number.
    pub fn kinds(self) -> &'static [CString] {
        static KINDS: LazyLock<[Vec<CString>; 2]> =
            LazyLock::new(|| ["callback", "buffer"].map(read));
        fn read(service: &str) -> Vec<CString> {
            let rows =
                settings::rows(KINDS_TABLE).filter(|row| row[..2] == [RELEASE.kinds, service]);
            let mut names: Vec<String> = rows.map(|row| row[3].to_owned()).collect();
            for change in settings::list("ROCM_SIM_SDK_KINDS", "") {
                names.extend(change.strip_prefix(&format!("{service}+")).map(Into::into));
                names.retain(|name| change != format!("-{name}"));
            }
            names.into_iter().flat_map(CString::new).collect()
        }
        &KINDS[self as usize]
    }

    pub fn name(self, kind: c_int) -> Option<&'static str> {
        self.kinds().get(kind as usize)?.to_str().ok()
    }

    pub fn number(self, name: &str) -> Option<c_int> {
        let mut kinds = self.kinds().iter();
        Some(kinds.position(|kind| kind.as_bytes() == name.as_bytes())? as c_int)
    }

    unsafe fn each(self, callback: rocprofiler_tracing_kind_cb_t, data: *mut c_void) -> Status {
        // SAFETY: the tool's callback, with its data.
        (0..self.kinds().len() as c_int).find(|&kind| unsafe { callback(kind, data) } != 0);
        OK
    }

    fn kind_name(self, kind: c_int) -> Result<&'static CStr, Status> {
        let name = self.kinds().get(kind as usize).map(CString::as_c_str);
        name.ok_or(Status::ROCPROFILER_STATUS_ERROR_KIND_NOT_FOUND)
    }

    fn operation_name(self, kind: c_int, operation: i32) -> Result<&'static CStr, Status> {
        let name = match (self.kind_name(kind)?.to_bytes(), operation) {
            (b"HIP_RUNTIME_API" | b"HIP_RUNTIME_API_EXT", _) => hip::call_name(operation),
            (b"KERNEL_DISPATCH", 1) => Some(c"KERNEL_DISPATCH_ENQUEUE"),
            (b"KERNEL_DISPATCH", 2) => Some(c"KERNEL_DISPATCH_COMPLETE"),
            (b"MEMORY_COPY", 1) => Some(c"MEMORY_COPY_HOST_TO_DEVICE"),
            (b"RUNTIME_INITIALIZATION", 1) => Some(c"RUNTIME_INITIALIZATION_HSA"),
            (b"MARKER_CORE_API", _) => roctx::CALLS.get(operation as usize).copied(),
            (b"MARKER_CORE_RANGE_API", _) => roctx::RANGES.get(operation as usize).copied(),
            (_, 1) => Some(c"EXERCISE"),
            _ => None,
        };
        name.ok_or(Status::ROCPROFILER_STATUS_ERROR_OPERATION_NOT_FOUND)
    }
}

unsafe fn give(found: Result<&CStr, Status>, name: *mut *const c_char, len: *mut u64) -> Status {
    let text = match found {
        Ok(text) => text,
        Err(status) => return status,
    };
    // SAFETY: each pointer is null or the tool's.
    let (name, len) = unsafe { (name.as_mut(), len.as_mut()) };
    *name.unwrap_or(&mut std::ptr::null()) = text.as_ptr();
    *len.unwrap_or(&mut 0) = text.count_bytes() as u64;
    OK
}

macro_rules! queries {
    ($service:expr, $iterate:ident, $kind_name:ident, $operation_name:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $iterate(
            callback: rocprofiler_tracing_kind_cb_t,
            data: *mut c_void,
        ) -> Status {
            // SAFETY: passed on as given.
            unsafe { $service.each(callback, data) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $kind_name(
            kind: c_int,
            name: *mut *const c_char,
            len: *mut u64,
        ) -> Status {
            // SAFETY: passed on as given.
            unsafe { give($service.kind_name(kind), name, len) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $operation_name(
            kind: c_int,
            operation: i32,
            name: *mut *const c_char,
            len: *mut u64,
        ) -> Status {
            // SAFETY: passed on as given.
            unsafe { give($service.operation_name(kind, operation), name, len) }
        }
    };
}

queries!(
    Service::Callback,
    rocprofiler_iterate_callback_tracing_kinds,
    rocprofiler_query_callback_tracing_kind_name,
    rocprofiler_query_callback_tracing_kind_operation_name
);
queries!(
    Service::Buffer,
    rocprofiler_iterate_buffer_tracing_kinds,
    rocprofiler_query_buffer_tracing_kind_name,
    rocprofiler_query_buffer_tracing_kind_operation_name
);
