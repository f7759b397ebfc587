//! The hand-kept table of why a function has no wrapper. Its own head gives its form.

use std::collections::BTreeMap;

use super::Names;

pub const TABLE: &str = "xtask/unwrapped.txt";

/// Starts the reason of a function that the safe crate calls, but that no public item stands for.
const INTERNAL: &str = "used inside";

/// The functions of all libraries, by what the safe crate does with them.
#[derive(Default)]
pub struct Functions {
    pub all: Names,
    /// Named in its code.
    pub called: Names,
    /// Called, and an alias of a public item.
    pub wrapped: Names,
}

#[derive(Default)]
pub struct Reasons<'a> {
    pub of: BTreeMap<&'a str, &'a str>,
    /// What in the table is not true.
    pub stale: Vec<String>,
}

/// Each name or pattern, with its reason.
fn rules(table: &str) -> Vec<(&str, &str)> {
    let (mut rules, mut reason) = (Vec::new(), "");
    for line in table.lines().filter(|line| !line.starts_with('#')) {
        match line.starts_with(char::is_whitespace) {
            true => rules.extend(line.split_whitespace().map(|name| (name, reason))),
            false => reason = line.trim_end(),
        }
    }
    // A name outranks a pattern.
    rules.sort_by_key(|(name, _)| name.contains('*'));
    rules
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let tails = |name: &str| (0..=name.len()).any(|skip| matches(rest, &name[skip..]));
    name.strip_prefix(start).is_some_and(tails)
}

pub fn assign<'a>(table: &'a str, functions: &'a Functions) -> Reasons<'a> {
    let mut reasons = Reasons::default();
    for (pattern, reason) in rules(table) {
        let before = reasons.of.len();
        for name in functions.all.difference(&functions.wrapped) {
            let fits = functions.called.contains(name) == reason.starts_with(INTERNAL);
            if fits && !reason.is_empty() && matches(pattern, name) {
                reasons.of.entry(name).or_insert(reason);
            }
        }
        if reasons.of.len() == before {
            let fault = format!("{pattern} is not a function to which \"{reason}\" applies");
            reasons.stale.push(fault);
        }
        for other in reason.split('`').skip(1).step_by(2) {
            if !functions.called.contains(other) {
                let fault = format!("the reason of {pattern} names {other}, which is not called");
                reasons.stale.push(fault);
            }
        }
    }
    reasons
}

/// The table without the names and patterns whose functions have all come to be wrapped.
pub fn prune(table: &str, functions: &Functions) -> String {
    let is_spent = |pattern: &str| {
        let mut names = functions.all.iter().filter(|name| matches(pattern, name));
        names.clone().next().is_some() && names.all(|name| functions.wrapped.contains(name))
    };
    let mut kept = Vec::new();
    // Backwards, so that a reason is seen after its names.
    let mut has_names = false;
    for line in table.lines().rev() {
        if line.starts_with(char::is_whitespace) {
            let names = Vec::from_iter(line.split_whitespace().filter(|name| !is_spent(name)));
            kept.extend((!names.is_empty()).then(|| format!("    {}\n", names.join(" "))));
            has_names |= !names.is_empty();
        } else if line.is_empty() || line.starts_with('#') || std::mem::take(&mut has_names) {
            kept.push(format!("{line}\n"));
        }
    }
    kept.into_iter().rev().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn functions() -> Functions {
        let names = |words: &str| words.split(' ').map(str::to_owned).collect();
        Functions {
            all: names("texA texB texOld copy copyOld inner"),
            called: names("texB copy inner"),
            wrapped: names("texB copy"),
        }
    }

    #[test]
    fn a_name_outranks_a_pattern_and_a_wrapper_both() {
        let table =
            "# A.\ntextures\n    t*x*\nsame as `copy`\n    copyOld texOld\nused inside\n  inner";
        let functions = functions();
        let reasons = assign(table, &functions);
        let expected = [
            ("copyOld", "same as `copy`"),
            ("inner", "used inside"),
            ("texA", "textures"),
            ("texOld", "same as `copy`"),
        ];
        assert_eq!(Vec::from_iter(reasons.of), expected);
        assert!(reasons.stale.is_empty(), "{:?}", reasons.stale);
    }

    #[test]
    fn a_reason_that_is_not_true_is_stale() {
        for table in [
            "wrapped\n  copy",
            "unknown\n  gone",
            "no match\n  gl*",
            "twice\n  texA texA",
            "called\n  inner",
            "used inside\n  texA",
            "same as `texOld`\n  texA",
            "  texA",
        ] {
            assert_eq!(assign(table, &functions()).stale.len(), 1, "{table}");
        }
    }

    #[test]
    fn pruning_drops_only_what_is_wrapped() {
        let table = "# A.\n\na\n    copy\nb\n    texB tex* typo\n";
        assert_eq!(prune(table, &functions()), "# A.\n\nb\n    tex* typo\n");
    }
}
