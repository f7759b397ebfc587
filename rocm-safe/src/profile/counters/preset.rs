//! The table of presets, and which architectures have their native counters.

use std::fmt;
use std::str::FromStr;

use super::Value;
use crate::Error;

/// A quantity with one meaning on every GPU, made of native counters.
///
/// ```
/// use rocm_safe::counters::Preset;
///
/// let preset: Preset = "papi_rocm_fp8_ops".parse()?;
/// assert_eq!(preset, Preset::FP8_OPS);
/// assert_eq!(preset.formula().unwrap(), "512 * SQ_INSTS_VALU_MFMA_MOPS_F8");
/// assert_eq!(preset.on(1).to_string(), "PAPI_ROCM_FP8_OPS:device=1");
/// assert_eq!(Preset::L2_HIT_RATE.native_counters(), ["TCC_HIT", "TCC_MISS"]);
/// assert!(Preset::all().contains(&preset));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Preset(&'static Definition);

#[derive(PartialEq, Eq, Hash)]
struct Definition {
    name: &'static str,
    description: &'static str,
    formula: Formula,
}

#[derive(PartialEq, Eq, Hash)]
enum Formula {
    /// Native counters, each with its weight.
    Sum(&'static [(u32, &'static str)]),
    /// The first counter's share of the two.
    Share([&'static str; 2]),
    /// No known GPU counts it.
    Unknown,
}

const PREFIX: &str = "PAPI_ROCM_";

macro_rules! presets {
    ($($name:ident = $formula:expr, $description:literal;)*) => {
        impl Preset {
            $(
                #[doc = $description]
                pub const $name: Self = Self(&Definition {
                    name: concat!("PAPI_ROCM_", stringify!($name)),
                    description: $description,
                    formula: $formula,
                });
            )*

            /// Every preset, available here or not.
            pub fn all() -> &'static [Self] {
                &[$(Self::$name),*]
            }
        }
    };
}

/// AMD's count of operations: a vector instruction has 64 lanes, an FMA is two operations in each,
/// and one step of a matrix counter is 512 operations.
macro_rules! flops {
    ($precision:literal) => {
        Formula::Sum(&[
            (64, concat!("SQ_INSTS_VALU_ADD_", $precision)),
            (64, concat!("SQ_INSTS_VALU_MUL_", $precision)),
            (64, concat!("SQ_INSTS_VALU_TRANS_", $precision)),
            (128, concat!("SQ_INSTS_VALU_FMA_", $precision)),
            (512, concat!("SQ_INSTS_VALU_MFMA_MOPS_", $precision)),
        ])
    };
}

presets! {
    FP16_FMA = Formula::Sum(&[(1, "SQ_INSTS_VALU_FMA_F16")]),
        "FP16 fused multiply-add instructions, one per wavefront; a packed one counts once";
    BF16_FMA = Formula::Unknown,
        "BF16 fused multiply-add instructions, which no known GPU counts";
    FP32_FMA = Formula::Sum(&[(1, "SQ_INSTS_VALU_FMA_F32")]),
        "FP32 fused multiply-add instructions, one per wavefront; a packed one counts once";
    FP64_FMA = Formula::Sum(&[(1, "SQ_INSTS_VALU_FMA_F64")]),
        "FP64 fused multiply-add instructions, one per wavefront";
    FP_FMA = Formula::Sum(&[
            (1, "SQ_INSTS_VALU_FMA_F16"),
            (1, "SQ_INSTS_VALU_FMA_F32"),
            (1, "SQ_INSTS_VALU_FMA_F64"),
        ]),
        "FP16, FP32 and FP64 fused multiply-add instructions together, one per wavefront";
    FP8_OPS = Formula::Sum(&[(512, "SQ_INSTS_VALU_MFMA_MOPS_F8")]),
        "FP8 operations of matrix instructions";
    FP16_FLOPS = flops!("F16"),
        "FP16 operations, vector and matrix; all 64 lanes count, active or not";
    BF16_FLOPS = Formula::Sum(&[(512, "SQ_INSTS_VALU_MFMA_MOPS_BF16")]),
        "BF16 operations of matrix instructions";
    FP32_FLOPS = flops!("F32"),
        "FP32 operations, vector and matrix; all 64 lanes count, active or not";
    FP64_FLOPS = flops!("F64"),
        "FP64 operations, vector and matrix; all 64 lanes count, active or not";
    WAVES = Formula::Sum(&[(1, "SQ_WAVES")]),
        "Wavefronts dispatched";
    L2_HIT_RATE = Formula::Share(["TCC_HIT", "TCC_MISS"]),
        "The share of L2 cache requests that hit, from 0 to 1";
}

const GFX9_EARLY: &[&str] = &["gfx900", "gfx906", "gfx908"];
const CDNA2: &[&str] = &["gfx90a"];
const CDNA3_ON: &[&str] = &["gfx940", "gfx941", "gfx942", "gfx950"];
const RDNA: &[&str] = &[
    "gfx1010", "gfx1030", "gfx1031", "gfx1032", "gfx1100", "gfx1101", "gfx1102", "gfx1200",
    "gfx1201",
];

/// Which processors have the native counters with each prefix, in SDK 1.0. The first match decides.
const PROCESSORS: &[(&str, &[&[&str]])] = &[
    ("SQ_INSTS_VALU_MFMA_MOPS_F8", &[CDNA3_ON]),
    ("SQ_INSTS_VALU_", &[CDNA2, CDNA3_ON]),
    ("SQ_WAVES", &[GFX9_EARLY, CDNA2, CDNA3_ON, RDNA]),
    ("TCC_", &[GFX9_EARLY, CDNA2, CDNA3_ON]),
];

/// Whether a processor has one of the presets' native counters, for when there is no SDK to ask.
pub(super) fn has_counter(processor: &str, counter: &str) -> bool {
    let row = PROCESSORS.iter().find(|row| counter.starts_with(row.0));
    row.is_some_and(|row| row.1.iter().any(|family| family.contains(&processor)))
}

impl Preset {
    /// Its name, such as `PAPI_ROCM_FP32_FMA`.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// What it counts, in one line.
    pub fn description(self) -> &'static str {
        self.0.description
    }

    /// How it is computed from native counters, or `None` if no known GPU counts it.
    pub fn formula(self) -> Option<String> {
        let term = |&(weight, counter): &(u32, &str)| match weight {
            1 => counter.to_owned(),
            _ => format!("{weight} * {counter}"),
        };
        match self.0.formula {
            Formula::Sum(terms) => Some(terms.iter().map(term).collect::<Vec<_>>().join(" + ")),
            Formula::Share([part, rest]) => Some(format!("{part} / ({part} + {rest})")),
            Formula::Unknown => None,
        }
    }

    /// The native counters in its formula. A GPU has the preset if it has them all.
    pub fn native_counters(self) -> Vec<&'static str> {
        match self.0.formula {
            Formula::Sum(terms) => terms.iter().map(|term| term.1).collect(),
            Formula::Share(counters) => counters.to_vec(),
            Formula::Unknown => Vec::new(),
        }
    }

    /// The preset of this name, in any letter case, with or without its prefix.
    pub(super) fn named(name: &str) -> Option<Self> {
        Self::all().iter().copied().find(|preset| {
            let mut names = [preset.name(), &preset.name()[PREFIX.len()..]].into_iter();
            names.any(|known| known.eq_ignore_ascii_case(name))
        })
    }

    /// Whether a name starts with `PAPI_ROCM_`, and so cannot be a native counter's.
    pub(super) fn is_prefixed(name: &str) -> bool {
        let start = name.get(..PREFIX.len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(PREFIX))
    }

    /// `inputs` are the values of [`Preset::native_counters`], in order.
    pub(super) fn evaluate(self, inputs: &[f64]) -> Value {
        match (&self.0.formula, inputs) {
            (Formula::Sum(terms), _) => {
                let weighted = terms.iter().zip(inputs);
                Value::count(weighted.map(|(term, n)| f64::from(term.0) * n).sum())
            }
            (Formula::Share(_), [part, rest]) => Value::real(part / (part + rest)),
            (Formula::Share(_) | Formula::Unknown, _) => Value::Undefined,
        }
    }
}

impl FromStr for Preset {
    type Err = Error;

    /// Reads a name in any letter case, with or without `PAPI_ROCM_`.
    fn from_str(text: &str) -> Result<Self, Error> {
        Self::named(text.trim()).ok_or_else(|| {
            let names: Vec<&str> = Self::all().iter().map(|preset| preset.name()).collect();
            let shown: String = text.chars().take(64).collect();
            let message = format!("{shown:?} is not a preset. They are {}", names.join(", "));
            Error::parse(message, None)
        })
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_processor_has_the_counters_that_amd_defines() {
        let file = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../tests/data/native-counters.tsv"
        );
        let table = std::fs::read_to_string(file).unwrap();
        let named = table
            .lines()
            .skip(1)
            .filter_map(|row| row.split('\t').nth(1));
        // The table also has families, such as gfx9, which no GPU is called.
        for processor in named.filter(|name| name.len() > 5).chain(["gfx1103"]) {
            for counter in Preset::all().iter().flat_map(|p| p.native_counters()) {
                let defined = table.contains(&format!("\n{counter}\t{processor}\t"));
                assert_eq!(
                    has_counter(processor, counter),
                    defined,
                    "{counter} {processor}"
                );
            }
        }
    }

    #[test]
    fn formulas_give_amds_counts() {
        let flops = Preset::FP64_FLOPS.evaluate(&[1.0, 2.0, 3.0, 10.0, 7.0]);
        assert_eq!(flops, Value::Count(64 * (1 + 2 + 3 + 2 * 10) + 512 * 7));
        assert_eq!(Preset::FP8_OPS.evaluate(&[3.0]), Value::Count(1536));
        assert_eq!(
            Preset::FP_FMA.evaluate(&[1.0, 20.0, 300.0]),
            Value::Count(321)
        );
        assert_eq!(Preset::L2_HIT_RATE.evaluate(&[3.0, 1.0]), Value::Real(0.75));
        assert_eq!(Preset::L2_HIT_RATE.evaluate(&[0.0, 0.0]), Value::Undefined);
    }
}
