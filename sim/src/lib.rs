//! Controls for tests that run under `cargo rocm-sim`, on ROCm's real libraries with no GPU.
//!
//! A test needs this library only to hold a queue or to fail a sensor. Without its default feature,
//! which is the command, it depends on `libc` alone:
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
// For the command, and the tests and tasks of this repository. It is no part of the API.
#[cfg(feature = "launcher")]
#[doc(hidden)]
pub use {
    failure::{fail_file, mend_file},
    launcher::*,
    nodes::{anchored as anchored_node, set_sensor},
};

fn not_simulated() -> io::Error {
    let message = "this process is not on a simulated node: run it with `cargo rocm-sim`";
    io::Error::new(io::ErrorKind::Unsupported, message)
}
