//! Sets of events, and counting them on whole GPUs.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::device::DeviceCount;
use super::plan::Schedule;
use super::{Event, Reading};
use crate::{Error, Result};

/// Events to count together, on one GPU or several. It is cheap to clone, and can be used again.
///
/// Needs ROCm 6.4 or later, with rocprofiler-sdk 0.6 or later.
///
/// ```no_run
/// use rocm_safe::counters::CounterSet;
///
/// # unsafe { rocm_safe::ProfilerSetup::new().counters().install() }?;
/// # let device = rocm_safe::hip::Device::new(0)?;
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/code_objects/kernels-v4.co");
/// # let (stream, saxpy) = (device.create_stream()?, device.load_module_file(path)?.function("saxpy")?);
/// # let (x, mut y) = (stream.upload(&[1f32; 256])?, stream.upload(&[1f32; 256])?);
/// # let config = rocm_safe::hip::LaunchConfig::for_elements(256, 256)?;
/// # let mut launch_saxpy = || unsafe { saxpy.launch(&stream, config, (2f32, &x, &mut y, 256u32)) };
/// let set = CounterSet::new(["PAPI_ROCM_FP32_FLOPS:device=0", "SQ_WAVES:device=0"])?;
/// assert_eq!((set.events().len(), set.passes()), (2, 1));
///
/// let (launched, readings) = set.measure(|| launch_saxpy())?;
/// launched?;
/// for reading in &readings {
///     println!("{} = {}", reading.event(), reading.value());
/// }
/// // A multiplication and an addition for each of 256 elements.
/// assert_eq!(readings[0].value().as_f64(), Some(512.0));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone)]
pub struct CounterSet(pub(super) Arc<Schedule>);

impl CounterSet {
    /// The most events that a set can have.
    pub const MAX_EVENTS: usize = 16_384;

    /// Resolves [`Event`]s, or their names, each for its own GPU's architecture.
    ///
    /// # Errors
    /// - [`Error::Parse`] for a malformed name.
    /// - [`Error::NotSupported`] for a counter that the GPU lacks, and where
    ///   [`ProfilerSetup::install`](crate::ProfilerSetup::install) would give it.
    /// - [`Error::InvalidState`] if counters were not set up, or not for one of the GPUs.
    /// - [`Error::InvalidArgument`] for a device or an instance that is not there, for a name that
    ///   could mean two counters, and for no events or too many.
    #[doc(alias = "rocprofiler_create_counter_config")]
    pub fn new(events: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let events = events.into_iter().take(Self::MAX_EVENTS + 1);
        let events = events.map(|event| event.as_ref().parse());
        let events: Vec<Event> = events.collect::<Result<_>>()?;
        if !(1..=Self::MAX_EVENTS).contains(&events.len()) {
            let message = format!("a set has from 1 to {} events", Self::MAX_EVENTS);
            return Err(Error::invalid_argument(message));
        }
        Ok(Self(Arc::new(Schedule::new(events)?)))
    }

    /// The events, in the order given. Readings come in this order too.
    pub fn events(&self) -> impl ExactSizeIterator<Item = &Event> {
        self.0.events.iter().map(|scheduled| &scheduled.event)
    }

    /// How many runs it takes to count them all. A hardware block has few slots: SQ has eight.
    pub fn passes(&self) -> usize {
        self.0.passes()
    }

    /// Waits for the work that HIP has queued on the set's GPUs, then starts counting from zero.
    ///
    /// # Errors
    /// - [`Error::NotSupported`] if the set needs more than one pass, or if a gfx11 or later GPU is
    ///   at a power level at which it would read zeros.
    /// - [`Error::InvalidState`] if one of the GPUs is already counting or was set up only for
    ///   kernels, or where HIP cannot be waited for: in a host callback, a capture, a forked
    ///   child or an exit.
    /// - [`Error::Call`] if the SDK or HIP fails, or the SDK starts without the counters.
    #[doc(alias = "rocprofiler_start_context")]
    pub fn start(&self) -> Result<Counting> {
        self.0.check_one_pass()?;
        self.start_pass(0)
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
    /// `work` must do the same each time.
    ///
    /// ```no_run
    /// use rocm_safe::counters::{CounterSet, Preset};
    ///
    /// # unsafe { rocm_safe::ProfilerSetup::new().counters().install() }?;
    /// # let device = rocm_safe::hip::Device::new(0)?;
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/code_objects/kernels-v4.co");
    /// # let (stream, saxpy) = (device.create_stream()?, device.load_module_file(path)?.function("saxpy")?);
    /// # let (x, mut y) = (stream.upload(&[1f32; 256])?, stream.upload(&[1f32; 256])?);
    /// # let config = rocm_safe::hip::LaunchConfig::for_elements(256, 256)?;
    /// # let mut launch_saxpy = || unsafe { saxpy.launch(&stream, config, (2f32, &x, &mut y, 256u32)) };
    /// // Each of these takes five of the block SQ's eight slots.
    /// let set = CounterSet::new([Preset::FP32_FLOPS.on(0), Preset::FP64_FLOPS.on(0)])?;
    /// assert_eq!(set.passes(), 2);
    ///
    /// let readings = set.measure_in_passes(|| launch_saxpy())?;
    /// assert_eq!(readings[0].value().as_count(), Some(512));
    /// assert_eq!(readings[1].value().as_count(), Some(0));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// The first that `work` gives, and those of `measure`, except that several passes are allowed.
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
        let events = self.0.events.iter();
        Ok(events
            .filter_map(|event| passes[event.pass].next())
            .collect())
    }

    fn start_pass(&self, pass: usize) -> Result<Counting> {
        self.0.check_power_levels()?;
        self.0.synchronize()?;
        let mut gpus = Vec::new();
        for gpu in &self.0.gpus {
            let start = |reservation| DeviceCount::start(gpu.device_context()?, reservation);
            gpus.push(gpu.reserve(pass)?.map(start).transpose()?);
        }
        Ok(Counting {
            gpus,
            set: self.clone(),
            pass,
        })
    }
}

impl fmt::Debug for CounterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CounterSet ")?;
        f.debug_list().entries(self.events()).finish()
    }
}

/// A [`CounterSet`] that is counting. Dropping it stops the count.
///
/// ```no_run
/// use rocm_safe::counters::{CounterSet, Preset};
///
/// # unsafe { rocm_safe::ProfilerSetup::new().counters().install() }?;
/// # let device = rocm_safe::hip::Device::new(0)?;
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/code_objects/kernels-v4.co");
/// # let (stream, saxpy) = (device.create_stream()?, device.load_module_file(path)?.function("saxpy")?);
/// # let (x, mut y) = (stream.upload(&[1f32; 256])?, stream.upload(&[1f32; 256])?);
/// # let config = rocm_safe::hip::LaunchConfig::for_elements(256, 256)?;
/// # let mut launch_saxpy = || unsafe { saxpy.launch(&stream, config, (2f32, &x, &mut y, 256u32)) };
/// let mut counting = CounterSet::new([Preset::WAVES.on(0)])?.start()?;
/// for step in 0..3 {
///     launch_saxpy()?; // Four waves.
///     println!("by step {step}: {} waves", counting.read()?[0].value());
/// }
/// // Unlike `read`, this waits for the kernels.
/// assert_eq!(counting.stop()?[0].value().as_count(), Some(12));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "counting stops when this is dropped"]
pub struct Counting {
    /// For each GPU of the set. One that has nothing to count in this pass is `None`.
    gpus: Vec<Option<DeviceCount>>,
    set: CounterSet,
    pass: usize,
}

impl Counting {
    /// The values since the start. This neither resets them nor waits, so a kernel that is still
    /// running is counted in part.
    ///
    /// # Errors
    /// - [`Error::NotSupported`] if a GPU's counter hardware did not count, and so read only zeros.
    /// - [`Error::Call`] if the SDK fails or gives no value.
    /// - [`Error::InvalidState`] in a forked child, or once the SDK has shut down.
    #[doc(alias = "rocprofiler_sample_device_counting_service")]
    pub fn read(&mut self) -> Result<Vec<Reading>> {
        self.set.0.check_power_levels()?;
        let mut tallies = HashMap::new();
        for (gpu, count) in self.set.0.gpus.iter().zip(&mut self.gpus) {
            if let Some(count) = count {
                tallies.insert(gpu.hsa_index, count.sample()?);
                gpu.check_clock(&tallies[&gpu.hsa_index])?;
            }
        }
        let events = self.set.0.events.iter();
        events
            .filter(|scheduled| scheduled.pass == self.pass)
            .map(|scheduled| scheduled.read(tallies.get(&scheduled.event.hsa_index())))
            .collect()
    }

    /// Waits for the work that HIP has queued on the set's GPUs, reads the values, and stops.
    ///
    /// # Errors
    /// Those of [`read`](Self::read). [`Error::Call`] if that work failed, and
    /// [`Error::InvalidState`] where HIP cannot be waited for, as in [`CounterSet::start`].
    #[doc(alias = "rocprofiler_stop_context")]
    pub fn stop(mut self) -> Result<Vec<Reading>> {
        self.set.0.synchronize()?;
        self.read()
    }
}
