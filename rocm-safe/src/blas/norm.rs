//! The kernels of `nrm2`. rocBLAS's own sum the squares unscaled, and so return infinity or 0 for
//! vectors whose norm is well within range.

use std::ptr;

use hip_sys::hipStream_t;

use crate::Result;
use crate::hip::{self, Device, Function};
use crate::runtime::call::call;
use crate::runtime::startup;

/// The block size, which must match `norm.hip`.
const THREADS: u32 = 256;
const ELEMENTS_PER_BLOCK: u32 = 16 * THREADS;
const MAX_BLOCKS: u32 = 1024;

/// For `f32` and for `f64`: a kernel that sums each block's squares, and one that finishes.
#[derive(Debug)]
pub(super) struct Norm([[Function; 2]; 2]);

impl Norm {
    pub(super) fn compile(device: Device) -> Result<Self> {
        let code = hip::compile(include_str!("norm.hip"), device.target()?)?;
        let module = device.load_module(code)?;
        let pair = |suffix: &str| -> Result<_> {
            let kernel = |step| module.function(&format!("rocm_safe_{step}_{suffix}"));
            Ok([kernel("squares")?, kernel("root")?])
        };
        Ok(Self([pair("f32")?, pair("f64")?]))
    }

    /// # Safety
    /// `T` is `f32` or `f64`, and the kernels' GPU is current. `stream` may read `len` elements of
    /// `x`, `stride` apart, and may write `result` and 24 KiB at the address `workspace`.
    pub(super) unsafe fn enqueue<T>(
        &self,
        stream: hipStream_t,
        (x, len, stride): (*const T, i32, i32),
        workspace: usize,
        result: *mut T,
    ) -> Result<()> {
        let hip = hip_sys::load().map_err(startup::load_error)?;
        let [squares, root] = &self.0[usize::from(size_of::<T>() == 8)];
        let blocks = (len.unsigned_abs().div_ceil(ELEMENTS_PER_BLOCK)).clamp(1, MAX_BLOCKS);
        let first = [x.addr(), len as usize, stride as usize, workspace];
        let second = [workspace, blocks as usize, 1, result.addr()];
        for (function, grid, mut values) in [(squares, blocks, first), (root, 1, second)] {
            let mut arguments = values.each_mut().map(|it| ptr::from_mut(it).cast());
            let (raw, arguments, extra) =
                (function.as_raw(), arguments.as_mut_ptr(), ptr::null_mut());
            // SAFETY: each kernel takes four arguments of 8 bytes, and uses only the memory that the
            // caller vouches for.
            unsafe {
                call!(hip.hipModuleLaunchKernel(
                    raw, grid, 1, 1, THREADS, 1, 1, 0, stream, arguments, extra
                ))?
            };
        }
        Ok(())
    }
}
