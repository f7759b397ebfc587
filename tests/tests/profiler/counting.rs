//! Counting on the stand-in, which counts what the simulated GPU executes.

use std::sync::Mutex;

use rocm_safe::counters::{CounterSet, Counting, Preset, Value};
use rocm_safe::error::Reason;
use rocm_safe::hip::Device;
use rocm_safe::system::{self, Gpu};
use rocm_safe::trace::{Activity, Session};
use rocm_safe::{Error, Result};

use crate::support::*;

in_each_mode! {
    counts_are_those_of_the_kernels_that_ran,
    a_hidden_gpu_is_left_out,
    under_hips_mask_a_gpu_keeps_its_hsa_index,
    what_a_gpu_lacks_is_not_supported,
    a_success_with_no_data_is_an_error,
    a_failed_start_does_not_leave_the_context_active,
    a_fork_and_an_early_finalization_are_errors,
    a_matched_hsa_shut_down_elsewhere_does_no_harm,
    stopping_after_hips_clean_up_at_exit_does_not_crash,
}

/// These share a process, because HIP takes long to make a GPU's first queue.
fn counts_are_those_of_the_kernels_that_ran() {
    with_sdk().run(|| {
        install_counters().unwrap();
        saxpy_counts_as_on_the_real_sdk();
        presets_follow_their_formulas();
        an_instance_is_picked_or_all_are_summed();
        gpus_count_apart();
        a_set_too_large_for_one_pass_says_so_and_runs_in_passes();
        a_second_start_on_a_gpu_is_refused_and_spoils_nothing();
        stop_waits_for_a_kernel_in_flight();
    });
}

fn stop_waits_for_a_kernel_in_flight() {
    let mut saxpy = Saxpy::on(0);
    let mut counting = fma().start().unwrap();
    let hold = saxpy.launch_held(1000);
    assert_eq!(counts(&counting.read().unwrap()), [0]);
    assert_eq!(
        counts(&released_during(hold, || counting.stop()).unwrap()),
        [16]
    );
}

fn saxpy_counts_as_on_the_real_sdk() {
    let mut saxpy = Saxpy::on(0);
    let set = set(&["SQ_INSTS_VALU_FMA_F32:device=0", "sq_waves:device=0"]);
    // Queued before the start, so not counted.
    saxpy.launch(6400);
    let mut counting = set.start().unwrap();
    assert_eq!(counts(&counting.read().unwrap()), [0, 0]);
    saxpy.launch(1000);
    saxpy.stream.synchronize().unwrap();
    assert_eq!(counts(&counting.read().unwrap()), [16, 16]);
    assert_eq!(counts(&counting.read().unwrap()), [16, 16]);
    saxpy.launch(6400);
    assert_eq!(counts(&counting.stop().unwrap()), [116, 116]);

    // A restart resets. Three of these four waves have no element, and skip the FMA.
    let (output, readings) = set.measure(|| (saxpy.launch(64), 7).1).unwrap();
    assert_eq!((output, counts(&readings)), (7, vec![1, 4]));
}

fn presets_follow_their_formulas() {
    let mut saxpy = Saxpy::on(0);
    use Preset as P;
    let presets = [P::FP_FMA, P::FP64_FMA, P::FP32_FLOPS, P::WAVES];
    let set = CounterSet::new(presets.map(|preset| preset.on(0))).unwrap();
    let ((), readings) = set.measure(|| saxpy.launch(1000)).unwrap();
    assert_eq!(counts(&readings), [16, 0, 16 * 64 * 2, 16]);
    assert!(readings.iter().map(|r| r.event()).eq(set.events()));

    // To the stand-in, each of SAXPY's two loads is a miss, and its store a hit.
    let rate = CounterSet::new([P::L2_HIT_RATE.on(0)]).unwrap();
    let ((), busy) = rate.measure(|| saxpy.launch(1000)).unwrap();
    assert_eq!(busy[0].value(), Value::Real(1.0 / 3.0));
    let ((), idle) = rate.measure(|| ()).unwrap();
    assert_eq!(idle[0].value(), Value::Undefined);
    let json = serde_json::to_string(&[&readings[0], &idle[0]]).unwrap();
    let expected = concat!(
        r#"[{"event":"PAPI_ROCM_FP_FMA:device=0","value":16},"#,
        r#"{"event":"PAPI_ROCM_L2_HIT_RATE:device=0","value":null}]"#
    );
    assert_eq!(json, expected);
}

fn an_instance_is_picked_or_all_are_summed() {
    let mut saxpy = Saxpy::on(0);
    let each = (0..8).map(|instance| format!("WAVES:device=0:instance={instance}"));
    let set = CounterSet::new(each.chain(["WAVES:device=0".to_owned()])).unwrap();
    let ((), readings) = set.measure(|| saxpy.launch(768)).unwrap();
    assert_eq!(counts(&readings), [2, 2, 2, 2, 1, 1, 1, 1, 12]);
    let ninth = CounterSet::new(["WAVES:device=0:instance=8"]);
    assert_fails!(ninth, InvalidArgument, "8 instances");
}

fn gpus_count_apart() {
    let mut saxpy = [Saxpy::on(0), Saxpy::on(1)];
    let mut work = || (saxpy[0].launch(256), saxpy[1].launch(1024));
    let both = set(&["FP32_FMA:device=1", "FP32_FMA:device=0"]);
    assert_eq!(counts(&both.measure(&mut work).unwrap().1), [16, 4]);

    let first = fma().start().unwrap();
    let second = set(&["WAVES:device=1"]).start().unwrap();
    work();
    assert_eq!(counts(&first.stop().unwrap()), [4]);
    work();
    assert_eq!(counts(&second.stop().unwrap()), [32]);
}

fn a_hidden_gpu_is_left_out() {
    with_sdk().env("ROCR_VISIBLE_DEVICES", "1").run(|| {
        install_counters().unwrap();
        let mut saxpy = Saxpy::on(0);
        assert_eq!(counts(&fma().measure(|| saxpy.launch(512)).unwrap().1), [8]);
        let hidden = CounterSet::new(["WAVES:device=1"]);
        assert_fails!(hidden, InvalidArgument, "device=1");
        let gpus = system::gpus().unwrap().into_iter();
        let indices: Vec<_> = gpus.map(|gpu| gpu.hsa_index().unwrap()).collect();
        assert_eq!(indices, [None, Some(0)]);
    });
}

fn under_hips_mask_a_gpu_keeps_its_hsa_index() {
    with_sdk().env("HIP_VISIBLE_DEVICES", "1").run(|| {
        install_counters().unwrap();
        let mut saxpy = Saxpy::on(0);
        let gpu = Gpu::from_hip(Device::new(0).unwrap()).unwrap();
        assert_eq!(gpu.hsa_index().unwrap(), Some(1));

        let session = Session::start("kernel_dispatch").unwrap();
        let both = CounterSet::new([0, 1].map(|index| Preset::FP32_FMA.on(index))).unwrap();
        let ((), readings) = both.measure(|| saxpy.launch(512)).unwrap();
        assert_eq!(counts(&readings), [0, 8]);
        let trace = session.stop().unwrap();
        let Activity::Dispatch(dispatch) = named(&trace, "saxpy")[0].activity() else {
            panic!("{trace:?}")
        };
        assert_eq!(dispatch.hsa_index(), Some(1));
    });
}

fn a_set_too_large_for_one_pass_says_so_and_runs_in_passes() {
    let mut saxpy = Saxpy::on(0);
    let eight = ["FP32_FLOPS:device=0", "FP_FMA:device=0", "WAVES:device=0"];
    assert_eq!(set(&eight).passes(), 1);
    let nine = set(&[&eight[..], &["SQ_INSTS_SALU:device=0"]].concat());
    assert_fails!(nine.start(), NotSupported, "2 passes", "measure_in_passes");
    assert_fails!(nine.measure::<()>(|| panic!("ran")), NotSupported);

    let large = set(&[
        "FP16_FLOPS:device=0",
        "FP64_FLOPS:device=0",
        "FP32_FLOPS:device=0",
        "WAVES:device=0",
        "WAVES:device=1",
    ]);
    let mut runs = 0;
    let readings = large.measure_in_passes(|| -> Result<()> {
        runs += 1;
        saxpy.launch(1000);
        Ok(())
    });
    assert_eq!(counts(&readings.unwrap()), [0, 0, 2048, 16, 0]);
    assert_eq!((runs, large.passes()), (3, 3));
}

fn a_second_start_on_a_gpu_is_refused_and_spoils_nothing() {
    let mut saxpy = Saxpy::on(1);
    let first = set(&["FP32_FMA:device=1"]);
    let counting = first.start().unwrap();
    saxpy.launch(1000);
    assert_fails!(first.start(), InvalidState, "device=1 is already counting");
    let both = set(&["WAVES:device=0", "SQ_INSTS_VALU:device=1"]);
    assert_fails!(both.start(), InvalidState, "device=1 is already counting");
    saxpy.launch(1000);
    assert_eq!(counts(&counting.stop().unwrap()), [32]);

    // The failed start let go of device 0, and so does a panic.
    let work = std::panic::AssertUnwindSafe(|| both.measure(|| panic!("in the work")));
    assert!(std::panic::catch_unwind(work).is_err());
    both.measure(|| ()).unwrap();
}

fn what_a_gpu_lacks_is_not_supported() {
    sdk_on("mixed").run(|| {
        install_counters().unwrap();
        let new = |event: &str| CounterSet::new([event]);
        new("FP8_OPS:device=1").unwrap();
        assert_fails!(new("FP8_OPS:device=0"), NotSupported, "gfx90a", "MOPS_F8");
        assert_fails!(new("FP32_FMA:device=2"), NotSupported, "gfx906");
        assert_eq!(reason(new("BF16_FMA:device=1")), Reason::Architecture);
        assert_fails!(new("TCC_HIT:device=3"), NotSupported, "gfx1100");
        assert_fails!(new("SQ_WAVEZ:device=0"), NotSupported, "SQ_WAVEZ");
        assert_fails!(new("SQ_WAVES:device=4"), InvalidArgument, "0 to 3");

        let radeon = new("WAVES:device=3").unwrap();
        assert_fails!(radeon.start(), NotSupported, "stable_std", "it is auto");
        let file = "/sys/class/drm/renderD131/device/power_dpm_force_performance_level";
        std::fs::write(file, "profile_standard\n").unwrap();
        radeon.measure(|| ()).unwrap();
    });
}

fn a_success_with_no_data_is_an_error() {
    for (fault, words) in [
        ("no-service-callback", "without asking what to count"),
        ("setter-fails", "status 36"),
        ("no-records", "gave no value"),
    ] {
        with_sdk().env(FAULTS, fault).run(|| {
            install_counters().unwrap();
            assert_fails!(fma().measure(|| ()), Call, words);
        });
    }
}

fn a_failed_start_does_not_leave_the_context_active() {
    with_sdk().env(FAULTS, "start-fails-once").run(|| {
        install_counters().unwrap();
        let mut saxpy = Saxpy::on(0);
        assert_fails!(fma().start(), Call, "rocprofiler_start_context");
        let ((), readings) = fma().measure(|| saxpy.launch(1000)).unwrap();
        assert_eq!(counts(&readings), [16]);
    });
}

static_assertions::assert_impl_all!(CounterSet: Send, Sync, Clone);
static_assertions::assert_impl_all!(Counting: Send, Sync);

fn a_fork_and_an_early_finalization_are_errors() {
    with_sdk().run(|| {
        install_counters().unwrap();
        let set = fma();
        let mut counting = set.start().unwrap();
        in_fork(|| matches!(counting.read(), Err(Error::InvalidState(_))));
        stand_in(c"rocm_sim_sdk_finalize");
        assert_fails!(counting.read(), InvalidState, "shut down");
        drop(counting);
        assert_fails!(set.start(), InvalidState, "shut down");
        // HIP goes on working.
        assert_eq!(rocm_safe::hip::devices().unwrap().len(), 2);
    });
}

fn a_matched_hsa_shut_down_elsewhere_does_no_harm() {
    with_sdk().run(|| {
        install_counters().unwrap();
        let hsa = hsa_sys::load().unwrap();
        // SAFETY: the calls are matched.
        unsafe { (hsa.hsa_init().unwrap(), hsa.hsa_shut_down().unwrap()) };
        assert_eq!(counts(&fma().measure(|| ()).unwrap().1), [0]);
    });
}

fn stopping_after_hips_clean_up_at_exit_does_not_crash() {
    static LEFT: Mutex<Option<Counting>> = Mutex::new(None);
    extern "C" fn at_exit() {
        let mut counting = LEFT.lock().unwrap().take().unwrap();
        println!("read {:?}", counts(&counting.read().unwrap()));
        println!("stop: {}", counting.stop().unwrap_err());
    }
    let output = with_sdk().output(|| {
        install_counters().unwrap();
        // Between the SDK's exit handler and HIP's.
        // SAFETY: the handler is a plain function.
        unsafe { libc::atexit(at_exit) };
        let mut saxpy = Saxpy::on(0);
        *LEFT.lock().unwrap() = Some(fma().start().unwrap());
        saxpy.launch(1000);
    });
    let text = harness::stdout(&output.unwrap());
    let expected = "read [16]\nstop: the process is exiting";
    assert!(text.contains(expected), "{text}");
}
