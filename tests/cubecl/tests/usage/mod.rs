//! What the process holds.

/// Its resident memory in KiB, its threads, and its file descriptors.
fn now() -> [usize; 3] {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let resident = resident.unwrap().trim().trim_end_matches(" kB");
    let count = |directory: &str| std::fs::read_dir(directory).unwrap().count();
    [
        resident.parse().unwrap(),
        count("/proc/self/task"),
        count("/proc/self/fd"),
    ]
}

/// Runs `round` so many times, and compares the end with the end of the third.
pub fn assert_flat(rounds: usize, mut round: impl FnMut()) {
    let all = Vec::from_iter((0..rounds).map(|_| (round(), now()).1));
    println!("{all:?}");
    let (warm, last) = (all[2], all[rounds - 1]);
    assert!(last[0] < warm[0] + 4096 && last[1] <= warm[1] && last[2] <= warm[2]);
}
