//! Telemetry and control, from the driver's files and through rocm_smi or amd-smi.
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
//!         None => println!("{gpu} is {}, and tells no load", now.state()),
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
//! # Going on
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
//! # Threads and exits
//!
//! Neither HIP nor HSA is loaded, and visibility masks do not apply. The library starts on first
//! use and runs until the process ends. Any thread may call anything.
//!
//! An exit waits for calls that are under way. Later ones give
//! [`InvalidState`](crate::Error::InvalidState), as do those of a child that was forked while
//! another thread was in a call.

// cargo-fuzz sets `fuzzing`.
#![allow(unexpected_cfgs)]

#[macro_use]
mod macros;

mod clocks;
mod control;
mod device;
pub mod events;
mod fault;
mod files;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod inventory;
mod item;
mod kinds;
mod library;
mod links;
mod location;
mod memory;
mod metrics;
mod notifications;
mod partition;
mod process;
mod round;
mod sensors;
mod snapshot;
mod throttle;
mod xgmi;

pub use clocks::{ClockLevels, PowerProfiles};
pub use device::{Device, devices};
pub use kinds::{
    Backend, Clock, ComputePartition, EccBlock, Engine, FirmwareBlock, GpuState, LinkKind,
    MemoryKind, MemoryPartition, NotificationKind, PageStatus, PerformanceLevel, PowerKind,
    PowerProfile, TemperatureMetric, TemperatureSensor, ThrottleReason, Violation, XgmiEvent,
    XgmiLinkStatus,
};
pub use links::{Link, PcieBandwidth, PcieLevel, PcieThroughput};
pub use memory::{BadPage, EccCounts};
pub use metrics::GpuMetrics;
pub use notifications::{Listener, Notification};
pub use partition::Partition;
pub use process::{Process, ProcessUsage, process_usage, processes};
pub use sensors::PowerDraw;
pub use snapshot::Snapshot;
pub use throttle::{Throttling, Violations};
pub use xgmi::XgmiCounter;

use crate::{Result, Version};

/// The library in use, which this call starts if need be.
///
/// It is the one that [`set_backend`] chose, or else the one that the variable `ROCM_SAFE_SMI`
/// names, or else rocm_smi where that is installed and amd-smi where it is not.
///
/// ```no_run
/// println!("telemetry comes through {}", rocm_safe::smi::backend()?);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// As [`devices`].
#[doc(alias("rsmi_init", "amdsmi_init"))]
pub fn backend() -> Result<Backend> {
    Ok(inventory::start(None)?.backend)
}

/// Starts this library. Call it before anything else in the module: a process can load only one.
///
/// ```no_run
/// use rocm_safe::smi::{self, Backend};
///
/// // As from a configuration file.
/// let wanted: Backend = "rocm-smi".parse()?;
/// # let wanted = smi::backend()?;
/// smi::set_backend(wanted)?;
/// assert_eq!(smi::backend()?, wanted);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// [`InvalidState`](crate::Error::InvalidState) if the other is loaded, and otherwise as
/// [`devices`].
pub fn set_backend(backend: Backend) -> Result<()> {
    inventory::start(Some(backend)).map(drop)
}

/// The version that the library gives for itself. It is not ROCm's.
///
/// ```no_run
/// use rocm_safe::smi;
///
/// println!("{} {}", smi::backend()?, smi::library_version()?);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// As [`devices`].
#[doc(alias("rsmi_version_get", "amdsmi_get_lib_version"))]
pub fn library_version() -> Result<Version> {
    Ok(inventory::start(None)?.version)
}

/// The version of the amdgpu driver, or of the kernel if the driver came with it.
///
/// ```no_run
/// println!("amdgpu {}", rocm_safe::smi::driver_version()?);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// As [`devices`].
#[doc(alias = "rsmi_version_str_get")]
pub fn driver_version() -> Result<String> {
    inventory::start(None)?;
    files::driver_version().map_err(|fault| fault.error("the driver's version"))
}
