//! The machine's GPUs, and the library that serves them. Both are found once.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Backend;
use super::fault::{Fault, Raw, permit};
use super::files::vet;
use super::library::{self, Smi};
use super::location::{self, Location};
use crate::error::Detail;
use crate::runtime::startup;
use crate::runtime::{Lock, Rank};
use crate::{Error, Result, Version};

const UNLISTED: Fault = Fault::library("the library does not list this GPU");

static INVENTORY: OnceLock<Inventory> = OnceLock::new();
static STARTING: Lock<()> = Lock::new(Rank::Start, ());

pub(super) struct Inventory {
    pub backend: Backend,
    pub version: Version,
    /// By [`Device::index`](super::Device::index).
    pub locations: Vec<Location>,
    /// Empty while the library cannot start. The driver's files serve meanwhile.
    running: OnceLock<Running>,
    /// Whether the library has itself declined to start. Only a new listing asks it again.
    declined: AtomicBool,
    /// Why it first declined.
    refusal: OnceLock<String>,
}

fn refusal(cause: &Error) -> String {
    format!("the library did not start, and `smi::devices` will try it again: {cause}")
}

struct Running {
    smi: Box<dyn Smi>,
    /// The library's number for each location.
    numbers: Vec<Option<u32>>,
}

impl Running {
    fn new(smi: Box<dyn Smi>, locations: &[Location]) -> Self {
        let number = |location: &Location| location.number_among(smi.render_minors());
        let numbers = locations.iter().map(number).collect();
        Self { smi, numbers }
    }
}

/// The inventory, which the first call that succeeds takes. A failure is not remembered.
pub(super) fn start(wanted: Option<Backend>) -> Result<&'static Inventory> {
    let _permit = permit().map_err(|fault| fault.error("telemetry"))?;
    let _starting = STARTING.lock();
    let inventory = match INVENTORY.get() {
        Some(inventory) => {
            inventory.declined.store(false, Ordering::Relaxed);
            inventory
        }
        None => {
            let inventory = Inventory::take(wanted.map_or_else(library::choose, Ok)?)?;
            INVENTORY.get_or_init(|| inventory)
        }
    };
    match wanted {
        Some(wanted) if wanted != inventory.backend => Err(Error::invalid_state(format!(
            "cannot use {wanted}: {} is already running, and a process can load only one",
            inventory.backend
        ))),
        _ => Ok(inventory),
    }
}

/// As [`start`], but with no lock once it has succeeded.
#[inline]
pub(super) fn get() -> Result<&'static Inventory> {
    INVENTORY.get().map_or_else(|| start(None), Ok)
}

/// Checks that the library can be started with no risk of an abort, or of a wrong layout.
fn vet_start(backend: Backend, version: Version) -> Raw<()> {
    library::check_known(backend, version)?;
    vet::topology()?;
    location::chips()
        .iter()
        .try_for_each(|chip| vet::chip(chip))
}

impl Inventory {
    fn take(backend: Backend) -> Result<Self> {
        let version = library::open(backend)?;
        // On WSL only amd-smi can find a GPU, and does so without the driver's files.
        if backend != Backend::AmdSmi || !startup::is_wsl() {
            vet::any_card()?;
        }
        let vetted = vet_start(backend, version);
        let smi = vetted
            .map_err(|fault| fault.error("telemetry"))
            .and_then(|()| library::start(backend, version));
        let locations = location::all(smi.as_ref().map_or(&[], |smi| smi.render_minors()));
        if locations.is_empty() {
            let none = || Error::NoGpu(Detail::new("the driver lists no GPU"));
            return Err(smi.err().unwrap_or_else(none));
        }
        let declined = AtomicBool::new(vetted.is_ok() && smi.is_err());
        let cause = smi.as_ref().err().filter(|_| vetted.is_ok());
        let refusal = cause
            .map(refusal)
            .map_or_else(OnceLock::new, OnceLock::from);
        let running = smi.map(|smi| Running::new(smi, &locations));
        Ok(Self {
            backend,
            version,
            locations,
            running: running.map_or_else(|_| OnceLock::new(), OnceLock::from),
            declined,
            refusal,
        })
    }

    /// The library, which is started now if it could not be before. The caller holds a permit.
    pub fn library(&'static self) -> Raw<&'static dyn Smi> {
        if let Some(running) = self.running.get() {
            return Ok(&*running.smi);
        }
        let _starting = STARTING.lock();
        if self.running.get().is_none() && !self.declined.load(Ordering::Relaxed) {
            vet_start(self.backend, self.version)?;
            match library::start(self.backend, self.version) {
                Ok(smi) => _ = self.running.set(Running::new(smi, &self.locations)),
                Err(cause) => {
                    self.refusal.get_or_init(|| refusal(&cause));
                    self.declined.store(true, Ordering::Relaxed);
                }
            }
        }
        let why = self
            .refusal
            .get()
            .map_or("the library did not start", String::as_str);
        Ok(&*self.running.get().ok_or(Fault::Unreadable(why))?.smi)
    }

    /// The running library's number for a GPU. Partitions have that of their chip.
    pub fn number(&self, index: u32) -> Raw<u32> {
        let number = |running: &Running| *running.numbers.get(index as usize)?;
        self.running.get().and_then(number).ok_or(UNLISTED)
    }
}
