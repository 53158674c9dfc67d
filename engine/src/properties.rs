//! Table properties, and overriding them for the reads of one handle.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta_commit::Action;
use fragmenta_format::{Family, Properties};
use fragmenta_store::location;

use crate::handle::Settings;
use crate::{Database, Error, Result, SearchMode, Snapshot, Table, Version};

/// Validates a property, and returns the action that sets it, or unsets it with `None`.
pub(crate) fn set_property(name: &str, value: Option<&str>) -> Result<Action> {
    let name = name.to_lowercase();
    Properties::check(&name, value)?;
    let stored = |value: &str| match name == Properties::EXTERNAL_PATH {
        true => location::absolute(value)
            .map_err(|cause| Error::invalid(format!("property '{name}': {cause}"))),
        false => Ok(value.to_owned()),
    };
    let value = value.map(stored).transpose()?;
    Ok(Action::SetProperty(name, value))
}

impl Database {
    /// Returns a handle whose reads use `value` for the property `name`, whatever the table has.
    /// `None` removes the override.
    ///
    /// Only the search modes and `global-index.enabled` can be overridden.
    pub fn with_property(&self, name: &str, value: Option<&str>) -> Result<Self> {
        let name = name.to_lowercase();
        let mut overrides = self.overridden_properties().clone();
        Properties::check(&name, value)?;
        if !Properties::is_for_reads(&name) {
            return Err(Error::invalid(format!(
                "property '{name}' is set on a table, and not for a connection"
            )));
        }
        match value {
            Some(value) => overrides.insert(name, value.to_owned()),
            None => overrides.remove(&name),
        };
        Ok(self.with(Settings { overrides: Arc::new(overrides), ..self.settings.clone() }))
    }

    /// Returns the overrides set by [`with_property`](Self::with_property).
    pub fn overridden_properties(&self) -> &BTreeMap<String, String> {
        &self.settings.overrides
    }

    /// Returns a handle whose reads use `mode` for every index, regardless of properties.
    #[must_use]
    pub fn with_search_mode(&self, mode: SearchMode) -> Self {
        self.with(Settings { search_mode: Some(mode), ..self.settings.clone() })
    }
}

impl Snapshot {
    /// Returns the table's properties.
    pub fn properties(&self) -> &BTreeMap<String, String> {
        self.manifest().properties()
    }

    /// Returns whether reads may use indexes.
    pub(crate) fn uses_indexes(&self) -> bool {
        self.engine_properties().uses_indexes()
    }

    /// Returns a test of whether a family of indexes is read in fast mode. `mode` takes precedence
    /// over the handle's mode, which takes precedence over properties.
    pub(crate) fn is_fast(&self, mode: Option<SearchMode>) -> impl Fn(Family) -> bool {
        let mode = mode.or(self.table.database.settings.search_mode);
        move |family| {
            mode.map_or_else(
                || self.engine_properties().is_fast(family),
                |mode| mode == SearchMode::Fast,
            )
        }
    }

    fn engine_properties(&self) -> Properties<'_> {
        self.manifest().engine_properties().under(self.table.database.overridden_properties())
    }
}

impl Table {
    /// Sets properties, or unsets those whose value is `None`. Names are case-insensitive.
    ///
    /// `docs/maintenance.md` lists the properties that configure the engine. Other names are stored
    /// for the application's own use.
    pub fn set_properties(&self, properties: &[(&str, Option<&str>)]) -> Result<Version> {
        self.alter("set_properties", |_| {
            properties.iter().map(|(name, value)| set_property(name, *value)).collect()
        })
    }
}
