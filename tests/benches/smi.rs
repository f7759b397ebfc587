//! What an event set and the event table cost, against the raw calls of rocm_smi, and how the cost
//! of a snapshot grows with the number of GPUs.
//!
//! The raw side makes each call once, however many events it serves, and makes no call that fails.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::hint::black_box;
use std::mem::MaybeUninit;

use anyhow::{Result, ensure};
use clap::Parser;
use harness::bench::{ratio, report, time};
use rocm_safe::smi::events::{Event, EventTable};
use rocm_safe::smi::{
    self, Backend, Clock, EccBlock, FirmwareBlock, MemoryKind, TemperatureMetric,
};
use rocm_smi_sys::*;

#[derive(Parser)]
struct Options {
    /// Measure only the table, and report it under this name
    #[arg(long)]
    only_table: Option<String>,
    /// Print only the cost of a snapshot of every GPU, in reads of one file
    #[arg(long)]
    only_snapshots: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// A call that writes to the room that it is given.
type Call = Box<dyn Fn(*mut u64) -> Result<rsmi_status_t, MissingSymbol>>;

/// The place in `all` of the one whose name is `name`.
fn place<T: ToString>(all: &[T], name: &str) -> u32 {
    all.iter()
        .position(|one| one.to_string() == name)
        .expect("a known name") as u32
}

/// The call behind an event, with a key that is the same for the same call. Building the table
/// neither reads throughput nor keeps a counter, so they have none.
fn raw_call(smi: &'static RocmSmi, event: &Event) -> Option<(String, Call)> {
    let gpu = event.device().map_or(0, |device| device.index() as u32);
    let name = event.name().split(':').next()?;
    let suffix = |prefix: &str| &name[prefix.len()..];
    let value = event.name().rsplit('=').next()?;
    let number: u32 = value.parse().unwrap_or(0);
    let is_v5 = !smi.has("rsmi_dev_activity_metric_get");
    macro_rules! call {
        ($function:ident($($argument:expr),*), [$($output:literal),*] $(, $last:expr)?) => {{
            let arguments = ($($argument,)*);
            let key = format!("{}{arguments:?}", stringify!($function));
            // SAFETY: the arguments are in range, and the room is more than any output needs.
            let call = move |out: *mut u64| unsafe { smi.$function($($argument,)* $(out.add($output).cast(),)* $($last)?) };
            Some((key, Box::new(call) as Call))
        }};
    }
    match name {
        "NUMDevices" => call!(rsmi_num_monitor_devices(), [0]),
        "rsmi_version" => call!(rsmi_version_get(), [0]),
        "driver_version_str" => call!(rsmi_version_str_get(rsmi_sw_component_t(0)), [0], 256),
        "device_name" => call!(rsmi_dev_name_get(gpu), [0], 256),
        "device_brand" => call!(rsmi_dev_brand_get(gpu), [0], 256),
        "device_serial_number" => call!(rsmi_dev_serial_number_get(gpu), [0], 256),
        "device_subsystem_name" => call!(rsmi_dev_subsystem_name_get(gpu), [0], 256),
        "vendor_name" => call!(rsmi_dev_vendor_name_get(gpu), [0], 256),
        "vbios_version" => call!(rsmi_dev_vbios_version_get(gpu), [0], 256),
        "device_id" => call!(rsmi_dev_id_get(gpu), [0]),
        "vendor_id" => call!(rsmi_dev_vendor_id_get(gpu), [0]),
        "subsystem_id" => call!(rsmi_dev_subsystem_id_get(gpu), [0]),
        "subsystem_vendor_id" => call!(rsmi_dev_subsystem_vendor_id_get(gpu), [0]),
        "unique_id" => call!(rsmi_dev_unique_id_get(gpu), [0]),
        "pci_id" => call!(rsmi_dev_pci_id_get(gpu), [0]),
        "drm_render_minor" => call!(rsmi_dev_drm_render_minor_get(gpu), [0]),
        "firmware_version" => {
            let block = place(FirmwareBlock::ALL, value);
            let block = rsmi_fw_block_t(if is_v5 && block > 8 { block - 2 } else { block });
            call!(rsmi_dev_firmware_version_get(gpu, block), [0])
        }
        "fan_rpms" => call!(rsmi_dev_fan_rpms_get(gpu, 0), [0]),
        "fan_speed" => call!(rsmi_dev_fan_speed_get(gpu, 0), [0]),
        "fan_speed_max" => call!(rsmi_dev_fan_speed_max_get(gpu, 0), [0]),
        "power_average" => call!(rsmi_dev_power_ave_get(gpu, 0), [0]),
        "current_socket_power" => call!(rsmi_dev_current_socket_power_get(gpu), [0]),
        "power_cap" => call!(rsmi_dev_power_cap_get(gpu, 0), [0]),
        "power_cap_range_min" | "power_cap_range_max" => {
            call!(rsmi_dev_power_cap_range_get(gpu, 0), [0, 1])
        }
        "energy_count" => call!(rsmi_dev_gpu_metrics_info_get(gpu), [0]),
        "temp_current" if number >= 3 => call!(rsmi_dev_gpu_metrics_info_get(gpu), [0]),
        "busy_percent" => call!(rsmi_dev_busy_percent_get(gpu), [0]),
        "memory_busy_percent" => call!(rsmi_dev_memory_busy_percent_get(gpu), [0]),
        "overdrive_level" => call!(rsmi_dev_overdrive_level_get(gpu), [0]),
        "perf_level" => call!(rsmi_dev_perf_level_get(gpu), [0]),
        "power_profiler_presets" => call!(rsmi_dev_power_profile_presets_get(gpu, 0), [0]),
        "ecc_enabled_get" | "ecc_status" => call!(rsmi_dev_ecc_enabled_get(gpu), [0]),
        "ecc_count_correctable" | "ecc_count_uncorrectable" => {
            let block = rsmi_gpu_block_t(1 << place(EccBlock::ALL, value));
            call!(rsmi_dev_ecc_count_get(gpu, block), [0])
        }
        "pci_bandwidth_rate" => call!(rsmi_dev_pci_bandwidth_get(gpu), [0]),
        "pci_replay_counter" => call!(rsmi_dev_pci_replay_counter_get(gpu), [0]),
        "min_xgmi_internode_bw" | "max_xgmi_internode_bw" => {
            call!(rsmi_minmax_bandwidth_get(gpu, number), [0, 1])
        }
        _ if name.starts_with("temp_") => {
            let metric = rsmi_temperature_metric_t(place(TemperatureMetric::ALL, suffix("temp_")));
            call!(rsmi_dev_temp_metric_get(gpu, number, metric), [0])
        }
        _ if name.starts_with("gpu_clk_freq_") => {
            let clock = rsmi_clk_type_t(place(Clock::ALL, suffix("gpu_clk_freq_")));
            call!(rsmi_dev_gpu_clk_freq_get(gpu, clock), [0])
        }
        _ if name.starts_with("mem_") => {
            let pool = rsmi_memory_type_t(place(MemoryKind::ALL, suffix("mem_total_")));
            if name.starts_with("mem_total_") {
                call!(rsmi_dev_memory_total_get(gpu, pool), [0])
            } else {
                call!(rsmi_dev_memory_usage_get(gpu, pool), [0])
            }
        }
        _ if name.starts_with("pci_") || event.is_counter() => None,
        _ => panic!("{name} has no raw call here"),
    }
}

/// One raw reading of these events, GPU by GPU.
fn raw_reading(events: &mut dyn Iterator<Item = &Event>) -> Result<impl Fn() + use<>> {
    let smi = load()?;
    let keyed = |event: &Event| {
        raw_call(smi, event).map(|(key, call)| ((event.device().map(|gpu| gpu.index()), key), call))
    };
    let calls: BTreeMap<_, _> = events.filter_map(keyed).collect();
    let calls: Vec<Call> = calls.into_values().collect();
    Ok(move || {
        let mut room = MaybeUninit::<[u64; 2048]>::uninit();
        for call in &calls {
            assert_eq!(
                call(room.as_mut_ptr().cast()),
                Ok(rsmi_status_t::RSMI_STATUS_SUCCESS)
            );
        }
    })
}

/// Twenty events that share no call, and none of them a costly one.
fn read_ratio(table: &EventTable) -> Result<f64> {
    let names = [
        "temp_current:sensor=1",
        "temp_current:sensor=2",
        "temp_critical:sensor=1",
        "busy_percent",
        "memory_busy_percent",
        "mem_usage_VRAM",
        "power_cap:sensor=0",
        "pci_replay_counter",
        "gpu_clk_freq_Memory:current",
        "perf_level",
    ];
    let names = [0, 1].map(|gpu| names.map(|name| format!("{name}:device={gpu}")));
    let mut set = table.event_set(names.as_flattened())?;
    let raw = raw_reading(&mut set.events().iter())?;
    set.start()?;
    let mut ours = || drop(black_box(set.read().expect("every event reads")));
    Ok(ratio(2001, || time(1, &mut ours), || time(1, &raw)))
}

fn table_ratio(table: &EventTable) -> Result<f64> {
    let raw = raw_reading(&mut table.events())?;
    let ours = || drop(black_box(EventTable::new().expect("it was built before")));
    let rounds = 41.max(600 / smi::devices()?.len());
    Ok(ratio(rounds, || time(1, ours), || time(1, &raw)))
}

/// Each node needs a process of its own. Measuring against the same work in both cancels the load
/// of the machine.
fn snapshot_cost() -> Result<f64> {
    let all = || smi::devices().expect("it has GPUs").into_iter();
    let ours = || all().for_each(|gpu| drop(black_box(gpu.snapshot())));
    let path = "/sys/class/drm/renderD128/device/vendor";
    let unit = || drop(black_box(std::fs::read(path)));
    let reads = 40 * smi::devices()?.len();
    Ok(ratio(101, || time(1, ours), || time(reads, unit)) * reads as f64)
}

fn snapshot_ratio(program: &OsStr) -> Result<f64> {
    let eight = tempfile::NamedTempFile::new()?;
    std::fs::write(&eight, "[[gpu]]\nboard = \"mi210\"\ncount = 8\nhive = 1\n")?;
    let cost = |node: &str| {
        let output = harness::on(node).exec(program, &["--only-snapshots"]);
        harness::stdout(&output).trim().parse::<f64>()
    };
    Ok(cost("many")? / cost(&eight.path().to_string_lossy())?)
}

fn main() -> Result<()> {
    let options = Options::parse();
    if options.only_snapshots {
        println!("{}", snapshot_cost()?);
        return Ok(());
    }
    ensure!(
        smi::backend()? == Backend::RocmSmi,
        "the raw side needs rocm_smi"
    );
    // SAFETY: nothing else in this process uses the library. The flag keeps its locks in this
    // process, which is the faster way.
    let status = unsafe { load()?.rsmi_init(1 << 58) };
    ensure!(
        status == Ok(rsmi_status_t::RSMI_STATUS_SUCCESS),
        "rocm_smi did not start"
    );
    let table = EventTable::new()?;
    if let Some(name) = options.only_table {
        report(&name, table_ratio(&table)?);
        return Ok(());
    }
    report("smi_read", read_ratio(&table)?);
    report("smi_table", table_ratio(&table)?);
    let program = std::env::args_os().next().unwrap_or_default();
    let many = harness::on("many").exec(&program, &["--only-table", "smi_table_64_gpus"]);
    print!("{}", harness::stdout(&many));
    report("smi_snapshot_64_over_8_gpus", snapshot_ratio(&program)?);
    Ok(())
}
