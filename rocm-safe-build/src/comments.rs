//! Finds the comment above a kernel, and turns it into Markdown.

use crate::names::is_word_character;
use crate::sources::Sources;

/// The lines of the comment above the kernel `name`, or above the macro call that defines it.
pub(crate) fn documentation(sources: &Sources, name: &str) -> Vec<String> {
    let function = name.split(['<', '(']).next().unwrap_or(name);
    let function = function.rsplit("::").next().unwrap_or(function);
    let mut in_macro = None;
    for file in &sources.files {
        for (comment, code) in statements(&file.text) {
            let has = |text: &str, word| text.split(|c| !is_word_character(c)).any(|it| it == word);
            // A parameter of another kernel may have this name too.
            let is_declared = code.match_indices(function).any(|(at, _)| {
                let (before, after) = (&code[..at], &code[at + function.len()..]);
                !before.ends_with(is_word_character) && after.trim_start().starts_with(['(', '<'])
            });
            if is_declared && has(&code, "__global__") && !comment.is_empty() {
                return markdown(&comment);
            }
            let is_macro_call = code
                .split('(')
                .next()
                .is_some_and(|it| it == it.to_uppercase());
            if is_macro_call && has(&code, function) && in_macro.is_none() {
                in_macro = Some(comment);
            }
        }
    }
    markdown(&in_macro.unwrap_or_default())
}

/// Splits a file into runs of code lines, each with the comment lines directly above it. A run ends
/// at a blank line, at a comment, and at a line that has `;`, `{` or `}`.
fn statements(text: &str) -> Vec<(Vec<&str>, String)> {
    let (mut all, mut comment, mut code) = (Vec::new(), Vec::new(), String::new());
    let mut in_block = false;
    for line in text.lines().map(str::trim) {
        let starts_block = line.starts_with("/*");
        let is_comment = in_block || starts_block || line.starts_with("//");
        if !is_comment {
            code.extend([line.split("//").next().unwrap_or(line), " "]);
        }
        let ends = line.is_empty() || line.starts_with('#') || line.contains([';', '{', '}']);
        if if is_comment { !code.is_empty() } else { ends } {
            all.push((std::mem::take(&mut comment), std::mem::take(&mut code)));
        }
        if is_comment {
            let text = match in_block || starts_block {
                true => line
                    .trim_end_matches("*/")
                    .trim_start_matches("/*")
                    .trim_start_matches(['*', '!']),
                false => line.trim_start_matches(['/', '!']),
            };
            comment.push(text.trim());
            in_block = (in_block || starts_block) && !line.contains("*/");
        }
    }
    all.push((comment, code));
    all
}

/// Keeps code spans, and escapes what rustdoc would take for a link, HTML, emphasis or a doctest.
fn markdown(comment: &[&str]) -> Vec<String> {
    let (mut lines, mut in_fence) = (Vec::new(), false);
    for &line in comment {
        if line.starts_with("```") || line.starts_with("~~~") {
            lines.push(if in_fence { "```" } else { "```text" }.to_owned());
            in_fence = !in_fence;
            continue;
        }
        let (mut escaped, mut in_span) = (String::new(), false);
        let has_spans = line.matches('`').count() % 2 == 0;
        for c in line.chars().filter(|&c| c != '\r') {
            in_span ^= has_spans && c == '`';
            let is_special = "[]<>*_\\#&~|".contains(c) || c == '`' && !has_spans;
            if is_special && !in_span && !in_fence {
                escaped.push('\\');
            }
            escaped.push(c);
        }
        lines.push(escaped);
    }
    lines.extend(in_fence.then(|| "```".to_owned()));
    let text = lines.join("\n");
    text.trim().lines().map(str::to_owned).collect()
}
