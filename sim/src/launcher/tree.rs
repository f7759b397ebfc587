//! The ROCm installations that tests run on.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;
use std::{env, fmt, slice, thread};

use anyhow::{Context, Result, bail, ensure};

use super::debian::Recipe;
use super::{conda, debian, extras, host, view};

enum Source {
    Conda(&'static [&'static str]),
    Debian(Recipe),
    /// A merge of directories that have already been downloaded.
    Joined(Vec<PathBuf>),
    /// An installation that has already been downloaded, and headers to add to its `include`.
    WithHeaders(PathBuf, PathBuf),
}

const HIP: &str = "libamdhip64-dev";
const HSA: &str = "libhsa-runtime-dev";
const COMGR: &str = "libamd-comgr-dev";
const SMI: &str = "librocm-smi-dev";
const AMD_SMI: &str = "libamd-smi-dev";

static TREES: [(&str, Source); 8] = [
    (
        "conda-6.3",
        Source::Conda(&["hip-runtime-amd=6.3.3", "rocm-smi=7.0.2"]),
    ),
    (
        "trixie",
        Source::Debian(Recipe {
            suites: &["trixie"],
            packages: &[
                HIP,
                HSA,
                COMGR,
                SMI,
                "rocm-device-libs-17",
                "libclang-common-17-dev",
            ],
            alone: &["rocminfo"],
            pin: (HIP, "5.7."),
        }),
    ),
    (
        "forky",
        Source::Debian(Recipe {
            suites: &["forky"],
            packages: &[HIP, HSA, COMGR, SMI, AMD_SMI],
            alone: &["rocminfo"],
            pin: (HIP, "6.4."),
        }),
    ),
    (
        "experimental",
        Source::Debian(Recipe {
            suites: &["experimental", "sid"],
            packages: &[HIP, HSA, COMGR, SMI],
            alone: &["rocminfo"],
            pin: (HIP, "7.2."),
        }),
    ),
    ("conda-smi-5.7", Source::Conda(&["rocm-smi=5.7.1"])),
    (
        "amd-smi",
        Source::Debian(Recipe {
            suites: &["forky"],
            packages: &[AMD_SMI],
            alone: &[],
            pin: (AMD_SMI, "10."),
        }),
    ),
    (
        "roctx",
        Source::Debian(Recipe {
            suites: &["trixie"],
            packages: &["libroctx64-4"],
            alone: &[],
            pin: ("libroctx64-4", "5.7."),
        }),
    ),
    (
        "library-headers",
        Source::Debian(Recipe {
            suites: &["experimental"],
            packages: &[],
            alone: &["librocblas-dev", "librocrand-dev", "librccl-dev"],
            pin: ("librocblas-dev", "7.2."),
        }),
    ),
];

/// Where HIP's headers for `conda-6.3` come from, in order of preference. Not every mirror of
/// conda-forge has the first. The second is of HIP 6.4, which has the same ABI.
static CONDA_HEADERS: [Source; 2] = [
    Source::Conda(&["--no-deps", "hip-devel=6.3.3"]),
    Source::Debian(Recipe {
        suites: &["forky"],
        packages: &[],
        alone: &[HIP],
        pin: (HIP, "6."),
    }),
];

/// The error when Debian no longer has the ROCm release that an installation's name stands for.
#[derive(Debug)]
pub struct Withdrawn(pub(crate) String);

impl fmt::Display for Withdrawn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Debian no longer has {}", self.0)
    }
}

impl std::error::Error for Withdrawn {}

/// Where installations are kept: `rocm-safe` in the user's cache directory.
pub fn cache_dir() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("set HOME or XDG_CACHE_HOME, to say where ROCm should be cached")?;
    Ok(base.join("rocm-safe"))
}

/// An unpacked ROCm installation.
#[derive(Clone, Debug)]
pub struct Tree {
    name: String,
    dir: PathBuf,
    extras: BTreeSet<&'static str>,
}

impl Tree {
    fn plain(name: String, dir: PathBuf) -> Self {
        let extras = BTreeSet::new();
        Self { name, dir, extras }
    }

    /// The installation with this name, which is downloaded on first use, or the one in this
    /// directory.
    ///
    /// The error is a [`Withdrawn`] if the Debian suite now has another ROCm release.
    pub fn get(name_or_dir: &str) -> Result<Self> {
        let wanted = name_or_dir.trim().to_ascii_lowercase();
        if let Some((name, source)) = TREES.iter().find(|(name, _)| *name == wanted) {
            let dir = fetch(name, source).with_context(|| format!("cannot fetch {name}"))?;
            return Ok(Self::plain((*name).to_owned(), dir));
        }
        ensure!(
            Path::new(name_or_dir).is_dir(),
            "{name_or_dir:?} is neither a directory nor one of the trees {}",
            TREES.each_ref().map(|(name, _)| *name).join(", ")
        );
        let dir = fs::canonicalize(name_or_dir)?;
        Ok(Self::plain(dir.display().to_string(), dir))
    }

    /// This installation plus the libraries in a list such as `rocblas,rccl`. Each is downloaded on
    /// first use. The original installation is not changed.
    pub fn with(mut self, libraries: &str) -> Result<Self> {
        let wanted = extras::parse(libraries)?;
        if wanted.is_subset(&self.extras) {
            return Ok(self);
        }
        if Path::new(&self.name).is_absolute() {
            for library in wanted {
                extras::ensure_installed(&self.lib_dir(), library)?;
            }
            return Ok(self);
        }
        self.extras.extend(wanted);
        let mut sources = Vec::new();
        for library in &self.extras {
            let recipe = extras::recipe(&self.name, library)?;
            sources.push((format!("{}-{library}", self.name), Source::Debian(recipe)));
        }
        let mut parts = vec![Self::get(&self.name)?.dir];
        // In parallel, so that one is unpacked while another downloads.
        thread::scope(|scope| {
            let start = |(name, source)| scope.spawn(move || fetch(name, source));
            let sources = sources.iter().map(|(name, source)| (&**name, source));
            for (library, fetching) in self.extras.iter().zip(Vec::from_iter(sources.map(start))) {
                let part =
                    (fetching.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                parts.push(part.with_context(|| format!("cannot fetch {library}"))?);
            }
            anyhow::Ok(())
        })?;
        let name = format!("{}+{}", self.name, self.extras().replace(',', "+"));
        self.dir = fetch(&name, &Source::Joined(parts))?;
        Ok(self)
    }

    /// This installation plus HIP's headers, which only `conda-6.3` lacks. They are downloaded on
    /// first use. The original installation is not changed.
    ///
    /// Most programs need no headers, so a failed download is only a warning. It is remembered,
    /// and not tried again unless `retry` is set.
    pub fn with_headers(mut self, retry: bool) -> Result<Self> {
        if self.name != "conda-6.3" {
            return Ok(self);
        }
        let name = "conda-6.3-headers";
        let failed = self.dir.with_file_name(format!(".{name}.failed"));
        if failed.exists() && !retry {
            return Ok(self);
        }
        let [first, second] = &CONDA_HEADERS;
        let headers = fetch(name, first).or_else(|why| {
            fetch(name, second).with_context(|| format!("{why:#}\nNor does Debian supply them"))
        });
        let joined = headers.and_then(|headers| {
            let include = Self::plain(name.into(), headers).prefix().join("include");
            let source = Source::WithHeaders(self.dir.clone(), include);
            fetch("conda-6.3+hip-headers", &source)
        });
        // In a read-only cache these fail, and the only harm is that the warning is repeated.
        match joined {
            Ok(dir) => {
                self.dir = dir;
                let _ = fs::remove_file(failed);
            }
            Err(error) => {
                eprintln!(
                    "warning: cannot fetch HIP's headers: {error:#}\n\
                     Going on without them. `cargo rocm-sim fetch` tries again."
                );
                let _ = fs::write(failed, "");
            }
        }
        Ok(self)
    }

    /// The directory of `library`'s shared objects, if [`Tree::with`] has ever fetched it.
    pub fn fetched(&self, library: &str) -> Option<PathBuf> {
        let name = format!("{}-{library}", self.name);
        let dir = cache_dir().ok()?.join("trees").join(&name);
        (dir.join(".complete").exists()).then(|| Self::plain(name, dir).lib_dir())
    }

    /// The libraries that [`Tree::with`] has added, separated by commas.
    pub fn extras(&self) -> String {
        Vec::from_iter(self.extras.iter().copied()).join(",")
    }

    /// Downloads the release that Debian now has in place of one that is [`Withdrawn`].
    pub fn successor(name: &str) -> Result<Self> {
        let Some((_, Source::Debian(recipe))) = TREES.iter().find(|tree| tree.0 == name) else {
            bail!("{name} is not a tree from Debian");
        };
        let (name, pin) = (format!("{name}-successor"), (recipe.pin.0, ""));
        let dir = fetch(&name, &Source::Debian(Recipe { pin, ..*recipe }))?;
        Ok(Self::plain(name, dir))
    }

    /// The installation that `ROCM_SIM_TREE` names, or else the default for this host, plus the
    /// libraries that `ROCM_SIM_WITH` names.
    pub fn chosen() -> Result<Self> {
        Self::choose(None, None)
    }

    /// As [`Tree::chosen`], but an argument that is `Some` overrides its environment variable.
    pub fn choose(name: Option<&str>, libraries: Option<&str>) -> Result<Self> {
        let variable = env::var("ROCM_SIM_WITH").unwrap_or_default();
        let libraries = libraries.unwrap_or(&variable);
        // Report a misspelt library now, not after a long download.
        extras::parse(libraries)?;
        name.map_or_else(Self::by_default, Self::get)?
            .with(libraries)
    }

    fn by_default() -> Result<Self> {
        match env::var("ROCM_SIM_TREE") {
            Ok(name) if !name.trim().is_empty() => Self::get(&name),
            _ if conda::client().is_some() => Self::get("conda-6.3"),
            _ if debian::mirror().is_some() => Self::get("trixie"),
            _ => bail!(
                "found no tool to download ROCm with: install micromamba, mamba or conda \
                 (or use Debian's apt), or name an installation with --rocm DIR or ROCM_SIM_TREE"
            ),
        }
    }

    /// The name, or the directory, that [`Tree::get`] takes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The installation's top directory.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// What `ROCM_PATH` is set to: the parent of `bin`, `include` and `lib`.
    pub fn prefix(&self) -> PathBuf {
        let usr = self.dir.join("usr");
        if usr.join("lib").is_dir() {
            usr
        } else {
            self.dir.clone()
        }
    }

    /// The directory of the libraries.
    pub fn lib_dir(&self) -> PathBuf {
        let lib = self.prefix().join("lib");
        let multiarch = lib.join("x86_64-linux-gnu");
        if multiarch.is_dir() { multiarch } else { lib }
    }

    /// The installation's own dynamic loader. It has one if it includes its own C library.
    pub(crate) fn loader(&self) -> Option<PathBuf> {
        Some(self.lib_dir().join("ld-linux-x86-64.so.2")).filter(|path| path.exists())
    }

    pub(crate) fn is_conda(&self) -> bool {
        self.dir.join("conda-meta").is_dir()
    }

    /// Sets the variables by which `command`, and the compilers and linkers that it runs, find this
    /// ROCm.
    pub fn offer_to(&self, command: &mut Command) -> Result<()> {
        let view = view::of(self)?;
        command
            .env("ROCM_PATH", self.prefix())
            .env_remove("ROCM_HOME")
            .env_remove("HIP_PATH")
            .env("PATH", self.program_path()?)
            .env("CPATH", host::search_path(&view.join("include"), "CPATH")?)
            .env(
                "LIBRARY_PATH",
                host::search_path(&view.join("lib"), "LIBRARY_PATH")?,
            );
        Ok(())
    }

    /// The user's `PATH`, with this installation's `hipconfig` in front.
    pub(crate) fn program_path(&self) -> Result<OsString> {
        let mut path = view::of(self)?.join("bin").into_os_string();
        let theirs = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        path.extend([":".into(), theirs]);
        Ok(path)
    }

    /// The directory to put on `LD_LIBRARY_PATH` for programs that link to ROCm.
    pub(crate) fn runtime_dir(&self) -> Result<PathBuf> {
        if self.is_conda() || self.loader().is_some() {
            Ok(view::of(self)?.join("lib"))
        } else {
            Ok(self.lib_dir())
        }
    }

    pub(crate) fn comgr(&self) -> Option<PathBuf> {
        fs::read_dir(self.lib_dir())
            .ok()?
            .flatten()
            .filter(|entry| (entry.file_name().to_string_lossy()).starts_with("libamd_comgr.so"))
            .map(|entry| entry.path())
            .min()
    }
}

/// Downloads an installation unless it is cached. The marker file is written last, so the remains
/// of an interrupted download are removed and it starts again.
fn fetch(name: &str, source: &Source) -> Result<PathBuf> {
    let trees = cache_dir()?.join("trees");
    let dir = trees.join(name);
    let marker = dir.join(".complete");
    if marker.exists() {
        return Ok(dir);
    }
    fs::create_dir_all(&trees).with_context(|| format!("cannot create {}", trees.display()))?;
    let lock = File::create(trees.join(format!(".{name}.lock")))?;
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        eprintln!("Waiting for another fetch of {name}");
        lock.lock()?;
    }
    if marker.exists() {
        return Ok(dir);
    }

    if matches!(source, Source::Conda(_) | Source::Debian(_)) {
        static PROGRESS: Once = Once::new();
        PROGRESS.call_once(|| eprintln!("Fetching {name}, once, into {}", trees.display()));
    }
    let scratch = trees.join(format!(".{name}.downloads"));
    for leftover in [&dir, &scratch].into_iter().filter(|path| path.exists()) {
        fs::remove_dir_all(leftover)?;
    }
    fs::create_dir(&scratch)?;
    match source {
        Source::Conda(packages) => conda::fetch(packages, &dir, &scratch)?,
        Source::Debian(recipe) => debian::fetch(recipe, &dir, &scratch)?,
        Source::Joined(parts) => extras::join(parts, &dir)?,
        Source::WithHeaders(tree, include) => {
            extras::join(slice::from_ref(tree), &dir)?;
            extras::join(slice::from_ref(include), &dir.join("include"))?;
        }
    }
    fs::remove_dir_all(scratch)?;
    fs::write(marker, "")?;
    Ok(dir)
}
