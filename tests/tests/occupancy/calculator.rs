use rocm_safe::Error;
use rocm_safe::code_object::CodeObject;
use rocm_safe::error::Reason;
use rocm_safe::occupancy::{Calculator, Limiter};

fn on(target: &str) -> Calculator {
    Calculator::new(&target.parse().unwrap()).unwrap()
}

/// The table holds answers of HIP 7.2, for a device of 100 compute units.
#[test]
fn every_recorded_answer_is_predicted() {
    let rows: Vec<_> = include_str!("../../data/occupancy.tsv")
        .lines()
        .skip(1)
        .collect();
    assert_eq!(rows.len(), 1728);
    for row in rows {
        let cells: Vec<_> = row.split('\t').collect();
        let number = |column: usize| cells[column].parse::<u32>().unwrap();
        let kernel = on(cells[1])
            .with_vgprs(number(3))
            .with_sgprs(number(4))
            .with_wave_size(number(5))
            .with_wgp_mode(cells[6] == "1");
        let (block, shared) = (number(7), number(8) as usize);
        let active = kernel.occupancy(block, shared).unwrap().active_blocks();
        let best = kernel.best_block_size(100, shared, Some(block)).unwrap();
        assert_eq!(
            [active, best.min_grid_size(), best.block_size()],
            [number(9), number(10), number(11)],
            "{row}"
        );
    }
}

/// Answers of HIP 7.2 on a simulated board of each kind, for blocks of 64 threads.
#[test]
fn every_known_processor_has_its_register_file() {
    for (processors, blocks) in [
        ("900 906 908 90c", [12, 12, 12, 8, 4, 4, 4]),
        ("950", [28, 24, 20, 16, 12, 12, 8]),
        (
            "1010 1011 1012 1030 1031 1032 1034 1035 1036",
            [28, 24, 22, 18, 14, 12, 10],
        ),
        ("1102 1103 1150 1152 1153", [24, 24, 20, 18, 14, 10, 8]),
        ("1100 1101 1151 1200 1201", [32, 32, 28, 28, 22, 18, 14]),
    ] {
        for processor in processors.split(' ') {
            let got = [68, 76, 84, 100, 132, 164, 200].map(|vgprs| {
                let kernel = on(&format!("gfx{processor}")).with_vgprs(vgprs);
                kernel.occupancy(64, 0).unwrap().active_blocks()
            });
            assert_eq!(got, blocks, "gfx{processor}");
        }
    }
}

#[test]
fn the_limit_is_named_with_its_excess() {
    use Limiter::*;
    for (vgprs, sgprs, block, shared, blocks, limit, excess) in [
        (64, 32, 256, 0, 8, Waves, [None, None, None]),
        (65, 32, 256, 0, 7, Vgprs, [Some(1), None, None]),
        (32, 104, 256, 0, 7, Sgprs, [None, Some(8), None]),
        (
            2,
            10,
            256,
            20_000,
            3,
            SharedMemory,
            [None, None, Some(3616)],
        ),
        (128, 10, 256, 16_384, 4, Vgprs, [Some(32), None, Some(3277)]),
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
        let target = random.choice(["gfx906", "gfx90a", "gfx950", "gfx1030", "gfx1100"]);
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
            random.usize(..30_000),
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

/// The waves of a SIMD are those that LLVM 24 reports for kernels with these registers.
#[test]
fn processors_after_hip_7_2_are_counted_as_llvm_does() {
    for target in [
        "gfx1154",
        "gfx1170",
        "gfx1172",
        "gfx1250",
        "gfx1250-strict",
        "gfx1251",
    ] {
        for (vgprs, waves) in [(64, 16), (65, 12), (81, 10), (97, 9), (129, 7), (256, 4)] {
            let occupancy = on(target).with_vgprs(vgprs).occupancy(32, 0).unwrap();
            assert_eq!(occupancy.active_blocks(), 4 * waves, "{target}");
        }
    }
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
