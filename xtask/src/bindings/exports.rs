//! The line in each raw function's docs that says which ROCm releases export it.

use std::collections::{HashMap, HashSet};
use std::process::Command;

use anyhow::{Context, Result};
use rocm_sim::Tree;

use super::crates::Table;
use crate::system::output;
use crate::unchecked;

const START: &str = "Exported by ";

/// What is known about the releases of one library.
pub enum Exports {
    /// Each release, with the symbols of its library.
    Read(Vec<(&'static str, HashSet<String>)>),
    /// Each function's committed line. It is kept when a release cannot be read.
    Committed(HashMap<String, String>),
}

impl Exports {
    /// `committed` is the current `functions.rs` of the table's crate.
    pub fn of(table: &Table, committed: &str) -> Self {
        let read = |&(release, tree)| Ok((release, symbols(table, tree)?));
        match table.releases.iter().map(read).collect::<Result<_>>() {
            Ok(releases) => Self::Read(releases),
            Err(error) => {
                let title = table.title;
                unchecked::report(format!("what each release of {title} exports: {error:#}"));
                Self::committed(committed)
            }
        }
    }

    fn committed(source: &str) -> Self {
        let pairs = source.lines().zip(source.lines().skip(1));
        let lines = pairs.filter_map(|(comment, declaration)| {
            let line = comment.strip_prefix("    /// ")?;
            let name = function_name(declaration).filter(|_| line.starts_with(START))?;
            Some((name.to_owned(), line.to_owned()))
        });
        Self::Committed(lines.collect())
    }

    pub fn line(&self, function: &str) -> Option<String> {
        let releases = match self {
            Self::Read(releases) => releases,
            Self::Committed(lines) => return lines.get(function).cloned(),
        };
        let [with, without] = [true, false].map(|wanted| {
            let chosen = releases
                .iter()
                .filter(|it| it.1.contains(function) == wanted);
            Vec::from_iter(chosen.map(|it| it.0)).join(", ")
        });
        Some(match (&*with, &*without) {
            ("", _) => format!("{START}none of ROCm {without}."),
            (_, "") => format!("{START}ROCm {with}."),
            _ => format!("{START}ROCm {with}; not by {without}."),
        })
    }
}

/// The function whose declaration starts on this line.
pub fn function_name(line: &str) -> Option<&str> {
    Some(line.strip_prefix("    pub fn ")?.split_once('(')?.0)
}

fn symbols(table: &Table, tree: &str) -> Result<HashSet<String>> {
    let tree = Tree::get(tree)?;
    let name = tree.name();
    let directory = match table.extra {
        None => tree.lib_dir(),
        // Too large to download only for this.
        Some(extra) => tree.fetched(extra).with_context(|| {
            format!("`cargo sim --rocm {name} --with {extra} fetch` has not run")
        })?,
    };
    let mut paths = table.files.iter().map(|file| directory.join(file));
    let path = paths.find(|path| path.exists());
    let path = path.with_context(|| format!("{name} has no {}", table.title))?;
    let options = ["--dynamic", "--defined-only", "--portability"];
    let symbols = output(Command::new("nm").args(options).arg(path))?;
    let names = symbols.lines().filter_map(|it| it.split([' ', '@']).next());
    Ok(names.map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_committed_line_is_read_back_and_a_note_is_not() {
        let with_a = HashSet::from(["a".to_owned()]);
        let read = Exports::Read(vec![("5.7", HashSet::new()), ("7.2", with_a)]);
        let line = read.line("a").unwrap();
        assert_eq!(line, "Exported by ROCm 7.2; not by 5.7.");
        let source = format!("    /// {line}\n    pub fn a();\n    /// A note.\n    pub fn b();\n");
        let committed = Exports::committed(&source);
        assert_eq!(
            (committed.line("a"), committed.line("b")),
            (Some(line), None)
        );
    }
}
