//! Our table against what PAPI lists and reads on `mixed`, with rocm_smi 7.0.2.

use std::collections::{BTreeMap, BTreeSet};

use rocm_safe::smi::events::{EventSet, EventTable};

use crate::node::on;

const WRITE_ONLY: &str = "-18";

fn papi() -> BTreeMap<String, String> {
    let rows = include_str!("../../data/papi-mixed.tsv").lines().skip(1);
    let rows = rows.map(|row| row.split_once('\t').unwrap());
    rows.map(|(name, value)| (name.replace("rocm_smi:::", ""), value.replace('"', "")))
        .collect()
}

/// PAPI's table with the differences that docs/telemetry.md lists. The values are the node's.
pub fn corrected() -> BTreeMap<String, String> {
    let mut table = papi();
    let mut set = |name: &str, value: u64| table.insert(name.to_owned(), value.to_string());
    for (gpu, lanes) in [(2, &[16, 16][..]), (3, &[1, 4, 16])] {
        for (row, &lanes) in lanes.iter().enumerate() {
            set(
                &format!("pci_bandwidth_rate:device={gpu}:lane_idx={row}"),
                lanes,
            );
        }
        set(&format!("power_profiler_presets:device={gpu}:count"), 7);
    }
    set("pci_throughput_sent:device=2", 902);
    set("pci_throughput_received:device=2", 1502);
    for stack in 0..4 {
        set(
            &format!("temp_current:device=0:sensor={}", 3 + stack),
            52_000 - 1000 * stack,
        );
    }
    set("firmware_version:device=3:block=MES", 163);
    set("firmware_version:device=3:block=MES_KIQ", 179);
    for name in papi()
        .keys()
        .filter(|name| name.starts_with("ecc_count_correctable"))
    {
        set(&name.replace("count_correctable", "status"), 6);
    }
    // A simulated counter gains 1000 at each read.
    for kind in [
        "nop_sent",
        "req_sent",
        "res_sent",
        "data_beats_sent",
        "data_out",
    ] {
        set(&format!("xgmi_{kind}_to_neighbor0:device=2"), 1000);
        set(&format!("xgmi_{kind}_to_neighbor1:device=2"), 1000);
    }
    let sentinels = ["-273150", "9223372036854775807"];
    table.retain(|_, value| !value.starts_with("ERROR") && !sentinels.contains(&&**value));

    if harness::tree().name() != "conda-6.3" {
        table.remove("rsmi_version");
    }
    table
}

/// Fails with only the rows that differ.
pub fn assert_readings(mut ours: BTreeMap<String, String>) {
    let mut expected = corrected();
    expected.retain(|_, value| value != WRITE_ONLY);
    if !expected.contains_key("rsmi_version") {
        let major = ours.remove("rsmi_version").unwrap().parse::<u64>().unwrap() >> 32;
        assert!((5..100).contains(&major), "{major}");
    }
    let [ours, expected] = [ours, expected].map(BTreeSet::from_iter);
    let wrong: Vec<_> = ours.difference(&expected).collect();
    let missing: Vec<_> = expected.difference(&ours).collect();
    assert!(
        wrong.is_empty() && missing.is_empty(),
        "we give {wrong:?}\nbut not {missing:?}"
    );
}

#[test]
fn mixed_has_papis_names_and_values() {
    on("mixed").run(|| {
        let table = EventTable::new().unwrap();
        let mut set = EventSet::new(table.events()).unwrap();
        set.start().unwrap();
        let values = set.read().unwrap();
        let rows = table.events().zip(values);
        assert_readings(
            rows.map(|(event, value)| (event.name().to_owned(), value.to_string()))
                .collect(),
        );

        let write_only = table.controls().filter(|event| !event.is_readable());
        let mut expected = corrected();
        expected.retain(|_, value| value == WRITE_ONLY);
        assert_eq!(
            write_only
                .map(|event| event.name())
                .collect::<BTreeSet<_>>(),
            expected.keys().map(String::as_str).collect()
        );
    });
}

#[test]
fn every_name_of_papis_parses_and_prints_the_same() {
    for name in papi().keys() {
        let parsed: rocm_safe::smi::events::EventName = name.parse().unwrap();
        assert_eq!(parsed.to_string(), *name);
    }
}
