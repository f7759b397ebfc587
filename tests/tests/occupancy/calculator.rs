use std::collections::BTreeSet;

use rocm_safe::Error;
use rocm_safe::code_object::CodeObject;
use rocm_safe::error::Reason;
use rocm_safe::occupancy::{Calculator, Limiter};

fn on(target: &str) -> Calculator {
    Calculator::new(&target.parse().unwrap()).unwrap()
}

/// The processor, and the numbers after it, of each row of a table.
fn rows(table: &str, skipped: usize) -> impl Iterator<Item = (&str, Vec<u32>)> {
    table.lines().skip(1).map(move |row| {
        let mut cells = row.split('\t').skip(skipped);
        let processor = cells.next().unwrap();
        let numbers = cells.map(|cell| cell.parse().unwrap_or(0));
        (processor, numbers.collect())
    })
}

/// `data/occupancy_llvm.py` recorded the table from LLVM 24.
#[test]
fn every_processor_holds_the_waves_that_llvm_counts() {
    let mut processors = BTreeSet::new();
    for (processor, row) in rows(include_str!("../../data/occupancy_llvm.tsv"), 0) {
        let [wave, wgp, vgprs, sgprs, shared, block, expected] = row[..].try_into().unwrap();
        let kernel = on(processor).with_wave_size(wave).with_wgp_mode(wgp == 1);
        let kernel = kernel.with_vgprs(vgprs).with_sgprs(sgprs);
        let waves = kernel.occupancy(block, shared as usize).unwrap();
        // The table's wave64 kernels for RDNA are in CU mode, and such a CU has two SIMDs.
        let is_half = wave == 64 && !processor.starts_with("gfx9");
        let per_simd = waves.active_waves().div_ceil(if is_half { 2 } else { 4 });
        assert_eq!(per_simd, expected, "{processor} {row:?}");
        processors.insert(processor);
    }
    assert_eq!(processors.len(), 38);
    assert_eq!(on("gfx1250-strict"), on("gfx1250"));
}

/// AMD measured the first on an MI300, where HIP said 32 and the cooperative launch hung.
#[test]
fn hips_three_miscounts_are_not_repeated() {
    let blocks = |kernel: Calculator, block, shared| {
        kernel.occupancy(block, shared).unwrap().active_blocks()
    };
    assert_eq!(blocks(on("gfx942").with_sgprs(92), 64, 0), 28);
    assert_eq!(blocks(on("gfx1100").with_vgprs(124), 32, 0), 4 * 10);
    assert_eq!(blocks(on("gfx90a"), 64, 21_845), 2);
}

/// The table holds answers of HIP 7.2, for a device of 100 compute units.
#[test]
fn hips_recorded_answers_are_matched_where_hip_counts_rightly() {
    let mut compared = 0;
    for (processor, row) in rows(include_str!("../../data/occupancy.tsv"), 1) {
        let [_, vgprs, sgprs, wave, wgp, block, shared, expected @ ..]: [u32; 10] =
            row[..].try_into().unwrap();
        if !crate::hip_counts_rightly(processor, [vgprs, sgprs, shared], wgp == 1) {
            continue;
        }
        let kernel = on(processor).with_wave_size(wave).with_wgp_mode(wgp == 1);
        let (kernel, shared) = (kernel.with_vgprs(vgprs).with_sgprs(sgprs), shared as usize);
        let active = kernel.occupancy(block, shared).unwrap().active_blocks();
        let best = kernel.best_block_size(100, shared, Some(block)).unwrap();
        let got = [active, best.min_grid_size(), best.block_size()];
        assert_eq!(got, expected, "{processor} {row:?}");
        compared += 1;
    }
    assert!(compared > 400, "{compared}");
}

#[test]
fn the_limit_is_named_with_its_excess() {
    use Limiter::*;
    for (vgprs, sgprs, block, shared, blocks, limit, excess) in [
        (64, 32, 256, 0, 8, Waves, [None, None, None]),
        (65, 32, 256, 0, 7, Vgprs, [Some(1), None, None]),
        (32, 104, 256, 0, 6, Sgprs, [None, Some(8), None]),
        (
            2,
            10,
            256,
            20_000,
            3,
            SharedMemory,
            [None, None, Some(3616)],
        ),
        (128, 10, 256, 16_384, 4, Vgprs, [Some(32), None, Some(3584)]),
        (256, 10, 1024, 0, 0, Vgprs, [Some(128), None, None]),
        (2, 10, 64, 65_537, 0, SharedMemory, [None, None, Some(1)]),
        (2, 10, 1025, 0, 0, BlockSize, [None, None, None]),
    ] {
        let kernel = on("gfx90a").with_vgprs(vgprs).with_sgprs(sgprs);
        let got = kernel.occupancy(block, shared).unwrap();
        assert_eq!((got.active_blocks(), got.limited_by()), (blocks, limit));
        assert_eq!([Vgprs, Sgprs, SharedMemory].map(|r| got.excess(r)), excess);
    }
}

#[test]
fn shedding_the_excess_gains_a_block_and_less_does_not() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..5000 {
        let target = random.choice([
            "gfx906", "gfx90a", "gfx950", "gfx1010", "gfx1030", "gfx1100",
        ]);
        let kernel = on(target.unwrap());
        let block = random.u32(1..=1024);
        let at = |[vgprs, sgprs, shared]: [usize; 3]| {
            let kernel = kernel.clone().with_vgprs(vgprs as u32);
            kernel
                .with_sgprs(sgprs as u32)
                .occupancy(block, shared)
                .unwrap()
        };
        let used = [
            random.usize(..=256),
            random.usize(..=112),
            random.usize(..70_000),
        ];
        let before = at(used);
        if before.limited_by() == Limiter::Waves {
            assert_eq!(at([0; 3]).active_blocks(), before.active_blocks());
            continue;
        }
        let excess =
            [Limiter::Vgprs, Limiter::Sgprs, Limiter::SharedMemory].map(|r| before.excess(r));
        let shed = [0, 1, 2].map(|i| used[i] - excess[i].unwrap_or(0));
        assert!(at(shed).active_blocks() > before.active_blocks());
        for resource in (0..3).filter(|&i| excess[i].is_some()) {
            let mut almost = shed;
            almost[resource] += 1;
            assert!(at(almost).active_blocks() <= before.active_blocks());
        }
    }
}

#[test]
fn extremes_neither_wrap_nor_panic() {
    let kernel = on("gfx90a").with_static_shared_bytes(512);
    for (block, shared) in [(u32::MAX, 0), (256, usize::MAX), (256, usize::MAX - 511)] {
        assert_eq!(kernel.occupancy(block, shared).unwrap().active_blocks(), 0);
    }
    for result in [
        kernel.occupancy(0, 0),
        on("gfx906").with_vgprs(257).occupancy(64, 0),
        on("gfx1100").with_vgprs(u32::MAX).occupancy(64, 0),
        on("gfx1100").with_sgprs(u32::MAX).occupancy(64, 0),
        on("gfx1100").with_wave_size(0).occupancy(64, 0),
        on("gfx90a").with_wave_size(32).occupancy(64, 0),
        on("gfx90a").with_wgp_mode(true).occupancy(64, 0),
    ] {
        assert!(
            matches!(result, Err(Error::InvalidArgument(_))),
            "{result:?}"
        );
    }
    assert!(kernel.best_block_size(0, 0, None).is_err());
    assert!(kernel.best_block_size(u32::MAX, 0, None).is_err());
}

#[test]
fn an_unknown_target_is_not_supported() {
    for name in ["gfx1700", "gfx11-generic"] {
        match Calculator::new(&name.parse().unwrap()) {
            Err(Error::NotSupported(error)) => assert_eq!(error.reason(), Reason::Architecture),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn the_best_block_heeds_launch_bounds_and_shared_memory() {
    let code = CodeObject::parse(include_bytes!("../../data/code_objects/kernels-v6.co")).unwrap();
    let bounded = Calculator::for_kernel(code.target(), code.kernel("reverse").unwrap()).unwrap();
    assert_eq!(
        bounded.best_block_size(104, 0, None).unwrap().block_size(),
        128
    );

    // 64 KiB holds 655 threads of 100 bytes, and the most whole waves in that is 640 threads.
    let best = on("gfx90a").best_block_size_with(104, |block| block as usize * 100, None);
    let best = best.unwrap();
    assert_eq!((best.block_size(), best.min_grid_size()), (640, 104));
    assert_eq!(best.shared_bytes(), 64_000);
    assert_eq!(best.launch_config(641).unwrap().grid().x(), 2);
    assert!(best.launch_config(0).is_err() && best.launch_config(1 << 32).is_err());

    let nothing_fits = on("gfx90a").best_block_size(104, 70_000, None).unwrap();
    assert!(nothing_fits.launch_config(1).is_err());
}

#[test]
fn gfx1250_has_no_pairs_of_compute_units() {
    assert_eq!(
        on("gfx1250")
            .occupancy(32, 64 << 10)
            .unwrap()
            .active_blocks(),
        5
    );
    assert_eq!(
        on("gfx1250")
            .best_block_size(10, 0, None)
            .unwrap()
            .min_grid_size(),
        20
    );
    assert!(on("gfx1250").with_wgp_mode(true).occupancy(32, 0).is_err());
}
