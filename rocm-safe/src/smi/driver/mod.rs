//! One interface over both libraries, and the choice between them.

/// Calls a C function and judges its status with the `check` that is in scope.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),*)) => {{
        static SITE: $crate::process::CallSite = $crate::process::CallSite::new();
        let status = $library.$function($($argument),*);
        SITE.passed($crate::process::Client::Smi);
        check(stringify!($function), status)
    }};
}

mod amd_smi;
mod fault;
mod gate;
mod outputs;
mod pass;
mod rocm_smi;
mod sysfs;

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

pub(super) use fault::{Fault, NO_VALUE, Raw};
use gate::Gated;
pub(super) use outputs::Integer;
use pass::Found;
pub(super) use pass::{Item, Levels, Pass, Text};
use sysfs::Sysfs;

use super::{Backend, BadPage, Clock, PerformanceLevel, PowerProfile, XgmiEvent};
use crate::{Error, Result};

/// A library that has started. It is never shut down, as that must not overlap any other call.
///
/// Every `gpu` is less than the length of [`Driver::gpus`]: the libraries crash on others.
pub(super) trait Driver: Send + Sync {
    fn backend(&self) -> Backend;
    fn gpus(&self) -> &[Sysfs];
    /// Makes the one call that gives `item`, and records all else that the call gives too.
    fn read(&self, gpu: u32, item: Item, found: &mut Found);
    fn write(&self, gpu: u32, setting: Setting) -> Raw<()>;
    fn bad_pages(&self, gpu: u32) -> Raw<Vec<BadPage>>;
    fn process_ids(&self) -> Raw<Vec<u32>>;
    fn process_gpus(&self, pid: u32) -> Raw<Vec<u32>>;
    /// Bytes of VRAM and microseconds of DMA, or all ones for either.
    fn process_usage(&self, pid: u32) -> Raw<[u64; 2]>;
    fn create_counter(&self, gpu: u32, event: XgmiEvent) -> Raw<usize>;
    /// Gives the count since the last [`Command::Read`] for that command, and 0 for the others.
    ///
    /// # Safety
    /// `handle` came from `create_counter`, is not yet destroyed, and is in no other call.
    unsafe fn counter(&self, handle: usize, command: Command) -> Raw<u64>;
}

/// A change whose value has been checked against the device.
#[derive(Clone, Copy)]
pub(super) enum Setting {
    PowerCap(u64),
    PerformanceLevel(PerformanceLevel),
    ClockMask(Clock, u64),
    PcieMask(u64),
    FanDuty(u64),
    FanAutomatic,
    Profile(PowerProfile),
}

#[derive(Clone, Copy)]
pub(super) enum Command {
    Start,
    Read,
    /// Also stops the counter.
    Destroy,
}

const VARIABLE: &str = "ROCM_SAFE_SMI";

/// The running library. The first call that succeeds starts it; a failure is not remembered.
pub(super) fn start(wanted: Option<Backend>) -> Result<&'static dyn Driver> {
    static DRIVER: OnceLock<Box<dyn Driver>> = OnceLock::new();
    static STARTING: Mutex<()> = Mutex::new(());
    let _permit = gate::permit().map_err(|fault| fault.error("telemetry"))?;
    let _starting = lock(&STARTING);
    let driver = match DRIVER.get() {
        Some(driver) => driver,
        None => {
            let driver: Box<dyn Driver> = match wanted.map_or_else(choose, Ok)? {
                Backend::RocmSmi => Box::new(Gated(rocm_smi::RocmSmi::start()?)),
                Backend::AmdSmi => Box::new(Gated(amd_smi::AmdSmi::start()?)),
            };
            DRIVER.get_or_init(|| driver)
        }
    };
    match wanted {
        Some(wanted) if wanted != driver.backend() => Err(Error::invalid_state(format!(
            "cannot use {wanted}: {} is already running, and a process can load only one",
            driver.backend()
        ))),
        _ => Ok(&**driver),
    }
}

fn choose() -> Result<Backend> {
    use rocm_loader::{Library, locate, opened};

    let named = std::env::var_os(VARIABLE).unwrap_or_default();
    let named = named.to_string_lossy();
    if !named.trim().is_empty() {
        let blame = |error| Error::parse(format!("{VARIABLE}: {error}"), None);
        return named.parse().map_err(blame);
    }
    let only_successor = || locate(Library::RocmSmi).is_err() && locate(Library::AmdSmi).is_ok();
    Ok(if opened(Library::AmdSmi).is_some() || only_successor() {
        Backend::AmdSmi
    } else {
        Backend::RocmSmi
    })
}

/// These locks guard no data of ours, so poison means nothing.
fn lock(mutex: &Mutex<()>) -> MutexGuard<'_, ()> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
