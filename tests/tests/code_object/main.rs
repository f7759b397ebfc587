//! Code objects and bundles. Expected values are from the sources and from `llvm-readelf`.

mod bundles;
mod compression;
mod damage;
mod loading;
mod makers;
mod reading;
mod refusals;
mod types;

const V4: &[u8] = include_bytes!("../../data/code_objects/kernels-v4.co");
const V5: &[u8] = include_bytes!("../../data/code_objects/kernels-v5.co");
const V6: &[u8] = include_bytes!("../../data/code_objects/kernels-v6.co");
const XNACK: &[u8] = include_bytes!("../../data/code_objects/kernels-xnack.co");
const GFX1100: &[u8] = include_bytes!("../../data/code_objects/kernels-gfx1100.co");
const PRINTF: &[u8] = include_bytes!("../../data/code_objects/printf-buffered.co");
const ASSEMBLY: &[u8] = include_bytes!("../../data/code_objects/assembly.co");
const ZSTD: &[u8] = include_bytes!("../../data/code_objects/count-zstd.hipfb");

/// Where the ELF header has the processor's number. The features' bits follow.
const MACHINE: usize = 48;

/// A copy of an image, with one byte changed.
fn edited(image: &[u8], at: usize, byte: u8) -> Vec<u8> {
    let mut copy = image.to_vec();
    copy[at] = byte;
    copy
}

/// A copy of an image, with every `old` replaced by `new` of the same length.
fn replaced(image: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut copy = image.to_vec();
    for (at, window) in image.windows(old.len()).enumerate() {
        if window == old {
            copy[at..at + old.len()].copy_from_slice(new);
        }
    }
    assert_ne!(copy, image);
    copy
}
