//! The list of one GPU's events. It is made again if the GPU was asleep or a file was unreadable.

use std::sync::OnceLock;

use super::catalog::families;
use super::row::{Key, Row, Source};
use super::{Event, EventName};
use crate::Result;
use crate::smi::Device;
use crate::smi::fault::Fault;
use crate::smi::sysfs::Reader;

pub(super) const NO_PEER: Fault = Fault::device("there is no other GPU");

#[derive(Clone)]
pub(super) struct Listing {
    pub device: Device,
    pub events: Vec<Event>,
    pub omitted: Vec<(EventName, Fault)>,
    /// The events, by row and qualifier, whose read failed for a reason that may pass.
    doubts: Vec<(&'static Row, u32)>,
    /// A later listing, with fewer doubts or more events. It cannot replace this one, whose events
    /// may be borrowed.
    better: OnceLock<Box<Listing>>,
}

impl Listing {
    pub fn new(device: Device) -> Result<Self> {
        let mut listing = Self {
            device,
            events: Vec::new(),
            omitted: Vec::new(),
            doubts: Vec::new(),
            better: OnceLock::new(),
        };
        let mut reader = device.reader()?;
        for family in families().filter(|family| family[0].key != Key::Machine || device.index == 0)
        {
            listing.add(family, &mut reader);
        }
        Ok(listing)
    }

    /// The best listing that can be had now. With no doubts, that costs nothing.
    pub fn newest(&self) -> &Self {
        if let Some(better) = self.better.get() {
            return better.newest();
        }
        let is_better = |new: &Self| new.doubts.len() < self.doubts.len();
        match self.can_settle_a_doubt().then(|| Self::new(self.device)) {
            Some(Ok(new)) if is_better(&new) => self.better.get_or_init(|| Box::new(new)),
            Some(_) | None => self,
        }
    }

    /// Lists the GPU again, for a file that has appeared since.
    pub fn renew(&self) {
        let newest = self.newest();
        if let Ok(new) = Self::new(self.device)
            && new.events.len() > newest.events.len()
        {
            _ = newest.better.set(Box::new(new));
        }
    }

    fn can_settle_a_doubt(&self) -> bool {
        !self.doubts.is_empty()
            && self.device.reader().is_ok_and(|mut reader| {
                let mut tries = self
                    .doubts
                    .iter()
                    .map(|(row, value)| row.probe(self.device, &mut reader, *value));
                tries.any(|outcome| !outcome.is_err_and(Fault::is_temporary))
            })
    }

    fn add(&mut self, family: &'static [Row], reader: &mut Reader) {
        let device = self.device;
        let stem = EventName {
            family,
            device: (family[0].key != Key::Machine).then_some(device.index.into()),
            qualifier: None,
        };
        let (before, mut first_fault) = (self.events.len(), None);
        for row in family {
            for value in row.key.values(device.index, reader.all.len() as u32) {
                let mut outcome = row.probe(device, reader, value);
                if let Err(fault) = outcome
                    && fault.is_temporary()
                {
                    self.doubts.push((row, value));
                    // An event is listed on the strength of its file, except for these kinds,
                    // where only a read tells how many there are.
                    let is_open_ended = matches!(row.key, Key::Index(_) | Key::Target)
                        || matches!(row.source, Source::Counter(_));
                    if !is_open_ended && !matches!(fault, Fault::Lost) {
                        outcome = Ok(None);
                    }
                }
                match outcome {
                    Ok(counter) => {
                        let qualifier = row.key.word().map(|_| (row, value.into()));
                        let name = EventName { qualifier, ..stem }.to_string();
                        self.events.push(Event {
                            name,
                            row,
                            device,
                            value,
                            counter,
                        });
                    }
                    Err(fault) => {
                        first_fault.get_or_insert(fault);
                        if matches!(row.key, Key::Index(_)) {
                            break;
                        }
                    }
                }
            }
        }
        if self.events.len() == before {
            self.omitted.push((stem, first_fault.unwrap_or(NO_PEER)));
        }
    }
}
