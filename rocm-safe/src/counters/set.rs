//! Sets of events: sharing them out among passes, and counting them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::sync::Arc;

use super::native::{self, NativeCounter};
use super::service::{self, Config, Running, Sample, Service};
use super::{Event, Reading, Value, listing};
use crate::error::{Detail, Reason};
use crate::profiler::hip;
use crate::{Error, PciAddress, Result, hsa};

/// Events to count together, on one GPU or several. It is cheap to clone, and can be used again.
#[derive(Clone)]
pub struct CounterSet(Arc<Plan>);

struct Plan {
    items: Vec<Item>,
    gpus: BTreeMap<usize, Gpu>,
}

struct Item {
    event: Event,
    /// The ids of its native counters. They share a pass, so that a ratio is of one run.
    inputs: Vec<u64>,
    /// Whether it is a native counter that the SDK computes.
    derived: bool,
    pass: usize,
}

struct Gpu {
    agent: hsa::Agent,
    address: PciAddress,
    service: &'static Service,
    natives: Vec<NativeCounter>,
    passes: Vec<Config>,
}

impl CounterSet {
    /// The most events that a set can have.
    pub const MAX_EVENTS: usize = 16_384;

    /// Resolves [`Event`]s, or their names, each for its own GPU's architecture.
    ///
    /// # Errors
    /// - [`Error::Parse`] for a malformed name.
    /// - [`Error::NotSupported`] for a counter that the GPU lacks, and where
    ///   [`ProfilerSetup::install`](crate::ProfilerSetup::install) would give it.
    /// - [`Error::InvalidState`] if counters were not set up.
    /// - [`Error::InvalidArgument`] for a device or an instance that is not there, and for no events
    ///   or too many.
    #[doc(alias = "rocprofiler_create_counter_config")]
    pub fn new(events: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let events = events.into_iter().take(Self::MAX_EVENTS + 1);
        let events = events.map(|event| event.as_ref().parse());
        let events: Vec<Event> = events.collect::<Result<_>>()?;
        if !(1..=Self::MAX_EVENTS).contains(&events.len()) {
            let message = format!("a set has from 1 to {} events", Self::MAX_EVENTS);
            return Err(Error::invalid_argument(message));
        }
        service::check()?;
        let mut gpus = BTreeMap::new();
        let place = |event: Event| match gpus.entry(event.hsa_index()) {
            Entry::Occupied(gpu) => Gpu::place(gpu.into_mut(), event),
            Entry::Vacant(slot) => slot.insert(Gpu::open(event.hsa_index())?).place(event),
        };
        let items = events.into_iter().map(place).collect::<Result<_>>()?;
        Ok(Self(Arc::new(Plan { items, gpus })))
    }

    /// The events, in the order given. Readings come in this order too.
    pub fn events(&self) -> impl ExactSizeIterator<Item = &Event> {
        self.0.items.iter().map(|item| &item.event)
    }

    /// How many runs it takes to count them all. A hardware block has few slots: SQ has eight.
    pub fn passes(&self) -> usize {
        let passes = self.0.gpus.values().map(|gpu| gpu.passes.len());
        passes.max().unwrap_or(1)
    }

    /// Waits for the work that HIP has queued on the set's GPUs, then starts counting from zero.
    ///
    /// # Errors
    /// - [`Error::NotSupported`] if the set needs more than one pass, or if a gfx11 or later GPU is
    ///   at a power level at which it would read zeros.
    /// - [`Error::InvalidState`] if one of the GPUs is already counting, or where
    ///   HIP cannot be waited for: in a host callback, a capture, a forked child or an exit.
    /// - [`Error::Call`] if the SDK or HIP fails, or the SDK starts without the counters.
    #[doc(alias = "rocprofiler_start_context")]
    pub fn start(&self) -> Result<Counting> {
        match self.passes() {
            1 => self.start_pass(0),
            passes => Err(Error::not_supported(
                format!("counting these {} events in one pass", self.0.items.len()),
                Reason::Device,
                format!(
                    "the hardware has too few slots, and they need {passes} passes. Use \
                     `CounterSet::measure_in_passes`, or fewer events"
                ),
            )),
        }
    }

    /// Counts while `work` runs, and until the HIP work that it queued has finished.
    ///
    /// # Errors
    /// Those of [`start`](Self::start), in which case `work` has not run, and of [`Counting::stop`].
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> Result<(T, Vec<Reading>)> {
        let counting = self.start()?;
        let output = work();
        Ok((output, counting.stop()?))
    }

    /// As [`measure`](Self::measure), but runs `work` once for each of the [`passes`](Self::passes).
    /// It must do the same each time.
    ///
    /// # Errors
    /// The first that `work` gives, and those of `measure` but for the number of passes.
    pub fn measure_in_passes<E: From<Error>>(
        &self,
        mut work: impl FnMut() -> Result<(), E>,
    ) -> Result<Vec<Reading>, E> {
        let mut passes = Vec::new();
        for pass in 0..self.passes() {
            let counting = self.start_pass(pass)?;
            work()?;
            passes.push(counting.stop()?.into_iter());
        }
        let items = self.0.items.iter();
        Ok(items.filter_map(|item| passes[item.pass].next()).collect())
    }

    fn start_pass(&self, pass: usize) -> Result<Counting> {
        for gpu in self.0.gpus.values() {
            gpu.service.check_power_level(&gpu.agent)?;
        }
        self.synchronize()?;
        let mut running = BTreeMap::new();
        for (&device, gpu) in &self.0.gpus {
            if let Some(config) = gpu.passes.get(pass) {
                running.insert(device, config.start(device)?);
            }
        }
        Ok(Counting {
            running,
            set: self.clone(),
            pass,
        })
    }

    /// Launches are asynchronous: without this, a count would miss them or take in earlier ones.
    fn synchronize(&self) -> Result<()> {
        service::check()?;
        // HIP and HSA may differ on the function of a partition.
        let slot = |at: PciAddress| (at.domain(), at.bus(), at.device());
        hip::synchronize(|at| {
            self.0
                .gpus
                .values()
                .any(|gpu| slot(gpu.address) == slot(at))
        })
    }
}

impl fmt::Debug for CounterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CounterSet ")?;
        f.debug_list().entries(self.events()).finish()
    }
}

impl Gpu {
    fn open(device: usize) -> Result<Self> {
        let agent = native::gpu_at(device)?;
        Ok(Self {
            address: agent.pci_address()?,
            service: Service::of(&agent)?,
            natives: native::list(native::vetted()?, &agent)?,
            passes: Vec::new(),
            agent,
        })
    }

    fn resolve(&self, event: &Event) -> Result<Vec<&NativeCounter>> {
        let find = |name: &str| {
            let mut natives = self.natives.iter();
            natives.find(|native| native.name().eq_ignore_ascii_case(name))
        };
        let inputs = if let Some(preset) = event.preset() {
            listing::check(preset, event, &self.agent, |name| Ok(find(name).is_some()))?;
            let names = preset.native_counters().into_iter();
            names.filter_map(find).collect()
        } else {
            vec![find(event.counter()).ok_or_else(|| {
                let why = format!(
                    "{} has no counter of that name. `counters::native_counters` lists them",
                    self.agent.name()
                );
                Error::not_supported(event.to_string(), Reason::Architecture, why)
            })?]
        };
        let fewest = inputs.iter().map(|native| native.instances()).min();
        match (event.instance(), fewest) {
            (Some(instance), Some(count)) if instance >= count => Err(Error::invalid_argument(
                format!("there is no {event}: the counter has {count} instances, numbered from 0"),
            )),
            _ => Ok(inputs),
        }
    }

    /// Puts an event in the first pass that has room. Only the SDK knows what fits.
    fn place(&mut self, event: Event) -> Result<Item> {
        let natives = self.resolve(&event)?;
        let derived = natives.iter().any(|native| native.expression().is_some());
        let inputs: Vec<u64> = natives.iter().map(|native| native.id.handle).collect();
        let item = |event, inputs, pass| Item {
            event,
            inputs,
            derived,
            pass,
        };
        for (pass, config) in self.passes.iter_mut().enumerate() {
            let mut wider = config.counters.clone();
            wider.extend(inputs.iter().filter(|id| !config.counters.contains(id)));
            if wider.len() > config.counters.len() {
                match self.service.configure(&wider)? {
                    Some(fits) => *config = fits,
                    None => continue,
                }
            }
            return Ok(item(event, inputs, pass));
        }
        let alone = self.service.configure(&inputs)?.ok_or_else(|| {
            let why = "it needs more counters at once than the hardware has slots";
            Error::not_supported(event.to_string(), Reason::Device, why)
        })?;
        self.passes.push(alone);
        Ok(item(event, inputs, self.passes.len() - 1))
    }
}

impl Item {
    fn read(&self, sample: Option<&Sample>) -> Result<Reading> {
        let input = |id| {
            let instances = sample?.get(id)?;
            match self.event.instance() {
                Some(instance) => instances.get(instance).copied(),
                None => Some(instances.iter().sum()),
            }
        };
        let inputs: Option<Vec<f64>> = self.inputs.iter().map(input).collect();
        let inputs = inputs.ok_or_else(|| {
            let message = format!("rocprofiler-sdk gave no value for {}", self.event);
            Error::Call(Detail::new(message))
        })?;
        let value = match self.event.preset() {
            Some(preset) => preset.evaluate(&inputs),
            None if self.derived => Value::real(inputs.iter().sum()),
            None => Value::count(inputs.iter().sum()),
        };
        let event = self.event.clone();
        Ok(Reading { event, value })
    }
}

/// A [`CounterSet`] that is counting. Dropping it stops the count.
#[derive(Debug)]
#[must_use = "counting stops when this is dropped"]
pub struct Counting {
    // Declared first, so that the GPUs stop before their configurations can be destroyed.
    running: BTreeMap<usize, Running>,
    set: CounterSet,
    pass: usize,
}

impl Counting {
    /// The values since the start. This neither resets them nor waits, so a kernel that is still
    /// running is counted in part.
    ///
    /// # Errors
    /// [`Error::Call`] if the SDK fails or gives no value. [`Error::InvalidState`] in a forked child,
    /// or once the SDK has shut down.
    #[doc(alias = "rocprofiler_sample_device_counting_service")]
    pub fn read(&mut self) -> Result<Vec<Reading>> {
        let mut samples = BTreeMap::new();
        for (&device, running) in &mut self.running {
            samples.insert(device, running.sample()?);
        }
        let items = self.set.0.items.iter();
        items
            .filter(|item| item.pass == self.pass)
            .map(|item| item.read(samples.get(&item.event.hsa_index())))
            .collect()
    }

    /// Waits for the work that HIP has queued on the set's GPUs, reads the values, and stops.
    ///
    /// # Errors
    /// Those of [`read`](Self::read). [`Error::Call`] if that work failed, and
    /// [`Error::InvalidState`] where HIP cannot be waited for, as in [`CounterSet::start`].
    #[doc(alias = "rocprofiler_stop_context")]
    pub fn stop(mut self) -> Result<Vec<Reading>> {
        self.set.synchronize()?;
        self.read()
    }
}
