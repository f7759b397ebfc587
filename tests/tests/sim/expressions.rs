//! Expressions of HIP C++, against the same in Rust.
//!
//! Each is compiled twice: with values that differ by lane, for the vector unit, and with values
//! that a wave shares, for the scalar unit.

use std::fmt::{Debug, Write};

use fastrand::Rng;
use rocm_safe::hip::{LaunchConfig, Module, Pod, Stream};

use crate::boards::{Board, on_each_board};

on_each_board!(integers);
on_each_board!(floats, GFX1151);

const SAMPLES: usize = 128;

/// An expression of `a`, `b` and `c`, whose type is called `T`, and its value.
type Case<T> = (&'static str, fn(T, T, T) -> T);
type Check = Box<dyn Fn(&Module, &Stream)>;

/// Cases that are compiled together, as compiling takes most of the time.
#[derive(Default)]
struct Suite {
    source: String,
    checks: Vec<Check>,
}

impl Suite {
    fn add<T: Pod + Debug>(
        &mut self,
        c_type: &'static str,
        sample: fn(&mut Rng) -> T,
        agree: fn(T, T) -> bool,
        cases: &[Case<T>],
    ) {
        let mut rng = Rng::with_seed(self.checks.len() as u64);
        let inputs: Vec<T> = (0..3 * SAMPLES).map(|_| sample(&mut rng)).collect();
        let name = format!("kernel{}", self.checks.len());
        let stores = cases
            .iter()
            .enumerate()
            .map(|(row, (expression, _))| format!("out[{} + i] = {expression};\n", row * SAMPLES));
        let stores: String = stores.collect();
        let shapes = [
            ("threadIdx", 1, SAMPLES as u32),
            ("blockIdx", SAMPLES as u32, 1),
        ];
        for (index, ..) in shapes {
            write!(
                self.source,
                "extern \"C\" __global__ void {name}_{index}(const {c_type}* __restrict__ in, {c_type}* __restrict__ out) {{
                    using T = {c_type};
                    unsigned i = {index}.x;
                    T a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2];
                    {stores}
                }}"
            )
            .unwrap();
        }
        let cases = cases.to_vec();
        self.checks.push(Box::new(move |module, stream| {
            for (index, grid, block) in shapes {
                let kernel = module.function(&format!("{name}_{index}")).unwrap();
                let on_device = stream.upload(&inputs).unwrap();
                let mut out = stream.alloc_zeroed::<T>(cases.len() * SAMPLES).unwrap();
                // SAFETY: the kernel reads three inputs and writes one result a case, for each sample.
                unsafe {
                    kernel.launch(
                        stream,
                        LaunchConfig::new(grid, block),
                        (&on_device, &mut out),
                    )
                }
                .unwrap();
                let out = stream.download(&out).unwrap();
                for ((expression, value), results) in cases.iter().zip(out.chunks(SAMPLES)) {
                    for (x, &got) in inputs.chunks(3).zip(results) {
                        let expected = value(x[0], x[1], x[2]);
                        assert!(
                            agree(got, expected),
                            "{c_type} `{expression}` of {x:?} by {index}: {got:?}, not {expected:?}"
                        );
                    }
                }
            }
        }));
    }

    fn run(self, board: Board) {
        let prelude = "
            using Half2 = _Float16 __attribute__((ext_vector_type(2)));
            using Float2 = float __attribute__((ext_vector_type(2)));
            using Short2 = short __attribute__((ext_vector_type(2)));
            using Wide = unsigned long long;\n";
        let (module, stream) = board.load(&(prelude.to_owned() + &self.source));
        self.checks.iter().for_each(|check| check(&module, &stream));
    }
}

/// Bits of every magnitude and either sign, so that carries and edges come up.
fn bits(rng: &mut Rng) -> u64 {
    let magnitude = rng.u64(..) >> rng.u32(..64);
    if rng.bool() { !magnitude } else { magnitude }
}

#[rustfmt::skip]
macro_rules! integers {
    ($suite:ident: $($type:ty = $c_type:literal),*) => {$(
        $suite.add::<$type>($c_type, |rng| bits(rng) as $type, |a, b| a == b, &[
            ("Wide(a) * b + c", |a, b, c| a.wrapping_mul(b).wrapping_add(c)),
            ("Wide(a) - b - 77", |a, b, _| a.wrapping_sub(b).wrapping_sub(77)),
            ("a / T(b & ~3 | 2)", |a, b, _| a / (b & !3 | 2)),
            ("a % T(b & ~3 | 2)", |a, b, _| a % (b & !3 | 2)),
            ("a / 7", |a, _, _| a / 7),
            ("Wide(a) << (b & 7) ^ c >> (b & 7)", |a, b, c| a << (b & 7) ^ c >> (b & 7)),
            ("a & b | ~a & c", |a, b, c| a & b | !a & c),
            ("a >> 3 & 15", |a, _, _| a >> 3 & 15),
            ("a < b ? (b < c ? b : c) : (a > c ? a : c)", |a, b, c| if a < b { b.min(c) } else { a.max(c) }),
            ("a > b ? Wide(a) - b : 0", |a, b, _| if a > b { a.wrapping_sub(b) } else { 0 }),
            ("__popcll(a) + __clzll(b) + __ffsll(Wide(c) | 1024)", |a, b, c| {
                ((a as u64).count_ones() + (b as u64).leading_zeros() + (c as u64 | 1024).trailing_zeros() + 1) as $type
            }),
            ("__brevll(a) >> 3 ^ __builtin_bswap32(b)", |a, b, _| {
                ((a as u64).reverse_bits() >> 3 ^ u64::from((b as u32).swap_bytes())) as $type
            }),
            // Shifted, as LLVM 17 miscompiles the product of two negative shorts.
            ("__umul64hi(a, Wide(b) << 24)", |a, b, _| ((u128::from(a as u64) * u128::from((b as u64) << 24)) >> 64) as $type),
            ("T(a * 0.25f)", |a, _, _| (a as f32 * 0.25) as $type),
            ("T(a * 0.75)", |a, _, _| (a as f64 * 0.75) as $type),
        ]);
    )*};
}

#[allow(clippy::unnecessary_cast, reason = "one table serves all types")]
fn integers(board: Board) {
    let mut suite = Suite::default();
    integers!(suite: u8 = "unsigned char", i16 = "short", i32 = "int", u32 = "unsigned", i64 = "long", u64 = "unsigned long");
    suite.add::<[i16; 2]>(
        "Short2",
        |rng| [rng.i16(-99..99), rng.i16(-99..99)],
        |a, b| a == b,
        &[
            ("a * b.yx - c", |a, b, c| {
                [a[0] * b[1] - c[0], a[1] * b[0] - c[1]]
            }),
            ("(a < b ? a : b) >> 2", |a, b, _| {
                [a[0].min(b[0]) >> 2, a[1].min(b[1]) >> 2]
            }),
        ],
    );
    add_builtins(&mut suite, board);
    suite.run(board);
}

/// `c` plus the products of the `bits`-wide parts of `a` and `b`, of which each may be signed.
fn dot(a: u32, b: u32, c: u32, bits: u32, signed: [bool; 2]) -> u32 {
    let part = |word: u32, index: u32, signed: bool| match word << (bits * index) {
        top if signed => (top as i32 >> (32 - bits)) as u32,
        top => top >> (32 - bits),
    };
    let product = |index| part(a, index, signed[0]).wrapping_mul(part(b, index, signed[1]));
    (0..32 / bits).map(product).fold(c, u32::wrapping_add)
}

#[rustfmt::skip]
fn add_builtins(suite: &mut Suite, board: Board) {
    let mut cases: Vec<Case<u32>> = vec![
        ("__builtin_amdgcn_udot4(a, b, c, false)", |a, b, c| dot(a, b, c, 8, [false; 2])),
        ("__builtin_amdgcn_udot4(a, b, ~(c & 0xffff), true)", |a, b, c| {
            dot(a, b, 0, 8, [false; 2]).saturating_add(!(c & 0xffff))
        }),
        ("__builtin_amdgcn_udot8(a, b, c, false)", |a, b, c| dot(a, b, c, 4, [false; 2])),
        ("__builtin_amdgcn_sad_u8(a, b, c)", |a, b, c| {
            let distance = |byte: usize| a.to_le_bytes()[byte].abs_diff(b.to_le_bytes()[byte]).into();
            (0..4).map(distance).fold(c, u32::wrapping_add)
        }),
        ("__builtin_amdgcn_cvt_pk_u8_f32(a % 400 - 50.f, b & 3, c)", |a, b, c| {
            let mut bytes = c.to_le_bytes();
            bytes[b as usize & 3] = (a % 400).saturating_sub(50).min(255) as u8;
            u32::from_le_bytes(bytes)
        }),
        ("T(__builtin_amdgcn_fdot2(Half2{_Float16(a % 9), _Float16(b % 9)}, Half2{3, _Float16(c % 9)}, c % 99, false))",
            |a, b, c| a % 9 * 3 + b % 9 * (c % 9) + c % 99),
    ];
    cases.extend_from_slice(if board.is_radeon() { &[
        (r#"({ T r; asm("v_cvt_pk_i16_f32 %0, %1, %2" : "=v"(r) : "v"(a % 99 + .75f), "v"(-1e6f)); r; })"#,
            |a, _, _| 0x8000_0000 | (a % 99)),
        (r#"({ T r; asm("v_cvt_pk_u16_f32 %0, %1, %2" : "=v"(r) : "v"(a % 99 + .75f), "v"(1e6f)); r; })"#,
            |a, _, _| 0xffff_0000 | (a % 99)),
        ("__builtin_amdgcn_sudot4(true, a, false, b, c, false)", |a, b, c| dot(a, b, c, 8, [true, false])),
        ("__builtin_amdgcn_sudot8(false, a, true, b, c, false)", |a, b, c| dot(a, b, c, 4, [false, true])),
    ] } else { &[
        ("__builtin_amdgcn_sdot4(a, b, c, false)", |a, b, c| dot(a, b, c, 8, [true; 2])),
        ("__builtin_amdgcn_sdot8(a, b, c, false)", |a, b, c| dot(a, b, c, 4, [true; 2])),
    ] });
    if board.processor == "gfx942" {
        // 0x40 is 1 in both formats, 0x7f is the largest, and 0x01 the least.
        cases.extend_from_slice(&[
            ("T(__builtin_amdgcn_cvt_f32_fp8(a & 0x700 | 0x5800, 1))", |a, _, _| 8 + (a >> 8 & 7)),
            ("T(__builtin_amdgcn_cvt_pk_f32_bf8(a & 0x3000000 | 0x48000000, true)[1])", |a, _, _| 4 + (a >> 24 & 3)),
            ("__builtin_amdgcn_cvt_pk_fp8_f32(a % 8 + 8.25f, b & 1 ? -240.f : 0x1p-10f, c, true)",
                |a, b, c| c & 0xffff | (0x58 + a % 8) << 16 | [0x01, 0xff][b as usize & 1] << 24),
            ("__builtin_amdgcn_cvt_pk_bf8_f32(a % 4 + 3.75f, b & 1 ? 57344.f : -0.f, c, false)",
                |a, b, c| c & !0xffff | (0x48 + a % 4) | [0, 0x7f][b as usize & 1] << 8),
        ]);
    }
    if board.processor == "gfx950" {
        cases.extend_from_slice(&[
            (r#"({ T r; asm("v_sat_pk_u8_i16 %0, %1" : "=v"(r) : "v"(a & 0x81ff81ff)); r & 0xffff; })"#,
                |a, _, _| u16::from_le_bytes([a, a >> 16].map(|x| ((x & 0x81ff) as i16).clamp(0, 255) as u8)).into()),
            ("__builtin_amdgcn_bitop3_b32(a, b, c, 0xb8)", |a, b, c| a & !b | c & b),
            ("__builtin_amdgcn_ashr_pk_i8_i32(a, b, 23)", |a, b, _| {
                u16::from_le_bytes([a, b].map(|x| (x as i32 >> 23).clamp(-128, 127) as u8)).into()
            }),
        ]);
    }
    suite.add::<u32>("unsigned", |rng| rng.u32(..), |a, b| a == b, &cases);
}

#[rustfmt::skip]
macro_rules! floats {
    ($suite:ident: $($type:ty = $c_type:literal),*) => {$(
        let any = |rng: &mut Rng| match rng.usize(..24) {
            edge @ ..6 => [0.0, -1.0, 2.5, <$type>::INFINITY, <$type>::NAN, <$type>::MIN_POSITIVE / 8.0][edge],
            _ => ((rng.f64() - 0.5) * 2f64.powi(rng.i32(-20..40))) as $type,
        };
        $suite.add::<$type>($c_type, any, |a, b| a == b || a.is_nan() && b.is_nan(), &[
            ("a - 2 * b", |a, b, _| a - 2.0 * b),
            ("-fabs(a) * b", |a, b, _| -a.abs() * b),
            ("fma(a, b, c)", <$type>::mul_add),
            ("a / b", |a, b, _| a / b),
            ("fmin(a, fmax(b, c))", |a, b, c| a.min(b.max(c))),
            ("fmin(fmax(a, T(0)), T(1))", |a, _, _| if a > 0.0 { a.min(1.0) } else { 0.0 }),
            ("floor(a) - ceil(b) + rint(c)", |a, b, c| a.floor() - b.ceil() + c.round_ties_even()),
            ("round(a)", |a, _, _| a.round()),
            ("fmod(a, b)", |a, b, _| a % b),
            ("copysign(a, b)", |a, b, _| a.copysign(b)),
            ("isnan(a) + 2 * isinf(b) + 4 * !(a <= c)", |a, b, c| {
                (u8::from(a.is_nan()) + 2 * u8::from(b.is_infinite()) + 4 * u8::from(a > c || (a - c).is_nan() && a != c)).into()
            }),
            ("isfinite(a) ? long(a) : 0", |a, _, _| if a.is_finite() { a as i64 as $type } else { 0.0 }),
            ("float(double(a) * 0.1)", |a, _, _| (a as f64 * 0.1) as f32 as $type),
        ]);
        let close = |a: $type, b: $type| {
            a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= (4.0 * <$type>::EPSILON * b.abs()).max(<$type>::MIN_POSITIVE)
        };
        $suite.add::<$type>($c_type, any, close, &[
            ("sqrt(a)", |a, _, _| a.sqrt()),
            ("exp(a)", |a, _, _| a.exp()),
            ("log(a)", |a, _, _| a.ln()),
            ("sin(a)", |a, _, _| a.sin()),
            ("tanh(a)", |a, _, _| a.tanh()),
            ("atan2(a, b)", |a, b, _| a.atan2(b)),
            ("pow(a, b)", |a, b, _| a.powf(b)),
        ]);
    )*};
}

/// The nearest value that a normal half-precision float holds.
fn half(value: f32) -> f32 {
    let unit = 2f32.powi(value.abs().max(1e-9).log2().floor() as i32 - 10);
    (value / unit).round_ties_even() * unit
}

#[allow(clippy::unnecessary_cast, reason = "one table serves all types")]
#[rustfmt::skip]
fn floats(board: Board) {
    let mut suite = Suite::default();
    floats!(suite: f32 = "float", f64 = "double");
    // Eighths, whose products and sums are exact in an f32.
    let eighths = |rng: &mut Rng| [(); 2].map(|()| f32::from(rng.i16(-400..400) | 1) / 8.0);
    suite.add::<[f32; 2]>("Float2", eighths, |a, b| a == b, &[
        ("a * b.yx - c", |a, b, c| [a[0] * b[1] - c[0], a[1] * b[0] - c[1]]),
        ("(a + 1.0f) * b.x", |a, b, _| [(a[0] + 1.0) * b[0], (a[1] + 1.0) * b[0]]),
        ("__builtin_convertvector(__builtin_convertvector(a, Half2) * -__builtin_convertvector(c, Half2).yx, T)",
            |a, _, c| [half(a[0] * -c[1]), half(a[1] * -c[0])]),
        ("T{_Float16(_Float16(a.x) / _Float16(b.x)), _Float16(a.y * 0.3f) * b.y}",
            |a, b, _| [half(a[0] / b[0]), half(a[1] * 0.3) * b[1]]),
    ]);
    suite.run(board);
}
