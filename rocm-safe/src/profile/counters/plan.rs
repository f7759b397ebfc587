//! How a set's events are made of native counters, and divided into passes that fit the hardware.

use super::device::DeviceContext;
use super::meter::{Meter, Reservation, Tally};
use super::native::{self, NativeCounter, cannot_count_on};
use super::{Event, Preset, Reading, Value, listing, setup};
use crate::error::{Detail, Reason};
use crate::profile::waiting;
use crate::{Error, PciAddress, Result, hsa};

/// Counts every clock cycle, even on an idle GPU. Where the counter hardware does not work, the SDK
/// reports success and 0 for every counter. So this is added to each pass, to detect that.
const CLOCK: &str = "GRBM_COUNT";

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
    meter: &'static Meter,
    whole: Option<&'static DeviceContext>,
    /// The id of [`CLOCK`], unless custom counter definitions leave it out.
    clock: Option<u64>,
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

    pub(super) fn gpu(&self, hsa_index: usize) -> Option<&GpuSchedule> {
        self.gpus.iter().find(|gpu| gpu.hsa_index == hsa_index)
    }

    /// Call this before a count, and again with each reading, since the level can change meanwhile.
    pub(super) fn check_power_levels(&self) -> Result<()> {
        self.gpus
            .iter()
            .try_for_each(GpuSchedule::check_power_level)
    }

    /// Waits for HIP's queued work. Otherwise a count would include earlier launches, or miss its own.
    pub(super) fn synchronize(&self) -> Result<()> {
        setup::check()?;
        // HIP and HSA may give a partition different PCI function numbers.

        let is_counted = |at| self.gpus.iter().any(|gpu| gpu.address.is_same_chip(at));
        for device in waiting::hip_devices()? {
            let address = device.properties().map(|it| it.pci_address());
            if address.map_or(true, is_counted) {
                device.synchronize()?;
            }
        }
        Ok(())
    }
}

impl GpuSchedule {
    fn open(hsa_index: usize) -> Result<Self> {
        let (contexts, agent) = (setup::contexts()?, native::gpu_at(hsa_index)?);
        let mut all = contexts.gpus.iter();
        let Some((meter, whole)) = all.find(|it| it.0.gpu.node == agent.node_id()) else {
            let why = "rocprofiler-sdk does not see the GPU".to_owned();
            return Err(cannot_count_on(&agent, Reason::Device, why));
        };
        let natives = native::list(contexts.sdk, &agent)?;
        let clock = natives.iter().find(|native| native.name() == CLOCK);
        let gpu = Self {
            hsa_index,
            address: agent.pci_address()?,
            meter,
            whole: *whole,
            clock: clock.map(|native| native.id.handle),
            natives,
            passes: Vec::new(),
            agent,
        };
        if contexts.per_kernel.is_none() {
            gpu.device_context()?;
        }
        Ok(gpu)
    }

    pub(super) fn device_context(&self) -> Result<&'static DeviceContext> {
        self.whole.ok_or_else(|| {
            Error::invalid_state(format!(
                "device={} was not set up to be counted as a whole. Call \
                 `ProfilerSetup::counters`, or pass it to `counters_on`",
                self.hsa_index
            ))
        })
    }

    /// Takes the GPU's counter hardware for a pass, unless it has nothing to count in that pass.
    pub(super) fn reserve(&self, pass: usize) -> Result<Option<Reservation>> {
        let reserve = |counters: &Vec<u64>| self.meter.reserve(self.hsa_index, counters);
        self.passes.get(pass).map(reserve).transpose()
    }

    /// gfx11 and later count only at the power level `stable_std`, and read zeros at any other.
    fn check_power_level(&self) -> Result<()> {
        if self.agent.target()?.major() < 11 {
            return Ok(());
        }
        let minor = self.meter.gpu.render_minor;
        let file =
            format!("/sys/class/drm/renderD{minor}/device/power_dpm_force_performance_level");
        let level = std::fs::read_to_string(&file).unwrap_or_else(|_| "unknown".to_owned());
        let level = level.trim();
        if level == "profile_standard" {
            return Ok(());
        }
        let why = format!(
            "its counters read zero unless the power level is stable_std, and it is {level}. As \
             root, write profile_standard to {file}"
        );
        Err(cannot_count_on(&self.agent, Reason::Device, why))
    }

    /// Fails if [`CLOCK`] stood still, in which case the other values mean nothing either.
    pub(super) fn check_clock(&self, tally: &Tally) -> Result<()> {
        let cycles = self.clock.and_then(|id| tally.instances(id));
        if cycles.is_none_or(|dies| dies.iter().any(|&count| count != 0.0)) {
            return Ok(());
        }
        let why = format!(
            "its counter hardware does not count: {CLOCK}, which advances with every clock cycle, \
             read 0. A virtual machine or the driver may keep the counters off"
        );
        Err(cannot_count_on(&self.agent, Reason::Device, why))
    }

    /// The counter with exactly this name, or else the only one that matches when case is ignored.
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
        // A lower-case name is shown in upper case, unless that would name a different counter.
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
        let pass = self.add_to_a_pass(&inputs)?.ok_or_else(|| {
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

    /// Adds the counters to the first pass that has room for them, which may be a new one.
    fn add_to_a_pass(&mut self, inputs: &[u64]) -> Result<Option<usize>> {
        if inputs.is_empty() {
            return Ok(Some(0));
        }
        // A new pass goes without the clock only if the event needs every slot of the clock's block.
        let new_passes = [Vec::from_iter(self.clock), Vec::new()];
        for (pass, present) in self.passes.iter().chain(&new_passes).enumerate() {
            let mut wider = present.clone();
            wider.extend(inputs.iter().filter(|id| !present.contains(id)));
            if wider.len() == present.len() || self.meter.fits(&wider)? {
                let pass = pass.min(self.passes.len());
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
