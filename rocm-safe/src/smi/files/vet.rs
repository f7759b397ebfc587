//! A look at what the libraries read on their own account, since they abort on damage.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::{DRM, numbered, parse};
use crate::error::Detail;
use crate::runtime::startup;
use crate::runtime::topology;
use crate::smi::fault::{Fault, Raw};
use crate::{Error, Result};

const DAMAGED: Fault =
    Fault::Unreadable("a file that the library depends on is missing or malformed");

/// `Workaround::StartNeverEnds`.
pub fn any_card() -> Result<()> {
    if numbered(Path::new(DRM), "card").is_ok_and(|cards| !cards.is_empty()) {
        return Ok(());
    }
    if !Path::new("/sys/module/amdgpu").exists() {
        startup::check_driver(Detail::new)?;
    }
    Err(Error::NoGpu(Detail::new(
        "/sys/class/drm lists no GPU. `sudo dmesg | grep amdgpu` may say why the driver found none",
    )))
}

fn sound(path: &Path, is_sound: impl FnOnce(&str) -> bool) -> Raw<()> {
    let bytes = fs::read(path).or(Err(DAMAGED))?;
    parse::text(&bytes)
        .is_ok_and(is_sound)
        .then_some(())
        .ok_or(DAMAGED)
}

/// Lines of a key and a number, with these keys among them.
fn properties(directory: &Path, keys: &[&str]) -> Raw<()> {
    sound(&directory.join("properties"), |text| {
        let key = |line| {
            Some(
                str::split_once(line, ' ')
                    .filter(|(_, n)| n.parse::<u64>().is_ok())?
                    .0,
            )
        };
        let found: Option<Vec<&str>> = text.lines().map(key).collect();
        found.is_some_and(|found| keys.iter().all(|key| found.contains(key)))
    })
}

/// Whether a container keeps this node of the topology from us. The libraries expect that.
pub fn is_hidden(node: &Path) -> bool {
    fs::read(node.join("properties")).is_err_and(|e| e.kind() == ErrorKind::PermissionDenied)
}

/// One node of the compute driver's topology, with its links.
pub fn node(number: u32) -> Raw<()> {
    let node = Path::new(topology::NODES).join(number.to_string());
    if properties(&node, &["location_id", "drm_render_minor"]).is_err() {
        return is_hidden(&node).then_some(()).ok_or(DAMAGED);
    }
    sound(&node.join("gpu_id"), |text| text.parse::<u32>().is_ok())?;
    for (kind, keys) in [
        ("io_links", &["type", "node_from", "node_to", "weight"][..]),
        ("p2p_links", &["type", "node_from", "node_to", "weight"]),
        ("mem_banks", &["size_in_bytes"]),
    ] {
        for entry in numbered(&node.join(kind), "").unwrap_or_default() {
            let entry = node.join(format!("{kind}/{entry}"));
            properties(&entry, keys)
                .or_else(|fault| is_hidden(&entry).then_some(()).ok_or(fault))?;
        }
    }
    Ok(())
}

pub fn topology() -> Raw<()> {
    let nodes = numbered(Path::new(topology::NODES), "").unwrap_or_default();
    nodes.into_iter().try_for_each(node)
}

/// Some chips have a file and refuse to fill it, which the libraries expect of these.
fn optional(path: &Path, is_sound: fn(&str) -> bool) -> Raw<()> {
    match fs::read(path) {
        Ok(bytes) => parse::text(&bytes)
            .is_ok_and(is_sound)
            .then_some(())
            .ok_or(DAMAGED),
        Err(_) => Ok(()),
    }
}

fn ids(chip: &Path) -> Raw<()> {
    for id in [
        "vendor",
        "device",
        "revision",
        "subsystem_vendor",
        "subsystem_device",
    ] {
        if id == "vendor" || chip.join(id).exists() {
            sound(&chip.join(id), |text| {
                parse::hexadecimal(text, 0xffff).is_ok()
            })?;
        }
    }
    optional(&chip.join("xgmi_physical_id"), |text| {
        parse::decimal(text, 9999).is_ok()
    })?;
    optional(&chip.join("unique_id"), |text| {
        parse::unique_id(text).is_ok()
    })
}

/// A board's description. amd-smi lets an exception out if a part of it cannot be read.
pub fn board(chip: &Path) -> Raw<()> {
    for part in [
        "product_name",
        "product_number",
        "serial_number",
        "fru_id",
        "manufacturer",
    ] {
        if fs::read(chip.join(part)).is_err_and(|cause| cause.kind() != ErrorKind::NotFound) {
            return Err(DAMAGED);
        }
    }
    ids(chip)
}

/// What the libraries read of one chip while they start. None of it wakes the chip.
pub fn chip(chip: &Path) -> Raw<()> {
    ids(chip)?;
    for mode in ["current_compute_partition", "current_memory_partition"] {
        optional(&chip.join(mode), |text| {
            text == "UNKNOWN" || parse::partition_mode(text).is_ok()
        })?;
    }
    for monitor in numbered(&chip.join("hwmon"), "hwmon").unwrap_or_default() {
        let monitor = chip.join(format!("hwmon/hwmon{monitor}"));
        sound(&monitor.join("name"), |text| parse::name(text).is_ok())?;
        for (label, known) in [
            ("temp1_label", &["edge", "junction", "mem"][..]),
            ("temp2_label", &["edge", "junction", "mem"]),
            ("temp3_label", &["edge", "junction", "mem"]),
            ("in0_label", &["vddgfx", "vddboard"]),
        ] {
            if monitor.join(label).exists() {
                sound(&monitor.join(label), |text| known.contains(&text))?;
            }
        }
    }
    Ok(())
}
