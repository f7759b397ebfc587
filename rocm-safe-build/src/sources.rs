//! Finds the headers that a `.hip` file includes.
//!
//! Every `#include` line counts, whatever `#if` it is under, since a GPU that is not among the
//! targets may take another branch. The compiler is then given these files and no directory, at
//! build time as at run time. So a header that is missed here is an error, never a stale build.

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

/// The `.hip` file, and then its headers.
pub(crate) struct Sources {
    pub files: Vec<File>,
}

pub(crate) struct File {
    /// What the compiler knows it as: its path from the deepest directory that holds all the files.
    pub name: String,
    pub text: String,
    /// `None` for a file that only forwards to a header in an include directory.
    pub path: Option<PathBuf>,
}

impl Sources {
    pub fn gather(source: &Path, directories: &[PathBuf]) -> Result<Self> {
        let mut paths = vec![absolute(source)?];
        let (mut texts, mut aliases) = (Vec::new(), Vec::new());
        while let Some(path) = paths.get(texts.len()).cloned() {
            let text = fs::read_to_string(&path);
            let text = text.with_context(|| format!("cannot read {}", path.display()))?;
            for (name, is_quoted) in text.lines().filter_map(included) {
                let beside = path.parent().map(|directory| directory.join(name));
                let beside = beside.filter(|it| is_quoted && it.is_file());
                let mut others = directories.iter().map(|directory| directory.join(name));
                let Some(found) = beside.clone().or_else(|| others.find(|it| it.is_file())) else {
                    continue;
                };
                let found = absolute(&found)?;
                if beside.is_none() {
                    aliases.push((name.to_owned(), found.clone()));
                }
                if !paths.contains(&found) {
                    paths.push(found);
                }
            }
            texts.push(text);
        }

        // The extra directory keeps these names apart from the forwarding headers, and from ROCm's.
        let mut parents = paths[0].ancestors().skip(1);
        let root = parents.find(|root| paths.iter().all(|path| path.starts_with(root)));
        let name_of = |path: &Path| {
            let inside = root.and_then(|root| path.strip_prefix(root).ok());
            format!("sources/{}", inside.unwrap_or(path).display())
        };
        let mut files = Vec::new();
        for (path, text) in paths.iter().zip(texts) {
            let (name, path) = (name_of(path), Some(path.clone()));
            files.push(File { name, text, path });
        }
        for (name, target) in aliases {
            if files.iter().all(|file| file.name != name) {
                let (text, path) = (format!("#include <{}>", name_of(&target)), None);
                files.push(File { name, text, path });
            }
        }
        Ok(Self { files })
    }

    /// The source that the compiler starts from.
    pub fn entry(&self) -> String {
        format!("#include <{}>", self.files[0].name)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().filter_map(|file| file.path.as_deref())
    }

    /// Replaces the names of the compiler's temporary copies in a log.
    pub fn with_real_paths(&self, log: &str) -> String {
        let first = &self.files[0];
        let depth = Path::new(&first.name).components().count() - 1;
        let root = first.path.iter().find_map(|it| it.ancestors().nth(depth));
        let root = root.unwrap_or(Path::new("/"));
        let rewrite = |line: &str| {
            let rest = line.strip_prefix("In file included from ");
            match rest.unwrap_or(line).split_once("/include/sources/") {
                Some((_, place)) => {
                    let lead = &line[..line.len() - rest.unwrap_or(line).len()];
                    Some(format!("{lead}{}", root.join(place).display()))
                }
                None => rest.is_none().then(|| line.to_owned()),
            }
        };
        let lines: Vec<String> = log.lines().filter_map(rewrite).collect();
        lines
            .join("\n")
            .replace("Program::header or Program::", "Build::")
    }
}

/// The file that a line includes, and whether its name is in quotes.
fn included(line: &str) -> Option<(&str, bool)> {
    let directive = line
        .trim_start_matches('\u{feff}')
        .trim()
        .strip_prefix('#')?;
    let operand = directive.trim_start().strip_prefix("include")?.trim_start();
    match operand.split_at_checked(1)? {
        ("\"", rest) => Some((rest.split_once('"')?.0, true)),
        ("<", rest) => Some((rest.split_once('>')?.0, false)),
        _ => None,
    }
}

/// Removes `..`, but keeps symbolic links, so that each file stays where its includer expects it.
pub(crate) fn absolute(path: &Path) -> Result<PathBuf> {
    let mut plain = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            _ => plain.push(part),
        }
    }
    Ok(plain)
}
