//! Counting each kernel by itself.

use rocm_safe::counters::{KernelCounterSet, KernelCounting, KernelReading, Value};
use rocm_safe::trace::Session;
use rocm_safe::{Error, ProfilerSetup, Result};

use crate::support::*;

in_each_mode! {
    each_kernel_has_its_own_counts,
    counting_kernels_needs_its_own_set_up,
}

static_assertions::assert_impl_all!(KernelCounterSet: Send, Sync, Clone);
static_assertions::assert_impl_all!(KernelCounting: Send, Sync);

fn all_counts(kernels: &[KernelReading]) -> Vec<Vec<u64>> {
    kernels
        .iter()
        .map(|kernel| counts(kernel.readings()))
        .collect()
}

/// These share a process, because HIP takes long to make a GPU's first queue.
fn each_kernel_has_its_own_counts() {
    with_sdk().run(|| {
        let setup = ProfilerSetup::new().counters().kernel_counters();
        install(setup.trace("kernel_dispatch")).unwrap();
        let saxpy = &mut [Saxpy::on(0), Saxpy::on(1)];
        a_kernel_has_its_name_sizes_time_and_values(&mut saxpy[0]);
        only_the_sets_gpus_and_names_are_counted(saxpy);
        passes_are_joined_kernel_by_kernel(saxpy);
        streams_that_overlap_are_told_apart(&mut saxpy[0]);
        a_gpu_counts_in_one_way_at_a_time(saxpy);
        a_dropped_count_leaves_nothing_to_the_next(&mut saxpy[0]);
        draining_neither_waits_nor_loses(&mut saxpy[0]);
    });
}

fn a_kernel_has_its_name_sizes_time_and_values(saxpy: &mut Saxpy) {
    let set = set(&[
        "FP32_FLOPS:device=0",
        "SQ_WAVES:device=0",
        "L2_HIT_RATE:device=0",
    ]);
    // Queued before the start, so not counted.
    saxpy.launch(6400);
    let session = Session::start("kernel_dispatch").unwrap();
    let work = || [1000, 64].map(|n| saxpy.launch(n));
    let (_, kernels) = set.per_kernel().measure(work).unwrap();
    let trace = session.stop().unwrap();
    assert_eq!((kernels.len(), trace.records().len()), (2, 2));
    // Of the second kernel's four waves, three have no element.
    let expected = [(1024, [16 * 128, 16]), (256, [128, 4])];
    for ((kernel, record), (grid, values)) in kernels.iter().zip(trace.records()).zip(expected) {
        assert_eq!((kernel.name(), kernel.hsa_index()), ("saxpy", 0));
        assert_eq!(
            (kernel.grid_threads(), kernel.block_threads()),
            ([grid, 1, 1], [256, 1, 1])
        );
        assert_eq!(counts(&kernel.readings()[..2]), values);
        assert_eq!(kernel.readings()[2].value(), Value::Real(1.0 / 3.0));
        assert_eq!(kernel.duration(), Some(record.duration()));
        assert_eq!(Some(kernel.correlation_id()), record.correlation_id());
    }
    let json = serde_json::to_value(&kernels[0]).unwrap();
    assert_eq!(
        (&json["name"], &json["readings"][0]["value"]),
        (&"saxpy".into(), &2048.into())
    );
}

fn only_the_sets_gpus_and_names_are_counted(saxpy: &mut [Saxpy; 2]) {
    let mut count = |set: KernelCounterSet| {
        let work = || (saxpy[0].launch(256), saxpy[1].launch(512));
        all_counts(&set.measure(work).unwrap().1)
    };
    let second = || set(&["WAVES:device=1"]).per_kernel();
    assert_eq!(count(second()), [[8]]);
    assert_eq!(
        count(second().name_contains("gemm").name_contains("axp")),
        [[8]]
    );
    assert!(count(second().name_contains("SAXPY")).is_empty());
    let both = set(&["WAVES:device=1", "FP32_FLOPS:device=0", "WAVES:device=0"]);
    assert_eq!(count(both.per_kernel()), [vec![512, 4], vec![8]]);
}

fn passes_are_joined_kernel_by_kernel(saxpy: &mut [Saxpy; 2]) {
    let events = [
        "FP64_FLOPS:device=0",
        "FP32_FLOPS:device=0",
        "WAVES:device=0",
        "WAVES:device=1",
    ];
    let large = set(&events).per_kernel();
    assert_fails!(large.start(), NotSupported, "2 passes", "measure_in_passes");
    let kernels = large.measure_in_passes(|| -> Result<()> {
        // The first two have the same grid.
        [64, 256, 1000].into_iter().for_each(|n| saxpy[0].launch(n));
        saxpy[1].launch(512);
        Ok(())
    });
    let expected = [vec![0, 128, 4], vec![0, 512, 4], vec![0, 2048, 16], vec![8]];
    assert_eq!(all_counts(&kernels.unwrap()), expected);

    for mut launches in [[1, 2].into_iter(), [2, 1].into_iter()] {
        let unequal = large.measure_in_passes(|| -> Result<()> {
            (0..launches.next().unwrap()).for_each(|_| saxpy[0].launch(64));
            Ok(())
        });
        assert_fails!(unequal, InvalidState, "differed", "saxpy");
    }
}

fn streams_that_overlap_are_told_apart(saxpy: &mut Saxpy) {
    let mut other = Saxpy::on(0);
    let work = || {
        std::thread::scope(|scope| {
            scope.spawn(|| (0..20).for_each(|_| other.launch(6400)));
            (0..20).for_each(|_| saxpy.launch(1000));
        })
    };
    let ((), kernels) = fma().per_kernel().measure(work).unwrap();
    assert_eq!(kernels.len(), 40);
    for kernel in kernels {
        assert_eq!(
            counts(kernel.readings()),
            [u64::from(kernel.grid_threads()[0]) / 64]
        );
    }
}

fn a_gpu_counts_in_one_way_at_a_time(saxpy: &mut [Saxpy; 2]) {
    let whole = fma().start().unwrap();
    assert_fails!(fma().per_kernel().start(), InvalidState, "already counting");
    saxpy[0].launch(1000);
    assert_eq!(counts(&whole.stop().unwrap()), [16]);

    let mut each = fma().per_kernel().start().unwrap();
    assert_fails!(fma().start(), InvalidState, "already counting");
    let second = set(&["WAVES:device=1"]);
    assert_fails!(
        second.per_kernel().start(),
        InvalidState,
        "one set at a time"
    );
    in_fork(|| matches!(each.drain(), Err(Error::InvalidState(_))));
    saxpy[0].launch(1000);
    assert_eq!(all_counts(&each.stop().unwrap()), [[16]]);
    second.measure(|| ()).unwrap();
}

fn a_dropped_count_leaves_nothing_to_the_next(saxpy: &mut Saxpy) {
    let dropped = fma().per_kernel().start().unwrap();
    let hold = saxpy.launch_held(1000);
    drop(dropped);
    let next = released_during(hold, || fma().per_kernel().start()).unwrap();
    saxpy.launch(64);
    assert_eq!(all_counts(&next.stop().unwrap()), [[1]]);
}

fn draining_neither_waits_nor_loses(saxpy: &mut Saxpy) {
    let mut counting = fma().per_kernel().start().unwrap();
    let hold = saxpy.launch_held(1000);
    assert_eq!(counting.drain().unwrap(), []);
    drop(hold);
    saxpy.stream.synchronize().unwrap();
    let first = loop {
        match counting.drain().unwrap() {
            none if none.is_empty() => std::thread::sleep(std::time::Duration::from_millis(2)),
            some => break some,
        }
    };
    assert_eq!(all_counts(&first), [[16]]);
    let hold = saxpy.launch_held(64);
    assert_eq!(
        all_counts(&released_during(hold, || counting.stop()).unwrap()),
        [[1]]
    );
}

fn counting_kernels_needs_its_own_set_up() {
    with_sdk().run(|| {
        install_counters().unwrap();
        assert_fails!(
            fma().per_kernel().start(),
            InvalidState,
            "kernel_counters()"
        );
    });
    sdk_on("mixed").run(|| {
        install(ProfilerSetup::new().kernel_counters()).unwrap();
        assert_eq!(ask_stand_in(c"rocm_sim_sdk_locked_nodes"), 0);
        assert_fails!(fma().start(), InvalidState, "ProfilerSetup::counters");
        assert_fails!(
            set(&["WAVES:device=3"]).per_kernel().start(),
            NotSupported,
            "stable_std"
        );
        assert_fails!(
            set(&["num_xcc:device=0"]).per_kernel().start(),
            InvalidArgument,
            "constants"
        );
    });
}

#[test]
#[ignore = "slow"]
fn a_kernel_that_is_never_reported_is_an_error() {
    with_sdk().env(FAULTS, "lose-dispatch").run(|| {
        install(ProfilerSetup::new().kernel_counters()).unwrap();
        let mut saxpy = Saxpy::on(0);
        let lost = fma().per_kernel().measure(|| saxpy.launch(64));
        assert_fails!(lost, Call, "never reported 1 of the 1");
    });
}
