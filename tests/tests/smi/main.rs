//! Telemetry, control and events, on the simulated driver's files.

mod any_gpu;
mod control;
mod counters;
mod damage;
mod examples;
mod exporter;
mod formats;
mod libraries;
mod metrics;
mod monitoring;
mod names;
mod node;
mod papi;
mod partitions;
mod process;
mod raw;
mod readings;
mod reports;
mod startup;
mod table;
mod traps;
