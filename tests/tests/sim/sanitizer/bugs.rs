//! Each kind of bug, and its corrected twin.

use rocm_safe::hip::{Compiled, Module, Program};

use super::raw;
use crate::boards::{Board, GFX90A, GFX1100};

const SOURCE: &str = include_str!("bugs.hip");

/// Each kernel, the length of its buffers, and what its report says. A buffer of 1024 floats fills
/// its page, so HSA would put the next directly after it.
#[rustfmt::skip]
const BUGS: [(&str, u64, &[&str]); 8] = [
    ("past_the_end", 1000, &[
        "out of bounds: write of 4 bytes", "0 bytes past the end of the nearest allocation, of 4000 bytes",
        "block (3, 0, 0), thread (232, 0, 0)",
    ]),
    ("before_the_start", 1024, &[
        "out of bounds: read of 4 bytes", "4 bytes before the nearest allocation, of 4096 bytes",
        "block (0, 0, 0), thread (0, 0, 0)",
    ]),
    ("after_free", 1000, &["use after free: read", "0 bytes into a freed allocation, of 4000 bytes"]),
    ("shared_overrun", 1000, &[
        "out of bounds: write of 4 bytes at 0x3e8 of shared memory",
        "0 bytes past the end of the block's 1000 bytes", "thread (250, 0, 0)",
    ]),
    ("shared_unwritten", 1000, &["uninitialized shared memory: read of 4 bytes at 0x3fc", "thread (0, 0, 0)"]),
    ("missing_barrier", 1000, &["data race: write of 4 bytes", "of shared memory", "the read by block (0, 0, 0)"]),
    ("waves_race", 1000, &["data race: write of 4 bytes", "allocation of 4000 bytes", "the read by block (0, 0, 0)"]),
    ("blocks_race", 1000, &[
        "data race: read of 4 bytes", "0 bytes into an allocation of 4000 bytes",
        "block (1, 0, 0), thread (0, 0, 0)", "the write by block (0, 0, 0), thread (0, 0, 0)",
    ]),
];

fn compile(board: Board) -> Compiled {
    raw::compile(board, Program::new(SOURCE).file_name("bugs.hip"))
}

fn run(module: &Module, name: &str, n: u64, bug: bool) {
    let y = raw::upload((0..n).map(|_| 0f32));
    let x = raw::upload((1..=n).map(|i| i as f32));
    if bug && name == "after_free" {
        raw::free(x);
    }
    raw::run(module, name, [4, 256], &[x, y, n, bug.into()]);
}

fn each_is_reported_at_its_line(board: Board) {
    // The first child compiles for the rest.
    let (directory, parent) = (env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let path = format!("{directory}/bugs-{parent}-{}.co", board.processor);
    let setup = harness::on("mixed").env("CODE", &path);
    let file = || std::env::var_os("CODE").unwrap();
    setup.run(|| {
        let compiled = compile(board);
        std::fs::write(file(), &compiled).unwrap();
        let module = raw::load(board, compiled);
        for (name, n, _) in BUGS {
            run(&module, name, n, false);
        }
    });
    for (name, n, words) in BUGS {
        let body = || {
            run(
                &raw::load(board, std::fs::read(file()).unwrap()),
                name,
                n,
                true,
            )
        };
        let Some(output) = setup.output(body) else {
            continue;
        };
        let report = raw::report(&output);
        let marked = (1..).zip(SOURCE.lines());
        let marked = marked.filter(|(_, line)| line.ends_with(&format!("// {name}")));
        let mut expected = Vec::from_iter(marked.map(|(line, _)| format!("at bugs.hip:{line}\n")));
        assert!(!expected.is_empty());
        expected.push(format!("kernel `{name}` on {}", board.processor));
        expected.extend(words.iter().map(|word| word.to_string()));
        for word in expected {
            assert!(report.contains(&word), "no {word:?} in {report}");
        }
    }
    std::fs::remove_file(path).unwrap();
}

#[test]
fn are_reported_on_gfx90a() {
    each_is_reported_at_its_line(GFX90A);
}

#[test]
#[ignore = "slow"]
fn are_reported_on_a_radeon() {
    each_is_reported_at_its_line(GFX1100);
}

#[test]
fn are_not_reported_with_the_sanitizer_off() {
    harness::on("mixed")
        .env("ROCM_SIM_SANITIZER", " Off")
        .run(|| {
            let module = raw::load(GFX90A, compile(GFX90A));
            for (name, n, _) in BUGS {
                run(&module, name, n, true);
            }
        });
}
