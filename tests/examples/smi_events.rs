//! Prints `name<TAB>value` for the named events, or for all that this machine can read.
//!
//! ```text
//! cargo sim run --example smi_events -- temp_current:device=0:sensor=1 energy_count:device=1
//! ```

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use rocm_safe::smi::events::{Event, EventSet, EventTable, Value};

/// Reads GPU telemetry by PAPI's names, in PAPI's units.
#[derive(Parser)]
struct Options {
    /// Events, with or without rocm_smi::: [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Print each event's unit and meaning in place of its value
    #[arg(long)]
    describe: bool,
    /// Print what each GPU lacks, and why
    #[arg(long, conflicts_with_all = ["names", "describe"])]
    omitted: bool,
}

/// A GPU has few counters, so each takes its turn in a set of its own.
fn count(event: &Event) -> rocm_safe::Result<Value> {
    let mut set = EventSet::new([event])?;
    set.start()?;
    set.stop()?;
    Ok(set.read()?.remove(0))
}

fn run(options: &Options) -> Result<()> {
    let table = EventTable::new()?;
    let mut out = io::stdout().lock();
    if options.omitted {
        for (name, why) in table.omitted() {
            writeln!(out, "{name}\t{why}")?;
        }
        return Ok(());
    }
    let events: Vec<&Event> = if options.names.is_empty() {
        table.events().collect()
    } else {
        let named = options.names.iter().map(|name| table.event(name));
        named.collect::<Result<_, _>>()?
    };
    if options.describe {
        for event in events {
            writeln!(
                out,
                "{}\t{}\t{}",
                event.name(),
                event.unit(),
                event.description()
            )?;
        }
        return Ok(());
    }

    let mut set = EventSet::new(events)?;
    let values = set.read_each();
    let mut failures = 0;
    for (event, value) in set.events().iter().zip(values) {
        match if event.is_counter() {
            count(event)
        } else {
            value
        } {
            Ok(value) => writeln!(out, "{}\t{value}", event.name())?,
            Err(error) => {
                eprintln!("error: {error}");
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "{failures} of the events could not be read");
    Ok(())
}

fn main() -> ExitCode {
    let is_closed_pipe = |error: &io::Error| error.kind() == ErrorKind::BrokenPipe;
    match run(&Options::parse()) {
        Err(error) if !error.downcast_ref().is_some_and(is_closed_pipe) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
