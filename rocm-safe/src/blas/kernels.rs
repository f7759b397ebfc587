//! Whether rocBLAS will find the kernels of its matrix products.
//!
//! They are in files beside the library. rocBLAS looks for them at the first product, and aborts the
//! process if they are missing (`Workaround::NoKernelsAborts`). This looks in the same places, in
//! the same order.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use crate::error::Reason;
use crate::hip::{self, Attribute, Device, foreign};
use crate::runtime::workaround::Workaround;
use crate::{Error, Result, Version};

const VARIABLE: &str = "ROCBLAS_TENSILE_LIBPATH";

/// Fails unless the library at `file`, of this `version`, has kernels for `device`.
pub(super) fn check(file: &Path, version: Version, device: Device) -> Result<()> {
    let target = device.target()?;
    let named = env::var_os(VARIABLE).map(PathBuf::from);
    let directory = named.clone().unwrap_or_else(|| beside(file, version));
    let substitute = foreign::substitute_processor(target, file, hip::version()?);
    // rocBLAS prefers the folder `gfx1250-strict` on the first revision of that chip.
    let processor = target.processor().trim_end_matches("-strict");
    let strict = format!("{processor}-strict");
    let is_strict = processor == "gfx1250"
        && directory.join(&strict).exists()
        && device.attribute(Attribute::AsicRevision)? == 0;
    let own = if is_strict { &strict } else { processor };
    let mut processors = [Some(own), substitute].into_iter().flatten();
    if processors.any(|processor| has_kernels(&directory, processor, target.xnack())) {
        return Ok(());
    }
    let (found, place) = (processors_in(&directory), directory.display());
    let (reason, mut why) = if found.is_empty() {
        let why = format!("its kernels are not in {place}. Install all of rocBLAS's package");
        (Reason::MissingLibrary, why)
    } else {
        let (wanted, found) = (target.processor(), Vec::from_iter(found).join(", "));
        let why = format!(
            "{place} has no kernels for {wanted}, only for {found}. Install a build that has, or \
             set HSA_OVERRIDE_GFX_VERSION to one of those if the GPU is of its family"
        );
        (Reason::Architecture, why)
    };
    if named.is_some() {
        why += &format!(". {VARIABLE} names that directory: correct or unset it");
    }
    let what = format!("rocBLAS on {device}");
    Err(Error::not_supported(what, reason, why))
}

/// `Workaround::SecondProcessorSpoilsFirst`: refuses any processor but the first that was used.
pub(super) fn claim(device: Device, version: Version) -> Result<()> {
    static FIRST: OnceLock<&str> = OnceLock::new();
    let processor = device.target()?.processor();
    let first = *FIRST.get_or_init(|| processor);
    if first == processor || !Workaround::SecondProcessorSpoilsFirst.applies(version) {
        return Ok(());
    }
    let why = format!(
        "rocBLAS {version} serves one kind of GPU in a process, and is in use on a {first}. Give \
         the {processor} a process of its own, or install ROCm 6.0 or later"
    );
    let what = format!("rocBLAS on {device}");
    Err(Error::not_supported(what, Reason::LibraryVersion, why))
}

fn beside(library: &Path, version: Version) -> PathBuf {
    let base = library.parent().unwrap_or(library);
    // Debian's builds have the first two.
    let places = [
        &format!("rocblas/{version}/library"),
        &format!("rocblas/{}/library", version.major()),
        "../../Tensile/library",
        "library",
        "../rocblas/library",
        "../Tensile/library",
    ];
    let found = places.iter().map(|it| base.join(it)).find(|it| it.exists());
    found.unwrap_or_else(|| base.join("rocblas/library"))
}

/// Whether there is a catalogue of kernels for `processor`, in its own folder if it has one.
fn has_kernels(directory: &Path, processor: &str, xnack: Option<bool>) -> bool {
    let by_mode = xnack.map(|on| format!("{processor}-xnack{}", if on { '+' } else { '-' }));
    let folders = by_mode.as_deref().into_iter().chain([processor]);
    let own = folders.map(|it| directory.join(it)).find(|it| it.exists());
    let directory = own.as_deref().unwrap_or(directory);
    let has = |name: String| {
        let file = |kind| fs::File::open(directory.join(format!("TensileLibrary{name}.{kind}")));
        file("dat").is_ok() || file("yaml").is_ok()
    };
    has(format!("_lazy_{processor}"))
        || has(format!("_{processor}"))
        // Older builds have one catalogue for all their processors.
        || has(String::new()) && processors_in(directory).contains(processor)
}

/// The processors that the names of its files mention, and the whole names of their folders.
fn processors_in(directory: &Path) -> BTreeSet<String> {
    let processor = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        if name.starts_with("gfx") {
            return Some(name);
        }
        let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
        Some(words.find(|word| word.starts_with("gfx"))?.to_owned())
    };
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(processor).collect()
}
