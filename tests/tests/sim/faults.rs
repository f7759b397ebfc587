//! What the simulated GPU cannot do ends the process, with its reason.

use std::os::unix::process::ExitStatusExt;
use std::ptr::null_mut;

use harness::sim::EXACT_ALLOCATIONS;
use rocm_safe::hip::{Device, Stream};

/// Runs `statement` in a kernel that has `int* p`, and expects an abort with all of `words`.
fn aborts(statement: &str, pointer: fn(&Stream) -> *const i32, words: &[&str]) {
    let output = harness::on("mi210x2")
        .env(EXACT_ALLOCATIONS, "1")
        .output(|| {
            let source =
                format!("extern \"C\" __global__ void kernel(volatile int* p) {{ {statement}; }}");
            let (module, stream) = crate::load(0, &source);
            let kernel = module.function("kernel").unwrap();
            let (mut pointer, hip) = (pointer(&stream), hip_sys::load().unwrap());
            let mut arguments = [(&raw mut pointer).cast()];
            let (kernel, raw, arguments) =
                (kernel.as_raw(), stream.as_raw(), arguments.as_mut_ptr());
            // SAFETY: it is not; the driver is to stop the kernel before it does harm. The safe
            // launch would refuse a grid barrier itself.
            let launched = unsafe {
                hip.hipModuleLaunchKernel(kernel, 3, 2, 1, 50, 2, 1, 0, raw, arguments, null_mut())
            };
            assert_eq!(launched, Ok(hip_sys::hipError_t::hipSuccess));
            stream.synchronize().unwrap();
        });
    let Some(output) = output else { return };
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

/// One page.
fn leak(stream: &Stream) -> *const i32 {
    stream.alloc_zeroed(1024).unwrap().into_raw().unwrap()
}

#[test]
fn an_unknown_instruction_is_named() {
    aborts(
        r#"if (blockIdx.x == 1 && threadIdx.x > 4) asm volatile("s_sethalt 0")"#,
        leak,
        &[
            "unknown instruction `s_sethalt 0`",
            "kernel `kernel` on gfx90a, block (1, 0, 0), thread (5, 0, 0), wave 0, lane 5",
        ],
    );
}

#[test]
fn a_write_past_the_end_faults() {
    aborts(
        "p[1023] = 1; p[1024] = 2",
        leak,
        &[
            "write of 4 bytes",
            "000, which is not mapped",
            "_store_dword",
        ],
    );
}

#[test]
fn a_fault_names_its_lane_and_the_nearest_allocation() {
    aborts(
        "p[blockIdx.x == 2 && blockIdx.y == 1 && threadIdx.y == 1 ? 1000 + threadIdx.x : 0] = 1",
        leak,
        &[
            "0 bytes past the end of the nearest allocation, of 4096 bytes at 0x",
            "kernel `kernel` on gfx90a, block (2, 1, 0), thread (24, 1, 0), wave 1, lane 10",
        ],
    );
}

#[test]
fn a_grid_barrier_in_a_plain_launch_is_reported() {
    let barrier =
        "if (threadIdx.x + threadIdx.y == 0) __ockl_gws_init(5, 0), __ockl_gws_barrier(5, 0)";
    aborts(barrier, leak, &["a grid barrier waits", "block (0, 0, 0)"]);
}

#[test]
fn freed_memory_faults() {
    // Nothing uses it first, as HIP would then free it only once it had retired that command.
    let freed = |_: &Stream| {
        let (mut pointer, hip) = (null_mut(), hip_sys::load().unwrap());
        // SAFETY: the first call writes to a local, and the second frees what it allocated.
        let both = unsafe { [hip.hipMalloc(&mut pointer, 4096), hip.hipFree(pointer)] };
        assert_eq!(both, [Ok(hip_sys::hipError_t::hipSuccess); 2]);
        pointer.cast_const().cast()
    };
    aborts(
        "int x = *p",
        freed,
        &["read of 4 bytes", "not mapped", "_load_dword"],
    );
}

#[test]
fn memory_of_a_gpu_that_is_no_peer_faults() {
    let foreign = |_: &Stream| leak(&Device::new(1).unwrap().default_stream());
    aborts("*p = 1", foreign, &["not mapped on GPU"]);
}

#[test]
fn an_access_past_the_lds_faults() {
    let statement = "__shared__ volatile int shared[128]; shared[*p + 128] = 1";
    aborts(
        statement,
        leak,
        &["at 0x200 of shared memory", "the block's 512 bytes"],
    );
}
