//! Ratios of two costs, measured side by side.

use std::time::{Duration, Instant};

/// The median over `rounds` of the time of `ours` divided by the time of `raw`.
///
/// Each closure runs one short batch, and returns the time of the part to be measured. They
/// alternate in going first, so that drift and other load on the machine affect both equally.
pub fn ratio(
    rounds: usize,
    mut ours: impl FnMut() -> Duration,
    mut raw: impl FnMut() -> Duration,
) -> f64 {
    let mut round = |number: usize| {
        if number.is_multiple_of(2) {
            ours().div_duration_f64(raw())
        } else {
            let raw = raw();
            ours().div_duration_f64(raw)
        }
    };
    for warm_up in 0..rounds.div_ceil(10) {
        round(warm_up);
    }
    let mut ratios: Vec<f64> = (0..rounds).map(round).collect();
    ratios.sort_by(f64::total_cmp);
    ratios[rounds / 2]
}

/// The time that `count` calls of `work` take.
pub fn time(count: usize, mut work: impl FnMut()) -> Duration {
    let start = Instant::now();
    for _ in 0..count {
        work();
    }
    start.elapsed()
}

/// Prints one `name<TAB>ratio` line.
pub fn report(name: &str, ratio: f64) {
    println!("{name}\t{ratio:.3}");
}
