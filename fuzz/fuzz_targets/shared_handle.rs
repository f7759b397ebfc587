//! The bytes of a shared buffer's, semaphore's or event's handle, which come from another process.

#![no_main]

use rocm_safe::hip::SharedHandle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(handle) = SharedHandle::from_bytes(bytes) {
        assert_eq!(handle.to_bytes(), bytes);
    }
});
