//! The manual's links, which must work in the repository and in the API docs.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The targets of `[text](target)`, outside blocks of code.
fn inline(text: &str) -> Vec<&str> {
    let prose = text.split("```").step_by(2);
    let links = prose.flat_map(|part| part.split("](").skip(1));
    links.map(|rest| rest.split(')').next().unwrap()).collect()
}

/// The lines `[label]: target`.
fn definitions(text: &str) -> Vec<(&str, &str)> {
    let lines = text.lines();
    (lines.filter_map(|line| line.strip_prefix('[')?.split_once("]: "))).collect()
}

fn anchors(text: &str) -> Vec<String> {
    let headings = text.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        let kept = words.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        kept.replace(' ', "-")
    };
    headings.map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let docs = fs::read_dir(root().join("docs")).unwrap();
    let others = ["README.md", "CONTRIBUTING.md", "sim/README.md"].map(|it| root().join(it));
    let mut checked = 0;
    for page in docs.map(|entry| entry.unwrap().path()).chain(others) {
        let text = read(&page);
        let defined = definitions(&text).into_iter().map(|(_, target)| target);
        for target in defined.chain(inline(&text)) {
            if target.starts_with("https://") {
                continue;
            }
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = match file {
                "" => page.clone(),
                file => page.parent().unwrap().join(file),
            };
            let found = file.exists()
                && (anchor.is_empty() || anchors(&read(&file)).contains(&anchor.to_owned()));
            assert!(found, "{target} in {}", page.display());
            checked += 1;
        }
    }
    assert!(checked > 50, "{checked}");
}

#[test]
fn each_link_of_a_users_page_has_its_target_in_the_api_docs() {
    let module = read(&root().join("rocm-safe/src/manual/mod.rs"));
    let links = read(&root().join("rocm-safe/src/manual/links.md"));
    let links = definitions(&links);
    for entry in fs::read_dir(root().join("docs")).unwrap() {
        let path = entry.unwrap().path();
        let page = path.file_stem().unwrap().to_str().unwrap();
        if page == "internals" {
            continue;
        }
        assert!(module.contains(&format!("    {page},\n")), "{page}");
        let text = read(&path);
        for target in inline(&text) {
            let works_in_both = target.starts_with('#') || target.starts_with("https://");
            assert!(works_in_both, "{page}: make {target} a reference");
        }
        for (label, target) in definitions(&text) {
            let wanted = match target.strip_prefix("../sim/README.md") {
                Some(anchor) => format!("https://docs.rs/crate/rocm-sim/latest{anchor}"),
                None => format!("crate::manual::{}", target.replace(".md", "")),
            };
            assert!(links.contains(&(label, &wanted)), "[{label}]: {wanted}");
        }
    }
}

#[test]
fn each_link_from_a_doc_comment_leads_to_a_page_and_a_heading() {
    let mut folders = vec![root().join("rocm-safe/src")];
    let mut checked = 0;
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                folders.push(path);
                continue;
            }
            // Rustdoc checks that the page exists, but not the heading.
            for rest in read(&path).split("manual::").skip(1) {
                let target = rest.split([')', '\n']).next().unwrap();
                let (page, anchor) = target.split_once('#').unwrap_or((target, ""));
                let text = read(&root().join(format!("docs/{page}.md")));
                let found = anchor.is_empty() || anchors(&text).contains(&anchor.to_owned());
                assert!(found, "{target} in {}", path.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 20, "{checked}");
}
