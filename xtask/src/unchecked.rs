//! `cargo xtask unchecked`: lists what a CI run skipped, from its logs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::PathBuf;

use anyhow::Result;

use crate::system::read;

/// Any step of CI can start a line with this.
const MARK: &str = "NOT CHECKED: ";

/// Logs that `what` was not checked.
pub fn report(what: impl Display) {
    println!("{MARK}{what}");
}

pub fn run(logs: &[PathBuf]) -> Result<()> {
    let logs = logs.iter().map(|log| read(log));
    let gaps = gaps(&logs.collect::<Result<Vec<_>>>()?.join("\n"));
    if gaps.is_empty() {
        println!("No step left anything out");
    }
    gaps.iter().for_each(report);
    Ok(())
}

/// What steps reported, and the ignored tests that no other step ran.
fn gaps(log: &str) -> BTreeSet<String> {
    let (mut gaps, mut ignored, mut ran) = (BTreeSet::new(), BTreeMap::new(), BTreeSet::new());
    let mut suite = "";
    for line in log.lines().map(str::trim) {
        if let Some(gap) = line.strip_prefix(MARK) {
            gaps.insert(gap.to_owned());
        } else if let Some(program) = line.strip_prefix("Running ") {
            // As in `tests/hip/main.rs (target/debug/deps/hip-0123abcd)`.
            let file = program.rsplit('/').next().unwrap_or(program);
            suite = file.split('-').next().unwrap_or(file);
        } else if let Some(library) = line.strip_prefix("Doc-tests ") {
            suite = library;
        } else if let Some(test) = line.strip_prefix("test ")
            && let Some((name, outcome)) = test.split_once(" ... ")
        {
            if outcome.starts_with("ignored") {
                ignored.insert((suite, name), outcome);
            } else {
                ran.insert((suite, name));
            }
        }
    }
    ignored.retain(|test, _| !ran.contains(test));
    let describe = |((suite, name), outcome)| format!("the test {name} of {suite}: {outcome}");
    gaps.extend(ignored.into_iter().map(describe));
    gaps
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_ignored_test_counts_unless_another_step_ran_it() {
        let log = "
     Running tests/docs.rs (target/debug/deps/docs-1a)
test later ... ignored, needs amd-smi
test never ... ignored, takes an hour
test result: ok. 0 passed; 0 failed; 2 ignored
     Running tests/hip/main.rs (target/debug/deps/hip-2b)
test never ... ok
NOT CHECKED: the tree forky
NOT CHECKED: the tree forky
     Running tests/docs.rs (target/debug/deps/docs-3c)
test later ... ok";
        let expected = [
            "the test never of docs: ignored, takes an hour",
            "the tree forky",
        ];
        assert_eq!(Vec::from_iter(super::gaps(log)), expected);
    }
}
