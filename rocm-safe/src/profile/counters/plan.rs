//! How a set's events are made of native counters, and shared out among passes.

use super::meter::{Meter, Tally};
use super::native::{self, NativeCounter};
use super::{Event, Preset, Reading, Value, device, listing, setup};
use crate::error::{Detail, Reason};
use crate::profile::sdk::hip;
use crate::{Error, PciAddress, Result, hsa};

pub(super) struct Schedule {
    pub(super) events: Vec<Scheduled>,
    /// In the order of `hsa::gpus`.
    pub(super) gpus: Vec<GpuSchedule>,
}

pub(super) struct Scheduled {
    pub(super) event: Event,
    recipe: Recipe,
    /// The ids of its native counters. They share a pass, so that a ratio is of one run.
    inputs: Vec<u64>,
    pub(super) pass: usize,
}

/// How an event's value follows from its inputs.
#[derive(Clone, Copy)]
enum Recipe {
    Preset(Preset),
    /// The sum of the instances, in whole numbers.
    Count,
    /// The same, for a counter that the SDK computes.
    Derived,
    /// The largest instance. Each die of a GPU counts the same cycles, so AMD's formulas do so too.
    Cycles,
    /// The driver's own value (`Workaround::WrongConstants`).
    Constant(u64),
}

pub(super) struct GpuSchedule {
    pub(super) hsa_index: usize,
    agent: hsa::Agent,
    address: PciAddress,
    pub(super) meter: &'static Meter,
    natives: Vec<NativeCounter>,
    /// The counters of each pass.
    pub(super) passes: Vec<Vec<u64>>,
}

impl Schedule {
    pub(super) fn new(events: Vec<Event>) -> Result<Self> {
        setup::check()?;
        let mut gpus: Vec<GpuSchedule> = Vec::new();
        let place = |event: Event| {
            let hsa_index = event.hsa_index();
            let at = gpus.partition_point(|gpu| gpu.hsa_index < hsa_index);
            if gpus.get(at).is_none_or(|gpu| gpu.hsa_index != hsa_index) {
                gpus.insert(at, GpuSchedule::open(hsa_index)?);
            }
            gpus[at].place(event)
        };
        let events = events.into_iter().map(place).collect::<Result<_>>()?;
        Ok(Self { events, gpus })
    }

    pub(super) fn passes(&self) -> usize {
        let passes = self.gpus.iter().map(|gpu| gpu.passes.len());
        passes.fold(1, usize::max)
    }

    pub(super) fn check_one_pass(&self) -> Result<()> {
        match self.passes() {
            1 => Ok(()),
            passes => Err(Error::not_supported(
                format!("counting these {} events in one pass", self.events.len()),
                Reason::Device,
                format!(
                    "the hardware has too few slots, and they need {passes} passes. Use \
                     `measure_in_passes`, or fewer events"
                ),
            )),
        }
    }

    /// Makes sure that the GPUs can count, and waits for their earlier work.
    pub(super) fn make_ready(&self) -> Result<()> {
        for gpu in &self.gpus {
            gpu.meter.check_power_level(&gpu.agent)?;
        }
        self.synchronize()
    }

    /// Launches are asynchronous: without this, a count would miss them or take in earlier ones.
    pub(super) fn synchronize(&self) -> Result<()> {
        setup::check()?;
        // HIP and HSA may differ on the function of a partition.
        let slot = |at: PciAddress| (at.domain(), at.bus(), at.device());
        hip::synchronize(|at| self.gpus.iter().any(|gpu| slot(gpu.address) == slot(at)))
    }
}

impl GpuSchedule {
    fn open(hsa_index: usize) -> Result<Self> {
        let (contexts, agent) = (setup::contexts()?, native::gpu_at(hsa_index)?);
        let meter = contexts.meter(&agent)?;
        if contexts.per_kernel.is_none() {
            device::context_of(meter, hsa_index)?;
        }
        Ok(Self {
            hsa_index,
            address: agent.pci_address()?,
            meter,
            natives: native::list(contexts.sdk, &agent)?,
            passes: Vec::new(),
            agent,
        })
    }

    /// The counter of this spelling, or else the only one that differs from it just in case.
    fn find(&self, name: &str) -> Result<Option<&NativeCounter>> {
        let natives = self.natives.iter();
        let alike: Vec<_> = natives
            .filter(|native| native.name().eq_ignore_ascii_case(name))
            .collect();
        let exact = alike.iter().find(|native| native.name() == name);
        if exact.is_none() && alike.len() > 1 {
            let names: Vec<_> = alike.iter().map(|native| native.name()).collect();
            return Err(Error::invalid_argument(format!(
                "{name} is ambiguous: {} has {}. Spell it as one of them",
                self.agent.name(),
                names.join(" and ")
            )));
        }
        Ok(exact.or(alike.first()).copied())
    }

    fn resolve(&self, event: &Event) -> Result<(Recipe, Vec<&NativeCounter>)> {
        let absent = |why: &str| {
            let why = format!("{} has no {why}", self.agent.name());
            Error::not_supported(event.to_string(), Reason::Architecture, why)
        };
        if let Some(preset) = event.preset() {
            listing::check(preset, event, &self.agent, |name| {
                Ok(self.find(name)?.is_some())
            })?;
            let names = preset.native_counters().into_iter();
            let natives = names.filter_map(|name| self.find(name).transpose());
            return Ok((Recipe::Preset(preset), natives.collect::<Result<_>>()?));
        }
        let native = self.find(event.spelling())?;
        let native = native.ok_or_else(|| {
            absent("counter of that name. `counters::native_counters` lists them")
        })?;
        let recipe = if native.is_constant {
            let value = self.meter.gpu.property(native.name());
            Recipe::Constant(value.ok_or_else(|| absent("property of that name"))?)
        } else if native.expression().is_some() {
            Recipe::Derived
        } else if native.block() == Some("GRBM") {
            Recipe::Cycles
        } else {
            Recipe::Count
        };
        Ok((recipe, vec![native]))
    }

    fn place(&mut self, mut event: Event) -> Result<Scheduled> {
        let (recipe, natives) = self.resolve(&event)?;
        // What is shown must name the counter that is read.
        if event.counter() != event.spelling() {
            let shown = self.find(event.counter()).ok().flatten();
            if shown.is_none_or(|shown| natives.iter().all(|read| read.name() != shown.name())) {
                event = event.as_spelt();
            }
        }
        let fewest = natives.iter().map(|native| native.instances()).min();
        if let Some((instance, count)) = event.instance().zip(fewest)
            && instance >= count
        {
            return Err(Error::invalid_argument(format!(
                "there is no {event}: the counter has {count} instances, numbered from 0"
            )));
        }
        let counted = natives.iter().filter(|native| !native.is_constant);
        let inputs: Vec<u64> = counted.map(|native| native.id.handle).collect();
        let pass = self.first_pass_with_room(&inputs)?.ok_or_else(|| {
            let why = "it needs more counters at once than the hardware has slots";
            Error::not_supported(event.to_string(), Reason::Device, why)
        })?;
        Ok(Scheduled {
            event,
            recipe,
            inputs,
            pass,
        })
    }

    /// Puts the counters in that pass, which may be a new one.
    fn first_pass_with_room(&mut self, inputs: &[u64]) -> Result<Option<usize>> {
        for pass in 0..=self.passes.len() {
            let present = self.passes.get(pass).map_or(&[][..], Vec::as_slice);
            let mut wider = present.to_vec();
            wider.extend(inputs.iter().filter(|id| !present.contains(id)));
            if wider.len() == present.len() {
                return Ok(Some(pass));
            }
            if self.meter.fits(&wider)? {
                match self.passes.get_mut(pass) {
                    Some(counters) => *counters = wider,
                    None => self.passes.push(wider),
                }
                return Ok(Some(pass));
            }
        }
        Ok(None)
    }
}

impl Scheduled {
    /// `tally` is that of the event's GPU and pass.
    pub(super) fn read(&self, tally: Option<&Tally>) -> Result<Reading> {
        let input = |&id: &u64| {
            let instances = tally?.instances(id)?;
            match self.event.instance() {
                Some(instance) => instances.get(instance..=instance),
                None => Some(instances),
            }
        };
        let inputs: Option<Vec<&[f64]>> = self.inputs.iter().map(input).collect();
        let inputs = inputs.ok_or_else(|| {
            let message = format!(
                "rocprofiler-sdk reported success, but gave no value for {}",
                self.event
            );
            Error::Call(Detail::new(message))
        })?;
        let all = inputs.iter().copied().flatten().copied();
        let value = match self.recipe {
            Recipe::Preset(preset) => {
                let sums: Vec<f64> = inputs.iter().map(|input| input.iter().sum()).collect();
                preset.evaluate(&sums)
            }
            Recipe::Count => Value::count(all.sum()),
            Recipe::Derived => Value::real(all.sum()),
            Recipe::Cycles => Value::count(all.fold(0.0, f64::max)),
            Recipe::Constant(value) => Value::Count(value),
        };
        let event = self.event.clone();
        Ok(Reading { event, value })
    }
}
