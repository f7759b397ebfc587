use std::fmt::Write;

use rocm_safe::Error;
use rocm_safe::hip::{self, Device, Function, LaunchConfig, OccupancyFlags, Program};
use rocm_safe::occupancy::Calculator;

const KERNELS: &str = r#"
extern "C" __global__ void store(int* out) { *out = 1; }
extern "C" __global__ __launch_bounds__(100) void count(unsigned* out, unsigned n) {
    __shared__ volatile unsigned own[100];
    own[threadIdx.x] = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned i = own[threadIdx.x];
    if (i < n) out[i] = i;
}"#;

fn functions() -> [Function; 2] {
    let device = Device::new(0).unwrap();
    let code = hip::compile(KERNELS, device.target().unwrap()).unwrap();
    let module = device.load_module(&code).unwrap();
    ["store", "count"].map(|name| module.function(name).unwrap())
}

#[test]
fn hips_own_cases() {
    harness::any_gpu().run(|| {
        let int_max = i32::MAX as u32;
        for function in functions() {
            for flags in [
                OccupancyFlags::DEFAULT,
                OccupancyFlags::DISABLE_CACHING_OVERRIDE,
            ] {
                let blocks =
                    |block, shared| function.active_blocks_with_flags(block, shared, flags);
                assert!(blocks(256, 0).unwrap() > 0 && blocks(256, 256).unwrap() > 0);
                let error = blocks(0, 0).unwrap_err();
                assert!(matches!(error, Error::InvalidArgument(_)), "{error}");
                assert_eq!(error.status().unwrap().code(), 1);
                assert_eq!(blocks(int_max, 0).unwrap(), 0);
                assert_eq!(blocks(u32::MAX, 0).unwrap(), 0);
                // With `count`'s 400 static bytes, the last two would wrap to 399 and to 0.
                for shared in [int_max as usize, usize::MAX, usize::MAX - 399] {
                    assert_eq!(blocks(256, shared).unwrap(), 0);
                }
            }
        }
    });
}

#[test]
fn the_best_block_size_makes_a_launch() {
    harness::on("mi210x2").run(|| {
        let [store, count] = functions();
        // An MI210 has 104 compute units, each with 32 wave slots and 64 KiB of shared memory.
        for (best, block, grid) in [
            (store.best_block_size(0, None), 1024, 208),
            (store.best_block_size(20_000, Some(256)), 256, 312),
            (count.best_block_size(0, None), 100, 1664),
            (
                store.best_block_size_with(|n| n as usize * 100, None),
                640,
                104,
            ),
            (store.best_block_size_with(|_| 0, Some(300)), 256, 832),
        ] {
            let best = best.unwrap();
            assert_eq!((best.block_size(), best.min_grid_size()), (block, grid));
        }
        let nothing_fits = count.best_block_size(usize::MAX, None).unwrap();
        let error = nothing_fits.launch_config(1000).unwrap_err();
        assert!(error.to_string().contains("shared memory"), "{error}");
        assert!(count.launch_config(0).is_err());

        let stream = count.device().default_stream();
        let mut out = stream.alloc_zeroed::<u32>(1001).unwrap();
        let config = count.launch_config(1001).unwrap();
        // SAFETY: the kernel stays within the elements that it is told of.
        unsafe { count.launch(&stream, config, (&mut out, 1001u32)) }.unwrap();
        assert!(stream.download(&out).unwrap().into_iter().eq(0..1001));
    });
}

/// Kernels that claim a last VGPR, a last SGPR and some shared memory.
fn varied_kernels() -> String {
    let mut source = String::new();
    for (vgpr, sgpr, shared) in [
        (2, 4, 1),
        (35, 99, 4),
        (64, 20, 3000),
        (99, 40, 9000),
        (147, 60, 1),
        (200, 90, 33_000),
        (255, 10, 65_536),
    ] {
        writeln!(
            source,
            r#"extern "C" __global__ __launch_bounds__(256) void v{vgpr}(char* p) {{
                __shared__ volatile char tile[{shared}];
                tile[*p] = 1;
                asm volatile("" ::: "v{vgpr}", "s{sgpr}");
            }}"#
        )
        .unwrap();
    }
    source + KERNELS
}

/// Returns how many cases it compared.
fn compare(function: &Function) -> usize {
    let (device, kernel) = (function.device(), function.kernel());
    let (target, name) = (device.target().unwrap(), function.name());
    let units = device.properties().unwrap().compute_units();
    let calculator = Calculator::for_kernel(target, kernel).unwrap();
    let mut compared = 0;
    for shared in [0, 1, 5000, 21_845, 65_536, 65_537] {
        let total = (shared + kernel.static_shared_bytes()) as u32;
        let used = [kernel.vgprs(), kernel.sgprs(), total];
        if !crate::hip_counts_rightly(target.processor(), used, kernel.wgp_mode()) {
            continue;
        }
        for block in [1, 32, 64, 65, 192, 256, 640, 1024, 1025] {
            let case = format!("{name} on {target}, block {block}, {shared} bytes");
            let real = function.active_blocks(block, shared);
            let predicted = calculator.occupancy(block, shared).unwrap();
            assert_eq!(predicted.active_blocks(), real.unwrap(), "{case}");
            assert_eq!(
                calculator
                    .best_block_size(units, shared, Some(block))
                    .unwrap(),
                function.best_block_size(shared, Some(block)).unwrap(),
                "{case}"
            );
        }
        assert_eq!(
            calculator
                .best_block_size_with(units, |_| shared, None)
                .unwrap(),
            function.best_block_size_with(|_| shared, None).unwrap(),
            "{name} on {target}"
        );
        compared += 1;
    }
    compared
}

/// On HIP 7.2 every GPU and mode is compared. Older releases get more of them wrong.
#[test]
fn the_calculator_agrees_with_hip_where_hip_counts_rightly() {
    harness::on("mixed").run(|| {
        let major = hip::version().unwrap().major();
        let mut compared = Vec::new();
        for device in hip::devices().unwrap() {
            let target = device.target().unwrap();
            let options: &[_] = match (target.processor(), major) {
                ("gfx1100", 7..) => &["-mno-cumode", "-mcumode", "-mwavefrontsize64"],
                ("gfx1100", 6) => &["-mcumode"],
                ("gfx1100" | "gfx942", 5) => &[],
                _ => &["-O3"],
            };
            for option in options {
                let code = Program::new(varied_kernels())
                    .option(*option)
                    .compile(target);
                let module = device.load_module(code.unwrap()).unwrap();
                let kernels = module.code_object().kernels();
                assert!(kernels.iter().any(|kernel| kernel.vgprs() >= 256));
                assert!(
                    kernels
                        .iter()
                        .any(|kernel| kernel.static_shared_bytes() == 9000)
                );
                let functions = kernels.iter().map(|it| module.function(it.name()).unwrap());
                assert!(functions.map(|it| compare(&it)).sum::<usize>() >= 8);
                compared.push(target.processor());
            }
        }
        compared.dedup();
        assert_eq!(compared.len(), if major == 5 { 2 } else { 4 });
    });
}

/// As many of AMD's assembly kernels for gfx942 do.
#[test]
fn a_kernel_that_takes_every_register_does_not_end_the_process() {
    harness::on("mixed").run(|| {
        let source = r#"extern "C" __global__ __launch_bounds__(256) void k() {
            asm volatile("" ::: "v255", "a255");
        }"#;
        let hip = hip::version().unwrap();
        for device in [0, 1].map(|ordinal| Device::new(ordinal).unwrap()) {
            let target = device.target().unwrap();
            let module = device.load_module(hip::compile(source, target).unwrap());
            let function = module.unwrap().function("k").unwrap();
            assert_eq!(function.kernel().vgprs(), 512);
            let (blocks, best) = (
                function.active_blocks(256, 0),
                function.best_block_size(0, None),
            );
            if target.processor() == "gfx942" && (hip.major(), hip.minor()) < (6, 1) {
                assert!(
                    blocks.unwrap_err().is_not_supported() && best.unwrap_err().is_not_supported()
                );
            } else {
                assert_eq!((blocks.unwrap(), best.unwrap().block_size()), (1, 256));
            }
        }
    });
}

const DEMANDING: &str = r#"
#define KERNEL extern "C" __global__ __launch_bounds__(64)
KERNEL void plain() {}
KERNEL void sgprs() { asm volatile("" ::: "s85"); }
KERNEL void vgprs() { asm volatile("" ::: "v123"); }
// The compiler enforces this by reserving registers that the metadata does not count.
KERNEL __attribute__((amdgpu_waves_per_eu(1, 2))) void capped() {}"#;

fn demanding(device: Device) -> hip::Module {
    let code = hip::compile(DEMANDING, device.target().unwrap());
    device.load_module(code.unwrap()).unwrap()
}

/// HIP allows each of these grids more blocks, which would wait for ever at their barrier.
#[test]
fn a_cooperative_grid_is_limited_to_what_the_hardware_holds() {
    harness::on("mixed").run(|| {
        let [mi250, radeon] = [0, 3].map(|ordinal| demanding(Device::new(ordinal).unwrap()));
        for (module, name, block, shared, per_compute_unit) in [
            (&mi250, "sgprs", 64, 0, 28),
            (&mi250, "plain", 64, 21_845, 2),
            (&mi250, "capped", 64, 0, 4 * 2),
            (&radeon, "vgprs", 32, 0, 2 * 10),
        ] {
            let (function, device) = (module.function(name).unwrap(), module.device());
            let most = per_compute_unit * device.properties().unwrap().compute_units();
            let allowed = function.max_cooperative_blocks(block, shared).unwrap();
            // HIP before 6.4 may count a pair of compute units as one, and would refuse more.
            let hips = function.best_block_size(shared, Some(block)).unwrap();
            assert_eq!(allowed, most.min(hips.min_grid_size()), "{name}");
            assert!(hips.min_grid_size() > most || name == "vgprs", "{name}");

            let config = LaunchConfig::new(most + 1, block).with_shared_bytes(shared);
            // SAFETY: the kernel does nothing.
            let launched =
                unsafe { function.launch_cooperative(&device.default_stream(), config, ()) };
            assert!(matches!(launched, Err(Error::InvalidArgument(_))), "{name}");
        }
    });
}

/// A Radeon 780M has two thirds of the registers of the gfx1100 that it is often made to pose as.
#[test]
fn an_overridden_gpu_is_counted_as_what_it_is() {
    let laptop = harness::on("laptop").env("HSA_OVERRIDE_GFX_VERSION", "11.0.0");
    laptop.run(|| {
        let device = Device::new(1).unwrap();
        assert_eq!(device.target().unwrap().processor(), "gfx1100");
        let function = demanding(device).function("vgprs").unwrap();
        // LLVM counts 8 such waves on a SIMD of gfx1103, and 10 on one of gfx1100.
        let most = 2 * 8 * device.properties().unwrap().compute_units();
        let hips = function.best_block_size(0, Some(32)).unwrap();
        let allowed = function.max_cooperative_blocks(32, 0).unwrap();
        assert_eq!(allowed, most.min(hips.min_grid_size()));
    });
}
