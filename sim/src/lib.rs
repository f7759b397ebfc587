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
//! The package's README is the manual.

use std::io;

mod failure;
mod hold;
#[cfg(feature = "launcher")]
mod launcher;
#[cfg(feature = "launcher")]
mod nodes;

pub use failure::{fail_file, mend_file};
pub use hold::{Hold, hold_next, jitter};
// For the command, and the tests and tasks of this repository. It is no part of the API.
#[cfg(feature = "launcher")]
#[doc(hidden)]
pub use launcher::*;

fn not_simulated() -> io::Error {
    let message = "this process is not on a simulated node: run it with `cargo rocm-sim`";
    io::Error::new(io::ErrorKind::Unsupported, message)
}
