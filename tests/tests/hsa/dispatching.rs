//! Dispatches: their arguments, their checks and their cost.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use harness::any_gpu;
use rocm_safe::hip;
use rocm_safe::hsa::{self, DeviceAddress, Executable, LaunchConfig, Signal};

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

/// `ROCM_SAFE_DISPATCHES` sets the count.
#[test]
fn dispatches_through_a_queue_of_64_lose_none_and_allocate_nothing() {
    any_gpu().run(|| {
        let count = setting("ROCM_SAFE_DISPATCHES", 10_000) as u32;
        let mixer = Mixer::new(&gpu(0));
        let (input, mut out) = (mixer.upload(&[7]), mixer.upload(&[0]));
        let mut batch = mixer.queue.create_batch();
        let arguments = (&input, &mut out, 0u32, 0u32);
        (batch.push(&mixer.function, LaunchConfig::new(1, 1), arguments)).unwrap();
        let before = ALLOCATIONS.get();
        for salt in 0..count {
            mixer.mix(&input, &mut out, salt).unwrap();
        }
        // SAFETY: with `n` at 0, the kernel touches nothing.
        unsafe { batch.submit() }.unwrap();
        assert_eq!(ALLOCATIONS.get(), before);
        let expected = (0..count).fold(0, |out, salt| mixed(7, out, salt));
        assert_eq!(out.to_vec().unwrap(), [expected]);
    });
}

/// Runs the kernels that read hidden arguments, shared memory, large arguments and a stack.
fn check_kernels(executable: &Executable) {
    let gpu = executable.agent();
    let (queue, pool) = (gpu.create_queue(64).unwrap(), gpu.local_pool().unwrap());
    let function = |name| executable.function(name).unwrap();

    let mut out = pool.alloc_zeroed::<u32>(8).unwrap();
    let config = LaunchConfig::new((2, 3, 4), (5, 6, 7)).with_shared_bytes(4096);
    // SAFETY: it writes eight elements, and the shared memory has 1,024.
    unsafe { queue.dispatch(&function("shape"), config, (&mut out, 1023u32)) }.unwrap();
    assert_eq!(out.to_vec().unwrap(), [2, 3, 4, 5, 6, 7, 77, 88]);

    // Only 15 of these fit in the queue's ring of arguments, or 3 in a piece of a batch's.
    let (wide, one) = (function("wide"), LaunchConfig::new(1, 1));
    let (mut out, mut batch) = (pool.upload(&[0u32]).unwrap(), queue.create_batch());
    for i in 0..40u32 {
        // SAFETY: it takes these types, and uses one element.
        unsafe { queue.dispatch(&wide, one, (1u8, [i; 4096], &mut out)) }.unwrap();
        batch.push(&wide, one, (1u8, [i; 4096], &mut out)).unwrap();
    }
    // SAFETY: as above.
    unsafe { batch.submit() }.unwrap();
    let expected = (0..40).chain(0..40).fold(0, |out, i| mixed(1, out, 2 * i));
    assert_eq!(out.to_vec().unwrap(), [expected]);

    let recurse = function("recurse");
    let mut check_depth = |function, n: u32| {
        // SAFETY: it writes one element, and a level takes at most 64 bytes of the stack.
        unsafe { queue.dispatch(function, one, (&mut out, n)) }.unwrap();
        assert_eq!(out.to_vec().unwrap(), [n * (n + 1) / 2]);
    };
    let deep = recurse.with_stack_bytes(16_000).unwrap();
    check_depth(&recurse, 10);
    check_depth(&deep, 200);
}

#[test]
fn kernels_get_all_that_they_need() {
    any_gpu().run(|| check_kernels(&executable(&gpu(0))));
}

#[test]
fn so_do_those_of_other_versions_and_architectures() {
    harness::on("mixed").run(|| {
        let load =
            |version| gpu(0).load_executable(data(&format!("code_objects/direct-{version}.co")));
        check_kernels(&load("v4").unwrap());
        match harness::tree().name() {
            "trixie" => assert_refused(load("v6"), "NotSupported", "version 6"),
            _ => check_kernels(&load("v6").unwrap()),
        }
        assert_eq!([gpu(1).name(), gpu(3).name()], ["gfx942", "gfx1100"]);
        check_kernels(&executable(&gpu(1)));
        check_kernels(&executable(&gpu(3)));
    });
}

#[test]
fn misuse_is_a_clear_error_and_runs_nothing() {
    simulated().run(|| {
        let (mixer, other) = (Mixer::new(&gpu(0)), Mixer::new(&gpu(1)));
        let Mixer { queue, function } = &mixer;
        let (x, mut y, far) = (mixer.upload(&[1]), mixer.upload(&[2]), other.upload(&[3]));
        let (one, mut batch) = (LaunchConfig::new(1, 1), queue.create_batch());
        macro_rules! refused {
            ($function:expr, $config:expr, $arguments:expr, $words:literal) => {
                // SAFETY: nothing runs.
                let result = unsafe { queue.dispatch($function, $config, $arguments) };
                assert_refused(result, "InvalidArgument", $words);
                assert_refused(
                    batch.push($function, $config, $arguments),
                    "InvalidArgument",
                    $words,
                );
            };
        }
        refused!(
            function,
            one,
            (&x, &mut y, 0u32),
            "takes 4 arguments, but got 3"
        );
        refused!(
            function,
            one,
            (&x, &mut y, 0u64, 1u32),
            "argument 3 must be a value of 4"
        );
        refused!(
            function,
            one,
            (0u64, &mut y, 0u32, 1u32),
            "argument 1 must be a buffer"
        );
        refused!(function, one, (&far, &mut y, 0u32, 1u32), "grant_access");
        refused!(
            &other.function,
            one,
            (&x, &mut y, 0u32, 1u32),
            "but the queue is on"
        );
        let null = (DeviceAddress::NULL, DeviceAddress::NULL, 0u32, 0u32);
        refused!(function, LaunchConfig::new(0, 1), null, "a dimension is 0");
        refused!(
            function,
            LaunchConfig::new(1, (64, 32)),
            null,
            "limit of 1024 threads"
        );
        refused!(
            function,
            LaunchConfig::new(1 << 30, 64),
            null,
            "threads along one"
        );
        refused!(
            function,
            one.with_shared_bytes(65_537),
            null,
            "limit of 65536"
        );
        assert!(batch.is_empty() && queue.is_idle().unwrap());
        assert_eq!(y.to_vec().unwrap(), [2]);

        (0..61).for_each(|_| batch.push(function, one, null).unwrap());
        assert_refused(
            batch.push(function, one, null),
            "InvalidArgument",
            "holds 61",
        );
        // SAFETY: with `n` at 0, the kernel touches nothing.
        (0..3).for_each(|_| unsafe { batch.submit() }.unwrap());
        queue.synchronize().unwrap();

        for size in [0, 32, 100, 1 << 18] {
            assert_refused(
                gpu(0).create_queue(size),
                "InvalidArgument",
                "from 64 to 131072",
            );
        }
        let cpu = &hsa::agents().unwrap()[0];
        assert_refused(cpu.create_queue(64), "NotSupported", "not a GPU");
        assert_refused(
            cpu.load_executable([0]),
            "NotSupported",
            "no GPU instruction set",
        );
        let signal = Signal::new(0).unwrap();
        assert_refused(queue.wait_for_any(&[]), "InvalidArgument", "1 to 5");
        assert_refused(
            queue.wait_for_any(&[&signal; 6]),
            "InvalidArgument",
            "1 to 5",
        );
        assert_refused(
            function.with_stack_bytes(1 << 20),
            "InvalidArgument",
            "131056",
        );

        let load = |name: &str| gpu(0).load_executable(data(&format!("code_objects/{name}.co")));
        assert_refused(load("kernels-gfx1100"), "InvalidImage", "does not run on");
        assert_refused(load("constructor"), "NotSupported", "constructors");
        let printing = load("printf-buffered").unwrap();
        assert_refused(printing.function("twice"), "NotSupported", "printf");
        assert_refused(
            printing.function("thrice"),
            "InvalidArgument",
            "twice, silent",
        );
        printing.function("silent").unwrap();
    });
}

#[test]
fn a_kernel_that_needs_hip_is_not_supported() {
    const SOURCE: &str = r#"
        extern "C" __device__ void __ockl_grid_sync();
        extern "C" __global__ void prints(int n) { printf("%d\n", n); }
        extern "C" __global__ void allocates(void** out) { *out = malloc(8); }
        extern "C" __global__ void cooperates() { __ockl_grid_sync(); }
        extern "C" __global__ void meets() { __builtin_amdgcn_ds_gws_barrier(1, 0); }"#;
    // Its barrier is one instruction, with no hidden argument.
    simulated().run(|| {
        let gpu = gpu(0);
        let load = |source| gpu.load_executable(hip::compile(source, &gpu.target()?)?);
        let executable = load(SOURCE).unwrap();
        for (name, need) in [
            ("prints", "printf"),
            ("allocates", "malloc"),
            ("cooperates", "its grid"),
            ("meets", "its grid"),
        ] {
            match (harness::tree().name(), name) {
                // That compiler turns `malloc` into a trap, which needs nothing.
                ("trixie", "allocates") => drop(executable.function(name).unwrap()),
                _ => assert_refused(executable.function(name), "NotSupported", need),
            }
        }
        let managed = "__attribute__((managed)) int count; __global__ void add() { count++; }";
        assert_refused(load(managed), "NotSupported", "`count`");
    });
}

#[test]
fn a_dispatch_takes_what_a_launch_takes() {
    simulated().run(|| {
        let (mixer, config) = (Mixer::new(&gpu(0)), LaunchConfig::new(1, 2));
        let (queue, mix) = (&mixer.queue, &mixer.function);
        let (x, mut y) = (mixer.upload(&[1, 2, 3]), mixer.upload(&[0; 4]));
        let none: Option<&hsa::Buffer<u32>> = None;
        // SAFETY: the kernel takes these types, and stays within the count that it is given.
        unsafe {
            let (tail, head) = (Some(x.slice(1..).unwrap()), y.slice_mut(..2).unwrap());
            queue
                .dispatch(mix, config, (tail, head, 10u32, 2u32))
                .unwrap();
            queue
                .dispatch(mix, config, (none, &mut y, 0u32, 0u32))
                .unwrap();

            // A buffer that is passed by its address is ordered too: the read below waits for it.
            let hold = harness::sim::hold_next();
            let mut list = hsa::ArgumentList::new();
            let out = list.address_of(y.slice_mut(2..).unwrap());
            list.push(&x).push(out).push(20u32).push(2u32);
            queue.dispatch(mix, config, &mut list).unwrap();
            std::thread::spawn(move || (std::thread::sleep(MOMENT), drop(hold)));
        }
        assert_eq!(y.to_vec().unwrap(), [12, 13, 21, 22]);

        let hips = rocm_safe::hip::Device::new(0).unwrap().default_stream();
        let hips = hips.alloc::<u32>(2).unwrap();
        // SAFETY: it is refused.
        let refusal = unsafe { queue.dispatch(mix, config, (&hips, &mut y, 0u32, 2u32)) };
        assert!(format!("{refusal:?}").contains("argument 1 is a buffer of the other"));
    });
}
