//! Table properties, and the ones that a handle reads in their place.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta_commit::Action;
use fragmenta_format::{Family, Properties};
use fragmenta_store::location;

use crate::handle::Settings;
use crate::{Database, Error, Result, SearchMode, Snapshot, Table, Version};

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
    /// A handle whose reads go by `value`, whatever a table has for that property. `None` takes that back.
    ///
    /// It is for the search modes and `global-index.enabled`.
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

    /// What [`with_property`](Self::with_property) has set.
    pub fn overridden_properties(&self) -> &BTreeMap<String, String> {
        &self.settings.overrides
    }

    /// A handle whose reads have this mode for every index, whatever any property says.
    #[must_use]
    pub fn with_search_mode(&self, mode: SearchMode) -> Self {
        self.with(Settings { search_mode: Some(mode), ..self.settings.clone() })
    }
}

impl Snapshot {
    /// The table's properties.
    pub fn properties(&self) -> &BTreeMap<String, String> {
        self.manifest().properties()
    }

    /// Whether its reads search indexes.
    pub(crate) fn uses_indexes(&self) -> bool {
        self.engine_properties().uses_indexes()
    }

    /// For each family of indexes, whether a read that asks for `mode`, or for none, is fast.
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
    /// Sets properties, or with `None` unsets them. Names ignore case. `docs/maintenance.md` lists those
    /// that steer the engine, and any other is a note of your own.
    pub fn set_properties(&self, properties: &[(&str, Option<&str>)]) -> Result<Version> {
        self.alter("set_properties", |_| {
            properties.iter().map(|(name, value)| set_property(name, *value)).collect()
        })
    }
}
