//! Random work on 4 streams, 2 GPUs and 3 threads, against a model on the CPU.
//!
//! Buffers are ordinary, growable, another process's, or a module's variable that has two
//! buffers. Each GPU has a stream with a mask.
//!
//! `ROCM_SAFE_MODEL_OPERATIONS` and `ROCM_SAFE_MODEL_SEED` choose a longer or another run.

use std::io::{Read, Write};
use std::ops::Range;
use std::sync::{Mutex, RwLock};
use std::thread;

use fastrand::Rng;
use harness::sim;
use rocm_safe::hip::{
    Condition, Device, DeviceBuffer, DeviceView, DeviceViewMut, Function, Stream,
};
use rocm_safe::trace::Session;

use crate::growing::{PAGE, can_grow};
use crate::sharing::{Channel, LEGACY, can_share, two_processes};
use crate::support::*;

const THREADS: u64 = 3;
const SLOTS: usize = 8;

struct Tracked {
    buffer: DeviceBuffer<u32>,
    /// The elements before these are not used. In a growable buffer they nearly fill a piece.
    start: usize,
    model: Vec<u32>,
    is_opened: bool,
    /// A second buffer of the same variable. Reads go through it, and each write swaps the two.
    twin: Option<DeviceBuffer<u32>>,
}

impl Tracked {
    fn new(buffer: DeviceBuffer<u32>, start: usize, model: Vec<u32>) -> Self {
        Self {
            buffer,
            start,
            model,
            is_opened: false,
            twin: None,
        }
    }

    fn view(&self, part: &Range<usize>) -> DeviceView<'_, u32> {
        let range = self.start + part.start..self.start + part.end;
        self.twin
            .as_ref()
            .unwrap_or(&self.buffer)
            .slice(range)
            .unwrap()
    }

    fn view_mut(&mut self, part: &Range<usize>) -> DeviceViewMut<'_, u32> {
        let range = self.start + part.start..self.start + part.end;
        if let Some(twin) = &mut self.twin {
            std::mem::swap(twin, &mut self.buffer);
        }
        self.buffer.slice_mut(range).unwrap()
    }

    /// Adds `more` elements to a growable buffer, as far as there is room.
    fn grow(&mut self, stream: &Stream, more: usize, value: u32) {
        let len = (self.model.len() + more).min(self.buffer.capacity() - self.start);
        let part = self.model.len()..len;
        self.buffer.grow_to(self.start + len).unwrap();
        stream.fill(self.view_mut(&part), value).unwrap();
        self.model.resize(len, value);
    }
}

/// The process whose buffers we open. It keeps them all, so it lends only so many.
struct Lender<'a> {
    channel: &'a mut Channel,
    left: usize,
}

impl Lender<'_> {
    fn open(&mut self, device: Device) -> Option<DeviceBuffer<u32>> {
        self.left = self.left.checked_sub(1)?;
        self.channel.0.write_all(&[device.ordinal() as u8]).unwrap();
        // SAFETY: the lender keeps each buffer until the channel is closed, after the last run.
        Some(unsafe { device.open_buffer(&self.channel.receive()) }.unwrap())
    }

    fn serve(channel: &mut Channel) {
        let (mut kept, mut ordinal) = (Vec::new(), [0]);
        while channel.0.read_exact(&mut ordinal).is_ok() {
            let buffer = gpu(ordinal[0].into())
                .default_stream()
                .alloc::<u32>(PAGE)
                .unwrap();
            channel.send(buffer.share().unwrap());
            kept.push(buffer);
        }
    }
}

struct World<'a, 'b> {
    lender: &'a Mutex<Lender<'b>>,
    /// Two on each GPU.
    streams: Vec<Stream>,
    mix: [Function; 2],
    can_grow: bool,
    /// The locks are taken as a user's would be: only while work is enqueued.
    slots: [RwLock<Tracked>; SLOTS],
}

fn range(random: &mut Rng, within: usize, len: usize) -> Range<usize> {
    let start = random.usize(..=within - len);
    start..start + len
}

/// All of a buffer half of the time, else a part.
fn length(random: &mut Rng, most: usize) -> usize {
    if random.bool() {
        most
    } else {
        random.usize(1..=most)
    }
}

fn fresh(
    random: &mut Rng,
    streams: &[Stream],
    can_grow: bool,
    lender: &Mutex<Lender<'_>>,
) -> Tracked {
    let (stream, len) = (&streams[random.usize(..4)], random.usize(1..100));
    if can_grow && random.usize(..3) == 0 {
        // Addresses are used again, for pieces of other sizes.
        let first = PAGE * random.usize(1..4);
        let mut buffer = stream.alloc_growable(first + 100).unwrap();
        let (start, model) = (first - random.usize(1..50), Vec::new());
        buffer.grow_to(start).unwrap();
        let mut tracked = Tracked::new(buffer, start, model);
        tracked.grow(stream, len, random.u32(..));
        return tracked;
    }
    if random.usize(..3) == 0
        && let Some(mut buffer) = lender.lock().unwrap().open(stream.device())
    {
        stream.fill(&mut buffer, 1).unwrap();
        let tracked = Tracked::new(buffer, PAGE - len, vec![1; len]);
        return Tracked {
            is_opened: true,
            ..tracked
        };
    }
    let start = 0;
    if random.usize(..3) == 0 {
        let module = module(stream.device());
        let other = &streams[2 * stream.device().ordinal() + random.usize(..2)];
        let [buffer, twin] = [stream, other].map(|it| module.global(it, "table").unwrap());
        return Tracked {
            twin: Some(twin),
            ..Tracked::new(buffer, start, vec![0; 100])
        };
    }
    if random.bool() {
        let (buffer, model) = (stream.alloc_zeroed(len).unwrap(), vec![0; len]);
        return Tracked::new(buffer, start, model);
    }
    let model: Vec<u32> = (0..len).map(|_| random.u32(..)).collect();
    let buffer = stream.upload(&model).unwrap();
    Tracked::new(buffer, start, model)
}

impl World<'_, '_> {
    fn stream_of(&self, random: &mut Rng, tracked: &Tracked) -> &Stream {
        &self.streams[2 * tracked.buffer.device().ordinal() + random.usize(..2)]
    }

    fn step(&self, random: &mut Rng) {
        let slot = random.usize(..SLOTS);
        match random.usize(..100) {
            0..4 => {
                let new = fresh(random, &self.streams, self.can_grow, self.lender);
                let old = std::mem::replace(&mut *self.slots[slot].write().unwrap(), new);
                drop(old);
            }
            4..18 => self.check(random, &self.slots[slot].read().unwrap()),
            18..36 => self.write(random, &mut self.slots[slot].write().unwrap()),
            36..42 => {
                let mut tracked = self.slots[slot].write().unwrap();
                let stream = self.stream_of(random, &tracked);
                tracked.grow(stream, random.usize(1..30), random.u32(..));
            }
            45..47 => self.capture(random, &mut self.slots[slot].write().unwrap()),
            42..45 => self.signal(random, &mut self.slots[slot].write().unwrap()),
            _ => {
                let other = (slot + random.usize(1..SLOTS)) % SLOTS;
                // Locks are taken in the order of their slots.
                let early = (slot < other).then(|| self.slots[slot].read().unwrap());
                let mut to = self.slots[other].write().unwrap();
                let from = early.unwrap_or_else(|| self.slots[slot].read().unwrap());
                self.combine(random, &from, &mut to);
            }
        }
    }

    /// A write, a value that tells of it, and a second value behind a wait for the first.
    fn signal(&self, random: &mut Rng, tracked: &mut Tracked) {
        let (writer, waiter) = (
            self.stream_of(random, tracked),
            &self.streams[random.usize(..4)],
        );
        let (all, value) = (0..tracked.model.len(), random.u32(..));
        let semaphore = gpu(random.usize(..2)).create_semaphore(0).unwrap();
        tracked.model.fill(value);
        writer.fill(tracked.view_mut(&all), value).unwrap();
        let written = writer.record_event().unwrap();
        writer.write_value(&semaphore, 1).unwrap();
        waiter
            .wait_value(&semaphore, Condition::AtLeast(1))
            .unwrap();
        waiter.write_value(&semaphore, 2).unwrap();
        // Half of the time, the semaphore is dropped while its work is in flight.
        if random.bool() {
            waiter.synchronize().unwrap();
            assert_eq!(semaphore.load().unwrap(), 2);
            assert!(written.is_complete().unwrap());
        }
    }

    /// Captures a write, which no stream may get ahead of, and then replays it.
    fn capture(&self, random: &mut Rng, tracked: &mut Tracked) {
        // A graph that is dropped during another capture is freed too late for the count of calls.
        static ALONE: Mutex<()> = Mutex::new(());
        let _alone = ALONE.lock().unwrap();
        let len = length(random, tracked.model.len());
        let (part, value) = (range(random, tracked.model.len(), len), random.u32(..));
        let live = self.stream_of(random, tracked);
        let graph = live.device().capture(|captured| {
            captured.fill(tracked.view_mut(&part), value)?;
            invalid_state(live.download(tracked.view(&part)), "join_capture");
            let before = live.download(tracked.view(&(0..part.start)))?;
            assert_eq!(before, tracked.model[..part.start]);
            Ok(())
        });
        // SAFETY: the graph has no kernel, and this thread has the buffer's lock.
        unsafe { graph.unwrap().launch(self.stream_of(random, tracked)) }.unwrap();
        tracked.model[part].fill(value);
    }

    fn check(&self, random: &mut Rng, tracked: &Tracked) {
        let len = length(random, tracked.model.len());
        let part = range(random, tracked.model.len(), len);
        let (stream, view) = (self.stream_of(random, tracked), tracked.view(&part));
        let found = if random.usize(..4) == 0 {
            let pinned = gpu(random.usize(..2)).alloc_pinned(len).unwrap();
            stream
                .start_copy_to_host(view, pinned)
                .unwrap()
                .wait()
                .unwrap()
                .to_vec()
        } else {
            stream.download(view).unwrap()
        };
        assert_eq!(found, tracked.model[part]);
    }

    fn write(&self, random: &mut Rng, tracked: &mut Tracked) {
        let len = length(random, tracked.model.len());
        let part = range(random, tracked.model.len(), len);
        let (stream, value) = (self.stream_of(random, tracked), random.u32(..));
        tracked.model[part.clone()].fill(value);
        let (data, view) = (vec![value; len], tracked.view_mut(&part));
        match random.usize(..3) {
            0 => stream.copy_to_device(&data, view).unwrap(),
            _ => stream.fill(view, value).unwrap(),
        }
    }

    fn combine(&self, random: &mut Rng, from: &Tracked, to: &mut Tracked) {
        // Such a copy frees memory in the background, which the count of calls would miss.
        let has_variable = from.twin.is_some() || to.twin.is_some();
        if has_variable && from.buffer.device() != to.buffer.device() {
            return;
        }
        let len = length(random, from.model.len().min(to.model.len()));
        let source = range(random, from.model.len(), len);
        let target = range(random, to.model.len(), len);
        let owner = if random.bool() { from } else { &*to };
        let stream = self.stream_of(random, owner);
        // Only its own GPU's kernels can take another process's buffer.
        let is_beyond = |it: &Tracked| it.is_opened && it.buffer.device() != stream.device();
        let must_copy = is_beyond(from) || is_beyond(to);
        let input = from.view(&source);
        let out = to.view_mut(&target);
        if must_copy || random.bool() {
            stream.copy(input, out).unwrap();
            to.model[target].copy_from_slice(&from.model[source]);
            return;
        }
        let (mix, k) = (&self.mix[stream.device().ordinal()], random.u32(..));
        // SAFETY: the kernel reads and writes `len` elements.
        unsafe { mix.launch(stream, threads(len), (input, out, k, len as u32)) }.unwrap();
        for (out, input) in to.model[target].iter_mut().zip(&from.model[source]) {
            *out = out.wrapping_mul(3).wrapping_add(*input).wrapping_add(k);
        }
    }
}

fn run(seed: u64, operations: u64, lender: &Mutex<Lender<'_>>) {
    let mut random = Rng::with_seed(seed);
    let two = |device: Device| [device.create_stream(), device.create_stream_on(0..8)];
    let streams = [gpu(0), gpu(1)].into_iter().flat_map(two);
    let streams: Vec<Stream> = streams.map(Result::unwrap).collect();
    let can_grow = can_grow(&streams[0]);
    let world = World {
        slots: std::array::from_fn(|_| RwLock::new(fresh(&mut random, &streams, can_grow, lender))),
        mix: [0, 1].map(|ordinal| kernel(gpu(ordinal), "mix")),
        can_grow,
        lender,
        streams,
    };
    thread::scope(|scope| {
        for _ in 0..THREADS {
            let (world, mut random) = (&world, random.fork());
            scope.spawn(move || {
                (0..operations.div_ceil(THREADS)).for_each(|_| world.step(&mut random))
            });
        }
    });
    for slot in &world.slots {
        let tracked = slot.read().unwrap();
        let stream = world.stream_of(&mut random, &tracked);
        let all = tracked.view(&(0..tracked.model.len()));
        assert_eq!(stream.download(all).unwrap(), tracked.model);
    }
    // What is left to the worker thread would be missed by the count of calls.
    eventually("the semaphores are freed", || {
        let links = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
        let mut files = links.filter_map(|link| link.path().read_link().ok());
        !files.any(|file| file.to_string_lossy().starts_with("/memfd:rocm-safe"))
    });
    for stream in &world.streams {
        stream.synchronize().unwrap();
    }
}

#[test]
#[ignore = "slow"]
fn random_work_matches_the_model_and_leaks_nothing() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |text| text.trim().parse().unwrap());
    let seed = setting("ROCM_SAFE_MODEL_SEED", 1);
    let operations = setting("ROCM_SAFE_MODEL_OPERATIONS", 1000);
    let model = |channel: &mut Channel| {
        let left = if can_share() { 1500 } else { 0 };
        let lender = &Mutex::new(Lender { channel, left });
        gpu(0).enable_peer_access(gpu(1)).unwrap();
        gpu(1).enable_peer_access(gpu(0)).unwrap();
        sim::jitter(seed);
        // HIP keeps some memory for good after its first use of each path.
        run(seed + 1, 3000, lender);
        let before = sim::stats().allocations;
        let session = Session::start_with_capacity("hip_api", 40 * operations as usize + 1000);
        run(seed, operations, lender);
        let trace = session.unwrap().stop().unwrap();

        assert_eq!(trace.dropped(), 0);
        let calls = |names: &str| {
            trace
                .records()
                .iter()
                .filter(|call| names.split(' ').any(|name| call.name() == name))
                .count()
        };
        let virtual_memory = [
            ("hipMemCreate", "hipMemRelease"),
            ("hipMemMap", "hipMemUnmap"),
        ];
        let can_grow = can_grow(&gpu(0).default_stream());
        let pairs = [
            (
                "hipMalloc hipIpcOpenMemHandle",
                "hipFree hipIpcCloseMemHandle",
            ),
            ("hipHostMalloc", "hipHostFree"),
            ("hipHostRegister", "hipHostUnregister"),
            (
                "hipStreamCreateWithPriority hipExtStreamCreateWithCUMask",
                "hipStreamDestroy",
            ),
            ("hipEventCreateWithFlags", "hipEventDestroy"),
            ("hipModuleLoadData", "hipModuleUnload"),
        ];
        for (create, destroy) in pairs
            .into_iter()
            .chain(virtual_memory.into_iter().filter(|_| can_grow))
        {
            println!("{create}: {}", calls(create));
            assert!(calls(create) > 0);
            assert_eq!(calls(create), calls(destroy), "{create} leaked");
        }
        // The driver agrees, but for the few pools that HIP grows as it goes.
        let after = sim::stats().allocations;
        assert!(after <= before + 16, "{before} allocations became {after}");
    };
    simulated()
        .env(LEGACY, "1")
        .run(|| two_processes(model, Lender::serve));
}
