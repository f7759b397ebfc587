//! The sanitizer reports kernels' bugs at their lines, and nothing in right kernels.

mod bugs;
mod idioms;
mod mutants;
mod pools;
mod raw;
