//! The items of a crate as its readers meet them: by page, with their text.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Crate, Documented, elements, kind, text};

/// A public item.
#[derive(Debug, Default)]
pub struct Entry {
    /// Its path without the crate's name, as in `hip::Stream::new`.
    pub path: String,
    /// Its page and anchor, under the crate's directory of rendered docs.
    pub page: String,
    /// The file that declares it.
    pub file: String,
    pub aliases: Vec<String>,
    /// Its own docs, then those of its `impl`, its type and its module.
    pub docs: Vec<String>,
    /// For a function that a reader needs an example of.
    pub call: Option<Call>,
}

/// How a function is named where it is called.
#[derive(Debug)]
pub struct Call {
    pub name: String,
    /// Its type or trait.
    pub owner: Option<String>,
    pub has_receiver: bool,
}

impl Documented {
    pub fn entries(&self) -> Vec<Entry> {
        self.0.iter().flat_map(Crate::entries).collect()
    }
}

impl Crate {
    fn entries(&self) -> Vec<Entry> {
        // An item with several paths has its page in the first of the innermost modules.
        let mut homes = BTreeMap::new();
        let mut paths = Vec::from_iter(self.public.iter().rev());
        paths.sort_by_key(|(path, _)| path.matches("::").count());
        homes.extend(paths.into_iter().map(|(path, id)| (*id, path)));

        let mut entries = Vec::new();
        for (id, path) in homes {
            let item = self.item(&json!(id));
            if item.is_null() {
                continue;
            }
            let (parent, name) = path.rsplit_once("::").unwrap_or_default();
            let name = name.trim_end_matches(['(', ')', '!']);
            let module = self.public.get(parent).map(|id| json!(id));
            let module = self.item(module.as_ref().unwrap_or(&self.json["root"]));
            let directory: String = (parent.split("::").skip(1))
                .map(|name| format!("{name}/"))
                .collect();
            let page = match kind(item).0 {
                "module" => format!("{directory}{name}/index.html"),
                "function" => format!("{directory}fn.{name}.html"),
                "type_alias" => format!("{directory}type.{name}.html"),
                kind => format!("{directory}{kind}.{name}.html"),
            };
            let path = directory.replace('/', "::") + name;
            for (member, anchor, block) in self.members(item) {
                let is_own = kind(block).1["trait"].is_null();
                let name = text(&member["name"]);
                entries.push(Entry {
                    path: format!("{path}::{name}"),
                    page: format!("{page}#{anchor}.{name}"),
                    call: self.call(member, Some(item)).filter(|_| is_own),
                    ..entry(&[member, block, item, module])
                });
            }
            entries.push(Entry {
                path,
                page,
                call: self.call(item, None),
                ..entry(&[item, module])
            });
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        entries
    }

    /// What is on an item's page, with the kind of its anchor, and the `impl` that it is in, or null.
    fn members<'a>(&'a self, item: &'a Value) -> Vec<(&'a Value, &'static str, &'a Value)> {
        let details = kind(item).1;
        let lists = [
            &details["items"],
            &details["variants"],
            &details["kind"]["plain"]["fields"],
        ];
        let lists = lists.into_iter().filter(|_| kind(item).0 != "module");
        let mut lists = Vec::from_iter(lists.map(|ids| (ids, &Value::Null)));
        for block in self.items(&details["impls"]) {
            let details = kind(block).1;
            if details["blanket_impl"].is_null() {
                lists.push((&details["items"], block));
            }
        }
        let mut members = Vec::new();
        for (ids, block) in lists {
            members.extend(self.items(ids).map(|member| {
                let anchor = match kind(member) {
                    ("function", details) if details["has_body"] == false => "tymethod",
                    ("function", _) => "method",
                    ("struct_field", _) => "structfield",
                    ("assoc_const", _) => "associatedconstant",
                    ("assoc_type", _) => "associatedtype",
                    _ => "variant",
                };
                (member, anchor, block)
            }));
        }
        members
    }

    /// `None` for what is no function, is deprecated, comes from bitflags, or is a
    /// plain getter: one that takes nothing, changes nothing and cannot fail.
    fn call(&self, item: &Value, owner: Option<&Value>) -> Option<Call> {
        let ("function", details) = kind(item) else {
            return None;
        };
        let (inputs, output) = (&details["sig"]["inputs"], &details["sig"]["output"]);
        let has_receiver = inputs[0][0] == "self";
        let keeps_receiver = inputs[0][1]["borrowed_ref"]["is_mutable"] == false
            || owner.is_some_and(|owner| self.implements(owner, "Copy"))
                && inputs[0][1]["generic"] == "Self"
                && output["generic"] != "Self";
        let is_getter = has_receiver
            && keeps_receiver
            && elements(inputs).len() == 1
            && details["header"]["is_unsafe"] == false
            && details["header"]["is_async"] == false
            && !output.is_null()
            && !text(&output["resolved_path"]["path"]).ends_with("Result");
        // Each method that bitflags makes has the span of the macro's call.
        let is_foreign = owner.is_some_and(|owner| {
            (self.members(owner).iter())
                .any(|(it, ..)| it["name"] == "from_bits_retain" && it["span"] == item["span"])
        });
        (!is_getter && !is_foreign && item["deprecation"].is_null()).then(|| Call {
            name: text(&item["name"]).to_owned(),
            owner: owner.map(|owner| text(&owner["name"]).to_owned()),
            has_receiver,
        })
    }

    fn implements(&self, item: &Value, name: &str) -> bool {
        let mut blocks = self.items(&kind(item).1["impls"]);
        blocks.any(|block| kind(block).1["trait"]["path"] == name)
    }
}

/// `nest` is an item, and then what it stands in.
fn entry(nest: &[&Value]) -> Entry {
    let attributes = elements(&nest[0]["attrs"]).iter();
    let aliases = attributes
        .map(|attribute| text(&attribute["other"]))
        .filter(|attribute| attribute.starts_with("#[doc(alias"))
        .flat_map(|attribute| attribute.split('"').skip(1).step_by(2));
    let docs = nest.iter().map(|item| text(&item["docs"]).to_owned());
    Entry {
        file: text(&nest[0]["span"]["filename"]).to_owned(),
        aliases: aliases.map(str::to_owned).collect(),
        docs: docs.collect(),
        ..Entry::default()
    }
}
