//! HIP's own negative cases for occupancy, which safe code cannot express.

use std::ptr::{null, null_mut};

use hip_sys::{hipError_t, hipFunction_t, hiprtcResult};

use crate::OK;

/// Compiles and loads a kernel that stores one integer. Nothing is freed.
fn kernel() -> hipFunction_t {
    let (hip, hiprtc) = (hip_sys::load().unwrap(), hip_sys::load_hiprtc().unwrap());
    let ok = |outcome| assert_eq!(outcome, Ok(hiprtcResult::HIPRTC_SUCCESS));
    let source = c"extern \"C\" __global__ void store(int* out) { *out = 1; }".as_ptr();
    let mut options = [c"--offload-arch=gfx90a".as_ptr()];
    let (mut program, mut size, mut module, mut function) = (null_mut(), 0, null_mut(), null_mut());
    // SAFETY: every pointer is valid, and the image has the size asked for and is never freed.
    unsafe {
        ok(hiprtc.hiprtcCreateProgram(&mut program, source, null(), 0, null_mut(), null_mut()));
        ok(hiprtc.hiprtcCompileProgram(program, 1, options.as_mut_ptr()));
        ok(hiprtc.hiprtcGetCodeSize(program, &mut size));
        let image = vec![0; size].leak();
        ok(hiprtc.hiprtcGetCode(program, image.as_mut_ptr()));
        assert_eq!(
            hip.hipModuleLoadData(&mut module, image.as_ptr().cast()),
            OK
        );
        assert_eq!(
            hip.hipModuleGetFunction(&mut function, module, c"store".as_ptr()),
            OK
        );
    }
    function
}

#[test]
fn null_kernel_null_output_and_bad_flags_are_invalid_values() {
    harness::on("mi210x2").run(|| {
        let hip = hip_sys::load().unwrap();
        let kernel = kernel();
        // SAFETY: HIP checks each argument that is wrong here before it uses any.
        let ask = |blocks: *mut i32, function, flags| unsafe {
            hip.hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
                blocks, function, 256, 0, flags,
            )
        };
        let invalid = Ok(hipError_t::hipErrorInvalidValue);
        let mut blocks = -7;
        assert_eq!(ask(&mut blocks, null_mut(), 0), invalid);
        assert_eq!(ask(null_mut(), kernel, 0), invalid);
        assert_eq!(ask(&mut blocks, kernel, -1_i32 as u32), invalid);
        // SAFETY: as above.
        let by_symbol = unsafe {
            hip.hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
                &mut blocks,
                null(),
                256,
                0,
                0,
            )
        };
        assert_eq!(by_symbol, Ok(hipError_t::hipErrorInvalidDeviceFunction));
        assert_eq!(blocks, -7);

        for flags in [
            hip_sys::hipOccupancyDefault,
            hip_sys::hipOccupancyDisableCachingOverride,
        ] {
            assert_eq!(ask(&mut blocks, kernel, flags), OK);
            assert_eq!(std::mem::take(&mut blocks), 8);
        }
    });
}
