//! A simulated GPU's sensors, and their names in machine descriptions and on the command line.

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
    /// The table `gpu_metrics`. It repeats most of the other readings, but fails independently.
    Metrics,
}

impl Sensor {
    /// Its name in TOML and on the command line, and the file names that it has on different
    /// boards.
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

    /// The real path of its file, in the simulated machine whose directory is `root`.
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

    /// The real path of its file, in the simulated machine that this process runs on.
    pub(crate) fn own_file(self, gpu: usize) -> io::Result<PathBuf> {
        let root = env::var_os("ROCM_SIM_ROOT").ok_or_else(crate::not_simulated)?;
        self.file(Path::new(&root), gpu)
    }
}

/// Keeps a sensor failing until this is dropped. Made by [`fail_sensor`].
#[derive(Debug)]
#[must_use = "the sensor works again once this is dropped"]
pub struct Failure(PathBuf);

/// Makes every read of a sensor fail with `errno`, in all processes on the simulated machine, even
/// through a file that is already open.
///
/// `gpu` counts from 0 in the order of the machine's description, and ignores
/// `HIP_VISIBLE_DEVICES`. If a GPU is split into partitions, the first one has the sensors.
///
/// # Errors
/// - [`Unsupported`](io::ErrorKind::Unsupported) if the process is not running on the simulator;
/// - [`NotFound`](io::ErrorKind::NotFound) if there is no such GPU, or it lacks the sensor;
/// - [`InvalidInput`](io::ErrorKind::InvalidInput) if `errno` is not from 1 to 4095.
pub fn fail_sensor(gpu: usize, sensor: Sensor, errno: i32) -> io::Result<Failure> {
    let file = sensor.own_file(gpu)?;
    fail_file(&file, errno)?;
    Ok(Failure(file))
}

impl Drop for Failure {
    fn drop(&mut self) {
        // The test may have removed the file, and then there is nothing to restore.
        let _ = mend_file(&self.0);
    }
}
