//! One round of readings of one GPU, in which no file is read and no call is made twice.

use std::io::ErrorKind;

use super::fault::{Fault, NO_FILE, NO_VALUE, Raw, permit};
use super::files::{
    Attribute, Condition, Contents, Field, Files, Folder, Route, Source, Table, parse, vet,
};
use super::inventory::Inventory;
use super::item::{Item, Levels, Text};
use super::library::{Numbers, Smi};
use super::location::Location;
use super::{Backend, Clock, GpuState, MemoryKind};
use crate::error::Reason;

const STOPPED: Fault = Fault::Unreadable("the driver gave it before, and gives no value now");
const MOVED: Fault = Fault::Unreadable(
    "the GPU came back under other numbers, which the library does not know; start the program again",
);

pub(super) struct Round {
    pub inventory: &'static Inventory,
    pub location: &'static Location,
    index: u32,
    keeps_files_open: bool,
    /// These outlast a round, for their descriptors' sake.
    files: Vec<Slot>,
    condition: Option<Condition>,
    has_sought_monitor: bool,
    library: Option<Raw<(&'static dyn Smi, u32)>>,
    numbers: Numbers,
    levels: Vec<(Option<Clock>, Raw<Levels>)>,
    table: Option<Raw<Table>>,
}

/// One file that a round has asked for.
struct Slot {
    attribute: Attribute,
    contents: Contents,
    /// How this round's read went.
    outcome: Option<Raw<()>>,
    has_answered: bool,
}

impl Round {
    /// `None` if there is no such GPU.
    pub fn new(inventory: &'static Inventory, index: u32) -> Option<Self> {
        Some(Self {
            inventory,
            location: inventory.locations.get(index as usize)?,
            index,
            keeps_files_open: false,
            files: Vec::new(),
            condition: None,
            has_sought_monitor: false,
            library: None,
            numbers: Numbers::default(),
            levels: Vec::new(),
            table: None,
        })
    }

    /// Starts the next round. From now on, files stay open from one to the next.
    pub fn restart(&mut self) {
        self.keeps_files_open = true;
        self.files.iter_mut().for_each(|slot| slot.outcome = None);
        self.has_sought_monitor = false;
        (self.condition, self.library, self.table) = (None, None, None);
        self.numbers.clear();
        self.levels.clear();
    }

    /// How many GPUs the machine has.
    pub fn gpus(&self) -> u32 {
        self.inventory.locations.len() as u32
    }

    fn condition(&mut self) -> Condition {
        *self
            .condition
            .get_or_insert_with(|| self.location.condition())
    }

    pub fn state(&mut self) -> GpuState {
        self.condition().state
    }

    /// Fails unless the GPU is there and awake.
    pub fn check_active(&mut self) -> Raw<()> {
        match self.state() {
            GpuState::Active => Ok(()),
            GpuState::Asleep => Err(Fault::Asleep),
            GpuState::Lost => Err(Fault::Lost),
        }
    }

    /// The cause of a failure. The GPU may have fallen asleep, or gone, since the round began.
    fn blame(&mut self, fault: Fault) -> Fault {
        self.condition = None;
        self.check_active().err().unwrap_or(fault)
    }

    /// Reads one of the driver's files, and hands its bytes to `decode`.
    pub fn bytes<T>(
        &mut self,
        attribute: Attribute,
        decode: impl FnOnce(&[u8]) -> Raw<T>,
    ) -> Raw<T> {
        let (_permit, files) = (permit()?, self.location.files()?);
        let place = self
            .files
            .iter()
            .position(|slot| slot.attribute == attribute);
        let place = place.unwrap_or_else(|| {
            let contents = Contents::default();
            self.files.push(Slot {
                attribute,
                contents,
                outcome: None,
                has_answered: false,
            });
            self.files.len() - 1
        });
        let outcome = self.files[place]
            .outcome
            .unwrap_or_else(|| self.load(files, place));
        let slot = &mut self.files[place];
        slot.outcome = Some(outcome);
        match outcome.and_then(|()| decode(slot.contents.bytes())) {
            Ok(value) => {
                if !std::mem::replace(&mut slot.has_answered, true) {
                    files.note_answer(Source::File(attribute));
                }
                Ok(value)
            }
            Err(Fault::Lacks(Reason::Device, _)) if files.has_answered(Source::File(attribute)) => {
                Err(self.blame(STOPPED))
            }
            Err(fault) => Err(fault),
        }
    }

    /// As [`Round::bytes`], for a file of text.
    pub fn file<T>(&mut self, attribute: Attribute, parse: impl FnOnce(&str) -> Raw<T>) -> Raw<T> {
        self.bytes(attribute, |bytes| parse(parse::text(bytes)?))
    }

    fn load(&mut self, files: &Files, place: usize) -> Raw<()> {
        let (attribute, keep) = (self.files[place].attribute, self.keeps_files_open);
        match self.state() {
            GpuState::Lost => {
                self.files[place].contents = Contents::default();
                return Err(Fault::Lost);
            }
            GpuState::Asleep if attribute.asks_gpu => {
                return self.has_file(attribute).and(Err(Fault::Asleep));
            }
            GpuState::Asleep | GpuState::Active => {}
        }
        let contents = &mut self.files[place].contents;
        if contents.read_again() {
            return Ok(());
        }
        let mut outcome = contents.read(&files.path(attribute), keep);
        if outcome
            .as_ref()
            .is_err_and(|cause| cause.kind() == ErrorKind::NotFound)
            && attribute.folder == Folder::Monitor
            && !std::mem::replace(&mut self.has_sought_monitor, true)
        {
            files.find_monitor();
            outcome = contents.read(&files.path(attribute), keep);
        }
        outcome.map_err(|cause| match Fault::from(cause) {
            lack if lack.is_lack() => lack,
            fault => self.blame(fault),
        })
    }

    /// Whether the driver has a file. This neither reads it nor wakes the GPU.
    pub fn has_file(&mut self, attribute: Attribute) -> Raw<()> {
        match self.location.files()?.path(attribute).exists() {
            true => Ok(()),
            false if self.state() == GpuState::Lost => Err(Fault::Lost),
            false => Err(NO_FILE),
        }
    }

    /// Calls the library with its number for this GPU, unless the GPU is lost.
    pub fn ask<T>(&mut self, call: impl FnOnce(&'static dyn Smi, u32) -> Raw<T>) -> Raw<T> {
        let (_permit, inventory, index) = (permit()?, self.inventory, self.index);
        let condition = self.condition();
        match condition.state {
            GpuState::Lost => return Err(Fault::Lost),
            _ if condition.has_moved => return Err(MOVED),
            GpuState::Asleep | GpuState::Active => {}
        }
        let find = || Ok((inventory.library()?, inventory.number(index)?));
        let (smi, gpu) = (*self.library.get_or_insert_with(find))?;
        call(smi, gpu).map_err(|fault| {
            if fault.is_lack() {
                fault
            } else {
                self.blame(fault)
            }
        })
    }

    /// As [`Round::ask`], for a reading, which must leave the GPU asleep (`Workaround::WakesGpu`).
    pub fn consult<T>(&mut self, call: impl FnOnce(&'static dyn Smi, u32) -> Raw<T>) -> Raw<T> {
        if self.inventory.backend == Backend::AmdSmi {
            self.check_active()?;
        }
        self.ask(call)
    }

    fn library_number(&mut self, item: Item) -> Raw<u64> {
        let (inventory, mut numbers) = (self.inventory, std::mem::take(&mut self.numbers));
        let value = self.consult(|smi, gpu| {
            let item = item.with_peer(|peer| match inventory.number(peer)? {
                peer if peer == gpu => Err(Fault::device("they are partitions of one GPU")),
                peer => Ok(peer),
            })?;
            if numbers.get(item).is_none() {
                smi.numbers(gpu, item, &mut numbers);
            }
            numbers.get(item).unwrap_or(Err(NO_VALUE))
        });
        self.numbers = numbers;
        value
    }

    pub fn number(&mut self, item: Item) -> Raw<u64> {
        if self.location.files.is_none() {
            return self.library_number(item);
        }
        if let Some(value) = self.partition_number(item) {
            return value;
        }
        match Route::of(item) {
            Route::Plain(attribute, parse) => {
                let value = self.file(attribute, |text| item.screen(parse(text)?));
                let is_vram = Attribute::VRAM.contains(&attribute);
                if is_vram && !matches!(value, Ok(1..)) && self.shares_host_memory() {
                    return self.kfd_vram(item == Item::MemoryUsed(MemoryKind::Vram));
                }
                value
            }
            Route::Vetted(attribute, parse) => {
                let value = self.file(attribute, |text| item.screen(parse(text)?))?;
                let vetted = if item == Item::UniqueId {
                    self.vet_board()
                } else {
                    Ok(())
                };
                Ok(vetted
                    .and_then(|()| self.library_number(item))
                    .unwrap_or(value))
            }
            Route::Topology => self.topology_number(item),
            Route::Library => self.library_number(item),
        }
    }

    /// An MI300A's VRAM is the host's memory, for which the driver gives no figures, or zeros.
    fn shares_host_memory(&mut self) -> bool {
        match self.file(Attribute::VRAM[0], parse::count) {
            Ok(total) => total == 0,
            Err(fault) => fault.is_lack() && self.has_file(Attribute::VRAM[1]).is_err(),
        }
    }

    /// What the inventory has noted. It stays known when the GPU is lost.
    fn topology_number(&mut self, item: Item) -> Raw<u64> {
        let location = self.location;
        if item == Item::RenderMinor {
            return location.render_minor.map(u64::from).ok_or(NO_VALUE);
        }
        match (item, location.node()) {
            (Item::PciId, Err(fault)) => location.address.map(|at| at.packed()).ok_or(fault),
            (Item::PciId, Ok(node)) => Ok(node.pci_id),
            (Item::KfdNode, node) => Ok(node?.number.into()),
            (Item::KfdGpuId, node) => Ok(node?.gpu_id.into()),
            (Item::Hive, node) => item.screen(node?.hive),
            (_, _) => self.library_number(item),
        }
    }

    pub fn text(&mut self, text: Text) -> Raw<String> {
        let (Ok(_), is_mode) = (self.location.files(), text.is_partition_mode()) else {
            return self.consult(|smi, gpu| smi.text(gpu, text));
        };
        let parse = if is_mode {
            parse::partition_mode
        } else {
            parse::name
        };
        let own = Attribute::text(text).map(|attribute| self.file(attribute, parse));
        match own {
            Some(Err(fault)) if !fault.is_lack() || !text.is_looked_up() => Err(fault),
            Some(Ok(own)) => Ok(self.library_text(text).unwrap_or(own)),
            Some(Err(_)) | None => self.library_text(text),
        }
    }

    /// amd-smi gives a part of a board's description only by reading all of it.
    fn vet_board(&self) -> Raw<()> {
        match self.inventory.backend {
            Backend::AmdSmi => vet::board(self.location.files()?.chip()),
            Backend::RocmSmi => Ok(()),
        }
    }

    fn library_text(&mut self, text: Text) -> Raw<String> {
        // The libraries look names up by the ids, and amd-smi does so whatever it is asked.
        let ids = [
            Item::VendorId,
            Item::DeviceId,
            Item::SubsystemVendorId,
            Item::SubsystemId,
        ];
        for id in ids {
            if let Route::Vetted(attribute, parse) = Route::of(id) {
                self.file(attribute, parse)?;
            }
        }
        if !matches!(text, Text::VendorName | Text::SubsystemName) {
            self.vet_board()?;
        }
        self.consult(|smi, gpu| smi.text(gpu, text))
    }

    /// A clock's table, or with `None` the PCIe link's.
    pub fn levels(&mut self, clock: Option<Clock>) -> Raw<&Levels> {
        let place = self.levels.iter().position(|(known, _)| *known == clock);
        let place = place.unwrap_or_else(|| {
            let levels = match self.location.files {
                Some(_) => self.file(Attribute::levels(clock), |text| {
                    parse::levels(text, clock.is_none())
                }),
                None => self.consult(|smi, gpu| smi.levels(gpu, clock)),
            };
            self.levels.push((clock, levels));
            self.levels.len() - 1
        });
        self.levels[place].1.as_ref().map_err(|fault| *fault)
    }

    /// The firmware's table. We decode the bytes that we have read, where we know their version:
    /// the library would read the file again, and may then meet `Workaround::StaleMetrics`.
    pub fn table(&mut self) -> Raw<&Table> {
        let table = self.table.take().unwrap_or_else(|| {
            if self.location.files.is_none() {
                return self.consult(|smi, gpu| smi.metrics(gpu));
            }
            let own = self.bytes(Attribute::METRICS, Table::of_chip)?;
            let unknown = Fault::library("the table's version is newer than the library");
            match own.version {
                _ if own.is_known() => Ok(own),
                (1, 10..) => {
                    let theirs = self.consult(|smi, gpu| smi.metrics(gpu));
                    theirs
                        .ok()
                        .filter(|theirs| theirs.version == own.version)
                        .ok_or(unknown)
                }
                _ => Err(unknown),
            }
        });
        self.table.insert(table).as_ref().map_err(|fault| *fault)
    }

    /// Takes a reading that rests on one value of the table. As with a file, a value that has been
    /// given once is not one that the GPU lacks.
    pub fn field<T>(
        &mut self,
        field: Field,
        place: usize,
        read: impl FnOnce(&mut Self) -> Raw<T>,
    ) -> Raw<T> {
        let (outcome, source) = (read(self), Source::Field(field, place));
        let _permit = permit()?;
        match (outcome, &self.location.files) {
            (Ok(value), Some(files)) => {
                files.note_answer(source);
                Ok(value)
            }
            (Err(Fault::Lacks(Reason::Device, _)), Some(files)) if files.has_answered(source) => {
                Err(self.blame(STOPPED))
            }
            (outcome, _) => outcome,
        }
    }

    /// Checks the part of the topology that the library reads to find a path from this GPU.
    pub fn vet_links(&mut self, peer: u32) -> Raw<()> {
        let peer = self
            .inventory
            .locations
            .get(peer as usize)
            .ok_or(NO_VALUE)?;
        if peer.condition().state == GpuState::Lost {
            return Err(Fault::Lost);
        }
        let nodes = [self.location, peer].map(|location| location.node().map(|node| node.number));
        nodes.into_iter().flatten().try_for_each(vet::node)
    }

    /// The least and greatest of a range. Without a greatest, a least of 0 is no reading.
    pub fn range(&mut self, least: Item, greatest: Item) -> Raw<[u64; 2]> {
        Ok([self.number(least)?, self.number(greatest)?])
    }
}
