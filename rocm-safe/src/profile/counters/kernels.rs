//! Counting each kernel by itself.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::dispatch::{CountedKernel, DispatchCount};
use super::meter::Tally;
use super::{CounterSet, KernelReading, setup};
use crate::{Error, Result};

impl CounterSet {
    /// Counts the same events for each kernel by itself, as rocprofv3 does.
    #[doc(alias = "rocprofiler_configure_callback_dispatch_counting_service")]
    pub fn per_kernel(&self) -> KernelCounterSet {
        KernelCounterSet {
            set: self.clone(),
            name_parts: Arc::new([]),
        }
    }
}

/// A [`CounterSet`] that counts each kernel on its GPUs by itself. [`CounterSet::per_kernel`] gives
/// it.
///
/// While it counts, the SDK runs one kernel at a time on each GPU, so a kernel that waits for
/// another never ends. HIP's own fill and copy kernels are counted too.
///
/// Needs ROCm 6.4 or later, with rocprofiler-sdk 0.6 or later.
///
/// ```no_run
/// use rocm_safe::ProfilerSetup;
/// use rocm_safe::counters::{CounterSet, Preset};
///
/// // SAFETY: this is the start of `main`, and there is no other thread.
/// unsafe { ProfilerSetup::new().kernel_counters().install() }?;
///
/// # let device = rocm_safe::hip::Device::new(0)?;
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/code_objects/kernels-v4.co");
/// # let (stream, saxpy) = (device.create_stream()?, device.load_module_file(path)?.function("saxpy")?);
/// # let (x, mut y) = (stream.upload(&[1f32; 256])?, stream.upload(&[1f32; 256])?);
/// # let config = rocm_safe::hip::LaunchConfig::for_elements(256, 256)?;
/// # let mut launch_saxpy = || unsafe { saxpy.launch(&stream, config, (2f32, &x, &mut y, 256u32)) };
/// let set = CounterSet::new([Preset::FP32_FLOPS.on(0)])?;
/// let (launched, kernels) = set.per_kernel().name_contains("axpy").measure(|| launch_saxpy())?;
/// launched?;
/// for kernel in &kernels {
///     let flops = kernel.readings()[0].value();
///     println!("{}: {flops} FLOPs in {:?}", kernel.name(), kernel.duration());
/// }
/// assert_eq!((kernels.len(), kernels[0].grid_threads()), (1, [256, 1, 1]));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is counted until this is started"]
pub struct KernelCounterSet {
    set: CounterSet,
    name_parts: Arc<[String]>,
}

impl KernelCounterSet {
    /// Counts only the kernels whose mangled name has this text in it, in the same letter case.
    /// After several calls, a kernel is counted if its name has any of the texts.
    pub fn name_contains(mut self, text: impl Into<String>) -> Self {
        let parts = self.name_parts.iter().cloned();
        self.name_parts = parts.chain([text.into()]).collect();
        self
    }

    /// Waits for the work that HIP has queued on the set's GPUs, then counts the kernels that any
    /// thread queues on them.
    ///
    /// # Errors
    /// Those of [`CounterSet::start`]. [`Error::InvalidState`] if
    /// [`kernel_counters`](crate::ProfilerSetup::kernel_counters) was not set up, or if kernels are
    /// already being counted, on any GPU.
    pub fn start(&self) -> Result<KernelCounting> {
        self.set.0.check_one_pass()?;
        Ok(KernelCounting {
            count: self.start_pass(0)?,
            set: self.set.clone(),
        })
    }

    /// Counts the kernels that are queued while `work` runs, and gives them in that order.
    ///
    /// # Errors
    /// Those of [`start`](Self::start), in which case `work` has not run, and of
    /// [`KernelCounting::stop`].
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> Result<(T, Vec<KernelReading>)> {
        let counting = self.start()?;
        let output = work();
        Ok((output, counting.stop()?))
    }

    /// As [`measure`](Self::measure), but runs `work` once for each of the set's
    /// [`passes`](CounterSet::passes). It must do the same each time: kernels are matched by their
    /// name, GPU and sizes, and then by their order.
    ///
    /// # Errors
    /// The first that `work` gives, and those of `measure`, except that several passes are allowed.
    /// [`Error::InvalidState`] if the runs did not have the same kernels.
    pub fn measure_in_passes<E: From<Error>>(
        &self,
        mut work: impl FnMut() -> Result<(), E>,
    ) -> Result<Vec<KernelReading>, E> {
        let mut passes = Vec::new();
        for pass in 0..self.set.passes() {
            let count = self.start_pass(pass)?;
            work()?;
            passes.push(count.finish(|| self.set.0.synchronize())?);
        }
        Ok(read(&self.set, passes)?)
    }

    fn start_pass(&self, pass: usize) -> Result<DispatchCount> {
        let (contexts, schedule) = (setup::contexts()?, &self.set.0);
        let context = contexts.per_kernel.ok_or_else(|| {
            Error::invalid_state(
                "counting each kernel is not set up. Call \
                 `ProfilerSetup::new().kernel_counters().install()` first thing in `main`",
            )
        })?;
        schedule.check_power_levels()?;
        schedule.synchronize()?;
        let mut gpus = Vec::new();
        for gpu in &schedule.gpus {
            if gpu.passes.is_empty() {
                return Err(Error::invalid_argument(format!(
                    "the set has only constants for device={}, and nothing to count",
                    gpu.hsa_index
                )));
            }
            gpus.extend(gpu.reserve(pass)?);
        }
        DispatchCount::start(contexts.sdk, context, gpus, Arc::clone(&self.name_parts))
    }
}

/// A [`KernelCounterSet`] that is counting. Dropping it discards the counts, and does not wait.
///
/// ```no_run
/// use rocm_safe::counters::{CounterSet, Preset};
///
/// # unsafe { rocm_safe::ProfilerSetup::new().kernel_counters().install() }?;
/// # let device = rocm_safe::hip::Device::new(0)?;
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/code_objects/kernels-v4.co");
/// # let (stream, saxpy) = (device.create_stream()?, device.load_module_file(path)?.function("saxpy")?);
/// # let (x, mut y) = (stream.upload(&[1f32; 256])?, stream.upload(&[1f32; 256])?);
/// # let config = rocm_safe::hip::LaunchConfig::for_elements(256, 256)?;
/// # let mut launch_saxpy = || unsafe { saxpy.launch(&stream, config, (2f32, &x, &mut y, 256u32)) };
/// let mut counting = CounterSet::new([Preset::WAVES.on(0)])?.per_kernel().start()?;
/// let mut seen = 0;
/// for _ in 0..3 {
///     launch_saxpy()?;
///     seen += counting.drain()?.len();
/// }
/// seen += counting.stop()?.len();
/// assert_eq!(seen, 3);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "counting stops when this is dropped"]
pub struct KernelCounting {
    count: DispatchCount,
    set: CounterSet,
}

impl KernelCounting {
    /// Takes the kernels that have been reported, and goes on counting. It does not wait. A long
    /// run should call it now and then, as they are kept in memory.
    ///
    /// # Errors
    /// Those of [`Counting::read`](super::Counting::read).
    pub fn drain(&mut self) -> Result<Vec<KernelReading>> {
        read(&self.set, vec![self.count.take()?])
    }

    /// Waits for the work that HIP has queued on the set's GPUs, and gives the kernels that were not
    /// drained, in the order that they were queued.
    ///
    /// # Errors
    /// Those of [`drain`](Self::drain). [`Error::Call`] if that work failed, or if kernels are still
    /// missing and the SDK reports none for three seconds.
    /// [`Error::InvalidState`] where HIP
    /// cannot be waited for, as in [`CounterSet::start`].
    pub fn stop(self) -> Result<Vec<KernelReading>> {
        let kernels = self.count.finish(|| self.set.0.synchronize())?;
        read(&self.set, vec![kernels])
    }
}

/// Gives each kernel of the first pass its readings, from all the passes.
fn read(set: &CounterSet, passes: Vec<Vec<CountedKernel>>) -> Result<Vec<KernelReading>> {
    let identity = |kernel: &KernelReading| {
        let sizes = (kernel.grid_threads, kernel.block_threads);
        (Arc::clone(&kernel.name), kernel.hsa_index, sizes)
    };
    let unequal = |name: &str| {
        Error::invalid_state(format!(
            "the work differed from pass to pass, in its launches of {name:?}. It must do the same \
             each time"
        ))
    };
    set.0.check_power_levels()?;
    let mut kernels = Vec::new();
    let mut tallies: HashMap<_, VecDeque<Tally>> = HashMap::new();
    for (pass, mut all) in passes.into_iter().enumerate() {
        all.sort_by_key(|counted| counted.dispatch_id);
        for CountedKernel { kernel, tally, .. } in all {
            let alike = tallies.entry((pass, identity(&kernel))).or_default();
            alike.push_back(tally);
            kernels.extend((pass == 0).then_some(kernel));
        }
    }
    for kernel in &mut kernels {
        let Some(gpu) = set.0.gpu(kernel.hsa_index) else {
            continue;
        };
        let next = |pass| tallies.get_mut(&(pass, identity(kernel)))?.pop_front();
        let own: Option<Vec<Tally>> = (0..gpu.passes.len()).map(next).collect();
        let own = own.ok_or_else(|| unequal(&kernel.name))?;
        own.iter().try_for_each(|tally| gpu.check_clock(tally))?;
        let events = set.0.events.iter();
        kernel.readings = events
            .filter(|scheduled| scheduled.event.hsa_index() == kernel.hsa_index)
            .map(|scheduled| scheduled.read(own.get(scheduled.pass)))
            .collect::<Result<_>>()?;
    }
    match tallies.iter().find(|(_, left)| !left.is_empty()) {
        Some(((_, (name, ..)), _)) => Err(unequal(name)),
        None => Ok(kernels),
    }
}
