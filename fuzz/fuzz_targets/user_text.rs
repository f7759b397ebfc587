//! Short texts that come from users. The first character picks the kind.

#![no_main]

#[allow(dead_code)]
#[path = "../../rocm-safe/src/hip/compile/includes.rs"]
mod includes;
#[path = "../../rocm-safe/src/runtime/mask.rs"]
mod mask;

use std::collections::BTreeSet;
use std::fmt::{Debug, Display};
use std::str::FromStr;

use rocm_safe::{PciAddress, smi};

// What `includes` takes from its own crate.
struct Error;
type Result<T> = std::result::Result<T, Error>;

impl Error {
    fn invalid_argument(_: impl Into<String>) -> Self {
        Self
    }
}

fn round_trip<T: FromStr + Display + Debug + PartialEq>(text: &str) {
    let value = text.parse::<T>().ok();
    assert_eq!(text.to_ascii_uppercase().parse().ok(), value);
    if let Some(value) = value {
        assert_eq!(value.to_string().parse().ok(), Some(value));
    }
}

fn visibility_mask(text: &str) {
    let uuids = [Some(0xab12 << 48), Some(0xab34 << 48), Some(0), None];
    let left = mask::unmasked(text, &uuids);
    assert!(left.iter().all(|&index| index < uuids.len()));
    assert_eq!(BTreeSet::from_iter(&left).len(), left.len());
}

fn snapshot(text: &str) {
    if let Ok(snapshot) = serde_json::from_str::<smi::Snapshot>(text) {
        let again = serde_json::to_string(&snapshot).unwrap();
        let again: smi::Snapshot = serde_json::from_str(&again).unwrap();
        assert_eq!(again.unique_id(), snapshot.unique_id());
        assert_eq!(again.vram_used(), snapshot.vram_used());
        assert!(!format!("{snapshot:?}").is_empty());
    }
}

/// The first line has the compiler's options, and the rest is its log.
fn compilation(text: &str) {
    let (options, log) = text.split_once('\n').unwrap_or((text, ""));
    // `Includes` looks into each directory that an option names.
    let options = options.replace(['/', '.'], "_");
    let options: Vec<_> = options.split(' ').map(str::to_owned).collect();
    if let Ok(includes) = includes::Includes::new(&[], &[], &options) {
        let advice = includes.with_ours().advice(log);
        assert!(advice.is_none() || log.contains("file not found"));
    }
    assert!(!includes::tells_more(log, log));
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut characters = text.chars();
    let (kind, text) = (characters.next().map_or(0, u32::from), characters.as_str());
    // So the digits of the seeds stand for themselves.
    match kind % 8 {
        0 => visibility_mask(text),
        1 => compilation(text),
        2 => round_trip::<PciAddress>(text),
        3 => round_trip::<smi::PerformanceLevel>(text),
        4 => round_trip::<smi::TemperatureSensor>(text),
        _ => snapshot(text),
    }
});
