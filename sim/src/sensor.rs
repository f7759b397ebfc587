//! A GPU's sensors, by the names that tests, node files and the command share.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::failure::{fail_file, mend_file};

/// One of the files in which the kernel reports on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Sensor {
    /// hwmon's `temp1_input`.
    EdgeTemperature,
    /// hwmon's `temp2_input`.
    JunctionTemperature,
    /// hwmon's `temp3_input`.
    MemoryTemperature,
    /// hwmon's `power1_average` or `power1_input`, whichever the board has.
    Power,
    /// hwmon's `in0_input`.
    Voltage,
    /// hwmon's `fan1_input`.
    FanRpm,
    /// `gpu_busy_percent`.
    Utilization,
    /// `mem_busy_percent`.
    MemoryUtilization,
    /// The table `gpu_metrics`, which repeats most of the others, and fails apart from them.
    Metrics,
}

impl Sensor {
    /// Its name outside Rust, and the files that it may be.
    pub(crate) fn names(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::EdgeTemperature => ("edge_temperature", &["temp1_input"]),
            Self::JunctionTemperature => ("junction_temperature", &["temp2_input"]),
            Self::MemoryTemperature => ("memory_temperature", &["temp3_input"]),
            Self::Power => ("power", &["power1_average", "power1_input"]),
            Self::Voltage => ("voltage", &["in0_input"]),
            Self::FanRpm => ("fan_rpm", &["fan1_input"]),
            Self::Utilization => ("utilization", &["gpu_busy_percent"]),
            Self::MemoryUtilization => ("memory_utilization", &["mem_busy_percent"]),
            Self::Metrics => ("metrics", &["gpu_metrics"]),
        }
    }

    /// Its real path, in the node whose directory is `root`.
    pub(crate) fn file(self, root: &Path, gpu: usize) -> io::Result<PathBuf> {
        let absent = |message: String| io::Error::new(io::ErrorKind::NotFound, message);
        let minor = gpu.saturating_add(128);
        let device = root.join(format!("sys/class/drm/renderD{minor}/device"));
        if !device.exists() {
            return Err(absent(format!("the node has no GPU {gpu}")));
        }
        let monitors = fs::read_dir(device.join("hwmon")).into_iter().flatten();
        let directories = monitors.flatten().map(|entry| entry.path());
        let (name, files) = self.names();
        (directories.chain([device]))
            .flat_map(|directory| files.iter().map(move |file| directory.join(file)))
            .find(|file| file.exists())
            .ok_or_else(|| absent(format!("GPU {gpu} has no sensor `{name}`")))
    }

    /// Its real path, in the node that this process is on.
    pub(crate) fn own_file(self, gpu: usize) -> io::Result<PathBuf> {
        let root = env::var_os("ROCM_SIM_ROOT").ok_or_else(crate::not_simulated)?;
        self.file(Path::new(&root), gpu)
    }
}

/// Keeps a sensor failing, until it is dropped.
#[derive(Debug)]
#[must_use = "dropping a failure mends the sensor"]
pub struct Failure(PathBuf);

/// Makes each read of a sensor give `errno`, in every process on the node, even through a file that
/// is open already.
///
/// `gpu` counts from 0 in the node's order, whatever `HIP_VISIBLE_DEVICES` says. Of a GPU's
/// partitions, the first has the sensors.
///
/// # Errors
/// - [`Unsupported`](io::ErrorKind::Unsupported) if the process is not on a simulated node;
/// - [`NotFound`](io::ErrorKind::NotFound) if there is no such GPU, or it lacks the sensor;
/// - [`InvalidInput`](io::ErrorKind::InvalidInput) if `errno` is not from 1 to 4095.
pub fn fail_sensor(gpu: usize, sensor: Sensor, errno: i32) -> io::Result<Failure> {
    let file = sensor.own_file(gpu)?;
    fail_file(&file, errno)?;
    Ok(Failure(file))
}

impl Drop for Failure {
    fn drop(&mut self) {
        // A file that is gone has nothing to mend.
        let _ = mend_file(&self.0);
    }
}
