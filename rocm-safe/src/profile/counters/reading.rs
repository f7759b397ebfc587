//! The results of counting.

use std::sync::Arc;
use std::time::Duration;

use super::{Event, Value};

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

    /// How long it ran, if the SDK measured that. With several passes, this is from the first.
    pub fn duration(&self) -> Option<Duration> {
        self.duration_ns.map(Duration::from_nanos)
    }

    /// The set's events that are on its GPU, in the set's order.
    pub fn readings(&self) -> &[Reading] {
        &self.readings
    }
}
