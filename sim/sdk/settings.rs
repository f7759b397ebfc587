//! The environment variables that configure the stand-in.

use std::sync::LazyLock;

pub fn list(variable: &str, default: &str) -> Vec<String> {
    let text = std::env::var(variable).unwrap_or_else(|_| default.to_owned());
    let items = text.split(',').map(str::trim).filter(|s| !s.is_empty());
    items.map(str::to_owned).collect()
}

pub fn fault(name: &str) -> bool {
    static FAULTS: LazyLock<Vec<String>> = LazyLock::new(|| list("ROCM_SIM_SDK_FAULTS", ""));
    FAULTS.iter().any(|fault| fault.eq_ignore_ascii_case(name))
}

/// Whether `hsa` or `hip` is linked with a working rocprofiler-register.
pub fn hands_over(runtime: &str) -> bool {
    let runtimes = list("ROCM_SIM_SDK_ATTACH", "hsa,hip");
    runtimes.iter().any(|r| r.eq_ignore_ascii_case(runtime))
        && list("ROCPROFILER_REGISTER_ENABLED", "1") != ["0"]
}

/// The rows of a table in `tests/data`, without its heading.
pub fn rows(table: &'static str) -> impl Iterator<Item = Vec<&'static str>> {
    table.lines().skip(1).map(|row| row.split('\t').collect())
}
