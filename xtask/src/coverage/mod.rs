//! `cargo xtask coverage`: which C functions the safe crate wraps, and which releases export them.
//!
//! A function is wrapped if the safe crate's code names it and a public item has it as an alias.

mod libraries;
mod page;
mod raw_docs;
mod reasons;
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use rocm_sim::workspace;

use crate::api::{self, Entry};
use crate::{read, unchecked, write};
use libraries::{LIBRARIES, Library};
use page::PAGE;
pub use raw_docs::strip as without_generated_docs;
use reasons::{Functions, TABLE};

const SAFE_DOCS: &str = "https://docs.rs/rocm-safe/latest/rocm_safe";

type Names = BTreeSet<String>;

/// What is known of one C function.
struct Row {
    function: String,
    wrapper: Wrapper,
    /// Each release that was read, and whether it exports the function.
    releases: Vec<(&'static str, bool)>,
}

enum Wrapper {
    /// Links, in Markdown.
    Items(String),
    Reason(String),
    None,
}

pub fn run(check: bool) -> Result<()> {
    let (callers, links) = (source::callers()?, links(&api::safe_entries()?));
    let tables = LIBRARIES.iter().map(source::declared);
    let tables = tables.collect::<Result<Vec<_>>>()?;
    let mut functions = Functions::default();
    for name in tables.iter().flat_map(|(_, names)| names) {
        functions.all.insert(name.clone());
        if callers.contains_key(name) {
            functions.called.insert(name.clone());
            (functions.wrapped).extend(links.contains_key(name).then(|| name.clone()));
        }
    }
    let table = reasons::prune(&read(&workspace().join(TABLE))?, &functions);
    let reasons = reasons::assign(&table, &functions);
    let stale = reasons.stale.iter();
    let mut faults = Vec::from_iter(stale.map(|fault| format!("{TABLE}: {fault}")));

    let committed = read(&workspace().join(PAGE)).unwrap_or_default();
    let mut page = page::INTRODUCTION.to_owned();
    let mut files = BTreeMap::from([(workspace().join(TABLE), table.clone())]);
    for (library, (path, names)) in LIBRARIES.iter().zip(&tables) {
        let (columns, mut rows) = (columns(library, &committed)?, Vec::new());
        for name in names {
            let wrapper = match (callers.get(name), links.get(name), reasons.of.get(&**name)) {
                (Some(_), Some(links), _) => Wrapper::Items(links.clone()),
                (_, Some(links), Some(reason)) => Wrapper::Reason(format!("{reason}; see {links}")),
                (_, None, Some(reason)) => Wrapper::Reason((*reason).to_owned()),
                // The alias leads to an item that does the same job by another call.
                (None, Some(links), None) => Wrapper::Reason(format!("see {links}")),
                (Some(files), None, None) => {
                    let files = Vec::from_iter(files.iter().cloned()).join(", ");
                    faults.push(format!(
                        "{name} is the doc(alias) of no public item ({files})"
                    ));
                    Wrapper::None
                }
                (None, None, None) => {
                    let fault = || format!("{name} has no wrapper, and no reason in {TABLE}");
                    faults.extend(library.needs_reasons.then(fault));
                    Wrapper::None
                }
            };
            let releases = columns.iter().map(|it| (it.0, it.1.contains(name)));
            rows.push(Row {
                function: name.clone(),
                wrapper,
                releases: releases.collect(),
            });
        }
        page += &page::section(library, &rows);
        // One file may have several tables.
        let bare = raw_docs::strip(&read(path)?);
        let source = files.entry(path.clone()).or_insert(bare);
        *source = raw_docs::add(source, &rows);
    }
    files.insert(workspace().join(PAGE), page);
    faults.extend(update(files, check)?);
    ensure!(faults.is_empty(), "\n  {}", faults.join("\n  "));
    println!("{PAGE} and the raw crates' docs are up to date");
    Ok(())
}

/// For each alias, links to the items that have it.
fn links(entries: &[Entry]) -> BTreeMap<String, String> {
    let mut links = BTreeMap::<String, String>::new();
    for Entry {
        path,
        page,
        aliases,
        ..
    } in entries
    {
        for alias in aliases {
            let list = links.entry(alias.clone()).or_default();
            let comma = if list.is_empty() { "" } else { ", " };
            *list += &format!("{comma}[`{path}`]({SAFE_DOCS}/{page})");
        }
    }
    links
}

/// What each release exports. Where that cannot be read, the committed page stands.
fn columns(library: &Library, committed: &str) -> Result<Vec<(&'static str, Names)>> {
    let column = |&(release, tree)| {
        let exports = library.exports(tree).or_else(|error| {
            let title = library.title;
            unchecked::report(format!("what {title} {release} exports: {error:#}"));
            page::recorded(committed, title, release)
        });
        Ok((release, exports?))
    };
    library.releases.iter().map(column).collect()
}

/// Writes the files that differ, or with `check` says how they do.
fn update(files: BTreeMap<PathBuf, String>, check: bool) -> Result<Vec<String>> {
    let mut faults = Vec::new();
    for (path, text) in files {
        let committed = read(&path).unwrap_or_default();
        if committed == text {
            continue;
        }
        if check {
            let mut lines = text.lines().zip(committed.lines());
            let (wanted, found) = lines.find(|(a, b)| a != b).unwrap_or_default();
            let file = path.strip_prefix(workspace())?.display();
            faults.push(format!(
                "{file} is stale. Run `cargo xtask coverage`\n  -{found}\n  +{wanted}"
            ));
        } else {
            write(&path, &text)?;
        }
    }
    Ok(faults)
}
