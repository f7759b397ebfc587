//! Calculates a kernel's occupancy, with no GPU and no ROCm.
//!
//! ```text
//! cargo run --example occupancy -- --arch gfx90a --vgprs 64 --sgprs 32 --block 256 --shared 0
//! cargo run --example occupancy -- kernels.co saxpy --sweep
//! ```

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Parser;
use rocm_safe::Target;
use rocm_safe::code_object::CodeObject;
use rocm_safe::occupancy::{Calculator, Limiter};

/// Calculates a kernel's occupancy, from a code object or from register counts.
#[derive(Parser)]
struct Options {
    /// A code object or an offload bundle
    #[arg(conflicts_with_all = ["vgprs", "sgprs", "static_shared", "wave", "cu_mode"])]
    file: Option<PathBuf>,
    /// The kernel in FILE; needed if there are several
    kernel: Option<String>,
    /// The GPU, such as gfx90a; with FILE, it chooses among a bundle's entries
    #[arg(long, required_unless_present = "file")]
    arch: Option<Target>,
    /// Vector registers per thread
    #[arg(long, required_unless_present = "file")]
    vgprs: Option<u32>,
    /// Scalar registers per wave
    #[arg(long, default_value_t = 0)]
    sgprs: u32,
    /// Threads per block [default: 256, or the kernel's launch bound if that is less]
    #[arg(long)]
    block: Option<u32>,
    /// Bytes of dynamic shared memory per block
    #[arg(long, default_value_t = 0)]
    shared: usize,
    /// Bytes of static shared memory per block
    #[arg(long, default_value_t = 0)]
    static_shared: usize,
    /// Threads per wave [default: 64 on gfx9, else 32]
    #[arg(long)]
    wave: Option<u32>,
    /// The kernel was compiled with -mcumode
    #[arg(long)]
    cu_mode: bool,
    /// Also draw occupancy against block size
    #[arg(long)]
    sweep: bool,
}

fn from_file(path: &Path, options: &Options) -> Result<(Target, Calculator)> {
    let bytes = std::fs::read(path)?;
    let mut codes = CodeObject::all(&bytes)?;
    if let Some(arch) = &options.arch {
        // `gfx90a` alone also matches code that was built for `gfx90a:xnack-` and the like.
        codes.retain(|code| code.target().processor() == arch.processor());
        if codes.len() != 1 || arch.features().next().is_some() {
            codes = vec![CodeObject::for_target(&bytes, arch)?];
        }
    }
    let [code] = &codes[..] else {
        let targets: Vec<_> = codes.iter().map(|code| code.target().to_string()).collect();
        bail!("choose one of {} with --arch", targets.join(", "));
    };
    let kernel = match (&options.kernel, code.kernels()) {
        (Some(name), _) => code.kernel(name.trim())?,
        (None, [only]) => only,
        (None, []) => bail!("it has no kernel"),
        (None, kernels) => {
            let names: Vec<_> = kernels.iter().map(|kernel| kernel.name()).collect();
            bail!("name one of its kernels: {:?}", names);
        }
    };
    let target = options.arch.as_ref().unwrap_or(code.target());
    Ok((target.clone(), Calculator::for_kernel(target, kernel)?))
}

fn from_counts(options: &Options) -> Result<(Target, Calculator)> {
    let target = options.arch.clone().context("--arch is needed")?;
    let mut calculator = Calculator::new(&target)?
        .with_vgprs(options.vgprs.context("--vgprs is needed")?)
        .with_sgprs(options.sgprs)
        .with_static_shared_bytes(options.static_shared);
    if let Some(wave_size) = options.wave {
        calculator = calculator.with_wave_size(wave_size);
    }
    if options.cu_mode {
        calculator = calculator.with_wgp_mode(false);
    }
    Ok((target, calculator))
}

/// Draws a bar for each block size that is a whole number of waves. A full bar is 100% occupancy.
fn sweep(out: &mut String, calculator: &Calculator, shared: usize) -> Result<()> {
    const WIDTH: usize = 32;
    let (wave, largest) = (calculator.wave_size(), calculator.max_block_size());
    for block in (1..=largest.div_ceil(wave)).map(|waves| largest.min(waves * wave)) {
        let occupancy = calculator.occupancy(block, shared)?;
        let fraction = occupancy.fraction_of_peak();
        let bar = "█".repeat((fraction * WIDTH as f64).ceil() as usize);
        let (blocks, limit) = (occupancy.active_blocks(), occupancy.limited_by());
        let percent = fraction * 100.0;
        writeln!(
            out,
            "{block}\t{bar:·<WIDTH$} {percent:3.0}% {blocks:2} active, limited by {limit}"
        )?;
    }
    Ok(())
}

fn run(options: &Options) -> Result<()> {
    let (target, calculator) = match &options.file {
        Some(path) => from_file(path, options).with_context(|| path.display().to_string())?,
        None => from_counts(options)?,
    };
    let largest = calculator.max_block_size();
    let block = options.block.unwrap_or(largest.min(256));
    let occupancy = calculator.occupancy(block, options.shared)?;

    let mut out = String::new();
    writeln!(out, "arch\t{target}")?;
    writeln!(out, "block\t{block}")?;
    writeln!(out, "active_blocks\t{}", occupancy.active_blocks())?;
    writeln!(out, "limited_by\t{}", occupancy.limited_by())?;
    writeln!(out, "active_waves\t{}", occupancy.active_waves())?;
    writeln!(out, "max_waves\t{}", occupancy.max_waves())?;
    writeln!(out, "fraction_of_peak\t{}", occupancy.fraction_of_peak())?;
    for resource in [Limiter::Vgprs, Limiter::Sgprs, Limiter::SharedMemory] {
        if let Some(excess) = occupancy.excess(resource) {
            writeln!(out, "excess_{resource}\t{excess}")?;
        }
    }
    // The block size does not depend on how many compute units there are.
    let best = calculator.best_block_size(2, options.shared, None)?;
    if best.min_grid_size() > 0 {
        writeln!(out, "best_block\t{}", best.block_size())?;
    }
    writeln!(out, "max_block\t{largest}")?;
    if options.sweep {
        sweep(&mut out, &calculator, options.shared)?;
    }
    Ok(std::io::stdout().write_all(out.as_bytes())?)
}

fn main() -> ExitCode {
    if let Err(error) = run(&Options::parse()) {
        eprintln!("occupancy: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
