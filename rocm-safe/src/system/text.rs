//! The layout of the report: headings, and rows of a label and a value.

use std::fmt::Display;
use std::io::Write;

use crate::{Error, Result};

const LABEL_WIDTH: usize = 26;

/// Writes each line at once, so that the lines before a crash are not lost.
pub(super) struct Text<'a>(pub &'a mut dyn Write);

impl Text<'_> {
    pub fn heading(&mut self, title: impl Display) {
        // A write fails only when no one is reading any more.
        _ = writeln!(self.0, "\n{title}");
    }

    pub fn row(&mut self, label: impl Display, value: impl Display) {
        let indent = format!("\n  {:LABEL_WIDTH$}", "");
        let value = value.to_string().trim_end().replace('\n', &indent);
        _ = writeln!(self.0, "  {:<LABEL_WIDTH$}{value}", format!("{label} "));
    }

    /// A row with the value, or with why there is none.
    pub fn outcome(&mut self, label: impl Display, outcome: Result<impl Display>) {
        match outcome {
            Ok(value) => self.row(label, value),
            Err(Error::NotSupported(absent)) => {
                self.row(label, format_args!("no: {}", absent.why()))
            }
            // The list of places that were searched is long, and is under "Libraries" already.
            Err(Error::LibraryNotFound(detail)) => {
                let text = detail.to_string();
                let cause = text.split(". ").next().unwrap_or_default();
                self.row(label, format_args!("no: {cause}"));
            }
            Err(Error::Asleep(_)) => self.row(label, "unknown: the GPU is asleep"),
            Err(error) => self.row(label, format_args!("failed: {error}")),
        }
    }
}
