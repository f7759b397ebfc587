//! Serves every GPU's readings to Prometheus.
//!
//! ```text
//! cargo sim --node mi300x run --example exporter -- --once
//! ```

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Parser;
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TEXT_FORMAT, TextEncoder};
use rocm_safe::smi::{
    self, Device, GpuState, ProcessUsage, Snapshot, ThrottleReason, XgmiLinkStatus,
};
use rocm_safe::units::{Bytes, Percent};
use tiny_http::{Header, Response, Server};

/// Serves Prometheus metrics at /metrics. A reading that a GPU does not give has no sample.
#[derive(Parser)]
struct Options {
    /// The address to serve on. Port 0 takes any that is free
    #[arg(long, default_value = "127.0.0.1:9400")]
    listen: SocketAddr,
    /// Print the metrics once, and end
    #[arg(long)]
    once: bool,
}

/// A metric's name, less `amdgpu_`, and its help. A name that ends in `_total` is a counter's.
type Metric = (&'static str, &'static str);
type Label<'a> = (&'static str, &'a str);

/// The samples of one scrape. Each starts empty, so that nothing stale is served.
#[derive(Default)]
struct Scrape {
    registry: Registry,
    gauges: HashMap<&'static str, GaugeVec>,
    counters: HashMap<&'static str, CounterVec>,
    /// The labels of the GPU that is being read.
    gpu: [String; 2],
}

impl Scrape {
    fn add(&mut self, (name, help): Metric, labels: &[Label], value: Option<f64>) -> Result<()> {
        let Some(value) = value else { return Ok(()) };
        let own = [("gpu", &*self.gpu[0]), ("pci_address", &self.gpu[1])];
        let (keys, values): (Vec<_>, Vec<_>) = own.iter().chain(labels).copied().unzip();
        let options = Opts::new(name, help).namespace("amdgpu");
        if name.ends_with("_total") {
            if !self.counters.contains_key(name) {
                let family = CounterVec::new(options, &keys)?;
                self.registry.register(Box::new(family.clone()))?;
                self.counters.insert(name, family);
            }
            self.counters[name]
                .get_metric_with_label_values(&values)?
                .inc_by(value);
        } else {
            if !self.gauges.contains_key(name) {
                let family = GaugeVec::new(options, &keys)?;
                self.registry.register(Box::new(family.clone()))?;
                self.gauges.insert(name, family);
            }
            self.gauges[name]
                .get_metric_with_label_values(&values)?
                .set(value);
        }
        Ok(())
    }

    /// One sample for each value of the label `key`.
    fn add_each(
        &mut self,
        metric: Metric,
        key: &'static str,
        samples: &[(&str, Option<f64>)],
    ) -> Result<()> {
        samples
            .iter()
            .try_for_each(|&(label, value)| self.add(metric, &[(key, label)], value))
    }

    /// What a partition has to itself.
    fn device(&mut self, gpu: &Snapshot) -> Result<()> {
        for &state in GpuState::ALL {
            let metric = ("state", "1 for the state that the GPU is in");
            self.add(
                metric,
                &[("state", state.name())],
                flag(state == gpu.state()),
            )?;
        }
        let metric = (
            "failed_readings",
            "Readings that the GPU has, but that failed in this scrape",
        );
        let failed = (gpu.state() == GpuState::Active).then_some(gpu.failures().len() as f64);
        self.add(metric, &[], failed)?;
        let loads = [
            ("gfx", gpu.utilization().map(ratio)),
            ("video", gpu.device().video_utilization().ok().map(ratio)),
        ];
        self.add_each(BUSY, "engine", &loads)?;
        self.add(
            MEMORY_USED,
            &[("memory", "vram")],
            gpu.vram_used().map(bytes),
        )?;
        self.add(
            MEMORY_SIZE,
            &[("memory", "vram")],
            gpu.vram_total().map(bytes),
        )
    }

    /// What the partitions of a chip share, and so must be counted once.
    fn chip(&mut self, gpu: &Snapshot) -> Result<()> {
        self.add(
            BUSY,
            &[("engine", "memory")],
            gpu.memory_utilization().map(ratio),
        )?;
        self.add(MEMORY_USED, &[("memory", "gtt")], gpu.gtt_used().map(bytes))?;
        self.add(
            MEMORY_SIZE,
            &[("memory", "gtt")],
            gpu.gtt_total().map(bytes),
        )?;
        let heat = [
            ("edge", gpu.edge_temperature()),
            ("junction", gpu.junction_temperature()),
            ("memory", gpu.memory_temperature()),
        ];
        let heat = heat.map(|(sensor, heat)| (sensor, heat.map(|heat| heat.celsius())));
        self.add_each(("temperature_celsius", "Temperature"), "sensor", &heat)?;
        let clocks = [
            ("system", gpu.system_clock()),
            ("memory", gpu.memory_clock()),
        ];
        let clocks = clocks.map(|(clock, rate)| (clock, rate.map(|rate| rate.hertz() as f64)));
        self.add_each(("clock_hertz", "Frequency of a clock"), "clock", &clocks)?;
        let link = gpu.pcie_link();
        for (metric, value) in [
            (
                ("power_watts", "Power drawn"),
                gpu.power().map(|draw| draw.power().watts()),
            ),
            (
                ("power_cap_watts", "Limit on the power"),
                gpu.power_cap().map(|cap| cap.watts()),
            ),
            (
                ("energy_joules_total", "Energy used"),
                gpu.energy().map(|used| used.joules()),
            ),
            (
                ("voltage_volts", "Voltage of the compute units"),
                gpu.voltage().map(|v| v.volts()),
            ),
            (
                ("fan_revolutions_per_second", "Speed of the fan"),
                gpu.fan_rpm().map(|speed| f64::from(speed.rpm()) / 60.0),
            ),
            (
                ("pcie_lanes", "PCIe lanes in use"),
                link.map(|link| link.lanes().into()),
            ),
            (
                ("pcie_transfers_per_second", "Rate of each PCIe lane"),
                link.map(|link| link.rate().transfers_per_second() as f64),
            ),
            (
                ("pcie_replays_total", "PCIe packets sent again"),
                gpu.pcie_replays().map(|count| count as f64),
            ),
        ] {
            self.add(metric, &[], value)?;
        }
        if let Some(counts) = gpu.ecc_counts() {
            let kinds = [
                ("correctable", Some(counts.correctable() as f64)),
                ("uncorrectable", Some(counts.uncorrectable() as f64)),
                ("deferred", counts.deferred().map(|count| count as f64)),
            ];
            self.add_each(("ecc_errors_total", "Memory errors"), "kind", &kinds)?;
        }
        for (link, status) in gpu
            .device()
            .xgmi_links()
            .unwrap_or_default()
            .into_iter()
            .enumerate()
        {
            let is_up =
                flag(status == XgmiLinkStatus::Up).filter(|_| status != XgmiLinkStatus::Disabled);
            self.add(
                ("xgmi_link_up", "1 if the link works"),
                &[("link", &link.to_string())],
                is_up,
            )?;
        }
        self.throttling(gpu)
    }

    fn throttling(&mut self, gpu: &Snapshot) -> Result<()> {
        if let Some(throttling) = gpu.throttling() {
            for reason in ThrottleReason::ALL {
                let metric = ("throttled", "1 while this limit holds the GPU back");
                self.add(
                    metric,
                    &[("reason", reason.name())],
                    flag(throttling.reasons().contains(reason)),
                )?;
            }
        }
        if let Ok(violations) = gpu.device().violations() {
            let metric = (
                "violation_samples_total",
                "Times that the firmware has checked its limits",
            );
            self.add(metric, &[], violations.samples().map(f64::from))?;
            for &(limit, count) in violations.counts() {
                let metric = ("violations_total", "Times that it found this limit reached");
                self.add(metric, &[("limit", limit.name())], Some(count.into()))?;
            }
        }
        Ok(())
    }

    fn process(&mut self, usage: &ProcessUsage) -> Result<()> {
        let pid = usage.pid().to_string();
        let [pid, name] = [("pid", &*pid), ("name", usage.name().unwrap_or_default())];
        for (memory, held) in [("vram", usage.vram()), ("gtt", usage.gtt())] {
            let metric = ("process_memory_bytes", "Memory that a process holds");
            self.add(metric, &[pid, name, ("memory", memory)], held.map(bytes))?;
        }
        for (engine, time) in usage.engine_times() {
            let metric = (
                "process_busy_seconds_total",
                "Time that a process has kept an engine busy",
            );
            self.add(
                metric,
                &[pid, name, ("engine", engine.name())],
                Some(time.as_secs_f64()),
            )?;
        }
        let metric = (
            "process_occupancy_ratio",
            "Share of the compute units that a process fills",
        );
        self.add(metric, &[pid, name], usage.occupancy().map(ratio))
    }
}

const BUSY: Metric = ("busy_ratio", "Share of the time that an engine is busy");
const MEMORY_USED: Metric = ("memory_used_bytes", "Memory in use");
const MEMORY_SIZE: Metric = ("memory_size_bytes", "Size of the memory");

fn ratio(share: Percent) -> f64 {
    f64::from(share.percent()) / 100.0
}

fn bytes(size: Bytes) -> f64 {
    size.bytes() as f64
}

fn flag(is_set: bool) -> Option<f64> {
    Some(u8::from(is_set).into())
}

/// What a GPU is. Each part is kept once known, so that labels hold while it sleeps or is lost.
#[derive(Default)]
struct Identity {
    name: String,
    unique_id: String,
    partition: String,
    mode: String,
    parent: String,
}

impl Identity {
    fn learn(&mut self, gpu: &Snapshot) {
        if let Some(name) = gpu.name() {
            self.name = name.to_owned();
        }
        if let Some(id) = gpu.unique_id() {
            self.unique_id = format!("{id:016x}");
        }
        if let Some(partition) = gpu.partition() {
            self.partition = partition.id().to_string();
            self.mode = partition.mode().to_string();
            self.parent = partition.parent().to_string();
        }
    }
}

fn scrape(gpus: &mut [(Device, Identity)]) -> Result<String> {
    let (mut scrape, processes) = (Scrape::default(), smi::process_usage()?);
    let mut chips = HashSet::new();
    for (device, identity) in gpus {
        let gpu = device.snapshot();
        identity.learn(&gpu);
        let address = gpu.pci_address().map(|address| address.to_string());
        scrape.gpu = [device.index().to_string(), address.unwrap_or_default()];
        let labels = [
            ("name", &*identity.name),
            ("unique_id", &identity.unique_id),
            ("partition", &identity.partition),
            ("partition_mode", &identity.mode),
            ("parent", &identity.parent),
        ];
        scrape.add(("info", "What the GPU is"), &labels, Some(1.0))?;
        scrape.device(&gpu)?;
        // By the address, which is known even when the mode is not. Whole GPUs can share a slot too.
        let slot = gpu
            .pci_address()
            .map(|at| (at.domain(), at.bus(), at.device()));
        if chips.insert(slot) || !device.partition_id().is_ok_and(|id| id > 0) {
            scrape.chip(&gpu)?;
        }
        for usage in processes.iter().filter(|usage| usage.device() == *device) {
            scrape.process(usage)?;
        }
    }
    Ok(TextEncoder::new().encode_to_string(&scrape.registry.gather())?)
}

fn run(options: &Options) -> Result<()> {
    let devices = smi::devices()?.into_iter();
    let mut gpus: Vec<_> = devices
        .map(|device| (device, Identity::default()))
        .collect();
    if options.once {
        return Ok(io::stdout().write_all(scrape(&mut gpus)?.as_bytes())?);
    }
    let server = Server::http(options.listen).map_err(|cause| {
        anyhow!(
            "cannot listen on {}: {cause}. Choose another with --listen",
            options.listen
        )
    })?;
    writeln!(io::stdout(), "http://{}/metrics", server.server_addr())?;
    let content_type = format!("{TEXT_FORMAT}; charset=utf-8");
    let content_type =
        Header::from_bytes("Content-Type", content_type).map_err(|()| anyhow!("a bad header"))?;
    loop {
        let request = server.recv()?;
        let is_metrics = request.url().split('?').next() == Some("/metrics");
        let response = match is_metrics.then(|| scrape(&mut gpus)) {
            Some(Ok(text)) => Response::from_string(text).with_header(content_type.clone()),
            Some(Err(error)) => Response::from_string(format!("{error}\n")).with_status_code(500),
            None => Response::from_string("The metrics are at /metrics\n").with_status_code(404),
        };
        // A client that stalls or hangs up must not keep the next one waiting.
        _ = std::thread::Builder::new().spawn(|| request.respond(response));
    }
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
