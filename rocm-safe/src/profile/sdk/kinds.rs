//! The SDK's tracing kinds, found by name, because their numbers move between releases.

use std::borrow::Cow;
use std::ffi::{c_int, c_void};

use super::{Sdk, text};
use crate::Result;
use crate::runtime::call::call;

#[derive(Debug)]
pub(crate) struct TracingKind {
    /// In lower case.
    pub(crate) name: String,
    pub(crate) number: c_int,
    /// Whether records come through a buffer. A callback is used wherever there is one: it needs no
    /// flush, and its record has the same layout in every domain, known to us or not.
    pub(crate) buffered: bool,
}

impl Sdk {
    /// Every kind, once each.
    pub(crate) fn tracing_kinds(&self) -> Result<&[TracingKind]> {
        let kinds = self.kinds.get_or_init(|| read(self));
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
        for number in numbers {
            let (mut name, length) = (std::ptr::null(), std::ptr::null_mut());
            let out = &raw mut name;
            // SAFETY: the length is optional, and the name stays null or is a string literal.
            let name = unsafe {
                let named = match buffered {
                    false => {
                        call!(sdk.rocprofiler_query_callback_tracing_kind_name(number, out, length))
                    }
                    true => {
                        call!(sdk.rocprofiler_query_buffer_tracing_kind_name(number, out, length))
                    }
                };
                // A kind that this release lists and cannot name is left out.
                if let Err(missing) = named
                    && missing.status().is_none()
                {
                    return Err(missing);
                }
                text(name).to_ascii_lowercase()
            };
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
    /// The SDK's name for an operation, or failing that the kind's.
    pub(crate) fn operation_name(&self, sdk: &Sdk, operation: i32) -> Cow<'_, str> {
        let (mut name, length) = (std::ptr::null(), std::ptr::null_mut());
        let (kind, out) = (self.number, &raw mut name);
        // SAFETY: the length is optional, and the name stays null or is a string literal.
        let name = unsafe {
            let _ = match self.buffered {
                false => call!(sdk.rocprofiler_query_callback_tracing_kind_operation_name(
                    kind, operation, out, length
                )),
                true => call!(sdk.rocprofiler_query_buffer_tracing_kind_operation_name(
                    kind, operation, out, length
                )),
            };
            text(name)
        };
        if name.is_empty() {
            return Cow::Borrowed(&self.name);
        }
        name
    }
}
