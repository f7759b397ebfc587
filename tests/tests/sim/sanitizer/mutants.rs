//! Puts one bug at a time into right kernels, at every place that can take one, and counts those
//! that are caught. It compiles each mutant, so it takes minutes:
//! `cargo test --workspace --test sim mutants -- --ignored --nocapture`.

use std::collections::BTreeMap;

use rocm_safe::hip::Program;

use super::raw;
use crate::boards::{Board, GFX90A, GFX1100};

use Argument::{Floats, Integers, Number};

/// What is replaced, and with what: a barrier is dropped, a bound widened, or an atomic made plain.
const MUTATIONS: [(&str, &str); 3] = [
    ("__syncthreads();", ";"),
    (" < ", " <= "),
    ("atomicAdd(", "PLAIN_ADD("),
];

/// A buffer of so many elements, or a number.
enum Argument {
    Floats(u32),
    Integers(u32),
    Number(u32),
}

/// A kernel, its blocks of 256 threads, and its arguments.
type Launch = (&'static str, u32, &'static [Argument]);

const WIDTH: u32 = 300;
const TOKENS: u32 = 2;
const ALL: u32 = TOKENS * WIDTH;

#[rustfmt::skip]
const SOURCES: [(&str, &[Launch]); 2] = [
    (include_str!("mutants.hip"), &[
        ("dot", 4, &[Floats(1000), Floats(1000), Floats(1), Number(1000)]),
        ("histogram", 4, &[Integers(1000), Integers(100), Number(1000)]),
        ("scan", 4, &[Floats(1000), Floats(1000), Number(1000)]),
        ("compact", 4, &[Integers(1000), Integers(1000), Integers(1), Number(1000)]),
        ("product", 9, &[Floats(1600), Floats(1600), Floats(1600), Number(40)]),
    ]),
    (include_str!("../../../embed/src/kernels.hip"), &[
        ("look_up", 3, &[Integers(TOKENS), Floats(1000 * WIDTH), Floats(ALL), Number(TOKENS)]),
        ("add_and_normalise", TOKENS, &[Floats(ALL), Floats(ALL), Floats(WIDTH), Floats(WIDTH)]),
        ("linear", 2, &[Floats(TOKENS * 8), Floats(8 * WIDTH), Floats(WIDTH), Floats(ALL), Number(8), Number(WIDTH)]),
        ("gelu", 3, &[Floats(ALL), Number(ALL)]),
        ("attend", 1, &[Floats(ALL), Floats(ALL), Floats(ALL), Floats(ALL), Number(TOKENS)]),
        ("pool", 1, &[Floats(ALL), Floats(WIDTH), Number(TOKENS)]),
    ]),
];

fn run(board: Board, source: &str, launches: &[Launch]) {
    let program = Program::new(source)
        .define("PLAIN_ADD(to, value)", "((*(to) += (value)) - (value))")
        .define("WIDTH", WIDTH)
        .define("HEADS", WIDTH / 4)
        .define("TILE", TOKENS);
    let (module, mut rng) = (
        raw::load(board, raw::compile(board, program)),
        fastrand::Rng::with_seed(1),
    );
    for &(name, blocks, arguments) in launches {
        let arguments = arguments.iter().map(|argument| match *argument {
            Floats(count) => raw::upload((0..count).map(|_| rng.f32())),
            Integers(count) => raw::upload((0..count).map(|_| rng.u32(..1000))),
            Number(value) => value.into(),
        });
        raw::run(&module, name, [blocks, 256], &Vec::from_iter(arguments));
    }
}

fn most_are_caught(board: Board) {
    let mut counts = BTreeMap::<&str, (u32, u32)>::new();
    for (source, launches) in SOURCES {
        harness::on("mixed").run(|| run(board, source, launches));
        for (old, new) in MUTATIONS {
            for (at, _) in source.match_indices(old) {
                let mutant = [&source[..at], new, &source[at + old.len()..]].concat();
                let Some(output) = harness::on("mixed").output(|| run(board, &mutant, launches))
                else {
                    continue;
                };
                let (caught, all) = counts.entry(old).or_default();
                *all += 1;
                if output.status.success() {
                    let line = source[..at].matches('\n').count();
                    println!(
                        "missed: {}: {}",
                        line + 1,
                        mutant.lines().nth(line).unwrap().trim()
                    );
                } else {
                    assert!(raw::report(&output).contains("rocm-sim: "));
                    *caught += 1;
                }
            }
        }
    }
    println!("{}: caught, of all: {counts:?}", board.processor);
    assert!(counts.values().all(|&(caught, all)| 3 * caught >= 2 * all));
}

#[test]
#[ignore = "takes minutes"]
fn on_gfx90a() {
    most_are_caught(GFX90A);
}

#[test]
#[ignore = "takes minutes"]
fn on_a_radeon() {
    most_are_caught(GFX1100);
}
