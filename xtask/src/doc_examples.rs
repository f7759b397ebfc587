//! `cargo xtask doc-examples`: checks that the safe crate's docs show each function in use.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Result, ensure};

use crate::api::{self, Call};

pub fn run() -> Result<()> {
    let (mut missing, mut count) = (BTreeMap::<&str, Vec<&str>>::new(), 0);
    let entries = api::safe_entries()?;
    for entry in &entries {
        let Some(call) = &entry.call else { continue };
        count += 1;
        if !entry.docs.iter().any(|docs| calls(&code(docs), call)) {
            let file = entry.file.rsplit("rocm-safe/src/").next();
            let names = missing.entry(file.unwrap_or_default()).or_default();
            names.push(&entry.path);
        }
    }
    let mut list = String::new();
    for (file, names) in &missing {
        write!(list, "\n  {file}: {}", names.join(", "))?;
    }
    ensure!(
        missing.is_empty(),
        "{} of {count} functions are called in no example of their own, their type's or their \
         module's{list}",
        missing.values().flatten().count()
    );
    println!("All {count} functions that are not plain getters are called in an example");
    Ok(())
}

/// The examples that the tests run, without their comments and hidden lines.
fn code(docs: &str) -> String {
    let (mut lines, mut code) = (docs.lines().map(str::trim), String::new());
    while let Some(fence) = lines.find_map(|line| line.strip_prefix("```")) {
        let is_run = ["", "rust", "no_run", "rust,no_run"].contains(&fence);
        for line in lines.by_ref().take_while(|line| *line != "```") {
            if is_run && !line.starts_with("# ") && !line.starts_with("//") {
                code.extend([line.split(" // ").next().unwrap_or(line), "\n"]);
            }
        }
    }
    code
}

/// Goes by names alone, so a method of another type with the same name passes for this one.
fn calls(code: &str, call: &Call) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    code.match_indices(&call.name).any(|(start, name)| {
        let (before, after) = (&code[..start], &code[start + name.len()..]);
        let is_called = after.starts_with('(') || after.starts_with("::<");
        let Some(owner) = &call.owner else {
            return is_called && !before.ends_with(|c| is_word(c) || c == '.');
        };
        let is_path = before.strip_suffix("::").is_some_and(|path| {
            let bare = path.rsplit_once("::<").filter(|_| path.ends_with('>'));
            let path = bare.map_or(path, |(bare, _)| bare);
            path.rsplit(|c| !is_word(c)).next() == Some(owner)
        });
        is_path && !after.starts_with(is_word)
            || call.has_receiver && is_called && before.ends_with('.')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_call_that_is_shown_and_run_counts() {
        let docs = "Unlike `a.prose()`.\n```text\na.text()\n```\n```no_run\n# a.hidden();\n\
                    // a.comment()\nlet b = Pool::<Vec<u8>>::new(free()).shown::<u8>(); // a.after()\n\
                    MyPool::open().shown_too(b.field).map(Pool::named);\n```";
        let is_called = |name: &str, owner: Option<&str>, has_receiver| {
            let call = Call {
                name: name.to_owned(),
                owner: owner.map(str::to_owned),
                has_receiver,
            };
            calls(&code(docs), &call)
        };
        for name in [
            "prose", "text", "hidden", "comment", "after", "field", "too",
        ] {
            assert!(!is_called(name, Some("Pool"), true), "{name}");
        }
        assert!(is_called("shown", Some("Pool"), true) && is_called("named", Some("Pool"), true));
        assert!(is_called("new", Some("Pool"), false) && !is_called("open", Some("Pool"), false));
        assert!(is_called("free", None, false) && !is_called("shown", None, false));
    }
}
