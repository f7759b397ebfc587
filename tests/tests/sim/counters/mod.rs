//! Hardware counters, programmed and read by AMD's real aqlprofile library. The numbers of the
//! events are those in rocprofiler-sdk's `counter_defs.yaml`.

mod aqlprofile;

use aqlprofile::{Counters, Event};
use rocm_safe::hip::LaunchConfig;

// aqlprofile's numbers for the blocks.
const GRBM: u32 = 3;
const SQ: u32 = 6;
const TCC: u32 = 12;
const TCP: u32 = 13;

const WAVES: Event = event(SQ, 4);
const CYCLES: Event = event(GRBM, 0);
const BUSY_CYCLES: Event = event(GRBM, 2);

/// The compiler adds only the load of the argument, waits, and the end of the program.
const SOURCE: &str = r#"
extern "C" __global__ void work(int* x) {
    asm volatile(
        "v_mov_b32 v0, 0\n"
        "v_fma_f32 v1, v0, v0, v0\n v_fma_f32 v1, v0, v0, v0\n v_fma_f32 v1, v0, v0, v0\n"
        "v_add_f32 v1, v0, v0\n v_sub_f32 v1, v0, v0\n"
        "v_mul_f64 v[2:3], 1.0, 1.0\n"
        "s_mov_b32 s20, 1\n s_lshl_b32 s20, s20, 1\n s_nop 0\n s_branch 0\n"
#ifdef __GFX9__
        "v_mfma_f32_16x16x4f32 v[4:7], v0, v0, 0\n"
        "v_mfma_f32_4x4x4f16 v[4:7], v[2:3], v[2:3], 0\n"
        "global_load_dword v1, v0, %0\n s_waitcnt vmcnt(0)\n"
        "global_store_dword v0, v1, %0\n global_store_dword v0, v1, %0\n"
#endif
        :: "s"(x) : "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "s20", "scc", "memory");
}"#;

/// A block of 100 threads is two waves of 64, or four of 32.
const BLOCKS: u64 = 37;
const THREADS: u32 = 100;

const fn event(block: u32, number: u32) -> Event {
    Event {
        block,
        instance: 0,
        number,
    }
}

fn on(board: &str) -> harness::Setup {
    harness::on(board).tree("experimental").with("aqlprofile")
}

/// Gives a function that runs the kernel to its end.
fn kernel() -> impl FnMut() {
    let (module, stream) = crate::load(0, SOURCE);
    let work = module.function("work").unwrap();
    let mut x = stream.upload(&[0_i32]).unwrap();
    stream.synchronize().unwrap();
    move || {
        let config = LaunchConfig::new(BLOCKS as u32, THREADS);
        // SAFETY: the kernel reads one int, and writes it back.
        unsafe { work.launch(&stream, config, (&mut x,)) }.unwrap();
        stream.synchronize().unwrap();
    }
}

/// The sum over all instances.
fn total(values: &[(Event, u64)], of: Event) -> u64 {
    let own = (values.iter()).filter(|(it, _)| (it.block, it.number) == (of.block, of.number));
    own.map(|(_, value)| value).sum()
}

fn measure(events: Vec<Event>) -> Vec<(Event, u64)> {
    let (mut run, mut counters) = (kernel(), Counters::new(events));
    counters.start();
    run();
    let values = counters.read();
    counters.stop();
    values
}

/// `expected` has the number of each event of the block SQ, and its count for one wave.
fn check_instructions(waves: u64, expected: &[(u32, u64)]) {
    let values = measure(expected.iter().map(|it| event(SQ, it.0)).collect());
    for &(number, each) in expected {
        assert_eq!(total(&values, event(SQ, number)), waves * each, "{number}");
    }
}

#[test]
#[ignore = "needs aqlprofile"]
fn instinct_counts_waves_and_instructions() {
    for (board, scalar, matrix_f32, matrix_f16) in [
        ("mi210", 56, 50, 48),
        ("mi300a", 60, 52, 50),
        ("mi300x", 60, 52, 50),
        ("mi350x", 62, 53, 51),
    ] {
        let (vector, fma_f32, add_f32, mul_f64) = (26, 33, 31, 36);
        let expected = [
            (WAVES.number, 1),
            (vector, 9),
            (scalar, 2),
            (fma_f32, 3),
            (add_f32, 2),
            (mul_f64, 1),
            (matrix_f32, 2 * 16 * 16 * 4 / 512),
            // That instruction multiplies 16 pairs of matrices.
            (matrix_f16, 16 * 2 * 4 * 4 * 4 / 512),
        ];
        on(board).run(|| check_instructions(2 * BLOCKS, &expected));
    }
}

#[test]
#[ignore = "needs aqlprofile"]
fn radeon_counts_waves_and_instructions() {
    for (board, vector, scalar) in [
        ("rx7900xtx", 62, 58),
        ("rx7600s", 62, 58),
        ("rx9070xt", 50, 46),
    ] {
        let expected = [(WAVES.number, 1), (vector, 7), (scalar, 2)];
        on(board).run(|| check_instructions(4 * BLOCKS, &expected));
    }
}

#[test]
#[ignore = "needs aqlprofile"]
fn each_channel_of_the_cache_has_its_own_events() {
    let (hit, miss) = (event(TCC, 17), event(TCC, 19));
    for (board, channels) in [("mi210", 32), ("mi300x", 16)] {
        // Neighbours count the two events in opposite slots.
        let channel = |instance: u32| {
            let pair = [[hit, miss], [miss, hit]][instance as usize % 2];
            pair.map(|event| Event { instance, ..event })
        };
        on(board).run(|| {
            let values = measure((0..channels).flat_map(channel).collect());
            // On the simulator a load misses, and a store hits.
            assert_eq!(total(&values, miss), 2 * BLOCKS);
            assert_eq!(total(&values, hit), 2 * 2 * BLOCKS);
        });
    }
}

#[test]
#[ignore = "needs aqlprofile"]
fn counts_add_up_from_a_start_to_a_stop() {
    on("mi210").run(|| {
        let (mut run, mut counters) = (kernel(), Counters::new(vec![WAVES, CYCLES, BUSY_CYCLES]));
        run();
        counters.start();
        let idle = counters.read();
        assert_eq!([WAVES, BUSY_CYCLES].map(|of| total(&idle, of)), [0, 0]);
        assert!(total(&idle, CYCLES) > 0);

        run();
        let once = counters.read();
        assert_eq!(total(&once, WAVES), 2 * BLOCKS);
        assert!((1..total(&once, CYCLES)).contains(&total(&once, BUSY_CYCLES)));

        run();
        counters.stop();
        run();
        assert_eq!(total(&counters.read(), WAVES), 2 * 2 * BLOCKS);

        counters.start();
        run();
        assert_eq!(total(&counters.read(), WAVES), 2 * BLOCKS);
    });
}

#[test]
#[ignore = "needs aqlprofile"]
fn an_event_that_is_not_simulated_is_named_once() {
    let output = on("mi300x").output(|| {
        let values = measure(vec![WAVES, event(SQ, 3), event(TCP, 60)]);
        assert_eq!(total(&values, WAVES), 2 * BLOCKS);
    });
    let output = output.unwrap();
    harness::stdout(&output);
    assert_eq!(
        String::from_utf8_lossy(&output.stderr),
        "rocm-sim: event 3 of the counter block SQ is not simulated on gfx942, and reads 0\n\
         rocm-sim: event 60 of the counter block TCP is not simulated on gfx942, and reads 0\n"
    );
}
