//! The functions with which tests control the driver. The `rocm_sim` library and `harness::sim`
//! wrap them.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::{Mutex, Once, OnceLock};
use std::time::{Duration, Instant};

use crate::counters::events::{self, Counts};
use crate::{gpu, lock, memory};

static STATE: Mutex<State> = Mutex::new(State {
    holds: BTreeMap::new(),
    last_hold: 0,
    jitter: None,
    dispatches: 0,
    executed: BTreeMap::new(),
});

struct State {
    /// For each hold's id, whether it has stalled a queue yet.
    holds: BTreeMap<u64, bool>,
    last_hold: u64,
    jitter: Option<fastrand::Rng>,
    dispatches: u64,
    /// The number of executed instructions, by GPU and mnemonic.
    executed: BTreeMap<(u32, &'static str), u64>,
}

/// Called before each kernel. Sleeps if jitter is on, and returns the hold that is to stall this
/// queue: the oldest that has not stalled one yet.
pub fn before_dispatch() -> Option<u64> {
    memory::late::update();
    let mut state = lock(&STATE);
    let hold = state
        .holds
        .iter_mut()
        .find(|(_, caught)| !**caught)
        .map(|(hold, caught)| {
            *caught = true;
            *hold
        });
    let delay = state
        .jitter
        .as_mut()
        .and_then(|rng| (rng.u8(..4) == 0).then(|| rng.u64(..500)));
    drop(state);
    if let Some(microseconds) = delay {
        std::thread::sleep(Duration::from_micros(microseconds));
    }
    hold
}

pub fn is_released(hold: u64) -> bool {
    let is_forgotten = EXIT_BEGAN.get().is_some_and(|it| it.elapsed() > GRACE);
    is_forgotten || !lock(&STATE).holds.contains_key(&hold)
}

/// An exit handler that waits for the GPU, as rocm-safe's does, may run before the one that releases
/// the holds. So they also end this long after the exit has begun.
const GRACE: Duration = Duration::from_secs(2);
static EXIT_BEGAN: OnceLock<Instant> = OnceLock::new();

export! {
    [exit](status: c_int) -> () = {
        EXIT_BEGAN.get_or_init(Instant::now);
        next!(exit: fn(c_int) -> ())(status)
    };
}

/// A return from `main` does not pass through `exit` above, but runs this thread's destructors.
#[used]
#[unsafe(link_section = ".init_array")]
static WATCH_MAIN: extern "C" fn() = {
    struct Watch;
    impl Drop for Watch {
        fn drop(&mut self) {
            EXIT_BEGAN.get_or_init(Instant::now);
        }
    }
    extern "C" fn watch() {
        thread_local!(static WATCH: Watch = const { Watch });
        WATCH.with(|_| ());
    }
    watch
};

type Observer = extern "C" fn(gpu_id: u32, *const *const c_char, *const u64, len: usize);
static OBSERVER: OnceLock<Observer> = OnceLock::new();

/// Registers the simulated rocprofiler-sdk's callback, which gets each dispatch's counters.
#[unsafe(no_mangle)]
extern "C" fn rocm_sim_observe(observer: Observer) {
    OBSERVER.get_or_init(|| observer);
}

/// Adds a finished dispatch, with how often its waves executed each mnemonic.
pub fn record_dispatch(gpu_id: u32, counts: impl Iterator<Item = (&'static str, u64)>) {
    let counts: Vec<_> = counts.collect();
    if let Some(observer) = OBSERVER.get() {
        let (names, numbers): (Vec<_>, Vec<_>) = events::count(counts.clone())
            .into_iter()
            .map(|(name, number)| (CString::new(name).unwrap_or_default(), number))
            .unzip();
        let names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        observer(gpu_id, names.as_ptr(), numbers.as_ptr(), names.len());
    }
    let mut state = lock(&STATE);
    state.dispatches += 1;
    for (mnemonic, count) in counts {
        *state.executed.entry((gpu_id, mnemonic)).or_default() += count;
    }
}

fn executed(gpu_id: u32) -> Vec<(&'static str, u64)> {
    let state = lock(&STATE);
    let own = state.executed.iter().filter(|((gpu, _), _)| *gpu == gpu_id);
    own.map(|(&(_, mnemonic), &count)| (mnemonic, count))
        .collect()
}

/// What each counter would read if it had been counting on this GPU from the start.
pub fn counter_totals(gpu_id: u32) -> Counts {
    let mut totals = events::count(executed(gpu_id));
    // The clock runs on an idle GPU too.
    *totals.entry("GRBM_COUNT".to_owned()).or_default() += gpu::nanoseconds();
    totals
}

#[unsafe(no_mangle)]
extern "C" fn rocm_sim_hold_next() -> u64 {
    // HIP's exit handler waits for its queues, so the holds must be released first. Exit handlers
    // run in reverse order of registration, so this one runs before HIP's.
    extern "C" fn release_all() {
        lock(&STATE).holds.clear();
    }
    static AT_EXIT: Once = Once::new();
    // SAFETY: a preloaded library is never unloaded.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(release_all) });
    let mut state = lock(&STATE);
    state.last_hold += 1;
    let hold = state.last_hold;
    state.holds.insert(hold, false);
    hold
}

#[unsafe(no_mangle)]
extern "C" fn rocm_sim_is_caught(hold: u64) -> bool {
    lock(&STATE).holds.get(&hold) == Some(&true)
}

#[unsafe(no_mangle)]
extern "C" fn rocm_sim_release(hold: u64) {
    lock(&STATE).holds.remove(&hold);
}

#[unsafe(no_mangle)]
extern "C" fn rocm_sim_jitter(seed: u64) {
    lock(&STATE).jitter = Some(fastrand::Rng::with_seed(seed));
}

#[repr(C)]
struct Stats {
    allocations: u64,
    bytes: u64,
    dispatches: u64,
}

#[unsafe(no_mangle)]
extern "C" fn rocm_sim_stats() -> Stats {
    let (allocations, bytes) = memory::live();
    Stats {
        allocations,
        bytes,
        dispatches: lock(&STATE).dispatches,
    }
}

type Each = extern "C" fn(name: *const c_char, count: u64, user: *mut c_void);

/// Calls `each` for every mnemonic, without its encoding (`_e32`, `_dpp`, ...), that a wave has
/// executed in a finished dispatch on this GPU. The mnemonic `waves` counts the waves.
#[unsafe(no_mangle)]
extern "C" fn rocm_sim_executed(gpu_id: u32, each: Each, user: *mut c_void) {
    for (name, count) in executed(gpu_id) {
        each(CString::new(name).unwrap_or_default().as_ptr(), count, user);
    }
}

/// Calls `each` for every counter of [`counter_totals`].
#[unsafe(no_mangle)]
extern "C" fn rocm_sim_counters(gpu_id: u32, each: Each, user: *mut c_void) {
    for (name, count) in counter_totals(gpu_id) {
        each(CString::new(name).unwrap_or_default().as_ptr(), count, user);
    }
}
