//! What the source declares and calls.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use proc_macro2::{TokenStream, TokenTree};
use rocm_sim::workspace;

use super::Names;
use super::libraries::Library;
use crate::read;

/// The file that has a library's `function_table!`, and the functions of that table.
pub fn declared(library: &Library) -> Result<(PathBuf, Names)> {
    let (directory, table) = library.table;
    let start = format!("    pub struct {table}(");
    for (path, source) in sources(&workspace().join(directory))? {
        let lines = source.lines().skip_while(|line| !line.starts_with(&start));
        let names = lines.take_while(|line| *line != "}").filter_map(function);
        let names = Names::from_iter(names.map(str::to_owned));
        if !names.is_empty() {
            return Ok((path, names));
        }
    }
    bail!("{directory} has no table {table}")
}

/// The function whose declaration starts on this line of a table.
pub fn function(line: &str) -> Option<&str> {
    Some(line.strip_prefix("    pub fn ")?.split_once('(')?.0)
}

/// For each identifier in the safe crate's code, the files that have it.
pub fn callers() -> Result<BTreeMap<String, Names>> {
    let (root, mut callers) = (workspace().join("rocm-safe/src"), BTreeMap::new());
    for (path, source) in sources(&root)? {
        let file = path.strip_prefix(&root)?.display().to_string();
        for name in identifiers(&source)? {
            let files: &mut Names = callers.entry(name).or_default();
            files.insert(file.clone());
        }
    }
    Ok(callers)
}

fn sources(path: &Path) -> Result<Vec<(PathBuf, String)>> {
    let mut all = Vec::new();
    if path.is_dir() {
        for entry in path.read_dir()? {
            all.extend(sources(&entry?.path())?);
        }
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        all.push((path.to_owned(), read(path)?));
    }
    Ok(all)
}

/// A name in a comment, a string or a file's unit tests is not a call.
fn identifiers(source: &str) -> Result<Names> {
    let code = source
        .split("\n#[cfg(test)]\nmod tests {")
        .next()
        .unwrap_or(source);
    let tokens: TokenStream = code.parse().map_err(|error| anyhow!("{error}"))?;
    let mut pending = Vec::from_iter(tokens);
    let mut names = Names::new();
    while let Some(token) = pending.pop() {
        match token {
            TokenTree::Group(group) => pending.extend(group.stream()),
            TokenTree::Ident(name) => names.extend([name.to_string()]),
            _ => {}
        }
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_code_counts_as_a_call() {
        let source =
            "/// hipA\nfn f() { call!(hipB, \"hipC\") } // hipD\n#[cfg(test)]\nmod tests { hipE }";
        let names = Vec::from_iter(super::identifiers(source).unwrap());
        assert_eq!(names, ["call", "doc", "f", "fn", "hipB"]);
    }
}
