//! What each kind of item promises.

use serde_json::{Value, json};

use super::signature::Scope;
use super::{Crate, elements, kind, text};
use crate::api::probe::Probe;
use crate::api::promise::{Promise, Promises};

/// Traits of the compiler's own, which no user can name.
const UNNAMEABLE: [&str; 3] = ["Freeze", "UnsafeUnpin", "TrivialClone"];

pub fn collect(krate: &Crate, promises: &mut Promises, probes: &mut Vec<Probe>) {
    let mut reader = Reader {
        krate,
        promises,
        probes,
    };
    for (path, id) in &krate.public {
        let (item, name) = (krate.item(&json!(id)), &krate.names[id]);
        if item.is_null() || name != path {
            let of = format!("another name of {}", krate.name(&json!(id)));
            reader.promises.add(path, Promise::plain(of));
        } else {
            reader.item(path, item, &Scope::new(krate));
        }
    }
}

struct Reader<'a> {
    krate: &'a Crate,
    promises: &'a mut Promises,
    probes: &'a mut Vec<Probe>,
}

impl<'a> Reader<'a> {
    fn item(&mut self, path: &str, item: &'a Value, outer: &Scope<'a>) {
        let (kind, details) = kind(item);
        let scope = outer.enter(details);
        let form = match kind {
            "function" => self.function(path, details),
            "struct_field" => details.clone(),
            "constant" | "assoc_const" | "static" | "type_alias" | "assoc_type" => {
                json!([details["type"], details["bounds"], details["is_mutable"]])
            }
            "struct" | "union" | "variant" => self.fields(path, item, &scope),
            "enum" => self.variants(path, item, &scope),
            "trait" => self.members(path, details, &scope),
            _ => Value::Null,
        };
        let promise = scope.promise(item, &json!([kind, form]));
        self.promises.add(path, promise);
        if let Some(repr) = representation(item) {
            let promise = Promise::plain(repr.to_string());
            self.promises.add(format!("the repr of {path}"), promise);
        }
        if kind == "constant" {
            self.constant(path, &details["type"], &Value::Null);
        }
        self.implementations(path, details);
    }

    fn function(&mut self, path: &str, details: &Value) -> Value {
        let (header, signature) = (&details["header"], &details["sig"]);
        if header["is_const"] == true {
            self.promises.state(format!("{path} is const"));
        }
        if header["is_async"] == true || signature["output"].to_string().contains("\"impl_trait\"")
        {
            let arguments = elements(&signature["inputs"]).len();
            let probes = Probe::hidden_result(path.trim_end_matches("()"), arguments);
            self.probes.extend(probes);
        }
        json!([
            signature,
            header["is_unsafe"],
            header["is_async"],
            header["abi"]
        ])
    }

    /// `this` is what `Self` stands for.
    fn constant(&mut self, path: &str, of_type: &Value, this: &Value) {
        let is_self = of_type["generic"] == "Self";
        let of_type = if is_self { this } else { of_type };
        let (_, declaration) = kind(self.krate.item(&of_type["resolved_path"]["id"]));
        let blocks = self.krate.items(&declaration["impls"]);
        let mut methods = (blocks.filter(|block| kind(block).1["trait"].is_null()))
            .flat_map(|block| self.krate.items(&kind(block).1["items"]));
        let probe = if of_type["borrowed_ref"]["type"].get("slice").is_some() {
            Probe::list(path)
        } else if methods.any(|method| method["name"] == "bits") {
            // Flags print their names, whatever their values.
            Probe::constant(path, &format!("{path}.bits()"))
        } else {
            Probe::constant(path, path)
        };
        self.probes.push(probe);
    }

    fn fields(&mut self, path: &str, item: &'a Value, scope: &Scope<'a>) -> Value {
        let details = kind(item).1;
        let shape = &details["kind"];
        let braced = shape
            .get("plain")
            .or(shape.get("struct"))
            .unwrap_or(details);
        let ids = shape.get("tuple").unwrap_or(&braced["fields"]);
        let mut names = Vec::new();
        for field in self.krate.items(ids) {
            names.push(text(&field["name"]));
            self.item(&format!("{path}.{}", text(&field["name"])), field, scope);
        }
        if representation(item).is_some_and(|repr| repr["kind"] == "c") {
            for (place, name) in names.iter().enumerate() {
                let promise = Promise::plain(place.to_string());
                (self.promises).add(format!("the place of {path}.{name}"), promise);
            }
        }
        // Users can build such a value, and match it with no `..`.
        let all_public =
            braced["has_stripped_fields"] != true && names.len() == elements(ids).len();
        if all_public && is_exhaustive(item) {
            names.sort_unstable();
            let fields = names.join(", ");
            let fields = match shape {
                Value::String(_) => "none".to_owned(),
                _ if shape.get("tuple").is_some() => format!("({fields})"),
                _ => format!("{{ {fields} }}"),
            };
            (self.promises).add(format!("all the fields of {path}"), Promise::plain(fields));
        }
        Value::Null
    }

    fn variants(&mut self, path: &str, item: &'a Value, scope: &Scope<'a>) -> Value {
        let details = kind(item).1;
        let variants = Vec::from_iter(self.krate.items(&details["variants"]));
        let names = Vec::from_iter(variants.iter().map(|variant| text(&variant["name"])));
        let has_no_data = |variant: &&Value| kind(variant).1["kind"] == "plain";
        let numbered = variants.iter().all(has_no_data) || representation(item).is_some();
        let mut number = -1i128;
        for (place, (variant, name)) in variants.iter().zip(&names).enumerate() {
            let path = format!("{path}::{name}");
            self.item(&path, variant, scope);
            let written = text(&kind(variant).1["discriminant"]["value"]);
            number = written.parse().unwrap_or(number + 1);
            if numbered {
                let promise = Promise::plain(number.to_string());
                self.promises.add(format!("the number of {path}"), promise);
            } else {
                // Derived comparisons and serde's compact formats go by the order.
                for earlier in &names[..place] {
                    self.promises.state(format!("{path} comes after {earlier}"));
                }
            }
        }
        if is_exhaustive(item) && details["has_stripped_variants"] != true {
            let promise = Promise::plain(names.join(", "));
            (self.promises).add(format!("all the variants of {path}"), promise);
        }
        Value::Null
    }

    fn members(&mut self, path: &str, details: &'a Value, scope: &Scope<'a>) -> Value {
        let is_seal = |bound: &&Value| {
            let id = &bound["trait_bound"]["trait"]["id"];
            !id.is_null() && self.krate.is_private(id)
        };
        let (seals, supertraits): (Vec<_>, Vec<_>) =
            elements(&details["bounds"]).iter().partition(is_seal);
        let mut required = Vec::new();
        for member in self.krate.items(&details["items"]) {
            let (name, (kind, details)) = (text(&member["name"]), kind(member));
            self.item(&member_path(path, member), member, scope);
            let has_default = match kind {
                "function" => details["has_body"] == true,
                "assoc_const" => !details["value"].is_null(),
                _ => !details["type"].is_null(),
            };
            required.extend((!has_default).then_some(name));
        }
        if seals.is_empty() {
            required.sort_unstable();
            let promise = Promise::plain(format!("{{ {} }}", required.join(", ")));
            (self.promises).add(format!("all that an impl of {path} needs"), promise);
        }
        if details["is_dyn_compatible"] == true {
            self.promises.state(format!("dyn {path}"));
        }
        json!([details["is_unsafe"], supertraits])
    }

    /// The `impl` blocks of a type or of a trait.
    fn implementations(&mut self, path: &str, owner: &'a Value) {
        let ids = owner.get("impls").unwrap_or(&owner["implementations"]);
        for block in self.krate.items(ids) {
            let details = kind(block).1;
            let (of_trait, this) = (&details["trait"], &details["for"]);
            if details["is_negative"] == true || !details["blanket_impl"].is_null() {
                continue;
            }
            let scope = Scope::new(self.krate).enter(details);
            let members = self.krate.items(&details["items"]);
            if of_trait.is_null() {
                for member in members {
                    let path = member_path(path, member);
                    self.item(&path, member, &scope);
                    let promise = scope.promise(member, this);
                    self.promises.add(format!("the impl of {path}"), promise);
                    if let ("assoc_const", constant) = kind(member) {
                        self.constant(&path, &constant["type"], this);
                    }
                }
                continue;
            }
            let name = self.krate.name(&of_trait["id"]);
            let name = name.rsplit("::").next().unwrap_or_default();
            if self.krate.is_private(&of_trait["id"]) || UNNAMEABLE.contains(&name) {
                continue;
            }
            let types = members.filter(|member| kind(member).0 == "assoc_type");
            let mut types =
                Vec::from_iter(types.map(|it| (text(&it["name"]), &kind(it).1["type"])));
            types.sort_by_key(|(name, _)| *name);
            let promise = scope.promise(block, &json!([of_trait, this, types]));
            self.promises.add(format!("impl {name} of {path}"), promise);
            if name == "Error" {
                self.probes.push(Probe::inferred_error(path));
            }
        }
    }
}

fn member_path(owner: &str, member: &Value) -> String {
    let mark = if kind(member).0 == "function" {
        "()"
    } else {
        ""
    };
    format!("{owner}::{}{mark}", text(&member["name"]))
}

fn is_exhaustive(item: &Value) -> bool {
    !elements(&item["attrs"]).contains(&json!("non_exhaustive"))
}

fn representation(item: &Value) -> Option<&Value> {
    elements(&item["attrs"])
        .iter()
        .find_map(|it| it.get("repr"))
}
