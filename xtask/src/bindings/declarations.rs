//! Generated code, taken apart into its declarations.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use proc_macro2::{Delimiter, Spacing, Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{ForeignItemFn, ImplItem, Item, ItemImpl, ItemStruct, UseTree};

/// Where a declaration stands.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// A type or a constant.
    Top,
    /// A constant of this C enum.
    Enum(String),
    /// A function of this table.
    Table(String),
}

#[derive(Clone, Debug)]
pub struct Declaration {
    pub place: Place,
    pub name: String,
    /// Its source. That of a type has the `impl`s of its bit fields too.
    pub text: String,
    /// Its tokens, without the names of parameters.
    pub form: Vec<String>,
}

impl Declaration {
    fn new(place: Place, name: impl ToString, code: &impl ToTokens) -> Result<Self> {
        let mut form = Vec::new();
        flatten(code.to_token_stream(), false, &mut form);
        Ok(Self {
            place,
            name: name.to_string(),
            text: source(code.span())?,
            form,
        })
    }

    pub fn key(&self) -> (&Place, &str) {
        (&self.place, &self.name)
    }

    pub fn mentions_any(&self, names: &BTreeSet<&str>) -> bool {
        self.form.iter().any(|token| names.contains(&**token))
    }
}

/// The declarations of a file or of a module.
#[derive(Debug, Default)]
pub struct Declarations {
    pub own: Vec<Declaration>,
    pub modules: Vec<(String, Self)>,
}

impl Declarations {
    pub fn parse(code: &str) -> Result<Self> {
        Self::of_items(&syn::parse_file(code)?.items)
    }

    fn of_items(items: &[Item]) -> Result<Self> {
        let (mut all, mut blocks) = (Self::default(), Vec::new());
        for item in items {
            let name = match item {
                Item::Const(item) => &item.ident,
                Item::Struct(item) => &item.ident,
                Item::Type(item) => &item.ident,
                Item::Union(item) => &item.ident,
                Item::Use(item) => match new_name(&item.tree) {
                    Some(name) => name,
                    None => continue,
                },
                Item::Impl(block) => {
                    blocks.push(block);
                    continue;
                }
                Item::Macro(item) => {
                    all.own.extend(table(item.mac.tokens.clone())?);
                    continue;
                }
                // Variables of the library, which nothing links to.
                Item::ForeignMod(_) => continue,
                Item::Mod(module) => {
                    let (_, items) = module.content.as_ref().context("a module with no body")?;
                    let name = module.ident.to_string();
                    all.modules.push((name, Self::of_items(items)?));
                    continue;
                }
                _ => bail!("an unknown kind of item: {}", item.to_token_stream()),
            };
            all.own.push(Declaration::new(Place::Top, name, item)?);
        }
        blocks.into_iter().try_for_each(|it| all.add_block(it))?;
        Ok(all)
    }

    fn add_block(&mut self, block: &ItemImpl) -> Result<()> {
        let owner = block.self_ty.to_token_stream().into_iter().next();
        let owner = owner.context("an impl of no type")?.to_string();
        if let Some(ImplItem::Const(_)) = block.items.first() {
            for item in &block.items {
                let ImplItem::Const(constant) = item else {
                    bail!("{owner} has more than constants");
                };
                let place = Place::Enum(owner.clone());
                (self.own).push(Declaration::new(place, &constant.ident, constant)?);
            }
            return Ok(());
        }
        let methods = Declaration::new(Place::Top, &owner, block)?;
        let declared = self.own.iter_mut().find(|it| it.key() == methods.key());
        let declared = declared.with_context(|| format!("{owner} is not declared"))?;
        declared.text = format!("{}\n{}", declared.text, methods.text);
        declared.form.extend(methods.form);
        Ok(())
    }
}

/// The functions of bindgen's `extern` block.
pub fn functions(table: &str, block: &str) -> Result<Vec<Declaration>> {
    let block: syn::ItemForeignMod = syn::parse_str(block)?;
    let declare = |item| match item {
        syn::ForeignItem::Fn(item) => function(table, item),
        _ => bail!("{table} has more than functions"),
    };
    block.items.into_iter().map(declare).collect()
}

/// The functions in a call of `function_table!`.
fn table(tokens: TokenStream) -> Result<Vec<Declaration>> {
    let parser = |input: ParseStream<'_>| {
        let (table, mut functions) = (input.parse::<ItemStruct>()?, Vec::new());
        while !input.is_empty() {
            functions.push(input.parse()?);
        }
        Ok((table, functions))
    };
    let (table, functions) = parser.parse2(tokens)?;
    let table = table.ident.to_string();
    (functions.into_iter().map(|it| function(&table, it))).collect()
}

fn function(table: &str, mut item: ForeignItemFn) -> Result<Declaration> {
    item.attrs.clear();
    Declaration::new(Place::Table(table.to_owned()), &item.sig.ident, &item)
}

/// The `b` of `use self::a as b`.
fn new_name(tree: &UseTree) -> Option<&syn::Ident> {
    match tree {
        UseTree::Path(path) => new_name(&path.tree),
        UseTree::Rename(rename) => Some(&rename.rename),
        UseTree::Name(_) | UseTree::Glob(_) | UseTree::Group(_) => None,
    }
}

fn source(span: Span) -> Result<String> {
    span.source_text().context("a declaration with no source")
}

/// Leaves out commas, which formatting adds, and the `name:` of each parameter.
fn flatten(tokens: TokenStream, in_parentheses: bool, form: &mut Vec<String>) {
    let mut after_name = false;
    for token in tokens {
        let is_name = matches!(token, TokenTree::Ident(_));
        match token {
            TokenTree::Group(group) => {
                form.push(format!("{:?}", group.delimiter()));
                let parentheses = group.delimiter() == Delimiter::Parenthesis;
                flatten(group.stream(), parentheses, form);
                form.push(")".to_owned());
            }
            TokenTree::Punct(mark) if mark.as_char() == ',' => {}
            TokenTree::Punct(mark)
                if in_parentheses
                    && after_name
                    && (mark.as_char(), mark.spacing()) == (':', Spacing::Alone) =>
            {
                form.pop();
            }
            other => form.push(other.to_string()),
        }
        after_name = is_name;
    }
}
