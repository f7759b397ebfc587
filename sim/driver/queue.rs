//! HSA's hardware queues, whose packet format is called AQL. Each has a thread that runs its
//! packets in order.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::gpu::{Dispatch, Processor, ticks};
use crate::memory::Buffer;
use crate::pages::{Access, Fault, Tlb};
use crate::topology::Gpu;
use crate::{Errno, control, counters, events, fatal, lock, topology};

const COMPUTE_AQL: u32 = 2;
/// The number of doorbells on a GPU. Each queue has one, a 64-bit word.
const DOORBELLS: u32 = 1024;

const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const KERNEL_DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
const VENDOR_PM4: u8 = 1;
const VENDOR_BARRIER_VALUE: u8 = 2;

// Offsets in `amd_signal_t`.
const SIGNAL_VALUE: u64 = 8;
const SIGNAL_MAILBOX: u64 = 16;
const SIGNAL_EVENT: u64 = 24;
const SIGNAL_START: u64 = 32;
const SIGNAL_END: u64 = 40;
// Offsets in `amd_queue_t`.
const WRITE_INDEX: u64 = 56;
const READ_INDEX: u64 = 128;

/// Offsets in `kfd_context_save_area_header`: where the runtime wants a queue's errors.
const ERROR_PAYLOAD: u64 = 24;
const ERROR_EVENT: u64 = 32;
/// The bit of `EC_QUEUE_WAVE_TRAP`.
const WAVE_TRAP: u64 = 1 << 1;
/// With this variable set to `1`, a trap stops its queue and not the process.
const REPORT_TRAPS: &str = "ROCM_SIM_REPORT_TRAPS";

/// What other threads tell a queue.
#[derive(Default)]
struct Flags {
    destroyed: AtomicBool,
    cooperative: AtomicBool,
}

struct Server {
    flags: Arc<Flags>,
    thread: JoinHandle<()>,
    gpu: &'static Gpu,
    /// The address of its `amd_queue_t`.
    address: u64,
}

static QUEUES: Mutex<BTreeMap<u32, Server>> = Mutex::new(BTreeMap::new());
static DOORBELL_PAGES: Mutex<BTreeMap<u32, &Buffer>> = Mutex::new(BTreeMap::new());

/// The start of `kfd_ioctl_create_queue_args`.
#[repr(C)]
pub struct Request {
    ring: u64,
    write_index: u64,
    read_index: u64,
    doorbell_offset: u64,
    ring_bytes: u32,
    gpu_id: u32,
    kind: u32,
    percentage: u32,
    priority: u32,
    id: u32,
    end_of_pipe: [u64; 2],
    save_area: u64,
}

pub fn create(request: &mut Request) -> Result<(), Errno> {
    let gpu = topology::gpu(request.gpu_id)?;
    if request.kind != COMPUTE_AQL {
        return Err(libc::EINVAL);
    }
    let mut queues = lock(&QUEUES);
    let id = (0..DOORBELLS)
        .find(|id| !queues.contains_key(id))
        .ok_or(libc::ENOMEM)?;
    let page = *lock(&DOORBELL_PAGES).entry(gpu.id).or_insert_with(|| {
        let page = Buffer::new(u64::from(DOORBELLS) * 8, None);
        Box::leak(Box::new(
            page.unwrap_or_else(|_| fatal("no memory for doorbells")),
        ))
    });
    // SAFETY: the page is never freed, and has a word for each id.
    let doorbell = unsafe { AtomicU64::from_ptr((page.host as *mut u64).add(id as usize)) };
    doorbell.store(u64::MAX, Relaxed);
    let flags = Arc::new(Flags::default());
    let mut queue = Queue {
        ring: request.ring,
        slots: u64::from(request.ring_bytes / 64),
        read_index: request.read_index,
        save_area: request.save_area,
        doorbell,
        flags: Arc::clone(&flags),
        memory: Tlb::new(gpu),
    };
    let serve = move || {
        let outcome = queue.serve().or_else(|fault| queue.report(fault));
        outcome.unwrap_or_else(|fault| fatal(fault));
    };
    let thread = thread::Builder::new()
        .name(format!("sim-queue-{id}"))
        .spawn(serve);
    let server = Server {
        flags,
        thread: thread.or(Err(libc::ENOMEM))?,
        gpu,
        address: request.read_index - READ_INDEX,
    };
    queues.insert(id, server);
    request.id = id;
    request.doorbell_offset = page.offset.unwrap_or(0) + u64::from(id) * 8;
    Ok(())
}

pub fn destroy(id: u32) -> Result<(), Errno> {
    // Hold the lock until the thread has ended, so that no new queue gets this id and its doorbell.
    let mut queues = lock(&QUEUES);
    let Server { flags, thread, .. } = queues.remove(&id).ok_or(libc::EINVAL)?;
    flags.destroyed.store(true, Relaxed);
    thread.thread().unpark();
    thread.join().or(Err(libc::EIO))
}

/// Marks a queue as cooperative. HSA allocates grid barriers (GWS) only for the queue to which HIP
/// sends cooperative launches.
pub fn set_grid_barriers([id, count]: [u32; 2]) -> Result<(), Errno> {
    let queues = lock(&QUEUES);
    let Server { flags, .. } = queues.get(&id).ok_or(libc::EINVAL)?;
    flags.cooperative.store(count != 0, Release);
    Ok(())
}

/// The address of each queue that has unfinished packets, and their indices.
pub fn backlog() -> Vec<(u64, Range<u64>)> {
    let unfinished = |server: &Server| {
        let mut memory = Tlb::new(server.gpu);
        let mut index = |offset: u64| {
            let word = memory.word(server.address + offset, Access::Read);
            word.ok().map(|word| word.load(Acquire))
        };
        let packets = index(READ_INDEX)?..index(WRITE_INDEX)?;
        (!packets.is_empty()).then_some((server.address, packets))
    };
    lock(&QUEUES).values().filter_map(unfinished).collect()
}

struct Queue {
    ring: u64,
    slots: u64,
    read_index: u64,
    save_area: u64,
    doorbell: &'static AtomicU64,
    flags: Arc<Flags>,
    memory: Tlb,
}

impl Queue {
    fn serve(&mut self) -> Result<(), Fault> {
        let mut processor = Processor::new(self.memory.gpu);
        for index in 0.. {
            let address = self.ring + index % self.slots * 64;
            if !self.await_packet(index, address)? {
                break;
            }
            let packet: [u64; 8] = self.memory.read(address)?;
            let start = self.run(&mut processor, packet, address, index)?;
            if self.flags.destroyed.load(Relaxed) {
                break;
            }
            let header = self.memory.word(address, Access::Write)?;
            header.store(packet[0] & !0xffff | u64::from(INVALID), Release);
            self.memory
                .word(self.read_index, Access::Write)?
                .store(index + 1, Release);
            self.complete(packet[7], start)?;
        }
        Ok(())
    }

    /// If [`REPORT_TRAPS`] is set, reports a trap to the runtime as KFD does. Returns any other
    /// fault.
    fn report(&mut self, fault: Fault) -> Result<(), Fault> {
        let is_wanted = std::env::var(REPORT_TRAPS).is_ok_and(|value| value.trim() == "1");
        if !is_wanted || !fault.to_string().starts_with("the kernel trapped") {
            return Err(fault);
        }
        eprintln!("rocm-sim: {fault}");
        // SAFETY: the runtime keeps the area and the signal that it names until the queue is
        // destroyed, which waits for this thread. Both are the host's addresses.
        let event = unsafe {
            let payload = *((self.save_area + ERROR_PAYLOAD) as *const *mut u64);
            AtomicU64::from_ptr(payload).fetch_or(WAVE_TRAP, SeqCst);
            *((self.save_area + ERROR_EVENT) as *const u32)
        };
        let _ = events::set(event);
        Ok(())
    }

    /// Polls `ready` with a growing delay, because ringing a doorbell or changing a signal is a
    /// plain store that wakes no thread. Returns false if the queue was destroyed first.
    fn wait(
        &mut self,
        mut ready: impl FnMut(&mut Tlb) -> Result<bool, Fault>,
    ) -> Result<bool, Fault> {
        let start = Instant::now();
        while !self.flags.destroyed.load(Relaxed) {
            if ready(&mut self.memory)? {
                return Ok(true);
            }
            let waited = start.elapsed();
            if waited < Duration::from_micros(30) {
                std::hint::spin_loop();
            } else {
                self.memory.flush();
                thread::park_timeout((waited / 4).min(Duration::from_millis(2)));
            }
        }
        Ok(false)
    }

    fn await_packet(&mut self, index: u64, address: u64) -> Result<bool, Fault> {
        let doorbell = self.doorbell;
        let mut written = None;
        self.wait(|memory| {
            if memory.word(address, Access::Read)?.load(Acquire) as u8 == INVALID {
                return Ok(false);
            }
            // The doorbell says that the packet is complete. But threads that share a queue can
            // ring it out of order, so that a lower index overwrites a higher one. So a packet
            // whose header has been valid for 20 ms is accepted too.
            let rung = doorbell.load(Acquire).wrapping_add(1) > index;
            Ok(rung
                || written.get_or_insert_with(Instant::now).elapsed() > Duration::from_millis(20))
        })
    }

    /// Runs a packet, and gives the time at which it started.
    fn run(
        &mut self,
        processor: &mut Processor,
        packet: [u64; 8],
        address: u64,
        index: u64,
    ) -> Result<u64, Fault> {
        let value = |memory: &mut Tlb, signal: u64| {
            memory
                .word(signal + SIGNAL_VALUE, Access::Read)
                .map(|value| value.load(Acquire))
        };
        let dependencies = || packet[1..6].iter().copied().filter(|&signal| signal != 0);
        let [kind, _, format, ..] = packet[0].to_le_bytes();
        match (kind, format) {
            (KERNEL_DISPATCH, _) => {
                let hold = control::before_dispatch();
                if self.wait(|_| Ok(hold.is_none_or(control::is_released)))? {
                    let start = ticks();
                    let dispatch = Dispatch {
                        address,
                        index,
                        queue: self.read_index - READ_INDEX,
                        cooperative: self.flags.cooperative.load(Acquire),
                    };
                    processor.run(&dispatch, &self.flags.destroyed)?;
                    return Ok(start);
                }
            }
            (BARRIER_AND, _) => {
                for signal in dependencies() {
                    self.wait(|memory| Ok(value(memory, signal)? == 0))?;
                }
            }
            (BARRIER_OR, _) => {
                self.wait(|memory| {
                    dependencies()
                        .try_fold(false, |any, signal| Ok(any || value(memory, signal)? == 0))
                })?;
            }
            (VENDOR, VENDOR_BARRIER_VALUE) if packet[1] != 0 => {
                let [_, signal, reference, mask, condition, ..] = packet;
                self.wait(|memory| {
                    let order = ((value(memory, signal)? & mask) as i64).cmp(&(reference as i64));
                    Ok([order.is_eq(), order.is_ne(), order.is_lt(), order.is_ge()]
                        [condition as usize & 3])
                })?;
            }
            (VENDOR, VENDOR_BARRIER_VALUE) => {}
            (VENDOR, VENDOR_PM4) => counters::pm4::run(&mut self.memory, address)?,
            _ => return Err(format!("unknown packet {packet:#x?}").into()),
        }
        Ok(ticks())
    }

    fn complete(&mut self, signal: u64, start: u64) -> Result<(), Fault> {
        if signal == 0 {
            return Ok(());
        }
        // The host may destroy the signal as soon as its value changes.
        let mailbox: u64 = self.memory.read(signal + SIGNAL_MAILBOX)?;
        let event: u32 = self.memory.read(signal + SIGNAL_EVENT)?;
        self.memory
            .word(signal + SIGNAL_START, Access::Write)?
            .store(start, Relaxed);
        self.memory
            .word(signal + SIGNAL_END, Access::Write)?
            .store(ticks(), Relaxed);
        self.memory
            .word(signal + SIGNAL_VALUE, Access::Write)?
            .fetch_sub(1, SeqCst);
        if mailbox != 0 {
            let _ = events::set(event);
        }
        Ok(())
    }
}
