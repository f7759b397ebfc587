//! What a trace holds.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use super::Backend;

/// The records of a [`Session`](super::Session).
///
/// The [module](super) has an example.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Trace {
    pub(super) backend: Backend,
    pub(super) records: Vec<Record>,
    pub(super) dropped: u64,
}

impl Trace {
    /// Where the records came from.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// The records, in the order that they started.
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// The records, by value.
    pub fn into_records(self) -> Vec<Record> {
        self.records
    }

    /// How many records are missing: those past the session's capacity, those that the library
    /// discarded, and those of kernels and copies that were queued but never reported.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }
}

/// One call, kernel, copy or other event.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Record {
    pub(super) domain: &'static str,
    pub(super) name: Arc<str>,
    pub(super) start_ns: u64,
    pub(super) end_ns: u64,
    pub(super) correlation_id: Option<NonZeroU64>,
    pub(super) thread_id: Option<NonZeroU64>,
    pub(super) activity: Activity,
}

impl Record {
    /// Its domain, such as `hip_runtime_api`. This is never the name of a group.
    pub fn domain(&self) -> &str {
        self.domain
    }

    /// The name of the function, the kernel (mangled, as in its code object) or the operation.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// When it began, in nanoseconds of `CLOCK_BOOTTIME`.
    pub fn start_ns(&self) -> u64 {
        self.start_ns
    }

    /// When it ended, on the same clock. For an instant, this is its start.
    pub fn end_ns(&self) -> u64 {
        self.end_ns
    }

    /// How long it took.
    pub fn duration(&self) -> Duration {
        Duration::from_nanos(self.end_ns.saturating_sub(self.start_ns))
    }

    /// A number that a kernel or a copy shares with the call that queued it.
    pub fn correlation_id(&self) -> Option<u64> {
        self.correlation_id.map(NonZeroU64::get)
    }

    /// The Linux id of the thread on which it happened. Work on a GPU has none.
    pub fn thread_id(&self) -> Option<u64> {
        self.thread_id.map(NonZeroU64::get)
    }

    /// What kind of thing it was, with the details of that kind.
    pub fn activity(&self) -> &Activity {
        &self.activity
    }
}

/// The kinds of [`Record`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Activity {
    /// A call of a library's function, or another operation that has a beginning and an end.
    Call,
    /// A ROCTx mark or a whole range, with its text. The record is named for the function that began
    /// it.
    Marker(String),
    /// A kernel ran.
    Dispatch(Dispatch),
    /// Memory was copied.
    MemoryCopy(MemoryCopy),
    /// Anything else. For a buffered SDK record whose layout this crate does not know, the time is
    /// when the SDK delivered it, which is later than when it happened.
    Event,
}

/// Where and how a kernel ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Dispatch {
    pub(super) hsa_index: Option<usize>,
    pub(super) queue: u64,
    pub(super) grid_threads: Option<[u32; 3]>,
    pub(super) block_threads: Option<[u32; 3]>,
}

impl Dispatch {
    /// The GPU's index in [`hsa::gpus`](crate::hsa::gpus), if the library named one of them.
    ///
    /// [`Gpu::hsa_index`](crate::system::Gpu::hsa_index) gives the same number for a HIP device.
    pub fn hsa_index(&self) -> Option<usize> {
        self.hsa_index
    }

    /// The back end's number for the queue.
    pub fn queue(&self) -> u64 {
        self.queue
    }

    /// The grid, in threads and not in blocks. HIP's hook does not report it.
    #[doc(alias = "grid_size")]
    pub fn grid_threads(&self) -> Option<[u32; 3]> {
        self.grid_threads
    }

    /// A block, or workgroup, in threads. HIP's hook does not report it.
    #[doc(alias = "workgroup_size")]
    pub fn block_threads(&self) -> Option<[u32; 3]> {
        self.block_threads
    }
}

/// What a copy moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct MemoryCopy {
    pub(super) bytes: u64,
    pub(super) source_hsa_index: Option<usize>,
    pub(super) destination_hsa_index: Option<usize>,
}

impl MemoryCopy {
    /// The size, in bytes.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The index in [`hsa::gpus`](crate::hsa::gpus) of the GPU that was read, or `None` for the host.
    pub fn source_hsa_index(&self) -> Option<usize> {
        self.source_hsa_index
    }

    /// The index of the GPU that was written, or `None` for the host.
    pub fn destination_hsa_index(&self) -> Option<usize> {
        self.destination_hsa_index
    }
}
