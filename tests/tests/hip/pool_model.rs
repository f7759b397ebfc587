//! Random use of one pool from several threads, streams and graphs, with kernels delayed at random.
//!
//! Just before a buffer is dropped, some stream copies it away. If its memory were reused too
//! early, that copy would hold the next buffer's value.
//!
//! `ROCM_SAFE_MODEL_OPERATIONS` and `ROCM_SAFE_MODEL_SEED` choose a longer or another run.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;

use fastrand::Rng;
use harness::sim;
use rocm_safe::hip::{DeviceBuffer, Graph, MemoryPool, Stream};

use crate::support::*;

const THREADS: usize = 3;
/// Only the start of a buffer is written, which keeps the run short.
const HEAD: usize = 64;

struct World {
    pool: MemoryPool,
    streams: Vec<Stream>,
    /// The end of each live buffer, by its start.
    live: Mutex<BTreeMap<usize, usize>>,
}

impl World {
    fn claim(&self, buffer: &DeviceBuffer<u32>, stream: &Stream) -> usize {
        let start = buffer.device_ptr(stream).unwrap().addr();
        let (end, mut live) = (start + 4 * buffer.len(), self.live.lock().unwrap());
        let before = live.range(..end).next_back();
        assert!(before.is_none_or(|(_, &other)| other <= start), "overlap");
        live.insert(start, end);
        start
    }

    fn release(&self, start: usize) {
        self.live.lock().unwrap().remove(&start).unwrap();
    }
}

struct Worker<'a> {
    world: &'a World,
    random: Rng,
    /// This thread's alone, so that it can be captured and replaced.
    own: Stream,
    buffers: Vec<(DeviceBuffer<u32>, usize, u32)>,
    graphs: Vec<(Graph, usize)>,
    copies: DeviceBuffer<u32>,
    expected: Vec<u32>,
}

impl Worker<'_> {
    fn stream(&mut self) -> Stream {
        let index = self.random.usize(..=self.world.streams.len());
        self.world.streams.get(index).unwrap_or(&self.own).clone()
    }

    fn len(&mut self) -> usize {
        match self.random.usize(..10) {
            0 => self.random.usize(1 << 17..1 << 20),
            _ => HEAD * self.random.usize(1..5) + self.random.usize(..2),
        }
    }

    fn allocate(&mut self) {
        let (home, len, value) = (self.stream(), self.len(), self.random.u32(..));
        let mut buffer = self.world.pool.alloc(&home, len).unwrap();
        let start = self.world.claim(&buffer, &home);
        let writer = if self.random.u8(..4) == 0 {
            self.stream()
        } else {
            home
        };
        writer
            .fill(buffer.slice_mut(..HEAD).unwrap(), value)
            .unwrap();
        self.buffers.push((buffer, start, value));
    }

    fn copy_away(&mut self, stream: &Stream, buffer: &DeviceBuffer<u32>, value: u32) {
        let at = self.expected.len();
        let to = self.copies.slice_mut(at..at + HEAD).unwrap();
        stream.copy(buffer.slice(..HEAD).unwrap(), to).unwrap();
        self.expected.extend([value; HEAD]);
    }

    fn drop_buffer(&mut self) {
        let index = self.random.usize(..self.buffers.len());
        let ((buffer, start, value), stream) = (self.buffers.swap_remove(index), self.stream());
        self.copy_away(&stream, &buffer, value);
        self.world.release(start);
    }

    /// The graph keeps the memory of its temporary, though the buffer is dropped at once.
    fn capture(&mut self) {
        let (own, len, value) = (self.own.clone(), self.len(), self.random.u32(..));
        let capture = own.begin_capture().unwrap();
        let mut temporary = self.world.pool.alloc(&own, len).unwrap();
        let start = self.world.claim(&temporary, &own);
        own.fill(temporary.slice_mut(..HEAD).unwrap(), value)
            .unwrap();
        self.copy_away(&own, &temporary, value);
        drop(temporary);
        // A buffer from before the capture goes back to the pool during it.
        if let Some((_buffer, start, _)) = self.buffers.pop() {
            self.world.release(start);
        }
        self.graphs.push((capture.end().unwrap(), start));
    }

    fn replay_and_drop(&mut self) {
        if let Some((mut graph, start)) = self.graphs.pop() {
            // SAFETY: the graph has no kernel, and only this thread uses its buffers.
            unsafe { graph.launch(&self.stream()) }.unwrap();
            self.world.release(start);
        }
    }

    fn run(mut self, steps: usize) {
        for _ in 0..steps {
            match self.random.usize(..100) {
                0..3 => self.capture(),
                3..6 => self.replay_and_drop(),
                6..8 => self.own = gpu(0).create_stream().unwrap(),
                8 => self
                    .world
                    .pool
                    .trim_to(self.random.usize(..8 << 20))
                    .unwrap(),
                _ if self.random.usize(..8) < self.buffers.len() => self.drop_buffer(),
                _ => self.allocate(),
            }
        }
        while !self.buffers.is_empty() {
            self.drop_buffer();
        }
        while !self.graphs.is_empty() {
            self.replay_and_drop();
        }
        let copies = self.copies.slice(..self.expected.len()).unwrap();
        assert!(self.own.download(copies).unwrap() == self.expected);
    }
}

#[test]
fn blocks_never_overlap_are_not_reused_early_and_all_return() {
    let seed = setting("ROCM_SAFE_MODEL_SEED", 1) as u64;
    let steps = setting("ROCM_SAFE_MODEL_OPERATIONS", 900) / THREADS;
    simulated().run(|| {
        let [first, second, lent] = streams(gpu(0));
        // SAFETY: `lent` outlives every use, and is not captured.
        let borrowed = unsafe { Stream::borrow_raw(gpu(0), lent.as_raw()) };
        let world = World {
            pool: gpu(0).create_pool().unwrap(),
            streams: vec![first, second, borrowed],
            live: Mutex::default(),
        };
        sim::jitter(seed);
        let mut random = Rng::with_seed(seed);
        thread::scope(|scope| {
            for own in streams::<THREADS>(gpu(0)) {
                let worker = Worker {
                    world: &world,
                    random: random.fork(),
                    copies: own.alloc(steps * HEAD).unwrap(),
                    own,
                    buffers: Vec::new(),
                    graphs: Vec::new(),
                    expected: Vec::new(),
                };
                scope.spawn(move || worker.run(steps));
            }
        });
        let pool = &world.pool;
        eventually("the graphs are gone", || pool.used_bytes().unwrap() == 0);
        let (held, before) = (pool.reserved_bytes().unwrap(), sim::stats().bytes);
        pool.trim_to(0).unwrap();
        assert_eq!(pool.reserved_bytes().unwrap(), 0);
        assert!(held > 0 && sim::stats().bytes + held as u64 <= before);
    });
}
