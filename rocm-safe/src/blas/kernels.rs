//! Whether rocBLAS will find the kernels of its matrix products.
//!
//! `Workaround::NoKernelsAborts`. They are in files beside the library, which it looks for at the
//! first product. This looks in the same places, in the same order.

use std::collections::BTreeSet;
use std::ffi::c_char;
use std::path::{Path, PathBuf};
use std::{env, fs};

use rocblas_sys::Rocblas;

use crate::call::call;
use crate::error::Reason;
use crate::hip::{self, Device, foreign};
use crate::{Error, Result, text};

const VARIABLE: &str = "ROCBLAS_TENSILE_LIBPATH";

/// The thread may call rocBLAS.
pub(super) fn check(library: &Rocblas, device: Device) -> Result<()> {
    let (file, target) = (library.library().path(), device.target()?);
    let named = env::var_os(VARIABLE).map(PathBuf::from);
    let directory = match &named {
        Some(directory) => directory.clone(),
        None => beside(file, &version(library)?),
    };
    let stand_in = foreign::stand_in(target, file, hip::version()?);
    let mut processors = [Some(target.processor()), stand_in].into_iter().flatten();
    if processors.any(|processor| has_kernels(&directory, processor)) {
        return Ok(());
    }
    let (found, place) = (processors_in(&directory), directory.display());
    let (reason, mut why) = match found.is_empty() {
        true => (
            Reason::MissingLibrary,
            format!("its kernels are not in {place}. Install all of rocBLAS's package"),
        ),
        false => (
            Reason::Architecture,
            format!(
                "{place} has no kernels for {}, only for {}. Install a build that has, or set \
                 HSA_OVERRIDE_GFX_VERSION to one of those if the GPU is of its family",
                target.processor(),
                Vec::from_iter(found).join(", ")
            ),
        ),
    };
    if named.is_some() {
        why += &format!(". {VARIABLE} names that directory: correct or unset it");
    }
    Err(Error::not_supported(
        format!("rocBLAS on {device}"),
        reason,
        why,
    ))
}

/// Such as `4.4.1.a1b2c3`.
fn version(library: &Rocblas) -> Result<String> {
    let mut text: [c_char; 256] = [0; 256];
    // SAFETY: the pointer is to a local with that much room, whose last byte stays 0.
    unsafe {
        call!(library.rocblas_get_version_string(text.as_mut_ptr(), text.len() - 1))?;
        Ok(text::from_pointer(text.as_ptr()))
    }
}

fn beside(library: &Path, version: &str) -> PathBuf {
    let numbers: Vec<_> = version.split('.').take(3).collect();
    let base = library.parent().unwrap_or(library);
    // Debian's builds have the first two.
    let places = [
        &format!("rocblas/{}/library", numbers.join(".")),
        &format!("rocblas/{}/library", numbers[0]),
        "../../Tensile/library",
        "library",
        "../rocblas/library",
    ];
    let found = places.iter().map(|it| base.join(it)).find(|it| it.exists());
    found.unwrap_or_else(|| base.join("rocblas/library"))
}

/// Whether there is a list of kernels for `processor`, and code.
fn has_kernels(directory: &Path, processor: &str) -> bool {
    let own = directory.join(processor);
    let directory = if own.exists() { &own } else { directory };
    let has = |name: String| {
        let file = |kind| fs::File::open(directory.join(format!("TensileLibrary{name}.{kind}")));
        file("dat").is_ok() || file("yaml").is_ok()
    };
    has(format!("_lazy_{processor}"))
        || has(format!("_{processor}"))
        // Older builds have one list for all their processors.
        || has(String::new()) && processors_in(directory).contains(processor)
}

/// Those that the names of its files mention.
fn processors_in(directory: &Path) -> BTreeSet<String> {
    let processor = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
        words
            .find(|word| word.starts_with("gfx"))
            .map(str::to_owned)
    };
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(processor).collect()
}
