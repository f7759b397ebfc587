//! The errors for an image that cannot be loaded.

use std::fmt;

use crate::Error;

/// Refuses the image, with a formatted reason, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($why:tt)+) => {
        if !$condition {
            return Err(super::refusal::malformed(format_args!($($why)+)));
        }
    };
}
pub(super) use require;

pub(super) fn malformed(why: impl fmt::Display) -> Error {
    Error::invalid_image(format!("not a valid AMD GPU code object: {why}"))
}

/// Joins the first few names, for a message.
pub(super) fn list<T: fmt::Display>(names: impl ExactSizeIterator<Item = T>) -> String {
    const SHOWN: usize = 32;
    let count = names.len();
    let shown: Vec<String> = names.take(SHOWN).map(|name| name.to_string()).collect();
    match count {
        0 => "none".to_owned(),
        1..=SHOWN => shown.join(", "),
        _ => format!("{} and {} more", shown.join(", "), count - SHOWN),
    }
}
