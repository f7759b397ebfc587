//! The examples of `hip`. Each checks its own result, and fails if that is wrong.

use harness::stdout;

#[track_caller]
fn prints(setup: harness::Setup, example: &str, lines: &[&str]) {
    let text = stdout(&setup.example(example, &[]));
    for line in lines {
        assert!(text.contains(line), "{example} printed:\n{text}");
    }
}

#[test]
fn tour() {
    let lines = [
        "agent: gfx",
        "occupancy: ",
        "all 1000 elements match the CPU",
    ];
    prints(harness::any_gpu(), "tour", &lines);
}

#[test]
fn vector_add() {
    prints(
        harness::any_gpu(),
        "vector_add",
        &["[11.0, 22.0, 33.0, 44.0]"],
    );
}

#[test]
fn reduction() {
    prints(harness::any_gpu(), "reduction", &["is 50005000"]);
}

#[test]
fn pipeline() {
    prints(
        harness::any_gpu(),
        "pipeline",
        &["8 chunks", "all squares are right"],
    );
}

#[test]
fn two_gpus() {
    prints(harness::on("mi210x2"), "two_gpus", &["[3, 5, 7, 9]"]);
}

#[test]
fn graph() {
    prints(harness::any_gpu(), "graph", &["[0, 1]", "[55, 89]"]);
}

#[test]
fn futures() {
    prints(harness::any_gpu(), "futures", &["[7, 7, 9, 9]"]);
}
