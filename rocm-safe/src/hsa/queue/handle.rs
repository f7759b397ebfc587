//! Giving work to a GPU.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::hsa::kernel::function::{Kernargs, QueueFields};
use crate::hsa::kernel::packet::DEPENDENCIES;
use crate::hsa::memory::allocation::{Allocation, TURN};
use crate::hsa::queue::ring::{Ring, SPARE, SharedRing};
use crate::hsa::runtime::fault;
use crate::hsa::runtime::{self, Started};
use crate::hsa::sync::timeline::{self, Point, Timeline};
use crate::hsa::sync::usage::Use;
use crate::hsa::sync::wait;
use crate::hsa::{Agent, Completion, Function, LaunchArguments, LaunchConfig, Signal};
use crate::kernel::arguments::Packed;
use crate::runtime::{Lock, Rank};
use crate::{Error, Result};

/// A hardware queue of one GPU, whose packets run one after another.
///
/// A clone is the same queue, and threads may share it. A call that finds it full waits for room.
/// Dropping it does not block: another thread destroys it once its work has ended.
///
/// ```no_run
/// use std::time::Duration;
/// use rocm_safe::hsa::{self, Signal};
///
/// let queue = hsa::gpus()?[0].create_queue(64)?;
/// let (cancel, ready) = (Signal::new(1)?, Signal::new(1)?);
/// queue.wait_for_any(&[&cancel, &ready])?;
/// assert!(!queue.synchronize_timeout(Duration::from_millis(1))?);
///
/// ready.store(0)?;
/// queue.synchronize()?;
/// assert!(queue.is_idle()?);
///
/// queue.decrement(&cancel)?;
/// queue.wait_for(&cancel)?;
/// queue.synchronize()?;
/// assert_eq!(cancel.load()?, 0);
///
/// // A task can wait too.
/// async fn finish(queue: &hsa::Queue) -> rocm_safe::Result<()> {
///     queue.await
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// When a kernel traps, or the GPU has no room for its scratch memory, the runtime stops its queue.
/// Adding work to that queue, or waiting for work that it did not finish, then returns
/// [`Error::Call`] with the runtime's status. So do the queues that wait for the unfinished work,
/// and the buffers that it was to write. Other queues carry on.
///
/// After a memory fault or a GPU reset, the runtime aborts the process. If HIP 7 or other code
/// prevents the abort, every queue and copy on every GPU fails in the same way.
#[derive(Clone)]
#[doc(
    alias = "hsa_queue_t",
    alias = "hsa_queue_destroy",
    alias = "hsa_amd_register_system_event_handler"
)]
pub struct Queue(Arc<Shared>);

struct Shared {
    timeline: Arc<Timeline>,
    ring: Arc<SharedRing>,
    gpu: Agent,
    size: u64,
    fields: QueueFields,
}

/// The outcome of an attempt to add work.
pub(super) enum Attempt {
    Added,
    Full,
    /// The work must wait for this work of another queue or copy, so a barrier is needed first.
    Behind(Point),
}

impl Agent {
    /// Creates a [`Queue`] with `packets` slots. That must be a power of two, from 64 to 131,072 on
    /// today's GPUs.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for another size, and [`Error::NotSupported`] unless this is a GPU.
    #[doc(alias = "hsa_queue_create")]
    pub fn create_queue(&self, packets: u32) -> Result<Queue> {
        let sizes = self.queue_sizes()?;
        if !packets.is_power_of_two() || !sizes.contains(&packets) {
            return Err(Error::invalid_argument(format!(
                "a queue's size must be a power of two from {} to {}, and is {packets}",
                sizes.start(),
                sizes.end()
            )));
        }
        let (hsa, timeline) = (runtime::start()?, Timeline::for_queue()?);
        fault::check(&hsa)?;
        // SAFETY: an active timeline lives until its ring is destroyed.
        let create = || unsafe { Ring::new(&hsa, self, packets, &timeline) };
        // Queues that were just dropped may still count against the driver's limit.
        let ring = create().or_else(|_| timeline::await_destruction().and_then(|()| create()))?;
        timeline.activate(&hsa);
        let (size, fields) = (ring.size(), ring.fields());
        let ring = Arc::new(Lock::new(Rank::HsaRing, Some(ring)));
        timeline.queue.get_or_init(|| ring.clone());
        Ok(Queue(Arc::new(Shared {
            timeline,
            ring,
            gpu: self.clone(),
            size,
            fields,
        })))
    }
}

impl Queue {
    /// The GPU that it belongs to.
    #[inline]
    pub fn agent(&self) -> &Agent {
        &self.0.gpu
    }

    /// The most dispatches that it holds at once: three fewer than its slots.
    pub fn capacity(&self) -> usize {
        (self.0.size - SPARE) as usize
    }

    /// Puts a kernel on the queue. See the [module](crate::hsa) for an example.
    ///
    /// `arguments` is a tuple of [`KernelArgument`](crate::hsa::KernelArgument)s, or a `&mut` to an
    /// [`ArgumentList`](crate::hsa::ArgumentList). Their number and sizes
    /// are checked against the kernel's metadata, which does not record types. The grid counts
    /// blocks, as with HIP.
    ///
    /// # Safety
    /// The kernel is sound with these arguments: it takes them as the types that they are, stays
    /// within each buffer, and writes only those that are passed mutably. Any other memory that it
    /// reaches is valid, and not in conflicting use, until it ends.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a dimension that is 0 or too large, a block that the kernel's
    /// launch bounds forbid, or too much shared memory; for arguments of the wrong number, size or
    /// kind; for a function of another GPU; and for a buffer to which this GPU has no access. The
    /// [error of the queue](Queue#errors).
    #[doc(
        alias = "hsa_kernel_dispatch_packet_t",
        alias = "hsa_queue_store_write_index_screlease",
        alias = "hsa_queue_load_read_index_scacquire",
        alias = "launch"
    )]
    #[inline]
    pub unsafe fn dispatch<K>(
        &self,
        function: &Function,
        config: LaunchConfig,
        mut arguments: impl LaunchArguments<K>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        arguments.pack(|packed| unsafe { self.dispatch_packed(function, &config, &packed) })
    }

    /// # Safety
    /// As for [`Queue::dispatch`].
    unsafe fn dispatch_packed(
        &self,
        function: &Function,
        config: &LaunchConfig,
        packed: &Packed<'_>,
    ) -> Result<()> {
        let (timeline, kernargs) = (self.timeline(), function.kernargs());
        let buffers = || {
            let all = function.checks().buffers::<Allocation>(packed);
            all.map(|(it, how)| (it.allocation, how))
        };
        self.add(|hsa, ring| {
            function.check(self.agent(), timeline, config, packed)?;
            if !ring.has_room(hsa, 1 + SPARE, kernargs)? {
                return Ok(Attempt::Full);
            }
            let is_batched = buffers().any(|(buffer, _)| buffer.is_batched());
            let _turn = is_batched.then(|| TURN.lock());
            for (buffer, how) in buffers() {
                if let Some(point) = self.obstacle(hsa, ring, buffer, how)? {
                    return Ok(Attempt::Behind(point));
                }
            }
            // SAFETY: there is room.
            let room = unsafe { ring.take_kernargs(kernargs) };
            let packet = function.encode(self.fields(), config, packed, room);
            let ticket = timeline.issue();
            function.usage().record(hsa, timeline, Use::Read, ticket);
            for (buffer, how) in buffers() {
                buffer.usage.record(hsa, timeline, how, ticket);
            }
            // SAFETY: there is room; the code and the buffers now live until the ticket; the
            // packet is checked, and the kernel's body is the caller's promise.
            unsafe { ring.submit(hsa, ticket, &[], packet)? };
            Ok(Attempt::Added)
        })
    }

    /// Makes later work wait until `signal` is 0. The host does not wait.
    ///
    /// Buffers need no such call: their work is [ordered already](crate::hsa#order). See [`Signal`] for
    /// an example.
    ///
    /// # Errors
    /// The [error of the queue](Queue#errors).
    #[doc(alias = "hsa_barrier_and_packet_t", alias = "barrier")]
    pub fn wait_for(&self, signal: &Signal) -> Result<()> {
        self.wait_for_any(&[signal])
    }

    /// Makes later work wait until one of the signals is 0. The host does not wait.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] unless there are 1 to 5. The [error of the queue](Queue#errors).
    #[doc(alias = "hsa_barrier_or_packet_t")]
    pub fn wait_for_any(&self, signals: &[&Signal]) -> Result<()> {
        if !(1..=DEPENDENCIES).contains(&signals.len()) {
            return Err(Error::invalid_argument(format!(
                "a barrier waits for 1 to {DEPENDENCIES} signals, but got {}",
                signals.len()
            )));
        }
        self.add(|hsa, ring| match ring.wait_for_any(hsa, signals)? {
            true => Ok(Attempt::Added),
            false => Ok(Attempt::Full),
        })
    }

    /// Subtracts 1 from `signal` once the work so far has ended. See [`Signal`] for an example.
    ///
    /// # Errors
    /// The [error of the queue](Queue#errors).
    #[doc(alias = "completion_signal")]
    pub fn decrement(&self, signal: &Signal) -> Result<()> {
        self.add(|hsa, ring| {
            if !ring.has_room(hsa, 2 + SPARE, Kernargs::NONE)? {
                return Ok(Attempt::Full);
            }
            // SAFETY: there is room.
            unsafe { ring.decrement(hsa, signal) }.map(|_| Attempt::Added)
        })
    }

    /// Blocks until the work so far has ended, and frees the dropped buffers that it kept alive.
    ///
    /// # Errors
    /// The [error of the queue](Queue#errors).
    pub fn synchronize(&self) -> Result<()> {
        let ticket = self.timeline().issued();
        wait::for_work(None, |hsa| self.timeline().poll(hsa, ticket)).map(drop)
    }

    /// Like [`synchronize`](Self::synchronize), but returns `false` if `limit` passes first.
    ///
    /// # Errors
    /// The [error of the queue](Queue#errors).
    pub fn synchronize_timeout(&self, limit: Duration) -> Result<bool> {
        let ticket = self.timeline().issued();
        wait::for_work(Some(limit), |hsa| self.timeline().poll(hsa, ticket))
    }

    /// Whether the work so far has ended.
    ///
    /// # Errors
    /// The [error of the queue](Queue#errors).
    pub fn is_idle(&self) -> Result<bool> {
        self.synchronize_timeout(Duration::ZERO)
    }

    #[inline]
    pub(super) fn timeline(&self) -> &Arc<Timeline> {
        &self.0.timeline
    }

    #[inline]
    pub(super) fn fields(&self) -> &QueueFields {
        &self.0.fields
    }

    /// Repeats `attempt` until it has added its work. No lock is held during a wait.
    #[inline]
    pub(super) fn add(
        &self,
        mut attempt: impl FnMut(&Started, &mut Ring) -> Result<Attempt>,
    ) -> Result<()> {
        let timeline = self.timeline();
        let added = wait::until(None, |hsa| {
            timeline.check(hsa)?;
            let outcome = match &mut *self.0.ring.lock() {
                Some(ring) => attempt(hsa, ring)?,
                None => return Err(Error::invalid_state("the queue is destroyed")),
            };
            match outcome {
                Attempt::Added => return Ok(true),
                Attempt::Full => {}
                Attempt::Behind(point) => self.follow(hsa, point)?,
            }
            timeline::spread_failures(hsa).map(|()| false)
        });
        added.map(drop)
    }

    /// Conflicting work of another queue or copy, which this queue does not yet wait for.
    #[inline]
    pub(super) fn obstacle(
        &self,
        hsa: &Started,
        ring: &Ring,
        buffer: &Allocation,
        how: Use,
    ) -> Result<Option<Point>> {
        if buffer.usage.is_only_on(self.timeline()) {
            return Ok(None);
        }
        buffer.usage.obstacle(hsa, how, |other, ticket| {
            !Arc::ptr_eq(other, self.timeline()) && !ring.follows(other, ticket)
        })
    }

    /// Makes this queue wait for `ticket` of `other`, with a barrier packet. It does nothing if
    /// either queue is full, and the caller then tries again.
    fn follow(&self, hsa: &Started, (other, ticket): Point) -> Result<()> {
        if other.poll_obstacle(hsa, ticket)? || other.failure().is_some() {
            return Ok(());
        }
        let queue = other.queue.get().map(|queue| &**queue as &dyn Any);
        let mark = match queue.and_then(<dyn Any>::downcast_ref::<SharedRing>) {
            Some(ring) => (ring.lock().as_mut()).map_or(Ok(None), |it| it.mark(hsa, ticket))?,
            // A copy's counter reaches 0 when it finishes.
            None => Some((ticket, Signal::of(other.counter.clone()))),
        };
        if let Some((covered, signal)) = mark
            && let Some(ring) = &mut *self.0.ring.lock()
            && ring.wait_for_any(hsa, &[&signal])?
        {
            ring.note_following(hsa, (other, covered));
        }
        Ok(())
    }
}

/// Waits for the work that is on the queue when the future is made.
impl IntoFuture for &Queue {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        let (timeline, ticket) = (Arc::clone(self.timeline()), self.timeline().issued());
        wait::future((Arc::as_ptr(&timeline).addr(), ticket), move |hsa| {
            timeline.poll(hsa, ticket)
        })
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let ring = Arc::clone(&self.ring);
        Arc::clone(&self.timeline).abandon(move |hsa, timeline| {
            // Checked under the lock, because another queue may still add packets with
            // `Ring::mark`.
            let mut ring = ring.lock();
            if !timeline.is_over(hsa)? {
                return Ok(false);
            }
            let idle = ring.take();
            drop(ring);
            idle.map_or(Ok(()), |ring| ring.destroy(hsa)).map(|()| true)
        });
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("agent", self.agent())
            .field("capacity", &self.capacity())
            .finish_non_exhaustive()
    }
}
