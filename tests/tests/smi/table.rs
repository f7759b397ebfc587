//! The event table and its sets.

use std::collections::BTreeSet;

use rocm_safe::Error;
use rocm_safe::smi::events::{EventSet, EventTable, Value};

use crate::node::*;

fn every_event_reads_once(gpus: i64) -> EventTable {
    let table = EventTable::new().unwrap();
    let names: BTreeSet<_> = table
        .events()
        .map(|event| event.name().to_lowercase())
        .collect();
    assert_eq!(names.len(), table.events().count());
    // Through the names, so that each is shown to find its own event.
    let mut set = table.event_set(&names).unwrap();
    assert!(
        set.events()
            .iter()
            .map(|event| event.name().to_lowercase())
            .eq(names)
    );
    set.start().unwrap();
    assert!(set.read().unwrap().len() > 90 * gpus as usize);
    set.stop().unwrap();
    assert_eq!(
        table.event_set(["NUMDevices"]).unwrap().read().unwrap(),
        [Value::Integer(gpus)]
    );
    table
}

fn bandwidth_events(table: &EventTable) -> Vec<&str> {
    let names = table.events().map(|event| event.name());
    names
        .filter_map(|name| name.strip_prefix("max_xgmi_internode_bw:"))
        .collect()
}

#[test]
fn each_listed_event_reads_and_no_name_comes_twice() {
    for (node, gpus, pairs) in [("mi210x2", 2, 2), ("mixed", 4, 0), ("many", 64, 64 * 7)] {
        on(node).run(|| assert_eq!(bandwidth_events(&every_event_reads_once(gpus)).len(), pairs));
    }
}

#[test]
fn bandwidth_is_listed_for_just_the_pairs_within_a_hive() {
    on("twohives").run(|| {
        let table = every_event_reads_once(4);
        let pairs = [
            "device=0:target=1",
            "device=1:target=0",
            "device=2:target=3",
            "device=3:target=2",
        ];
        assert_eq!(bandwidth_events(&table), pairs);
        let names = ["min", "max"].map(|end| format!("{end}_xgmi_internode_bw:device=3:target=2"));
        let values = table.event_set(names).unwrap().read().unwrap();
        assert_eq!(values, [50_000, 150_000].map(Value::Integer));
        let across = unsupported(table.event("max_xgmi_internode_bw:device=3:target=0"));
        assert!(across.contains("valid: target=2"), "{across}");
        invalid(table.event("max_xgmi_internode_bw:device=3:target=3"));
    });
}

#[test]
fn the_table_says_why_an_event_is_absent() {
    on("mixed").run(|| {
        let table = EventTable::new().unwrap();
        let message = unsupported(table.event("pci_bandwidth_rate:device=1:count"));
        assert!(
            message.starts_with("pci_bandwidth_rate:device=1:count is not"),
            "{message}"
        );
        let omitted: Vec<_> = table.omitted().collect();
        let lacks = |wanted: &str| omitted.iter().any(|(name, _)| name.to_string() == wanted);
        assert!(lacks("pci_bandwidth_rate:device=1") && !lacks("pci_bandwidth_rate:device=2"));
        for (name, why) in &omitted {
            assert!(why.is_not_supported(), "{name}: {why}");
        }
    });
}

#[test]
fn building_the_table_or_a_snapshot_never_makes_the_call_that_blocks() {
    on("mixed").run(|| {
        let blocks = |names: Vec<String>| names.iter().filter(|name| *name == "pcie_bw").count();
        let mut table = None;
        let building = opened(RADEON_VII, || {
            table = EventTable::new().ok();
            gpu(RADEON_VII).snapshot();
        });
        assert!(building.len() > 40);
        assert_eq!(blocks(building), 0);
        let mut set = table
            .unwrap()
            .event_set(["pci_throughput_sent:device=2"])
            .unwrap();
        assert_eq!(blocks(opened(RADEON_VII, || drop(set.read()))), 1);
    });
}

#[test]
fn a_read_makes_each_call_once() {
    on("mixed").run(|| {
        let table = EventTable::new().unwrap();
        for (gpu, names) in [
            (
                MI250X,
                "energy_count temp_current:sensor=3 temp_current:sensor=6",
            ),
            (
                MI250X,
                "ecc_count_correctable:block=GFX ecc_count_uncorrectable:block=GFX",
            ),
            (
                MI250X,
                "power_cap_range_min:sensor=0 power_cap_range_max:sensor=0",
            ),
            (MI250X, "busy_percent busy_percent"),
            (
                RADEON_VII,
                "gpu_clk_freq_SOC:count gpu_clk_freq_SOC:current gpu_clk_freq_SOC:idx=7",
            ),
            (
                RADEON_VII,
                "pci_throughput_sent pci_throughput_received pci_max_packet_size",
            ),
            (
                RADEON_VII,
                "pci_bandwidth_rate:current pci_bandwidth_rate:lane_idx=1",
            ),
            (
                RADEON_VII,
                "power_profiler_presets:count power_profiler_presets:current",
            ),
        ] {
            let names: Vec<_> = names
                .split(' ')
                .map(|name| format!("{name}:device={gpu}"))
                .collect();
            let [first, all] = [&names[..1], &names].map(|names| {
                let mut set = table.event_set(names).unwrap();
                opened(gpu, || drop(set.read().unwrap()))
            });
            assert!(!first.is_empty(), "{names:?}");
            assert_eq!(first, all, "{names:?}");
        }
    });
}

#[test]
fn each_read_is_fresh_and_a_failure_is_its_events_own() {
    on("mi210x2").run(|| {
        let table = EventTable::new().unwrap();
        let mut set = table
            .event_set(["busy_percent:device=0", "busy_percent:device=1"])
            .unwrap();
        assert_eq!(set.read().unwrap(), [12, 19].map(Value::Integer));
        put(1, "gpu_busy_percent", "77\n");
        assert_eq!(set.read().unwrap(), [12, 77].map(Value::Integer));
        put(0, "gpu_busy_percent", "65535\n");
        assert!(matches!(
            set.read_each()[..],
            [Err(_), Ok(Value::Integer(77))]
        ));
        assert!(unreadable(set.read()).starts_with("busy_percent:device=0"));
    });
}

#[test]
fn a_set_starts_and_stops_in_turn() {
    on("mi210x2").run(|| {
        let mut set = EventSet::new([]).unwrap();
        assert!(matches!(set.stop(), Err(Error::InvalidState(_))));
        set.start().unwrap();
        assert!(matches!(set.start(), Err(Error::InvalidState(_))));
        assert_eq!(set.read().unwrap(), []);
        set.stop().unwrap();
    });
}
