//! Occupancy.

mod calculator;
mod example;
