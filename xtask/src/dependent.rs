//! `cargo xtask dependent`: uses rocm-safe as a stranger would, by git URL and with no ROCm.

use std::process::Command;

use anyhow::{Result, ensure};
use sim_launcher::{cargo, workspace};

use crate::{output, read, write};

const PROGRAM: &str = r#"
fn main() {
    match rocm_safe::hsa::agents() {
        Err(error @ rocm_safe::Error::LibraryNotFound(_)) => println!("not found: {error}"),
        other => println!("found: {other:?}"),
    }
}
"#;

pub fn run() -> Result<()> {
    // A snapshot has the uncommitted changes, and works where the checkout is a shallow clone.
    let scratch = workspace().join("target/dependent");
    let repository = scratch.join("rocm-safe.git");
    if repository.exists() {
        std::fs::remove_dir_all(&repository)?;
    }
    std::fs::create_dir_all(&repository)?;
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

    let outside = tempfile::tempdir()?;
    let url = format!("file://{}", repository.display());
    let manifest = format!(
        "[package]\nname = \"dependent\"\nedition = \"2024\"\n\n\
         [dependencies]\nrocm-safe = {{ git = {url:?} }}\n"
    );
    write(&outside.path().join("Cargo.toml"), &manifest)?;
    write(&outside.path().join("src/main.rs"), PROGRAM)?;
    output(
        cargo()
            .current_dir(&outside)
            .args(["build", "--quiet"])
            .env("CARGO_TARGET_DIR", &scratch)
            .env("LIBCLANG_PATH", outside.path())
            .env("ROCM_PATH", outside.path()),
    )?;
    let lock = read(&outside.path().join("Cargo.lock"))?;
    for tool in ["bindgen", "clang-sys", "cc", "pkg-config", "sim-driver"] {
        let entry = format!("name = \"{tool}\"");
        ensure!(!lock.contains(&entry), "a user's build needs {tool}");
    }

    let program = scratch.join("debug/dependent");
    let said = output(Command::new(&program).env_clear())?;
    if said.starts_with("found") {
        println!("NOT CHECKED: the list of places, since this machine has ROCm");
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
    println!("A dependent crate builds with no ROCm and no libclang, and is told where we looked");
    Ok(())
}
