//! Why a GPU is throttled, and how often it has been.

use std::fmt;

use super::fault::{Fault, Raw};
use super::sysfs::{Field, Reader};
use super::{Device, ThrottleReason, Violation};
use crate::Result;
use crate::units::Percent;

/// The driver's bit for each [`ThrottleReason`], in their order.
const BITS: [u8; ThrottleReason::ALL.len()] = [
    0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41,
    42, 43, 44, 45, 46, 47, 56, 57,
];

/// The meaning of each bit of `throttle_status` on older APUs, whose table has no common bits.
const APU_BITS: [ThrottleReason; 13] = {
    use ThrottleReason::*;
    [
        SustainedPower,
        FastPower,
        SlowPower,
        SlowApuPower,
        CoreTemperature,
        GpuTemperature,
        SocTemperature,
        VddCurrent,
        SocCurrent,
        CpuHot,
        GpuHot,
        CpuPeakCurrent,
        GfxPeakCurrent,
    ]
};

/// RDNA 3 and 4 boards report hotspot throttling even when they are idle. We believe them only from
/// this temperature, which is ten degrees under their limit.
const HOT_CELSIUS: u64 = 100;

/// The limits that are holding a GPU back. It displays as their names, or as "none".
///
/// With the `serde` feature it serializes as a list of names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(transparent)
)]
pub struct Throttling(Vec<ThrottleReason>);

impl Throttling {
    /// Empty if the GPU runs freely.
    pub fn reasons(&self) -> &[ThrottleReason] {
        &self.0
    }
}

impl fmt::Display for Throttling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.0.iter().map(|reason| reason.name()).collect();
        f.pad(&if names.is_empty() {
            "none".to_owned()
        } else {
            names.join(",")
        })
    }
}

record! {
    /// How often the firmware has found each limit reached. The counts wrap at 2³².
    ///
    /// ```no_run
    /// # // Tested on the node mi300x.
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::Violation;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// # let train = || ();
    /// if let Some(before) = gpu.violations().supported()? {
    ///     train();
    ///     match gpu.violations()?.share_since(&before, Violation::Power) {
    ///         Some(share) => println!("at the power cap for {share} of the time"),
    ///         None => println!("too short a time to tell"),
    ///     }
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    #[doc(alias = "amdsmi_violation_status_t")]
    Violations {
        /// How many samples the firmware has taken. APUs do not say.
        samples: Option<u32>,
        ..
        counts: Vec<(Violation, u32)>,
    }
}

impl Violations {
    /// Each limit that this GPU keeps a count for.
    pub fn counts(&self) -> &[(Violation, u32)] {
        &self.counts
    }

    /// The share of the time since `earlier` that was spent at a limit, which AMD's tools call
    /// PVIOL and TVIOL. `None` if the firmware has taken no sample since, or has restarted.
    ///
    /// [`Violations`] has an example.
    pub fn share_since(&self, earlier: &Self, limit: Violation) -> Option<Percent> {
        let count = |of: &Self| Some(of.counts.iter().find(|(known, _)| *known == limit)?.1);
        let samples = self.samples?.wrapping_sub(earlier.samples?);
        let reached = count(self)?.wrapping_sub(count(earlier)?);
        let share = (u64::from(reached) * 100).checked_div(samples.into())?;
        (reached <= samples && samples < 1 << 31).then_some(Percent::new(share as u32))
    }
}

/// Throttling.
impl Device {
    /// Why the GPU is slowing itself now.
    ///
    /// Radeon boards from RDNA 3 on blame their hotspot even when they are idle, so there that
    /// reason is given only from 100 °C.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// if let Some(throttling) = rocm_safe::smi::Device::new(0)?.throttling().supported()? {
    ///     println!("held back by: {throttling}");
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on MI300 and the newest APUs, which have [`Device::violations`], and on Vega.
    #[doc(alias("indep_throttle_status", "throttle_reasons"))]
    pub fn throttling(self) -> Result<Throttling> {
        self.read("the throttling", Reader::throttling)
    }

    /// The firmware's counts of the times that each limit was reached.
    ///
    /// ```no_run
    /// # // Tested on the node mi300x.
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(violations) = gpu.violations().supported()? {
    ///     for (limit, count) in violations.counts() {
    ///         println!("{limit} was reached {count} times");
    ///     }
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` except on MI300 with a metrics table of 1.6 or later, and on APUs with 3.0.
    #[doc(alias("amdsmi_get_violation_status", "residency"))]
    pub fn violations(self) -> Result<Violations> {
        self.read("the violation counts", |reader| {
            reader.field(Field::Samples, 0, Reader::violations)
        })
    }
}

impl Reader {
    fn violations(&mut self) -> Raw<Violations> {
        let table = self.table()?;
        let count = |&limit: &Violation| Some((limit, table.get(Field::Violations(limit))? as u32));
        let counts: Vec<_> = Violation::ALL.iter().filter_map(count).collect();
        if counts.is_empty() {
            return Err(Fault::device("its metrics table counts no violations"));
        }
        let samples = table.get(Field::Samples).map(|samples| samples as u32);
        Ok(Violations { samples, counts })
    }

    pub(super) fn throttling(&mut self) -> Raw<Throttling> {
        self.field(Field::ThrottleReasons, 0, Self::throttle_reasons)
    }

    fn throttle_reasons(&mut self) -> Raw<Throttling> {
        let is_before_rdna3 = self.location.gfx_version().is_some_and(|gfx| gfx < 110_000);
        let table = self.table()?;
        let (bits, meanings) = if let Some(bits) = table.get(Field::ThrottleReasons) {
            (bits, Vec::from_iter(ThrottleReason::ALL.iter().zip(BITS)))
        } else if let ((2, ..=1), Some(bits)) = (table.version, table.get(Field::ThrottleStatus)) {
            (bits, Vec::from_iter(APU_BITS.iter().zip(0..)))
        } else {
            return Err(Fault::device("its metrics table names no reasons"));
        };
        let set = meanings.iter().filter(|(_, bit)| bits >> bit & 1 != 0);
        let mut reasons: Vec<_> = set.map(|&(&reason, _)| reason).collect();
        let is_cool = table
            .get(Field::JunctionHeat)
            .is_some_and(|heat| heat < HOT_CELSIUS);
        if is_cool && !is_before_rdna3 {
            reasons.retain(|reason| *reason != ThrottleReason::HotspotTemperature);
        }
        reasons.sort();
        Ok(Throttling(reasons))
    }
}
