//! What a launch does besides the launch. Times are in the benchmarks.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use rocm_safe::hip::{ArgumentList, DeviceBuffer, Function, LaunchConfig, Stream};

use crate::support::*;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn mix(
    function: &Function,
    stream: &Stream,
    input: &DeviceBuffer<u32>,
    out: &mut DeviceBuffer<u32>,
) {
    // SAFETY: the kernel reads and writes one element.
    unsafe { function.launch(stream, threads(1), (input, out, 0u32, 1u32)) }.unwrap();
}

#[test]
fn a_launch_allocates_nothing_and_makes_one_call() {
    // HIP's own log names each call.
    let setup = simulated()
        .env("AMD_LOG_LEVEL", "3")
        .env("AMD_LOG_MASK", "1");
    let output = setup.output(|| {
        let (function, [home, other]) = (kernel(gpu(0), "mix"), streams(gpu(0)));
        let input = home.upload(&[1]).unwrap();
        let mut outs = [&home, &other].map(|stream| stream.alloc_zeroed(1).unwrap());
        // The first read from another stream is a crossing; later ones are not.
        mix(&function, &other, &input, &mut outs[1]);
        eprintln!("[marker]");
        let before = ALLOCATIONS.get();
        mix(&function, &home, &input, &mut outs[0]);
        mix(&function, &other, &input, &mut outs[1]);
        assert_eq!(ALLOCATIONS.get(), before);
        eprintln!("[marker]");
    });
    let calls = calls_between_markers(output);
    assert_eq!(calls, ["hipModuleLaunchKernel"; 2]);
}

#[test]
fn a_recycled_list_allocates_nothing() {
    simulated().run(|| {
        let (function, [stream]) = (kernel(gpu(0), "widths"), streams(gpu(0)));
        let mut spare = ArgumentList::new();
        for round in 0..3u8 {
            let mut out = stream.alloc_zeroed::<u64>(5).unwrap();
            let other = stream.alloc_zeroed::<u32>(1).unwrap();
            let before = ALLOCATIONS.get();
            let mut list = std::mem::take(&mut spare);
            let address = list.address_of(&other);
            list.push(round).push([9u32; 6]).push(2u16).push(3u64);
            list.push(&mut out).push(address);
            // SAFETY: the kernel takes these, and writes five elements.
            unsafe { function.launch(&stream, LaunchConfig::new(1, 1), &mut list) }.unwrap();
            spare = list.recycle();
            assert_eq!(ALLOCATIONS.get() == before, round > 0);
            assert_eq!(stream.download(&out).unwrap(), [round.into(), 9, 2, 3, 0]);
        }
    });
}

#[test]
fn an_allocation_and_its_drop_make_no_needless_call() {
    let setup = simulated()
        .env("AMD_LOG_LEVEL", "3")
        .env("AMD_LOG_MASK", "1");
    let output = setup.output(|| {
        let [stream] = streams(gpu(0));
        eprintln!("[marker]");
        drop(stream.alloc::<u8>(1).unwrap());
        eprintln!("[marker]");
    });
    assert_eq!(
        calls_between_markers(output),
        ["hipGetDevice", "hipMalloc", "hipFree"]
    );
}

/// From HIP's own log.
fn calls_between_markers(output: Option<std::process::Output>) -> Vec<String> {
    let output = output.unwrap();
    harness::stdout(&output);
    let log = String::from_utf8_lossy(&output.stderr);
    let between = log.split("[marker]").nth(1).unwrap();
    (between.lines())
        .filter_map(|line| line.split_once(": Returned ")?.0.rsplit(' ').next())
        .map(str::to_owned)
        .collect()
}
