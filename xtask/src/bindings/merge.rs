//! Other headers only add to the bindings.
//!
//! What is new joins the crate, and what is gone stays. What has changed, and all that is built on
//! it, goes in a module named for the headers' version, so the old form keeps its name.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::crates::Crate;
use super::declarations::{Declaration, Declarations, Place};
use super::{Bindings, Stamp, VERSION_PARTS, render};

pub struct Merged {
    pub bindings: Bindings,
    /// The names of what the crate lacked.
    pub added: Vec<String>,
    /// The names of what the headers declare otherwise, unless a module already has it so.
    pub changed: Vec<String>,
    /// The names of what the headers no longer have.
    pub gone: Vec<String>,
}

pub fn merge(krate: &Crate, old: &Bindings, new: &Bindings, stamp: &Stamp) -> Result<Merged> {
    let Declarations { mut own, modules } = old.declarations()?;
    let mut offered = new.declarations()?.own;
    let keys = BTreeSet::from_iter(offered.iter().map(Declaration::key));
    let gone = names(own.iter().filter(|it| !keys.contains(&it.key())));
    // The version's own macros change with every release, and no call depends on them.
    let version = krate.version.1.trim_end_matches('_');
    offered.retain(|it| {
        let part = it.name.strip_prefix(krate.version.1);
        let is_part = part.is_some_and(|part| VERSION_PARTS.contains(&part));
        !(is_part || it.name.starts_with(version) && it.name.contains("VERSION"))
    });

    let (added, changed) = sort_out(&own, &offered);
    let mut types = old.types.clone() + &render::types(&added);
    let is_bound = |(_, module): &(String, Declarations)| forms(&module.own) == forms(&changed);
    let needs_module = !changed.is_empty() && !modules.iter().any(is_bound);
    if needs_module {
        let mut name = format!("v{}", stamp.version.replace('.', "_"));
        if modules.iter().any(|(taken, _)| *taken == name) {
            name += &format!("_{:08x}", stamp.checksum);
        }
        types += &render::module(krate, &name, &stamp.to_string(), &changed);
    }
    own.extend(added.iter().cloned());
    let functions = render::functions(krate, &own);
    Ok(Merged {
        bindings: Bindings { types, functions },
        added: names(&added),
        changed: names(changed.iter().filter(|_| needs_module)),
        gone,
    })
}

/// Of `offered`, what can join `bound`, and what cannot stand beside it.
fn sort_out(
    bound: &[Declaration],
    offered: &[Declaration],
) -> (Vec<Declaration>, Vec<Declaration>) {
    let bound = BTreeMap::from_iter(bound.iter().map(|it| (it.key(), &it.form)));
    let mut changed_types = BTreeSet::new();
    loop {
        let is_changed = |it: &&Declaration| {
            bound.get(&it.key()).is_some_and(|form| **form != it.form)
                || it.mentions_any(&changed_types)
        };
        let (changed, mut rest): (Vec<_>, Vec<_>) = offered.iter().partition(is_changed);
        let types = changed.iter().filter(|it| it.place == Place::Top);
        let types = BTreeSet::from_iter(types.map(|it| &*it.name));
        if types == changed_types {
            rest.retain(|it| !bound.contains_key(&it.key()));
            let owned = |all: Vec<&Declaration>| all.into_iter().cloned().collect();
            return (owned(rest), owned(changed));
        }
        changed_types = types;
    }
}

fn forms(declarations: &[Declaration]) -> BTreeSet<&Vec<String>> {
    declarations.iter().map(|it| &it.form).collect()
}

fn names<'a>(declarations: impl IntoIterator<Item = &'a Declaration>) -> Vec<String> {
    (declarations.into_iter().map(|it| it.name.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::super::crates::CRATES;
    use super::super::declarations::functions;
    use super::*;

    const HIP: &Crate = &CRATES[0];
    const STAMP: Stamp = Stamp {
        headers: "hip",
        version: String::new(),
        checksum: 0xabc,
    };

    fn bindings(types: &str, declared: &str) -> Bindings {
        let declared = functions("Hip", &format!("extern \"C\" {{ {declared} }}")).unwrap();
        Bindings {
            types: format!("{types}\n"),
            functions: render::functions(HIP, &declared),
        }
    }

    fn released() -> Bindings {
        bindings(
            "pub const HIP_VERSION: u32 = 7; pub struct Props { pub a: u8 }
             pub struct Kind(pub u32); impl Kind { pub const LAST: Kind = Kind(1); }
             pub struct Outer { pub props: Props }",
            "pub fn hipGet(outer: *mut Outer); pub fn hipOld(); pub fn hipSame(a: Kind);",
        )
    }

    fn merged(old: &Bindings, new: &Bindings) -> Merged {
        let version = "8.0".to_owned();
        merge(HIP, old, new, &Stamp { version, ..STAMP }).unwrap()
    }

    #[test]
    fn newer_headers_add_and_never_overwrite() {
        let newer = bindings(
            "pub const HIP_VERSION: u32 = 8; pub struct Props { pub a: u64 }
             pub struct Kind(pub u32);
             impl Kind { pub const NEW: Kind = Kind(1); pub const LAST: Kind = Kind(2); }
             pub struct Outer { pub props: Props } pub type Fresh = u8;",
            "pub fn hipGet(outer: *mut Outer); pub fn hipSame(renamed: Kind,);
             pub fn hipNew(a: Fresh); pub fn hipNewOnChanged(a: Props);",
        );
        let first = merged(&released(), &newer);
        assert_eq!(first.added, ["Fresh", "hipNew", "NEW"]);
        let changed = ["Props", "Outer", "hipGet", "hipNewOnChanged", "LAST"];
        assert_eq!(first.changed, changed);
        assert_eq!(first.gone, ["hipOld"]);

        let result = first.bindings.declarations().unwrap();
        assert!(forms(&released().declarations().unwrap().own).is_subset(&forms(&result.own)));
        assert!(matches!(&result.modules[..], [(name, _)] if name == "v8_0"));
        assert_eq!(result.modules[0].1.own.len(), changed.len());

        let again = merged(&first.bindings, &newer);
        assert!(again.added.is_empty() && again.changed.is_empty());
        assert_eq!(again.bindings, first.bindings);

        // AMD changes headers without renumbering them.
        let third = merged(&first.bindings, &bindings("", "pub fn hipSame(a: u64);"));
        assert_eq!(third.changed, ["hipSame"]);
        assert!(third.bindings.types.starts_with(&first.bindings.types));
        assert!(third.bindings.types.contains("pub mod v8_0_00000abc {"));
    }
}
