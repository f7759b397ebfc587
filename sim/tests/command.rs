//! `cargo sim`, as it is typed.

use std::process::{Command, Output};

fn sim(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-rocm-sim"));
    command.args(arguments);
    command
}

#[track_caller]
fn fails_with(command: &mut Command, words: &str) {
    let Output { status, stderr, .. } = command.output().unwrap();
    let message = String::from_utf8_lossy(&stderr);
    assert!(!status.success() && message.contains(words), "{message}");
}

#[test]
fn a_program_gets_its_arguments_as_typed_and_keeps_its_status() {
    let script = r#"read id < /sys/class/drm/card3/device/device; echo "$id $0 $*"; exit 9"#;
    let words = ["exec", "sh", "-c", script, "--help", "--", "--node"];
    let output = sim(&["--node", "Mixed"]).args(words).output().unwrap();
    assert_eq!(output.status.code(), Some(9), "{output:?}");
    assert_eq!(output.stdout, b"0x744c --help -- --node\n");

    let output = sim(&["exec", "basename", "--help"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("SUFFIX"));
}

#[test]
fn a_mistake_is_named() {
    fails_with(&mut sim(&["--rocm", "trixy", "fetch"]), "trixie");
    fails_with(&mut sim(&["--node", "mix", "exec", "true"]), "mixed");
    fails_with(&mut sim(&["exec", "no-such-program"]), "no-such-program");
    fails_with(
        &mut sim(&["run", "--node=mixed"]),
        "put --node before `run`",
    );
}

#[test]
fn with_nothing_to_fetch_with_it_says_what_to_install() {
    let empty = tempfile::tempdir().unwrap();
    let mut command = sim(&["fetch"]);
    command.env_clear().env("PATH", empty.path());
    fails_with(command.env("HOME", empty.path()), "install micromamba");
}
