//! A queue's ring buffers of packets and of kernel arguments. They are written only under the
//! ring's lock. [`Timeline`]'s module explains tickets.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use hsa_sys::{hsa_queue_t, hsa_queue_type_t, hsa_signal_t, hsa_status_t};

use crate::Result;
use crate::hsa::kernel::function::{Kernargs, QueueFields};
use crate::hsa::kernel::packet::Packet;
use crate::hsa::memory::allocation::Allocation;
use crate::hsa::runtime::Started;
use crate::hsa::runtime::fault::Failure;
use crate::hsa::sync::timeline::{Barriers, Point, Timeline};
use crate::hsa::sync::usage::Use;
use crate::hsa::{Agent, Signal};
use crate::runtime::call::call;
use crate::runtime::{Lock, startup};

/// Slots that are kept free. Two are for [`Ring::mark`], so that another queue that needs to wait
/// for this one never waits for room here. One keeps a full ring from looking empty, as in HIP.
pub(super) const SPARE: u64 = 3;
/// Where `amd_queue_t` has the high halves of the shared and the private aperture.
const APERTURES: usize = 64;

/// Once `ticket` is reached, the packet's slot and the arguments up to `kernargs_end` can be
/// reused.
#[derive(Clone, Copy, Default)]
struct Slot {
    ticket: u64,
    kernargs_end: u64,
}

pub(super) struct Ring {
    /// The timeline also refers to this ring. `destroy` consumes the ring, which breaks the cycle.
    timeline: Arc<Timeline>,
    raw: NonNull<hsa_queue_t>,
    packets: *mut Packet,
    doorbell: hsa_signal_t,
    slots: Box<[Slot]>,
    /// The index of the next packet, and that of the oldest whose slot is not known to be free.
    written: u64,
    retired: u64,
    /// Leaked unless the queue is destroyed.
    kernargs: ManuallyDrop<Allocation>,
    kernargs_size: u64,
    /// The part of `kernargs` that is in use. These offsets never wrap: they count bytes since the
    /// queue was created.
    kernargs_start: u64,
    kernargs_end: u64,
    /// The signals that [`Ring::mark`] made, each with the ticket at which it becomes 0. Oldest
    /// first.
    marks: VecDeque<(u64, Signal)>,
    /// The ticket of each barrier that may be pending, and its signals.
    barriers: VecDeque<(u64, Vec<Signal>)>,
    /// The work of other queues and copies that this queue already has a barrier for.
    followed: Vec<Point>,
}

// SAFETY: the runtime's queue and its packets belong to no thread.
unsafe impl Send for Ring {}

/// # Safety
/// `data` is a live [`Timeline`].
unsafe extern "C" fn on_error(status: hsa_status_t, _: *mut hsa_queue_t, data: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { &*data.cast::<Timeline>() }.fail(Failure::Own(status));
}

impl Ring {
    /// # Safety
    /// `timeline` lives until the ring is destroyed.
    pub(super) unsafe fn new(
        hsa: &Started,
        gpu: &Agent,
        size: u32,
        timeline: &Arc<Timeline>,
    ) -> Result<Self> {
        // A power of two, with room for the largest arguments however the ring has wrapped.
        let kernargs_size = (u64::from(size) * 512).clamp(256 << 10, 8 << 20);
        let kernargs = Allocation::for_kernargs(gpu, kernargs_size as usize)?;
        let kind = hsa_queue_type_t::HSA_QUEUE_TYPE_MULTI.0;
        let data = Arc::as_ptr(timeline).cast_mut().cast();
        // With the segment sizes unknown, the runtime allocates scratch memory when a packet needs
        // it.
        let (unknown, mut raw) = (u32::MAX, ptr::null_mut());
        // SAFETY: the callback's data outlives the queue, by the caller's promise.
        unsafe {
            call!(hsa.hsa_queue_create(
                gpu.handle(),
                size,
                kind,
                Some(on_error),
                data,
                unknown,
                unknown,
                &mut raw
            ))?;
        }
        // SAFETY: the call succeeded, so this is a queue, whose public fields never change.
        let (raw, queue) = unsafe { (NonNull::new_unchecked(raw), raw.read()) };
        Ok(Self {
            timeline: Arc::clone(timeline),
            raw,
            packets: queue.base_address.cast(),
            doorbell: queue.doorbell_signal,
            slots: vec![Slot::default(); queue.size as usize].into(),
            written: 0,
            retired: 0,
            kernargs: ManuallyDrop::new(kernargs),
            kernargs_size,
            kernargs_start: 0,
            kernargs_end: 0,
            marks: VecDeque::new(),
            barriers: VecDeque::new(),
            followed: Vec::new(),
        })
    }

    /// Destroys the queue, which stops any packets that are left on it.
    pub(super) fn destroy(self, hsa: &Started) -> Result<()> {
        // SAFETY: the queue is alive, and only this refers to it.
        unsafe { call!(hsa.hsa_queue_destroy(self.raw.as_ptr()))? };
        drop(ManuallyDrop::into_inner(self.kernargs));
        Ok(())
    }

    pub(super) fn size(&self) -> u64 {
        self.slots.len() as u64
    }

    pub(super) fn fields(&self) -> QueueFields {
        // SAFETY: a GPU's queue is an `amd_queue_t`. Compiled kernels read these same fields.
        let [shared_base, private_base] =
            unsafe { self.raw.byte_add(APERTURES).cast::<[u32; 2]>().read() };
        QueueFields {
            address: self.raw.as_ptr().addr() as u64,
            shared_base,
            private_base,
        }
    }

    /// The offset at which the next arguments would start. They never wrap around the end of the
    /// buffer.
    #[inline]
    fn place(&self, kernargs: Kernargs) -> u64 {
        let align = |position: u64, to: u64| (position + to - 1) & !(to - 1);
        let start = align(self.kernargs_end, kernargs.alignment as u64);
        match (start & (self.kernargs_size - 1)) + kernargs.bytes as u64 <= self.kernargs_size {
            true => start,
            false => align(start, self.kernargs_size),
        }
    }

    /// Whether `slots` packets and the kernel arguments `needs` fit.
    #[inline]
    pub(super) fn has_room(&mut self, hsa: &Started, slots: u64, needs: Kernargs) -> Result<bool> {
        let end = self.place(needs) + needs.bytes as u64;
        let fits = |ring: &Self| {
            ring.written + slots - ring.retired <= ring.size()
                && end - ring.kernargs_start <= ring.kernargs_size
        };
        if fits(self) {
            return Ok(true);
        }
        self.retire(hsa)?;
        Ok(fits(self))
    }

    /// Frees the slots of finished packets. The read index must have passed the slot and its kernel
    /// must have finished, in either order: a running kernel reads its arguments, and may read its
    /// packet.
    #[inline(never)]
    fn retire(&mut self, hsa: &Started) -> Result<()> {
        // SAFETY: the queue is alive.
        let read = unsafe { hsa.hsa_queue_load_read_index_scacquire(self.raw.as_ptr()) };
        let read = read.map_err(startup::missing)?.min(self.written);
        let reached = self.timeline.reached(hsa)?;
        while self.retired < read {
            let slot = self.slots[(self.retired & (self.size() - 1)) as usize];
            if slot.ticket > reached {
                break;
            }
            self.kernargs_start = slot.kernargs_end;
            self.retired += 1;
        }
        while self.marks.front().is_some_and(|it| it.0 <= reached) {
            self.marks.pop_front();
        }
        while self.barriers.front().is_some_and(|it| it.0 <= reached) {
            self.barriers.pop_front();
        }
        Ok(())
    }

    /// # Safety
    /// [`has_room`](Self::has_room) has just said that they fit.
    #[inline]
    pub(super) unsafe fn take_kernargs(&mut self, kernargs: Kernargs) -> &mut [u8] {
        let start = self.place(kernargs);
        self.kernargs_end = start + kernargs.bytes as u64;
        let offset = (start & (self.kernargs_size - 1)) as usize;
        // SAFETY: these bytes are host memory of ours, which no unfinished packet names.
        unsafe { self.kernargs.host_bytes(offset, kernargs.bytes).as_mut() }
    }

    /// Submits `first` and then `last`, with one doorbell. `last` decrements the queue's counter,
    /// and so `ticket` is reached when it finishes.
    ///
    /// # Safety
    /// There is room, the ticket is the newest, and the packets are sound to run. What they name
    /// lives until the ticket is reached.
    #[inline]
    pub(super) unsafe fn submit(
        &mut self,
        hsa: &Started,
        ticket: u64,
        first: &[Packet],
        last: Packet,
    ) -> Result<()> {
        let (start, mask) = (self.written, self.size() - 1);
        let end = start + first.len() as u64 + 1;
        // SAFETY: the queue is alive, and this is its only writer. The new slots are still invalid.
        unsafe { hsa.hsa_queue_store_write_index_screlease(self.raw.as_ptr(), end) }
            .map_err(startup::missing)?;
        self.written = end;
        let last = last.signalling(self.timeline.counter.as_raw());
        let packets = || (start..).zip(first.iter().chain([&last]));
        let kernargs_end = self.kernargs_end;
        for (index, packet) in packets() {
            let index = (index & mask) as usize;
            self.slots[index] = Slot {
                ticket,
                kernargs_end,
            };
            // SAFETY: the slot is free, and the GPU ignores the body while the header is invalid.
            unsafe { (&raw mut (*self.packets.add(index)).body).write(packet.body) };
        }
        // A ring in a GPU's memory is write-combined, and a release store does not order that.
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 has the instruction.
        unsafe {
            std::arch::x86_64::_mm_sfence();
        }
        for (index, packet) in packets() {
            // SAFETY: the slot is in the ring, and starts with its aligned head.
            let head =
                unsafe { AtomicU32::from_ptr(self.packets.add((index & mask) as usize).cast()) };
            head.store(packet.head, Ordering::Release);
        }
        // SAFETY: the doorbell lives with the queue. It takes the index of the last packet.
        unsafe { hsa.hsa_signal_store_screlease(self.doorbell, end as i64 - 1) }
            .map_err(startup::missing)
    }

    /// Decrements `signal` after the work so far, and gives the ticket.
    ///
    /// # Safety
    /// There is room for two packets. A packet has only one completion signal, so the first
    /// decrements `signal` and the second the queue's counter.
    pub(super) unsafe fn decrement(&mut self, hsa: &Started, signal: &Signal) -> Result<u64> {
        let (ticket, empty) = (self.timeline.issue(), Packet::barrier(&[]));
        signal
            .usage()
            .record(hsa, &self.timeline, Use::Write, ticket);
        // SAFETY: the caller's promise; and the signal now lives until the ticket.
        unsafe { self.submit(hsa, ticket, &[empty.signalling(signal.as_raw())], empty)? };
        Ok(ticket)
    }

    /// Returns a signal for another queue to wait on, and the ticket (`ticket` or a later one) at
    /// which it becomes 0. `None` if `ticket` is already reached, or if there is no room yet.
    pub(super) fn mark(&mut self, hsa: &Started, ticket: u64) -> Result<Option<(u64, Signal)>> {
        if let Some(mark) = self.marks.iter().find(|mark| mark.0 >= ticket) {
            return Ok(Some(mark.clone()));
        }
        // The signal of a reached ticket may have been dropped. A new one could be stuck behind a
        // later barrier, so do not make one.
        if self.timeline.has_reached(hsa, ticket)? || !self.has_room(hsa, SPARE, Kernargs::NONE)? {
            return Ok(None);
        }
        let signal = Signal::new(1)?;
        // SAFETY: there is room.
        let mark = (unsafe { self.decrement(hsa, &signal)? }, signal);
        self.marks.push_back(mark.clone());
        Ok(Some(mark))
    }

    /// Makes later packets wait until one of the signals is 0. Gives `false` if there is no room yet.
    pub(super) fn wait_for_any(&mut self, hsa: &Started, signals: &[&Signal]) -> Result<bool> {
        self.retire(hsa)?;
        if !self.has_room(hsa, 3 + SPARE, Kernargs::NONE)? {
            return Ok(false);
        }
        // Mark the work so far before adding the barrier. Another queue that needs that work must
        // not wait for this barrier too, because it may be the queue that will release it. If the
        // last packet is a barrier, no mark is needed, since no queue depends on a barrier itself.
        let newest = self.timeline.issued();
        if self.barriers.back().is_none_or(|it| it.0 != newest) {
            self.mark(hsa, newest)?;
        }
        let ticket = self.timeline.issue();
        for signal in signals {
            signal
                .usage()
                .record(hsa, &self.timeline, Use::Read, ticket);
        }
        let kept = signals.iter().map(|&signal| signal.clone()).collect();
        self.barriers.push_back((ticket, kept));
        let handles: Vec<_> = signals.iter().map(|signal| signal.as_raw()).collect();
        // SAFETY: there is room, and the signals now live until the ticket.
        unsafe { self.submit(hsa, ticket, &[], Packet::barrier(&handles))? };
        Ok(true)
    }

    /// Whether this queue already waits for `ticket` of `other`.
    pub(super) fn follows(&self, other: &Arc<Timeline>, ticket: u64) -> bool {
        (self.followed.iter()).any(|it| Arc::ptr_eq(&it.0, other) && it.1 >= ticket)
    }

    /// Records that this queue now waits for `point`, and forgets the entries that no longer
    /// matter.
    pub(super) fn note_following(&mut self, hsa: &Started, point: Point) {
        self.followed.retain(|(other, ticket)| {
            let is_older = Arc::ptr_eq(other, &point.0) && *ticket <= point.1;
            !is_older && !other.has_reached(hsa, *ticket).unwrap_or(false)
        });
        self.followed.push(point);
    }
}

/// `None` once the queue is destroyed.
pub(super) type SharedRing = Lock<Option<Ring>>;

/// The signals of the barrier that comes next after `reached`, if a barrier does.
fn next_barrier(ring: &SharedRing, reached: u64) -> Vec<Signal> {
    let ring = ring.lock();
    let mut barriers = ring.iter().flat_map(|ring| &ring.barriers);
    let found = barriers.find(|it| it.0 == reached + 1);
    found.map_or(Vec::new(), |(_, signals)| signals.clone())
}

impl Barriers for SharedRing {
    fn is_held(&self, hsa: &Started, reached: u64) -> Result<bool> {
        let signals = next_barrier(self, reached);
        (signals.iter()).try_fold(!signals.is_empty(), |held, it| {
            Ok(held && it.value(hsa)? != 0)
        })
    }

    fn awaited_failure(&self, hsa: &Started, reached: u64) -> Result<Option<Failure>> {
        let mut failure = None;
        for signal in next_barrier(self, reached) {
            failure = signal.usage().failed_write(hsa)?;
            if failure.is_none() {
                return Ok(None);
            }
        }
        let is_held = self.is_held(hsa, reached)?;
        Ok(failure.filter(|_| is_held))
    }
}
