//! The structs that HIP passes to a tracer, and the releases in which their layout is known.

use std::ffi::{c_char, c_void};

use crate::error::Reason;
use crate::{Error, Result, Version};

/// The end of `hip_api_trace_data_t`. That struct begins with the call's correlation id.
#[repr(C)]
pub(super) struct Tail {
    pub(super) entered_ns: u64,
    pub(super) unused: u64,
    pub(super) on_enter: Option<unsafe extern "C" fn(u32, *mut c_void)>,
    pub(super) on_exit: Option<unsafe extern "C" fn(u32, *mut c_void)>,
}

/// `activity_record_t`, for a kernel.
#[repr(C)]
pub(super) struct KernelRecord {
    pub(super) domain_kind_and_operation: [u32; 3],
    pub(super) correlation_id: u64,
    pub(super) start_ns: u64,
    pub(super) end_ns: u64,
    pub(super) node: u32,
    pub(super) queue: u64,
    pub(super) name: *const c_char,
}

const _: () = assert!(size_of::<Tail>() == 32 && size_of::<KernelRecord>() == 64);

/// The offset of the [`Tail`] that a tracer must fill in. The struct is on HIP's stack, and the tail
/// follows a union of every function's arguments, so it can move in any release. A wrong offset
/// would corrupt the stack: list a release only once it has been run or its header measured.
pub(super) fn tail_offset(version: Version, obstacle: &str) -> Result<usize> {
    match (version.major(), version.minor()) {
        (5, 7) => Ok(840),
        (6, 0..=4) | (7, 1..=2) => Ok(1520),
        (major, minor) => {
            let why = format!(
                "the tracer hook is private, and its layout is known for HIP 5.7 to 6.4, 7.1 and \
                 7.2, but not for this HIP {major}.{minor}. The SDK could trace it, but {obstacle}"
            );
            Err(Error::not_supported("tracing", Reason::LibraryVersion, why))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_releases_of_a_known_layout_are_taken() {
        let offset = |major, minor| tail_offset(Version::new(major, minor, 0), "it is absent");
        for (major, minor) in [(5, 6), (6, 5), (7, 0), (7, 3), (7, 15), (8, 2)] {
            let error = offset(major, minor).unwrap_err();
            assert!(error.is_not_supported());
            let named = format!("HIP {major}.{minor}.");
            assert!(error.to_string().contains(&named), "{error}");
        }
        for (major, minor) in [(6, 0), (6, 1), (6, 2), (7, 1)] {
            assert_eq!(offset(major, minor).unwrap(), 1520);
        }
    }
}
