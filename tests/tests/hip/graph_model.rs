//! Random updates, replays and cooperative launches on 3 threads, against a model on the CPU.
//!
//! `ROCM_SAFE_MODEL_OPERATIONS` and `ROCM_SAFE_MODEL_SEED` choose a longer or another run.

use std::ops::Range;
use std::thread;

use fastrand::Rng;
use harness::sim;
use rocm_safe::hip::{
    DeviceBuffer, DeviceView, DeviceViewMut, Function, Graph, GraphNode, ManagedBuffer, Rectangle,
    Stream,
};

use crate::support::*;

const THREADS: usize = 3;
const SLOTS: usize = 5;
const LEN: usize = 48;

enum Buffer {
    Device(DeviceBuffer<u32>),
    Managed(ManagedBuffer<u32>),
}

impl Buffer {
    fn part(&self, range: Range<usize>) -> DeviceView<'_, u32> {
        match self {
            Self::Device(buffer) => buffer.slice(range).unwrap(),
            Self::Managed(buffer) => buffer.view().slice(range).unwrap(),
        }
    }

    fn part_mut(&mut self, range: Range<usize>) -> DeviceViewMut<'_, u32> {
        match self {
            Self::Device(buffer) => buffer.slice_mut(range).unwrap(),
            Self::Managed(buffer) => {
                let (head, _) = buffer.view_mut().split_at_mut(range.end).unwrap();
                head.split_at_mut(range.start).unwrap().1
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Mix,
    Fill,
    Copy,
    /// Two rows of one element, which lie two apart.
    Column,
}

/// A part of a buffer.
#[derive(Clone)]
struct Part {
    slot: usize,
    /// Its index in `World::models`, which outlasts the buffer's place in a slot.
    model: usize,
    range: Range<usize>,
}

struct Step {
    kind: Kind,
    from: Part,
    to: Part,
    value: u32,
}

struct World<'a> {
    random: Rng,
    mix: &'a Function,
    /// The last one is only captured, so that an update does not wait for the replays.
    streams: [Stream; 3],
    slots: Vec<(Buffer, usize)>,
    models: Vec<Vec<u32>>,
    graph: Graph,
    steps: Vec<Step>,
    in_place: usize,
}

impl Step {
    fn model(&self, models: &mut [Vec<u32>]) {
        let from = models[self.from.model][self.from.range.clone()].to_vec();
        let to = &mut models[self.to.model][self.to.range.clone()];
        for (index, (to, from)) in to.iter_mut().zip(from).enumerate() {
            *to = match self.kind {
                Kind::Mix => (to.wrapping_mul(3).wrapping_add(from)).wrapping_add(self.value),
                Kind::Fill => self.value,
                Kind::Column if index == 1 => *to,
                Kind::Copy | Kind::Column => from,
            };
        }
    }

    fn views<'a>(
        &self,
        slots: &'a mut [(Buffer, usize)],
    ) -> (DeviceView<'a, u32>, DeviceViewMut<'a, u32>) {
        let [from, to] = (slots.get_disjoint_mut([self.from.slot, self.to.slot])).unwrap();
        let (source, target) = (self.from.range.clone(), self.to.range.clone());
        (from.0.part(source), to.0.part_mut(target))
    }
}

impl World<'_> {
    fn stream(&mut self) -> Stream {
        self.streams[self.random.usize(..2)].clone()
    }

    fn fresh(&mut self) -> (Buffer, usize) {
        let stream = self.stream();
        let model: Vec<u32> = (0..LEN).map(|_| self.random.u32(..)).collect();
        let mut buffer = match self.random.usize(..8) {
            0 => Buffer::Managed(stream.alloc_managed(LEN).unwrap()),
            _ => Buffer::Device(stream.alloc(LEN).unwrap()),
        };
        (stream.copy_to_device(&model, buffer.part_mut(0..LEN))).unwrap();
        self.models.push(model);
        (buffer, self.models.len() - 1)
    }

    fn invent(&mut self, kind: Kind) -> Step {
        let len = match kind {
            Kind::Column => 3,
            _ if self.random.bool() => LEN,
            _ => self.random.usize(1..=LEN),
        };
        let first = self.random.usize(..SLOTS);
        let [from, to] = [first, (first + self.random.usize(1..SLOTS)) % SLOTS].map(|slot| {
            let start = self.random.usize(..=LEN - len);
            let (model, range) = (self.slots[slot].1, start..start + len);
            Part { slot, model, range }
        });
        let value = self.random.u32(..);
        Step {
            kind,
            from,
            to,
            value,
        }
    }

    fn any_kind(&mut self) -> Kind {
        [Kind::Mix, Kind::Mix, Kind::Fill, Kind::Copy, Kind::Column][self.random.usize(..5)]
    }

    fn enqueue(&mut self, stream: &Stream, step: &Step, cooperative: bool) {
        let (from, to) = step.views(&mut self.slots);
        let (config, n) = (threads(to.len()), to.len() as u32);
        let column = (Rectangle::new(1, 2).with_source_pitch(2)).with_destination_pitch(2);
        // SAFETY: the kernel reads and writes `n` elements.
        unsafe {
            match step.kind {
                Kind::Mix if cooperative => {
                    (self.mix).launch_cooperative(stream, config, (from, to, step.value, n))
                }
                Kind::Mix => self.mix.launch(stream, config, (from, to, step.value, n)),
                Kind::Fill => stream.fill(to, step.value),
                Kind::Copy => stream.copy(from, to),
                Kind::Column => stream.copy_2d(from, to, column),
            }
        }
        .unwrap();
    }

    fn update(&mut self) {
        let mut kinds: Vec<_> = self.steps.iter().map(|step| step.kind).collect();
        match self.random.usize(..6) {
            _ if kinds.is_empty() => kinds.push(Kind::Mix),
            0 => {
                kinds = (0..self.random.usize(1..5))
                    .map(|_| self.any_kind())
                    .collect()
            }
            1 => kinds[0] = self.any_kind(),
            _ => {}
        }
        let steps: Vec<_> = kinds.into_iter().map(|kind| self.invent(kind)).collect();
        let stream = self.streams[2].clone();
        let capture = stream.begin_capture().unwrap();
        (steps.iter()).for_each(|step| self.enqueue(&stream, step, false));
        self.in_place += usize::from(self.graph.update(capture).unwrap());
        self.steps = steps;
    }

    fn set_launch(&mut self) {
        // A column may be several nodes, but a launch is one.
        let nodes = self.graph.nodes();
        let node = self.random.usize(..nodes.len());
        let is_launch = |node: &&GraphNode| node.kernel_name().is_some();
        let mut launches = (0..self.steps.len()).filter(|&it| self.steps[it].kind == Kind::Mix);
        let index = (launches.nth(nodes[..node].iter().filter(is_launch).count()))
            .filter(|_| is_launch(&&nodes[node]));
        let step = self.invent(Kind::Mix);
        let (from, to) = step.views(&mut self.slots);
        let (config, n) = (threads(to.len()), to.len() as u32);
        let set = (self.graph).set_launch(node, self.mix, config, (from, to, step.value, n));
        assert_eq!(set.is_ok(), index.is_some(), "{set:?}");
        if let Some(index) = index {
            self.steps[index] = step;
        }
    }

    fn check(&mut self, slot: usize) {
        let (stream, (buffer, model)) = (self.stream(), &self.slots[slot]);
        let found = stream.download(buffer.part(0..LEN)).unwrap();
        assert_eq!(found, self.models[*model]);
    }

    fn step(&mut self) {
        let (stream, slot) = (self.stream(), self.random.usize(..SLOTS));
        match self.random.usize(..100) {
            0..6 => self.slots[slot] = self.fresh(),
            6..16 => self.check(slot),
            16..31 => self.update(),
            31..50 => self.set_launch(),
            50..70 => {
                let (kind, cooperative) = (self.any_kind(), self.random.bool());
                let step = self.invent(kind);
                self.enqueue(&stream, &step, cooperative);
                step.model(&mut self.models);
            }
            _ => {
                // SAFETY: as in `enqueue`, and only this thread has the buffers.
                unsafe { self.graph.launch(&stream) }.unwrap();
                (self.steps.iter()).for_each(|step| step.model(&mut self.models));
            }
        }
    }
}

fn run(random: Rng, mix: &Function, operations: usize) -> usize {
    let mut world = World {
        random,
        mix,
        streams: streams(mix.device()),
        slots: Vec::new(),
        models: Vec::new(),
        graph: mix.device().capture(|_| Ok(())).unwrap(),
        steps: Vec::new(),
        in_place: 0,
    };
    world.slots = (0..SLOTS).map(|_| world.fresh()).collect();
    world.update();
    (0..operations).for_each(|_| world.step());
    (0..SLOTS).for_each(|slot| world.check(slot));
    world.in_place
}

#[test]
fn random_graphs_match_the_model() {
    let seed = setting("ROCM_SAFE_MODEL_SEED", 1) as u64;
    let operations = setting("ROCM_SAFE_MODEL_OPERATIONS", 600);
    simulated().run(|| {
        sim::jitter(seed);
        let mut random = Rng::with_seed(seed);
        let mix = [0, 1].map(|ordinal| kernel(gpu(ordinal), "mix"));
        let in_place: usize = thread::scope(|scope| {
            let workers = std::array::from_fn::<_, THREADS, _>(|index| {
                let (random, mix) = (random.fork(), &mix[index % 2]);
                scope.spawn(move || run(random, mix, operations / THREADS))
            });
            workers.into_iter().map(|it| it.join().unwrap()).sum()
        });
        println!("{in_place} updates in place");
        assert!(in_place >= operations / 100, "only {in_place} in place");
    });
}
