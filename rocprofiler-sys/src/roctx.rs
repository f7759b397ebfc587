//! ROCTx, by which a program marks its own phases for a profiler.

use std::ffi::{c_char, c_int};

rocm_loader::function_table! {
    /// The functions of ROCTx. `Roctx::load` needs no rocprofiler-sdk.
    pub struct Roctx(rocm_loader::Library::Roctx);

    pub fn roctxMarkA(message: *const c_char);
    pub fn roctxRangePushA(message: *const c_char) -> c_int;
    pub fn roctxRangePop() -> c_int;
    pub fn roctxRangeStartA(message: *const c_char) -> u64;
    pub fn roctxRangeStop(id: u64);
}
