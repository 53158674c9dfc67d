//! Finding cycles among a crate's top-level modules.
//!
//! A module uses another if it names one of that module's items, also by way of a re-export in the crate's root.

use std::collections::{BTreeMap, BTreeSet};

use syn::visit::Visit;
use syn::{Item, ItemUse};

use crate::crates::Crate;
use crate::source::{self, Module};

/// For each top-level module, the other top-level modules that it uses.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// A message that names the modules of `member` which are on a cycle, if there are any.
pub(crate) fn find(member: &Crate) -> Option<String> {
    let on_cycles = on_cycles(graph(&source::modules(&member.root())));
    let describe =
        |(module, used): (&String, &BTreeSet<String>)| format!("\n  {module} uses {used:?}");
    let lines: String = on_cycles.iter().map(describe).collect();
    (!lines.is_empty()).then(|| format!("the modules of {} form a cycle:{lines}", member.folder))
}

/// Every path in some items, be it in a `use`, a type or an expression.
#[derive(Default)]
struct Paths(Vec<Vec<String>>);

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.0.extend(source::imports(&item.tree));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.0.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }
}

fn graph(modules: &[Module]) -> Graph {
    let names = modules.iter().filter_map(|module| module.path.first());
    let mut graph = Graph::from_iter(names.map(|name| (name.clone(), BTreeSet::new())));
    // The top-level module behind each name in the crate's root.
    let mut owners = BTreeMap::from_iter(graph.keys().map(|name| (name.clone(), name.clone())));
    for item in &modules[0].items {
        let Item::Use(item) = item else { continue };
        for path in source::imports(&item.tree) {
            let first = path.iter().find(|name| *name != "crate" && *name != "self");
            let owner = first.filter(|name| graph.contains_key(*name)).cloned();
            owners.extend(path.last().cloned().zip(owner));
        }
    }
    for Module { path: own_path, items } in &modules[1..] {
        let mut paths = Paths::default();
        items.iter().for_each(|item| paths.visit_item(item));
        let used =
            paths.0.iter().filter_map(|path| owners.get(name_in_root(path, own_path.len())?));
        graph
            .entry(own_path[0].clone())
            .or_default()
            .extend(used.filter(|used| **used != own_path[0]).cloned());
    }
    graph
}

/// The name that `path` looks up in the crate's root, if it does so from a module at this `depth`.
fn name_in_root(path: &[String], depth: usize) -> Option<&String> {
    match path.iter().take_while(|name| *name == "super").count() {
        0 => path.get(1).filter(|_| path[0] == "crate"),
        steps => path.get(steps).filter(|_| steps == depth),
    }
}

/// Removes the modules that use none of the others, or that none uses, until only cycles are left.
fn on_cycles(mut graph: Graph) -> Graph {
    loop {
        let before = graph.clone();
        let is_used = |name: &String| before.values().any(|used| used.contains(name));
        graph.retain(|name, used| {
            used.retain(|other| before.contains_key(other));
            !used.is_empty() && is_used(name)
        });
        if graph == before {
            return graph;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_is_found_through_re_exports_and_relative_paths() {
        let module = |path: &[&str], text| Module {
            path: path.iter().map(ToString::to_string).collect(),
            items: syn::parse_file(text).unwrap().items,
        };
        let modules = [
            module(&[], "pub use a::A;"),
            module(&["a"], "use crate::{b::B, d};"),
            module(&["b", "inner"], "fn f() { super::super::A::new(); super::c(); }"),
            module(&["c"], "use crate::A;"),
            module(&["d"], ""),
        ];
        assert_eq!(Vec::from_iter(on_cycles(graph(&modules)).into_keys()), ["a", "b"]);
    }
}
