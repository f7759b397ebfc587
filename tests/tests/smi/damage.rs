//! Damages one of the node's files at a time, and compares every reading with the healthy one.
//!
//! `ROCM_SAFE_DAMAGE_CASES` sets how many of all pairs of a file and a damage are tried, and
//! `ROCM_SAFE_DAMAGE_SEED` which. `ROCM_SAFE_DAMAGE_FILES` keeps to the paths that hold one of its words.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use rocm_safe::smi::events::{EventSet, EventTable};
use rocm_safe::smi::{self, Clock};

use crate::node::*;

/// Each reading that has a value, by `GPU/name`.
type Survey = BTreeMap<String, String>;

fn survey(set: &mut EventSet) -> Survey {
    let mut all = Survey::new();
    let values = set.read_each();
    for (event, value) in set.events().iter().zip(values) {
        let gpu = event.device().map_or(0, |gpu| gpu.index());
        all.extend(value.map(|value| (format!("{gpu}/{}", event.name()), value.to_string())));
    }
    let gpus = smi::devices().unwrap();
    for &gpu in &gpus {
        let mut note = |name: &str, value: Option<&dyn Debug>| {
            all.extend(
                value.map(|value| (format!("{}/{name}", gpu.index()), format!("{value:?}"))),
            );
        };
        macro_rules! read {
            ($($method:ident($($argument:expr),*)),*) => {$(
                note(stringify!($method), gpu.$method($($argument),*).ok().as_ref().map(|v| v as _));
            )*};
        }
        let peer = gpus[(gpu.index() + 1) % gpus.len()];
        read!(
            target(),
            revision(),
            node_id(),
            kfd_gpu_id(),
            partition_id(),
            numa_node(),
            vram_vendor(),
            memory_partition(),
            default_power_cap(),
            clock_levels(Clock::System),
            metrics(),
            violations(),
            xgmi_links(),
            video_utilization(),
            bad_pages(),
            xgmi_hive_id(),
            link_to(peer),
            can_access_peer(peer)
        );
        let serde_json::Value::Object(fields) = serde_json::to_value(gpu.snapshot()).unwrap()
        else {
            panic!("a snapshot is a map")
        };
        for (name, value) in fields.iter().filter(|(name, _)| *name != "failures") {
            note(
                &format!("snapshot.{name}"),
                (!value.is_null()).then_some(value),
            );
        }
    }
    for usage in smi::process_usage().unwrap() {
        for (field, value) in [("vram", usage.vram()), ("gtt", usage.gtt())] {
            let name = format!("{}/process.{}.{field}", usage.device().index(), usage.pid());
            all.extend(value.map(|value| (name, value.to_string())));
        }
    }
    for process in smi::processes().unwrap_or_default() {
        let name = format!("0/process.{}.total", process.pid());
        all.extend(process.vram().map(|vram| (name, vram.to_string())));
    }
    all
}

/// Part of a file's path, and parts of the names of the readings that may go with it. A file that
/// is not here must take no reading with it.
#[rustfmt::skip]
const DEPENDENTS: &[(&str, &[&str])] = &[
    ("temp1_", &["sensor=0", "edge_temperature"]),
    ("temp2_", &["sensor=1", "junction_temperature"]),
    ("temp3_", &["sensor=2", "memory_temperature"]),
    ("in0_input", &["voltage"]),
    ("fan1_input", &["fan_rpm"]),
    ("/pwm1", &["fan_speed"]),
    ("power1_cap", &["power_cap"]),
    ("power1_average", &["power_average", "snapshot.power"]),
    ("power1_input", &["current_socket_power", "snapshot.power"]),
    ("gpu_busy_percent", &["/busy_percent", ".utilization"]),
    ("mem_busy_percent", &["memory_busy_percent", "memory_utilization"]),
    ("mem_info_vram_total", &["total_VRAM", "vram_total"]),
    ("mem_info_vram_used", &["usage_VRAM", "vram_used"]),
    ("mem_info_vis_", &["VIS_VRAM"]),
    ("mem_info_gtt_", &["GTT", "gtt_"]),
    ("vram_vendor", &["vram_vendor"]),
    ("freq1_input", &["system_clock"]),
    ("freq2_input", &["memory_clock"]),
    ("pp_dpm_sclk", &["freq_System", "clock_levels"]),
    ("pp_dpm_mclk", &["freq_Memory", "memory_clock"]),
    ("pp_dpm_fclk", &["freq_DataFabric"]),
    ("pp_dpm_socclk", &["freq_SOC"]),
    ("pp_dpm_dcefclk", &["freq_DisplayEngine"]),
    ("pp_dpm_pcie", &["pci_bandwidth_rate"]),
    ("pp_sclk_od", &["overdrive"]),
    ("profile_mode", &["power_profiler"]),
    ("performance_level", &["perf_level", "performance_level"]),
    ("pcie_bw", &["pci_throughput", "pci_max_packet"]),
    ("pcie_replay", &["replay"]),
    ("gpu_metrics", &[
        "/metrics", "energy", "sensor=3", "sensor=4", "sensor=5", "sensor=6", "throttling",
        "violations", "xgmi_links", "video", "pcie_link", "/busy_percent", ".utilization",
    ]),
    ("ras/features", &["ecc_"]),
    ("_err_count", &["ecc_count"]),
    ("ras/aca_", &["ecc_count"]),
    ("bad_pages", &["bad_pages"]),
    ("_fw_version", &["firmware_version"]),
    ("product_name", &["device_name", "device_brand", "snapshot.name"]),
    ("serial_number", &["serial_number"]),
    ("vbios_version", &["vbios_version", "device_brand"]),
    ("unique_id", &["unique_id"]),
    ("numa_node", &["numa_node"]),
    ("revision", &["revision"]),
    ("_partition", &["snapshot.partition", "memory_partition"]),
    // Names are looked up by the ids.
    (".0/vendor", &["vendor_id", "_name", "brand"]),
    (".0/device", &["device_id", "_name", "brand"]),
    (".0/subsystem_", &["subsystem_", "_name", "brand"]),
    ("amdgpu/version", &["driver_version"]),
    ("/proc/", &["process.", "usage_VRAM", "vram_used"]),
    ("mem_banks", &["total_VRAM", "vram_total"]),
    ("topology/nodes", &["link_to", "can_access_peer", "xgmi_internode"]),
];

/// What is taken from a GPU's node in the topology, once.
const FROM_NODE: &[&str] = &[
    "target",
    "node_id",
    "kfd_gpu_id",
    "hive",
    "process.",
    "VRAM",
    "vram_",
    // The unit of an APU's load depends on the chip.
    "/metrics",
    "video",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Damage {
    Empty,
    Garbage,
    Words,
    Negative,
    Huge,
    Errno(i32),
    Gone,
    /// A few random edits of the healthy bytes, which may well leave a valid file.
    Mutated,
}

struct Case {
    file: PathBuf,
    damage: Damage,
    seed: u64,
}

impl Case {
    fn name(&self) -> &str {
        &self.file.to_str().unwrap()[root().as_os_str().len()..]
    }

    /// Whether the damaged file says something else that a driver could say.
    fn is_another_truth(&self) -> bool {
        let is = |parts: &[&str]| parts.iter().any(|part| self.name().contains(part));
        let is_free_text = is(&[
            "product_name",
            "serial_number",
            "vbios_v",
            "vram_vendor",
            "amdgpu/version",
        ]);
        match self.damage {
            Damage::Words | Damage::Negative | Damage::Huge => is_free_text,
            Damage::Empty => is(&["bad_pages"]),
            Damage::Gone => is(&["amdgpu/version", "/vram_"]),
            Damage::Garbage | Damage::Errno(_) | Damage::Mutated => false,
        }
    }

    /// Whether a changed reading is one that the mutated file holds. This has its own crude parser.
    /// It checks the events, whose values are plain; the typed readings come from the same code.
    fn holds(&self, name: &str, value: &str) -> bool {
        let derived = [
            ":count",
            "power_profiler",
            "perf_level",
            "ecc_status",
            "energy",
        ];
        if !name.contains(":device=") || derived.iter().any(|part| name.contains(part)) {
            return true;
        }
        let bytes = fs::read(&self.file).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        // With no star, the current rate is the measured one, from another file.
        if name.ends_with(":current") && !text.contains('*') {
            return true;
        }
        let Ok(value) = value.parse::<i64>() else {
            // A name falls back on an id.
            return text.contains(value) || value.starts_with("0x") || name.contains("brand");
        };
        if self.name().ends_with("gpu_metrics") {
            let is_it =
                |pair: &[u8]| i64::from(u16::from_le_bytes([pair[0], pair[1]])) * 1000 == value;
            return name.contains("busy") || bytes.windows(2).any(is_it);
        }
        let mut decimals = text.split(|c: char| !c.is_ascii_digit() && !"-.".contains(c));
        let mut hexadecimals = text.split(|c: char| !c.is_ascii_hexdigit());
        let is_it = |number: f64| {
            [1.0, 1e6, 1e9]
                .iter()
                .any(|unit| (number * unit).round() == value as f64)
        };
        decimals.any(|word| word.parse().is_ok_and(is_it))
            || hexadecimals.any(|word| u64::from_str_radix(word, 16) == Ok(value as u64))
            || text.trim_end().parse() == Ok(value)
    }

    /// Gives the way to undo it.
    fn apply(&self) -> impl FnOnce() {
        let (healthy, mut random) = (
            fs::read(&self.file).unwrap(),
            fastrand::Rng::with_seed(self.seed),
        );
        // The last number keeps its place, so that what is around it still looks right.
        let with_number = |number: &str| match str::from_utf8(&healthy) {
            Ok(text) if text.contains([' ', ':']) && !self.name().contains("profile") => {
                let end = text.rfind("Mhz").filter(|_| !text.contains("GT/s"));
                let end = end
                    .or(text.rfind(".0GT/s"))
                    .or(text.rfind(|c: char| c.is_ascii_digit()).map(|at| at + 1));
                let end = end.unwrap_or(0);
                let start = text[..end].rfind([' ', '\t', '\n']).map_or(0, |at| at + 1);
                [&text[..start], number, &text[end..]].concat().into_bytes()
            }
            _ => format!("{number}\n").into_bytes(),
        };
        let write = |bytes: Vec<u8>| fs::write(&self.file, bytes).unwrap();
        match self.damage {
            Damage::Empty => write(Vec::new()),
            Damage::Garbage => write(
                [1, 0xfe]
                    .into_iter()
                    .chain((0..random.usize(..300)).map(|_| random.u8(..)))
                    .collect(),
            ),
            Damage::Words => write(
                ["Not A Number\n", "x: y z *\n: :\n", "12 monkeys\n\n*\n"][random.usize(..3)]
                    .into(),
            ),
            // A little frost is a temperature.
            Damage::Negative if self.name().contains("temp") => write(with_number("-999999")),
            Damage::Negative => write(with_number("-5")),
            Damage::Huge => write(with_number(
                ["18446744073709551611", "9999999999999999999999999"][random.usize(..2)],
            )),
            Damage::Errno(errno) => rocm_sim::fail_file(&self.file, errno).unwrap(),
            Damage::Gone => fs::remove_file(&self.file).unwrap(),
            Damage::Mutated => write(mutate(healthy.clone(), &mut random)),
        }
        move || fs::write(&self.file, healthy).unwrap()
    }

    fn judge(&self, healthy: &Survey, damaged: &Survey, is_before_start: bool) {
        let (file, damage) = (self.name(), self.damage);
        let is_of_node = is_before_start && file.contains("topology");
        let rows = DEPENDENTS.iter().filter(|(part, _)| file.contains(part));
        let dependents: Vec<_> = rows.flat_map(|(_, names)| *names).collect();
        // A chip's file serves the devices on its bus, and no other.
        let is_near = |name: &str| {
            let address =
                &healthy[&format!("{}/snapshot.pci_address", name.split('/').next().unwrap())];
            !file.contains("/pci0000") || file.contains(&address[8..18])
        };
        for name in healthy.keys().chain(damaged.keys()) {
            let depends = dependents.iter().any(|part| name.contains(*part)) && is_near(name);
            let is_fine = match damaged.get(name) {
                now if now == healthy.get(name) => true,
                _ if is_of_node && FROM_NODE.iter().any(|part| name.contains(part)) => {
                    !damaged.contains_key(name) || name.contains("/metrics")
                }
                None => depends,
                Some(now) if damage == Damage::Mutated => depends && self.holds(name, now),
                // PAPI's name for a board that has none is its PCI id.
                Some(now) if is_before_start && now.starts_with("0x") => depends,
                // A block whose file was never there is one that does not count.
                Some(_) if is_before_start && name.contains("snapshot.ecc") => depends,
                Some(_) => depends && self.is_another_truth(),
            };
            assert!(
                is_fine,
                "{damage:?} in {file}: {name} was {:?}, is {:?}",
                healthy.get(name),
                damaged.get(name)
            );
        }
    }

    fn judge_mended(&self, healthy: &Survey, mended: &Survey) {
        let differs = |name: &&String| healthy.get(*name) != mended.get(*name);
        let wrong: Vec<_> = healthy
            .keys()
            .chain(mended.keys())
            .filter(differs)
            .take(9)
            .collect();
        assert!(
            wrong.is_empty(),
            "after {:?} in {}: {wrong:?}",
            self.damage,
            self.name()
        );
    }
}

fn mutate(mut bytes: Vec<u8>, random: &mut fastrand::Rng) -> Vec<u8> {
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..=bytes.len());
        let end = bytes.len().min(at + random.usize(..4));
        let likely = *random.choice(b"0123456789 \n\0*:-.xS").unwrap();
        match random.u8(..5) {
            0 => bytes.truncate(at),
            1 => bytes.extend_from_within(at..),
            2 => bytes[at..end].fill_with(|| random.u8(..)),
            3 => bytes[at..end].fill(likely),
            _ => bytes.insert(at, likely),
        }
    }
    bytes
}

fn files(directory: &Path, all: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(directory).unwrap().flatten() {
        match entry.file_type().unwrap() {
            kind if kind.is_dir() => files(&entry.path(), all),
            kind if kind.is_file() => all.push(entry.path()),
            _ => {}
        }
    }
}

fn cases(usual: usize, is_mutating: bool) -> Vec<Case> {
    let setting = |name| Some(std::env::var(name).ok()?.trim().parse::<usize>().unwrap());
    let mut random = fastrand::Rng::with_seed(setting("ROCM_SAFE_DAMAGE_SEED").unwrap_or(1) as u64);
    let mut all = Vec::new();
    files(&root().join("sys"), &mut all);
    files(&root().join("proc"), &mut all);
    all.sort();
    if let Ok(words) = std::env::var("ROCM_SAFE_DAMAGE_FILES") {
        all.retain(|file| {
            words
                .split_whitespace()
                .any(|word| file.to_string_lossy().contains(word))
        });
    }
    let mut cases = Vec::new();
    for file in all {
        use {Damage::*, libc::*};
        let errno = random
            .choice([EBUSY, EIO, EINVAL, EOPNOTSUPP, ENODEV, ETIME, ENODATA])
            .unwrap();
        // Only a GPU's own files are mutated. Another number in the topology is another machine.
        let damages = match (is_mutating, file.to_string_lossy().contains("/pci0000")) {
            (false, _) => vec![Empty, Garbage, Words, Negative, Huge, Errno(errno), Gone],
            (true, true) => vec![Mutated; 20],
            (true, false) => Vec::new(),
        };
        for damage in damages {
            let (file, seed) = (file.clone(), random.u64(..));
            cases.push(Case { file, damage, seed });
        }
    }
    random.shuffle(&mut cases);
    // Each kind of file meets each damage before any meets one twice.
    let mut turns = BTreeMap::<String, usize>::new();
    let turn = |case: Case| {
        let kind =
            format!("{:?} {}", case.damage, case.name()).replace(|c: char| c.is_ascii_digit(), "");
        let turn = turns.entry(kind).or_default();
        *turn += 1;
        (*turn, case)
    };
    let mut cases: Vec<_> = cases.into_iter().map(turn).collect();
    cases.sort_by_key(|(turn, _)| *turn);
    let mut cases: Vec<_> = cases.into_iter().map(|(_, case)| case).collect();
    cases.truncate(setting("ROCM_SAFE_DAMAGE_CASES").unwrap_or(usual));
    cases
}

/// Without root, so that no XGMI counter runs on between two surveys.
fn awake(node: &str) -> harness::Setup {
    as_user(node, 1000)
        .edit(|root| fs::write(file(root, 0, "power/runtime_status"), "active\n").unwrap())
}

fn while_we_run(node: &str, usual: usize, is_mutating: bool) {
    awake(node).run(|| {
        let mut set = EventSet::new(EventTable::new().unwrap().events()).unwrap();
        let healthy = survey(&mut set);
        assert!(healthy.len() > 150);
        for case in cases(usual, is_mutating) {
            // A panic's message would not name the case.
            println!("{:?} in {}", case.damage, case.name());
            let mend = case.apply();
            case.judge(&healthy, &survey(&mut set), false);
            mend();
            case.judge_mended(&healthy, &survey(&mut set));
        }
    });
}

fn before_we_start(node: &str, usual: usize) {
    let everything = |table: &EventTable| survey(&mut EventSet::new(table.events()).unwrap());
    awake(node).run(|| {
        // A process lists its GPUs once, so this one leaves that to its children.
        let saved = root().join("healthy.json");
        assert!(holds_in_a_child(|| {
            let healthy = everything(&EventTable::new().unwrap());
            fs::write(&saved, serde_json::to_vec(&healthy).unwrap()).is_ok()
        }));
        let healthy: Survey = serde_json::from_slice(&fs::read(saved).unwrap()).unwrap();
        let mut failed = Vec::new();
        for case in cases(usual, false) {
            // A later partition is known only from these two files, so it is not listed without them.
            let parent = case.file.parent().unwrap();
            if node == "mi300x" && parent.join("gpu_id").exists() && !case.file.ends_with("name") {
                continue;
            }
            let before = fs::read(&case.file).unwrap();
            let holds = holds_in_a_child(|| {
                let mend = case.apply();
                let table = EventTable::new().unwrap();
                case.judge(&healthy, &everything(&table), true);
                mend();
                // What seemed lacking is not listed, until someone asks for it.
                for name in healthy.keys().filter(|name| name.contains(":device=")) {
                    table.event(name.split_once('/').unwrap().1).unwrap();
                }
                case.judge_mended(&healthy, &everything(&table));
                true
            });
            fs::write(&case.file, before).unwrap();
            failed.extend((!holds).then(|| format!("{:?} in {}", case.damage, case.name())));
        }
        assert!(failed.is_empty(), "{failed:#?}");
    });
}

/// Each node has the three tests, with this many cases unless the variable says otherwise.
macro_rules! nodes {
    ($($node:ident $usual:literal),*) => {$(
        mod $node {
            #[test]
            fn a_file_that_is_damaged_while_we_run_spoils_only_its_own_readings() {
                super::while_we_run(stringify!($node), $usual, false);
            }

            #[test]
            fn whatever_bytes_it_holds_no_value_is_invented() {
                super::while_we_run(stringify!($node), $usual, true);
            }

            #[test]
            fn so_does_one_that_is_damaged_before_we_start() {
                super::before_we_start(stringify!($node), $usual / 6);
            }
        }
    )*};
}
nodes!(mixed 48, mi210x2 60, laptop 36, mi300x 12);
