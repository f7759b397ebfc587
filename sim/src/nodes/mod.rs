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
mod gpu;
mod kfd;
mod metrics;
mod pci;
mod processes;

use std::io;
use std::path::Path;

use boards::{MI210, MI250X, MI300A, MI300X, RADEON_780M, RADEON_VII, RX_7600S, RX_7900_XTX};
use dir::Dir;
use gpu::Gpu;

/// The names that [`write()`] takes.
pub const NAMES: &[&str] = &["mi210x2", "mixed", "twohives", "many", "laptop", "mi300x"];

/// No hypervisor flag: rocm_smi 7.0 refuses most setters in a guest.
const CPUINFO: &str = "processor\t: 0\napicid\t\t: 0\nvendor_id\t: AuthenticAMD\ncpu family\t: 25\n\
    model\t\t: 1\nmodel name\t: Synthetic CPU\nstepping\t: 1\ncpu MHz\t\t: 2450.000\n\
    flags\t\t: fpu sse2\n";

/// Writes the node `name` as `dir/sys` and `dir/cpuinfo`, and its name as `dir/node`.
///
/// # Errors
/// The name is not one of [`NAMES`], `dir` already holds a node, or a file cannot be written.
pub fn write(name: &str, dir: &Path) -> io::Result<()> {
    // Each GPU is a board, a PCI bus and a hive (0 for none).
    let (has_vga, slots) = match name {
        "mi210x2" => (true, vec![(&MI210, 0x23, 1), (&MI210, 0x43, 1)]),
        "mixed" => (
            false,
            vec![
                (&MI250X, 0x11, 0),
                (&MI300A, 0x31, 0),
                (&RADEON_VII, 0x51, 0),
                (&RX_7900_XTX, 0x71, 0),
            ],
        ),
        "twohives" => (
            false,
            vec![
                (&MI210, 0x23, 1),
                (&MI210, 0x43, 1),
                (&MI210, 0xa3, 2),
                (&MI210, 0xc3, 2),
            ],
        ),
        "many" => (
            false,
            (0..64).map(|i| (&MI210, 5 + 3 * i, 1 + i / 8)).collect(),
        ),
        "laptop" => (false, vec![(&RX_7600S, 0x04, 0), (&RADEON_780M, 0x65, 0)]),
        // Slots on one bus are partitions of one GPU.
        "mi300x" => (
            true,
            [&[(&MI300X, 0x1b, 1); 8][..], &[(&MI300X, 0x3d, 1); 2]].concat(),
        ),
        _ => {
            let message = format!("no node {name:?}; there are {}", NAMES.join(", "));
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
    };
    let on_bus = |slots: &[(_, u64, _)], bus| slots.iter().filter(|s| s.1 == bus).count() as u64;
    let gpus: Vec<Gpu> = (0..)
        .zip(&slots)
        .map(|(index, &(board, bus, hive))| Gpu {
            board,
            index,
            card: index + u64::from(has_vga),
            bus,
            hive,
            partition: on_bus(&slots[..index as usize], bus),
            partitions: on_bus(&slots, bus),
        })
        .collect();

    let root = Dir::root(dir)?;
    root.put("node", name)?;
    root.put("cpuinfo", CPUINFO)?;
    let sys = root.sub("sys")?;
    let module = sys.sub("module/amdgpu")?;
    module.put("version", "6.8.5")?;
    module.put("initstate", "live")?;
    sys.sub("class/drm")?.put("version", "drm 1.1.0 20060810")?;
    sys.sub("bus/event_source/devices")?;
    if has_vga {
        pci::write_vga(&sys)?;
    }
    for gpu in &gpus {
        pci::write_gpu(&sys, gpu)?;
    }
    processes::write(&root, &gpus)?;
    kfd::write(&sys, &gpus)
}

#[cfg(test)]
mod tests {
    use std::fs;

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
