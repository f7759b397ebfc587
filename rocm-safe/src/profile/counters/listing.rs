//! Which GPU has which preset.

use super::{Event, Preset, native, preset};
use crate::error::{NotSupported, Reason};
use crate::{Error, Result, hsa};

/// A preset on one GPU, and whether that GPU has it.
#[derive(Clone, Debug)]
pub struct Availability {
    preset: Preset,
    event: Event,
    absence: Option<NotSupported>,
}

impl Availability {
    /// The preset.
    pub fn preset(&self) -> Preset {
        self.preset
    }

    /// The preset with this GPU's `device` qualifier.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// Whether the GPU has all of the preset's native counters. To read them needs the SDK too.
    pub fn is_available(&self) -> bool {
        self.absence.is_none()
    }

    /// Why it is not available, if it is not.
    pub fn why_not(&self) -> Option<&NotSupported> {
        self.absence.as_ref()
    }
}

/// Every preset on every GPU, each GPU judged by its own architecture.
///
/// This needs HSA alone. Where [`ProfilerSetup`](crate::ProfilerSetup) has loaded rocprofiler-sdk
/// 0.6 or later, for counters or with an empty request, the SDK's own list of counters is used.
///
/// ```no_run
/// for row in rocm_safe::counters::presets()? {
///     match row.why_not() {
///         None => println!("{}: {}", row.event(), row.preset().description()),
///         Some(lack) => println!("{} is absent: {}", row.event(), lack.why()),
///     }
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// Those of [`hsa::gpus`].
pub fn presets() -> Result<Vec<Availability>> {
    let mut rows = Vec::new();
    for (device, gpu) in hsa::gpus()?.iter().enumerate() {
        let target = gpu.target()?;
        let listed = native::verdict().map(|sdk| native::list(sdk?, gpu));
        for &preset in Preset::all() {
            let event = preset.on(device);
            let has = |counter: &str| match &listed {
                None => Ok(preset::has_counter(target.processor(), counter)),
                Some(Ok(listed)) => Ok(listed.iter().any(|native| native.name() == counter)),
                Some(Err(error)) => Err(error.clone()),
            };
            let absence = match check(preset, &event, gpu, has) {
                Ok(()) => None,
                Err(Error::NotSupported(absence)) => Some(absence),
                Err(error) => return Err(error),
            };
            rows.push(Availability {
                preset,
                event,
                absence,
            });
        }
    }
    Ok(rows)
}

/// The rows of [`presets`] that are available.
///
/// ```no_run
/// use rocm_safe::counters::{self, Preset};
///
/// // Radeon boards count waves, but not FLOPs.
/// let rows = counters::available_presets()?;
/// let has = |preset: Preset| rows.iter().any(|row| *row.event() == preset.on(0));
/// let chosen = if has(Preset::FP32_FLOPS) { Preset::FP32_FLOPS } else { Preset::WAVES };
/// assert!(has(chosen) && !has(Preset::BF16_FMA));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// Those of [`hsa::gpus`].
pub fn available_presets() -> Result<Vec<Availability>> {
    let mut rows = presets()?;
    rows.retain(Availability::is_available);
    Ok(rows)
}

/// `NotSupported` unless the GPU has all of the preset's counters.
pub(super) fn check(
    preset: Preset,
    event: &Event,
    gpu: &hsa::Agent,
    has: impl Fn(&str) -> Result<bool>,
) -> Result<()> {
    let absent = |why| Error::not_supported(event.to_string(), Reason::Architecture, why);
    if preset.formula().is_none() {
        return Err(absent("no known GPU has a counter for it".to_owned()));
    }
    for counter in preset.native_counters() {
        if !has(counter)? {
            return Err(absent(format!("{} has no counter {counter}", gpu.name())));
        }
    }
    Ok(())
}
