//! The line of each raw function's docs that gives its releases and its safe wrapper.

use super::source::function;
use super::{Row, Wrapper};

/// Such a line starts with one of these, and no other line does.
const STARTS: [&str; 3] = ["Exported by ", "Safe wrapper: ", "No safe wrapper: "];

/// A table's source without those lines.
pub fn strip(source: &str) -> String {
    let is_ours = |line: &str| {
        let text = line.strip_prefix("    /// ");
        text.is_some_and(|text| STARTS.iter().any(|start| text.starts_with(start)))
    };
    let lines = source.split_inclusive('\n');
    lines.filter(|line| !is_ours(line)).collect()
}

/// Adds the line of each of `rows` to a source that lacks it.
pub fn add(source: &str, rows: &[Row]) -> String {
    let mut text = String::new();
    for line in source.split_inclusive('\n') {
        let row = function(line).and_then(|name| rows.iter().find(|row| row.function == name));
        if let Some(sentences) = row.map(sentences).filter(|it| !it.is_empty()) {
            text += &format!("    /// {}\n", sentences.join(" "));
        }
        text += line;
    }
    text
}

fn sentences(row: &Row) -> Vec<String> {
    let [exported, wrapped, unwrapped] = STARTS;
    let [with, without] = [true, false].map(|wanted| {
        let releases = row.releases.iter().filter(|it| it.1 == wanted);
        Vec::from_iter(releases.map(|it| it.0)).join(", ")
    });
    let releases = match (&*with, &*without) {
        ("", "") => None,
        ("", _) => Some(format!("{exported}none of ROCm {without}.")),
        (_, "") => Some(format!("{exported}ROCm {with}.")),
        _ => Some(format!("{exported}ROCm {with}; not by {without}.")),
    };
    let wrapper = match &row.wrapper {
        Wrapper::Items(links) => Some(format!("{wrapped}{links}.")),
        Wrapper::Reason(reason) => Some(format!("{unwrapped}{reason}.")),
        Wrapper::None => None,
    };
    releases.into_iter().chain(wrapper).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_comes_and_goes_and_a_note_stays() {
        let source = "    /// Exported from 6.0.\n    pub fn a();\n    pub fn b();\n";
        let row = Row {
            function: "a".to_owned(),
            wrapper: Wrapper::Reason("textures".to_owned()),
            releases: vec![("5.7", false), ("6.4", true), ("7.2", true)],
        };
        let added = add(source, &[row]);
        let line = "    /// Exported by ROCm 6.4, 7.2; not by 5.7. No safe wrapper: textures.";
        assert_eq!(added.lines().nth(1), Some(line));
        assert_eq!(strip(&added), source);
    }
}
