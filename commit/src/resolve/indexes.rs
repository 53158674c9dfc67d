//! Resolves the actions that create and drop indexes, and that change an index's scope.

use std::collections::BTreeSet;
use std::sync::Arc;

use fragmenta_format::{
    Change, Entity, Error, Family, Index, IndexDefinition, IndexId, Partition, Result, Scope,
};

use super::draft::Draft;
use super::segments::{self, existing, uncover};
use crate::BuiltSegments;

pub(super) fn create(
    draft: &mut Draft<'_>,
    definition: &Arc<IndexDefinition>,
    replace: bool,
    built: &[BuiltSegments],
) -> Result<()> {
    let name = &definition.name;
    if definition.fields().any(|field| draft.manifest().schema().by_id(field).is_none()) {
        return Err(Error::conflict(format!("a key of index '{name}' was dropped")));
    }
    match draft.manifest().index(name).cloned() {
        Ok(existing) if replace => {
            if !existing.definition.ranks_like(definition) {
                keep_ranking(draft, &existing)?;
            }
            draft.push(Change::DropIndex(existing.id))?
        }
        Ok(_) => return Err(Error::AlreadyExists { entity: Entity::Index, name: name.clone() }),
        Err(_) => {}
    }
    let index = draft.counters().take_index()?;
    draft.push(Change::DefineIndex { index, definition: definition.clone() })?;
    draft.note(format!("{} index '{name}' defined", definition.method));
    segments::add(draft, index, name, built)
}

pub(super) fn drop(draft: &mut Draft<'_>, name: &str) -> Result<()> {
    let index = draft.manifest().index(name)?.clone();
    draft.note(format!("index '{}' dropped", index.definition.name));
    keep_ranking(draft, &index)?;
    draft.push(Change::DropIndex(index.id))
}

/// Keeps the definition of `index`, which is about to be dropped, in the schema if it sets its
/// key's analyzer or metric. Searches then rank rows as they did before the drop.
fn keep_ranking(draft: &mut Draft<'_>, index: &Index) -> Result<()> {
    let manifest = draft.manifest();
    let definition = &index.definition;
    // One of these indexes would set the analyzer or metric after the drop.
    let others = manifest.ranking_like(definition).filter(|other| other.id != index.id);
    let is_unchanged = match others.max_by_key(|other| other.precedence()) {
        Some(_) if index.is_local() => true,
        Some(next) => {
            let is_live = manifest.index_by_id(next.id).is_some();
            next.precedence() > index.precedence()
                || (is_live && next.definition.options == definition.options)
        }
        None => definition.options.get("metric").is_some_and(|metric| metric == "l2"),
    };
    if is_unchanged || definition.family() == Family::Scalar {
        return Ok(());
    }
    let mut dropped = manifest.schema().dropped_indexes().to_vec();
    let mut kept = index.clone();
    dropped.retain(|other| !other.definition.ranks_like(definition));
    kept.segments.clear();
    // The scope is no longer needed, and its partition values would survive a purge.
    Arc::make_mut(&mut kept.definition).scope = Scope::ALL;
    dropped.push(Arc::new(kept));
    draft.push(Change::SetSchema(manifest.schema().clone().with_dropped_indexes(dropped)))
}

pub(super) fn widen(draft: &mut Draft<'_>, id: IndexId, name: &str, more: &Scope) -> Result<()> {
    let index = existing(draft.manifest(), id, name)?.clone();
    set_scope(draft, &index, index.definition.scope.with(more), "widened")
}

pub(super) fn narrow(
    draft: &mut Draft<'_>,
    name: &str,
    partitions: &BTreeSet<Partition>,
) -> Result<()> {
    let index = draft.manifest().index(name)?.clone();
    set_scope(draft, &index, index.definition.scope.without(partitions), "narrowed")?;
    let rows = draft.manifest().fragments().live_where(|partition| partitions.contains(partition));
    let kept = draft.manifest().fragments().live() - &rows;
    index.segments.iter().try_for_each(|segment| {
        let covered = segment.coverage.rows();
        uncover(draft, index.id, segment, if covered.is_disjoint(&kept) { covered } else { &rows })
    })
}

fn set_scope(draft: &mut Draft<'_>, index: &Index, scope: Scope, verb: &str) -> Result<()> {
    if scope == index.definition.scope {
        return Ok(());
    }
    draft.note(format!("index '{}' {verb}", index.definition.name));
    draft.push(Change::SetScope { index: index.id, scope })
}
