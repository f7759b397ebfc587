use std::cell::Cell;
use std::ffi::CStr;
use std::fmt::Debug;
use std::path::Path;

use harness::Setup;
use harness::sim::{self, Hold};
use rocm_safe::counters::{CounterSet, Reading};
use rocm_safe::error::Reason;
use rocm_safe::hip::{Device, DeviceBuffer, Function, LaunchConfig, Stream};
use rocm_safe::trace::{Record, Trace};
use rocm_safe::{Error, ProfilerSetup, Result};

pub const VERSION: &str = "ROCM_SIM_SDK_VERSION";
pub const ATTACH: &str = "ROCM_SIM_SDK_ATTACH";
pub const FAULTS: &str = "ROCM_SIM_SDK_FAULTS";
pub const KINDS: &str = "ROCM_SIM_SDK_KINDS";

thread_local! {
    /// The release that the stand-in imitates for this thread's test.
    pub static MODE: Cell<&'static str> = const { Cell::new("develop") };
}

/// Makes a test of each function for each release that can count. Only one runs by default.
macro_rules! in_each_mode {
    ($($test:ident),* $(,)?) => {
        in_each_mode!(sdk_0_6 = "0.6": $(#[ignore = "slow"] $test)*);
        in_each_mode!(sdk_rel_7_0 = "rel-7.0": $(#[ignore = "slow"] $test)*);
        in_each_mode!(develop = "develop": $($test)*);
        in_each_mode!(sdk_1_1 = "1.1": $(#[ignore = "slow"] $test)*);
    };
    ($module:ident = $mode:literal: $($(#[$attribute:meta])? $test:ident)*) => {
        mod $module {$(
            #[test]
            $(#[$attribute])?
            fn $test() {
                crate::support::MODE.set($mode);
                super::$test();
            }
        )*}
    };
}
pub(crate) use in_each_mode;

/// A node with the stand-in.
pub fn sdk_on(node: &str) -> Setup {
    harness::on(node).sdk().env(VERSION, MODE.get())
}

/// Two gfx90a, with the stand-in.
pub fn with_sdk() -> Setup {
    sdk_on("mi210x2")
}

/// The same, with a `counter_defs.yaml` of `tests/data/counter_defs`.
pub fn with_definitions(directory: &str) -> Setup {
    let all = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/counter_defs");
    with_sdk().env("ROCPROFILER_METRICS_PATH", all.join(directory))
}

pub fn install(setup: ProfilerSetup) -> Result<()> {
    // SAFETY: in a child, the only other thread waits for this one.
    unsafe { setup.install() }
}

pub fn install_counters() -> Result<()> {
    install(ProfilerSetup::new().counters())
}

pub fn install_trace(domains: &str) -> Result<()> {
    install(ProfilerSetup::new().trace(domains))
}

/// A function among the process's global symbols, where the stand-in's are.
///
/// # Safety
/// `F` is its type.
pub unsafe fn global<F: Copy>(name: &CStr) -> F {
    // SAFETY: the caller's promise.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        assert!(!address.is_null(), "{name:?}");
        std::mem::transmute_copy(&address)
    }
}

/// Calls one of the stand-in's own functions.
pub fn stand_in(name: &CStr) {
    // SAFETY: those functions take and give nothing.
    unsafe { global::<extern "C" fn()>(name)() }
}

/// Calls one of those that give a number.
pub fn ask_stand_in(name: &CStr) -> u64 {
    // SAFETY: that is their type.
    unsafe { global::<extern "C" fn() -> u64>(name)() }
}

pub fn set(events: &[&str]) -> CounterSet {
    CounterSet::new(events).unwrap()
}

pub fn fma() -> CounterSet {
    set(&["PAPI_ROCM_FP32_FMA:device=0"])
}

/// The rows of a table in `tests/data`.
pub fn rows(table: &str) -> Vec<Vec<&str>> {
    let rows = table.lines().skip(1);
    rows.map(|row| row.split('\t').collect()).collect()
}

/// Asserts that a result is this variant of `Error`, with these words in its message.
macro_rules! assert_fails {
    ($result:expr, $variant:ident $(, $words:expr)*) => {
        match $result {
            Err(error @ rocm_safe::Error::$variant(_)) => {
                let _message = error.to_string();
                $(assert!(_message.contains($words), "no {:?} in: {_message}", $words);)*
            }
            other => panic!("expected {}, got {other:?}", stringify!($variant)),
        }
    };
}
pub(crate) use assert_fails;

#[track_caller]
pub fn reason<T: Debug>(result: Result<T>) -> Reason {
    match result {
        Err(Error::NotSupported(absent)) => absent.reason(),
        other => panic!("expected NotSupported, got {other:?}"),
    }
}

pub fn counts(readings: &[Reading]) -> Vec<u64> {
    let count = |reading: &Reading| reading.value().as_count().unwrap();
    readings.iter().map(count).collect()
}

pub fn named<'a>(trace: &'a Trace, name: &str) -> Vec<&'a Record> {
    let records = trace.records().iter();
    records.filter(|record| record.name() == name).collect()
}

/// SAXPY, ready to launch on a gfx90a.
pub struct Saxpy {
    pub function: Function,
    pub stream: Stream,
    x: DeviceBuffer<f32>,
    y: DeviceBuffer<f32>,
}

impl Saxpy {
    const ROOM: usize = 6400;

    pub fn on(ordinal: usize) -> Self {
        let device = Device::new(ordinal).unwrap();
        let image = include_bytes!("../../data/code_objects/kernels-v4.co");
        let module = device.load_module(image).unwrap();
        let stream = device.create_stream().unwrap();
        Self {
            function: module.function("saxpy").unwrap(),
            x: stream.upload(&[1.0; Self::ROOM]).unwrap(),
            y: stream.upload(&[2.0; Self::ROOM]).unwrap(),
            stream,
        }
    }

    /// Queues it in blocks of 256, and does not wait.
    pub fn launch(&mut self, n: u32) {
        self.launch_on(&self.stream.clone(), n).unwrap();
    }

    /// Queues it, and stalls it on the GPU until the hold is dropped.
    pub fn launch_held(&mut self, n: u32) -> Hold {
        let hold = sim::hold_next();
        self.launch(n);
        hold.wait_until_caught();
        hold
    }

    pub fn launch_on(&mut self, stream: &Stream, n: u32) -> Result<()> {
        assert!(n as usize <= Self::ROOM);
        let config = LaunchConfig::for_elements(n as usize, 256)?;
        let arguments = (3.0_f32, &self.x, &mut self.y, n);
        // SAFETY: the kernel takes these types, and the buffers have `n` elements.
        unsafe { self.function.launch(stream, config, arguments) }
    }
}

/// Runs `wait`, and lets the held kernel go a little later.
pub fn released_during<T>(hold: Hold, wait: impl FnOnce() -> T) -> T {
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(50));
        drop(hold);
    });
    wait()
}

/// Runs `body` in a forked child, and asserts that it returns true.
pub fn in_fork(body: impl FnOnce() -> bool) {
    let mut status = -1;
    // SAFETY: the child runs only `body`, and leaves by `_exit`.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(i32::from(!body())),
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    assert_eq!(status, 0);
}
