//! What the HIP tests share.

use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use harness::sim::{self, Hold};
use rocm_safe::hip::{self, Device, DeviceViewMut, Function, LaunchConfig, Module, Stream};
use rocm_safe::{Error, Result};

const KERNELS: &str = include_str!("kernels.hip");

/// Long enough for work that is not held back to end. On a busy machine a fault could be missed,
/// but none is invented.
pub const AMPLE: Duration = Duration::from_millis(60);

/// Two simulated GPUs, on which the use of a freed buffer faults.
pub fn simulated() -> harness::Setup {
    harness::on("mi210x2").env(sim::EXACT_ALLOCATIONS, "1")
}

pub fn gpu(ordinal: usize) -> Device {
    Device::new(ordinal).unwrap()
}

pub fn image_file(device: Device) -> PathBuf {
    image_of(KERNELS, device)
}

/// A source's code object, compiled once for each HIP and target.
pub fn image_of(source: &str, device: Device) -> PathBuf {
    let target = device.target().unwrap();
    let mut key = DefaultHasher::new();
    (source, target, hip::version().unwrap()).hash(&mut key);
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let path = directory.join(format!("typed-kernels-{:x}.hsaco", key.finish()));
    if !path.exists() {
        let file = tempfile::NamedTempFile::new_in(directory).unwrap();
        fs::write(&file, hip::compile(source, target).unwrap()).unwrap();
        file.persist(&path).unwrap();
    }
    path
}

pub fn module(device: Device) -> Module {
    device.load_module_file(image_file(device)).unwrap()
}

pub fn kernel(device: Device, name: &str) -> Function {
    module(device).function(name).unwrap()
}

pub fn threads(count: usize) -> LaunchConfig {
    LaunchConfig::for_elements(count, 64).unwrap()
}

/// Launches the kernel `store`.
pub fn store(function: &Function, stream: &Stream, out: DeviceViewMut<'_, u32>, value: u32) {
    let n = out.len();
    // SAFETY: the kernel writes `n` elements.
    unsafe { function.launch(stream, threads(n), (out, value, n as u32)) }.unwrap();
}

/// Streams that have done their first work, which may run kernels of HIP's own.
pub fn streams<const N: usize>(device: Device) -> [Stream; N] {
    std::array::from_fn(|_| {
        let stream = device.create_stream().unwrap();
        let buffer = stream.alloc_zeroed::<u32>(1).unwrap();
        assert_eq!(stream.download(&buffer).unwrap(), [0]);
        stream
    })
}

/// Stalls `stream`, until the hold is dropped. Every other stream must be idle or stalled, as the
/// hold catches whichever kernel comes next.
pub fn stall(stream: &Stream, nothing: &Function) -> Hold {
    stream.synchronize().unwrap();
    let hold = sim::hold_next();
    // SAFETY: the kernel is empty.
    unsafe { nothing.launch(stream, threads(1), ()) }.unwrap();
    hold.wait_until_caught();
    hold
}

/// Asserts that `work` does not end until every hold is released, and gives its result.
#[track_caller]
pub fn blocked_by<R: Send>(
    holds: impl IntoIterator<Item = Hold>,
    work: impl FnOnce() -> R + Send,
) -> R {
    let (early, result) = thread::scope(|scope| {
        let worker = scope.spawn(work);
        let mut early = false;
        for hold in holds {
            thread::sleep(AMPLE);
            early |= worker.is_finished();
            drop(hold);
        }
        (early, worker.join().unwrap())
    });
    assert!(!early, "it did not wait for the held queue");
    result
}

/// Asserts an `InvalidArgument` whose message has `words`.
#[track_caller]
pub fn refused<T: Debug>(result: Result<T>, words: &str) {
    match result {
        Err(error @ Error::InvalidArgument(_)) => {
            assert!(error.to_string().contains(words), "{error}");
        }
        other => panic!("expected a refusal with {words:?}, but got {other:?}"),
    }
}

#[track_caller]
pub fn invalid_state<T: Debug>(result: Result<T>, words: &str) {
    assert!(
        matches!(&result, Err(error @ Error::InvalidState(_)) if error.to_string().contains(words)),
        "{result:?}"
    );
}

/// Asserts that `work` ends while a queue stays held, and gives its result. The limit only turns a
/// hang into a failure.
#[track_caller]
pub fn not_blocked<R: Send>(what: &str, work: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| {
        let worker = scope.spawn(work);
        eventually(&format!("{what} returns"), || worker.is_finished());
        worker.join().unwrap()
    })
}

/// Waits for what another thread brings about. It ends the process, as unwinding could hang too.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !holds() {
        if start.elapsed().as_secs() > 30 {
            eprintln!("never happened: {what}");
            std::process::abort();
        }
        thread::sleep(Duration::from_millis(1));
    }
}

/// How many entries a directory of `/proc/self` has.
pub fn count_in_proc(directory: &str) -> usize {
    let entries = fs::read_dir(Path::new("/proc/self").join(directory));
    entries.unwrap().count()
}

/// The size of a test, which a variable can raise for a long run.
pub fn setting(name: &str, usual: usize) -> usize {
    std::env::var(name).map_or(usual, |text| text.trim().parse().unwrap())
}
