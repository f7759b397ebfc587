//! Occupancy.

mod calculator;
mod device;
mod example;
