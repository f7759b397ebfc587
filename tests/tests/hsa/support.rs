//! What the tests of dispatch share.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use harness::Setup;
use rocm_safe::hsa::{self, Agent, Buffer, Executable, Function, LaunchConfig, Queue};
use rocm_safe::{Error, Result, hip};

/// Long enough for work that is not held back to show.
pub const MOMENT: Duration = Duration::from_millis(20);

/// A kernel that uses freed memory faults here.
pub fn simulated() -> Setup {
    harness::on("mi210x2").env(harness::sim::EXACT_ALLOCATIONS, "1")
}

pub fn gpu(index: usize) -> Agent {
    hsa::gpus().unwrap().remove(index)
}

pub fn data(path: &str) -> Vec<u8> {
    std::fs::read(format!("{}/data/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The kernels of `direct.hip`. Only another architecture than the simulated one needs HIP for them.
pub fn executable(gpu: &Agent) -> Executable {
    let source = include_str!("../../data/code_objects/direct.hip");
    match gpu.name() {
        "gfx90a" => gpu.load_executable(data("code_objects/direct-v5.co")),
        _ => gpu.load_executable(hip::compile(source, &gpu.target().unwrap()).unwrap()),
    }
    .unwrap()
}

/// A queue of 64, and the kernel `mix` on its GPU.
#[derive(Clone)]
pub struct Mixer {
    pub queue: Queue,
    pub function: Function,
}

impl Mixer {
    pub fn new(gpu: &Agent) -> Self {
        Self {
            queue: gpu.create_queue(64).unwrap(),
            function: executable(gpu).function("mix").unwrap(),
        }
    }

    pub fn upload(&self, data: &[u32]) -> Buffer<u32> {
        let pool = self.queue.agent().local_pool().unwrap();
        pool.upload(data).unwrap()
    }

    /// Does [`mixed`] to each element.
    pub fn mix(&self, input: &Buffer<u32>, out: &mut Buffer<u32>, salt: u32) -> Result<()> {
        let n = input.len().min(out.len()) as u32;
        let arguments = (input, out, salt, n);
        // SAFETY: the kernel takes these types, and stays within `n` elements.
        unsafe { (self.queue).dispatch(&self.function, LaunchConfig::new(1, n), arguments) }
    }
}

pub fn mixed(input: u32, out: u32, salt: u32) -> u32 {
    out.wrapping_mul(31).wrapping_add(input).wrapping_add(salt)
}

/// Asserts the error's variant, by its name, and some words of its message.
#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T, Error>, variant: &str, words: &str) {
    let text = format!("{:?}", result.unwrap_err());
    assert!(text.starts_with(variant) && text.contains(words), "{text}");
}

/// For what another thread does in its own time.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < 60, "it never came true");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A number from the environment, for long runs.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.trim().parse().expect(name))
}
