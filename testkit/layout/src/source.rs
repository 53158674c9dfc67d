//! Reading a crate's modules from its source files.

use std::path::Path;

use syn::{Attribute, Item, UseTree};

/// A module, with the content of its file.
pub(crate) struct Module {
    /// The names that lead to it from the crate's root, which has none.
    pub(crate) path: Vec<String>,
    pub(crate) items: Vec<Item>,
}

/// The module in the file `root`, and then all modules below it, except those for tests.
pub(crate) fn modules(root: &Path) -> Vec<Module> {
    let mut modules = Vec::new();
    add_module(parse(root), root.parent().expect("a file has a folder"), Vec::new(), &mut modules);
    modules
}

fn parse(file: &Path) -> Vec<Item> {
    let parsed = std::fs::read_to_string(file).ok().and_then(|text| syn::parse_file(&text).ok());
    parsed.unwrap_or_else(|| panic!("{} cannot be parsed", file.display())).items
}

fn add_module(mut items: Vec<Item>, folder: &Path, path: Vec<String>, modules: &mut Vec<Module>) {
    let children = Vec::from_iter(items.extract_if(.., |item| matches!(item, Item::Mod(_))));
    modules.push(Module { path: path.clone(), items });
    for child in children {
        let Item::Mod(child) = child else { continue };
        if child.attrs.iter().any(is_for_tests) {
            continue;
        }
        let folder = folder.join(child.ident.to_string());
        let file =
            if folder.is_dir() { folder.join("mod.rs") } else { folder.with_extension("rs") };
        let items = child.content.map_or_else(|| parse(&file), |(_, items)| items);
        add_module(items, &folder, [&path[..], &[child.ident.to_string()]].concat(), modules);
    }
}

fn is_for_tests(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg")
        && attribute.parse_args::<syn::Ident>().is_ok_and(|name| name == "test")
}

/// Each path that a `use` imports.
pub(crate) fn imports(tree: &UseTree) -> Vec<Vec<String>> {
    match tree {
        UseTree::Path(step) => {
            let rests = imports(&step.tree).into_iter();
            rests.map(|rest| [vec![step.ident.to_string()], rest].concat()).collect()
        }
        UseTree::Name(last) => vec![vec![last.ident.to_string()]],
        UseTree::Rename(last) => vec![vec![last.ident.to_string()]],
        UseTree::Glob(_) => vec![vec!["*".to_owned()]],
        UseTree::Group(group) => group.items.iter().flat_map(imports).collect(),
    }
}
