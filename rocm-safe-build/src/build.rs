//! The builder: decides whether the generated files are up to date, and compiles if they are not.

use std::hash::Hasher;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::{fmt, fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use rocm_safe::hip::{Compiled, Program};
use rocm_safe::{Error, Target};

use crate::module::{Module, Settings};
use crate::sources::Sources;
use crate::{bundle, kernels};

/// Part of the fingerprint. Change it only when files from an older version would no longer work,
/// since every crate that committed such files then needs ROCm to build.
const FORMAT: &str = "1";

/// One `.hip` file, and how to compile it. The [crate's documentation](crate) has an example.
///
/// Relative paths start at your crate's root, where cargo runs `build.rs`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Build {
    source: PathBuf,
    targets: Vec<String>,
    directories: Vec<PathBuf>,
    settings: Settings,
}

impl Build {
    /// The kernels of this file.
    pub fn new(source: impl Into<PathBuf>) -> Self {
        Self {
            source: source.into(),
            targets: Vec::new(),
            directories: Vec::new(),
            settings: Settings::default(),
        }
    }

    /// Adds GPU architectures to compile for, such as `gfx90a` or `gfx11-generic`.
    pub fn targets(mut self, targets: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.targets.extend(targets.into_iter().map(Into::into));
        self
    }

    /// Adds a directory that `#include` searches.
    ///
    /// The headers that are used from it are embedded, and a change to one compiles the kernels
    /// again. ROCm's own headers need no directory. An `#include` must spell out its file's name,
    /// and not take it from a macro.
    pub fn include_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.directories.push(directory.into());
        self
    }

    /// Defines a macro. If its value is a natural number, the module has it as a `usize` constant.
    pub fn define(self, name: &str, value: impl fmt::Display) -> Self {
        self.option(format!("-D{name}={value}"))
    }

    /// Adds one of clang's options, such as `-ffast-math` or `-std=c++17`.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.settings.options.push(option.into());
        self
    }

    /// Instantiates a kernel template, such as `scale<float>`, so that it gets a method.
    pub fn name_expression(mut self, expression: &str) -> Self {
        let expression = expression.trim_start_matches([' ', '&']).trim();
        self.settings.expressions.push(expression.to_owned());
        self
    }

    /// Writes the Rust module to `path` and the machine code beside it, unless they are up to date.
    ///
    /// A failure is reported to cargo, which prints it and fails the build once `build.rs` ends.
    /// The compiler's errors and warnings appear with their files and lines.
    pub fn generate(&self, path: impl AsRef<Path>) {
        if let Err(error) = self.try_generate(path.as_ref()) {
            tell_cargo("error", &format!("{error:#}"));
        }
    }

    fn try_generate(&self, path: &Path) -> Result<()> {
        ensure!(
            path.extension().is_some_and(|it| it == "rs"),
            "give `generate` the path of the Rust file to write, not {}",
            path.display()
        );
        let mut options = self.settings.options.iter();
        ensure!(
            !options.any(|option| option.starts_with("-I")),
            "give a directory to `include_dir`, not with -I, so that its headers are tracked"
        );
        let targets = self.parse_targets()?;
        let sources = Sources::gather(&self.source, &self.directories)?;
        let code_path = path.with_extension("hipfb");
        for watched in sources.paths().chain([path, &code_path]) {
            println!("cargo::rerun-if-changed={}", watched.display());
        }

        let fingerprint = |code: &[u8]| self.fingerprint(&targets, &sources, code);
        if let (Ok(text), Ok(code)) = (fs::read_to_string(path), fs::read(&code_path))
            && text.contains(&fingerprint(&code))
        {
            return Ok(());
        }
        if let Ok(text) = fs::read_to_string(path) {
            ensure!(
                text.is_empty() || text.contains(crate::module::HEADING),
                "{} is not a generated file, so it is not replaced",
                path.display()
            );
        }

        let compiled = self.compile(&targets, &sources, path)?;
        let code = bundle::of(targets.iter().zip(compiled.iter().map(AsRef::as_ref)));
        let module = Module {
            path,
            code_path: &code_path,
            fingerprint: &fingerprint(&code),
            sources: &sources,
            settings: &self.settings,
            kernels: &kernels::of(&compiled, &self.settings.expressions)?,
        };
        let text = module.render()?;
        write(&code_path, &code, &sources)?;
        write(path, text.as_bytes(), &sources)
    }

    fn parse_targets(&self) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        for name in self.targets.iter().flat_map(|it| it.split([',', ';', ' '])) {
            if !name.is_empty() {
                let target = name
                    .parse()
                    .with_context(|| format!("the target {name:?}"))?;
                if !targets.contains(&target) {
                    targets.push(target);
                }
            }
        }
        ensure!(
            !targets.is_empty(),
            "name at least one GPU to compile for, as in `.targets([\"gfx90a\"])`"
        );
        Ok(targets)
    }

    /// The same on every machine, also where git has changed the line endings.
    fn fingerprint(&self, targets: &[Target], sources: &Sources, code: &[u8]) -> String {
        let mut texts = vec![FORMAT.to_owned()];
        texts.extend(targets.iter().map(Target::to_string));
        texts.extend(self.settings.options.iter().cloned());
        texts.extend(self.settings.expressions.iter().cloned());
        for file in &sources.files {
            texts.extend([file.name.clone(), file.text.replace("\r\n", "\n")]);
        }
        let mut hasher = fnv::FnvHasher::default();
        hasher.write(texts.join("\0").as_bytes());
        hasher.write(code);
        format!("{:016x}", hasher.finish())
    }

    fn compile(&self, targets: &[Target], sources: &Sources, path: &Path) -> Result<Vec<Compiled>> {
        let mut program = Program::new(sources.entry());
        for file in &sources.files {
            program = program.header(&file.name, &file.text);
        }
        for expression in &self.settings.expressions {
            program = program.name_expression(expression);
        }
        let compile = |target: &Target| {
            // Every ROCm release loads version 5, but generic targets exist only in version 6.
            let version = if target.is_generic() { 6 } else { 5 };
            let program = (program.clone()).option(format!("-mcode-object-version={version}"));
            let options = self.settings.options.iter();
            options.fold(program, Program::option).compile(target)
        };
        let explain = |target: &Target, error: Error| match error {
            Error::Compile(failure) => anyhow!(
                "{}\ncannot compile {} for {target}",
                sources.with_real_paths(failure.log()),
                self.source.display()
            ),
            other => anyhow!(other).context(format!(
                "{} is missing or out of date, and {} cannot be compiled for {target}",
                path.display(),
                self.source.display()
            )),
        };

        let mut all: Vec<Compiled> = Vec::new();
        // Each compile keeps two processes busy.
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        for batch in targets.chunks(cores.div_ceil(2)) {
            let results = thread::scope(|scope| {
                let threads = Vec::from_iter(batch.iter().map(|it| scope.spawn(|| compile(it))));
                Vec::from_iter(threads.into_iter().map(|thread| thread.join()))
            });
            for (target, result) in batch.iter().zip(results) {
                let result = result.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                all.push(result.map_err(|error| explain(target, error))?);
            }
        }
        let mut warnings = Vec::from_iter(all.iter().map(|it| sources.with_real_paths(it.log())));
        warnings.dedup();
        tell_cargo("warning", &warnings.join("\n"));
        Ok(all)
    }
}

fn tell_cargo(level: &str, message: &str) {
    for line in message.lines().filter(|line| !line.is_empty()) {
        println!("cargo::{level}={line}");
    }
}

/// Replaces the file in one step, since an editor's `cargo check` may be running too. The file gets
/// the date of its newest source, or cargo would take it for changed and run the script again.
fn write(path: &Path, contents: &[u8], sources: &Sources) -> Result<()> {
    let temporary = path.with_extension(format!("{}.tmp", std::process::id()));
    let replace = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        fs::write(&temporary, contents)?;
        let dates = sources.paths().flat_map(|it| it.metadata()?.modified());
        if let Some(newest) = dates.max() {
            fs::File::open(&temporary)?.set_modified(newest)?;
        }
        fs::rename(&temporary, path)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
