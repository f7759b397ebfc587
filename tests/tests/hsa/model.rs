//! Random work on several queues, GPUs and threads gives what it would give one step at a time.
//!
//! `ROCM_SAFE_MODEL_OPERATIONS` and `ROCM_SAFE_MODEL_SEED` set its length and its seed.

use std::thread;

use fastrand::Rng;
use rocm_safe::hsa::{self, Agent, Batch, Buffer, LaunchConfig, Signal};

use crate::support::*;

const LEN: usize = 8;
const BUFFERS: usize = 5;
const THREADS: u64 = 3;

/// A buffer, and what it should hold.
struct Tracked(Buffer<u32>, Vec<u32>);

/// A dispatch of a batch: its input, its output and its salt.
type Step = (usize, usize, u32);

struct Model<'a> {
    rng: Rng,
    gpus: &'a [Agent],
    /// The first three are shared between the threads. The last is this thread's own.
    mixers: Vec<Mixer>,
    /// Read by every thread.
    constant: &'a Tracked,
    buffers: Vec<Tracked>,
    batch: Option<(Batch, Vec<Step>)>,
}

fn random_buffer(rng: &mut Rng, gpus: &[Agent]) -> Tracked {
    let gpu = &gpus[rng.usize(..gpus.len())];
    let pool = if rng.u8(..3) == 0 {
        gpu.host_pool()
    } else {
        gpu.local_pool()
    };
    let values: Vec<u32> = (0..LEN).map(|_| rng.u32(..)).collect();
    let buffer = pool.unwrap().upload(&values).unwrap();
    gpus.iter()
        .for_each(|gpu| buffer.grant_access(gpu).unwrap());
    Tracked(buffer, values)
}

fn apply(input: &[u32], out: &mut [u32], salt: u32) {
    for (out, &input) in out.iter_mut().zip(input) {
        *out = mixed(input, *out, salt);
    }
}

impl Model<'_> {
    fn random_step(&mut self) -> Step {
        let from = self.rng.usize(..BUFFERS);
        let to = (from + self.rng.usize(1..BUFFERS)) % BUFFERS;
        (from, to, self.rng.u32(..))
    }

    fn step(&mut self) {
        let (from, to, salt) = self.random_step();
        let [mixer, other] = [(); 2].map(|()| self.mixers[self.rng.usize(..4)].clone());
        let [input, out] = self.buffers.get_disjoint_mut([from, to]).unwrap();
        let (start, len) = (self.rng.usize(..LEN / 2), self.rng.usize(..=LEN / 2));
        let part = start..start + len;
        match self.rng.u8(..100) {
            0..40 => {
                mixer.mix(&input.0, &mut out.0, salt).unwrap();
                apply(&input.1, &mut out.1, salt);
            }
            40..50 => {
                let source = self.constant.0.slice(..len).unwrap();
                let arguments = (
                    source,
                    out.0.slice_mut(part.clone()).unwrap(),
                    salt,
                    len as u32,
                );
                let config = LaunchConfig::new(1, 64);
                // SAFETY: the kernel takes these types, and both views have `len` elements.
                unsafe { mixer.queue.dispatch(&mixer.function, config, arguments) }.unwrap();
                apply(&self.constant.1, &mut out.1[part], salt);
            }
            50..58 => {
                let source = input.0.slice(..len).unwrap();
                hsa::copy(source, out.0.slice_mut(part.clone()).unwrap()).unwrap();
                out.1[part].copy_from_slice(&input.1[..len]);
            }
            58..62 => {
                out.1[part.clone()].fill(salt);
                hsa::copy_from_host(&out.1[part.clone()], out.0.slice_mut(part).unwrap()).unwrap();
            }
            62..66 if !out.0.pool().owner().is_gpu() => {
                let mut slice = out.0.host_slice_mut().unwrap();
                assert_eq!(*slice, out.1);
                (slice[start], out.1[start]) = (salt, salt);
            }
            62..72 => assert_eq!(input.0.to_vec().unwrap(), input.1),
            72..75 => {
                *out = random_buffer(&mut self.rng, self.gpus);
                self.batch = None;
            }
            75..80 => {
                let signal = Signal::new(1).unwrap();
                mixer.queue.decrement(&signal).unwrap();
                other.queue.wait_for(&signal).unwrap();
            }
            80 => self.mixers[3].queue = self.mixers[3].queue.agent().create_queue(64).unwrap(),
            81..83 => pollster::block_on(&mixer.queue).unwrap(),
            83..87 => self.prepare_batch(&mixer),
            _ => self.submit_batch(),
        }
    }

    fn prepare_batch(&mut self, mixer: &Mixer) {
        let steps: Vec<_> = (0..self.rng.u8(..30)).map(|_| self.random_step()).collect();
        let (mut batch, config) = (mixer.queue.create_batch(), LaunchConfig::new(1, 64));
        for &(from, to, salt) in &steps {
            let [input, out] = self.buffers.get_disjoint_mut([from, to]).unwrap();
            let arguments = (&input.0, &mut out.0, salt, LEN as u32);
            batch.push(&mixer.function, config, arguments).unwrap();
        }
        self.batch = Some((batch, steps));
    }

    fn submit_batch(&mut self) {
        let Some((batch, steps)) = &self.batch else {
            return;
        };
        // SAFETY: the kernel takes those types, and every buffer has `LEN` elements.
        unsafe { batch.submit() }.unwrap();
        for &(from, to, salt) in steps {
            let [input, out] = self.buffers.get_disjoint_mut([from, to]).unwrap();
            apply(&input.1, &mut out.1, salt);
        }
    }
}

#[test]
fn random_work_gives_what_a_sequential_model_gives() {
    simulated().run(|| {
        let seed = setting("ROCM_SAFE_MODEL_SEED", 1);
        let operations = setting("ROCM_SAFE_MODEL_OPERATIONS", 1500);
        let gpus = &hsa::gpus().unwrap();
        let shared = &[0, 0, 1].map(|index| Mixer::new(&gpus[index]));
        let constant = &random_buffer(&mut Rng::with_seed(seed), gpus);
        harness::sim::jitter(seed);
        let run = move |number: u64| {
            let mut rng = Rng::with_seed(seed * THREADS + number);
            let mut model = Model {
                buffers: (0..BUFFERS)
                    .map(|_| random_buffer(&mut rng, gpus))
                    .collect(),
                mixers: [&shared[..], &[Mixer::new(&gpus[1])]].concat(),
                rng,
                gpus,
                constant,
                batch: None,
            };
            (0..operations / THREADS).for_each(|_| model.step());
            for Tracked(buffer, expected) in &model.buffers {
                assert_eq!(&buffer.to_vec().unwrap(), expected);
            }
        };
        thread::scope(|scope| (0..THREADS).for_each(|number| _ = scope.spawn(move || run(number))));
    });
}
