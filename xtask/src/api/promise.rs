//! What a user may rely on, and when a later version still gives it.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Default)]
pub struct Promise {
    /// What must stay as it is.
    pub form: String,
    /// What it asks of the user. A later version may ask less.
    pub bounds: BTreeSet<String>,
    /// The form in words, or where the source has it.
    pub note: String,
}

impl Promise {
    /// A promise whose form reads well.
    pub fn plain(form: impl Into<String>) -> Self {
        let form = form.into();
        Self {
            note: form.clone(),
            form,
            bounds: BTreeSet::new(),
        }
    }
}

/// Promises by their subject, which names them in messages and in the list of exceptions.
#[derive(Debug, Default)]
pub struct Promises(BTreeMap<String, Vec<Promise>>);

impl Promises {
    pub fn add(&mut self, subject: impl Into<String>, promise: Promise) {
        self.0.entry(subject.into()).or_default().push(promise);
    }

    /// Adds a promise of which the subject says all.
    pub fn state(&mut self, subject: impl Into<String>) {
        self.add(subject, Promise::default());
    }

    pub fn len(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    /// The subject of each promise that `later` does not keep, and how it fails.
    pub fn broken_by(&self, later: &Self) -> Vec<(String, String)> {
        let mut broken = Vec::new();
        for (subject, promises) in &self.0 {
            let offered = later.0.get(subject).map_or(&[][..], Vec::as_slice);
            for old in promises {
                let alike = || offered.iter().filter(|new| new.form == old.form);
                let how = match (alike().next(), offered) {
                    _ if alike().any(|new| new.bounds.is_subset(&old.bounds)) => continue,
                    (Some(new), _) => format!("has a new bound: {}", new.note),
                    (None, []) => "no longer holds".to_owned(),
                    (None, [new]) => format!("changed from {} to {}", old.note, new.note),
                    (None, _) => format!("no longer has {}", old.note),
                };
                broken.push((subject.clone(), how));
            }
        }
        broken
    }
}
