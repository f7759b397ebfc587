//! Which of the safe crate's files uses items of which. Re-exports are followed to the definition.

use std::collections::{BTreeMap, BTreeSet};

use syn::visit_mut::{self, VisitMut};
use syn::{ItemMod, ItemUse, UseTree, Visibility};

/// A module, or a path as it is written.
type Path = Vec<String>;

#[derive(Default)]
struct File {
    /// What each `use` brings into scope.
    names: BTreeMap<String, Path>,
    used: Vec<Path>,
}

impl File {
    fn add(&mut self, tree: &UseTree, mut path: Path, is_export: bool) {
        let (last, rename) = match tree {
            UseTree::Path(it) => {
                path.push(it.ident.to_string());
                return self.add(&it.tree, path, is_export);
            }
            UseTree::Group(group) => {
                return (group.items.iter()).for_each(|it| self.add(it, path.clone(), is_export));
            }
            UseTree::Glob(_) => return self.used.push([path, vec!["*".into()]].concat()),
            UseTree::Name(it) => (&it.ident, None),
            UseTree::Rename(it) => (&it.ident, Some(it.rename.to_string())),
        };
        path.extend((last != "self").then(|| last.to_string()));
        self.used.extend((!is_export).then(|| path.clone()));
        let name = rename.unwrap_or_else(|| path.last().unwrap().clone());
        self.names.insert(name, path);
    }
}

impl VisitMut for File {
    fn visit_item_use_mut(&mut self, item: &mut ItemUse) {
        if !item.attrs.iter().any(|it| {
            it.meta
                .require_list()
                .is_ok_and(|it| it.tokens.to_string() == "doc")
        }) {
            self.add(
                &item.tree,
                Vec::new(),
                !matches!(item.vis, Visibility::Inherited),
            );
        }
    }

    fn visit_path_mut(&mut self, path: &mut syn::Path) {
        (self.used).push(
            path.segments
                .iter()
                .map(|it| it.ident.to_string())
                .collect(),
        );
        visit_mut::visit_path_mut(self, path);
    }

    // Inline modules are tests and seals, and `pub(in …)` imports nothing.
    fn visit_item_mod_mut(&mut self, _: &mut ItemMod) {}
    fn visit_visibility_mut(&mut self, _: &mut Visibility) {}
}

/// The file that `path`, written in `module`, leads to, and whether it names an item there.
fn resolve(files: &BTreeMap<Path, File>, module: &Path, path: &[String]) -> Option<(Path, bool)> {
    let mut module = module.clone();
    for (place, name) in path.iter().enumerate() {
        let child = [&module[..], std::slice::from_ref(name)].concat();
        let import = files[&module].names.get(name).filter(|it| it[0] != *name);
        match (&**name, import) {
            ("crate", _) => module.clear(),
            ("super", _) => _ = module.pop(),
            ("self", _) => {}
            _ if files.contains_key(&child) => module = child,
            (_, Some(import)) => match resolve(files, &module, import)? {
                (found, false) => module = found,
                item => return Some(item),
            },
            _ => return (place > 0).then_some((module, true)),
        }
    }
    Some((module, false))
}

pub fn graph() -> BTreeMap<Path, BTreeSet<Path>> {
    let mut files = BTreeMap::new();
    for (path, text) in crate::sources("") {
        let name = path.to_str().unwrap().rsplit("/src/").next().unwrap();
        if let Some(name) = name.strip_suffix(".rs") {
            let module = name.split('/').filter(|it| !["mod", "lib"].contains(it));
            let mut file = File::default();
            file.visit_file_mut(&mut syn::parse_file(&text).unwrap());
            files.insert(module.map(String::from).collect::<Path>(), file);
        }
    }
    let imports = |(module, file): (&Path, &File)| {
        let found = (file.used.iter()).filter_map(|path| resolve(&files, module, path));
        let others =
            found.filter(|(other, is_item)| *is_item && other != module && !other.is_empty());
        (module.clone(), others.map(|it| it.0).collect())
    };
    files.iter().map(imports).collect()
}
