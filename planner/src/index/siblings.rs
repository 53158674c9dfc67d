//! Names the indexes behind Paimon's procedures, which know an index only by its key and its method.
//!
//! Usually that is one index, with the default name. But an index has one analyzer, so partitions with another get a
//! sibling: a second index, whose name ends in a number.

use std::cmp::Reverse;
use std::sync::Arc;

use fragmenta_format::{Family, Index, Manifest, Options, Result, Scope};
use fragmenta_indexes::override_options;

use super::IndexSpec;

impl IndexSpec {
    /// Returns the index with this method, these keys and the [default name](Self::default_name), and its siblings.
    pub fn siblings<'a>(&self, manifest: &'a Manifest) -> Result<Vec<&'a Arc<Index>>> {
        let usual = self.default_name().to_lowercase();
        let mut siblings = Vec::new();
        for index in manifest.indexes() {
            let name = index.definition.name.to_lowercase();
            let number = name.strip_prefix(&usual).and_then(|rest| rest.strip_prefix('_'));
            let is_numbered =
                index.is_local() && number.is_some_and(|number| number.parse::<u32>().is_ok());
            if (name == usual || is_numbered)
                && self.describes(&index.definition, manifest.schema())?
            {
                siblings.push(index);
            }
        }
        Ok(siblings)
    }

    /// Divides this index's partitions among the [`siblings`](Self::siblings), and returns each one's name and part.
    ///
    /// A partition stays with the sibling that has it. The other partitions go to a sibling that agrees with the
    /// options, or else to a new one. A part whose options cannot apply comes first, so that it fails before any
    /// other is built.
    pub fn among_siblings(&self, manifest: &Manifest) -> Result<Vec<(String, Self)>> {
        let mut siblings = self.siblings(manifest)?;
        if !siblings.iter().any(|index| index.definition.family() == Family::FullText) {
            return Ok(vec![(self.default_name(), self.clone())]);
        }
        let method = fragmenta_indexes::method(&self.method)?;
        let mut given: Options = self.options.0.clone();
        given.retain(|name, _| method.options().iter().any(|option| option.name() == name));
        let agrees = |index: &Index| {
            override_options(method, &index.definition.options, &given, &[]).is_ok()
        };
        siblings.sort_by_key(|index| agrees(index));

        let wanted = self.scope(manifest)?;
        let taken =
            siblings.iter().fold(Scope::NONE, |all, index| all.with(&index.definition.scope));
        let mut free = wanted.within(&taken.complement());
        let may_take = |index: &&&Arc<Index>| match index.definition.scope == Scope::NONE {
            true => index.definition.name.eq_ignore_ascii_case(&self.default_name()),
            false => agrees(index) || (index.segments.is_empty() && !index.is_local()),
        };
        let taker =
            siblings.iter().filter(may_take).max_by_key(|index| (agrees(index), Reverse(index.id)));
        let mut parts = Vec::new();
        for index in &siblings {
            let mut share = wanted.within(&index.definition.scope);
            if taker == Some(index) {
                share = share.with(&std::mem::replace(&mut free, Scope::NONE));
            }
            parts.push((index.definition.name.clone(), Self { share, ..self.clone() }));
        }
        // A sibling that has lost all its partitions makes way for the new one.
        let is_spare = |name: &String| {
            siblings.iter().any(|index| {
                index.definition.name == *name && index.definition.scope == Scope::NONE
            })
        };
        let mut names = (2u32..).map(|number| format!("{}_{number}", self.default_name()));
        let name =
            names.find(|name| manifest.index(name).is_err() || is_spare(name)).unwrap_or_default();
        let replace = is_spare(&name);
        parts.push((name, Self { share: free, inherits: false, replace, ..self.clone() }));
        parts.retain(|(_, part)| part.share != Scope::NONE);
        Ok(parts)
    }
}
