//! Which GPUs HSA is going to see. Counting must be set up before HSA can be asked, and the SDK's
//! own answer is not HSA's (`Workaround::MisreadsMask`).

use std::fs::File;

use super::{Sdk, SdkAgent};
use crate::Result;

impl Sdk {
    /// The GPUs that `hsa::gpus` will give, in its order.
    pub(crate) fn visible_gpus(&self) -> Result<Vec<SdkAgent>> {
        let mut gpus = self.gpus()?;
        gpus.retain(|gpu| {
            let render_node = format!("/dev/dri/renderD{}", gpu.render_minor);
            File::options()
                .read(true)
                .write(true)
                .open(render_node)
                .is_ok()
        });
        let Some(mask) = std::env::var_os("ROCR_VISIBLE_DEVICES") else {
            return Ok(gpus);
        };
        let uuids: Vec<_> = gpus.iter().map(|gpu| gpu.property("unique_id")).collect();
        let left = unmasked(&mask.to_string_lossy(), &uuids);
        Ok(left.into_iter().map(|index| gpus[index]).collect())
    }
}

/// The indices that a mask leaves. An entry is a number as C writes it, or the start of exactly one
/// UUID, in any letter case. A bad or repeated entry ends the list.
fn unmasked(mask: &str, uuids: &[Option<u64>]) -> Vec<usize> {
    let find = |entry: &str| {
        let Some(start) = entry.strip_prefix("gpu-").filter(|start| !start.is_empty()) else {
            let index = match (entry.strip_prefix("0x"), entry.starts_with('0')) {
                (Some(digits), _) => usize::from_str_radix(digits, 16),
                (None, true) => usize::from_str_radix(entry, 8),
                (None, false) => entry.parse(),
            };
            return index.ok().filter(|&index| index < uuids.len());
        };
        let begins = |uuid: u64| uuid != 0 && format!("{uuid:016x}").starts_with(start);
        let mut meant = (0..uuids.len()).filter(|&index| uuids[index].is_some_and(begins));
        meant.next().filter(|_| meant.next().is_none())
    };
    let mut left = Vec::new();
    for entry in mask.to_ascii_lowercase().split(',') {
        match find(entry.trim()) {
            Some(index) if !left.contains(&index) => left.push(index),
            Some(_) | None => break,
        }
    }
    left
}
