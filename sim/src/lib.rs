//! Controls for tests that run under `cargo rocm-sim`, on ROCm's real libraries with no GPU.
//!
//! You need this library only to stall a GPU queue or to make a sensor fail. Its default feature
//! builds the `cargo rocm-sim` command; without that, it depends only on `libc`:
//!
//! ```sh
//! cargo install rocm-sim
//! cargo add --dev rocm-sim --no-default-features
//! cargo rocm-sim test
//! ```
//!
//! ```no_run
//! use rocm_sim::Sensor;
//!
//! let hwmon = std::fs::read_dir("/sys/class/drm/renderD128/device/hwmon")?.next().unwrap()?;
//! let failure = rocm_sim::fail_sensor(0, Sensor::EdgeTemperature, libc::EIO)?;
//! assert!(std::fs::read(hwmon.path().join("temp1_input")).is_err());
//! drop(failure);
//! assert!(std::fs::read(hwmon.path().join("temp1_input")).is_ok());
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! The package's README is the manual.

use std::io;

mod failure;
mod hold;
#[cfg(feature = "launcher")]
mod launcher;
#[cfg(feature = "launcher")]
mod nodes;
mod sensor;

pub use hold::{Hold, hold_next, jitter};
pub use sensor::{Failure, Sensor, fail_sensor};
// For the command, and this repository's tests and `xtask`. Not part of the public API.
#[cfg(feature = "launcher")]
#[doc(hidden)]
pub use {
    failure::{fail_file, mend_file},
    launcher::*,
    nodes::{anchored as anchored_node, set_sensor},
};

fn not_simulated() -> io::Error {
    let message = "this process is not on the simulator: run it with `cargo rocm-sim`";
    io::Error::new(io::ErrorKind::Unsupported, message)
}
