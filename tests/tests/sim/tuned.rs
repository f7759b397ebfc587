//! The kernels of `tuned.hip`: instructions that only hand-tuned code has.

use rocm_safe::hip::{self, LaunchConfig};

use crate::boards::{Board, GFX90A, on_each_board};

/// What `out` holds at first.
const UNTOUCHED: i32 = -1;

/// A whole number as an `f16`.
fn half(number: usize) -> i32 {
    match number {
        0 => 0,
        _ => ((number as f32).to_bits() >> 13) as i32 - ((127 - 15) << 10),
    }
}

fn instructions_do_as_the_isa_guides_say(board: Board) {
    let (module, stream) = board.load(include_str!("tuned.hip"));
    let mut rng = fastrand::Rng::with_seed(1);
    let x: Vec<i32> = (0..256).map(|_| rng.i32(..)).collect();
    let on_device = stream.upload(&x).unwrap();
    let run = |name: &str, at_first: i32| {
        let mut out = stream.upload(&[at_first; 256]).unwrap();
        let (kernel, config) = (module.function(name).unwrap(), LaunchConfig::new(1, 64));
        // SAFETY: each kernel stays within 256 elements of both buffers.
        unsafe { kernel.launch(&stream, config, (&on_device, &mut out)) }.unwrap();
        stream.download(&out).unwrap()
    };
    let check = |name: &str, element: &dyn Fn(usize) -> i32| {
        let expected: Vec<i32> = (0..256).map(element).collect();
        assert_eq!(run(name, UNTOUCHED), expected, "{name}");
    };
    let below = |i: usize, end: usize| if i < end { x[i] } else { 0 };

    // Past a buffer's end, word by word, a load gives zero and a store does nothing.
    check("loads", &|i| if i / 4 == 3 { 0 } else { below(i, 102) });
    check("scalar_offset", &|i| below(i + 5, 102));
    check("no_format", &|i| if i < 64 { 0 } else { UNTOUCHED });
    check("bytes", &|i| match i {
        ..41 => (x[i / 4].to_le_bytes()[i % 4] as i8).into(),
        41..64 => 0,
        _ => UNTOUCHED,
    });
    check("elements", &|i| {
        if i < 64 {
            below(3 * i + 1, 90)
        } else {
            UNTOUCHED
        }
    });
    check("stores", &|i| if i < 102 { x[i] } else { UNTOUCHED });
    check("atomics", &|i| match i {
        ..20 => x[i].wrapping_add(UNTOUCHED),
        84..128 => 0,
        _ => UNTOUCHED,
    });
    check("swaps", &|i| match (i / 64, i % 2) {
        (1 | 2, 0) => x[i % 64],
        (0 | 1, _) => 100,
        _ => UNTOUCHED,
    });

    check("scalars", &|i| below(4 + i % 4, 6));

    if board.processor == "gfx942" {
        // 64 times 1 and -2.
        assert_eq!(run("packed_bf16", 0)[0] as u32, 0xc300_4280);
    }
    if board.processor == "gfx950" {
        check("swapped_rows", &|i| {
            let (row, is_second, lane) = ([16, 32][i / 128], i / 64 % 2 == 1, i % 64);
            match (is_second, lane & row != 0) {
                (false, true) => x[64 + lane - row],
                (true, false) => x[lane + row],
                _ => x[i % 128],
            }
        });
    }
    if board.processor == "gfx1201" {
        check("newer", &|i| match i / 64 {
            0 => x[(i & !15 ^ 16) + (x[64 + i] & 15) as usize],
            1 => (x[1] >> 24) * (x[2] >> 16 & 0xffff),
            2 => 7f32.to_bits() as i32,
            _ => UNTOUCHED,
        });
    }
    // Only the newest compiler emits it, and only its disassembler knows it.
    if board.processor == "gfx1100" && harness::tree().name() == "experimental" {
        assert_eq!(run("swapped_halves", 0)[9], half(9) | half(2) << 16);
    }
    if board.is_radeon() {
        let ten = 10f32.to_bits() as i32;
        check("dots", &|i| [ten, ten, ten >> 16, half(10)][i / 64]);
        check("rows", &|i| {
            let lane = i % 64;
            x[[lane ^ 31, lane ^ 5, lane & !15 | 3, lane ^ 7][i / 64]]
        });
        check("halves", &|i| match i / 64 {
            0 => half(i % 64) | half(5) << 16,
            1 => half(i % 64) | half(3) << 16,
            2 => 4f32.to_bits() as i32,
            _ => half(2) | half(4) << 16,
        });
    } else {
        assert_eq!(
            run("packed_sum", 0)[0],
            half(64) | (half(128) | 0x8000) << 16
        );
        check("high_half", &|i| {
            if i < 64 {
                x[i] << 16 | 0xffff
            } else {
                UNTOUCHED
            }
        });
        check("lds_zeros", &|i| if i < 64 { 0 } else { UNTOUCHED });
        check("into_lds", &|i| {
            if i < 64 { below(65 - i, 50) } else { UNTOUCHED }
        });
    }
}

on_each_board!(instructions_do_as_the_isa_guides_say);

#[test]
fn code_that_allows_ecc_loads_whole_registers() {
    harness::on("mixed").run(|| {
        let source = include_str!("tuned.hip");
        let compiled = hip::compile(source, &"gfx90a".parse().unwrap()).unwrap();
        let device = GFX90A.device();
        let kernel = device
            .load_module(&compiled)
            .unwrap()
            .function("high_half")
            .unwrap();
        let stream = device.create_stream().unwrap();
        let [x, mut out] = [0x1234_5678, UNTOUCHED].map(|word| stream.upload(&[word]).unwrap());
        // SAFETY: one work-item uses one element of each buffer.
        unsafe { kernel.launch(&stream, LaunchConfig::new(1, 1), (&x, &mut out)) }.unwrap();
        assert_eq!(stream.download(&out).unwrap(), [0x5678_0000]);
    });
}
