//! The target of a code object. The runtime goes by the ELF header's flags, and so do we.

use super::refusal::malformed;
use crate::error::Reason;
use crate::types::processors;
use crate::{Error, Result, Target};

/// Where each feature's two bits are in the flags.
const FEATURES: [(&str, u32); 2] = [("sramecc", 10), ("xnack", 8)];
const OFF: u32 = 2;
const ON: u32 = 3;

/// If this crate does not know the processor's number, it takes the first unknown name in `names`.
pub(super) fn from_flags<'a>(
    flags: u32,
    names: impl Iterator<Item = &'a Target>,
) -> Result<Target> {
    let number = flags as u8;
    let mut names = names.map(Target::processor);
    let processor =
        processors::numbered(number).or_else(|| names.find(|name| !processors::is_known(name)));
    let Some(processor) = processor else {
        return Err(Error::not_supported(
            format!("code for processor number {number:#x}"),
            Reason::Architecture,
            "this crate does not know the number, and the image has no name for it",
        ));
    };
    let mut name = processor.to_owned();
    for (feature, shift) in FEATURES {
        match flags >> shift & 3 {
            OFF => name.extend([":", feature, "-"]),
            ON => name.extend([":", feature, "+"]),
            // The processor lacks the feature, or the code runs either way.
            _ => {}
        }
    }
    name.parse().map_err(malformed)
}
