//! Dispatches that are checked and encoded once.

use std::fmt;
use std::sync::Arc;

use crate::hsa::kernel::function::Kernargs;
use crate::hsa::kernel::packet::Packet;
use crate::hsa::memory::allocation::{Allocation, TURN};
use crate::hsa::queue::handle::Attempt;
use crate::hsa::queue::ring::SPARE;
use crate::hsa::sync::usage::Use;
use crate::hsa::{Executable, Function, LaunchArguments, LaunchConfig, Queue, runtime};
use crate::kernel::arguments::Packed;
use crate::{Error, Result};

/// Kernel arguments are stored in allocations of this size, which is the most that a kernel can
/// have.
const PIECE: usize = 64 << 10;

/// A list of dispatches that is prepared once, and submitted any number of times with one doorbell.
///
/// It keeps its queue, executables and buffers alive, and does not borrow them: between
/// submissions you can read and write the buffers as usual, with the same [order](crate::hsa#order).
///
/// ```no_run
/// use rocm_safe::hsa::{self, LaunchConfig};
///
/// let gpu = &hsa::gpus()?[0];
/// # let code = std::fs::read("data/code_objects/kernels-v5.co").unwrap();
/// let saxpy = gpu.load_executable(code)?.function("saxpy")?;
/// let x = gpu.local_pool()?.upload(&[1.0f32])?;
/// let mut y = gpu.local_pool()?.alloc_zeroed::<f32>(1)?;
///
/// let mut batch = gpu.create_queue(64)?.create_batch();
/// for a in [1.0f32, 2.0, 3.0] {
///     batch.push(&saxpy, LaunchConfig::new(1, 64), (a, &x, &mut y, 1u32))?;
/// }
/// for sum in [6.0, 12.0] {
///     // SAFETY: the kernel takes these types, and uses one element.
///     unsafe { batch.submit()? };
///     assert_eq!(y.to_vec()?, [sum]);
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
pub struct Batch {
    queue: Queue,
    packets: Vec<Packet>,
    executables: Vec<Executable>,
    /// Sorted by address. A buffer that is both read and written is listed once, as written.
    buffers: Vec<(Arc<Allocation>, Use)>,
    /// Arguments are only ever appended, so `push` does not disturb a submission that is still
    /// running.
    kernargs: Vec<Allocation>,
    /// How many bytes of the last allocation in `kernargs` are in use.
    taken: usize,
}

impl Queue {
    /// An empty [`Batch`] for this queue.
    ///
    /// ```no_run
    /// let queue = rocm_safe::hsa::gpus()?[0].create_queue(64)?;
    /// assert!(queue.create_batch().is_empty());
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    pub fn create_batch(&self) -> Batch {
        Batch {
            queue: self.clone(),
            packets: Vec::new(),
            executables: Vec::new(),
            buffers: Vec::new(),
            kernargs: Vec::new(),
            taken: 0,
        }
    }
}

impl Batch {
    /// Appends a dispatch. Values are copied, and nothing runs yet.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for what [`Queue::dispatch`] refuses, and for more dispatches
    /// than the queue's [capacity](Queue::capacity).
    pub fn push<K>(
        &mut self,
        function: &Function,
        config: LaunchConfig,
        mut arguments: impl LaunchArguments<K>,
    ) -> Result<()> {
        arguments.pack(|packed| self.push_packed(function, &config, &packed))
    }

    fn push_packed(
        &mut self,
        function: &Function,
        config: &LaunchConfig,
        packed: &Packed<'_>,
    ) -> Result<()> {
        let _hsa = runtime::start()?;
        function.check(self.queue.agent(), self.queue.timeline(), config, packed)?;
        if self.len() == self.queue.capacity() {
            return Err(Error::invalid_argument(format!(
                "the batch is full: its queue holds {} dispatches. Use a larger queue",
                self.len()
            )));
        }
        let Kernargs { bytes, alignment } = function.kernargs();
        let mut offset = self.taken.next_multiple_of(alignment);
        if self.kernargs.is_empty() || offset + bytes > PIECE {
            (self.kernargs).push(Allocation::for_kernargs(self.queue.agent(), PIECE)?);
            offset = 0;
        }
        self.taken = offset + bytes;
        let piece = &self.kernargs[self.kernargs.len() - 1];
        // SAFETY: these bytes are host memory of ours, which no packet names yet.
        let room = unsafe { piece.host_bytes(offset, bytes).as_mut() };
        (self.packets).push(function.encode(self.queue.fields(), config, packed, room));

        let executable = function.executable();
        if !self.executables.iter().any(|it| it.is(executable)) {
            self.executables.push(executable.clone());
        }
        for (region, how) in function.checks().buffers::<Allocation>(packed) {
            let buffer = region.allocation;
            buffer.mark_batched();
            match (self.buffers).binary_search_by_key(&Arc::as_ptr(buffer), |it| Arc::as_ptr(&it.0))
            {
                Ok(index) => self.buffers[index].1 = how.max(self.buffers[index].1),
                Err(index) => self.buffers.insert(index, (Arc::clone(buffer), how)),
            }
        }
        Ok(())
    }

    /// Puts the dispatches on the queue, once it has room for them all.
    ///
    /// # Safety
    /// Each kernel is sound with its arguments, as for [`Queue::dispatch`].
    ///
    /// # Errors
    /// [`Error::InvalidState`] while the host has a [slice](crate::hsa::Buffer::host_slice) of a buffer
    /// that the batch writes, or a mutable one of a buffer that it reads. The
    /// [error of the queue](Queue#errors).
    pub unsafe fn submit(&self) -> Result<()> {
        let Some((&last, first)) = self.packets.split_last() else {
            return Ok(());
        };
        let (queue, timeline) = (&self.queue, self.queue.timeline());
        queue.add(|hsa, ring| {
            if !ring.has_room(hsa, self.len() as u64 + SPARE, Kernargs::NONE)? {
                return Ok(Attempt::Full);
            }
            let turn = TURN.lock();
            for (buffer, how) in &self.buffers {
                buffer.check_not_lent(*how)?;
                if let Some(point) = queue.obstacle(hsa, ring, buffer, *how)? {
                    return Ok(Attempt::Behind(point));
                }
            }
            let ticket = timeline.issue();
            for (buffer, how) in &self.buffers {
                buffer.usage.record(hsa, timeline, *how, ticket);
            }
            drop(turn);
            let pieces = self.kernargs.iter().map(|piece| &piece.usage);
            for usage in self.executables.iter().map(Executable::usage).chain(pieces) {
                usage.record(hsa, timeline, Use::Read, ticket);
            }
            // SAFETY: there is room; all that the packets name now lives until the ticket; they
            // are checked, and the kernels' bodies are the caller's promise.
            unsafe { ring.submit(hsa, ticket, first, last)? };
            Ok(Attempt::Added)
        })
    }

    /// The number of dispatches.
    pub fn len(&self) -> usize {
        self.packets.len()
    }

    /// Whether there are no dispatches.
    pub fn is_empty(&self) -> bool {
        self.packets.is_empty()
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("queue", &self.queue)
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
