//! The examples `smi_events` and `monitor`.

use std::process::Output;

use harness::stdout;
use serde_json::Value;

use crate::node::on;

fn refusal(output: Output) -> String {
    assert!(!output.status.success() && output.stdout.is_empty());
    String::from_utf8(output.stderr).unwrap()
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn monitor_shows_throttling_sleep_and_processes() {
    let node = on("laptop")
        .edit(|root| std::fs::write(root.join("proc/1717/comm"), "a\n\x1b[2J\n").unwrap());
    let text = words(&stdout(
        &node.example("monitor", &["--count", "2", "--interval", "0.01"]),
    ));
    for part in [
        "GPU 0 is asleep",
        "GPU 1 is throttled by fppt",
        "1 1717 a\\n\\u{1b}[2J 0 % 96.0 MiB",
    ] {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
}

#[test]
fn smi_events_prints_all_that_can_be_read() {
    let text = stdout(&on("mixed").example("smi_events", &[]));
    let rows = text.lines().map(|line| line.split_once('\t').unwrap());
    crate::papi::assert_readings(
        rows.map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect(),
    );
}

#[test]
fn smi_events_prints_the_named_events() {
    let run = |arguments: &[&str]| on("twohives").example("smi_events", arguments);
    let names = [
        "rocm_smi:::MAX_xgmi_internode_bw:target=2:device=3",
        "device_name:device=0",
    ];
    assert_eq!(
        stdout(&run(&names)),
        "max_xgmi_internode_bw:device=3:target=2\t150000\ndevice_name:device=0\tAMD Instinct MI210\n"
    );
    assert!(refusal(run(&["NUMDevices", "busy_precent"])).contains("did you mean busy_percent?"));
    assert!(stdout(&run(&["--describe", "energy_count:device=0"])).contains("\tµJ\t"));
    assert!(stdout(&run(&["--omitted"])).contains("pci_bandwidth_rate:device=3\t"));
}

#[test]
fn monitor_shows_a_table_or_json_lines() {
    let run = |arguments: &[&str]| on("mixed").example("monitor", arguments);
    let table = stdout(&run(&["--count", "1"]));
    let last: Vec<_> = table.lines().nth(4).unwrap().split_whitespace().collect();
    assert_eq!(
        last.join(" "),
        "3 - 0000:71:00.0 33 % 46 °C 20 W 303 W 1220 MHz 96 MHz 1.3 GiB 24.0 GiB 540 RPM"
    );

    assert!(
        words(&table).contains("3 2828 mpv - 48.0 MiB 2.0 MiB"),
        "{table}"
    );

    let lines = stdout(&run(&["--json", "--count", "2", "--interval", "0.01"]));
    let lines = lines
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let busy: Vec<_> = lines
        .map(|line| line["utilization"]["percent"].clone())
        .collect();
    assert_eq!(busy, [12, 19, 26, 33, 12, 19, 26, 33]);
    assert!(refusal(run(&["--interval=-1"])).contains("negative"));
}

#[test]
fn monitor_and_exporter_need_no_rocm_and_never_touch_the_compute_device() {
    for node in ["mixed", "mi300x"] {
        // The simulated driver aborts a program that looks at /dev/kfd while this file is nonsense.
        let bare = on(node).env("ROCM_PATH", "/no/rocm");
        let bare = bare.edit(|root| std::fs::write(root.join("kfd"), "trap").unwrap());
        for (name, arguments) in [
            ("monitor", &["--count", "1"][..]),
            ("exporter", &["--once"]),
        ] {
            let text = stdout(&bare.example(name, arguments));
            assert!(text.contains("AMD Instinct"), "{text}");
            assert_eq!(text, stdout(&on(node).example(name, arguments)));
        }
    }
}
