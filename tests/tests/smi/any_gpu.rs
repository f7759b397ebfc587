//! What holds on any machine with a GPU. It changes no setting, so hardware can run it too.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use rocm_safe::smi::events::{EventSet, EventTable};
use rocm_safe::smi::{
    self, Clock, Device, FirmwareBlock, GpuState, MemoryKind, PerformanceLevel, TemperatureSensor,
};
use rocm_safe::{Error, Result};

/// A reading, unless the GPU lacks it or is asleep. Any other error fails the test.
#[track_caller]
fn given<T>(reading: Result<T>) -> Option<T> {
    match reading {
        Ok(value) => Some(value),
        Err(absent @ (Error::NotSupported(_) | Error::Asleep(_))) => {
            println!("{absent}");
            None
        }
        Err(other) => panic!("{other:?}"),
    }
}

#[track_caller]
fn within<T: PartialOrd + Debug>(range: RangeInclusive<T>, value: Option<T>) {
    if let Some(value) = value {
        assert!(range.contains(&value), "{value:?} is not in {range:?}");
    }
}

const CELSIUS: RangeInclusive<f64> = 1.0..=125.0;
const WATTS: RangeInclusive<f64> = 0.1..=2500.0;

#[test]
fn each_reading_is_plausible_or_not_supported() {
    harness::any_gpu().run(check_machine);
}

/// So that the test above asks no more than other boards give.
#[test]
fn the_same_holds_on_other_boards() {
    for node in ["mixed", "laptop", "mi300x"] {
        harness::on(node).run(check_machine);
    }
}

fn check_machine() {
    let all = smi::devices().unwrap();
    assert!(!all.is_empty());
    for &gpu in &all {
        identity(gpu);
        sensors(gpu);
        clocks_and_memory(gpu);
        links(gpu, &all);
        snapshot(gpu);
    }
    for usage in smi::process_usage().unwrap() {
        assert!(all.contains(&usage.device()));
        within(0..=100, usage.occupancy().map(|share| share.percent()));
    }
    given(smi::processes());

    // PCIe throughput would take a second for each GPU.
    let table = EventTable::new().unwrap();
    let is_slow = |name: &str| name.contains("throughput") || name.contains("packet_size");
    let events = table.events();
    let events = events.filter(|event| !event.is_counter() && !is_slow(event.name()));
    let values = EventSet::new(events).unwrap().read_each();
    assert!(values.into_iter().filter_map(given).count() >= 5 * all.len());
}

fn identity(gpu: Device) {
    assert_ne!(gpu.state(), GpuState::Lost);
    assert_eq!(gpu.vendor_id().unwrap(), 0x1002);
    let (address, minor) = (gpu.pci_address().unwrap(), gpu.render_minor().unwrap());
    let link = std::fs::canonicalize(format!("/sys/class/drm/renderD{minor}/device")).unwrap();
    // A later partition is no PCI function.
    if given(gpu.partition()).is_none_or(|part| part.id() == 0) {
        assert!(link.ends_with(address.to_string()), "{link:?}");
    }
    within(7..=20, given(gpu.target()).map(|target| target.major()));
    for text in [gpu.name(), gpu.vbios_version(), gpu.serial_number()] {
        assert!(given(text).is_none_or(|text| !text.trim().is_empty()));
    }
    assert_ne!(given(gpu.unique_id()), Some(0));
    for &block in FirmwareBlock::ALL {
        given(gpu.firmware_version(block));
    }
}

fn sensors(gpu: Device) {
    for &sensor in TemperatureSensor::ALL {
        within(CELSIUS, given(gpu.temperature(sensor)).map(|t| t.celsius()));
    }
    within(WATTS, given(gpu.power()).map(|draw| draw.power().watts()));
    within(WATTS, given(gpu.power_cap()).map(|cap| cap.watts()));
    within(0.0..=2.0, given(gpu.voltage()).map(|v| v.volts()));
    within(0..=20_000, given(gpu.fan_rpm()).map(|fan| fan.rpm()));
    let (before, after) = (given(gpu.energy()), given(gpu.energy()));
    assert!(after.is_none() || before <= after);
    if let Some(table) = given(gpu.metrics()) {
        within(CELSIUS, table.edge_temperature().map(|t| t.celsius()));
        within(CELSIUS, table.junction_temperature().map(|t| t.celsius()));
        let power = table.average_power().or(table.current_power());
        within(WATTS, power.map(|power| power.watts()));
    }
    given(gpu.throttling());
    given(gpu.violations());
}

fn clocks_and_memory(gpu: Device) {
    for &clock in Clock::ALL {
        for level in given(gpu.clock_levels(clock))
            .iter()
            .flat_map(|all| all.levels())
        {
            within(0.0..=5000.0, Some(level.megahertz()));
        }
    }
    given::<PerformanceLevel>(gpu.performance_level());
    given(gpu.power_profiles());
    for load in [
        gpu.utilization(),
        gpu.memory_utilization(),
        gpu.video_utilization(),
    ] {
        within(0..=100, given(load).map(|load| load.percent()));
    }
    let total = gpu.memory_total(MemoryKind::Vram).unwrap().bytes();
    within(16 << 20..=4 << 40, Some(total));
    within(
        0..=total,
        given(gpu.memory_used(MemoryKind::Vram)).map(|used| used.bytes()),
    );
    for block in given(gpu.ecc_blocks()).unwrap_or_default() {
        given(gpu.ecc_counts(block));
    }
    given(gpu.bad_pages());
}

fn links(gpu: Device, all: &[Device]) {
    if let Some(link) = given(gpu.pcie_link()) {
        within(1..=32, Some(link.lanes()));
        within(
            2_500_000_000..=128_000_000_000,
            Some(link.rate().transfers_per_second()),
        );
    }
    given(gpu.pcie_replays());
    given(gpu.xgmi_links());
    for &peer in all.iter().filter(|&&peer| peer != gpu) {
        within(1..=8, given(gpu.link_to(peer)).map(|link| link.hops()));
        assert!(given(gpu.xgmi_bandwidth(peer)).is_none_or(|range| !range.is_empty()));
    }
}

fn snapshot(gpu: Device) {
    let now = gpu.snapshot();
    for failure in now.failures() {
        assert!(matches!(failure, Error::Asleep(_)), "{failure:?}");
    }
    assert_eq!(now.pci_address(), gpu.pci_address().ok());
    assert_eq!(now.vram_total(), gpu.memory_total(MemoryKind::Vram).ok());
    within(CELSIUS, now.junction_temperature().map(|t| t.celsius()));
    within(WATTS, now.power().map(|draw| draw.power().watts()));
}
