//! The example `exporter`.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use harness::{Setup, stdout};

use crate::node::*;

const NAME: &[u8] = b"a\"} 1\nb\\n\xff\n";

fn with_odd_name(node: &str) -> Setup {
    on(node).edit(|root| fs::write(root.join("proc/4242/comm"), NAME).unwrap())
}

/// The values of the samples of a metric that have this text among their labels.
fn values(text: &str, metric: &str, label: &str) -> Vec<f64> {
    let start = format!("amdgpu_{metric}{{");
    let samples = text
        .lines()
        .filter(|line| line.starts_with(&start) && line.contains(label));
    samples
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .collect()
}

#[test]
fn it_prints_base_units_and_no_sample_for_a_missing_reading() {
    let text = stdout(&with_odd_name("mixed").example("exporter", &["--once"]));
    assert_eq!(values(&text, "power_watts", ""), [91.0, 119.0, 23.0, 20.0]);
    assert_eq!(
        values(&text, "busy_ratio", "\"gfx\""),
        [0.12, 0.19, 0.26, 0.33]
    );
    assert_eq!(
        values(&text, "temperature_celsius", "\"edge\""),
        [41.0, 35.0, 39.0]
    );
    assert_eq!(
        values(&text, "energy_joules_total", ""),
        [91.0 * 86_400.0, 119.0 * 86_400.0]
    );
    assert_eq!(values(&text, "fan_revolutions_per_second", ""), [13.5, 9.0]);
    assert_eq!(
        values(&text, "process_busy_seconds_total", "\"mpv\""),
        [4.0, 0.25]
    );
    assert_eq!(
        values(
            &text,
            "process_memory_bytes",
            "name=\"a\\\"} 1\\nb\\\\n\u{fffd}\""
        )
        .len(),
        2
    );

    // A chip's power is counted once, and each partition has its load.
    let text = stdout(&on("mi300x").example("exporter", &["--once"]));
    assert_eq!(values(&text, "power_watts", ""), [139.0, 147.0]);
    assert_eq!(values(&text, "busy_ratio", "\"gfx\"").len(), 10);
    assert_eq!(
        values(&text, "violations_total", "\"ppt\""),
        [43_200.0, 43_208.0]
    );
}

#[test]
fn energy_does_not_run_backwards_where_32_bits_wrap() {
    // A tick is 2^-16 J. The Radeon's field has 32 bits, and gives no sample before or after.
    for (ticks, joules) in [(0xffff_0000_u64, 65_535.0), (0x1_0001_0000, 65_537.0)] {
        let node = on("mixed").edit(move |root| {
            for (gpu, ticks) in [(MI250X, ticks), (RX_7900, ticks & 0xffff_ffff)] {
                let mut table = fs::read(file(root, gpu, "gpu_metrics")).unwrap();
                table[24..32].copy_from_slice(&ticks.to_le_bytes());
                fs::write(file(root, gpu, "gpu_metrics"), table).unwrap();
            }
        });
        let text = stdout(&node.example("exporter", &["--once"]));
        let energies = values(&text, "energy_joules_total", "");
        assert_eq!(energies, [joules, 119.0 * 86_400.0]);
    }
}

#[test]
#[ignore = "needs promtool, from Debian's package prometheus; CI runs it"]
fn promtool_accepts_its_output_on_every_node() {
    for node in ["mi210x2", "mixed", "twohives", "many", "laptop", "mi300x"] {
        let text = stdout(&with_odd_name(node).example("exporter", &["--once"]));
        let mut command = Command::new("promtool");
        let mut promtool = command
            .args(["check", "metrics"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        promtool
            .stdin
            .take()
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
        assert!(
            promtool.wait().unwrap().success() && text.len() > 1000,
            "{node}"
        );
    }
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn it_outlives_a_gpu_that_sleeps_resets_or_vanishes() {
    let machine = rocm_sim::Machine::new(harness::tree().clone(), "mi210x2").unwrap();
    let mut command = machine
        .command(rocm_sim::build_example("exporter").unwrap())
        .unwrap();
    let mut server = Server(
        command
            .args(["--listen", "127.0.0.1:0"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut url = String::new();
    BufReader::new(server.0.stdout.take().unwrap())
        .read_line(&mut url)
        .unwrap();
    let address = url.split('/').nth(2).unwrap();
    let get = |path: &str| {
        let (mut socket, mut text) = (TcpStream::connect(address).unwrap(), String::new());
        write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut text).unwrap();
        text
    };
    let identity = |text: &str| {
        text.lines()
            .filter(|line| line.starts_with("amdgpu_info"))
            .collect::<String>()
    };
    let healthy = get("/metrics");
    assert!(healthy.contains("text/plain; version=0.0.4") && get("/").contains(" 404 "));
    let expect = |state: &str, power: &[f64]| {
        let text = get("/metrics");
        assert_eq!(values(&text, "state", &format!("\"{state}\""))[0], 1.0);
        assert_eq!(
            (&values(&text, "power_watts", "")[..], identity(&text)),
            (power, identity(&healthy))
        );
    };
    let at = |name| file(machine.root(), 0, name);
    fs::write(at("power/runtime_status"), "suspended\n").unwrap();
    expect("asleep", &[43.0]);
    fs::write(at("power/runtime_status"), "active\n").unwrap();
    let refusing = [
        "hwmon/power1_average",
        "gpu_metrics",
        "unique_id",
        "ras/umc_err_count",
    ]
    .map(at);
    refusing
        .iter()
        .for_each(|file| rocm_sim::fail_file(file, libc::EPERM).unwrap());
    expect("active", &[43.0]);
    refusing
        .iter()
        .for_each(|file| rocm_sim::mend_file(file).unwrap());
    let (chip, away) = (
        at("").canonicalize().unwrap(),
        Path::new(machine.root()).join("away"),
    );
    fs::rename(&chip, &away).unwrap();
    expect("lost", &[43.0]);
    fs::rename(away, chip).unwrap();
    expect("active", &[42.0, 43.0]);
}

#[test]
fn it_serves_on_loopback_by_default() {
    assert!(
        stdout(&on("mi210x2").example("exporter", &["--help"]))
            .contains("[default: 127.0.0.1:9400]")
    );
}

#[test]
fn a_chip_is_counted_once_when_its_mode_is_unreadable() {
    let node = on("mi300x")
        .edit(|root| fs::write(file(root, 0, "current_compute_partition"), "").unwrap());
    let text = stdout(&node.example("exporter", &["--once"]));
    assert_eq!(values(&text, "power_watts", ""), [139.0, 147.0]);
}
