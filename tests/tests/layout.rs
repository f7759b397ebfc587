//! The rules of `docs/internals.md` that can be read off the source.

use std::fs;
use std::path::{Path, PathBuf};

/// Each file of a folder of the safe crate.
fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../rocm-safe/src");
    let (mut found, mut paths) = (Vec::new(), vec![root.join(folder)]);
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(&path).unwrap().map(|it| it.unwrap().path()));
        } else if path
            .extension()
            .is_some_and(|kind| kind == "rs" || kind == "h")
        {
            found.push((path.clone(), fs::read_to_string(path).unwrap()));
        }
    }
    assert!(!found.is_empty(), "{folder} has no source");
    found
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

#[test]
fn hips_folders_depend_one_way() {
    let folders = [
        "runtime", "compile", "stream", "graph", "memory", "kernel", "foreign",
    ];
    let exports = &sources("hip/mod.rs")[0].1;
    for (place, folder) in folders.iter().enumerate() {
        // A later folder is reached by its name, or by a type that `hip` exports from it.
        let mut later = folders[place + 1..].to_vec();
        for export in exports.split("pub use ").skip(1) {
            let mut names = words(export.split(';').next().unwrap());
            if folders[place + 1..].contains(&names.next().unwrap()) {
                later.extend(names.filter(|name| name.starts_with(char::is_uppercase)));
            }
        }
        for (path, text) in sources(&format!("hip/{folder}")) {
            let code = text.lines().filter(|line| !line.trim().starts_with("//"));
            let code: String = code.collect();
            for rest in code.split("crate::hip::").skip(1) {
                let named = match rest.strip_prefix('{') {
                    Some(list) => list.split('}').next(),
                    None => words(rest).next(),
                };
                let wrong = words(named.unwrap()).find(|word| later.contains(word));
                assert_eq!(wrong, None, "in {}", path.display());
            }
        }
    }
}

#[test]
fn each_workaround_is_named_where_it_is_done() {
    let table = &sources("runtime/workaround.rs")[0].1;
    let rows = table.split("\nworkarounds! {").nth(1).unwrap().lines();
    let rows = rows.filter(|line| !line.trim().starts_with("//"));
    let names: Vec<_> = rows.filter_map(|row| row.trim().split_once(": ")).collect();
    let all: String = sources("").into_iter().map(|(_, text)| text).collect();
    let mut unnamed: Vec<_> = names.iter().map(|(name, _)| *name).collect();
    unnamed.retain(|name| !all.contains(&format!("Workaround::{name}")));
    assert!(names.len() > 20 && unnamed.is_empty(), "{unnamed:?}");
    for rest in all.split("`Workaround::").skip(1) {
        let name = words(rest).next().unwrap();
        let known = name == "applies" || names.iter().any(|(row, _)| *row == name);
        assert!(known, "{name} has no row");
    }
}

#[test]
fn only_the_process_module_meets_exit_and_fork_or_makes_a_mutex() {
    for (path, text) in sources("") {
        let code = text.split("#[cfg(test)]").next().unwrap();
        let found = words(code).find(|word| ["atexit", "pthread_atfork", "Mutex"].contains(word));
        let is_process = path.parent().unwrap().ends_with("src/runtime");
        assert!(is_process || found.is_none(), "{found:?} in {path:?}");
    }
}
