//! Barriers across all workgroups of a cooperative launch.

use std::ffi::c_void;

use hip_sys::hipError_t;

use crate::boards::{Board, on_each_board};

/// Three times, each work-item adds the value of its like in the next workgroup.
const SOURCE: &str = r#"
extern "C" __global__ void pass_on(unsigned* values) {
    __shared__ volatile unsigned next[96];
    unsigned i = blockIdx.x * 96 + threadIdx.x;
    for (int step = 0; step < 3; step++) {
        next[threadIdx.x] = values[(i + 96) % (gridDim.x * 96)];
        __ockl_grid_sync();
        values[i] += next[threadIdx.x];
        __ockl_grid_sync();
    }
}"#;

fn workgroups_wait_for_each_other(board: Board) {
    let (module, stream) = board.load(SOURCE);
    let (kernel, hip) = (
        module.function("pass_on").unwrap(),
        hip_sys::load().unwrap(),
    );
    for groups in [7, 2] {
        let mut expected: Vec<u32> = (0..96 * groups).map(|i| i * i).collect();
        let values = stream.upload(&expected).unwrap();
        let mut pointer = values.device_ptr(&stream).unwrap();
        let mut arguments = [(&raw mut pointer).cast::<c_void>()];
        let (kernel, raw, arguments) = (kernel.as_raw(), stream.as_raw(), arguments.as_mut_ptr());
        // SAFETY: the buffer has an element for each work-item, and outlives the download.
        let status = unsafe {
            hip.hipSetDevice(board.ordinal as i32).unwrap();
            hip.hipModuleLaunchCooperativeKernel(kernel, groups, 1, 1, 96, 1, 1, 0, raw, arguments)
        };
        assert_eq!(status, Ok(hipError_t::hipSuccess));
        for _ in 0..3 {
            let next = expected.iter().cycle().skip(96);
            expected = expected.iter().zip(next).map(|(a, b)| a + b).collect();
        }
        assert_eq!(stream.download(&values).unwrap(), expected);
    }
}

on_each_board!(workgroups_wait_for_each_other);
