//! The events that this machine has, and why it lacks the others.

use std::fmt;

use super::listing::{Listing, NO_PEER};
use super::name::Qualifier;
use super::row::Key;
use super::{Event, EventName, EventSet};
use crate::smi::fault::Fault;
use crate::smi::{Device, devices};
use crate::{Error, Result};

/// Every event that this machine gives.
///
/// ```no_run
/// let table = rocm_safe::smi::events::EventTable::new()?;
/// for event in table.events() {
///     println!("{} [{}]: {}", event.name(), event.unit(), event.description());
/// }
/// for control in table.controls() {
///     println!("{} can be written", control.name());
/// }
/// for (name, why) in table.omitted() {
///     println!("{name} is absent: {why}");
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias(
    "rsmi_dev_brand_get",
    "rsmi_dev_vendor_name_get",
    "rsmi_dev_subsystem_name_get",
    "amdsmi_get_gpu_vendor_name",
    "amdsmi_get_gpu_subsystem_name"
))]
pub struct EventTable {
    /// By device. The events of the whole machine are among the first GPU's.
    listings: Vec<Listing>,
}

impl EventTable {
    /// Tries each event once on each GPU, and keeps those that it has.
    ///
    /// PCIe throughput, whose read takes a second, is listed if the driver has a file for it. XGMI
    /// counters are listed if this process can start them, which takes root.
    ///
    /// While a GPU is asleep or a file is unreadable, an event is listed if the driver has a file
    /// for it. The rows of a table of levels are not. The table corrects itself once it can.
    ///
    /// [`EventTable`] has an example.
    ///
    /// # Errors
    /// As [`devices`]. What a GPU lacks, or fails to give, is no error: see [`EventTable::omitted`].
    pub fn new() -> Result<Self> {
        let listings = devices()?.into_iter().map(Listing::new);
        let listings = listings.collect::<Result<_>>()?;
        Ok(Self { listings })
    }

    fn all(&self) -> impl Iterator<Item = &Event> {
        self.listings
            .iter()
            .flat_map(|listing| &listing.newest().events)
    }

    /// The events that can be read, GPU by GPU.
    ///
    /// [`EventTable`] has an example.
    #[doc(alias("PAPI_enum_cmp_event", "papi_native_avail"))]
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.all().filter(|event| event.is_readable())
    }

    /// The events that can be written. Some of them cannot be read.
    ///
    /// [`EventTable`] has an example.
    pub fn controls(&self) -> impl Iterator<Item = &Event> {
        self.all().filter(|event| event.is_writable())
    }

    /// The names for which a GPU has no event, such as `pci_bandwidth_rate:device=1`, with reasons.
    ///
    /// [`EventTable`] has an example.
    pub fn omitted(&self) -> impl Iterator<Item = (EventName, Error)> {
        let omitted = self
            .listings
            .iter()
            .flat_map(|listing| &listing.newest().omitted);
        omitted.map(|(name, fault)| (*name, fault.error(name)))
    }

    /// Finds an event by name, in any of the spellings of an [`EventName`]. For one that is not
    /// listed, it tries the GPU again.
    ///
    /// ```no_run
    /// use rocm_safe::Error;
    ///
    /// # let table = rocm_safe::smi::events::EventTable::new()?;
    /// assert_eq!(table.event("rocm_smi:::BUSY_PERCENT:device=0")?.name(), "busy_percent:device=0");
    /// assert!(matches!(table.event("busy_precent:device=0"), Err(Error::Parse(_))));
    /// assert!(matches!(table.event("busy_percent"), Err(Error::InvalidArgument(_))));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::Parse`] for a name that no machine has, with the nearest.
    /// - [`Error::InvalidArgument`] for a missing or out-of-range qualifier, with the valid values.
    /// - [`Error::NotSupported`], or the error that its read gave, for an event that the GPU lacks.
    #[doc(alias = "PAPI_event_name_to_code")]
    pub fn event(&self, name: &str) -> Result<&Event> {
        let name: EventName = name.parse()?;
        let device = self.device(name)?;
        let wanted = name.qualifier.map(|(row, value)| (row.key.word(), value));
        let has = |event: &&Event| {
            (event.row.key.word(), event.value.into()) == wanted.unwrap_or_default()
        };
        let again = || {
            self.listings[device.index()].renew();
            self.within(name, device).find(has)
        };
        self.within(name, device)
            .find(has)
            .or_else(again)
            .ok_or_else(|| self.explain(name, device))
    }

    /// A set of the named events, in this order.
    ///
    /// ```no_run
    /// # let table = rocm_safe::smi::events::EventTable::new()?;
    /// let values = table.event_set(["vendor_id:device=0", "vbios_version:device=0"])?.read()?;
    /// assert_eq!(values[0].as_i64(), Some(0x1002));
    /// assert!(values[1].as_text().is_some());
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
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
        let own = self.listings[device.index()].newest().events.iter();
        own.filter(move |event| event.row.name == name.family[0].name)
    }

    fn device(&self, name: EventName) -> Result<Device> {
        let is_of_machine = name.family[0].key == Key::Machine;
        let index = if is_of_machine { Some(0) } else { name.device };
        let mut devices = self.listings.iter().map(|listing| listing.device);
        if let Some(device) = devices.find(|device| index == Some(device.index.into())) {
            return Ok(device);
        }
        let devices = self.listings.iter().map(|listing| listing.device);
        let valid = devices.filter(|&device| self.within(name, device).next().is_some());
        let valid: Vec<_> = valid
            .map(|device| format!("device={}", device.index))
            .collect();
        if valid.is_empty() {
            return Err(self.explain(name, self.listings[0].device));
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
            let omitted = &self.listings[device.index()].newest().omitted;
            let same = |(stem, _): &&(EventName, _)| stem.family[0].name == name.family[0].name;
            return omitted
                .iter()
                .find(same)
                .map_or(NO_PEER, |(_, fault)| *fault)
                .error(name);
        }
        let Some((row, value)) = name.qualifier else {
            return Error::invalid_argument(format!("{name} needs a qualifier; valid: {valid}"));
        };
        let mut reader = match device.reader() {
            Ok(reader) => reader,
            Err(error) => return error,
        };
        let known = row
            .key
            .values(device.index, reader.all.len() as u32)
            .find(|&known| value == known.into());
        let fault = known.and_then(|value| row.probe(device, &mut reader, value).err());
        let is_past_table =
            matches!(row.key, Key::Index(_)) && !fault.is_some_and(Fault::is_temporary);
        if known.is_none() || is_past_table {
            return Error::invalid_argument(format!("{name} is out of range; valid: {valid}"));
        }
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
        f.debug_list().entries(self.all()).finish()
    }
}
