//! Kernels that wait for their whole grid.

use rocm_safe::Error;
use rocm_safe::hip::{Device, LaunchConfig, Program};

use crate::support::*;

const SOURCE: &str = r#"
#include <hip/hip_cooperative_groups.h>
extern "C" __global__ void pass_on(unsigned* x, int steps) {
    auto grid = cooperative_groups::this_grid();
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int step = 0; step < steps; step++) {
        unsigned next = x[(i + blockDim.x) % (gridDim.x * blockDim.x)];
        grid.sync();
        x[i] += next;
        grid.sync();
    }
}
extern "C" __global__ void asks(unsigned* x) {
    *x = cooperative_groups::this_grid().is_valid() ? 20 : 10;
}
extern "C" __global__ void sleeps(unsigned* x) {
    __builtin_amdgcn_s_sleep(1);
    __syncthreads();
    *x = 0xd93b0000 + *x * 0xd8760000;
}"#;

fn check(device: Device) {
    let code = Program::new(SOURCE).compile(device.target().unwrap());
    let (module, [stream]) = (device.load_module(code.unwrap()).unwrap(), streams(device));
    let [pass_on, asks, sleeps] =
        ["pass_on", "asks", "sleeps"].map(|it| module.function(it).unwrap());
    let needs = [&pass_on, &asks, &sleeps].map(|it| it.needs_cooperative_launch());
    assert_eq!(
        needs,
        [true, false, false],
        "on {}",
        device.target().unwrap()
    );

    let mut expected: Vec<u32> = (0..5 * 96).map(|i| i * i).collect();
    let (mut x, config) = (stream.upload(&expected).unwrap(), LaunchConfig::new(5, 96));
    refused(pass_on.prepare(config), "`launch_cooperative`");
    assert_eq!(pass_on.launch_config(1).unwrap().grid().x(), 1);
    // SAFETY: there is an element for each thread of the launches that are not refused.
    unsafe {
        refused(
            pass_on.launch(&stream, config, (&mut x, 3)),
            "`launch_cooperative`",
        );
        refused(
            pass_on.launch_cooperative(&stream, config, (&mut x,)),
            "2 arguments",
        );
        let captured = stream.capture(|it| pass_on.launch_cooperative(it, config, (&mut x, 3)));
        assert!(
            matches!(captured, Err(Error::NotSupported(_))),
            "{captured:?}"
        );
        (pass_on.launch_cooperative(&stream, config, (&mut x, 3))).unwrap();
    }
    for _ in 0..3 {
        let next = expected.iter().cycle().skip(96);
        expected = expected.iter().zip(next).map(|(a, b)| a + b).collect();
    }
    assert_eq!(stream.download(&x).unwrap(), expected);

    // SAFETY: the kernel writes one element.
    unsafe {
        (asks.launch(&stream, threads(1), (x.slice_mut(..1).unwrap(),))).unwrap();
        (asks.launch_cooperative(&stream, threads(1), (x.slice_mut(1..).unwrap(),))).unwrap();
    }
    // HIP 5.7 calls any grid valid.
    assert!(matches!(stream.download(&x).unwrap()[..2], [10 | 20, 20]));
}

#[test]
fn blocks_wait_for_each_other_and_a_plain_launch_is_refused() {
    harness::any_gpu().run(|| check(gpu(0)));
}

/// The compiler lists the barrier's hidden argument for any such kernel.
#[test]
fn an_unoptimized_kernel_still_launches_plainly() {
    harness::on("mixed").run(|| {
        let (device, source) = (gpu(1), "extern \"C\" __global__ void k(int* x) { *x = 3; }");
        let code = (Program::new(source).option("-O0")).compile(device.target().unwrap());
        let module = device.load_module(code.unwrap()).unwrap();
        let bytes = module.code_object().bytes();
        assert!(bytes.windows(14).any(|it| it == b"multigrid_sync"));
        module.function("k").unwrap().prepare(threads(1)).unwrap();
    });
}

/// These have no instruction for the barrier.
#[test]
fn a_barrier_in_memory_is_found_too() {
    harness::on("mixed").run(|| {
        for processor in ["gfx942", "gfx1100"] {
            let mut devices = rocm_safe::hip::devices().unwrap().into_iter();
            check((devices.find(|it| it.target().unwrap().processor() == processor)).unwrap());
        }
    });
}

#[test]
fn the_grid_is_limited_to_what_runs_at_once() {
    simulated().run(|| {
        let (nothing, [stream]) = (kernel(gpu(1), "nothing"), streams(gpu(1)));
        // An MI210 has 104 multiprocessors, each with room for 32 waves and 64 KiB.
        let most = |block, shared| nothing.max_cooperative_blocks(block, shared).unwrap();
        assert_eq!([most(256, 0), most(65, 0)], [104 * 8, 104 * 16]);
        assert_eq!(
            [most(1, 40_000), most(1, 70_000), most(2000, 0)],
            [104, 0, 0]
        );
        refused(nothing.max_cooperative_blocks(0, 0), "0");

        // SAFETY: the kernel is empty.
        let launch = |stream, config| unsafe { nothing.launch_cooperative(stream, config, ()) };
        let hungry = |blocks: u32| LaunchConfig::new(blocks, 1).with_shared_bytes(40_000);
        launch(&stream, hungry(104)).unwrap();
        refused(launch(&stream, hungry(105)), "over the 104 blocks");
        // 2^32 threads, which HIP counts as none.
        refused(
            launch(&stream, LaunchConfig::new((1 << 16, 1 << 10), 64)),
            "over the 3328",
        );
        let (default, far) = (gpu(1).default_stream(), gpu(0).default_stream());
        refused(launch(&far, hungry(1)), "the stream is on GPU 0");
        launch(&default, hungry(1)).unwrap();
        gpu(1).synchronize().unwrap();
    });
}

const CALLS: &str = r#"
#include <hip/hip_cooperative_groups.h>
namespace cg = cooperative_groups;
#define KERNEL extern "C" __global__ void
#define FUNCTION __device__ __attribute__((noinline)) void
FUNCTION inner() { cg::this_grid().sync(); }
FUNCTION outer(int* x) { inner(); *x = 1; }
FUNCTION naps(int* x) { __builtin_amdgcn_s_sleep(1); *x = 2; }
FUNCTION any_group(cg::thread_group group) { group.sync(); }
KERNEL yes_direct() { cg::this_grid().sync(); }
KERNEL yes_nested(int* x) { outer(x); }
KERNEL yes_prints(int* x) { printf("%d", *x); cg::this_grid().sync(); }
KERNEL yes_indirect(void (*call)()) { call(); cg::this_grid().sync(); }
KERNEL no_naps(int* x) { naps(x); }
KERNEL no_prints(int* x) { printf("%d", *x + 0x10000); }
KERNEL no_block() { any_group(cg::this_thread_block()); }"#;

#[test]
#[ignore = "slow"]
fn a_barrier_is_found_in_the_functions_that_a_kernel_calls() {
    harness::on("mixed").run(|| {
        let (v4, mut wrong) = ("-mcode-object-version=4", Vec::new());
        // HIP 5.7 cannot compile its own `thread_group::sync`.
        let source = match rocm_safe::hip::version().unwrap().major() {
            5 => CALLS.replace("group.sync()", "__syncthreads()"),
            _ => CALLS.to_owned(),
        };
        // gfx90a has an instruction for the barrier, and gfx942 and gfx1100 have none.
        for (ordinal, option) in [(0, "-O3"), (0, "-O0"), (1, v4), (3, "-O3"), (3, "-O0")] {
            let device = gpu(ordinal);
            let code = (Program::new(&source).option(option)).compile(device.target().unwrap());
            let module = device.load_module(code.unwrap()).unwrap();
            assert_eq!(module.code_object().kernels().len(), 7);
            for name in module.code_object().kernels().iter().map(|it| it.name()) {
                let needs = module.function(name).unwrap().needs_cooperative_launch();
                if needs != name.starts_with("yes") {
                    wrong.push(format!("{name} on GPU {ordinal} with {option}"));
                }
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
    });
}
