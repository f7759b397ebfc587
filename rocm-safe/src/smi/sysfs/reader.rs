//! Reads and writes the files of one GPU, without waking it for a reading.

use std::fs::{self, File};
use std::hash::Hash;
use std::io::{ErrorKind, Write};

use super::attribute::{Attribute, Folder, Number};
use super::contents::Contents;
use super::levels::Levels;
use super::location::Location;
use super::node::KfdLink;
use super::parse;
use super::table::{Field, Table};
use crate::error::Reason;
use crate::smi::fault::{Fault, NO_FILE, Raw};
use crate::smi::{Clock, GpuState};

const STOPPED: Fault = Fault::Unreadable("the driver gave it before, and gives no value now");

/// Reads each file at most once, however many readings it serves, until [`Reader::refresh`].
pub(in crate::smi) struct Reader {
    pub location: &'static Location,
    /// Every GPU of the machine.
    pub all: &'static [Location],
    keeps_files_open: bool,
    files: Vec<Slot>,
    state: Option<GpuState>,
    has_sought_hwmon: bool,
    links: Option<Vec<Raw<KfdLink>>>,
}

struct Slot {
    attribute: Attribute,
    contents: Contents,
    /// `None` if the file has not been read since the last refresh.
    outcome: Option<Raw<()>>,
    is_in_history: bool,
}

impl Reader {
    /// `None` if there is no such GPU.
    pub fn new(all: &'static [Location], index: usize) -> Option<Self> {
        Some(Self {
            location: all.get(index)?,
            all,
            keeps_files_open: false,
            files: Vec::new(),
            state: None,
            has_sought_hwmon: false,
            links: None,
        })
    }

    /// Forgets what was read. From now on files stay open, so that reading them again is cheap.
    pub fn refresh(&mut self) {
        self.keeps_files_open = true;
        self.files.iter_mut().for_each(|slot| slot.outcome = None);
        (self.state, self.has_sought_hwmon, self.links) = (None, false, None);
    }

    pub fn state(&mut self) -> GpuState {
        *self.state.get_or_insert_with(|| self.location.state())
    }

    /// Fails if the GPU is lost.
    pub fn check_present(&mut self) -> Raw<()> {
        match self.state() {
            GpuState::Active | GpuState::Asleep => Ok(()),
            GpuState::Lost => Err(Fault::Lost),
        }
    }

    /// Fails if the GPU is lost or asleep.
    pub fn check_active(&mut self) -> Raw<()> {
        match self.state() {
            GpuState::Asleep => Err(Fault::Asleep),
            GpuState::Active | GpuState::Lost => self.check_present(),
        }
    }

    /// The real cause of a failure: the GPU may have fallen asleep or gone since we last looked.
    fn explain(&mut self, fault: Fault) -> Fault {
        self.state = None;
        self.check_active().err().unwrap_or(fault)
    }

    /// A GPU that has given a reading before does not lack it, whatever the driver says now.
    fn explain_absence(&mut self, source: impl Hash, fault: Fault) -> Fault {
        let is_absent = matches!(fault, Fault::Lacks(Reason::Device, _));
        match is_absent && self.location.history.contains(source) {
            true => self.explain(STOPPED),
            false => fault,
        }
    }

    /// Reads a file, and hands its bytes to `decode`.
    pub fn bytes<T>(&mut self, file: Attribute, decode: impl FnOnce(&[u8]) -> Raw<T>) -> Raw<T> {
        let place = self.files.iter().position(|slot| slot.attribute == file);
        let place = place.unwrap_or_else(|| {
            self.files.push(Slot {
                attribute: file,
                contents: Contents::default(),
                outcome: None,
                is_in_history: false,
            });
            self.files.len() - 1
        });
        let outcome = self.files[place].outcome;
        let outcome = outcome.unwrap_or_else(|| self.read_slot(place));
        let slot = &mut self.files[place];
        slot.outcome = Some(outcome);
        let value = outcome.and_then(|()| decode(slot.contents.bytes()));
        if value.is_ok() && !std::mem::replace(&mut slot.is_in_history, true) {
            self.location.history.insert(file);
        }
        value.map_err(|fault| self.explain_absence(file, fault))
    }

    fn read_slot(&mut self, place: usize) -> Raw<()> {
        let (file, keep) = (self.files[place].attribute, self.keeps_files_open);
        match self.state() {
            GpuState::Lost => {
                self.files[place].contents = Contents::default();
                return Err(Fault::Lost);
            }
            GpuState::Asleep if file.asks_gpu => return self.has(file).and(Err(Fault::Asleep)),
            GpuState::Asleep | GpuState::Active => {}
        }
        let contents = &mut self.files[place].contents;
        if contents.read_again() {
            return Ok(());
        }
        let mut outcome = contents.read(&self.location.path(file), keep);
        let is_missing = matches!(&outcome, Err(cause) if cause.kind() == ErrorKind::NotFound);
        if is_missing && file.folder == Folder::Hwmon && !self.has_sought_hwmon {
            self.has_sought_hwmon = true;
            self.location.find_hwmon();
            outcome = contents.read(&self.location.path(file), keep);
        }
        outcome.map_err(|cause| match Fault::from(cause) {
            fault if fault.is_unsupported() => fault,
            fault => self.explain(fault),
        })
    }

    /// Reads a text file, and hands its text to `parse`.
    pub fn file<T>(&mut self, file: Attribute, parse: impl FnOnce(&str) -> Raw<T>) -> Raw<T> {
        self.bytes(file, |bytes| parse(parse::text(bytes)?))
    }

    pub fn number(&mut self, Number(file, parse): Number) -> Raw<u64> {
        self.file(file, parse)
    }

    /// Checks that the driver has a file. This neither reads it nor wakes the GPU.
    pub fn has(&mut self, file: Attribute) -> Raw<()> {
        match self.location.path(file).exists() {
            true => Ok(()),
            false => self.check_present().and(Err(NO_FILE)),
        }
    }

    /// A clock's table of levels, or with `None` the PCIe link's.
    pub fn levels(&mut self, clock: Option<Clock>) -> Raw<Levels> {
        let parse = |text: &str| Levels::parse(text, clock.is_none());
        self.file(Attribute::levels(clock), parse)
    }

    /// The firmware's `gpu_metrics` table.
    pub fn table(&mut self) -> Raw<Table> {
        let location = self.location;
        let decode = |bytes: &[u8]| Table::of_chip(bytes, location.gfx_version());
        self.bytes(Attribute::METRICS, decode)
    }

    /// Takes a reading that comes from one value of a table. As with a file, one that has been
    /// given before is never `NotSupported`.
    pub fn field<T>(
        &mut self,
        field: Field,
        place: usize,
        read: impl FnOnce(&mut Self) -> Raw<T>,
    ) -> Raw<T> {
        let value = read(self).map_err(|fault| self.explain_absence((field, place), fault))?;
        self.location.history.insert((field, place));
        Ok(value)
    }

    /// The GPU's direct links.
    pub fn links(&mut self) -> Raw<&[Raw<KfdLink>]> {
        let links = match self.links.take() {
            Some(links) => links,
            None => KfdLink::all(self.location.node()?.current()?.number, KfdLink::DIRECT),
        };
        Ok(self.links.insert(links))
    }

    /// The driver makes a file read-only where the GPU, or a virtual machine, cannot change it.
    pub fn check_writable(&mut self, file: Attribute) -> Raw<()> {
        self.check_present()?;
        let permissions = fs::metadata(self.location.path(file))?.permissions();
        match permissions.readonly() {
            true => Err(Fault::device("the driver does not let it be changed here")),
            false => Ok(()),
        }
    }

    /// Writes one line to a file. This wakes the GPU.
    pub fn write(&mut self, file: Attribute, text: impl std::fmt::Display) -> Raw<()> {
        self.check_writable(file)?;
        let path = self.location.path(file);
        let mut file = File::options().write(true).truncate(true).open(path)?;
        // The driver takes each write as a whole value.
        Ok(file.write_all(format!("{text}\n").as_bytes())?)
    }
}
