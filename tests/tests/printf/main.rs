//! Device printf.

mod calculator;
mod example;
