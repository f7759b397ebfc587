//! The rules of `docs/internals.md` that can be read off the source.

mod imports;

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
fn each_folder_imports_only_the_layers_below_it() {
    let layers: [&[&str]; 7] = [
        &["types"],
        &["kernel"],
        &["runtime"],
        &["hip", "hsa", "smi"],
        &["profile"],
        &["blas", "rand", "rccl", "typed"],
        &["system"],
    ];
    let hip = [
        "runtime", "compile", "stream", "graph", "memory", "kernel", "foreign",
    ];
    let hsa = ["runtime", "agent", "sync", "memory", "kernel", "queue"];
    let layer = |name: &String| layers.iter().position(|it| it.contains(&&**name)).unwrap();
    let mut checked = 0;
    for (from, imports) in imports::graph().iter().filter(|it| !it.0.is_empty()) {
        for to in imports {
            let folders = match &*from[0] {
                "hip" => &hip[..],
                "hsa" => &hsa[..],
                _ => &[],
            };
            let place = |path: &[String]| {
                folders
                    .iter()
                    .position(|it| path.get(1).is_some_and(|name| name == it))
            };
            let is_allowed = match from[0] == to[0] {
                true => from.len() == 1 || place(to) <= place(from),
                false => layer(&to[0]) < layer(&from[0]),
            };
            assert!(is_allowed, "{from:?} imports {to:?}");
            checked += 1;
        }
    }
    assert!(checked > 500, "{checked}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut graph = imports::graph();
    // What imports nothing that is left, or is imported by nothing that is left, is in no circle.
    loop {
        let left = graph.clone();
        graph.retain(|file, imports| {
            imports.retain(|it| left.contains_key(it));
            !imports.is_empty() && left.values().any(|others| others.contains(file))
        });
        if graph.len() == left.len() {
            break;
        }
    }
    assert!(graph.is_empty(), "{graph:#?}");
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
fn only_the_runtime_folder_meets_exit_and_fork_or_makes_a_mutex() {
    for (path, text) in sources("") {
        let code = text.split("#[cfg(test)]").next().unwrap();
        let found = words(code).find(|word| ["atexit", "pthread_atfork", "Mutex"].contains(word));
        let is_process = path.parent().unwrap().ends_with("src/runtime");
        assert!(is_process || found.is_none(), "{found:?} in {path:?}");
    }
}
