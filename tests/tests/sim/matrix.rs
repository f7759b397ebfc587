//! Every matrix instruction, through the compiler's builtin, against a product on the CPU.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use fastrand::Rng;
use rocm_safe::hip::LaunchConfig;

use crate::boards::{Board, on_each_board};

const LAYOUTS: &str = include_str!("../../data/matrix-layouts.tsv");

/// For each `blgp`, the 16 lanes from which each 16 lanes take B, by the same calculator.
const LANE_GROUPS: [[usize; 4]; 8] = [
    [0, 1, 2, 3],
    [0, 1, 0, 1],
    [2, 3, 2, 3],
    [1, 2, 3, 0],
    [0; 4],
    [1; 4],
    [2; 4],
    [3; 4],
];

#[derive(Clone, Copy)]
enum Format {
    Float {
        exponent: u32,
        fraction: u32,
        bias: i32,
    },
    Integer {
        bits: u32,
        signed: bool,
    },
}

impl Format {
    fn parse(name: &str, signed: bool) -> Self {
        let float = |exponent, fraction, bias| Self::Float {
            exponent,
            fraction,
            bias,
        };
        let integer = |bits, signed| Self::Integer { bits, signed };
        match name {
            "fp64" => float(11, 52, 1023),
            "fp32" | "xf32" => float(8, 23, 127),
            "fp16" => float(5, 10, 15),
            "bf16" => float(8, 7, 127),
            "amd_fp8" => float(4, 3, 8),
            "amd_bf8" => float(5, 2, 16),
            "fp8" => float(4, 3, 7),
            "bf8" => float(5, 2, 15),
            "fp6" => float(2, 3, 1),
            "bf6" => float(3, 2, 3),
            "fp4" => float(2, 1, 1),
            "int32" => integer(32, true),
            "int8" => integer(8, true),
            "iu8" => integer(8, signed),
            "iu4" => integer(4, signed),
            _ => panic!("{name}"),
        }
    }

    fn bits(self) -> usize {
        match self {
            Self::Float {
                exponent, fraction, ..
            } => (1 + exponent + fraction) as usize,
            Self::Integer { bits, .. } => bits as usize,
        }
    }

    /// Floats have so few digits that every sum is exact in an `f32`.
    fn random(self, rng: &mut Rng) -> u64 {
        match self {
            Self::Float {
                exponent,
                fraction,
                bias,
            } => {
                let digits = fraction.min(5);
                let head = rng.u64(..2) << exponent | (bias + rng.i32(-1..=1)) as u64;
                (head << digits | rng.u64(..1 << digits)) << (fraction - digits)
            }
            Self::Integer { bits: 32, .. } => u64::from(rng.i32(-9999..9999) as u32),
            Self::Integer { bits, .. } => rng.u64(..1 << bits),
        }
    }

    fn value(self, bits: u64) -> f64 {
        let field = |from: u32, width: u32| (bits >> from & ((1 << width) - 1)) as f64;
        match self {
            Self::Float {
                exponent,
                fraction,
                bias,
            } => {
                let power = field(fraction, exponent) as i32;
                let digits =
                    f64::from(power.min(1)) + field(0, fraction) / 2f64.powi(fraction as i32);
                let sign = 1.0 - 2.0 * field(fraction + exponent, 1);
                sign * digits * 2f64.powi(power.max(1) - bias)
            }
            Self::Integer {
                bits,
                signed: false,
            } => field(0, bits),
            Self::Integer { bits, .. } => {
                field(0, bits) - field(bits - 1, 1) * 2f64.powi(bits as i32)
            }
        }
    }

    /// The largest error of a rounding to this format, as a share of the value.
    fn error(self) -> f64 {
        match self {
            Self::Float {
                fraction: fraction @ ..23,
                ..
            } => 0.5f64.powi(fraction as i32 + 1),
            _ => 0.0,
        }
    }
}

/// Block, i, j and k.
type Coordinates = [usize; 4];

struct Matrix {
    format: Format,
    /// Of each element in the registers, by `lane + width * index`.
    coordinates: Vec<Coordinates>,
    /// The bits from one of a lane's elements to the next, and before the first.
    step: usize,
    shift: usize,
    /// The bits after a lane's last element.
    padding: usize,
    width: usize,
}

impl Matrix {
    fn new(format: Format, layout: &str, width: usize) -> Self {
        let meanings: Vec<&str> = layout.split(' ').collect();
        let coordinates = (0..1usize << meanings.len()).map(|number| {
            let mut coordinates = [0; 4];
            for (bit, meaning) in meanings.iter().enumerate() {
                if let Some(axis) = "bijk".find(&meaning[..1]) {
                    coordinates[axis] |=
                        (number >> bit & 1) << meaning[1..].parse::<u32>().unwrap();
                }
            }
            coordinates
        });
        Self {
            format,
            coordinates: coordinates.collect(),
            step: format.bits(),
            shift: 0,
            padding: 0,
            width,
        }
    }

    /// Where an element starts in an array that has each lane's registers in turn.
    fn bit(&self, number: usize) -> usize {
        number % self.width * self.lane_bits() + number / self.width * self.step + self.shift
    }

    fn in_lane(&self) -> usize {
        self.coordinates.len() / self.width
    }

    fn lane_bits(&self) -> usize {
        self.in_lane() * self.step + self.padding
    }

    fn random(&self, rng: &mut Rng) -> Vec<u64> {
        let mut words = vec![0; self.width * self.lane_bits() / 64];
        let mut chosen = BTreeMap::new();
        for (number, coordinates) in self.coordinates.iter().enumerate() {
            let bits = *chosen
                .entry(coordinates)
                .or_insert_with(|| self.format.random(rng));
            for (from, to) in (0..self.format.bits()).zip(self.bit(number)..) {
                words[to / 64] |= (bits >> from & 1) << (to % 64);
            }
        }
        words
    }

    /// The values, if each lane takes those of the lane that `source` gives.
    fn values(&self, words: &[u64], source: impl Fn(usize) -> usize) -> BTreeMap<Coordinates, f64> {
        let value = |number: usize| {
            let lane = number % self.width;
            let bit = self.bit(number - lane + source(lane));
            let next = words.get(bit / 64 + 1).unwrap_or(&0);
            let above = next.unbounded_shl(64 - bit as u32 % 64);
            self.format.value(words[bit / 64] >> (bit % 64) | above)
        };
        self.coordinates
            .iter()
            .copied()
            .zip((0..).map(value))
            .collect()
    }
}

/// What an instruction takes besides its matrices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Modifiers {
    cbsz: usize,
    abid: usize,
    blgp: usize,
    /// A bit for each of A, B and C.
    negated: usize,
    signed: [bool; 2],
    high_half: bool,
    /// Which part of the extra register has the indices of a sparse A, or the scales of A.
    part: usize,
}

struct Case {
    mnemonic: &'static str,
    call: String,
    modifiers: Modifiers,
    matrices: [Matrix; 3],
}

/// Each instruction plainly, and once more with modifiers that change from one to the next.
fn cases(board: Board) -> Vec<Case> {
    let processors = match board.processor {
        "gfx950" => vec!["gfx942", "gfx950"],
        "gfx1151" => vec!["gfx1100"],
        processor => vec![processor],
    };
    let rows = LAYOUTS.lines().filter_map(|line| {
        let mut starts = processors
            .iter()
            .map(|name| format!("{name}\t{}\t", board.width));
        starts.find_map(|start| line.strip_prefix(&start))
    });
    let is_gfx950 = board.processor == "gfx950";
    let mut cases = Vec::new();
    for (number, row) in rows.enumerate() {
        let [mnemonic, builtin, types, a, b, d] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        // gfx950 has dropped `xf32`, and AMD's own formats of 8 bits.
        if is_gfx950 && types.contains("xf32") {
            continue;
        }
        let types = types.replace(if is_gfx950 { "amd_" } else { "\t" }, "");
        let types: Vec<&str> = types.split(' ').collect();
        let (is_sparse, is_scaled) = (mnemonic.starts_with("v_s"), mnemonic.contains("scale"));
        let index_bits = 2 * (1 << a.split(' ').count()) / board.width;
        let (plain, cbsz) = (
            Modifiers::default(),
            a.matches('b').count().min(1 + number % 3),
        );
        let modified = match (processors[0], types[2]) {
            _ if is_scaled => Modifiers {
                part: 1 + number % 3,
                ..plain
            },
            _ if is_sparse => Modifiers {
                signed: [number % 2 == 0, number % 2 == 1],
                part: 32 / index_bits - 1,
                ..plain
            },
            ("gfx1100" | "gfx1201", "int32") => Modifiers {
                signed: [number % 2 == 0, number % 2 == 1],
                ..plain
            },
            ("gfx1201", _) => plain,
            ("gfx1100", output) => Modifiers {
                high_half: output != "fp32",
                ..plain
            },
            ("gfx942", "fp64") => Modifiers {
                negated: 5 + number % 2,
                ..plain
            },
            (_, "fp64") => plain,
            // On gfx942, the others have no patterns of lanes.
            ("gfx942", _) if cbsz == 0 && types[0] != "fp32" => plain,
            _ => Modifiers {
                cbsz,
                abid: (1 << cbsz) - 1,
                blgp: 1 + number % 7,
                ..plain
            },
        };
        for modifiers in BTreeSet::from([plain, modified]) {
            let Modifiers {
                cbsz,
                abid,
                signed: [left, right],
                high_half,
                part,
                ..
            } = modifiers;
            let format = |n: usize| {
                ["fp8", "bf8", "fp6", "bf6", "fp4"]
                    .iter()
                    .position(|&x| x == types[n])
            };
            let indices = format!("x >> {}", part * index_bits);
            let arguments = match types[2] {
                _ if is_scaled => {
                    let [a, b] = [0, 1].map(|n| format(n).unwrap());
                    format!("a, b, c, {a}, {b}, {part}, x, {}, x", 3 - part)
                }
                _ if is_sparse && !board.is_radeon() => format!("a, b, c, x, 0, {part}"),
                "int32" if is_sparse => format!("{left}, a, {right}, b, c, {indices}, false"),
                _ if is_sparse => format!("a, b, c, {indices}"),
                _ if !board.is_radeon() => {
                    format!(
                        "a, b, c, {cbsz}, {abid}, {}",
                        modifiers.blgp | modifiers.negated
                    )
                }
                "fp32" => "a, b, c".into(),
                "int32" => format!("{left}, a, {right}, b, c, false"),
                _ if board.processor == "gfx1201" => "a, b, c".into(),
                _ => format!("a, b, c, {high_half}"),
            };
            let mut matrices =
                [(0, a, left), (1, b, right), (2, d, true)].map(|(n, layout, signed)| {
                    Matrix::new(Format::parse(types[n], signed), layout, board.width)
                });
            if board.processor != "gfx1201" {
                matrices[2].step = matrices[2].step.max(32);
            }
            // The builtin takes eight registers, whatever the format.
            for matrix in matrices[..2].iter_mut().filter(|_| is_scaled) {
                matrix.padding = 256 - matrix.lane_bits();
            }
            matrices[2].shift = 16 * usize::from(high_half);
            cases.push(Case {
                mnemonic,
                call: format!("__builtin_amdgcn_{builtin}({arguments})"),
                modifiers,
                matrices,
            });
        }
    }
    cases
}

impl Case {
    /// Each lane's extra register: four scales from 1/2 to 2, or eight pairs of rising indices.
    fn extra(&self, rng: &mut Rng) -> Vec<u32> {
        let (choices, bits): (&[u32], u32) = match self.mnemonic.contains("scale") {
            true => (&[126, 127, 128], 8),
            false => (&[0b0100, 0b1000, 0b1100, 0b1001, 0b1101, 0b1110], 4),
        };
        let mut part = |word: u32, _| word << bits | rng.choice(choices).unwrap();
        (0..64).map(|_| (0..32 / bits).fold(0, &mut part)).collect()
    }

    /// Moves the elements of a sparse A to the columns that their indices give.
    fn spread(
        &self,
        kept: &BTreeMap<Coordinates, f64>,
        indices: &[u32],
    ) -> BTreeMap<Coordinates, f64> {
        let (matrix, mut seen) = (&self.matrices[0], BTreeSet::new());
        let elements = matrix.coordinates.iter().enumerate();
        let elements = elements.filter(|(_, place)| seen.insert(*place));
        let moved = elements.map(|(number, place @ &[block, i, j, k])| {
            let index = self.modifiers.part * matrix.in_lane() + number / matrix.width;
            let column = indices[number % matrix.width] as usize >> (2 * index) & 3;
            ([block, i, j, k & !3 | column], kept[place])
        });
        moved.collect()
    }

    fn product(&self, inputs: &[Vec<u64>; 3], extra: &[u32]) -> BTreeMap<Coordinates, f64> {
        let Modifiers {
            cbsz,
            abid,
            blgp,
            negated,
            part,
            ..
        } = self.modifiers;
        let mut a = self.matrices[0].values(&inputs[0], |lane| lane);
        let mut b = self.matrices[1].values(&inputs[1], |lane| {
            LANE_GROUPS[blgp][lane / 16] * 16 + lane % 16
        });
        if self.mnemonic.starts_with("v_s") {
            a = self.spread(&a, extra);
        }
        if self.mnemonic.contains("scale") {
            let rows = a.keys().map(|[_, i, ..]| i + 1).max().unwrap();
            for (matrix, byte) in [(&mut a, part), (&mut b, 3 - part)] {
                for ([_, i, j, k], value) in matrix {
                    let scale = extra[i + j + k / 32 * rows].to_le_bytes()[byte];
                    *value *= 2f64.powi(i32::from(scale) - 127);
                }
            }
        }
        let mut d = self.matrices[2].values(&inputs[2], |lane| lane);
        let sign = |matrix: usize| [1.0, -1.0][negated >> matrix & 1];
        // Rows and columns as vectors, since a map is too slow in a debug build.
        let inner = b.keys().map(|[.., k]| k + 1).max().unwrap();
        let lines = |matrix: BTreeMap<Coordinates, f64>| {
            let mut lines = BTreeMap::new();
            for ([block, i, j, k], value) in matrix {
                lines.entry((block, i + j)).or_insert(vec![0.0; inner])[k] = value;
            }
            lines
        };
        let (a, b) = (lines(a), lines(b));
        for (&[block, i, j, _], sum) in &mut d {
            let of_a = block - block % (1 << cbsz) + abid;
            let products = a[&(of_a, i)]
                .iter()
                .zip(&b[&(block, j)])
                .map(|(a, b)| a * b);
            *sum = sign(0) * sign(1) * products.sum::<f64>() + sign(2) * *sum;
        }
        d
    }
}

fn products_agree_with_the_cpu(board: Board) {
    let cases = cases(board);
    assert!(cases.len() >= 10);
    // It becomes whatever type the builtin takes.
    let mut source = String::from(
        "struct Any {
            const void* lanes;
            template <class T> __device__ operator T() const { return ((const T*)lanes)[threadIdx.x]; }
        };
        extern \"C\" __global__ void product(int which, void* pa, void* pb, void* pc, unsigned* px) {
            Any a{pa}, b{pb}, c{pc};
            unsigned x = px[threadIdx.x];\n",
    );
    for (which, Case { call, .. }) in cases.iter().enumerate() {
        let store = "((decltype(d)*)pc)[threadIdx.x] = d;";
        writeln!(
            source,
            "if (which == {which}) {{ auto d = {call}; {store} return; }}"
        )
        .unwrap();
    }
    let (module, stream) = board.load(&(source + "}"));
    let kernel = module.function("product").unwrap();
    let mut rng = Rng::with_seed(1);
    for (which, case) in (0i32..).zip(&cases) {
        let inputs = case
            .matrices
            .each_ref()
            .map(|matrix| matrix.random(&mut rng));
        let [a, b, mut c] = inputs.each_ref().map(|words| stream.upload(words).unwrap());
        let extra = case.extra(&mut rng);
        let x = stream.upload(&extra).unwrap();
        let config = LaunchConfig::new(1, board.width as u32);
        // SAFETY: each buffer has the registers of one wave.
        unsafe { kernel.launch(&stream, config, (which, &a, &b, &mut c, &x)) }.unwrap();
        let d = &case.matrices[2];
        let got = d.values(&stream.download(&c).unwrap(), |lane| lane);
        for (place, expected) in case.product(&inputs, &extra) {
            assert!(
                (got[&place] - expected).abs() <= d.format.error() * expected.abs(),
                "{} at {place:?}: {}, not {expected}",
                case.call,
                got[&place],
            );
        }
        assert!(board.has_run(case.mnemonic), "{}", case.mnemonic);
    }
}

on_each_board!(
    products_agree_with_the_cpu,
    GFX1100_WAVE64,
    GFX1151,
    GFX1201_WAVE64
);
