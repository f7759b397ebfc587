//! Conversions of the small floats, against a search among every value that the format has.

use std::fmt::Write;

use fastrand::Rng;
use rocm_safe::hip::LaunchConfig;

use crate::boards::{Board, on_boards};

on_boards!(agree_with_a_search: GFX942, GFX950, GFX1201);

const LANES: usize = 1024;
/// What the destination register held before.
const OLD: u32 = 0x1234_5678;

/// A format, by the Open Compute Project's specifications and AMD's CDNA 3 guide.
#[derive(Clone)]
struct Format {
    /// The finite values from 0 up. Each one's position is its bits.
    values: Vec<f32>,
    sign: u32,
    /// The bits for too large a number, unless it saturates.
    overflow: u32,
}

impl Format {
    fn new(bits: u32, fraction: u32, bias: i32, greatest: f32, overflow: u32) -> Self {
        let value = |code: u32| {
            let (power, digits) = ((code >> fraction) as i32, code % (1 << fraction));
            let digits = power.min(1) as f32 + digits as f32 / (1 << fraction) as f32;
            digits * 2f32.powi(power.max(1) - bias)
        };
        let values = (0..).map(value).take_while(|&value| value <= greatest);
        Self {
            values: values.collect(),
            sign: 1 << (bits - 1),
            overflow,
        }
    }

    fn value(&self, bits: u32) -> f32 {
        let magnitude = self.values[(bits % self.sign) as usize];
        if bits & self.sign == 0 {
            magnitude
        } else {
            -magnitude
        }
    }

    /// `goes_up` is given how far `x` is from the value below to the next, and the former's bits.
    fn round(&self, x: f32, saturates: bool, goes_up: impl Fn(f64, u32) -> bool) -> u32 {
        let below = self.values.partition_point(|&value| value <= x.abs()) - 1;
        let last = self.values.len() - 1;
        let step = self.values[(below + 1).min(last)] - self.values[below.min(last - 1)];
        // After a last value whose digits are all ones comes a power of two, at the same distance.
        let share = f64::from(x.abs() - self.values[below]) / f64::from(step);
        let code = below + usize::from(share >= 1.0 || goes_up(share, below as u32));
        let code = match code > last {
            true if saturates => last as u32,
            true => self.overflow,
            false => code as u32,
        };
        let has_negative_zero = self.overflow != self.sign;
        code | if x < 0.0 && (code != 0 || has_negative_zero) {
            self.sign
        } else {
            0
        }
    }

    fn nearest(&self, x: f32, saturates: bool) -> u32 {
        self.round(x, saturates, |share, code| {
            share > 0.5 || share == 0.5 && code % 2 == 1
        })
    }

    fn at_random(&self, x: f32, random: u32) -> u32 {
        self.round(x, false, |share, _| {
            share + f64::from(random) / 2f64.powi(32) >= 1.0
        })
    }
}

/// An expression of the `float` x and the `unsigned` r, and its bits.
type Case = (String, Box<dyn Fn(f32, u32) -> u32>);

#[rustfmt::skip]
fn cases(board: Board) -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    macro_rules! case {
        ($format:ident, $text:literal, $bits:expr) => {{
            let $format = $format.clone();
            cases.push((format!($text).replace('@', "__builtin_amdgcn_"), Box::new($bits)));
        }};
    }
    let bytes = match board.processor {
        "gfx942" => [Format::new(8, 3, 8, 240.0, 0x80), Format::new(8, 2, 16, 57344.0, 0x80)],
        _ => [Format::new(8, 3, 7, 448.0, 0x7f), Format::new(8, 2, 15, 57344.0, 0x7c)],
    };
    for (name, f) in ["fp8", "bf8"].into_iter().zip(bytes) {
        case!(f, "@cvt_pk_{name}_f32(x, -x / 4, OLD, true)",
            move |x, _| OLD & 0xffff | f.nearest(x, false) << 16 | f.nearest(-x / 4.0, false) << 24);
        case!(f, "IN_MODE(23, 1, 1, \"v_cvt_pk_{name}_f32 %0, %1, %1\") & 255", move |x, _| f.nearest(x, true));
        case!(f, "@cvt_sr_{name}_f32(x, r, OLD, 2)", move |x, r| OLD & 0xff00_ffff | f.at_random(x, r) << 16);
        case!(f, "BITS(@cvt_f32_{name}(r & 0xf7ff | 0x100, 1))", move |_, r| f.value(r >> 8 & 0xf7 | 1).to_bits());
        case!(f, "BITS(@cvt_f32_{name}(r & 0xf7ffff | 0x10000, 2))", move |_, r| f.value(r >> 16 & 0xf7 | 1).to_bits());
        case!(f, "BITS(@cvt_pk_f32_{name}(r & 0x77ffffff, true)[1])", move |_, r| f.value(r >> 24 & 0x77).to_bits());
        if board.processor == "gfx1201" {
            case!(f, "BITS(@dot4_f32_{name}_{name}(r & 0x4700 | 0x3000, 0x4000, 8.f))",
                move |_, r| (f.value(r >> 8 & 0x47 | 0x30) * 2.0 + 8.0).to_bits());
        }
        if board.processor == "gfx950" {
            // Only the exponent of a scale counts.
            case!(f, "BITS(@cvt_scalef32_pk_{name}_f32(Short2{{1, 2}}, x, 0, 5.f, true))",
                move |x, _| 1 | f.nearest(x / 4.0, false) << 16);
            case!(f, "BITS(@cvt_scalef32_f32_{name}(r & 0xf7ffff, 0.5f, 2))",
                move |_, r| (f.value(r >> 16 & 0xf7) / 2.0).to_bits());
            case!(f, "@cvt_scalef32_sr_{name}_f32(OLD, x, r, 2.f, 1)",
                move |x, r| OLD & 0xffff_00ff | f.at_random(x / 2.0, r) << 8);
        }
    }
    let f = Format::new(16, 10, 15, 65504.0, 0x7c00);
    case!(f, "IN_MODE(2, 2, 3, \"v_cvt_f16_f32 %0, %1\") & 0xffff", move |x, _| f.round(x, true, |_, _| false));
    case!(f, "IN_MODE(2, 2, 1, \"v_cvt_f16_f32 %0, %1\") & 0xffff",
        move |x, _| f.round(x, x < 0.0, |share, _| x > 0.0 && share > 0.0));
    case!(f, "IN_MODE(23, 1, 1, \"v_cvt_f16_f32 %0, %1\\n v_add_f16 %0, %0, %0\") & 0xffff",
        move |x, _| f.nearest(2.0 * f.value(f.nearest(x, true)), true) | u32::from(x < 0.0) << 15);
    if board.processor == "gfx950" {
        case!(f, "BITS(__builtin_convertvector(Float2{{x, -x}}, Half2))",
            move |x, _| f.nearest(x, false) | f.nearest(-x, false) << 16);
        let f = Format::new(4, 1, 1, 6.0, 7);
        case!(f, "@cvt_scalef32_pk_fp4_f32(OLD, x, -x, 2.f, 3)",
            move |x, _| OLD & 0xff_ffff | f.nearest(x / 2.0, true) << 24 | f.nearest(-x / 2.0, true) << 28);
        case!(f, "BITS(@cvt_scalef32_pk_f32_fp4(r, 4.f, 1)[1])", move |_, r| (f.value(r >> 12 & 15) * 4.0).to_bits());
        for (name, f) in [("fp6", Format::new(6, 3, 1, 7.5, 31)), ("bf6", Format::new(6, 2, 3, 28.0, 31))] {
            // Element 5 lies across two registers.
            case!(f, "BITS(@cvt_scalef32_pk32_f32_{name}(Word6{{r, r >> 8}}, 1.f)[5])",
                move |_, r| f.value(r >> 30 | (r >> 8 & 15) << 2).to_bits());
            case!(f, "@cvt_scalef32_2xpk16_{name}_f32(Float16{{x}}, Float16{{-x}}, 1.f)[0]",
                move |x, _| f.nearest(x, true) | f.nearest(-x, true) << 6);
        }
    }
    cases
}

fn agree_with_a_search(board: Board) {
    let mut source = format!(
        r#"#define VECTOR(name, type, count) using name = type __attribute__((ext_vector_type(count)))
        VECTOR(Short2, short, 2); VECTOR(Half2, _Float16, 2); VECTOR(Float2, float, 2);
        VECTOR(Word6, unsigned, 6); VECTOR(Float16, float, 16);
        #define BITS(...) ({{ auto value = __VA_ARGS__; __builtin_bit_cast(unsigned, value); }})
        #define SET(at, width, bits) "s_setreg_imm32_b32 hwreg(1, " #at ", " #width "), " #bits "\n"
        #define IN_MODE(at, width, bits, code) \
            ({{ unsigned y; asm(SET(at, width, bits) code "\n" SET(at, width, 0) : "=&v"(y) : "v"(x)); y; }})
        extern "C" __global__ void convert(const float* xs, const unsigned* rs, unsigned* out) {{
            unsigned i = threadIdx.x, r = rs[i], OLD = {OLD};
            float x = xs[i];"#
    );
    let cases = cases(board);
    for (row, (expression, _)) in cases.iter().enumerate() {
        writeln!(source, "out[{} + i] = {expression};", row * LANES).unwrap();
    }
    let (module, stream) = board.load(&(source + "}"));

    // From below the least subnormal to past the greatest number. Those with few digits make ties.
    let mut rng = Rng::with_seed(1);
    let number = |lane: usize| {
        let digits = rng.u32(..) & [0x807f_ffff, 0x8078_0000][lane % 2];
        f32::from_bits(digits | rng.u32(127 - 20..127 + 18) << 23)
    };
    let xs: Vec<f32> = (0..LANES).map(number).collect();
    let rs: Vec<u32> = (0..LANES).map(|_| rng.u32(..)).collect();
    let (x, r) = (stream.upload(&xs).unwrap(), stream.upload(&rs).unwrap());
    let mut out = stream.alloc_zeroed::<u32>(cases.len() * LANES).unwrap();
    let (kernel, config) = (
        module.function("convert").unwrap(),
        LaunchConfig::new(1, LANES as u32),
    );
    // SAFETY: each work-item reads one element of each input, and writes one for each case.
    unsafe { kernel.launch(&stream, config, (&x, &r, &mut out)) }.unwrap();
    let out = stream.download(&out).unwrap();
    for ((expression, bits), got) in cases.iter().zip(out.chunks(LANES)) {
        for ((&x, &r), &got) in xs.iter().zip(&rs).zip(got) {
            let expected = bits(x, r);
            assert!(
                got == expected,
                "{expression} of {x}, {r:#x}: {got:#x}, not {expected:#x}"
            );
        }
    }
}
