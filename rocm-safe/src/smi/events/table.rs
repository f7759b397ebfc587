//! The events that this machine has, and why it lacks the others.

use std::fmt::{self, Write};

use super::catalog::families;
use super::name::Qualifier;
use super::row::{Key, Row};
use super::{Event, EventName, EventSet};
use crate::smi::driver::{Fault, Pass};
use crate::smi::{Device, devices};
use crate::{Error, Result};

const NO_PEER: Fault = Fault::device("there is no other GPU");

/// Every event that this machine gives.
#[derive(Clone)]
pub struct EventTable {
    devices: Vec<Device>,
    /// By device. Those of the whole machine are among the first GPU's.
    events: Vec<Event>,
    omitted: Vec<(EventName, Fault)>,
}

impl EventTable {
    /// Tries each event once on each GPU, and keeps those that give a value.
    ///
    /// PCIe throughput, whose read takes a second, is listed if the driver has a file for it. XGMI
    /// counters are listed if this process can start them, which takes root.
    ///
    /// # Errors
    /// As [`devices`]. What a GPU lacks, or fails to give, is no error: see [`EventTable::omitted`].
    pub fn new() -> Result<Self> {
        let mut table = Self {
            devices: devices()?,
            events: Vec::new(),
            omitted: Vec::new(),
        };
        let families: Vec<_> = families().collect();
        for device in table.devices.clone() {
            let mut pass = device.pass();
            for family in &families {
                if family[0].key != Key::Machine || device.index == 0 {
                    table.add(family, device, &mut pass);
                }
            }
        }
        Ok(table)
    }

    fn add(&mut self, family: &'static [Row], device: Device, pass: &mut Pass) {
        let index = (family[0].key != Key::Machine).then_some(device.index.into());
        let stem = EventName {
            family,
            device: index,
            qualifier: None,
        };
        let (before, mut first_fault) = (self.events.len(), None);
        for row in family {
            for value in row.key.values(device.index, pass.gpus()) {
                match row.probe(device, pass, value) {
                    Ok(counter) => {
                        let qualifier = row.key.word().map(|_| (row, value.into()));
                        let mut name = String::with_capacity(64);
                        let _ = write!(name, "{}", EventName { qualifier, ..stem });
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

    /// The events that can be read, GPU by GPU.
    #[doc(alias("PAPI_enum_cmp_event", "papi_native_avail"))]
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().filter(|event| event.is_readable())
    }

    /// The events that can be written. Some of them cannot be read.
    pub fn controls(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().filter(|event| event.is_writable())
    }

    /// Each name of which a GPU has no event at all, such as `pci_bandwidth_rate:device=1`, and why.
    pub fn omitted(&self) -> impl Iterator<Item = (EventName, Error)> {
        self.omitted
            .iter()
            .map(|(name, fault)| (*name, fault.error(name)))
    }

    /// Finds an event by name, in any of the spellings of an [`EventName`].
    ///
    /// # Errors
    /// - [`Error::Parse`] for a name that no machine has, with the nearest.
    /// - [`Error::InvalidArgument`] for a missing or out-of-range qualifier, with the valid values.
    /// - [`Error::NotSupported`], or whatever else kept it out, for an event that the GPU lacks.
    #[doc(alias = "PAPI_event_name_to_code")]
    pub fn event(&self, name: &str) -> Result<&Event> {
        let name: EventName = name.parse()?;
        let device = self.device(name)?;
        let wanted = name.qualifier.map(|(row, value)| (row.key.word(), value));
        let has = |event: &&Event| {
            (event.row.key.word(), event.value.into()) == wanted.unwrap_or_default()
        };
        self.within(name, device)
            .find(has)
            .ok_or_else(|| self.explain(name, device))
    }

    /// A set of the named events, in this order.
    ///
    /// # Errors
    /// As [`EventTable::event`] and [`EventSet::new`].
    #[doc(alias = "PAPI_add_named_event")]
    pub fn event_set(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<EventSet> {
        let events = names.into_iter().map(|name| self.event(name.as_ref()));
        EventSet::new(events.collect::<Result<Vec<_>>>()?)
    }

    /// A GPU's events of this name, whatever their qualifiers.
    fn within(&self, name: EventName, device: Device) -> impl Iterator<Item = &Event> {
        let first = self
            .events
            .partition_point(|event| event.device.index < device.index);
        let own = self.events[first..]
            .iter()
            .take_while(move |event| event.device == device);
        own.filter(move |event| event.row.name == name.family[0].name)
    }

    fn device(&self, name: EventName) -> Result<Device> {
        let index = if name.family[0].key == Key::Machine {
            Some(0)
        } else {
            name.device
        };
        if let Some(device) = index.and_then(|index| self.devices.get(usize::try_from(index).ok()?))
        {
            return Ok(*device);
        }
        let valid = self
            .devices
            .iter()
            .filter(|device| self.within(name, **device).next().is_some());
        let valid: Vec<_> = valid
            .map(|device| format!("device={}", device.index))
            .collect();
        if valid.is_empty() {
            return Err(self.explain(name, self.devices[0]));
        }
        let fault = index.map_or("needs a device", |_| "names no device of this machine");
        Err(Error::invalid_argument(format!(
            "{name} {fault}; valid: {}",
            valid.join(", ")
        )))
    }

    /// Why a GPU has no such event.
    fn explain(&self, name: EventName, device: Device) -> Error {
        let valid = self
            .within(name, device)
            .map(|event| Qualifier(event.row.key, event.value.into()).to_string());
        let valid = valid.collect::<Vec<_>>().join(", ");
        if valid.is_empty() {
            let same = |(stem, _): &&(EventName, _)| {
                stem.family[0].name == name.family[0].name
                    && stem.device.unwrap_or(0) == device.index.into()
            };
            return self
                .omitted
                .iter()
                .find(same)
                .map_or(NO_PEER, |(_, fault)| *fault)
                .error(name);
        }
        let Some((row, value)) = name.qualifier else {
            return Error::invalid_argument(format!("{name} needs a qualifier; valid: {valid}"));
        };
        let mut pass = device.pass();
        let known = row
            .key
            .values(device.index, pass.gpus())
            .find(|&known| value == known.into());
        let Some(value) = known.filter(|_| !matches!(row.key, Key::Index(_))) else {
            return Error::invalid_argument(format!("{name} is out of range; valid: {valid}"));
        };
        let fault = row.probe(device, &mut pass, value).err();
        match fault
            .unwrap_or(Fault::device("it gave no value when the table was built"))
            .error(name)
        {
            Error::NotSupported(lack) => Error::not_supported(
                lack.what(),
                lack.reason(),
                format!("{}; valid: {valid}", lack.why()),
            ),
            other => other,
        }
    }
}

impl fmt::Debug for EventTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.events).finish()
    }
}
