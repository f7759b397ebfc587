//! Types and bounds, in a form that is equal where users cannot tell them apart.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Crate, elements, text};
use crate::api::promise::Promise;

/// The generic parameters that are in force.
#[derive(Clone)]
pub struct Scope<'a> {
    krate: &'a Crate,
    /// A parameter goes by its place here, so that it can be renamed.
    parameters: Vec<&'a str>,
    /// What `Self` stands for, in an `impl`.
    this: Option<&'a Value>,
    /// The kinds and defaults of the parameters, and which are `?Sized`.
    declared: Vec<Value>,
    bounds: BTreeSet<String>,
}

impl<'a> Scope<'a> {
    pub fn new(krate: &'a Crate) -> Self {
        Self {
            krate,
            parameters: Vec::new(),
            this: None,
            declared: Vec::new(),
            bounds: BTreeSet::new(),
        }
    }

    /// The scope inside an item, given the details of its kind.
    pub fn enter(&self, details: &'a Value) -> Self {
        let mut scope = self.clone();
        scope.this = details.get("for").or(self.this);
        // An `impl Trait` argument is listed too, but the signature has all of it.
        let written = |it: &&Value| it["kind"]["type"]["is_synthetic"] != true;
        let parameters = elements(&details["generics"]["params"]).iter();
        let parameters = parameters.filter(written);
        (scope.parameters).extend(parameters.clone().map(|it| text(&it["name"])));
        for parameter in parameters {
            let (name, kind) = (&parameter["name"], &parameter["kind"]);
            let is_type = kind.get("type").is_some();
            let declared = json!([is_type, kind["type"]["default"], kind["const"]]);
            scope.declared.push(scope.canonical(&declared));
            scope.bound(&json!({ "generic": name }), &kind["type"]["bounds"]);
            scope.bound(name, &kind["lifetime"]["outlives"]);
        }
        for predicate in elements(&details["generics"]["where_predicates"]) {
            let (types, lifetimes) = (
                &predicate["bound_predicate"],
                &predicate["lifetime_predicate"],
            );
            scope.bound(&types["type"], &types["bounds"]);
            scope.bound(&lifetimes["lifetime"], &lifetimes["outlives"]);
        }
        scope
    }

    fn bound(&mut self, subject: &Value, bounds: &Value) {
        for bound in elements(bounds) {
            let pair = self.canonical(&json!([subject, bound]));
            if bound["trait_bound"]["modifier"] == "maybe" {
                // `?Sized` gives where other bounds ask, so it must not go.
                self.declared.push(pair);
            } else {
                self.bounds.insert(pair.to_string());
            }
        }
    }

    /// The promise that `item` keeps `form`, and asks no more than this scope does.
    pub fn promise(&self, item: &Value, form: &Value) -> Promise {
        let span = &item["span"];
        let file = text(&span["filename"]);
        Promise {
            form: json!([self.declared, self.canonical(form)]).to_string(),
            bounds: self.bounds.clone(),
            note: match file {
                "" => "what its fields allow".to_owned(),
                _ => format!("{file}:{}", span["begin"][0]),
            },
        }
    }

    /// Replaces numbers that rustdoc gave, and names that users do not see.
    fn canonical(&self, value: &Value) -> Value {
        match value {
            Value::String(name) => match self.parameters.iter().position(|it| it == name) {
                Some(place) => place.into(),
                None => value.clone(),
            },
            Value::Array(values) => values.iter().map(|it| self.canonical(it)).collect(),
            Value::Object(fields) => {
                if let Some(this) = self.this.filter(|_| value["generic"] == "Self") {
                    return self.canonical(this);
                }
                if let Some(id) = fields.get("id") {
                    return json!([self.krate.name(id), self.canonical(&value["args"])]);
                }
                let field = |(key, field): (&String, &Value)| match key.as_str() {
                    "inputs" => (key.clone(), self.inputs(field)),
                    _ => (key.clone(), self.canonical(field)),
                };
                fields.iter().map(field).collect()
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => value.clone(),
        }
    }

    /// Of an argument's name, it matters only whether it is `self`.
    fn inputs(&self, inputs: &Value) -> Value {
        let input = |input: &Value| match elements(input) {
            [name, of_type] => json!([name == "self", self.canonical(of_type)]),
            _ => self.canonical(input),
        };
        elements(inputs).iter().map(input).collect()
    }
}
