//! Shows a live table of all GPUs and their processes, or prints one line of JSON for each GPU and
//! round. It leaves a sleeping GPU asleep.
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
use rocm_safe::smi::{self, GpuState, ProcessUsage, Snapshot, Violations};
use rocm_safe::units::{Bytes, Percent};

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

const PROCESS_HEADINGS: [&str; 6] = ["GPU", "PID", "Process", "Busy", "VRAM", "GTT"];

fn cell(reading: Option<impl Display>) -> String {
    reading.map_or("-".to_owned(), |reading| reading.to_string())
}

fn memory(bytes: Bytes) -> String {
    format!("{bytes:.1}")
}

/// A process, and how busy it has kept its GPU since the last round.
type Busy<'a> = (&'a ProcessUsage, Option<Percent>);

fn process_cells((usage, busy): &Busy) -> [String; 6] {
    // A process names itself, and must not get to control the terminal.
    let show = |c: char| {
        if c.is_control() {
            c.escape_default().to_string()
        } else {
            c.into()
        }
    };
    [
        usage.device().index().to_string(),
        usage.pid().to_string(),
        cell(
            usage
                .name()
                .map(|name| name.chars().map(show).collect::<String>()),
        ),
        cell(*busy),
        cell(usage.vram().map(memory)),
        cell(usage.gtt().map(memory)),
    ]
}

fn cells(gpu: &Snapshot) -> [String; 12] {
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

fn table<const N: usize>(
    out: &mut impl Write,
    headings: [&str; N],
    body: impl Iterator<Item = [String; N]>,
) -> Result<()> {
    let mut rows = vec![headings.map(str::to_owned)];
    rows.extend(body);
    for row in &rows {
        for (column, cell) in row.iter().enumerate() {
            let widths = rows.iter().map(|row| row[column].chars().count());
            write!(out, "{cell:>0$}", widths.max().unwrap_or(0) + 2)?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// A GPU names the limits that hold it back, or counts them, or does neither.
fn limits(gpu: &Snapshot, earlier: &mut Option<Violations>) -> Vec<String> {
    let named = gpu
        .throttling()
        .into_iter()
        .flat_map(|throttling| throttling.reasons());
    let mut limits: Vec<String> = named.map(|reason| reason.to_string()).collect();
    let before = std::mem::replace(earlier, gpu.device().violations().ok());
    if let (Some(now), Some(before)) = (earlier, before) {
        for &(limit, _) in now.counts() {
            let share = now
                .share_since(&before, limit)
                .filter(|share| share.percent() > 0);
            limits.extend(share.map(|share| format!("{limit} ({share} of the time)")));
        }
    }
    limits
}

fn screen(
    out: &mut impl Write,
    gpus: &[Snapshot],
    violations: &mut [Option<Violations>],
    processes: &[Busy],
) -> Result<()> {
    table(out, HEADINGS, gpus.iter().map(cells))?;
    for (gpu, earlier) in gpus.iter().zip(violations) {
        let limits = limits(gpu, earlier);
        if !limits.is_empty() {
            writeln!(
                out,
                "{} is throttled by {}",
                gpu.device(),
                limits.join(", ")
            )?;
        }
        match gpu.state() {
            GpuState::Active => gpu
                .failures()
                .iter()
                .try_for_each(|failure| writeln!(out, "{failure}"))?,
            state => writeln!(out, "{} is {state}", gpu.device())?,
        }
    }
    if !processes.is_empty() {
        writeln!(out)?;
        table(out, PROCESS_HEADINGS, processes.iter().map(process_cells))?;
    }
    Ok(())
}

fn json_lines(out: &mut impl Write, gpus: &[Snapshot], processes: &[Busy]) -> Result<()> {
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64();
    for gpu in gpus {
        let mut line = serde_json::to_value(gpu)?;
        line["unix_time"] = now.into();
        let mut own = Vec::new();
        for (usage, busy) in processes
            .iter()
            .filter(|(usage, _)| usage.device() == gpu.device())
        {
            let mut process = serde_json::to_value(usage)?;
            process["busy"] = serde_json::to_value(busy)?;
            own.push(process);
        }
        line["processes"] = own.into();
        writeln!(out, "{line}")?;
    }
    Ok(())
}

fn run(options: &Options) -> Result<()> {
    let devices = smi::devices()?;
    let mut out = io::stdout().lock();
    let (mut usages, mut violations) = (Vec::new(), vec![None; devices.len()]);
    for round in 0..options.count.unwrap_or(u64::MAX) {
        if round > 0 {
            std::thread::sleep(options.interval);
        }
        let gpus: Vec<Snapshot> = devices.iter().map(|gpu| gpu.snapshot()).collect();
        let earlier = std::mem::replace(&mut usages, smi::process_usage()?);
        let busy = |now: &ProcessUsage| {
            let timed = earlier.iter().find_map(|earlier| now.busy_since(earlier));
            timed.or(now.occupancy().filter(|_| now.has_compute_queue()))
        };
        let processes: Vec<Busy> = usages.iter().map(|usage| (usage, busy(usage))).collect();
        if options.json {
            json_lines(&mut out, &gpus, &processes)?;
            continue;
        }
        if out.is_terminal() && options.count != Some(1) {
            // Go to the top of the screen, and clear it.
            write!(out, "\x1b[H\x1b[J")?;
        }
        screen(&mut out, &gpus, &mut violations, &processes)?;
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
