//! Telemetry and control, through the amdgpu driver's files. It needs no ROCm library.
//!
//! The manual has more on [telemetry](crate::manual::telemetry) and
//! [events](crate::manual::telemetry#the-event-table).
//!
//! # A first reading
//!
//! [`devices`] lists the GPUs, and each reading is a method of [`Device`]. Values carry their
//! [units](crate::units). Boards differ, so pass whatever some board lacks through
//! [`supported`](crate::ResultExt::supported), which turns that lack into `None`.
//!
//! ```no_run
//! # // Tested on the node mixed.
//! use rocm_safe::ResultExt;
//! use rocm_safe::smi::{self, MemoryKind, TemperatureSensor};
//!
//! for gpu in smi::devices()? {
//!     let heat = gpu.temperature(TemperatureSensor::Junction)?;
//!     let used = gpu.memory_used(MemoryKind::Vram)?;
//!     println!("{}: {heat}, {used} in use", gpu.pci_address()?);
//!     if let Some(speed) = gpu.fan_rpm().supported()? {
//!         println!("  fan at {speed}");
//!     }
//! }
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! # A monitor
//!
//! A monitor must outlast a GPU that sleeps, resets or goes away. [`Device::snapshot`] takes the
//! usual readings and cannot fail: each is an `Option`, and the errors come beside them.
//!
//! ```no_run
//! # // Tested on the node laptop.
//! for gpu in rocm_safe::smi::devices()? {
//!     let now = gpu.snapshot();
//!     match now.utilization() {
//!         Some(load) => println!("{gpu} is {load} busy"),
//!         None => println!("{gpu} is {}, and reports no load", now.state()),
//!     }
//!     for failure in now.failures() {
//!         eprintln!("  {failure}");
//!     }
//! }
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! No reading wakes a GPU that sleeps. [`Device`] has the four reasons that one can be missing.
//!
//! # Where to go next
//!
//! | To | See |
//! |---|---|
//! | Learn who uses a GPU | [`process_usage`] |
//! | Learn why it is slow | [`Device::throttling`], [`Device::violations`] |
//! | Hear of faults and resets | [`Listener`] |
//! | Cap its power, or fix its clocks | [`Device::set_power_cap`], [`Device::set_performance_level`] |
//! | Read by name, as PAPI does | [`events`] |
//! | Find the GPU behind a HIP device | [`system::Gpu`](crate::system::Gpu) |
//!
//! # Threads, exits and forks
//!
//! Neither HIP nor HSA is loaded, and visibility masks do not apply. Readings and settings take no
//! lock, so they work on any thread, in an exit handler, and in a forked child.

// cargo-fuzz sets `fuzzing`.
#![allow(unexpected_cfgs)]

#[macro_use]
mod macros;

mod clocks;
mod control;
mod device;
pub mod events;
mod fault;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod kinds;
mod library;
mod links;
mod memory;
mod metrics;
mod notifications;
mod partition;
mod process;
mod sensors;
mod snapshot;
mod sysfs;
mod throttle;
mod usage;
mod xgmi;

pub use clocks::{ClockLevels, PowerProfiles};
pub use device::{Device, devices, driver_version};
pub use kinds::{
    Backend, Clock, ComputePartition, EccBlock, Engine, FirmwareBlock, GpuState, LinkKind,
    MemoryKind, MemoryPartition, NotificationKind, PageStatus, PerformanceLevel, PowerKind,
    PowerProfile, TemperatureMetric, TemperatureSensor, ThrottleReason, Violation, XgmiEvent,
    XgmiLinkStatus,
};
pub use library::{backend, library_version, set_backend};
pub use links::{Link, PcieBandwidth, PcieLevel, PcieThroughput};
pub use memory::{BadPage, EccCounts};
pub use metrics::GpuMetrics;
pub use notifications::{Listener, Notification};
pub use partition::Partition;
pub use process::{Process, processes};
pub use sensors::PowerDraw;
pub use snapshot::Snapshot;
pub use throttle::{Throttling, Violations};
pub use usage::{ProcessUsage, process_usage};
pub use xgmi::XgmiCounter;
