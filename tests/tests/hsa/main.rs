//! `rocm_safe::hsa`, on the real runtime.

mod agents;
mod dispatching;
mod examples;
mod failures;
mod foreign;
mod memory;
mod model;
mod ordering;
mod process;
mod rocminfo;
mod starting;
mod support;

use std::path::Path;

/// Sets one of the driver's properties of a topology node.
fn set_property(root: &Path, node: u32, key: &str, value: u64) {
    let path = root.join(format!(
        "sys/class/kfd/kfd/topology/nodes/{node}/properties"
    ));
    let old = std::fs::read_to_string(&path).unwrap();
    let old_line = old.lines().find(|line| line.split(' ').next() == Some(key));
    let new = old.replace(
        &format!("\n{}\n", old_line.unwrap()),
        &format!("\n{key} {value}\n"),
    );
    assert_ne!(old, new);
    std::fs::write(path, new).unwrap();
}
