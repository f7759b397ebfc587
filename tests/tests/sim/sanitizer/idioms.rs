//! Right kernels that share memory in less usual ways.

use rocm_safe::hip::Program;

use super::raw;
use crate::boards::{Board, on_each_board};

const SOURCE: &str = include_str!("idioms.hip");

fn are_not_reported(board: Board) {
    let module = raw::load(board, raw::compile(board, Program::new(SOURCE)));
    let names = SOURCE
        .lines()
        .filter_map(|line| line.strip_prefix("KERNEL(")?.split_once(')'));
    let names = Vec::from_iter(names.map(|(name, _)| name));
    assert_eq!(names.len(), 12);
    for name in names {
        let y = raw::upload([0; 1024]);
        raw::run(&module, name, [4, 256], &[y]);
        assert_eq!(raw::first_word(y), 1024, "{name}");
    }
}

on_each_board!(are_not_reported);
