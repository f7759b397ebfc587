//! What `#include` finds: the user's headers, then ours, then the installation's.
//!
//! hiprtc has HIP's declarations built in, but no header files. The C library's headers are no
//! help: they may be absent, and before 7.0 their `int64_t` conflicts with hiprtc's.

use std::path::{Path, PathBuf};

use crate::{Error, Result};

const STDINT: &str = include_str!("include/stdint.h");
const STDDEF: &str = include_str!("include/stddef.h");
const INTTYPES: &str = include_str!("include/inttypes.h");
const LIMITS: &str = include_str!("include/limits.h");
const FLOAT: &str = include_str!("include/float.h");
const MATH: &str = include_str!("include/math.h");
const ASSERT: &str = include_str!("include/assert.h");
/// An empty header, for one whose declarations are built into every hiprtc.
const BUILT_IN: &str = "";

const OURS: &[(&[&str], &str)] = &[
    (&["stdint.h", "cstdint"], STDINT),
    (&["stddef.h", "cstddef"], STDDEF),
    (&["inttypes.h", "cinttypes"], INTTYPES),
    (&["limits.h", "climits"], LIMITS),
    (&["float.h", "cfloat"], FLOAT),
    (&["math.h", "cmath"], MATH),
    (&["assert.h", "cassert"], ASSERT),
    (&["limits"], include_str!("include/limits")),
    (
        &["hip/hip_runtime.h"],
        include_str!("include/hip_runtime.h"),
    ),
    (&["hip/hip_fp16.h", "hip/hip_bfloat16.h"], BUILT_IN),
    (
        &["hip/hip_cooperative_groups.h", "hip/hip_vector_types.h"],
        BUILT_IN,
    ),
    (&["stdio.h", "cstdio", "stdbool.h"], BUILT_IN),
];

/// hiprtc has part of these built in. The system's have more, but conflict with it before 7.0.
const PARTLY_BUILT_IN: [&str; 3] = ["stdlib.h", "cstdlib", "type_traits"];

/// These are included in every source, as they are under hipcc.
const IMPLIED: [&str; 4] = ["stdint.h", "stddef.h", "limits.h", "math.h"];
const PRELUDE: &str = "__rocm_safe_prelude.h";

/// The headers and options of one attempt to compile.
#[derive(Clone)]
pub(super) struct Includes<'a> {
    /// Names and texts.
    pub headers: Vec<(&'a str, String)>,
    /// These go before the user's options.
    pub options: Vec<String>,
    /// The option for ROCm's `include`. It goes last, so that the user's directories come first.
    pub installation: Option<String>,
    user_directories: Vec<PathBuf>,
    user_macros: Vec<&'a str>,
}

impl<'a> Includes<'a> {
    /// The user's headers and directories, and the installation's.
    pub fn new(
        headers: &'a [(String, String)],
        directories: &[PathBuf],
        options: &'a [String],
    ) -> Result<Self> {
        let flags = directories.iter().map(|directory| flag("-I", directory));
        let flags = flags.collect::<Result<_>>()?;
        let installation = installation().and_then(|directory| {
            // Moving the C library's directory forward breaks `#include_next` in C++'s headers.
            let last = holds_c_library(&directory);
            flag(if last { "-idirafter" } else { "-isystem" }, &directory).ok()
        });
        let named = values(options, &["-I", "-isystem", "--include-directory="]);
        let macros = values(options, &["-D", "--define-macro="]).filter_map(macro_name);
        let headers = headers.iter().map(|(name, text)| (&**name, text.clone()));
        let mut user_directories = directories.to_vec();
        user_directories.extend(named.map(PathBuf::from));
        Ok(Self {
            headers: headers.collect(),
            options: flags,
            installation,
            user_directories,
            user_macros: macros.collect(),
        })
    }

    /// Adds our headers, except where the user has a header of the same name.
    pub fn with_ours(&self) -> Self {
        let mut all = self.clone();
        let mut prelude = include_str!("include/prelude.h").to_owned();
        // Hide the user's `-D` macros while the implied headers are read, and restore them after.
        for name in &self.user_macros {
            prelude += &format!("#pragma push_macro(\"{name}\")\n#undef {name}\n");
        }
        for &(names, text) in OURS {
            for &name in names.iter().filter(|name| !self.user_has(name)) {
                all.headers.push((name, text.to_owned()));
                if IMPLIED.contains(&name) {
                    prelude.extend(["#include <", name, ">\n"]);
                }
            }
        }
        for name in &self.user_macros {
            prelude += &format!("#pragma pop_macro(\"{name}\")\n");
        }
        for name in PARTLY_BUILT_IN.iter().filter(|name| !self.user_has(name)) {
            let usable = format!("HIP_VERSION_MAJOR >= 7 && __has_include_next(<{name}>)");
            let text = format!("#if {usable}\n#include_next <{name}>\n#endif");
            let text = format!("#pragma clang system_header\n{text}");
            all.headers.push((name, text));
        }
        all.headers.retain(|(name, _)| *name != PRELUDE);
        all.headers.push((PRELUDE, prelude));
        all.options.extend(["-include".into(), PRELUDE.into()]);
        all
    }

    /// hiprtc searches the headers that it is handed first, so ours would hide a directory's.
    fn user_has(&self, name: &str) -> bool {
        let mut directories = self.user_directories.iter();
        self.headers.iter().any(|(own, _)| *own == name)
            || directories.any(|dir| dir.join(name).is_file() && !holds_c_library(dir))
    }

    /// What to do about the header that a log says is missing.
    pub fn advice(&self, log: &str) -> Option<String> {
        let (before, _) = log.split_once("' file not found")?;
        let (_, name) = before.rsplit_once('\'')?;
        let install = |what: &str, debian: &str, amd: &str| {
            format!(
                "{name} is one of {what} headers. Install {debian} (Debian, Ubuntu) or {amd} \
                 (AMD's repositories), or give their directory to Program::include_dir"
            )
        };
        let mut advice = match name.split_once('/').map(|(folder, _)| folder) {
            Some("hip") => install("HIP's", "libamdhip64-dev", "hip-dev"),
            Some("rocwmma") => install("rocWMMA's", "librocwmma-dev", "rocwmma-dev"),
            Some("rocprim") => install("rocPRIM's", "librocprim-dev", "rocprim-dev"),
            Some("hipcub") => install("hipCUB's", "libhipcub-dev", "hipcub-dev"),
            Some("rocrand") => install("rocRAND's", "librocrand-dev", "rocrand-dev"),
            _ => format!("give {name} with Program::header or Program::include_dir"),
        };
        for directory in self.user_directories.iter().filter(|dir| !dir.is_dir()) {
            advice += &format!("; there is no directory {}", directory.display());
        }
        Some(advice)
    }
}

/// Whether the log of a compilation without our headers adds to the log of one with them.
pub(super) fn tells_more(with_ours: &str, without: &str) -> bool {
    let (first, second) = (errors(with_ours), errors(without));
    let misses_ours = |error: &str| {
        let ours = OURS.iter().flat_map(|&(names, _)| names);
        let mut names = ours.chain(&PARTLY_BUILT_IN);
        names.any(|name| error.ends_with(&format!("'{name}' file not found")))
    };
    // An error in both logs is the source's own. One about a header of ours says nothing new.
    first.iter().any(|error| !second.contains(error))
        && (second.iter()).any(|error| !first.contains(error) && !misses_ours(error))
}

/// A log's errors, without their places: each compilation has its own temporary directory.
fn errors(log: &str) -> Vec<&str> {
    let errors = log.lines().filter_map(|line| line.split_once("error: "));
    errors.map(|(_, message)| message).collect()
}

fn flag(option: &str, directory: &Path) -> Result<String> {
    let text = directory.to_str().filter(|text| !text.is_empty());
    let text = text.ok_or_else(|| {
        Error::invalid_argument(format!("the directory {directory:?} is empty or not UTF-8"))
    })?;
    Ok(format!("{option}{text}"))
}

/// The values of the options `flags`, whether joined to the option or following it.
fn values<'a>(options: &'a [String], flags: &[&str]) -> impl Iterator<Item = &'a str> {
    let value = move |(index, option): (usize, &'a String)| match flags
        .iter()
        .find_map(|flag| option.strip_prefix(flag))?
    {
        "" => options.get(index + 1).map(String::as_str),
        joined => Some(joined),
    };
    options.iter().enumerate().filter_map(value)
}

/// The name that `-D` defines. One that begins with `__` is a setting, which headers must see.
fn macro_name(definition: &str) -> Option<&str> {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    let name = definition.trim_start().split(is_separator).next()?;
    (!name.is_empty() && !name.starts_with("__")).then_some(name)
}

/// Distributions put ROCm's headers in `/usr/include`, beside glibc's.
fn holds_c_library(directory: &Path) -> bool {
    directory.join("gnu-versions.h").is_file()
}

/// The `include` directory of the loaded hiprtc, which lies in `lib` or in a subdirectory of it.
fn installation() -> Option<PathBuf> {
    let library = rocm_loader::opened(rocm_loader::Library::Hiprtc)?.path();
    let library = library.canonicalize().ok()?;
    let roots = library.ancestors().skip(2).take(2);
    let mut directories = roots.map(|root| root.join("include"));
    directories.find(|directory| directory.join("hip").is_dir())
}
