//! Finds the indexes that Paimon's procedures act on. A procedure names only a key and a method.
//!
//! Usually those identify one index, which has the default name. But a full-text index has a single analyzer, so
//! partitions with another analyzer get a *sibling*: a further index, whose name is the default name plus a number.

use std::cmp::Reverse;
use std::sync::Arc;

use fragmenta_format::{Family, Index, Manifest, Options, Result, Scope};
use fragmenta_indexes::override_options;

use super::IndexSpec;

impl IndexSpec {
    /// Returns the index with this method, these keys and the [default name](Self::default_name), and its siblings.
    pub fn siblings<'a>(&self, manifest: &'a Manifest) -> Result<Vec<&'a Arc<Index>>> {
        let default_name = self.default_name().to_lowercase();
        let mut siblings = Vec::new();
        for index in manifest.indexes() {
            let name = index.definition.name.to_lowercase();
            let number = name.strip_prefix(&default_name).and_then(|rest| rest.strip_prefix('_'));
            let is_numbered =
                index.is_local() && number.is_some_and(|number| number.parse::<u32>().is_ok());
            if (name == default_name || is_numbered)
                && self.describes(&index.definition, manifest.schema())?
            {
                siblings.push(index);
            }
        }
        Ok(siblings)
    }

    /// Divides the requested partitions among the [`siblings`](Self::siblings). Returns the name of each index to
    /// build, and a copy of this spec that is limited to that index's partitions.
    ///
    /// A partition that is in a sibling's scope stays there. The other partitions go to a sibling that accepts the
    /// options, or else to a new index. Siblings that reject the options come first, so that the error is raised before
    /// anything is built.
    pub fn among_siblings(&self, manifest: &Manifest) -> Result<Vec<(String, Self)>> {
        let mut siblings = self.siblings(manifest)?;
        if !siblings.iter().any(|index| index.definition.family() == Family::FullText) {
            return Ok(vec![(self.default_name(), self.clone())]);
        }
        let method = fragmenta_indexes::method(&self.method)?;
        let mut given: Options = self.options.0.clone();
        given.retain(|name, _| method.options().iter().any(|option| option.name() == name));
        let accepts_options = |index: &Index| {
            override_options(method, &index.definition.options, &given, &[]).is_ok()
        };
        siblings.sort_by_key(|index| accepts_options(index));

        let wanted = self.scope(manifest)?;
        let assigned =
            siblings.iter().fold(Scope::NONE, |all, index| all.with(&index.definition.scope));
        let mut unassigned = wanted.within(&assigned.complement());
        let can_grow = |index: &&&Arc<Index>| match index.definition.scope == Scope::NONE {
            true => index.definition.name.eq_ignore_ascii_case(&self.default_name()),
            false => accepts_options(index) || (index.segments.is_empty() && !index.is_local()),
        };
        let growing = siblings
            .iter()
            .filter(can_grow)
            .max_by_key(|index| (accepts_options(index), Reverse(index.id)));
        let mut parts = Vec::new();
        for index in &siblings {
            let mut limit = wanted.within(&index.definition.scope);
            if growing == Some(index) {
                limit = limit.with(&std::mem::replace(&mut unassigned, Scope::NONE));
            }
            parts.push((index.definition.name.clone(), Self { limit, ..self.clone() }));
        }
        // The new index may replace a sibling whose scope is empty.
        let is_unused = |name: &String| {
            siblings.iter().any(|index| {
                index.definition.name == *name && index.definition.scope == Scope::NONE
            })
        };
        let mut names = (2u32..).map(|number| format!("{}_{number}", self.default_name()));
        let name =
            names.find(|name| manifest.index(name).is_err() || is_unused(name)).unwrap_or_default();
        let replace = is_unused(&name);
        parts.push((name, Self { limit: unassigned, inherits: false, replace, ..self.clone() }));
        parts.retain(|(_, part)| part.limit != Scope::NONE);
        Ok(parts)
    }
}
