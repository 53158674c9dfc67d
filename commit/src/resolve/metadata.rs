//! Resolves the actions on tags, properties and floors.

use fragmenta_format::{Change, Entity, Error, Floors, Properties, Result, Version};

use super::draft::Draft;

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
