//! Says how many calls of a buffered device `printf` one launch can make. It needs no ROCm.
//!
//! ```text
//! cargo run --example printf_budget -- --threads 65536 'thread %d is %s\n' 7 ready
//! ```

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use clap::Parser;
use rocm_safe::printf::{Argument, Buffer, Format, Parameter};

/// Sizes the record of a buffered device printf, and counts how many fit one launch.
#[derive(Parser)]
struct Options {
    /// The format, with backslash escapes as for printf(1)
    #[arg(allow_hyphen_values = true)]
    format: OsString,
    /// One value for each conversion; put -- before a string that starts with a hyphen
    #[arg(value_name = "ARG", allow_negative_numbers = true)]
    arguments: Vec<OsString>,
    /// Threads in the launch
    #[arg(long)]
    threads: Option<u64>,
    /// Calls that each thread makes
    #[arg(long, default_value_t = 1, requires = "threads")]
    calls: u64,
    /// The format is not a constant of the kernel
    #[arg(long)]
    run_time: bool,
}

/// Whether printf(1) would take this for a number.
fn is_number(text: &str, float: bool) -> bool {
    let text = text.trim().to_ascii_lowercase();
    let digits = text.strip_prefix(['-', '+']).unwrap_or(&text);
    match digits.strip_prefix("0x") {
        Some(hex) => float || u64::from_str_radix(hex, 16).is_ok(),
        None if text.is_empty() || text.starts_with(['\'', '"']) => true,
        None if float => text.parse::<f64>().is_ok(),
        None => digits.parse::<u64>().is_ok(),
    }
}

fn record_bytes(format: &[u8], options: &Options) -> Result<usize> {
    let mut format = Format::parse(format)?;
    if options.run_time {
        format = format.at_run_time();
    }
    let mut parameters = format.parameters();
    let mut arguments = Vec::new();
    for (number, value) in (1..).zip(&options.arguments) {
        let parameter = parameters.next();
        if let Some(kind @ (Parameter::Integer | Parameter::Float)) = parameter {
            let float = kind == Parameter::Float;
            ensure!(
                is_number(&value.to_string_lossy(), float),
                "argument {number}, {value:?}, is not {}",
                if float { "a number" } else { "an integer" }
            );
        }
        arguments.push(match parameter {
            Some(Parameter::String) => Argument::String(value.len()),
            _ => Argument::Scalar,
        });
    }
    Ok(format.record_bytes(&arguments)?)
}

fn run(options: &Options) -> Result<()> {
    let typed = options.format.as_encoded_bytes();
    let format = smashquote::unescape_bytes(typed)
        .map_err(|error| anyhow!("the format has a bad escape: {error}"))?;
    // If the format is invalid, report the position in the text as typed, before escapes were
    // decoded.
    let record = record_bytes(&format, options)
        .map_err(|error| record_bytes(typed, options).err().unwrap_or(error))?;
    let buffer = Buffer::default();
    let budget = options
        .threads
        .map(|threads| buffer.budget(record, threads, options.calls));
    let budget = budget.transpose()?;

    let mut out = std::io::stdout().lock();
    writeln!(out, "record_bytes\t{record}")?;
    writeln!(out, "capacity\t{}", buffer.capacity(record)?)?;
    writeln!(out, "buffer_bytes\t{}", buffer.bytes())?;
    writeln!(out, "usable_bytes\t{}", buffer.usable_bytes())?;
    if let Some(budget) = budget {
        writeln!(out, "succeeded\t{}", budget.succeeded())?;
        writeln!(out, "dropped\t{}", budget.dropped())?;
        writeln!(out, "calls_per_thread\t{}", budget.max_calls_per_thread())?;
    }
    Ok(())
}

fn main() -> ExitCode {
    if let Err(error) = run(&Options::parse()) {
        eprintln!("printf_budget: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
