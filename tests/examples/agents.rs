//! Lists the CPUs and GPUs of this machine, with their memory and the links between them.
//!
//! ```text
//! cargo sim --node mixed run --example agents
//! ```

use std::fmt::Display;
use std::process::ExitCode;

use clap::Parser;
use rocm_safe::hsa::{self, Agent};
use rocm_safe::{Result, ResultExt};

/// Lists the CPUs and GPUs that the HSA runtime sees.
#[derive(Parser)]
struct Arguments {
    /// List only GPUs, and say why if there is none
    #[arg(long)]
    gpus: bool,
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Result<()> {
    let agents = if arguments.gpus {
        hsa::gpus()?
    } else {
        hsa::agents()?
    };
    for agent in &agents {
        println!(
            "node {}: {:?} {}",
            agent.node_id(),
            agent.kind(),
            agent.name()
        );
        describe(agent)?;
        for other in &agents {
            if let Some(link) = agent.link_to(other)? {
                let (node, kind, distance) = (other.node_id(), link.kind(), link.distance());
                row(
                    "link",
                    format_args!("to node {node}, {kind:?}, distance {distance}"),
                );
            }
        }
    }
    Ok(())
}

fn describe(agent: &Agent) -> Result<()> {
    row("product", agent.product_name());
    row("compute units", agent.compute_units());
    // `supported` turns `NotSupported` into `None`, and leaves other errors as they are.
    if let Some(uuid) = agent.uuid().supported()? {
        row("uuid", uuid);
    }
    if agent.is_gpu() {
        row("pci", agent.pci_address()?);
        row("wave size", agent.wave_size()?);
        row("largest workgroup", agent.limits()?.max_workgroup_size());
    }
    for isa in agent.isas()? {
        row("isa", isa);
    }
    for cache in agent.caches()? {
        row(
            "cache",
            format_args!("L{}, {} KiB", cache.level(), cache.size_bytes() >> 10),
        );
    }
    for pool in agent.memory_pools()? {
        let mut words = vec![
            format!("{:?}", pool.segment()),
            format!("{} KiB", pool.size_bytes() >> 10),
        ];
        words.extend(
            pool.flags()
                .iter_names()
                .map(|(name, _)| name.to_lowercase()),
        );
        row("pool", words.join(", "));
    }
    Ok(())
}

fn row(label: &str, value: impl Display) {
    println!("  {label:<19}{value}");
}
