//! The list of a library's public items.
//!
//! The lint `unreachable_pub` is on, so an item is part of the API exactly if it is declared `pub`.

use std::collections::BTreeSet;

use quote::{ToTokens, quote};
use syn::visit_mut::VisitMut;
use syn::{Attribute, Fields, ImplItem, Item, Signature, TraitItem, Visibility};

use crate::crates::Crate;
use crate::source;

/// One line for each public item, field, variant and method, and for each name that the root exports.
pub(crate) fn list(library: &Crate) -> String {
    let modules = source::modules(&library.root());
    let lines = modules.into_iter().flat_map(|module| module.items).flat_map(lines_of);
    BTreeSet::from_iter(lines).into_iter().map(|line| line + "\n").collect()
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

fn lines_of(mut item: Item) -> Vec<String> {
    RemoveAttributes.visit_item_mut(&mut item);
    match item {
        Item::Use(item) if is_public(&item.vis) => source::imports(&item.tree)
            .iter()
            .map(|path| format!("use {}", path.join("::")))
            .collect(),
        Item::Fn(item) if is_public(&item.vis) => vec![function(&item.sig)],
        Item::Const(item) if is_public(&item.vis) => {
            vec![format!("const {}: {}", item.ident, type_text(&item.ty))]
        }
        Item::Static(item) if is_public(&item.vis) => {
            vec![format!("static {}: {}", item.ident, type_text(&item.ty))]
        }
        Item::Type(item) if is_public(&item.vis) => {
            vec![format!("{} = {}", item.ident, type_text(&item.ty))]
        }
        Item::Struct(item) if is_public(&item.vis) => {
            let fields =
                item.fields.members().zip(&item.fields).filter(|(_, field)| is_public(&field.vis));
            let fields = fields.map(|(name, field)| {
                format!("{}: {}", name.to_token_stream(), type_text(&field.ty))
            });
            members(&item.ident, ["struct".to_owned()].into_iter().chain(fields))
        }
        Item::Enum(item) if is_public(&item.vis) => {
            let variants =
                item.variants.iter().map(|variant| variant_text(&variant.ident, &variant.fields));
            members(&item.ident, ["enum".to_owned()].into_iter().chain(variants))
        }
        Item::Trait(item) if is_public(&item.vis) => {
            let methods = item.items.iter().filter_map(|member| match member {
                TraitItem::Fn(method) => Some(function(&method.sig)),
                _ => None,
            });
            members(&item.ident, ["trait".to_owned()].into_iter().chain(methods))
        }
        Item::Impl(item) => {
            let public = item.items.iter().filter_map(|member| match member {
                ImplItem::Fn(method) if is_public(&method.vis) => Some(function(&method.sig)),
                ImplItem::Const(value) if is_public(&value.vis) => {
                    Some(format!("const {}", value.ident))
                }
                _ => None,
            });
            members(type_text(&item.self_ty), public)
        }
        _ => Vec::new(),
    }
}

fn members(owner: impl std::fmt::Display, members: impl Iterator<Item = String>) -> Vec<String> {
    members.map(|member| format!("{owner}: {member}")).collect()
}

fn function(signature: &Signature) -> String {
    one_line(quote!(#signature {})).trim_end_matches(" {}").to_owned()
}

fn type_text(name: &syn::Type) -> String {
    let alias = one_line(quote!(type T = #name;));
    alias["type T = ".len()..alias.len() - 1].to_owned()
}

fn variant_text(name: &syn::Ident, fields: &Fields) -> String {
    let whole = one_line(quote!(enum E { #name #fields }));
    whole["enum E { ".len()..whole.len() - " }".len()].to_owned()
}

/// An item as rustfmt would print it if lines had no limit.
fn one_line(item: impl ToTokens) -> String {
    let text = prettyplease::unparse(&syn::parse_quote!(#item));
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    text.replace("( ", "(")
        .replace(", )", ")")
        .replace("< ", "<")
        .replace(", >", ">")
        .replace(", }", " }")
}

struct RemoveAttributes;

impl VisitMut for RemoveAttributes {
    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        attributes.clear();
    }
}
