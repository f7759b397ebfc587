//! The part of the report on one GPU: what each library can do with it.

use std::fmt::Display;

use super::Gpu;
use super::text::Text;
use crate::Result;

pub(super) fn describe(report: &mut Text, gpu: &Gpu) {
    #[cfg(feature = "hsa")]
    hsa(report, gpu);
    #[cfg(feature = "hip")]
    hip(report, gpu);
    #[cfg(feature = "smi")]
    smi(report, gpu);
}

/// Writes a row that names the library's device or says why there is none, and returns the device.
fn device<T, N: Display>(
    report: &mut Text,
    library: &str,
    found: Result<Option<T>>,
    name: impl FnOnce(&T) -> Result<N>,
) -> Option<T> {
    match found {
        Ok(Some(device)) => {
            report.outcome(library, name(&device));
            return Some(device);
        }
        Ok(None) => report.row(
            library,
            "no: a mask hides it, or this release cannot drive it",
        ),
        Err(error) => report.outcome(library, Err::<N, _>(error)),
    }
    None
}

#[cfg(feature = "hsa")]
fn hsa(report: &mut Text, gpu: &Gpu) {
    let Some(agent) = device(report, "HSA", gpu.hsa(), |agent| {
        let (name, units) = (agent.product_name(), agent.compute_units());
        Ok(format!(
            "{name}, {}, {units} compute units",
            agent.target()?
        ))
    }) else {
        return;
    };
    report.outcome("  UUID", agent.uuid());
    #[cfg(feature = "profiler")]
    counters(report, gpu);
}

#[cfg(feature = "profiler")]
fn counters(report: &mut Text, gpu: &Gpu) {
    use crate::counters;

    let Ok(Some(index)) = gpu.hsa_index() else {
        return;
    };
    let native = counters::native_counters(index);
    report.outcome("  native counters", native.map(|all| all.len()));
    let presets = counters::presets().map(|mut presets| {
        presets.retain(|row| row.event().hsa_index() == index);
        let defined = presets.iter().filter(|row| row.is_available()).count();
        match presets.iter().find_map(|row| row.why_not()) {
            Some(absent) if defined == 0 => format!("no: {}", absent.why()),
            _ => format!("{defined} of {} suit this GPU", presets.len()),
        }
    });
    report.outcome("  counter presets", presets);
}

#[cfg(feature = "hip")]
fn hip(report: &mut Text, gpu: &Gpu) {
    use crate::hip::{self, Attribute};

    let Some(device) = device(report, "HIP", gpu.hip(), |device| {
        Ok(format!("device {}, {}", device.ordinal(), device.target()?))
    }) else {
        return;
    };
    let source = "extern \"C\" __global__ void store(int* out) { *out = 1; }";
    let compiled = device
        .target()
        .and_then(|target| hip::compile(source, target));
    report.outcome("  compiling", compiled.map(|_| "yes"));
    for (label, attribute, why_not) in [
        (
            "  managed memory",
            Attribute::ManagedMemory,
            "the driver gives this GPU no shared virtual memory",
        ),
        (
            "  cooperative launch",
            Attribute::CooperativeLaunch,
            "this GPU or its firmware cannot synchronise a grid",
        ),
        (
            "  hostcall printf",
            Attribute::HostNativeAtomicSupported,
            "the link has no PCIe atomics; use the buffered kind",
        ),
    ] {
        let answer = |value| match value {
            0 => format!("no: {why_not}"),
            _ => "yes".to_owned(),
        };
        match device.attribute(attribute) {
            Err(error) if error.is_not_supported() => {
                report.row(label, "unknown: this HIP does not say")
            }
            known => report.outcome(label, known.map(answer)),
        }
    }
}

#[cfg(feature = "smi")]
fn smi(report: &mut Text, gpu: &Gpu) {
    use crate::smi::{Clock, MemoryKind, TemperatureSensor};

    fn yes<T>(reading: Result<T>) -> Result<&'static str> {
        reading.map(|_| "yes")
    }
    let name = |device: &crate::smi::Device| Ok(format!("device {}", device.index()));
    let Some(device) = device(report, "SMI", gpu.smi(), name) else {
        return;
    };
    report.row("  state", device.state());
    report.outcome("  VBIOS", device.vbios_version());
    report.outcome("  memory", device.memory_total(MemoryKind::Vram));
    report.outcome("  partitioning", device.compute_partition());
    for (label, outcome) in [
        (
            "  temperature",
            yes(device.temperature(TemperatureSensor::Junction)),
        ),
        ("  power", yes(device.power())),
        ("  energy", yes(device.energy())),
        ("  fan", yes(device.fan_rpm())),
        ("  clocks", yes(device.clock(Clock::System))),
        ("  utilization", yes(device.utilization())),
        ("  PCIe bandwidth", yes(device.pcie_bandwidth())),
        ("  XGMI", yes(device.xgmi_hive_id())),
        ("  ECC", yes(device.ecc_blocks())),
        ("  gpu_metrics", yes(device.metrics())),
        ("  throttle reasons", yes(device.throttling())),
        ("  violation counts", yes(device.violations())),
    ] {
        report.outcome(label, outcome);
    }
}
