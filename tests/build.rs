//! Turns each example in the docs that needs ROCm into a test that runs it on the simulator.
//!
//! Those are the `no_run` blocks of the published crates, and the `rust` blocks of the manual.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;

const PLACES: &[&str] = &[
    "README.md",
    "docs",
    "sim/README.md",
    "sim/src/lib.rs",
    "rocm-safe/src",
    "rocm-safe-build/src",
    "rocm-loader/src",
    "hip-sys/src",
    "hsa-sys/src",
    "rocm-smi-sys/src",
    "amd-smi-sys/src",
    "rocprofiler-sys/src",
    "rocblas-sys/src",
    "rocrand-sys/src",
    "rccl-sys/src",
];

/// An example whose code has one of these paths needs a library that the default ROCm lacks.
const NEEDS: &[(&str, &str)] = &[
    ("amd_smi_sys::", "ROCM_SIM_TREE=amd-smi"),
    ("rocblas_sys::", "ROCM_SIM_WITH=rocblas"),
    ("rocrand_sys::", "ROCM_SIM_WITH=rocrand"),
    ("rccl_sys::", "ROCM_SIM_WITH=rccl"),
    ("rocm_safe::blas", "ROCM_SIM_WITH=rocblas"),
    ("rocm_safe::rand", "ROCM_SIM_WITH=rocrand"),
    ("rocm_safe::rccl", "ROCM_SIM_WITH=rccl"),
];

fn main() -> Result<()> {
    // The few tests that need a Debian tree are ignored, with their reason, where there is none.
    println!("cargo::rustc-check-cfg=cfg(debian)");
    let system = fs::read_to_string("/etc/os-release").unwrap_or_default();
    if system.lines().any(|line| line == "ID=debian") {
        println!("cargo::rustc-cfg=debian");
    }

    // A machine with a GPU has its own rocBLAS, rocRAND and RCCL, so their tests are not ignored.
    println!("cargo::rustc-check-cfg=cfg(hardware)");
    println!("cargo::rerun-if-env-changed=ROCM_SAFE_TEST_HARDWARE");
    let hardware = env::var("ROCM_SAFE_TEST_HARDWARE").unwrap_or_default();
    if !["", "0", "no", "false"].contains(&&*hardware.trim().to_lowercase()) {
        println!("cargo::rustc-cfg=hardware");
    }

    let mut tests = String::new();
    for place in PLACES {
        println!("cargo::rerun-if-changed=../{place}");
        for entry in walkdir::WalkDir::new(Path::new("..").join(place)).sort_by_file_name() {
            let path = entry?.into_path();
            if path
                .extension()
                .is_some_and(|kind| kind == "rs" || kind == "md")
            {
                for (number, code) in (1..).zip(examples(&path)?) {
                    write_test(&mut tests, &path, number, &code)?;
                }
            }
        }
    }
    // An unchanged file keeps its date, and so rebuilds nothing.
    let file = PathBuf::from(env::var("OUT_DIR")?).join("examples.rs");
    if fs::read_to_string(&file).ok().as_ref() != Some(&tests) {
        fs::write(file, tests)?;
    }
    Ok(())
}

fn examples(path: &Path) -> Result<Vec<String>> {
    let text = fs::read_to_string(path)?;
    let markdown = path.extension().is_some_and(|kind| kind == "md");
    let mut lines = text.lines().filter_map(|line| {
        let code = line.trim_start();
        let comment = || code.strip_prefix("//!").or(code.strip_prefix("///"));
        if markdown { Some(line) } else { comment() }
    });
    let wanted = |line: &str| match line.trim() {
        "```no_run" | "```rust,no_run" => true,
        fence => markdown && fence == "```rust",
    };
    let mut found = Vec::new();
    while lines.any(wanted) {
        let block = lines.by_ref().take_while(|line| line.trim() != "```");
        let shown = block.map(|line| line.trim_start().strip_prefix("# ").unwrap_or(line));
        found.push(shown.collect::<Vec<_>>().join("\n"));
    }
    Ok(found)
}

fn write_test(tests: &mut String, path: &Path, number: u32, code: &str) -> Result<()> {
    let place = path.with_extension("").display().to_string().to_lowercase();
    let name = place
        .replace("/src/", "/")
        .replace(|c: char| !c.is_alphanumeric(), "_");
    let name = name.trim_start_matches('_');
    let needs_sdk = ["counters", "rocprofiler"]
        .iter()
        .any(|word| place.contains(word) || code.contains(word));
    let mut setup = String::from(if needs_sdk { ".sdk()" } else { "" });
    // An example may ask, as in `// Tested on the node mixed, as root.`
    let wish = code.split_once("// Tested on the node ");
    let wish = wish.and_then(|(_, rest)| rest.split('.').next());
    let mut node = wish.unwrap_or("mi210x2");
    if let Some(name) = node.strip_suffix(", as root") {
        node = name;
        setup += r#".edit(|root| std::fs::write(root.join("euid"), "0").unwrap())"#;
    }
    let ignore = match NEEDS.iter().find(|(path, _)| code.contains(path)) {
        Some((_, need)) => format!("#[ignore = \"needs {need}\"]"),
        None => String::new(),
    };
    let ending = match code {
        _ if code.contains("fn main()") => "main()",
        _ if code.contains("Ok::<") => "",
        _ => ";Ok::<(), Box<dyn std::error::Error>>(())",
    };
    writeln!(
        tests,
        "#[test] {ignore} fn {name}_{number}() {{\n\
         harness::on({node:?}){setup}.run(|| (|| {{\n{code}\n{ending}}})().unwrap());\n}}"
    )?;
    Ok(())
}
