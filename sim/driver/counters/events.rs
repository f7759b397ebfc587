//! What each counter counts. The simulated rocprofiler-sdk gets its values from here too.

use std::collections::BTreeMap;
use std::sync::LazyLock;

/// Values by the counter's name in rocprofiler-sdk. A counter that is missing has counted nothing.
pub type Counts = BTreeMap<String, u64>;

/// The counter that a block's event is, if it is one that [`count`] counts.
pub fn name(processor: &str, block: &str, event: u32) -> Option<&'static str> {
    static ROWS: LazyLock<Vec<Vec<&str>>> = LazyLock::new(|| {
        let table = include_str!("../../sdk/data/native-counters.tsv");
        table.lines().map(|row| row.split('\t').collect()).collect()
    });
    let wanted = [processor, block, &event.to_string()];
    let row = ROWS.iter().find(|row| row[1..] == wanted)?;
    Some(row[0])
}

/// The counts for these numbers of executions, by mnemonic. The mnemonic `waves` counts the waves.
pub fn count<'a>(executed: impl IntoIterator<Item = (&'a str, u64)>) -> Counts {
    let mut counts = Counts::new();
    for (mnemonic, times) in executed {
        let mut add = |name: &str, each: u64| {
            *counts.entry(name.to_owned()).or_default() += each * times;
        };
        let words: Vec<_> = mnemonic.split('_').filter(|&word| word != "pk").collect();
        match words[..] {
            ["waves"] => {
                add("SQ_WAVES", 1);
                continue;
            }
            ["v", operation, ref types @ ..] => {
                add("SQ_INSTS_VALU", 1);
                if let Some((class, each)) = arithmetic(operation, types) {
                    add(&format!("SQ_INSTS_VALU_{}", class.to_uppercase()), each);
                }
            }
            ["s", operation, ..] if is_scalar_arithmetic(operation) => add("SQ_INSTS_SALU", 1),
            // There is no cache, so these two are only a convention.
            ["global" | "flat" | "buffer", "load", ..] => add("TCC_MISS", 1),
            ["global" | "flat" | "buffer", "store", ..] => add("TCC_HIT", 1),
            _ => {}
        }
        // An instruction takes one cycle.
        add("GRBM_COUNT", 1);
        add("GRBM_GUI_ACTIVE", 1);
    }
    counts
}

/// Scalar memory, branches and waits go to other units.
fn is_scalar_arithmetic(operation: &str) -> bool {
    const OTHERS: &str = "load buffer dcache icache memtime memrealtime branch cbranch endpgm \
        barrier wait waitcnt nop sleep wakeup delay clause setprio sendmsg trap";
    OTHERS.split(' ').all(|other| other != operation)
}

/// The end of the name of a vector instruction's own counter, and what one execution adds to it.
fn arithmetic(operation: &str, types: &[&str]) -> Option<(String, u64)> {
    let class = match operation {
        "fma" | "fmac" | "fmaak" | "fmamk" | "mad" | "mac" | "madak" | "madmk" => "fma",
        "add" | "sub" | "subrev" => "add",
        "mul" => "mul",
        "rcp" | "rsq" | "sqrt" | "exp" | "log" | "sin" | "cos" => "trans",
        "mfma" | "smfmac" => return matrix(&types.join("_")),
        _ => return None,
    };
    let precision = types
        .iter()
        .find(|word| ["f16", "f32", "f64"].contains(word))?;
    Some((format!("{class}_{precision}"), 1))
}

/// For `f32_32x32x4bf16_1k` or `f32_4x4x4_16b_f16`. These counters are in units of 512 operations.
fn matrix(form: &str) -> Option<(String, u64)> {
    let [m, n, rest] = form.splitn(3, 'x').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (k, inputs) = rest.split_at(rest.find(|c: char| !c.is_numeric())?);
    let [m, n, k] = [m.rsplit('_').next()?, n, k].map(|size| size.parse::<u64>().ok());
    let input = (inputs.split('_')).find(|word| word.starts_with(char::is_alphabetic))?;
    // A small product is done for as many blocks as give each of 64 lanes this many elements of A.
    let (input, per_lane) = match input {
        "f32" | "f64" | "xf32" => (input, 1),
        "bf16" if inputs == "bf16" => (input, 2),
        "fp8" | "bf8" | "f8f6f4" => ("f8", 4),
        _ => (input, 4),
    };
    let operations = 2 * n? * (m? * k?).max(64 * per_lane);
    Some((format!("mfma_mops_{input}"), operations / 512))
}
