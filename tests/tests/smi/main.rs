//! Telemetry, control and events, on the SMI library of the tree under test.

mod any_gpu;
mod control;
mod counters;
mod damage;
mod examples;
mod exporter;
mod libraries;
mod monitoring;
mod names;
mod node;
mod papi;
mod partitions;
mod process;
mod readings;
mod reports;
mod startup;
mod table;
mod traps;
