//! `cargo xtask api`: checks that the checkout keeps every promise of the released commit.
//!
//! Both are read anew at each run, so an addition needs no record.

mod client;
mod examples;
mod probe;
mod promise;
mod rustdoc;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rocm_sim::workspace;

use crate::{output, read, unchecked};
use client::{Client, Package};
use promise::Promises;
use rustdoc::Documented;
pub use rustdoc::{Call, Entry};

/// The last release. Move it with each new one, and empty the exceptions.
const RELEASED: &str = "2071a35ee4578cf0782d124203c71cc0807c1288";
const EXCEPTIONS: &str = "xtask/api-exceptions.txt";
const SCRATCH: &str = "target/api";

pub fn run() -> Result<()> {
    let scratch = workspace().join(SCRATCH);
    let released = unpack_release(&scratch)?;
    let mut findings = compare(&released, workspace(), &scratch)?;
    findings.excuse(&read(&workspace().join(EXCEPTIONS))?)?;
    findings.unchecked.iter().for_each(unchecked::report);
    let broken = findings.broken.iter();
    let broken: Vec<String> = broken.map(|(what, how)| format!("{what}: {how}")).collect();
    ensure!(
        broken.is_empty(),
        "these changes since {RELEASED:.7} may break a user. \
         List one that cannot in {EXCEPTIONS}, with the reason\n  {}",
        broken.join("\n  ")
    );
    println!("All {} promises of {RELEASED:.7} hold", findings.promises);
    let count = examples::run(&released, &checkout()?)?;
    println!("All {count} examples of {RELEASED:.7} build and run");
    Ok(())
}

/// The public items of the safe crate, with all features.
pub fn safe_entries() -> Result<Vec<Entry>> {
    Ok(Documented::new(checkout()?.document_one("rocm-safe")?, None)?.entries())
}

fn checkout() -> Result<Client> {
    let (lock, scratch) = (workspace().join("Cargo.lock"), workspace().join(SCRATCH));
    Client::new(workspace(), &lock, &scratch, "current")
}

fn unpack_release(scratch: &Path) -> Result<PathBuf> {
    let directory = scratch.join(RELEASED);
    if !directory.exists() {
        std::fs::create_dir_all(scratch)?;
        let (archive, partial) = (scratch.join("release.tar"), tempfile::tempdir_in(scratch)?);
        let mut git = Command::new("git");
        git.current_dir(workspace()).args(["archive", "--output"]);
        output(git.arg(&archive).arg(RELEASED))
            .context("the released commit is not here; try `git fetch --unshallow`")?;
        let mut tar = Command::new("tar");
        output(tar.arg("-xf").arg(archive).current_dir(&partial))?;
        std::fs::rename(partial.keep(), &directory)?;
    }
    Ok(directory)
}

#[derive(Default)]
struct Findings {
    /// How many promises were compared.
    promises: usize,
    /// For each subject, how it is broken.
    broken: BTreeMap<String, String>,
    unchecked: Vec<String>,
}

impl Findings {
    /// `context` ends each complaint. The first about a subject stands.
    fn compare(&mut self, released: &Promises, current: &Promises, context: &str) {
        for (subject, how) in released.broken_by(current) {
            let complaint = || format!("{how}{context}");
            self.broken.entry(subject).or_insert_with(complaint);
        }
    }

    fn excuse(&mut self, exceptions: &str) -> Result<()> {
        let lines = exceptions.lines().map(str::trim);
        for subject in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            (self.broken.remove(subject))
                .with_context(|| format!("{EXCEPTIONS} lists `{subject}`, which is not broken"))?;
            self.unchecked
                .push(format!("{subject}, as {EXCEPTIONS} lists it"));
        }
        Ok(())
    }
}

/// Compares the published crates of two workspaces.
fn compare(released: &Path, current: &Path, scratch: &Path) -> Result<Findings> {
    let lock = current.join("Cargo.lock");
    let old = Client::new(released, &lock, scratch, "released")?;
    let new = Client::new(current, &lock, scratch, "current")?;
    let mut findings = Findings::default();

    let (before, after) = (old.manifest_promises(), new.manifest_promises());
    findings.compare(&before, &after, "");
    findings.promises += before.len();

    let documented = Documented::new(old.document_all()?, None)?;
    let (before, probes) = documented.promises();
    let (after, _) = Documented::new(new.document_all()?, Some(&documented))?.promises();
    findings.compare(&before, &after, "");
    findings.promises += before.len();

    let (before, failed) = probe::observe(&old, &probes)?;
    findings.compare(&before, &probe::observe(&new, &probes)?.0, "");
    findings.promises += before.len();
    let unchecked = |subject| format!("{subject}, for which no probe compiles");
    findings.unchecked.extend(failed.into_iter().map(unchecked));

    // An item must not come to need a feature that it did not need.
    for package in old.packages() {
        for feature in package.single_features() {
            let offers = |other: &&Package| other.name == package.name && other.offers(feature);
            let Some(successor) = new.packages().iter().find(offers) else {
                continue;
            };
            let before = Documented::new(old.document_with(package, feature)?, None)?;
            let after = Documented::new(new.document_with(successor, feature)?, Some(&before))?;
            let context = match feature {
                Some(feature) => format!(", with only the feature {feature}"),
                None => ", with no features".to_owned(),
            };
            findings.compare(&before.promises().0, &after.promises().0, &context);
        }
    }
    Ok(findings)
}
