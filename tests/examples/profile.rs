//! Profiles a few kernels: calls, time, FLOPs, L2 hit rate and occupancy, with a row for each.
//!
//! Counters need rocprofiler-sdk. On the simulator, `--sdk` supplies an imitation of it:
//!
//! ```text
//! cargo sim --sdk run --example profile
//! cargo sim --sdk run --example profile -- --csv > profile.csv
//! ```

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use rocm_safe::counters::{CounterSet, KernelReading, Preset};
use rocm_safe::hip::{self, Device, Function, LaunchConfig};
use rocm_safe::occupancy::Calculator;
use rocm_safe::system::Gpu;
use rocm_safe::{ProfilerSetup, ResultExt};

/// `NAME` becomes the first kernel's symbol. Every thread has an element, so none checks its index.
const SOURCE: &str = r#"
#define I (blockIdx.x * blockDim.x + threadIdx.x)

extern "C" __global__ void first(float a, const float* x, float* y) __asm__("NAME");
extern "C" __global__ void first(float a, const float* x, float* y) {
    y[I] = a * x[I] + y[I];
}

extern "C" __global__ void polynomial(float a, const float* x, float* y) {
    float sum = a;
    for (int power = 0; power < 8; power++) sum = sum * x[I] + a;
    y[I] = sum;
}

extern "C" __global__ void square(double* z) {
    z[I] *= z[I];
}

extern "C" __global__ void reverse(int stride, float* y) {
    __shared__ float tile[8192];
    tile[threadIdx.x * stride] = y[I];
    __syncthreads();
    y[I] = tile[(blockDim.x - 1 - threadIdx.x) * stride];
}"#;

const ELEMENTS: usize = 4096;
const BLOCK: u32 = 256;
const FLOPS: [Preset; 2] = [Preset::FP32_FLOPS, Preset::FP64_FLOPS];
const HEADINGS: [&str; 7] = [
    "kernel",
    "calls",
    "time_us",
    "flops",
    "l2_hit_percent",
    "occupancy_percent",
    "limiter",
];

/// Runs four kernels on 4096 elements, and prints what each counted.
#[derive(Parser)]
struct Arguments {
    /// Print CSV in place of a table
    #[arg(long)]
    csv: bool,
    /// Count only the kernels whose name has this in it; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    filter: Vec<String>,
    /// The name to give the first kernel
    #[arg(
        long,
        value_name = "NAME",
        default_value = "saxpy",
        allow_hyphen_values = true
    )]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    kernel: String,
    /// The GPU's HIP ordinal
    #[arg(long, default_value_t = 0)]
    device: usize,
}

fn main() -> ExitCode {
    let Err(error) = run(&Arguments::parse()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    let on = |variable| std::env::var_os(variable).is_some();
    if on("ROCM_SIM_ROOT") && !on("ROCM_SAFE_ROCPROFILER_SDK") {
        eprintln!("To use the simulated SDK: cargo sim --sdk run --example profile");
    }
    ExitCode::FAILURE
}

fn run(arguments: &Arguments) -> Result<()> {
    // SAFETY: there is no other thread.
    unsafe { ProfilerSetup::new().kernel_counters().install() }?;
    let device = Device::new(arguments.device)?;
    let index = Gpu::from_hip(device)?.hsa_index()?;
    let index = index.context("HSA does not list the GPU")?;

    // A GPU that lacks a counter still gets the other columns. Every GPU counts waves.
    let mut events = vec![Preset::WAVES.on(index).to_string()];
    let flops = FLOPS.map(|preset| preset.on(index).to_string());
    let cache = ["TCC_HIT", "TCC_MISS"].map(|name| format!("{name}:device={index}"));
    for column in [flops, cache] {
        if CounterSet::new(&column).supported()?.is_some() {
            events.extend(column);
        }
    }
    let mut set = CounterSet::new(events)?.per_kernel();
    for text in &arguments.filter {
        set = set.name_contains(text);
    }

    // Octal escapes allow any name, and stop it from being parsed as source code.
    let escape = |byte| format!("\\{byte:03o}");
    let symbol: String = arguments.kernel.bytes().map(escape).collect();
    let module = device.load_module(hip::compile(
        &SOURCE.replace("NAME", &symbol),
        device.target()?,
    )?)?;
    let [saxpy, polynomial, square, reverse] =
        [&arguments.kernel, "polynomial", "square", "reverse"].map(|name| module.function(name));
    let (saxpy, polynomial, square, reverse) = (saxpy?, polynomial?, square?, reverse?);
    let stream = device.create_stream()?;
    let x = stream.upload(&[0.5_f32; ELEMENTS])?;
    let mut y = stream.upload(&[2.0_f32; ELEMENTS])?;
    let mut z = stream.upload(&[1.0_f64; ELEMENTS])?;
    let config = LaunchConfig::for_elements(ELEMENTS, BLOCK)?;

    // SAFETY: the kernels take these types, and there is an element for each thread.
    let runs = set.measure_in_passes(|| unsafe {
        for _ in 0..3 {
            saxpy.launch(&stream, config, (3.0_f32, &x, &mut y))?;
        }
        polynomial.launch(&stream, config, (3.0_f32, &x, &mut y))?;
        for _ in 0..2 {
            square.launch(&stream, config, (&mut z,))?;
        }
        reverse.launch(&stream, config, (32_i32, &mut y))
    })?;

    let mut rows = vec![HEADINGS.map(String::from)];
    for function in [&saxpy, &polynomial, &square, &reverse] {
        let own: Vec<_> = runs
            .iter()
            .filter(|run| run.name() == function.name())
            .collect();
        if !own.is_empty() {
            rows.push(summary(function, &own)?);
        }
    }
    ensure!(
        rows.len() > 1,
        "no kernel was counted; --filter is {:?}",
        arguments.filter
    );
    match arguments.csv {
        true => write_csv(rows),
        false => write_table(rows),
    }
}

/// One kernel's row. A cell is empty where there is no value.
fn summary(function: &Function, runs: &[&KernelReading]) -> Result<[String; 7]> {
    let total = |counters: &[&str]| {
        let readings = runs.iter().flat_map(|run| run.readings());
        let readings = readings.filter(|reading| counters.contains(&reading.event().counter()));
        readings
            .filter_map(|reading| reading.value().as_f64())
            .reduce(|a, b| a + b)
    };
    let percent = |share: f64| format!("{:.1}", 100.0 * share);
    let time: Option<Duration> = runs.iter().map(|run| run.duration()).sum();
    let flops = total(&FLOPS.map(Preset::name));
    let requests = total(&["TCC_HIT", "TCC_MISS"]).filter(|&requests| requests > 0.0);
    let hits = total(&["TCC_HIT"]).zip(requests);
    let calculator = Calculator::for_kernel(function.device().target()?, function.kernel());
    let occupancy = calculator
        .and_then(|kernel| kernel.occupancy(BLOCK, 0))
        .supported()?;
    let cells = [
        Some(function.name().to_owned()),
        Some(runs.len().to_string()),
        time.map(|time| format!("{:.1}", time.as_secs_f64() * 1e6)),
        flops.map(|flops| flops.to_string()),
        hits.map(|(hits, requests)| percent(hits / requests)),
        occupancy.map(|occupancy| percent(occupancy.fraction_of_peak())),
        occupancy.map(|occupancy| occupancy.limited_by().to_string()),
    ];
    Ok(cells.map(Option::unwrap_or_default))
}

fn write_table(mut rows: Vec<[String; 7]>) -> Result<()> {
    for row in &mut rows {
        row[0] = row[0].replace(char::is_control, "\u{fffd}");
        row.iter_mut()
            .filter(|cell| cell.is_empty())
            .for_each(|cell| cell.push('-'));
    }
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .fold(0, usize::max)
    };
    let mut out = std::io::stdout().lock();
    for [name, numbers @ .., limiter] in &rows {
        write!(out, "{name:<0$}", width(0))?;
        for (column, number) in (1..).zip(numbers) {
            write!(out, "  {number:>0$}", width(column))?;
        }
        writeln!(out, "  {limiter}")?;
    }
    Ok(())
}

fn write_csv(rows: Vec<[String; 7]>) -> Result<()> {
    let mut builder = csv::WriterBuilder::new();
    let builder = builder.quote_style(csv::QuoteStyle::NonNumeric);
    let mut out = builder.from_writer(std::io::stdout().lock());
    for mut row in rows {
        if !stays_text(&row[0]) {
            row[0].insert(0, '\'');
        }
        out.write_record(row)?;
    }
    Ok(out.flush()?)
}

/// Whether a spreadsheet reads this name as text. It would read `=A1` as a formula, and `1e5`,
/// `true` or `dec2` as a value, even in quotes.
fn stays_text(name: &str) -> bool {
    const MONTHS: &str =
        "january february march april may june july august september october november december";
    let name = name.to_lowercase();
    let word = name.trim_end_matches(|c: char| !c.is_alphabetic());
    let is_date =
        word.len() >= 3 && word != name && MONTHS.split(' ').any(|month| month.starts_with(word));
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && !is_date
        && !["true", "false"].contains(&&*name)
}
