//! The kernels of `kernels.hip`, against the same on the CPU.

use rocm_safe::hip::LaunchConfig;

use crate::boards::{Board, on_each_board};

on_each_board!(agree_with_the_cpu, GFX1100_WAVE64, GFX1201_WAVE64);

fn agree_with_the_cpu(board: Board) {
    let (module, stream) = board.load(include_str!("kernels.hip"));
    let mut rng = fastrand::Rng::with_seed(1);
    let x: Vec<i32> = (0..1024).map(|_| rng.i32(0..256)).collect();
    let on_device = stream.upload(&x).unwrap();
    let check = |name: &str, config: LaunchConfig, element: &dyn Fn(usize) -> i32| {
        let mut out = stream.alloc_zeroed::<i32>(1024).unwrap();
        // SAFETY: each kernel stays within 1024 elements of both buffers.
        unsafe {
            module
                .function(name)
                .unwrap()
                .launch(&stream, config, (&on_device, &mut out))
        }
        .unwrap();
        let expected: Vec<i32> = (0..1024).map(element).collect();
        assert_eq!(stream.download(&out).unwrap(), expected, "{name}");
    };
    let (line, total) = (LaunchConfig::new(4, 256), x.iter().sum::<i32>());

    check("square", LaunchConfig::new((2, 2), (16, 16)), &|i| {
        (0..32)
            .map(|k| x[i / 32 * 32 + k] * x[k * 32 + i % 32])
            .sum()
    });
    check("total", line, &|i| if i == 0 { total } else { 0 });
    check("histogram", line, &|i| match i {
        256 => *x.iter().max().unwrap(),
        257 => (total as f32).to_bits() as i32,
        _ => x.iter().filter(|&&value| value == i as i32).count() as i32,
    });
    check("neighbour", line, &|i| {
        let wave = &x[i - i % board.width..][..board.width];
        let odd: i32 = wave.iter().map(|value| value & 1).sum();
        odd + if i % 16 == 0 { -1 } else { x[i - 1] }
    });
    check("median", line, &|i| {
        let mut window: Vec<i32> = (0..9).map(|k| x[(i + k) % 1024]).collect();
        *window.select_nth_unstable(4).1
    });
    check("arrays", line, &|i| {
        let pick = |n: usize| x[i % n] * i as i32 + i32::from(x[i] as usize % n == i % n);
        pick(16) + pick(200)
    });
}
