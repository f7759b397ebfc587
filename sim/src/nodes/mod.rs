//! The simulated machines, as `/sys` trees that AMD's libraries accept.
//!
//! | Node | GPUs |
//! |---|---|
//! | `mi210x2` | Two MI210 in one XGMI hive, behind a server's own VGA chip |
//! | `mixed` | An MI250X die, an MI300A, a Radeon VII and an RX 7900 XTX |
//! | `twohives` | Four MI210 in two hives |
//! | `many` | 64 MI210 in eight hives |
//! | `laptop` | A Radeon RX 7600S that is asleep, and a Radeon 780M |
//! | `mi300x` | Two MI300X in one hive, split into eight partitions and into two |
//!
//! Readings are invented, and differ from GPU to GPU so that a mixed-up index shows.

mod boards;
mod dir;
mod file;
mod gpu;
mod kfd;
mod metrics;
mod pci;
mod processes;
mod words;

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};

use crate::Sensor;
use crate::failure::{fail_file, mend_file};
use boards::{MI210, MI250X, MI300A, MI300X, RADEON_780M, RADEON_VII, RX_7600S, RX_7900_XTX};
use dir::Dir;
use gpu::Gpu;

/// The nodes that need no file.
const NAMES: &[&str] = &["mi210x2", "mixed", "twohives", "many", "laptop", "mi300x"];

/// No hypervisor flag: rocm_smi 7.0 refuses most setters in a guest.
const CPUINFO: &str = "processor\t: 0\napicid\t\t: 0\nvendor_id\t: AuthenticAMD\ncpu family\t: 25\n\
    model\t\t: 1\nmodel name\t: Synthetic CPU\nstepping\t: 1\ncpu MHz\t\t: 2450.000\n\
    physical id\t: 0\ncore id\t\t: 0\n\
    flags\t\t: fpu sse2\n";

/// A machine to be written.
#[derive(Default)]
struct Node {
    gpus: Vec<Gpu>,
    /// Whether a server's own VGA chip takes the first card.
    has_vga: bool,
    /// What the driver finds in the file `kfd`.
    driver: Option<&'static str>,
    /// By the index of their GPU.
    outages: Vec<(usize, Sensor, Outage)>,
}

#[derive(Clone, Copy)]
enum Outage {
    Absent,
    /// With this `errno`.
    Fails(i32),
}

/// Writes a node into `dir`, which holds none yet: a built-in one, the one that a file describes, or
/// one with a single board of that name.
pub fn write(name_or_file: &str, dir: &Path) -> Result<()> {
    let node = match Node::named(&name_or_file.trim().to_ascii_lowercase()) {
        Some(node) => node,
        None if Path::new(name_or_file).is_file() => file::read(Path::new(name_or_file))?,
        None => {
            let mut node = Node::default();
            let board = words::board(name_or_file).with_context(|| {
                let nodes = NAMES.join(", ");
                format!("{name_or_file:?} is not a file, a board, or one of the nodes {nodes}")
            })?;
            node.add(&Gpu::new(board, 5, 0));
            node
        }
    };
    node.write(dir)?;
    Ok(Dir::root(dir)?.put("node", name_or_file)?)
}

/// A built-in name as it is, or a file's absolute path, so that it works from any directory.
pub fn anchored(name_or_file: &str) -> Result<String> {
    let is_built_in = Node::named(&name_or_file.trim().to_ascii_lowercase()).is_some();
    if is_built_in || !Path::new(name_or_file).is_file() {
        return Ok(name_or_file.to_owned());
    }
    Ok(std::path::absolute(name_or_file)?.display().to_string())
}

/// Sets a sensor of the node that this process is on to an `errno`'s name, or to `ok`.
pub fn set_sensor(gpu: usize, sensor: &str, state: &str) -> Result<()> {
    let sensor = words::choose("sensor", sensor, words::sensors())?;
    let errnos = words::ERRNOS.map(|(name, errno)| (name, Some(errno)));
    let errno = words::choose("state", state, errnos.into_iter().chain([("ok", None)]))?;
    let file = sensor.own_file(gpu)?;
    Ok(errno.map_or_else(|| mend_file(&file), |errno| fail_file(&file, errno))?)
}

impl Node {
    fn named(name: &str) -> Option<Self> {
        // A board, a PCI bus and a hive (0 for none).
        let gpu = Gpu::new;
        let split = |bus, partitions| Gpu {
            partitions,
            ..gpu(&MI300X, bus, 1)
        };
        let (has_vga, chips) = match name {
            "mi210x2" => (true, vec![gpu(&MI210, 0x23, 1), gpu(&MI210, 0x43, 1)]),
            "mixed" => (
                false,
                vec![
                    gpu(&MI250X, 0x11, 0),
                    gpu(&MI300A, 0x31, 0),
                    gpu(&RADEON_VII, 0x51, 0),
                    gpu(&RX_7900_XTX, 0x71, 0),
                ],
            ),
            "twohives" => (
                false,
                vec![
                    gpu(&MI210, 0x23, 1),
                    gpu(&MI210, 0x43, 1),
                    gpu(&MI210, 0xa3, 2),
                    gpu(&MI210, 0xc3, 2),
                ],
            ),
            "many" => (
                false,
                (0..64).map(|i| gpu(&MI210, 5 + 3 * i, 1 + i / 8)).collect(),
            ),
            "laptop" => (
                false,
                vec![gpu(&RX_7600S, 0x04, 0), gpu(&RADEON_780M, 0x65, 0)],
            ),
            "mi300x" => (true, vec![split(0x1b, 8), split(0x3d, 2)]),
            _ => return None,
        };
        let mut node = Self {
            has_vga,
            ..Self::default()
        };
        chips.iter().for_each(|chip| node.add(chip));
        Some(node)
    }

    /// Adds each partition of a chip.
    fn add(&mut self, chip: &Gpu) {
        for partition in 0..chip.partitions {
            let index = self.gpus.len() as u64;
            let card = index + u64::from(self.has_vga);
            self.gpus.push(Gpu {
                index,
                card,
                partition,
                ..chip.clone()
            });
        }
    }

    fn write(&self, dir: &Path) -> io::Result<()> {
        let root = Dir::root(dir)?;
        root.put("cpuinfo", CPUINFO)?;
        if let Some(state) = self.driver {
            root.put("kfd", state)?;
        }
        let sys = root.sub("sys")?;
        let module = sys.sub("module/amdgpu")?;
        module.put("version", "6.8.5")?;
        module.put("initstate", "live")?;
        sys.sub("class/drm")?.put("version", "drm 1.1.0 20060810")?;
        sys.sub("bus/event_source/devices")?;
        if self.has_vga {
            pci::write_vga(&sys)?;
        }
        for gpu in &self.gpus {
            pci::write_gpu(&sys, gpu)?;
        }
        for &(gpu, sensor, outage) in &self.outages {
            let file = sensor.file(dir, gpu)?;
            match outage {
                Outage::Absent => fs::remove_file(file)?,
                Outage::Fails(errno) => fail_file(&file, errno)?,
            }
        }
        processes::write(&root, &self.gpus)?;
        kfd::write(&sys, &self.gpus)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_resolve_after_a_move() {
        let dir = tempfile::tempdir().unwrap();
        write("mi210x2", &dir.path().join("a")).unwrap();
        fs::rename(dir.path().join("a"), dir.path().join("b")).unwrap();
        let read = |path: &str| fs::read_to_string(dir.path().join("b/sys").join(path)).unwrap();
        assert_eq!(read("class/drm/card0/device/vendor"), "0x1a03\n");
        assert_eq!(read("class/drm/card2/device/device"), "0x740f\n");
        assert_eq!(read("class/hwmon/hwmon3/temp1_input"), "42000\n");
        assert_eq!(read("class/kfd/kfd/topology/nodes/2/gpu_id"), "15321\n");
    }

    #[test]
    fn metrics_tables_have_the_kernels_sizes() {
        let dir = tempfile::tempdir().unwrap();
        write("mixed", dir.path()).unwrap();
        for (card, size) in [120, 360, 80, 120].into_iter().enumerate() {
            let path = format!("sys/class/drm/card{card}/device/gpu_metrics");
            let table = fs::read(dir.path().join(path)).unwrap();
            assert_eq!(table.len(), size);
            assert_eq!(usize::from(u16::from_ne_bytes([table[0], table[1]])), size);
        }
    }

    #[test]
    fn an_unknown_name_lists_the_nodes() {
        let error = write("mi9", Path::new("unused")).unwrap_err();
        assert!(error.to_string().contains("twohives"));
    }
}
