//! A made-up package that depends on the published crates of one workspace.
//!
//! Cargo tells such dependencies apart by their full paths, so the release and the checkout can
//! share a target directory, and other people's crates are built once.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result};
use rocm_sim::cargo;
use serde::Deserialize;
use serde_json::Value;

use super::promise::{Promise, Promises};
use crate::{output, read, write};

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    manifest_path: PathBuf,
    publish: Option<Vec<String>>,
    rust_version: Option<String>,
    features: BTreeMap<String, Vec<String>>,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
}

impl Package {
    fn library(&self) -> Option<&str> {
        let mut targets = self.targets.iter();
        Some(&targets.find(|target| target.kind == ["lib"])?.name)
    }

    /// No feature, and then each alone. Empty if there is nothing to choose.
    pub fn single_features(&self) -> Vec<Option<&str>> {
        let features = self.features.keys().filter(|name| *name != "default");
        let none = (!self.features.is_empty()).then_some(None);
        (none.into_iter().chain(features.map(|name| Some(&**name)))).collect()
    }

    pub fn offers(&self, feature: Option<&str>) -> bool {
        feature.is_none_or(|feature| self.features.contains_key(feature))
    }

    /// `feature`, and all that it turns on.
    fn implied_by<'a>(&'a self, feature: &'a String) -> Vec<&'a String> {
        let (mut found, mut pending) = (Vec::new(), vec![feature]);
        while let Some(name) = pending.pop() {
            if let Some(more) = self.features.get(name).filter(|_| !found.contains(&name)) {
                found.push(name);
                pending.extend(more);
            }
        }
        found
    }
}

pub struct Client {
    name: &'static str,
    directory: PathBuf,
    target: PathBuf,
    lock: String,
    packages: Vec<Package>,
}

impl Client {
    /// Other people's crates get the versions in `lock`.
    pub fn new(workspace: &Path, lock: &Path, scratch: &Path, name: &'static str) -> Result<Self> {
        let metadata = ["metadata", "--no-deps", "--format-version=1"];
        let metadata = output(cargo().current_dir(workspace).args(metadata))?;
        let Metadata { mut packages } = serde_json::from_str(&metadata)?;
        packages.retain(|package| package.publish.is_none() && package.library().is_some());
        Ok(Self {
            name,
            directory: scratch.join(name),
            target: scratch.join("build"),
            lock: read(lock)?,
            packages,
        })
    }

    pub fn packages(&self) -> &[Package] {
        &self.packages
    }

    pub fn manifest_promises(&self) -> Promises {
        let mut promises = Promises::default();
        for package in &self.packages {
            let name = &package.name;
            let rust = Promise::plain(package.rust_version.as_deref().unwrap_or("any"));
            promises.add(format!("the oldest Rust of {name}"), rust);
            for feature in package.features.keys() {
                for implied in package.implied_by(feature) {
                    promises.state(format!("feature {name}/{feature} gives {implied}"));
                }
            }
        }
        promises
    }

    /// The rustdoc JSON of every crate, with all features.
    pub fn document_all(&self) -> Result<Vec<Value>> {
        self.depend_on_all()?;
        self.document(&self.packages)
    }

    /// The rustdoc JSON of one crate, with all features.
    pub fn document_one(&self, name: &str) -> Result<Vec<Value>> {
        let package = self.packages.iter().find(|package| package.name == name);
        let package = package.with_context(|| format!("no package is named {name}"))?;
        self.depend_on_all()?;
        self.document(std::slice::from_ref(package))
    }

    /// The rustdoc JSON of one crate, with at most one feature.
    pub fn document_with(&self, package: &Package, feature: Option<&str>) -> Result<Vec<Value>> {
        self.depend_on([(package, Vec::from_iter(feature))])?;
        self.document(std::slice::from_ref(package))
    }

    /// Builds a program with all features. Its standard output has cargo's messages, as JSON.
    pub fn build(&self, source: &str) -> Result<Output> {
        self.depend_on_all()?;
        write(&self.directory.join("src/main.rs"), source)?;
        let mut build = self.cargo("build");
        (build.arg("--message-format=json").output()).context("cannot run cargo")
    }

    /// Builds named programs with all features and more dependencies, and gives their directory.
    pub fn build_examples(
        &self,
        sources: &BTreeMap<String, String>,
        dependencies: &str,
    ) -> Result<PathBuf> {
        self.depend_on_all()?;
        let manifest = self.directory.join("Cargo.toml");
        write(&manifest, &(read(&manifest)? + dependencies))?;
        let examples = crate::empty_directory(self.directory.join("examples"))?;
        for (name, source) in sources {
            write(&examples.join(format!("{name}.rs")), source)?;
        }
        output(self.cargo("build").arg("--examples"))?;
        Ok(self.target.join("debug/examples"))
    }

    /// Runs what was built, and gives what it prints.
    pub fn run(&self) -> Result<String> {
        output(&mut Command::new(self.target.join("debug").join(self.name)))
    }

    fn depend_on_all(&self) -> Result<()> {
        let packages = self.packages.iter();
        self.depend_on(packages.map(|it| (it, it.features.keys().map(String::as_str).collect())))
    }

    fn depend_on<'a>(
        &self,
        packages: impl IntoIterator<Item = (&'a Package, Vec<&'a str>)>,
    ) -> Result<()> {
        let mut manifest = format!(
            "[package]\nname = {:?}\nedition = \"2024\"\n\n[workspace]\n\n\
             [profile.dev]\ndebug = false\nincremental = false\n\n[dependencies]\n",
            self.name
        );
        for (package, features) in packages {
            let (name, path) = (&package.name, package.manifest_path.with_file_name(""));
            writeln!(
                manifest,
                "{name} = {{ path = {path:?}, default-features = false, features = {features:?} }}"
            )?;
        }
        write(&self.directory.join("Cargo.toml"), &manifest)?;
        write(&self.directory.join("Cargo.lock"), &self.lock)?;
        write(&self.directory.join("src/main.rs"), "fn main() {}\n")
    }

    fn document(&self, packages: &[Package]) -> Result<Vec<Value>> {
        // The release and the checkout write files of the same names.
        let written = crate::empty_directory(self.target.join("doc"))?;
        let selection = packages.iter().map(|it| format!("--package={}", it.name));
        let flags = "-Zunstable-options --output-format=json --cap-lints=allow";
        let mut doc = self.cargo("doc");
        doc.args(["--no-deps", "--lib"]).args(selection);
        output(doc.env("RUSTDOCFLAGS", flags))?;
        let libraries = packages.iter().filter_map(Package::library);
        let files = libraries.map(|library| written.join(format!("{library}.json")));
        files
            .map(|file| Ok(serde_json::from_str(&read(&file)?)?))
            .collect()
    }

    fn cargo(&self, verb: &str) -> Command {
        let mut command = cargo();
        command.current_dir(&self.directory).args([verb, "--quiet"]);
        // Rustdoc's JSON is unstable. Build scripts watch the variable, so every command has it.
        command.env("RUSTC_BOOTSTRAP", "1");
        command.env("CARGO_TARGET_DIR", &self.target);
        command
    }
}
