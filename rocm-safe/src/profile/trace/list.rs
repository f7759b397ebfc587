//! Lists of domains, as people write them.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// Names of tracing domains, written as in `ROCPROFSYS_ROCM_DOMAINS`.
///
/// Names are in any letter case, with commas, semicolons, colons or white space between them.
/// Repeats are dropped. Parsing needs no ROCm, and so does not say whether a domain exists.
///
/// ```
/// let list: rocm_safe::trace::DomainList = "HIP_API; kernel_dispatch,\r\nhip_api".parse()?;
/// assert_eq!(list.to_string(), "hip_api,kernel_dispatch");
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DomainList(String);

impl DomainList {
    /// The longest text that parses, in bytes.
    pub const MAX_LEN: usize = 4096;

    /// The names, in lower case and in the order given. There is at least one.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.split(',')
    }
}

impl FromStr for DomainList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > Self::MAX_LEN {
            let message = format!("a list of domains is at most {} bytes", Self::MAX_LEN);
            return Err(Error::parse(message, Some(Self::MAX_LEN)));
        }
        // An editor may start a file with a byte-order mark.
        let separates = |c: char| c.is_whitespace() || matches!(c, ',' | ';' | ':' | '\u{feff}');
        let belongs = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if let Some((at, stray)) = text
            .char_indices()
            .find(|c| !separates(c.1) && !belongs(c.1))
        {
            let message = format!(
                "the list of domains has {stray:?} at byte {at}. A name has only letters, digits \
                 and underscores, as in hip_api,kernel_dispatch"
            );
            return Err(Error::parse(message, Some(at)));
        }
        let lower = text.to_ascii_lowercase();
        let mut names: Vec<&str> = Vec::new();
        for name in lower.split(separates) {
            if !name.is_empty() && !names.contains(&name) {
                names.push(name);
            }
        }
        if names.is_empty() {
            let message = "the list of domains is empty. Name some, as in hip_api,kernel_dispatch";
            return Err(Error::parse(message, None));
        }
        Ok(Self(names.join(",")))
    }
}

impl AsRef<str> for DomainList {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for DomainList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
