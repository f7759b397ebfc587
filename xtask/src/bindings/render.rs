//! Declarations, as source.

use super::crates::{Crate, Table};
use super::declarations::{Declaration, Place};

/// The file of a crate's tables of functions.
pub fn functions(krate: &Crate, declarations: &[Declaration]) -> String {
    let tables = krate.tables.iter();
    let tables: String = tables.map(|it| table(krate, it, declarations)).collect();
    format!("use crate::types::*;\n{tables}")
}

/// Types and constants, to stand beside those that they add to.
pub fn types(declarations: &[Declaration]) -> String {
    let item = |Declaration { place, text, .. }: &Declaration| match place {
        Place::Top => format!("{text}\n"),
        Place::Enum(owner) => format!("impl {owner} {{\n    {text}\n}}\n"),
        Place::Table(_) => String::new(),
    };
    declarations.iter().map(item).collect()
}

/// A module in which `declarations` take the place of the crate's own.
pub fn module(krate: &Crate, name: &str, stamp: &str, declarations: &[Declaration]) -> String {
    let mut body = String::from("use super::*;\n");
    for declaration in declarations {
        let has = |owner: &str| {
            declarations
                .iter()
                .any(|it| it.key() == (&Place::Top, owner))
        };
        body += &match &declaration.place {
            // The crate's enum has a constant of this name already, so this one stands free.
            Place::Enum(owner) if !has(owner) => format!("{}\n", declaration.text),
            _ => types(std::slice::from_ref(declaration)),
        };
    }
    let used = |it: &&Table| in_table(it, declarations).next().is_some();
    let tables = krate.tables.iter().filter(used);
    body.extend(tables.map(|it| table(krate, it, declarations)));
    let indent = |line: &str| format!("    {line}").trim_end().to_owned() + "\n";
    let body: String = body.lines().map(indent).collect();
    format!("/// What {stamp} declares otherwise than this crate.\npub mod {name} {{\n{body}}}\n")
}

fn in_table<'a>(table: &Table, all: &'a [Declaration]) -> impl Iterator<Item = &'a Declaration> {
    let place = Place::Table(table.name.to_owned());
    all.iter().filter(move |it| it.place == place)
}

/// A call of `rocm_loader::function_table!`.
fn table(krate: &Crate, table: &Table, declarations: &[Declaration]) -> String {
    let Table { name, title, .. } = table;
    let mut code = format!(
        "
rocm_loader::function_table! {{
    /// The functions of {title}, under their C names.
    ///
    /// Each gives what the C function returns, or [`MissingSymbol`](crate::MissingSymbol) if the
    /// installed release does not export it.
    ///
    /// # Safety
    /// Each has the contract of its C function, in the release that is installed.
    pub struct {name}(rocm_loader::Library::{name});

"
    );
    for function in in_table(table, declarations) {
        for note in krate.notes {
            if function.mentions_any(&note.names.iter().copied().collect()) {
                code += &format!("    /// {}\n", note.text);
            }
        }
        code += &format!("    {}\n", function.text);
    }
    code + "}\n"
}
