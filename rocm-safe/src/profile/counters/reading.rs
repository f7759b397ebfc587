//! What counting gives.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Event;

/// An event, and its value since counting started.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Reading {
    pub(super) event: Event,
    pub(super) value: Value,
}

impl Reading {
    /// The event that was counted.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// Its value.
    pub fn value(&self) -> Value {
        self.value
    }
}

/// One run of a kernel, and what it counted.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[doc(alias = "rocprofiler_dispatch_counting_service_data_t")]
pub struct KernelReading {
    pub(super) name: Arc<str>,
    pub(super) hsa_index: usize,
    pub(super) correlation_id: u64,
    pub(super) grid_threads: [u32; 3],
    pub(super) block_threads: [u32; 3],
    pub(super) duration_ns: Option<u64>,
    pub(super) readings: Vec<Reading>,
}

impl KernelReading {
    /// The kernel's name, mangled as in its code object.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its GPU's index in [`hsa::gpus`](crate::hsa::gpus).
    pub fn hsa_index(&self) -> usize {
        self.hsa_index
    }

    /// The [`correlation_id`](crate::trace::Record::correlation_id) of its launch, in a trace that
    /// the SDK makes at the same time.
    pub fn correlation_id(&self) -> u64 {
        self.correlation_id
    }

    /// The grid, in threads and not in blocks.
    #[doc(alias = "grid_size")]
    pub fn grid_threads(&self) -> [u32; 3] {
        self.grid_threads
    }

    /// A block, or workgroup, in threads.
    #[doc(alias = "workgroup_size")]
    pub fn block_threads(&self) -> [u32; 3] {
        self.block_threads
    }

    /// How long it ran, unless the SDK did not learn that. Of several passes, this is the first's.
    pub fn duration(&self) -> Option<Duration> {
        self.duration_ns.map(Duration::from_nanos)
    }

    /// The set's events that are on its GPU, in the set's order.
    pub fn readings(&self) -> &[Reading] {
        &self.readings
    }
}

/// The value of an event. It serializes as a number, or as none if it is undefined.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(untagged))]
#[non_exhaustive]
pub enum Value {
    /// A number of things. The SDK reports in `f64`, so it is exact up to 2⁵³.
    Count(u64),
    /// A ratio, or a native counter that the SDK derives by a formula.
    Real(f64),
    /// A ratio of nothing, such as the hit rate of a cache that had no requests.
    Undefined,
}

impl Value {
    pub(super) fn count(value: f64) -> Self {
        match value >= 0.0 && value.fract() == 0.0 {
            true => Self::Count(value as u64),
            false => Self::real(value),
        }
    }

    pub(super) fn real(value: f64) -> Self {
        match value.is_finite() {
            true => Self::Real(value),
            false => Self::Undefined,
        }
    }

    /// The count, if it is one.
    pub fn as_count(self) -> Option<u64> {
        match self {
            Self::Count(count) => Some(count),
            Self::Real(_) | Self::Undefined => None,
        }
    }

    /// The value as a number, unless it is undefined.
    pub fn as_f64(self) -> Option<f64> {
        match self {
            Self::Count(count) => Some(count as f64),
            Self::Real(value) => Some(value),
            Self::Undefined => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Real(value) => value.fmt(f),
            // A precision is meant for numbers, and must not cut the word short.
            Self::Undefined => write!(f, "{:>1$}", "undefined", f.width().unwrap_or(0)),
        }
    }
}
