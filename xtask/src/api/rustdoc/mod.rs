//! Rustdoc's JSON, read by public paths, so that private modules can move.

mod items;
mod manual;
mod signature;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::probe::Probe;
use super::promise::Promises;
pub use manual::{Call, Entry};

/// The format that this reads. Once the tests pass with a newer toolchain, raise it.
const FORMAT: u64 = 57;

/// The published crates of one workspace.
pub struct Documented(Vec<Crate>);

struct Crate {
    json: Value,
    /// Every item that a user can name, by each of its paths. Those of other crates too.
    public: BTreeMap<String, u64>,
    /// The one path by which signatures speak of each of them.
    names: BTreeMap<u64, String>,
}

impl Documented {
    /// An item with several paths goes by one that it has in `earlier`.
    pub fn new(crates: Vec<Value>, earlier: Option<&Self>) -> Result<Self> {
        let mut earlier = earlier.iter().flat_map(|earlier| &earlier.0);
        let known: BTreeSet<&String> = (&mut earlier).flat_map(|it| it.public.keys()).collect();
        let read = |json: Value| {
            let format = &json["format_version"];
            ensure!(
                format == FORMAT,
                "this toolchain's rustdoc writes format {format}; see `FORMAT` in {}",
                file!()
            );
            let mut public = BTreeMap::new();
            let root = &json["index"][json["root"].to_string()];
            list(
                &json,
                root,
                text(&root["name"]),
                &mut Vec::new(),
                &mut public,
            );
            // Those modules hold the manual's pages, and exist for rustdoc alone.
            public.retain(|path, _| !path.starts_with("rocm_safe::manual"));
            let mut paths = Vec::from_iter(&public);
            paths.sort_by_key(|(path, _)| known.contains(path));
            let names = paths.into_iter().map(|(path, id)| (*id, path.clone()));
            Ok(Crate {
                names: names.collect(),
                public,
                json,
            })
        };
        crates
            .into_iter()
            .map(read)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// What the JSON shows, and probes for what it does not.
    pub fn promises(&self) -> (Promises, Vec<Probe>) {
        let (mut promises, mut probes) = (Promises::default(), Vec::new());
        for krate in &self.0 {
            items::collect(krate, &mut promises, &mut probes);
        }
        (promises, probes)
    }
}

/// Adds what is in `module` to `public`. `within` has the modules around it, which ends a cycle.
fn list(
    json: &Value,
    module: &Value,
    prefix: &str,
    within: &mut Vec<Value>,
    public: &mut BTreeMap<String, u64>,
) {
    if within.contains(&module["id"]) {
        return;
    }
    within.push(module["id"].clone());
    for id in elements(&module["inner"]["module"]["items"]) {
        let item = &json["index"][id.to_string()];
        let import = &item["inner"]["use"];
        let named = if import.is_null() { item } else { import };
        let target = &json["index"][named["id"].to_string()];
        if import["is_glob"] == true && kind(target).0 == "module" {
            list(json, target, prefix, within, public);
        } else if let Some(id) = named["id"].as_u64() {
            let path = format!("{prefix}::{}", text(&named["name"]));
            // Only rustdoc sees that module, so no program can name it.
            if path == "rocm_safe::manual" {
                continue;
            }
            list(json, target, &path, within, public);
            // A function or a macro may share its name with a module or a type.
            let mark = match text(&json["paths"][id.to_string()]["kind"]) {
                "function" => "()",
                "macro" | "proc_derive" => "!",
                _ => "",
            };
            public.insert(path + mark, id);
        }
    }
    within.pop();
}

impl Crate {
    /// Null for an item that is private, or of another crate.
    fn item(&self, id: &Value) -> &Value {
        &self.json["index"][id.to_string()]
    }

    fn items<'a>(&'a self, ids: &'a Value) -> impl Iterator<Item = &'a Value> {
        let items = elements(ids).iter().map(|id| self.item(id));
        items.filter(|item| !item.is_null())
    }

    /// Whether the item is this crate's, and has no public path.
    fn is_private(&self, id: &Value) -> bool {
        let named = id.as_u64().is_some_and(|id| self.names.contains_key(&id));
        let origin = &self.json["paths"][id.to_string()]["crate_id"];
        !named && (origin.is_null() || origin == 0)
    }

    /// The name of what a signature refers to.
    fn name(&self, id: &Value) -> String {
        let summary = &self.json["paths"][id.to_string()];
        let public = id.as_u64().and_then(|id| self.names.get(&id));
        let path: Vec<&str> = elements(&summary["path"]).iter().map(text).collect();
        match (public, &path[..]) {
            (Some(public), _) if summary["crate_id"] == 0 => public.clone(),
            (_, ["std" | "core" | "alloc", ..]) => path.join("::"),
            // The modules between are private ones, as likely as not.
            (_, [krate, .., name]) => format!("{krate}::{name}"),
            _ => path.join("::"),
        }
    }
}

/// What kind of item this is, and the details of that kind.
fn kind(item: &Value) -> (&str, &Value) {
    let entry = item["inner"].as_object().and_then(|it| it.iter().next());
    entry.map_or(("", &Value::Null), |(kind, details)| (kind, details))
}

fn elements(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
