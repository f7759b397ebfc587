//! The SDK's tracing kinds. They are looked up by name, since their numbers differ between releases.

use std::borrow::Cow;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::OnceLock;

use rocprofiler_sys::Rocprofiler;

use super::Sdk;
use crate::Result;
use crate::runtime::call::call;
use crate::runtime::startup;
use crate::types::text;

#[derive(Debug)]
pub(crate) struct TracingKind {
    /// In lower case.
    pub(crate) name: String,
    pub(crate) number: c_int,
    /// Whether records come through a buffer. A callback is preferred where the SDK has one: it
    /// needs no flush, and its record has the same layout for every kind, even a future one.
    pub(crate) buffered: bool,
}

impl Sdk {
    /// Every kind, once each.
    pub(crate) fn tracing_kinds(&self) -> Result<&'static [TracingKind]> {
        static KINDS: OnceLock<Result<Vec<TracingKind>>> = OnceLock::new();
        let kinds = KINDS.get_or_init(|| read(self));
        kinds.as_deref().map_err(Clone::clone)
    }
}

fn read(sdk: &Sdk) -> Result<Vec<TracingKind>> {
    unsafe extern "C" fn gather(number: c_int, data: *mut c_void) -> c_int {
        // SAFETY: the data is the vector below.
        unsafe { &mut *data.cast::<Vec<c_int>>() }.push(number);
        0
    }
    let mut kinds: Vec<TracingKind> = Vec::new();
    for buffered in [false, true] {
        let mut numbers: Vec<c_int> = Vec::new();
        let data = (&raw mut numbers).cast();
        // SAFETY: `gather` expects this data.
        unsafe {
            match buffered {
                false => call!(sdk.rocprofiler_iterate_callback_tracing_kinds(gather, data)),
                true => call!(sdk.rocprofiler_iterate_buffer_tracing_kinds(gather, data)),
            }
        }?;
        let query = match buffered {
            false => Rocprofiler::rocprofiler_query_callback_tracing_kind_name,
            true => Rocprofiler::rocprofiler_query_buffer_tracing_kind_name,
        };
        for number in numbers {
            let mut name = ptr::null();
            // SAFETY: the length is optional, and the name stays null or is a string literal.
            let name = unsafe {
                query(sdk, number, &mut name, ptr::null_mut()).map_err(startup::missing)?;
                text::borrow(name).to_ascii_lowercase()
            };
            // A kind that this release lists but cannot name is left out.
            if !name.is_empty() && kinds.iter().all(|kind| kind.name != name) {
                kinds.push(TracingKind {
                    name,
                    number,
                    buffered,
                });
            }
        }
    }
    Ok(kinds)
}

impl TracingKind {
    /// The SDK's name for an operation, or the kind's name if the SDK has none.
    pub(crate) fn operation_name(&self, sdk: &Sdk, operation: i32) -> Cow<'_, str> {
        let query = match self.buffered {
            false => Rocprofiler::rocprofiler_query_callback_tracing_kind_operation_name,
            true => Rocprofiler::rocprofiler_query_buffer_tracing_kind_operation_name,
        };
        let mut name = ptr::null();
        // SAFETY: the length is optional, and the name stays null or is a string literal.
        let name = unsafe {
            let _ = query(sdk, self.number, operation, &mut name, ptr::null_mut());
            text::borrow(name)
        };
        if name.is_empty() {
            return Cow::Borrowed(&self.name);
        }
        name
    }
}
