//! What a trace holds.

use std::sync::Arc;
use std::time::Duration;

use super::Backend;

/// The records of a [`Session`](super::Session).
#[derive(Clone, Debug)]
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
    /// discarded, and those of kernels and copies that it began and never reported.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }
}

/// One call, kernel, copy or other event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub(super) domain: &'static str,
    pub(super) name: Arc<str>,
    pub(super) start_ns: u64,
    pub(super) end_ns: u64,
    /// 0 for none, as is the thread.
    pub(super) correlation_id: u64,
    pub(super) thread_id: u64,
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
        Some(self.correlation_id).filter(|&id| id != 0)
    }

    /// The Linux id of the thread on which it happened. Work on a GPU has none.
    pub fn thread_id(&self) -> Option<u64> {
        Some(self.thread_id).filter(|&id| id != 0)
    }

    /// What kind of thing it was, with the details of that kind.
    pub fn activity(&self) -> &Activity {
        &self.activity
    }
}

/// The kinds of [`Record`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// A call of a library's function, or another operation that has a beginning and an end.
    Call,
    /// A ROCTx call that makes a mark or opens a range, with its message.
    Marker(String),
    /// A kernel ran.
    Dispatch(Dispatch),
    /// Memory was copied.
    Transfer(Transfer),
    /// Anything else. If it comes from a buffer, in a layout that this crate does not know, its time
    /// is that of its delivery.
    Event,
}

/// Where and how a kernel ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dispatch {
    pub(super) device: Option<usize>,
    pub(super) queue: u64,
    /// The grid and the workgroup.
    pub(super) sizes: Option<[[u32; 3]; 2]>,
}

impl Dispatch {
    /// The GPU's index in [`hsa::gpus`](crate::hsa::gpus), if the library named one of them.
    pub fn device(&self) -> Option<usize> {
        self.device
    }

    /// The back end's number for the queue.
    pub fn queue(&self) -> u64 {
        self.queue
    }

    /// The grid, in work-items and not in blocks. HIP's hook does not report it.
    pub fn grid_size(&self) -> Option<[u32; 3]> {
        self.sizes.map(|[grid, _]| grid)
    }

    /// The workgroup, or block, in work-items. HIP's hook does not report it.
    pub fn workgroup_size(&self) -> Option<[u32; 3]> {
        self.sizes.map(|[_, workgroup]| workgroup)
    }
}

/// What a copy moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub(super) bytes: u64,
    pub(super) source: Option<usize>,
    pub(super) destination: Option<usize>,
}

impl Transfer {
    /// The size, in bytes.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The index in [`hsa::gpus`](crate::hsa::gpus) of the GPU that was read, or `None` for the host.
    pub fn source(&self) -> Option<usize> {
        self.source
    }

    /// The index of the GPU that was written, or `None` for the host.
    pub fn destination(&self) -> Option<usize> {
        self.destination
    }
}
