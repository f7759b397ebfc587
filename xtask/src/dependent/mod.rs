//! `cargo xtask dependent`: uses rocm-safe and rocm-sim from a crate outside the checkout, by git
//! URL and as packaged for publishing.

mod simulator;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rocm_sim::{DEFAULT_NODE, Machine, Tree, cargo, workspace};

use crate::system::{empty_directory, output, read, write};
use crate::unchecked;
use simulator::Installed;

const PROGRAM: &str = r#"
fn main() {
    match rocm_safe::hsa::agents() {
        Err(error @ rocm_safe::Error::LibraryNotFound(_)) => println!("not found: {error}"),
        other => println!("found: {other:?}"),
    }
}
"#;

const SIMULATOR_WORKS: &str =
    "`cargo rocm-sim` passes a right kernel and names a wrong one, in Rust and in C";

pub fn run() -> Result<()> {
    let scratch = workspace().join("target/dependent");
    let repository = snapshot(&scratch)?;
    let url = format!("file://{}", repository.display());
    let by_git = format!("rocm-safe = {{ git = {url:?} }}\n");
    build(&by_git, &scratch)?;
    check_without_rocm(&scratch)?;
    run_tour(&scratch)?;
    println!("By git URL: it builds with no ROCm and no libclang, and runs the tour");
    let controls = format!("rocm-sim = {{ git = {url:?}, default-features = false }}\n");
    Installed::from_git(&repository, &scratch)?.check(&(controls + &by_git))?;
    println!("By git URL: {SIMULATOR_WORKS}");

    let packaged = package(&scratch)?;
    build(&packaged, &scratch)?;
    run_tour(&scratch)?;
    println!("As packaged: the dry run of publishing passes, and it runs the tour");
    let version = env!("CARGO_PKG_VERSION");
    let archive = scratch.join(format!("package/tmp-crate/rocm-sim-{version}.crate"));
    let controls = "rocm-sim = { version = \"*\", default-features = false }\n";
    Installed::from_package(&archive, &scratch)?.check(&format!("{controls}{packaged}"))?;
    println!("As packaged: {SIMULATOR_WORKS}");
    Ok(())
}

/// Commits the working files to a new repository, since Cargo cannot clone a shallow checkout.
fn snapshot(scratch: &Path) -> Result<PathBuf> {
    let repository = empty_directory(scratch.join("rocm-safe.git"))?;
    let commit = [
        "commit",
        "--quiet",
        "--no-gpg-sign",
        "--no-verify",
        "--message=Snapshot",
    ];
    for arguments in [&["init", "--quiet"][..], &["add", "--all"], &commit] {
        let mut git = Command::new("git");
        git.current_dir(workspace())
            .env("GIT_DIR", &repository)
            .env("GIT_WORK_TREE", workspace())
            .env_remove("GIT_INDEX_FILE")
            .args(["-c", "user.name=xtask", "-c", "user.email=xtask@localhost"]);
        output(git.args(arguments))?;
    }
    Ok(repository)
}

/// Unpacks what would be published, and gives the lines of a manifest that depends on it.
fn package(scratch: &Path) -> Result<String> {
    let packages = empty_directory(scratch.join("package"))?;
    // Cargo caches what a dry run unpacked, keyed by this path and the version, and would reuse it.
    let fresh = tempfile::tempdir()?;
    let alias = fresh.path().join("target");
    std::os::unix::fs::symlink(scratch, &alias)?;
    output(
        cargo()
            .current_dir(workspace())
            .args(["publish", "--workspace", "--dry-run", "--allow-dirty"])
            .env("CARGO_TARGET_DIR", alias),
    )?;
    let unpacked = empty_directory(scratch.join("unpacked"))?;
    let mut lines = String::from("rocm-safe = \"*\"\n\n[patch.crates-io]\n");
    for entry in std::fs::read_dir(packages.join("tmp-crate"))? {
        let archive = entry?.path();
        output(
            Command::new("tar")
                // With the archive's file dates, Cargo would think that an earlier build is current.
                .args(["--touch", "-xf"])
                .arg(&archive)
                .current_dir(&unpacked),
        )?;
        let stem = archive.file_stem().unwrap_or_default().to_string_lossy();
        let (name, _version) = stem.rsplit_once('-').context("a package with no version")?;
        let directory = unpacked.join(&*stem);
        for file in ["LICENSE-MIT", "LICENSE-APACHE", "README.md"] {
            ensure!(directory.join(file).is_file(), "{name} lacks {file}");
        }
        writeln!(lines, "{name} = {{ path = {directory:?} }}")?;
    }
    Ok(lines)
}

/// Builds the tour and `PROGRAM` outside the checkout, with no ROCm and no libclang in reach.
fn build(dependency: &str, scratch: &Path) -> Result<()> {
    let outside = tempfile::tempdir()?;
    let manifest = format!(
        "[package]\nname = \"dependent\"\nedition = \"2024\"\n\n\
         [dependencies]\nanyhow = \"1\"\n{dependency}"
    );
    write(&outside.path().join("Cargo.toml"), &manifest)?;
    write(&outside.path().join("src/main.rs"), PROGRAM)?;
    let tour = read(&workspace().join("tests/examples/tour.rs"))?;
    write(&outside.path().join("src/bin/tour.rs"), &tour)?;
    output(
        cargo()
            .current_dir(&outside)
            .args(["build", "--quiet"])
            .env("CARGO_TARGET_DIR", scratch)
            .env("LIBCLANG_PATH", outside.path())
            .env("ROCM_PATH", outside.path()),
    )?;
    let lock = read(&outside.path().join("Cargo.lock"))?;
    let (lock, _) = lock.split_once("[[patch.unused]]").unwrap_or((&lock, ""));
    for tool in ["bindgen", "clang-sys", "cc", "pkg-config", "rocm-sim"] {
        let entry = format!("name = \"{tool}\"");
        ensure!(!lock.contains(&entry), "a user's build needs {tool}");
    }
    Ok(())
}

fn run_tour(scratch: &Path) -> Result<()> {
    let machine = Machine::new(Tree::chosen()?, DEFAULT_NODE)?;
    let said = output(&mut machine.command(scratch.join("debug/tour"))?)?;
    ensure!(said.contains("match the CPU"), "the tour said: {said}");
    Ok(())
}

fn check_without_rocm(scratch: &Path) -> Result<()> {
    let outside = tempfile::tempdir()?;
    let program = scratch.join("debug/dependent");
    let said = output(Command::new(&program).env_clear())?;
    if said.starts_with("found") {
        unchecked::report("the list of places, since this machine has ROCm");
    } else {
        let places = ["ROCM_PATH", "/opt/rocm", "/usr/lib"];
        ensure!(
            places.iter().all(|place| said.contains(place)),
            "the error lacks a place: {said}"
        );
    }
    let said = output(
        Command::new(&program)
            .env_clear()
            .env("ROCM_PATH", outside.path()),
    )?;
    ensure!(
        said.starts_with("not found") && said.contains(&*outside.path().to_string_lossy()),
        "the error does not name an empty ROCM_PATH: {said}"
    );
    Ok(())
}
