//! Resolves restores, tags, properties and floors.

use std::collections::HashMap;
use std::sync::Arc;

use fragmenta_coverage::FragmentId;
use fragmenta_format::{
    Change, Entity, Error, Floors, Fragment, Manifest, Properties, Result, Version,
};

use super::draft::Draft;

/// Restores the schema, fragments, indexes and computed columns of `target`. The head keeps its
/// counters, floors, tags, properties and locations.
pub(super) fn restore(draft: &mut Draft<'_>, target: &Manifest) -> Result<()> {
    draft.before().check_retained(target.version())?;
    let now = draft.manifest().clone();
    let mut layers = target.fragments().iter().flat_map(|fragment| &fragment.layers);
    if let Some(layer) = layers.find(|layer| now.has_lost(&layer.data.file)) {
        let version = target.version();
        let file = &layer.data.file.name;
        return Err(Error::invalid(format!(
            "version {version} cannot be restored, since a repair gave up its file {file}"
        )));
    }
    let by_id = |manifest: &Manifest| -> HashMap<FragmentId, Arc<Fragment>> {
        manifest.fragments().iter().map(|f| (f.id, f.clone())).collect()
    };
    let current = by_id(&now);
    let restored = by_id(target);

    let mut changes: Vec<Change> =
        now.indexes().iter().map(|index| Change::DropIndex(index.id)).collect();
    changes.extend(
        now.computed()
            .iter()
            .map(|column| Change::SetGenerator { field: column.field, generator: None }),
    );
    changes.push(Change::SetSchema(target.schema().clone()));
    for column in target.computed() {
        changes.push(Change::SetGenerator {
            field: column.field,
            generator: Some(column.generator.clone()),
        });
        changes.push(Change::CoverColumn {
            field: column.field,
            rows: column.coverage.rows().clone(),
        });
    }
    changes.push(Change::RemoveFragments(
        current.values().filter(|f| restored.get(&f.id) != Some(f)).map(|f| f.id).collect(),
    ));
    changes.extend(
        target
            .fragments()
            .iter()
            .filter(|f| current.get(&f.id) != Some(f))
            .cloned()
            .map(Change::AddFragment),
    );
    for index in target.indexes() {
        changes.push(Change::DefineIndex { index: index.id, definition: index.definition.clone() });
        changes.extend(
            index
                .segments
                .iter()
                .filter(|segment| !now.has_lost(&segment.file))
                .map(|segment| Change::AddSegment { index: index.id, segment: segment.clone() }),
        );
    }
    draft.reset();
    draft.note(format!("version {} restored", target.version()));
    changes.into_iter().try_for_each(|change| draft.push(change))
}

pub(super) fn set_tag(draft: &mut Draft<'_>, name: &str, version: Option<Version>) -> Result<()> {
    match (version, draft.manifest().tag(name)) {
        (Some(_), _) if name.is_empty() => {
            return Err(Error::invalid("a tag's name cannot be empty"));
        }
        (Some(_), Ok(_)) => {
            return Err(Error::AlreadyExists { entity: Entity::Tag, name: name.to_owned() });
        }
        (Some(version), Err(_)) => {
            draft.before().check_retained(version)?;
            draft.note(format!("version {version} tagged '{name}'"));
        }
        (None, tagged) => draft.note(format!("tag '{name}' dropped from version {}", tagged?)),
    }
    draft.push(Change::SetTag { name: name.to_owned(), version })
}

pub(super) fn set_property(
    draft: &mut Draft<'_>,
    name: &str,
    value: &Option<String>,
) -> Result<()> {
    draft.note(format!("property '{name}' {}", if value.is_some() { "set" } else { "unset" }));
    if let Some(location) = value.as_ref().filter(|_| name == Properties::EXTERNAL_PATH) {
        draft.push(Change::AddLocation(location.clone()))?;
    }
    draft.push(Change::SetProperty { name: name.to_owned(), value: value.clone() })
}

pub(super) fn raise_floors(draft: &mut Draft<'_>, wanted: Floors) -> Result<()> {
    let floors = draft.manifest().floors();
    let new_version = draft.manifest().version();
    let raised = Floors {
        version: wanted.version.min(new_version).max(floors.version),
        writer: wanted.writer.min(new_version).max(floors.writer),
    };
    if raised == floors {
        return Ok(());
    }
    draft.note(format!(
        "versions are kept from {}, and unfinished writes from {}",
        raised.version, raised.writer
    ));
    draft.push(Change::SetFloors(raised))
}
