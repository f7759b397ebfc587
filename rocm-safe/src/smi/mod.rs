//! Telemetry and control, through rocm_smi or amd-smi.
//!
//! ```no_run
//! use rocm_safe::ResultExt;
//! use rocm_safe::smi::{self, MemoryKind, TemperatureSensor};
//!
//! for gpu in smi::devices()? {
//!     let heat = gpu.temperature(TemperatureSensor::Junction)?;
//!     let used = gpu.memory_used(MemoryKind::Vram)?;
//!     println!("{}: {heat}, {used} in use", gpu.pci_address()?);
//!     // Boards differ. `supported` turns what this one lacks into `None`.
//!     if let Some(speed) = gpu.fan_rpm().supported()? {
//!         println!("  fan at {speed}");
//!     }
//! }
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! [`Device`] has the readings and settings, [`Device::snapshot`] takes the usual ones at once,
//! and [`events`] gives them by name, as PAPI does. Neither HIP nor HSA is loaded, and visibility
//! masks do not apply. The library starts on first use and runs until the process ends. Any thread
//! may call anything.
//!
//! An exit waits for calls that are under way. Later ones give
//! [`InvalidState`](crate::Error::InvalidState), as do those of a child that was forked while
//! another thread was in a call.

#[macro_use]
mod macros;

mod clocks;
mod control;
mod device;
mod driver;
pub mod events;
mod kinds;
mod links;
mod memory;
mod metrics;
mod process;
mod sensors;
mod snapshot;
mod xgmi;

pub use clocks::{ClockLevels, PowerProfiles};
pub use device::{Device, devices};
pub use kinds::{
    Backend, Clock, EccBlock, FirmwareBlock, LinkKind, MemoryKind, PageStatus, PerformanceLevel,
    PowerKind, PowerProfile, TemperatureMetric, TemperatureSensor, XgmiEvent,
};
pub use links::{Link, PcieBandwidth, PcieLevel, PcieThroughput};
pub use memory::{BadPage, EccCounts};
pub use metrics::GpuMetrics;
pub use process::{Process, processes};
pub use sensors::PowerDraw;
pub use snapshot::Snapshot;
pub use xgmi::XgmiCounter;

use crate::{Result, Version};
use driver::{Item, Pass, Text};

/// The library in use, which this call starts if need be.
///
/// It is the one that [`set_backend`] chose, or else the one that the variable `ROCM_SAFE_SMI`
/// names, or else rocm_smi where that is installed and amd-smi where it is not.
///
/// # Errors
/// As [`devices`].
#[doc(alias("rsmi_init", "amdsmi_init"))]
pub fn backend() -> Result<Backend> {
    Ok(driver::start(None)?.backend())
}

/// Starts this library. Call it before anything else in the module: a process can load only one.
///
/// # Errors
/// [`InvalidState`](crate::Error::InvalidState) if the other is loaded, and otherwise as
/// [`devices`].
pub fn set_backend(backend: Backend) -> Result<()> {
    driver::start(Some(backend)).map(drop)
}

/// The version that the library gives for itself. It is not ROCm's.
///
/// # Errors
/// As [`devices`].
#[doc(alias("rsmi_version_get", "amdsmi_get_lib_version"))]
pub fn library_version() -> Result<Version> {
    let packed = Pass::new(driver::start(None)?, 0).number(Item::LibraryVersion);
    let packed = packed.map_err(|fault| fault.error("the library's version"))?;
    let part = |shift: u32| u32::from((packed >> shift) as u16);
    Ok(Version::new(part(32), part(16), part(0)))
}

/// The version of the amdgpu driver, or of the kernel if the driver came with it.
///
/// # Errors
/// As [`devices`].
#[doc(alias = "rsmi_version_str_get")]
pub fn driver_version() -> Result<String> {
    let text = Pass::new(driver::start(None)?, 0).text(Text::DriverVersion);
    text.map_err(|fault| fault.error("the driver's version"))
}
