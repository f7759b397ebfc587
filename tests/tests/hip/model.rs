//! Random work on 4 streams, 2 GPUs and 3 threads, against a model on the CPU.
//!
//! `ROCM_SAFE_MODEL_OPERATIONS` and `ROCM_SAFE_MODEL_SEED` choose a longer or another run.

use std::ops::Range;
use std::sync::RwLock;
use std::thread;

use fastrand::Rng;
use harness::sim;
use rocm_safe::hip::{DeviceBuffer, Function, Stream};
use rocm_safe::trace::Session;

use crate::support::*;

const THREADS: u64 = 3;
const SLOTS: usize = 8;

struct Tracked {
    buffer: DeviceBuffer<u32>,
    model: Vec<u32>,
}

struct World {
    /// Two on each GPU.
    streams: Vec<Stream>,
    mix: [Function; 2],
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

fn fresh(random: &mut Rng, streams: &[Stream]) -> Tracked {
    let (stream, len) = (&streams[random.usize(..4)], random.usize(1..100));
    if random.bool() {
        let (buffer, model) = (stream.alloc_zeroed(len).unwrap(), vec![0; len]);
        return Tracked { buffer, model };
    }
    let model: Vec<u32> = (0..len).map(|_| random.u32(..)).collect();
    let buffer = stream.upload(&model).unwrap();
    Tracked { buffer, model }
}

impl World {
    fn stream_of(&self, random: &mut Rng, tracked: &Tracked) -> &Stream {
        &self.streams[2 * tracked.buffer.device().ordinal() + random.usize(..2)]
    }

    fn step(&self, random: &mut Rng) {
        let slot = random.usize(..SLOTS);
        match random.usize(..100) {
            0..4 => {
                let new = fresh(random, &self.streams);
                let old = std::mem::replace(&mut *self.slots[slot].write().unwrap(), new);
                drop(old);
            }
            4..18 => self.check(random, &self.slots[slot].read().unwrap()),
            18..36 => self.write(random, &mut self.slots[slot].write().unwrap()),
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

    fn check(&self, random: &mut Rng, tracked: &Tracked) {
        let len = length(random, tracked.model.len());
        let part = range(random, tracked.model.len(), len);
        let (stream, view) = (
            self.stream_of(random, tracked),
            tracked.buffer.slice(part.clone()).unwrap(),
        );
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
        let view = tracked.buffer.slice_mut(part.clone()).unwrap();
        match random.usize(..3) {
            0 => stream.copy_to_device(&tracked.model[part], view).unwrap(),
            _ => stream.fill(view, value).unwrap(),
        }
    }

    fn combine(&self, random: &mut Rng, from: &Tracked, to: &mut Tracked) {
        let len = length(random, from.model.len().min(to.model.len()));
        let source = range(random, from.model.len(), len);
        let target = range(random, to.model.len(), len);
        let owner = if random.bool() { from } else { &*to };
        let stream = self.stream_of(random, owner);
        let input = from.buffer.slice(source.clone()).unwrap();
        let out = to.buffer.slice_mut(target.clone()).unwrap();
        if random.bool() {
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

fn run(seed: u64, operations: u64) {
    let mut random = Rng::with_seed(seed);
    let streams = [streams::<2>(gpu(0)), streams(gpu(1))].concat();
    let world = World {
        slots: std::array::from_fn(|_| RwLock::new(fresh(&mut random, &streams))),
        mix: [0, 1].map(|ordinal| kernel(gpu(ordinal), "mix")),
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
        assert_eq!(stream.download(&tracked.buffer).unwrap(), tracked.model);
    }
}

#[test]
fn random_work_matches_the_model_and_leaks_nothing() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |text| text.trim().parse().unwrap());
    let seed = setting("ROCM_SAFE_MODEL_SEED", 1);
    let operations = setting("ROCM_SAFE_MODEL_OPERATIONS", 1000);
    simulated().run(|| {
        gpu(0).enable_peer_access(gpu(1)).unwrap();
        gpu(1).enable_peer_access(gpu(0)).unwrap();
        sim::jitter(seed);
        // HIP keeps some memory for good after its first use of each path.
        run(seed + 1, 300);
        let before = sim::stats().allocations;
        let session = Session::start_with_capacity("hip_api", 20 * operations as usize + 1000);
        run(seed, operations);
        let trace = session.unwrap().stop().unwrap();

        assert_eq!(trace.dropped(), 0);
        let calls = |name| {
            trace
                .records()
                .iter()
                .filter(|call| call.name() == name)
                .count()
        };
        for (create, destroy) in [
            ("hipMalloc", "hipFree"),
            ("hipHostMalloc", "hipHostFree"),
            ("hipStreamCreateWithPriority", "hipStreamDestroy"),
            ("hipEventCreateWithFlags", "hipEventDestroy"),
            ("hipModuleLoadData", "hipModuleUnload"),
        ] {
            println!("{create}: {}", calls(create));
            assert!(calls(create) > 0);
            assert_eq!(calls(create), calls(destroy), "{create} leaked");
        }
        // The driver agrees, but for the few pools that HIP grows as it goes.
        let after = sim::stats().allocations;
        assert!(after <= before + 16, "{before} allocations became {after}");
    });
}
