//! The work that the HIP benchmarks measure, as raw C calls. A wrapper's cost is a ratio to these.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::time::Duration;

use hip_sys::{Hip, hipError_t, hipFunction_t, hipMemcpyKind, hipStream_t};

use crate::bench::time;

/// A kernel with three buffers and a scalar. It is launched with `n` = 0, so that the simulated GPU
/// keeps up with the host.
pub const SOURCE: &str = r#"
extern "C" __global__ void add(const float* a, const float* b, float* sum, unsigned n) {
    if (threadIdx.x < n) sum[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x];
}"#;

/// Elements in each buffer: 4 KiB.
pub const LEN: usize = 1024;
const BYTES: usize = LEN * size_of::<f32>();
/// Rounds of each benchmark.
pub const ROUNDS: usize = 501;
/// Rounds of the copy benchmark, whose rounds wait for the simulated GPU.
pub const COPY_ROUNDS: usize = 201;
/// Launches in a round.
pub const LAUNCHES: usize = 50;
/// Round trips in a round.
pub const COPIES: usize = 4;
/// Allocations in a round.
pub const ALLOCATIONS: usize = 20;

macro_rules! ok {
    ($hip:ident . $function:ident($($argument:expr),*)) => {
        // SAFETY: the handles and the buffers are alive, and the other pointers are to locals.
        assert_eq!(unsafe { $hip.$function($($argument),*) }, Ok(hipError_t::hipSuccess))
    };
}

/// A kernel and three buffers, on a stream of the current device.
#[derive(Debug)]
pub struct Baseline {
    hip: &'static Hip,
    stream: hipStream_t,
    function: hipFunction_t,
    buffers: [*mut c_void; 3],
}

impl Baseline {
    /// Uses the same stream, kernel and buffers as the wrapper, so that HIP does the same work for
    /// both.
    ///
    /// # Safety
    /// The handles and buffers must outlive the result. `function` must be the kernel of
    /// [`SOURCE`], and each buffer must have [`LEN`] elements.
    pub unsafe fn new(
        stream: hipStream_t,
        function: hipFunction_t,
        buffers: [*const f32; 3],
    ) -> Self {
        Self {
            hip: hip_sys::load().expect("the wrapper has loaded HIP"),
            stream,
            function,
            buffers: buffers.map(|buffer| buffer.cast_mut().cast()),
        }
    }

    /// Times a round of calls to `launch`. It then synchronizes the stream, which is not timed.
    pub fn time_launches(&self, launch: impl FnMut()) -> Duration {
        let (hip, time) = (self.hip, time(LAUNCHES, launch));
        ok!(hip.hipStreamSynchronize(self.stream));
        time
    }

    /// A round of `hipModuleLaunchKernel`.
    pub fn launch(&self) -> Duration {
        let Self {
            hip,
            stream,
            function,
            buffers: [mut a, mut b, mut sum],
        } = *self;
        self.time_launches(|| {
            let mut n = 0u32;
            let mut arguments: [*mut c_void; 4] = [
                (&raw mut a).cast(),
                (&raw mut b).cast(),
                (&raw mut sum).cast(),
                (&raw mut n).cast(),
            ];
            let arguments = arguments.as_mut_ptr();
            ok!(hip.hipModuleLaunchKernel(
                function,
                1,
                1,
                1,
                64,
                1,
                1,
                0,
                stream,
                arguments,
                null_mut()
            ));
        })
    }

    /// A round of `hipMemcpyWithStream`, to the device and back.
    pub fn copy(&self) -> Duration {
        let (hip, device, mut host) = (self.hip, self.buffers[0], [1.0f32; LEN]);
        let (up, down) = (
            hipMemcpyKind::hipMemcpyHostToDevice,
            hipMemcpyKind::hipMemcpyDeviceToHost,
        );
        time(COPIES, || {
            let host = host.as_mut_ptr().cast();
            ok!(hip.hipMemcpyWithStream(device, host, BYTES, up, self.stream));
            ok!(hip.hipMemcpyWithStream(host, device, BYTES, down, self.stream));
        })
    }

    /// A round of `hipMalloc` and `hipFree`.
    pub fn alloc(&self) -> Duration {
        let hip = self.hip;
        time(ALLOCATIONS, || {
            let mut buffer = null_mut();
            ok!(hip.hipMalloc(&mut buffer, BYTES));
            ok!(hip.hipFree(buffer));
        })
    }

    /// Creates a stream and a buffer, and destroys both, `count` times.
    pub fn request(&self, count: usize) -> Duration {
        let hip = self.hip;
        time(count, || {
            let (mut stream, mut buffer) = (null_mut(), null_mut());
            ok!(hip.hipStreamCreateWithFlags(&mut stream, 1));
            ok!(hip.hipMalloc(&mut buffer, BYTES));
            ok!(hip.hipStreamSynchronize(stream));
            ok!(hip.hipFree(buffer));
            ok!(hip.hipStreamDestroy(stream));
        })
    }
}
