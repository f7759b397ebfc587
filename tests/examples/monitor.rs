//! Shows a live table of all GPUs, or prints one line of JSON for each GPU and round.
//!
//! ```text
//! cargo sim --node mixed run --example monitor -- --count 3
//! ```

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use clap::Parser;
use rocm_safe::smi::{self, Snapshot};

/// Watches every AMD GPU. A dash, or null in JSON, is a reading that the GPU does not give.
#[derive(Parser)]
struct Options {
    /// Print JSON lines in place of the table
    #[arg(long)]
    json: bool,
    /// Seconds between rounds
    #[arg(long, default_value = "1", value_parser = seconds)]
    interval: Duration,
    /// Stop after this many rounds [default: never]
    #[arg(long)]
    count: Option<u64>,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.trim().parse()?)?)
}

const HEADINGS: [&str; 12] = [
    "GPU",
    "Name",
    "Address",
    "Busy",
    "Junction",
    "Power",
    "Cap",
    "Clock",
    "Mem clock",
    "VRAM used",
    "VRAM",
    "Fan",
];

fn cells(gpu: &Snapshot) -> [String; 12] {
    fn cell(reading: Option<impl Display>) -> String {
        reading.map_or("-".to_owned(), |reading| reading.to_string())
    }
    let memory = |bytes| format!("{bytes:.1}");
    [
        gpu.device().index().to_string(),
        cell(gpu.name()),
        cell(gpu.pci_address()),
        cell(gpu.utilization()),
        cell(gpu.junction_temperature()),
        cell(gpu.power().map(|draw| format!("{:.0}", draw.power()))),
        cell(gpu.power_cap()),
        cell(gpu.system_clock()),
        cell(gpu.memory_clock()),
        cell(gpu.vram_used().map(memory)),
        cell(gpu.vram_total().map(memory)),
        cell(gpu.fan_rpm()),
    ]
}

fn table(out: &mut impl Write, gpus: &[Snapshot]) -> Result<()> {
    let mut rows = vec![HEADINGS.map(str::to_owned)];
    rows.extend(gpus.iter().map(cells));
    for row in &rows {
        for (column, cell) in row.iter().enumerate() {
            let widths = rows.iter().map(|row| row[column].chars().count());
            write!(out, "{cell:>0$}", widths.max().unwrap_or(0) + 2)?;
        }
        writeln!(out)?;
    }
    for failure in gpus.iter().flat_map(Snapshot::failures) {
        writeln!(out, "{failure}")?;
    }
    Ok(())
}

fn json_lines(out: &mut impl Write, gpus: &[Snapshot]) -> Result<()> {
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64();
    for gpu in gpus {
        let mut line = serde_json::to_value(gpu)?;
        line["unix_time"] = now.into();
        writeln!(out, "{line}")?;
    }
    Ok(())
}

fn run(options: &Options) -> Result<()> {
    let devices = smi::devices()?;
    let mut out = io::stdout().lock();
    for round in 0..options.count.unwrap_or(u64::MAX) {
        if round > 0 {
            std::thread::sleep(options.interval);
        }
        let gpus: Vec<Snapshot> = devices.iter().map(|gpu| gpu.snapshot()).collect();
        if options.json {
            json_lines(&mut out, &gpus)?;
            continue;
        }
        if out.is_terminal() && options.count != Some(1) {
            // Go to the top of the screen, and clear it.
            write!(out, "\x1b[H\x1b[J")?;
        }
        table(&mut out, &gpus)?;
    }
    Ok(())
}

fn main() -> ExitCode {
    if let Err(error) = run(&Options::parse()) {
        // A reader such as `head` may leave first.
        if error.downcast_ref().map(io::Error::kind) != Some(ErrorKind::BrokenPipe) {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
