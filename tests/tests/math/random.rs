//! Philox against its authors' known answers, and the distributions that are made from it.

use rocm_safe::hip::Device;
use rocm_safe::rand::Generator;

use crate::support::{LIBRARIES, refused};

/// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
fn philox(mut x: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (p, q) = (u64::from(x[0]) * 0xd251_1f53, u64::from(x[2]) * 0xcd9e_8d57);
        x = [
            (q >> 32) as u32 ^ x[1] ^ key[0],
            q as u32,
            (p >> 32) as u32 ^ x[3] ^ key[1],
            p as u32,
        ];
        key = [
            key[0].wrapping_add(0x9e37_79b9),
            key[1].wrapping_add(0xbb67_ae85),
        ];
    }
    x
}

/// The answers are those of Random123's `kat_vectors`.
#[test]
fn the_reference_gives_the_known_answers() {
    assert_eq!(
        philox([0; 4], [0; 2]),
        [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]
    );
    assert_eq!(
        philox([!0; 4], [!0; 2]),
        [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]
    );
    assert_eq!(
        philox(
            [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344],
            [0xa4093822, 0x299f31d0]
        ),
        [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
    );
}

fn integers(seed: u64, offset: u64, len: u64) -> Vec<u32> {
    let halves = |number: u64| [number as u32, (number >> 32) as u32];
    let integer = |at: u64| {
        let [low, high] = halves(at / 4);
        philox([low, high, 0, 0], halves(seed))[at as usize % 4]
    };
    (offset..offset + len).map(integer).collect()
}

const SEED: u64 = 0x299f_31d0_a409_3822;

/// Between 0 and 1, to 32 bits.
fn unit(integer: u32) -> f64 {
    (f64::from(integer) + 1.0) / 2f64.powi(32)
}

#[track_caller]
fn assert_near<T: Copy + Into<f64>>(got: &[T], wanted: impl IntoIterator<Item = f64>, within: f64) {
    let wanted: Vec<f64> = wanted.into_iter().collect();
    assert_eq!(got.len(), wanted.len());
    for (at, (&got, wanted)) in got.iter().zip(wanted).enumerate() {
        let got = got.into();
        assert!(
            (got - wanted).abs() <= within,
            "element {at} is {got}, not {wanted}"
        );
    }
}

/// Its mean and deviation are those, to within four standard errors.
#[track_caller]
fn assert_normal(values: impl Iterator<Item = f64>, mean: f64, deviation: f64) {
    let scores: Vec<f64> = values.map(|it| (it - mean) / deviation).collect();
    let count = scores.len() as f64;
    let moment = |power| scores.iter().map(|it| it.powi(power)).sum::<f64>() / count;
    for (power, wanted, variance) in [(1, 0.0, 1.0), (2, 1.0, 2.0), (4, 3.0, 96.0)] {
        let got = moment(power);
        assert!(
            (got - wanted).abs() < 4.0 * (variance / count).sqrt(),
            "moment {power} is {got}"
        );
    }
}

#[test]
#[cfg_attr(
    not(hardware),
    ignore = "needs rocRAND: ROCM_SIM_TREE=trixie or experimental"
)]
fn fills_follow_philox() {
    harness::any_gpu().with(LIBRARIES).run(|| {
        let device = Device::new(0).unwrap();
        let [stream, other] = [(); 2].map(|()| device.create_stream().unwrap());
        let mut generator = Generator::philox(device, SEED).unwrap();

        // Pieces of odd lengths on two streams make one sequence, and leave their neighbours alone.
        let mut x = stream.alloc_zeroed::<u32>(1004).unwrap();
        generator
            .fill_integers(&stream, x.slice_mut(1..6).unwrap())
            .unwrap();
        generator
            .fill_integers(&stream, x.slice_mut(6..6).unwrap())
            .unwrap();
        generator
            .fill_integers(&other, x.slice_mut(6..1003).unwrap())
            .unwrap();
        let wanted = [vec![0], integers(SEED, 0, 1002), vec![0]].concat();
        assert_eq!(stream.download(&x).unwrap(), wanted);
        assert_eq!(generator.offset(), 1002);

        // The counter's low word wraps in here. A replay needs no generator.
        let mut far = Generator::philox(device, 0).unwrap();
        far.set_seed(!0);
        far.set_offset((1 << 34) - 7);
        let mut graph = device
            .capture(|stream| far.fill_integers(stream, &mut x))
            .unwrap();
        drop(far);
        assert_eq!(stream.download(&x).unwrap(), wanted);
        // SAFETY: no other thread uses the buffer.
        unsafe { graph.launch(&stream) }.unwrap();
        assert_eq!(
            stream.download(&x).unwrap(),
            integers(!0, (1 << 34) - 7, 1004)
        );

        let mut singles = stream.alloc_zeroed::<f32>(2003).unwrap();
        generator
            .fill_uniform(&stream, singles.slice_mut(1..102).unwrap())
            .unwrap();
        let wanted = integers(SEED, 1002, 101).into_iter().map(unit);
        assert_near(
            &stream.download(singles.slice(1..102).unwrap()).unwrap(),
            wanted,
            1e-7,
        );

        // rocRAND alone would use some integers twice in a view that starts like this.
        let mut doubles = stream.alloc_zeroed::<f64>(2003).unwrap();
        generator
            .fill_uniform(&stream, doubles.slice_mut(1..102).unwrap())
            .unwrap();
        let bits = |pair: &[u32]| u64::from(pair[1] >> 11) << 32 | u64::from(pair[0]);
        let wanted = integers(SEED, 1103, 202);
        let wanted = wanted
            .chunks(2)
            .map(|pair| (bits(pair) + 1) as f64 / 2f64.powi(53));
        assert_near(
            &stream.download(doubles.slice(1..102).unwrap()).unwrap(),
            wanted,
            0.0,
        );
        assert_eq!(generator.offset(), 1305);

        // Box and Muller's pairs, of which the first and the last element each take a whole one.
        generator
            .fill_normal(&stream, singles.slice_mut(1..2001).unwrap(), 3.0, 0.5)
            .unwrap();
        let pairs = integers(SEED, 1305, 2002);
        let pairs = pairs.chunks(2).flat_map(|pair| {
            let (sine, cosine) = (unit(pair[1]) * std::f64::consts::TAU).sin_cos();
            [sine, cosine].map(|it| 3.0 + 0.5 * it * (-2.0 * unit(pair[0]).ln()).sqrt())
        });
        let mut wanted: Vec<_> = pairs.take(2001).collect();
        wanted.remove(3);
        let wanted = [vec![0.0], wanted, vec![0.0; 2]].concat();
        assert_near(&stream.download(&singles).unwrap(), wanted, 1e-3);
        assert_eq!(generator.offset(), 1305 + 2002);

        generator
            .fill_log_normal(&stream, &mut singles, 1.0, 0.25)
            .unwrap();
        let logarithms = stream
            .download(&singles)
            .unwrap()
            .into_iter()
            .map(|it| f64::from(it).ln());
        assert_normal(logarithms, 1.0, 0.25);
        generator
            .fill_normal(&stream, &mut doubles, -2.0, 3.0)
            .unwrap();
        assert_normal(stream.download(&doubles).unwrap().into_iter(), -2.0, 3.0);
        generator
            .fill_log_normal(&stream, &mut doubles, 0.5, 2.0)
            .unwrap();
        assert_normal(
            stream.download(&doubles).unwrap().into_iter().map(f64::ln),
            0.5,
            2.0,
        );
        assert_eq!(generator.offset(), 3307 + 2004 + 2 * 4008);

        if let Ok(second) = Device::new(1) {
            let there = second.create_stream().unwrap();
            refused(
                generator.fill_integers(&there, &mut x),
                "the generator is on GPU 0",
            );
        }
    });
}
