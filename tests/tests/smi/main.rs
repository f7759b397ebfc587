//! Telemetry, control and events, on the SMI library of the tree under test.

mod control;
mod counters;
mod examples;
mod names;
mod node;
mod papi;
mod process;
mod readings;
mod startup;
mod table;
mod traps;
