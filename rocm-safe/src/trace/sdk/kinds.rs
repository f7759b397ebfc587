//! The SDK's tracing kinds, found by name, because their numbers move between releases.

use std::borrow::Cow;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use crate::Result;
use crate::profiler::{Sdk, call, text};

#[derive(Debug)]
pub(crate) struct Kind {
    /// In lower case.
    pub(super) name: String,
    pub(super) number: c_int,
    /// Whether records come through a buffer. A callback is used wherever there is one: it needs no
    /// flush, and its record has the same layout in every domain, known to us or not.
    pub(super) buffered: bool,
}

/// Every kind, once each.
pub(super) fn all(sdk: &Sdk) -> Result<&'static [Kind]> {
    static KINDS: OnceLock<Result<Vec<Kind>>> = OnceLock::new();
    let kinds = KINDS.get_or_init(|| read(sdk));
    kinds.as_deref().map_err(Clone::clone)
}

fn read(sdk: &Sdk) -> Result<Vec<Kind>> {
    unsafe extern "C" fn gather(number: c_int, data: *mut c_void) -> c_int {
        // SAFETY: the data is the vector below.
        unsafe { &mut *data.cast::<Vec<c_int>>() }.push(number);
        0
    }
    let mut kinds: Vec<Kind> = Vec::new();
    for buffered in [false, true] {
        let mut numbers: Vec<c_int> = Vec::new();
        let data = (&raw mut numbers).cast();
        // SAFETY: `gather` expects this data.
        unsafe {
            match buffered {
                false => call!(
                    sdk,
                    rocprofiler_iterate_callback_tracing_kinds(gather, data)
                ),
                true => call!(sdk, rocprofiler_iterate_buffer_tracing_kinds(gather, data)),
            }
        }?;
        for number in numbers {
            let query = match buffered {
                false => rocprofiler_sys::Rocprofiler::rocprofiler_query_callback_tracing_kind_name,
                true => rocprofiler_sys::Rocprofiler::rocprofiler_query_buffer_tracing_kind_name,
            };
            let mut name = std::ptr::null();
            // SAFETY: the length is optional, and the name stays null or is a string literal.
            let name = unsafe {
                let outcome = query(sdk.api, number, &mut name, std::ptr::null_mut());
                outcome.map_err(crate::startup::missing)?;
                text(name).to_ascii_lowercase()
            };
            if !name.is_empty() && kinds.iter().all(|kind| kind.name != name) {
                kinds.push(Kind {
                    name,
                    number,
                    buffered,
                });
            }
        }
    }
    Ok(kinds)
}

impl Kind {
    /// The SDK's name for an operation, or failing that the kind's.
    pub(super) fn operation_name(&self, sdk: &Sdk, operation: i32) -> Cow<'_, str> {
        use rocprofiler_sys::Rocprofiler as Api;
        let query = match self.buffered {
            false => Api::rocprofiler_query_callback_tracing_kind_operation_name,
            true => Api::rocprofiler_query_buffer_tracing_kind_operation_name,
        };
        let (mut name, length) = (std::ptr::null(), std::ptr::null_mut());
        // SAFETY: the length is optional, and the name stays null or is a string literal.
        let name = unsafe {
            let _ = query(sdk.api, self.number, operation, &mut name, length);
            text(name)
        };
        if name.is_empty() {
            return Cow::Borrowed(&self.name);
        }
        name
    }
}
