//! Promises that rustdoc does not show, learnt by compiling and running a program: the values of
//! constants, the auto traits of what hides behind `impl Trait` and `async fn`, and inference.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::client::Client;
use super::promise::{Promise, Promises};

const PRELUDE: &str = r#"#![allow(warnings)]
fn show(probe: usize, value: &dyn std::fmt::Debug) { println!("{probe} {value:?}") }
fn any<T>() -> T { unreachable!() }
"#;

const AUTO_TRAITS: [&str; 3] = ["Send", "Sync", "Unpin"];

#[derive(Debug)]
pub struct Probe {
    subject: String,
    /// One line of statements, which give `show` each thing that is promised.
    code: String,
    /// Failing to compile is an answer, and not a gap in the check.
    may_fail: bool,
}

impl Probe {
    /// Probes a constant by the `Debug` form of `expression`.
    pub fn constant(path: &str, expression: &str) -> Self {
        Self {
            subject: format!("the value of {path}"),
            code: format!("show(PROBE, &{expression})"),
            may_fail: false,
        }
    }

    /// Probes a constant slice, which may gain elements.
    pub fn list(path: &str) -> Self {
        Self {
            code: format!("for element in {path} {{ show(PROBE, element) }}"),
            ..Self::constant(path, path)
        }
    }

    /// While a type converts only from itself, `closure()?` infers the closure's error type. Any
    /// other `From` ends that, even one of a private type, which rustdoc leaves out.
    pub fn inferred_error(path: &str) -> Self {
        Self {
            subject: format!("{path} converts only from itself"),
            code: format!(
                "fn infer() -> Result<(), {path}> {{ (|| Ok(()))()?; Ok(()) }} show(PROBE, &true)"
            ),
            may_fail: true,
        }
    }

    /// Probes the result of a function. The call is compiled, and never made.
    pub fn hidden_result(path: &str, arguments: usize) -> Vec<Self> {
        let call = format!("{path}({})", "any(),".repeat(arguments));
        let probe = |subject: String, bound: &str| Self {
            subject,
            code: format!(
                "fn has<T: {bound}>(_: T) {{}} \
                 if false {{ has(unsafe {{ {call} }}) }} show(PROBE, &true)"
            ),
            may_fail: !bound.is_empty(),
        };
        let each = AUTO_TRAITS.map(|name| probe(format!("the result of {path} is {name}"), name));
        let any = probe(format!("the auto traits of the result of {path}"), "");
        each.into_iter().chain([any]).collect()
    }
}

/// What the probes show, and the subjects of those that should have compiled and did not.
pub fn observe(client: &Client, probes: &[Probe]) -> Result<(Promises, Vec<String>)> {
    let mut failed = BTreeSet::new();
    // The compiler stops between its passes, so the errors may come in several rounds.
    loop {
        let built = client.build(&program(probes, &failed)?)?;
        if built.status.success() {
            break;
        }
        let (known, messages) = (failed.len(), String::from_utf8(built.stdout)?);
        let numbers = messages.lines().filter_map(failed_probe);
        failed.extend(numbers.filter(|number| *number < probes.len()));
        let said = String::from_utf8_lossy(&built.stderr);
        ensure!(failed.len() > known, "cannot build the probes: {said}");
    }
    let mut promises = Promises::default();
    for line in client.run()?.lines() {
        let (number, value) = line.split_once(' ').unwrap_or_default();
        let probe = &probes[number.parse::<usize>()?];
        promises.add(&probe.subject, Promise::plain(value));
    }
    let gaps = failed.iter().map(|&number| &probes[number]);
    let gaps = gaps.filter(|probe| !probe.may_fail);
    Ok((promises, gaps.map(|gap| gap.subject.clone()).collect()))
}

/// Each probe has a line and a function, so that its error hides no other's.
fn program(probes: &[Probe], failed: &BTreeSet<usize>) -> Result<String> {
    let (mut source, mut calls) = (PRELUDE.to_owned(), String::new());
    for (number, probe) in probes.iter().enumerate() {
        if !failed.contains(&number) {
            let code = probe.code.replace("(PROBE,", &format!("({number},"));
            write!(source, "fn probe_{number}() {{ {code} }}")?;
            write!(calls, "probe_{number}();")?;
        }
        source.push('\n');
    }
    Ok(format!("{source}fn main() {{ {calls} }}\n"))
}

/// The probe that one of cargo's messages finds fault with.
fn failed_probe(message: &str) -> Option<usize> {
    let message = &serde_json::from_str::<Value>(message).ok()?["message"];
    let mut spans = message["spans"].as_array()?.iter();
    let span =
        spans.find(|span| span["is_primary"] == true && span["file_name"] == "src/main.rs")?;
    let line = span["line_start"].as_u64()? as usize;
    let number = line.checked_sub(PRELUDE.lines().count() + 1)?;
    (message["level"] == "error").then_some(number)
}
