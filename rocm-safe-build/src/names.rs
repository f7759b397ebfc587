//! Makes Rust identifiers of C++ names.

const KEYWORDS: &str = "_ Self abstract as async await become box break const continue crate do dyn \
    else enum extern false final fn for gen if impl in let loop macro match mod move mut override \
    priv pub ref return self static struct super trait true try type typeof unsafe unsized use \
    virtual where while yield";

/// The identifiers of one scope.
pub(crate) struct Names(Vec<String>);

impl Names {
    /// A scope in which the generated code itself uses the names `reserved`.
    pub fn new(reserved: &[&str]) -> Self {
        Self(reserved.iter().map(|name| name.to_string()).collect())
    }

    /// Gives `name`, with underscores added if it is a keyword or is taken.
    pub fn claim(&mut self, mut name: String) -> String {
        if name.starts_with(|c: char| c.is_ascii_digit()) || name.is_empty() {
            name.insert(0, '_');
        }
        while self.0.contains(&name) || KEYWORDS.split(' ').any(|keyword| keyword == name) {
            name.push('_');
        }
        self.0.push(name.clone());
        name
    }
}

pub(crate) fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The words of `math::scale<float>`, joined with underscores.
pub(crate) fn identifier(text: &str) -> String {
    let words = text.split(|c| !is_word_character(c));
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("_")
}
