//! ROCm from pip. The runtimes are in the package `_rocm_sdk_core`. rocBLAS, rocRAND and RCCL are
//! beside it, in `_rocm_sdk_libraries` or in one package for each family of GPUs, such as
//! `_rocm_sdk_libraries_gfx110X_all`.

use std::path::{Path, PathBuf};

use crate::files::names;

pub(crate) const CORE: &str = "_rocm_sdk_core";
const LIBRARIES: &str = "_rocm_sdk_libraries";

/// If `directory` is the core package's `lib`, returns the `lib` of each package of libraries.
/// Those for this machine's GPUs come first.
pub(crate) fn libraries_beside(directory: &Path) -> Vec<PathBuf> {
    if !directory.ends_with(Path::new(CORE).join("lib")) {
        return Vec::new();
    }
    let site_packages = directory.ancestors().nth(2).unwrap_or(directory);
    let mut packages = names(site_packages);
    packages.retain(|name| name.starts_with(LIBRARIES));
    if packages.len() > 1 {
        let gpus = processors();
        let serves_a_gpu = |package: &str| gpus.iter().any(|gpu| serves(package, gpu));
        packages.sort_by_key(|package| (!serves_a_gpu(package), package.clone()));
    }
    let lib = |package: &String| site_packages.join(package).join("lib");
    packages.iter().map(lib).collect()
}

/// Whether a package's name has this processor, or its family: `X` stands for the last digit.
fn serves(package: &str, processor: &str) -> bool {
    let family = format!("{}X", &processor[..processor.len() - 1]);
    let mut words = package.split('_');
    words.any(|word| word == processor || word.eq_ignore_ascii_case(&family))
}

/// The processor of each GPU that the kernel driver lists, such as `gfx90a`.
fn processors() -> Vec<String> {
    let nodes = Path::new("/sys/class/kfd/kfd/topology/nodes");
    let processor = |node: &String| {
        let properties = std::fs::read_to_string(nodes.join(node).join("properties")).ok()?;
        let mut lines = properties.lines();
        let version = lines.find_map(|line| line.strip_prefix("gfx_target_version "))?;
        let version: u32 = version.trim().parse().ok()?;
        let (major, minor, step) = (version / 10_000, version / 100 % 100, version % 100);
        (version != 0).then(|| format!("gfx{major}{minor}{step:x}"))
    };
    names(nodes).iter().filter_map(processor).collect()
}
