//! The simulator's node files.

#![no_main]
// These are the simulator's own modules, of which this uses a part.
#![allow(dead_code)]

#[path = "../../sim/src/failure.rs"]
mod failure;
#[path = "../../sim/src/nodes/mod.rs"]
mod nodes;
#[path = "../../sim/src/sensor.rs"]
mod sensor;

use std::{fs, io};

use sensor::Sensor;

fn not_simulated() -> io::Error {
    io::ErrorKind::Unsupported.into()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("node.toml");
    fs::write(&file, bytes).unwrap();
    // A node has hundreds of files for each GPU, so most runs aim it below a file, and only parse.
    let is_written = bytes
        .iter()
        .fold(0, |sum: u8, &byte| sum.wrapping_add(byte))
        < 4;
    let parent = if is_written { scratch.path() } else { &file };
    if let Err(error) = nodes::write(file.to_str().unwrap(), &parent.join("node")) {
        let is_refused = error.to_string().starts_with("in the node file");
        assert!(
            is_refused || !is_written,
            "accepted, but not written: {error:#}"
        );
    }
});
