//! Events that are read together.

use std::fmt;

use super::row::Source;
use super::{Event, Value};
use crate::smi::sysfs::Reader;
use crate::smi::{Device, XgmiCounter, XgmiEvent};
use crate::{Error, Result};

/// Events that are resolved once and read many times.
///
/// A read reads each of the driver's files at most once,
/// however many events it serves. The files stay open between reads: all sets together hold at most
/// 512, or a quarter of the process's limit, and open the rest each time. Only XGMI
/// counters need the set to be started; every other event reads at any time, and gives its value
/// as it is, not the change since the start. Dropping a set stops it.
///
/// ```no_run
/// # // Tested on the node mixed, as root.
/// use rocm_safe::smi::events::{EventSet, EventTable};
///
/// # let all_reduce = || ();
/// let table = EventTable::new()?;
/// let mut traffic = EventSet::new(table.events().filter(|event| event.is_counter()))?;
/// traffic.start()?;
/// all_reduce();
/// traffic.stop()?;
/// let counts = traffic.read()?;
/// for (event, count) in traffic.events().iter().zip(counts) {
///     println!("{} = {count}", event.name());
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[doc(alias = "PAPI_create_eventset")]
pub struct EventSet {
    events: Vec<Event>,
    /// Each event's place in `readers`, or for a counter in `counters`.
    places: Vec<usize>,
    readers: Vec<Reader>,
    counters: Vec<Counter>,
    is_running: bool,
}

struct Counter {
    device: Device,
    event: XgmiEvent,
    running: Option<XgmiCounter>,
    /// The last count, once there is one.
    count: Option<Result<u64>>,
}

/// The place of `key` in `keys`, where it is added if it is new.
fn place<T: PartialEq>(keys: &mut Vec<T>, key: T) -> usize {
    keys.iter()
        .position(|known| *known == key)
        .unwrap_or_else(|| {
            keys.push(key);
            keys.len() - 1
        })
}

impl EventSet {
    /// A set of these events, in this order.
    ///
    /// [`EventSet`] has an example.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if one can only be written.
    pub fn new<'a>(events: impl IntoIterator<Item = &'a Event>) -> Result<Self> {
        let events: Vec<Event> = events.into_iter().cloned().collect();
        if let Some(event) = events.iter().find(|event| !event.is_readable()) {
            return Err(write_only(event));
        }
        let (mut devices, mut counters) = (Vec::new(), Vec::new());
        let places = events.iter().map(|event| match event.counter {
            Some(counter) => place(&mut counters, (event.device, counter)),
            None => place(&mut devices, event.device),
        });
        let counter = |(device, event)| Counter {
            device,
            event,
            running: None,
            count: None,
        };
        Ok(Self {
            places: places.collect(),
            readers: devices
                .into_iter()
                .map(Device::reader)
                .collect::<Result<_>>()?,
            counters: counters.into_iter().map(counter).collect(),
            events,
            is_running: false,
        })
    }

    /// The events, in the order of their values.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// Starts the set's counters from zero.
    ///
    /// [`EventSet`] has an example.
    ///
    /// # Errors
    /// [`Error::InvalidState`] if the set is running, and otherwise as
    /// [`Device::start_xgmi_counter`]. Then no counter is left running.
    #[doc(alias = "PAPI_start")]
    pub fn start(&mut self) -> Result<()> {
        if self.is_running {
            return Err(Error::invalid_state("the event set is already running"));
        }
        let started = self
            .counters
            .iter()
            .map(|counter| counter.device.start_xgmi_counter(counter.event));
        let started: Vec<_> = started.collect::<Result<_>>()?;
        for (counter, started) in self.counters.iter_mut().zip(started) {
            counter.running = Some(started);
        }
        self.is_running = true;
        Ok(())
    }

    /// Frees the set's counters. They read as their last counts until the next start.
    ///
    /// [`EventSet`] has an example.
    ///
    /// # Errors
    /// [`Error::InvalidState`] if the set is not running.
    #[doc(alias = "PAPI_stop")]
    pub fn stop(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_running) {
            return Err(Error::invalid_state("the event set is not running"));
        }
        for counter in &mut self.counters {
            counter.count = counter.running.take().map(XgmiCounter::stop);
        }
        Ok(())
    }

    /// One value for each event: [`EventSet::read_each`], for a caller that needs them all.
    ///
    /// [`EventSet`] has an example.
    ///
    /// # Errors
    /// The first error that [`EventSet::read_each`] would give.
    #[doc(alias = "PAPI_read")]
    pub fn read(&mut self) -> Result<Vec<Value>> {
        self.read_each().into_iter().collect()
    }

    /// One result for each event, so that a GPU that sleeps or resets does not hide the others.
    ///
    /// A counter of a set that has never started gives [`Error::InvalidState`]. Any other event can
    /// fail as a reading of a [`Device`] can.
    ///
    /// ```no_run
    /// # // Tested on the node laptop.
    /// # let table = rocm_safe::smi::events::EventTable::new()?;
    /// let mut set = table.event_set(["busy_percent:device=0", "busy_percent:device=1"])?;
    /// for (gpu, load) in set.read_each().into_iter().enumerate() {
    ///     match load {
    ///         Ok(load) => println!("GPU {gpu} is {load} % busy"),
    ///         Err(why) => println!("{why}"),
    ///     }
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    pub fn read_each(&mut self) -> Vec<Result<Value>> {
        self.readers.iter_mut().for_each(Reader::refresh);
        for counter in &mut self.counters {
            if let Some(running) = &mut counter.running {
                counter.count = Some(running.read());
            }
        }
        let events = self.events.iter().zip(&self.places);
        let values = events.map(|(event, &place)| match &event.row.source {
            Source::Read(read) | Source::Slow(read) => read(&mut self.readers[place], event.value)
                .map_err(|fault| fault.error(&event.name)),
            Source::Counter(_) => match self.counters[place].count.clone() {
                Some(count) => Ok(Value::Integer(count? as i64)),
                None => Err(Error::invalid_state(format!(
                    "{} counts only once its set has started",
                    event.name
                ))),
            },
            Source::WriteOnly => Err(write_only(event)),
        });
        values.collect()
    }
}

fn write_only(event: &Event) -> Error {
    Error::invalid_argument(format!("{} can only be written", event.name))
}

impl fmt::Debug for EventSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventSet")
            .field("events", &self.events)
            .field("is_running", &self.is_running)
            .finish_non_exhaustive()
    }
}
