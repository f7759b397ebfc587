//! Opening a library, once its file shows that it suits this HIP and this GPU.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::{io, ptr, slice};

use object::LittleEndian;
use object::elf::{DT_NEEDED, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use rocm_loader::{Library, LoadError};

use crate::code_object;
use crate::error::{Detail, Reason};
use crate::hip::{self, Device};
use crate::runtime::startup;
use crate::runtime::workaround::Workaround;
use crate::{Error, Result, Target, Version};

/// What we read from a library's ELF file before loading it.
#[derive(Default)]
struct Contents {
    /// The major version of the HIP that it is linked to.
    hip: Option<u32>,
    /// The SMI library that it is linked to.
    smi: Option<Library>,
    /// What its kernels are compiled for. Empty where that cannot be told.
    targets: Vec<Target>,
}

/// Opens `library` for use on `device`, from the installation that HIP came from. `open` is its raw
/// crate's `load`.
///
/// A library that is absent, or is for another HIP, is `LibraryNotFound`. One with no code for the
/// GPU is `NotSupported`.
pub(crate) fn load<T>(
    library: Library,
    device: Device,
    open: fn() -> Result<&'static T, LoadError>,
) -> Result<&'static T> {
    // An exit waits for the library's initialisers.
    let _inside = device.enter()?;
    // RCCL is linked to rocm_smi or to amd_smi, which cannot share a process. Opening its one
    // through our loader keeps the other from being loaded.
    if let Some(smi) = check(library, device)?.smi {
        rocm_loader::open(smi).map_err(startup::load_error)?;
    }
    crate::runtime::close_hip_first();
    open().map_err(startup::load_error)
}

fn check(library: Library, device: Device) -> Result<Contents> {
    let path = rocm_loader::locate(library).map_err(startup::load_error)?;
    // If the file cannot be read, go on, and let the dynamic linker report why.
    let contents = with_mapped(&path, parse).ok().flatten().unwrap_or_default();
    let version = hip::version()?;
    if let Some(major) = contents.hip.filter(|&major| major != version.major()) {
        return Err(Error::LibraryNotFound(Detail::new(format!(
            "{library} at {} is built for HIP {major}, and would load that beside HIP {version}, \
             which is in use. Install the {library} of this release, or set ROCM_PATH to the root \
             of an installation that has both",
            path.display()
        ))));
    }
    let lacks = |gpu: Device| {
        let (target, built) = (gpu.target().ok()?, &contents.targets);
        let other = substitute_processor(target, &path, version);
        let suits = |code: &Target| code.may_run_on(target) || Some(code.processor()) == other;
        (!built.is_empty() && !built.iter().any(suits)).then_some(target)
    };
    let refusal = |remedy: String| {
        let built: Vec<_> = contents.targets.iter().map(Target::to_string).collect();
        let (path, built) = (path.display(), built.join(", "));
        let why = format!("{path} has code for {built} only. {remedy}");
        Error::not_supported(format!("{library} on {device}"), Reason::Architecture, why)
    };
    if let Some(target) = lacks(device) {
        return Err(refusal(format!(
            "Install a build for {target}, or set HSA_OVERRIDE_GFX_VERSION to one of those if the \
             GPU is of its family"
        )));
    }
    if Workaround::OneGpuSpoilsLibrary.applies(version)
        && let Some((gpu, target)) =
            (hip::devices()?.into_iter()).find_map(|it| Some((it, lacks(it)?)))
    {
        return Err(refusal(format!(
            "HIP {version} runs none of it while it also sees {gpu}, a {target}. Hide that GPU with \
             HIP_VISIBLE_DEVICES"
        )));
    }
    Ok(contents)
}

/// Before 6.4, Debian's builds run another processor's code on a GPU that has none of its own.
/// Returns that other processor.
pub(crate) fn substitute_processor(
    gpu: &Target,
    library: &Path,
    hip: Version,
) -> Option<&'static str> {
    if hip >= Version::new(6, 4, 0) || !library.parent()?.ends_with("lib/x86_64-linux-gnu") {
        return None;
    }
    match gpu.processor() {
        "gfx902" | "gfx909" | "gfx90c" => Some("gfx900"),
        "gfx1011" | "gfx1012" | "gfx1013" => Some("gfx1010"),
        name => name.starts_with("gfx103").then_some("gfx1030"),
    }
}

/// Maps the file and passes it to `read`. These files have up to a gigabyte, and we need only a few
/// pages.
fn with_mapped<R>(path: &Path, read: fn(&[u8]) -> R) -> io::Result<R> {
    let file = File::open(path)?;
    let len = usize::try_from(file.metadata()?.len()).map_err(io::Error::other)?;
    let (access, fd) = (libc::PROT_READ, file.as_raw_fd());
    // SAFETY: a new mapping, which is unmapped after its one use. The file is trusted not to change
    // meanwhile, as the dynamic linker trusts it.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), len, access, libc::MAP_PRIVATE, fd, 0);
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let result = read(slice::from_raw_parts(start.cast(), len));
        libc::munmap(start, len);
        Ok(result)
    }
}

fn parse(file: &[u8]) -> Option<Contents> {
    let header = FileHeader64::<LittleEndian>::parse(file).ok()?;
    let sections = header.sections(LittleEndian, file).ok()?;
    let dynamic = sections.dynamic_table(LittleEndian, file).ok()?;
    // The major version of a library that it is linked to.
    let needs = |stem: &str| {
        let mut needed = dynamic.iter().filter(|entry| entry.tag == DT_NEEDED);
        needed.find_map(|entry| {
            let name = str::from_utf8(dynamic.string(entry).ok()?).ok()?;
            name.strip_prefix(stem)?.strip_prefix(".so.")?.parse().ok()
        })
    };
    let hip = needs("libamdhip64");
    let smi = needs("librocm_smi64").map(|_| Library::RocmSmi);
    let smi = smi.or(needs("libamd_smi").map(|_| Library::AmdSmi));
    let code = sections.section_by_name(LittleEndian, b".hip_fatbin");
    let code = code.and_then(|(_, section)| section.data(LittleEndian, file).ok());
    let targets = code.and_then(code_object::library::targets);
    let targets = targets.unwrap_or_default();
    Some(Contents { hip, smi, targets })
}
