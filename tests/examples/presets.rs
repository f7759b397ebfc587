//! Lists the counter presets of every GPU, as `papi_avail` would.
//!
//! ```text
//! cargo sim --node mixed run --example presets -- --available
//! ```

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use rocm_safe::{ProfilerSetup, counters};

/// Prints a row for each preset and GPU: the event, yes or no, and what it counts.
#[derive(Parser)]
struct Arguments {
    /// List only the presets that a GPU has
    #[arg(long)]
    available: bool,
    /// Add a column with the formula, or with the reason why the preset is unavailable
    #[arg(long)]
    details: bool,
    /// List this GPU's native counters instead, which needs rocprofiler-sdk
    #[arg(long, value_name = "DEVICE", conflicts_with_all = ["available", "details"])]
    native: Option<usize>,
}

fn main() -> ExitCode {
    match rows(&Arguments::parse()) {
        // A reader that has seen enough, such as `head`, may close the pipe.
        Ok(rows) => match writeln!(io::stdout(), "{}", rows.join("\n")) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => fail(error),
            _ => ExitCode::SUCCESS,
        },
        Err(error) => fail(error),
    }
}

fn fail(error: impl std::error::Error) -> ExitCode {
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn rows(arguments: &Arguments) -> rocm_safe::Result<Vec<String>> {
    // This loads the SDK if there is one, so that availability follows the SDK's list of counters.
    // SAFETY: there is no other thread.
    unsafe { ProfilerSetup::new().install() }?;

    if let Some(device) = arguments.native {
        let natives = counters::native_counters(device)?.into_iter();
        let row = |native: counters::NativeCounter| {
            let (name, instances) = (native.name(), native.instances());
            let words: Vec<&str> = native.description().split_whitespace().collect();
            format!("{name}:device={device}\t{instances}\t{}", words.join(" "))
        };
        return Ok(natives.map(row).collect());
    }

    let listed = match arguments.available {
        true => counters::available_presets()?,
        false => counters::presets()?,
    };
    let row = |row: &counters::Availability| {
        let answer = if row.is_available() { "yes" } else { "no" };
        let mut line = format!("{}\t{answer}\t{}", row.event(), row.preset().description());
        if arguments.details {
            let why_not = row.why_not().map(|absence| absence.why().to_owned());
            let detail = why_not.or_else(|| row.preset().formula());
            line.extend(detail.map(|detail| format!("\t{detail}")));
        }
        line
    };
    Ok(listed.iter().map(row).collect())
}
